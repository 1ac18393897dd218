// Exchange with other libraries: DLPack, the buffer protocol and OpenCL's handles.
#ifndef PS_PYTHON_STREAM_INTEROP_H
#define PS_PYTHON_STREAM_INTEROP_H

#include "python/base/common.h"

#include <stdbool.h>

// A new reference to `data`, or to a view of it that NumPy understands if it is bytes or offers
// only DLPack. `dtype` is what it is to become, or NULL.
PyObject *ps_py_foreign_data(PyObject *data, const PyArray_Descr *dtype);

// Whether it is another library's array, which NumPy reads through __array__ or DLPack.
bool ps_py_is_foreign_array(PyObject *data);

// Methods of Stream and Device, which pystream._runtime.interop carries out.
PyObject *ps_py_export_dlpack(PyObject *self, PyObject *args, PyObject *kwargs);
PyObject *ps_py_dlpack_device(PyObject *self, PyObject *ignored);
PyObject *ps_py_opencl_handles(PyObject *self, PyObject *ignored);

int ps_py_interop_exec(PyObject *module);

#endif
