// Counted loops in which each round writes only its own slice of an array, as a filter along a row
// or a tridiagonal solve does. A read there sees an element as it was either before the loop or
// after it. Those two copies then serve every round, and the array needs no checkpoints.
#include "compiler/passes/adjoint/state.h"
#include "compiler/passes/subscripts/addresses.h"

// A clamp of an index cannot bite without a fault, unlike that of a coordinate.
bool ir_follows_counter(const ir_inst *loop, const ir_inst *access, int axis, int64_t *offset) {
    if (loop->op != IR_FOR || !ir_is_subscripted(access))
        return false;
    const ir_inst *subscript = access->args[axis];
    if (subscript->op == IR_CLAMP && ir_equals(subscript->args[2], 1))
        subscript = subscript->args[0];
    if (subscript->op == IR_CONVERT && subscript->type == PS_I64)
        subscript = subscript->args[0];
    bool is_shifted = subscript->op == IR_ADD && ir_is_constant(subscript->args[1]) &&
                      ps_is_signed(subscript->type) && ir_fits(subscript->args[1], PS_I16);
    *offset = is_shifted ? subscript->args[1]->low : 0;
    return (is_shifted ? subscript->args[0] : subscript) == ir_counter(loop);
}

static bool moves_with(const ir_inst *loop, const ir_inst *write) {
    for (int axis = 0; axis < write->memory->rank; axis++)
        if (ir_follows_counter(loop, write, axis, &(int64_t){0}))
            return true;
    return false;
}

bool ir_is_sole_write(ps_arena *arena, const ir_function *function, const ir_inst *write) {
    ps_charge_steps(arena, function->id_count);
    for (const ir_inst *outer = ir_enclosing(write); outer; outer = ir_enclosing(outer))
        if (ir_is_loop(outer) && !moves_with(outer, write))
            return false;
    IR_FOR_EACH (inst, function)
        if (inst != write && ir_is_write(inst) && inst->memory == write->memory &&
            !ir_are_apart(inst, write))
            return false;
    return true;
}

// Where an access stands in its round. All of an inner loop has one place.
static int place_in_round(const ir_inst *loop, const ir_inst *access) {
    int place = access->id;
    for (const ir_inst *outer = access; outer != loop; outer = ir_enclosing(outer))
        place = ir_is_loop(outer) ? outer->id : place;
    return place;
}

typedef struct {
    int64_t offset;
    int first, last; // Their places.
} writes;

static bool find_writes(const ir_inst *loop, const ir_memory *memory, int axis, writes *found) {
    *found = (writes){.first = -1};
    IR_FOR_EACH_WITHIN (inst, loop) {
        int64_t offset = 0;
        if (inst->memory != memory || !ir_is_write(inst))
            continue;
        if (!ir_follows_counter(loop, inst, axis, &offset) ||
            (found->first >= 0 && offset != found->offset))
            return false;
        int place = place_in_round(loop, inst);
        *found = (writes){offset, found->first < 0 ? place : found->first, place};
    }
    return true;
}

static bool sort_reads(ir_reverser *self, const ir_inst *loop, const ir_memory *memory, int axis) {
    writes written;
    if (!find_writes(loop, memory, axis, &written))
        return false;
    IR_FOR_EACH_WITHIN (inst, loop) {
        int64_t offset = 0;
        if (inst->memory != memory || inst->op != IR_GATHER)
            continue;
        if (!ir_follows_counter(loop, inst, axis, &offset))
            return false;
        int place = place_in_round(loop, inst);
        if (offset == written.offset && place >= written.first && place <= written.last)
            return false;
        bool falls = loop->detail.kind & IR_FOR_FALLS;
        self->sees_end[inst->id] =
            offset == written.offset ? place > written.last : (offset < written.offset) != falls;
    }
    return true;
}

bool ir_find_slices(ir_reverser *self, const ir_inst *loop, const ir_memory *memory) {
    for (int axis = 0; memory->space != IR_SHARED && axis < memory->rank; axis++)
        if (sort_reads(self, loop, memory, axis))
            return true;
    return false;
}
