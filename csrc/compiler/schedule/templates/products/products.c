// Writes a product's values where its templates want them, and finds its positions and rounds.
#include "compiler/schedule/templates/products/products.h"

ps_place ps_new_place(ps_writer *w, const ps_product_loop *loop, ps_coordinates at) {
    int count = w->scheduler->product->found->builder.function->id_count;
    return (ps_place){
        .at = at, .loop = loop, .values = PS_NEW_ARRAY(w->builder.arena, ir_inst *, count)};
}

static ir_inst *operand_at(ps_writer *w, const ps_place *place, const ir_inst *operand) {
    unsigned need = (unsigned)operand->detail.kind << IR_NEEDS_SHIFT;
    if (need == IR_NEEDS_COUNTER)
        return place->counters[operand->detail.index];
    const ps_product_loop *loop = need == IR_NEEDS_RESULT
                                      ? &w->scheduler->product->loops.items[operand->detail.axis]
                                      : place->loop;
    return AS(operand->type, place->sums[loop->first_sum + operand->detail.index]);
}

ir_inst *ps_in_all_lanes(ps_writer *w, ir_inst *condition) {
    return ps_write(w, (ir_inst){.op = IR_ALL_LANES, .type = PS_BOOL, IR_ARGS(condition)});
}

// A vector's sign bits choose between lanes with no further work.
ir_inst *ps_as_stored(ps_writer *w, ir_inst *value) {
    return value->type == PS_BOOL ? SUB(0, INT(value)) : value;
}

ir_inst *ps_from_stored(ps_writer *w, const ir_inst *like, ir_inst *stored) {
    return like->type == PS_BOOL ? LT(stored, 0) : stored;
}

// Only the offsets themselves tell whether they are a run, since strides are not in the key. If the
// first two lanes are neighbours, what breaks it is most likely a border or the end of a row.
static ir_inst *load_lanes(ps_writer *w, ir_inst load) {
    ir_inst *offsets = load.args[0], *lane = ps_lane_numbers(w);
    ir_inst *first = ps_write(w, (ir_inst){.op = IR_LANE, .type = offsets->type, IR_ARGS(offsets)});
    LET(distances, SUB(offsets, first));
    ir_inst *loaded = ir_variable(&w->builder, load.type, load.name);
    loaded->lanes = offsets->lanes;
    IF (ps_in_all_lanes(w, OR(NE(lane, 1), LE(AS(PS_U32, distances), 1)))) {
        ir_inst *args[] = {offsets, first, ps_in_all_lanes(w, EQ(distances, lane))}, run = load;
        run.args = args;
        run.arg_count = PS_COUNT_OF(args);
        run.detail.index = 1;
        SET(loaded, ps_write(w, run));
    }
    ELSE {
        SET(loaded, ps_write(w, load));
    }
    return VALUE(loaded);
}

// A scalar function rounds differently from the vector form that a CPU's other templates use.
static ir_inst *call_in_lanes(ps_writer *w, ir_inst call) {
    call.lanes = (uint8_t)w->strategy->width;
    bool is_uniform = true;
    for (int i = 0; i < call.arg_count; i++)
        is_uniform &= !call.args[i]->lanes;
    ir_inst *lanes = ps_write(w, call);
    return is_uniform ? ps_write(w, (ir_inst){.op = IR_LANE, .type = call.type, IR_ARGS(lanes)})
                      : lanes;
}

static ir_inst *write_value(ps_writer *w, ps_place *place, const ir_inst *value) {
    if (value->op == IR_COORD)
        return INDEX(place->at.on[value->detail.axis]);
    if (value->op == IR_OPERAND)
        return operand_at(w, place, value);
    ir_inst **args = PS_NEW_ARRAY(w->builder.arena, ir_inst *, value->arg_count), model = *value;
    for (int i = 0; i < value->arg_count; i++)
        args[i] = ps_evaluate(w, place, value->args[i]);
    model.args = args;
    if (value->op == IR_LOAD && args[0]->lanes)
        return load_lanes(w, model);
    return w->strategy->is_simd && ir_is_slow_math(value) ? call_in_lanes(w, model)
                                                          : ps_write(w, model);
}

ir_inst *ps_evaluate(ps_writer *w, ps_place *place, const ir_inst *value) {
    if (!place->values[value->id])
        place->values[value->id] = write_value(w, place, value);
    return place->values[value->id];
}

ir_inst *ps_evaluate_uniform(ps_writer *w, const ir_inst *value) {
    ps_place anywhere = ps_new_place(w, NULL, (ps_coordinates){0});
    return ps_evaluate(w, &anywhere, value);
}

void ps_locate_round(ps_writer *w, ps_place *place, ir_inst *round) {
    const ir_nest *nest = &place->loop->nest;
    round = AS(PS_U32, round);
    for (int depth = nest->depth - 1; depth >= 0; depth--) {
        const ir_level *level = &nest->levels[depth];
        ir_inst *rounds = AS(PS_U32, ps_evaluate(w, place, level->rounds));
        ir_inst *outer = depth ? DIV(round, MAX(rounds, 1)) : AS(PS_U32, 0);
        ir_inst *start = ps_evaluate(w, place, level->start);
        ir_inst *gone = MUL(INT(SUB(round, MUL(outer, rounds))), level->step);
        place->counters[depth] = ADD(AS(start->type, gone), start);
        round = outer;
    }
}

int ps_count_sums(const ps_product_loop *loop) {
    return loop->nest.carried.count + loop->held.count;
}

void ps_take_round(ps_writer *w, const ps_product_loop *loop, ir_inst **sums,
                   const ps_tuple operands[PS_SIDE_COUNT]) {
    ps_place place = ps_new_place(w, loop, (ps_coordinates){0});
    place.sums = sums;
    for (ps_side side = 0; side < PS_SIDE_COUNT; side++)
        for (int i = 0; i < operands[side].count; i++) {
            const ir_inst *operand = loop->sides[side].operands.items[i];
            place.values[operand->id] = ps_from_stored(w, operand, operands[side].items[i]);
        }
    int count = loop->nest.carried.count;
    for (int i = 0; i < loop->held.count; i++)
        place.values[loop->held.items[i]->id] =
            AS(loop->held.items[i]->type, sums[loop->first_sum + count + i]);
    ps_tuple next = ps_new_tuple(w, count);
    for (int i = 0; i < count; i++)
        next.items[i] = ps_evaluate(w, &place, loop->nest.carried.items[i].next);
    for (int i = 0; i < count; i++)
        SET(sums[loop->first_sum + i], next.items[i]);
}

static int lanes_on(const ps_writer *w, int axis) {
    return w->strategy->is_simd && axis == w->inner ? w->strategy->width : 1;
}

ir_inst *ps_side_length(ps_writer *w, ps_side side) {
    ir_inst *length = INDEX(1);
    for (int axis = 0; axis < w->rank; axis++)
        if (w->scheduler->product->axes[side] >> axis & 1)
            length = MUL(length, DIV_UP(COUNT(axis), lanes_on(w, axis)));
    return length;
}

static void locate(ps_writer *w, ps_coordinates *at, unsigned axes, ir_inst *number) {
    for (int axis = w->rank - 1; axis >= 0; axis--) {
        if (!(axes >> axis & 1))
            continue;
        ir_inst *steps = DIV_UP(COUNT(axis), lanes_on(w, axis));
        ir_inst *outer = axes & ((1U << axis) - 1) ? DIV_SMALL(number, steps) : INDEX(0);
        at->on[axis] = INDEX(MUL(SUB(number, MUL(outer, steps)), lanes_on(w, axis)));
        number = outer;
    }
}

void ps_locate_on_side(ps_writer *w, ps_coordinates *at, ps_side side, ir_inst *number) {
    ir_inst *last = SUB(ps_side_length(w, side), 1);
    locate(w, at, w->scheduler->product->axes[side], MIN(number, last));
}

ps_product_block ps_locate_product_block(ps_writer *w, ir_inst *height, ir_inst *width) {
    const unsigned *axes = w->scheduler->product->axes;
    unsigned batch_axes = ((1U << w->rank) - 1) & ~(axes[PS_ROWS] | axes[PS_COLUMNS]);
    LET(blocks_across, DIV_UP(ps_side_length(w, PS_COLUMNS), width));
    LET(blocks_down, DIV_UP(ps_side_length(w, PS_ROWS), height));
    LET(band, DIV_SMALL(GROUP_NUMBER, blocks_across));
    LET(batch, batch_axes ? DIV_SMALL(band, blocks_down) : INDEX(0));
    LET(top, MUL(SUB(band, MUL(batch, blocks_down)), height));
    LET(left, MUL(SUB(GROUP_NUMBER, MUL(band, blocks_across)), width));
    ps_product_block block = {.first = {[PS_ROWS] = top, [PS_COLUMNS] = left}};
    locate(w, &block.at, batch_axes, batch);
    return block;
}

bool ps_product_may_fault(const ps_product *product) {
    for (int i = 0; i < product->loops.count; i++)
        if (product->loops.items[i].nest.checks.count)
            return true;
    return false;
}
