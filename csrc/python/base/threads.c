// Tells the runtime about Python's threads. One has ended by the time that its join() returns.
#include "python/stream/api.h"

#include "base/threads.h"

static ps_thread current_thread(void) {
    return PyThreadState_GetID(PyThreadState_Get());
}

static bool has_ended(ps_thread thread) {
    PyThreadState *state = PyInterpreterState_ThreadHead(PyInterpreterState_Get());
    while (state && PyThreadState_GetID(state) != thread)
        state = PyThreadState_Next(state);
    return !state;
}

// Each of asyncio's tasks runs in a context of its own.
static uintptr_t current_task(void) {
    return (uintptr_t)PyThreadState_Get()->context;
}

void ps_py_introduce_threads(void) {
    ps_threads = (ps_thread_hooks){current_thread, has_ended, current_task};
}
