// Replays a region of the forward kernel, without its effects on the caller's memory.
#include "compiler/passes/adjoint/state.h"

typedef struct {
    ir_reverser *reverser;
    const ir_inst *loop;         // Whose round it is, or NULL.
    ir_inst *end, *has_left;     // A BLOCK and a variable, for exits from that loop.
    const ir_loop_entry *traced; // Of the loop that is being counted, if its chains reset.
} region;

static void defer(ir_reverser *self, ir_pending pending) {
    PS_APPEND(self->arena, self->pending, pending);
}

static ir_inst *replay_read(ir_reverser *self, const ir_inst *old) {
    const ir_memory *memory = old->memory;
    if (self->sources[old->id])
        memory = self->sources[old->id];
    else if (memory->space != IR_TABLE)
        memory = memory->is_stable ? ir_argument_memory(self, IR_USE_VALUE, memory)
                                   : self->replayed[memory->id];
    ir_element element = ir_element_like(self, old, memory, true);
    ir_inst *value = old->op == IR_LOAD
                         ? ir_load(&self->builder, memory, ir_offset(&self->builder, &element))
                         : ir_gather(&self->builder, &element);
    value->name = old->name;
    return value;
}

// The forward call has reported its faults. A check stays only where a loop may need it to end.
static ir_inst *replay_operation(ir_reverser *self, const ir_inst *old) {
    ir_inst model = *old;
    const ir_kernel *forward = self->forward;
    if (old->op == IR_INPUT_POSITION)
        model.memory =
            forward->field_memories[forward->signature.params[old->detail.index].first_field];
    if (model.memory)
        model.memory = ir_argument_memory(self, IR_USE_VALUE, model.memory);
    if (ir_is_subscript_check(old))
        model.detail.index = IR_NO_SITE;
    ir_inst *value = ir_copy_with(&self->builder, self->values, &model);
    if (old->op == IR_CLAMP && ir_is_check(old) && ir_is_inside(value, IR_LOOP))
        defer(self, (ir_pending){.inst = value, .original = old});
    return value;
}

static ir_inst *unknown_result(ir_reverser *self, const ir_inst *atomic) {
    ir_inst *value = ir_get(&self->builder, ir_variable(&self->builder, atomic->type, NULL));
    defer(self, (ir_pending){.inst = value,
                             .refusal = "the gradient needs the value that this atomic returned, "
                                        "which depends on the order of the instances"});
    return value;
}

static bool is_saved(const ir_inst *old) {
    return old->op == IR_GET || (old->op == IR_GATHER && !old->memory->is_stable);
}

static ir_inst *replay_value(ir_reverser *self, const ir_inst *old) {
    switch (old->op) {
    case IR_OFFSET:
        return NULL;
    case IR_LOAD:
    case IR_GATHER:
        return replay_read(self, old);
    case IR_ATOMIC_SCATTER:
        return unknown_result(self, old);
    case IR_WITH_DERIVATIVE:
        return ir_replayed(self, old->args[0]);
    case IR_WITH_TIES:
    case IR_WITH_MARGIN:
        return ir_replayed(self, old->args[1]);
    case IR_IS_LOST:
        return ir_integer(&self->builder, PS_BOOL, 0);
    default:
        return replay_operation(self, old);
    }
}

ir_inst *ir_recall_value(ir_reverser *self, const ir_inst *old) {
    return is_saved(old) ? ir_get(&self->builder, self->saved[old->id]) : replay_value(self, old);
}

// Whether a replay can make it, and then read what the forward call did.
static bool is_repeatable(const ir_reverser *self, const ir_inst *atomic) {
    const ir_memory *memory = atomic->memory;
    bool is_field = memory->space == IR_FIELD;
    if (ir_stand_in_of(self->replayed[memory->id])->home == IR_PRIVATE ||
        (is_field && self->forward->signature.fields[memory->field].scalar == PS_F16))
        return false;
    return atomic->detail.kind != IR_ATOMIC_CAS && !(is_field && ir_is_extremum(atomic));
}

// An atomic is a plain store until dead code has gone, so that it may go too.
static void replay_write(ir_reverser *self, const ir_inst *old) {
    if (self->request->is_election && ir_needs_claim(self, old))
        ir_enter_claim(self, old);
    const ir_memory *memory = self->replayed[old->memory->id];
    if (!memory)
        return;
    ir_element element = ir_element_like(self, old, memory, false);
    ir_inst *value = ir_replayed(self, old->args[old->arg_count - 1]);
    bool adds_privately =
        ir_is_addition(old) && memory->type >= PS_I32 && ir_stand_in_of(memory)->home == IR_PRIVATE;
    if (adds_privately) {
        ir_element source = ir_element_like(self, old, memory, true);
        value = ir_binary(&self->builder, IR_ADD, ir_gather(&self->builder, &source), value);
    }
    ir_scatter(&self->builder, &element, value);
    if (old->op == IR_ATOMIC_SCATTER && !adds_privately)
        defer(self, (ir_pending){.inst = self->builder.block->last,
                                 .original = old,
                                 .refusal = is_repeatable(self, old)
                                                ? NULL
                                                : "the gradient needs values that this atomic "
                                                  "changes, which cannot be found again"});
}

static void declare_array(ir_reverser *self, const ir_inst *array) {
    self->replayed[array->memory->id] = &ir_declare_like(self, array->memory, IR_PRIVATE)->memory;
}

static bool has_plain_exit(const ir_reverser *self, const ir_inst *construct) {
    if (construct->op != IR_IF || !construct->body->last || construct->body->last->op != IR_EXIT)
        return false;
    for (const ir_inst *inst = construct->otherwise->first; inst; inst = inst->next)
        if (inst->op == IR_EXIT || self->jumps[inst->id])
            return false;
    return true;
}

ir_inst *ir_was_passed(ir_reverser *self, const ir_inst *construct) {
    if (has_plain_exit(self, construct))
        return ir_unary(&self->builder, IR_NOT, ir_replayed(self, construct->args[0]));
    return ir_get(&self->builder, self->saved[construct->id]);
}

// All that the reverse will use is declared at the start of the region, to be in scope there.
static void declare_saved(ir_reverser *self, const ir_inst *first) {
    for (const ir_inst *old = first; old; old = old->next) {
        self->builder.where = old->where;
        if (is_saved(old) || self->jumps[old->id])
            self->saved[old->id] =
                ir_variable(&self->builder, is_saved(old) ? old->type : PS_BOOL, old->name);
        if (old->op == IR_ARRAY)
            declare_array(self, old);
        if (ir_is_loop(old) && ir_is_active(self, old))
            ir_declare_entry(self, old);
        if (ir_is_construct(old) && !ir_is_loop(old))
            declare_saved(self, old->body->first);
        if (old->otherwise)
            declare_saved(self, old->otherwise->first);
    }
}

static void replay_list(const region *at, const ir_inst *first, bool saves);

static void replay_construct(const region *at, const ir_inst *old, bool saves) {
    ir_reverser *self = at->reverser;
    ir_builder *builder = &self->builder;
    bool counts = saves && ir_is_loop(old) && ir_is_active(self, old);
    if (counts)
        ir_save_entry(self, old);
    ir_inst *copy = self->values[old->id] = ir_copy_with(builder, self->values, old);
    const ir_inst *first = old->body->first;
    if (old->op == IR_FOR) {
        self->values[first->id] = ir_copy_with(builder, self->values, first);
        first = first->next;
    }
    region within = *at;
    if (counts) {
        const ir_loop_entry *entry = self->entries[old->id];
        ir_count_round(builder, entry->rounds);
        within.traced = entry->chains && entry->chains->resets ? entry : NULL;
    }
    replay_list(&within, first, saves && !ir_is_loop(old));
    if (old->otherwise) {
        ir_otherwise(builder, copy);
        replay_list(at, old->otherwise->first, saves);
    }
    ir_close(builder, copy);
    if (counts)
        ir_save_end(self, old);
    if (saves && self->jumps[old->id])
        ir_set(builder, self->saved[old->id], ir_integer(builder, PS_BOOL, 1));
}

static void replay_exit(const region *at, const ir_inst *exit) {
    ir_builder *builder = &at->reverser->builder;
    bool leaves = at->loop && !ir_lies_in(exit->link, at->loop);
    if (leaves)
        ir_set(builder, at->has_left, ir_integer(builder, PS_BOOL, 1));
    ir_exit(builder, leaves ? at->end : at->reverser->values[exit->link->id]);
}

static ir_inst *replay(const region *at, const ir_inst *old, bool saves) {
    ir_reverser *self = at->reverser;
    if (ir_is_write(old))
        replay_write(self, old);
    else if (old->op == IR_EXIT)
        replay_exit(at, old);
    else if (old->op == IR_ARRAY && !saves)
        declare_array(self, old);
    else if (ir_is_construct(old))
        replay_construct(at, old, saves);
    else if (old->op == IR_SET || old->op == IR_BARRIER ||
             (old->op == IR_IS_LOST && ir_enclosing(old) != at->loop))
        return ir_copy_with(&self->builder, self->values, old);
    return ir_op_has(old->op, IR_VOID) ? NULL : replay_value(self, old);
}

static void replay_list(const region *at, const ir_inst *first, bool saves) {
    ir_reverser *self = at->reverser;
    for (const ir_inst *old = first; old; old = old->next) {
        self->builder.where = old->where;
        self->values[old->id] = replay(at, old, saves);
        if (saves && is_saved(old))
            ir_set(&self->builder, self->saved[old->id], self->values[old->id]);
        if (at->traced)
            ir_trace_origin(self, at->traced, old);
    }
}

const ir_inst *ir_region_start(const ir_reverser *self, const ir_inst *loop) {
    if (!loop)
        return self->forward->element->body->first;
    return loop->op == IR_FOR ? ir_counter(loop)->next : loop->body->first;
}

ir_inst *ir_replay_region(ir_reverser *self, const ir_inst *loop, bool saves) {
    ir_builder *builder = &self->builder;
    if (saves)
        declare_saved(self, ir_region_start(self, loop));
    region at = {.reverser = self, .loop = loop, .has_left = ir_variable(builder, PS_BOOL, NULL)};
    at.end = ir_open(builder, IR_BLOCK, NULL);
    replay_list(&at, ir_region_start(self, loop), saves);
    ir_close(builder, at.end);
    return ir_get(builder, at.has_left);
}
