// POSIX's files and folders.
#define _POSIX_C_SOURCE 200809L
#define _DARWIN_C_SOURCE // scandir
#include "base/system/files.h"

#include <dirent.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PATH_BYTES = 4096 };

ps_file_info ps_describe_file(const char *path) {
    struct stat file;
    if (stat(path, &file) != 0)
        return (ps_file_info){0};
    return (ps_file_info){true, access(path, X_OK) == 0, file.st_size, file.st_mtime};
}

bool ps_visit_files(const char *folder, const char *pattern, ps_file_visitor *visit,
                    void *context) {
    struct dirent **entries;
    int count = scandir(folder, &entries, NULL, alphasort);
    if (count < 0)
        return false;
    for (int i = 0; i < count; i++) {
        char path[PATH_BYTES];
        int length = snprintf(path, sizeof path, "%s/%s", folder, entries[i]->d_name);
        if (length < PATH_BYTES && fnmatch(pattern, entries[i]->d_name, 0) == 0)
            visit(context, path);
        free(entries[i]);
    }
    free(entries);
    return true;
}
