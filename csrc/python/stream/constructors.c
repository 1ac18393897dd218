// The module's functions that make streams.
#include "python/stream/api.h"

#include "python/device/device.h"
#include "python/stream/foreign.h"
#include "python/stream/watch.h"

// A stream made from another stays on its device, unless the call names one.
static ps_device *choose_device(PyObject *spec, PyObject *model) {
    bool stays = spec == Py_None && ps_py_is_stream(model);
    return stays ? ((ps_py_stream *)model)->device : ps_py_find_device(spec);
}

// In these three, `dtype` is borrowed, or NULL if the call names none.
static ps_py_stream *copy_data(ps_device *device, PyObject *data, PyArray_Descr *dtype) {
    if (!ps_py_is_stream(data))
        return ps_py_stream_from_host(device, data, dtype, PS_PY_SCOPED);
    ps_py_stream *source = (ps_py_stream *)data;
    return ps_py_stream_convert(source, device, dtype ? dtype : source->dtype, PS_PY_SCOPED);
}

static ps_py_stream *allocate_shape(ps_device *device, PyObject *extents, PyArray_Descr *dtype) {
    int64_t shape[PS_MAX_RANK];
    int rank = ps_py_parse_shape(extents, shape);
    if (rank < 0)
        return NULL;
    PyArray_Descr *float32 = PyArray_DescrFromType(NPY_FLOAT32);
    ps_py_stream *stream =
        ps_py_stream_new(device, rank, shape, dtype ? dtype : float32, PS_PY_SCOPED);
    Py_DECREF(float32);
    return stream;
}

static ps_py_stream *allocate_like(ps_device *device, PyObject *model, PyArray_Descr *dtype) {
    if (ps_py_is_stream(model)) {
        const ps_py_stream *source = (ps_py_stream *)model;
        if (!ps_py_stream_value(source))
            return NULL;
        return ps_py_stream_new(device, source->rank, source->shape, dtype ? dtype : source->dtype,
                                PS_PY_SCOPED);
    }
    PyArrayObject *array = ps_py_host_array(model, NULL);
    int64_t shape[PS_MAX_RANK];
    int rank = array ? ps_py_array_shape(array, shape) : -1;
    ps_py_stream *stream = NULL;
    if (rank >= 0)
        stream = ps_py_stream_new(device, rank, shape, dtype ? dtype : PyArray_DESCR(array),
                                  PS_PY_SCOPED);
    Py_XDECREF(array);
    return stream;
}

// Functions of the form f(subject, dtype=None, *, device=None).
typedef struct {
    const char *format;
    char *subject_name;
    ps_py_stream *(*make)(ps_device *device, PyObject *subject, PyArray_Descr *dtype);
    bool clears;
} constructor;

static PyObject *make_from(constructor how, PyObject *subject, PyObject *dtype_spec,
                           PyObject *device_spec) {
    ps_device *device = choose_device(device_spec, subject);
    PyArray_Descr *dtype = NULL;
    if (!device || (dtype_spec != Py_None && !(dtype = ps_py_parse_dtype(dtype_spec))))
        return NULL;
    ps_py_stream *stream = how.make(device, subject, dtype);
    Py_XDECREF(dtype);
    if (stream && how.clears && ps_py_stream_clear(stream) < 0)
        Py_CLEAR(stream);
    if (stream && how.make != copy_data && ps_py_is_taping() &&
        ps_py_report_stream("after_allocation", stream) < 0)
        Py_CLEAR(stream);
    return (PyObject *)stream;
}

static PyObject *construct(constructor how, PyObject *args, PyObject *kwargs) {
    PyObject *subject, *dtype_spec = Py_None, *device_spec = Py_None;
    char *names[] = {how.subject_name, "dtype", "device", NULL};
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, how.format, names, &subject, &dtype_spec,
                                     &device_spec) ||
        !(subject = ps_py_borrow(subject, false)))
        return NULL;
    PyObject *stream = make_from(how, subject, dtype_spec, device_spec);
    Py_DECREF(subject);
    return stream;
}

static PyObject *new_stream(PyObject *Py_UNUSED(module), PyObject *args, PyObject *kwargs) {
    return construct((constructor){"O|O$O:stream", "data", copy_data, false}, args, kwargs);
}

static PyObject *new_empty(PyObject *Py_UNUSED(module), PyObject *args, PyObject *kwargs) {
    return construct((constructor){"O|O$O:empty", "shape", allocate_shape, false}, args, kwargs);
}

static PyObject *new_zeros(PyObject *Py_UNUSED(module), PyObject *args, PyObject *kwargs) {
    return construct((constructor){"O|O$O:zeros", "shape", allocate_shape, true}, args, kwargs);
}

static PyObject *new_empty_like(PyObject *Py_UNUSED(module), PyObject *args, PyObject *kwargs) {
    return construct((constructor){"O|O$O:empty_like", "a", allocate_like, false}, args, kwargs);
}

static PyObject *new_zeros_like(PyObject *Py_UNUSED(module), PyObject *args, PyObject *kwargs) {
    return construct((constructor){"O|O$O:zeros_like", "a", allocate_like, true}, args, kwargs);
}

static PyArray_Descr *dtype_of_value(PyObject *value) {
    if (ps_py_is_stream(value))
        return ps_py_native_dtype(((ps_py_stream *)value)->dtype);
    PyArrayObject *array = ps_py_host_array(value, NULL);
    PyArray_Descr *dtype = array ? ps_py_native_dtype(PyArray_DESCR(array)) : NULL;
    Py_XDECREF(array);
    return dtype;
}

static PyObject *make_full(PyObject *shape, PyObject *value, PyObject *dtype_spec,
                           PyObject *device_spec) {
    ps_device *device = choose_device(device_spec, value);
    if (!device)
        return NULL;
    PyArray_Descr *dtype =
        dtype_spec == Py_None ? dtype_of_value(value) : ps_py_parse_dtype(dtype_spec);
    ps_py_stream *stream = dtype ? allocate_shape(device, shape, dtype) : NULL;
    Py_XDECREF(dtype);
    if (stream && ps_py_stream_set(stream, value) < 0)
        Py_CLEAR(stream);
    return (PyObject *)stream;
}

static PyObject *new_full(PyObject *Py_UNUSED(module), PyObject *args, PyObject *kwargs) {
    PyObject *shape, *value, *dtype_spec = Py_None, *device_spec = Py_None;
    char *names[] = {"shape", "value", "dtype", "device", NULL};
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "OO|O$O:full", names, &shape, &value,
                                     &dtype_spec, &device_spec) ||
        !(value = ps_py_borrow(value, false)))
        return NULL;
    PyObject *stream = make_full(shape, value, dtype_spec, device_spec);
    Py_DECREF(value);
    return stream;
}

static PyObject *host_array(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *data;
    PyArray_Descr *dtype;
    if (!PyArg_ParseTuple(args, "OO!", &data, &PyArrayDescr_Type, &dtype))
        return NULL;
    return (PyObject *)ps_py_host_array(data, dtype);
}

// Pickles name this function.
static PyObject *restore_stream(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *version = PyTuple_GET_SIZE(args) > 0 ? PyTuple_GET_ITEM(args, 0) : Py_None;
    if (!PyLong_Check(version) ||
        PyNumber_AsSsize_t(version, NULL) != PS_PY_STREAM_PICKLE_VERSION ||
        PyTuple_GET_SIZE(args) != 2)
        return PyErr_Format(ps_py.argument_error,
                            "this stream was pickled in format %.50R, but this pystream reads "
                            "format %d; upgrade it",
                            version, PS_PY_STREAM_PICKLE_VERSION);
    ps_device *device = ps_py_current_device();
    return device ? (PyObject *)copy_data(device, PyTuple_GET_ITEM(args, 1), NULL) : NULL;
}

#define CONSTRUCTOR(name, function, parameters, doc)                                               \
    {                                                                                              \
        name, PS_PY_METHOD(function), METH_VARARGS | METH_KEYWORDS,                                \
            name "($module, /, " parameters ", *, device=None)\n--\n\n" doc                        \
    }

static PyMethodDef functions[] = {
    CONSTRUCTOR(
        "stream", new_stream, "data, dtype=None",
        "Copy an array-like to a device, by default the current one.\n\n"
        "With no dtype, Python floats become float64, whereas a kernel's `float` is float32."),
    CONSTRUCTOR("empty", new_empty, "shape, dtype='float32'", "A stream of undefined values."),
    CONSTRUCTOR("zeros", new_zeros, "shape, dtype='float32'", "A stream of zeros."),
    CONSTRUCTOR("full", new_full, "shape, value, dtype=None",
                "A stream filled with `value`, by default of the dtype that NumPy gives it."),
    CONSTRUCTOR("empty_like", new_empty_like, "a, dtype=None",
                "Undefined values, with the shape and dtype of a stream or array."),
    CONSTRUCTOR("zeros_like", new_zeros_like, "a, dtype=None",
                "Zeros, with the shape and dtype of a stream or array."),
    {"_host_array", host_array, METH_VARARGS, "The array that a stream would take the data as."},
    {"_restore_stream", restore_stream, METH_VARARGS, NULL},
    {0}};

int ps_py_constructors_exec(PyObject *module) {
    return PyModule_AddFunctions(module, functions);
}
