// Sorts a loop's calls into stages, and checks that they and their streams suit time tiles.
#include <string.h>

#include "runtime/device/pool.h"
#include "runtime/graph/tiling/state.h"

enum {
    MOST_LOCAL_BYTES = 48 << 10, // More would leave a GPU's unit too few work-groups.
    SPARE_LOCAL_BYTES = 64,
    SHORTEST_PERIOD = 4 * IR_FURTHEST_REACH, // So that a distance shows whether it has wrapped.
    MOST_TILED_PARAMS = 64 / PS_HEADER_DIGIT_BITS - 1
};

#define CHECK(check)                                                                               \
    do {                                                                                           \
        const char *obstacle_ = check;                                                             \
        if (obstacle_)                                                                             \
            return obstacle_;                                                                      \
    } while (0)

static bool have_one_layout(const ps_plane *a, const ps_plane *b) {
    bool are_alike = a->rank == b->rank && a->scalar == b->scalar;
    for (int axis = 0; are_alike && axis < a->rank; axis++)
        are_alike = a->shape[axis] == b->shape[axis] && a->strides[axis] == b->strides[axis];
    return are_alike;
}

// The parameters through which any call of the node's kernel uses what the loop writes.
static uint32_t find_tiled_params(const ps_node *model) {
    uint32_t tiled = 0;
    for (int n = ps_loop.begin; n < ps_loop.end; n++)
        if (ps_graph.nodes[n]->launch.kernel == model->launch.kernel)
            PS_FOR_EACH_ARGUMENT (i, ps_graph.nodes[n])
                tiled |= (uint32_t)ps_loop_value_of(n, i)->is_written << i;
    return tiled;
}

static bool have_alike_arguments(const ps_node *node, const ps_node *model, uint32_t tiled, int i) {
    const ps_argument *ours = &node->launch.arguments[i], *theirs = &model->launch.arguments[i];
    if (!node->how.values[i] || !model->how.values[i])
        return node->how.values[i] == model->how.values[i];
    if (ours->is_fresh != theirs->is_fresh || ours->is_resized != theirs->is_resized ||
        !have_one_layout(ours->planes, theirs->planes))
        return false;
    if (ps_has_param(tiled, i))
        return true;
    bool are_alike = node->how.values[i] == model->how.values[i];
    // The fields of a struct share one subscript, so they cannot move.
    int fields = node->signature->params[i].field_count;
    for (int j = 0; fields > 1 && j < fields; j++)
        are_alike &= ours->planes[j].offset == theirs->planes[j].offset &&
                     have_one_layout(&ours->planes[j], &theirs->planes[j]);
    return are_alike;
}

static bool is_of_stage(const ps_node *node, const ir_stencil *stencil, int stage) {
    const ps_node *model = ps_graph.nodes[ps_loop.stages[stage].model];
    bool is_alike = stencil == ps_loop.stages[stage].stencil; // So is the kernel.
    for (int i = 0; is_alike && i < node->signature->param_count; i++)
        is_alike = have_alike_arguments(node, model, ps_loop.tiling.stages[stage].tiled, i);
    return is_alike;
}

static const char *check_tiled_param(const ps_node *node, const ir_stencil *stencil, int index) {
    ps_tiling *tiling = &ps_loop.tiling;
    const ps_param *param = &node->signature->params[index];
    const ps_field *field = &node->signature->fields[param->first_field];
    const ps_plane *plane = node->launch.arguments[index].planes;
    bool is_gather = param->role == PS_ROLE_GATHER;
    int vector_rank = field->rank - (is_gather ? tiling->rank : 0);
    if (param->role == PS_ROLE_CONSTANT || param->array_rank != (is_gather ? tiling->rank : 0) ||
        plane->rank != tiling->rank + vector_rank ||
        (!is_gather && !ps_shapes_are_equal((ps_shape){tiling->rank, plane->shape},
                                            ps_domain_shape(&node->launch.domain))))
        return "it uses a stream that it writes as a constant, or with other axes than the "
               "domain's";
    int components = vector_rank ? (int)plane->shape[tiling->rank] : 1;
    if (!tiling->components) {
        tiling->components = components;
        tiling->scalar_bytes = ps_scalar_bytes(plane->scalar);
    }
    if (param->field_count > 1 || vector_rank > 1 || field->is_subscripted != is_gather ||
        components != tiling->components || ps_scalar_bytes(plane->scalar) != tiling->scalar_bytes)
        return "the streams that it writes are not all scalars or vectors of one size";
    for (int axis = 0; is_gather && axis < tiling->rank; axis++) {
        ir_stencil_reach reach = stencil->reaches[param->first_field][axis];
        if (reach.own_axis != axis)
            return "it gathers what it writes from places that are not sure to be near";
        tiling->reach[axis] = (int)ps_greatest(tiling->reach[axis], -reach.lowest);
        tiling->reach[axis] = (int)ps_greatest(tiling->reach[axis], reach.highest);
        tiling->wrapping_axes |= (unsigned)reach.wraps << axis;
    }
    return NULL;
}

// `indexof` is taken to be the position.
static bool is_stretched(const ps_node *node, int index) {
    const ps_argument *argument = &node->launch.arguments[index];
    const ps_param *param = &node->signature->params[index];
    if (param->role != PS_ROLE_INPUT || !node->launch.kernel->ir->uses_input_positions)
        return argument->is_resized;
    int rank = argument->planes->rank - node->signature->fields[param->first_field].rank;
    return !ps_shapes_are_equal((ps_shape){rank, argument->planes->shape},
                                ps_domain_shape(&node->launch.domain));
}

static const char *add_stage(int number, const ir_stencil *stencil) {
    const ps_node *node = ps_graph.nodes[number];
    const ir_kernel *kernel = node->launch.kernel->ir;
    ps_tiling *tiling = &ps_loop.tiling;
    if (tiling->stage_count == PS_MAX_STAGES)
        return "it has too many calls that differ in kernel, domain or the streams that they read";
    if (!ps_can_be_stage(kernel))
        return "a kernel scatters, has a long loop or a large array, or uses its flat position";
    if (tiling->stage_count && kernel->fast_math != tiling->stages[0].kernel->fast_math)
        return "its kernels were compiled with different fast_math";
    ps_stage stage = {kernel, stencil->outcomes, stencil->has_interior,
                      .tiled = find_tiled_params(node)};
    for (int i = 0; i < node->signature->param_count; i++) {
        stage.by_value |= (uint32_t)!node->how.values[i] << i;
        stage.fresh |= (uint32_t)node->launch.arguments[i].is_fresh << i;
        if (node->how.values[i] && is_stretched(node, i))
            return "an input is resized";
        if (ps_has_param(stage.tiled, i))
            CHECK(node->how.values[i] ? check_tiled_param(node, stencil, i)
                                      : "it uses a stream that it writes as a constant");
    }
    if (ps_count_call_words(&stage) > PS_MAX_TABLE_WORDS ||
        __builtin_popcount(stage.tiled) > MOST_TILED_PARAMS)
        return "a kernel has too many constants or streams";
    ps_loop.stages[tiling->stage_count] =
        (ps_loop_stage){.model = number, .stencil = stencil, .words = ps_count_call_words(&stage)};
    tiling->stages[tiling->stage_count++] = stage;
    return NULL;
}

static const char *find_stage(int number) {
    const ps_node *node = ps_graph.nodes[number];
    const ir_stencil *stencil = ps_find_stencil(&node->launch);
    if (!stencil)
        return "a call has a step in its domain, more than three axes, or optimize=False";
    if (stencil->rank != ps_loop.tiling.rank)
        return "its domains have different numbers of axes";
    int stage = 0;
    while (stage < ps_loop.tiling.stage_count && !is_of_stage(node, stencil, stage))
        stage++;
    ps_loop.stage_of[number] = (uint8_t)stage;
    return stage < ps_loop.tiling.stage_count ? NULL : add_stage(number, stencil);
}

// A stream that is written gets a new buffer, so its layer must be all that the old one held.
static bool can_be_replaced(const ps_value *value, const ps_plane *plane) {
    const ps_buffer *buffer = ps_value_peek(value);
    return !plane->offset && ps_plane_is_contiguous(plane) &&
           ps_plane_size(plane) * ps_scalar_bytes(plane->scalar) == value->stream_bytes &&
           !(buffer && (buffer->is_shared || buffer->release_owner));
}

static const char *note_planes(int node) {
    PS_FOR_EACH_TILED (i, node) {
        ps_loop_value *used = ps_loop_value_of(node, i);
        const ps_plane *plane = ps_graph.nodes[node]->launch.arguments[i].planes;
        if (used->plane
                ? used->plane->offset != plane->offset || !have_one_layout(used->plane, plane)
                : used->is_written && !can_be_replaced(used->value, plane))
            return "it uses a stream that it writes through a view";
        if (!used->plane) {
            used->first_use = node;
            used->is_made = ps_has_param(ps_stage_of(node)->fresh, i);
            used->outlives_loop =
                used->is_written && (used->value->holders || used->value->uses > used->uses);
        }
        used->plane = plane;
        used->last_use = node;
        for (int axis = 0; axis < ps_loop.tiling.rank; axis++) {
            if (plane->shape[axis] >= IR_NARROW_WINDOW_LIMIT)
                return "a stream is too long";
            ps_loop.grid[axis] = (int32_t)ps_greatest(plane->shape[axis], ps_loop.grid[axis]);
        }
    }
    return NULL;
}

// A stream has a layer from the start, or from the call that makes it, for as long as it is needed.
static int count_layers(void) {
    int changes[PS_MAX_NODES + 1] = {0}, count = 0, most = 0;
    for (ps_loop_value *each = ps_loop.values; each < ps_loop.values + ps_loop.value_count;
         each++) {
        if (!each->plane)
            continue;
        changes[each->is_made ? each->first_use : ps_loop.begin]++;
        changes[each->outlives_loop ? ps_loop.end : each->last_use + 1]--;
    }
    for (int node = ps_loop.begin; node < ps_loop.end; node++)
        most = (int)ps_greatest(most, count += changes[node]);
    return most;
}

static const char *check_periods(void) {
    const ps_tiling *tiling = &ps_loop.tiling;
    for (int axis = 0; axis < tiling->rank; axis++) {
        int32_t period = ps_loop.grid[axis];
        if (!(tiling->wrapping_axes >> axis & 1))
            continue;
        if (period < SHORTEST_PERIOD || period < tiling->extents[axis])
            return "its subscripts wrap round an axis that is shorter than a tile";
        for (int i = 0; i < ps_loop.value_count; i++)
            if (ps_loop.values[i].plane && ps_loop.values[i].plane->shape[axis] != period)
                return "its subscripts wrap round streams of different shapes";
    }
    return NULL;
}

static bool comes_before(int a, int b) {
    const ps_stage *stages = ps_loop.tiling.stages;
    int order = strcmp(stages[a].kernel->signature.name, stages[b].kernel->signature.name);
    if (!order)
        order = memcmp(&ps_loop.stages[a].stencil->domain, &ps_loop.stages[b].stencil->domain,
                       sizeof(ir_box));
    return order ? order < 0 : a < b;
}

// A flush may begin anywhere in a step, and should find the same kernel.
static void sort_stages(void) {
    ps_stage stages[PS_MAX_STAGES];
    ps_loop_stage details[PS_MAX_STAGES];
    uint8_t places[PS_MAX_STAGES] = {0};
    int count = ps_loop.tiling.stage_count;
    for (int i = 0; i < count; i++) {
        for (int other = 0; other < count; other++)
            places[i] += comes_before(other, i);
        stages[places[i]] = ps_loop.tiling.stages[i];
        details[places[i]] = ps_loop.stages[i];
    }
    memcpy(ps_loop.tiling.stages, stages, (size_t)count * sizeof *stages);
    memcpy(ps_loop.stages, details, (size_t)count * sizeof *details);
    for (int node = ps_loop.begin; node < ps_loop.end; node++)
        ps_loop.stage_of[node] = places[ps_loop.stage_of[node]];
}

const char *ps_describe_loop(void) {
    ps_tiling *tiling = &ps_loop.tiling;
    memset(tiling, 0, sizeof *tiling);
    memset(ps_loop.grid, 0, sizeof ps_loop.grid);
    tiling->rank = ps_graph.nodes[ps_loop.begin]->launch.domain.rank;
    for (int node = ps_loop.begin; node < ps_loop.end; node++) {
        CHECK(find_stage(node));
        CHECK(note_planes(node));
    }
    sort_stages();
    ps_loop.grid_cells = 1;
    for (int axis = 0; axis < tiling->rank; axis++)
        ps_loop.grid_cells *= ps_loop.grid[axis];
    tiling->layer_count = count_layers();
    int64_t room = ps_least(ps_loop.device->local_memory, MOST_LOCAL_BYTES) - SPARE_LOCAL_BYTES;
    if (tiling->layer_count > PS_MAX_LAYERS ||
        !ps_shape_time_tiles(tiling, ps_loop.grid_cells, room) ||
        ps_loop.device->target.max_group_size < PS_TILE_MEMBERS)
        return "it needs more streams at once than fit in local memory";
    return check_periods();
}
