// Makes instructions, and keeps the table through which equal values become one.
#include "compiler/ir/builder.h"

#include <string.h>

// Identities build their replacements through ir_emit, so a long chain could recurse deeply.
enum { MAX_RULE_DEPTH = 12 };

ir_builder ir_start_function(ps_arena *arena, bool simplifies) {
    ir_function *function = PS_NEW(arena, ir_function);
    function->body = PS_NEW(arena, ir_block);
    return (ir_builder){
        .arena = arena, .function = function, .block = function->body, .simplifies = simplifies};
}

ir_builder ir_start_editing(ps_arena *arena, const ir_function *function) {
    ir_function *edited = PS_NEW(arena, ir_function);
    *edited = (ir_function){.body = function->body, .id_count = function->id_count};
    return (ir_builder){.arena = arena, .function = edited};
}

void ir_move_before(ir_builder *builder, ir_inst *inst) {
    builder->block = inst->parent;
    builder->next = inst;
    builder->where = inst->where;
}

// Two faults on the same condition are one fault, whichever line they come from.
static int64_t compared_detail(const ir_inst *inst) {
    if (ir_is_subscript_check(inst))
        return 2 * inst->detail.axis + ir_is_check(inst);
    return inst->op == IR_FAULT ? 0 : inst->detail.integer;
}

// Two NaNs could tell the order of a float's operands apart.
static bool commutes(const ir_inst *inst) {
    return ir_op_has(inst->op, IR_COMMUTES) && !ps_is_float(inst->args[0]->type);
}

// The operands add up, so that either order of two that commute has the same bucket.
static ir_inst **bucket_of(const ir_builder *builder, const ir_inst *inst) {
    const uint64_t mixer = 0x9E3779B97F4A7C15U;
    uint64_t hash = (uint64_t)compared_detail(inst) * mixer;
    hash ^= (uint64_t)(inst->memory ? inst->memory->id : 0) << 12 | inst->op << 4 | inst->type;
    for (int i = 0; i < ir_deciding_arg_count(inst); i++)
        hash += (uint64_t)inst->args[i]->id * ((uint64_t)inst->args[i]->id + mixer);
    hash = (hash ^ (hash >> 32)) * mixer;
    return &builder->buckets[(hash >> 32) & (uint64_t)(builder->bucket_count - 1)];
}

static bool is_same_value(const ir_inst *a, const ir_inst *b) {
    if (a->op != b->op || a->type != b->type || compared_detail(a) != compared_detail(b) ||
        a->memory != b->memory || a->arg_count != b->arg_count)
        return false;
    if (commutes(a) && a->args[0] == b->args[1] && a->args[1] == b->args[0])
        return true;
    for (int i = 0; i < ir_deciding_arg_count(a); i++)
        if (a->args[i] != b->args[i])
            return false;
    return true;
}

static ir_inst *find_value(const ir_builder *builder, const ir_inst *model) {
    if (!builder->buckets)
        return NULL;
    for (ir_inst **link = bucket_of(builder, model); *link;) {
        ir_inst *known = *link;
        if (known->parent && known->parent->is_closed)
            *link = known->same_bucket;
        else if (is_same_value(known, model))
            return known;
        else
            link = &known->same_bucket;
    }
    return NULL;
}

static void add_to_bucket(ir_builder *builder, ir_inst *inst) {
    ir_inst **bucket = bucket_of(builder, inst);
    inst->same_bucket = *bucket;
    *bucket = inst;
}

static void remember_value(ir_builder *builder, ir_inst *inst) {
    if (builder->value_count++ >= builder->bucket_count) {
        ir_inst **old = builder->buckets;
        int old_count = builder->bucket_count;
        builder->bucket_count = old_count ? 4 * old_count : 256;
        builder->buckets = PS_NEW_ARRAY(builder->arena, ir_inst *, builder->bucket_count);
        for (int i = 0; i < old_count; i++)
            for (ir_inst *known = old[i], *next = NULL; known; known = next) {
                next = known->same_bucket;
                add_to_bucket(builder, known);
            }
    }
    add_to_bucket(builder, inst);
}

// Its operands follow it in memory.
ir_inst *ir_create(ir_builder *builder, const ir_inst *model) {
    ir_inst *inst = ps_allocate(builder->arena, 1,
                                sizeof(ir_inst) + (size_t)model->arg_count * sizeof(ir_inst *));
    *inst = *model;
    inst->id = builder->function->id_count++;
    inst->parent = inst->body = inst->otherwise = NULL;
    inst->previous = inst->next = inst->same_bucket = NULL;
    if (!inst->where)
        inst->where = builder->where;
    inst->args = (ir_inst **)(inst + 1);
    for (int i = 0; i < model->arg_count; i++)
        inst->args[i] = model->args[i];
    ir_infer_range(inst);
    return inst;
}

static ir_inst *simplify(ir_builder *builder, const ir_inst *model) {
    ir_inst *simpler = ir_fold_constants(builder, model);
    if (simpler || builder->rule_depth >= MAX_RULE_DEPTH)
        return simpler;
    builder->rule_depth++;
    simpler = ir_apply_identities(builder, model);
    builder->rule_depth--;
    return simpler;
}

ir_inst *ir_emit(ir_builder *builder, ir_inst model) {
    if (model.op == IR_CONST)
        return ir_constant(builder, model.type, model.detail);
    if (builder->folds_constants && ir_op_has(model.op, IR_PURE)) {
        ir_inst *folded = ir_fold_constants(builder, &model);
        if (folded)
            return folded;
    }
    bool is_reusable = builder->simplifies && (ir_is_pure(&model) || ir_is_check(&model));
    if (is_reusable) {
        if (model.op == IR_FAULT && ir_equals(model.args[0], 0))
            return NULL;
        ir_inst *known = ir_op_has(model.op, IR_PURE) ? simplify(builder, &model) : NULL;
        if (known || (known = find_value(builder, &model)))
            return known;
    }
    ir_inst *inst = ir_create(builder, &model);
    ir_insert(builder->block, builder->next, inst);
    if (is_reusable)
        remember_value(builder, inst);
    return inst;
}

ir_inst *ir_constant(ir_builder *builder, ps_scalar type, ir_detail value) {
    ir_inst model = {.op = IR_CONST, .type = type, .detail = value};
    ir_inst *constant = find_value(builder, &model);
    if (!constant) {
        constant = ir_create(builder, &model);
        remember_value(builder, constant);
    }
    return constant;
}

ir_inst *ir_integer(ir_builder *builder, ps_scalar type, int64_t value) {
    if (ps_is_float(type))
        return ir_real(builder, type, (double)value);
    return ir_constant(builder, type, (ir_detail){.integer = ir_wrap(type, (uint64_t)value)});
}

ir_inst *ir_real(ir_builder *builder, ps_scalar type, double value) {
    return ir_constant(builder, type, (ir_detail){.real = type == PS_F32 ? (float)value : value});
}

ir_inst *ir_unary(ir_builder *builder, ir_op op, ir_inst *a) {
    return ir_retype(builder, op, a->type, a);
}

ir_inst *ir_binary(ir_builder *builder, ir_op op, ir_inst *a, ir_inst *b) {
    ps_scalar type = op >= IR_EQ && op <= IR_LE ? PS_BOOL : a->type;
    return ir_emit(builder, (ir_inst){.op = op, .type = type, IR_ARGS(a, b)});
}

ir_inst *ir_with_integer(ir_builder *builder, ir_op op, ir_inst *a, int64_t b) {
    return ir_binary(builder, op, a, ir_integer(builder, a->type, b));
}

ir_inst *ir_fma(ir_builder *builder, ir_inst *a, ir_inst *b, ir_inst *c) {
    return ir_emit(builder, (ir_inst){.op = IR_FMA, .type = a->type, IR_ARGS(a, b, c)});
}

ir_inst *ir_select(ir_builder *builder, ir_inst *condition, ir_inst *a, ir_inst *b) {
    return ir_emit(builder, (ir_inst){.op = IR_SELECT, .type = a->type, IR_ARGS(condition, a, b)});
}

ir_inst *ir_retype(ir_builder *builder, ir_op op, ps_scalar type, ir_inst *a) {
    return ir_emit(builder, (ir_inst){.op = op, .type = type, IR_ARGS(a)});
}

ir_inst *ir_convert(ir_builder *builder, ps_scalar type, ir_inst *a) {
    if (a->type == type)
        return a;
    ir_inst model = {.op = IR_CONVERT, .type = type, IR_ARGS(a)};
    // A converted literal stays a literal even in plain code, where lowering looks for them. But
    // an integer that a float may round must stay in sight, to be its shadow.
    bool may_round = type == PS_F32 && ps_is_integer(a->type) &&
                     (!ir_has_range(a) || a->low < -(1 << 24) || a->high > 1 << 24);
    ir_inst *folded = may_round ? NULL : ir_fold_constants(builder, &model);
    return folded ? folded : ir_emit(builder, model);
}

ir_inst *ir_call_math(ir_builder *builder, ir_math math, ir_inst *a, ir_inst *b) {
    ir_inst *args[] = {a, b};
    return ir_emit(builder, (ir_inst){.op = IR_MATH,
                                      .type = a->type,
                                      .args = args,
                                      .arg_count = b ? 2 : 1,
                                      .detail.kind = (int16_t)math});
}

ir_inst *ir_both(ir_builder *builder, ir_inst *a, ir_inst *b) {
    if (!a || !b)
        return a ? a : b;
    return ir_binary(builder, IR_AND, a, b);
}

ir_inst *ir_with_derivative(ir_builder *builder, ir_inst *value, ir_inst *model) {
    if (!builder->marks_derivatives || (!model && ir_is_constant(value)))
        return value;
    return ir_binary(builder, IR_WITH_DERIVATIVE, value,
                     model ? model : ir_integer(builder, value->type, 0));
}

ir_inst *ir_cast(ir_builder *builder, ps_scalar type, ir_inst *a) {
    if (a->type != PS_BOOL && type == PS_BOOL)
        return ir_with_integer(builder, IR_NE, a, 0);
    if (ps_is_float(a->type) && ps_is_integer(type))
        return ir_retype(builder, IR_TO_INTEGER, type, a);
    return ir_convert(builder, type, a);
}

ir_inst *ir_variable(ir_builder *builder, ps_scalar type, const char *name) {
    return ir_emit(builder, (ir_inst){.op = IR_VAR, .type = type, .name = name});
}

ir_inst *ir_get(ir_builder *builder, ir_inst *variable) {
    return ir_emit(
        builder,
        (ir_inst){.op = IR_GET, .type = variable->type, .link = variable, .name = variable->name});
}

void ir_set(ir_builder *builder, ir_inst *variable, ir_inst *value) {
    ir_emit(builder, (ir_inst){.op = IR_SET, .link = variable, IR_ARGS(value)});
}

ir_inst *ir_load(ir_builder *builder, const ir_memory *memory, ir_inst *offset) {
    return ir_emit(
        builder, (ir_inst){.op = IR_LOAD, .type = memory->type, .memory = memory, IR_ARGS(offset)});
}

void ir_store(ir_builder *builder, const ir_memory *memory, ir_inst *offset, ir_inst *value) {
    ir_emit(builder, (ir_inst){.op = IR_STORE, .memory = memory, IR_ARGS(offset, value)});
}

ir_inst *ir_operand(ir_builder *builder, ps_scalar type, int tuple, int index) {
    return ir_emit(builder, (ir_inst){.op = IR_OPERAND,
                                      .type = type,
                                      .detail = {.kind = (int16_t)tuple, .index = index}});
}

void ir_result(ir_builder *builder, int index, ir_inst *value) {
    ir_emit(builder, (ir_inst){.op = IR_RESULT, .detail.index = index, IR_ARGS(value)});
}

static ir_block *new_block(ir_builder *builder, ir_inst *owner) {
    ir_block *block = PS_NEW(builder->arena, ir_block);
    block->owner = owner;
    return block;
}

ir_inst *ir_open_with(ir_builder *builder, ir_inst model) {
    ir_inst *bounds[3];
    // A limit is often an extent, which is a long until a launch shows that it fits an int.
    if (model.op == IR_FOR && builder->simplifies && ir_fits(model.args[1], model.args[0]->type)) {
        model.args = memcpy(bounds, model.args, sizeof bounds);
        bounds[1] = ir_convert(builder, bounds[0]->type, bounds[1]);
    }
    ir_inst *construct = ir_emit(builder, model);
    if (model.op == IR_IF)
        construct->otherwise = new_block(builder, construct);
    builder->block = construct->body = new_block(builder, construct);
    return construct;
}

ir_inst *ir_open(ir_builder *builder, ir_op op, ir_inst *condition) {
    return ir_open_with(builder, (ir_inst){.op = op, .args = &condition, .arg_count = op == IR_IF});
}

ir_inst *ir_open_for(ir_builder *builder, ir_inst *start, ir_inst *limit, ir_inst *step,
                     ir_detail detail) {
    ir_inst *loop = ir_open_with(
        builder, (ir_inst){.op = IR_FOR, .detail = detail, IR_ARGS(start, limit, step)});
    ir_emit(builder,
            (ir_inst){.op = IR_COUNTER, .type = start->type, .link = loop, IR_ARGS(start, step)});
    return loop;
}

ir_inst *ir_open_count(ir_builder *builder, ir_inst *limit) {
    ir_inst *zero = ir_integer(builder, limit->type, 0);
    return ir_open_for(builder, zero, limit, ir_integer(builder, limit->type, 1), (ir_detail){0});
}

ir_inst *ir_for_test(ir_builder *builder, const ir_inst *loop, ir_inst *counter, ir_inst *limit) {
    ir_op op = loop->detail.kind & IR_FOR_INCLUSIVE ? IR_LE : IR_LT;
    counter = ir_convert(builder, limit->type, counter);
    return loop->detail.kind & IR_FOR_FALLS ? ir_binary(builder, op, limit, counter)
                                            : ir_binary(builder, op, counter, limit);
}

void ir_otherwise(ir_builder *builder, ir_inst *branch) {
    builder->block->is_closed = true;
    builder->block = branch->otherwise;
}

void ir_close(ir_builder *builder, ir_inst *construct) {
    builder->block->is_closed = true;
    builder->block = construct->parent;
}

ir_inst *ir_exit(ir_builder *builder, ir_inst *block) {
    return ir_emit(builder, (ir_inst){.op = IR_EXIT, .link = block});
}

void ir_exit_if(ir_builder *builder, ir_inst *condition, ir_inst *block) {
    ir_inst *branch = ir_open(builder, IR_IF, condition);
    ir_exit(builder, block);
    ir_close(builder, branch);
}

void ir_dissolve(ir_inst *construct) {
    ir_block *arms[] = {construct->body, construct->otherwise};
    for (int i = 0; i < 2 && arms[i]; i++)
        for (ir_inst *inst = arms[i]->first, *next = NULL; inst; inst = next) {
            next = inst->next;
            ir_insert(construct->parent, construct, inst);
        }
    ir_unlink(construct);
}
