// The Module and Kernel types.
#ifndef PS_PYTHON_KERNEL_KERNELS_H
#define PS_PYTHON_KERNEL_KERNELS_H

#include "python/call/parameters.h"

// Adds the types and their functions to `module`. Returns -1 with an exception set on failure.
int ps_kernels_exec(PyObject *module);

// translate.c. A recipe is what a Module is made from and pickled as; see pystream/_compile.py.
// The GIL is released meanwhile. `read_file` takes a path and gives UTF-8 in bytes, or None. The
// caller owns the result.
ps_translation *ps_py_translate(PyObject *recipe, PyObject *read_file);
// The result of __reduce__ for a Module, or with a name for one of its kernels.
PyObject *ps_py_reduce_recipe(PyObject *recipe, const char *kernel_name);
// A new CompileError, not yet raised.
PyObject *ps_py_compile_error(const ps_diagnostic *diagnostic);
PyObject *ps_py_diagnostic_text(const ps_diagnostic *diagnostic);
void ps_py_raise_compile_error(const ps_diagnostic *diagnostic);

// (filename, line, text)
PyObject *ps_py_excerpt(ps_excerpt excerpt);

// display.c. Calls a function of pystream._runtime.display with one argument.
PyObject *ps_py_display(const char *function, PyObject *object);
// Makes `attribute` of each instance of `type` the result of such a function. The type itself keeps
// the value that it has, such as its own __doc__, or else None.
int ps_py_add_displayed_attribute(PyTypeObject *type, const char *attribute, const char *function);

// tables.c: functions of the extension module.
PyObject *ps_py_scalar_names(PyObject *module, PyObject *unused);
PyObject *ps_py_vocabulary(PyObject *module, PyObject *unused);

// kernel.c
int ps_py_kernel_exec(PyObject *module);
PyObject *ps_py_kernel_new(ps_kernel *kernel, PyObject *recipe);
// It lasts as long as the Kernel.
ps_parameters *ps_py_kernel_parameters(PyObject *kernel);

#endif
