// The Module type: the kernels and structs of one source file.
#include "python/kernel/kernels.h"

#include "python/call/call.h"

typedef struct {
    PyObject ob_base;
    ps_module *module;
    PyObject *recipe;
    PyObject *kernels;    // By name, in the order of the source.
    PyObject *attributes; // The same, less those with names that Python or the type uses.
} module_object;

static const ps_translation *translation_of(PyObject *self) {
    return ((module_object *)self)->module->translation;
}

static PyObject *kernels_of(PyObject *self) {
    return ((module_object *)self)->kernels;
}

static bool is_reserved(const char *name) {
    return strncmp(name, "__", 2) == 0 || PyDict_GetItemString(ps_py.module_type->tp_dict, name);
}

static int add_kernel(module_object *self, ps_kernel *kernel) {
    const char *name = kernel->signature->name;
    PyObject *object = ps_py_kernel_new(kernel, self->recipe);
    if (!object)
        return -1;
    int result = PyDict_SetItemString(self->kernels, name, object);
    if (result == 0 && !is_reserved(name))
        result = PyDict_SetItemString(self->attributes, name, object);
    Py_DECREF(object);
    return result;
}

static int fill_module(module_object *self, PyObject *read_file) {
    ps_translation *translation = ps_py_translate(self->recipe, read_file);
    ps_error err;
    if (!translation || ps_py_check(ps_module_create(translation, &self->module, &err), &err) < 0)
        return -1;
    self->kernels = PyDict_New();
    self->attributes = self->kernels ? PyDict_New() : NULL;
    if (!self->attributes)
        return -1;
    for (int i = 0; i < translation->kernel_count; i++)
        if (self->module->kernels[i].signature && add_kernel(self, &self->module->kernels[i]) < 0)
            return -1;
    return 0;
}

static PyObject *translate(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *recipe, *read_file;
    if (!PyArg_ParseTuple(args, "O!O", &PyTuple_Type, &recipe, &read_file))
        return NULL;
    module_object *self = (module_object *)PyType_GenericAlloc(ps_py.module_type, 0);
    if (!self)
        return NULL;
    self->recipe = Py_NewRef(recipe);
    if (fill_module(self, read_file) < 0)
        Py_CLEAR(self);
    return (PyObject *)self;
}

static void module_dealloc(PyObject *object) {
    module_object *self = (module_object *)object;
    PyTypeObject *type = Py_TYPE(object);
    Py_XDECREF(self->attributes);
    Py_XDECREF(self->kernels);
    Py_XDECREF(self->recipe);
    ps_module_release(self->module);
    type->tp_free(object);
    Py_DECREF(type);
}

// Takes over `choices`, a list or NULL after a failure.
static PyObject *fail_on_name(PyObject *type, const char *noun, PyObject *name, PyObject *choices) {
    PyObject *suggestion = choices ? ps_py_suggestion(name, choices) : NULL;
    if (suggestion && PyUnicode_GET_LENGTH(suggestion) > 0)
        PyErr_Format(type, "the module has no %s %R%U", noun, name, suggestion);
    else if (suggestion)
        PyErr_Format(type, "the module has no %s %R; it has %.400R", noun, name, choices);
    Py_XDECREF(suggestion);
    Py_XDECREF(choices);
    return NULL;
}

// Says why the name gives no Kernel.
static PyObject *fail_on_kernel(PyObject *self, PyObject *type, PyObject *name) {
    const ps_translation *translation = translation_of(self);
    for (int i = 0; i < translation->kernel_count; i++) {
        const ps_translated_kernel *kernel = &translation->kernels[i];
        if (PyUnicode_CompareWithASCIIString(name, kernel->name) != 0)
            continue;
        if (kernel->error)
            ps_py_raise_compile_error(kernel->error);
        else if (kernel->is_entry_point)
            PyErr_Format(type, "names like %R are Python's own; write module[%R]", name, name);
        else
            PyErr_Format(type,
                         "kernel %R returns a value, so only other kernels can call it; to launch "
                         "it, make it void and give it an out parameter",
                         name);
        return NULL;
    }
    return fail_on_name(type, "kernel", name, PyDict_Keys(kernels_of(self)));
}

static PyObject *module_attribute(PyObject *self, PyObject *name) {
    PyObject *found = PyDict_GetItemWithError(((module_object *)self)->attributes, name);
    if (found || PyErr_Occurred())
        return Py_XNewRef(found);
    found = PyObject_GenericGetAttr(self, name);
    if (found || !PyErr_ExceptionMatches(PyExc_AttributeError))
        return found;
    PyErr_Clear();
    return fail_on_kernel(self, PyExc_AttributeError, name);
}

static int check_name(PyObject *name) {
    if (PyUnicode_Check(name))
        return 0;
    PyErr_Format(ps_py.argument_error, "expected a name, got %s", Py_TYPE(name)->tp_name);
    return -1;
}

static PyObject *module_item(PyObject *self, PyObject *name) {
    if (check_name(name) < 0)
        return NULL;
    PyObject *found = PyDict_GetItemWithError(kernels_of(self), name);
    if (found || PyErr_Occurred())
        return Py_XNewRef(found);
    return fail_on_kernel(self, PyExc_KeyError, name);
}

static int module_contains(PyObject *self, PyObject *name) {
    return PyDict_Contains(kernels_of(self), name);
}

// Takes over `item`, which may be NULL after a failure. On any failure *list becomes NULL.
static void append_to(PyObject **list, PyObject *item) {
    if (!item || PyList_Append(*list, item) < 0)
        Py_CLEAR(*list);
    Py_XDECREF(item);
}

static PyObject *module_structs(PyObject *self, PyObject *Py_UNUSED(unused)) {
    const ps_translation *translation = translation_of(self);
    PyObject *names = PyList_New(0);
    for (int i = 0; names && i < translation->struct_count; i++)
        append_to(&names, PyUnicode_FromString(translation->structs[i].name));
    return names;
}

static PyObject *module_dtype(PyObject *self, PyObject *name) {
    if (check_name(name) < 0)
        return NULL;
    const ps_translation *translation = translation_of(self);
    for (int i = 0; i < translation->struct_count; i++)
        if (PyUnicode_CompareWithASCIIString(name, translation->structs[i].name) == 0)
            return (PyObject *)ps_py_dtype_of(translation->structs[i].type);
    return fail_on_name(PyExc_KeyError, "struct", name, module_structs(self, NULL));
}

static PyObject *module_warnings(PyObject *self, PyObject *Py_UNUSED(unused)) {
    const ps_translation *translation = translation_of(self);
    PyObject *texts = PyList_New(0);
    for (int i = 0; texts && i < translation->warning_count; i++)
        append_to(&texts, ps_py_diagnostic_text(translation->warnings[i]));
    return texts;
}

static PyObject *module_exports(PyObject *self, PyObject *Py_UNUSED(unused)) {
    const ps_translation *translation = translation_of(self);
    PyObject *rows = PyList_New(0);
    for (int i = 0; rows && i < translation->export_count; i++) {
        const ps_export *export = &translation->exports[i];
        append_to(&rows, Py_BuildValue("sNN", export->name, PyBool_FromLong(export->is_macro),
                                       ps_py_excerpt(export->where)));
    }
    return rows;
}

static PyObject *module_html(PyObject *self, PyObject *Py_UNUSED(unused)) {
    return ps_py_display("module_html", self);
}

static PyObject *module_dir(PyObject *self, PyObject *Py_UNUSED(unused)) {
    PyObject *names = PyObject_Dir((PyObject *)Py_TYPE(self));
    PyObject *name;
    Py_ssize_t position = 0;
    while (names && PyDict_Next(((module_object *)self)->attributes, &position, &name, NULL))
        append_to(&names, Py_NewRef(name));
    return names;
}

static PyObject *module_reduce(PyObject *self, PyObject *Py_UNUSED(unused)) {
    return ps_py_reduce_recipe(((module_object *)self)->recipe, NULL);
}

static PyObject *module_kernels(PyObject *self, void *Py_UNUSED(closure)) {
    return PyDict_Copy(kernels_of(self));
}

// Made afresh, since an exception that has been raised holds on to its frames.
static PyObject *module_errors(PyObject *self, void *Py_UNUSED(closure)) {
    const ps_translation *translation = translation_of(self);
    PyObject *errors = PyDict_New();
    for (int i = 0; errors && i < translation->kernel_count; i++) {
        const ps_translated_kernel *kernel = &translation->kernels[i];
        if (!kernel->error)
            continue;
        PyObject *error = ps_py_compile_error(kernel->error);
        if (!error || PyDict_SetItemString(errors, kernel->name, error) < 0)
            Py_CLEAR(errors);
        Py_XDECREF(error);
    }
    return errors;
}

static PyObject *module_repr(PyObject *self) {
    PyObject *filename = PyTuple_GET_ITEM(((module_object *)self)->recipe, 1);
    PyObject *names = PyDict_Keys(kernels_of(self));
    PyObject *text = names ? PyUnicode_FromFormat("<pystream.Module '%s' with kernels %R>",
                                                  PyBytes_AsString(filename), names)
                           : NULL;
    Py_XDECREF(names);
    return text;
}

static PyMethodDef module_methods[] = {
    {"dtype", module_dtype, METH_O,
     "dtype($self, name, /)\n--\n\nThe NumPy dtype of a struct, with no padding."},
    {"_warnings", module_warnings, METH_NOARGS, "The text of each of the compiler's warnings."},
    {"_structs", module_structs, METH_NOARGS, "The name of each struct."},
    {"_exports", module_exports, METH_NOARGS,
     "For a notebook cell: (name, is_macro, (filename, line, text)) of each definition."},
    {"_repr_html_", module_html, METH_NOARGS, NULL},
    {"__dir__", module_dir, METH_NOARGS, NULL},
    {"__reduce__", module_reduce, METH_NOARGS, NULL},
    {0},
};

static PyGetSetDef module_properties[] = {
    {"kernels", module_kernels, NULL, "A dict of the kernels that can be launched, by name.", NULL},
    {"errors", module_errors, NULL, "A dict of the CompileError of each faulty kernel.", NULL},
    {0},
};

static PyType_Slot module_slots[] = {
    {Py_tp_doc, "The kernels of one source, from compile() or load(): m.name or m[\"name\"]."},
    {Py_tp_getattro, module_attribute},
    {Py_mp_subscript, module_item},
    {Py_sq_contains, module_contains},
    {Py_tp_repr, module_repr},
    {Py_tp_dealloc, module_dealloc},
    {Py_tp_methods, module_methods},
    {Py_tp_getset, module_properties},
    {0},
};

static PyType_Spec module_spec = {
    .name = "pystream.Module",
    .basicsize = sizeof(module_object),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = module_slots,
};

static PyMethodDef functions[] = {
    {"_translate", translate, METH_VARARGS, "Makes a Module from a recipe and a file reader."},
    {"_scalar_names", ps_py_scalar_names, METH_NOARGS, "Brook's name for each dtype, by NumPy's."},
    {"_vocabulary", ps_py_vocabulary, METH_NOARGS, "The category of each of Brook's own names."},
    {0},
};

int ps_kernels_exec(PyObject *module) {
    if (ps_py_add_type(module, &module_spec, &ps_py.module_type) < 0 ||
        ps_py_add_displayed_attribute(ps_py.module_type, "__doc__", "module_doc") < 0 ||
        PyModule_AddFunctions(module, functions) < 0)
        return -1;
    return ps_py_kernel_exec(module);
}
