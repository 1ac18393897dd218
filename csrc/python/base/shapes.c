// Shapes, to and from Python.
#include "python/base/common.h"

#include "compiler/types/types.h"

PyObject *ps_py_shape_tuple(int rank, const int64_t *shape) {
    PyObject *tuple = PyTuple_New(rank);
    for (int axis = 0; tuple && axis < rank; axis++) {
        PyObject *extent = PyLong_FromLongLong(shape[axis]);
        if (extent)
            PyTuple_SET_ITEM(tuple, axis, extent);
        else
            Py_CLEAR(tuple);
    }
    return tuple;
}

int ps_py_check_rank(Py_ssize_t rank) {
    if (rank <= PS_MAX_RANK)
        return 0;
    PyErr_Format(ps_py.shape_error, "a stream has at most %d axes, not %zd", PS_MAX_RANK, rank);
    return -1;
}

int ps_py_refuse_shapes(const char *format, int rank, const int64_t *shape, int other_rank,
                        const int64_t *other_shape) {
    PyObject *first = ps_py_shape_tuple(rank, shape);
    PyObject *second = first ? ps_py_shape_tuple(other_rank, other_shape) : NULL;
    if (second)
        PyErr_Format(ps_py.shape_error, format, first, second);
    Py_XDECREF(first);
    Py_XDECREF(second);
    return -1;
}

static int parse_extent(PyObject *item, PyObject *shape, int64_t *extent) {
    *extent = PyNumber_AsSsize_t(item, ps_py.shape_error);
    if (*extent != -1 || !PyErr_Occurred())
        return 0;
    if (PyErr_ExceptionMatches(PyExc_TypeError)) {
        PyErr_Clear();
        PyErr_Format(ps_py.argument_error, "a shape is an int or a tuple of ints, not %.200R",
                     shape);
    }
    return -1;
}

int ps_py_parse_shape(PyObject *object, int64_t *shape) {
    bool is_sequence = PyTuple_Check(object) || PyList_Check(object) ||
                       (PyArray_Check(object) && PyArray_NDIM((PyArrayObject *)object) == 1);
    if (!is_sequence)
        return parse_extent(object, object, shape) < 0 ? -1 : 1;
    PyObject *items = PySequence_Tuple(object);
    if (!items)
        return -1;
    Py_ssize_t rank = PyTuple_GET_SIZE(items);
    if (ps_py_check_rank(rank) < 0)
        rank = -1;
    for (Py_ssize_t axis = 0; axis < rank; axis++)
        if (parse_extent(PyTuple_GET_ITEM(items, axis), object, &shape[axis]) < 0)
            rank = -1;
    Py_DECREF(items);
    return (int)rank;
}
