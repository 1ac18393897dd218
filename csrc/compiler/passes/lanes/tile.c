// Gives one work-item several instances. Each instruction is copied for every instance in turn, so
// all their loads are in flight together, and the builder merges the copies that come out equal.
#include "compiler/ir/rewrite.h"
#include "compiler/ir/verify.h"
#include "compiler/passes/passes.h"

typedef struct {
    ir_builder builder;
    ir_divergence divergence;
    ir_tile_side down, across;
    ir_inst ***values; // By lane, then by the old id.
} tiler;

typedef struct {
    int first, end;
} lane_range;

static void tile_block(tiler *self, const ir_block *block, lane_range lanes);

static ir_inst *shift_coordinate(tiler *self, const ir_inst *old, int lane) {
    ir_builder *builder = &self->builder;
    bool is_across = old->detail.axis == self->across.axis;
    ir_tile_side side = is_across ? self->across : self->down;
    if (old->detail.axis != side.axis)
        return ir_emit(builder, *old);
    ir_inst corner = *old;
    if (!side.pitch)
        corner.detail.index = corner.low_zero_bits = __builtin_ctz((unsigned)side.count);
    int step = is_across ? lane % self->across.count : lane / self->across.count;
    ir_inst *shift = ir_integer(builder, old->type, step);
    if (side.pitch)
        shift = ir_binary(builder, IR_MUL, ir_emit(builder, *side.pitch), shift);
    return ir_binary(builder, IR_ADD, ir_emit(builder, corner), shift);
}

static void tile_construct(tiler *self, const ir_inst *old, lane_range lanes) {
    ir_builder *builder = &self->builder;
    ir_inst *construct = ir_copy_with(builder, self->values[lanes.first], old);
    for (int lane = lanes.first; lane < lanes.end; lane++)
        self->values[lane][old->id] = construct;
    tile_block(self, old->body, lanes);
    if (old->otherwise) {
        ir_otherwise(builder, construct);
        tile_block(self, old->otherwise, lanes);
    }
    ir_close(builder, construct);
}

static ir_inst *copy_for_lane(tiler *self, const ir_inst *old, int lane) {
    if (old->op == IR_COORD)
        return shift_coordinate(self, old, lane);
    ir_inst *copy = ir_copy_with(&self->builder, self->values[lane], old);
    if (old->op == IR_RESULT)
        copy->detail.axis = (int16_t)lane;
    return copy;
}

static bool is_shared(const tiler *self, const ir_inst *old) {
    if (old->op == IR_EXIT)
        return true;
    if (old->op == IR_RESULT)
        return false;
    const ir_inst *holder = old->op == IR_SET ? old->link : old;
    // Each instance runs its own copy of a varying FOR, so it needs its own of what that carries.
    bool is_carried_apart = holder->op == IR_VAR && self->divergence.leaks[holder->id];
    return !self->divergence.is_varying[holder->id] && !is_carried_apart;
}

static void tile_block(tiler *self, const ir_block *block, lane_range lanes) {
    for (const ir_inst *old = block->first; old; old = old->next) {
        bool shared = is_shared(self, old);
        if (shared && ir_is_construct(old)) {
            tile_construct(self, old, lanes);
            continue;
        }
        for (int lane = lanes.first; lane < lanes.end; lane++) {
            if (ir_is_construct(old))
                tile_construct(self, old, (lane_range){lane, lane + 1});
            else if (shared && lane > lanes.first)
                self->values[lane][old->id] = self->values[lanes.first][old->id];
            else
                self->values[lane][old->id] = copy_for_lane(self, old, lane);
        }
    }
}

const ir_function *ir_tile(ps_arena *arena, const ir_function *function, ir_tile_side down,
                           ir_tile_side across) {
    unsigned axes = 1U << across.axis | (down.count > 1 ? 1U << down.axis : 0);
    int lane_count = down.count * across.count;
    tiler self = {.builder = ir_start_function(arena, true),
                  .divergence = ir_find_divergence(arena, function, axes),
                  .down = down,
                  .across = across,
                  .values = PS_NEW_ARRAY(arena, ir_inst **, lane_count)};
    for (int lane = 0; lane < lane_count; lane++)
        self.values[lane] = PS_NEW_ARRAY(arena, ir_inst *, function->id_count);
    tile_block(&self, function->body, (lane_range){0, lane_count});
    ir_remove_dead_code(arena, self.builder.function);
    return ir_checked(arena, "tile", self.builder.function);
}
