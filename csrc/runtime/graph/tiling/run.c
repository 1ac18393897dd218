// Runs a loop pass by pass. Each stores its streams in new buffers, which then replace the old.
#include "runtime/device/connection.h"
#include "runtime/graph/tiling/arguments.h"

// A stream that has a buffer gets a spare one, but only if that needs no room to be made.
static ps_status find_target(ps_layer_ends *layer, int64_t *room, ps_error *err) {
    ps_value *value = layer->stored->value;
    if ((*room -= value->nbytes) < 0)
        return PS_MEMORY_ERROR;
    if (value->state == PS_VALUE_PLACED)
        return ps_buffer_create(ps_loop.device, value->nbytes, &layer->target, err);
    PS_TRY(ps_value_reserve(value, err));
    layer->target = ps_buffer_retain(value->buffer);
    return PS_OK;
}

static void settle_target(const ps_layer_ends *layer, bool is_filled) {
    ps_value *value = layer->stored->value;
    if (is_filled && value->state == PS_VALUE_PLACED)
        ps_buffer_exchange(value->buffer, layer->target);
    ps_value_settle(value, is_filled);
    ps_buffer_release(layer->target);
}

static ps_status launch_pass(const ps_tile_pass *pass, ps_layer_ends *layers, ps_launch *launch,
                             ps_error *err) {
    int64_t room = ps_loop.device->memory_limit - ps_loop.device->memory.live;
    for (int i = 0; i < PS_MAX_LAYERS; i++)
        if (layers[i].stored)
            PS_TRY(find_target(&layers[i], &room, err));
    if (!ps_fill_tile_launch(pass, layers, launch))
        return PS_MEMORY_ERROR;
    PS_TRY(ps_launch_run(launch, err));
    return ps_graph.is_cancelled ? ps_error_shut_down(err) : PS_OK;
}

static ps_status run_pass(const ps_tile_pass *pass, ps_launch *launch, ps_error *err) {
    ps_layer_ends layers[PS_MAX_LAYERS];
    ps_prepare_pass(pass, layers);
    ps_status status = launch_pass(pass, layers, launch, err);
    for (int i = 0; i < PS_MAX_LAYERS; i++)
        if (layers[i].stored)
            settle_target(&layers[i], status == PS_OK);
    if (status != PS_OK)
        return status;
    ps_note_time_tiles(launch->kernel->signature->name, pass->end - pass->begin,
                       ps_loop.tiling.rank, ps_loop.grid);
    for (int node = pass->begin; node < pass->end; node++) {
        ps_graph.nodes[node]->has_run = true;
        ps_retire_node(ps_graph.nodes[node]);
    }
    return PS_OK;
}

ps_status ps_run_time_loop(ps_error *err) {
    ps_launch launch = {.kernel = ps_find_tile_kernel(),
                        .device = ps_loop.device,
                        .owner = ps_graph.nodes[0]->launch.owner};
    ps_status status = launch.kernel ? PS_OK : PS_DEVICE_ERROR;
    int next = 0;
    while (status == PS_OK && next < ps_loop.end) {
        ps_tile_pass pass = ps_choose_pass(next);
        status = pass.end > next ? run_pass(&pass, &launch, err) : PS_MEMORY_ERROR;
        next = status == PS_OK ? pass.end : next;
    }
    if (status == PS_DEVICE_ERROR && launch.kernel && !ps_graph.is_cancelled)
        ps_give_up_tile_kernel();
    if (status != PS_OK && status != PS_INTERRUPTED)
        ps_note_untiled(ps_graph.nodes[next], "its kernel could not be built or given its memory");
    return status;
}
