// Reordering the fields of structured arrays, tuples and named tuples.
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

// The field's dtype and offset, as a borrowed tuple.
static PyObject *field_named(PyArray_Descr *dtype, PyObject *name) {
    return PyDict_GetItem(PyDataType_FIELDS(dtype), name);
}

static PyArray_Descr *field_dtype(PyArray_Descr *dtype, Py_ssize_t index) {
    PyObject *field = field_named(dtype, PyTuple_GET_ITEM(PyDataType_NAMES(dtype), index));
    return (PyArray_Descr *)PyTuple_GET_ITEM(field, 0);
}

// Takes over `description`, which may be NULL after a failure.
static PyArray_Descr *dtype_from(PyObject *description) {
    PyArray_Descr *dtype = description ? ps_py_parse_dtype(description) : NULL;
    Py_XDECREF(description);
    return dtype;
}

// The axes of all its nested subarrays, as a tuple.
static PyObject *shape_of(PyArray_Descr *dtype) {
    PyObject *shape = PyTuple_New(0);
    for (; shape && PyDataType_HASSUBARRAY(dtype); dtype = PyDataType_SUBARRAY(dtype)->base)
        Py_SETREF(shape, PySequence_Concat(shape, PyDataType_SUBARRAY(dtype)->shape));
    return shape;
}

// NumPy would cut or pad a field of another shape.
static int check_shapes(PyArray_Descr *from, PyArray_Descr *to, PyObject *name) {
    PyObject *given = shape_of(from), *expected = given ? shape_of(to) : NULL;
    int are_equal = expected ? PyObject_RichCompareBool(given, expected, Py_EQ) : -1;
    if (are_equal == 0)
        PyErr_Format(ps_py.argument_error, "expected shape %R in field %R, got %R", expected, name,
                     given);
    Py_XDECREF(given);
    Py_XDECREF(expected);
    return are_equal > 0 ? 0 : -1;
}

// Subarrays of `element`, nested as those of `model` are. Takes over `element`, even NULL.
static PyArray_Descr *nested_like(PyArray_Descr *element, PyArray_Descr *model) {
    if (!element || !PyDataType_HASSUBARRAY(model))
        return element;
    const PyArray_ArrayDescr *subarray = PyDataType_SUBARRAY(model);
    PyArray_Descr *inner = nested_like(element, subarray->base);
    return inner ? dtype_from(Py_BuildValue("(NO)", inner, subarray->shape)) : NULL;
}

static PyArray_Descr *reordered(PyArray_Descr *from, PyArray_Descr *to);

// One value may fill an array, as it does outside a record.
static PyArray_Descr *reordered_field(PyArray_Descr *from, PyArray_Descr *to, PyObject *name) {
    if (!PyDataType_HASSUBARRAY(from))
        return reordered(from, element_of(to));
    if (check_shapes(from, to, name) < 0)
        return NULL;
    return nested_like(reordered(element_of(from), element_of(to)), to);
}

static int check_names(PyObject *given, PyObject *expected) {
    for (int is_extra = 0; is_extra < 2; is_extra++) {
        PyObject *ours = is_extra ? given : expected, *theirs = is_extra ? expected : given;
        for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(ours); i++) {
            int is_there = PySequence_Contains(theirs, PyTuple_GET_ITEM(ours, i));
            if (is_there == 0)
                PyErr_Format(ps_py.argument_error,
                             "expected records with exactly the fields %.300R, in any order, got "
                             "%.300R, so %R is %s; fields go by name, so select or rename them",
                             expected, given, PyTuple_GET_ITEM(ours, i),
                             is_extra ? "extra" : "missing");
            if (is_there <= 0)
                return -1;
        }
    }
    return 0;
}

static int list_fields(PyArray_Descr *from, PyArray_Descr *to, PyObject *formats,
                       PyObject *offsets) {
    for (Py_ssize_t i = 0; i < field_count(to); i++) {
        PyObject *name = PyTuple_GET_ITEM(PyDataType_NAMES(to), i),
                 *field = field_named(from, name);
        PyArray_Descr *format =
            reordered_field((PyArray_Descr *)PyTuple_GET_ITEM(field, 0), field_dtype(to, i), name);
        if (!format)
            return -1;
        PyList_SET_ITEM(formats, i, (PyObject *)format);
        PyList_SET_ITEM(offsets, i, Py_NewRef(PyTuple_GET_ITEM(field, 1)));
    }
    return 0;
}

static PyArray_Descr *reordered_struct(PyArray_Descr *from, PyArray_Descr *to) {
    if (check_names(PyDataType_NAMES(from), PyDataType_NAMES(to)) < 0)
        return NULL;
    PyObject *formats = PyList_New(field_count(to));
    PyObject *offsets = formats ? PyList_New(field_count(to)) : NULL;
    PyArray_Descr *dtype = NULL;
    if (offsets && list_fields(from, to, formats, offsets) == 0)
        dtype = dtype_from(Py_BuildValue("{sOsOsOsn}", "names", PyDataType_NAMES(to), "formats",
                                         formats, "offsets", offsets, "itemsize",
                                         (Py_ssize_t)PyDataType_ELSIZE(from)));
    Py_XDECREF(formats);
    Py_XDECREF(offsets);
    return dtype;
}

static bool holds_one_value(PyArray_Descr *dtype) {
    while (field_count(dtype) == 1)
        dtype = field_dtype(dtype, 0);
    return dtype->type_num != NPY_VOID;
}

// The layout of `from`, with its fields listed as those of `to` are. Neither is a subarray.
static PyArray_Descr *reordered(PyArray_Descr *from, PyArray_Descr *to) {
    if (!PyDataType_HASFIELDS(from) || (!PyDataType_HASFIELDS(to) && holds_one_value(from)))
        return (PyArray_Descr *)Py_NewRef(from);
    if (PyDataType_HASFIELDS(to))
        return reordered_struct(from, to);
    PyErr_Format(
        ps_py.argument_error,
        "expected %S, got records of %.300S; pass one of their fields, as in data[\"name\"]", to,
        from);
    return NULL;
}

// `data` is anything that NumPy reads as an array.
static PyObject *reorder_array(PyObject *data, PyArray_Descr *to) {
    PyObject *array = PyArray_FROM_O(data);
    if (!array)
        return NULL;
    PyArray_Descr *from = PyArray_DESCR((PyArrayObject *)array), *dtype = NULL;
    PyObject *result = NULL;
    if (!PyDataType_HASFIELDS(from) || PyArray_EquivTypes(from, to))
        result = Py_NewRef(array);
    else if (ps_py_refuse_masked(array) == 0 && ps_py_visit_leaves(from, NULL, NULL) >= 0 &&
             (dtype = reordered(from, to)))
        result = PyArray_View((PyArrayObject *)array, dtype, &PyArray_Type);
    Py_DECREF(array);
    return result;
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

// A new list of a tuple's items; those of a named tuple go by name.
static PyObject *record_items(PyObject *record, PyArray_Descr *to) {
    PyObject *names = PyTuple_CheckExact(record) ? NULL : PyObject_GetAttrString(record, "_fields");
    if (!names || !PyTuple_Check(names)) {
        PyErr_Clear();
        Py_XDECREF(names);
        return PySequence_List(record);
    }
    PyObject *expected = PyDataType_NAMES(to);
    PyObject *items = check_names(names, expected) < 0 ? NULL : PySequence_List(expected);
    for (Py_ssize_t i = 0; items && i < PyList_GET_SIZE(items); i++) {
        PyObject *item = PyObject_GetAttr(record, PyList_GET_ITEM(items, i));
        if (!item || PyList_SetItem(items, i, item) < 0)
            Py_CLEAR(items);
    }
    Py_DECREF(names);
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
