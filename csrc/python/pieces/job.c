// The beginning and end of a call that runs in pieces.
#include "python/pieces/job.h"

#include "compiler/ir/ir.h"

bool ps_pieces_can_cut(const ps_call *whole) {
    const ps_domain *domain = &whole->launch.domain;
    return domain->rank > 0 && ps_shape_size(ps_domain_counts(domain)) > 0;
}

bool ps_call_has_unbounded_vout(const ps_call *call) {
    for (int index = 0; call->plan->vout_count && index < call->signature->param_count; index++)
        if (ps_call_param(call, index)->role == PS_ROLE_VOUT &&
            !ps_call_param(call, index)->push_bound)
            return true;
    return false;
}

int ps_pieces_init(ps_pieces *job, ps_call *whole, ps_device *const *devices, int count) {
    job->whole = whole;
    job->shares = PyMem_Calloc((size_t)ps_pieces_param_count(job), sizeof(ps_share));
    job->lanes = PyMem_Calloc((size_t)count, sizeof(ps_lane_record));
    if (!job->shares || !job->lanes) {
        PyErr_NoMemory();
        return -1;
    }
    job->lane_count = count;
    for (int lane = 0; lane < count; lane++)
        job->lanes[lane].device = devices[lane];
    for (int index = 0; index < ps_pieces_param_count(job); index++)
        job->shares[index].depth = PS_ANY_DEPTH;
    return 0;
}

void ps_pieces_clear(ps_pieces *job) {
    ps_pieces_drop_partials(job);
    for (int index = 0; job->shares && index < ps_pieces_param_count(job); index++) {
        Py_XDECREF(job->shares[index].array);
        Py_XDECREF(job->shares[index].result);
    }
    for (int lane = 0; lane < job->lane_count; lane++)
        Py_XDECREF(job->lanes[lane].targets);
    PyMem_Free(job->shares);
    PyMem_Free(job->lanes);
    ps_call_plan_clear(&job->partial);
    ps_call_plan_clear(&job->merger);
    ps_call_plan_clear(&job->last_merger);
    Py_XDECREF(job->progress);
    Py_XDECREF(job->fault);
    *job = (ps_pieces){0};
}

const char *ps_scatter_combiner(const ps_kernel *kernel, int index) {
    static const char *const names[IR_ATOMIC_COUNT + 1] = {
        [IR_ATOMIC_ADD] = "add",       [IR_ATOMIC_MIN] = "fmin",
        [IR_ATOMIC_MAX] = "fmax",      [IR_ATOMIC_AND] = "bitwise_and",
        [IR_ATOMIC_OR] = "bitwise_or", [IR_ATOMIC_XOR] = "bitwise_xor"};
    const ps_param *param = &kernel->signature->params[index];
    const ps_field *field = &kernel->signature->fields[param->first_field];
    const ir_kernel *ir = kernel->ir;
    if (param->role != PS_ROLE_SCATTER || field->path[0] ||
        field->scalar != ps_stream_scalar(field->scalar))
        return NULL;
    return names[ir->sole_updates[param->first_field]];
}

static PyArrayObject *new_result(const ps_pieces *job, int index, ps_shape leading) {
    const ps_call *whole = job->whole;
    int64_t extents[PS_MAX_RANK];
    npy_intp shape[PS_MAX_RANK];
    int rank = ps_call_result_shape(whole, index, leading, extents);
    if (rank < 0)
        return NULL;
    for (int axis = 0; axis < rank; axis++)
        shape[axis] = (npy_intp)extents[axis];
    PyArray_Descr *dtype = (PyArray_Descr *)Py_NewRef(PyList_GET_ITEM(whole->plan->dtypes, index));
    PyObject *array = ps_call_needs_old_values(whole, index) ? PyArray_Zeros(rank, shape, dtype, 0)
                                                             : PyArray_Empty(rank, shape, dtype, 0);
    if (!array)
        ps_call_raise(whole, index, ps_py.memory_error,
                      "cannot allocate a result of shape %s on the host; pass an np.memmap for it",
                      ps_shape_phrase((ps_shape){rank, extents}).text);
    return (PyArrayObject *)array;
}

// The two shapes differ only by axes of extent 1, so this is a view.
static PyArrayObject *in_fold_shape(const ps_call *whole, PyArrayObject *result) {
    npy_intp extents[2 * PS_MAX_RANK];
    PyArray_Dims shape = {extents, 0};
    for (int axis = 0; axis < whole->launch.domain.rank; axis++)
        extents[shape.len++] = (npy_intp)whole->launch.fold_shape[axis];
    for (int axis = whole->result_rank; axis < PyArray_NDIM(result); axis++)
        extents[shape.len++] = PyArray_DIM(result, axis);
    return (PyArrayObject *)PyArray_Newshape(result, &shape, NPY_CORDER);
}

static PyArrayObject *array_or_stand_in(const ps_pieces *job, int index) {
    PyArrayObject *array = job->whole->operands[index].array;
    const ps_share *share = &job->shares[index];
    bool needs_copy = share->is_tangled && !share->is_overtaken;
    return (PyArrayObject *)(needs_copy ? PyArray_NewCopy(array, NPY_KEEPORDER) : Py_NewRef(array));
}

static PyArrayObject *fold_result(const ps_pieces *job, int index) {
    const ps_operand *operand = &job->whole->operands[index];
    if (operand->array)
        return array_or_stand_in(job, index);
    if (operand->stream)
        return ps_py_stream_fetch(operand->stream);
    return new_result(job, index, (ps_shape){job->whole->result_rank, job->whole->result_shape});
}

static int begin_share(ps_pieces *job, int index) {
    const ps_operand *operand = &job->whole->operands[index];
    ps_share *share = &job->shares[index];
    if (share->kind == PS_SHARE_PUSHED)
        return (share->result = PyList_New(0)) ? 0 : -1;
    if (share->kind == PS_SHARE_FOLDED) {
        if ((share->result = (PyObject *)fold_result(job, index)))
            share->array = in_fold_shape(job->whole, (PyArrayObject *)share->result);
    } else if (!operand->given) {
        share->array = new_result(job, index, ps_domain_shape(&job->whole->launch.domain));
        share->result = Py_XNewRef((PyObject *)share->array);
    } else if (!operand->array) {
        return 0;
    } else {
        share->array = array_or_stand_in(job, index);
    }
    return share->array ? 0 : -1;
}

// Counting the old contents twice does no harm to the other operators.
static PyObject *spare_target(const ps_pieces *job, int index) {
    if (ps_pieces_role(job, index) != PS_ROLE_SCATTER)
        Py_RETURN_NONE;
    const char *combiner = ps_scatter_combiner(job->whole->plan->kernel, index);
    bool counts = strcmp(combiner, "add") == 0 || strcmp(combiner, "bitwise_xor") == 0;
    return PyObject_CallMethod(ps_py.numpy, counts ? "zeros_like" : "copy", "O",
                               job->shares[index].array);
}

static int begin_other_lane(const ps_pieces *job, ps_lane_record *lane) {
    lane->targets = PyTuple_New(ps_pieces_param_count(job));
    for (int index = 0; lane->targets && index < ps_pieces_param_count(job); index++) {
        PyObject *target = spare_target(job, index);
        if (!target)
            return -1;
        PyTuple_SET_ITEM(lane->targets, index, target);
    }
    return lane->targets ? 0 : -1;
}

int ps_pieces_begin(ps_pieces *job) {
    for (int index = 0; index < ps_pieces_param_count(job); index++)
        if (begin_share(job, index) < 0)
            return -1;
    for (int lane = 1; lane < job->lane_count; lane++)
        if (begin_other_lane(job, &job->lanes[lane]) < 0)
            return -1;
    job->next_piece = job->probe_count ? job->probe_count : job->lane_count;
    return job->radix ? ps_pieces_plan_merges(job) : 0;
}

// `part` is "real", which of a real array is all of it, or "imag".
static int join_part(const char *combiner, PyObject *target, PyObject *other, const char *part) {
    PyObject *ours = PyObject_GetAttrString(target, part);
    PyObject *theirs = ours ? PyObject_GetAttrString(other, part) : NULL;
    PyObject *joined =
        theirs ? PyObject_CallMethod(ps_py.numpy, combiner, "OOO", ours, theirs, ours) : NULL;
    int result = joined ? 0 : -1;
    Py_XDECREF(ours);
    Py_XDECREF(theirs);
    Py_XDECREF(joined);
    return result;
}

// To a kernel, a complex number is two numbers, each with its own minimum.
static int join_targets(const ps_pieces *job, int index) {
    PyArrayObject *target = job->shares[index].array;
    const char *combiner = ps_scatter_combiner(job->whole->plan->kernel, index);
    for (int lane = 1; lane < job->lane_count; lane++) {
        PyObject *other = PyTuple_GET_ITEM(job->lanes[lane].targets, index);
        if (join_part(combiner, (PyObject *)target, other, "real") < 0 ||
            (PyArray_ISCOMPLEX(target) &&
             join_part(combiner, (PyObject *)target, other, "imag") < 0))
            return -1;
    }
    return 0;
}

// No two parts have the same first row, so sorting never compares their arrays.
static PyObject *join_pushes(PyObject *parts) {
    if (PyList_Sort(parts) < 0)
        return NULL;
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(parts); i++)
        PyList_SetItem(parts, i, Py_NewRef(PyTuple_GET_ITEM(PyList_GET_ITEM(parts, i), 1)));
    return PyArray_Concatenate(parts, 0);
}

static PyObject *result_of(const ps_pieces *job, int index) {
    const ps_operand *operand = &job->whole->operands[index];
    const ps_share *share = &job->shares[index];
    if (share->kind == PS_SHARE_PUSHED)
        return join_pushes(share->result);
    if (ps_pieces_role(job, index) == PS_ROLE_SCATTER && join_targets(job, index) < 0)
        return NULL;
    if (share->kind == PS_SHARE_FOLDED && operand->stream &&
        ps_py_stream_upload(operand->stream, (PyArrayObject *)share->result) < 0)
        return NULL;
    PyObject *stand_in = share->kind == PS_SHARE_FOLDED ? share->result : (PyObject *)share->array;
    if (share->is_tangled && PyArray_CopyInto(operand->array, (PyArrayObject *)stand_in) < 0)
        return NULL;
    if (operand->given)
        return Py_NewRef(operand->given);
    PyObject *result = Py_NewRef(share->result);
    return job->whole->returns_scalars ? PyArray_Return((PyArrayObject *)result) : result;
}

static PyObject *gather_results(const ps_pieces *job) {
    PyObject *results = PyTuple_New(job->whole->plan->result_count);
    for (int index = 0, next = 0; results && index < ps_pieces_param_count(job); index++) {
        if (!ps_role_is_result(ps_pieces_role(job, index)))
            continue;
        PyObject *result = result_of(job, index);
        if (result)
            PyTuple_SET_ITEM(results, next++, result);
        else
            Py_CLEAR(results);
    }
    if (results && PyTuple_GET_SIZE(results) <= 1)
        Py_SETREF(results,
                  Py_NewRef(PyTuple_GET_SIZE(results) ? PyTuple_GET_ITEM(results, 0) : Py_None));
    return results;
}

PyObject *ps_pieces_finish(ps_pieces *job) {
    PyObject *results = gather_results(job);
    if (results && job->fault)
        PyErr_SetObject(ps_py.bounds_error, job->fault);
    if (results && (job->fault || ps_call_collect_faults(job->whole) < 0))
        Py_CLEAR(results);
    return results;
}
