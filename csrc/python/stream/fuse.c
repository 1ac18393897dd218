// Calls a function while the runtime holds its launches back.
#include "python/stream/fuse.h"

#include "runtime/graph/graph.h"
#include "runtime/launch/stencils.h"

void ps_py_expect_release(ps_py_stream *stream, Py_ssize_t references) {
    ps_value *value = ps_py_stream_peek(stream);
    if (value && Py_REFCNT(stream) <= references && (!stream->base || Py_REFCNT(stream->base) == 1))
        ps_value_expect_release(value);
}

// Makes an earlier exception the context of the one that is set. Takes over the references.
static void chain_to(PyObject *type, PyObject *value, PyObject *traceback) {
    PyObject *new_type, *new_value, *new_traceback;
    PyErr_Fetch(&new_type, &new_value, &new_traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    PyErr_NormalizeException(&new_type, &new_value, &new_traceback);
    if (traceback)
        PyException_SetTraceback(value, traceback);
    if (new_value != value)
        PyException_SetContext(new_value, Py_NewRef(value));
    Py_DECREF(type);
    Py_DECREF(value);
    Py_XDECREF(traceback);
    PyErr_Restore(new_type, new_value, new_traceback);
}

// The calls before an exception take effect, as they would have unfused.
static PyObject *end_after_exception(void) {
    PyObject *type, *value, *traceback;
    bool is_interrupted = PyErr_ExceptionMatches(PyExc_KeyboardInterrupt);
    PyErr_Fetch(&type, &value, &traceback);
    ps_error err;
    if (is_interrupted)
        ps_graph_end_without_flush();
    if (is_interrupted || ps_py_check(ps_graph_end(&err), &err) == 0)
        PyErr_Restore(type, value, traceback);
    else
        chain_to(type, value, traceback);
    return NULL;
}

static PyObject *call_fused(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count,
                            PyObject *keyword_names) {
    if (count < 1)
        return PyErr_Format(PyExc_TypeError, "expected a function to call");
    ps_graph_begin();
    PyObject *result = PyObject_Vectorcall(args[0], args + 1, (size_t)count - 1, keyword_names);
    if (!result)
        return end_after_exception();
    ps_error err;
    if (ps_py_check(ps_graph_end(&err), &err) < 0)
        Py_CLEAR(result);
    return result;
}

// This runs in the middle of a flush, so it makes only objects that cannot start a collection.
static void add_note(void *notes, ps_note_kind kind, int count, const char *text) {
    static const char *const kinds[] = {"launch", "detail", "dropped", "remark", "flush"};
    PyObject *line = PyUnicode_FromFormat("%s %d %s", kinds[kind], count, text);
    if (!line || PyList_Append(notes, line) < 0)
        PyErr_Clear();
    Py_XDECREF(line);
}

static PyObject *observe_fused(PyObject *module, PyObject *const *args, Py_ssize_t count,
                               PyObject *keyword_names) {
    ps_error err;
    if (ps_py_check(ps_graph_flush("explain() begins", &err), &err) < 0)
        return NULL;
    PyObject *notes = PyList_New(0);
    if (!notes)
        return NULL;
    ps_graph_observer observer = {add_note, notes};
    const ps_graph_observer *outer = ps_graph_observe(&observer);
    PyObject *result = call_fused(module, args, count, keyword_names);
    // Inside another fused function, the end of this one has not flushed.
    if (!result || ps_py_check(ps_graph_flush("the function ends", &err), &err) < 0)
        Py_CLEAR(notes);
    ps_graph_observe(outer);
    Py_XDECREF(result);
    return notes;
}

static PyObject *flush_fused(PyObject *Py_UNUSED(module), PyObject *cause) {
    const char *text = PyUnicode_AsUTF8(cause);
    ps_error err;
    if (!text || ps_py_check(ps_graph_flush(text, &err), &err) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *tile_every_loop(PyObject *Py_UNUSED(module), PyObject *on) {
    ps_tiles_every_loop = on == Py_True;
    Py_RETURN_NONE;
}

static PyObject *expect_release(PyObject *Py_UNUSED(module), PyObject *object) {
    // The wrapper's parameter; before 3.14 our argument; before 3.11 the stack of its caller too.
    enum { REFERENCES = 1 + (PY_VERSION_HEX < 0x030E0000) + (PY_VERSION_HEX < 0x030B0000) };
    if (ps_py_is_stream(object))
        ps_py_expect_release((ps_py_stream *)object, REFERENCES);
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"_call_fused", PS_PY_METHOD(call_fused), METH_FASTCALL | METH_KEYWORDS,
     "Calls its first argument with the rest, and merges the launches that it makes."},
    {"_observe_fused", PS_PY_METHOD(observe_fused), METH_FASTCALL | METH_KEYWORDS,
     "The same, but returns a line, 'kind count text', for each thing that fusion did."},
    {"_flush_fused", flush_fused, METH_O, "Queues every held launch, for the cause given."},
    {"_tile_every_loop", tile_every_loop, METH_O,
     "For tests: whether loops are tiled in time even where that does not pay."},
    {"_expect_release", expect_release, METH_O,
     "For a function that reduces its argument to a host value, to call on that parameter first. "
     "If it is a temporary of a fused function, it then need not be stored."},
    {0},
};

int ps_py_fusion_exec(PyObject *module) {
    return PyModule_AddFunctions(module, functions);
}
