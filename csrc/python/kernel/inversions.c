// Inverts the scatter of one call, for pystream/_runtime/scatters.py.
#include <stdlib.h>

#include "base/threads/worker.h"
#include "compiler/ir/print.h"
#include "compiler/passes/inversion/inversion.h"
#include "python/call/steps.h"
#include "python/kernel/kernels.h"
#include "runtime/launch/fit.h"
#include "runtime/launch/stencils.h"

typedef struct {
    ps_call *call;
    ps_translation *translation; // The rest and the inverse, unless there are none.
    ir_scatter_launch launch;
    bool *is_consulted; // By parameter: a constant whose value mattered.
    ir_inversion result;
    const char *text;
} inversion_job;

static bool is_fair_length(int64_t length) {
    return length > 0 && length < IR_LONGEST_AXIS;
}

static bool describe_launch(const ps_call *call, ir_scatter_launch *launch) {
    const ps_domain *domain = &call->launch.domain;
    bool is_plain = true;
    launch->kernel = call->launch.kernel->ir;
    launch->rank = domain->rank;
    for (int axis = 0; axis < domain->rank; axis++) {
        launch->shape[axis] = domain->shape[axis];
        launch->begin[axis] = domain->start[axis];
        launch->end[axis] = domain->start[axis] + domain->count[axis];
        is_plain &= domain->step[axis] == 1 && domain->count[axis] > 0 &&
                    is_fair_length(domain->shape[axis]);
    }
    for (int index = 0; index < call->signature->param_count; index++) {
        const ps_argument *argument = &call->arguments[index];
        is_plain &= !argument->is_resized;
        for (int axis = 0; argument->planes && axis < argument->planes->rank; axis++)
            is_plain &= is_fair_length(argument->planes->shape[axis]);
    }
    return is_plain;
}

// An output that is left out has no planes. If its extent matters, the call is about to fail.
static bool read_source(void *state, const ir_inst *source, int64_t *value) {
    inversion_job *job = state;
    if (source->op == IR_EXTENT && !job->call->arguments[source->memory->param].planes)
        return false;
    bool is_known = ps_read_source(&job->call->launch, source, value);
    job->is_consulted[source->memory->param] |= is_known && source->op == IR_CONSTANT;
    return is_known;
}

static void invert(void *argument) {
    inversion_job *job = argument;
    ps_arena *arena = &job->translation->arena;
    int count = job->call->signature->param_count;
    int *ranks = PS_NEW_ARRAY(arena, int, count);
    for (int index = 0; index < count; index++)
        ranks[index] = job->call->operands[index].rank;
    job->launch.leading_ranks = ranks;
    job->is_consulted = PS_NEW_ARRAY(arena, bool, count);
    if (!describe_launch(job->call, &job->launch) ||
        !ir_invert(&(ps_context){.arena = arena}, &job->launch, &job->result))
        return;
    const ir_kernel *made[] = {job->result.rest.kernel, job->result.inverse.kernel};
    ps_translated_kernel *kernels = PS_NEW_ARRAY(arena, ps_translated_kernel, 2);
    ps_text text = {.arena = arena};
    job->translation->kernels = kernels;
    job->translation->kernel_count = made[1] ? 2 : 1;
    for (int i = 0; i < job->translation->kernel_count; i++) {
        kernels[i] = (ps_translated_kernel){.name = made[i]->signature.name,
                                            .is_entry_point = true,
                                            .signature = &made[i]->signature,
                                            .ir = made[i]};
        ir_print_kernel(&text, made[i]);
    }
    job->text = ps_text_string(&text);
}

// None if it has nothing to do.
static PyObject *describe_call(ir_new_call call, ps_module *module, int index) {
    if (!call.kernel || !call.kernel->element->body->first)
        Py_RETURN_NONE;
    PyObject *arguments = PyList_New(0);
    for (int i = 0; arguments && i < call.kernel->signature.param_count; i++)
        ps_py_append(&arguments, Py_BuildValue("iL", call.arguments[i].param,
                                               (long long)call.arguments[i].number));
    return arguments
               ? Py_BuildValue("NN", ps_py_kernel_new(&module->kernels[index], Py_None), arguments)
               : NULL;
}

static PyObject *describe_inversion(const inversion_job *job, ps_module *module) {
    const ir_inversion *result = &job->result;
    if (!module->translation->kernel_count)
        Py_RETURN_NONE;
    if (!ps_module_retain_parts(module, &job->call->launch.kernel->module, 1))
        return PyErr_NoMemory();
    PyObject *rest = describe_call(result->rest, module, 0);
    PyObject *inverse = rest ? describe_call(result->inverse, module, 1) : NULL;
    return Py_BuildValue("yNNiNiL", job->text, rest, inverse, result->saved_count,
                         ps_py_shape_tuple(result->block_rank, result->blocks), result->rank,
                         (long long)result->lanes);
}

static PyObject *list_consulted(const inversion_job *job) {
    PyObject *indices = PyList_New(0);
    for (int index = 0; indices && index < job->call->signature->param_count; index++)
        if (job->is_consulted[index])
            ps_py_append(&indices, PyLong_FromLong(index));
    return indices;
}

static PyObject *invert_call(ps_call *call, int target) {
    inversion_job job = {.call = call,
                         .translation = calloc(1, sizeof(ps_translation)),
                         .launch = {.target = target, .read = read_source, .state = &job}};
    if (!job.translation || !ps_run_in_arena(&job.translation->arena, invert, &job)) {
        ps_translation_free(job.translation);
        return PyErr_NoMemory();
    }
    ps_module *module;
    ps_error err;
    if (ps_py_check(ps_module_create(job.translation, &module, &err), &err) < 0)
        return NULL;
    PyObject *inversion = describe_inversion(&job, module);
    PyObject *answer = inversion ? Py_BuildValue("NN", inversion, list_consulted(&job)) : NULL;
    ps_module_release(module);
    return answer;
}

PyObject *ps_py_invert(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count,
                       PyObject *keyword_names) {
    if (count < 2 || !PyObject_TypeCheck(args[0], ps_py.kernel_type))
        return PyErr_Format(PyExc_TypeError, "expected a kernel and a parameter's index");
    ps_parameters *parameters = ps_py_kernel_parameters(args[0]);
    size_t target = PyLong_AsSize_t(args[1]);
    if (target >= (size_t)parameters->signature->param_count)
        return PyErr_Format(PyExc_IndexError, "there is no such parameter");
    ps_call *call = ps_call_start(parameters, PS_CALL_RUN);
    if (!call)
        return NULL;
    ps_error err;
    PyObject *answer = NULL;
    if (ps_call_match(call, args + 2, count - 2, keyword_names) == 0 && ps_call_check(call) == 0)
        answer = !call->launch.device ? PyErr_Format(PyExc_TypeError, "expected streams")
                 : ps_py_check(ps_launch_fit(&call->launch, &err), &err) < 0
                     ? NULL
                     : invert_call(call, (int)target);
    ps_call_release(call);
    return answer;
}
