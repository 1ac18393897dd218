// Host arrays used in place, by a device that shares the host's memory.
#include "python/call/steps.h"

#include "runtime/device/pipeline.h"
#include "runtime/device/sharing.h"

enum { WORD_BYTES = 4 };

static bool borrowing_is_allowed = true;

bool ps_call_allow_borrowing(bool allow) {
    bool old = borrowing_is_allowed;
    borrowing_is_allowed = allow;
    ps_stage_on_every_device(!allow);
    return old;
}

bool ps_call_can_share_memory(const ps_call *call) {
    return call->launch.device->shares_host_memory && borrowing_is_allowed;
}

static bool is_aligned(const ps_footprint *footprint) {
    for (int axis = 0; axis < footprint->rank; axis++)
        if (footprint->shape[axis] > 1 && footprint->strides[axis] % footprint->item_bytes != 0)
            return false;
    return footprint->address % footprint->item_bytes == 0;
}

static ps_byte_range join(ps_byte_range a, ps_byte_range b) {
    return (ps_byte_range){ps_least(a.begin, b.begin), ps_greatest(a.end, b.end)};
}

static bool can_borrow(const ps_call *call, int index) {
    const ps_operand *operand = &call->operands[index];
    if (!ps_call_can_share_memory(call) || operand->needs_cast || operand->is_swapped)
        return false;
    // Borrowing makes the call wait, which a lone number among streams is not worth.
    if (call->has_streams && PyArray_SIZE(operand->array) == 1 &&
        !ps_role_is_result(ps_call_param(call, index)->role))
        return false;
    ps_byte_range span = operand->span;
    if (span.begin == span.end || span.end - span.begin > call->launch.device->max_allocation)
        return false;
    // Through DLPack, the array may be the very memory of a stream that the call also has.
    if (call->has_streams && ps_device_holds_addresses(call->launch.device, span.begin, span.end))
        return false;
    return !ps_call_param(call, index)->updates_words ||
           (span.begin % WORD_BYTES == 0 && span.end % WORD_BYTES == 0);
}

void ps_call_choose_borrowing(ps_call *call, int index) {
    const ps_param *param = ps_call_param(call, index);
    const ps_footprint *footprints = &call->footprints[param->first_field];
    ps_operand *operand = &call->operands[index];
    bool all_aligned = true;
    operand->span = ps_footprint_range(footprints);
    for (int i = 0; i < param->field_count; i++) {
        operand->span = join(operand->span, ps_footprint_range(&footprints[i]));
        all_aligned &= is_aligned(&footprints[i]);
    }
    operand->is_borrowed = all_aligned && can_borrow(call, index);
}

// The unit to which the start of the operand's buffer must be aligned.
static int alignment_of(const ps_call *call, int index) {
    const ps_param *param = ps_call_param(call, index);
    int alignment = param->updates_words ? WORD_BYTES : 1;
    for (int i = 0; i < param->field_count; i++) {
        int bytes = call->footprints[param->first_field + i].item_bytes;
        alignment = bytes > alignment ? bytes : alignment;
    }
    return alignment;
}

static bool awaits_buffer_in(const ps_call *call, int index, ps_byte_range span) {
    const ps_operand *operand = &call->operands[index];
    return operand->is_borrowed && !call->values[index] && operand->span.begin < span.end &&
           span.begin < operand->span.end;
}

// OpenCL leaves buffers that overlap undefined, so a span grows to take in each one that it meets.
static ps_byte_range grown_span(const ps_call *call, ps_byte_range span) {
    ps_byte_range before;
    do {
        before = span;
        for (int index = 0; index < call->signature->param_count; index++) {
            if (!awaits_buffer_in(call, index, span))
                continue;
            span = join(span, call->operands[index].span);
            span.begin -= span.begin % alignment_of(call, index);
        }
    } while (span.begin != before.begin || span.end != before.end);
    return span;
}

static PyObject *arrays_in(const ps_call *call, ps_byte_range span) {
    PyObject *arrays = PyList_New(0);
    for (int index = 0; arrays && index < call->signature->param_count; index++)
        if (awaits_buffer_in(call, index, span) &&
            PyList_Append(arrays, (PyObject *)call->operands[index].array) < 0)
            Py_CLEAR(arrays);
    return arrays;
}

static void release_arrays(void *arrays) {
    Py_DECREF((PyObject *)arrays);
}

static void place_in(ps_call *call, int index, ps_value *value, int64_t base) {
    const ps_param *param = ps_call_param(call, index);
    ps_call_use_value(call, index, value);
    for (int field = param->first_field; field < param->first_field + param->field_count; field++) {
        const ps_footprint *footprint = &call->footprints[field];
        ps_plane *plane = &call->planes[field];
        plane->offset = footprint->address - base;
        ps_plane_make_contiguous(plane); // NumPy's strides on axes of extent 1 are arbitrary.
        for (int axis = 0; axis < plane->rank; axis++)
            if (plane->shape[axis] > 1)
                plane->strides[axis] = footprint->strides[axis] / footprint->item_bytes;
    }
}

// Takes over `arrays`.
static ps_status wrap_span(ps_device *device, ps_byte_range span, PyObject *arrays, ps_value **out,
                           ps_error *err) {
    ps_buffer *buffer = NULL;
    PS_TRY(ps_buffer_borrow(device, (void *)(intptr_t)span.begin, span.end - span.begin, arrays,
                            release_arrays, &buffer, err));
    ps_status status = ps_value_wrap(buffer, out, err);
    ps_buffer_release(buffer);
    return status;
}

static int borrow_span(ps_call *call, ps_byte_range span) {
    PyObject *arrays = arrays_in(call, span);
    ps_value *value = NULL;
    ps_error err;
    if (!arrays ||
        ps_py_check(wrap_span(call->launch.device, span, arrays, &value, &err), &err) < 0)
        return -1;
    for (int index = 0; index < call->signature->param_count; index++)
        if (awaits_buffer_in(call, index, span))
            place_in(call, index, value, span.begin);
    ps_value_release(value);
    return 0;
}

int ps_call_borrow(ps_call *call) {
    for (int index = 0; index < call->signature->param_count; index++) {
        ps_byte_range span = call->operands[index].span;
        if (awaits_buffer_in(call, index, span) && borrow_span(call, grown_span(call, span)) < 0)
            return -1;
    }
    return 0;
}

int ps_call_catch_up_loans(const ps_call *call) {
    ps_error err;
    ps_status status = PS_OK;
    for (int index = 0; index < call->signature->param_count && status == PS_OK; index++)
        status = ps_loan_catch_up(ps_value_peek(call->values[index]), &err);
    return status == PS_OK ? 0 : ps_py_check(status, &err);
}
