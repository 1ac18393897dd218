// A host that has one thread.
#include "base/threads/threads.h"

static ps_thread only_thread(void) {
    return 1;
}

static bool never_ends(ps_thread thread) {
    (void)thread;
    return false;
}

static uintptr_t only_task(void) {
    return 0;
}

ps_thread_hooks ps_threads = {only_thread, never_ends, only_task};
