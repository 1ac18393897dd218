// Calls that run in pieces, and calls on one block of a larger array.
#ifndef PS_PYTHON_PIECES_H
#define PS_PYTHON_PIECES_H

#include "python/common.h"

// Adds the private functions behind ps.chunked and pystream._blocks.
int ps_py_pieces_exec(PyObject *module);

#endif
