// Asks macOS about a region, or reads the list of mappings that Linux gives.
#define _POSIX_C_SOURCE 200809L
#define _DARWIN_C_SOURCE
#include "base/system/mappings.h"

#ifdef __APPLE__
#include <libproc.h>
#include <unistd.h>

// Memory with no file behind it may still be shared, so nothing is said of it.
bool ps_find_mapping(int64_t address, ps_mapping *out) {
    struct proc_regionwithpathinfo region = {0};
    if (proc_pidinfo(getpid(), PROC_PIDREGIONPATHINFO, (uint64_t)address, &region, sizeof region) !=
        sizeof region)
        return false;
    int64_t begin = (int64_t)region.prp_prinfo.pri_address;
    *out = (ps_mapping){.addresses = {begin, begin + (int64_t)region.prp_prinfo.pri_size},
                        .device = region.prp_vip.vip_vi.vi_stat.vst_dev,
                        .inode = region.prp_vip.vip_vi.vi_stat.vst_ino,
                        .is_shared = true};
    return begin <= address && out->inode != 0;
}

#else
#include <stdio.h>
#include <stdlib.h>

// A line is "begin-end rwxs offset major:minor inode path", all in hexadecimal but the inode.
static bool parse_if_at(char *line, int64_t address, ps_mapping *out) {
    enum { MODE_LETTERS = 4 };
    int64_t begin = (int64_t)strtoull(line, &line, 16);
    int64_t end = (int64_t)strtoull(line + 1, &line, 16);
    if (address < begin || address >= end)
        return false;
    *out = (ps_mapping){
        .addresses = {begin, end}, .has_origin = true, .is_shared = line[MODE_LETTERS] == 's'};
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
#endif
