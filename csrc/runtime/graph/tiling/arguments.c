#include "runtime/graph/tiling/arguments.h"

#include <stdlib.h>
#include <string.h>

static ps_tile_numbers numbers;
static uint64_t table[PS_MAX_TABLE_WORDS];

// Where the calls of a pass start in a stream that is not tiled: at `first` and multiples of `step`
// after it, up to `last`. All are in bytes.
typedef struct {
    int64_t first, last, step;
} starts;

static starts starts_of[PS_MAX_STAGES][PS_MAX_STAGE_PARAMS];

// Layers

// Whether the node replaces the value throughout its domain, whatever that held.
static bool overwrites(int number, const ps_value *value) {
    const ps_node *node = ps_graph.nodes[number];
    bool is_used = false, is_read = false;
    PS_FOR_EACH_ARGUMENT (i, node) {
        const ps_param *param = &node->signature->params[i];
        is_used |= node->how.values[i] == value;
        is_read |= node->how.values[i] == value &&
                   (param->role != PS_ROLE_OUTPUT ||
                    !ps_field_is_overwritten(&node->signature->fields[param->first_field]));
    }
    return is_used && !is_read;
}

static const ir_box *domain_of(int node) {
    return &ps_loop.stages[ps_loop.stage_of[node]].stencil->domain;
}

static bool lies_in(const ir_box *a, const ir_box *b) {
    bool is_inside = true;
    for (int axis = 0; axis < IR_MAX_BOX_RANK; axis++)
        is_inside &= a->begin[axis] >= b->begin[axis] && a->end[axis] <= b->end[axis];
    return is_inside;
}

// Whether the node after the pass replaces all that the pass has changed, as with swapped buffers.
// That node must allocate nothing, so that it cannot fail for want of memory.
static bool is_replaced_next(const ps_tile_pass *pass, const ps_loop_value *used) {
    int next = pass->end;
    if (next == ps_loop.end || !overwrites(next, used->value))
        return false;
    PS_FOR_EACH_ARGUMENT (i, ps_graph.nodes[next])
        if (!ps_value_peek(ps_graph.nodes[next]->how.values[i]))
            return false;
    for (int node = pass->begin; node < pass->end; node++)
        PS_FOR_EACH_TILED (i, node)
            if (ps_loop_value_of(node, i) == used &&
                ps_graph.nodes[node]->signature->params[i].role == PS_ROLE_OUTPUT &&
                (ps_has_param(ps_stage_of(node)->fresh, i) ||
                 !lies_in(domain_of(node), domain_of(next))))
                return false;
    return true;
}

static int take_layer(ps_layer_ends *layers, ps_loop_value *used) {
    used->layer = 0;
    while (layers[used->layer].stored)
        used->layer++;
    layers[used->layer].stored = used; // For now, it only occupies the layer.
    return used->layer;
}

static void load_layers(const ps_tile_pass *pass, ps_layer_ends *layers) {
    for (int node = pass->begin; node < pass->end; node++)
        PS_FOR_EACH_TILED (i, node) {
            ps_loop_value_of(node, i)->layer = PS_NO_LAYER;
            ps_loop_value_of(node, i)->is_changed = false;
        }
    for (int node = pass->begin; node < pass->end; node++)
        PS_FOR_EACH_TILED (i, node) {
            ps_loop_value *used = ps_loop_value_of(node, i);
            if (used->layer != PS_NO_LAYER || (used->is_made && used->first_use >= pass->begin))
                continue;
            int layer = take_layer(layers, used);
            layers[layer].loaded = ps_value_peek(used->value) ? used : NULL;
            if (overwrites(node, used->value))
                numbers.layers[layer].overwritten = *domain_of(node);
        }
}

// The table

static void find_starts(const ps_tile_pass *pass) {
    for (int stage = 0; stage < ps_loop.tiling.stage_count; stage++)
        for (int i = 0; i < ps_loop.tiling.stages[stage].kernel->signature.param_count; i++)
            starts_of[stage][i] = (starts){.first = INT64_MAX};
    for (int node = pass->begin; node < pass->end; node++)
        PS_FOR_EACH_ARGUMENT (i, ps_graph.nodes[node]) {
            if (ps_has_param(ps_stage_of(node)->tiled, i))
                continue;
            starts *known = &starts_of[ps_loop.stage_of[node]][i];
            int64_t offset = ps_graph.nodes[node]->launch.arguments[i].planes->offset;
            if (known->first != INT64_MAX)
                known->step = ps_common_divisor(llabs(offset - known->last), known->step);
            known->first = ps_least(known->first, offset);
            known->last = ps_greatest(known->last, offset);
        }
}

static void add_constant(const ps_node *node, int index) {
    const ps_param *param = &node->signature->params[index];
    const char *next = node->launch.arguments[index].constant;
    for (int i = param->first_field; i < param->first_field + param->field_count; i++) {
        const ir_memory *memory = node->launch.kernel->ir->field_memories[i];
        size_t bytes = (size_t)ps_scalar_bytes(memory->type);
        for (int64_t left = ir_memory_span(memory, 0); left > 0; left--, next += bytes)
            memcpy(&table[numbers.used_words++], next, bytes);
    }
}

static void add_call(int number, ps_layer_ends *layers) {
    const ps_node *node = ps_graph.nodes[number];
    const ps_stage *stage = ps_stage_of(number);
    uint64_t *header = &table[numbers.used_words++];
    *header = ps_loop.stage_of[number];
    for (int i = 0, digits = 1; i < node->signature->param_count; i++) {
        if (ps_has_param(stage->by_value, i)) {
            add_constant(node, i);
        } else if (ps_has_param(stage->tiled, i)) {
            ps_loop_value *used = ps_loop_value_of(number, i);
            int layer = used->layer == PS_NO_LAYER ? take_layer(layers, used) : used->layer;
            *header |= (uint64_t)layer << PS_HEADER_DIGIT_BITS * digits++;
            used->is_changed |= node->signature->params[i].role == PS_ROLE_OUTPUT;
        } else {
            const starts *known = &starts_of[ps_loop.stage_of[number]][i];
            int64_t past = node->launch.arguments[i].planes->offset - known->first;
            table[numbers.used_words++] = (uint64_t)(past ? past / known->step : 0);
        }
    }
    PS_FOR_EACH_TILED (i, number) {
        const ps_loop_value *used = ps_loop_value_of(number, i);
        if (used->last_use == number && !used->outlives_loop)
            layers[used->layer].stored = NULL;
    }
}

void ps_prepare_pass(const ps_tile_pass *pass, ps_layer_ends *layers) {
    memset(&numbers, 0, sizeof numbers);
    memset(table, 0, sizeof table);
    memset(layers, 0, PS_MAX_LAYERS * sizeof *layers);
    load_layers(pass, layers);
    find_starts(pass);
    for (int node = pass->begin; node < pass->end; node++)
        add_call(node, layers);
    for (ps_layer_ends *layer = layers; layer < layers + PS_MAX_LAYERS; layer++)
        if (layer->stored && (!layer->stored->is_changed || is_replaced_next(pass, layer->stored)))
            layer->stored = NULL;
}

// The launch

typedef struct {
    ps_argument *argument;
    ps_plane *plane;
} cursor;

// With no stream, it is empty.
static void add_layer_end(cursor *next, const ps_loop_value *used, ps_buffer *buffer) {
    int rank = ps_loop.tiling.rank;
    ps_plane *plane = next->plane++;
    *plane = used ? *used->plane : (ps_plane){.scalar = PS_U8};
    if (plane->rank == rank) {
        plane->shape[rank] = 1;
        plane->strides[rank] = 0;
    }
    plane->rank = rank + 1;
    *next->argument++ = (ps_argument){.buffer = buffer, .planes = plane};
}

// An end that is not used still needs a buffer, so it takes any other's.
static void add_layers(cursor *next, const ps_layer_ends *layers, ps_buffer *any) {
    for (int i = 0; i < ps_loop.tiling.layer_count; i++) {
        const ps_loop_value *loaded = layers[i].loaded, *stored = layers[i].stored;
        add_layer_end(next, loaded, loaded ? loaded->value->buffer : any);
        add_layer_end(next, stored, stored ? layers[i].target : any);
        numbers.layers[i].is_loaded = loaded != NULL;
        numbers.layers[i].is_stored = stored != NULL;
        for (int axis = 0; axis < ps_loop.tiling.rank; axis++) {
            numbers.layers[i].loaded_shape[axis] = loaded ? (int32_t)loaded->plane->shape[axis] : 0;
            numbers.layers[i].stored_shape[axis] = stored ? (int32_t)stored->plane->shape[axis] : 0;
        }
    }
}

// Puts an axis from call to call in front, and broadcasts a `<>` stream to the domain.
static void add_plane(ps_plane *plane, const ps_plane *old, int rank, const starts *known) {
    plane->scalar = old->scalar;
    plane->rank = rank;
    plane->offset = known->step ? known->first : old->offset;
    plane->shape[0] = known->step ? (known->last - known->first) / known->step + 1 : 1;
    plane->strides[0] = known->step / ps_scalar_bytes(old->scalar);
    for (int axis = 1; axis < rank; axis++) {
        int from = axis - rank + old->rank;
        plane->shape[axis] = from < 0 ? 1 : old->shape[from];
        plane->strides[axis] = plane->shape[axis] == 1 ? 0 : old->strides[from];
    }
}

// A stage that the pass does not call reads nothing, and its streams may be gone.
static bool add_stage(cursor *next, const ps_tile_pass *pass, int stage, const ps_launch *launch,
                      ps_buffer *any) {
    int number = pass->begin;
    while (number < pass->end && ps_loop.stage_of[number] != stage)
        number++;
    const ps_node *node = ps_graph.nodes[number < pass->end ? number : ps_loop.stages[stage].model];
    numbers.stages[stage].domain = ps_loop.stages[stage].stencil->domain;
    numbers.stages[stage].interior = ps_loop.stages[stage].stencil->interior;
    PS_FOR_EACH_ARGUMENT (i, node) {
        const ps_kernel_signature *signature = launch->kernel->signature;
        const ps_param *param = &signature->params[next->argument - launch->arguments];
        const starts *known = &starts_of[stage][i];
        ps_buffer *buffer = known->first == INT64_MAX ? any : ps_value_peek(node->how.values[i]);
        if (!buffer)
            return false;
        *next->argument++ = (ps_argument){.buffer = buffer, .planes = next->plane};
        for (int j = 0; j < param->field_count; j++)
            add_plane(next->plane++, &node->launch.arguments[i].planes[j],
                      signature->fields[param->first_field + j].rank, known);
    }
    return true;
}

static bool find_room(const ps_kernel_signature *signature, cursor *start) {
    static void *block;
    static size_t capacity;
    size_t plane_bytes = (size_t)signature->field_count * sizeof(ps_plane);
    size_t needed = plane_bytes + (size_t)signature->param_count * sizeof(ps_argument);
    if (!block || needed > capacity) {
        free(block);
        if (!(block = malloc(capacity = needed)))
            return false;
    }
    *start = (cursor){(ps_argument *)((char *)block + plane_bytes), block};
    return true;
}

bool ps_fill_tile_launch(const ps_tile_pass *pass, const ps_layer_ends *layers, ps_launch *launch) {
    cursor next;
    ps_buffer *any = NULL;
    for (int i = 0; i < ps_loop.tiling.layer_count; i++)
        any = layers[i].stored ? layers[i].target : any;
    if (!any || !find_room(launch->kernel->signature, &next))
        return false;
    int64_t members = PS_TILE_MEMBERS;
    for (int axis = 0; axis < ps_loop.tiling.rank; axis++) {
        numbers.halo[axis] = pass->halo[0][axis];
        numbers.pitch[axis] = ps_tile_pitch(pass, axis);
        numbers.grid[axis] = ps_loop.grid[axis];
        members *= numbers.tiles[axis] = ps_count_tiles(pass, axis);
    }
    ps_domain_cover(&launch->domain, (ps_shape){1, &members});
    launch->arguments = next.argument;
    *next.argument++ = (ps_argument){.constant = &numbers};
    *next.argument++ = (ps_argument){.constant = table};
    add_layers(&next, layers, any);
    for (int stage = 0; stage < ps_loop.tiling.stage_count; stage++)
        if (!add_stage(&next, pass, stage, launch, any))
            return false;
    return true;
}
