// A folder of program binaries that outlasts the process.
//
// An entry is one file, put in place by a rename, which holds its whole key and a checksum. So any
// number of processes can share the folder with no lock, and no failure here is an error.
// Only ps_cache_configure needs the host's lock.
#ifndef PS_RUNTIME_DEVICE_CACHE_H
#define PS_RUNTIME_DEVICE_CACHE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum { PS_CACHE_FOLDER_BYTES = 2048 };

typedef struct {
    unsigned char *data;
    size_t size;
} ps_bytes;

// The place of one entry.
typedef struct {
    char folder[PS_CACHE_FOLDER_BYTES]; // Empty if there is no cache.
    int64_t most_bytes;                 // For the whole folder.
    char *key;
} ps_cache_slot;

// Sets the folder and its size from the environment. Fails only if that is malformed.
ps_status ps_cache_configure(ps_cache_slot *slot, ps_error *err);

// The caller frees `data`, which is NULL unless there is a sound entry with that very key.
ps_bytes ps_cache_load(const ps_cache_slot *slot);
void ps_cache_remove(const ps_cache_slot *slot);
// Makes the folder if need be, and says whether an entry could be written there.
bool ps_cache_prepare(const ps_cache_slot *slot);
// Also removes the entries that were used longest ago, to keep within the size.
void ps_cache_store(const ps_cache_slot *slot, ps_bytes binary);

#define PS_HASH_START UINT64_C(0xCBF29CE484222325)
// Continues a 64-bit FNV-1a hash.
uint64_t ps_hash_bytes(uint64_t hash, const void *data, size_t size);

#endif
