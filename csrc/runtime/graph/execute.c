// Runs a command list on the graph that it was planned for. It decides nothing.
//
// A launch's new buffers, allocated or donated, are only reserved until it is queued. So a failure
// leaves the graph as it was, and no value is ever placed in memory that nothing has filled.
#include "runtime/device/pool.h"
#include "runtime/graph/merged.h"
#include "runtime/graph/merged_arguments.h"
#include "runtime/graph/state.h"
#include "runtime/launch/ahead.h"
#include "runtime/launch/bands.h"
#include "runtime/launch/faults/faults.h"

// The launch that is being queued. One thread flushes at a time, and its stack may be small.
static struct {
    const ps_command *command;
    const ps_node *last; // Of its members.
    const ps_merged_kernel *merged;
    ps_launch launch;
    ps_submission how;
    ps_value *const *values; // By their numbers in the snapshot.
    bool may_be_loop;        // Its flush has enough launches.
    bool is_queueing;
    uint64_t earlier_writes;
} run;

ps_status ps_run_launch(const ps_launch *launch, const ps_submission *how, ps_error *err) {
    if (how->shortcut)
        return how->shortcut(launch, err);
    if (how->is_scan)
        return ps_launch_scan(launch, how->scan_axis, err);
    if (how->allocate)
        return ps_launch_push(launch, how->allocate, how->user, err);
    return ps_launch_run(launch, err);
}

uint64_t ps_count_writes(const ps_launch *launch) {
    const ps_kernel_signature *signature = launch->kernel->signature;
    uint64_t count = 0;
    for (int i = 0; i < signature->param_count; i++)
        if (launch->arguments[i].buffer && ps_role_writes(signature->params[i].role))
            count += launch->arguments[i].buffer->last_command;
    return count;
}

// What repeats its instances is safe to start again.
bool ps_launch_has_started(void) {
    return run.is_queueing &&
           !ps_repeats_instances(run.last->launch.kernel, run.how.is_scan || run.how.allocate) &&
           ps_count_writes(&run.launch) != run.earlier_writes;
}

static ps_status allocate_for_last(void *user, int param, int64_t length, ps_argument *out,
                                   ps_error *err) {
    return run.last->how.allocate(user, run.merged->origins[param].param, length, out, err);
}

static ps_status merge_members(ps_error *err) {
    const ps_kernel *kernels[PS_MAX_NODES];
    int count = 0;
    PS_FOR_EACH_NODE (node, run.command->members)
        kernels[count++] = ps_graph.nodes[node]->launch.kernel;
    if (!(run.merged = ps_find_merged_kernel(run.command, kernels)))
        return ps_error_no_host_memory(err);
    run.launch.kernel = run.merged->kernel;
    run.how.values = ps_merge_arguments(run.command, run.merged->origins, &run.launch);
    run.how.shortcut = NULL;
    run.how.allocate = run.how.allocate ? allocate_for_last : NULL;
    return PS_OK;
}

// The value whose buffer an argument will use.
static const ps_value *owner_of_memory(int index) {
    const ps_value *value = run.how.values[index];
    for (int i = 0; i < run.command->donation_count; i++)
        if (run.values[run.command->donations[i].to] == value)
            return run.values[run.command->donations[i].from];
    return value;
}

static bool share_memory(int a, int b) {
    const ps_argument *arguments = run.launch.arguments;
    return run.how.values[b] && arguments[a].planes->offset == arguments[b].planes->offset &&
           (owner_of_memory(a) == owner_of_memory(b) ||
            (arguments[a].buffer && arguments[a].buffer == arguments[b].buffer));
}

static void find_aliases(const ps_kernel_signature *signature, ps_argument *arguments) {
    for (int output = 0; output < signature->param_count; output++) {
        if (!run.how.values[output] || signature->params[output].role != PS_ROLE_OUTPUT)
            continue;
        for (int i = 0; i < signature->param_count; i++)
            if (i != output && share_memory(output, i))
                arguments[output].is_aliased = arguments[i].is_aliased = true;
    }
}

// Its values need not have their buffers yet.
static ps_status build_launch(const ps_command *command, ps_error *err) {
    bool is_merged = ps_set_count(command->members) > 1;
    run.command = command;
    run.last = ps_graph.nodes[ps_set_last(command->members)];
    run.launch = ps_graph.nodes[command->index]->launch;
    run.how = run.last->how;
    if (is_merged)
        PS_TRY(merge_members(err));
    const ps_kernel_signature *signature = run.launch.kernel->signature;
    for (int i = 0; i < signature->param_count; i++)
        if (run.how.values[i])
            run.launch.arguments[i].buffer = run.how.values[i]->buffer;
    if (is_merged || command->donation_count)
        find_aliases(signature, run.launch.arguments);
    return PS_OK;
}

static ps_status check_values(ps_error *err) {
    for (int i = 0; i < run.launch.kernel->signature->param_count; i++)
        if (run.how.values[i])
            PS_TRY(ps_value_check(run.how.values[i], err));
    return PS_OK;
}

// A list that is new may need several programs.
static ps_status build_ahead(const ps_command_list *list, ps_builds *builds, ps_error *err) {
    for (int i = 0; i < list->count && !ps_graph.is_cancelled; i++)
        if (list->commands[i].kind == PS_COMMAND_LAUNCH &&
            build_launch(&list->commands[i], err) == PS_OK && !run.how.shortcut &&
            !run.how.is_scan && !run.how.allocate)
            PS_TRY(ps_build_ahead(builds, &run.launch, err));
    return PS_OK;
}

// A fault goes where that of the first member which may fault would have gone, or to `stale` if all
// that can have run before.
static ps_error_buffer **choose_error_buffer(ps_error_buffer **stale) {
    ps_error_buffer **chosen = run.last->launch.own_errors;
    PS_FOR_EACH_NODE (number, run.command->members) {
        const ps_node *node = ps_graph.nodes[number];
        if (ps_node_may_fault(node))
            return node->launch.own_errors;
        if (node->launch.kernel->ir->traits.can_fault)
            chosen = stale;
    }
    return chosen;
}

static ps_status queue_launch(bool *has_started, ps_error *err) {
    ps_error_buffer *stale = NULL;
    run.launch.own_errors = choose_error_buffer(&stale);
    if (!run.may_be_loop)
        ps_end_bands();
    else if (ps_join_bands(&run.launch))
        run.how.shortcut = NULL;
    run.earlier_writes = ps_count_writes(&run.launch);
    run.is_queueing = true;
    ps_status status = ps_run_launch(&run.launch, &run.how, err);
    *has_started = status != PS_OK && ps_launch_has_started();
    run.is_queueing = false;
    run.launch.own_errors = NULL;
    if (stale)
        ps_faults_drop(stale);
    return status;
}

static void settle_values(ps_set members, bool are_filled) {
    PS_FOR_EACH_NODE (node, members)
        PS_FOR_EACH_ARGUMENT (i, ps_graph.nodes[node])
            ps_value_settle(ps_graph.nodes[node]->how.values[i], are_filled);
}

static ps_status launch(const ps_command *command, ps_value *const *values, bool *has_started,
                        ps_error *err) {
    for (int i = 0; i < command->donation_count; i++)
        ps_value_offer(values[command->donations[i].to],
                       values[command->donations[i].from]->buffer);
    PS_TRY(build_launch(command, err));
    PS_TRY(check_values(err));
    PS_TRY(queue_launch(has_started, err));
    settle_values(command->members, true);
    PS_FOR_EACH_NODE (node, command->members)
        ps_graph.nodes[node]->has_run = true;
    ps_note_launch(command);
    return PS_OK;
}

static bool may_be_loop(const ps_command_list *list) {
    enum { FEWEST_LAUNCHES = 6 };
    int count = 0;
    for (int i = 0; i < list->count; i++)
        count += list->commands[i].kind == PS_COMMAND_LAUNCH;
    return count >= FEWEST_LAUNCHES;
}

ps_status ps_execute(const ps_command_list *list, ps_value *const *values, ps_failure *failure,
                     ps_error *err) {
    ps_builds builds = {0};
    run.values = values;
    ps_status status = ps_claim_first_run() ? build_ahead(list, &builds, err) : PS_OK;
    *failure = (ps_failure){0};
    run.may_be_loop = may_be_loop(list);
    ps_look_for_bands();
    for (int i = 0; i < list->count && status == PS_OK && !ps_graph.is_cancelled; i++) {
        const ps_command *command = &list->commands[i];
        failure->members = command->members;
        switch (command->kind) {
        case PS_COMMAND_ALLOCATE:
            status = ps_value_reserve(values[command->index], err);
            break;
        case PS_COMMAND_LAUNCH:
            status = launch(command, values, &failure->has_started, err);
            break;
        case PS_COMMAND_RETIRE:
            ps_note_retired(ps_graph.nodes[command->index]);
            ps_retire_node(ps_graph.nodes[command->index]);
            break;
        }
    }
    settle_values(failure->members, false);
    ps_builds_release(&builds);
    return status;
}
