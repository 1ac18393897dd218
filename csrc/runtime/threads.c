#include "runtime/threads.h"

static ps_thread only_thread(void) {
    return 1;
}

static bool never_ends(ps_thread thread) {
    (void)thread;
    return false;
}

ps_thread_hooks ps_threads = {.current = only_thread, .has_ended = never_ends};
