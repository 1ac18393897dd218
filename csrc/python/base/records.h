// The fields of records correspond by name. NumPy's own casts would pair them by position.
#ifndef PS_PYTHON_BASE_RECORDS_H
#define PS_PYTHON_BASE_RECORDS_H

#include "python/base/common.h"

// A new reference to `data`, or to its like, in which all records list their fields as `dtype`
// (borrowed) does. An array becomes a view. Raises ArgumentError if the fields are not the same.
PyObject *ps_py_in_field_order(PyObject *data, PyArray_Descr *dtype);

#endif
