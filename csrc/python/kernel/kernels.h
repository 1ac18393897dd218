// The Kernel type, and the translator as Python sees it.
#ifndef PS_PYTHON_KERNEL_KERNELS_H
#define PS_PYTHON_KERNEL_KERNELS_H

#include "python/call/parameters.h"

// kernel.c. Adds the type and this folder's functions to `module`.
int ps_kernels_exec(PyObject *module);
// A recipe is what a kernel is made from and pickled as; see pystream/_language/module.py.
PyObject *ps_py_kernel_new(ps_kernel *kernel, PyObject *recipe);
// It lasts as long as the Kernel.
ps_parameters *ps_py_kernel_parameters(PyObject *kernel);
// (name, declaration, role)
PyObject *ps_py_describe_parameter(const char *name, const char *declaration, ps_role role);

// translate.c. Takes a recipe, and a function that gives a path's UTF-8 in bytes, or None. The GIL
// is released meanwhile.
PyObject *ps_py_translate(PyObject *extension, PyObject *args);
// (filename, line, text)
PyObject *ps_py_excerpt(ps_excerpt excerpt);

// inversions.c
PyObject *ps_py_invert(PyObject *module, PyObject *const *args, Py_ssize_t count,
                       PyObject *keyword_names);

// outline.c
PyObject *ps_py_outline_call(PyObject *module, PyObject *const *args, Py_ssize_t count,
                             PyObject *keyword_names);
PyObject *ps_py_pack_constant(PyObject *module, PyObject *args);

// tables.c
extern PyMethodDef ps_py_table_functions[];

#endif
