// Windows's files and folders, by wide names: the narrow ones cannot spell every user's home.
#include "base/system/files.h"

#include <stdio.h>

#include "base/windows/system.h"

static int64_t join(DWORD high, DWORD low) {
    return (int64_t)((uint64_t)high << 32 | low);
}

ps_file_info ps_describe_file(const char *path) {
    wchar_t wide[PS_WIDE_LENGTH];
    WIN32_FILE_ATTRIBUTE_DATA file;
    if (!ps_widen(path, wide) || !GetFileAttributesExW(wide, GetFileExInfoStandard, &file))
        return (ps_file_info){0};
    return (ps_file_info){
        true, !(file.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY),
        join(file.nFileSizeHigh, file.nFileSizeLow),
        join(file.ftLastWriteTime.dwHighDateTime, file.ftLastWriteTime.dwLowDateTime)};
}

// NTFS keeps names in order.
bool ps_visit_files(const char *folder, const char *pattern, ps_file_visitor *visit,
                    void *context) {
    char path[PS_WIDE_LENGTH], name[3 * MAX_PATH];
    wchar_t wide[PS_WIDE_LENGTH];
    WIN32_FIND_DATAW entry;
    snprintf(path, sizeof path, "%s\\%s", folder, pattern);
    HANDLE search = ps_widen(path, wide) ? FindFirstFileW(wide, &entry) : INVALID_HANDLE_VALUE;
    if (search == INVALID_HANDLE_VALUE)
        return GetLastError() == ERROR_FILE_NOT_FOUND;
    do {
        if (ps_narrow(entry.cFileName, name, sizeof name) &&
            snprintf(path, sizeof path, "%s\\%s", folder, name) < (int)sizeof path)
            visit(context, path);
    } while (FindNextFileW(search, &entry));
    FindClose(search);
    return true;
}
