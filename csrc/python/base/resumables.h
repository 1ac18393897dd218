// The generators and coroutines on this thread's stack, and what later becomes of them. Together
// they are called resumables. with_blocks.c needs them to tell whose `with` block is whose.
#ifndef PS_PYTHON_BASE_RESUMABLES_H
#define PS_PYTHON_BASE_RESUMABLES_H

#include "python/base/common.h"

#include <stdbool.h>

typedef enum { PS_GENERATOR, PS_COROUTINE, PS_ASYNC_GENERATOR } ps_resumable_kind;

typedef struct {
    const void *address; // Only ever compared.
    PyObject *reference; // A weak one, or it could never be dropped and so closed.
    ps_resumable_kind kind;
    // It is a context manager or a fixture, whose `yield` stands for the body of a `with` block.
    bool is_manager;
} ps_resumable;

// Innermost first.
typedef struct {
    int count;
    ps_resumable *items;
} ps_resumables;

// *out starts zeroed, and must be cleared whether or not this succeeds.
int ps_resumables_capture(ps_resumables *out);
void ps_resumables_clear(ps_resumables *stack);

// The one that holds a block that was entered on this stack: the innermost that has not
// ended and is not a manager, or part of one by `yield from`. NULL if there is none.
const ps_resumable *ps_resumables_holder(const ps_resumables *stack);

bool ps_resumable_exists(const ps_resumable *resumable);
// Whether it is between two yields, on any thread. A coroutine always is.
bool ps_resumable_is_busy(const ps_resumable *resumable);

// Calls `visit` with the address of each on the stack, innermost first, until that returns true.
void ps_resumables_walk(bool (*visit)(const void *address, void *context), void *context);

int ps_resumables_exec(void);

#endif
