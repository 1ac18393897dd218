// The program's three standard streams are files without names, so nothing can block on a full pipe
// and nothing is left behind.
#define _GNU_SOURCE // environ, memfd_create
#include "base/system/subprocess.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STREAM_COUNT = 3 };

extern char **environ; // NOLINT(readability-redundant-declaration): not every system declares it.

// Its descriptor is none of the standard three, even if the host has closed those.
static FILE *create_file(void) {
    FILE *first = NULL;
#ifdef MFD_CLOEXEC
    int in_memory = memfd_create("pystream", MFD_CLOEXEC);
    first = in_memory >= 0 ? fdopen(in_memory, "w+") : NULL;
#endif
    if (!first && !(first = tmpfile()))
        return NULL;
    int moved = fcntl(fileno(first), F_DUPFD_CLOEXEC, STREAM_COUNT);
    fclose(first);
    return moved >= 0 ? fdopen(moved, "w+") : NULL;
}

// The functions that return an int give 0 or an errno.
static int write_all(FILE *file, const char *const *texts) {
    for (; *texts; texts++)
        if (fputs(*texts, file) < 0)
            return errno;
    return fflush(file) == 0 && lseek(fileno(file), 0, SEEK_SET) == 0 ? 0 : errno;
}

static int read_all(FILE *file, ps_bytes *out) {
    off_t size = lseek(fileno(file), 0, SEEK_END);
    if (size < 0 || fseek(file, 0, SEEK_SET) != 0 || !(out->data = calloc((size_t)size + 1, 1)))
        return errno;
    out->size = fread(out->data, 1, (size_t)size, file);
    return 0;
}

// In a process group of its own, it does not get the Ctrl-C that is meant for the host.
static int spawn(const char *const *arguments, FILE *const *files, pid_t *child) {
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    int failure = posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    for (int i = 0; i < STREAM_COUNT && !failure; i++)
        failure = posix_spawn_file_actions_adddup2(&actions, fileno(files[i]), i);
    if (!failure)
        failure = posix_spawn(child, arguments[0], &actions, &attributes, (char *const *)arguments,
                              environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

// With SIGCHLD ignored the wait fails, but not before the child has ended.
static int run(const char *const *arguments, FILE *const *files) {
    pid_t child = 0;
    int failure = spawn(arguments, files, &child);
    while (!failure && waitpid(child, NULL, 0) < 0 && errno == EINTR)
        continue;
    return failure;
}

int ps_run_filter(const char *const *arguments, const char *const *input, ps_bytes *output,
                  ps_bytes *errors) {
    *output = *errors = (ps_bytes){0};
    FILE *files[STREAM_COUNT] = {0};
    int failure = 0;
    for (int i = 0; i < STREAM_COUNT && !failure; i++)
        failure = (files[i] = create_file()) ? 0 : errno;
    failure = failure ? failure : write_all(files[STDIN_FILENO], input);
    failure = failure ? failure : run(arguments, files);
    failure = failure ? failure : read_all(files[STDOUT_FILENO], output);
    failure = failure ? failure : read_all(files[STDERR_FILENO], errors);
    for (int i = 0; i < STREAM_COUNT && files[i]; i++)
        fclose(files[i]);
    return failure;
}
