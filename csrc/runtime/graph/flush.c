// A flush: one thread at a time runs what is held, and deals with whatever goes wrong meanwhile.
#include <stdatomic.h>

#include "base/host.h"
#include "base/wait.h"
#include "runtime/device/connection.h"
#include "runtime/graph/state.h"

static atomic_bool is_flushing; // For waiters, who look without the host's lock.

static struct {
    const void *thread;
    ps_status status;
    ps_error error;
} unclaimed;

static bool is_free(void *unused) {
    (void)unused;
    return !is_flushing;
}

ps_status ps_await_flush(ps_error *err) {
    while (ps_fusion.flusher) {
        PS_TRY(ps_check_process(err));
        PS_TRY(ps_wait_for(&(ps_wait){.is_over = is_free}, err));
    }
    return PS_OK;
}

ps_status ps_claim_failure(ps_error *err) {
    if (!unclaimed.thread || unclaimed.thread != ps_fusion_thread())
        return PS_OK;
    unclaimed.thread = NULL;
    *err = unclaimed.error;
    return unclaimed.status;
}

static ps_step step;             // It is large, and the flusher's stack may be small.
static uint64_t queued_at_start; // On the running launches' device.
static bool (*host_is_interrupted)(void);

// Whether running the launches again could repeat an update. What repeats is safe to start over.
static bool has_started(void) {
    if (!ps_fusion.running || ps_fusion.records[ps_last(ps_fusion.running)]->repeats)
        return false;
    PS_FOR_EACH_TRACKED (buffer)
        if (buffer->hold.users & ps_fusion.running && buffer->last_command > queued_at_start)
            return true;
    return false;
}

// An interrupt leaves launches held, so it waits until one that has started is all in the queue.
static bool is_interrupted(void) {
    return !(ps_fusion.flusher == ps_fusion_thread() && has_started()) && host_is_interrupted();
}

static bool uses_lost_buffer(const ps_record *record) {
    for (int i = 0; i < record->signature->param_count; i++)
        if (record->arguments[i].buffer && record->arguments[i].buffer->hold.is_lost)
            return true;
    return false;
}

static void lose_outputs(const ps_record *record) {
    for (int i = 0; i < record->signature->param_count; i++) {
        ps_buffer *buffer = record->arguments[i].buffer;
        if (!buffer || !ps_record_writes(record, i) ||
            !(buffer->hold.is_promised || record->arguments[i].is_fresh))
            continue;
        ps_cancel_promise(buffer);
        buffer->hold.is_lost = true;
    }
}

// Unfused, the failed call would have raised, and its thread would have made none of the later
// ones.
static void abandon(ps_set failed, ps_status status, const ps_error *err) {
    const void *thread = ps_fusion.records[ps_first(failed)]->thread;
    PS_FOR_EACH_SLOT (slot, ps_fusion.pending & ~(ps_only(ps_first(failed)) - 1)) {
        const ps_record *record = ps_fusion.records[slot];
        if (record->thread != thread && !uses_lost_buffer(record))
            continue;
        if (record->thread != ps_fusion_thread()) {
            unclaimed.thread = record->thread;
            unclaimed.status = status;
            unclaimed.error = *err;
        }
        lose_outputs(record);
        ps_drop_records(ps_only(slot));
    }
}

// On failure, *may_retry says whether it is as if the launches had not been tried.
static ps_status take_step(bool *may_retry, ps_error *err) {
    ps_set members = step.members;
    const ps_connection *connection =
        ps_fusion.records[ps_first(members)]->launch.device->connection;
    ps_fusion.running = members;
    queued_at_start = connection ? connection->queue.queued : 0;
    ps_status status = ps_run_step(&step, err);
    *may_retry = status != PS_OK && !has_started();
    ps_fusion.running = 0;
    if (status != PS_OK)
        return status;
    ps_note_run(members);
    PS_FOR_EACH_SLOT (slot, members & ps_fusion.repeatable)
        ps_fusion.records[slot]->has_reported = true;
    ps_fusion.pending &= ~members;
    ps_drop_records(members & ~ps_fusion.repeatable);
    ps_drop_unneeded(ps_fusion.held & ~ps_fusion.pending, true);
    return PS_OK;
}

static ps_status run(ps_set members, bool *may_retry, ps_error *err) {
    *may_retry = true;
    if (!ps_plan_step(&step, members))
        return ps_error_no_host_memory(err);
    ps_learn_step(&step);
    return take_step(may_retry, err);
}

// As the plain function would, which also finds the very call that fails.
static ps_status run_one_by_one(ps_set urgent, ps_error *err) {
    while (ps_fusion.pending && !ps_fusion.is_cancelled) {
        ps_set next = ps_only(ps_first(ps_fusion.pending));
        bool may_retry = false;
        ps_status status = run(next, &may_retry, err);
        if (status != PS_OK && status != PS_INTERRUPTED && next != urgent)
            abandon(next, status, err);
        PS_TRY(status);
    }
    return PS_OK;
}

static ps_status recover(ps_set failed, bool may_retry, ps_set urgent, ps_status status,
                         ps_error *err) {
    ps_spoil_routine();
    // These are not the launches' own: a push looks for earlier faults, and a wait for interrupts.
    if (status == PS_INTERRUPTED || status == PS_BOUNDS_ERROR || status == PS_SHAPE_ERROR ||
        status == PS_ARGUMENT_ERROR)
        return status;
    if (may_retry && failed != urgent) {
        PS_FOR_EACH_SLOT (slot, failed & ~ps_only(ps_first(failed)))
            ps_note_obstacle(slot, ps_first(failed), PS_APART_FAILURE);
        return run_one_by_one(urgent, err);
    }
    if (failed != urgent)
        abandon(failed, status, err);
    return status;
}

// The oldest pending launch, with those of its group that come straight after it.
static ps_set oldest_stretch(const ps_set *groups) {
    while (!(*groups & ps_only(ps_first(ps_fusion.pending))))
        groups++;
    ps_set others = ps_fusion.pending & ~*groups;
    return ps_fusion.pending & (others ? ps_only(ps_first(others)) - 1 : *groups);
}

static ps_status take_step_or_recover(ps_set urgent, ps_error *err) {
    bool may_retry = false;
    ps_status status = take_step(&may_retry, err);
    return status == PS_OK ? PS_OK : recover(step.members, may_retry, urgent, status, err);
}

static ps_status decide_and_run(ps_set urgent, ps_error *err) {
    static ps_relations relations;
    ps_set groups[PS_MAX_HELD];
    if (ps_is_single(ps_fusion.pending) || !ps_find_views_once())
        return run_one_by_one(urgent, err);
    // Most flushes are one group, which an earlier call has merged, if only for other sizes.
    if (ps_pending_look_mergeable() && ps_plan_known_merge(&step, ps_fusion.pending)) {
        ps_learn_step(&step);
        return take_step_or_recover(urgent, err);
    }
    ps_find_relations(&relations);
    int count = ps_form_groups(&relations, urgent, groups);
    for (int i = 0; i < count; i++)
        while (groups[i] & ps_fusion.pending && !ps_fusion.is_cancelled) {
            ps_set members = ps_runnable_part(groups[i] & ps_fusion.pending);
            if (!members)
                members = ps_runnable_part(oldest_stretch(groups));
            bool may_retry = false;
            ps_status status = run(members, &may_retry, err);
            if (status != PS_OK)
                return recover(members, may_retry, urgent, status, err);
        }
    return PS_OK;
}

// A recovery leaves nothing pending, unless it fails.
static ps_status follow_routine(ps_set urgent, ps_error *err) {
    while (ps_fusion.pending && !ps_fusion.is_cancelled) {
        if (!ps_recall_step(&step))
            return decide_and_run(urgent, err);
        PS_TRY(take_step_or_recover(urgent, err));
    }
    return PS_OK;
}

static ps_status run_pending(ps_set urgent, ps_error *err) {
    if (ps_begin_routine(urgent))
        return follow_routine(urgent, err);
    ps_status status = decide_and_run(urgent, err);
    if (status != PS_OK || ps_fusion.is_cancelled)
        ps_spoil_routine();
    ps_end_routine();
    return status;
}

static void begin_flush(void) {
    ps_fusion.flusher = ps_fusion_thread();
    atomic_store_explicit(&is_flushing, true, memory_order_relaxed);
    host_is_interrupted = ps_the_host.interrupted;
    ps_the_host.interrupted = is_interrupted;
}

static void end_flush(void) {
    ps_the_host.interrupted = host_is_interrupted;
    PS_FOR_EACH_TRACKED (buffer)
        buffer->hold.is_spared = false;
    ps_fusion.pending = ps_fusion.repeatable = 0;
    ps_fusion.is_cancelled = ps_fusion.has_views = false;
    ps_fusion.flusher = NULL;
    atomic_store_explicit(&is_flushing, false, memory_order_relaxed);
}

ps_status ps_flush_held(const char *cause, bool spares, ps_set urgent, ps_error *err) {
    if (ps_fusion.flusher && ps_fusion.flusher == ps_fusion_thread())
        return PS_OK;
    PS_TRY(ps_check_process(err));
    PS_TRY(ps_await_flush(err));
    begin_flush();
    ps_drop_unneeded(ps_fusion.held & ~urgent, false);
    ps_choose_spared(spares);
    ps_fusion.pending = ps_fusion.held;
    bool has_work = ps_fusion.pending != 0;
    ps_status status = has_work ? run_pending(urgent, err) : PS_OK;
    if (has_work)
        ps_note_flush(cause);
    if (ps_fusion.is_cancelled && status == PS_OK && ps_fusion.pending & urgent)
        status = ps_error_shut_down(err);
    ps_drop_records(ps_fusion.is_cancelled ? ps_fusion.held : urgent);
    ps_drop_unneeded(ps_fusion.held & ~ps_fusion.pending, true);
    ps_pack_records();
    end_flush();
    return status;
}
