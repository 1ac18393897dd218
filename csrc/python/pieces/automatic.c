// A plain call on host arrays runs in pieces if it would not fit on the device, or if that lets a
// large map's uploads, kernel and downloads overlap.
#include "python/pieces/job.h"

#include "runtime/graph/graph.h"
#include "runtime/launch/faults/faults.h"

enum { LEAST_OVERLAPPED_BYTES = 192 << 20 };

static bool is_allowed = true;

bool ps_pieces_allow_automatic(bool allow) {
    bool old = is_allowed;
    is_allowed = allow;
    return old;
}

typedef struct {
    int64_t total, largest;
} demand;

static demand demand_of(ps_call *call) {
    demand need = {0};
    for (int index = 0; index < call->signature->param_count; index++) {
        const ps_param *param = ps_call_param(call, index);
        int64_t bytes = ps_whole_bytes(call, index, true);
        if (param->role == PS_ROLE_VOUT) { // Its marks, and perhaps what is pushed.
            double each = (double)(param->push_bound ? param->push_bound : 1) *
                          (double)ps_element_bytes(call, index);
            double all = (double)ps_shape_size(ps_domain_counts(&call->launch.domain)) *
                         (sizeof(int64_t) + each);
            bytes = all < 0x1p52 ? (int64_t)all : INT64_C(1) << 52;
        }
        need.total += bytes;
        need.largest = bytes > need.largest ? bytes : need.largest;
    }
    return need;
}

static bool fits(const ps_device *device, demand need) {
    int64_t limit =
        device->memory_limit < device->total_memory ? device->memory_limit : device->total_memory;
    int64_t with_scratch = need.total + need.total / 64;
    return need.total == 0 ||
           (with_scratch <= limit - device->memory.live && need.largest <= device->max_allocation);
}

// Among streams, a result that was left out would be a stream, and pieces end on the host.
static bool returns_no_new_stream(const ps_call *call) {
    for (int index = 0; call->has_streams && index < call->signature->param_count; index++)
        if (!call->operands[index].given && !call->returns_scalars)
            return false;
    return true;
}

// A fold stays whole, so that it gives the bits that it would give on a stream.
static bool gains_by_overlap(const ps_call *call, demand need) {
    if (need.total < LEAST_OVERLAPPED_BYTES || call->has_streams || call->plan->vout_count ||
        call->plan->accumulator_count || ps_call_can_share_memory(call))
        return false;
    for (int index = 0; index < call->signature->param_count; index++)
        if (ps_call_param(call, index)->role == PS_ROLE_SCATTER)
            return false;
    return true;
}

bool ps_call_prefers_pieces(ps_call *call) {
    demand need = demand_of(call);
    return (!fits(call->launch.device, need) || gains_by_overlap(call, need) ||
            ps_call_has_unbounded_vout(call)) &&
           is_allowed && ps_pieces_can_cut(call) && returns_no_new_stream(call);
}

static PyObject *run(ps_pieces *job) {
    if (ps_pieces_begin(job) < 0 || ps_pieces_work(job, 0) < 0)
        return NULL;
    return ps_pieces_finish(job);
}

static PyObject *run_with_bar(ps_pieces *job) {
    PyObject *module = PyImport_ImportModule("pystream._blocks.progress");
    if (!module)
        return NULL;
    job->progress = PyObject_CallMethod(module, "Bar", "s", job->whole->signature->name);
    Py_DECREF(module);
    if (!job->progress)
        return NULL;
    PyObject *results = run(job), *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    Py_XDECREF(PyObject_CallMethod(job->progress, "close", NULL));
    if (!results)
        PyErr_Restore(type, value, traceback);
    else if (PyErr_Occurred())
        Py_CLEAR(results);
    return results;
}

static bool would_copy_an_array(const ps_pieces *job) {
    for (int index = 0; index < ps_pieces_param_count(job); index++)
        if (job->shares[index].is_tangled)
            return true;
    return false;
}

// Undoes any placing, even one that failed halfway.
static int bind_again(ps_call *call) {
    if (call->watch)
        (call->has_streams ? ps_faults_end : ps_faults_drop)(call->watch);
    call->watch = NULL;
    for (int index = 0; index < call->signature->param_count; index++) {
        ps_operand *operand = &call->operands[index];
        ps_argument *argument = &call->arguments[index];
        if (ps_call_param(call, index)->role == PS_ROLE_CONSTANT && argument->value)
            continue;
        ps_call_use_value(call, index, NULL);
        Py_XDECREF(operand->stream);
        Py_XDECREF(operand->array);
        *argument = (ps_argument){.value = argument->value, .is_resized = argument->is_resized};
        *operand = (ps_operand){.given = operand->given, .is_vetted = true};
        if (ps_call_bind(call, index) < 0)
            return -1;
    }
    return 0;
}

static PyObject *run_whole(ps_call *call) {
    call->in_pieces = false;
    return ps_call_place(call) < 0 ? NULL : ps_call_run(call);
}

// Nothing is written until every vout has its memory.
static bool found_no_room_to_push(const ps_call *call) {
    for (int index = 0; index < call->signature->param_count; index++)
        if (ps_call_param(call, index)->role == PS_ROLE_VOUT && !call->values[index])
            return PyErr_ExceptionMatches(ps_py.memory_error);
    return false;
}

// A gather or a scatter on the host that is too large by itself, or else -1.
static int find_uncut(ps_call *call) {
    for (int index = 0; index < call->signature->param_count; index++) {
        ps_role role = ps_call_param(call, index)->role;
        int64_t bytes = ps_whole_bytes(call, index, true);
        if ((role == PS_ROLE_GATHER || role == PS_ROLE_SCATTER) &&
            !fits(call->launch.device, (demand){bytes, bytes}))
            return index;
    }
    return -1;
}

// The estimate is cautious, so a call that cannot be cut may yet fit.
static PyObject *run_uncut(ps_call *call) {
    if (bind_again(call) < 0)
        return NULL;
    int uncut = find_uncut(call);
    PyObject *results = run_whole(call);
    if (!results && uncut >= 0 && PyErr_ExceptionMatches(ps_py.memory_error)) {
        PyObject *type, *value, *traceback;
        PyErr_Fetch(&type, &value, &traceback);
        PyErr_Format(type,
                     "%S. If each instance subscripts '%s' only near its own position on the first "
                     "axis, ps.chunked(..., depth=) can cut it into pieces",
                     value, ps_call_param(call, uncut)->name);
        Py_DECREF(type);
        Py_XDECREF(value);
        Py_XDECREF(traceback);
    }
    return results;
}

static PyObject *plan_and_run(ps_pieces *job) {
    ps_call *call = job->whole;
    bool could_be_whole = fits(call->launch.device, demand_of(call));
    if (could_be_whole && ps_call_has_unbounded_vout(call)) { // Only trying can tell.
        int paused = ps_graph_pause(); // Or a vout would get its buffer before its memory.
        PyObject *results = run_whole(call);
        ps_graph_resume(paused);
        if (results || !found_no_room_to_push(call))
            return results;
        PyErr_Clear();
        if (bind_again(call) < 0)
            return NULL;
        could_be_whole = false;
    }
    if (ps_pieces_plan(job) < 0) {
        if (!PyErr_ExceptionMatches(ps_py.error))
            return NULL;
        PyErr_Clear();
        return run_uncut(call);
    }
    if (!could_be_whole)
        return run_with_bar(job);
    return job->piece_count == 1 || would_copy_an_array(job) ? run_whole(call) : run(job);
}

PyObject *ps_call_run_in_pieces(ps_call *call) {
    ps_pieces job = {.is_automatic = true};
    PyObject *results =
        ps_pieces_init(&job, call, &call->launch.device, 1) < 0 ? NULL : plan_and_run(&job);
    ps_pieces_clear(&job);
    return results;
}
