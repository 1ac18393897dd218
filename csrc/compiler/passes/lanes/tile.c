// Gives one work-item several instances. Each instruction is copied for every instance in turn, so
// all their loads are in flight together, and the builder merges the copies that come out equal.
#include "compiler/ir/rewrite.h"
#include "compiler/ir/verify.h"
#include "compiler/passes/passes.h"

typedef struct {
    ir_builder builder;
    ir_divergence divergence;
    ir_tile_side down, across;
    ir_inst ***values; // By member of the tile, then by the old id.
} tiler;

typedef struct {
    int first, end;
} member_range;

static void tile_block(tiler *self, const ir_block *block, member_range members);

static ir_inst *shift_coordinate(tiler *self, const ir_inst *old, int member) {
    ir_builder *builder = &self->builder;
    bool is_across = old->detail.axis == self->across.axis;
    ir_tile_side side = is_across ? self->across : self->down;
    if (old->detail.axis != side.axis)
        return ir_emit(builder, *old);
    ir_inst corner = *old;
    if (!side.pitch)
        corner.detail.index = corner.low_zero_bits = __builtin_ctz((unsigned)side.count);
    int step = is_across ? member % self->across.count : member / self->across.count;
    ir_inst *shift = ir_integer(builder, old->type, step);
    if (side.pitch)
        shift = ir_binary(builder, IR_MUL, ir_emit(builder, *side.pitch), shift);
    return ir_binary(builder, IR_ADD, ir_emit(builder, corner), shift);
}

static void tile_construct(tiler *self, const ir_inst *old, member_range members) {
    ir_builder *builder = &self->builder;
    ir_inst *construct = ir_copy_with(builder, self->values[members.first], old);
    for (int member = members.first; member < members.end; member++)
        self->values[member][old->id] = construct;
    tile_block(self, old->body, members);
    if (old->otherwise) {
        ir_otherwise(builder, construct);
        tile_block(self, old->otherwise, members);
    }
    ir_close(builder, construct);
}

static ir_inst *copy_for_member(tiler *self, const ir_inst *old, int member) {
    if (old->op == IR_COORD)
        return shift_coordinate(self, old, member);
    ir_inst *copy = ir_copy_with(&self->builder, self->values[member], old);
    if (old->op == IR_RESULT)
        copy->detail.axis = (int16_t)member;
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

static void tile_block(tiler *self, const ir_block *block, member_range members) {
    for (const ir_inst *old = block->first; old; old = old->next) {
        bool shared = is_shared(self, old);
        if (shared && ir_is_construct(old)) {
            tile_construct(self, old, members);
            continue;
        }
        for (int member = members.first; member < members.end; member++) {
            if (ir_is_construct(old))
                tile_construct(self, old, (member_range){member, member + 1});
            else if (shared && member > members.first)
                self->values[member][old->id] = self->values[members.first][old->id];
            else
                self->values[member][old->id] = copy_for_member(self, old, member);
        }
    }
}

const ir_function *ir_tile(ps_arena *arena, const ir_function *function, ir_tile_side down,
                           ir_tile_side across) {
    unsigned axes = 1U << across.axis | (down.count > 1 ? 1U << down.axis : 0);
    int member_count = down.count * across.count;
    tiler self = {.builder = ir_start_function(arena, true),
                  .divergence = ir_find_divergence(arena, function, axes),
                  .down = down,
                  .across = across,
                  .values = PS_NEW_ARRAY(arena, ir_inst **, member_count)};
    for (int member = 0; member < member_count; member++)
        self.values[member] = PS_NEW_ARRAY(arena, ir_inst *, function->id_count);
    tile_block(&self, function->body, (member_range){0, member_count});
    ir_remove_dead_code(arena, self.builder.function);
    return ir_checked(arena, "tile", self.builder.function);
}
