// Reading generators and coroutines off Python's frames.
#include "python/base/resumables.h"

#include <frameobject.h>

#if PY_VERSION_HEX < 0x030B0000
#define PyFrame_GetGenerator(frame) Py_XNewRef((frame)->f_gen)
#define PyFrame_GetGlobals(frame) Py_NewRef((frame)->f_globals)
#endif

// Nothing in a generator says that it is a manager, so it is known by the module that resumes it.
// The last only stands between a fused generator and its caller.
static const char *const managing_modules[] = {"contextlib",
                                               "_pytest.fixtures",
                                               "pluggy._callers",
                                               "pytest_asyncio.plugin",
                                               "anyio._backends._asyncio",
                                               "pystream._fuse"};

static struct { PyObject *frame, *running; } attribute_names[PS_ASYNC_GENERATOR + 1];
static PyObject *delegate_name;

static PyFrameObject *innermost_frame(void) {
    return (PyFrameObject *)Py_XNewRef((PyObject *)PyEval_GetFrame());
}

// A new reference, or NULL for a plain function, of which Python 3.14 says None.
static PyObject *resumable_of(PyFrameObject *frame) {
    PyObject *object = PyFrame_GetGenerator(frame);
    if (object == Py_None)
        Py_CLEAR(object);
    return object;
}

static bool is_managing(PyFrameObject *frame) {
    PyObject *globals = PyFrame_GetGlobals(frame);
    PyObject *name = PyDict_GetItemString(globals, "__name__");
    bool is_found = false;
    for (int i = 0; name && PyUnicode_Check(name) && i < PS_COUNT_OF(managing_modules); i++)
        is_found |= PyUnicode_CompareWithASCIIString(name, managing_modules[i]) == 0;
    Py_DECREF(globals);
    return is_found;
}

static ps_resumable_kind kind_of(PyObject *object) {
    if (PyCoro_CheckExact(object))
        return PS_COROUTINE;
    return PyAsyncGen_CheckExact(object) ? PS_ASYNC_GENERATOR : PS_GENERATOR;
}

static int append(ps_resumables *stack, PyObject *object, PyFrameObject *caller) {
    ps_resumable *items = PyMem_Realloc(stack->items, ((size_t)stack->count + 1) * sizeof *items);
    if (!items) {
        PyErr_NoMemory();
        return -1;
    }
    stack->items = items;
    PyObject *reference = PyWeakref_NewRef(object, NULL);
    if (!reference)
        return -1;
    items[stack->count++] =
        (ps_resumable){object, reference, kind_of(object), caller && is_managing(caller)};
    return 0;
}

int ps_resumables_capture(ps_resumables *out) {
    int result = 0;
    PyFrameObject *frame = innermost_frame();
    while (frame && result == 0) {
        PyObject *object = resumable_of(frame);
        Py_SETREF(frame, PyFrame_GetBack(frame));
        if (object)
            result = append(out, object, frame);
        Py_XDECREF(object);
    }
    Py_XDECREF(frame);
    return result;
}

void ps_resumables_clear(ps_resumables *stack) {
    for (int i = 0; i < stack->count; i++)
        Py_DECREF(stack->items[i].reference);
    PyMem_Free(stack->items);
    *stack = (ps_resumables){0};
}

void ps_resumables_walk(bool (*visit)(const void *address, void *context), void *context) {
    PyFrameObject *frame = innermost_frame();
    while (frame) {
        PyObject *object = resumable_of(frame);
        Py_XDECREF(object); // It is running, so it has other references.
        if (object && visit(object, context))
            break;
        Py_SETREF(frame, PyFrame_GetBack(frame));
    }
    Py_XDECREF(frame);
}

// The address of an attribute's value, or of the object itself for a NULL name. That of None once
// the object has gone.
static const void *peek(const ps_resumable *resumable, PyObject *name) {
    PyObject *value = PyObject_CallNoArgs(resumable->reference);
    if (value && value != Py_None && name)
        Py_SETREF(value, PyObject_GetAttr(value, name));
    if (!value)
        PyErr_Clear();
    Py_XDECREF(value);
    return value ? value : Py_None;
}

bool ps_resumable_exists(const ps_resumable *resumable) {
    return peek(resumable, NULL) != Py_None;
}

bool ps_resumable_is_busy(const ps_resumable *resumable) {
    return resumable->kind == PS_COROUTINE ||
           peek(resumable, attribute_names[resumable->kind].running) == Py_True;
}

// An async generator that is dropped stays suspended until its event loop closes it.
static bool has_ended(const ps_resumable *resumable) {
    return peek(resumable, attribute_names[resumable->kind].frame) == Py_None &&
           (resumable->kind != PS_ASYNC_GENERATOR || ps_resumable_exists(resumable));
}

static bool is_delegate(const ps_resumables *stack, int index) {
    const ps_resumable *inner = &stack->items[index];
    return inner->kind == PS_GENERATOR && index + 1 < stack->count &&
           inner[1].kind == PS_GENERATOR && peek(&inner[1], delegate_name) == inner->address;
}

const ps_resumable *ps_resumables_holder(const ps_resumables *stack) {
    for (int i = 0; i < stack->count; i++)
        if (!stack->items[i].is_manager && !has_ended(&stack->items[i]) && !is_delegate(stack, i))
            return &stack->items[i];
    return NULL;
}

int ps_resumables_exec(void) {
    static const char *const prefixes[] = {"gi", "cr", "ag"};
    for (int kind = 0; kind < PS_COUNT_OF(prefixes); kind++) {
        PyObject **frame = &attribute_names[kind].frame, **running = &attribute_names[kind].running;
        if (!(*frame = PyUnicode_FromFormat("%s_frame", prefixes[kind])) ||
            !(*running = PyUnicode_FromFormat("%s_running", prefixes[kind])))
            return -1;
        PyUnicode_InternInPlace(frame);
        PyUnicode_InternInPlace(running);
    }
    return (delegate_name = PyUnicode_InternFromString("gi_yieldfrom")) ? 0 : -1;
}
