// Follows each variable's value through the structured control flow, so that the builder sees
// through assignments. Where paths meet with different values, it makes a fresh variable.
#include "compiler/ir/verify.h"
#include "compiler/passes/passes.h"

// Turning "if (c) return; rest" into if/else nests the rest, so it stops at this depth.
enum { MAX_RESTRUCTURED_DEPTH = 24 };
enum { ANY_COST = 1 << 24, CLAMP_COST = 4, SUBSCRIPT_DEPTH = 10 };

typedef struct {
    const ir_inst *variable;
    ir_inst *value;
} binding;

// What an assignment replaced.
typedef struct {
    const ir_inst *variable;
    ir_inst *value;
    int trailed_at;
} trail_entry;

// One way of reaching the end of a construct.
typedef struct {
    PS_LIST(binding) changed;
    ir_inst *exit;   // Where it jumps from, or
    ir_block *block; // the block whose end it falls off.
} path;

typedef struct junction {
    struct junction *outer;
    ir_inst *construct;
    int trail_mark, clock;
    PS_LIST(path) paths;
} junction;

typedef struct {
    int declared_at; // By the clock: a variable younger than a construct is dead after it.
    int visited;
    int trailed_at;     // The length of the trail up to its last entry, or 0.
    ir_inst **incoming; // Its value on each path, while those are merged.
} variable_state;

typedef struct {
    ir_rewriter *rewriter;
    ir_builder *builder;        // These two are the rewriter's.
    ir_inst **values;           // By the old id; a variable's is its current value.
    variable_state **variables; // By the id of an old VAR.
    junction **junctions;       // By the id of an old BLOCK.
    PS_LIST(trail_entry) trail;
    junction *innermost;
    int clock, depth, flatten_cost;
} simplifier;

static bool simplify_list(simplifier *self, const ir_inst *first, const ir_inst *falls_into);

// Every exit reads the trail, so it holds only what the innermost construct will have to undo: one
// value for each variable that outlives it.
static void add_to_trail(simplifier *self, binding earlier) {
    variable_state *state = self->variables[earlier.variable->id];
    const junction *at = self->innermost;
    if (!at || state->declared_at > at->clock || state->trailed_at > at->trail_mark)
        return;
    PS_APPEND(self->builder->arena, self->trail,
              (trail_entry){earlier.variable, earlier.value, state->trailed_at});
    state->trailed_at = self->trail.count;
}

static void assign(simplifier *self, const ir_inst *variable, ir_inst *value) {
    add_to_trail(self, (binding){variable, self->values[variable->id]});
    self->values[variable->id] = value;
    if (!value->name && !ir_is_constant(value))
        value->name = variable->name;
}

static void undo_assignments(simplifier *self, int mark) {
    while (self->trail.count > mark) {
        trail_entry earlier = self->trail.items[--self->trail.count];
        self->values[earlier.variable->id] = earlier.value;
        self->variables[earlier.variable->id]->trailed_at = earlier.trailed_at;
    }
}

// Hands the assignments of a block that has been dissolved to the construct round it.
static void keep_assignments(simplifier *self, int mark) {
    int end = self->trail.count;
    ps_charge_steps(self->builder->arena, end - mark);
    self->trail.count = mark;
    for (int i = mark; i < end; i++) {
        trail_entry earlier = self->trail.items[i];
        self->variables[earlier.variable->id]->trailed_at = earlier.trailed_at;
        add_to_trail(self, (binding){earlier.variable, earlier.value});
    }
}

static void open_junction(simplifier *self, junction *at, ir_op op, ir_inst *condition) {
    *at = (junction){.outer = self->innermost,
                     .construct = ir_open(self->builder, op, condition),
                     .trail_mark = self->trail.count,
                     .clock = ++self->clock};
    self->innermost = at;
}

static void close_junction(simplifier *self, const junction *at) {
    ir_close(self->builder, at->construct);
    self->innermost = at->outer;
}

// True the first time that `variable` is seen in `visit`, if it is older than `clock`.
static bool is_new_outsider(simplifier *self, const ir_inst *variable, int clock, int visit) {
    variable_state *state = self->variables[variable->id];
    if (state->declared_at > clock || state->visited == visit)
        return false;
    state->visited = visit;
    return true;
}

static void add_path(simplifier *self, junction *target, ir_inst *exit) {
    path way = {.exit = exit, .block = self->builder->block};
    int visit = ++self->clock;
    ps_charge_steps(self->builder->arena, self->trail.count - target->trail_mark);
    for (int i = target->trail_mark; i < self->trail.count; i++) {
        const ir_inst *variable = self->trail.items[i].variable;
        if (is_new_outsider(self, variable, target->clock, visit))
            PS_APPEND(self->builder->arena, way.changed,
                      (binding){variable, self->values[variable->id]});
    }
    PS_APPEND(self->builder->arena, target->paths, way);
}

static bool is_in_scope(const ir_inst *value) {
    return !value->parent || !value->parent->is_closed;
}

static ir_inst *merge_values(simplifier *self, const junction *at, const ir_inst *variable,
                             ir_inst *selector) {
    ir_inst *const *incoming = self->variables[variable->id]->incoming;
    ir_builder *builder = self->builder;
    if (selector)
        return ir_select(builder, selector, incoming[0], incoming[1]);
    bool agree = is_in_scope(incoming[0]);
    for (int i = 1; i < at->paths.count; i++)
        agree = agree && incoming[i] == incoming[0];
    if (agree)
        return incoming[0];
    ir_inst *merged = ir_create(builder, &(ir_inst){.op = IR_VAR,
                                                    .type = variable->type,
                                                    .name = variable->name,
                                                    .link = at->construct});
    ir_insert(at->construct->parent, at->construct, merged);
    for (int i = 0; i < at->paths.count; i++) {
        const path *way = &at->paths.items[i];
        ir_inst *set =
            ir_create(builder, &(ir_inst){.op = IR_SET, .link = merged, IR_ARGS(incoming[i])});
        ir_insert(way->exit ? way->exit->parent : way->block, way->exit, set);
    }
    return ir_get(builder, merged);
}

static void merge_paths(simplifier *self, const junction *at, ir_inst *selector) {
    PS_LIST(const ir_inst *) changed = {0};
    int visit = ++self->clock;
    for (int i = 0; i < at->paths.count; i++)
        for (int j = 0; j < at->paths.items[i].changed.count; j++) {
            binding change = at->paths.items[i].changed.items[j];
            variable_state *state = self->variables[change.variable->id];
            if (is_new_outsider(self, change.variable, at->clock, visit)) {
                state->incoming = PS_NEW_ARRAY(self->builder->arena, ir_inst *, at->paths.count);
                for (int k = 0; k < at->paths.count; k++)
                    state->incoming[k] = self->values[change.variable->id];
                PS_APPEND(self->builder->arena, changed, change.variable);
            }
            state->incoming[i] = change.value;
        }
    for (int i = 0; i < changed.count; i++)
        assign(self, changed.items[i], merge_values(self, at, changed.items[i], selector));
}

// Whether positions alone decide it. A load from there is likely to be from the cache.
static bool follows_positions(const ir_inst *value, int depth) {
    if (!depth || !ir_op_has(value->op, IR_PURE) || ps_is_float(value->type))
        return false;
    for (int i = 0; i < value->arg_count; i++)
        if (!follows_positions(value->args[i], depth - 1))
            return false;
    return value->op != IR_OPERAND;
}

static bool is_slow(const ir_inst *inst) {
    if (inst->op == IR_DIV || inst->op == IR_REM)
        return ps_is_float(inst->type) || !ir_is_constant(inst->args[1]);
    if (inst->op != IR_LOAD && inst->op != IR_GATHER)
        return ir_is_slow_math(inst);
    for (int i = 0; i < (inst->op == IR_LOAD ? 1 : inst->arg_count); i++)
        if (!follows_positions(inst->args[i], SUBSCRIPT_DEPTH))
            return true;
    return false;
}

// What it costs to run a block needlessly; over `limit` if that is not safe.
static int speculation_cost(const ir_block *block, int limit) {
    int cost = 0;
    for (const ir_inst *inst = block->first; inst && cost <= limit; inst = inst->next) {
        if (!ir_is_pure(inst))
            return limit + 1;
        if (is_slow(inst))
            cost += IR_FLATTEN_CHEAP + 1;
        else
            cost += inst->op == IR_CLAMP ? CLAMP_COST : 1;
    }
    return cost;
}

static void simplify_arm(simplifier *self, junction *at, const ir_inst *first,
                         const ir_inst *falls_into) {
    self->depth++;
    if (simplify_list(self, first, falls_into))
        add_path(self, at, NULL);
    self->depth--;
    undo_assignments(self, at->trail_mark);
}

static bool simplify_branch(simplifier *self, ir_inst *condition, const ir_inst *then,
                            const ir_inst *otherwise, const ir_inst *falls_into) {
    if (ir_is_constant(condition))
        return simplify_list(self, condition->detail.integer ? then : otherwise, falls_into);
    junction at;
    open_junction(self, &at, IR_IF, condition);
    simplify_arm(self, &at, then, falls_into);
    ir_otherwise(self->builder, at.construct);
    simplify_arm(self, &at, otherwise, falls_into);
    close_junction(self, &at);
    int limit = self->flatten_cost;
    bool flattens = speculation_cost(at.construct->body, limit) +
                        speculation_cost(at.construct->otherwise, limit) <=
                    limit;
    if (flattens)
        ir_dissolve(at.construct);
    merge_paths(self, &at, flattens ? condition : NULL);
    return at.paths.count > 0;
}

static bool simplify_block(simplifier *self, const ir_inst *old) {
    junction at;
    open_junction(self, &at, IR_BLOCK, NULL);
    self->junctions[old->id] = &at;
    bool falls_through = simplify_list(self, old->body->first, old);
    self->junctions[old->id] = NULL;
    if (falls_through && at.paths.count)
        add_path(self, &at, NULL);
    close_junction(self, &at);
    if (!at.paths.count) {
        ps_charge_steps(self->builder->arena, self->builder->function->id_count - at.construct->id);
        ir_dissolve(at.construct);
        keep_assignments(self, at.trail_mark);
        return falls_through;
    }
    undo_assignments(self, at.trail_mark);
    merge_paths(self, &at, NULL);
    return true;
}

typedef PS_LIST(binding) binding_list;

static void find_carried(simplifier *self, const ir_block *block, int visit, binding_list *found) {
    for (const ir_inst *inst = block ? block->first : NULL; inst; inst = inst->next) {
        find_carried(self, inst->body, visit, found);
        find_carried(self, inst->otherwise, visit, found);
        // One that has no value yet is declared inside the loop.
        if (inst->op == IR_SET && self->values[inst->link->id] &&
            is_new_outsider(self, inst->link, visit, visit))
            PS_APPEND(self->builder->arena, *found, (binding){inst->link, NULL});
    }
}

static void read_carried(simplifier *self, const binding_list *carried) {
    for (int i = 0; i < carried->count; i++)
        assign(self, carried->items[i].variable, ir_get(self->builder, carried->items[i].value));
}

static void write_carried(simplifier *self, const binding_list *carried) {
    for (int i = 0; i < carried->count; i++)
        ir_set(self->builder, carried->items[i].value,
               self->values[carried->items[i].variable->id]);
}

static void simplify_loop(simplifier *self, const ir_inst *old) {
    ir_builder *builder = self->builder;
    binding_list carried = {0};
    find_carried(self, old->body, ++self->clock, &carried);
    for (int i = 0; i < carried.count; i++) {
        binding *each = &carried.items[i];
        each->value = ir_variable(builder, each->variable->type, each->variable->name);
        ir_set(builder, each->value, self->values[each->variable->id]);
    }
    ir_inst *loop = self->values[old->id] = ir_copy_with(builder, self->values, old);
    const ir_inst *first = old->body->first;
    if (old->op == IR_FOR) {
        self->values[first->id] = ir_copy_with(builder, self->values, first);
        first = first->next;
    }
    read_carried(self, &carried);
    if (simplify_list(self, first, NULL))
        write_carried(self, &carried);
    ir_close(builder, loop);
    if (old->op == IR_FOR)
        read_carried(self, &carried);
}

static bool may_run(simplifier *self, const ir_inst *loop) {
    ir_inst *start = ir_mapped(self->rewriter, loop->args[0]),
            *limit = ir_mapped(self->rewriter, loop->args[1]);
    return !ir_is_constant(start) || !ir_is_constant(limit) ||
           !ir_equals(ir_for_test(self->builder, loop, start, limit), 0);
}

static bool is_early_exit(const ir_inst *branch, const ir_inst *block) {
    const ir_inst *last = branch->body->last;
    return last && last->op == IR_EXIT && last->link == block && !branch->otherwise->first;
}

// Returns whether the end is reached. If nothing but the end of the old BLOCK `falls_into` comes
// after the list, an exit from that block need not jump.
static bool simplify_list(simplifier *self, const ir_inst *first, const ir_inst *falls_into) {
    ir_builder *builder = self->builder;
    for (const ir_inst *old = first; old; old = old->next) {
        builder->where = old->where;
        switch (old->op) {
        case IR_VAR:
            self->variables[old->id] = PS_NEW(builder->arena, variable_state);
            self->variables[old->id]->declared_at = ++self->clock;
            self->values[old->id] = ir_integer(builder, old->type, 0);
            break;
        case IR_GET:
            self->values[old->id] = self->values[old->link->id];
            break;
        case IR_SET:
            assign(self, old->link, ir_mapped(self->rewriter, old->args[0]));
            break;
        case IR_IF:
            if (is_early_exit(old, falls_into) && self->depth < MAX_RESTRUCTURED_DEPTH)
                return simplify_branch(self, ir_mapped(self->rewriter, old->args[0]),
                                       old->body->first, old->next, falls_into);
            if (!simplify_branch(self, ir_mapped(self->rewriter, old->args[0]), old->body->first,
                                 old->otherwise->first, old->next ? NULL : falls_into))
                return false;
            break;
        case IR_BLOCK:
            if (!simplify_block(self, old))
                return false;
            break;
        case IR_FOR:
            if (may_run(self, old))
                simplify_loop(self, old);
            break;
        case IR_LOOP:
            simplify_loop(self, old);
            return false;
        case IR_EXIT: {
            junction *target = self->junctions[old->link->id];
            if (old->link != falls_into)
                add_path(self, target, ir_exit(builder, target->construct));
            return old->link == falls_into;
        }
        default:
            self->values[old->id] = self->rewriter->rule(self->rewriter, old);
        }
    }
    return true;
}

static const ir_function *simplify(ir_rewriter *rewriter, ps_arena *arena,
                                   const ir_function *function, ir_rewrite_rule *rule,
                                   bool is_for_analysis) {
    ir_rewrite_start(rewriter, arena, function, true, rule);
    ir_builder *builder = &rewriter->builder;
    simplifier *self = PS_NEW(arena, simplifier);
    self->rewriter = rewriter;
    self->builder = builder;
    self->values = rewriter->values;
    self->variables = PS_NEW_ARRAY(arena, variable_state *, function->id_count);
    self->junctions = PS_NEW_ARRAY(arena, junction *, function->id_count);
    self->flatten_cost = is_for_analysis ? ANY_COST : IR_FLATTEN_CHEAP;
    builder->keeps_operators = is_for_analysis;
    simplify_list(self, function->body->first, NULL);
    ir_remove_dead_code(arena, builder->function);
    builder->function->is_simplified = !is_for_analysis;
    return ir_checked(arena, "simplify", builder->function);
}

const ir_function *ir_rewrite_and_simplify(ir_rewriter *rewriter, ps_arena *arena,
                                           const ir_function *function, ir_rewrite_rule *rule) {
    return simplify(rewriter, arena, function, rule, false);
}

const ir_function *ir_simplify(ps_arena *arena, const ir_function *function) {
    return simplify(&(ir_rewriter){0}, arena, function, ir_copy, false);
}

const ir_function *ir_simplified(ps_arena *arena, const ir_function *function) {
    return function->is_simplified ? function : ir_simplify(arena, function);
}

const ir_function *ir_simplify_for_analysis(ps_arena *arena, const ir_function *function) {
    return simplify(&(ir_rewriter){0}, arena, function, ir_copy, true);
}
