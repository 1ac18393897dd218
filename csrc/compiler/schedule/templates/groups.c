// The template of a kernel with groups, where one thread runs each whole group. A step takes as
// many members as there are SIMD lanes, and members.c then writes the loops over the steps.
#include "compiler/ir/rewrite.h"
#include "compiler/schedule/templates/templates.h"

// How a value differs between the members of a step.
typedef enum { ALIKE, DISTINCT, UNKNOWN } spread;

typedef struct {
    ir_rewriter rewriter;
    const ps_scheduler *scheduler;
    const bool *is_varying;
    spread *spreads; // By id.
} member_finder;

// Range and alignment are spelt out, so that subscripts need no more checks than they did.
static ir_inst *first_member(member_finder *self, const ir_inst *member) {
    ir_builder *builder = &self->rewriter.builder;
    const ps_strategy *strategy = &self->scheduler->strategy;
    ir_inst *first = ir_retype(builder, IR_LANE, PS_I32, ir_copy(&self->rewriter, member));
    first = ir_with_integer(builder, IR_AND, first, INT32_MAX & -strategy->width);
    return ir_with_integer(builder, IR_MIN, first, strategy->group_size - strategy->width);
}

// In terms of the coordinate, since that is what ir_find_runs follows.
static ir_inst *add_lane(member_finder *self, ir_inst *first) {
    ir_builder *builder = &self->rewriter.builder;
    ir_inst model = {.op = IR_COORD,
                     .type = self->scheduler->index_type,
                     .detail.axis = (int16_t)ps_inner_axis(self->scheduler->key),
                     .high = ps_slot_model(self->scheduler, PS_SLOT_COUNT, 0, 0).high};
    ir_inst *lane = ir_emit(builder, model);
    model.op = IR_FIRST_COORD;
    lane = ir_convert(builder, PS_I32, ir_binary(builder, IR_SUB, lane, ir_emit(builder, model)));
    lane = ir_with_integer(builder, IR_MAX, lane, 0);
    lane = ir_with_integer(builder, IR_MIN, lane, self->scheduler->strategy.width - 1);
    return ir_binary(builder, IR_ADD, first, lane);
}

// The length of the rows into which `inst` cuts the members, to find a row or a column. Else 0.
static int64_t row_length(const ir_inst *inst) {
    if (inst->arg_count != 2 || inst->args[0]->op != IR_GROUP_MEMBER ||
        !ir_is_constant(inst->args[1]) || inst->args[1]->low <= 0)
        return 0;
    int64_t number = inst->args[1]->low;
    if (inst->op == IR_SHR || inst->op == IR_AND)
        return inst->op == IR_AND ? number + 1 : INT64_C(1) << number % 32;
    return inst->op == IR_DIV || inst->op == IR_REM ? number : 0;
}

// Where rows are whole steps, a step's members share their row and have consecutive columns.
static bool cuts_whole_steps(const member_finder *self, const ir_inst *inst) {
    return row_length(inst) && row_length(inst) % self->scheduler->strategy.width == 0;
}

static spread find_spread(const member_finder *self, const ir_inst *inst) {
    if (!self->is_varying[inst->id])
        return ALIKE;
    if (inst->op == IR_GROUP_MEMBER || cuts_whole_steps(self, inst))
        return inst->op == IR_DIV || inst->op == IR_SHR ? ALIKE : DISTINCT;
    if (!ir_op_has(inst->op, IR_PURE) || !inst->arg_count)
        return UNKNOWN;
    int sum = 0;
    for (int i = 0; i < inst->arg_count; i++)
        sum += (int)self->spreads[inst->args[i]->id];
    bool keeps_apart = ps_is_integer(inst->type) && ps_scalar_bytes(inst->type) >= 4 &&
                       (inst->op == IR_ADD || inst->op == IR_SUB || inst->op == IR_CONVERT);
    return sum == ALIKE ? ALIKE : sum == DISTINCT && keeps_apart ? DISTINCT : UNKNOWN;
}

// One thread has the shared memory to itself, so only lanes of one step could collide.
static bool is_plain_sum(const member_finder *self, const ir_inst *inst) {
    return inst->op == IR_ATOMIC && inst->memory->space == IR_SHARED &&
           inst->detail.kind == IR_ATOMIC_ADD && ps_scalar_bytes(inst->type) >= 4 &&
           self->spreads[inst->args[0]->id] == DISTINCT;
}

// Lanes that are off load too, and theirs may be any offset.
static ir_inst *add_plainly(ir_rewriter *rewriter, const ir_inst *atomic) {
    ir_builder *builder = &rewriter->builder;
    ir_inst *offset = ir_mapped(rewriter, atomic->args[0]);
    ir_inst *safe = ir_with_integer(builder, IR_MAX, offset, 0);
    safe = ir_with_integer(builder, IR_MIN, safe, ir_memory_span(atomic->memory, 0) - 1);
    ir_inst *before = ir_load(builder, atomic->memory, safe);
    ir_store(builder, atomic->memory, offset,
             ir_binary(builder, IR_ADD, before, ir_mapped(rewriter, atomic->args[1])));
    return before;
}

static ir_inst *rewrite(ir_rewriter *rewriter, const ir_inst *old) {
    member_finder *self = (member_finder *)rewriter;
    if (old->op == IR_GROUP_MEMBER)
        return add_lane(self, first_member(self, old));
    if (!cuts_whole_steps(self, old))
        return is_plain_sum(self, old) ? add_plainly(rewriter, old) : ir_copy(rewriter, old);
    ir_inst *first = ir_with_integer(&rewriter->builder, old->op, first_member(self, old->args[0]),
                                     old->args[1]->low);
    return self->spreads[old->id] == ALIKE ? first : add_lane(self, first);
}

static const ir_function *for_lanes(const ps_scheduler *scheduler, const ir_function *element) {
    member_finder self = {.scheduler = scheduler,
                          .is_varying = ir_find_divergence(scheduler->arena, element,
                                                           1U << ps_inner_axis(scheduler->key))
                                            .is_varying,
                          .spreads = PS_NEW_ARRAY(scheduler->arena, spread, element->id_count)};
    IR_FOR_EACH (inst, element)
        self.spreads[inst->id] = find_spread(&self, inst);
    return ir_rewrite_and_simplify(&self.rewriter, scheduler->arena, element, rewrite);
}

// Even plain code is simplified, since a barrier that is dead code may stand where members part.
static const ps_body *make_step(ps_scheduler *scheduler) {
    const ir_function *element = ir_simplified(scheduler->arena, scheduler->element);
    scheduler->element = scheduler->strategy.is_simd ? for_lanes(scheduler, element) : element;
    return ps_body_of(scheduler, PS_BODY_WHOLE_STEP);
}

static void zero_shared_memory(ps_writer *w) {
    const ir_memory *words = ps_new_memory(
        w->scheduler, (ir_memory){.space = IR_SHARED, .type = PS_U64, .name = "words"});
    IF (EQ(GROUP_MEMBER, 0))
        FOR (word, 0, (w->scheduler->kernel->shared_bytes + 7) / 8, 1)
            ir_store(&w->builder, words, word, AS(PS_U64, 0));
}

void ps_write_group_map(ps_writer *w) {
    int width = w->strategy->width;
    if (w->scheduler->kernel->shared_bytes)
        zero_shared_memory(w);
    LET(number, ADD(MUL(GROUP_NUMBER, w->strategy->group_size / width), DIV(GROUP_MEMBER, width)));
    ps_coordinates at;
    ps_locate_step(w, &at, 0, w->rank, number);
    ps_inline(w, make_step(w->scheduler), (ps_arguments){.at = &at});
}
