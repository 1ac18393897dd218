// From a recipe to a translation, and from that to the plain data that a Module holds.
#include "python/kernel/kernels.h"

typedef struct {
    PyObject *read_file;
    PyObject *contents;    // Of the last file, which the translator may still be reading.
    PyThreadState *thread; // While the GIL is released.
} file_source;

// An exception stays set, to be raised when the translator returns.
static bool read_include(void *user, const char *path, const void **bytes, size_t *size) {
    file_source *files = user;
    PyEval_RestoreThread(files->thread);
    Py_XSETREF(files->contents,
               PyErr_Occurred() ? NULL : PyObject_CallFunction(files->read_file, "y", path));
    bool is_found = files->contents && PyBytes_Check(files->contents);
    *bytes = is_found ? PyBytes_AS_STRING(files->contents) : NULL;
    *size = is_found ? (size_t)PyBytes_GET_SIZE(files->contents) : 0;
    files->thread = PyEval_SaveThread();
    return is_found;
}

static int read_settings(PyObject *pairs, ps_define *defines, PyObject *paths,
                         const char **directories) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(pairs); i++)
        if (!PyArg_Parse(PyTuple_GET_ITEM(pairs, i), "(yy)", &defines[i].name, &defines[i].value))
            return -1;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(paths); i++)
        if (!PyArg_Parse(PyTuple_GET_ITEM(paths, i), "y", &directories[i]))
            return -1;
    return 0;
}

static ps_translation *translate_unlocked(ps_source *source, ps_options options,
                                          PyObject *read_file) {
    file_source files = {.read_file = read_file, .thread = PyEval_SaveThread()};
    source->read_file = read_include;
    source->reader_state = &files;
    ps_translation *translation = ps_translate(source, options);
    PyEval_RestoreThread(files.thread);
    Py_XDECREF(files.contents);
    if (PyErr_Occurred()) {
        ps_translation_free(translation);
        return NULL;
    }
    if (!translation)
        PyErr_SetString(ps_py.memory_error, "the host ran out of memory while compiling");
    return translation;
}

static ps_translation *translate(PyObject *recipe, PyObject *read_file) {
    ps_source source = {0};
    PyObject *text, *pairs, *paths, *includes;
    int fast_math, checked, optimize;
    if (!PyArg_ParseTuple(recipe, "SyO!O!pppO", &text, &source.filename, &PyTuple_Type, &pairs,
                          &PyTuple_Type, &paths, &fast_math, &checked, &optimize, &includes))
        return NULL;
    source.bytes = PyBytes_AS_STRING(text);
    source.size = (size_t)PyBytes_GET_SIZE(text);
    source.define_count = (int)PyTuple_GET_SIZE(pairs);
    source.include_dir_count = (int)PyTuple_GET_SIZE(paths);
    ps_define *defines = PyMem_Calloc((size_t)source.define_count, sizeof *defines);
    const char **directories =
        (const char **)PyMem_Calloc((size_t)source.include_dir_count, sizeof *directories);
    source.defines = defines;
    source.include_dirs = directories;

    ps_translation *translation = NULL;
    ps_options options = {.fast_math = fast_math, .checked = checked, .optimize = optimize};
    if (!defines || !directories)
        PyErr_NoMemory();
    else if (read_settings(pairs, defines, paths, directories) == 0)
        translation = translate_unlocked(&source, options, read_file);
    PyMem_Free(defines);
    PyMem_Free((void *)directories);
    return translation;
}

PyObject *ps_py_excerpt(ps_excerpt excerpt) {
    return Py_BuildValue("NiN", PyUnicode_DecodeFSDefault(excerpt.filename), excerpt.line,
                         PyUnicode_DecodeUTF8(excerpt.text, excerpt.length, "replace"));
}

static PyObject *describe_diagnostic(const ps_diagnostic *self) {
    return self ? Py_BuildValue("yyii", self->text, self->filename, self->line, self->column)
                : Py_NewRef(Py_None);
}

// The keywords of KernelTemplate, in pystream/_language/templates.py.
static PyObject *describe_template(const ps_translated_kernel *kernel) {
    const ps_template_outline *outline = kernel->outline;
    PyObject *unknowns = PyList_New(0), *parameters = PyList_New(0), *clues = PyList_New(0);
    for (int i = 0; unknowns && i < outline->parameter_count; i++)
        ps_py_append(&unknowns, Py_BuildValue("sN", outline->parameters[i].name->name->text,
                                              PyBool_FromLong(!outline->parameters[i].integer)));
    for (int i = 0; parameters && i < outline->params.count; i++) {
        const ps_outlined_param *param = &outline->params.items[i];
        ps_py_append(&parameters,
                     ps_py_describe_parameter(param->name, param->declaration, param->role));
    }
    for (int i = 0; clues && i < outline->clues.count; i++) {
        const ps_clue *clue = &outline->clues.items[i];
        ps_py_append(&clues, Py_BuildValue("iisiN", clue->parameter, clue->argument, clue->path,
                                           clue->axis, PyBool_FromLong(clue->is_complex)));
    }
    return Py_BuildValue("{sNsNsNsNsN}", "unknowns", unknowns, "parameters", parameters, "clues",
                         clues, "comment", ps_py_excerpt(kernel->comment), "text",
                         ps_py_excerpt(kernel->text));
}

static PyObject *list_kernels(ps_module *module, PyObject *recipe) {
    PyObject *kernels = PyDict_New();
    for (int i = 0; kernels && i < module->translation->kernel_count; i++) {
        const ps_translated_kernel *kernel = &module->translation->kernels[i];
        PyObject *entry = kernel->signature ? ps_py_kernel_new(&module->kernels[i], recipe)
                          : kernel->outline ? describe_template(kernel)
                                            : describe_diagnostic(kernel->error);
        if (!entry || PyDict_SetItemString(kernels, kernel->name, entry) < 0)
            Py_CLEAR(kernels);
        Py_XDECREF(entry);
    }
    return kernels;
}

static PyObject *list_structs(const ps_translation *translation) {
    PyObject *names = PyList_New(0);
    for (int i = 0; names && i < translation->struct_count; i++)
        ps_py_append(&names, PyUnicode_FromString(translation->structs[i].name));
    return names;
}

static PyObject *list_warnings(const ps_translation *translation) {
    PyObject *warnings = PyList_New(0);
    for (int i = 0; warnings && i < translation->warning_count; i++)
        ps_py_append(&warnings, describe_diagnostic(translation->warnings[i]));
    return warnings;
}

static PyObject *list_exports(const ps_translation *translation) {
    PyObject *rows = PyList_New(0);
    for (int i = 0; rows && i < translation->export_count; i++) {
        const ps_export *export = &translation->exports[i];
        ps_py_append(&rows, Py_BuildValue("sNN", export->name, PyBool_FromLong(export->is_macro),
                                          ps_py_excerpt(export->where)));
    }
    return rows;
}

// A dtype is made only on demand, since NumPy cannot hold the largest structs.
static PyObject *struct_dtype(PyObject *capsule, PyObject *number) {
    const ps_module *module = PyCapsule_GetPointer(capsule, NULL);
    size_t index = PyLong_AsSize_t(number);
    if (index >= (size_t)module->translation->struct_count)
        return PyErr_Format(PyExc_IndexError, "there is no such struct");
    return (PyObject *)ps_py_dtype_of(module->translation->structs[index].type);
}

static void release_module(PyObject *capsule) {
    ps_module_release(PyCapsule_GetPointer(capsule, NULL));
}

// Translation, in pystream/_language/module.py, says what the parts are.
static PyObject *describe_module(PyObject *capsule, PyObject *recipe) {
    static PyMethodDef dtype_of = {"dtype_of", struct_dtype, METH_O, NULL};
    ps_module *module = PyCapsule_GetPointer(capsule, NULL);
    const ps_translation *translation = module->translation;
    PyObject *kernels = list_kernels(module, recipe);
    return kernels ? Py_BuildValue("NNNNNN", describe_diagnostic(translation->error), kernels,
                                   list_structs(translation), PyCFunction_New(&dtype_of, capsule),
                                   list_warnings(translation), list_exports(translation))
                   : NULL;
}

PyObject *ps_py_translate(PyObject *Py_UNUSED(extension), PyObject *args) {
    PyObject *recipe, *read_file;
    if (!PyArg_ParseTuple(args, "O!O", &PyTuple_Type, &recipe, &read_file))
        return NULL;
    ps_translation *translation = translate(recipe, read_file);
    ps_module *module;
    ps_error err;
    if (!translation || ps_py_check(ps_module_create(translation, &module, &err), &err) < 0)
        return NULL;
    PyObject *capsule = PyCapsule_New(module, NULL, release_module);
    if (!capsule) {
        ps_module_release(module);
        return NULL;
    }
    PyObject *fields = describe_module(capsule, recipe);
    Py_DECREF(capsule);
    return fields;
}
