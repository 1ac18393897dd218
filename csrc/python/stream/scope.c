// Scopes, which free the streams made inside them.
#include "python/stream/api.h"

#include "python/base/with_blocks.h"

typedef enum { SCOPE_NEW, SCOPE_OPEN, SCOPE_CLOSED } scope_phase;

typedef struct ps_py_scope {
    PyObject ob_base;
    scope_phase phase;
    struct ps_py_scope *outer; // When it was entered: a reference, or NULL.
    ps_py_stream *streams;
} ps_py_scope;

static ps_with_blocks blocks;

// The scope that now encloses `inner`, or with NULL the running code. The reference is borrowed.
static int find_scope(ps_py_scope *inner, ps_py_scope **out) {
    PyObject *found = NULL;
    int result = ps_with_find(&blocks, (PyObject *)inner, &found);
    *out = (ps_py_scope *)found;
    return result;
}

void ps_py_stream_leave_scope(ps_py_stream *stream) {
    if (!stream->scope)
        return;
    ps_py_stream *previous = stream->previous_in_scope, *next = stream->next_in_scope;
    *(previous ? &previous->next_in_scope : &stream->scope->streams) = next;
    if (next)
        next->previous_in_scope = previous;
    stream->scope = NULL;
}

static void move_to_scope(ps_py_stream *stream, ps_py_scope *scope) {
    ps_py_stream_leave_scope(stream);
    if (!scope)
        return;
    stream->scope = scope;
    stream->previous_in_scope = NULL;
    stream->next_in_scope = scope->streams;
    if (scope->streams)
        scope->streams->previous_in_scope = stream;
    scope->streams = stream;
}

int ps_py_stream_enter_scope(ps_py_stream *stream) {
    ps_py_scope *scope;
    if (find_scope(NULL, &scope) < 0)
        return -1;
    move_to_scope(stream, scope);
    return 0;
}

static PyObject *scope_enter(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    ps_py_scope *scope = (ps_py_scope *)self, *outer;
    if (scope->phase != SCOPE_NEW)
        return PyErr_Format(ps_py.argument_error,
                            "a scope can be entered only once; call pystream.scope() again");
    if (find_scope(NULL, &outer) < 0)
        return NULL;
    Py_XINCREF((PyObject *)outer);
    scope->outer = outer;
    scope->phase = SCOPE_CLOSED; // Unless it becomes current.
    if (ps_with_enter(&blocks, self) < 0)
        return NULL;
    scope->phase = SCOPE_OPEN;
    return Py_NewRef(self);
}

static PyObject *scope_exit(PyObject *self, PyObject *Py_UNUSED(arguments)) {
    ps_py_scope *scope = (ps_py_scope *)self;
    scope->phase = SCOPE_CLOSED;
    int result = ps_with_exit(&blocks, self);
    while (scope->streams)
        ps_py_stream_free(scope->streams);
    return result < 0 ? NULL : Py_NewRef(Py_None);
}

// Whether `scope` is `inner` or encloses it, or -1. A generator may have been resumed in other
// scopes than the one in which it began.
static int encloses(const ps_py_scope *scope, ps_py_scope *inner) {
    for (const ps_py_scope *each = inner; each; each = each->outer)
        if (each == scope)
            return true;
    while (inner && inner != scope)
        if (find_scope(inner, &inner) < 0)
            return -1;
    return inner != NULL;
}

// The running code may be outside `scope`, as another thread is.
static int find_outer(ps_py_scope *scope, ps_py_scope **out) {
    ps_py_scope *each = NULL;
    do {
        if (find_scope(each, &each) < 0)
            return -1;
    } while (each && each != scope);
    if (each)
        return find_scope(scope, out);
    *out = scope->outer;
    while (*out && (*out)->phase != SCOPE_OPEN)
        *out = (*out)->outer;
    return 0;
}

static int hand_outwards(ps_py_scope *scope, ps_py_stream *stream) {
    ps_py_scope *outer = NULL;
    int is_inside = encloses(scope, stream->scope);
    if (is_inside < 0 || (is_inside && find_outer(scope, &outer) < 0))
        return -1;
    if (is_inside)
        move_to_scope(stream, outer);
    return 0;
}

static PyObject *scope_keep(PyObject *self, PyObject *object) {
    if (!ps_py_is_stream(object))
        return PyErr_Format(ps_py.argument_error, "keep() takes a Stream, not %s",
                            Py_TYPE(object)->tp_name);
    ps_py_stream *stream = (ps_py_stream *)object;
    if (!ps_py_stream_value(stream))
        return NULL;
    if (hand_outwards((ps_py_scope *)self, stream) < 0 ||
        (stream->base && hand_outwards((ps_py_scope *)self, stream->base) < 0))
        return NULL;
    return Py_NewRef(object);
}

// A scope that was never left frees nothing.
static void scope_dealloc(PyObject *self) {
    ps_py_scope *scope = (ps_py_scope *)self;
    PyTypeObject *type = Py_TYPE(self);
    while (scope->streams)
        ps_py_stream_leave_scope(scope->streams);
    Py_XDECREF((PyObject *)scope->outer);
    type->tp_free(self);
    Py_DECREF(type);
}

static PyMethodDef scope_methods[] = {
    {"keep", scope_keep, METH_O,
     "keep($self, stream, /)\n--\n\n"
     "Hand the stream, and a view's base, to the enclosing scope. Returns the stream."},
    {"__enter__", scope_enter, METH_NOARGS, NULL},
    {"__exit__", scope_exit, METH_VARARGS, NULL},
    {0}};

static PyType_Slot scope_slots[] = {
    {Py_tp_doc, "A `with` block that frees its streams. `scope()` makes one."},
    {Py_tp_dealloc, (void *)scope_dealloc},
    {Py_tp_methods, scope_methods},
    {0, NULL}};

static PyType_Spec scope_spec = {.name = "pystream.Scope",
                                 .basicsize = sizeof(ps_py_scope),
                                 .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE |
                                          Py_TPFLAGS_DISALLOW_INSTANTIATION,
                                 .slots = scope_slots};

static PyObject *new_scope(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    return PyType_GenericAlloc(ps_py.scope_type, 0);
}

static PyMethodDef functions[] = {
    {"scope", new_scope, METH_NOARGS,
     "scope($module, /)\n--\n\n"
     "A context manager that frees the streams which this thread or task makes inside it.\n\n"
     "    with ps.scope() as scope:\n"
     "        result = scope.keep(2 * s + 1)"},
    {0}};

int ps_py_scopes_exec(PyObject *module) {
    if (ps_with_blocks_init(&blocks, "pystream.scope") < 0 ||
        ps_py_add_type(module, &scope_spec, &ps_py.scope_type) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
