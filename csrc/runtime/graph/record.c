// Which threads are recording, and what becomes of each launch that is submitted.
#include "runtime/device/connection.h"
#include "runtime/graph/state.h"

enum { MAX_HELD_SCRATCH_BYTES = 4096 }; // Nothing counts scratch, so nothing would bound it.

// A launch of more positions may be refused as it is queued, which must happen in its own call.
static const int64_t most_held_positions = INT64_C(1) << 38;

static _Thread_local int depth;
static int recording_threads;

bool ps_is_anyone_recording(void) {
    return recording_threads > 0;
}

bool ps_graph_is_recording(void) {
    return recording_threads && depth && !ps_is_flushing_here();
}

void ps_graph_begin(void) {
    if (depth++ == 0 && recording_threads++ == 0)
        ps_forget_plain_peaks();
}

int ps_graph_pause(void) {
    int paused = depth;
    depth = 0;
    return paused;
}

void ps_graph_resume(int paused) {
    depth = paused;
}

static bool has_own_node(bool that_may_fault) {
    for (int i = 0; i < ps_graph.count; i++) {
        const ps_node *node = ps_graph.nodes[i];
        if (!node->is_retired && (!that_may_fault || ps_node_may_fault(node)) &&
            node->launch.owner == ps_threads.current())
            return true;
    }
    return false;
}

ps_status ps_graph_end(ps_error *err) {
    if (--depth > 0)
        return PS_OK;
    ps_status status = has_own_node(false) ? ps_graph_flush("the function ends", err) : PS_OK;
    recording_threads--;
    if (status == PS_INTERRUPTED || ps_is_flushing_here())
        return status;
    ps_error later;
    ps_status allocated = ps_allocate_own_values(status == PS_OK ? err : &later);
    if (allocated == PS_INTERRUPTED)
        return allocated;
    PS_TRY(ps_claim_failure(err));
    return status == PS_OK ? allocated : status;
}

void ps_graph_end_without_flush(void) {
    recording_threads -= --depth == 0;
    ps_drop_leftovers();
}

ps_status ps_graph_flush_faults(ps_error *err) {
    if (has_own_node(true))
        PS_TRY(ps_flush("a read reports the faults of earlier calls", true, err));
    return ps_claim_failure(err);
}

// A launch that finds no room for its scratch tries again after a flush, if it has written nothing.
// One that pushes may write before it knows what it needs, so it flushes beforehand.
static ps_status run_now(const ps_launch *launch, const ps_submission *how, ps_error *err) {
    if (how->allocate)
        PS_TRY(ps_graph_flush("the length of a vout is needed", err));
    for (int i = 0; i < launch->kernel->signature->param_count; i++)
        if (how->values[i])
            PS_TRY(ps_value_buffer(how->values[i], &launch->arguments[i].buffer, err));
    uint64_t writes = ps_count_writes(launch);
    ps_status status = ps_run_launch(launch, how, err);
    if (status != PS_MEMORY_ERROR || !ps_graph.count || how->allocate ||
        ps_count_writes(launch) != writes)
        return status;
    PS_TRY(ps_graph_flush("memory is short", err));
    return ps_run_launch(launch, how, err);
}

// Why the launch cannot be held, or NULL.
static const char *find_urgency(const ps_launch *launch, const ps_submission *how) {
    const ps_kernel_signature *signature = launch->kernel->signature;
    if (how->allocate)
        return "the length of a vout is needed";
    if (launch->own_errors)
        return "a call gives its result to the host";
    int64_t size = ps_shape_size(ps_domain_counts(&launch->domain));
    if (signature->group_size || size == 0 || size > most_held_positions)
        return "a call with groups, or with an empty or enormous domain, is never held";
    for (int i = 0; i < signature->param_count; i++) {
        const ps_value *value = how->values[i];
        const ps_buffer *buffer = ps_value_peek(value);
        if (buffer && buffer->is_shared)
            return "a call uses memory that another library can see";
        if ((buffer && buffer->host_memory) ||
            (value && value->stream_bytes == PS_SCRATCH && value->nbytes > MAX_HELD_SCRATCH_BYTES))
            return "data moves to or from the host";
    }
    return NULL;
}

// Whether a launch that cannot be held has nothing to merge with, and no fault to wait for.
static bool stands_alone(const ps_launch *launch, const ps_submission *how) {
    for (int i = 0; i < launch->kernel->signature->param_count; i++)
        if (how->values[i] && how->values[i]->uses)
            return false;
    return !has_own_node(true) && !(how->allocate && ps_graph.count);
}

static ps_status await_room(ps_error *err) {
    for (;;) {
        PS_TRY(ps_await_flush(err));
        if (ps_graph.count < PS_MAX_NODES)
            return PS_OK;
        PS_TRY(ps_flush_most(err));
    }
}

static ps_status record(const ps_launch *launch, const ps_submission *how, ps_error *err) {
    PS_TRY(ps_check_process(launch->device, err));
    const char *urgency = find_urgency(launch, how);
    if (urgency && stands_alone(launch, how)) {
        PS_TRY(run_now(launch, how, err));
        ps_note_direct_launch(launch);
        ps_note_flush(urgency);
        return PS_OK;
    }
    PS_TRY(await_room(err));
    PS_TRY(ps_claim_failure(err));
    // A flush or a shutdown may have ended a value since the caller looked.
    for (int i = 0; i < launch->kernel->signature->param_count; i++)
        if (how->values[i] && !ps_value_is_live(how->values[i]))
            return ps_value_check(how->values[i], err);
    PS_TRY(ps_add_node(launch, how, urgency != NULL, err));
    return urgency ? ps_flush(urgency, true, err) : PS_OK;
}

ps_status ps_graph_submit(const ps_launch *launch, const ps_submission *how, ps_error *err) {
    if (!ps_graph_is_recording())
        return run_now(launch, how, err);
    if (!launch->kernel->ir->prints)
        return record(launch, how, err);
    PS_TRY(ps_graph_flush("a call prints", err));
    PS_TRY(run_now(launch, how, err));
    ps_note_direct_launch(launch);
    return PS_OK;
}
