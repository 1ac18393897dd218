// The hooks of pystream._gradients, and what it needs to know of streams' memory.
#include "python/stream/watch.h"

#include "python/stream/api.h"
#include "runtime/device/pool.h"
#include "runtime/shape/footprint.h"

enum { OVERLAP_EFFORT = 1 << 12 };

bool ps_py_has_open_tape;
static _Thread_local int unwatched_depth;
static PyObject *hooks; // The module, which is known before any note or tape.

bool ps_py_is_watched(void) {
    return unwatched_depth == 0;
}

PyObject *ps_py_report(const char *hook, const char *format, ...) {
    va_list values;
    va_start(values, format);
    PyObject *arguments = Py_VaBuildValue(format, values);
    va_end(values);
    PyObject *function = arguments ? PyObject_GetAttrString(hooks, hook) : NULL;
    PyObject *answer = function ? PyObject_Call(function, arguments, NULL) : NULL;
    Py_XDECREF(function);
    Py_XDECREF(arguments);
    return answer;
}

int ps_py_report_stream(const char *hook, ps_py_stream *stream) {
    PyObject *answer = ps_py_report(hook, "(O)", stream);
    Py_XDECREF(answer);
    return answer ? 0 : -1;
}

int ps_py_offer_assignment(ps_py_stream *to, PyObject *data) {
    if (!(ps_py_has_open_tape || ps_py_note_of(to)) || !ps_py_is_watched())
        return 0;
    PyObject *answer = ps_py_report("assign", "(OO)", to, data);
    int is_done = answer ? answer != Py_NotImplemented : -1;
    Py_XDECREF(answer);
    return is_done;
}

bool ps_py_stands_for_float(PyObject *value) {
    return hooks &&
           (PyObject *)Py_TYPE(value) == PyDict_GetItemString(PyModule_GetDict(hooks), "Number");
}

bool ps_py_stands_for_integer(PyObject *value) {
    const ps_py_stream *stream = (ps_py_stream *)value;
    if (!ps_py_is_stream(value) || !ps_py_note_of(stream) || !PyDataType_ISINTEGER(stream->dtype))
        return false;
    PyObject *is_number = PyObject_GetAttrString(ps_py_note_of(stream), "is_number");
    Py_XDECREF(is_number);
    return is_number == Py_True && stream->rank == 0;
}

static PyObject *watch(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *home;
    int has_open_tape;
    if (!PyArg_ParseTuple(args, "O!p", &PyModule_Type, &home, &has_open_tape))
        return NULL;
    Py_XSETREF(hooks, Py_NewRef(home));
    ps_py_has_open_tape = has_open_tape;
    Py_RETURN_NONE;
}

static PyObject *is_taping(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return PyBool_FromLong(ps_py_is_taping());
}

static PyObject *unwatched(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count,
                           PyObject *keyword_names) {
    if (count < 1)
        return PyErr_Format(PyExc_TypeError, "expected a function to call");
    unwatched_depth++;
    PyObject *result = PyObject_Vectorcall(args[0], args + 1, (size_t)count - 1, keyword_names);
    unwatched_depth--;
    return result;
}

static ps_py_stream *as_stream(PyObject *object) {
    if (ps_py_is_stream(object))
        return (ps_py_stream *)object;
    PyErr_Format(PyExc_TypeError, "expected a stream, got %s", Py_TYPE(object)->tp_name);
    return NULL;
}

static ps_py_stream *base_of(ps_py_stream *stream) {
    return stream->base ? stream->base : stream;
}

static PyObject *get_note(PyObject *Py_UNUSED(module), PyObject *object) {
    PyObject *note = ps_py_is_stream(object) ? ps_py_note_of((ps_py_stream *)object) : NULL;
    return Py_NewRef(note ? note : Py_None);
}

static PyObject *set_note(PyObject *Py_UNUSED(module), PyObject *args) {
    ps_py_stream *stream;
    PyObject *note;
    if (!PyArg_ParseTuple(args, "O!O", ps_py.stream_type, &stream, &note))
        return NULL;
    if (note == Py_None)
        Py_CLEAR(stream->note);
    else if (!stream->note)
        stream->note = Py_NewRef(note);
    return Py_NewRef(stream->note ? stream->note : Py_None);
}

static PyObject *get_base(PyObject *Py_UNUSED(module), PyObject *object) {
    ps_py_stream *stream = as_stream(object);
    return stream && ps_py_stream_value(stream) ? Py_NewRef(base_of(stream)) : NULL;
}

static PyObject *unscoped(PyObject *Py_UNUSED(module), PyObject *object) {
    if (!as_stream(object))
        return NULL;
    ps_py_stream_leave_scope((ps_py_stream *)object);
    return Py_NewRef(object);
}

// The elements of `model`, with no memory and in no scope.
static ps_py_stream *copy_layout(const ps_py_stream *model) {
    int count = ps_py_plane_count(model);
    ps_py_stream *stream = PyObject_NewVar(ps_py_stream, ps_py.stream_type, count);
    if (!stream)
        return NULL;
    memset((char *)stream + sizeof(PyVarObject), 0, sizeof(*stream) - sizeof(PyVarObject));
    stream->dtype = (PyArray_Descr *)Py_NewRef((PyObject *)model->dtype);
    stream->device = model->device;
    stream->rank = model->rank;
    memcpy(stream->shape, model->shape, sizeof stream->shape);
    memcpy(stream->planes, model->planes, (size_t)count * sizeof(ps_plane));
    return stream;
}

static PyObject *describe_layout(PyObject *Py_UNUSED(module), PyObject *object) {
    ps_py_stream *stream = as_stream(object);
    ps_py_stream *layout = stream ? copy_layout(stream) : NULL;
    if (!layout)
        return NULL;
    layout->is_freed = true;
    ps_byte_range all = ps_plane_range(stream->planes);
    bool is_contiguous = true, repeats = false;
    for (const ps_plane *plane = stream->planes; plane < stream->planes + ps_py_plane_count(stream);
         plane++) {
        ps_byte_range range = ps_plane_range(plane);
        all.begin = range.begin < all.begin ? range.begin : all.begin;
        all.end = range.end > all.end ? range.end : all.end;
        if (ps_plane_is_contiguous(plane))
            continue;
        ps_footprint elements;
        ps_footprint_of_plane(plane, &elements);
        is_contiguous = false;
        repeats |= ps_footprint_overlaps_itself(&elements, OVERLAP_EFFORT);
    }
    return Py_BuildValue("(NLLNN)", layout, (long long)all.begin, (long long)all.end,
                         PyBool_FromLong(is_contiguous), PyBool_FromLong(repeats));
}

static PyObject *describe_planes(PyObject *Py_UNUSED(module), PyObject *object) {
    const ps_py_stream *stream = as_stream(object);
    PyObject *rows = stream ? PyList_New(0) : NULL;
    for (int i = 0; rows && i < ps_py_plane_count(stream); i++) {
        const ps_plane *plane = &stream->planes[i];
        ps_byte_range range = ps_plane_range(plane);
        ps_py_append(&rows, Py_BuildValue("(iLLN)", (int)plane->scalar, (long long)range.begin,
                                          (long long)range.end,
                                          ps_py_shape_tuple(stream->rank, plane->strides)));
    }
    return rows;
}

ps_py_stream *ps_py_without_note(ps_py_stream *stream) {
    if (!ps_py_note_of(stream) || !ps_py_stream_peek(stream))
        return (ps_py_stream *)Py_NewRef(stream);
    ps_py_stream *twin = copy_layout(stream);
    if (twin)
        twin->value = ps_value_hold(base_of(stream)->value);
    return twin;
}

static PyObject *without_note(PyObject *Py_UNUSED(module), PyObject *object) {
    return as_stream(object) ? (PyObject *)ps_py_without_note((ps_py_stream *)object) : NULL;
}

static PyObject *lay_over(PyObject *Py_UNUSED(module), PyObject *args) {
    ps_py_stream *layout, *memory;
    long long shift = 0;
    if (!PyArg_ParseTuple(args, "O!O!|L", ps_py.stream_type, &layout, ps_py.stream_type, &memory,
                          &shift))
        return NULL;
    ps_py_stream *stream = copy_layout(layout);
    ps_value *value = stream ? ps_py_stream_value(memory) : NULL;
    if (!value) {
        Py_XDECREF(stream);
        return NULL;
    }
    stream->value = ps_value_hold(value);
    for (int i = 0; i < ps_py_plane_count(stream); i++)
        stream->planes[i].offset += shift;
    return (PyObject *)stream;
}

static PyObject *swap_memory(PyObject *Py_UNUSED(module), PyObject *args) {
    ps_py_stream *a, *b;
    if (!PyArg_ParseTuple(args, "O!O!", ps_py.stream_type, &a, ps_py.stream_type, &b) ||
        !ps_py_stream_value(a) || !ps_py_stream_value(b))
        return NULL;
    ps_value *value = base_of(a)->value;
    base_of(a)->value = base_of(b)->value;
    base_of(b)->value = value;
    Py_RETURN_NONE;
}

static PyObject *is_shared(PyObject *Py_UNUSED(module), PyObject *object) {
    ps_py_stream *stream = as_stream(object);
    if (!stream)
        return NULL;
    const ps_buffer *buffer = ps_value_peek(ps_py_stream_peek(stream));
    return PyBool_FromLong(buffer && buffer->is_shared);
}

static PyMethodDef functions[] = {
    {"_watch", watch, METH_VARARGS, "Names the module of hooks, and says if any tape is open."},
    {"_is_taping", is_taping, METH_NOARGS, "Whether calls in this thread are offered to a tape."},
    {"_unwatched", PS_PY_METHOD(unwatched), METH_FASTCALL | METH_KEYWORDS,
     "Calls its first argument with the rest, and reports none of its calls or copies."},
    {"_note", get_note, METH_O, "A stream's note, or None."},
    {"_set_note", set_note, METH_VARARGS,
     "Gives a stream a note unless it has its own, and returns that. None takes it away."},
    {"_without_note", without_note, METH_O, "The same elements, which can always be read."},
    {"_base", get_base, METH_O, "The stream that owns the memory."},
    {"_unscoped", unscoped, METH_O, "The stream, taken out of its scope."},
    {"_layout", describe_layout, METH_O,
     "A freed twin; its first byte and its end; whether it is contiguous, and overlaps itself."},
    {"_planes", describe_planes, METH_O, "(scalar, first byte, end, strides) for each plane."},
    {"_over", lay_over, METH_VARARGS,
     "A stream with the layout of one, which holds the memory of another, some bytes along."},
    {"_swap_memory", swap_memory, METH_VARARGS, "For two streams whose bases have one layout."},
    {"_is_shared", is_shared, METH_O, "Whether another library can reach a stream's memory."},
    {0}};

int ps_py_watch_exec(PyObject *module) {
    return PyModule_AddFunctions(module, functions);
}
