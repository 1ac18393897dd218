// Which threads are recording, and what becomes of each launch that is submitted.
#include "runtime/device/connection.h"
#include "runtime/graph/state.h"

enum { MAX_HELD_SCRATCH_BYTES = 4096 }; // Nothing counts scratch, so nothing would bound it.

ps_fusion_state ps_fusion;

static _Thread_local int depth;
static int recording_threads;

// A launch of more positions may be refused as it is queued, which must happen in its own call.
static const int64_t most_held_positions = INT64_C(1) << 38;

const void *ps_fusion_thread(void) {
    return &depth;
}

bool ps_fusion_is_recording(void) {
    return recording_threads && depth && ps_fusion.flusher != &depth;
}

void ps_fusion_begin(void) {
    if (depth++ == 0 && recording_threads++ == 0)
        ps_forget_plain_peak();
}

int ps_fusion_pause(void) {
    int paused = depth;
    depth = 0;
    return paused;
}

void ps_fusion_resume(int paused) {
    depth = paused;
}

static bool holds_any(bool that_can_fault) {
    PS_FOR_EACH_SLOT (slot, ps_fusion.held)
        if (ps_fusion.records[slot]->thread == &depth &&
            (!that_can_fault || ps_record_can_fault(ps_fusion.records[slot])))
            return true;
    return false;
}

ps_status ps_fusion_end(ps_error *err) {
    if (--depth > 0)
        return PS_OK;
    ps_status status = holds_any(false) ? ps_fusion_flush("the function ends", err) : PS_OK;
    recording_threads--;
    if (status == PS_INTERRUPTED)
        return status;
    ps_error later;
    ps_status kept = ps_keep_own_promises(status == PS_OK ? err : &later);
    if (kept == PS_INTERRUPTED || (status == PS_OK && kept != PS_OK))
        return kept;
    return status == PS_OK ? ps_claim_failure(err) : status;
}

// While a thread records, its next flush will do this.
static void drop_leftovers(void) {
    if (!recording_threads && !ps_fusion.flusher)
        ps_drop_unneeded(ps_fusion.held, false);
}

void ps_fusion_end_without_flush(void) {
    recording_threads -= --depth == 0;
    drop_leftovers();
}

void ps_fusion_note_orphan(const ps_buffer *buffer) {
    ps_note_orphan(buffer);
    ps_spoil_routine();
    drop_leftovers();
}

ps_status ps_fusion_flush(const char *cause, ps_error *err) {
    return ps_fusion.held ? ps_flush_held(cause, false, 0, err) : PS_OK;
}

ps_status ps_fusion_flush_faults(ps_error *err) {
    if (!holds_any(true))
        return PS_OK;
    return ps_flush_held("a read reports the faults of earlier calls", true, 0, err);
}

ps_status ps_fusion_settle(const ps_launch *launch, ps_error *err) {
    for (int i = 0; ps_fusion.tracked && i < launch->kernel->signature->param_count; i++)
        if (launch->arguments[i].buffer)
            PS_TRY(ps_fusion_settle_buffer(launch->arguments[i].buffer, err));
    return PS_OK;
}

ps_status ps_run_directly(const ps_launch *launch, const ps_submission *how, ps_error *err) {
    if (how->run_alone)
        return how->run_alone(launch, err);
    if (how->is_scan)
        return ps_launch_scan(launch, how->scan_axis, err);
    if (how->allocate)
        return ps_launch_push(launch, how->allocate, how->user, err);
    return ps_launch_run(launch, err);
}

// Why the launch cannot be held, or NULL.
static const char *find_urgency(const ps_launch *launch, const ps_submission *how) {
    const ps_kernel_signature *signature = launch->kernel->signature;
    if (how->allocate)
        return "the length of a vout is needed";
    if (launch->own_watch)
        return "a call gives its result to the host";
    int64_t size = ps_shape_size(ps_domain_counts(&launch->domain));
    if (signature->group_size || size == 0 || size > most_held_positions)
        return "a call with groups, or with an empty or enormous domain, is never held";
    for (int i = 0; i < signature->param_count; i++) {
        const ps_buffer *buffer = launch->arguments[i].buffer;
        if (buffer && buffer->is_shared)
            return "a call uses memory that another library can see";
        if (buffer && (buffer->host_memory ||
                       (buffer->stream_bytes < 0 && buffer->capacity > MAX_HELD_SCRATCH_BYTES)))
            return "data moves to or from the host";
    }
    return NULL;
}

static bool touches_held_work(const ps_launch *launch) {
    for (int i = 0; i < launch->kernel->signature->param_count; i++)
        if (launch->arguments[i].buffer && launch->arguments[i].buffer->hold.users)
            return true;
    return false;
}

// A flush or a shutdown may have ended one since the caller looked.
static ps_status check_buffers(const ps_launch *launch, ps_error *err) {
    for (int i = 0; i < launch->kernel->signature->param_count; i++) {
        ps_buffer *buffer = launch->arguments[i].buffer;
        if (buffer && !ps_buffer_is_live(buffer))
            return ps_buffer_check(buffer, err);
    }
    return PS_OK;
}

static ps_status make_room(ps_error *err) {
    for (;;) {
        PS_TRY(ps_await_flush(err));
        if (!ps_fusion.held || ps_last(ps_fusion.held) < PS_MAX_HELD - 1)
            return PS_OK;
        PS_TRY(ps_fusion_flush("no more calls can be held", err));
    }
}

static ps_status record(const ps_launch *launch, const ps_submission *how, ps_error *err) {
    PS_TRY(ps_check_process(err));
    const char *urgency = find_urgency(launch, how);
    if (urgency && !touches_held_work(launch) && !holds_any(true)) {
        PS_TRY(ps_fusion_settle(launch, err));
        ps_note_direct_launch(launch);
        ps_note_flush(urgency);
        return ps_run_directly(launch, how, err);
    }
    PS_TRY(make_room(err));
    PS_TRY(check_buffers(launch, err));
    ps_record *copy = NULL;
    PS_TRY(ps_record_launch(launch, how, &copy, err));
    copy->launch.owner = ps_threads.current();
    int slot = ps_hold_record(copy);
    return urgency ? ps_flush_held(urgency, true, ps_only(slot), err) : PS_OK;
}

ps_status ps_fusion_submit(const ps_launch *launch, const ps_submission *how, ps_error *err) {
    if (ps_fusion_is_recording())
        return record(launch, how, err);
    PS_TRY(ps_fusion_settle(launch, err));
    return ps_run_directly(launch, how, err);
}
