// The module's functions that make streams.
#include "python/stream/api.h"

#include "python/device/device.h"

// What a new stream is to be.
typedef struct {
    ps_device *device;
    PyArray_Descr *dtype; // A reference; NULL if the data decides.
    int rank;
    int64_t shape[PS_MAX_RANK];
} blueprint;

// A stream made from another stays on its device, unless the call names one.
static int parse_placement(blueprint *wanted, PyObject *dtype, PyObject *device, PyObject *model) {
    bool follows_model = device == Py_None && model && ps_py_is_stream(model);
    wanted->device = follows_model ? ((ps_py_stream *)model)->device : ps_py_find_device(device);
    wanted->dtype = wanted->device && dtype != Py_None ? ps_py_parse_dtype(dtype) : NULL;
    return wanted->device && (wanted->dtype || dtype == Py_None) ? 0 : -1;
}

static ps_py_stream *build(const blueprint *wanted, PyArray_Descr *default_dtype) {
    return ps_py_stream_new(wanted->device, wanted->rank, wanted->shape,
                            wanted->dtype ? wanted->dtype : default_dtype, PS_PY_SCOPED);
}

static ps_py_stream *copy_data(const blueprint *wanted, PyObject *data) {
    if (ps_py_is_stream(data)) {
        ps_py_stream *source = (ps_py_stream *)data;
        return ps_py_stream_convert(source, wanted->device,
                                    wanted->dtype ? wanted->dtype : source->dtype, PS_PY_SCOPED);
    }
    PyArrayObject *array = ps_py_host_array(data, wanted->dtype);
    ps_py_stream *stream =
        array ? ps_py_stream_from_array(wanted->device, array, NULL, PS_PY_SCOPED) : NULL;
    Py_XDECREF(array);
    return stream;
}

static ps_py_stream *allocate_shape(const blueprint *placement, PyObject *shape) {
    blueprint wanted = *placement;
    if ((wanted.rank = ps_py_parse_shape(shape, wanted.shape)) < 0)
        return NULL;
    PyArray_Descr *float32 = PyArray_DescrFromType(NPY_FLOAT32);
    ps_py_stream *stream = build(&wanted, float32);
    Py_DECREF(float32);
    return stream;
}

static ps_py_stream *allocate_like(const blueprint *placement, PyObject *model) {
    blueprint wanted = *placement;
    if (ps_py_is_stream(model)) {
        const ps_py_stream *source = (ps_py_stream *)model;
        wanted.rank = source->rank;
        memcpy(wanted.shape, source->shape, sizeof(wanted.shape));
        return ps_py_stream_value(source) ? build(&wanted, source->dtype) : NULL;
    }
    PyArrayObject *array = ps_py_host_array(model, NULL);
    if (!array)
        return NULL;
    wanted.rank = ps_py_array_shape(array, wanted.shape);
    ps_py_stream *stream = wanted.rank < 0 ? NULL : build(&wanted, PyArray_DESCR(array));
    Py_DECREF(array);
    return stream;
}

// Functions of the form f(subject, dtype=None, *, device=None).
typedef struct {
    const char *format;
    char *subject_name;
    ps_py_stream *(*make)(const blueprint *wanted, PyObject *subject);
    bool clears;
} constructor;

static PyObject *construct(constructor how, PyObject *args, PyObject *kwargs) {
    PyObject *subject, *dtype = Py_None, *device = Py_None;
    char *names[] = {how.subject_name, "dtype", "device", NULL};
    blueprint wanted = {0};
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, how.format, names, &subject, &dtype, &device) ||
        parse_placement(&wanted, dtype, device, subject) < 0)
        return NULL;
    ps_py_stream *stream = how.make(&wanted, subject);
    Py_XDECREF(wanted.dtype);
    if (stream && how.clears && ps_py_stream_clear(stream) < 0)
        Py_CLEAR(stream);
    return (PyObject *)stream;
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

static PyObject *new_full(PyObject *Py_UNUSED(module), PyObject *args, PyObject *kwargs) {
    PyObject *shape, *value, *dtype = Py_None, *device = Py_None;
    char *names[] = {"shape", "value", "dtype", "device", NULL};
    blueprint wanted = {0};
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "OO|O$O:full", names, &shape, &value, &dtype,
                                     &device) ||
        parse_placement(&wanted, dtype, device, value) < 0 ||
        (!wanted.dtype && !(wanted.dtype = dtype_of_value(value))))
        return NULL;
    ps_py_stream *stream = allocate_shape(&wanted, shape);
    Py_DECREF(wanted.dtype);
    if (stream && ps_py_stream_set(stream, value) < 0)
        Py_CLEAR(stream);
    return (PyObject *)stream;
}

static PyObject *restore_stream(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *version = PyTuple_GET_SIZE(args) > 0 ? PyTuple_GET_ITEM(args, 0) : Py_None;
    if (!PyLong_Check(version) ||
        PyNumber_AsSsize_t(version, NULL) != PS_PY_STREAM_PICKLE_VERSION ||
        PyTuple_GET_SIZE(args) != 2)
        return PyErr_Format(ps_py.argument_error,
                            "this stream was pickled in format %.50R, but this pystream reads "
                            "format %d; upgrade it",
                            version, PS_PY_STREAM_PICKLE_VERSION);
    blueprint wanted = {.device = ps_py_current_device()};
    return wanted.device ? (PyObject *)copy_data(&wanted, PyTuple_GET_ITEM(args, 1)) : NULL;
}

#define CONSTRUCTOR(name, function, parameters, doc)                                               \
    {                                                                                              \
        name, PS_PY_METHOD(function), METH_VARARGS | METH_KEYWORDS,                                \
            name "($module, /, " parameters ", *, device=None)\n--\n\n" doc                        \
    }

static PyMethodDef functions[] = {
    CONSTRUCTOR("stream", new_stream, "data, dtype=None", "Copy an array-like to a device."),
    CONSTRUCTOR("empty", new_empty, "shape, dtype='float32'", "A stream of undefined values."),
    CONSTRUCTOR("zeros", new_zeros, "shape, dtype='float32'", "A stream of zeros."),
    CONSTRUCTOR("full", new_full, "shape, value, dtype=None",
                "A stream filled with `value`, by default of the dtype that NumPy gives it."),
    CONSTRUCTOR("empty_like", new_empty_like, "a, dtype=None",
                "Undefined values, with the shape and dtype of a stream or array."),
    CONSTRUCTOR("zeros_like", new_zeros_like, "a, dtype=None",
                "Zeros, with the shape and dtype of a stream or array."),
    CONSTRUCTOR("iter", ps_py_new_iterator_stream, "shape, lo, hi",
                "Brook's iterator stream: float32 values in equal steps from `lo`, up to but not "
                "including `hi`.\n\nOver several axes each element is a vector, whose first "
                "component runs along the last axis."),
    {"_restore_stream", restore_stream, METH_VARARGS, NULL},
    {0}};

int ps_py_constructors_exec(PyObject *module) {
    return PyModule_AddFunctions(module, functions);
}
