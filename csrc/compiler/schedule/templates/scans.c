// A scan's template is text, in emit/opencl. These are the functions that it calls.
#include "compiler/schedule/templates/templates.h"

static ps_tuple operand(ps_writer *w, int number, int lanes) {
    const ir_kernel *kernel = w->scheduler->kernel;
    ps_tuple tuple = ps_new_tuple(w, kernel->accumulator_count);
    for (int i = 0; i < tuple.count; i++)
        tuple.items[i] = ps_write(w, (ir_inst){.op = IR_OPERAND,
                                               .type = kernel->accumulators[i].type,
                                               .detail = {.kind = (int16_t)number, .index = i},
                                               .lanes = (uint8_t)lanes});
    return tuple;
}

// Passes the function's own arguments on. Those that the body has no use for are dead code.
static void wrap(ps_writer *w, ps_body_kind kind) {
    const ps_body *body = ps_body_of(w->scheduler, kind);
    ps_coordinates at;
    for (int axis = 0; axis < w->rank; axis++)
        at.on[axis] = ps_write(w, (ir_inst){.op = IR_COORD,
                                            .type = w->scheduler->index_type,
                                            .detail.axis = (int16_t)axis});
    ps_tuple operands[] = {operand(w, 0, body->lanes), operand(w, 1, body->lanes)};
    ir_inst *active =
        body->lanes ? ps_write(w, (ir_inst){.op = IR_ACTIVE_LANES, .type = PS_I32}) : NULL;
    ps_tuple results =
        ps_inline(w, body, (ps_arguments){.at = &at, .active = active, .operands = operands});
    for (int i = 0; i < results.count; i++)
        ir_result(&w->builder, i, VALUE(results.items[i]));
}

#define WRAPPER(name, kind)                                                                        \
    static void name(ps_writer *w) {                                                               \
        wrap(w, kind);                                                                             \
    }

WRAPPER(write_step, PS_BODY_STEP)
WRAPPER(write_combine, PS_BODY_COMBINE)
WRAPPER(write_combine_lanes, PS_BODY_COMBINE_LANES)
WRAPPER(write_seed, PS_BODY_SEED)
WRAPPER(write_finish, PS_BODY_FINISH)
WRAPPER(write_finish_lanes, PS_BODY_FINISH_LANES)

static void add(ps_scheduler *scheduler, ps_routine_kind kind, const char *name, bool is_simd,
                ps_template_writer *write) {
    ps_add_routine(scheduler, (ps_routine){.kind = kind, .name = name, .is_simd = is_simd}, write);
}

void ps_add_scan_routines(ps_scheduler *scheduler) {
    bool is_simd = scheduler->strategy.is_simd;
    add(scheduler, PS_ROUTINE_ELEMENT, is_simd ? "ps_lanes" : "ps_single", is_simd, write_step);
    add(scheduler, PS_ROUTINE_COMBINE, "ps_combine", false, write_combine);
    if (is_simd)
        add(scheduler, PS_ROUTINE_COMBINE, "ps_combine_packs", true, write_combine_lanes);
    add(scheduler, PS_ROUTINE_SEED, "ps_seed", false, write_seed);
    if (is_simd && !scheduler->kernel->finishes_by_pushing)
        add(scheduler, PS_ROUTINE_FINISH, "ps_finish_lanes", true, write_finish_lanes);
    else
        add(scheduler, PS_ROUTINE_FINISH, "ps_finish", false, write_finish);
}
