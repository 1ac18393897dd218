// Whether a stream shares memory with another stream or an array.
#include "python/stream/api.h"

#include "runtime/device/sharing.h"
#include "runtime/shape/footprint.h"

// Axes past those that a footprint has are left as the run of bytes that they span.
static void describe_array(PyArrayObject *array, ps_footprint *out) {
    *out = (ps_footprint){.item_bytes = (int)PyArray_ITEMSIZE(array),
                          .address = (intptr_t)PyArray_DATA(array)};
    int64_t span = PyArray_SIZE(array) > 0;
    for (int axis = 0; axis < PyArray_NDIM(array); axis++) {
        int64_t extent = PyArray_DIM(array, axis), stride = PyArray_STRIDE(array, axis);
        if (out->rank < PS_MAX_PLANE_RANK - 1) {
            out->shape[out->rank] = extent;
            out->strides[out->rank++] = stride;
        } else if (span) {
            span += (extent - 1) * (stride < 0 ? -stride : stride);
            out->address += stride < 0 ? (extent - 1) * stride : 0;
        }
    }
    out->shape[out->rank] = span;
    out->strides[out->rank++] = 1;
}

// The footprint's address counts from the start of the stream's buffer.
static bool overlaps_footprint(const ps_py_stream *stream, const ps_footprint *other,
                               int64_t effort) {
    for (int i = 0; i < ps_py_plane_count(stream); i++) {
        ps_footprint plane;
        ps_footprint_of_plane(&stream->planes[i], &plane);
        if (ps_footprints_overlap(&plane, other, effort))
            return true;
    }
    return false;
}

static bool overlaps_array(const ps_py_stream *stream, PyArrayObject *array, int64_t effort) {
    int64_t start = ps_buffer_shared_address(ps_value_peek(ps_py_stream_peek(stream)));
    if (!start)
        return false;
    ps_footprint elements;
    describe_array(array, &elements);
    elements.address -= start;
    return overlaps_footprint(stream, &elements, effort);
}

static bool overlaps_stream(const ps_py_stream *stream, const ps_py_stream *other, int64_t effort) {
    int64_t shift = 0;
    if (!ps_values_may_meet(ps_py_stream_peek(stream), ps_py_stream_peek(other), &shift))
        return false;
    for (int i = 0; i < ps_py_plane_count(other); i++) {
        ps_footprint plane;
        ps_footprint_of_plane(&other->planes[i], &plane);
        plane.address += shift;
        if (overlaps_footprint(stream, &plane, effort))
            return true;
    }
    return false;
}

bool ps_py_stream_overlaps(const ps_py_stream *stream, PyObject *other, int64_t effort) {
    return ps_py_is_stream(other) ? overlaps_stream(stream, (ps_py_stream *)other, effort)
                                  : overlaps_array(stream, (PyArrayObject *)other, effort);
}
