// The Module and Kernel types, as the extension's start-up sees them.
#ifndef PS_PYTHON_KERNELS_H
#define PS_PYTHON_KERNELS_H

#include <Python.h>

// Adds the types and their functions to `module`. Returns -1 with an exception set on failure.
int ps_kernels_exec(PyObject *module);

#endif
