// Copies a body into an entry point, and gives each of its instructions its width. The body has had
// all its passes, so the copy changes nothing else.
#include "compiler/ir/rewrite.h"
#include "compiler/schedule/templates/templates.h"

typedef struct {
    ir_rewriter rewriter;
    ps_writer *writer;
    const ps_body *body;
    ps_coordinates first, each; // The first instance's coordinates, and each lane's.
    ir_inst *is_active, *all_active;
    const ps_tuple *operands;
    ir_inst *const *stretch;
    ps_tuple results;
} inliner;

ir_inst *ps_lane_numbers(ps_writer *w) {
    return ps_write(
        w, (ir_inst){.op = IR_LANE_NUMBERS, .type = PS_I32, .lanes = (uint8_t)w->strategy->width});
}

ps_tuple ps_new_tuple(ps_writer *w, int count) {
    return (ps_tuple){PS_NEW_ARRAY(w->builder.arena, ir_inst *, count), count};
}

static ir_inst *widened(inliner *self, ir_inst *value) {
    if (value->lanes || !self->body->lanes)
        return value;
    return ir_emit(&self->rewriter.builder, (ir_inst){.op = IR_BROADCAST,
                                                      .type = value->type,
                                                      .lanes = (uint8_t)self->body->lanes,
                                                      IR_ARGS(value)});
}

static ir_inst *bind(inliner *self, const ir_inst *source, ir_inst *value) {
    ir_inst model = *source;
    model.op = IR_BIND;
    model.detail = (ir_detail){.kind = (int16_t)source->op};
    model.args = &value;
    model.arg_count = 1;
    model.lanes = value->lanes;
    return ir_emit(&self->rewriter.builder, model);
}

static ir_inst *operand(inliner *self, const ir_inst *old) {
    ir_inst **tuple =
        self->operands ? self->operands[old->detail.kind].items : self->writer->scheduler->operands;
    ir_inst *value = tuple[old->detail.index];
    if (value->op == IR_VAR) {
        value = ir_get(&self->rewriter.builder, value);
        value->lanes = value->link->lanes;
    }
    return bind(self, old, widened(self, value));
}

static int result_number(const ps_writer *w, const ir_inst *result) {
    return result->detail.axis * w->scheduler->kernel->accumulator_count + result->detail.index;
}

static void give_result(inliner *self, const ir_inst *old) {
    ir_inst **result = &self->results.items[result_number(self->writer, old)];
    ir_inst *value = ir_mapped(&self->rewriter, old->args[0]);
    if (*result && (*result)->op == IR_VAR)
        ir_set(&self->rewriter.builder, *result, value);
    else
        *result = widened(self, value);
}

// Then each lane stores a vector's worth of its row at once.
static bool has_rows_of_whole_lines(const ps_writer *w, const ir_memory *memory) {
    enum { CPU_LINE_BYTES = 64 };
    int lanes = w->strategy->width;
    return lanes * ps_scalar_bytes(memory->type) >= CPU_LINE_BYTES &&
           memory->lengths[memory->rank - 1] % lanes == 0;
}

// An output that the kernel has not read need not be fetched just to be overwritten.
static bool may_bypass_cache(const ps_writer *w, const ir_memory *memory) {
    const ps_scheduler *scheduler = w->scheduler;
    // A tile of rows would leave many lines half written at once.
    if (memory->space != IR_FIELD || w->strategy->height > 1 ||
        (scheduler->kernel->signature.form != PS_FORM_MAP && scheduler->key->job != PS_JOB_SCAN))
        return false;
    const ps_field *field = &scheduler->kernel->signature.fields[memory->field];
    if (!memory->is_stable)
        return field->is_filled && !field->is_read && has_rows_of_whole_lines(w, memory);
    int flags = scheduler->key->fields[memory->field].flags;
    bool is_read = !(flags & PS_FIELD_FRESH) && field->is_read;
    return !(flags & PS_FIELD_ALIASED) && !is_read;
}

static bool acts_on_every_lane(const ir_inst *inst) {
    return inst->op == IR_STORE || inst->op == IR_ATOMIC || inst->op == IR_ARRAY;
}

// A scalar function rounds differently from its vector form, and a result must not depend on
// whether its operand happens to be the same in every lane, or its map has no lanes.
static bool needs_vector_form(const ir_inst *inst) {
    return ir_is_slow_math(inst) && inst->detail.kind != IR_MATH_SQRT;
}

static ir_inst *copy(inliner *self, const ir_inst *old) {
    ir_inst *inst = ir_copy(&self->rewriter, old);
    inst->is_varying = self->body->is_varying[old->id];
    if (inst->is_varying || acts_on_every_lane(old) || needs_vector_form(old))
        inst->lanes = (uint8_t)self->body->lanes;
    const ps_strategy *strategy = self->writer->strategy;
    if (strategy->kind == PS_TEMPLATE_MAP_SCALAR && strategy->width > 1 && needs_vector_form(old)) {
        inst->lanes = (uint8_t)strategy->width;
        return ir_retype(&self->rewriter.builder, IR_LANE, inst->type, inst);
    }
    if (inst->op == IR_STORE && inst->lanes && may_bypass_cache(self->writer, inst->memory)) {
        inst->detail.kind = IR_MAY_BYPASS;
        self->writer->may_bypass_cache = true;
    }
    if (!inst->lanes || inst->is_varying || !needs_vector_form(old))
        return inst;
    return ir_retype(&self->rewriter.builder, IR_LANE, inst->type, inst);
}

static ir_inst *rewrite(ir_rewriter *rewriter, const ir_inst *old) {
    inliner *self = (inliner *)rewriter;
    switch (old->op) {
    case IR_COORD:
        return bind(self, old, self->each.on[old->detail.axis]);
    case IR_FIRST_COORD:
        return bind(self, old, self->first.on[old->detail.axis]);
    case IR_STRETCH:
        return bind(self, old, self->stretch[old->detail.kind]);
    case IR_IS_ACTIVE:
        return self->is_active;
    case IR_ALL_ACTIVE:
        return self->all_active;
    case IR_OPERAND:
        return operand(self, old);
    case IR_RESULT:
        give_result(self, old);
        return NULL;
    default:
        return copy(self, old);
    }
}

// Lanes past the end of a row repeat its last position, so that they are safe to run.
static void place_instances(inliner *self, ps_arguments arguments, ir_inst *active) {
    ps_writer *w = self->writer;
    for (int axis = 0; axis < w->rank; axis++)
        if (arguments.at->on[axis])
            self->first.on[axis] = self->each.on[axis] = INDEX(arguments.at->on[axis]);
    int lanes = self->body->lanes;
    if (!lanes)
        return;
    ir_inst *lane = ps_lane_numbers(w);
    self->is_active = LT(lane, active);
    self->all_active = arguments.is_partial ? TRUTH(false) : EQ(active, lanes);
    if (!ir_equals(active, lanes))
        lane = SELECT(self->is_active, lane, SUB(active, 1));
    self->each.on[w->inner] = ps_named(ADD(self->first.on[w->inner], lane), "each");
}

// Whether it must stand in an INSTANCES, which holds its mask and its faults, and marks its loops.
static bool needs_scope(const ps_body *body) {
    IR_FOR_EACH (inst, body->function)
        if (ir_is_construct(inst) || inst->op == IR_FAULT ||
            (body->lanes && acts_on_every_lane(inst)))
            return true;
    return false;
}

static ps_tuple declare_results(ps_writer *w, const ps_body *body, bool are_variables) {
    int count = 0;
    IR_FOR_EACH (inst, body->function)
        if (inst->op == IR_RESULT && result_number(w, inst) >= count)
            count = result_number(w, inst) + 1;
    ps_tuple results = ps_new_tuple(w, count);
    IR_FOR_EACH (inst, body->function)
        if (are_variables && inst->op == IR_RESULT && !results.items[result_number(w, inst)]) {
            ir_inst *variable = ir_variable(&w->builder, inst->args[0]->type, "result");
            variable->lanes = (uint8_t)body->lanes;
            results.items[result_number(w, inst)] = variable;
        }
    return results;
}

static void copy_body(inliner *self) {
    ir_builder *builder = &self->writer->builder;
    const ir_function *function = self->body->function;
    self->rewriter =
        (ir_rewriter){.builder = *builder,
                      .values = PS_NEW_ARRAY(builder->arena, ir_inst *, function->id_count),
                      .rule = rewrite};
    self->rewriter.builder.simplifies = false;
    ir_rewrite_block(&self->rewriter, function->body);
    *builder = self->rewriter.builder;
    builder->simplifies = true;
}

ps_tuple ps_inline(ps_writer *w, const ps_body *body, ps_arguments arguments) {
    bool has_scope = needs_scope(body);
    inliner self = {.writer = w,
                    .body = body,
                    .operands = arguments.operands,
                    .stretch = arguments.stretch,
                    .results = declare_results(w, body, has_scope)};
    ir_inst *active = arguments.active ? VALUE(arguments.active) : VALUE(body->lanes);
    ir_inst scope = {.op = IR_INSTANCES,
                     .detail.kind = body->is_tile ? IR_TILE : 0,
                     .lanes = (uint8_t)body->lanes,
                     IR_ARGS(active)};
    ir_inst *instances = has_scope ? ir_open_with(&w->builder, scope) : NULL;
    if (arguments.at)
        place_instances(&self, arguments, active);
    copy_body(&self);
    if (instances)
        ir_close(&w->builder, instances);
    return self.results;
}

ps_tuple ps_run_element(ps_writer *w, const ps_coordinates *at) {
    return ps_inline(w, ps_body_of(w->scheduler, PS_BODY_ELEMENT), (ps_arguments){.at = at});
}

ps_tuple ps_run_step(ps_writer *w, const ps_coordinates *at, ir_inst *active) {
    return ps_inline(w, ps_body_of(w->scheduler, active ? PS_BODY_STEP : PS_BODY_WHOLE_STEP),
                     (ps_arguments){.at = at, .active = active});
}
