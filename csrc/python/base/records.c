// The search of host data for records. pystream/_runtime/records.py reorders those that need it.
#include "python/base/records.h"

#include "python/base/dtype.h"
#include "python/base/host_data.h"

enum { MAX_DEPTH = 200 }; // More than NumPy's axes and a dtype's nesting together.

static PyArray_Descr *element_of(PyArray_Descr *dtype) {
    while (PyDataType_HASSUBARRAY(dtype))
        dtype = PyDataType_SUBARRAY(dtype)->base;
    return dtype;
}

static Py_ssize_t field_count(PyArray_Descr *dtype) {
    return PyDataType_HASFIELDS(dtype) ? PyTuple_GET_SIZE(PyDataType_NAMES(dtype)) : 0;
}

static PyArray_Descr *field_dtype(PyArray_Descr *dtype, Py_ssize_t index) {
    PyObject *name = PyTuple_GET_ITEM(PyDataType_NAMES(dtype), index);
    return (PyArray_Descr *)PyTuple_GET_ITEM(PyDict_GetItem(PyDataType_FIELDS(dtype), name), 0);
}

static PyObject *call_python(const char *function, PyObject *data, PyArray_Descr *to) {
    PyObject *kwargs = Py_BuildValue("{sO}", "wanted", to);
    PyObject *result =
        kwargs ? ps_py_call("pystream._runtime.records", function, data, kwargs) : NULL;
    Py_XDECREF(kwargs);
    return result;
}

// `data` is anything that NumPy reads as an array.
static PyObject *reorder_array(PyObject *data, PyArray_Descr *to) {
    PyObject *array = PyArray_FROM_O(data);
    PyArray_Descr *from = array ? PyArray_DESCR((PyArrayObject *)array) : NULL;
    if (!array || !PyDataType_HASFIELDS(from) || PyArray_EquivTypes(from, to))
        return array;
    bool is_sound = ps_py_refuse_masked(array) == 0 && ps_py_visit_leaves(from, NULL, NULL) >= 0;
    Py_SETREF(array, is_sound ? call_python("view_in_order", array, to) : NULL);
    return array;
}

static PyObject *reorder(PyObject *data, PyArray_Descr *to, int depth);

// To NumPy a tuple is one record, and any other sequence is an axis. Takes over `items`, even NULL.
static PyObject *reorder_items(PyObject *items, bool is_record, PyArray_Descr *to, int depth) {
    for (Py_ssize_t i = 0; items && i < PyList_GET_SIZE(items); i++) {
        PyArray_Descr *dtype = is_record && i < field_count(to) ? field_dtype(to, i) : to;
        PyObject *item = reorder(PyList_GET_ITEM(items, i), element_of(dtype), depth + 1);
        if (!item || PyList_SetItem(items, i, item) < 0)
            Py_CLEAR(items);
    }
    if (items && is_record)
        Py_SETREF(items, PyList_AsTuple(items));
    return items;
}

static bool are_same_names(PyObject *given, PyObject *expected) {
    bool are_same = PyTuple_GET_SIZE(given) == PyTuple_GET_SIZE(expected);
    for (Py_ssize_t i = 0; are_same && i < PyTuple_GET_SIZE(expected); i++)
        are_same = PySequence_Contains(given, PyTuple_GET_ITEM(expected, i)) > 0;
    return are_same;
}

// A new list of a tuple's items; those of a named tuple go by name.
static PyObject *record_items(PyObject *record, PyArray_Descr *to) {
    PyObject *names = PyTuple_CheckExact(record) ? NULL : PyObject_GetAttrString(record, "_fields");
    bool is_named = names && PyTuple_Check(names);
    bool fits = is_named && are_same_names(names, PyDataType_NAMES(to));
    PyErr_Clear();
    Py_XDECREF(names);
    if (!fits)
        return is_named ? call_python("refuse_named_tuple", record, to) : PySequence_List(record);
    PyObject *items = PyList_New(0);
    for (Py_ssize_t i = 0; items && i < field_count(to); i++)
        ps_py_append(&items, PyObject_GetAttr(record, PyTuple_GET_ITEM(PyDataType_NAMES(to), i)));
    return items;
}

static bool is_array_like(PyObject *data) {
    return PyArray_Check(data) || PyObject_CheckBuffer(data) ||
           PyObject_HasAttrString(data, "__array__") ||
           PyObject_HasAttrString(data, "__array_interface__");
}

static PyObject *reorder(PyObject *data, PyArray_Descr *to, int depth) {
    if (PyArray_Check(data) || PyArray_IsScalar(data, Void))
        return reorder_array(data, to);
    if (!PyDataType_HASFIELDS(to) || PyArray_IsAnyScalar(data))
        return Py_NewRef(data);
    if (depth > MAX_DEPTH)
        return PyErr_Format(PyExc_ValueError, "it is nested too deeply");
    if (PyTuple_Check(data))
        return reorder_items(record_items(data, to), true, to, depth);
    if (!PyList_Check(data) && is_array_like(data))
        return reorder_array(data, to);
    return PySequence_Check(data) ? reorder_items(PySequence_List(data), false, to, depth)
                                  : Py_NewRef(data);
}

PyObject *ps_py_in_field_order(PyObject *data, PyArray_Descr *dtype) {
    if (dtype->type_num == NPY_VOID && ps_py_visit_leaves(dtype, NULL, NULL) < 0)
        return NULL;
    return reorder(data, element_of(dtype), 0);
}
