// Host data as an argument: what is accepted, and where its scalars lie.
#include "python/call/steps.h"

#include "python/stream/api.h"

// An array's dtype is not judged yet, since the parameter allows a better message.
static PyArrayObject *as_array(const ps_call *call, int index) {
    PyObject *given = call->operands[index].given;
    PyArrayObject *array = NULL;
    if (!PyArray_Check(given))
        array = ps_py_host_array(given, NULL);
    else if (ps_py_refuse_masked(given) == 0)
        array = (PyArrayObject *)Py_NewRef(given);
    if (!array && ps_call_takes_struct(call, index) && PyErr_ExceptionMatches(ps_py.shape_error)) {
        ps_call_raise(call, index, ps_py.argument_error,
                      "expected a structured array, got %s; make one with np.array(data, "
                      "module.dtype(\"%s\"))",
                      Py_TYPE(given)->tp_name,
                      ps_innermost_element(ps_call_param(call, index)->type)->name);
        return NULL;
    }
    if (!array) {
        ps_call_blame(call, index);
        return NULL;
    }
    // A view of our own, since another thread may give the user's a new shape or dtype.
    Py_SETREF(array, (PyArrayObject *)PyArray_View(array, NULL, &PyArray_Type));
    return array;
}

// Takes over `array`.
static PyArrayObject *converted(PyArrayObject *array, int type_number) {
    PyObject *result = PyArray_Cast(array, type_number);
    Py_DECREF(array);
    return (PyArrayObject *)result;
}

// A view that repeats one number over the axes of an element. Takes over `number`.
static PyArrayObject *repeated(PyArrayObject *number, const ps_field *field) {
    PyObject *shape = ps_py_shape_tuple(field->rank, field->lengths);
    PyObject *view = PyObject_CallMethod(ps_py.numpy, "broadcast_to", "NN", number, shape);
    return (PyArrayObject *)view;
}

static bool fills_element(const ps_call *call, int index, PyArrayObject *array) {
    const ps_field *field = ps_call_fields(call, index);
    return ps_call_param(call, index)->role == PS_ROLE_INPUT && PyArray_NDIM(array) == 0 &&
           PyArray_ISNUMBER(array) && !PyArray_ISCOMPLEX(array) &&
           !ps_call_has_axes_in_dtype(call, index) && field->rank > 0 &&
           ps_shape_size((ps_shape){field->rank, field->lengths}) > 0;
}

// `method` is "min" or "max".
static int check_extreme(const ps_call *call, int index, const ps_field *field,
                         PyArrayObject *array, const char *method) {
    PyObject *extreme = PyObject_CallMethod((PyObject *)array, method, NULL);
    PyObject *integer = extreme ? PyNumber_Long(extreme) : NULL;
    Py_XDECREF(extreme);
    if (!integer)
        return -1;
    uint64_t bits;
    const char *name = ps_scalar_dtype_name(field->scalar);
    int result = 0;
    if (!ps_py_integer_fits(integer, ps_stream_scalar(field->scalar), &bits))
        result = PS_ARGUMENT_FAIL(call, index,
                                  "expected values that fit %s%s, got %S; declare a wider type, "
                                  "or wrap them with .astype(\"%s\")",
                                  name, ps_field_phrase(field).text, integer, name);
    Py_DECREF(integer);
    return result;
}

static bool holds_only_ints(PyObject *data, int depth) {
    if (depth == 0 || !(PyList_Check(data) || PyTuple_Check(data)))
        return PyLong_Check(data);
    for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(data); i++)
        if (!holds_only_ints(PySequence_Fast_GET_ITEM(data, i), depth - 1))
            return false;
    return true;
}

// NumPy makes floats of a list with ints on both sides of 2**63. Takes over `array`.
static PyArrayObject *with_exact_ints(const ps_call *call, int index, PyArrayObject *array) {
    PyObject *given = call->operands[index].given;
    if (ps_call_fields(call, index)->scalar != PS_U64 || !PyArray_ISFLOAT(array) ||
        !holds_only_ints(given, PyArray_NDIM(array)))
        return array;
    // NumPy 1 would wrap a negative one.
    int result = check_extreme(call, index, ps_call_fields(call, index), array, "min");
    Py_DECREF(array);
    if (result < 0)
        return NULL;
    PyArray_Descr *dtype = PyArray_DescrFromType(NPY_UINT64);
    PyArrayObject *exact = ps_py_host_array(given, dtype);
    Py_DECREF(dtype);
    if (!exact)
        ps_call_blame(call, index);
    return exact;
}

static PyArrayObject *input_array(const ps_call *call, int index) {
    PyObject *given = call->operands[index].given;
    PyArrayObject *array = as_array(call, index);
    if (!array)
        return NULL;
    if (ps_call_takes_complex(call, index) && PyArray_ISNUMBER(array) && !PyArray_ISCOMPLEX(array))
        return converted(array,
                         ps_call_fields(call, index)->scalar == PS_F32 ? NPY_CFLOAT : NPY_CDOUBLE);
    // An empty list has no type of its own, though NumPy calls it float64.
    if (PyArray_SIZE(array) == 0 && (PyList_Check(given) || PyTuple_Check(given)))
        return converted(array, ps_py_type_number(ps_call_fields(call, index)->scalar));
    if (PyArray_TYPE(array) == NPY_LONGDOUBLE || PyArray_TYPE(array) == NPY_CLONGDOUBLE)
        array = converted(array, PyArray_ISCOMPLEX(array) ? NPY_CDOUBLE : NPY_DOUBLE);
    if (array && fills_element(call, index, array))
        return repeated(array, ps_call_fields(call, index));
    return array ? with_exact_ints(call, index, array) : NULL;
}

static PyArrayObject *output_array(const ps_call *call, int index) {
    PyObject *given = call->operands[index].given;
    if (!PyArray_Check(given)) {
        ps_call_raise(call, index, ps_py.argument_error,
                      "expected a Stream or an array to write to, got %s%s",
                      Py_TYPE(given)->tp_name,
                      ps_role_is_optional(ps_call_param(call, index)->role)
                          ? "; leave it out to have one allocated"
                          : "");
        return NULL;
    }
    PyArrayObject *array = as_array(call, index);
    if (array && !PyArray_ISWRITEABLE(array)) {
        Py_CLEAR(array);
        ps_call_raise(call, index, ps_py.argument_error,
                      "expected an array to write to, got a read-only one; pass a .copy() of it");
    }
    // NumPy warns of writes to some arrays, such as those of broadcast_arrays.
    if (array && PyArray_FailUnlessWriteable(array, "the output") < 0)
        Py_CLEAR(array);
    return array;
}

typedef struct {
    ps_call *call;
    int index;
} leaf_context;

// A view of one leaf's distinct values, which does not keep the memory alive.
static PyArrayObject *view_leaf(const ps_py_leaf *leaf, const ps_footprint *footprint) {
    npy_intp shape[PS_MAX_PLANE_RANK], strides[PS_MAX_PLANE_RANK];
    for (int axis = 0; axis < footprint->rank; axis++) {
        strides[axis] = (npy_intp)footprint->strides[axis];
        shape[axis] = strides[axis] == 0 ? 1 : (npy_intp)footprint->shape[axis];
    }
    PyArray_Descr *dtype = PyArray_DescrFromType(ps_py_type_number(leaf->scalar));
    if (leaf->is_swapped)
        Py_SETREF(dtype, PyArray_DescrNewByteorder(dtype, NPY_SWAP));
    if (!dtype)
        return NULL;
    void *data = (void *)(intptr_t)footprint->address;
    return (PyArrayObject *)PyArray_NewFromDescr(&PyArray_Type, dtype, footprint->rank, shape,
                                                 strides, data, 0, NULL);
}

// In slabs, so that a mapped file is read once for both ends, and Ctrl-C need not wait for all of
// it.
static int check_range(const ps_call *call, int index, const ps_field *field,
                       PyArrayObject *values) {
    enum { SLAB_SIZE = 1 << 20 };
    npy_intp rows = PyArray_NDIM(values) ? PyArray_DIM(values, 0) : 1;
    npy_intp step = SLAB_SIZE / (PyArray_SIZE(values) / rows) + 1;
    int result = 0;
    for (npy_intp row = 0; row < rows && result == 0; row += step) {
        PyObject *slab = step >= rows ? Py_NewRef(values)
                                      : PySequence_GetSlice((PyObject *)values, row, row + step);
        if (!slab || PyErr_CheckSignals() < 0 ||
            check_extreme(call, index, field, (PyArrayObject *)slab, "min") < 0 ||
            check_extreme(call, index, field, (PyArrayObject *)slab, "max") < 0)
            result = -1;
        Py_XDECREF(slab);
    }
    return result;
}

static int check_integers(const leaf_context *context, const ps_py_leaf *leaf, int number) {
    const ps_field *field = &context->call->signature->fields[number];
    const ps_footprint *footprint = &context->call->footprints[number];
    if (!ps_is_integer(ps_stream_scalar(field->scalar)) ||
        PyArray_CanCastSafely(ps_py_type_number(leaf->scalar), ps_py_type_number(field->scalar)) ||
        ps_shape_size((ps_shape){footprint->rank, footprint->shape}) == 0)
        return 0;
    PyArrayObject *view = view_leaf(leaf, footprint);
    if (!view)
        return -1;
    int result = check_range(context->call, context->index, field, view);
    Py_DECREF(view);
    return result;
}

static int fail_on_rank(const ps_call *call, int index, int rank, int limit) {
    return PS_SHAPE_FAIL(call, index, "expected at most %d axes, got %d; merge some with reshape",
                         limit, rank);
}

static int describe_leaf(const ps_py_leaf *leaf, int leaf_index, void *user) {
    const leaf_context *context = user;
    ps_call *call = context->call;
    ps_operand *operand = &call->operands[context->index];
    int outer = PyArray_NDIM(operand->array), rank = outer + leaf->rank;
    if (rank > PS_MAX_PLANE_RANK)
        return fail_on_rank(call, context->index, rank, PS_MAX_PLANE_RANK);

    int field = call->field_of_leaf[ps_call_param(call, context->index)->first_field + leaf_index];
    ps_footprint *footprint = &call->footprints[field];
    ps_plane *plane = &call->planes[field];
    plane->scalar = ps_stream_scalar(call->signature->fields[field].scalar);
    plane->rank = footprint->rank = rank;
    footprint->item_bytes = ps_scalar_bytes(leaf->scalar);
    footprint->address = (intptr_t)PyArray_DATA(operand->array) + leaf->host_offset;
    for (int axis = 0; axis < rank; axis++) {
        bool is_outer = axis < outer;
        plane->shape[axis] = footprint->shape[axis] =
            is_outer ? PyArray_DIM(operand->array, axis) : leaf->shape[axis - outer];
        footprint->strides[axis] =
            is_outer ? PyArray_STRIDE(operand->array, axis) : leaf->host_strides[axis - outer];
    }
    operand->is_swapped |= leaf->is_swapped;
    if (leaf->scalar == plane->scalar)
        return 0;
    operand->needs_cast = true;
    return operand->is_vetted ? 0 : check_integers(context, leaf, field);
}

int ps_call_describe_array(ps_call *call, int index) {
    leaf_context context = {call, index};
    call->has_host_arrays = true;
    call->arguments[index].planes = &call->planes[ps_call_param(call, index)->first_field];
    PyArray_Descr *dtype = PyArray_DESCR(call->operands[index].array);
    return ps_py_visit_leaves(dtype, describe_leaf, &context) < 0 ? -1 : 0;
}

int ps_call_bind_host(ps_call *call, int index) {
    ps_operand *operand = &call->operands[index];
    bool is_input = !ps_role_is_result(ps_call_param(call, index)->role);
    operand->array = is_input ? input_array(call, index) : output_array(call, index);
    if (!operand->array)
        return -1;
    int rank = PyArray_NDIM(operand->array);
    if (rank > PS_MAX_RANK)
        return fail_on_rank(call, index, rank, PS_MAX_RANK);
    if (ps_call_match_dtype(call, index, PyArray_DESCR(operand->array), is_input) < 0 ||
        ps_call_describe_array(call, index) < 0)
        return -1;
    return ps_call_match_axes(call, index, (ps_shape){rank, call->arguments[index].planes->shape});
}
