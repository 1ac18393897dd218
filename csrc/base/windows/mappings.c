// Windows says which file lies behind an address, but not which part of it.
#include "base/system/mappings.h"

#include "base/windows/system.h"

#include <psapi.h>

// One file may have several names.
static bool identify_file(void *address, ps_mapping *out) {
    wchar_t path[PS_WIDE_LENGTH] = L"\\\\?\\GLOBALROOT";
    const DWORD length = (DWORD)wcslen(path);
    if (!K32GetMappedFileNameW(GetCurrentProcess(), address, path + length,
                               PS_WIDE_LENGTH - length))
        return false;
    bool has_drive = wcsncmp(path + length, L"\\??\\", 4) == 0; // As Wine names it.
    HANDLE file = CreateFileW(has_drive ? path + length : path, 0,
                              FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, NULL,
                              OPEN_EXISTING, 0, NULL);
    if (file == INVALID_HANDLE_VALUE)
        return false;
    BY_HANDLE_FILE_INFORMATION about = {0};
    bool is_known = GetFileInformationByHandle(file, &about);
    CloseHandle(file);
    out->device = about.dwVolumeSerialNumber;
    out->inode = (uint64_t)about.nFileIndexHigh << 32 | about.nFileIndexLow;
    return is_known;
}

bool ps_find_mapping(int64_t address, ps_mapping *out) {
    MEMORY_BASIC_INFORMATION region;
    if (!VirtualQuery((void *)address, &region, sizeof region))
        return false;
    int64_t begin = (intptr_t)region.BaseAddress;
    *out = (ps_mapping){.addresses = {begin, begin + (int64_t)region.RegionSize},
                        .is_shared = region.Type != MEM_PRIVATE};
    return !out->is_shared || identify_file(region.BaseAddress, out);
}
