// Python data as a NumPy array. What NumPy would quietly make into numbers is refused.
#ifndef PS_PYTHON_BASE_HOST_DATA_H
#define PS_PYTHON_BASE_HOST_DATA_H

#include "python/base/common.h"

#include <stdbool.h>

// np.asarray(data, dtype), except that it refuses masked arrays, None and strings, pairs fields by
// name, and reads DLPack. `dtype` is borrowed, or NULL. Blocks.
PyArrayObject *ps_py_host_array(PyObject *data, PyArray_Descr *dtype);

// A new reference to `data` as an array of `dtype` (borrowed, or NULL), if several threads can make
// that sooner than NumPy would; or else to `data` itself. Blocks.
PyObject *ps_py_cast_if_quicker(PyObject *data, PyArray_Descr *dtype);

// Raises ArgumentError if `object` is a masked array.
int ps_py_refuse_masked(PyObject *object);

// Whether it is another library's array, which NumPy reads through __array__ or DLPack.
bool ps_py_is_foreign_array(PyObject *data);

#endif
