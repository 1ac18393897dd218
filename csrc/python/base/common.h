// The first include of every file in the extension.
//
// Functions here follow CPython: they return -1 or NULL with an exception set, and need the GIL.
#ifndef PS_PYTHON_BASE_COMMON_H
#define PS_PYTHON_BASE_COMMON_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

// Built against NumPy 2, the extension also runs with 1.26.
#define NPY_NO_DEPRECATED_API NPY_1_22_API_VERSION
#define NPY_TARGET_VERSION NPY_1_22_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL ps_numpy_api
#ifndef PS_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>
#include <numpy/arrayscalars.h>

#if NPY_ABI_VERSION < 0x02000000 // NumPy 2 hides these fields behind accessors.
#define PyDataType_ELSIZE(descr) ((npy_intp)(descr)->elsize)
#define PyDataType_FIELDS(descr) ((descr)->fields)
#define PyDataType_NAMES(descr) ((descr)->names)
#define PyDataType_SUBARRAY(descr) ((descr)->subarray)
#endif

#include "base/error.h"

// Devices belong to the process, so there is one of these, and only one interpreter may import it.
// It holds strong references, which last as long as the process.
typedef struct {
    PyObject *error, *compile_error, *argument_error, *shape_error, *freed_error, *bounds_error,
        *assert_error;
    PyObject *memory_error, *device_error, *gradient_error, *compile_warning;

    PyTypeObject *device_type, *memory_type, *stream_type, *scope_type, *kernel_type;

    PyObject *numpy; // The module.
} ps_py_state;

extern ps_py_state ps_py;

// errors.c. Returns 0 for PS_OK. Otherwise sets the matching exception and returns -1.
int ps_py_check(ps_status status, const ps_error *err);

// Replaces the exception that is set by one of `type`, with the old text after `prefix`.
void ps_py_reraise(PyObject *type, const char *prefix);
int ps_py_errors_exec(PyObject *module);

// common.c. Makes the type, adds it to the module under its name, and stores it in *out.
int ps_py_add_type(PyObject *module, PyType_Spec *spec, PyTypeObject **out);
// Calls module.function(subject, **kwargs), for the parts that are written in Python. The module is
// imported on first use. `kwargs` may be NULL.
PyObject *ps_py_call(const char *module, const char *function, PyObject *subject, PyObject *kwargs);
// Takes over `item`, which may be NULL after a failure. On any failure *list becomes NULL.
void ps_py_append(PyObject **list, PyObject *item);

// shapes.c. A tuple of Python ints.
PyObject *ps_py_shape_tuple(int rank, const int64_t *shape);

// Reads an int or a sequence of ints into PS_MAX_RANK places, and returns how many. Signs are kept.
int ps_py_parse_shape(PyObject *object, int64_t *shape);
// Raises ShapeError past PS_MAX_RANK.
int ps_py_check_rank(Py_ssize_t rank);
// Raises ShapeError, with a format that takes the two shapes as %R.
int ps_py_refuse_shapes(const char *format, int rank, const int64_t *shape, int other_rank,
                        const int64_t *other_shape);

// For a PyMethodDef whose function does not have PyCFunction's signature.
#define PS_PY_METHOD(function) ((PyCFunction)(void (*)(void))(function))

#endif
