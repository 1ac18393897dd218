// The exception classes, and the one place where a status becomes one of them.
#include "python/base/common.h"

typedef struct {
    PyObject **place;
    const char *name, *doc;
    PyObject *builtin; // A second base, or NULL.
} error_class;

static int add_class(PyObject *module, const error_class *row, PyObject *base) {
    // The built-in goes first: MemoryError.__new__, which tblib's pickles call, insists on it.
    PyObject *bases = row->builtin ? PyTuple_Pack(2, row->builtin, base) : PyTuple_Pack(1, base);
    if (!bases)
        return -1;
    *row->place = PyErr_NewExceptionWithDoc(row->name, row->doc, bases, NULL);
    Py_DECREF(bases);
    return *row->place ? PyModule_AddObjectRef(module, strchr(row->name, '.') + 1, *row->place)
                       : -1;
}

static int give_default_position(PyObject *type) {
    static const char *const names[] = {"filename", "line", "column"};
    for (int i = 0; i < PS_COUNT_OF(names); i++)
        if (PyObject_SetAttrString(type, names[i], Py_None) < 0)
            return -1;
    return 0;
}

int ps_py_errors_exec(PyObject *module) {
    const error_class root = {&ps_py.error, "pystream.Error", "The base of pystream's errors.",
                              NULL};
    const error_class warning = {&ps_py.compile_warning, "pystream.CompileWarning",
                                 "Kernel source that is valid but probably not what was meant.",
                                 NULL};
    const error_class errors[] = {
        {&ps_py.compile_error, "pystream.CompileError",
         "Bad kernel source, at `filename`, `line` and `column`.", NULL},
        {&ps_py.argument_error, "pystream.ArgumentError",
         "The wrong number of arguments, dtype or device, or a value that does not fit.",
         PyExc_TypeError},
        {&ps_py.shape_error, "pystream.ShapeError", "Shapes or a domain that do not agree.",
         PyExc_ValueError},
        {&ps_py.freed_error, "pystream.FreedError",
         "Use of a stream after `free()`, the end of its scope or `shutdown()`.", PyExc_ValueError},
        {&ps_py.bounds_error, "pystream.BoundsError",
         "An index out of range. One in a kernel is raised by the next read or sync at the latest.",
         PyExc_IndexError},
        {&ps_py.assert_error, "pystream.AssertError",
         "An `assert` that failed in a kernel, at the instance that `position` names.",
         PyExc_AssertionError},
        {&ps_py.memory_error, "pystream.OutOfMemoryError",
         "An allocation that the device or its memory limit does not allow.", PyExc_MemoryError},
        {&ps_py.device_error, "pystream.DeviceError",
         "No device, a missing capability, a driver's failure, or use after fork.",
         PyExc_RuntimeError},
        {&ps_py.gradient_error, "pystream.GradientError",
         "Something that cannot be differentiated, or that would cut a gradient.", NULL}};
    if (add_class(module, &root, PyExc_Exception) < 0 ||
        add_class(module, &warning, PyExc_UserWarning) < 0)
        return -1;
    for (int i = 0; i < PS_COUNT_OF(errors); i++)
        if (add_class(module, &errors[i], ps_py.error) < 0)
            return -1;
    if (PyObject_SetAttrString(ps_py.bounds_error, "position", Py_None) < 0 ||
        PyObject_SetAttrString(ps_py.assert_error, "position", Py_None) < 0 ||
        give_default_position(ps_py.compile_warning) < 0)
        return -1;
    return give_default_position(ps_py.compile_error);
}

static PyObject *class_of(ps_status status) {
    switch (status) {
    case PS_ARGUMENT_ERROR:
        return ps_py.argument_error;
    case PS_SHAPE_ERROR:
        return ps_py.shape_error;
    case PS_FREED_ERROR:
        return ps_py.freed_error;
    case PS_BOUNDS_ERROR:
        return ps_py.bounds_error;
    case PS_ASSERT_ERROR:
        return ps_py.assert_error;
    case PS_GRADIENT_ERROR:
        return ps_py.gradient_error;
    case PS_MEMORY_ERROR:
        return ps_py.memory_error;
    default:
        return ps_py.device_error;
    }
}

static void raise_at_position(PyObject *type, const ps_error *err) {
    PyObject *position = ps_py_shape_tuple(err->rank, err->position);
    PyObject *message = position ? PyUnicode_FromFormat("%s", err->message) : NULL;
    PyObject *error = message ? PyObject_CallOneArg(type, message) : NULL;
    if (error && PyObject_SetAttrString(error, "position", position) == 0)
        PyErr_SetObject(type, error);
    Py_XDECREF(error);
    Py_XDECREF(message);
    Py_XDECREF(position);
}

int ps_py_check(ps_status status, const ps_error *err) {
    if (status == PS_OK)
        return 0;
    // After an interrupt, what the signal handler raised is set already. "%s" replaces bytes that
    // are not UTF-8, which a driver's text or a message cut short may have.
    if ((status == PS_BOUNDS_ERROR || status == PS_ASSERT_ERROR) && err->rank >= 0)
        raise_at_position(class_of(status), err);
    else if (status != PS_INTERRUPTED || !PyErr_Occurred())
        PyErr_Format(class_of(status), "%s", err->message);
    return -1;
}

void ps_py_reraise(PyObject *type, const char *prefix) {
    PyObject *old_type, *value, *traceback;
    PyErr_Fetch(&old_type, &value, &traceback);
    PyErr_NormalizeException(&old_type, &value, &traceback);
    PyErr_Format(type, "%s: %S", prefix, value);
    Py_XDECREF(old_type);
    Py_XDECREF(value);
    Py_XDECREF(traceback);
}
