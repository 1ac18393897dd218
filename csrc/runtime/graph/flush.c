// A flush: one thread at a time plans and runs the graph, and deals with whatever goes wrong.
#include <stdatomic.h>
#include <stdlib.h>

#include "base/host.h"
#include "base/integers.h"
#include "base/threads/wait.h"
#include "runtime/device/connection.h"
#include "runtime/graph/state.h"
#include "runtime/graph/tiling/tiling.h"

static atomic_bool is_flushing; // Waiters look without the host's lock.
static _Thread_local bool is_flusher;
static bool (*host_is_interrupted)(void);
static const bool *stop_flag; // The flusher's, which could stop a launch halfway.

// Why a thread's nodes were given up in another thread's flush. Each thread has at most one.
typedef struct unclaimed {
    struct unclaimed *next;
    ps_thread owner;
    ps_status status;
    ps_error error;
} unclaimed;

static unclaimed *unclaimed_failures;

static int flush_fork_count; // That of the process whose thread is flushing.

bool ps_is_flushing_here(void) {
    return is_flushing && is_flusher;
}

static bool is_free(void *unused) {
    (void)unused;
    return !is_flushing;
}

ps_status ps_await_flush(ps_error *err) {
    while (is_flushing) {
        if (flush_fork_count != ps_fork_count)
            return ps_error_forked("in which another thread was running a fused function", err);
        PS_TRY(ps_wait_for(&(ps_wait){.is_over = is_free}, err));
    }
    return ps_drop_stopped_nodes(err);
}

static unclaimed **find_failure(ps_thread owner) {
    unclaimed **link = &unclaimed_failures;
    while (*link && (*link)->owner != owner)
        link = &(*link)->next;
    return link;
}

static void leave_failure(ps_thread owner, ps_status status, const ps_error *err) {
    unclaimed **link = find_failure(owner);
    if (!*link && (*link = malloc(sizeof **link)))
        **link = (unclaimed){.owner = owner, .status = status, .error = *err};
}

ps_status ps_claim_failure(ps_error *err) {
    unclaimed **link = find_failure(ps_threads.current()), *failure = *link;
    if (!failure)
        return PS_OK;
    ps_status status = failure->status;
    *err = failure->error;
    *link = failure->next;
    free(failure);
    return status;
}

// NULL if memory runs out.
static const ps_command_list *plan(ps_flush_options options, ps_value *const **values) {
    const ps_snapshot *snapshot = ps_take_snapshot(options, values);
    return snapshot ? ps_find_commands(snapshot) : NULL;
}

// Nodes keep their inputs alive, and would make their outputs beside this value too.
static bool fits_before_flush(const ps_value *value) {
    const ps_plain_memory *plain = value->plain;
    if (plain->saved < value->stream_bytes)
        return false;
    ps_value *const *values = NULL;
    const ps_command_list *list =
        plan((ps_flush_options){.spares = true, .may_merge = true}, &values);
    int64_t headroom = ps_greatest(plain->peak - plain->device->memory.live, plain->saved);
    return list && list->peak + value->stream_bytes <= headroom;
}

ps_status ps_make_room_for(const ps_value *value, ps_error *err) {
    if (value->stream_bytes <= 0 || ps_is_flushing_here())
        return PS_OK;
    PS_TRY(ps_await_flush(err));
    if (!ps_graph.count || fits_before_flush(value))
        return PS_OK;
    return ps_flush("holding on would take more memory than the plain calls", true, err);
}

void ps_drop_leftovers(void) {
    if (!ps_graph.count || is_flushing || ps_is_anyone_recording())
        return;
    ps_value *const *values = NULL;
    const ps_command_list *list = plan((ps_flush_options){.may_merge = true}, &values);
    for (int i = 0; list && i < list->count && list->commands[i].kind == PS_COMMAND_RETIRE; i++)
        ps_retire_node(ps_graph.nodes[list->commands[i].index]);
    ps_sweep_nodes();
}

static bool uses_lost_value(const ps_node *node) {
    PS_FOR_EACH_ARGUMENT (i, node)
        if (ps_value_is_lost(node->how.values[i]))
            return true;
    return false;
}

static void lose_new_outputs(const ps_node *node) {
    PS_FOR_EACH_ARGUMENT (i, node)
        if (node->how.values[i]->state == PS_VALUE_DEFERRED &&
            ps_role_writes(node->signature->params[i].role))
            ps_value_lose(node->how.values[i]);
}

// Unfused, the failed call would have raised, and its thread would have made none of the later
// ones.
static void abandon(int failed, ps_status status, const ps_error *err) {
    ps_thread owner = ps_graph.nodes[failed]->launch.owner;
    for (int i = failed; i < ps_graph.count; i++) {
        ps_node *node = ps_graph.nodes[i];
        if (node->is_retired || (node->launch.owner != owner && !uses_lost_value(node)))
            continue;
        if (node->launch.owner != ps_threads.current())
            leave_failure(node->launch.owner, status, err);
        lose_new_outputs(node);
        ps_retire_node(node);
    }
}

// A push may also raise an earlier fault, and a wait an interrupt. Those leave the nodes as they
// are. Any other failure must take its node out, or every later flush would meet it again.
static bool is_launch_failure(ps_status status, ps_set members) {
    if (status == PS_OK || status == PS_INTERRUPTED)
        return false;
    return status == PS_MEMORY_ERROR || status == PS_DEVICE_ERROR || status == PS_FREED_ERROR ||
           !ps_graph.nodes[ps_set_last(members)]->how.allocate;
}

// After a failure the rest is planned again without merging, as the plain function would have run
// it. That may succeed, and otherwise finds the very call that fails.
static ps_status run_graph(ps_flush_options options, bool *has_work, ps_error *err) {
    ps_value *const *values = NULL;
    const ps_command_list *list = plan(options, &values);
    if (!list)
        return ps_error_no_host_memory(err);
    for (int i = 0; i < list->count; i++)
        *has_work |= list->commands[i].kind == PS_COMMAND_LAUNCH;
    ps_failure failure;
    ps_status status = ps_execute(list, values, &failure, err);
    if (!is_launch_failure(status, failure.members) || ps_graph.is_cancelled)
        return status;
    int failed = ps_set_first(failure.members);
    if (ps_graph.nodes[failed]->is_urgent) // Its caller is told, and nothing comes after it.
        return status;
    if (failure.has_started || !options.may_merge) {
        abandon(failed, status, err);
        return status;
    }
    ps_sweep_nodes();
    return run_graph((ps_flush_options){0}, has_work, err);
}

// What a loop fails to run in time tiles is left to the planner, with all that follows.
static ps_status run_loops_and_graph(ps_flush_options options, bool *has_work, ps_error *err) {
    ps_status status = PS_OK;
    for (int first; status == PS_OK && (first = ps_find_time_loop()) >= 0; ps_sweep_nodes()) {
        *has_work = true;
        if (first) {
            ps_flush_options before = {.may_merge = true, .later_nodes = ps_graph.count - first};
            PS_TRY(run_graph(before, has_work, err));
        } else {
            status = ps_run_time_loop(err);
        }
        if (status == PS_INTERRUPTED || ps_graph.is_cancelled)
            return status == PS_INTERRUPTED ? status : PS_OK;
    }
    return ps_graph.count ? run_graph(options, has_work, err) : PS_OK;
}

// An interrupt leaves nodes in the graph, so it waits until one that has started is all queued.
static bool is_interrupted(void) {
    return !(is_flusher && ps_launch_has_started()) && host_is_interrupted();
}

static void begin_flush(void) {
    is_flusher = true;
    flush_fork_count = ps_fork_count;
    atomic_store_explicit(&is_flushing, true, memory_order_relaxed);
    host_is_interrupted = ps_the_host.interrupted;
    ps_the_host.interrupted = is_interrupted;
    stop_flag = ps_interrupt_on(NULL);
}

// An expected release counts for one flush.
static void tidy_graph(void) {
    for (int i = 0; i < ps_graph.count; i++) {
        ps_node *node = ps_graph.nodes[i];
        if (node->is_urgent || ps_graph.is_cancelled)
            ps_retire_node(node);
        if (!node->is_retired)
            PS_FOR_EACH_ARGUMENT (j, node)
                node->how.values[j]->expects_release = false;
    }
    ps_sweep_nodes();
    ps_graph.is_cancelled = false;
}

static void end_flush(void) {
    tidy_graph();
    ps_interrupt_on(stop_flag);
    ps_the_host.interrupted = host_is_interrupted;
    is_flusher = false;
    atomic_store_explicit(&is_flushing, false, memory_order_relaxed);
}

static ps_status flush(const char *cause, ps_flush_options options, ps_error *err) {
    if (!ps_graph.count || ps_is_flushing_here())
        return PS_OK;
    PS_TRY(ps_await_flush(err));
    if (!ps_graph.count)
        return PS_OK;
    begin_flush();
    bool has_work = false;
    struct ps_connection *batch = NULL;
    ps_status status = ps_device_begin_batch(ps_graph.nodes[0]->launch.device, &batch, err);
    if (status == PS_OK)
        status = run_loops_and_graph(options, &has_work, err);
    status = ps_device_end_batch(batch, status, err);
    if (has_work)
        ps_note_flush(cause);
    const ps_node *last = ps_graph.count ? ps_graph.nodes[ps_graph.count - 1] : NULL;
    if (status == PS_OK && last && last->is_urgent && !last->has_run)
        status = ps_error_shut_down(err);
    end_flush();
    return status;
}

ps_status ps_flush(const char *cause, bool spares, ps_error *err) {
    return flush(cause, (ps_flush_options){.spares = spares, .may_merge = true}, err);
}

ps_status ps_flush_most(ps_error *err) {
    return flush("no more calls can be held",
                 (ps_flush_options){.may_merge = true, .may_keep_tail = true}, err);
}

ps_status ps_graph_flush(const char *cause, ps_error *err) {
    return ps_flush(cause, false, err);
}

// During a flush, the nodes are left to the thread that is running them.
void ps_graph_discard(void) {
    ps_graph.is_cancelled = true;
    if (!is_flushing)
        tidy_graph();
    ps_end_deferred_values();
}
