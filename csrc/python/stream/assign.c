// Giving a stream new values: from another stream, from host data, or zeros.
#include "python/stream/api.h"

#include "python/stream/foreign.h"
#include "python/stream/watch.h"
#include "runtime/device/sharing.h"
#include "runtime/graph/copy.h"
#include "runtime/shape/footprint.h"

enum { OVERLAP_EFFORT = 1000 };

static int check_broadcast(const ps_py_stream *to, int rank, const int64_t *shape) {
    for (int axis = 0; axis < rank; axis++) {
        int target = axis + to->rank - rank;
        if (shape[axis] != 1 && (target < 0 || shape[axis] != to->shape[target]))
            return ps_py_refuse_shapes("cannot broadcast data of shape %R to a stream of shape %R",
                                       rank, shape, to->rank, to->shape);
    }
    return 0;
}

// A library that has the stream's memory on loan knows nothing of the queue, so this waits for it.
static int catch_up_loans(const ps_py_stream *stream) {
    ps_error err;
    return ps_py_check(ps_loan_catch_up(ps_value_peek(ps_py_stream_peek(stream)), &err), &err);
}

static int assign_host_data(ps_py_stream *to, PyObject *data) {
    PyArrayObject *array = ps_py_host_array(data, to->dtype);
    if (array && ps_py_stream_overlaps(to, (PyObject *)array, 0))
        Py_SETREF(array, (PyArrayObject *)PyArray_NewCopy(array, NPY_CORDER));
    if (!array)
        return -1;
    int64_t shape[PS_MAX_RANK];
    int rank = ps_py_array_shape(array, shape);
    int result = rank < 0 || check_broadcast(to, rank, shape) < 0 ? -1 : 0;
    if (result == 0)
        result = ps_py_stream_upload(to, array);
    Py_DECREF(array);
    return result < 0 ? -1 : catch_up_loans(to);
}

static int assign_through_host(ps_py_stream *to, ps_py_stream *from) {
    PyArrayObject *array = ps_py_stream_to_array(from);
    int result = array ? assign_host_data(to, (PyObject *)array) : -1;
    Py_XDECREF(array);
    return result;
}

// Other casts, such as between structures or from complex to real, are left to NumPy.
static bool casts_on_device(const ps_py_stream *to, const ps_py_stream *from) {
    if (to->dtype->type_num == NPY_VOID || from->dtype->type_num == NPY_VOID)
        return PyArray_CanCastTypeTo(from->dtype, to->dtype, NPY_EQUIV_CASTING);
    ps_scalar target = to->planes[0].scalar, source = from->planes[0].scalar;
    if (target != source && (target == PS_F64 || source == PS_F64) && !to->device->supports_double)
        return false;
    return to->dtype->kind == 'c' || from->dtype->kind != 'c';
}

static ps_status clear_plane(ps_value *value, const ps_plane *plane, ps_error *err) {
    static const uint64_t zero = 0;
    return ps_plane_fill(value, plane, &zero, err);
}

static ps_status copy_plane(ps_value *to_value, const ps_plane *to, ps_value *from_value,
                            const ps_plane *from, ps_error *err) {
    ps_plane source = ps_plane_broadcast(from, to);
    return ps_plane_copy(to_value, to, from_value, &source, err);
}

static ps_status copy_to_complex(ps_value *to_value, const ps_plane *to, ps_value *from_value,
                                 const ps_plane *from, ps_error *err) {
    ps_plane real_parts = *to;
    real_parts.rank--;
    PS_TRY(clear_plane(to_value, to, err));
    return copy_plane(to_value, &real_parts, from_value, from, err);
}

static int copy_planes(ps_py_stream *to, ps_py_stream *from) {
    ps_value *to_value = ps_py_stream_value(to);
    ps_value *from_value = to_value ? ps_py_stream_value(from) : NULL;
    if (!from_value)
        return -1;
    ps_value_hold(to_value);
    ps_value_hold(from_value);
    bool becomes_complex = to->dtype->kind == 'c' && from->dtype->kind != 'c';
    ps_error err;
    ps_status status = PS_OK;
    for (int i = 0; i < ps_py_plane_count(to) && status == PS_OK; i++)
        status = (becomes_complex ? copy_to_complex : copy_plane)(
            to_value, &to->planes[i], from_value, &from->planes[i], &err);
    ps_value_release(to_value);
    ps_value_release(from_value);
    return ps_py_check(status, &err) < 0 || catch_up_loans(to) < 0 ? -1 : catch_up_loans(from);
}

// As at the end of `s[1:] += 1`.
static bool are_the_same_elements(const ps_py_stream *a, const ps_py_stream *b) {
    if (ps_py_stream_peek(a) != ps_py_stream_peek(b) || !PyArray_EquivTypes(a->dtype, b->dtype))
        return false;
    for (int i = 0; i < ps_py_plane_count(a); i++) {
        ps_footprint first, second;
        ps_footprint_of_plane(&a->planes[i], &first);
        ps_footprint_of_plane(&b->planes[i], &second);
        if (!ps_footprints_are_identical(&first, &second))
            return false;
    }
    return true;
}

static int assign_stream(ps_py_stream *to, ps_py_stream *from) {
    if (!ps_py_stream_value(to) || !ps_py_stream_value(from) ||
        check_broadcast(to, from->rank, from->shape) < 0)
        return -1;
    if (to->device != from->device || !casts_on_device(to, from))
        return assign_through_host(to, from);
    if (are_the_same_elements(to, from))
        return 0;
    if (!ps_py_stream_overlaps(to, (PyObject *)from, OVERLAP_EFFORT))
        return copy_planes(to, from);
    ps_py_stream *snapshot = ps_py_stream_copy(from, PS_PY_TEMPORARY);
    int result = snapshot ? copy_planes(to, snapshot) : -1;
    Py_XDECREF(snapshot);
    return result;
}

static int assign(ps_py_stream *to, PyObject *data) {
    int is_done = ps_py_offer_assignment(to, data);
    if (is_done)
        return is_done < 0 ? -1 : 0;
    if (ps_py_is_stream(data))
        return assign_stream(to, (ps_py_stream *)data);
    return ps_py_stream_value(to) ? assign_host_data(to, data) : -1;
}

int ps_py_stream_set(ps_py_stream *stream, PyObject *data) {
    if (ps_py_check_writable(stream) < 0 || !(data = ps_py_borrow(data, false)))
        return -1;
    int result = assign(stream, data);
    ps_py_stream_mark_changed(stream);
    Py_DECREF(data);
    return result;
}

ps_py_stream *ps_py_stream_convert(ps_py_stream *stream, ps_device *device, PyArray_Descr *dtype,
                                   ps_py_lifetime lifetime) {
    if (!ps_py_stream_value(stream))
        return NULL;
    if (PyDataType_HASSUBARRAY(dtype)) { // NumPy repeats each element along the new axes.
        PyArrayObject *array = ps_py_stream_to_array(stream);
        ps_py_stream *repeated =
            array ? ps_py_stream_from_host(device, (PyObject *)array, dtype, lifetime) : NULL;
        Py_XDECREF(array);
        return repeated;
    }
    ps_py_stream *result = ps_py_stream_new(device, stream->rank, stream->shape, dtype, lifetime);
    if (result && assign(result, (PyObject *)stream) < 0)
        Py_CLEAR(result);
    return result;
}

ps_py_stream *ps_py_stream_copy(ps_py_stream *stream, ps_py_lifetime lifetime) {
    return ps_py_stream_convert(stream, stream->device, stream->dtype, lifetime);
}

int ps_py_stream_clear(ps_py_stream *stream) {
    ps_value *value = ps_py_stream_value(stream);
    if (!value)
        return -1;
    ps_value_hold(value);
    ps_error err;
    ps_status status = PS_OK;
    for (int i = 0; i < ps_py_plane_count(stream) && status == PS_OK; i++)
        status = clear_plane(value, &stream->planes[i], &err);
    ps_value_release(value);
    return ps_py_check(status, &err);
}
