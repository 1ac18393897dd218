// The methods that copy a stream to the host, perhaps to an array or a dtype of the user's choice.
#include "python/stream/api.h"

#include "python/base/records.h"

static int check_output(const ps_py_stream *stream, PyObject *out) {
    if (!PyArray_Check(out)) {
        PyErr_Format(ps_py.argument_error, "out must be a NumPy array, not %s",
                     Py_TYPE(out)->tp_name);
        return -1;
    }
    PyArrayObject *array = (PyArrayObject *)out;
    int64_t shape[PS_MAX_RANK];
    int rank = ps_py_refuse_masked(out) < 0 ? -1 : ps_py_array_shape(array, shape);
    if (rank < 0)
        return -1;
    if (rank != stream->rank || memcmp(shape, stream->shape, (size_t)rank * sizeof(*shape)) != 0)
        return ps_py_refuse_shapes("out must have the stream's shape %R, not %R", stream->rank,
                                   stream->shape, rank, shape);
    return 0;
}

// `out`, or a view of it, whose leaves are the stream's.
static PyArrayObject *matching_view(const ps_py_stream *stream, PyArrayObject *out) {
    PyObject *view = ps_py_in_field_order((PyObject *)out, stream->dtype);
    if (!view || PyArray_CanCastTypeTo(stream->dtype, PyArray_DESCR((PyArrayObject *)view),
                                       NPY_EQUIV_CASTING))
        return (PyArrayObject *)view;
    Py_DECREF(view);
    PyErr_Format(ps_py.argument_error,
                 "out must have the stream's dtype %S, not %S; convert the stream with astype",
                 stream->dtype, PyArray_DESCR(out));
    return NULL;
}

static int read_out(ps_py_stream *stream, PyObject *out) {
    if (!ps_py_stream_value(stream) || check_output(stream, out) < 0)
        return -1;
    PyArrayObject *view = matching_view(stream, (PyArrayObject *)out);
    if (!view)
        return -1;
    int result = -1;
    if (PyArray_ISWRITEABLE(view) && ps_py_stream_overlaps(stream, (PyObject *)view, 0)) {
        PyArrayObject *values = ps_py_stream_to_array(stream);
        result = values ? PyArray_CopyInto(view, values) : -1;
        Py_XDECREF(values);
    } else {
        result = ps_py_stream_read(stream, view);
    }
    Py_DECREF(view);
    return result;
}

PyObject *ps_py_stream_numpy(PyObject *self, PyObject *args, PyObject *kwargs) {
    ps_py_stream *stream = (ps_py_stream *)self;
    PyObject *out = Py_None;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "|O:numpy", (char *[]){"out", NULL}, &out))
        return NULL;
    if (out == Py_None)
        return (PyObject *)ps_py_stream_to_array(stream);
    return read_out(stream, out) < 0 ? NULL : Py_NewRef(out);
}

// A new array, cast to what `spec` names unless that is None.
static PyObject *read_as(ps_py_stream *stream, PyObject *spec) {
    PyObject *array = (PyObject *)ps_py_stream_to_array(stream);
    if (!array || spec == Py_None)
        return array;
    PyArray_Descr *dtype = ps_py_parse_dtype(spec);
    if (!dtype)
        Py_CLEAR(array);
    else if (PyDataType_HASFIELDS(dtype) && PyDataType_HASFIELDS(stream->dtype))
        Py_SETREF(array, ps_py_in_field_order(array, dtype));
    if (array)
        Py_SETREF(array, PyObject_CallMethod(ps_py.numpy, "asarray", "OO", array, dtype));
    Py_XDECREF(dtype);
    return array;
}

// The flag can be set again on an array that owns its memory, but not on a view of that.
PyArrayObject *ps_py_read_only(PyArrayObject *copy) {
    if (!copy)
        return NULL;
    PyArray_CLEARFLAGS(copy, NPY_ARRAY_WRITEABLE);
    Py_SETREF(copy, (PyArrayObject *)PyArray_View(copy, NULL, NULL));
    return copy;
}

// A write to the copy would never reach the stream, so only a caller that asks for one may write.
PyObject *ps_py_stream_as_array(PyObject *self, PyObject *args, PyObject *kwargs) {
    PyObject *dtype = Py_None, *copy = Py_None;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "|OO:__array__",
                                     (char *[]){"dtype", "copy", NULL}, &dtype, &copy))
        return NULL;
    int wants_copy = copy == Py_None ? 0 : PyObject_IsTrue(copy);
    if (wants_copy < 0)
        return NULL;
    if (copy != Py_None && !wants_copy)
        return PyErr_Format(ps_py.shape_error, "a stream cannot become an array without a copy");
    PyObject *array = read_as((ps_py_stream *)self, dtype);
    return wants_copy ? array : (PyObject *)ps_py_read_only((PyArrayObject *)array);
}
