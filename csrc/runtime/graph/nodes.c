// Adds nodes to the graph, and takes them out.
#include <stdlib.h>
#include <string.h>

#include "base/integers.h"
#include "runtime/graph/state.h"

ps_graph_state ps_graph;

// Of a constant or an `initial=`.
static size_t constant_bytes(const ps_kernel_signature *signature, const ps_param *param) {
    int64_t bytes = 0;
    for (int i = param->first_field; i < param->first_field + param->field_count; i++) {
        const ps_field *field = &signature->fields[i];
        bytes +=
            ps_scalar_bytes(field->scalar) * ps_shape_size((ps_shape){field->rank, field->lengths});
    }
    return (size_t)bytes;
}

static size_t aligned(size_t bytes) {
    return (bytes + 7) / 8 * 8;
}

// A node is followed by its arguments, its values, and then each argument's planes and constant.
static size_t node_bytes(const ps_launch *launch, const ps_submission *how) {
    const ps_kernel_signature *signature = launch->kernel->signature;
    size_t bytes = sizeof(ps_node);
    for (int i = 0; i < signature->param_count; i++) {
        const ps_param *param = &signature->params[i];
        bytes += sizeof(ps_argument) + sizeof(ps_value *);
        bytes += how->values[i] ? (size_t)param->field_count * sizeof(ps_plane) : 0;
        bytes += launch->arguments[i].constant ? aligned(constant_bytes(signature, param)) : 0;
    }
    return bytes;
}

static void *append(char **end, const void *from, size_t bytes) {
    void *copy = memcpy(*end, from, bytes);
    *end += aligned(bytes);
    return copy;
}

static void copy_arguments(ps_node *node) {
    size_t count = (size_t)node->signature->param_count;
    char *end = (char *)(node + 1);
    node->launch.arguments = append(&end, node->launch.arguments, count * sizeof(ps_argument));
    node->how.values =
        (ps_value **)append(&end, (const void *)node->how.values, count * sizeof(ps_value *));
    for (size_t i = 0; i < count; i++) {
        const ps_param *param = &node->signature->params[i];
        ps_argument *argument = &node->launch.arguments[i];
        size_t plane_bytes = (size_t)param->field_count * sizeof(ps_plane);
        argument->planes = node->how.values[i] ? append(&end, argument->planes, plane_bytes) : NULL;
        if (argument->constant)
            argument->constant =
                append(&end, argument->constant, constant_bytes(node->signature, param));
    }
}

ps_status ps_add_node(const ps_launch *launch, const ps_submission *how, bool is_urgent,
                      ps_error *err) {
    ps_kernel *kernel = launch->kernel;
    PS_TRY(ps_check_launch(launch, kernel->ir, err));
    ps_plain_memory *plain = ps_plain_memory_of(launch->device);
    ps_node *node = plain ? malloc(node_bytes(launch, how)) : NULL;
    if (!node)
        return ps_error_no_host_memory(err);
    *node = (ps_node){*launch, *how, kernel->signature, plain, .is_urgent = is_urgent};
    node->launch.owner = ps_threads.current();
    copy_arguments(node);
    ps_module_retain(kernel->module);
    PS_FOR_EACH_ARGUMENT (i, node)
        ps_value_add_use(node->how.values[i]);
    plain->peak = ps_greatest(plain->peak, launch->device->memory.live + plain->saved);
    ps_graph.nodes[ps_graph.count++] = node;
    return PS_OK;
}

// A node that uses borrowed memory is urgent, so its caller still holds that. No release here can
// therefore run the host's code.
void ps_retire_node(ps_node *node) {
    if (node->is_retired)
        return;
    node->is_retired = true;
    PS_FOR_EACH_ARGUMENT (i, node)
        ps_value_end_use(node->how.values[i]);
}

void ps_sweep_nodes(void) {
    int kept = 0;
    for (int i = 0; i < ps_graph.count; i++) {
        ps_node *node = ps_graph.nodes[i];
        if (node->is_retired) {
            ps_module_release(node->launch.kernel->module);
            free(node);
        } else {
            ps_graph.nodes[kept++] = node;
        }
    }
    ps_graph.count = kept;
}
