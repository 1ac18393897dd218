// Builds a kernel's parameter table, and the dtypes of its types.
#include "python/call/parameters.h"

#include "python/base/dtype.h"
#include "runtime/shape/domain.h"

const char *const ps_call_option_names[PS_OPTION_COUNT] = {"domain", "axis", "keepdims", "initial",
                                                           "resize"};

int ps_find_dtype_member(const ps_type *type, PyObject *name, int *field) {
    for (int i = 0; i < type->member_count && PyUnicode_Check(name); i++) {
        if (PyUnicode_CompareWithASCIIString(name, type->members[i].name) == 0)
            return i;
        *field += ps_innermost_element(type->members[i].type)->field_count;
    }
    return -1;
}

PyArray_Descr *ps_py_structured_dtype(PyObject *fields) {
    PyArray_Descr *dtype = NULL;
    if (fields && !PyArray_DescrConverter(fields, &dtype))
        dtype = NULL;
    Py_XDECREF(fields);
    return dtype;
}

// (name, dtype, shape)
static PyObject *describe_member(const ps_member *member) {
    int64_t shape[PS_MAX_ELEMENT_RANK + 2];
    int rank = 0;
    const ps_type *type = member->type;
    for (; type->kind == PS_TYPE_ARRAY && rank < PS_MAX_ELEMENT_RANK; type = type->element)
        shape[rank++] = type->length;
    if (type->rows)
        shape[rank++] = type->rows;
    if (type->kind != PS_TYPE_COMPLEX && type->width > 1)
        shape[rank++] = type->width;
    PyArray_Descr *dtype = ps_py_dtype_of(type);
    if (!dtype)
        return NULL;
    return Py_BuildValue("(sNN)", member->name, dtype, ps_py_shape_tuple(rank, shape));
}

PyArray_Descr *ps_py_dtype_of(const ps_type *type) {
    type = ps_innermost_element(type);
    if (type->kind == PS_TYPE_COMPLEX)
        return PyArray_DescrFromType(type->scalar == PS_F32 ? NPY_CFLOAT : NPY_CDOUBLE);
    if (type->kind != PS_TYPE_STRUCT)
        return PyArray_DescrFromType(ps_py_type_number(type->scalar));
    PyObject *fields = PyList_New(type->member_count);
    for (int i = 0; fields && i < type->member_count; i++) {
        PyObject *field = describe_member(&type->members[i]);
        if (field)
            PyList_SET_ITEM(fields, i, field);
        else
            Py_CLEAR(fields);
    }
    return ps_py_structured_dtype(fields);
}

static int add_keyword(ps_parameters *parameters, const char *name, long meaning) {
    PyObject *number = PyLong_FromLong(meaning);
    int result = number ? PyDict_SetItemString(parameters->keywords, name, number) : -1;
    Py_XDECREF(number);
    return result;
}

static void reserve_constant(ps_parameters *parameters, const ps_param *param) {
    parameters->constant_bytes = (parameters->constant_bytes + 7) / 8 * 8;
    for (int i = param->first_field; i < param->first_field + param->field_count; i++) {
        const ps_field *field = &parameters->signature->fields[i];
        int64_t count = ps_shape_size((ps_shape){field->rank, field->lengths});
        parameters->constant_offsets[i] = parameters->constant_bytes;
        parameters->constant_bytes += (size_t)(count * ps_scalar_bytes(field->scalar));
    }
}

static int add_parameter(ps_parameters *parameters, int index) {
    const ps_param *param = &parameters->signature->params[index];
    parameters->required_count += !ps_role_is_optional(param->role);
    parameters->result_count += ps_role_is_result(param->role);
    parameters->accumulator_count += param->role == PS_ROLE_ACCUMULATOR;
    parameters->vout_count += param->role == PS_ROLE_VOUT;
    if (param->role == PS_ROLE_CONSTANT || param->role == PS_ROLE_ACCUMULATOR)
        reserve_constant(parameters, param);
    PyArray_Descr *dtype = ps_py_dtype_of(param->type);
    if (!dtype)
        return -1;
    PyList_SET_ITEM(parameters->dtypes, index, (PyObject *)dtype);
    return add_keyword(parameters, param->name, index);
}

int ps_parameters_init(ps_parameters *parameters, ps_kernel *kernel) {
    const ps_kernel_signature *signature = kernel->signature;
    parameters->kernel = kernel;
    parameters->signature = signature;
    parameters->constant_offsets = PyMem_Calloc((size_t)signature->field_count, sizeof(size_t));
    if (!parameters->constant_offsets) {
        PyErr_NoMemory();
        return -1;
    }
    parameters->keywords = PyDict_New();
    parameters->dtypes = parameters->keywords ? PyList_New(signature->param_count) : NULL;
    if (!parameters->dtypes)
        return -1;
    for (int i = 0; i < signature->param_count; i++)
        if (add_parameter(parameters, i) < 0)
            return -1;
    // These come last, since an option beats a parameter of the same name.
    for (int option = 0; option < PS_OPTION_COUNT; option++)
        if (add_keyword(parameters, ps_call_option_names[option], -1 - option) < 0)
            return -1;
    return 0;
}

void ps_parameters_clear(ps_parameters *parameters) {
    Py_CLEAR(parameters->keywords);
    Py_CLEAR(parameters->dtypes);
    PyMem_Free(parameters->constant_offsets);
}
