// Calls that run in pieces, and calls on one block of a larger array.
#ifndef PS_PYTHON_PIECES_PIECES_H
#define PS_PYTHON_PIECES_PIECES_H

#include "python/call/call.h"

// Adds the private functions behind ps.chunked and pystream._blocks.blocks.
int ps_py_pieces_exec(PyObject *module);

// The rest is shared by the files that make those up.

int ps_py_blocks_exec(PyObject *module);
// Starts a call of `kernel`, and matches a tuple and a dict of arguments to its parameters. All
// three must outlast it.
ps_call *ps_py_matched_call(ps_call_plan *plan, PyObject *args, PyObject *keywords);

#endif
