// Runs of bytes, and a hash of texts.
#ifndef PS_BASE_BYTES_H
#define PS_BASE_BYTES_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
    unsigned char *data; // From malloc, or NULL.
    size_t size;
} ps_bytes;

#define PS_HASH_START UINT64_C(0xCBF29CE484222325)

// Continues a 64-bit FNV-1a hash.
static inline uint64_t ps_hash_text(uint64_t hash, const char *text) {
    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * UINT64_C(0x100000001B3);
    return hash;
}

#endif
