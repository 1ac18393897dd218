// The compiler's tables, so that Python need not repeat them.
#include "python/kernel/kernels.h"

#include "base/worker.h"

// On any failure *dict becomes NULL.
static void set_text(PyObject **dict, const char *key, const char *text) {
    PyObject *value = PyUnicode_FromString(text);
    if (!value || PyDict_SetItemString(*dict, key, value) < 0)
        Py_CLEAR(*dict);
    Py_XDECREF(value);
}

PyObject *ps_py_scalar_names(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    PyObject *names = PyDict_New();
    for (ps_scalar scalar = 0; names && scalar < PS_SCALAR_COUNT; scalar++)
        if (scalar == ps_stream_scalar(scalar))
            set_text(&names, ps_scalar_dtype_name(scalar), ps_scalar_name(scalar));
    return names;
}

typedef struct {
    ps_arena arena;
    ps_vocabulary terms;
} listing;

static void list_vocabulary(void *argument) {
    listing *self = argument;
    self->terms = ps_list_vocabulary(&self->arena);
}

PyObject *ps_py_vocabulary(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    listing self = {0};
    PyObject *categories =
        ps_run_in_arena(&self.arena, list_vocabulary, &self) ? PyDict_New() : PyErr_NoMemory();
    for (int i = 0; categories && i < self.terms.count; i++)
        set_text(&categories, self.terms.items[i].name, self.terms.items[i].category);
    ps_arena_release(&self.arena);
    return categories;
}
