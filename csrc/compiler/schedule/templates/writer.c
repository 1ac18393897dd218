// What the macros of writer.h call.
#include "compiler/schedule/templates/writer.h"

#include "compiler/ir/verify.h"

void ps_add_routine(ps_scheduler *scheduler, ps_routine routine, ps_template_writer *write) {
    const ps_key *key = scheduler->key;
    ps_writer writer = {.builder = ir_start_function(scheduler->arena, true),
                        .scheduler = scheduler,
                        .strategy = &scheduler->strategy,
                        .routine = routine,
                        .rank = key->rank,
                        .kept_rank = key->kept_rank,
                        .inner = ps_inner_axis(key)};
    // An identity would drop IR_CANNOT_WRAP.
    writer.builder.keeps_operators = true;
    write(&writer);
    if (writer.may_bypass_cache)
        ps_write(&writer, (ir_inst){.op = IR_FENCE});
    // Plain code keeps all that the source has.
    if (scheduler->kernel->optimize)
        ir_remove_dead_code(scheduler->arena, writer.builder.function);
    if (key->target.runs_whole_groups)
        ps_loop_over_members(&writer);
    routine.function = ir_checked(scheduler->arena, routine.name, writer.builder.function);
    PS_APPEND(scheduler->arena, scheduler->result->routines, routine);
}

// The builder's rules know nothing of lanes.
ir_inst *ps_write(ps_writer *w, ir_inst model) {
    bool has_vectors = model.lanes;
    for (int i = 0; i < model.arg_count; i++) {
        has_vectors |= model.args[i]->lanes != 0;
        if (model.args[i]->lanes && !ir_op_has(model.op, IR_UNIFORM))
            model.lanes = model.args[i]->lanes;
    }
    w->builder.simplifies = !has_vectors;
    ir_inst *inst = ir_emit(&w->builder, model);
    w->builder.simplifies = true;
    return inst;
}

ir_inst *ps_read(ps_writer *w, ir_inst *value) {
    if (value->op != IR_VAR)
        return value;
    ir_inst *current = ir_get(&w->builder, value);
    current->lanes = value->lanes;
    return current;
}

ir_inst *ps_int_constant(ps_writer *w, int64_t number) {
    return ir_integer(&w->builder, PS_I32, number);
}

ir_inst *ps_as_type(ps_writer *w, ps_scalar type, ir_inst *value) {
    if (value->type == type)
        return value;
    if (type == PS_BOOL)
        return NE(value, 0);
    return ps_write(w, (ir_inst){.op = IR_CONVERT, .type = type, IR_ARGS(value)});
}

static ps_scalar common_type(const ir_inst *a, const ir_inst *b) {
    if (ir_is_constant(a) != ir_is_constant(b))
        return ir_is_constant(a) ? b->type : a->type;
    return a->type > b->type ? a->type : b->type;
}

// NULL if the constant `b` makes a difference.
static ir_inst *without_constant(ir_op op, ir_inst *a, ir_inst *b) {
    bool is_zero = ir_equals(b, 0), is_one = ir_equals(b, 1);
    switch (op) {
    case IR_ADD:
    case IR_SUB:
    case IR_SHL:
    case IR_SHR:
        return is_zero ? a : NULL;
    case IR_MUL:
    case IR_DIV:
        return is_one ? a : is_zero ? b : NULL;
    case IR_AND:
    case IR_OR:
        if (a->type != PS_BOOL || !ir_is_constant(b))
            return NULL;
        return is_one == (op == IR_AND) ? a : b;
    default:
        return NULL;
    }
}

ir_inst *ps_operate(ps_writer *w, ir_op op, ir_inst *a, ir_inst *b) {
    if (ir_op_has(op, IR_COMMUTES) && ir_is_constant(a) && !ir_is_constant(b))
        return ps_operate(w, op, b, a);
    ps_scalar type = common_type(a, b);
    a = ps_as_type(w, type, a);
    b = ps_as_type(w, type, b);
    ir_inst *same = without_constant(op, a, b);
    return same ? same
                : ps_write(w, (ir_inst){.op = op,
                                        .type = op >= IR_EQ && op <= IR_LE ? PS_BOOL : type,
                                        .detail.kind = IR_CANNOT_WRAP,
                                        IR_ARGS(a, b)});
}

ir_inst *ps_select(ps_writer *w, ir_inst *condition, ir_inst *a, ir_inst *b) {
    ps_scalar type = common_type(a, b);
    a = ps_as_type(w, type, a);
    b = ps_as_type(w, type, b);
    return ps_write(w, (ir_inst){.op = IR_SELECT,
                                 .type = type,
                                 .detail.kind = IR_CANNOT_WRAP,
                                 IR_ARGS(condition, a, b)});
}

ir_inst *ps_named(ir_inst *value, const char *name) {
    if (!value->name && !ir_is_constant(value))
        value->name = name;
    return value;
}

ir_inst *ps_start_variable(ps_writer *w, const char *name, ir_inst *value) {
    ir_inst *variable = ir_variable(&w->builder, value->type, name);
    variable->lanes = value->lanes;
    ir_set(&w->builder, variable, value);
    return variable;
}

void ps_set(ps_writer *w, ir_inst *variable, ir_inst *value) {
    ir_set(&w->builder, variable, ps_as_type(w, variable->type, value));
}

ir_inst *ps_begin_if(ps_writer *w, ir_inst *condition) {
    if (!ir_is_constant(condition))
        return ir_open(&w->builder, IR_IF, condition);
    w->last_if = condition;
    return condition->detail.integer ? condition : NULL;
}

ir_inst *ps_begin_else(ps_writer *w) {
    ir_inst *branch = w->last_if;
    if (ir_is_constant(branch))
        return branch->detail.integer ? NULL : branch;
    w->builder.block = branch->otherwise;
    return branch;
}

ir_inst *ps_end_if(ps_writer *w, ir_inst *branch) {
    if (!ir_is_constant(branch))
        ir_close(&w->builder, branch);
    w->last_if = branch;
    return NULL;
}

ir_inst *ps_begin_for(ps_writer *w, const char *name, ir_inst *start, ir_inst *limit,
                      ir_inst *step) {
    ps_scalar type = start->type > limit->type ? start->type : limit->type;
    start = ps_as_type(w, type, start);
    limit = ps_as_type(w, type, limit);
    step = ps_as_type(w, type, step);
    ir_inst *loop =
        ir_open_for(&w->builder, start, limit, step, (ir_detail){.index = IR_SEQUENTIAL});
    return ps_named(ir_counter(loop), name);
}

ir_inst *ps_begin_loop(ps_writer *w) {
    ir_open(&w->builder, IR_BLOCK, NULL);
    return ir_open(&w->builder, IR_LOOP, NULL);
}

void ps_break_if(ps_writer *w, ir_inst *condition) {
    const ir_inst *loop = w->builder.block->owner;
    while (loop->op != IR_LOOP)
        loop = ir_enclosing(loop);
    if (!ir_equals(condition, 0))
        ir_exit_if(&w->builder, condition, ir_enclosing(loop));
}

ir_inst *ps_end_loop(ps_writer *w) {
    ir_inst *loop = w->builder.block->owner;
    ir_close(&w->builder, loop);
    if (loop->op == IR_LOOP)
        ir_close(&w->builder, ir_enclosing(loop));
    return NULL;
}

ir_memory *ps_new_memory(ps_scheduler *scheduler, ir_memory model) {
    ir_memory *memory = PS_NEW(scheduler->arena, ir_memory);
    *memory = model;
    memory->id = scheduler->result->memory_count++;
    return memory;
}
