// Which `with` blocks of one kind the running code is inside.
//
// A context variable tells threads and tasks apart, but a generator shares its caller's. So a block
// that a generator or a coroutine holds applies only while that is on the stack.
#ifndef PS_PYTHON_BASE_WITH_BLOCKS_H
#define PS_PYTHON_BASE_WITH_BLOCKS_H

#include "python/base/common.h"

#include <stdbool.h>

typedef struct {
    bool is_inherited; // By tasks and threads that start inside a block with a copy of its context.
    PyObject *variable; // It holds a tuple of the blocks that have been entered, oldest first.
    struct ps_with_block *newest; // Of those that are open in any thread or task.
} ps_with_blocks;

int ps_with_blocks_init(ps_with_blocks *kind, const char *name);
int ps_with_enter(ps_with_blocks *kind, PyObject *subject);
// Blocks may be left in any order, and by another thread or task than entered them.
int ps_with_exit(ps_with_blocks *kind, PyObject *subject);

// Sets *out to the subject of the innermost block that applies, or NULL. Unless `inner` is NULL,
// only those count that enclose a block of `inner` which applies. The reference is borrowed.
int ps_with_find(const ps_with_blocks *kind, PyObject *inner, PyObject **out);

#endif
