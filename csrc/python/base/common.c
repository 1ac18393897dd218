// The extension's state, and helpers that all of its types use.
#include "python/base/common.h"

ps_py_state ps_py;

int ps_py_add_type(PyObject *module, PyType_Spec *spec, PyTypeObject **out) {
    *out = (PyTypeObject *)PyType_FromModuleAndSpec(module, spec, NULL);
    return *out ? PyModule_AddType(module, *out) : -1;
}

PyObject *ps_py_call(const char *module, const char *function, PyObject *subject,
                     PyObject *kwargs) {
    PyObject *home = PyImport_ImportModule(module);
    PyObject *callable = home ? PyObject_GetAttrString(home, function) : NULL;
    PyObject *result = callable ? PyObject_VectorcallDict(callable, &subject, 1, kwargs) : NULL;
    Py_XDECREF(callable);
    Py_XDECREF(home);
    return result;
}

void ps_py_append(PyObject **list, PyObject *item) {
    if (!item || PyList_Append(*list, item) < 0)
        Py_CLEAR(*list);
    Py_XDECREF(item);
}
