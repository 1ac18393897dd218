// The relocations that clang writes for position-independent code, on x86-64 and on 64-bit Arm.
#include "base/processor/relocations.h"

#include <string.h>

#include "base/processor/processor.h"

enum { EM_X86_64 = 62, EM_AARCH64 = 183 };

// As the processors' ABIs name them. No number is in both.
enum {
    R_X86_64_64 = 1,
    R_X86_64_PC32 = 2,
    R_X86_64_PLT32 = 4,
    R_X86_64_GOTPCREL = 9,
    R_X86_64_GOTPCRELX = 41,
    R_X86_64_REX_GOTPCRELX = 42,
    R_AARCH64_ABS64 = 257,
    R_AARCH64_PREL32 = 261,
    R_AARCH64_ADR_PREL_PG_HI21 = 275,
    R_AARCH64_ADD_ABS_LO12_NC = 277,
    R_AARCH64_LDST8_ABS_LO12_NC = 278,
    R_AARCH64_JUMP26 = 282,
    R_AARCH64_CALL26 = 283,
    R_AARCH64_LDST16_ABS_LO12_NC = 284,
    R_AARCH64_LDST32_ABS_LO12_NC = 285,
    R_AARCH64_LDST64_ABS_LO12_NC = 286,
    R_AARCH64_LDST128_ABS_LO12_NC = 299,
    R_AARCH64_ADR_GOT_PAGE = 311,
    R_AARCH64_LD64_GOT_LO12_NC = 312
};

#if defined(PS_IS_AARCH64)
enum { OWN_MACHINE = EM_AARCH64 };
static const uint32_t stub_code[] = {
    0x58000110, // ldr x16, address
    0xD61F0200, // br x16
};
#elif defined(_WIN32)
// From Linux's convention to Windows's, which keeps every register that the other keeps.
enum { OWN_MACHINE = EM_X86_64 };
static const unsigned char stub_code[] = {
    0x49, 0x89, 0xC9,           // mov %rcx, %r9
    0x49, 0x89, 0xD0,           // mov %rdx, %r8
    0x48, 0x89, 0xF2,           // mov %rsi, %rdx
    0x48, 0x89, 0xF9,           // mov %rdi, %rcx
    0x48, 0x83, 0xEC, 40,       // sub $40, %rsp
    0xFF, 0x15, 10,   0,  0, 0, // call *address
    0x48, 0x83, 0xC4, 40,       // add $40, %rsp
    0xC3,                       // ret
};
#else
enum { OWN_MACHINE = EM_X86_64 };
static const unsigned char stub_code[] = {0xFF, 0x25, 26, 0, 0, 0}; // jmp *address
#endif

bool ps_is_own_machine(unsigned machine) {
    return machine == OWN_MACHINE;
}

void ps_write_stub(ps_stub *stub, const char *address) {
    memcpy(stub->code, stub_code, sizeof stub_code);
    stub->address = address;
}

static bool fits(int64_t value, int bits) {
    return value >> (bits - 1) == 0 || value >> (bits - 1) == -1;
}

// Puts the low bits of `value` in a field of the 32 bits at `place`.
static void insert(char *place, int64_t value, int first_bit, int bits) {
    uint32_t word = 0, mask = UINT32_MAX >> (32 - bits) << first_bit;
    memcpy(&word, place, sizeof word);
    word = (word & ~mask) | ((uint32_t)value << first_bit & mask);
    memcpy(place, &word, sizeof word);
}

static bool insert_distance(char *place, int64_t target, int unit_bits, int bits) {
    int64_t distance = (target - (intptr_t)place) >> unit_bits;
    insert(place, distance, 0, bits);
    return fits(distance, bits);
}

// Arm makes an address in two instructions: the distance to its 4 KiB page, and then its offset
// there, in units of what is loaded or stored.
static bool insert_page(char *place, int64_t target) {
    int64_t distance = (target >> 12) - ((intptr_t)place >> 12);
    insert(place, distance, 29, 2);
    insert(place, distance >> 2, 5, 19);
    return fits(distance, 21);
}

static bool insert_offset(char *place, int64_t target, int unit_bytes) {
    insert(place, (target & 0xFFF) / unit_bytes, 10, 12);
    return target % unit_bytes == 0;
}

bool ps_relocate(char *place, uint32_t type, const ps_stub *stub, bool is_hosts, int64_t addend) {
    const int64_t symbol = (intptr_t)stub->address + addend;
    const int64_t callee = is_hosts ? (intptr_t)stub->code + addend : symbol;
    const int64_t got_entry = (intptr_t)&stub->address + addend;
    switch (type) {
    case R_X86_64_64:
    case R_AARCH64_ABS64:
        memcpy(place, &symbol, sizeof symbol);
        return true;
    case R_X86_64_PC32:
    case R_AARCH64_PREL32:
        return insert_distance(place, symbol, 0, 32);
    case R_X86_64_PLT32:
        return insert_distance(place, callee, 0, 32);
    case R_X86_64_GOTPCREL:
    case R_X86_64_GOTPCRELX:
    case R_X86_64_REX_GOTPCRELX:
        return insert_distance(place, got_entry, 0, 32);
    case R_AARCH64_JUMP26:
    case R_AARCH64_CALL26:
        return insert_distance(place, callee, 2, 26);
    case R_AARCH64_ADR_PREL_PG_HI21:
        return insert_page(place, symbol);
    case R_AARCH64_ADD_ABS_LO12_NC:
    case R_AARCH64_LDST8_ABS_LO12_NC:
        return insert_offset(place, symbol, 1);
    case R_AARCH64_LDST16_ABS_LO12_NC:
        return insert_offset(place, symbol, 2);
    case R_AARCH64_LDST32_ABS_LO12_NC:
        return insert_offset(place, symbol, 4);
    case R_AARCH64_LDST64_ABS_LO12_NC:
        return insert_offset(place, symbol, 8);
    case R_AARCH64_LDST128_ABS_LO12_NC:
        return insert_offset(place, symbol, 16);
    case R_AARCH64_ADR_GOT_PAGE:
        return insert_page(place, got_entry);
    case R_AARCH64_LD64_GOT_LO12_NC:
        return insert_offset(place, got_entry, 8);
    default:
        return false;
    }
}
