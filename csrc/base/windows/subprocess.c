// The program's three standard streams are temporary files that vanish when they are closed, so
// nothing can block on a full pipe and nothing is left behind.
#include "base/system/subprocess.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/windows/system.h"

enum { INPUT_FILE, OUTPUT_FILE, ERROR_FILE, STREAM_COUNT };

// The functions that return a bool leave the reason for a failure with GetLastError.
static bool create_file(HANDLE *out) {
    wchar_t folder[MAX_PATH + 1], path[MAX_PATH];
    if (!GetTempPathW(MAX_PATH + 1, folder) || !GetTempFileNameW(folder, L"pys", 0, path))
        return false;
    SECURITY_ATTRIBUTES inherited = {sizeof inherited, NULL, TRUE};
    HANDLE file = CreateFileW(
        path, GENERIC_READ | GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
        &inherited, CREATE_ALWAYS, FILE_ATTRIBUTE_TEMPORARY | FILE_FLAG_DELETE_ON_CLOSE, NULL);
    *out = file == INVALID_HANDLE_VALUE ? NULL : file;
    return *out != NULL;
}

static bool go_to_start(HANDLE file) {
    return SetFilePointer(file, 0, NULL, FILE_BEGIN) == 0;
}

static bool write_all(HANDLE file, const char *const *texts) {
    for (DWORD written = 0; *texts; texts++)
        if (!WriteFile(file, *texts, (DWORD)strlen(*texts), &written, NULL))
            return false;
    return go_to_start(file);
}

static bool read_all(HANDLE file, ps_bytes *out) {
    DWORD size = GetFileSize(file, NULL);
    bool has_read = size != INVALID_FILE_SIZE && go_to_start(file) &&
                    (out->data = calloc((size_t)size + 1, 1)) &&
                    ReadFile(file, out->data, size, &size, NULL);
    out->size = has_read ? size : 0;
    return has_read;
}

// Each goes in quotes, so none may hold a quote or end with a backslash.
static bool join_arguments(const char *const *arguments, wchar_t line[PS_WIDE_LENGTH]) {
    char text[PS_WIDE_LENGTH] = "";
    for (; *arguments; arguments++) {
        if (strlen(text) + strlen(*arguments) + sizeof "\"\" " > sizeof text) {
            SetLastError(ERROR_FILENAME_EXCED_RANGE);
            return false;
        }
        strcat(strcat(strcat(text, "\""), *arguments), "\" ");
    }
    return ps_widen(text, line);
}

// It inherits only these files. With a hidden console of its own, it does not get the Ctrl-C that
// is meant for the host.
static bool spawn(wchar_t *line, HANDLE *files, PROCESS_INFORMATION *child) {
    void *room[32];
    SIZE_T room_bytes = sizeof room;
    STARTUPINFOEXW start = {{.cb = sizeof start,
                             .dwFlags = STARTF_USESTDHANDLES,
                             .hStdInput = files[INPUT_FILE],
                             .hStdOutput = files[OUTPUT_FILE],
                             .hStdError = files[ERROR_FILE]},
                            (LPPROC_THREAD_ATTRIBUTE_LIST)room};
    if (!InitializeProcThreadAttributeList(start.lpAttributeList, 1, 0, &room_bytes))
        return false;
    bool has_started =
        UpdateProcThreadAttribute(start.lpAttributeList, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST,
                                  files, STREAM_COUNT * sizeof *files, NULL, NULL) &&
        CreateProcessW(NULL, line, NULL, NULL, TRUE,
                       CREATE_NO_WINDOW | EXTENDED_STARTUPINFO_PRESENT, NULL, NULL,
                       &start.StartupInfo, child);
    DeleteProcThreadAttributeList(start.lpAttributeList);
    return has_started;
}

static bool run(const char *const *arguments, HANDLE *files) {
    wchar_t line[PS_WIDE_LENGTH];
    PROCESS_INFORMATION child;
    if (!join_arguments(arguments, line) || !spawn(line, files, &child))
        return false;
    WaitForSingleObject(child.hProcess, INFINITE);
    CloseHandle(child.hProcess);
    CloseHandle(child.hThread);
    return true;
}

static int errno_of(DWORD code) {
    switch (code) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
        return ENOENT;
    case ERROR_ACCESS_DENIED:
        return EACCES;
    case ERROR_BAD_EXE_FORMAT:
        return ENOEXEC;
    case ERROR_DISK_FULL:
        return ENOSPC;
    default:
        return EIO;
    }
}

int ps_run_filter(const char *const *arguments, const char *const *input, ps_bytes *output,
                  ps_bytes *errors) {
    *output = *errors = (ps_bytes){0};
    HANDLE files[STREAM_COUNT] = {0};
    bool has_run = create_file(&files[INPUT_FILE]) && create_file(&files[OUTPUT_FILE]) &&
                   create_file(&files[ERROR_FILE]) && write_all(files[INPUT_FILE], input) &&
                   run(arguments, files) && read_all(files[OUTPUT_FILE], output) &&
                   read_all(files[ERROR_FILE], errors);
    int failure = has_run ? 0 : errno_of(GetLastError());
    for (int i = 0; i < STREAM_COUNT && files[i]; i++)
        CloseHandle(files[i]);
    return failure;
}
