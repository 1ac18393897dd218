// Decides which values get a variable, and which are spelt out where they are used. It goes
// backwards, so that it knows each value's uses when it comes to the value.
#include "compiler/emit/emitter.h"

enum { MAX_OPERATIONS_IN_STATEMENT = 6 };

// Places count instructions in program order.
typedef struct {
    int place, end;      // `end` is just after all that a construct holds.
    int count;           // Of its uses.
    int printed_until;   // The last place at which one of them is evaluated.
    int statement;       // The id of the statement that holds the latest one seen.
    ir_op user;          // The operation of that one.
    int size;            // Of a statement: the operations that it has taken in.
    int next_set;        // Of a VAR: the place of the nearest SET ahead, or 0.
    bool needs_variable; // A use is in another block, or is printed twice, or may be skipped.
} uses;

typedef struct {
    ps_emitter *emitter;
    uses *of; // By id.
    int next_statement;
} chooser;

bool ps_is_masked(const ir_inst *inst) {
    for (inst = ir_enclosing(inst); inst && inst->op != IR_INSTANCES; inst = ir_enclosing(inst))
        if (inst->lanes)
            return true;
    return false;
}

bool ps_is_in_kernel_loop(const ir_inst *inst) {
    while (inst && !ir_is_loop(inst))
        inst = ir_enclosing(inst);
    return inst && ir_is_inside(inst, IR_INSTANCES);
}

bool ps_is_certain_run(const ir_inst *access) {
    return ps_run_spacing(access) && ir_equals(access->args[access->arg_count - 1], 1) &&
           (access->op == IR_LOAD || !ps_is_masked(access));
}

bool ps_is_never_run(const ir_inst *access) {
    return ps_run_spacing(access) && ir_equals(access->args[access->arg_count - 1], 0);
}

bool ps_is_break(const ir_inst *exit) {
    const ir_inst *loop = ir_enclosing(exit);
    while (loop != exit->link && !ir_is_loop(loop))
        loop = ir_enclosing(loop);
    return !exit->link->lanes && loop == exit->link->body->last;
}

// `user` has been decided.
static void add_use(chooser *self, const ir_inst *user, const ir_inst *value, bool needs_variable) {
    const uses *from = &self->of[user->id];
    uses *to = &self->of[value->id];
    int until = from->printed_until;
    for (const ir_inst *each = user; value->parent && each->parent != value->parent;) {
        each = ir_enclosing(each);
        if (ir_is_loop(each) && self->of[each->id].end > until)
            until = self->of[each->id].end;
    }
    to->count++;
    to->printed_until = until > to->printed_until ? until : to->printed_until;
    to->user = user->op;
    to->statement = from->statement;
    to->needs_variable |= needs_variable || user->parent != value->parent;
}

// A group's accesses are printed together, from one base.
static void use_for_group(chooser *self, const ir_inst *access, const ps_access_group *group) {
    for (int i = 0; i < group->count; i++) {
        int place = self->of[group->members[i]->id].place;
        if (place > self->of[access->id].printed_until)
            self->of[access->id].printed_until = place;
    }
    bool is_block = ps_run_spacing(access) == group->count && group->count <= PS_MAX_WIDTH;
    if (group->base && !(is_block && ps_is_certain_run(access)))
        add_use(self, access, group->base, true);
    for (int i = 1; i < (is_block || access->op == IR_STORE ? access->arg_count : 0); i++)
        add_use(self, access, access->args[i], true);
}

static void use_for_access(chooser *self, const ir_inst *access) {
    bool has_lanes =
        access->args[0]->lanes || (access->lanes && access->memory->space != IR_PRIVATE);
    int first = ps_run_spacing(access) ? access->arg_count - 2 : -1;
    if (!has_lanes && access->op != IR_ATOMIC)
        add_use(self, access, ps_without_constant(ps_offset_of(access)), ps_is_masked(access));
    else if (!ps_is_certain_run(access))
        add_use(self, access, access->args[0], has_lanes);
    bool is_in_doubt = first > 0 && !ps_is_certain_run(access) && !ps_is_never_run(access);
    for (int i = 1; i < (ps_is_never_run(access) ? first : access->arg_count); i++)
        add_use(self, access, i == first ? ps_without_constant(access->args[i]) : access->args[i],
                i == first || (i == 1 && is_in_doubt));
}

// A driver turns work in an arm of ?: into a branch.
static bool needs_variable(const ir_inst *user, int operand) {
    bool is_schedules = user->detail.kind == IR_CANNOT_WRAP;
    switch (user->op) {
    case IR_MIN:
    case IR_MAX:
        return !is_schedules;
    case IR_SELECT:
        return operand > 0 && !is_schedules;
    case IR_IF:
        return user->lanes;
    default:
        return false;
    }
}

// Another name for its operand, which a reader has no need of.
static bool is_alias(const ir_inst *inst) {
    return inst->op == IR_BIND || (inst->op == IR_CONVERT && inst->type == PS_I64 && !inst->lanes &&
                                   !inst->name && ps_is_integer(inst->args[0]->type));
}

static void use_operands(chooser *self, const ir_inst *inst) {
    uses *own = &self->of[inst->id];
    const ps_access_group *group = ps_note_of(self->emitter, inst)->group;
    if (inst->op == IR_FOR || (inst->op == IR_IF && inst->lanes))
        own->printed_until = own->end;
    if (group) {
        use_for_group(self, inst, group);
    } else if (ir_is_access(inst)) {
        use_for_access(self, inst);
    } else if (is_alias(inst)) {
        add_use(self, inst, inst->args[0], own->needs_variable || own->count > 1);
    } else if (inst->op == IR_FAULT) {
        add_use(self, inst, inst->args[0], self->emitter->unit->strategy.is_simd);
        for (int i = 1; i < inst->arg_count; i++)
            add_use(self, inst, ps_reported(inst, i), true);
    } else if (inst->op != IR_COUNTER) {
        for (int i = 0; i < inst->arg_count; i++)
            add_use(self, inst, inst->args[i], needs_variable(inst, i));
    }
}

static bool is_only_a_name(const ir_inst *inst) {
    return inst->op == IR_SLOT || is_alias(inst) || inst->op == IR_LANE_NUMBERS ||
           inst->op == IR_COORD || inst->op == IR_OPERAND;
}

// C would widen a small scalar's expression to an int, and a driver might fuse a product into a
// sum. A name says nothing more if the value is only stored, or only passed on.
static bool suits_an_expression(const ir_inst *inst, ir_op user) {
    bool has_telling_name = inst->name && (inst->detail.kind == IR_CANNOT_WRAP ||
                                           (user != IR_STORE && user != IR_BIND));
    bool keeps_type = inst->lanes || inst->type == PS_BOOL || ps_scalar_bytes(inst->type) >= 4 ||
                      inst->op == IR_CONVERT || inst->op == IR_LOAD;
    return keeps_type && !has_telling_name && !(inst->op == IR_MUL && ps_is_float(inst->type));
}

// Drivers mostly keep the order of these. Loads should start early, and a slow operation between
// two stores would keep a GPU from merging them.
static bool keeps_its_place(const ir_inst *inst) {
    return inst->op == IR_LOAD || inst->op == IR_DIV || inst->op == IR_REM || ir_is_slow_math(inst);
}

static bool is_inline(chooser *self, const ir_inst *inst) {
    const uses *own = &self->of[inst->id];
    if (inst->op == IR_VAR)
        return ps_note_of(self->emitter, inst)->declares;
    bool is_value = ir_op_has(inst->op, IR_PURE) || inst->op == IR_GET || inst->op == IR_LOAD;
    if (!is_value || ps_note_of(self->emitter, inst)->group)
        return false;
    if (!own->count || is_only_a_name(inst))
        return true;
    if (inst->op == IR_GET) {
        int next_set = self->of[inst->link->id].next_set;
        return !next_set || next_set >= own->printed_until;
    }
    if ((inst->op == IR_LOAD && inst->args[0]->lanes) ||
        (keeps_its_place(inst) && own->printed_until != self->next_statement))
        return false;
    return own->count == 1 && !own->needs_variable && suits_an_expression(inst, own->user) &&
           ++self->of[own->statement].size < MAX_OPERATIONS_IN_STATEMENT;
}

static void choose(chooser *self, const ir_inst *inst) {
    uses *own = &self->of[inst->id];
    ps_note *note = ps_note_of(self->emitter, inst);
    note->is_used = own->count > 0;
    note->is_inline = is_inline(self, inst);
    if (!note->is_inline) {
        own->statement = inst->id;
        own->printed_until = self->next_statement = own->place;
    }
    if (inst->op == IR_SET)
        self->of[inst->link->id].next_set = own->place;
    if (note->is_used || !note->is_inline)
        use_operands(self, inst);
}

static void note_exit(ps_emitter *emitter, const ir_inst *exit) {
    ps_note_of(emitter, exit->link)->needs_label |= !ps_is_break(exit);
    for (const ir_inst *each = ir_enclosing(exit); exit->link->lanes && each != exit->link;
         each = ir_enclosing(each))
        ps_note_of(emitter, each)->leaks = true;
}

// A variable whose first use is a SET beside it, under no mask, is declared there.
static void note_reference(ps_emitter *emitter, const ir_inst *inst, bool *is_referred_to) {
    const ir_inst *variable = inst->link;
    if (!is_referred_to[variable->id] && inst->op == IR_SET && inst->parent == variable->parent &&
        !variable->link)
        ps_note_of(emitter, inst)->declares = ps_note_of(emitter, variable)->declares = true;
    is_referred_to[variable->id] = true;
}

void ps_choose_temporaries(ps_emitter *self, const ir_function *function) {
    chooser state = {.emitter = self, .of = PS_NEW_ARRAY(self->arena, uses, function->id_count)};
    const ir_inst **order = PS_NEW_ARRAY(self->arena, const ir_inst *, function->id_count + 1);
    bool *is_referred_to = PS_NEW_ARRAY(self->arena, bool, function->id_count);
    int count = 0;
    IR_FOR_EACH (inst, function) {
        order[++count] = inst;
        state.of[inst->id].place = count;
        if (inst->op == IR_EXIT)
            note_exit(self, inst);
        if (inst->op == IR_GET || inst->op == IR_SET)
            note_reference(self, inst, is_referred_to);
    }
    for (int place = count; place > 0; place--) {
        uses *own = &state.of[order[place]->id];
        const ir_inst *owner = ir_enclosing(order[place]);
        own->end = own->end ? own->end : place + 1;
        if (owner && !state.of[owner->id].end)
            state.of[owner->id].end = own->end;
    }
    for (int place = count; place > 0; place--)
        choose(&state, order[place]);
}
