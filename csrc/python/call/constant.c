// Python values as the bytes of a constant or of `initial=`. What does not fit is refused.
#include "python/call/steps.h"

#include "python/stream/watch.h"

#include <math.h>

#if PY_VERSION_HEX < 0x030B0000
#define PyFloat_Pack2(value, to, little) _PyFloat_Pack2(value, (unsigned char *)(to), little)
#endif

// A place within the parameter: a field, and how far into it in C order.
typedef struct {
    ps_call *call;
    int index, field;
    size_t item;
} place;

static const ps_field *field_at(place at) {
    return &at.call->signature->fields[at.field];
}

static unsigned char *address_of(place at) {
    size_t bytes = (size_t)ps_scalar_bytes(field_at(at)->scalar);
    return at.call->constants + at.call->parameters->constant_offsets[at.field] + at.item * bytes;
}

static bool is_initial(place at) {
    return ps_call_param(at.call, at.index)->role == PS_ROLE_ACCUMULATOR;
}

static int refuse(place at, const char *expected, PyObject *value, const char *remedy) {
    return PS_ARGUMENT_FAIL(at.call, at.index, "expected %s%s%s, got %.80R%s", expected,
                            ps_field_phrase(field_at(at)).text,
                            is_initial(at) ? " for initial=" : "", value, remedy);
}

static uint64_t largest_integer(ps_scalar scalar) {
    if (scalar == PS_BOOL)
        return 1;
    return UINT64_MAX >> (64 - 8 * ps_scalar_bytes(scalar) + ps_is_signed(scalar));
}

static int64_t smallest_integer(ps_scalar scalar) {
    return ps_is_signed(scalar) ? -(int64_t)largest_integer(scalar) - 1 : 0;
}

bool ps_py_integer_fits(PyObject *integer, ps_scalar scalar, uint64_t *bits) {
    int overflow;
    long long value = PyLong_AsLongLongAndOverflow(integer, &overflow);
    *bits = (uint64_t)value;
    if (overflow == 0)
        return value < 0 ? value >= smallest_integer(scalar) : *bits <= largest_integer(scalar);
    if (overflow < 0 || scalar != PS_U64)
        return false;
    *bits = PyLong_AsUnsignedLongLong(integer);
    bool fits = !PyErr_Occurred();
    PyErr_Clear();
    return fits;
}

static void store_bits(place at, uint64_t bits) {
    int bytes = ps_scalar_bytes(field_at(at)->scalar);
    const char *low_bytes = (const char *)&bits + (PY_LITTLE_ENDIAN ? 0 : 8 - bytes);
    memcpy(address_of(at), low_bytes, (size_t)bytes);
}

static int refuse_integer(place at, PyObject *value) {
    ps_scalar scalar = field_at(at)->scalar;
    char expected[80];
    (void)snprintf(expected, sizeof expected, "a whole number from %lld to %llu",
                   (long long)smallest_integer(scalar),
                   (unsigned long long)largest_integer(scalar));
    return refuse(at, expected, value, "; change the value, or declare a type that holds it");
}

static bool is_float_object(PyObject *value) {
    return PyFloat_Check(value) || PyArray_IsScalar(value, Floating);
}

static bool is_real_number(PyObject *value) {
    return PyLong_Check(value) || is_float_object(value) || PyArray_IsScalar(value, Bool) ||
           (PyArray_IsScalar(value, Integer) && !PyArray_IsScalar(value, Timedelta));
}

static int pack_integer(place at, PyObject *value) {
    if (!PyLong_Check(value) && (is_float_object(value) || ps_py_stands_for_float(value))) {
        double real = PyFloat_AsDouble(value);
        if (!isfinite(real) || real != floor(real))
            return refuse_integer(at, value);
    }
    PyObject *integer = PyNumber_Long(value);
    if (!integer)
        return -1;
    uint64_t bits;
    bool fits = ps_py_integer_fits(integer, field_at(at)->scalar, &bits);
    Py_DECREF(integer);
    if (!fits)
        return refuse_integer(at, value);
    store_bits(at, bits);
    return 0;
}

// Whether it stayed finite, if it was.
static bool store_real(place at, double real) {
    ps_scalar scalar = field_at(at)->scalar;
    if (scalar == PS_F16)
        return PyFloat_Pack2(real, (char *)address_of(at), PY_LITTLE_ENDIAN) == 0;
    if (scalar == PS_F64) {
        memcpy(address_of(at), &real, sizeof real);
        return true;
    }
    float single = (float)real;
    memcpy(address_of(at), &single, sizeof single);
    return isfinite(single) || !isfinite(real);
}

static int pack_real(place at, PyObject *value) {
    double real = PyFloat_AsDouble(value);
    if ((real == -1 && PyErr_Occurred()) || !store_real(at, real))
        return refuse(at, "a number within its type's range", value,
                      "; change the value, or declare a wider type");
    return 0;
}

// A NumPy integer of the stored type, as in a record of a stream, is already in the stored form.
static int pack_fixed(place at, PyObject *value) {
    bool is_short = field_at(at)->scalar == PS_FIXED16;
    if (is_short ? PyArray_IsScalar(value, UShort) : PyArray_IsScalar(value, UByte)) {
        PyArray_ScalarAsCtype(value, address_of(at));
        return 0;
    }
    double real = PyFloat_AsDouble(value);
    if (!(real >= 0 && real <= 1))
        return refuse(at, "a number from 0 to 1", value,
                      is_short ? "; give a stored value as np.uint16"
                               : "; give a stored value as np.uint8");
    store_bits(at, (uint64_t)rintf((float)real * (is_short ? 65535.0F : 255.0F)));
    return 0;
}

static int pack_scalar(place at, PyObject *value) {
    if (!PyFloat_CheckExact(value) && !is_real_number(value)) {
        if (!ps_py_stands_for_float(value))
            return refuse(at, "a real number", value, "");
        if (PyFloat_AsDouble(value) == -1 && PyErr_Occurred())
            return -1;
    }
    ps_scalar scalar = field_at(at)->scalar;
    if (!ps_is_float(scalar))
        return pack_integer(at, value);
    return scalar == ps_stream_scalar(scalar) ? pack_real(at, value) : pack_fixed(at, value);
}

static int pack(place at, const ps_type *type, PyObject *value);

// Takes over `value`, which may be NULL after a failure.
static int pack_and_release(place at, const ps_type *type, PyObject *value) {
    int result = value ? pack(at, type, value) : -1;
    Py_XDECREF(value);
    return result;
}

static bool is_sequence(PyObject *value) {
    return PySequence_Check(value) && !PyUnicode_Check(value) && !PyBytes_Check(value) &&
           !ps_py_is_stream(value);
}

// One number fills every item of `initial=`, as it would in NumPy.
static int pack_items(place at, const ps_type *item_type, int64_t length, PyObject *value) {
    bool repeats = is_initial(at) && is_real_number(value);
    if (!repeats && (!is_sequence(value) || PySequence_Size(value) != length)) {
        char expected[48];
        (void)snprintf(expected, sizeof expected, "a sequence of %lld", (long long)length);
        return refuse(at, expected, value, "");
    }
    at.item *= (size_t)length;
    for (Py_ssize_t i = 0; i < length; i++, at.item++) {
        PyObject *item = repeats ? Py_NewRef(value) : PySequence_GetItem(value, i);
        if (pack_and_release(at, item_type, item) < 0)
            return -1;
    }
    return 0;
}

static int pack_vector(place at, const ps_type *type, PyObject *value) {
    const ps_type *component = ps_numeric_type(type->scalar, 1);
    bool is_complex = PyComplex_Check(value) || PyArray_IsScalar(value, ComplexFloating);
    is_complex |= type->kind == PS_TYPE_COMPLEX && is_real_number(value);
    if (!is_complex && type->kind == PS_TYPE_COMPLEX)
        return refuse(at, "a complex number", value, "");
    if (!is_complex || type->width != 2 || !ps_is_float(type->scalar))
        return pack_items(at, component, type->width, value);
    Py_complex number = PyComplex_AsCComplex(value);
    PyObject *parts = PyErr_Occurred() ? NULL : Py_BuildValue("(dd)", number.real, number.imag);
    return pack_and_release(at, ps_numeric_type(type->scalar, 2), parts);
}

// A new list of the keys of a dict or the fields of a record; or NULL.
static PyObject *names_in(PyObject *value) {
    if (PyDict_Check(value))
        return PyDict_Keys(value);
    PyArray_Descr *dtype = PyArray_IsScalar(value, Void) ? PyArray_DescrFromScalar(value) : NULL;
    PyObject *names =
        dtype && PyDataType_HASFIELDS(dtype) ? PySequence_List(PyDataType_NAMES(dtype)) : NULL;
    Py_XDECREF(dtype);
    return names;
}

static int refuse_struct(place at, const ps_type *type, PyObject *value) {
    PyErr_Clear();
    PyArray_Descr *dtype = ps_py_dtype_of(type);
    if (!dtype)
        return -1;
    ps_call_raise(at.call, at.index, ps_py.argument_error,
                  "expected a dataclass, a named tuple, a dict or a NumPy record with exactly the "
                  "fields %R%s, got %.200R",
                  PyDataType_NAMES(dtype), is_initial(at) ? " for initial=" : "", value);
    Py_DECREF(dtype);
    return -1;
}

static int pack_member(place at, const ps_type *type, PyObject *value, PyObject *name) {
    int member = ps_find_dtype_member(type, name, &at.field);
    if (member < 0)
        return refuse_struct(at, type, value);
    return pack_and_release(at, type->members[member].type, PyObject_GetItem(value, name));
}

// A new dict of the fields of a dataclass or a named tuple. Any other value stands for itself.
static PyObject *fields_of(PyObject *value) {
    if (PyDict_Check(value) || PyArray_IsScalar(value, Void))
        return Py_NewRef(value);
    PyObject *module = PyImport_ImportModule("pystream._language.dtypes");
    PyObject *fields = module ? PyObject_CallMethod(module, "fields_of", "(O)", value) : NULL;
    Py_XDECREF(module);
    return fields;
}

static int pack_struct(place at, const ps_type *type, PyObject *given) {
    PyObject *value = fields_of(given);
    if (!value)
        return -1;
    PyObject *names = names_in(value);
    int result = 0;
    if (!names || PyList_GET_SIZE(names) != type->member_count)
        result = refuse_struct(at, type, value);
    for (int i = 0; result == 0 && i < type->member_count; i++)
        result = pack_member(at, type, value, PyList_GET_ITEM(names, i));
    Py_XDECREF(names);
    Py_DECREF(value);
    return result;
}

// The scalar or record in a 0-d array. A masked one comes out as a subclass, and is refused.
static bool is_boxed(PyObject *value) {
    return PyArray_CheckExact(value) && PyArray_NDIM((PyArrayObject *)value) == 0 &&
           PyArray_TYPE((PyArrayObject *)value) != NPY_OBJECT;
}

static int pack(place at, const ps_type *type, PyObject *value) {
    if (is_boxed(value))
        return pack_and_release(at, type, PyArray_Return((PyArrayObject *)Py_NewRef(value)));
    if (type->kind == PS_TYPE_STRUCT)
        return pack_struct(at, type, value);
    if (type->kind == PS_TYPE_ARRAY)
        return pack_items(at, type->element, type->length, value);
    if (type->rows)
        return pack_items(at, ps_numeric_type(type->scalar, type->width), type->rows, value);
    return type->width > 1 ? pack_vector(at, type, value) : pack_scalar(at, value);
}

int ps_call_bind_constant(ps_call *call, int index, PyObject *value) {
    const ps_param *param = ps_call_param(call, index);
    place start = {call, index, param->first_field, 0};
    call->arguments[index].constant = address_of(start);
    if (PyFloat_CheckExact(value) || !ps_py_is_foreign_array(value))
        return pack(start, param->type, value);
    PyObject *array = (PyObject *)ps_py_host_array(value, NULL);
    if (!array)
        ps_call_blame(call, index);
    return pack_and_release(start, param->type, array);
}
