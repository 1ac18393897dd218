// The planner on graphs that are written out by hand, with no device.
#include <stdlib.h>

#include "runtime/graph/state.h"

#include "check.h"

enum { LENGTH = 100, BYTES = 4 * LENGTH, MOST_VALUES = PS_MAX_NODES + 1 };
enum { SQUARE, SHIFT, TOTAL, MARK };
enum { HAS_BUFFER = 1, HELD = 2, EXPECTS_RELEASE = 4, SCALAR = 8 };

static const char kernels[] =
    "kernel void square(float x<>, out float r<>) { r = x * x; }"
    "kernel void shift(float g[], out float r<>) { r = g[instance().x + 1]; }"
    "reduce void total(float x<>, reduce float s<>) { s += x; }"
    "kernel void mark(float x<>, out float r[]) { r[(int)x] = 1; }";

// The parts of a domain, then the shape and strides of a stream, and then those of a sum.
static const int64_t numbers[] = {LENGTH, 0, 1, LENGTH, 1, LENGTH, 1, 1, 1};

static ps_module *module;

// Each kernel has one input and one output.
static struct {
    ps_snapshot counts;
    ps_node_info nodes[PS_MAX_NODES];
    ps_value_info values[MOST_VALUES];
    ps_access accesses[2 * PS_MAX_NODES];
} graph;

static int add_value(int flags) {
    graph.values[graph.counts.value_count] =
        (ps_value_info){.bytes = flags & SCALAR ? 0 : BYTES,
                        .has_buffer = flags & HAS_BUFFER,
                        .is_held = flags & HELD,
                        .expects_release = flags & EXPECTS_RELEASE};
    return graph.counts.value_count++;
}

// Returns the value of its input.
static int start_graph(int flags) {
    graph.counts = (ps_snapshot){.may_merge = true};
    return add_value(HAS_BUFFER | flags);
}

// Returns the value of its output.
static int call(int kernel, int input, int flags) {
    int output = add_value(flags);
    graph.nodes[graph.counts.node_count++] =
        (ps_node_info){.kernel = &module->kernels[kernel],
                       .first_access = graph.counts.access_count,
                       .access_count = 2,
                       .rank = 1,
                       .is_urgent = kernel == TOTAL};
    for (int field = 0; field < 2; field++)
        graph.accesses[graph.counts.access_count++] =
            (ps_access){.value = field ? output : input,
                        .field = field,
                        .scalar = PS_F32,
                        .rank = 1,
                        .first_number = PS_DOMAIN_PARTS + (field && flags & SCALAR ? 2 : 0),
                        .is_fresh = field && kernel <= SHIFT};
    return output;
}

static char *append(char *end, const void *items, int count, size_t item_bytes) {
    memcpy(end, items, (size_t)count * item_bytes);
    return end + (size_t)count * item_bytes;
}

// The plain calls would have taken `spare` more streams than there are at the start.
static ps_snapshot *snapshot(int spare) {
    for (int i = 0; i < graph.counts.node_count; i++)
        graph.nodes[i].headroom = (int64_t)spare * BYTES;
    char *block = malloc(sizeof graph + sizeof numbers);
    char *end = append(block, &graph.counts, 1, sizeof graph.counts);
    end = append(end, graph.nodes, graph.counts.node_count, sizeof *graph.nodes);
    end = append(end, graph.values, graph.counts.value_count, sizeof *graph.values);
    end = append(end, graph.accesses, graph.counts.access_count, sizeof *graph.accesses);
    ((ps_snapshot *)block)->size = append(end, numbers, 1, sizeof numbers) - block;
    return (ps_snapshot *)block;
}

static ps_command_list *plan(int spare) {
    ps_snapshot *taken = snapshot(spare);
    ps_command_list *list = ps_plan_commands(taken);
    free(taken);
    return list;
}

static char text[1024];

#define PRINT(...) (void)snprintf(text + strlen(text), sizeof text - strlen(text), __VA_ARGS__)

static void print_launch(const ps_command *launch) {
    PRINT("launch");
    PS_FOR_EACH_NODE (node, launch->members)
        PRINT(" %d", node);
    for (int i = 0; i < launch->donation_count; i++)
        PRINT(" (v%d in v%d)", launch->donations[i].to, launch->donations[i].from);
}

static const char *commands(int spare) {
    ps_command_list *list = plan(spare);
    text[0] = '\0';
    for (const ps_command *next = list->commands; next < list->commands + list->count; next++) {
        PRINT("%s", text[0] ? ", " : "");
        if (next->kind == PS_COMMAND_LAUNCH)
            print_launch(next);
        else
            PRINT("%s%d", next->kind == PS_COMMAND_RETIRE ? "retire " : "allocate v", next->index);
    }
    free(list);
    return text;
}

static void check_merging(void) {
    call(SQUARE, call(SQUARE, start_graph(HELD), 0), HELD);
    CHECK_STRING(commands(2), "allocate v2, launch 0 1, retire 0, retire 1");
    graph.values[1].is_held = true;
    CHECK_STRING(commands(2), "allocate v1, allocate v2, launch 0 1, retire 0, retire 1");
    graph.counts.may_merge = false;
    CHECK_STRING(commands(2), "allocate v1, launch 0, retire 0, allocate v2, launch 1, retire 1");
}

static void check_reasons(void) {
    call(SHIFT, call(SQUARE, start_graph(HELD), 0), HELD);
    CHECK_STRING(commands(2), "allocate v2, launch 0 1, retire 0, retire 1");
    graph.values[1].is_held = true;
    CHECK_STRING(commands(2), "allocate v1, launch 0, retire 0, allocate v2, launch 1, retire 1");
    ps_command_list *list = plan(2);
    const ps_command *second = &list->commands[4];
    CHECK(second->reason_count == 1 && second->reasons->obstacle == PS_APART_SUBSCRIPTS &&
          second->reasons->node == 1 && second->reasons->other == 0);
    CHECK_INT(list->peak, 2 * BYTES);
    free(list);
}

static void check_dead_nodes(void) {
    call(SQUARE, call(SQUARE, start_graph(HELD), 0), 0);
    CHECK_STRING(commands(2), "retire 1, retire 0");
    call(MARK, start_graph(HELD), HAS_BUFFER); // It may fault.
    CHECK_STRING(commands(0), "launch 0, retire 0");
    graph.nodes[0].has_run = true;
    CHECK_STRING(commands(0), "retire 0");
}

static void check_donation(void) {
    call(SQUARE, call(SQUARE, start_graph(0), 0), HELD);
    CHECK_STRING(commands(1), "launch 0 1 (v2 in v0), retire 0, retire 1");
    call(SQUARE, start_graph(0), HELD);
    CHECK_STRING(commands(1), "allocate v1, launch 0, retire 0");
    CHECK_STRING(commands(0), "launch 0 (v1 in v0), retire 0");
}

static void check_sparing(void) {
    call(TOTAL, call(SQUARE, start_graph(HELD), HELD | EXPECTS_RELEASE), HELD | SCALAR);
    CHECK_STRING(commands(1), "allocate v2, launch 0 1, retire 1");
    graph.values[1].expects_release = false;
    CHECK_STRING(commands(1), "allocate v1, allocate v2, launch 0 1, retire 0, retire 1");
}

static void check_a_full_graph(void) {
    int value = start_graph(HELD), launches = 0;
    for (int node = 1; node <= PS_MAX_NODES; node++)
        value = call(SQUARE, value, node == PS_MAX_NODES ? HELD : 0);
    ps_command_list *list = plan(2);
    for (int i = 0; i < list->count; i++)
        launches += list->commands[i].kind == PS_COMMAND_LAUNCH;
    CHECK_INT(launches, PS_MAX_NODES / PS_MAX_MEMBERS);
    CHECK_INT(list->peak, BYTES);
    free(list);
}

static void check_cache(void) {
    call(SQUARE, start_graph(0), HELD);
    ps_snapshot *roomy = snapshot(1), *tight = snapshot(0), *again = snapshot(1);
    const ps_command_list *first = ps_find_commands(roomy);
    CHECK_INT(first->peak, BYTES);
    CHECK_INT(ps_find_commands(tight)->peak, 0);
    CHECK(ps_find_commands(again) == first);
    free(roomy);
    free(tight);
    free(again);
}

int main(void) {
    ps_kernel *first = NULL;
    ps_error err;
    if (!CHECK_INT(ps_builtin_kernel(&module, kernels, &first, &err), PS_OK))
        return check_status();
    check_merging();
    check_reasons();
    check_dead_nodes();
    check_donation();
    check_sparing();
    check_a_full_graph();
    check_cache();
    ps_module_release(module);
    return check_status();
}
