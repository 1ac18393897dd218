// Exchange with other libraries: DLPack, the buffer protocol and OpenCL's handles.
#ifndef PS_PYTHON_STREAM_INTEROP_H
#define PS_PYTHON_STREAM_INTEROP_H

#include "python/base/common.h"

// Methods of Stream, which pystream._runtime.interop carries out.
PyObject *ps_py_export_dlpack(PyObject *self, PyObject *args, PyObject *kwargs);
PyObject *ps_py_dlpack_device(PyObject *self, PyObject *ignored);
PyObject *ps_py_opencl_handles(PyObject *self, PyObject *ignored);

int ps_py_interop_exec(PyObject *module);

#endif
