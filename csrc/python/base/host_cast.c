#include "python/base/host_cast.h"

#include "base/thread_pool.h"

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
        ps_crew_narrow(PyArray_DATA(to), values, (size_t)PyArray_NBYTES(to) / sizeof(float));
    PyEval_RestoreThread(state);
    if (fits)
        return (PyObject *)to;
    Py_DECREF(to); // NumPy's own cast warns of the overflow, as np.errstate says.
    return Py_NewRef(data);
}
