// The adjoint pass as Python sees it. Nothing is cached here.
#include "python/kernel/adjoints.h"

#include "base/threads/worker.h"
#include "compiler/front/limits.h"
#include "compiler/lower/kernel.h"

static const ir_kernel *ir_of(PyObject *kernel) {
    return ps_py_kernel_parameters(kernel)->kernel->ir;
}

// Without `derive`, it asks for the map in front of a fold.
typedef struct {
    const ir_kernel *source, *result;
    ir_derivation *derive;
    const void *recipe;
    size_t recipe_bytes;
    ps_context *context;
    char refusal[4096]; // The arena goes with a failure.
} derivation;

static void derive_or_fail(void *argument) {
    derivation *job = argument;
    if (!job->derive) {
        job->result = ir_unfolded(job->context, job->source);
        return;
    }
    void *kept = ps_allocate(job->context->arena, job->recipe_bytes, 1);
    job->result = ir_derived(job->context, job->source, job->derive,
                             memcpy(kept, job->recipe, job->recipe_bytes));
}

static const ir_kernel *make(ps_context *context, const void *recipe) {
    derivation *job = *(derivation *const *)recipe;
    job->context = context;
    context->arena->budget = PS_MAX_TRANSLATION_BYTES;
    const ps_diagnostic *error = ps_try(context, derive_or_fail, job);
    if (error) {
        (void)snprintf(job->refusal, sizeof job->refusal, "%s", error->text);
        ps_rethrow(context, error);
    }
    return job->result;
}

static PyObject *new_kernel(PyObject *kernel, derivation *job) {
    ps_module *source = ps_py_kernel_parameters(kernel)->kernel->module, *module;
    job->source = ir_of(kernel);
    ps_translation *translation = ps_make_kernel(make, (const void *)&job);
    if (*job->refusal)
        PyErr_Format(ps_py.gradient_error, "%s", job->refusal);
    else if (!translation)
        PyErr_Format(ps_py.memory_error, "differentiating '%s' takes too much of the host's memory",
                     job->source->signature.name);
    ps_error err;
    if (!translation || ps_py_check(ps_module_create(translation, &module, &err), &err) < 0)
        return NULL;
    PyObject *made = ps_module_retain_parts(module, &source, 1)
                         ? ps_py_kernel_new(module->kernels, Py_None)
                         : PyErr_NoMemory();
    ps_module_release(module);
    return made;
}

PyObject *ps_py_derived_kernel(PyObject *kernel, ir_derivation *derive, const void *recipe,
                               size_t recipe_bytes) {
    return new_kernel(
        kernel, &(derivation){.derive = derive, .recipe = recipe, .recipe_bytes = recipe_bytes});
}

static int read_indices(PyObject *indices, bool *flags, int count) {
    PyObject *items = PySequence_Tuple(indices);
    for (Py_ssize_t i = 0; items && i < PyTuple_GET_SIZE(items); i++) {
        size_t index = PyLong_AsSize_t(PyTuple_GET_ITEM(items, i));
        if (index < (size_t)count) {
            flags[index] = true;
        } else {
            PyErr_SetString(PyExc_IndexError, "the kernel has no such parameter");
            Py_CLEAR(items);
        }
    }
    Py_XDECREF(items);
    return PyErr_Occurred() ? -1 : 0;
}

ps_adjoint_recipe *ps_py_adjoint_recipe(PyObject *kernel, PyObject *wanted, PyObject *seeded,
                                        int domain_rank, size_t *bytes) {
    int count = ir_of(kernel)->signature.param_count;
    if (ps_py_check_rank(domain_rank) < 0)
        return NULL;
    *bytes = sizeof(ps_adjoint_recipe) + 3 * (size_t)count;
    ps_adjoint_recipe *recipe = PyMem_Calloc(1, *bytes);
    if (!recipe)
        return (ps_adjoint_recipe *)PyErr_NoMemory();
    recipe->domain_rank = domain_rank;
    if (read_indices(wanted, recipe->flags, count) == 0 &&
        read_indices(seeded, recipe->flags + count, count) == 0)
        return recipe;
    PyMem_Free(recipe);
    return NULL;
}

const ir_kernel *ps_derive_adjoint(ps_context *context, const ir_kernel *lowered,
                                   const void *recipe) {
    const ps_adjoint_recipe *given = recipe;
    ptrdiff_t count = lowered->signature.param_count;
    ir_adjoint_request request = {.is_wanted = given->flags,
                                  .is_seeded = given->flags + count,
                                  .is_wide = given->flags + 2 * count,
                                  .domain_rank = given->domain_rank,
                                  .is_election = given->is_election};
    return ir_differentiate(context, lowered, &request);
}

static PyObject *describe_use(PyObject *kernel, PyObject *adjoint, int index) {
    static const char *const kinds[IR_USE_COUNT] = {
        [IR_USE_VALUE] = "value", [IR_USE_WORK] = "work",         [IR_USE_RESULT] = "result",
        [IR_USE_SEED] = "seed",   [IR_USE_GRADIENT] = "gradient", [IR_USE_CLAIMS] = "claims",
        [IR_USE_SHAPE] = "shape"};
    ir_use use = ir_of(adjoint)->uses[index];
    if (use.kind == IR_USE_CLAIMS)
        return Py_BuildValue(
            "siL", kinds[use.kind], use.param,
            (long long)ir_claims_per_element(&ir_of(kernel)->signature, use.param));
    return Py_BuildValue("siO", kinds[use.kind], use.param,
                         PyList_GET_ITEM(ps_py_kernel_parameters(adjoint)->dtypes, index));
}

PyObject *ps_py_describe_adjoint(PyObject *kernel, PyObject *adjoint) {
    if (!adjoint)
        return NULL;
    PyObject *uses = PyList_New(0);
    for (int i = 0; uses && i < ir_of(adjoint)->signature.param_count; i++)
        ps_py_append(&uses, describe_use(kernel, adjoint, i));
    if (uses)
        Py_SETREF(uses, PyList_AsTuple(uses));
    return Py_BuildValue("NN", adjoint, uses);
}

static bool has_use(PyObject *adjoint, ir_use_kind kind) {
    for (int i = 0; i < ir_of(adjoint)->signature.param_count; i++)
        if (ir_of(adjoint)->uses[i].kind == kind)
            return true;
    return false;
}

static PyObject *list_steps(PyObject *kernel, ps_adjoint_recipe *recipe, size_t bytes) {
    PyObject *adjoint = ps_py_derived_kernel(kernel, ps_derive_adjoint, recipe, bytes);
    if (!adjoint || !has_use(adjoint, IR_USE_GRADIENT)) {
        Py_XDECREF(adjoint);
        return PyErr_Occurred() ? NULL : PyTuple_New(0);
    }
    recipe->is_election = has_use(adjoint, IR_USE_CLAIMS);
    PyObject *last = ps_py_describe_adjoint(kernel, adjoint);
    if (!last || !recipe->is_election)
        return Py_BuildValue("(N)", last);
    PyObject *election = ps_py_derived_kernel(kernel, ps_derive_adjoint, recipe, bytes);
    return Py_BuildValue("(NN)", ps_py_describe_adjoint(kernel, election), last);
}

static PyObject *adjoint(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *kernel, *wanted, *seeded, *wide = NULL;
    int rank;
    size_t bytes;
    if (!PyArg_ParseTuple(args, "O!OOi|O", ps_py.kernel_type, &kernel, &wanted, &seeded, &rank,
                          &wide))
        return NULL;
    ps_adjoint_recipe *recipe = ps_py_adjoint_recipe(kernel, wanted, seeded, rank, &bytes);
    int count = ir_of(kernel)->signature.param_count;
    bool is_read =
        recipe && (!wide || read_indices(wide, recipe->flags + 2 * (ptrdiff_t)count, count) == 0);
    PyObject *steps = is_read ? list_steps(kernel, recipe, bytes) : NULL;
    PyMem_Free(recipe);
    return steps;
}

typedef struct {
    ps_arena arena;
    ps_context context;
    const ir_kernel *kernel;
    const bool *is_wanted, *is_dependent;
} search;

static void find_dependents(void *argument) {
    search *job = argument;
    job->is_dependent = ir_dependents_in(&job->context, job->kernel, job->is_wanted);
}

static PyObject *list_dependents(search *job) {
    job->context.arena = &job->arena;
    if (!ps_run_in_arena(&job->arena, find_dependents, job))
        return job->context.error
                   ? PyErr_Format(ps_py.gradient_error, "%s", job->context.error->text)
                   : PyErr_NoMemory();
    PyObject *indices = PyList_New(0);
    for (int i = 0; indices && i < job->kernel->signature.param_count; i++)
        if (job->is_dependent[i])
            ps_py_append(&indices, PyLong_FromLong(i));
    if (indices)
        Py_SETREF(indices, PyList_AsTuple(indices));
    return indices;
}

static PyObject *dependents(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *kernel, *wanted;
    size_t bytes;
    if (!PyArg_ParseTuple(args, "O!O", ps_py.kernel_type, &kernel, &wanted))
        return NULL;
    ps_adjoint_recipe *recipe = ps_py_adjoint_recipe(kernel, wanted, wanted, 0, &bytes);
    if (!recipe)
        return NULL;
    search job = {.kernel = ir_of(kernel), .is_wanted = recipe->flags};
    PyObject *indices = list_dependents(&job);
    ps_arena_release(&job.arena);
    PyMem_Free(recipe);
    return indices;
}

static PyObject *map_of_fold(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *kernel;
    if (!PyArg_ParseTuple(args, "O!", ps_py.kernel_type, &kernel))
        return NULL;
    if (ir_of(kernel)->signature.form == PS_FORM_MAP)
        return Py_NewRef(kernel);
    return new_kernel(kernel, &(derivation){0});
}

static PyObject *may_race(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *kernel;
    int rank;
    if (!PyArg_ParseTuple(args, "O!i", ps_py.kernel_type, &kernel, &rank) ||
        ps_py_check_rank(rank) < 0)
        return NULL;
    return PyBool_FromLong(ir_may_race(ir_of(kernel), rank));
}

static const char *fold_name(ir_op op) {
    static const char *const names[] = {
        [IR_ADD] = "add", [IR_MUL] = "mul", [IR_MIN] = "min", [IR_MAX] = "max"};
    return (int)op < PS_COUNT_OF(names) && names[op] ? names[op] : "other";
}

// Those of one parameter, whose accumulator scalars start at *next.
static PyObject *list_folds(const ir_kernel *kernel, const ps_param *param, int *next) {
    PyObject *names = PyList_New(0);
    for (int i = 0; param->role == PS_ROLE_ACCUMULATOR && i < param->field_count; i++) {
        int64_t span = ir_memory_span(kernel->field_memories[param->first_field + i], 0);
        for (int64_t part = 0; names && part < span; part++)
            ps_py_append(&names,
                         PyUnicode_FromString(fold_name(kernel->accumulators[(*next)++].op)));
    }
    if (names)
        Py_SETREF(names, PyList_AsTuple(names));
    return names;
}

static PyObject *folds(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *kernel;
    if (!PyArg_ParseTuple(args, "O!", ps_py.kernel_type, &kernel))
        return NULL;
    const ps_kernel_signature *signature = &ir_of(kernel)->signature;
    if (signature->form == PS_FORM_ORDERED_FOLD)
        Py_RETURN_NONE;
    PyObject *rows = PyList_New(0);
    for (int i = 0, next = 0; rows && i < signature->param_count; i++)
        ps_py_append(&rows, list_folds(ir_of(kernel), &signature->params[i], &next));
    if (rows)
        Py_SETREF(rows, PyList_AsTuple(rows));
    return rows;
}

PyMethodDef ps_py_adjoint_functions[] = {
    {"_adjoint", adjoint, METH_VARARGS,
     "The (kernel, uses) to run in turn, for a kernel, the indices of its wanted parameters and of "
     "its seeded results, its domain's rank, and the gathers whose gradients add up in double."},
    {"_dependents", dependents, METH_VARARGS,
     "The indices of a kernel's results that depend on the parameters with these."},
    {"_may_race", may_race, METH_VARARGS,
     "Whether a kernel's results may depend on the order of its instances, at a domain's rank."},
    {"_map_of_fold", map_of_fold, METH_VARARGS, "A reduction with outputs for its accumulators."},
    {"_folds", folds, METH_VARARGS,
     "By parameter, the operator of each accumulator scalar. None for a combining step."},
    {0},
};
