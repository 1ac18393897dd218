// Converting host data, with the checks and the quick casts that NumPy lacks.
#include "python/base/host_data.h"

#include "base/threads/copies.h"
#include "python/base/dtype.h"
#include "python/base/records.h"

// By name, since importing numpy.ma is slow.
static bool is_masked(PyObject *object) {
    if (PyArray_CheckExact(object) || !PyArray_Check(object))
        return false;
    PyObject *classes = Py_TYPE(object)->tp_mro;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(classes); i++)
        if (strcmp(((PyTypeObject *)PyTuple_GET_ITEM(classes, i))->tp_name, "MaskedArray") == 0)
            return true;
    return false;
}

int ps_py_refuse_masked(PyObject *object) {
    if (!is_masked(object))
        return 0;
    PyErr_SetString(ps_py.argument_error,
                    "a stream has no mask, so it does not take a masked array; pass its "
                    "filled(value), compressed() or data");
    return -1;
}

// NumPy would drop a mask, turn None into NaN, and parse strings. This looks `depth` lists deep.
static int refuse_non_numbers(PyObject *data, int depth) {
    if (data == Py_None || PyUnicode_Check(data) || PyBytes_Check(data)) {
        PyErr_Format(ps_py.argument_error, "expected numbers or an array of them, not %s",
                     Py_TYPE(data)->tp_name);
        return -1;
    }
    if (!PyList_Check(data) && !PyTuple_Check(data))
        return ps_py_refuse_masked(data);
    for (Py_ssize_t i = 0; depth > 0 && i < PySequence_Fast_GET_SIZE(data); i++) {
        PyObject *item = PySequence_Fast_GET_ITEM(data, i);
        if (!PyFloat_CheckExact(item) && !PyLong_CheckExact(item) &&
            refuse_non_numbers(item, depth - 1) < 0)
            return -1;
    }
    return 0;
}

static void explain_conversion_failure(void) {
    if (PyErr_ExceptionMatches(ps_py.error))
        return;
    if (PyErr_ExceptionMatches(PyExc_ValueError))
        ps_py_reraise(ps_py.shape_error, "the data is not a rectangular array of numbers");
    else if (PyErr_ExceptionMatches(PyExc_TypeError) || PyErr_ExceptionMatches(PyExc_OverflowError))
        ps_py_reraise(ps_py.argument_error, "the data does not fit the stream's dtype");
}

// The array's rank bounds the search of a list that contains itself. An array that is not of
// numbers is left for the caller to refuse, by its dtype.
static int check_conversion(PyObject *data, PyArrayObject *array) {
    if (ps_py_refuse_masked((PyObject *)array) < 0) // From an __array__ method.
        return -1;
    return PyArray_ISNUMBER(array) ? refuse_non_numbers(data, PyArray_NDIM(array)) : 0;
}

// NumPy's default type, into the usual one of kernels: on one thread this cast would take ten times
// as long as the upload.
static bool is_large_narrowing(PyObject *data, PyArray_Descr *dtype) {
    enum { LEAST_SIZE = 1 << 20 };
    PyArrayObject *array = (PyArrayObject *)data;
    return dtype && dtype->type_num == NPY_FLOAT && PyArray_ISNBO(dtype->byteorder) &&
           PyArray_Check(data) && PyArray_TYPE(array) == NPY_DOUBLE && PyArray_ISCARRAY_RO(array) &&
           PyArray_SIZE(array) >= LEAST_SIZE;
}

PyObject *ps_py_cast_if_quicker(PyObject *data, PyArray_Descr *dtype) {
    if (!is_large_narrowing(data, dtype))
        return Py_NewRef(data);
    PyArrayObject *from = (PyArrayObject *)data;
    PyArrayObject *to =
        (PyArrayObject *)PyArray_SimpleNew(PyArray_NDIM(from), PyArray_DIMS(from), NPY_FLOAT);
    if (!to)
        return NULL;
    const double *values = PyArray_DATA(from);
    PyThreadState *state = PyEval_SaveThread();
    bool fits =
        ps_parallel_narrow(PyArray_DATA(to), values, (size_t)PyArray_NBYTES(to) / sizeof(float));
    PyEval_RestoreThread(state);
    if (fits)
        return (PyObject *)to;
    Py_DECREF(to); // NumPy's own cast warns of the overflow, as np.errstate says.
    return Py_NewRef(data);
}

static PyObject *cast(PyObject *data, PyArray_Descr *dtype) {
    PyObject *values = dtype ? ps_py_in_field_order(data, dtype) : Py_NewRef(data);
    if (values)
        Py_SETREF(values, ps_py_cast_if_quicker(values, dtype));
    if (!values)
        return NULL;
    Py_XINCREF((PyObject *)dtype);
    Py_SETREF(values, PyArray_FromAny(values, dtype, 0, 0, NPY_ARRAY_FORCECAST, NULL));
    return values;
}

static PyArrayObject *convert(PyObject *data, PyArray_Descr *dtype) {
    if (refuse_non_numbers(data, 0) < 0 ||
        (PyArray_Check(data) &&
         ps_py_visit_leaves(PyArray_DESCR((PyArrayObject *)data), NULL, NULL) < 0))
        return NULL;
    PyObject *array = cast(data, dtype);
    if (!array) {
        explain_conversion_failure();
        return NULL;
    }
    if (check_conversion(data, (PyArrayObject *)array) < 0) {
        Py_DECREF(array);
        return NULL;
    }
    return (PyArrayObject *)PyArray_EnsureArray(array);
}

static bool is_plain_data(PyObject *data) {
    return PyFloat_CheckExact(data) || PyLong_Check(data) || PyArray_Check(data) ||
           PyList_CheckExact(data) || PyTuple_CheckExact(data) ||
           Py_IS_TYPE(data, ps_py.stream_type) || PyArray_IsScalar(data, Generic);
}

// Only an interned name is found in the cache of a type's attributes, so *name keeps one.
static bool offers(PyObject *data, const char *method, PyObject **name) {
    if (!*name && !(*name = PyUnicode_InternFromString(method)))
        PyErr_Clear();
    return *name && PyObject_HasAttr((PyObject *)Py_TYPE(data), *name);
}

bool ps_py_is_foreign_array(PyObject *data) {
    static PyObject *dlpack, *array;
    return !is_plain_data(data) &&
           (offers(data, "__dlpack__", &dlpack) || offers(data, "__array__", &array) ||
            PyObject_HasAttrString(data, "__cuda_array_interface__"));
}

// A new reference to `data`, or to a view that NumPy understands if it is bytes or offers DLPack.
static PyObject *make_readable(PyObject *data, const PyArray_Descr *dtype) {
    if (is_plain_data(data))
        return Py_NewRef(data);
    // NumPy takes bytes for text. Asked for another dtype, they may well be that type's raw bytes.
    if (PyBytes_Check(data) && (!dtype || dtype->type_num == NPY_UINT8))
        return PyMemoryView_FromObject(data);
    if (ps_py_is_foreign_array(data))
        return ps_py_call("pystream._runtime.foreign", "on_host", data, NULL);
    return Py_NewRef(data);
}

PyArrayObject *ps_py_host_array(PyObject *data, PyArray_Descr *dtype) {
    PyObject *readable = make_readable(data, dtype);
    PyArrayObject *array = readable ? convert(readable, dtype) : NULL;
    Py_XDECREF(readable);
    return array;
}
