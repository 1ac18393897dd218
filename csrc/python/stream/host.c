// Values on their way between NumPy arrays and streams, one plane at a time.
#include "python/stream/api.h"

#include "python/stream/watch.h"
#include "runtime/graph/copy.h"
#include "runtime/graph/graph.h"
#include "runtime/launch/faults/faults.h"

// Up to this size, the host picks a strided plane apart or repeats data that broadcasts, which is
// quicker than building a kernel to do so.
enum { HOST_WORK_BYTES = 1 << 20 };

// An array over part of the memory of `owner`. It takes over `dtype`.
static PyArrayObject *array_within(PyArrayObject *owner, int64_t offset, PyArray_Descr *dtype,
                                   int rank, const npy_intp *shape, const npy_intp *strides) {
    if (!dtype)
        return NULL;
    PyArrayObject *view = (PyArrayObject *)PyArray_NewFromDescr(
        &PyArray_Type, dtype, rank, shape, strides, PyArray_BYTES(owner) + offset,
        PyArray_FLAGS(owner) & NPY_ARRAY_WRITEABLE, NULL);
    if (view && PyArray_SetBaseObject(view, Py_NewRef((PyObject *)owner)) < 0)
        Py_CLEAR(view);
    return view;
}

static PyArray_Descr *scalar_dtype(ps_scalar scalar) {
    return PyArray_DescrFromType(ps_py_type_number(scalar));
}

// One leaf of every element, as an array of real scalars.
static PyArrayObject *leaf_array(PyArrayObject *array, const ps_py_leaf *leaf) {
    npy_intp shape[PS_MAX_RANK + PS_MAX_PLANE_RANK], strides[PS_MAX_RANK + PS_MAX_PLANE_RANK];
    int outer = PyArray_NDIM(array), rank = outer + leaf->rank;
    for (int axis = 0; axis < rank; axis++) {
        shape[axis] = axis < outer ? PyArray_DIM(array, axis) : leaf->shape[axis - outer];
        strides[axis] =
            axis < outer ? PyArray_STRIDE(array, axis) : leaf->host_strides[axis - outer];
    }
    PyArray_Descr *dtype = scalar_dtype(leaf->scalar);
    if (dtype && leaf->is_swapped)
        Py_SETREF(dtype, PyArray_DescrNewByteorder(dtype, NPY_SWAP));
    return array_within(array, leaf->host_offset, dtype, rank, shape, strides);
}

static ps_plane packed_plane(PyArrayObject *array, ps_scalar scalar) {
    ps_plane plane = {.scalar = scalar, .rank = PyArray_NDIM(array)};
    for (int axis = 0; axis < plane.rank; axis++)
        plane.shape[axis] = PyArray_DIM(array, axis);
    ps_plane_make_contiguous(&plane);
    return plane;
}

// Whether broadcasting `from` to `to` only repeats it whole, and the driver's fill can do that.
static bool is_fill_pattern(const ps_plane *to, const ps_plane *from, int64_t nbytes) {
    if (nbytes > 16 || (nbytes & (nbytes - 1)) != 0 || to->offset % nbytes != 0)
        return false;
    int64_t rest = ps_plane_size(from);
    for (int back = 1; rest > 1; back++) {
        if (from->shape[from->rank - back] != to->shape[to->rank - back])
            return false;
        rest /= from->shape[from->rank - back];
    }
    return true;
}

static ps_status write_bytes(ps_value *value, int64_t offset, const void *from, int64_t nbytes,
                             ps_error *err) {
    ps_buffer *buffer = NULL;
    PS_TRY(ps_value_buffer(value, &buffer, err));
    return ps_buffer_write(buffer, offset, from, nbytes, err);
}

static ps_status read_bytes(ps_value *value, int64_t offset, void *to, int64_t nbytes,
                            ps_error *err) {
    ps_buffer *buffer = NULL;
    PS_TRY(ps_value_buffer(value, &buffer, err));
    return ps_faults_read(buffer, offset, to, nbytes, err);
}

// `from` describes `data`, which is packed, and broadcasts to `to`.
static ps_status write_plane(ps_value *value, const ps_plane *to, const ps_plane *from,
                             const void *data, ps_error *err) {
    int64_t scalar_bytes = ps_scalar_bytes(to->scalar);
    int64_t nbytes = ps_plane_size(from) * scalar_bytes;
    int64_t total_bytes = ps_plane_size(to) * scalar_bytes;
    if (total_bytes == 0)
        return PS_OK;
    if (ps_plane_is_contiguous(to) && nbytes == total_bytes)
        return write_bytes(value, to->offset, data, nbytes, err);
    if (nbytes == scalar_bytes)
        return ps_plane_fill(value, to, data, err);
    if (ps_plane_is_contiguous(to) && is_fill_pattern(to, from, nbytes)) {
        ps_buffer *buffer = NULL;
        PS_TRY(ps_value_buffer(value, &buffer, err));
        return ps_buffer_fill(buffer, to->offset, total_bytes, data, (int)nbytes, err);
    }

    ps_value *scratch = NULL;
    PS_TRY(ps_value_create(ps_value_device(value), nbytes, PS_SCRATCH, &scratch, err));
    ps_plane source = ps_plane_broadcast(from, to);
    ps_status status = write_bytes(scratch, 0, data, nbytes, err);
    if (status == PS_OK)
        status = ps_plane_copy(value, to, scratch, &source, err);
    ps_value_release(scratch);
    return status;
}

// Fills `data` with the plane's scalars, packed.
static ps_status read_plane(ps_value *value, const ps_plane *from, void *data, ps_error *err) {
    int64_t nbytes = ps_plane_size(from) * ps_scalar_bytes(from->scalar);
    if (ps_plane_is_contiguous(from))
        return read_bytes(value, from->offset, data, nbytes, err);

    ps_value *scratch = NULL;
    PS_TRY(ps_value_create(ps_value_device(value), nbytes, PS_SCRATCH, &scratch, err));
    ps_plane packed = *from;
    packed.offset = 0;
    ps_plane_make_contiguous(&packed);
    ps_status status = ps_plane_copy(scratch, &packed, value, from, err);
    if (status == PS_OK)
        status = read_bytes(scratch, 0, data, nbytes, err);
    ps_value_release(scratch);
    return status;
}

static PyArrayObject *new_array_like(const ps_plane *plane) {
    npy_intp shape[PS_MAX_PLANE_RANK];
    for (int axis = 0; axis < plane->rank; axis++)
        shape[axis] = plane->shape[axis];
    return (PyArrayObject *)PyArray_SimpleNew(plane->rank, shape, ps_py_type_number(plane->scalar));
}

// The array's values in C order, as scalars of the plane's type. It copies only if it must.
static PyArrayObject *pack_for(const ps_plane *plane, PyArrayObject *host) {
    int64_t size = ps_plane_size(plane);
    if (PyArray_SIZE(host) == 1 || PyArray_SIZE(host) == size ||
        size * ps_scalar_bytes(plane->scalar) > HOST_WORK_BYTES)
        return (PyArrayObject *)PyArray_FromArray(host, scalar_dtype(plane->scalar),
                                                  NPY_ARRAY_IN_ARRAY | NPY_ARRAY_FORCECAST);
    PyArrayObject *repeated = new_array_like(plane);
    if (repeated && PyArray_CopyInto(repeated, host) < 0)
        Py_CLEAR(repeated);
    return repeated;
}

static int upload_plane(ps_value *value, const ps_plane *plane, PyArrayObject *host) {
    PyArrayObject *packed = pack_for(plane, host);
    if (!packed)
        return -1;
    ps_plane from = packed_plane(packed, plane->scalar);
    ps_error err;
    int result = ps_py_check(write_plane(value, plane, &from, PyArray_DATA(packed), &err), &err);
    Py_DECREF(packed);
    return result;
}

static int read_into(ps_value *value, const ps_plane *plane, PyArrayObject *packed) {
    ps_error err;
    return ps_py_check(read_plane(value, plane, PyArray_DATA(packed), &err), &err);
}

static PyArrayObject *read_packed(ps_value *value, const ps_plane *plane) {
    PyArrayObject *array = new_array_like(plane);
    if (array && read_into(value, plane, array) < 0)
        Py_CLEAR(array);
    return array;
}

// Reads all of `range`, and gives a view of the plane's scalars within it.
static PyArrayObject *read_with_gaps(ps_value *value, const ps_plane *plane, ps_byte_range range) {
    int64_t scalar_bytes = ps_scalar_bytes(plane->scalar);
    ps_plane span = {.scalar = plane->scalar,
                     .rank = 1,
                     .offset = range.begin,
                     .shape = {(range.end - range.begin) / scalar_bytes},
                     .strides = {1}};
    PyArrayObject *whole = read_packed(value, &span);
    if (!whole)
        return NULL;
    npy_intp shape[PS_MAX_PLANE_RANK], strides[PS_MAX_PLANE_RANK];
    for (int axis = 0; axis < plane->rank; axis++) {
        shape[axis] = plane->shape[axis];
        strides[axis] = plane->strides[axis] * scalar_bytes;
    }
    Py_SETREF(whole, array_within(whole, plane->offset - range.begin, scalar_dtype(plane->scalar),
                                  plane->rank, shape, strides));
    return whole;
}

static int download_plane(ps_value *value, const ps_plane *plane, PyArrayObject *host) {
    if (ps_plane_size(plane) == 0)
        return 0;
    ps_byte_range range = ps_plane_range(plane);
    bool host_picks = !ps_plane_is_contiguous(plane) && range.end - range.begin <= HOST_WORK_BYTES;
    if (!host_picks && PyArray_ISCARRAY(host) &&
        PyArray_TYPE(host) == ps_py_type_number(plane->scalar))
        return read_into(value, plane, host);
    PyArrayObject *values =
        host_picks ? read_with_gaps(value, plane, range) : read_packed(value, plane);
    int result = values ? PyArray_CopyInto(host, values) : -1;
    Py_XDECREF(values);
    return result;
}

typedef struct {
    const ps_py_stream *stream;
    ps_value *value;
    PyArrayObject *array;
    int (*move_plane)(ps_value *, const ps_plane *, PyArrayObject *);
    bool broadcasts;
} exchange;

// Callers check shapes for their own messages, but another thread may reshape the array.
static bool fits_plane(const exchange *job, const ps_plane *plane, PyArrayObject *host) {
    int missing = plane->rank - PyArray_NDIM(host);
    if (PyArray_NDIM(host) > PS_MAX_PLANE_RANK || (missing != 0 && !job->broadcasts))
        return false;
    for (int axis = 0; axis < PyArray_NDIM(host); axis++) {
        int64_t wanted = axis + missing >= 0 ? plane->shape[axis + missing] : 1;
        if (PyArray_DIM(host, axis) != wanted && !(job->broadcasts && PyArray_DIM(host, axis) == 1))
            return false;
    }
    return true;
}

static int refuse_exchange(const exchange *job) {
    PyErr_Format(ps_py.shape_error, "an array of %S with %d axes does not correspond to %R",
                 PyArray_DESCR(job->array), PyArray_NDIM(job->array), job->stream);
    return -1;
}

static int exchange_leaf(const ps_py_leaf *leaf, int index, void *context) {
    const exchange *job = context;
    if (index >= ps_py_plane_count(job->stream) || PyArray_NDIM(job->array) > PS_MAX_RANK)
        return refuse_exchange(job);
    const ps_plane *plane = &job->stream->planes[index];
    PyArrayObject *host = leaf_array(job->array, leaf);
    if (!host)
        return -1;
    int result = fits_plane(job, plane, host) ? job->move_plane(job->value, plane, host)
                                              : refuse_exchange(job);
    Py_DECREF(host);
    return result;
}

static int run_exchange(exchange job) {
    if (!(job.value = ps_py_stream_value(job.stream)))
        return -1;
    ps_value_hold(job.value);
    PyArray_Descr *dtype = (PyArray_Descr *)Py_NewRef((PyObject *)PyArray_DESCR(job.array));
    int count = ps_py_visit_leaves(dtype, exchange_leaf, &job);
    Py_DECREF(dtype);
    ps_value_release(job.value);
    if (count < 0)
        return -1;
    return count == ps_py_plane_count(job.stream) ? 0 : refuse_exchange(&job);
}

int ps_py_stream_upload(ps_py_stream *stream, PyArrayObject *array) {
    return run_exchange((exchange){stream, NULL, array, upload_plane, true});
}

int ps_py_stream_download(ps_py_stream *stream, PyArrayObject *array) {
    if (PyArray_FailUnlessWriteable(array, "the output") < 0) {
        ps_py_reraise(ps_py.argument_error, "expected an array that can be written");
        return -1;
    }
    if (ps_py_announce("before_read", stream) < 0)
        return -1;
    return run_exchange((exchange){stream, NULL, array, download_plane, false});
}

static PyArrayObject *new_array_for(const ps_py_stream *stream) {
    if (!ps_py_stream_value(stream))
        return NULL;
    npy_intp shape[PS_MAX_RANK];
    for (int axis = 0; axis < stream->rank; axis++)
        shape[axis] = stream->shape[axis];
    if (stream->dtype->type_num == NPY_VOID) { // Zeros for its padding, and field names of its own.
        PyArray_Descr *dtype = ps_py_native_dtype(stream->dtype);
        return dtype ? (PyArrayObject *)PyArray_Zeros(stream->rank, shape, dtype, 0) : NULL;
    }
    Py_INCREF(stream->dtype);
    return (PyArrayObject *)PyArray_Empty(stream->rank, shape, stream->dtype, 0);
}

PyArrayObject *ps_py_stream_fetch(ps_py_stream *stream) {
    PyArrayObject *array = new_array_for(stream);
    if (array && ps_py_stream_download(stream, array) < 0)
        Py_CLEAR(array);
    return array;
}

static ps_status collect_faults(const ps_value *value, ps_error *err) {
    PS_TRY(ps_graph_flush_faults(err));
    return ps_faults_collect(ps_value_device(value), ps_value_peek(value), err);
}

// It holds the value, and with it the taint, since another thread may free the stream meanwhile.
int ps_py_stream_read(ps_py_stream *stream, PyArrayObject *array) {
    ps_value *value = ps_py_stream_value(stream);
    if (!value)
        return -1;
    ps_value_hold(value);
    ps_error err;
    int result = ps_py_stream_download(stream, array);
    if (result == 0)
        result = ps_py_check(collect_faults(value, &err), &err);
    ps_value_release(value);
    return result;
}

PyArrayObject *ps_py_stream_to_array(ps_py_stream *stream) {
    PyArrayObject *array = new_array_for(stream);
    if (array && ps_py_stream_read(stream, array) < 0)
        Py_CLEAR(array);
    return array;
}

int ps_py_array_shape(PyArrayObject *array, int64_t *shape) {
    int rank = PyArray_NDIM(array);
    if (ps_py_check_rank(rank) < 0)
        return -1;
    for (int axis = 0; axis < rank; axis++)
        shape[axis] = PyArray_DIM(array, axis);
    return rank;
}

ps_py_stream *ps_py_stream_from_host(ps_device *device, PyObject *data, PyArray_Descr *dtype,
                                     ps_py_lifetime lifetime) {
    PyArrayObject *values = ps_py_host_array(data, dtype);
    if (!values)
        return NULL;
    int64_t shape[PS_MAX_RANK];
    int rank = ps_py_array_shape(values, shape);
    ps_py_stream *stream =
        rank < 0 ? NULL : ps_py_stream_new(device, rank, shape, PyArray_DESCR(values), lifetime);
    if (stream && ps_py_stream_upload(stream, values) < 0)
        Py_CLEAR(stream);
    Py_DECREF(values);
    return stream;
}
