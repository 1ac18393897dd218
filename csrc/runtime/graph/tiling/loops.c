// Finds a loop among the nodes: maps that repeat, and that gather from what they write.
#include "runtime/graph/tiling/state.h"

enum {
    FEWEST_CALLS = 8, // Fewer would not repay the build of another kernel.
    FEWEST_REPEATS = 3
};

static const double least_gain = 1.2; // The estimates are no better than this.

ps_time_loop ps_loop;

static bool may_be_in_loop(const ps_node *node, const ps_node *first) {
    const ps_launch *launch = &node->launch;
    return launch->device->target.schedule == PS_SCHEDULE_GPU &&
           node->signature->form == PS_FORM_MAP && !node->is_urgent && !node->has_run &&
           launch->device == first->launch.device && launch->owner == first->launch.owner;
}

static int count_calls(int node, int begin, int end) {
    int count = 0;
    for (int i = begin; i < end; i++)
        count += ps_graph.nodes[i]->launch.kernel == ps_graph.nodes[node]->launch.kernel;
    return count;
}

static bool recurs(int node, int begin, int end) {
    return count_calls(node, begin, end) &&
           count_calls(node, ps_loop.begin, ps_loop.end) >= FEWEST_REPEATS;
}

// Leaves out what sets the loop up, and what uses its results.
static void trim(ps_time_loop *loop) {
    int middle = (loop->begin + loop->end) / 2;
    while (loop->begin < middle && !recurs(loop->begin, middle, loop->end))
        loop->begin++;
    middle = (loop->begin + loop->end) / 2;
    while (loop->end > middle && !recurs(loop->end - 1, loop->begin, middle))
        loop->end--;
}

// False if there are too many.
static bool number_values(ps_time_loop *loop) {
    loop->value_count = 0;
    for (int n = loop->begin; n < loop->end; n++) {
        const ps_node *node = ps_graph.nodes[n];
        PS_FOR_EACH_ARGUMENT (i, node) {
            ps_value *value = node->how.values[i];
            if (value->number < 0 || value->number >= loop->value_count ||
                loop->values[value->number].value != value) {
                if (loop->value_count == PS_MAX_LOOP_VALUES)
                    return false;
                value->number = loop->value_count++;
                loop->values[value->number] = (ps_loop_value){.value = value};
            }
            ps_loop_value *used = &loop->values[value->number];
            used->is_written |= ps_role_writes(node->signature->params[i].role);
            used->uses++;
        }
    }
    return true;
}

// Merging serves any other loop better.
static bool gathers_what_it_writes(const ps_time_loop *loop) {
    int count = 0;
    for (int n = loop->begin; n < loop->end; n++)
        PS_FOR_EACH_ARGUMENT (i, ps_graph.nodes[n])
            count += ps_graph.nodes[n]->signature->params[i].role == PS_ROLE_GATHER &&
                     ps_loop_value_of(n, i)->is_written;
    return count >= FEWEST_REPEATS;
}

static bool is_worth_tiling(ps_time_loop *loop) {
    trim(loop);
    if (loop->end - loop->begin < FEWEST_CALLS || !number_values(loop) ||
        !gathers_what_it_writes(loop))
        return false;
    const char *obstacle = ps_describe_loop();
    if (!obstacle) {
        ps_estimate_stages();
        if (ps_choose_pass(loop->begin).gain <= (ps_tiles_every_loop ? 0 : least_gain))
            obstacle = "its halos would cost more than tiles save";
    }
    if (obstacle)
        ps_note_untiled(ps_graph.nodes[loop->begin], obstacle);
    return !obstacle;
}

int ps_find_time_loop(void) {
    for (int begin = 0, end; begin + FEWEST_CALLS <= ps_graph.count; begin = end) {
        end = begin;
        while (end < ps_graph.count && may_be_in_loop(ps_graph.nodes[end], ps_graph.nodes[begin]))
            end++;
        ps_loop.begin = begin;
        ps_loop.end = end;
        ps_loop.device = ps_graph.nodes[begin]->launch.device;
        if (end - begin >= FEWEST_CALLS && is_worth_tiling(&ps_loop))
            return ps_loop.begin;
        end += end == begin;
    }
    return -1;
}
