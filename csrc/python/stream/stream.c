// The beginning and end of streams and views.
#include "python/stream/api.h"

enum { PLANE_ALIGNMENT = 128 }; // A GPU's cache line.

ps_value *ps_py_stream_peek(const ps_py_stream *stream) {
    ps_value *value = (stream->base ? stream->base : stream)->value;
    return value && ps_value_is_live(value) ? value : NULL;
}

ps_value *ps_py_stream_value(const ps_py_stream *stream) {
    ps_value *value = ps_py_stream_peek(stream);
    if (value)
        return value;
    const char *cause = "pystream.shutdown() has freed it. Make it again";
    if (stream->is_freed)
        cause = "free() or the end of a `with` block has freed it. To take a stream out of a "
                "scope, use its keep()";
    else if (stream->base && stream->base->is_freed)
        cause = "the stream that it is a view of has been freed. Copy a view that must outlive "
                "its base";
    else if (ps_value_is_lost((stream->base ? stream->base : stream)->value))
        cause = "it was never computed, because an earlier call in its fused function failed. Make "
                "it again";
    PyErr_Format(ps_py.freed_error, "cannot use %R: %s", stream, cause);
    return NULL;
}

int64_t ps_py_stream_size(const ps_py_stream *stream) {
    int64_t size = 1;
    for (int axis = 0; axis < stream->rank; axis++)
        size *= stream->shape[axis];
    return size;
}

static int64_t plane_bytes(const ps_plane *plane) {
    return ps_plane_size(plane) * ps_scalar_bytes(plane->scalar);
}

int64_t ps_py_stream_nbytes(const ps_py_stream *stream) {
    int64_t nbytes = 0;
    for (int i = 0; i < ps_py_plane_count(stream); i++)
        nbytes += plane_bytes(&stream->planes[i]);
    return nbytes;
}

// Moves the axes of a subarray dtype into the shape.
static int absorb_subarrays(ps_py_stream *stream) {
    while (PyDataType_HASSUBARRAY(stream->dtype)) {
        const PyArray_ArrayDescr *subarray = PyDataType_SUBARRAY(stream->dtype);
        Py_ssize_t count = PyTuple_GET_SIZE(subarray->shape);
        if (ps_py_check_rank(stream->rank + count) < 0)
            return -1;
        for (Py_ssize_t i = 0; i < count; i++)
            stream->shape[stream->rank++] = PyLong_AsLongLong(PyTuple_GET_ITEM(subarray->shape, i));
        Py_SETREF(stream->dtype, (PyArray_Descr *)Py_NewRef((PyObject *)subarray->base));
    }
    return 0;
}

// Everything but the memory and the planes.
static ps_py_stream *new_object(ps_device *device, int rank, const int64_t *shape,
                                PyArray_Descr *dtype, int plane_count) {
    if (ps_py_check_rank(rank) < 0)
        return NULL;
    ps_py_stream *stream = PyObject_NewVar(ps_py_stream, ps_py.stream_type, plane_count);
    if (!stream)
        return NULL;
    memset((char *)stream + sizeof(PyVarObject), 0, sizeof(*stream) - sizeof(PyVarObject));
    stream->device = device;
    stream->rank = rank;
    for (int axis = 0; axis < rank; axis++)
        stream->shape[axis] = shape[axis];
    if (!(stream->dtype = ps_py_native_dtype(dtype)) || absorb_subarrays(stream) < 0)
        Py_CLEAR(stream);
    return stream;
}

static ps_py_stream *begin_life(ps_py_stream *stream, ps_py_lifetime lifetime) {
    if (stream && lifetime == PS_PY_SCOPED && ps_py_stream_enter_scope(stream) < 0)
        Py_CLEAR(stream);
    return stream;
}

typedef struct {
    ps_py_stream *stream;
    int64_t end;
} plane_layout;

static int refuse_shape(const ps_py_stream *stream, const char *reason) {
    PyObject *shape = ps_py_shape_tuple(stream->rank, stream->shape);
    if (shape)
        PyErr_Format(ps_py.shape_error, "a stream of %S cannot have shape %R: %s", stream->dtype,
                     shape, reason);
    Py_XDECREF(shape);
    return -1;
}

static int place_plane(const ps_py_leaf *leaf, int index, void *context) {
    plane_layout *layout = context;
    const ps_py_stream *stream = layout->stream;
    ps_plane *plane = &layout->stream->planes[index];
    if (stream->rank + leaf->rank > PS_MAX_PLANE_RANK)
        return refuse_shape(stream, "with a field's own axes, that is more than 16");
    plane->scalar = leaf->scalar;
    plane->rank = stream->rank + leaf->rank;
    plane->offset = (layout->end + PLANE_ALIGNMENT - 1) / PLANE_ALIGNMENT * PLANE_ALIGNMENT;
    int64_t reach = ps_scalar_bytes(leaf->scalar); // As in NumPy, empty axes do not excuse others.
    for (int axis = 0; axis < plane->rank; axis++) {
        int64_t extent =
            axis < stream->rank ? stream->shape[axis] : leaf->shape[axis - stream->rank];
        if (extent < 0)
            return refuse_shape(stream, "an extent is negative");
        if (extent > 0 && (__builtin_mul_overflow(reach, extent, &reach) ||
                           reach > INT64_MAX - PLANE_ALIGNMENT - plane->offset))
            return refuse_shape(stream, "its size in bytes does not fit in 63 bits");
        plane->shape[axis] = extent;
    }
    ps_plane_make_contiguous(plane);
    layout->end = plane->offset + plane_bytes(plane);
    return 0;
}

// Everything but the memory, of which the planes need *nbytes.
static ps_py_stream *lay_out(ps_device *device, int rank, const int64_t *shape,
                             PyArray_Descr *dtype, int64_t *nbytes) {
    int plane_count = dtype->type_num == NPY_VOID ? ps_py_visit_leaves(dtype, NULL, NULL) : 1;
    ps_py_stream *stream =
        plane_count < 0 ? NULL : new_object(device, rank, shape, dtype, plane_count);
    plane_layout layout = {.stream = stream};
    if (stream && ps_py_visit_leaves(stream->dtype, place_plane, &layout) < 0)
        Py_CLEAR(stream);
    *nbytes = layout.end;
    return stream;
}

ps_py_stream *ps_py_stream_new(ps_device *device, int rank, const int64_t *shape,
                               PyArray_Descr *dtype, ps_py_lifetime lifetime) {
    int64_t nbytes;
    ps_py_stream *stream = lay_out(device, rank, shape, dtype, &nbytes);
    if (!stream)
        return NULL;
    ps_error err;
    ps_status status =
        ps_value_create(device, nbytes, ps_py_stream_nbytes(stream), &stream->value, &err);
    if (ps_py_check(status, &err) < 0)
        Py_CLEAR(stream);
    return begin_life(stream, lifetime);
}

ps_py_stream *ps_py_stream_over(ps_buffer *buffer, int rank, const int64_t *shape,
                                PyArray_Descr *dtype) {
    int64_t nbytes;
    ps_py_stream *stream = lay_out(ps_buffer_device(buffer), rank, shape, dtype, &nbytes);
    ps_error err;
    if (stream && ps_py_check(ps_value_wrap(buffer, &stream->value, &err), &err) < 0)
        Py_CLEAR(stream);
    return begin_life(stream, PS_PY_SCOPED);
}

ps_py_stream *ps_py_stream_view(ps_py_stream *stream, int rank, const int64_t *shape,
                                PyArray_Descr *dtype, int plane_count, ps_py_lifetime lifetime) {
    ps_py_stream *view = new_object(stream->device, rank, shape, dtype, plane_count);
    if (!view)
        return NULL;
    if (!ps_py_stream_value(stream)) {
        Py_DECREF(view);
        return NULL;
    }
    view->base = (ps_py_stream *)Py_NewRef((PyObject *)ps_py_base_of(stream));
    view->is_broadcast = stream->is_broadcast;
    view->note = stream->base ? Py_XNewRef(stream->note) : NULL;
    return begin_life(view, lifetime);
}

void ps_py_stream_free(ps_py_stream *stream) {
    ps_value *value = stream->value;
    stream->is_freed = true;
    stream->value = NULL;
    ps_py_stream_leave_scope(stream);
    ps_value_release(value);
    Py_CLEAR(stream->base);
    Py_CLEAR(stream->note);
}
