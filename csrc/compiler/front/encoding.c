#include "compiler/front/encoding.h"

enum { REPLACEMENT = 0xFFFD, BYTE_ORDER_MARK = 0xFEFF, DOS_END_OF_FILE = 0x1A };

static bool within(uint32_t character, uint32_t first, uint32_t last) {
    return character >= first && character <= last;
}

static uint32_t from_windows_1252(unsigned char byte) {
    // Elsewhere it agrees with Unicode.
    static const uint16_t from_0x80[32] = {
        0x20AC, 0xFFFD, 0x201A, 0x0192, 0x201E, 0x2026, 0x2020, 0x2021, 0x02C6, 0x2030, 0x0160,
        0x2039, 0x0152, 0xFFFD, 0x017D, 0xFFFD, 0xFFFD, 0x2018, 0x2019, 0x201C, 0x201D, 0x2022,
        0x2013, 0x2014, 0x02DC, 0x2122, 0x0161, 0x203A, 0x0153, 0xFFFD, 0x017E, 0x0178};
    return within(byte, 0x80, 0x9F) ? from_0x80[byte - 0x80] : byte;
}

int ps_read_character(const char *bytes, size_t size, uint32_t *character) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    unsigned char lead = (unsigned char)bytes[0];
    *character = from_windows_1252(lead);
    int length = 1 + (lead >= 0xC0) + (lead >= 0xE0) + (lead >= 0xF0);
    if (length == 1 || lead > 0xF4 || (size_t)length > size)
        return 1;
    uint32_t value = lead & (0x7FU >> length);
    for (int i = 1; i < length; i++) {
        if (!ps_continues_character(bytes[i]))
            return 1;
        value = value << 6 | ((unsigned char)bytes[i] & 0x3FU);
    }
    if (!within(value, smallest[length], 0x10FFFF) || within(value, 0xD800, 0xDFFF))
        return 1;
    *character = value;
    return length;
}

static uint32_t utf16_unit(const char *bytes, bool big_endian) {
    return (uint32_t)(unsigned char)bytes[!big_endian] << 8 | (unsigned char)bytes[big_endian];
}

static int read_utf16(const char *bytes, size_t size, bool big_endian, uint32_t *character) {
    *character = REPLACEMENT;
    if (size < 2)
        return 1;
    uint32_t first = utf16_unit(bytes, big_endian);
    uint32_t second = size >= 4 ? utf16_unit(bytes + 2, big_endian) : 0;
    if (within(first, 0xD800, 0xDBFF) && within(second, 0xDC00, 0xDFFF)) {
        *character = 0x10000 + ((first - 0xD800) << 10) + (second - 0xDC00);
        return 4;
    }
    if (!within(first, 0xD800, 0xDFFF))
        *character = first;
    return 2;
}

static bool is_exotic_space(uint32_t character) {
    return character == 0xA0 || within(character, 0x2000, 0x200B) || character == 0x202F ||
           character == 0x3000 || character == BYTE_ORDER_MARK || character == DOS_END_OF_FILE;
}

static void add_character(ps_text *text, uint32_t character) {
    static const unsigned char leads[] = {0, 0, 0xC0, 0xE0, 0xF0};
    int length = 1 + (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    char bytes[4];
    for (int i = length - 1; i > 0; i--, character >>= 6)
        bytes[i] = (char)(0x80 | (character & 0x3F));
    bytes[0] = (char)(leads[length] | character);
    ps_text_add_bytes(text, bytes, (size_t)length);
}

static size_t plain_run(const char *bytes, size_t size) {
    size_t length = 0;
    while (length < size && (within((unsigned char)bytes[length], ' ', '~') ||
                             bytes[length] == '\n' || bytes[length] == '\t'))
        length++;
    return length;
}

ps_text ps_decode_source(ps_arena *arena, const void *bytes, size_t size) {
    const char *input = bytes;
    bool big_endian = size >= 2 && utf16_unit(input, true) == BYTE_ORDER_MARK;
    bool is_utf16 = big_endian || (size >= 2 && utf16_unit(input, false) == BYTE_ORDER_MARK);
    ps_text text = {.arena = arena, .data = ps_allocate(arena, size + 1, 1), .capacity = size + 1};
    uint32_t previous = 0;
    for (size_t at = 0; at < size;) {
        size_t run = is_utf16 || previous == '\r' ? 0 : plain_run(input + at, size - at);
        if (run) {
            ps_text_add_bytes(&text, input + at, run);
            at += run;
            continue;
        }
        uint32_t character;
        bool is_first = at == 0;
        at += (size_t)(is_utf16 ? read_utf16(input + at, size - at, big_endian, &character)
                                : ps_read_character(input + at, size - at, &character));
        if (character == '\r')
            add_character(&text, '\n');
        else if (!(character == '\n' && previous == '\r') &&
                 !(character == BYTE_ORDER_MARK && is_first))
            add_character(&text, is_exotic_space(character) ? ' ' : character);
        previous = character;
    }
    return text;
}

int ps_character_cells(uint32_t character) {
    static const uint32_t wide[][2] = {{0x1100, 0x115F},  {0x2E80, 0xA4CF}, {0xAC00, 0xD7A3},
                                       {0xF900, 0xFAFF},  {0xFF00, 0xFF60}, {0x1F300, 0x1FAFF},
                                       {0x20000, 0x3FFFD}};
    for (int i = 0; i < PS_COUNT_OF(wide); i++)
        if (within(character, wide[i][0], wide[i][1]))
            return 2;
    bool combines = within(character, 0x300, 0x36F) || within(character, 0xFE00, 0xFE0F);
    return combines ? 0 : 1;
}
