// Which file, if any, lies behind an address of this process.
#ifndef PS_BASE_MAPPINGS_H
#define PS_BASE_MAPPINGS_H

#include <stdbool.h>

#include "base/integers.h"

typedef struct {
    ps_byte_range addresses;
    uint64_t device, inode; // The inode is 0 if there is no file. Shared memory has one.
    int64_t origin;         // The address that the file's first byte would have.
    bool has_origin;        // Only Linux gives that.
    bool is_shared;         // Writes may reach the file.
} ps_mapping;

// Returns false if the system does not say. It takes as long as many small launches.
bool ps_find_mapping(int64_t address, ps_mapping *out);

#endif
