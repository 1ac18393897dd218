// The wording that a call's errors share.
#include "python/call/steps.h"

void ps_call_raise(const ps_call *call, int index, PyObject *type, const char *format, ...) {
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception))
        return;
    PyErr_Clear();
    va_list arguments;
    va_start(arguments, format);
    PyObject *cause = PyUnicode_FromFormatV(format, arguments);
    va_end(arguments);
    if (!cause)
        return;
    const char *kernel = call->signature->name;
    if (index == PS_WHOLE_CALL) {
        PyErr_Format(type, "kernel '%s': %U", kernel, cause);
    } else {
        const ps_param *param = ps_call_param(call, index);
        PyErr_Format(type, "kernel '%s', parameter '%s' (%s): %U", kernel, param->name,
                     param->declaration, cause);
    }
    Py_DECREF(cause);
}

void ps_call_blame(const ps_call *call, int index) {
    if (!PyErr_ExceptionMatches(ps_py.error))
        return;
    PyObject *type, *cause, *traceback;
    PyErr_Fetch(&type, &cause, &traceback);
    PyErr_NormalizeException(&type, &cause, &traceback);
    ps_call_raise(call, index, type, "%S", cause);
    Py_XDECREF(type);
    Py_XDECREF(cause);
    Py_XDECREF(traceback);
}

static void append(ps_phrase *phrase, const char *text) {
    size_t length = strlen(phrase->text);
    (void)snprintf(phrase->text + length, sizeof phrase->text - length, "%s", text);
}

static ps_phrase tuple_phrase(ps_shape shape, const char *zero) {
    ps_phrase phrase = {"("};
    for (int axis = 0; axis < shape.rank; axis++) {
        char number[24];
        (void)snprintf(number, sizeof number, "%lld", (long long)shape.extents[axis]);
        append(&phrase, axis > 0 ? ", " : "");
        append(&phrase, shape.extents[axis] == 0 ? zero : number);
    }
    append(&phrase, shape.rank == 1 ? ",)" : ")");
    return phrase;
}

ps_phrase ps_shape_phrase(ps_shape shape) {
    return tuple_phrase(shape, "0");
}

ps_phrase ps_lengths_phrase(ps_shape lengths) {
    return tuple_phrase(lengths, "any");
}

ps_phrase ps_field_phrase(const ps_field *field) {
    ps_phrase phrase = {""};
    if (field->path[0])
        (void)snprintf(phrase.text, sizeof phrase.text, " in field '%.300s'", field->path);
    return phrase;
}

PyObject *ps_py_kernel_declaration(const ps_kernel_signature *signature) {
    PyObject *text = PyUnicode_FromFormat("%s(", signature->name);
    for (int i = 0; text && i < signature->param_count; i++) {
        const char *declaration = signature->params[i].declaration;
        PyUnicode_AppendAndDel(&text, PyUnicode_FromFormat("%s%s", i ? ", " : "", declaration));
    }
    if (text)
        PyUnicode_AppendAndDel(&text, PyUnicode_FromString(")"));
    return text;
}

PyObject *ps_py_suggestion(PyObject *name, PyObject *choices) {
    PyObject *difflib = PyImport_ImportModule("difflib");
    if (!difflib)
        return NULL;
    PyObject *matches = PyObject_CallMethod(difflib, "get_close_matches", "OOi", name, choices, 1);
    Py_DECREF(difflib);
    if (!matches)
        return NULL;
    PyObject *text = PyList_Check(matches) && PyList_GET_SIZE(matches) > 0
                         ? PyUnicode_FromFormat("; did you mean %R?", PyList_GET_ITEM(matches, 0))
                         : PyUnicode_FromString("");
    Py_DECREF(matches);
    return text;
}
