// The forms of spelt-out update that an atomic can make, and the atomics that stand for them.
#include "compiler/passes/passes.h"
#include "compiler/passes/subscripts/updates.h"

// Of one update. Values share their operands, so following them all could take exponential time.
enum { MAX_OPERATIONS = 200 };

static bool is_from_old(const ir_update *update, const ir_inst *value) {
    return ir_role_in(update, value) != 0;
}

// What a conversion converts, or NULL if this is none. Some take several operations.
static const ir_inst *converted_by(const ir_inst *value) {
    if (value->op == IR_CONVERT || value->op == IR_TO_HALF || value->op == IR_FROM_HALF ||
        (value->op == IR_NE && ir_equals(value->args[1], 0)))
        return value->args[0];
    return ir_saturated_value(value);
}

static const ir_inst *unconverted(const ir_inst *value) {
    while (converted_by(value))
        value = converted_by(value);
    return value;
}

static bool is_old(const ir_update *update, const ir_inst *value) {
    return ir_role_in(update, unconverted(value)) == IR_OLD;
}

// MAX or MIN if `value` replaces the old one where `test` is `passes`. Otherwise CONST.
static ir_op extremum_of(const ir_update *update, const ir_inst *test, bool passes,
                         const ir_inst *value) {
    if ((test->op != IR_LT && test->op != IR_LE) || is_from_old(update, value))
        return IR_CONST;
    for (int side = 0; side < 2; side++) {
        const ir_inst *other = unconverted(test->args[1 - side]), *stored = unconverted(value);
        bool is_same_constant = ir_is_constant(other) && ir_is_constant(stored) &&
                                other->detail.integer == stored->detail.integer;
        if (is_old(update, test->args[side]) && (other == stored || is_same_constant))
            return (side == 0) == passes ? IR_MAX : IR_MIN;
    }
    return IR_CONST;
}

// An integer division chooses its results for the divisors 0 and -1.
static bool is_quotient(const ir_inst *value) {
    if (value->op != IR_SELECT)
        return value->op == IR_DIV;
    const ir_inst *special = value->args[1], *usual = value->args[2];
    if (special->op == IR_NEG)
        return ps_is_integer(value->type) && usual->op == IR_DIV &&
               usual->args[0] == special->args[0];
    return ir_equals(special, 0) && is_quotient(usual);
}

// The way from the old value to the new one, which may use only one operator.
typedef struct {
    const ir_update *update;
    ir_op op; // CONST until one is met.
    int budget;
    bool converts, needs_swap;
} route;

static bool leads_to_old(route *self, const ir_inst *value);

static bool is_idempotent(ir_op op) {
    return op == IR_MIN || op == IR_MAX || op == IR_AND || op == IR_OR;
}

static bool takes(route *self, ir_op op) {
    self->op = self->op == IR_CONST ? op : self->op;
    return self->op == op;
}

// Integers wrap, so the low bits of a sum or a bitwise result depend only on those of its operands.
static bool follow_conversion(route *self, const ir_inst *value) {
    self->converts = true;
    self->needs_swap |=
        value->op != IR_CONVERT || !ps_is_integer(value->type) ||
        !ps_is_integer(value->args[0]->type) ||
        ps_scalar_bytes(value->type) < ps_scalar_bytes(self->update->store->memory->type);
    return leads_to_old(self, converted_by(value));
}

static bool follow_choice(route *self, const ir_inst *value) {
    ir_inst *const *args = value->args;
    if (!is_from_old(self->update, args[0]))
        return (is_quotient(value) || leads_to_old(self, args[1])) && leads_to_old(self, args[2]);
    // A comparison treats NaN otherwise than min and max do.
    self->needs_swap |= ps_is_float(value->type);
    for (int kept = 1; kept <= 2; kept++) {
        ir_op op = extremum_of(self->update, args[0], kept == 2, args[3 - kept]);
        if (op != IR_CONST && is_old(self->update, args[kept]))
            return takes(self, op) && leads_to_old(self, args[kept]);
    }
    return false;
}

static bool follow_operator(route *self, const ir_inst *value) {
    ir_inst *const *args = value->args;
    if (value->op == IR_FMA)
        return !is_from_old(self->update, args[0]) && !is_from_old(self->update, args[1]) &&
               takes(self, IR_ADD) && leads_to_old(self, args[2]);
    bool is_fmod = value->op == IR_MATH && value->detail.kind == IR_MATH_FMOD;
    if ((!is_fmod && (value->op < IR_ADD || value->op > IR_SHR || value->arg_count != 2)) ||
        !takes(self, value->op == IR_SUB ? IR_ADD : value->op))
        return false;
    bool commutes = ir_op_has(value->op, IR_COMMUTES) || is_idempotent(value->op);
    int side = commutes && !is_from_old(self->update, args[0]);
    return leads_to_old(self, args[side]) &&
           (!is_from_old(self->update, args[1 - side]) ||
            (is_idempotent(value->op) && leads_to_old(self, args[1 - side])));
}

static bool leads_to_old(route *self, const ir_inst *value) {
    int role = ir_role_in(self->update, value);
    if (role != IR_FROM_OLD || --self->budget < 0)
        return role == IR_OLD;
    if (converted_by(value))
        return follow_conversion(self, value);
    return (value->op == IR_SELECT ? follow_choice : follow_operator)(self, value);
}

static bool match_arithmetic(ir_update *update) {
    route way = {.update = update, .op = IR_CONST, .budget = MAX_OPERATIONS};
    if (!leads_to_old(&way, ir_scattered_value(update->store)))
        return false;
    way.needs_swap |= way.converts && (way.op == IR_MIN || way.op == IR_MAX);
    update->kind = way.needs_swap ? IR_ATOMIC_COUNT : ir_atomic_for(way.op);
    update->is_idempotent = is_idempotent(way.op);
    return true;
}

// Whether an instruction leaves the old value alone, or passes it on with something added.
static bool only_adds(const ir_update *update, const ir_inst *inst) {
    unsigned used = 0;
    for (int i = 0; i < inst->arg_count; i++)
        used |= (unsigned)is_from_old(update, inst->args[i]) << (i < 3 ? i : 3);
    if (inst->op == IR_SET)
        return used || !is_from_old(update, inst->link);
    if (!used)
        return ir_role_in(update, inst) != IR_OLD;
    return (inst->op == IR_ADD && used != 3) || (inst->op == IR_SUB && used == 1) ||
           (inst->op == IR_FMA && used == 4) || (inst->op == IR_SELECT && used == 6);
}

bool ir_is_accumulation(const ir_update *update, const ir_inst *load) {
    for (const ir_inst *inst = ir_following(load); inst != update->store; inst = ir_following(inst))
        if (!only_adds(update, inst))
            return false;
    return true;
}

static bool match_test(ir_update *update, const ir_inst *test, bool passes, int depth) {
    if (!depth || !is_from_old(update, test))
        return false;
    if (test->op == IR_NOT)
        return match_test(update, test->args[0], !passes, depth - 1);
    if (test->op == (passes ? IR_AND : IR_OR))
        return match_test(update, test->args[0], passes, depth - 1) ||
               match_test(update, test->args[1], passes, depth - 1);
    const ir_inst *value = ir_scattered_value(update->store);
    ir_op op = extremum_of(update, test, passes, value);
    if (op == IR_CONST || ir_role_in(update, test) != IR_FROM_OLD)
        return false;
    update->is_idempotent = true;
    update->test = test;
    update->passes = passes;
    // The test still runs first, which leaves a NaN on either side as the source does.
    bool is_exact = test->args[0]->type == value->type && (passes || !ps_is_float(value->type));
    update->kind = is_exact ? ir_atomic_for(op) : IR_ATOMIC_COUNT;
    return true;
}

bool ir_match_update(ir_update *update) {
    enum { MAX_CONJUNCT_DEPTH = 6 };
    int role = ir_role_in(update, ir_scattered_value(update->store));
    if (role)
        return role != IR_OLD && match_arithmetic(update);
    for (const ir_inst *inner = update->store; ir_enclosing(inner); inner = ir_enclosing(inner)) {
        const ir_inst *branch = ir_enclosing(inner);
        if (branch->op == IR_IF &&
            match_test(update, branch->args[0], inner->parent == branch->body, MAX_CONJUNCT_DEPTH))
            return true;
    }
    return false;
}

// Emits `value` again, with `old` for the element. `copies` is by the ids of the update's table.
static ir_inst *recompute(ir_rewriter *rewriter, const ir_update *update, const ir_inst *value,
                          ir_inst *old, ir_inst **copies) {
    int role = ir_role_in(update, value);
    if (role != IR_FROM_OLD)
        return role == IR_OLD ? old : ir_mapped(rewriter, value);
    ir_inst **copy = &copies[value->id - update->first_id];
    if (!*copy) {
        ir_inst *args[3], model = *value;
        for (int i = 0; i < value->arg_count; i++)
            args[i] = recompute(rewriter, update, value->args[i], old, copies);
        model.args = args;
        *copy = ir_emit(&rewriter->builder, model);
    }
    return *copy;
}

typedef struct {
    ir_rewriter *rewriter;
    const ir_update *update;
} emission;

static ir_inst *updated(void *state, ir_inst *old) {
    ir_rewriter *rewriter = ((emission *)state)->rewriter;
    const ir_update *update = ((emission *)state)->update;
    ir_inst **copies =
        PS_NEW_ARRAY(rewriter->builder.arena, ir_inst *, update->store->id - update->first_id);
    ir_inst *value = recompute(rewriter, update, ir_scattered_value(update->store), old, copies);
    if (!update->test || update->kind != IR_ATOMIC_COUNT)
        return value;
    ir_inst *test = recompute(rewriter, update, update->test, old, copies);
    return ir_select(&rewriter->builder, test, update->passes ? value : old,
                     update->passes ? old : value);
}

// An atomic's operand is what the update makes of the operator's identity.
void ir_emit_update(ir_rewriter *rewriter, const ir_update *update) {
    ir_builder *builder = &rewriter->builder;
    const ir_memory *memory = update->store->memory;
    ir_element element = ir_mapped_element(rewriter, update->store);
    emission state = {rewriter, update};
    if (update->kind == IR_ATOMIC_COUNT) {
        ir_update_by_swapping(builder, &element, updated, &state);
        return;
    }
    ir_inst *identity =
        update->kind == IR_ATOMIC_ADD && ps_is_float(memory->type)
            ? ir_real(builder, memory->type, -0.0)
            : ir_constant(builder, memory->type,
                          ir_identity(ir_atomic_operator(update->kind), memory->type));
    ir_scatter_atomically(builder, update->kind, &element, updated(&state, identity), NULL);
}
