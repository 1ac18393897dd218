// What pystream._blocks.blocks needs: a kernel's parameters, a call's shapes, and calls on single
// blocks.
#include "python/pieces/pieces.h"

#include "python/device/device.h"
#include "python/kernel/kernels.h"
#include "python/pieces/job.h"
#include "runtime/graph/graph.h"

// `describe` is called for each parameter.
static PyObject *tuple_by_parameter(const ps_call *call,
                                    PyObject *(*describe)(const ps_call *, int)) {
    PyObject *all = PyTuple_New(call->signature->param_count);
    for (int index = 0; all && index < call->signature->param_count; index++) {
        PyObject *one = describe(call, index);
        if (one)
            PyTuple_SET_ITEM(all, index, one);
        else
            Py_CLEAR(all);
    }
    return all;
}

static PyObject *describe_parameter(const ps_call *call, int index) {
    static const char *const roles[] = {
        [PS_ROLE_CONSTANT] = "constant",      [PS_ROLE_INPUT] = "input",
        [PS_ROLE_OUTPUT] = "output",          [PS_ROLE_GATHER] = "gather",
        [PS_ROLE_SCATTER] = "scatter",        [PS_ROLE_VOUT] = "vout",
        [PS_ROLE_ACCUMULATOR] = "accumulator"};
    const ps_param *param = ps_call_param(call, index);
    return Py_BuildValue(
        "(ssONiz)", param->name, roles[param->role], PyList_GET_ITEM(call->plan->dtypes, index),
        ps_py_shape_tuple(ps_call_element_rank(call, index), ps_call_fields(call, index)->lengths),
        param->array_rank, ps_scatter_combiner(call->plan->kernel, index));
}

static PyObject *describe_kernel(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *kernel;
    if (!PyArg_ParseTuple(args, "O!", ps_py.kernel_type, &kernel))
        return NULL;
    ps_call_plan *plan = ps_py_kernel_plan(kernel);
    const ps_call call = {.plan = plan, .signature = plan->signature};
    return Py_BuildValue("(NNi)", tuple_by_parameter(&call, describe_parameter),
                         PyBool_FromLong(plan->signature->form == PS_FORM_ORDERED_FOLD),
                         (int)plan->signature->group_size);
}

static PyObject *result_shape_of(const ps_call *call, int index) {
    ps_role role = ps_call_param(call, index)->role;
    if (role != PS_ROLE_OUTPUT && role != PS_ROLE_ACCUMULATOR)
        Py_RETURN_NONE;
    if (call->operands[index].given)
        return PyObject_GetAttrString(call->operands[index].given, "shape");
    ps_shape leading = role == PS_ROLE_OUTPUT ? ps_domain_shape(&call->launch.domain)
                                              : (ps_shape){call->result_rank, call->result_shape};
    int64_t extents[PS_MAX_RANK];
    int rank = ps_call_result_shape(call, index, leading, extents);
    return rank < 0 ? NULL : ps_py_shape_tuple(rank, extents);
}

static PyObject *describe_argument(const ps_call *call, int index) {
    const ps_operand *operand = &call->operands[index];
    return Py_BuildValue("(OiN)", operand->given ? operand->given : Py_None,
                         call->arguments[index].planes ? operand->rank : -1,
                         result_shape_of(call, index));
}

static PyObject *describe_call(const ps_call *call) {
    const ps_domain *domain = &call->launch.domain;
    int rank = domain->rank;
    PyObject *arguments = tuple_by_parameter(call, describe_argument);
    if (!arguments)
        return NULL;
    return Py_BuildValue(
        "(NNNNNN)", arguments, ps_py_shape_tuple(rank, domain->shape),
        ps_py_shape_tuple(rank, domain->start), ps_py_shape_tuple(rank, domain->step),
        ps_py_shape_tuple(rank, domain->count),
        ps_py_shape_tuple(rank,
                          call->plan->accumulator_count ? call->launch.fold_shape : domain->count));
}

static PyObject *survey(PyObject *Py_UNUSED(module), PyObject *request) {
    PyObject *kernel, *args, *keywords;
    if (!PyArg_ParseTuple(request, "O!O!O!", ps_py.kernel_type, &kernel, &PyTuple_Type, &args,
                          &PyDict_Type, &keywords))
        return NULL;
    ps_call *call = ps_py_matched_call(ps_py_kernel_plan(kernel), args, keywords);
    if (!call)
        return NULL;
    PyObject *description = ps_call_check(call) < 0 ? NULL : describe_call(call);
    ps_call_release(call);
    return description;
}

static int read_numbers(const ps_call *call, int index, PyObject *tuple, int count,
                        int64_t *numbers) {
    int given = ps_py_parse_shape(tuple, numbers);
    if (given < 0 || given == count)
        return given;
    return PS_SHAPE_FAIL(call, index, "expected a block's place on %d axes, got %R", count, tuple);
}

static int read_region(const ps_call *call, int index, PyObject *item, ps_region *region) {
    PyObject *shape, *corner, *depth;
    if (item == Py_None)
        return 0;
    if (!PyArg_ParseTuple(item, "OOO", &shape, &corner, &depth))
        return -1;
    const ps_param *param = ps_call_param(call, index);
    bool has_subscripts = param->role == PS_ROLE_GATHER || param->role == PS_ROLE_SCATTER;
    int rank = has_subscripts ? param->array_rank : call->operands[index].rank;
    region->is_set = true;
    if (read_numbers(call, index, shape, rank, region->shape) < 0 ||
        read_numbers(call, index, corner, rank, region->corner) < 0)
        return -1;
    return read_numbers(call, index, depth, rank, region->depth);
}

static int read_block(const ps_call *call, PyObject *place, ps_block *block) {
    PyObject *shape, *corner, *regions;
    int rank = call->launch.domain.rank;
    if (!PyArg_ParseTuple(place, "OOO!", &shape, &corner, &PyTuple_Type, &regions) ||
        read_numbers(call, PS_WHOLE_CALL, shape, rank, block->shape) < 0 ||
        read_numbers(call, PS_WHOLE_CALL, corner, rank, block->corner) < 0)
        return -1;
    for (int index = 0; index < call->signature->param_count; index++) {
        PyObject *item = PyTuple_GetItem(regions, index);
        if (!item || read_region(call, index, item, &block->regions[index]) < 0)
            return -1;
    }
    return 0;
}

static int check_and_place(ps_call *call) {
    if (ps_call_check(call) < 0)
        return -1;
    if (!call->launch.device && !(call->launch.device = ps_py_current_device()))
        return -1;
    return ps_call_place(call);
}

static PyObject *run_at(ps_call *call, PyObject *place) {
    ps_block block = {.regions =
                          PyMem_Calloc((size_t)call->signature->param_count, sizeof(ps_region))};
    if (!block.regions)
        return PyErr_NoMemory();
    call->launch.own_watch = ps_call_awaits_launch(call) ? &call->watch : NULL;
    bool is_queued = read_block(call, place, &block) >= 0 && ps_part_launch(call, &block) == 0;
    PyMem_Free(block.regions);
    return is_queued ? ps_call_finish(call) : NULL;
}

static PyObject *call_at(ps_call_plan *plan, PyObject *args, PyObject *keywords, PyObject *place) {
    ps_call *call = ps_py_matched_call(plan, args, keywords);
    if (!call)
        return NULL;
    int paused = ps_graph_pause();
    PyObject *results = check_and_place(call) < 0 ? NULL : run_at(call, place);
    ps_graph_resume(paused);
    ps_call_release(call);
    return results;
}

static PyObject *run_block(PyObject *Py_UNUSED(module), PyObject *request) {
    PyObject *kernel, *args, *keywords, *place;
    int is_partial;
    if (!PyArg_ParseTuple(request, "O!O!O!O!p", ps_py.kernel_type, &kernel, &PyTuple_Type, &args,
                          &PyDict_Type, &keywords, &PyTuple_Type, &place, &is_partial))
        return NULL;
    if (!is_partial)
        return call_at(ps_py_kernel_plan(kernel), args, keywords, place);
    ps_call_plan plan = {0};
    PyObject *results = ps_partial_plan_init(&plan, ps_py_kernel_plan(kernel)->kernel) < 0
                            ? NULL
                            : call_at(&plan, args, keywords, place);
    ps_call_plan_clear(&plan);
    return results;
}

// The merger's parameters are the kernel's and then the partial results. Only the first axis of
// those is folded.
static PyObject *run_merger(ps_call_plan *plan, PyObject *arguments, PyObject *initial) {
    if (PyTuple_GET_SIZE(arguments) != plan->signature->param_count || !plan->accumulator_count)
        return PyErr_Format(ps_py.argument_error, "expected a reduction and its partial results");
    PyObject *axis = PyLong_FromLong(0), *results = NULL;
    ps_call *call = axis ? ps_call_start(plan, PS_CALL_RUN) : NULL;
    if (call) {
        for (int index = 0; index < plan->signature->param_count; index++)
            if (PyTuple_GET_ITEM(arguments, index) != Py_None)
                call->operands[index].given = Py_NewRef(PyTuple_GET_ITEM(arguments, index));
        call->options[PS_OPTION_AXIS] = axis;
        call->options[PS_OPTION_INITIAL] = initial == Py_None ? NULL : initial;
        results = check_and_place(call) < 0 ? NULL : ps_call_run(call);
        ps_call_release(call);
    }
    Py_XDECREF(axis);
    return results;
}

static PyObject *merge(PyObject *Py_UNUSED(module), PyObject *request) {
    PyObject *kernel, *arguments, *initial;
    int is_last;
    if (!PyArg_ParseTuple(request, "O!O!Op", ps_py.kernel_type, &kernel, &PyTuple_Type, &arguments,
                          &initial, &is_last))
        return NULL;
    ps_call_plan plan = {0};
    PyObject *results = ps_merger_plan_init(&plan, ps_py_kernel_plan(kernel)->kernel, is_last) < 0
                            ? NULL
                            : run_merger(&plan, arguments, initial);
    ps_call_plan_clear(&plan);
    return results;
}

static PyMethodDef functions[] = {
    {"_describe_kernel", describe_kernel, METH_VARARGS, NULL},
    {"_survey", survey, METH_VARARGS, NULL},
    {"_run_block", run_block, METH_VARARGS, NULL},
    {"_merge", merge, METH_VARARGS, NULL},
    {0},
};

int ps_py_blocks_exec(PyObject *module) {
    return PyModule_AddFunctions(module, functions);
}
