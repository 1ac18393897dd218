// Looking at files and folders. Paths are in the host's encoding, which on Windows is UTF-8. Any
// thread may call these, without the host's lock.
#ifndef PS_BASE_FILES_H
#define PS_BASE_FILES_H

#include <stdbool.h>
#include <stdint.h>

#ifdef _WIN32
#define PS_PATH_LIST_SEPARATOR ";"
#else
#define PS_PATH_LIST_SEPARATOR ":"
#endif

typedef struct {
    bool exists, can_run;
    int64_t nbytes, time; // When it was last written, in the system's units.
} ps_file_info;

ps_file_info ps_describe_file(const char *path);

typedef void ps_file_visitor(void *context, const char *path);
// Visits, in order of name, the files whose names match a pattern such as "*.icd". False if there
// is no such folder.
bool ps_visit_files(const char *folder, const char *pattern, ps_file_visitor *visit, void *context);

#endif
