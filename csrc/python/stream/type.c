// The Stream type. Its operators and the rest of its methods are in pystream._arrays.methods.
#include "python/stream/api.h"

#include <structmember.h>

#include "python/device/device.h"
#include "python/stream/fuse.h"
#include "python/stream/watch.h"
#include "runtime/device/pool.h"

static ps_py_stream *as_stream(PyObject *self) {
    return (ps_py_stream *)self;
}

static PyObject *none_unless_failed(int result) {
    return result < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *get_shape(PyObject *self, void *Py_UNUSED(closure)) {
    return ps_py_shape_tuple(as_stream(self)->rank, as_stream(self)->shape);
}

static PyObject *get_size(PyObject *self, void *Py_UNUSED(closure)) {
    return PyLong_FromLongLong(ps_py_stream_size(as_stream(self)));
}

static PyObject *get_nbytes(PyObject *self, void *Py_UNUSED(closure)) {
    return PyLong_FromLongLong(ps_py_stream_nbytes(as_stream(self)));
}

static PyObject *get_device(PyObject *self, void *Py_UNUSED(closure)) {
    return ps_py_device_object(as_stream(self)->device);
}

static PyObject *get_freed(PyObject *self, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(!ps_py_stream_peek(as_stream(self)));
}

static PyObject *get_version(PyObject *self, void *Py_UNUSED(closure)) {
    const ps_value *value = ps_py_stream_peek(as_stream(self));
    const ps_buffer *buffer = ps_value_peek(value);
    if (!value || (buffer && (buffer->is_shared || buffer->release_owner)))
        Py_RETURN_NONE;
    return PyLong_FromUnsignedLongLong(ps_py_base_of(as_stream(self))->version);
}

static PyObject *get_is_contiguous(PyObject *self, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(ps_plane_is_contiguous(as_stream(self)->planes));
}

static PyObject *get_transpose(PyObject *self, void *Py_UNUSED(closure)) {
    return ps_py_stream_transpose(self, NULL);
}

static PyObject *get_real(PyObject *self, void *Py_UNUSED(closure)) {
    return as_stream(self)->dtype->kind == 'c' ? ps_py_stream_complex_part(as_stream(self), 0)
                                               : Py_NewRef(self);
}

static PyObject *get_imaginary(PyObject *self, void *Py_UNUSED(closure)) {
    if (as_stream(self)->dtype->kind == 'c')
        return ps_py_stream_complex_part(as_stream(self), 1);
    return PyObject_CallMethod(PyType_GetModule(Py_TYPE(self)), "zeros_like", "O", self);
}

static PyObject *stream_set(PyObject *self, PyObject *args, PyObject *kwargs) {
    PyObject *data;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O:set", (char *[]){"data", NULL}, &data))
        return NULL;
    return none_unless_failed(ps_py_stream_set(as_stream(self), data));
}

static PyObject *stream_fill(PyObject *self, PyObject *value) {
    return none_unless_failed(ps_py_stream_set(as_stream(self), value));
}

static PyObject *stream_copy(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    PyObject *copy = (PyObject *)ps_py_stream_copy(as_stream(self), PS_PY_SCOPED);
    return copy && ps_py_is_taping() ? ps_py_report("copied", "(NO)", copy, self) : copy;
}

// Also __exit__.
static PyObject *stream_free(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    ps_py_stream_free(as_stream(self));
    Py_RETURN_NONE;
}

// Also __enter__.
static PyObject *stream_live(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    return ps_py_stream_value(as_stream(self)) ? Py_NewRef(self) : NULL;
}

static PyObject *stream_reduce(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    PyObject *restore = PyObject_GetAttrString(PyType_GetModule(Py_TYPE(self)), "_restore_stream");
    if (!restore)
        return NULL;
    return Py_BuildValue("N(iN)", restore, PS_PY_STREAM_PICKLE_VERSION,
                         ps_py_stream_to_array(as_stream(self)));
}

static PyObject *stream_item(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    ps_py_stream *stream = as_stream(self);
    if (!ps_py_stream_value(stream))
        return NULL;
    if (ps_py_stream_size(stream) != 1)
        return PyErr_Format(ps_py.shape_error,
                            "only a stream of one element has a single value, unlike %R", self);
    PyObject *value = (PyObject *)ps_py_stream_to_array(stream);
    if (value)
        Py_SETREF(value, PyObject_CallMethod(value, "item", NULL));
    return value;
}

static PyObject *item_as(PyObject *self, PyTypeObject *type) {
    PyObject *value = stream_item(self, NULL);
    if (value)
        Py_SETREF(value, PyObject_CallOneArg((PyObject *)type, value));
    return value;
}

// An integer or a truth value has no gradient to cut.
static PyObject *item_as_whole(PyObject *self, PyTypeObject *type) {
    PyObject *readable = (PyObject *)ps_py_without_note(as_stream(self));
    PyObject *value = readable ? item_as(readable, type) : NULL;
    Py_XDECREF(readable);
    return value;
}

static PyObject *stream_float(PyObject *self) {
    return item_as(self, &PyFloat_Type);
}

static PyObject *stream_int(PyObject *self) {
    return item_as_whole(self, &PyLong_Type);
}

static PyObject *stream_index(PyObject *self) {
    if (as_stream(self)->rank == 0 && PyDataType_ISINTEGER(as_stream(self)->dtype))
        return stream_item(self, NULL);
    return PyErr_Format(ps_py.argument_error,
                        "only a 0-d stream of integers can stand for an integer, unlike %R", self);
}

static PyObject *stream_complex(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    return item_as(self, &PyComplex_Type);
}

static int stream_bool(PyObject *self) {
    if (ps_py_stream_peek(as_stream(self)) && ps_py_stream_size(as_stream(self)) != 1) {
        PyErr_Format(ps_py.shape_error,
                     "only a stream of one element has a truth value, unlike %R; use its any() or "
                     "all()",
                     self);
        return -1;
    }
    PyObject *truth = item_as_whole(self, &PyBool_Type);
    int result = truth ? truth == Py_True : -1;
    Py_XDECREF(truth);
    return result;
}

static PyObject *stream_overlaps(PyObject *self, PyObject *args) {
    PyObject *other;
    long long effort;
    if (!PyArg_ParseTuple(args, "OL", &other, &effort))
        return NULL;
    if (!ps_py_is_stream(other) && !PyArray_Check(other))
        return PyErr_Format(ps_py.argument_error, "expected a stream or an array, not %s",
                            Py_TYPE(other)->tp_name);
    if (!ps_py_stream_value(as_stream(self)) ||
        (ps_py_is_stream(other) && !ps_py_stream_value(as_stream(other))))
        return NULL;
    return PyBool_FromLong(ps_py_stream_overlaps(as_stream(self), other, effort));
}

// This much is in C, where references can be counted alike in every version of Python. In
// np.sum(x * y) the expression has one, and NumPy's dispatch adds three.
static PyObject *stream_array_function(PyObject *self, PyObject *args) {
    ps_py_expect_release(as_stream(self), 4);
    PyObject *method = PyObject_GetAttrString(self, "_array_function");
    PyObject *result = method ? PyObject_Call(method, args, NULL) : NULL;
    Py_XDECREF(method);
    return result;
}

static Py_ssize_t stream_length(PyObject *self) {
    if (as_stream(self)->rank > 0)
        return as_stream(self)->shape[0];
    PyErr_SetString(ps_py.argument_error, "a 0-d stream has no length and cannot be iterated");
    return -1;
}

static PyObject *stream_row(PyObject *self, Py_ssize_t index) {
    PyObject *key = PyLong_FromSsize_t(index);
    PyObject *row = key ? ps_py_stream_get_item(self, key) : NULL;
    Py_XDECREF(key);
    return row;
}

static PyObject *stream_attribute(PyObject *self, PyObject *name) {
    static const struct {
        const char *name, *remedy;
    } brook_methods[] = {{"read", "s.set(data) copies host data in"},
                         {"write", "s.numpy() copies the values out"},
                         {"domain", "slicing, as in s[begin:end], gives a view"},
                         {"assign", "s.set(other) copies another stream in"},
                         {"finish", "pystream.sync() waits for the device"},
                         {"isSync", "pystream.sync() waits for the device"},
                         {"error", "errors are raised as exceptions"},
                         {"errorLog", "errors are raised as exceptions"}};
    PyObject *found = PyObject_GenericGetAttr(self, name);
    if (found || !PyErr_ExceptionMatches(PyExc_AttributeError))
        return found;
    for (int i = 0; i < PS_COUNT_OF(brook_methods); i++)
        if (PyUnicode_CompareWithASCIIString(name, brook_methods[i].name) == 0)
            return PyErr_Format(PyExc_AttributeError, "a Stream does not have Brook+'s %U(); %s",
                                name, brook_methods[i].remedy);
    return NULL;
}

static PyObject *stream_repr(PyObject *self) {
    const ps_py_stream *stream = as_stream(self);
    PyObject *shape = get_shape(self, NULL);
    if (!shape)
        return NULL;
    const char *state = !ps_py_stream_peek(stream) ? "freed " : stream->base ? "view of " : "";
    PyObject *text = PyUnicode_FromFormat("<%sStream %R %S on '%s'>", state, shape, stream->dtype,
                                          stream->device->name);
    Py_DECREF(shape);
    return text;
}

static void stream_dealloc(PyObject *self) {
    ps_py_stream *stream = as_stream(self);
    PyTypeObject *type = Py_TYPE(self);
    ps_py_forget_view(self);
    ps_py_stream_leave_scope(stream); // Before a callback can close the scope.
    if (stream->weak_references)
        PyObject_ClearWeakRefs(self);
    ps_py_stream_free(stream);
    Py_XDECREF(stream->dtype);
    type->tp_free(self);
    Py_DECREF(type);
}

static PyObject *get_cuda_interface(PyObject *self, void *Py_UNUSED(closure)) {
    return ps_py_call("pystream._runtime.interop", "cuda_array_interface", self, NULL);
}

static PyGetSetDef attributes[] = {
    {"shape", get_shape, NULL, "The extent of each axis.", NULL},
    {"size", get_size, NULL, "The number of elements.", NULL},
    {"nbytes", get_nbytes, NULL, "Bytes on the device, where structures have no padding.", NULL},
    {"device", get_device, NULL, "The Device whose memory holds it.", NULL},
    {"freed", get_freed, NULL, "Whether it, or the stream that it views, has been freed.", NULL},
    {"_version", get_version, NULL, "It changes with the values. None if that cannot be told.",
     NULL},
    {"_is_contiguous", get_is_contiguous, NULL, "Whether it is in C order, with no gaps.", NULL},
    {"T", get_transpose, NULL, "A view with the axes reversed.", NULL},
    {"real", get_real, NULL, "A view of the real parts; the stream, unless it is complex.", NULL},
    {"__cuda_array_interface__", get_cuda_interface, NULL, "Of a stream on a cuda device.", NULL},
    {"imag", get_imaginary, NULL, "A view of the imaginary parts; zeros, unless complex.", NULL},
    {0}};

static PyMemberDef members[] = {
    {"dtype", T_OBJECT_EX, offsetof(ps_py_stream, dtype), READONLY, "The elements' NumPy dtype."},
    {"ndim", T_INT, offsetof(ps_py_stream, rank), READONLY, "The number of axes."},
    {"__weaklistoffset__", T_PYSSIZET, offsetof(ps_py_stream, weak_references), READONLY, NULL},
    {0}};

static PyMethodDef methods[] = {
    {"numpy", PS_PY_METHOD(ps_py_stream_numpy), METH_VARARGS | METH_KEYWORDS,
     "numpy($self, /, out=None)\n--\n\nCopy the values to a new array, or into `out`."},
    {"set", PS_PY_METHOD(stream_set), METH_VARARGS | METH_KEYWORDS,
     "set($self, /, data)\n--\n\nCopy in a stream or array-like, which is broadcast and cast."},
    {"fill", stream_fill, METH_O, "fill($self, value, /)\n--\n\nSet every element to `value`."},
    {"copy", stream_copy, METH_NOARGS, "copy($self, /)\n--\n\nA new stream with the same values."},
    {"transpose", ps_py_stream_transpose, METH_VARARGS,
     "transpose($self, /, *axes)\n--\n\nA view with the axes in this order, or reversed."},
    {"item", stream_item, METH_NOARGS,
     "item($self, /)\n--\n\nThe only element, as a Python value."},
    {"free", stream_free, METH_NOARGS,
     "free($self, /)\n--\n\nRelease the memory now. Later use of it or its views raises "
     "FreedError."},
    {"_live", stream_live, METH_NOARGS, "The stream itself, unless that raises FreedError."},
    {"_reshape_view", ps_py_stream_reshape, METH_VARARGS, "A reshape that never copies."},
    {"_broadcast", ps_py_stream_broadcast, METH_O, "A view, which is read-only if it repeats."},
    {"_reinterpret", ps_py_stream_reinterpret, METH_O, "A view of the bytes as another dtype."},
    {"_overlaps", stream_overlaps, METH_VARARGS, NULL},
    {"__array__", PS_PY_METHOD(ps_py_stream_as_array), METH_VARARGS | METH_KEYWORDS, NULL},
    {"__array_function__", stream_array_function, METH_VARARGS, NULL},
    {"__complex__", stream_complex, METH_NOARGS, NULL},
    {"__copy__", stream_copy, METH_NOARGS, NULL},
    {"__deepcopy__", stream_copy, METH_O, NULL},
    {"__reduce__", stream_reduce, METH_NOARGS, NULL},
    {"__enter__", stream_live, METH_NOARGS, NULL},
    {"__exit__", stream_free, METH_VARARGS, NULL},
    {0}};

static PyType_Slot slots[] = {
    {Py_tp_doc,
     "An array on a device, with NumPy's operators and subscripts.\n\n"
     "`stream`, `zeros` and the like make one, and `numpy()` copies it back. It is freed when\n"
     "nothing refers to it."},
    {Py_tp_dealloc, (void *)stream_dealloc},
    {Py_tp_repr, (void *)stream_repr},
    {Py_tp_getattro, (void *)stream_attribute},
    {Py_tp_getset, attributes},
    {Py_tp_members, members},
    {Py_tp_methods, methods},
    {Py_mp_length, (void *)stream_length},
    {Py_mp_subscript, (void *)ps_py_stream_get_item},
    {Py_mp_ass_subscript, (void *)ps_py_stream_set_item},
    {Py_sq_length, (void *)stream_length},
    {Py_sq_item, (void *)stream_row},
    {Py_nb_float, (void *)stream_float},
    {Py_nb_int, (void *)stream_int},
    {Py_nb_index, (void *)stream_index},
    {Py_nb_bool, (void *)stream_bool},
    {0, NULL}};

// It is not immutable, since pystream._arrays adds to it.
static PyType_Spec spec = {.name = "pystream.Stream",
                           .basicsize = sizeof(ps_py_stream),
                           .itemsize = sizeof(ps_plane),
                           .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                           .slots = slots};

int ps_py_stream_type_exec(PyObject *module) {
    return ps_py_add_type(module, &spec, &ps_py.stream_type);
}
