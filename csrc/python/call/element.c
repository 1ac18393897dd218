// How the dtype and trailing axes of a stream or an array make up a parameter's element.
#include "python/call/steps.h"

#include "python/stream/foreign.h"
#include "python/stream/watch.h"

typedef struct {
    ps_call *call;
    int index;
    bool may_cast;
    int *next_leaf; // In the call's field_of_leaf.
} matcher;

static char kind_of(ps_scalar stored) {
    if (stored == PS_BOOL)
        return 'b';
    if (ps_is_float(stored))
        return 'f';
    return ps_is_signed(stored) ? 'i' : 'u';
}

static bool takes_complex(const ps_type *type) {
    return ps_component_count(type) == 2 && (type->scalar == PS_F32 || type->scalar == PS_F64);
}

static bool holds_exactly(const ps_type *type, PyArray_Descr *dtype) {
    ps_scalar stored = ps_stream_scalar(type->scalar);
    npy_intp bytes = ps_scalar_bytes(stored);
    if (dtype->kind == 'c')
        return takes_complex(type) && PyDataType_ELSIZE(dtype) == 2 * bytes;
    return type->kind != PS_TYPE_COMPLEX && dtype->kind == kind_of(stored) &&
           PyDataType_ELSIZE(dtype) == bytes;
}

// Integers are also checked by value, later.
static bool casts_within_kind(const ps_type *type, PyArray_Descr *dtype) {
    ps_scalar stored = ps_stream_scalar(type->scalar);
    if (dtype->kind == 'c')
        return takes_complex(type);
    if (type->kind == PS_TYPE_COMPLEX)
        return false;
    if (dtype->kind == 'f')
        return ps_is_float(stored);
    return dtype->kind == 'b' || ((dtype->kind == 'i' || dtype->kind == 'u') && stored != PS_BOOL);
}

static const char *dtype_name(const ps_type *type) {
    if (type->kind == PS_TYPE_COMPLEX)
        return type->scalar == PS_F32 ? "complex64" : "complex128";
    return ps_scalar_dtype_name(type->scalar);
}

static ps_phrase dtype_remedy(const matcher *match, const ps_type *type, PyArray_Descr *dtype) {
    const char *name = dtype_name(type);
    ps_phrase phrase;
    char *text = phrase.text;
    size_t size = sizeof phrase.text;
    if (ps_role_is_result(ps_call_param(match->call, match->index)->role))
        (void)snprintf(text, size, "an output is never cast, so make it with dtype \"%s\"", name);
    else if (dtype->kind == 'c' && takes_complex(type))
        (void)snprintf(text, size, "convert it with .astype(\"complex%d\")",
                       16 * ps_scalar_bytes(type->scalar));
    else if (dtype->kind == 'c')
        (void)snprintf(text, size, "only complex types, float2 and double2 take complex numbers");
    else if (PyDataType_HASFIELDS(dtype))
        (void)snprintf(text, size, "pass one of its fields, as in data[\"name\"]");
    else if (dtype->kind == 'f' && type->scalar != ps_stream_scalar(type->scalar))
        (void)snprintf(text, size, "pass the stored form, np.rint(data * %d).astype(\"%s\")",
                       type->scalar == PS_FIXED8 ? UINT8_MAX : UINT16_MAX, name);
    else
        (void)snprintf(text, size, "convert it with .astype(\"%s\")", name);
    return phrase;
}

static int match_numeric(matcher *match, const ps_type *type, PyArray_Descr *dtype, int field) {
    if (holds_exactly(type, dtype) || (match->may_cast && casts_within_kind(type, dtype))) {
        *match->next_leaf++ = field;
        return 0;
    }
    return PS_ARGUMENT_FAIL(match->call, match->index, "expected %s%s, got %S; %s",
                            dtype_name(type),
                            ps_field_phrase(&match->call->signature->fields[field]).text, dtype,
                            dtype_remedy(match, type, dtype).text);
}

static int fail_on_fields(const matcher *match, const ps_type *type, PyArray_Descr *dtype) {
    PyArray_Descr *expected = ps_py_dtype_of(type);
    if (!expected)
        return -1;
    ps_call_raise(match->call, match->index, ps_py.argument_error,
                  "expected a structured dtype with exactly the fields %R, in any order, got %S; "
                  "the module's .dtype(\"%s\") gives one",
                  PyDataType_NAMES(expected), dtype, type->name);
    Py_DECREF(expected);
    return -1;
}

static int match_type(matcher *match, const ps_type *type, PyArray_Descr *dtype, int field);

static int match_struct(matcher *match, const ps_type *type, PyArray_Descr *dtype, int first) {
    PyObject *names = PyDataType_HASFIELDS(dtype) ? PyDataType_NAMES(dtype) : NULL;
    if (!names || PyTuple_GET_SIZE(names) != type->member_count)
        return fail_on_fields(match, type, dtype);
    for (int i = 0; i < type->member_count; i++) {
        PyObject *name = PyTuple_GET_ITEM(names, i);
        int field = first;
        int member = ps_find_dtype_member(type, name, &field);
        PyObject *entry = PyDict_GetItem(PyDataType_FIELDS(dtype), name);
        if (member < 0 || !entry)
            return fail_on_fields(match, type, dtype);
        PyArray_Descr *member_dtype = (PyArray_Descr *)PyTuple_GET_ITEM(entry, 0);
        if (match_type(match, type->members[member].type, member_dtype, field) < 0)
            return -1;
    }
    return 0;
}

// Array axes are passed over on both sides: they are checked in the planes.
static int match_type(matcher *match, const ps_type *type, PyArray_Descr *dtype, int field) {
    type = ps_innermost_element(type);
    while (dtype->type_num == NPY_VOID && PyDataType_HASSUBARRAY(dtype))
        dtype = PyDataType_SUBARRAY(dtype)->base;
    if (type->kind == PS_TYPE_STRUCT)
        return match_struct(match, type, dtype, field);
    return match_numeric(match, type, dtype, field);
}

int ps_call_match_dtype(ps_call *call, int index, PyArray_Descr *dtype, bool may_cast) {
    const ps_param *param = ps_call_param(call, index);
    // NumPy has one object for each plain dtype, so this settles nearly every call.
    if ((PyObject *)dtype == PyList_GET_ITEM(call->parameters->dtypes, index) &&
        param->field_count == 1) {
        call->field_of_leaf[param->first_field] = param->first_field;
        return 0;
    }
    matcher match = {call, index, may_cast, &call->field_of_leaf[param->first_field]};
    return match_type(&match, param->type, dtype, param->first_field);
}

static bool has_leading_axes(ps_role role) {
    return role == PS_ROLE_INPUT || role == PS_ROLE_OUTPUT || role == PS_ROLE_ACCUMULATOR;
}

static int fail_on_axes(const ps_call *call, int index, ps_shape given) {
    ps_role role = ps_call_param(call, index)->role;
    ps_shape lengths = {ps_call_element_rank(call, index), ps_call_fields(call, index)->lengths};
    if (has_leading_axes(role))
        return PS_SHAPE_FAIL(call, index,
                             "expected a shape that ends in %s, the axes of one element, got %s; "
                             "reshape or transpose it so that they come last",
                             ps_lengths_phrase(lengths).text, ps_shape_phrase(given).text);
    if (role == PS_ROLE_CONSTANT)
        return PS_SHAPE_FAIL(call, index,
                             "expected a stream of one element, of shape %s, got shape %s; reshape "
                             "it, or declare the parameter with <> to read one at each position",
                             ps_shape_phrase(lengths).text, ps_shape_phrase(given).text);
    return PS_SHAPE_FAIL(call, index, "expected %d %s, as in shape %s, got shape %s; reshape it",
                         lengths.rank, lengths.rank == 1 ? "axis" : "axes",
                         ps_lengths_phrase(lengths).text, ps_shape_phrase(given).text);
}

static bool ends_with(const ps_plane *plane, int leading_rank, const ps_field *field, int count) {
    for (int axis = 0; axis < count; axis++)
        if (field->lengths[axis] && field->lengths[axis] != plane->shape[leading_rank + axis])
            return false;
    return true;
}

static int match_member_axes(const ps_call *call, int index) {
    const ps_param *param = ps_call_param(call, index);
    int rank = call->operands[index].rank, outer = param->array_rank;
    for (int i = 0; i < param->field_count; i++) {
        const ps_field *field = &ps_call_fields(call, index)[i];
        const ps_plane *plane = &call->arguments[index].planes[i];
        if (plane->rank == rank + field->rank && ends_with(plane, rank, field, field->rank))
            continue;
        ps_shape expected = {field->rank - outer, field->lengths + outer};
        ps_shape given = {plane->rank - rank - outer, plane->shape + rank + outer};
        return PS_ARGUMENT_FAIL(call, index,
                                "expected shape %s%s, got %s; the module's .dtype(\"%s\") has the "
                                "right fields",
                                ps_shape_phrase(expected).text, ps_field_phrase(field).text,
                                ps_shape_phrase(given).text,
                                ps_innermost_element(param->type)->name);
    }
    return 0;
}

int ps_call_match_axes(ps_call *call, int index, ps_shape given_shape) {
    const ps_plane *plane = call->arguments[index].planes;
    bool is_struct = ps_call_takes_struct(call, index);
    int element_rank = ps_call_element_rank(call, index);
    // A plane has an axis for the halves of a complex number, which the given shape lacks.
    int rank =
        (ps_call_has_axes_in_dtype(call, index) ? given_shape.rank : plane->rank) - element_rank;
    if (rank < 0 || (rank > 0 && !has_leading_axes(ps_call_param(call, index)->role)) ||
        !ends_with(plane, rank, ps_call_fields(call, index), element_rank))
        return fail_on_axes(call, index, given_shape);
    call->operands[index].rank = rank;
    return is_struct ? match_member_axes(call, index) : 0;
}

void ps_call_use_value(ps_call *call, int index, ps_value *value) {
    ps_value *old = call->values[index];
    call->values[index] = value ? ps_value_hold(value) : NULL;
    call->arguments[index].buffer = ps_value_peek(value);
    ps_value_release(old);
}

int ps_call_use_stream(ps_call *call, int index, ps_py_stream *stream) {
    Py_XSETREF(call->operands[index].stream, stream);
    ps_value *value = stream ? ps_py_stream_value(stream) : NULL;
    if (!value) {
        ps_call_blame(call, index);
        return -1;
    }
    const ps_param *param = ps_call_param(call, index);
    ps_argument *argument = &call->arguments[index];
    ps_call_use_value(call, index, value);
    argument->planes = stream->planes;

    const int *field_of_leaf = &call->field_of_leaf[param->first_field];
    int in_order = 0;
    while (in_order < param->field_count &&
           field_of_leaf[in_order] == param->first_field + in_order)
        in_order++;
    if (in_order < param->field_count) {
        for (int leaf = 0; leaf < param->field_count; leaf++)
            call->planes[field_of_leaf[leaf]] = stream->planes[leaf];
        argument->planes = &call->planes[param->first_field];
    }
    return 0;
}

// A call that a tape records does not come this way, so this one would cut a gradient.
static int announce(const ps_call *call, int index, ps_py_stream *stream) {
    if (!ps_py_note_of(stream) || call->mode == PS_CALL_SOURCE || !ps_py_is_watched())
        return 0;
    if (ps_role_is_result(ps_call_param(call, index)->role))
        return ps_py_announce("before_write", stream);
    return ps_py_has_open_tape ? ps_py_announce("before_read", stream) : 0;
}

int ps_call_bind_stream(ps_call *call, int index) {
    ps_py_stream *stream = (ps_py_stream *)call->operands[index].given;
    if (call->launch.device && call->launch.device != stream->device)
        return PS_ARGUMENT_FAIL(call, index,
                                "expected a stream on the same device as those before it ('%s'), "
                                "got one on another ('%s'); move it with .to(device)",
                                call->launch.device->name, stream->device->name);
    if (ps_role_writes(ps_call_param(call, index)->role) && ps_py_check_writable(stream) < 0) {
        ps_call_blame(call, index);
        return -1;
    }
    call->launch.device = stream->device;
    call->has_streams = true;
    if (announce(call, index, stream) < 0 ||
        ps_call_match_dtype(call, index, stream->dtype, false) < 0 ||
        ps_call_use_stream(call, index, (ps_py_stream *)Py_NewRef(stream)) < 0)
        return -1;
    return ps_call_match_axes(call, index, (ps_shape){stream->rank, stream->shape});
}

ps_plane *ps_call_own_planes(ps_call *call, int index) {
    const ps_param *param = ps_call_param(call, index);
    ps_argument *argument = &call->arguments[index];
    ps_plane *own = &call->planes[param->first_field];
    if (argument->planes && argument->planes != own)
        memcpy(own, argument->planes, (size_t)param->field_count * sizeof *own);
    argument->planes = own;
    return own;
}

void ps_call_imagine_memory(ps_call *call, int index) {
    ps_plane *planes = ps_call_own_planes(call, index);
    ps_call_use_value(call, index, NULL);
    for (int i = 0; i < ps_call_param(call, index)->field_count; i++) {
        planes[i].offset = 0;
        ps_plane_make_contiguous(&planes[i]);
    }
}
