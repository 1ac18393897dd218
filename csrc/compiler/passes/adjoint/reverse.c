// Reverses a region that has been replayed, and puts the adjoint together.
#include "compiler/ir/verify.h"
#include "compiler/passes/adjoint/state.h"
#include "compiler/passes/passes.h"

enum { MAX_NESTING = 200, MAX_INSTRUCTIONS = 3000000 };

static void reverse_list(ir_reverser *self, const ir_inst *first);

static void check_limits(const ir_reverser *self, ps_location where) {
    int depth = 0;
    for (const ir_inst *outer = self->builder.block->owner; outer; outer = ir_enclosing(outer))
        depth++;
    if (depth > MAX_NESTING || self->builder.function->id_count > MAX_INSTRUCTIONS)
        ir_refuse(self->draft.context, self->forward, where,
                  "its adjoint would be too large, or nest too deeply; split the kernel");
}

static void declare_cotangent(ir_reverser *self, const ir_inst *old) {
    if (old->op == IR_ARRAY && self->activity.is_active_memory[old->memory->id]) {
        ir_memory model = *old->memory;
        model.name = ps_format(self->arena, "d_%s", model.name);
        self->array_cotangents[model.id] = &ir_declare_like(self, &model, IR_PRIVATE)->memory;
    } else if (ir_is_active(self, old) && !ir_op_has(old->op, IR_VOID) && !ir_is_write(old)) {
        self->cotangents[old->id] = ir_variable(
            &self->builder, self->needs_double[old->id] ? PS_F64 : ir_cotangent_type(old->type),
            old->name ? ps_format(self->arena, "d_%s", old->name) : NULL);
    }
}

static void reverse_branch(ir_reverser *self, const ir_inst *old) {
    ir_inst *branch = ir_open(&self->builder, IR_IF, ir_replayed(self, old->args[0]));
    reverse_list(self, old->body->first);
    ir_otherwise(&self->builder, branch);
    reverse_list(self, old->otherwise->first);
    ir_close(&self->builder, branch);
}

static void reverse_assignment(ir_reverser *self, const ir_inst *set) {
    ir_builder *builder = &self->builder;
    ir_inst *variable = self->cotangents[set->link->id];
    ir_add_share(self, set->args[0], ir_get(builder, variable));
    ir_set(builder, variable, ir_integer(builder, variable->type, 0));
}

static void reverse_value(ir_reverser *self, const ir_inst *old) {
    ir_inst *cotangent = ir_get(&self->builder, self->cotangents[old->id]);
    cotangent = ir_convert(&self->builder, ir_cotangent_type(old->type), cotangent);
    if (old->op == IR_GET)
        ir_add_share(self, old->link, cotangent);
    else if (old->memory)
        ir_reverse_read(self, old, cotangent);
    else if (old->op != IR_VAR)
        ir_reverse_operation(self, old, cotangent);
}

static void reverse(ir_reverser *self, const ir_inst *old) {
    self->builder.where = old->where;
    if (old->op == IR_IF)
        reverse_branch(self, old);
    else if (old->op == IR_BLOCK)
        reverse_list(self, old->body->first);
    else if (ir_is_loop(old))
        ir_reverse_loop(self, old);
    else if (old->op == IR_SET)
        reverse_assignment(self, old);
    else if (old->op == IR_BARRIER)
        ir_copy_with(&self->builder, self->values, old);
    else if (ir_is_write(old))
        ir_reverse_write(self, old);
    else
        reverse_value(self, old);
}

static bool has_active_rest(const ir_reverser *self, const ir_inst *old) {
    do
        old = old->next;
    while (old && !ir_is_active(self, old));
    return old != NULL;
}

// What follows a jump may not have run, so it is reversed under a condition.
static void reverse_list(ir_reverser *self, const ir_inst *first) {
    if (!first)
        return;
    check_limits(self, first->where);
    const ir_inst *last = first;
    for (;; last = last->next) {
        self->builder.where = last->where;
        if (!ir_op_has(last->op, IR_VOID) && last->op != IR_VAR)
            self->values[last->id] = ir_recall_value(self, last);
        declare_cotangent(self, last);
        if (!last->next || self->jumps[last->id])
            break;
    }
    if (has_active_rest(self, last)) {
        ir_inst *rest = ir_open(&self->builder, IR_IF, ir_was_passed(self, last));
        reverse_list(self, last->next);
        ir_close(&self->builder, rest);
    }
    for (const ir_inst *old = last; old != first->previous; old = old->previous)
        if (ir_is_active(self, old))
            reverse(self, old);
}

void ir_reverse_replayed(ir_reverser *self, const ir_inst *loop) {
    reverse_list(self, ir_region_start(self, loop));
}

void ir_reverse_region(ir_reverser *self, const ir_inst *loop) {
    ir_replay_region(self, loop, true);
    ir_reverse_replayed(self, loop);
}

static bool *find_jumps(ps_arena *arena, const ir_function *function) {
    bool *jumps = PS_NEW_ARRAY(arena, bool, function->id_count);
    IR_FOR_EACH (inst, function)
        for (const ir_inst *outer = ir_enclosing(inst); inst->op == IR_EXIT && outer != inst->link;
             outer = ir_enclosing(outer))
            jumps[outer->id] = true;
    return jumps;
}

// A float that a loop uses from outside has a cotangent that is a long sum. A kernel that keeps its
// own sums in double, so that they do not stall, must have that one in double too.
static bool *find_double_cotangents(ps_arena *arena, const ir_kernel *kernel) {
    bool *needs_double = PS_NEW_ARRAY(arena, bool, kernel->element->id_count);
    IR_FOR_EACH (inst, kernel->element) {
        const ir_inst *loop = kernel->names_double ? ir_loop_around(inst) : NULL;
        for (int i = 0; loop && i < inst->arg_count; i++)
            if (!ir_is_constant(inst->args[i]) && !ir_lies_in(inst->args[i], loop))
                needs_double[inst->args[i]->id] = true;
    }
    return needs_double;
}

static ir_draft start_draft(ps_context *context, const ir_kernel *forward, bool is_election) {
    const ps_kernel_signature *signature = &forward->signature;
    ir_kernel model = {.signature = {.name = ps_format(context->arena, "%s_%s", signature->name,
                                                       is_election ? "election" : "adjoint"),
                                     .group_size = signature->group_size,
                                     .min_domain_rank = signature->min_domain_rank},
                       .optimize = forward->optimize || forward->prints,
                       .fast_math = forward->fast_math,
                       .sites = forward->sites,
                       .site_count = forward->site_count,
                       .memory_count = forward->memory_count,
                       .source = forward->source,
                       .names_double = forward->names_double,
                       .widens_to_double = forward->widens_to_double};
    return ir_start_draft(context, &model);
}

static ir_reverser start(ps_context *context, const ir_kernel *forward,
                         const ir_adjoint_request *request) {
    ps_arena *arena = context->arena;
    int ids = forward->element->id_count, memories = forward->memory_count;
    return (ir_reverser){.draft = start_draft(context, forward, request->is_election),
                         .builder = ir_start_function(arena, false),
                         .arena = arena,
                         .forward = forward,
                         .request = request,
                         .activity = ir_find_activity(context, forward, request),
                         .jumps = find_jumps(arena, forward->element),
                         .needs_double = find_double_cotangents(arena, forward),
                         .values = PS_NEW_ARRAY(arena, ir_inst *, ids),
                         .saved = PS_NEW_ARRAY(arena, ir_inst *, ids),
                         .cotangents = PS_NEW_ARRAY(arena, ir_inst *, ids),
                         .entries = PS_NEW_ARRAY(arena, ir_loop_entry *, ids),
                         .tie_winners = PS_NEW_ARRAY(arena, uint8_t, ids),
                         .fatal_ties = PS_NEW_ARRAY(arena, uint8_t, ids),
                         .sees_end = PS_NEW_ARRAY(arena, bool, ids),
                         .sources = PS_NEW_ARRAY(arena, const ir_memory *, ids),
                         .replayed = PS_NEW_ARRAY(arena, const ir_memory *, memories),
                         .array_cotangents = PS_NEW_ARRAY(arena, const ir_memory *, memories)};
}

static void settle_pending(const ir_reverser *self) {
    bool *is_live = PS_NEW_ARRAY(self->arena, bool, self->builder.function->id_count);
    IR_FOR_EACH (inst, self->builder.function)
        is_live[inst->id] = true;
    for (int i = 0; i < self->pending.count; i++) {
        const ir_pending *pending = &self->pending.items[i];
        ir_inst *inst = pending->inst;
        if (!is_live[inst->id])
            continue;
        if (pending->refusal)
            ir_refuse(self->draft.context, self->forward, inst->where, pending->refusal);
        inst->op = pending->original->op;
        inst->type = pending->original->type;
        inst->detail = pending->original->detail;
    }
}

static bool is_zero(const ir_inst *value) {
    return ir_is_constant(value) && value->detail.real == 0;
}

// Cotangents start as zero, and an exact simplifier may not drop an addition of that.
static ir_inst *drop_zeros(ir_rewriter *rewriter, const ir_inst *old) {
    bool is_sum = (old->op == IR_ADD || old->op == IR_FMA) && old->detail.kind == IR_ADDS_SHARE;
    if (!is_sum)
        return ir_copy(rewriter, old);
    ir_builder *builder = &rewriter->builder;
    ir_inst *sum = ir_mapped(rewriter, old->args[old->arg_count - 1]);
    ir_inst *share = ir_mapped(rewriter, old->args[0]);
    if (is_zero(share))
        return sum;
    if (old->op == IR_ADD)
        return is_zero(sum) ? share : ir_binary(builder, IR_ADD, sum, share);
    ir_inst *slope = ir_mapped(rewriter, old->args[1]);
    return is_zero(sum) ? ir_binary(builder, IR_MUL, share, slope)
                        : ir_fma(builder, share, slope, sum);
}

const ir_kernel *ir_differentiate(ps_context *context, const ir_kernel *forward,
                                  const ir_adjoint_request *request) {
    ir_reverser self =
        start(context, ir_normal_form(context, forward, request->domain_rank), request);
    const ir_function *function = self.builder.function;
    const ir_inst *last = self.forward->element->body->last;
    self.builder.where = last ? last->where : NULL;
    ir_start_memories(&self);
    ir_find_idle_tests(&self);
    ir_find_fatal_ties(&self);
    if (request->is_election)
        ir_replay_region(&self, NULL, false);
    else
        ir_reverse_region(&self, NULL);
    ir_store_gradients(&self);
    ir_remove_dead_code(self.arena, function);
    settle_pending(&self);
    ir_settle_memories(&self);
    self.draft.kernel->element = ir_rewrite_and_simplify(
        &(ir_rewriter){0}, self.arena, ir_checked(self.arena, "adjoint", function), drop_zeros);
    return self.draft.kernel;
}
