// A host that has no lock and no interrupts, and the environment.
#include "base/host.h"

#include <stdlib.h>

static void *keep_lock(void) {
    return NULL;
}

static void ignore_token(void *token) {
    (void)token;
}

static bool never_interrupted(void) {
    return false;
}

static void collect_nothing(void) {
}

static bool print_nothing(const char *text, size_t length) {
    (void)text;
    (void)length;
    return true;
}

ps_host ps_the_host = {.unlock = keep_lock,
                       .relock = ignore_token,
                       .interrupted = never_interrupted,
                       .collect_garbage = collect_nothing,
                       .print = print_nothing};

const char *ps_setting(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}
