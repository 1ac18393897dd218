// Host arrays that reach the kernel through a temporary stream.
#include "python/call/steps.h"

#include "python/base/host_data.h"
#include "runtime/graph/copy.h"

// The array's leaves, in their order and shapes, with the parameter's scalars.
static PyArray_Descr *cast_struct_dtype(const ps_call *call, int index) {
    const ps_param *param = ps_call_param(call, index);
    int outer = PyArray_NDIM(call->operands[index].array);
    PyObject *leaves = PyList_New(param->field_count);
    for (int leaf = 0; leaves && leaf < param->field_count; leaf++) {
        int field = call->field_of_leaf[param->first_field + leaf];
        const ps_plane *plane = &call->planes[field];
        PyObject *entry = Py_BuildValue(
            "(ssN)", call->signature->fields[field].path, ps_scalar_dtype_name(plane->scalar),
            ps_py_shape_tuple(plane->rank - outer, plane->shape + outer));
        if (entry)
            PyList_SET_ITEM(leaves, leaf, entry);
        else
            Py_CLEAR(leaves);
    }
    return ps_py_structured_dtype(leaves);
}

static PyArray_Descr *staging_dtype(const ps_call *call, int index) {
    const ps_operand *operand = &call->operands[index];
    ps_scalar scalar = ps_call_fields(call, index)->scalar;
    if (!operand->needs_cast)
        return (PyArray_Descr *)Py_NewRef(PyArray_DESCR(operand->array));
    if (ps_call_takes_struct(call, index))
        return cast_struct_dtype(call, index);
    if (PyArray_ISCOMPLEX(operand->array))
        return PyArray_DescrFromType(scalar == PS_F32 ? NPY_CFLOAT : NPY_CDOUBLE);
    return PyArray_DescrFromType(ps_py_type_number(scalar));
}

static bool repeats_on(PyArrayObject *array, int axis) {
    return PyArray_STRIDE(array, axis) == 0 && PyArray_DIM(array, axis) > 1 &&
           PyArray_SIZE(array) > 0;
}

// A view with each axis that only repeats cut to extent 1. It does not keep the memory alive.
static PyArrayObject *without_repeats(PyArrayObject *array) {
    npy_intp shape[PS_MAX_RANK];
    for (int axis = 0; axis < PyArray_NDIM(array); axis++)
        shape[axis] = repeats_on(array, axis) ? 1 : PyArray_DIM(array, axis);
    PyArray_Descr *dtype = (PyArray_Descr *)Py_NewRef(PyArray_DESCR(array));
    return (PyArrayObject *)PyArray_NewFromDescr(&PyArray_Type, dtype, PyArray_NDIM(array), shape,
                                                 PyArray_STRIDES(array), PyArray_DATA(array), 0,
                                                 NULL);
}

static void restore_repeats(ps_call *call, int index) {
    PyArrayObject *array = call->operands[index].array;
    for (int axis = 0; axis < PyArray_NDIM(array); axis++) {
        if (!repeats_on(array, axis))
            continue;
        ps_plane *planes = ps_call_own_planes(call, index);
        for (int i = 0; i < ps_call_param(call, index)->field_count; i++) {
            planes[i].shape[axis] = PyArray_DIM(array, axis);
            planes[i].strides[axis] = 0;
        }
    }
}

bool ps_call_reads_in_domain(const ps_call *call, int index) {
    const ps_param *param = ps_call_param(call, index);
    if (param->role != PS_ROLE_OUTPUT)
        return param->role != PS_ROLE_ACCUMULATOR;
    for (int i = 0; i < param->field_count; i++)
        if (!ps_field_is_overwritten(&ps_call_fields(call, index)[i]))
            return true;
    return false;
}

bool ps_call_needs_old_values(const ps_call *call, int index) {
    bool keeps_some = ps_call_param(call, index)->role == PS_ROLE_OUTPUT &&
                      !ps_domain_is_whole(&call->launch.domain);
    return keeps_some || ps_call_reads_in_domain(call, index);
}

// Unlike an upload, a fill does not wait for the launches ahead of it.
static int fill_with_number(const ps_call *call, int index, PyArrayObject *number) {
    const ps_argument *argument = &call->arguments[index];
    PyObject *stored = PyArray_Cast(number, ps_py_type_number(argument->planes->scalar));
    if (!stored)
        return -1;
    ps_error err;
    ps_status status = ps_plane_fill(call->values[index], argument->planes,
                                     PyArray_DATA((PyArrayObject *)stored), &err);
    Py_DECREF(stored);
    return ps_py_check(status, &err);
}

static int upload(ps_call *call, int index, PyArrayObject *values) {
    int64_t shape[PS_MAX_RANK];
    for (int axis = 0; axis < PyArray_NDIM(values); axis++)
        shape[axis] = PyArray_DIM(values, axis);
    PyArray_Descr *dtype = staging_dtype(call, index);
    if (!dtype)
        return -1;
    ps_py_stream *stream =
        ps_py_stream_new(call->launch.device, PyArray_NDIM(values), shape, dtype, PS_PY_TEMPORARY);
    Py_DECREF(dtype);
    if (ps_call_use_stream(call, index, stream) < 0)
        return -1;
    // A held launch keeps a broadcast number longer than a plain one does.
    if (PyArray_SIZE(call->operands[index].array) == 1)
        ps_value_count_as_scratch(call->values[index]);
    if (!ps_call_needs_old_values(call, index))
        return 0;
    if (PyArray_SIZE(values) == 1 && PyArray_ISNUMBER(values) && !PyArray_ISCOMPLEX(values))
        return fill_with_number(call, index, values);
    PyObject *cast = ps_py_cast_if_quicker((PyObject *)values, stream->dtype);
    int result = cast ? ps_py_stream_upload(stream, (PyArrayObject *)cast) : -1;
    Py_XDECREF(cast);
    return result;
}

// The planes as `upload` would leave them.
static void imagine_upload(ps_call *call, int index, PyArrayObject *values) {
    ps_plane *planes = ps_call_own_planes(call, index);
    for (int i = 0; i < ps_call_param(call, index)->field_count; i++)
        for (int axis = 0; axis < PyArray_NDIM(values); axis++)
            planes[i].shape[axis] = PyArray_DIM(values, axis);
    ps_call_imagine_memory(call, index);
}

int ps_call_stage(ps_call *call, int index) {
    PyArrayObject *values = without_repeats(call->operands[index].array);
    if (!values)
        return -1;
    int result = 0;
    if (call->mode == PS_CALL_SOURCE)
        imagine_upload(call, index, values);
    else
        result = upload(call, index, values);
    Py_DECREF(values);
    if (result == 0)
        restore_repeats(call, index);
    return result;
}
