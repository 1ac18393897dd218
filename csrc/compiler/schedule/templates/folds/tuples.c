// A reduction's accumulators: variables and arrays of them, and the ways to combine them.
#include "compiler/schedule/templates/templates.h"

static const ir_accumulator *accumulator_of(const ps_writer *w, int item) {
    const ir_kernel *kernel = w->scheduler->kernel;
    return &kernel->accumulators[item % kernel->accumulator_count];
}

static int scalars_in(const ps_writer *w, int width) {
    return width * w->scheduler->kernel->accumulator_count;
}

static const char *name_of(const ps_writer *w, const char *role, int item) {
    const char *own = accumulator_of(w, item)->name;
    return scalars_in(w, 1) > 1 && own ? ps_format(w->builder.arena, "%s_%s", role, own) : role;
}

ps_tuple ps_accumulator(ps_writer *w, const char *name, int width, int lanes) {
    ps_tuple variables = ps_new_tuple(w, scalars_in(w, width));
    for (int i = 0; i < variables.count; i++) {
        variables.items[i] =
            ir_variable(&w->builder, accumulator_of(w, i)->type, name_of(w, name, i));
        variables.items[i]->lanes = (uint8_t)lanes;
    }
    return variables;
}

ps_tuple ps_copy_of(ps_writer *w, const char *name, ps_tuple value) {
    ps_tuple variables = ps_new_tuple(w, value.count);
    for (int i = 0; i < value.count; i++)
        variables.items[i] = ps_start_variable(w, name_of(w, name, i), VALUE(value.items[i]));
    return variables;
}

// A combining step may swap two scalars, so all are read before any is set.
void ps_set_all(ps_writer *w, ps_tuple variables, ps_tuple value) {
    ps_tuple now = ps_new_tuple(w, value.count);
    for (int i = 0; i < value.count; i++)
        now.items[i] = VALUE(value.items[i]);
    for (int i = 0; i < value.count; i++)
        SET(variables.items[i], now.items[i]);
}

ps_tuple ps_instance_of(const ps_writer *w, ps_tuple tile, int instance) {
    return (ps_tuple){tile.items + scalars_in(w, instance), scalars_in(w, 1)};
}

static const ps_body *combining_step(ps_writer *w, ps_tuple right) {
    return ps_body_of(w->scheduler,
                      right.items[0]->lanes ? PS_BODY_COMBINE_LANES : PS_BODY_COMBINE);
}

ps_tuple ps_combine(ps_writer *w, ps_tuple left, ps_tuple right) {
    ps_tuple result = ps_new_tuple(w, right.count);
    for (int instance = 0; scalars_in(w, instance) < right.count; instance++) {
        ps_tuple operands[] = {ps_instance_of(w, left, instance),
                               ps_instance_of(w, right, instance)};
        ps_tuple each =
            ps_inline(w, combining_step(w, right), (ps_arguments){.operands = operands});
        for (int i = 0; i < each.count; i++)
            result.items[scalars_in(w, instance) + i] = each.items[i];
    }
    return result;
}

static bool is_cheaper_than_a_branch(const ps_body *body) {
    int cost = 0;
    IR_FOR_EACH (inst, body->function) {
        if (inst->op == IR_RESULT || ir_op_has(inst->op, IR_SOURCE))
            continue;
        if (!ir_op_has(inst->op, IR_PURE) || inst->op == IR_MATH || inst->op == IR_DIV ||
            inst->op == IR_REM || ++cost > IR_FLATTEN_CHEAP)
            return false;
    }
    return true;
}

void ps_accumulate(ps_writer *w, ps_tuple variables, ir_inst *has_earlier, ps_tuple next) {
    if (!ir_is_constant(has_earlier) && is_cheaper_than_a_branch(combining_step(w, next))) {
        ps_tuple chosen = ps_combine(w, variables, next);
        for (int i = 0; i < next.count; i++)
            chosen.items[i] = SELECT(has_earlier, chosen.items[i], next.items[i]);
        ps_set_all(w, variables, chosen);
        return;
    }
    IF (has_earlier) {
        ps_set_all(w, variables, ps_combine(w, variables, next));
    }
    ELSE {
        ps_set_all(w, variables, next);
    }
}

ps_tuple ps_move_lanes(ps_writer *w, ir_op op, int index, ps_tuple from) {
    ps_tuple moved = ps_new_tuple(w, from.count);
    for (int i = 0; i < from.count; i++)
        moved.items[i] =
            ps_write(w, (ir_inst){.op = op,
                                  .type = from.items[i]->type,
                                  .detail.index = index,
                                  .lanes = op == IR_LANE ? 0 : (uint8_t)w->strategy->width,
                                  IR_ARGS(VALUE(from.items[i]))});
    return moved;
}

static ps_tuple unzip(ps_writer *w, ps_tuple left, ps_tuple right, int parity) {
    ps_tuple half = ps_new_tuple(w, left.count);
    for (int i = 0; i < left.count; i++)
        half.items[i] =
            ps_write(w, (ir_inst){.op = IR_UNZIP,
                                  .type = left.items[i]->type,
                                  .detail.kind = (int16_t)parity,
                                  IR_ARGS(VALUE(left.items[i]), VALUE(right.items[i]))});
    return half;
}

ps_tuple ps_merge_lanes(ps_writer *w, ps_tuple left, ps_tuple right) {
    ps_tuple evens = unzip(w, left, right, 0);
    return ps_combine(w, evens, unzip(w, left, right, 1));
}

ps_tuple ps_fold_lanes(ps_writer *w, ps_tuple vectors) {
    for (int lanes = w->strategy->width; lanes > 1; lanes /= 2)
        vectors = ps_merge_lanes(w, vectors, vectors);
    return ps_move_lanes(w, IR_LANE, 0, vectors);
}

static ps_array new_array(ps_writer *w, int width, int lanes) {
    int count = scalars_in(w, width);
    return (ps_array){PS_NEW_ARRAY(w->builder.arena, struct ps_column, count), count, lanes};
}

static ir_memory *add_column(ps_writer *w, ps_array array, int item, ir_memory model) {
    model.type = ir_stored_type(accumulator_of(w, item)->type);
    model.name = name_of(w, model.name, item);
    model.rank = 1;
    ir_memory *memory = ps_new_memory(w->scheduler, model);
    array.columns[item] = (struct ps_column){memory, 1, 0};
    return memory;
}

ps_array ps_private_array(ps_writer *w, const char *name, int length, int lanes) {
    ps_array array = new_array(w, 1, lanes);
    ir_memory model = {.space = IR_PRIVATE, .name = name, .lengths = {length}};
    for (int i = 0; i < array.count; i++)
        ps_write(w, (ir_inst){.op = IR_ARRAY,
                              .memory = add_column(w, array, i, model),
                              .detail.kind = IR_NOT_ZEROED,
                              .lanes = (uint8_t)lanes});
    return array;
}

ps_array ps_shared_array(ps_writer *w, const char *name, int width) {
    ps_array array = new_array(w, width, 0);
    ps_scheduled *result = w->scheduler->result;
    int length = w->strategy->group_size;
    for (int i = 0; i < array.count; i++) {
        ir_memory *memory = add_column(
            w, array, i, (ir_memory){.space = IR_SHARED, .name = name, .lengths = {length}});
        memory->byte_offset = (result->shared_bytes + 7) / 8 * 8;
        result->shared_bytes = memory->byte_offset + length * ps_scalar_bytes(memory->type);
    }
    return array;
}

ps_array ps_partials(ps_writer *w, int width) {
    ps_scheduler *scheduler = w->scheduler;
    const ps_scheduled *result = scheduler->result;
    ps_array array = new_array(w, width, 0);
    for (int i = 0; i < array.count; i++) {
        ps_scalar type = ir_stored_type(accumulator_of(w, i)->type);
        if (!scheduler->partials[type])
            scheduler->partials[type] = ps_new_memory(
                scheduler, (ir_memory){.space = IR_SCRATCH, .type = type, .name = "partials"});
        int bytes = ps_scalar_bytes(type), instance = i / scalars_in(w, 1);
        int offset = instance * result->accumulator_bytes +
                     result->accumulator_offsets[i % scalars_in(w, 1)];
        array.columns[i] = (struct ps_column){
            scheduler->partials[type], width * result->accumulator_bytes / bytes, offset / bytes};
    }
    return array;
}

ps_array ps_by_lane(ps_array vectors) {
    vectors.lanes = 0;
    return vectors;
}

static ir_inst *offset_in(ps_writer *w, struct ps_column column, ir_inst *index) {
    return column.scale == 1 ? VALUE(index)
                             : ADD(MUL(AS(PS_I64, index), column.scale), column.shift);
}

ps_tuple ps_load(ps_writer *w, ps_array array, ir_inst *index) {
    ps_tuple value = ps_new_tuple(w, array.count);
    index = VALUE(index);
    for (int i = 0; i < array.count; i++) {
        const ir_memory *memory = array.columns[i].memory;
        ir_inst *stored = ps_write(w, (ir_inst){.op = IR_LOAD,
                                                .type = memory->type,
                                                .memory = memory,
                                                .lanes = (uint8_t)array.lanes,
                                                IR_ARGS(offset_in(w, array.columns[i], index))});
        value.items[i] = AS(accumulator_of(w, i)->type, stored);
    }
    return value;
}

void ps_store(ps_writer *w, ps_array array, ir_inst *index, ps_tuple value) {
    index = VALUE(index);
    for (int i = 0; i < array.count; i++) {
        const ir_memory *memory = array.columns[i].memory;
        ir_inst *offset = offset_in(w, array.columns[i], index);
        ps_write(w, (ir_inst){.op = IR_STORE,
                              .memory = memory,
                              IR_ARGS(offset, AS(memory->type, value.items[i]))});
    }
}
