// Reverses a loop of any length from its last round to its first, in bounded memory.
//
// The rounds are cut into *spans*. A span is run once more to fill a *tape* with the loop's state
// before each round, and is then reversed from that. To reach it, write its number in base B. A
// stack has a *checkpoint* for each number on the way, as for 100, 110, 120 and 121 on the way to
// 121, in the slot that is the sum of its digits. Those of the span before differ only past a
// borrow, and are made by running on from the last one that the two share. So a round runs once
// more for each digit, and about a hundred slots serve any int.
#include "base/integers.h"
#include "compiler/passes/adjoint/state.h"

// A GPU sets aside private memory for every instance that it could run at once.
enum { MAX_SPAN_BITS = 6, MAX_DIGIT_BITS = 4, USUAL_BYTES = 2048, MAX_BYTES = 96 * 1024 };

// Copies of the state: an array for each of the entry's variables and arrays that a round changes.
typedef struct {
    const ir_memory **variables, **arrays;
    int64_t slots;
} store;

typedef struct {
    ir_reverser *reverser;
    const ir_inst *loop;
    const ir_loop_entry *entry;
    int64_t most_rounds;
    ir_inst *count; // Of the rounds.
    int span_bits, digit_bits;
    store tape, stack;
} reversal;

static bool is_changing_variable(const ir_outer_variable *outer) {
    return outer->is_read && outer->is_set;
}

static bool is_changing_array(const ir_outer_array *outer) {
    return outer->is_read && outer->is_written && !outer->has_slices &&
           !ir_stand_in_of(outer->copy)->unsaved_at;
}

// The size of the step of a FOR that ends, if at all, before its counter wraps. Else 0.
static int64_t plain_step_of(const ir_inst *loop) {
    if (loop->op != IR_FOR || !ir_is_constant(loop->args[2]))
        return 0;
    int64_t step = loop->detail.kind & IR_FOR_FALLS ? -loop->args[2]->low : loop->args[2]->low;
    return step == 1 || !ir_counter_may_wrap(loop) ? step : 0;
}

static int64_t most_rounds_of(const ir_inst *loop) {
    int64_t step = plain_step_of(loop), distance = 0;
    if (!step || !ir_has_range(loop->args[1]))
        return INT64_MAX;
    const ir_inst *start = loop->args[0], *limit = loop->args[1];
    bool overflows =
        loop->detail.kind & IR_FOR_FALLS
            ? __builtin_sub_overflow(start->high, ps_greatest(limit->low, ir_type_low(start->type)),
                                     &distance)
            : __builtin_sub_overflow(ps_least(limit->high, ir_type_high(start->type)), start->low,
                                     &distance);
    if (overflows || distance == INT64_MAX)
        return INT64_MAX;
    return ps_greatest(distance - !(loop->detail.kind & IR_FOR_INCLUSIVE), 0) / step + 1;
}

// Those that began, of which the last may have left early.
static ir_inst *count_rounds(const reversal *at) {
    ir_reverser *self = at->reverser;
    ir_builder *builder = &self->builder;
    const ir_inst *loop = at->loop;
    if (self->jumps[loop->id] || !plain_step_of(loop))
        return ir_get(builder, at->entry->rounds);
    ir_inst *ends[2];
    for (int i = 0; i < 2; i++)
        ends[i] = ir_convert(builder, PS_I64, ir_replayed(self, loop->args[i]));
    int falls = loop->detail.kind & IR_FOR_FALLS ? 1 : 0;
    ir_inst *count = ir_binary(builder, IR_SUB, ends[!falls], ends[falls]);
    count = ir_with_integer(builder, IR_SUB, count, !(loop->detail.kind & IR_FOR_INCLUSIVE));
    count = ir_with_integer(builder, IR_DIV, count, plain_step_of(loop));
    count = ir_with_integer(builder, IR_ADD, count, 1);
    return ir_select(builder, ir_for_test(builder, loop, ends[0], ends[1]), count,
                     ir_integer(builder, PS_I64, 0));
}

// Loads have lost their clamps to the counter's range, so it must hold in idle SIMD lanes too.
static void enter_round(const reversal *at, ir_inst *round) {
    ir_reverser *self = at->reverser;
    ir_builder *builder = &self->builder;
    if (at->loop->op != IR_FOR)
        return;
    const ir_inst *counter = ir_counter(at->loop);
    ir_inst *value = ir_convert(builder, counter->type, round);
    value = ir_binary(builder, IR_MUL, value, ir_replayed(self, counter->args[1]));
    value = ir_binary(builder, IR_ADD, value, ir_replayed(self, counter->args[0]));
    if (!counter->may_wrap)
        value = ir_with_integer(
            builder, IR_MIN, ir_with_integer(builder, IR_MAX, value, counter->low), counter->high);
    self->values[counter->id] = value;
}

// Of one checkpoint, or -1 if some array is too large for private memory.
static int64_t state_bytes(const reversal *at) {
    int64_t bytes = 0;
    for (int i = 0; i < at->entry->variables.count; i++)
        if (is_changing_variable(&at->entry->variables.items[i]))
            bytes += ps_scalar_bytes(at->entry->variables.items[i].variable->type);
    for (int i = 0; i < at->entry->arrays.count; i++) {
        const ir_memory *copy = at->entry->arrays.items[i].copy;
        if (!is_changing_array(&at->entry->arrays.items[i]))
            continue;
        if (ir_stand_in_of(copy)->home == IR_FIELD)
            return -1;
        bytes += ir_scalars_to_stack(at->reverser, copy) * ps_scalar_bytes(copy->type);
    }
    return bytes;
}

static int64_t slots_for(const reversal *at) {
    int64_t largest_digit = (1 << at->digit_bits) - 1, slots = 1;
    for (int64_t rest = (at->most_rounds - 1) >> at->span_bits; rest; rest >>= at->digit_bits)
        slots += ps_least(rest, largest_digit);
    return slots;
}

// What a group's barriers depend on must be the same for all of it, which is not known of anything
// that has been in private memory.
static bool has_varied_barriers(const reversal *at) {
    if (!at->entry->has_barrier)
        return false;
    IR_FOR_EACH_WITHIN (inst, at->loop)
        for (const ir_inst *outer = ir_enclosing(inst); inst->op == IR_BARRIER && outer != at->loop;
             outer = ir_enclosing(outer))
            if (outer->op != IR_FOR || !ir_is_constant(outer->args[0]) ||
                !ir_is_constant(outer->args[1]) || at->reverser->jumps[outer->id])
                return true;
    return at->reverser->jumps[at->loop->id];
}

// False if the state cannot be stored.
static bool choose_sizes(reversal *at) {
    int64_t bytes = state_bytes(at);
    if (bytes < 0 || has_varied_barriers(at))
        return false;
    for (at->span_bits = MAX_SPAN_BITS; at->span_bits; at->span_bits--)
        if (bytes * ps_least(1 << at->span_bits, at->most_rounds) <= USUAL_BYTES)
            break;
    for (at->digit_bits = MAX_DIGIT_BITS; at->digit_bits > 1; at->digit_bits--)
        if (bytes * slots_for(at) <= USUAL_BYTES)
            break;
    return bytes * (slots_for(at) + 1) <= MAX_BYTES;
}

static ir_inst *count_ones(ir_builder *builder, ir_inst *value) {
    ir_inst *bits = ir_convert(builder, value->type == PS_I64 ? PS_U64 : PS_U32, value);
    return ir_convert(builder, PS_I32, ir_call_math(builder, IR_MATH_POPCOUNT, bits, NULL));
}

static ir_inst *slot_of(const reversal *at, ir_inst *span) {
    ir_builder *builder = &at->reverser->builder;
    ir_inst *slot = ir_integer(builder, PS_I32, 0);
    uint64_t units = 0;
    for (int bit = 0; bit < 63; bit += at->digit_bits)
        units |= UINT64_C(1) << bit;
    for (int bit = 0; bit < at->digit_bits; bit++) {
        ir_inst *ones = ir_with_integer(builder, IR_AND, span, (int64_t)(units << bit));
        ones = ir_with_integer(builder, IR_SHL, count_ones(builder, ones), bit);
        slot = ir_binary(builder, IR_ADD, slot, ones);
    }
    return slot;
}

// The last checkpoint on the way to both this span and the next: it has no borrowed digits.
static ir_inst *shared_checkpoint(const reversal *at, ir_inst *span) {
    ir_builder *builder = &at->reverser->builder;
    ir_inst *next = ir_with_integer(builder, IR_ADD, span, 1);
    ir_inst *low_ones = ir_binary(builder, IR_AND, span, ir_unary(builder, IR_NOT, next));
    ir_inst *digits =
        ir_with_integer(builder, IR_DIV, count_ones(builder, low_ones), at->digit_bits);
    ir_inst *shift =
        ir_convert(builder, span->type, ir_with_integer(builder, IR_MUL, digits, at->digit_bits));
    return ir_binary(builder, IR_SHL, ir_binary(builder, IR_SHR, span, shift), shift);
}

static const ir_memory *declare_slots(ir_reverser *self, ps_scalar type, int64_t scalars) {
    ir_memory model = {
        .type = ir_stored_type(type), .name = "kept", .rank = 1, .lengths = {scalars}};
    const ir_memory *memory = &ir_declare_like(self, &model, IR_PRIVATE)->memory;
    self->builder.block->last->detail.kind = IR_WRITTEN_FIRST;
    return memory;
}

static store declare_store(const reversal *at, int64_t slots) {
    ir_reverser *self = at->reverser;
    const ir_loop_entry *entry = at->entry;
    store made = {PS_NEW_ARRAY(self->arena, const ir_memory *, entry->variables.count),
                  PS_NEW_ARRAY(self->arena, const ir_memory *, entry->arrays.count), slots};
    for (int i = 0; i < entry->variables.count; i++)
        if (is_changing_variable(&entry->variables.items[i]))
            made.variables[i] = declare_slots(self, entry->variables.items[i].copy->type, slots);
    for (int i = 0; i < entry->arrays.count; i++) {
        const ir_memory *copy = entry->arrays.items[i].copy;
        if (is_changing_array(&entry->arrays.items[i]))
            made.arrays[i] =
                declare_slots(self, copy->type, slots * ir_scalars_to_stack(self, copy));
    }
    return made;
}

// Between the state of the loop and one slot. Idle SIMD lanes reach for one too, hence the clamp.
static void move_state(const reversal *at, const store *kept, ir_inst *slot, bool is_push) {
    ir_builder *builder = &at->reverser->builder;
    slot = ir_convert(builder, PS_I32, slot);
    slot = ir_with_integer(builder, IR_MIN, ir_with_integer(builder, IR_MAX, slot, 0),
                           kept->slots - 1);
    for (int i = 0; i < at->entry->variables.count; i++) {
        const ir_memory *slots = kept->variables[i];
        ir_inst *variable = at->entry->variables.items[i].copy;
        if (slots && is_push)
            ir_store(builder, slots, slot,
                     ir_convert(builder, slots->type, ir_get(builder, variable)));
        else if (slots)
            ir_set(builder, variable,
                   ir_cast(builder, variable->type, ir_load(builder, slots, slot)));
    }
    for (int i = 0; i < at->entry->arrays.count; i++)
        if (kept->arrays[i])
            ir_move_stacked(at->reverser, at->entry->arrays.items[i].copy, kept->arrays[i], slot,
                            is_push);
}

// From count - 1 to 0.
static ir_inst *open_falling(ir_builder *builder, ir_inst *count) {
    ir_inst *last = ir_with_integer(builder, IR_SUB, count, 1);
    ir_inst *zero = ir_integer(builder, count->type, 0);
    return ir_open_for(builder, last, zero, ir_integer(builder, count->type, -1),
                       (ir_detail){.kind = IR_FOR_FALLS | IR_FOR_INCLUSIVE});
}

// Opens a loop through the rounds of a span, whose counter is a slot of the tape.
static ir_inst *open_span(const reversal *at, ir_inst *span, bool falls) {
    ir_builder *builder = &at->reverser->builder;
    ir_inst *first = ir_with_integer(builder, IR_MUL, span, INT64_C(1) << at->span_bits);
    ir_inst *left = ir_binary(builder, IR_SUB, at->count, first);
    ir_inst *length =
        ir_convert(builder, PS_I32, ir_with_integer(builder, IR_MIN, left, at->tape.slots));
    ir_inst *loop = falls ? open_falling(builder, length) : ir_open_count(builder, length);
    enter_round(
        at, ir_binary(builder, IR_ADD, first, ir_convert(builder, first->type, ir_counter(loop))));
    return loop;
}

static void fill_tape(const reversal *at, ir_inst *span) {
    ir_inst *loop = open_span(at, span, false);
    move_state(at, &at->tape, ir_counter(loop), true);
    ir_replay_region(at->reverser, at->loop, false);
    ir_close(&at->reverser->builder, loop);
}

static void reverse_span(const reversal *at, ir_inst *span) {
    ir_inst *loop = open_span(at, span, true);
    move_state(at, &at->tape, ir_counter(loop), false);
    ir_reverse_region(at->reverser, at->loop);
    ir_close(&at->reverser->builder, loop);
}

// Returns the span whose start the state is now at. The last is reached from the loop's entry.
static ir_inst *go_back_for(const reversal *at, ir_inst *span, ir_inst *last) {
    ir_builder *builder = &at->reverser->builder;
    ir_inst *from = ir_variable(builder, span->type, NULL);
    ir_inst *is_earlier = ir_open(builder, IR_IF, ir_binary(builder, IR_LT, span, last));
    ir_set(builder, from, shared_checkpoint(at, span));
    move_state(at, &at->stack, slot_of(at, ir_get(builder, from)), false);
    ir_close(builder, is_earlier);
    return ir_get(builder, from);
}

// Each span starts with the variables as the loop found them. Only the last needs that, but it
// shows that what a reversed round leaves in them is dead.
static ir_inst *open_spans(const reversal *at, ir_inst *last) {
    ir_builder *builder = &at->reverser->builder;
    int count = at->entry->variables.count;
    ir_inst **found = PS_NEW_ARRAY(builder->arena, ir_inst *, count);
    for (int i = 0; i < count; i++)
        found[i] = ir_get(builder, at->entry->variables.items[i].copy);
    ir_inst *spans = open_falling(builder, ir_with_integer(builder, IR_ADD, last, 1));
    for (int i = 0; i < count; i++)
        ir_set(builder, at->entry->variables.items[i].copy, found[i]);
    return spans;
}

static void reverse_spans(reversal *at) {
    ir_builder *builder = &at->reverser->builder;
    at->stack = declare_store(at, slots_for(at));
    ir_inst *last = ir_with_integer(builder, IR_SUB, at->count, 1);
    last = ir_with_integer(builder, IR_SHR, last, at->span_bits);
    ir_inst *spans = open_spans(at, last);
    ir_inst *span = ir_counter(spans), *from = go_back_for(at, span, last);
    ir_inst *way = ir_open_for(builder, from, ir_with_integer(builder, IR_ADD, span, 1),
                               ir_integer(builder, span->type, 1), (ir_detail){0});
    ir_inst *goes_on = ir_open(builder, IR_IF, ir_binary(builder, IR_LT, ir_counter(way), span));
    move_state(at, &at->stack, slot_of(at, ir_counter(way)), true);
    ir_close(builder, goes_on);
    fill_tape(at, ir_counter(way));
    ir_close(builder, way);
    reverse_span(at, span);
    ir_close(builder, spans);
}

// Leaves the entry as it is, and has the rounds work on a copy.
static void restart(const reversal *at) {
    ir_reverser *self = at->reverser;
    ir_builder *builder = &self->builder;
    for (int i = 0; i < at->entry->variables.count; i++) {
        const ir_outer_variable *outer = &at->entry->variables.items[i];
        ir_inst *copy = ir_variable(builder, outer->copy->type, outer->copy->name);
        ir_set(builder, copy, ir_get(builder, outer->copy));
        self->values[outer->variable->id] = copy;
    }
    for (int i = 0; i < at->entry->arrays.count; i++) {
        const ir_outer_array *outer = &at->entry->arrays.items[i];
        if (!is_changing_array(outer))
            continue;
        const ir_memory *copy = ir_declare_snapshot(self, at->loop, outer->memory);
        ir_copy_whole(self, outer->memory, copy, outer->copy);
        self->replayed[outer->memory->id] = copy;
    }
}

// The last resort, whose time is quadratic.
static void reverse_by_restarting(const reversal *at) {
    ir_builder *builder = &at->reverser->builder;
    ir_inst *rounds = open_falling(builder, at->count);
    restart(at);
    ir_inst *way = ir_open_count(builder, ir_counter(rounds));
    enter_round(at, ir_counter(way));
    ir_replay_region(at->reverser, at->loop, false);
    ir_close(builder, way);
    enter_round(at, ir_counter(rounds));
    ir_reverse_region(at->reverser, at->loop);
    ir_close(builder, rounds);
}

void ir_reverse_backwards(ir_reverser *self, const ir_inst *loop) {
    reversal at = {.reverser = self,
                   .loop = loop,
                   .entry = self->entries[loop->id],
                   .most_rounds = most_rounds_of(loop)};
    ps_scalar type = at.most_rounds <= INT32_MAX ? PS_I32 : PS_I64;
    at.count = ir_convert(&self->builder, type, count_rounds(&at));
    if (!choose_sizes(&at)) {
        reverse_by_restarting(&at);
        return;
    }
    at.tape = declare_store(&at, ps_least(1 << at.span_bits, at.most_rounds));
    if (at.most_rounds > at.tape.slots) {
        reverse_spans(&at);
        return;
    }
    fill_tape(&at, ir_integer(&self->builder, type, 0));
    reverse_span(&at, ir_integer(&self->builder, type, 0));
}
