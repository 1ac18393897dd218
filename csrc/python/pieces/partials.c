// Partial folds are merged in a tree that the number of pieces alone decides. So the result does
// not depend on which piece ends first, rounding grows with the logarithm of their number, and so
// does the memory for those that wait.
#include "python/pieces/job.h"

#include "runtime/launch/derived.h"

// Neighbouring partial results of one group, which are merged into one of the next level.
typedef struct ps_pile {
    struct ps_pile *next;
    int64_t group, number; // Among the piles of its level.
    int64_t level_size;    // How many partial results the level has, which tells levels apart.
    int64_t size, missing;
    PyArrayObject *stacks[]; // By parameter: an accumulator's partial results, along the cut axis.
} ps_pile;

// One partial result.
typedef struct {
    int64_t group, level_size, number;
} place;

int ps_partial_plan_init(ps_call_plan *plan, ps_kernel *kernel) {
    ps_error err;
    if (ps_py_check(ps_kernel_unrounded(kernel, &kernel, &err), &err) < 0)
        return -1;
    return ps_call_plan_init(plan, kernel);
}

int ps_merger_plan_init(ps_call_plan *plan, ps_kernel *kernel, bool is_last) {
    ps_error err;
    if ((!is_last && ps_py_check(ps_kernel_unrounded(kernel, &kernel, &err), &err) < 0) ||
        ps_py_check(ps_kernel_merger(kernel, &kernel, &err), &err) < 0)
        return -1;
    return ps_call_plan_init(plan, kernel);
}

int ps_pieces_plan_merges(ps_pieces *job) {
    ps_kernel *kernel = job->whole->plan->kernel;
    if (ps_partial_plan_init(&job->partial, kernel) < 0 ||
        ps_merger_plan_init(&job->merger, kernel, false) < 0)
        return -1;
    return ps_merger_plan_init(&job->last_merger, kernel, true);
}

static void free_pile(const ps_pieces *job, ps_pile *pile) {
    for (int index = 0; index < ps_pieces_param_count(job); index++)
        Py_XDECREF(pile->stacks[index]);
    PyMem_Free(pile);
}

void ps_pieces_drop_partials(ps_pieces *job) {
    while (job->piles) {
        ps_pile *pile = job->piles;
        job->piles = pile->next;
        free_pile(job, pile);
    }
}

static PyArrayObject *new_stack(const ps_pieces *job, int index, int64_t size) {
    const ps_share *share = &job->shares[index];
    npy_intp shape[NPY_MAXDIMS];
    int rank = 0;
    for (; rank < job->whole->launch.domain.rank; rank++)
        shape[rank] = (npy_intp)job->whole->launch.fold_shape[rank];
    for (int axis = 0; axis < ps_call_element_rank(job->whole, index); axis++)
        shape[rank++] = (npy_intp)ps_call_fields(job->whole, index)->lengths[axis];
    shape[share->axis] = (npy_intp)size;
    PyArray_Descr *dtype = (PyArray_Descr *)Py_NewRef(PyList_GET_ITEM(job->partial.dtypes, index));
    return (PyArrayObject *)PyArray_Empty(rank, shape, dtype, 0);
}

static ps_pile *add_pile(ps_pieces *job, place at) {
    int count = ps_pieces_param_count(job);
    ps_pile *pile = PyMem_Calloc(1, sizeof *pile + (size_t)count * sizeof(PyArrayObject *));
    if (!pile)
        return (ps_pile *)PyErr_NoMemory();
    pile->group = at.group;
    pile->level_size = at.level_size;
    pile->number = at.number / job->radix;
    int64_t rest = at.level_size - pile->number * job->radix;
    pile->size = pile->missing = rest < job->radix ? rest : job->radix;
    for (int index = 0; index < count; index++) {
        if (job->shares[index].kind == PS_SHARE_FOLDED &&
            !(pile->stacks[index] = new_stack(job, index, pile->size))) {
            free_pile(job, pile);
            return NULL;
        }
    }
    pile->next = job->piles;
    return job->piles = pile;
}

static ps_pile **link_to_pile(ps_pieces *job, place at) {
    ps_pile **link = &job->piles;
    while (*link && ((*link)->group != at.group || (*link)->level_size != at.level_size ||
                     (*link)->number != at.number / job->radix))
        link = &(*link)->next;
    return link;
}

// A level of one is the group's result.
static PyArrayObject *target_at(ps_pieces *job, int index, place at) {
    if (at.level_size == 1)
        return ps_rows_of(job->shares[index].array, job->axis,
                          (ps_interval){at.group, at.group + 1});
    ps_pile *pile = *link_to_pile(job, at);
    if (!pile && !(pile = add_pile(job, at)))
        return NULL;
    int64_t row = at.number % job->radix;
    return ps_rows_of(pile->stacks[index], job->axis, (ps_interval){row, row + 1});
}

static place place_of(const ps_pieces *job, ps_piece piece) {
    return (place){piece.number / job->pieces_per_group, job->pieces_per_group,
                   piece.number % job->pieces_per_group};
}

static place place_above(const ps_pieces *job, place at) {
    return (place){at.group, (at.level_size - 1) / job->radix + 1, at.number / job->radix};
}

PyArrayObject *ps_pieces_fold_target(ps_pieces *job, int index, ps_piece piece) {
    if (job->radix)
        return target_at(job, index, place_of(job, piece));
    int64_t each = ps_pieces_fold_rows(job);
    return ps_rows_of(job->shares[index].array, job->axis,
                      (ps_interval){piece.first / each, (piece.first + piece.count) / each});
}

static int run_merger(ps_pieces *job, ps_call *call, const ps_call *residents, const ps_pile *pile,
                      place to) {
    ps_launch *launch = &call->launch;
    launch->device = residents->launch.device;
    memcpy(launch->fold_shape, job->whole->launch.fold_shape, sizeof launch->fold_shape);
    launch->fold_shape[job->axis] = pile->size;
    ps_domain_cover(&launch->domain,
                    (ps_shape){job->whole->launch.domain.rank, launch->fold_shape});
    launch->fold_shape[job->axis] = 1;
    int count = ps_pieces_param_count(job);
    for (int index = 0, input = count; index < count; index++)
        if (pile->stacks[index] &&
            (ps_part_bind(call, input++, (PyArrayObject *)Py_NewRef(pile->stacks[index])) < 0 ||
             ps_part_bind(call, index, target_at(job, index, to)) < 0))
            return -1;
    if (ps_part_place(job, call, residents, to.level_size == 1) < 0)
        return -1;
    PyObject *results = ps_call_run(call);
    Py_XDECREF(results);
    return results ? 0 : -1;
}

static int merge_pile(ps_pieces *job, const ps_call *residents, const ps_pile *pile, place to) {
    ps_call *call =
        ps_call_start(to.level_size == 1 ? &job->last_merger : &job->merger, PS_CALL_RUN);
    if (!call)
        return -1;
    int result = run_merger(job, call, residents, pile, to);
    ps_call_release(call);
    return result;
}

int ps_pieces_merge(ps_pieces *job, const ps_call *residents, ps_piece piece) {
    for (place at = place_of(job, piece); at.level_size > 1; at = place_above(job, at)) {
        ps_pile **link = link_to_pile(job, at), *pile = *link;
        if (!pile || --pile->missing > 0)
            return 0;
        *link = pile->next;
        int result = merge_pile(job, residents, pile, place_above(job, at));
        free_pile(job, pile);
        if (result < 0)
            return -1;
    }
    return 0;
}
