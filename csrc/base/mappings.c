// Reads the list of mappings that Linux gives.
#define _POSIX_C_SOURCE 200809L
#include "base/mappings.h"

#include <stdio.h>
#include <stdlib.h>

// A line is "begin-end rwxs offset major:minor inode path", all in hexadecimal but the inode.
static bool parse_if_at(char *line, int64_t address, ps_mapping *out) {
    enum { MODE_LETTERS = 4 };
    int64_t begin = (int64_t)strtoull(line, &line, 16);
    int64_t end = (int64_t)strtoull(line + 1, &line, 16);
    if (address < begin || address >= end)
        return false;
    *out = (ps_mapping){.addresses = {begin, end}, .is_shared = line[MODE_LETTERS] == 's'};
    out->origin = begin - (int64_t)strtoull(line + MODE_LETTERS + 1, &line, 16);
    out->device = strtoull(line, &line, 16) << 32;
    out->device |= strtoull(line + 1, &line, 16);
    out->inode = strtoull(line, NULL, 10);
    return true;
}

bool ps_find_mapping(int64_t address, ps_mapping *out) {
    FILE *file = fopen("/proc/self/maps", "re");
    if (!file)
        return false;
    char *line = NULL;
    size_t room = 0;
    bool is_found = false;
    while (!is_found && getline(&line, &room, file) > 0)
        is_found = parse_if_at(line, address, out);
    free(line);
    fclose(file);
    return is_found;
}
