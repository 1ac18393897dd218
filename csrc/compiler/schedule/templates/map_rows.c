// A map on a GPU whose instances each have a row or a cell of their own in memory. A work-group
// takes BATCH of the TASKS instances, and all its members help to move their data. row_loops.h has
// the idea.
#include "compiler/schedule/templates/map_rows.h"

#include "base/integers.h"

void ps_copy_whole(ps_writer *w, ir_inst **values, const ir_inst *old) {
    ir_inst *copy = values[old->id] = ir_copy_with(&w->builder, values, old);
    if (!ir_is_construct(old))
        return;
    for (const ir_inst *inst = old->body->first; inst; inst = inst->next)
        ps_copy_whole(w, values, inst);
    if (old->otherwise) {
        ir_otherwise(&w->builder, copy);
        for (const ir_inst *inst = old->otherwise->first; inst; inst = inst->next)
            ps_copy_whole(w, values, inst);
    }
    ir_close(&w->builder, copy);
}

const ir_memory *ps_new_table(ps_writer *w, ps_row_writer *self, ps_scalar type, int length) {
    ir_memory model = {.space = IR_SHARED,
                       .type = ir_stored_type(type),
                       .name = "table",
                       .rank = 1,
                       .lengths = {length},
                       .byte_offset = (self->next_byte + 7) / 8 * 8};
    ps_scheduled *result = w->scheduler->result;
    self->next_byte = model.byte_offset + (int64_t)length * ps_scalar_bytes(model.type);
    result->shared_bytes = ps_greatest(result->shared_bytes, self->next_byte);
    return ps_new_memory(w->scheduler, model);
}

void ps_put(ps_writer *w, const ir_memory *table, ir_inst *index, ir_inst *value) {
    ir_store(&w->builder, table, VALUE(index), AS(table->type, value));
}

ir_inst *ps_take(ps_writer *w, const ir_memory *table, ir_inst *index, ps_scalar type) {
    return AS(type, ir_load(&w->builder, table, VALUE(index)));
}

static void declare_array(ps_writer *w, const ir_memory *array, ir_inst *active) {
    ps_write(w, (ir_inst){.op = IR_ARRAY, .memory = array, .detail.kind = IR_NOT_ZEROED});
    IF (active)
        FOR (n, 0, ir_memory_span(array, 0), 1)
            ir_store(&w->builder, array, n, ir_integer(&w->builder, array->type, 0));
}

static void copy_if_active(ps_writer *w, ps_row_writer *self, const ir_inst *old, ir_inst *active) {
    ir_inst *result =
        ir_op_has(old->op, IR_VOID) ? NULL : ir_variable(&w->builder, old->type, old->name);
    IF (active) {
        ps_copy_whole(w, self->values, old);
        if (result)
            SET(result, self->values[old->id]);
    }
    if (result)
        self->values[old->id] = VALUE(result);
}

void ps_copy_fault(ps_writer *w, ir_inst **values, const ir_inst *old, ir_inst *is_reached) {
    ir_inst *args[4] = {ir_value_in(&w->builder, values, old->args[0])}, fault = *old;
    for (int i = 1; i < old->arg_count; i++)
        args[i] = ir_value_in(&w->builder, values, old->args[i]);
    args[0] = AND(args[0], is_reached);
    fault.args = args;
    ir_emit(&w->builder, fault);
}

// What is pure is safe to run anywhere. The rest is for the members that are `active`.
static void copy_block(ps_writer *w, ps_row_writer *self, const ir_block *block, ir_inst *active) {
    for (const ir_inst *old = block->first; old; old = old->next) {
        if (self->plan.loops[old->id]) {
            ps_deal_loop(w, self, self->plan.loops[old->id], active);
        } else if (self->plan.holds_row_loop[old->id] && old->op == IR_FOR) {
            ir_inst *loop = self->values[old->id] = ir_copy_with(&w->builder, self->values, old);
            copy_block(w, self, old->body, active);
            ir_close(&w->builder, loop);
        } else if (self->plan.holds_row_loop[old->id]) {
            ir_inst *condition = ir_value_in(&w->builder, self->values, old->args[0]);
            copy_block(w, self, old->body, AND(active, condition));
            copy_block(w, self, old->otherwise, AND(active, NOT(condition)));
        } else if (old->op == IR_FAULT) {
            ps_copy_fault(w, self->values, old, active);
        } else if (old->op == IR_ARRAY) {
            declare_array(w, old->memory, active);
        } else if (ir_is_pure(old) || old->op == IR_VAR || old->op == IR_GET ||
                   old->op == IR_COUNTER) {
            ps_copy_whole(w, self->values, old);
        } else if (!self->plan.fills_cell[old->id]) {
            copy_if_active(w, self, old, active);
        }
    }
}

// An odd pitch keeps the owners in different banks of local memory.
static void store_cells(ps_writer *w, ps_row_writer *self, ps_cell cell, ir_inst *active) {
    const ir_memory *memory = cell.items[0]->memory;
    ir_inst *start = ir_value_in(&w->builder, self->values, cell.items[0]->args[0]);
    int pitch = cell.count | 1, members = w->strategy->group_size;
    self->next_byte = self->first_byte;
    const ir_memory *starts = ps_new_table(w, self, start->type, members);
    const ir_memory *scalars = ps_new_table(w, self, memory->type, members * pitch);
    ir_inst *nowhere = ir_integer(&w->builder, start->type, ir_type_low(start->type));
    ps_put(w, starts, GROUP_MEMBER, SELECT(active, start, nowhere));
    for (int i = 0; i < cell.count; i++)
        ps_put(w, scalars, ADD(MUL(GROUP_MEMBER, pitch), i),
               ir_value_in(&w->builder, self->values, cell.items[i]->args[1]));
    BARRIER();
    for (int i = 0; i < cell.count; i++) {
        LET(slot, ADD(GROUP_MEMBER, MUL(GROUP_SIZE, i)));
        LET(owner, INT(DIV_SMALL(slot, cell.count)));
        LET(place, SUB(slot, MUL(owner, cell.count)));
        LET(theirs, ps_take(w, starts, owner, start->type));
        ir_inst *value =
            ps_take(w, scalars, ADD(slot, MUL(owner, pitch - cell.count)), memory->type);
        IF (NE(theirs, nowhere))
            ir_store(&w->builder, memory, ADD(theirs, place), value);
    }
    BARRIER();
}

// With no loop to deal out, one branch holds the whole element. Only its cells need to leave that.
static void copy_in_one_branch(ps_writer *w, ps_row_writer *self, ir_inst *active) {
    ps_inst_list leaving = {0};
    for (int n = 0; n < self->plan.cells.count; n++) {
        ps_cell cell = self->plan.cells.items[n];
        PS_APPEND(w->builder.arena, leaving, cell.items[0]->args[0]);
        for (int i = 0; i < cell.count; i++)
            PS_APPEND(w->builder.arena, leaving, cell.items[i]->args[1]);
    }
    ps_tuple variables = ps_new_tuple(w, leaving.count);
    for (int i = 0; i < leaving.count; i++)
        variables.items[i] = ir_variable(&w->builder, leaving.items[i]->type, NULL);
    IF (active) {
        copy_block(w, self, w->scheduler->element->body, active);
        for (int i = 0; i < leaving.count; i++)
            SET(variables.items[i], ir_value_in(&w->builder, self->values, leaving.items[i]));
    }
    for (int i = 0; i < leaving.count; i++)
        self->values[leaving.items[i]->id] = VALUE(variables.items[i]);
}

// Its operands are the number of owners, and whether this member is one.
static const ps_body *make_body(const ps_writer *entry) {
    ps_scheduler *scheduler = entry->scheduler;
    const ir_function *element = scheduler->element;
    ps_writer writer = *entry, *w = &writer;
    w->builder = ir_start_function(scheduler->arena, true);
    ps_row_writer self = {.plan = ps_plan_rows(scheduler),
                          .id_count = element->id_count,
                          .values = PS_NEW_ARRAY(scheduler->arena, ir_inst *, element->id_count),
                          .owners = ir_operand(&w->builder, PS_I32, 0, 0),
                          .first_byte = scheduler->result->shared_bytes};
    ir_inst *active = ir_operand(&w->builder, PS_BOOL, 0, 1);
    if (self.plan.loop_count)
        copy_block(w, &self, element->body, active);
    else
        copy_in_one_branch(w, &self, active);
    for (int i = 0; i < self.plan.cells.count; i++)
        store_cells(w, &self, self.plan.cells.items[i], active);
    return ps_finish_body(scheduler, ir_simplify(scheduler->arena, w->builder.function),
                          PS_AS_SINGLE);
}

// A patch is 2^WIDTH_SHIFT positions wide, GROUPS_ACROSS span a row, and there are TILE_ROWS rows.
static ir_inst *locate_in_patch(ps_writer *w, ir_inst *group, ps_coordinates *at) {
    ir_inst *shift = INT(PARAM(WIDTH_SHIFT));
    LET(band, DIV_SMALL(group, PARAM(GROUPS_ACROSS)));
    LET(row, ADD(MUL(band, SHR(GROUP_SIZE, shift)), SHR(GROUP_MEMBER, shift)));
    LET(column, ADD(SHL(SUB(group, MUL(band, PARAM(GROUPS_ACROSS))), shift),
                    AND(GROUP_MEMBER, SUB(SHL(1, shift), 1))));
    ps_locate_position(w, at, 0, w->inner, MIN(row, SUB(PARAM(TILE_ROWS), 1)));
    at->on[w->inner] = MIN(column, SUB(COUNT(w->inner), 1));
    return AND(LT(row, PARAM(TILE_ROWS)), LT(column, COUNT(w->inner)));
}

// A member that has no instance stands at another's position, where its loads are safe.
static void take_instances(ps_writer *w, ir_inst *group) {
    ps_coordinates at;
    ir_inst *owners = NULL, *active = NULL;
    if (w->strategy->widest_group) {
        active = locate_in_patch(w, group, &at);
    } else {
        LET(first, MUL(group, PARAM(BATCH)));
        owners = ps_named(INT(MIN(PARAM(BATCH), SUB(PARAM(TASKS), first))), "owners");
        active = LT(GROUP_MEMBER, owners);
        ps_locate_position(w, &at, 0, w->rank, ADD(first, MIN(GROUP_MEMBER, SUB(owners, 1))));
    }
    ps_tuple operands = {(ir_inst *[]){owners, active}, 2};
    ps_inline(w, make_body(w), (ps_arguments){.at = &at, .operands = &operands});
}

void ps_write_row_map(ps_writer *w) {
    ps_take_groups(w, take_instances);
}

// On a CPU, a work-item takes the TASKS instances one by one. Only math functions use vectors.
void ps_write_scalar_map(ps_writer *w) {
    const ps_body *body = ps_finish_body(w->scheduler, w->scheduler->element, PS_AS_TILE);
    FOR_EACH_TASK (task) {
        ps_coordinates at;
        ps_locate_position(w, &at, 0, w->rank, task);
        ps_inline(w, body, (ps_arguments){.at = &at});
    }
}
