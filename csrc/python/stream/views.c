// Views with other axes or another dtype, or of the parts of complex numbers.
#include "python/stream/api.h"

// Raises ShapeError if a view with `rank` axes would give one of its planes too many.
static int check_view_rank(const ps_py_stream *stream, int rank) {
    for (int i = 0; i < ps_py_plane_count(stream); i++)
        if (stream->planes[i].rank - stream->rank + rank > PS_MAX_PLANE_RANK) {
            PyErr_Format(ps_py.shape_error, "%d axes and those of a field are more than %d", rank,
                         PS_MAX_PLANE_RANK);
            return -1;
        }
    return 0;
}

static void look_through(const ps_py_window *window, int old_rank, const ps_plane *old,
                         ps_plane *plane) {
    int own_rank = old->rank - old_rank;
    plane->scalar = old->scalar;
    plane->rank = window->rank + own_rank;
    plane->offset = old->offset;
    for (int axis = 0; axis < old_rank; axis++)
        plane->offset += window->start[axis] * old->strides[axis] * ps_scalar_bytes(old->scalar);
    for (int axis = 0; axis < window->rank; axis++) {
        int source = window->axes[axis];
        plane->shape[axis] = window->shape[axis];
        plane->strides[axis] = source < 0 ? 0 : old->strides[source] * window->steps[axis];
    }
    for (int axis = 0; axis < own_rank; axis++) {
        plane->shape[window->rank + axis] = old->shape[old_rank + axis];
        plane->strides[window->rank + axis] = old->strides[old_rank + axis];
    }
}

ps_py_stream *ps_py_stream_window(ps_py_stream *stream, const ps_py_window *window,
                                  ps_py_lifetime lifetime) {
    if (check_view_rank(stream, window->rank) < 0)
        return NULL;
    int count = ps_py_plane_count(stream);
    ps_py_stream *view =
        ps_py_stream_view(stream, window->rank, window->shape, stream->dtype, count, lifetime);
    for (int i = 0; view && i < count; i++)
        look_through(window, stream->rank, &stream->planes[i], &view->planes[i]);
    return view;
}

// Both f(2, 3) and f((2, 3)).
static int parse_spread_shape(PyObject *arguments, int64_t *shape) {
    bool is_packed = PyTuple_GET_SIZE(arguments) == 1;
    return ps_py_parse_shape(is_packed ? PyTuple_GET_ITEM(arguments, 0) : arguments, shape);
}

// Works out an extent of -1. Returns whether the shape then has `size` elements.
static bool complete_shape(int rank, int64_t *shape, int64_t size) {
    int unknown = -1;
    int64_t product = 1; // Of the extents above zero.
    bool is_empty = false;
    for (int axis = 0; axis < rank; axis++) {
        if (shape[axis] == -1 && unknown < 0)
            unknown = axis;
        else if (shape[axis] == 0)
            is_empty = true;
        else if (shape[axis] < 0 || __builtin_mul_overflow(product, shape[axis], &product))
            return false;
    }
    if (unknown < 0)
        return size == (is_empty ? 0 : product);
    if (is_empty || size % product != 0)
        return false;
    shape[unknown] = size / product;
    return true;
}

// From the innermost outwards, each new axis takes a factor from a run of evenly spaced elements.
// It fails if an axis would straddle two runs. The plane is not empty.
static bool restride(const ps_plane *old, int old_rank, int rank, ps_plane *plane) {
    int64_t run = 1, stride = 1;
    int next = old_rank - 1;
    for (int axis = rank - 1; axis >= 0; axis--) {
        for (; run % plane->shape[axis] != 0; next--) {
            if (run == 1)
                stride = old->strides[next];
            else if (old->shape[next] != 1 && old->strides[next] != run * stride)
                return false;
            run *= old->shape[next];
        }
        plane->strides[axis] = stride;
        stride *= plane->shape[axis];
        run /= plane->shape[axis];
    }
    return true;
}

static bool reshape_plane(const ps_py_stream *stream, int index, ps_py_stream *view) {
    const ps_plane *old = &stream->planes[index];
    ps_plane *plane = &view->planes[index];
    *plane = (ps_plane){.scalar = old->scalar,
                        .rank = old->rank - stream->rank + view->rank,
                        .offset = old->offset};
    for (int axis = 0; axis < plane->rank; axis++) {
        int own = axis - view->rank + stream->rank;
        plane->shape[axis] = axis < view->rank ? view->shape[axis] : old->shape[own];
        plane->strides[axis] = axis < view->rank ? 0 : old->strides[own];
    }
    return ps_plane_size(old) == 0 || restride(old, stream->rank, view->rank, plane);
}

PyObject *ps_py_stream_reshape(PyObject *self, PyObject *arguments) {
    ps_py_stream *stream = (ps_py_stream *)self;
    int64_t shape[PS_MAX_RANK];
    int rank = ps_py_stream_value(stream) ? parse_spread_shape(arguments, shape) : -1;
    if (rank < 0 || check_view_rank(stream, rank) < 0)
        return NULL;
    if (!complete_shape(rank, shape, ps_py_stream_size(stream))) {
        ps_py_refuse_shapes("cannot reshape a stream of shape %R to %R, which has another size",
                            stream->rank, stream->shape, rank, shape);
        return NULL;
    }
    int count = ps_py_plane_count(stream);
    ps_py_stream *view = ps_py_stream_view(stream, rank, shape, stream->dtype, count, PS_PY_SCOPED);
    for (int i = 0; view && i < count; i++)
        if (!reshape_plane(stream, i, view)) {
            Py_CLEAR(view);
            ps_py_refuse_shapes("this view of shape %R cannot take shape %R without a copy",
                                stream->rank, stream->shape, rank, shape);
        }
    return (PyObject *)view;
}

PyObject *ps_py_stream_broadcast(PyObject *self, PyObject *shape) {
    ps_py_stream *stream = (ps_py_stream *)self;
    ps_py_window window = {0};
    if ((window.rank = ps_py_parse_shape(shape, window.shape)) < 0)
        return NULL;
    bool fits = window.rank >= stream->rank, repeats = false;
    int64_t reach = PyDataType_ELSIZE(stream->dtype);
    for (int axis = 0; fits && axis < window.rank; axis++) {
        int source = axis + stream->rank - window.rank;
        int64_t extent = window.shape[axis], had = source < 0 ? 1 : stream->shape[source];
        fits = extent >= 0 && (had == extent || had == 1) &&
               !__builtin_mul_overflow(reach, ps_greatest(extent, 1), &reach);
        repeats |= extent > had;
        window.axes[axis] = source < 0 || had != extent ? -1 : source;
        window.steps[axis] = 1;
    }
    if (!fits) {
        ps_py_refuse_shapes("cannot broadcast a stream of shape %R to %R", stream->rank,
                            stream->shape, window.rank, window.shape);
        return NULL;
    }
    ps_py_stream *view = ps_py_stream_window(stream, &window, PS_PY_SCOPED);
    if (view)
        view->is_broadcast |= repeats;
    return (PyObject *)view;
}

static bool is_permutation(int rank, const int64_t *axes) {
    unsigned seen = 0;
    for (int i = 0; i < rank; i++)
        if (axes[i] >= -rank && axes[i] < rank)
            seen |= 1U << ((axes[i] + rank) % rank);
    return seen == (1U << rank) - 1;
}

PyObject *ps_py_stream_transpose(PyObject *self, PyObject *arguments) {
    ps_py_stream *stream = (ps_py_stream *)self;
    int rank = stream->rank, count = rank;
    int64_t axes[PS_MAX_RANK];
    for (int i = 0; i < rank; i++)
        axes[i] = rank - 1 - i;
    bool has_axes =
        arguments && PyTuple_GET_SIZE(arguments) > 0 &&
        !(PyTuple_GET_SIZE(arguments) == 1 && PyTuple_GET_ITEM(arguments, 0) == Py_None);
    if (has_axes && (count = parse_spread_shape(arguments, axes)) < 0)
        return NULL;
    if (count != rank || !is_permutation(rank, axes)) {
        ps_py_refuse_shapes("%R does not name each axis of a stream of shape %R once", count, axes,
                            rank, stream->shape);
        return NULL;
    }
    ps_py_window window = {.rank = rank};
    for (int i = 0; i < rank; i++) {
        window.axes[i] = (int)((axes[i] + rank) % rank);
        window.shape[i] = stream->shape[window.axes[i]];
        window.steps[i] = 1;
    }
    return (PyObject *)ps_py_stream_window(stream, &window, PS_PY_SCOPED);
}

PyObject *ps_py_stream_complex_part(ps_py_stream *stream, int part) {
    ps_plane plane = stream->planes[0];
    plane.rank--;
    plane.offset += part * plane.strides[plane.rank] * ps_scalar_bytes(plane.scalar);
    PyArray_Descr *dtype = PyArray_DescrFromType(ps_py_type_number(plane.scalar));
    ps_py_stream *view =
        ps_py_stream_view(stream, stream->rank, stream->shape, dtype, 1, PS_PY_SCOPED);
    Py_DECREF(dtype);
    if (view)
        view->planes[0] = plane;
    return (PyObject *)view;
}

// Cuts the last axis into elements of another size. Returns why it cannot, or NULL.
static const char *recut(int rank, int64_t *shape, int64_t *strides, int64_t from, int64_t to) {
    int last = rank - 1;
    if (rank == 0)
        return "a 0-d stream keeps the size of its element";
    if (shape[last] > 1 && strides[last] != from)
        return "its last axis is not contiguous; call copy() first";
    if (shape[last] * from % to != 0)
        return "its last axis does not hold a whole number of those";
    shape[last] = shape[last] * from / to;
    strides[last] = to;
    return NULL;
}

// `plane` has its scalar and the stream's rank. Returns why the rest cannot be filled in, or NULL.
static const char *reinterpret_plane(const ps_py_stream *stream, int64_t itemsize,
                                     ps_plane *plane) {
    const ps_plane *old = stream->planes;
    int64_t old_itemsize = PyDataType_ELSIZE(stream->dtype), unit = ps_scalar_bytes(plane->scalar);
    for (int axis = 0; axis < plane->rank; axis++) {
        plane->shape[axis] = old->shape[axis];
        plane->strides[axis] =
            ps_plane_size(old) ? old->strides[axis] * ps_scalar_bytes(old->scalar) : old_itemsize;
    }
    const char *obstacle = itemsize == old_itemsize ? NULL
                                                    : recut(plane->rank, plane->shape,
                                                            plane->strides, old_itemsize, itemsize);
    if (obstacle)
        return obstacle;
    const ps_buffer *buffer = ps_value_peek(ps_py_stream_peek(stream));
    plane->offset = ps_plane_size(old) ? old->offset : 0;
    int64_t bits = plane->offset | (buffer ? (int64_t)ps_buffer_host_address(buffer) : 0);
    for (int axis = 0; axis < plane->rank; axis++) {
        bits |= plane->shape[axis] > 1 ? plane->strides[axis] : 0;
        plane->strides[axis] /= unit;
    }
    if (itemsize > unit) { // A complex number.
        plane->shape[plane->rank] = 2;
        plane->strides[plane->rank++] = 1;
    }
    return bits % unit ? "it is not aligned for that; call copy() first" : NULL;
}

static int note_scalar(const ps_py_leaf *leaf, int Py_UNUSED(index), void *plane) {
    ((ps_plane *)plane)->scalar = leaf->scalar;
    return 0;
}

static ps_py_stream *view_as(ps_py_stream *stream, PyArray_Descr *dtype) {
    ps_plane plane = {.rank = stream->rank};
    if (!ps_py_stream_value(stream) || ps_py_visit_leaves(dtype, note_scalar, &plane) < 0)
        return NULL;
    if (stream->dtype->type_num == NPY_VOID || dtype->type_num == NPY_VOID ||
        !PyArray_ISNBO(dtype->byteorder)) {
        PyErr_Format(ps_py.argument_error,
                     "cannot view %S as %S: a stream keeps its fields apart, in this machine's "
                     "byte order; view its numpy()",
                     stream->dtype, dtype);
        return NULL;
    }
    const char *obstacle = reinterpret_plane(stream, PyDataType_ELSIZE(dtype), &plane);
    if (obstacle) {
        PyErr_Format(ps_py.shape_error, "cannot view %R as %S: %s", stream, dtype, obstacle);
        return NULL;
    }
    ps_py_stream *view =
        ps_py_stream_view(stream, stream->rank, plane.shape, dtype, 1, PS_PY_SCOPED);
    if (view)
        view->planes[0] = plane;
    return view;
}

PyObject *ps_py_stream_reinterpret(PyObject *self, PyObject *dtype) {
    PyArray_Descr *parsed = ps_py_parse_dtype(dtype);
    ps_py_stream *view = parsed ? view_as((ps_py_stream *)self, parsed) : NULL;
    Py_XDECREF(parsed);
    return (PyObject *)view;
}
