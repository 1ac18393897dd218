// Casts of host arrays that are worth several threads.
#ifndef PS_PYTHON_BASE_HOST_CAST_H
#define PS_PYTHON_BASE_HOST_CAST_H

#include "python/base/common.h"

// A new reference to `data` as an array of `dtype` (borrowed, or NULL), if that can be made sooner
// than NumPy would make it; or else to `data` itself. Blocks.
PyObject *ps_py_cast_if_quicker(PyObject *data, PyArray_Descr *dtype);

#endif
