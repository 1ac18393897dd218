// The pieces of Stream's Python interface, for the files that make it up.
#ifndef PS_PYTHON_STREAM_API_H
#define PS_PYTHON_STREAM_API_H

#include "python/stream/stream.h"

enum { PS_PY_STREAM_PICKLE_VERSION = 1 };

void ps_py_stream_dealloc(PyObject *self);

PyObject *ps_py_stream_get_item(PyObject *self, PyObject *key);
int ps_py_stream_set_item(PyObject *self, PyObject *key, PyObject *data);
void ps_py_forget_view(const PyObject *view); // For any stream, as it is deallocated.
// Takes a stream or an array, and whether to look at elements and not just bounds.
PyObject *ps_py_stream_overlaps(PyObject *self, PyObject *args);
PyObject *ps_py_stream_reshape(PyObject *self, PyObject *arguments);
PyObject *ps_py_stream_transpose(PyObject *self, PyObject *arguments); // They may be NULL.
PyObject *ps_py_new_iterator_stream(PyObject *module, PyObject *args, PyObject *kwargs);

// A new stream with the same values, cast to `dtype` (borrowed). Blocks.
ps_py_stream *ps_py_stream_convert(ps_py_stream *stream, ps_device *device, PyArray_Descr *dtype,
                                   ps_py_lifetime lifetime);
// Takes over a stream's host copy, which may be NULL, and gives an array that nobody can write to.
PyArrayObject *ps_py_read_only(PyArrayObject *copy);
// Raises ShapeError if a view with `rank` axes would give one of its planes too many.
int ps_py_check_view_rank(const ps_py_stream *stream, int rank);
// Fills PS_MAX_RANK places and returns the rank, or raises ShapeError.
int ps_py_array_shape(PyArrayObject *array, int64_t *shape);

enum { PS_PY_OPERATOR_SLOTS = 34 };
extern const PyType_Slot ps_py_stream_operators[PS_PY_OPERATOR_SLOTS];
extern PyMethodDef ps_py_stream_numpy_methods[]; // It ends with an empty row.

int ps_py_stream_type_exec(PyObject *module);
int ps_py_constructors_exec(PyObject *module);

#endif
