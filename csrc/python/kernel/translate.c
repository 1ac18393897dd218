// From a recipe to a translation, and from diagnostics to exceptions.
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

static int read_defines(PyObject *pairs, ps_define *defines) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(pairs); i++)
        if (!PyArg_Parse(PyTuple_GET_ITEM(pairs, i), "(yy)", &defines[i].name, &defines[i].value))
            return -1;
    return 0;
}

static int read_directories(PyObject *paths, const char **directories) {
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
    if (!translation && !PyErr_Occurred())
        PyErr_SetString(ps_py.memory_error, "the host ran out of memory while compiling");
    else if (translation && translation->error && !PyErr_Occurred())
        ps_py_raise_compile_error(translation->error);
    if (translation && PyErr_Occurred()) {
        ps_translation_free(translation);
        return NULL;
    }
    return translation;
}

ps_translation *ps_py_translate(PyObject *recipe, PyObject *read_file) {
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
    else if (read_defines(pairs, defines) == 0 && read_directories(paths, directories) == 0)
        translation = translate_unlocked(&source, options, read_file);
    PyMem_Free(defines);
    PyMem_Free((void *)directories);
    return translation;
}

PyObject *ps_py_diagnostic_text(const ps_diagnostic *diagnostic) {
    return PyUnicode_DecodeUTF8(diagnostic->text, (Py_ssize_t)strlen(diagnostic->text), "replace");
}

PyObject *ps_py_excerpt(ps_excerpt excerpt) {
    return Py_BuildValue("NiN", PyUnicode_DecodeFSDefault(excerpt.filename), excerpt.line,
                         PyUnicode_DecodeUTF8(excerpt.text, excerpt.length, "replace"));
}

// Takes over `value`, which may be NULL after a failure.
static int set_attribute(PyObject *object, const char *name, PyObject *value) {
    int result = value ? PyObject_SetAttrString(object, name, value) : -1;
    Py_XDECREF(value);
    return result;
}

PyObject *ps_py_compile_error(const ps_diagnostic *diagnostic) {
    PyObject *error =
        PyObject_CallFunction(ps_py.compile_error, "N", ps_py_diagnostic_text(diagnostic));
    const char *filename = diagnostic->filename ? diagnostic->filename : "";
    if (error && (set_attribute(error, "filename", PyUnicode_DecodeFSDefault(filename)) < 0 ||
                  set_attribute(error, "line", PyLong_FromLong(diagnostic->line)) < 0 ||
                  set_attribute(error, "column", PyLong_FromLong(diagnostic->column)) < 0))
        Py_CLEAR(error);
    return error;
}

void ps_py_raise_compile_error(const ps_diagnostic *diagnostic) {
    PyObject *error = ps_py_compile_error(diagnostic);
    if (error)
        PyErr_SetObject(ps_py.compile_error, error);
    Py_XDECREF(error);
}

PyObject *ps_py_reduce_recipe(PyObject *recipe, const char *kernel_name) {
    PyObject *compile = PyImport_ImportModule("pystream._compile");
    if (!compile)
        return NULL;
    PyObject *result = PyObject_CallMethod(compile, "_reduce", "Oz", recipe, kernel_name);
    Py_DECREF(compile);
    return result;
}
