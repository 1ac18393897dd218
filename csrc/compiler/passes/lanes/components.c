// Where every component of a vector gets the same arithmetic, as each colour of a pixel may, it
// does not matter which scalar is in which lane. So the accesses take memory as it lies, and
// nothing is sorted into components and back.
#include "compiler/ir/verify.h"
#include "compiler/passes/passes.h"

enum { MAX_DEPTH = 200 };

typedef struct {
    ir_rewriter rewriter;
    const bool *is_varying;
    const ir_inst *coordinate; // On the axis of the lanes.
    int lanes, width;
    // By id. A value does for one component what its leader does for the first.
    const ir_inst **leaders;
    int *components;
} matcher;

static const ir_inst *first_offset(const ir_inst *access) {
    return access->args[access->arg_count - 2];
}

static bool is_spaced(const matcher *self, const ir_inst *access) {
    return ir_has_run(access) && ir_equals(access->args[access->arg_count - 1], 1) &&
           access->detail.index == self->width;
}

static const ir_inst *base_of(const ir_inst *offset, int64_t *displacement) {
    bool has_one = offset->op == IR_ADD && ir_is_constant(offset->args[1]);
    *displacement = has_one ? offset->args[1]->detail.integer : 0;
    return has_one ? offset->args[0] : offset;
}

static bool lies_after(const matcher *self, const ir_inst *leader, const ir_inst *access, int by) {
    if (access->op != leader->op || access->memory != leader->memory || !is_spaced(self, access) ||
        !is_spaced(self, leader))
        return false;
    int64_t from = 0, to = 0;
    return base_of(first_offset(leader), &from) == base_of(first_offset(access), &to) &&
           (uint64_t)to - (uint64_t)from == (uint64_t)by;
}

static bool match(matcher *self, const ir_inst *leader, const ir_inst *inst, int component,
                  int depth) {
    bool is_alike = inst->op == leader->op && inst->type == leader->type;
    if (!self->is_varying[inst->id] || !self->is_varying[leader->id])
        return inst == leader ||
               (is_alike && ir_is_constant(inst) && inst->detail.integer == leader->detail.integer);
    if (self->leaders[inst->id])
        return self->leaders[inst->id] == leader && self->components[inst->id] == component;
    self->leaders[inst->id] = leader;
    self->components[inst->id] = component;
    if (inst->op == IR_LOAD)
        return lies_after(self, leader, inst, component);
    if (!is_alike || !depth || ir_op_has(inst->op, IR_SOURCE) ||
        inst->detail.integer != leader->detail.integer)
        return false;
    for (int i = inst->op == IR_STORE; i < (inst->op == IR_STORE ? 2 : inst->arg_count); i++)
        if (!match(self, leader->args[i], inst->args[i], component, depth - 1))
            return false;
    return true;
}

// The stores of a vector's components come in order.
static bool match_stores(matcher *self, const ir_function *function) {
    const ir_inst *leader = NULL;
    int component = 0;
    IR_FOR_EACH (inst, function) {
        if (inst->op == IR_COORD && self->is_varying[inst->id])
            self->coordinate = inst;
        if (ir_is_pure(inst))
            continue;
        if (inst->op != IR_STORE || !inst->memory->is_stable)
            return false;
        leader = component ? leader : inst;
        self->width = self->width ? self->width : inst->detail.index;
        if (self->width < 2 || !lies_after(self, leader, inst, component) ||
            !match(self, leader, inst, component, MAX_DEPTH))
            return false;
        component = (component + 1) % self->width;
    }
    return leader && !component;
}

static ir_inst *flatten(ir_rewriter *rewriter, const ir_inst *old) {
    matcher *self = (matcher *)rewriter;
    ir_builder *builder = &rewriter->builder;
    if (!ir_is_access(old) || !self->leaders[old->id])
        return ir_copy(rewriter, old);
    ir_inst *args[4] = {NULL}, model = *old, corner = *self->coordinate;
    for (int i = 0; i < old->arg_count; i++)
        args[i] = ir_mapped(rewriter, old->args[i]);
    ir_inst **first = &args[old->arg_count - 2];
    *first = ir_with_integer(builder, IR_ADD, *first,
                             (int64_t)self->components[old->id] * (self->lanes - 1));
    corner.op = IR_FIRST_COORD;
    ir_inst *each = ir_emit(builder, *self->coordinate);
    args[0] = ir_binary(builder, IR_ADD, *first,
                        ir_binary(builder, IR_SUB, each, ir_emit(builder, corner)));
    model.args = args;
    model.detail.index = 1;
    return ir_emit(builder, model);
}

const ir_function *ir_flatten_components(ps_arena *arena, const ir_function *function, int axis,
                                         int lanes) {
    matcher self = {.is_varying = ir_find_divergence(arena, function, 1U << axis).is_varying,
                    .lanes = lanes,
                    .leaders = PS_NEW_ARRAY(arena, const ir_inst *, function->id_count),
                    .components = PS_NEW_ARRAY(arena, int, function->id_count)};
    if (!match_stores(&self, function))
        return function;
    const ir_function *flat = ir_rewrite(&self.rewriter, arena, function, true, flatten);
    ir_remove_dead_code(arena, flat);
    return ir_checked(arena, "components", flat);
}
