#include "compiler/schedule/own_elements.h"

typedef struct {
    int track;      // -1 if the subscript is anything but a position plus a constant.
    uint32_t shift; // No position of a narrow launch needs more bits.
} shifted_position;

static shifted_position match_position(const ps_key *key, const ir_inst *subscript) {
    uint32_t shift = 0;
    for (; ps_is_integer(subscript->type) && ps_scalar_bytes(subscript->type) >= 4;
         subscript = subscript->args[0]) {
        if (subscript->op == IR_POSITION)
            return (shifted_position){ps_track_of_axis(key, subscript->detail.axis), shift};
        if (subscript->op == IR_ADD && ir_is_constant(subscript->args[1]))
            shift += (uint32_t)subscript->args[1]->detail.integer;
        else if (subscript->op != IR_CONVERT)
            break;
    }
    return (shifted_position){.track = -1};
}

// The loop axes on which two instances cannot differ if their writes meet on `axis` of the memory.
static unsigned axes_told_apart(const ps_scheduler *self, const ir_inst *atomic, int axis) {
    shifted_position own = match_position(self->key, atomic->args[0]->args[axis]);
    if (own.track < 0)
        return 0;
    IR_FOR_EACH (inst, self->kernel->element) {
        if ((inst->op != IR_STORE && inst->op != IR_ATOMIC) || inst->memory != atomic->memory)
            continue;
        if (inst->args[0]->op != IR_OFFSET)
            return 0;
        shifted_position other = match_position(self->key, inst->args[0]->args[axis]);
        if (other.track != own.track || other.shift != own.shift)
            return 0;
    }
    return ~(unsigned)self->key->positions[own.track].still;
}

bool ps_adds_to_own_element(const ps_scheduler *self, const ir_inst *atomic) {
    const ps_key *key = self->key;
    if (key->target.schedule != PS_SCHEDULE_CPU || key->job != PS_JOB_MAP || key->is_wide ||
        !self->kernel->optimize || atomic->detail.kind != IR_ATOMIC_ADD ||
        atomic->memory->space != IR_FIELD || ps_scalar_bytes(atomic->type) < 4 ||
        atomic->args[0]->op != IR_OFFSET)
        return false;
    unsigned left = (1U << key->rank) - 1;
    for (int axis = 0; axis < atomic->args[0]->arg_count; axis++)
        left &= ~axes_told_apart(self, atomic, axis);
    return !left;
}
