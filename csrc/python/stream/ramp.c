// Brook's iterator streams.
#include "python/stream/api.h"

#include "python/device/device.h"

typedef struct {
    int width; // 0 for a plain number, which serves for every component.
    double values[PS_MAX_WIDTH];
} ramp_end;

static int parse_end(PyObject *object, const char *name, ramp_end *end) {
    PyArray_Descr *float64 = PyArray_DescrFromType(NPY_FLOAT64);
    PyArrayObject *array = ps_py_host_array(object, float64);
    Py_DECREF(float64);
    if (!array)
        return -1;
    npy_intp size = PyArray_SIZE(array);
    bool is_valid = PyArray_NDIM(array) <= 1 && size >= 1 && size <= PS_MAX_WIDTH;
    end->width = is_valid && PyArray_NDIM(array) == 1 ? (int)size : 0;
    for (int i = 0; is_valid && i < PS_MAX_WIDTH; i++) {
        npy_intp offset = i < end->width ? i * PyArray_STRIDE(array, 0) : 0;
        memcpy(&end->values[i], PyArray_BYTES(array) + offset, sizeof(double));
    }
    Py_DECREF(array);
    if (!is_valid)
        PyErr_Format(ps_py.shape_error, "iter: %s is a number or up to %d of them, not %.200R",
                     name, PS_MAX_WIDTH, object);
    return is_valid ? 0 : -1;
}

// The components of an element; 0 for a plain number.
static int element_width(int rank, const ramp_end *lo, const ramp_end *hi) {
    if (rank < 1 || rank > PS_MAX_WIDTH) {
        PyErr_Format(ps_py.shape_error, "iter: the shape has 1 to %d axes, not %d", PS_MAX_WIDTH,
                     rank);
        return -1;
    }
    int width = rank > 1 ? rank : lo->width > 0 ? lo->width : hi->width;
    if ((lo->width == 0 || lo->width == width) && (hi->width == 0 || hi->width == width))
        return width;
    PyErr_Format(ps_py.shape_error, "iter: lo and hi need %d components each, not %d and %d", width,
                 lo->width ? lo->width : 1, hi->width ? hi->width : 1);
    return -1;
}

static void fill_ramp(float *values, int rank, const int64_t *shape, int width, const ramp_end *lo,
                      const ramp_end *hi) {
    int64_t size = 1, index[PS_MAX_WIDTH] = {0};
    for (int axis = 0; axis < rank; axis++)
        size *= shape[axis];
    for (int64_t element = 0; element < size; element++) {
        for (int i = 0; i < width; i++) {
            int axis = rank > 1 ? rank - 1 - i : 0;
            double travelled = (hi->values[i] - lo->values[i]) * (double)index[axis];
            *values++ = (float)(lo->values[i] + travelled / (double)shape[axis]);
        }
        for (int axis = rank - 1; axis >= 0 && ++index[axis] == shape[axis]; axis--)
            index[axis] = 0;
    }
}

static int upload_ramp(ps_py_stream *stream, int rank, int width, const ramp_end *lo,
                       const ramp_end *hi) {
    npy_intp shape[PS_MAX_RANK];
    for (int axis = 0; axis < stream->rank; axis++)
        shape[axis] = stream->shape[axis];
    PyArrayObject *array = (PyArrayObject *)PyArray_SimpleNew(stream->rank, shape, NPY_FLOAT32);
    if (!array)
        return -1;
    PyThreadState *thread = PyEval_SaveThread();
    fill_ramp(PyArray_DATA(array), rank, stream->shape, width > 0 ? width : 1, lo, hi);
    PyEval_RestoreThread(thread);
    int result = ps_py_stream_upload(stream, array);
    Py_DECREF(array);
    return result;
}

PyObject *ps_py_new_iterator_stream(PyObject *Py_UNUSED(module), PyObject *args, PyObject *kwargs) {
    PyObject *shape_object, *lo_object, *hi_object, *device_object = NULL;
    char *names[] = {"shape", "lo", "hi", "device", NULL};
    ramp_end lo, hi;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "OOO|$O:iter", names, &shape_object, &lo_object,
                                     &hi_object, &device_object) ||
        parse_end(lo_object, "lo", &lo) < 0 || parse_end(hi_object, "hi", &hi) < 0)
        return NULL;
    int64_t shape[PS_MAX_RANK];
    int rank = ps_py_parse_shape(shape_object, shape);
    int width = rank < 0 ? -1 : element_width(rank, &lo, &hi);
    ps_device *device = width < 0 ? NULL : ps_py_find_device(device_object);
    if (!device)
        return NULL;
    shape[rank] = width;
    PyArray_Descr *float32 = PyArray_DescrFromType(NPY_FLOAT32);
    ps_py_stream *stream =
        ps_py_stream_new(device, rank + (width > 0), shape, float32, PS_PY_SCOPED);
    Py_DECREF(float32);
    if (stream && upload_ramp(stream, rank, width, &lo, &hi) < 0)
        Py_CLEAR(stream);
    return (PyObject *)stream;
}
