// Growing a string, and decoding a character.
#include "base/text.h"

#include <string.h>

void ps_text_add_bytes(ps_text *text, const char *bytes, size_t length) {
    if (text->length + length >= text->capacity) {
        size_t capacity = 2 * (text->length + length) + 64;
        char *data = ps_allocate(text->arena, capacity, 1);
        if (text->length)
            memcpy(data, text->data, text->length);
        text->data = data;
        text->capacity = capacity;
    }
    if (length)
        memcpy(text->data + text->length, bytes, length);
    text->length += length;
    text->data[text->length] = '\0';
}

void ps_text_add(ps_text *text, const char *string) {
    ps_text_add_bytes(text, string, strlen(string));
}

void ps_text_printf(ps_text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *piece = ps_vformat(text->arena, format, arguments);
    va_end(arguments);
    ps_text_add(text, piece);
}

const char *ps_text_string(const ps_text *text) {
    return text->data ? text->data : "";
}

int ps_read_character(const char *string, uint32_t *character) {
    unsigned char lead = (unsigned char)string[0];
    int length = 1 + (lead >= 0xC0) + (lead >= 0xE0) + (lead >= 0xF0), taken = 1;
    *character = length == 1 ? lead : lead & (0x7FU >> length);
    for (; taken < length && ps_continues_character(string[taken]); taken++)
        *character = *character << 6 | ((unsigned char)string[taken] & 0x3FU);
    return taken;
}
