#include "python/scope.h"

typedef enum { SCOPE_NEW, SCOPE_OPEN, SCOPE_CLOSED } scope_phase;

typedef struct ps_py_scope {
    PyObject ob_base;
    scope_phase phase;
    struct ps_py_scope *outer; // A reference, or NULL.
    const void *context;       // Of the thread or task that entered it; only ever compared.
    ps_py_stream *streams;
} ps_py_scope;

// A new task or thread may start with a copy of its parent's variables, but never in its context.
static const void *running_context(void) {
    return PyThreadState_Get()->context;
}

// Generators can close scopes out of order.
static ps_py_scope *first_open(ps_py_scope *scope) {
    while (scope && scope->phase != SCOPE_OPEN)
        scope = scope->outer;
    return scope;
}

// The reference is borrowed from the context variable.
static int get_current(ps_py_scope **out) {
    PyObject *value;
    if (PyContextVar_Get(ps_py.scope_variable, NULL, &value) < 0)
        return -1;
    ps_py_scope *scope = value == Py_None ? NULL : first_open((ps_py_scope *)value);
    *out = scope && scope->context == running_context() ? scope : NULL;
    Py_DECREF(value);
    return 0;
}

static int set_current(ps_py_scope *scope) {
    PyObject *token = PyContextVar_Set(ps_py.scope_variable, scope ? (PyObject *)scope : Py_None);
    Py_XDECREF(token);
    return token ? 0 : -1;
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
    if (get_current(&scope) < 0)
        return -1;
    move_to_scope(stream, scope);
    return 0;
}

static PyObject *scope_enter(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    ps_py_scope *scope = (ps_py_scope *)self, *outer;
    if (scope->phase != SCOPE_NEW)
        return PyErr_Format(ps_py.argument_error,
                            "a scope can be entered only once; call pystream.scope() again");
    if (get_current(&outer) < 0)
        return NULL;
    Py_XINCREF((PyObject *)outer);
    scope->outer = outer;
    scope->phase = SCOPE_CLOSED; // Unless it becomes current.
    if (set_current(scope) < 0)
        return NULL;
    scope->phase = SCOPE_OPEN;
    scope->context = running_context();
    return Py_NewRef(self);
}

static PyObject *scope_exit(PyObject *self, PyObject *Py_UNUSED(arguments)) {
    ps_py_scope *scope = (ps_py_scope *)self, *current;
    scope->phase = SCOPE_CLOSED;
    while (scope->streams)
        ps_py_stream_free(scope->streams);
    if (get_current(&current) < 0 || set_current(current) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static void hand_outwards(ps_py_scope *scope, ps_py_stream *stream) {
    const ps_py_scope *holder = stream->scope;
    while (holder && holder != scope)
        holder = holder->outer;
    if (holder)
        move_to_scope(stream, first_open(scope->outer));
}

static PyObject *scope_keep(PyObject *self, PyObject *object) {
    if (!ps_py_is_stream(object))
        return PyErr_Format(ps_py.argument_error, "keep() takes a Stream, not %s",
                            Py_TYPE(object)->tp_name);
    ps_py_stream *stream = (ps_py_stream *)object;
    if (!ps_py_stream_buffer(stream))
        return NULL;
    hand_outwards((ps_py_scope *)self, stream);
    if (stream->base)
        hand_outwards((ps_py_scope *)self, stream->base);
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

static PyType_Slot scope_slots[] = {{Py_tp_doc, "What pystream.scope() returns."},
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
     "A context manager that frees the streams which this thread or task makes inside it."},
    {0}};

int ps_py_scopes_exec(PyObject *module) {
    if (!(ps_py.scope_variable = PyContextVar_New("pystream.scope", Py_None)) ||
        ps_py_add_type(module, &scope_spec, &ps_py.scope_type) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
