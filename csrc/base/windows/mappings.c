// Windows says whether a file lies behind an address, but not which part of it.
#include "base/mappings.h"

#include "base/windows/system.h"

bool ps_find_mapping(int64_t address, ps_mapping *out) {
    MEMORY_BASIC_INFORMATION region;
    if (!VirtualQuery((void *)address, &region, sizeof region) || region.Type != MEM_PRIVATE)
        return false;
    int64_t begin = (intptr_t)region.BaseAddress;
    *out = (ps_mapping){.addresses = {begin, begin + (int64_t)region.RegionSize}, .origin = begin};
    return true;
}
