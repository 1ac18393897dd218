// Held launches come after the queued ones, so a stop of those drops them too.
#include "runtime/device/queue.h"
#include "runtime/device/writes.h"
#include "runtime/graph/state.h"

static ps_status lose_argument(const ps_node *node, int index, ps_error *err) {
    ps_value *value = node->how.values[index];
    if (value->state == PS_VALUE_DEFERRED)
        ps_value_lose(value);
    ps_buffer *buffer = node->has_run ? NULL : ps_value_peek(value);
    const ps_plane *planes = node->launch.arguments[index].planes;
    for (int i = 0; buffer && i < node->signature->params[index].field_count; i++)
        PS_TRY(ps_writes_add(buffer, ps_span_of_plane(&planes[i]), PS_LOST, err));
    return PS_OK;
}

static ps_status drop_node(ps_node *node, ps_error *err) {
    PS_FOR_EACH_ARGUMENT (i, node)
        if (ps_role_writes(node->signature->params[i].role))
            PS_TRY(lose_argument(node, i, err));
    ps_retire_node(node);
    return PS_OK;
}

ps_status ps_drop_stopped_nodes(ps_error *err) {
    static uint64_t seen_stops;
    if (seen_stops == ps_stop_count)
        return PS_OK;
    ps_status status = PS_OK;
    for (int i = 0; i < ps_graph.count && status == PS_OK; i++)
        if (ps_graph.nodes[i]->launch.device->info->table->stop)
            status = drop_node(ps_graph.nodes[i], err);
    ps_sweep_nodes();
    if (status == PS_OK)
        seen_stops = ps_stop_count;
    return status;
}
