// Cuts a loop into passes. A longer pass goes to memory less often, but has wider halos.
#include <math.h>
#include <string.h>

#include "compiler/schedule/advice.h"
#include "runtime/graph/tiling/state.h"

// For each cell of a tile, in nanoseconds, on the typical GPU of ps_estimate_time.
static const double local_word_time = 0.145e-3; // Local memory is what limits most tiles.
static const double untiled_time = 0.25e-3;     // To read a stream that is in no layer.
static const double call_time = 0.04e-3;        // To read the table, and wait for the others.
static const double move_time = 0.83e-3;        // To load a layer and store it.

// At a border a member takes its cells one after another, and they share nothing.
static const double border_slowdown = 5, border_latency = 110;

static const double host_launches = 3; // The host takes this much longer to queue a pass.

static double time_within_launch(ps_work work) {
    ps_target target = ps_loop.device->target;
    return ps_estimate_time(work, target) - ps_estimate_time((ps_work){0}, target);
}

// A new stream that is used only at the same position would have been merged away.
static double plain_bytes(int number, int index) {
    const ps_node *node = ps_graph.nodes[number];
    const ps_param *param = &node->signature->params[index];
    const ps_field *field = &node->signature->fields[param->first_field];
    const ps_plane *plane = node->launch.arguments[index].planes;
    double bytes = (double)ps_plane_size(plane) * ps_scalar_bytes(plane->scalar);
    if (ps_loop_value_of(number, index)->is_made)
        return param->role == PS_ROLE_GATHER ? 2 * bytes : 0;
    return bytes * param->field_count * (field->is_read + field->is_written);
}

// For each cell. Those of a block share their loads.
static double count_local_accesses(const ps_node *node, const ir_stencil *stencil, int index) {
    const ps_tiling *tiling = &ps_loop.tiling;
    int first = node->signature->params[index].first_field, last = tiling->rank - 1;
    double count = node->signature->fields[first].is_read;
    for (int axis = 0; axis <= last; axis++) {
        double block = axis == last ? tiling->columns : axis ? 1 : tiling->rows;
        const ir_stencil_reach *reach = &stencil->reaches[first][axis];
        count *= 1 + (reach->highest - reach->lowest) / block;
    }
    return (count + node->signature->fields[first].is_written) * tiling->components;
}

static void estimate_stage(ps_loop_stage *stage, int number) {
    const ps_node *node = ps_graph.nodes[number];
    double accesses = 0, untiled = 0, bytes = 0, arithmetic = stage->stencil->arithmetic;
    bool gathers = false;
    PS_FOR_EACH_ARGUMENT (i, node) {
        bytes += plain_bytes(number, i);
        if (ps_has_param(ps_stage_of(number)->tiled, i)) {
            accesses += count_local_accesses(node, stage->stencil, i);
            gathers |= node->signature->params[i].role == PS_ROLE_GATHER;
        } else {
            untiled += node->signature->params[i].field_count;
            stage->untiled_bytes += plain_bytes(number, i);
        }
    }
    double words = accesses * (ps_loop.tiling.scalar_bytes > 4 ? 2 : 1);
    double positions = (double)ps_shape_size(ps_domain_counts(&node->launch.domain));
    double share = fmin(positions / ps_loop.grid_cells, 1);
    double computing = time_within_launch((ps_work){.operations = arithmetic + accesses});
    stage->cell_time =
        call_time + share * (fmax(words * local_word_time, computing) + untiled * untiled_time);
    ps_work plain = {share * bytes, positions * (arithmetic + accesses + untiled)};
    // A map of a whole stream that gathers nothing might have shared a launch.
    bool may_merge = !gathers && ps_domain_is_whole(&node->launch.domain);
    stage->time =
        may_merge ? time_within_launch(plain) : ps_estimate_time(plain, ps_loop.device->target);
}

void ps_estimate_stages(void) {
    for (int i = 0; i < ps_loop.tiling.stage_count; i++) {
        int last = ps_loop.end - 1; // The first may be unlike the rest, in what the loop made.
        while (ps_loop.stage_of[last] != i)
            last--;
        estimate_stage(&ps_loop.stages[i], last);
    }
}

int32_t ps_tile_pitch(const ps_tile_pass *pass, int axis) {
    return ps_loop.tiling.extents[axis] - pass->halo[0][axis] - pass->halo[1][axis];
}

int32_t ps_count_tiles(const ps_tile_pass *pass, int axis) {
    return (ps_loop.grid[axis] - 1) / ps_tile_pitch(pass, axis) + 1;
}

static void widen(int *margin, int cells) {
    *margin = cells > *margin ? cells : *margin;
}

// Adds the next node, whose outputs are spoilt as far as its inputs are and its reach beyond that.
// False if that leaves nothing of a tile.
static bool extend(ps_tile_pass *pass) {
    int node = pass->end++, rank = ps_loop.tiling.rank, spoilt[2][IR_MAX_BOX_RANK] = {{0}};
    const ps_param *params = ps_graph.nodes[node]->signature->params;
    const ir_stencil *stencil = ps_loop.stages[ps_loop.stage_of[node]].stencil;
    PS_FOR_EACH_TILED (i, node)
        for (int axis = 0; axis < rank; axis++) {
            const ps_loop_value *used = ps_loop_value_of(node, i);
            const ir_stencil_reach *reach = &stencil->reaches[params[i].first_field][axis];
            widen(&spoilt[0][axis], used->spoilt[0][axis] - reach->lowest);
            widen(&spoilt[1][axis], used->spoilt[1][axis] + reach->highest);
        }
    PS_FOR_EACH_TILED (i, node)
        if (params[i].role == PS_ROLE_OUTPUT)
            memcpy(ps_loop_value_of(node, i)->spoilt, spoilt, sizeof spoilt);
    bool has_room = true;
    for (int axis = 0; axis < rank; axis++) {
        widen(&pass->halo[0][axis], spoilt[0][axis]);
        widen(&pass->halo[1][axis], spoilt[1][axis]);
        has_room &= ps_tile_pitch(pass, axis) > 0;
    }
    return has_room;
}

// Of the members whose warps meet a border. A warp spans all of a tile but its first axis.
static double border_share(const ps_tile_pass *pass) {
    const ps_tiling *tiling = &ps_loop.tiling;
    double inside = 1;
    for (int axis = 0; axis < tiling->rank; axis++) {
        double part = axis ? 1 : (double)tiling->rows / tiling->extents[0];
        inside *= fmax(1 - 2 * part / ps_count_tiles(pass, axis), 0);
    }
    return 1 - inside;
}

// `cell_time` is that of all its calls.
static double estimate_pass(const ps_tile_pass *pass, double cell_time, double untiled_bytes) {
    const ps_tiling *tiling = &ps_loop.tiling;
    double cells = tiling->cells, layers = tiling->layer_count - 0.5; // Not all move both ways.
    for (int axis = 0; axis < tiling->rank; axis++)
        cells *= ps_count_tiles(pass, axis);
    double bytes = 2 * layers * ps_loop.grid_cells * tiling->scalar_bytes * tiling->components;
    double moving = time_within_launch((ps_work){.bytes = bytes + untiled_bytes});
    double computing =
        cells * (cell_time * (1 + border_slowdown * border_share(pass)) + layers * move_time);
    double waiting = border_latency * (pass->end - pass->begin) * tiling->cells / PS_TILE_MEMBERS;
    double launch = ps_estimate_time((ps_work){0}, ps_loop.device->target);
    // A work-group moves and computes in turn, so the two overlap only in part.
    return fmax(host_launches * launch,
                launch + fmax(moving, moving / 2 + fmax(computing, waiting)));
}

static ps_tile_pass best_pass(int begin, int end) {
    enum { PATIENCE = 2 * PS_MAX_STAGES };
    for (int node = begin; node < end; node++)
        PS_FOR_EACH_TILED (i, node)
            memset(ps_loop_value_of(node, i)->spoilt, 0, sizeof ps_loop.values->spoilt);
    ps_tile_pass pass = {.begin = begin, .end = begin}, best = pass;
    double plain_time = 0, cell_time = 0, untiled_bytes = 0;
    for (int words = 0; pass.end < end && pass.end < best.end + PATIENCE;) {
        int stage = ps_loop.stage_of[pass.end];
        words += ps_loop.stages[stage].words;
        if (words > ps_loop.tiling.table_words || !extend(&pass))
            break;
        plain_time += ps_loop.stages[stage].time;
        cell_time += ps_loop.stages[stage].cell_time;
        untiled_bytes = fmax(untiled_bytes, ps_loop.stages[stage].untiled_bytes);
        pass.gain = plain_time / estimate_pass(&pass, cell_time, untiled_bytes);
        best = pass.gain >= best.gain ? pass : best;
    }
    return best;
}

// Passes of about one length are better than a short one at the end.
ps_tile_pass ps_choose_pass(int begin) {
    ps_tile_pass best = best_pass(begin, ps_loop.end);
    int length = best.end - begin, rest = ps_loop.end - begin;
    if (!length)
        return best;
    int passes = (rest + length - 1) / length, share = (rest + passes - 1) / passes;
    return share < length ? best_pass(begin, begin + share) : best;
}
