// The way from the extension's types to their text and HTML forms, which are written in Python.
#include "python/kernel/kernels.h"

PyObject *ps_py_display(const char *function, PyObject *object) {
    return ps_py_call("pystream._runtime.display", function, object, NULL);
}

// A getset would not do, since help() and inspect would find the getset itself on the type.
typedef struct {
    PyObject ob_base;
    const char *function;
    PyObject *type_value;
} attribute_object;

static PyObject *attribute_get(PyObject *object, PyObject *instance, PyObject *Py_UNUSED(type)) {
    const attribute_object *self = (attribute_object *)object;
    return instance ? ps_py_display(self->function, instance) : Py_NewRef(self->type_value);
}

static void attribute_dealloc(PyObject *object) {
    PyTypeObject *type = Py_TYPE(object);
    Py_XDECREF(((attribute_object *)object)->type_value);
    type->tp_free(object);
    Py_DECREF(type);
}

static PyType_Slot attribute_slots[] = {
    {Py_tp_descr_get, attribute_get},
    {Py_tp_dealloc, attribute_dealloc},
    {0},
};

static PyType_Spec attribute_spec = {
    .name = "pystream._DisplayedAttribute",
    .basicsize = sizeof(attribute_object),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = attribute_slots,
};

int ps_py_add_displayed_attribute(PyTypeObject *type, const char *attribute, const char *function) {
    PyObject *own_type = PyType_FromSpec(&attribute_spec);
    PyObject *object = own_type ? PyType_GenericAlloc((PyTypeObject *)own_type, 0) : NULL;
    Py_XDECREF(own_type);
    if (!object)
        return -1;
    PyObject *old_value = PyDict_GetItemString(type->tp_dict, attribute);
    ((attribute_object *)object)->function = function;
    ((attribute_object *)object)->type_value = Py_NewRef(old_value ? old_value : Py_None);
    int result = PyDict_SetItemString(type->tp_dict, attribute, object);
    Py_DECREF(object);
    PyType_Modified(type);
    return result;
}
