// The Kernel type. pystream/_language/module.py adds its __doc__ and __signature__.
#include "python/kernel/kernels.h"

#include <structmember.h>

#include "python/call/call.h"
#include "python/call/demand.h"
#include "python/device/device.h"
#include "python/kernel/adjoints.h"
#include "python/kernel/blocks.h"
#include "python/stream/watch.h"
#include "runtime/launch/launch.h"

// It refers to the translation but not to the Module object, so the two make no cycle.
typedef struct {
    PyObject ob_base;
    vectorcallfunc vectorcall;
    ps_parameters parameters;
    ps_module *module;
    PyObject *recipe;
    PyObject *weak_references;
} kernel_object;

static ps_parameters *parameters_of(PyObject *self) {
    return &((kernel_object *)self)->parameters;
}

ps_parameters *ps_py_kernel_parameters(PyObject *kernel) {
    return parameters_of(kernel);
}

// Its results, or NotImplemented if it is nothing to the tape.
static PyObject *offer_to_tape(PyObject *self, ps_call_mode mode, PyObject *const *args,
                               Py_ssize_t count, PyObject *keyword_names) {
    count += keyword_names ? PyTuple_GET_SIZE(keyword_names) : 0;
    PyObject *values = PyList_New(count);
    for (Py_ssize_t i = 0; values && i < count; i++)
        PyList_SET_ITEM(values, i, Py_NewRef(args[i]));
    return ps_py_report("call", "(ONNN)", self, PyBool_FromLong(mode == PS_CALL_SCAN), values,
                        keyword_names ? Py_NewRef(keyword_names) : PyTuple_New(0));
}

static PyObject *call_in_mode(PyObject *self, ps_call_mode mode, PyObject *const *args,
                              Py_ssize_t count, PyObject *keyword_names) {
    if (ps_py_is_taping() && mode != PS_CALL_SOURCE) {
        PyObject *results = offer_to_tape(self, mode, args, count, keyword_names);
        if (results != Py_NotImplemented)
            return results;
        Py_DECREF(results);
    }
    ps_call *call = ps_call_prepare(parameters_of(self), mode, args, count, keyword_names);
    if (!call)
        return NULL;
    if (ps_call_is_in_blocks(call))
        return ps_py_run_in_blocks(self, call, args, count, keyword_names);
    PyObject *result = mode == PS_CALL_SOURCE ? ps_call_source(call) : ps_call_run(call);
    if (result && mode != PS_CALL_SOURCE && ps_call_catch_up_loans(call) < 0)
        Py_CLEAR(result);
    ps_call_release(call);
    return result;
}

static PyObject *kernel_call(PyObject *self, PyObject *const *args, size_t flagged_count,
                             PyObject *keyword_names) {
    return call_in_mode(self, PS_CALL_RUN, args, PyVectorcall_NARGS(flagged_count), keyword_names);
}

static PyObject *kernel_scan(PyObject *self, PyObject *const *args, Py_ssize_t count,
                             PyObject *keyword_names) {
    return call_in_mode(self, PS_CALL_SCAN, args, count, keyword_names);
}

static PyObject *kernel_opencl(PyObject *self, PyObject *const *args, Py_ssize_t count,
                               PyObject *keyword_names) {
    if (count > 0 || (keyword_names && PyTuple_GET_SIZE(keyword_names) > 0))
        return call_in_mode(self, PS_CALL_SOURCE, args, count, keyword_names);
    char *source = NULL;
    ps_error err;
    ps_status status = ps_kernel_general_source(parameters_of(self)->kernel, &source, &err);
    return ps_py_source_text(status, source, &err);
}

static PyObject *kernel_build(PyObject *self, PyObject *Py_UNUSED(unused)) {
    ps_device *device = ps_py_current_device();
    ps_error err;
    if (!device ||
        ps_py_check(ps_kernel_build_general(parameters_of(self)->kernel, device, &err), &err) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *kernel_ir(PyObject *self, PyObject *pass) {
    const char *name = PyUnicode_AsUTF8(pass);
    if (!name)
        return NULL;
    char *text = ps_print_ir(parameters_of(self)->kernel->ir, name);
    return text ? ps_py_source_text(PS_OK, text, NULL) : PyErr_NoMemory();
}

static PyObject *kernel_reduce(PyObject *self, PyObject *Py_UNUSED(unused)) {
    PyObject *compile = PyImport_ImportModule("pystream._compile");
    if (!compile)
        return NULL;
    PyObject *result =
        PyObject_CallMethod(compile, "_reduce", "Os", ((kernel_object *)self)->recipe,
                            parameters_of(self)->signature->name);
    Py_DECREF(compile);
    return result;
}

static PyObject *kernel_name(PyObject *self, void *Py_UNUSED(closure)) {
    return PyUnicode_FromString(parameters_of(self)->signature->name);
}

// The kernel's entry in its translation.
static const ps_translated_kernel *translated(PyObject *self) {
    const ps_kernel *kernel = parameters_of(self)->kernel;
    return &kernel->module->translation->kernels[kernel - kernel->module->kernels];
}

static PyObject *kernel_comment(PyObject *self, void *Py_UNUSED(closure)) {
    return ps_py_excerpt(translated(self)->comment);
}

static PyObject *kernel_text(PyObject *self, void *Py_UNUSED(closure)) {
    return ps_py_excerpt(translated(self)->text);
}

PyObject *ps_py_describe_parameter(const char *name, const char *declaration, ps_role role) {
    static const char *const roles[] = {
        [PS_ROLE_CONSTANT] = "constant", [PS_ROLE_INPUT] = "input",
        [PS_ROLE_OUTPUT] = "output",     [PS_ROLE_GATHER] = "gather",
        [PS_ROLE_SCATTER] = "scatter",   [PS_ROLE_ACCUMULATOR] = "accumulator",
        [PS_ROLE_VOUT] = "vout"};
    return Py_BuildValue("sss", name, declaration, roles[role]);
}

static PyObject *kernel_parameters(PyObject *self, void *Py_UNUSED(closure)) {
    const ps_kernel_signature *signature = parameters_of(self)->signature;
    PyObject *rows = PyList_New(0);
    for (int i = 0; rows && i < signature->param_count; i++) {
        const ps_param *param = &signature->params[i];
        ps_py_append(&rows, ps_py_describe_parameter(param->name, param->declaration, param->role));
    }
    return rows;
}

static PyObject *kernel_dtypes(PyObject *self, void *Py_UNUSED(closure)) {
    return PyList_AsTuple(parameters_of(self)->dtypes);
}

static PyObject *kernel_prints(PyObject *self, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(parameters_of(self)->kernel->ir->prints);
}

static PyObject *kernel_html(PyObject *self, PyObject *Py_UNUSED(unused)) {
    return ps_py_call("pystream._runtime.display", "kernel_html", self, NULL);
}

static PyObject *kernel_repr(PyObject *self) {
    PyObject *declaration = ps_py_kernel_declaration(parameters_of(self)->signature);
    PyObject *text = declaration ? PyUnicode_FromFormat("<pystream.Kernel %U>", declaration) : NULL;
    Py_XDECREF(declaration);
    return text;
}

static void kernel_dealloc(PyObject *object) {
    kernel_object *self = (kernel_object *)object;
    PyTypeObject *type = Py_TYPE(object);
    if (self->weak_references)
        PyObject_ClearWeakRefs(object);
    ps_parameters_clear(&self->parameters);
    ps_module_release(self->module);
    Py_XDECREF(self->recipe);
    type->tp_free(object);
    Py_DECREF(type);
}

PyObject *ps_py_kernel_new(ps_kernel *kernel, PyObject *recipe) {
    kernel_object *self = (kernel_object *)PyType_GenericAlloc(ps_py.kernel_type, 0);
    if (!self)
        return NULL;
    self->vectorcall = kernel_call;
    self->module = ps_module_retain(kernel->module);
    self->recipe = Py_NewRef(recipe);
    if (ps_parameters_init(&self->parameters, kernel) < 0)
        Py_CLEAR(self);
    return (PyObject *)self;
}

static PyMethodDef kernel_methods[] = {
    {"scan", PS_PY_METHOD(kernel_scan), METH_FASTCALL | METH_KEYWORDS,
     "scan($self, /, *args, axis=None, initial=None, **kwargs)\n--\n\n"
     "A reduction's running result, as `cumsum` is a sum's: along an axis, or over all elements."},
    {"opencl", PS_PY_METHOD(kernel_opencl), METH_FASTCALL | METH_KEYWORDS,
     "opencl($self, /, *args, **kwargs)\n--\n\n"
     "The OpenCL C that a call with these arguments would run; with none, the general form."},
    {"_build", kernel_build, METH_NOARGS, "Builds the general form on the current device."},
    {"_ir", kernel_ir, METH_O, "The IR as the pass of that name leaves it."},
    {"_repr_html_", kernel_html, METH_NOARGS, NULL},
    {"__reduce__", kernel_reduce, METH_NOARGS, NULL},
    {0},
};

static PyGetSetDef kernel_properties[] = {
    {"name", kernel_name, NULL, "The kernel's name in its source.", NULL},
    {"__name__", kernel_name, NULL, NULL, NULL},
    {"_comment", kernel_comment, NULL, "(filename, line, text) of the comment above it.", NULL},
    {"_text", kernel_text, NULL, "(filename, line, text) of its definition.", NULL},
    {"_parameters", kernel_parameters, NULL, "(name, declaration, role) for each.", NULL},
    {"_dtypes", kernel_dtypes, NULL, "Each parameter's, less its array and vector axes.", NULL},
    {"_prints", kernel_prints, NULL, "Whether it calls printf.", NULL},
    {0},
};

static PyMemberDef kernel_members[] = {
    {"__vectorcalloffset__", T_PYSSIZET, offsetof(kernel_object, vectorcall), READONLY, NULL},
    {"__weaklistoffset__", T_PYSSIZET, offsetof(kernel_object, weak_references), READONLY, NULL},
    {0},
};

static PyType_Slot kernel_slots[] = {
    {Py_tp_doc,
     "A kernel of a Module. Call it with its arguments, by position or by name.\n\n"
     "Outputs that are left out are allocated, and all outputs are returned: as streams\n"
     "if any argument is a stream, and otherwise as arrays. A call also takes these keywords.\n\n"
     "Args:\n"
     "    domain: The positions to run at: a shape, or slices such as `np.s_[1:-1]`.\n"
     "    resize: With True, inputs of any extents are stretched or shrunk to the domain.\n"
     "    axis: The axes that a reduction combines. By default, all.\n"
     "    keepdims: With True, those axes stay, with extent 1.\n"
     "    initial: The value that a reduction starts from."},
    {Py_tp_call, PyVectorcall_Call},
    {Py_tp_repr, kernel_repr},
    {Py_tp_dealloc, kernel_dealloc},
    {Py_tp_methods, kernel_methods},
    {Py_tp_getset, kernel_properties},
    {Py_tp_members, kernel_members},
    {0},
};

static PyType_Spec kernel_spec = {
    .name = "pystream.Kernel",
    .basicsize = sizeof(kernel_object),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = kernel_slots,
};

static PyObject *allow_borrowing(PyObject *Py_UNUSED(module), PyObject *allow) {
    return PyBool_FromLong(ps_call_allow_borrowing(allow == Py_True));
}

static PyMethodDef functions[] = {
    {"_translate", ps_py_translate, METH_VARARGS, "Compiles a recipe, for a Translation."},
    {"_outline_call", PS_PY_METHOD(ps_py_outline_call), METH_FASTCALL | METH_KEYWORDS,
     "Checks and describes a call, given the kernel, whether it scans, and the arguments."},
    {"_pack_constant", ps_py_pack_constant, METH_VARARGS,
     "Bytes that start with a value as the constant or accumulator of that index would take it."},
    {"_invert", PS_PY_METHOD(ps_py_invert), METH_FASTCALL | METH_KEYWORDS,
     "Inverts a scatter of a call, given the kernel, the scatter's index, and the arguments."},
    {"_allow_borrowing", allow_borrowing, METH_O,
     "For tests: with False, every device copies host arrays. Returns the old setting."},
    {0},
};

int ps_kernels_exec(PyObject *module) {
    if (ps_py_add_type(module, &kernel_spec, &ps_py.kernel_type) < 0 ||
        PyModule_AddFunctions(module, ps_py_table_functions) < 0 ||
        PyModule_AddFunctions(module, ps_py_adjoint_functions) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
