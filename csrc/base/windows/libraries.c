// DLLs. No symbol is shared by the whole process.
#include "base/system/libraries.h"

#include <stdio.h>
#include <string.h>

#include "base/system/files.h"
#include "base/windows/system.h"

// A bare name is never looked for in the working directory or on PATH.
void *ps_open_library(const char *name) {
    wchar_t wide[PS_WIDE_LENGTH];
    DWORD places =
        strpbrk(name, "/\\") ? LOAD_WITH_ALTERED_SEARCH_PATH : LOAD_LIBRARY_SEARCH_DEFAULT_DIRS;
    return ps_widen(name, wide) ? LoadLibraryExW(wide, NULL, places) : NULL;
}

const char *ps_library_problem(const char *name, bool *is_absent) {
    static _Thread_local char reason[64];
    DWORD code = GetLastError();
    *is_absent = code == ERROR_MOD_NOT_FOUND && !ps_describe_file(name).exists;
    snprintf(reason, sizeof reason, "it does not load (Windows error %lu)", code);
    return *is_absent ? "there is no such file" : reason;
}

void *ps_find_symbol(void *library, const char *name) {
    return library ? (void *)GetProcAddress(library, name) : NULL;
}

const char *ps_library_holding(const void *address) {
    (void)address;
    return NULL;
}

// Some, such as hypotf, have only their old names, with an underscore.
void *ps_find_system_function(const char *name) {
    char old_name[64];
    snprintf(old_name, sizeof old_name, "_%s", name);
    void *library = ps_open_library("ucrtbase.dll"), *function = ps_find_symbol(library, name);
    return function ? function : ps_find_symbol(library, old_name);
}
