// What the files of this folder share. On Windows, each takes the place of its namesake in base.
#ifndef PS_BASE_WINDOWS_SYSTEM_H
#define PS_BASE_WINDOWS_SYSTEM_H

#include <stdbool.h>

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

enum { PS_WIDE_LENGTH = 8192 };

// From UTF-8. False if it does not fit.
static inline bool ps_widen(const char *text, wchar_t wide[PS_WIDE_LENGTH]) {
    return MultiByteToWideChar(CP_UTF8, 0, text, -1, wide, PS_WIDE_LENGTH) > 0;
}

static inline bool ps_narrow(const wchar_t *wide, char *text, int nbytes) {
    return WideCharToMultiByte(CP_UTF8, 0, wide, -1, text, nbytes, NULL, NULL) > 0;
}

#endif
