// Outputs that a call allocates, and the results that it returns.
#include "python/call/steps.h"

#include "runtime/graph/graph.h"
#include "runtime/launch/faults/faults.h"

// An axis of an array element whose length is not written takes that of the first input that also
// leaves it open; failing that, of the first with as many axes. Returns -1 if there is neither.
static int64_t inherited_length(const ps_call *call, int output, int axis) {
    int64_t length = -1;
    for (int index = 0; index < call->signature->param_count; index++) {
        const ps_param *param = ps_call_param(call, index);
        if (param->role != PS_ROLE_INPUT ||
            param->array_rank != ps_call_param(call, output)->array_rank)
            continue;
        int64_t given = call->arguments[index].planes->shape[call->operands[index].rank + axis];
        if (ps_call_fields(call, index)->lengths[axis] == 0)
            return given;
        if (length < 0)
            length = given;
    }
    return length;
}

int ps_call_result_shape(const ps_call *call, int index, ps_shape leading, int64_t *extents) {
    int element_rank = ps_call_element_rank(call, index);
    if (leading.rank + element_rank > PS_MAX_RANK)
        return PS_SHAPE_FAIL(call, index,
                             "expected a result of at most %d axes, but it would have %d; merge "
                             "some of the domain's with reshape",
                             PS_MAX_RANK, leading.rank + element_rank);
    for (int axis = 0; axis < leading.rank; axis++)
        extents[axis] = leading.extents[axis];
    for (int axis = 0; axis < element_rank; axis++) {
        int64_t length = ps_call_fields(call, index)->lengths[axis];
        if (length == 0)
            length = inherited_length(call, index, axis);
        if (length < 0)
            return PS_SHAPE_FAIL(call, index,
                                 "no input gives the length of its elements; pass the output, or "
                                 "write the length in the declaration");
        extents[leading.rank + axis] = length;
    }
    return leading.rank + element_rank;
}

static int imagine_output(ps_call *call, int index, ps_shape shape) {
    int given_axes = ps_call_element_rank(call, index);
    ps_plane *planes = ps_call_own_planes(call, index);
    for (int i = 0; i < ps_call_param(call, index)->field_count; i++) {
        const ps_field *field = &ps_call_fields(call, index)[i];
        ps_plane *plane = &planes[i];
        plane->scalar = ps_stream_scalar(field->scalar);
        plane->rank = shape.rank + field->rank - given_axes;
        for (int axis = 0; axis < plane->rank && axis < PS_MAX_PLANE_RANK; axis++)
            plane->shape[axis] = axis < shape.rank ? shape.extents[axis]
                                                   : field->lengths[axis - shape.rank + given_axes];
        if (plane->rank > PS_MAX_PLANE_RANK ||
            ps_shape_size((ps_shape){plane->rank, plane->shape}) < 0)
            return PS_SHAPE_FAIL(call, index, "a result of shape %s is too large",
                                 ps_shape_phrase(shape).text);
    }
    ps_call_imagine_memory(call, index);
    return 0;
}

static bool is_scalar_result(const ps_call *call, int index) {
    return call->returns_scalars && ps_call_param(call, index)->role == PS_ROLE_ACCUMULATOR;
}

static bool returns_stream(const ps_call *call, int index) {
    return call->has_streams && !is_scalar_result(call, index);
}

// Has the kernel write straight to a new array. If that cannot be, the argument gets no buffer, and
// the stream that is tried next reports any lack of memory in the usual way.
static int try_host_array(ps_call *call, int index, ps_shape shape, PyArray_Descr *dtype) {
    ps_operand *operand = &call->operands[index];
    npy_intp extents[PS_MAX_RANK];
    for (int axis = 0; axis < shape.rank; axis++)
        extents[axis] = (npy_intp)shape.extents[axis];
    Py_INCREF(dtype);
    operand->array = (PyArrayObject *)PyArray_Empty(shape.rank, extents, dtype, 0);
    if (!operand->array) {
        PyErr_Clear();
        return 0;
    }
    if (ps_call_describe_array(call, index) < 0)
        return -1;
    ps_call_choose_borrowing(call, index);
    if (operand->is_borrowed)
        return ps_call_borrow(call);
    Py_CLEAR(operand->array);
    return 0;
}

int ps_call_allocate(ps_call *call, int index, ps_shape leading) {
    const ps_param *param = ps_call_param(call, index);
    int64_t extents[PS_MAX_RANK] = {0};
    ps_shape shape = {ps_call_result_shape(call, index, leading, extents), extents};
    if (shape.rank < 0)
        return -1;
    call->operands[index].rank = leading.rank;
    call->arguments[index].is_fresh = param->role == PS_ROLE_OUTPUT;
    for (int field = param->first_field; field < param->first_field + param->field_count; field++)
        call->field_of_leaf[field] = field;
    if (call->mode == PS_CALL_SOURCE)
        return imagine_output(call, index, shape);

    PyArray_Descr *dtype = (PyArray_Descr *)PyList_GET_ITEM(call->parameters->dtypes, index);
    // The fields of a host record are interleaved, but those of a fresh output must be dense.
    if (!call->has_streams && !is_scalar_result(call, index) && ps_call_can_share_memory(call) &&
        !ps_call_takes_struct(call, index) && try_host_array(call, index, shape, dtype) < 0)
        return -1;
    if (call->values[index])
        return 0;
    ps_py_lifetime lifetime = returns_stream(call, index) ? PS_PY_SCOPED : PS_PY_TEMPORARY;
    return ps_call_use_stream(
        call, index, ps_py_stream_new(call->launch.device, shape.rank, extents, dtype, lifetime));
}

// For any other result, reading it back is the wait.
static bool must_wait(const ps_call *call) {
    for (int index = 0; call->has_host_arrays && index < call->signature->param_count; index++)
        if (call->operands[index].is_borrowed)
            return true;
    return false;
}

static bool is_staged_output(const ps_call *call, int index) {
    const ps_operand *operand = &call->operands[index];
    return operand->array && !operand->is_borrowed &&
           ps_role_is_result(ps_call_param(call, index)->role);
}

bool ps_call_awaits_launch(const ps_call *call) {
    for (int index = 0; call->has_host_arrays && index < call->signature->param_count; index++)
        if (is_staged_output(call, index))
            return true;
    return !call->has_streams || call->returns_scalars || must_wait(call);
}

static ps_status wait_for_device(ps_device *device, ps_error *err) {
    PS_TRY(ps_faults_read_ahead(device, NULL, err));
    return ps_device_wait(device, err);
}

static int complete_host_outputs(const ps_call *call) {
    ps_error err;
    if (must_wait(call) && ps_py_check(wait_for_device(call->launch.device, &err), &err) < 0)
        return -1;
    for (int index = 0; index < call->signature->param_count; index++) {
        const ps_operand *operand = &call->operands[index];
        if (is_staged_output(call, index) &&
            ps_py_stream_download(operand->stream, operand->array) < 0)
            return -1;
    }
    return 0;
}

// A flush may have given buffers to the values since they were bound.
static ps_status collect_faults(const ps_call *call, ps_error *err) {
    PS_TRY(ps_graph_flush_faults(err));
    for (int index = 0; index < call->signature->param_count; index++)
        call->arguments[index].buffer = ps_value_peek(call->values[index]);
    return ps_faults_collect_for(&call->launch, err);
}

// What launches on streams have left cannot affect a call that uses none.
int ps_call_collect_faults(const ps_call *call) {
    ps_error err;
    return call->has_streams ? ps_py_check(collect_faults(call, &err), &err) : 0;
}

static int report_faults(ps_call *call) {
    ps_error err;
    if (call->errors && ps_py_check(ps_faults_settle(&call->errors, &err), &err) < 0)
        return -1;
    return ps_call_collect_faults(call);
}

static PyObject *result_of(const ps_call *call, int index) {
    const ps_operand *operand = &call->operands[index];
    if (operand->given)
        return Py_NewRef(operand->foreign ? operand->foreign : operand->given);
    if (operand->array)
        return Py_NewRef(operand->array);
    if (returns_stream(call, index))
        return Py_NewRef(operand->stream);
    PyArrayObject *array = ps_py_stream_fetch(operand->stream);
    return array && is_scalar_result(call, index) ? PyArray_Return(array) : (PyObject *)array;
}

static int next_result(const ps_call *call, int index) {
    while (!ps_role_is_result(ps_call_param(call, index)->role))
        index++;
    return index;
}

static PyObject *gather_results(const ps_call *call) {
    int count = call->parameters->result_count;
    if (count == 0)
        Py_RETURN_NONE;
    if (count == 1)
        return result_of(call, next_result(call, 0));
    PyObject *results = PyTuple_New(count);
    for (int i = 0, index = -1; results && i < count; i++) {
        index = next_result(call, index + 1);
        PyObject *result = result_of(call, index);
        if (result)
            PyTuple_SET_ITEM(results, i, result);
        else
            Py_CLEAR(results);
    }
    return results;
}

// A write out of range does not undo the launch's other writes, so they are brought back first.
PyObject *ps_call_finish(ps_call *call) {
    if (!call->launch.own_errors)
        return gather_results(call);
    PyObject *results = complete_host_outputs(call) < 0 ? NULL : gather_results(call);
    if (results && report_faults(call) < 0)
        Py_CLEAR(results);
    return results;
}
