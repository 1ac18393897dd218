// The Stream object: a shape and a dtype over planes in one value.
#ifndef PS_PYTHON_STREAM_STREAM_H
#define PS_PYTHON_STREAM_STREAM_H

#include "python/base/dtype.h"
#include "python/base/host_data.h"
#include "runtime/graph/value.h"

typedef struct ps_py_stream ps_py_stream;

// Only `base`, `value`, `is_freed`, `version`, `note` and the scope's links ever change.
struct ps_py_stream {
    PyVarObject ob_base;  // Its size is the number of planes.
    PyArray_Descr *dtype; // In native byte order, and never itself a subarray.
    ps_device *device;
    int rank;
    int64_t shape[PS_MAX_RANK];

    ps_py_stream *base; // A view's reference to the stream that owns the memory, until freed.
    ps_value *value;    // It holds this. NULL in a view, and once freed. Use ps_py_stream_value.
    bool is_freed;
    bool is_broadcast; // It repeats elements, or is a view of one that does, so it is read-only.
    uint64_t version;  // Of a base. See ps_py_stream_mark_changed.

    struct ps_py_scope *scope; // Neither holds a reference to the other.
    ps_py_stream *previous_in_scope, *next_in_scope;
    PyObject *weak_references;
    PyObject *note; // What gradients know of it, or NULL. See watch.h.

    // One for each leaf of the dtype. A plane's axes are the stream's and then the leaf's. In a new
    // stream each is in C order, and starts at a multiple of 128 bytes.
    ps_plane planes[];
};

static inline bool ps_py_is_stream(PyObject *object) {
    return Py_IS_TYPE(object, ps_py.stream_type);
}

static inline int ps_py_plane_count(const ps_py_stream *stream) {
    return (int)stream->ob_base.ob_size;
}

static inline ps_py_stream *ps_py_base_of(ps_py_stream *stream) {
    return stream->base ? stream->base : stream;
}

// Follows each write to a stream, and each export. Before the write is queued would be too soon:
// another thread could still read the old values, and take them for those of the new version.
static inline void ps_py_stream_mark_changed(ps_py_stream *stream) {
    ps_py_base_of(stream)->version++;
}

// The stream's value, or NULL (with no exception) if it has been freed. It is borrowed:
// hold it before anything that blocks or runs Python code.
ps_value *ps_py_stream_peek(const ps_py_stream *stream);
// The same, but raises FreedError.
ps_value *ps_py_stream_value(const ps_py_stream *stream);

typedef enum {
    PS_PY_TEMPORARY, // In no scope: it lasts until its last reference goes.
    PS_PY_SCOPED     // For the user: the current scope will free it.
} ps_py_lifetime;

// A stream of undefined contents. `dtype` is borrowed and may have either byte order; if it is a
// subarray, its axes join the shape. Raises ShapeError past PS_MAX_RANK axes or 2^63 bytes. Blocks.
ps_py_stream *ps_py_stream_new(ps_device *device, int rank, const int64_t *shape,
                               PyArray_Descr *dtype, ps_py_lifetime lifetime);
// A scoped stream over an existing buffer, which it retains. The caller moves its planes, which
// are laid out as in a new stream, to where the elements are.
ps_py_stream *ps_py_stream_over(ps_buffer *buffer, int rank, const int64_t *shape,
                                PyArray_Descr *dtype);
// Stream.free().
void ps_py_stream_free(ps_py_stream *stream);

// A view of the same memory, whose `plane_count` planes the caller fills in. `dtype` is borrowed.
ps_py_stream *ps_py_stream_view(ps_py_stream *stream, int rank, const int64_t *shape,
                                PyArray_Descr *dtype, int plane_count, ps_py_lifetime lifetime);

int64_t ps_py_stream_size(const ps_py_stream *stream);
int64_t ps_py_stream_nbytes(const ps_py_stream *stream);

// Everything below blocks, and takes views as well as whole streams.

// A new stream with the values of an array-like, cast if `dtype` (borrowed) is not NULL.
ps_py_stream *ps_py_stream_from_host(ps_device *device, PyObject *data, PyArray_Descr *dtype,
                                     ps_py_lifetime lifetime);
// stream[...] = array, for an array whose shape broadcasts to the stream's. It may have any
// strides, alignment and byte order, and any dtype with as many leaves of the same shapes: leaf i
// is cast, as by astype, into plane i. It is done with the array on return.
int ps_py_stream_upload(ps_py_stream *stream, PyArrayObject *array);
// array[...] = stream, for one shape but otherwise the same rules.
int ps_py_stream_download(ps_py_stream *stream, PyArrayObject *array);
// The same, into a new array.
PyArrayObject *ps_py_stream_fetch(ps_py_stream *stream);
// Stream.numpy(array): downloads, then raises this thread's fault, or one that taints the
// stream. The two above leave that to their callers.
int ps_py_stream_read(ps_py_stream *stream, PyArrayObject *array);
// The same, into a new array.
PyArrayObject *ps_py_stream_to_array(ps_py_stream *stream);

// A new stream in C order with the same values, on the same device.
ps_py_stream *ps_py_stream_copy(ps_py_stream *stream, ps_py_lifetime lifetime);
// stream[...] = data, for a stream or any array-like. It broadcasts, casts, and is right under
// overlap and across devices.
int ps_py_stream_set(ps_py_stream *stream, PyObject *data);
// Sets every bit of every element to zero.
int ps_py_stream_clear(ps_py_stream *stream);

#endif
