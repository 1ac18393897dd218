// What pystream._blocks needs of C: a whole call checked and described, and a queue for its blocks.
#ifndef PS_PYTHON_KERNEL_BLOCKS_H
#define PS_PYTHON_KERNEL_BLOCKS_H

#include "python/call/call.h"

// whole_call.c
// Adds the private functions and types of both files to `module`.
int ps_py_blocks_exec(PyObject *module);
// Runs a plain call that ps_call_prepare has left to run in blocks, and releases it. The other
// arguments are those from which it was prepared.
PyObject *ps_py_run_in_blocks(PyObject *kernel, ps_call *call, PyObject *const *args,
                              Py_ssize_t positional_count, PyObject *keyword_names);

// block_queue.c
int ps_py_block_queue_exec(PyObject *module);

#endif
