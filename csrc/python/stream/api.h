// The pieces of Stream's Python interface, for the files that make it up.
#ifndef PS_PYTHON_STREAM_API_H
#define PS_PYTHON_STREAM_API_H

#include "python/stream/stream.h"

enum { PS_PY_STREAM_PICKLE_VERSION = 1 };

// scope.c. Puts a new stream into the current scope, if there is one.
int ps_py_stream_enter_scope(ps_py_stream *stream);
void ps_py_stream_leave_scope(ps_py_stream *stream);

// views.c. A view of `stream` with the same dtype, whose axis i has extent shape[i] and moves
// steps[i] elements along axis axes[i] of `stream` (or nowhere, if that is -1), from the element at
// `start`.
typedef struct {
    int rank;
    int64_t start[PS_MAX_RANK]; // One for each axis of the stream.
    int64_t shape[PS_MAX_RANK], steps[PS_MAX_RANK];
    int axes[PS_MAX_RANK];
} ps_py_window;
ps_py_stream *ps_py_stream_window(ps_py_stream *stream, const ps_py_window *window,
                                  ps_py_lifetime lifetime);
PyObject *ps_py_stream_reshape(PyObject *self, PyObject *arguments);
PyObject *ps_py_stream_broadcast(PyObject *self, PyObject *shape);
PyObject *ps_py_stream_reinterpret(PyObject *self, PyObject *dtype);   // Stream.view.
PyObject *ps_py_stream_transpose(PyObject *self, PyObject *arguments); // They may be NULL.
// The real (0) or imaginary (1) halves of a stream of complex numbers.
PyObject *ps_py_stream_complex_part(ps_py_stream *stream, int part);

// index.c.
PyObject *ps_py_stream_get_item(PyObject *self, PyObject *key);
int ps_py_stream_set_item(PyObject *self, PyObject *key, PyObject *data);
void ps_py_forget_view(const PyObject *view); // For any stream, as it is deallocated.

// host.c. Fills PS_MAX_RANK places and returns the rank, or raises ShapeError.
int ps_py_array_shape(PyArrayObject *array, int64_t *shape);

// read.c. Stream.numpy and Stream.__array__. They block.
PyObject *ps_py_stream_numpy(PyObject *self, PyObject *args, PyObject *kwargs);
PyObject *ps_py_stream_as_array(PyObject *self, PyObject *args, PyObject *kwargs);
// Takes over a stream's host copy, which may be NULL, and gives an array that nobody can write to.
PyArrayObject *ps_py_read_only(PyArrayObject *copy);

// assign.c. A new stream with the same values, cast to `dtype` (borrowed). Blocks.
ps_py_stream *ps_py_stream_convert(ps_py_stream *stream, ps_device *device, PyArray_Descr *dtype,
                                   ps_py_lifetime lifetime);

// overlap.c. Whether it may share a byte with `other`, which is a stream or an array. The search
// answers true after `effort` steps, so with none it only compares bounds.
bool ps_py_stream_overlaps(const ps_py_stream *stream, PyObject *other, int64_t effort);

int ps_py_scopes_exec(PyObject *module);
int ps_py_stream_type_exec(PyObject *module);
int ps_py_constructors_exec(PyObject *module);
int ps_py_interop_exec(PyObject *module);
int ps_py_foreign_exec(PyObject *module);
int ps_py_dlpack_exec(PyObject *module);
int ps_py_tensors_exec(PyObject *module);

#endif
