// Checks a whole call, describes it, and hands it to the planner in pystream._blocks. The keys of a
// description are the fields of Call and Argument there.
#include "python/kernel/blocks.h"

#include "compiler/ir/ir.h"
#include "python/base/aliases.h"
#include "python/call/demand.h"
#include "python/call/steps.h"
#include "python/device/device.h"
#include "python/kernel/kernels.h"
#include "runtime/graph/graph.h"
#include "runtime/launch/derived.h"
#include "runtime/launch/fit.h"
#include "runtime/launch/state.h"

static PyObject *or_none(void *object) {
    return object ? object : Py_None;
}

// The NumPy function that joins two accumulations into a scatter target, or NULL if there is none.
static const char *combiner_of(const ps_call *call, int index) {
    static const char *const names[IR_ATOMIC_COUNT + 1] = {
        [IR_ATOMIC_ADD] = "add",       [IR_ATOMIC_MIN] = "fmin",
        [IR_ATOMIC_MAX] = "fmax",      [IR_ATOMIC_AND] = "bitwise_and",
        [IR_ATOMIC_OR] = "bitwise_or", [IR_ATOMIC_XOR] = "bitwise_xor"};
    const ps_param *param = ps_call_param(call, index);
    const ps_field *field = ps_call_fields(call, index);
    if (param->role != PS_ROLE_SCATTER || ps_call_takes_struct(call, index) ||
        field->scalar != ps_stream_scalar(field->scalar))
        return NULL;
    return names[call->parameters->kernel->ir->sole_updates[param->first_field]];
}

static PyObject *partial_dtype_of(const ps_call *call, int index) {
    ps_kernel *unrounded = NULL;
    ps_error err;
    if (ps_py_check(ps_kernel_unrounded(call->parameters->kernel, &unrounded, &err), &err) < 0)
        return NULL;
    return (PyObject *)ps_py_dtype_of(unrounded->signature->params[index].type);
}

// The axes that a block may cut.
static ps_shape shape_of(const ps_call *call, int index) {
    const ps_param *param = ps_call_param(call, index);
    if (param->role == PS_ROLE_GATHER || param->role == PS_ROLE_SCATTER)
        return (ps_shape){param->array_rank, call->arguments[index].planes->shape};
    if (param->role == PS_ROLE_INPUT)
        return ps_call_leading_shape(call, index);
    if (param->role == PS_ROLE_OUTPUT)
        return ps_domain_shape(&call->launch.domain);
    return (ps_shape){param->role == PS_ROLE_ACCUMULATOR ? call->result_rank : 0,
                      call->result_shape};
}

// Of a result that the planner may have to allocate.
static PyObject *element_shape_of(const ps_call *call, int index) {
    bool is_given = call->operands[index].given;
    if (is_given && ps_call_param(call, index)->role != PS_ROLE_ACCUMULATOR)
        return PyTuple_New(0);
    int64_t extents[PS_MAX_RANK];
    ps_shape leading = is_given ? (ps_shape){0, NULL} : shape_of(call, index);
    int rank = ps_call_result_shape(call, index, leading, extents);
    return rank < 0 ? NULL : ps_py_shape_tuple(rank - leading.rank, extents + leading.rank);
}

static bool is_same_view(PyArrayObject *array, PyArrayObject *written) {
    int64_t shift = 0;
    return ps_py_find_alias_shift(written, array, &shift) &&
           (intptr_t)PyArray_DATA(array) + shift == (intptr_t)PyArray_DATA(written) &&
           PyArray_ITEMSIZE(array) == PyArray_ITEMSIZE(written) &&
           PyArray_SAMESHAPE(array, written) &&
           PyArray_CompareLists(PyArray_STRIDES(array), PyArray_STRIDES(written),
                                PyArray_NDIM(array));
}

static bool is_also_an_output(const ps_call *call, int index) {
    const ps_operand *operands = call->operands;
    for (int other = 0; other < call->signature->param_count; other++)
        if (ps_call_param(call, other)->role == PS_ROLE_OUTPUT && operands[other].array &&
            is_same_view(operands[index].array, operands[other].array))
            return true;
    return false;
}

// `has_device` says that find_overlaps has run. This clears the mark that it left on the argument.
static PyObject *describe_argument(ps_call *call, int index, bool has_device) {
    ps_operand *operand = &call->operands[index];
    bool is_aliased = has_device && operand->array && !operand->is_borrowed;
    operand->is_borrowed = call->arguments[index].is_aliased = false;
    PyObject *data = operand->array ? (PyObject *)operand->array : (PyObject *)operand->stream;
    PyObject *element_shape = element_shape_of(call, index);
    if (!element_shape)
        return NULL;
    ps_shape shape = shape_of(call, index);
    // clang-format off
    return Py_BuildValue("{sO sO sN sN sO sN sz sL sL sL sN sN sN sN}",
        "given", or_none(operand->foreign ? operand->foreign : operand->given),
        "data", or_none(data ? data : operand->given),
        "shape", ps_py_shape_tuple(shape.rank, shape.extents),
        "element_shape", element_shape,
        "dtype", PyList_GET_ITEM(call->parameters->dtypes, index),
        "partial_dtype", partial_dtype_of(call, index),
        "combiner", combiner_of(call, index),
        "push_bound", (long long)ps_call_param(call, index)->push_bound,
        "element_bytes", (long long)ps_call_element_bytes(call, index),
        "nbytes", (long long)ps_call_argument_bytes(call, index),
        "needs_old_values", PyBool_FromLong(ps_call_needs_old_values(call, index)),
        "could_borrow", PyBool_FromLong(has_device && ps_call_could_borrow(call, index)),
        "is_aliased", PyBool_FromLong(is_aliased),
        "is_also_an_output", PyBool_FromLong(is_aliased && is_also_an_output(call, index)));
    // clang-format on
}

static PyObject *describe_arguments(ps_call *call, bool has_device) {
    PyObject *all = PyTuple_New(call->signature->param_count);
    for (int index = 0; all && index < call->signature->param_count; index++) {
        PyObject *one = describe_argument(call, index, has_device);
        if (one)
            PyTuple_SET_ITEM(all, index, one);
        else
            Py_CLEAR(all);
    }
    return all;
}

static PyObject *describe(PyObject *kernel, ps_call *call, bool has_device) {
    const ps_domain *domain = &call->launch.domain;
    const int64_t *folded =
        call->parameters->accumulator_count ? call->launch.fold_shape : domain->count;
    PyObject *arguments = describe_arguments(call, has_device);
    if (!arguments)
        return NULL;
    // clang-format off
    return Py_BuildValue("{sO sN sN sN sN sN sN sO sN sN sN sN si}",
        "kernel", kernel,
        "arguments", arguments,
        "shape", ps_py_shape_tuple(domain->rank, domain->shape),
        "starts", ps_py_shape_tuple(domain->rank, domain->start),
        "steps", ps_py_shape_tuple(domain->rank, domain->step),
        "counts", ps_py_shape_tuple(domain->rank, domain->count),
        "fold_shape", ps_py_shape_tuple(domain->rank, folded),
        "initial", or_none(call->options[PS_OPTION_INITIAL]),
        "device", has_device ? ps_py_device_object(call->launch.device) : Py_NewRef(Py_None),
        "fits", PyBool_FromLong(has_device && ps_call_fits(call)),
        "returns_scalars", PyBool_FromLong(call->returns_scalars),
        "keeps_order", PyBool_FromLong(call->signature->form == PS_FORM_ORDERED_FOLD),
        "group_size", call->signature->group_size ? call->signature->group_size : 1);
    // clang-format on
}

// Makes a plain call's test as if every array were borrowed. It unmarks those that need a copy, and
// copies any such stream.
static int find_overlaps(ps_call *call) {
    for (int index = 0; index < call->signature->param_count; index++)
        call->operands[index].is_borrowed = call->operands[index].array != NULL;
    return ps_call_resolve_overlap(call);
}

// A traceback may keep the description, and must not keep device memory with it.
static void free_copies(const ps_call *call) {
    for (int index = 0; index < call->signature->param_count; index++) {
        const ps_operand *operand = &call->operands[index];
        if (operand->stream && (PyObject *)operand->stream != operand->given)
            ps_py_stream_free(operand->stream);
    }
}

// What would stop the whole launch must stop its first block.
static int check_on(const ps_call *call, ps_device *device) {
    ps_launch launch = call->launch;
    launch.device = device;
    ps_error err;
    if (!device || ps_py_check(ps_launch_fit(&launch, &err), &err) < 0)
        return -1;
    return ps_py_check(ps_check_launch(&launch, launch.kernel->ir, &err), &err);
}

static PyObject *run_whole(ps_call *call) {
    int oversized = ps_call_find_oversized(call);
    PyObject *results = ps_call_place(call) < 0 ? NULL : ps_call_run(call);
    if (results || oversized < 0 || !PyErr_ExceptionMatches(ps_py.memory_error))
        return results;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_Format(type,
                 "%S. If each instance subscripts '%s' only near its own position on the first "
                 "axis, ps.chunked(..., depth=) can cut it into pieces",
                 value, ps_call_param(call, oversized)->name);
    Py_DECREF(type);
    Py_XDECREF(value);
    Py_XDECREF(traceback);
    return NULL;
}

// Takes over the planner's answer: results, NULL, or NotImplemented to have the call run whole.
static PyObject *take_back(ps_call *call, PyObject *results) {
    if (results == Py_NotImplemented) {
        Py_DECREF(results);
        return run_whole(call);
    }
    if (results && ps_call_collect_faults(call) < 0)
        Py_CLEAR(results);
    free_copies(call);
    return results;
}

// Takes over both.
static PyObject *end_call(ps_call *call, PyObject *results) {
    if (results && ps_call_catch_up_loans(call) < 0)
        Py_CLEAR(results);
    ps_call_release(call);
    return results;
}

// Has the planner run a plain call, and releases it.
static PyObject *hand_over(PyObject *kernel, ps_call *call) {
    if (check_on(call, call->launch.device) < 0) { // The whole call finds its own first error.
        PyErr_Clear();
        return end_call(call, run_whole(call));
    }
    PyObject *description = find_overlaps(call) < 0 ? NULL : describe(kernel, call, true);
    PyObject *results =
        description ? ps_py_call("pystream._blocks.chunked", "run_plain_call", description, NULL)
                    : NULL;
    Py_XDECREF(description);
    return end_call(call, take_back(call, results));
}

// Nothing is written until every vout has its memory.
static bool found_no_room_to_push(const ps_call *call) {
    for (int index = 0; index < call->signature->param_count; index++)
        if (ps_call_param(call, index)->role == PS_ROLE_VOUT && !call->values[index])
            return PyErr_ExceptionMatches(ps_py.memory_error);
    return false;
}

PyObject *ps_py_run_in_blocks(PyObject *kernel, ps_call *call, PyObject *const *args,
                              Py_ssize_t positional_count, PyObject *keyword_names) {
    if (ps_call_has_unbounded_vout(call) && ps_call_fits(call)) {
        // Only trying can tell. Under fusion, a vout would get its buffer before its memory.
        int paused = ps_graph_pause();
        PyObject *results = run_whole(call);
        ps_graph_resume(paused);
        if (results || !found_no_room_to_push(call))
            return end_call(call, results);
        PyErr_Clear();
        ps_call_release(call);
        call = ps_call_prepare(ps_py_kernel_parameters(kernel), PS_CALL_RUN, args, positional_count,
                               keyword_names);
    }
    return call ? hand_over(kernel, call) : NULL;
}

// `values` and `names` are tuples, as a vectorcall has them. They must outlast the call.
static ps_call *checked_call(PyObject *kernel, PyObject *values, PyObject *names) {
    Py_ssize_t positional_count = PyTuple_GET_SIZE(values) - PyTuple_GET_SIZE(names);
    ps_call *call = ps_call_start(ps_py_kernel_parameters(kernel), PS_CALL_RUN);
    if (call && (ps_call_match(call, PySequence_Fast_ITEMS(values), positional_count, names) < 0 ||
                 ps_call_check(call) < 0)) {
        ps_call_release(call);
        return NULL;
    }
    return call;
}

static PyObject *describe_call(PyObject *Py_UNUSED(module), PyObject *request) {
    PyObject *kernel, *values, *names;
    if (!PyArg_ParseTuple(request, "O!O!O!", ps_py.kernel_type, &kernel, &PyTuple_Type, &values,
                          &PyTuple_Type, &names))
        return NULL;
    ps_call *call = checked_call(kernel, values, names);
    if (!call)
        return NULL;
    PyObject *description = describe(kernel, call, false);
    ps_call_release(call);
    return description;
}

// With no `devices`, the call runs on that of its streams, or else on the current one.
static int check_on_devices(ps_call *call, PyObject *devices) {
    Py_ssize_t count = PyTuple_GET_SIZE(devices);
    if (!call->launch.device)
        call->launch.device = ps_py_find_device(count ? PyTuple_GET_ITEM(devices, 0) : NULL);
    for (Py_ssize_t i = 0; i < count; i++)
        if (check_on(call, ps_py_find_device(PyTuple_GET_ITEM(devices, i))) < 0)
            return -1;
    return count ? 0 : check_on(call, call->launch.device);
}

static PyObject *run_call(PyObject *Py_UNUSED(module), PyObject *request) {
    PyObject *kernel, *values, *names, *devices, *run;
    if (!PyArg_ParseTuple(request, "O!O!O!O!O", ps_py.kernel_type, &kernel, &PyTuple_Type, &values,
                          &PyTuple_Type, &names, &PyTuple_Type, &devices, &run))
        return NULL;
    ps_call *call = checked_call(kernel, values, names);
    if (!call)
        return NULL;
    PyObject *description = check_on_devices(call, devices) < 0 || find_overlaps(call) < 0
                                ? NULL
                                : describe(kernel, call, true);
    PyObject *results = description ? PyObject_CallOneArg(run, description) : NULL;
    Py_XDECREF(description);
    return end_call(call, take_back(call, results));
}

static PyMethodDef functions[] = {
    {"_describe_call", describe_call, METH_VARARGS,
     "Makes every check of a call that needs no device, and describes it."},
    {"_run_call", run_call, METH_VARARGS,
     "Checks a call for some devices, and has a function run it from its description."},
    {0},
};

int ps_py_blocks_exec(PyObject *module) {
    return PyModule_AddFunctions(module, functions) < 0 ? -1 : ps_py_block_queue_exec(module);
}
