// Whether a stream shares memory with another stream or an array, for np.shares_memory.
#include "python/stream/api.h"

#include "runtime/device/sharing.h"
#include "runtime/shape/footprint.h"

enum { EXACT_EFFORT = 1000000 };

typedef struct {
    PyObject *object; // A stream or an array.
    int64_t origin;   // Of a stream's buffer.
} side;

static int part_count(side self) {
    return ps_py_is_stream(self.object) ? ps_py_plane_count((ps_py_stream *)self.object) : 1;
}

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

static void describe_part(side self, int index, ps_footprint *out) {
    if (!ps_py_is_stream(self.object)) {
        describe_array((PyArrayObject *)self.object, out);
        return;
    }
    ps_footprint_of_plane(&((ps_py_stream *)self.object)->planes[index], out);
    out->address += self.origin;
}

static bool ranges_meet(ps_byte_range a, ps_byte_range b) {
    return a.begin < a.end && b.begin < b.end && a.begin < b.end && b.begin < a.end;
}

static bool sides_overlap(side a, side b, bool is_exact) {
    for (int i = 0; i < part_count(a); i++)
        for (int j = 0; j < part_count(b); j++) {
            ps_footprint first, second;
            describe_part(a, i, &first);
            describe_part(b, j, &second);
            if (ranges_meet(ps_footprint_range(&first), ps_footprint_range(&second)) &&
                (!is_exact || ps_footprints_overlap(&first, &second, EXACT_EFFORT)))
                return true;
        }
    return false;
}

PyObject *ps_py_stream_overlaps(PyObject *self, PyObject *args) {
    PyObject *other;
    int is_exact;
    if (!PyArg_ParseTuple(args, "Op", &other, &is_exact))
        return NULL;
    bool is_stream = ps_py_is_stream(other);
    if (!is_stream && !PyArray_Check(other))
        return PyErr_Format(ps_py.argument_error, "expected a stream or an array, not %s",
                            Py_TYPE(other)->tp_name);
    ps_value *mine = ps_py_stream_value((ps_py_stream *)self);
    ps_value *theirs = mine && is_stream ? ps_py_stream_value((ps_py_stream *)other) : NULL;
    if (!mine || (is_stream && !theirs))
        return NULL;
    side a = {self, is_stream ? 0 : ps_buffer_shared_address(ps_value_peek(mine))}, b = {other, 0};
    if (is_stream ? !ps_values_may_meet(mine, theirs, &b.origin) : !a.origin)
        Py_RETURN_FALSE;
    return PyBool_FromLong(sides_overlap(a, b, is_exact));
}
