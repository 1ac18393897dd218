// The compiler's tables, so that Python need not repeat them.
#include "python/kernel/kernels.h"

#include "base/threads/worker.h"

static PyObject *scalar_names(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    PyObject *rows = PyList_New(0);
    for (ps_scalar scalar = 0; rows && scalar < PS_SCALAR_COUNT; scalar++)
        if (scalar == ps_stream_scalar(scalar))
            ps_py_append(&rows,
                         Py_BuildValue("ss", ps_scalar_dtype_name(scalar), ps_scalar_name(scalar)));
    return rows;
}

static PyObject *pass_names(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    PyObject *names = PyList_New(0);
    for (int i = 0; names && ps_pass_name(i); i++)
        ps_py_append(&names, PyUnicode_FromString(ps_pass_name(i)));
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

static PyObject *vocabulary(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    listing self = {0};
    PyObject *rows =
        ps_run_in_arena(&self.arena, list_vocabulary, &self) ? PyList_New(0) : PyErr_NoMemory();
    for (int i = 0; rows && i < self.terms.count; i++)
        ps_py_append(&rows,
                     Py_BuildValue("ss", self.terms.items[i].name, self.terms.items[i].category));
    ps_arena_release(&self.arena);
    return rows;
}

PyMethodDef ps_py_table_functions[] = {
    {"_scalar_names", scalar_names, METH_NOARGS, "(NumPy's name, Brook's name) for each scalar."},
    {"_pass_names", pass_names, METH_NOARGS, "The translator's passes, in order."},
    {"_vocabulary", vocabulary, METH_NOARGS, "(name, category) for each of Brook's own names."},
    {0},
};
