// Walks a function once, taking both arms of each branch and one round of each nest.
#include "compiler/passes/loops/nests.h"

// A loop that is being walked.
typedef struct {
    ir_inst **before; // By carried variable: its value as a round starts.
    ir_inst **after;  // And as the inner loop ends, if there is one.
} level;

typedef struct {
    ir_nests *found;
    ir_builder *builder;
    ir_inst **values; // By the old id. A variable's is its value, a BLOCK's the paths that left it.
    ir_inst *path;    // The condition for being here, since the round or the function began.
    ir_inst *outer_path; // The same for the rest of the nest.
    ir_nest *nest;
    level *level;
    bool has_failed;
    int unknown_count;
} walker;

static void walk_block(walker *self, const ir_block *block);

static unsigned own_needs(const ir_inst *inst) {
    if (inst->op == IR_COORD)
        return 1U << inst->detail.axis;
    if (inst->op == IR_OPERAND)
        return (unsigned)inst->detail.kind << IR_NEEDS_SHIFT;
    return inst->op == IR_LOAD ? IR_NEEDS_MEMORY : 0;
}

unsigned ir_needs(ir_nests *found, const ir_inst *value) {
    while (found->needs.count < found->builder.function->id_count)
        PS_APPEND(found->builder.arena, found->needs, 0);
    unsigned *needs = found->needs.items;
    for (const ir_inst *inst = found->seen ? found->seen->next : found->builder.block->first; inst;
         inst = inst->next) {
        needs[inst->id] = own_needs(inst);
        for (int i = 0; i < inst->arg_count; i++)
            needs[inst->id] |= needs[inst->args[i]->id];
        found->seen = inst;
    }
    return needs[value->id];
}

static ir_inst *stand_in(walker *self, ps_scalar type, unsigned need, int axis, int index) {
    ir_detail detail = {
        .kind = (int16_t)(need >> IR_NEEDS_SHIFT), .axis = (int16_t)axis, .index = index};
    return ir_emit(self->builder, (ir_inst){.op = IR_OPERAND, .type = type, .detail = detail});
}

static ir_inst *unknown(walker *self, ps_scalar type) {
    return stand_in(self, type, IR_NEEDS_UNKNOWN, 0, self->unknown_count++);
}

static ir_inst *truth(walker *self, bool value) {
    return ir_integer(self->builder, PS_BOOL, value);
}

static ir_inst *value_of(walker *self, const ir_inst *old) {
    return ir_value_in(self->builder, self->values, old);
}

static bool jumps_out(const ir_inst *inst, const ir_inst *construct) {
    return inst->op == IR_EXIT && !ir_lies_in(inst->link, construct);
}

static bool leaks(const ir_inst *construct) {
    IR_FOR_EACH_WITHIN (inst, construct)
        if (jumps_out(inst, construct))
            return true;
    return false;
}

static void forget_loop(walker *self, const ir_inst *loop) {
    IR_FOR_EACH_WITHIN (inst, loop) {
        if (inst->op == IR_SET)
            self->values[inst->link->id] = unknown(self, inst->link->type);
        if (jumps_out(inst, loop))
            self->values[inst->link->id] = self->path = unknown(self, PS_BOOL);
    }
}

// Bounds this small cannot make a counter wrap.
static ir_inst *is_moderate(ir_builder *builder, ir_inst *bound) {
    enum { LIMIT = IR_TOO_MANY_ROUNDS / 2 };
    ir_inst *is_high_enough = ir_binary(builder, IR_LT, ir_integer(builder, PS_I64, -LIMIT), bound);
    return ir_both(builder, is_high_enough, ir_with_integer(builder, IR_LT, bound, LIMIT));
}

static ir_inst *count_rounds(walker *self, const ir_inst *loop, int64_t step) {
    ir_builder *builder = self->builder;
    ir_inst *start = ir_convert(builder, PS_I64, value_of(self, loop->args[0]));
    ir_inst *limit = ir_convert(builder, PS_I64, value_of(self, loop->args[1]));
    ir_inst *distance = step > 0 ? ir_binary(builder, IR_SUB, limit, start)
                                 : ir_binary(builder, IR_SUB, start, limit);
    int64_t size = step > 0 ? step : -step;
    distance = ir_with_integer(builder, IR_ADD, distance,
                               loop->detail.kind & IR_FOR_INCLUSIVE ? size : size - 1);
    distance = ir_with_integer(builder, IR_MAX, distance, 0);
    ir_inst *is_safe = is_moderate(builder, start);
    is_safe = ir_both(builder, is_safe, is_moderate(builder, limit));
    return ir_select(builder, is_safe, ir_with_integer(builder, IR_DIV, distance, size),
                     ir_integer(builder, PS_I64, IR_TOO_MANY_ROUNDS));
}

static bool add_level(walker *self, const ir_inst *loop) {
    int64_t step = ir_tunable_step(loop);
    ir_nest *nest = self->nest;
    if (!step || leaks(loop) || nest->depth == IR_MAX_NEST_DEPTH)
        return false;
    ps_scalar type = ir_counter(loop)->type;
    if (!ps_is_signed(type) && (type != PS_U32 || step < 0))
        return false;
    ir_level added = {value_of(self, loop->args[0]), count_rounds(self, loop, step), step};
    self->values[ir_counter(loop)->id] = stand_in(self, type, IR_NEEDS_COUNTER, 0, nest->depth);
    nest->levels[nest->depth++] = added;
    return !ir_needs(self->found, added.start) && !ir_needs(self->found, added.rounds);
}

// A value as `is_changed ? changed : old`.
typedef struct {
    ir_inst *is_changed, *changed;
} update;

static update as_update(walker *self, ir_inst *value, const ir_inst *old) {
    if (value->op != IR_SELECT || (value->args[1] != old && value->args[2] != old))
        return (update){truth(self, true), value};
    bool is_first = value->args[2] == old;
    update inner = as_update(self, value->args[is_first ? 1 : 2], old);
    ir_inst *condition =
        is_first ? value->args[0] : ir_unary(self->builder, IR_NOT, value->args[0]);
    return (update){ir_both(self->builder, condition, inner.is_changed), inner.changed};
}

// One select for all of a round's conditions, so that they can be worked out apart from it.
static void guard_round(walker *self, ir_inst *condition) {
    for (int i = 0; i < self->nest->carried.count; i++) {
        ir_carried *carried = &self->nest->carried.items[i];
        ir_inst *old = stand_in(self, carried->variable->type, IR_NEEDS_CARRIED, 0, i);
        update found = as_update(self, carried->next, old);
        carried->next = ir_select(
            self->builder, ir_both(self->builder, condition, found.is_changed), found.changed, old);
    }
}

// An outer round may do nothing to the variables but run the inner loop, or skip it.
static bool end_round(walker *self, const level *own, const ir_inst *const *variables) {
    ir_inst *runs = own->after ? NULL : truth(self, true);
    for (int i = 0; i < self->nest->carried.count; i++) {
        ir_inst *value = self->values[variables[i]->id];
        if (!own->after) {
            self->nest->carried.items[i].next = value;
            continue;
        }
        update found = as_update(self, value, own->before[i]);
        if (found.changed != own->after[i] || (runs && runs != found.is_changed))
            return false;
        runs = found.is_changed;
    }
    guard_round(self, runs);
    return true;
}

static bool holds_loop(const ir_inst *loop) {
    IR_FOR_EACH_WITHIN (inst, loop)
        if (ir_is_loop(inst))
            return true;
    return false;
}

// `variables` are this loop's, in the order of the nest's.
static bool walk_round(walker *self, const ir_inst *loop, const ir_inst *const *variables) {
    int count = self->nest->carried.count;
    level own = {PS_NEW_ARRAY(self->builder->arena, ir_inst *, count), NULL};
    bool is_innermost = !holds_loop(loop);
    for (int i = 0; i < count; i++) {
        ps_scalar type = variables[i]->type;
        self->values[variables[i]->id] = own.before[i] =
            is_innermost ? stand_in(self, type, IR_NEEDS_CARRIED, 0, i) : unknown(self, type);
    }
    walker round = *self;
    round.outer_path =
        self->level ? ir_both(self->builder, self->outer_path, self->path) : truth(self, true);
    round.path = truth(self, true);
    round.level = &own;
    walk_block(&round, loop->body);
    self->unknown_count = round.unknown_count;
    return !round.has_failed && end_round(self, &own, variables);
}

static bool is_carried_by(const ir_inst *inst, const ir_inst *loop) {
    return inst->op == IR_SET && inst->link->parent != loop->body;
}

// The inner loop must take over each of the outer one's variables, and have no others.
static bool walk_inner_loop(walker *self, const ir_inst *loop) {
    int count = self->nest->carried.count;
    level *outer = self->level;
    if (outer->after || !add_level(self, loop))
        return false;
    const ir_inst **variables = PS_NEW_ARRAY(self->builder->arena, const ir_inst *, count);
    int matched = 0;
    for (const ir_inst *inst = loop->body->first; inst; inst = inst->next) {
        if (!is_carried_by(inst, loop))
            continue;
        int i = 0;
        while (i < count && outer->before[i] != self->values[inst->link->id])
            i++;
        if (i == count || variables[i])
            return false;
        variables[i] = inst->link;
        matched++;
    }
    if (matched < count || !walk_round(self, loop, variables))
        return false;
    outer->after = PS_NEW_ARRAY(self->builder->arena, ir_inst *, count);
    for (int i = 0; i < count; i++)
        self->values[variables[i]->id] = outer->after[i] = unknown(self, variables[i]->type);
    return true;
}

static bool walk_nest(walker *self, ir_nest *nest) {
    ps_arena *arena = self->builder->arena;
    PS_LIST(const ir_inst *) variables = {0};
    if (!add_level(self, nest->loop))
        return false;
    for (const ir_inst *inst = nest->loop->body->first; inst; inst = inst->next)
        if (is_carried_by(inst, nest->loop)) {
            PS_APPEND(arena, variables, inst->link);
            PS_APPEND(arena, nest->carried,
                      (ir_carried){inst->link, self->values[inst->link->id], NULL});
        }
    if (!variables.count || !walk_round(self, nest->loop, variables.items))
        return false;
    for (int i = 0; i < variables.count; i++)
        self->values[variables.items[i]->id] =
            stand_in(self, variables.items[i]->type, IR_NEEDS_RESULT, self->found->nests.count, i);
    return true;
}

static void walk_loop(walker *self, const ir_inst *loop) {
    if (self->level) {
        self->has_failed = !walk_inner_loop(self, loop);
        return;
    }
    ir_nest nest = {.loop = loop, .is_reached = self->path};
    self->nest = &nest;
    if (walk_nest(self, &nest))
        PS_APPEND(self->builder->arena, self->found->nests, nest);
    else
        forget_loop(self, loop);
    self->nest = NULL;
}

static void walk_branch(walker *self, const ir_inst *branch) {
    ir_builder *builder = self->builder;
    ir_inst *before = self->path, *condition = value_of(self, branch->args[0]);
    self->path = ir_both(builder, before, condition);
    walk_block(self, branch->body);
    ir_inst *after_first = self->path;
    self->path = ir_both(builder, before, ir_unary(builder, IR_NOT, condition));
    walk_block(self, branch->otherwise);
    self->path = leaks(branch) ? ir_binary(builder, IR_OR, after_first, self->path) : before;
}

static void walk_scope(walker *self, const ir_inst *block) {
    ir_inst *before = self->path;
    self->values[block->id] = truth(self, false);
    walk_block(self, block->body);
    self->path = leaks(block) ? ir_binary(self->builder, IR_OR, self->values[block->id], self->path)
                              : before;
}

// Each path sets a merge variable once, so the first needs no select.
static void assign(walker *self, const ir_inst *set) {
    const ir_inst *construct = set->link->link;
    ir_inst *value = value_of(self, set->args[0]), **known = &self->values[set->link->id];
    if (!construct || !*known)
        *known = value;
    else if (construct->op == IR_IF)
        *known = ir_select(self->builder, value_of(self, construct->args[0]), *known, value);
    else
        *known = ir_select(self->builder, self->path, value, *known);
}

// An offset as a sum of what no counter changes, what no position does, and the rest.
typedef struct {
    ir_inst *terms[3];
} offset_parts;

static offset_parts take_apart(walker *self, ir_inst *value, int depth) {
    ir_builder *builder = self->builder;
    unsigned needs = ir_needs(self->found, value);
    int kind = !(needs & IR_NEEDS_COUNTER) ? 0 : needs & IR_NEEDS_AXES ? 2 : 1;
    bool is_sum = value->op == IR_ADD || value->op == IR_SUB;
    bool is_scaled = value->op == IR_MUL && !ir_needs(self->found, value->args[1]);
    ir_inst *zero = ir_integer(builder, value->type, 0);
    offset_parts parts = {{zero, zero, zero}};
    parts.terms[kind] = value;
    if (kind != 2 || !depth || !(is_sum || is_scaled))
        return parts;
    parts = take_apart(self, value->args[0], depth - 1);
    offset_parts other = is_sum ? take_apart(self, value->args[1], depth - 1) : parts;
    for (int i = 0; i < PS_COUNT_OF(parts.terms); i++)
        parts.terms[i] =
            ir_binary(builder, value->op, parts.terms[i], is_sum ? other.terms[i] : value->args[1]);
    return parts;
}

// Positions then share the work of each round, and rounds that of each position.
static ir_inst *load_by_parts(walker *self, const ir_inst *old) {
    enum { DEPTH = 10 };
    offset_parts parts = take_apart(self, value_of(self, old->args[0]), DEPTH);
    ir_inst *offset = ir_binary(self->builder, IR_ADD, parts.terms[0], parts.terms[1]);
    offset = ir_binary(self->builder, IR_ADD, offset, parts.terms[2]);
    ir_inst load = *old;
    load.args = &offset;
    return ir_emit(self->builder, load);
}

static void walk_operation(walker *self, const ir_inst *old) {
    if (ir_is_pure(old) && old->op == IR_LOAD) {
        self->values[old->id] = load_by_parts(self, old);
    } else if (ir_is_pure(old)) {
        self->values[old->id] = ir_copy_with(self->builder, self->values, old);
    } else if (old->op == IR_FAULT && self->level) {
        ir_inst *path = ir_both(self->builder, self->outer_path, self->path);
        PS_APPEND(self->builder->arena, self->nest->checks,
                  (ir_check){value_of(self, old->args[0]), path});
    } else {
        self->has_failed |= self->level != NULL;
        self->values[old->id] = ir_op_has(old->op, IR_VOID) ? NULL : unknown(self, old->type);
    }
}

static void walk(walker *self, const ir_inst *old) {
    ir_inst **values = self->values;
    switch (old->op) {
    case IR_FOR:
    case IR_LOOP:
        walk_loop(self, old);
        break;
    case IR_IF:
        walk_branch(self, old);
        break;
    case IR_BLOCK:
        walk_scope(self, old);
        break;
    case IR_SET:
        assign(self, old);
        break;
    case IR_GET:
        values[old->id] = values[old->link->id] ? values[old->link->id] : unknown(self, old->type);
        break;
    case IR_EXIT:
        values[old->link->id] = ir_binary(self->builder, IR_OR, values[old->link->id], self->path);
        self->path = truth(self, false);
        break;
    case IR_VAR:
    case IR_COUNTER:
        break;
    default:
        walk_operation(self, old);
    }
}

static void walk_block(walker *self, const ir_block *block) {
    for (const ir_inst *old = block->first; old && !self->has_failed; old = old->next)
        walk(self, old);
}

ir_nests *ir_find_nests(ps_arena *arena, const ir_function *function) {
    ir_nests *found = PS_NEW(arena, ir_nests);
    found->builder = ir_start_function(arena, true);
    walker self = {.found = found,
                   .builder = &found->builder,
                   .values = PS_NEW_ARRAY(arena, ir_inst *, function->id_count)};
    self.path = truth(&self, true);
    walk_block(&self, function->body);
    return found;
}
