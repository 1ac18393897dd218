// Reverses a loop of any length from its last round to its first, in bounded memory.
//
// Write the number of a round in base R. While that round is reversed, a stack has a *checkpoint*
// of the loop's state for each number on the way to it, as for 100, 110, 120 and 121 on the way to
// 121. A checkpoint's slot is the sum of its digits. Those of the round before differ only past a
// borrow, and are made by running on from the last one that the two share. So each round runs once
// more for each digit, and 113 slots in base 16 serve any int.
#include "base/integers.h"
#include "compiler/passes/adjoint/state.h"

enum { MAX_DIGIT_BITS = 7, USUAL_SLOTS = 150, USUAL_BYTES = 4096, MAX_BYTES = 96 * 1024 };

typedef struct {
    ir_reverser *reverser;
    const ir_inst *loop;
    const ir_loop_entry *entry;
    int64_t most_rounds, slots;
    int digit_bits; // 0 if there is no stack, and the way to each round starts from the first.
    // By the entry's variables and by its arrays: a stack, or NULL for what no round changes.
    const ir_memory **variable_stacks, **array_stacks;
} reversal;

static bool is_changing_variable(const ir_outer_variable *outer) {
    return outer->is_read && outer->is_set;
}

static bool is_changing_array(const ir_outer_array *outer) {
    return outer->is_read && outer->is_written && !ir_stand_in_of(outer->copy)->unsaved_at;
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

static int64_t slots_for(int64_t most_rounds, int digit_bits) {
    int64_t largest_digit = (1 << digit_bits) - 1, slots = 1;
    for (int64_t rest = most_rounds - 1; rest; rest >>= digit_bits)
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

static void choose_base(reversal *at) {
    int64_t bytes = state_bytes(at);
    if (bytes < 0 || has_varied_barriers(at))
        return;
    for (int bits = MAX_DIGIT_BITS; bits && !at->digit_bits; bits--) {
        at->slots = slots_for(at->most_rounds, bits);
        if (at->slots <= USUAL_SLOTS && at->slots * bytes <= (bits > 1 ? USUAL_BYTES : MAX_BYTES))
            at->digit_bits = bits;
    }
}

static ir_inst *count_ones(ir_builder *builder, ir_inst *value) {
    ir_inst *bits = ir_convert(builder, value->type == PS_I64 ? PS_U64 : PS_U32, value);
    return ir_convert(builder, PS_I32, ir_call_math(builder, IR_MATH_POPCOUNT, bits, NULL));
}

static bool has_one_digit(const reversal *at) {
    return at->most_rounds <= 1 << at->digit_bits;
}

static ir_inst *slot_of(const reversal *at, ir_inst *round) {
    ir_builder *builder = &at->reverser->builder;
    ir_inst *slot = ir_convert(builder, PS_I32, round);
    uint64_t units = 0;
    for (int bit = 0; bit < 63; bit += at->digit_bits)
        units |= UINT64_C(1) << bit;
    for (int bit = 0; bit < at->digit_bits && !has_one_digit(at); bit++) {
        ir_inst *ones = ir_with_integer(builder, IR_AND, round, (int64_t)(units << bit));
        ones = ir_with_integer(builder, IR_SHL, count_ones(builder, ones), bit);
        slot = bit ? ir_binary(builder, IR_ADD, slot, ones) : ones;
    }
    return ir_with_integer(builder, IR_MIN, ir_with_integer(builder, IR_MAX, slot, 0),
                           at->slots - 1);
}

// The latest checkpoint, of those on the way to the round after this one, that is not past this
// one.
static ir_inst *shared_checkpoint(const reversal *at, ir_inst *round) {
    ir_builder *builder = &at->reverser->builder;
    if (has_one_digit(at))
        return round;
    ir_inst *next = ir_with_integer(builder, IR_ADD, round, 1);
    ir_inst *low_ones = ir_binary(builder, IR_AND, round, ir_unary(builder, IR_NOT, next));
    ir_inst *digits =
        ir_with_integer(builder, IR_DIV, count_ones(builder, low_ones), at->digit_bits);
    ir_inst *shift =
        ir_convert(builder, round->type, ir_with_integer(builder, IR_MUL, digits, at->digit_bits));
    return ir_binary(builder, IR_SHL, ir_binary(builder, IR_SHR, round, shift), shift);
}

static const ir_memory *declare_stack(const reversal *at, ps_scalar type, int64_t scalars) {
    ir_memory model = {.type = ir_stored_type(type),
                       .name = "checkpoints",
                       .rank = 1,
                       .lengths = {at->slots * scalars}};
    return &ir_declare_like(at->reverser, &model, IR_PRIVATE)->memory;
}

static void declare_stacks(reversal *at) {
    const ir_loop_entry *entry = at->entry;
    ps_arena *arena = at->reverser->arena;
    at->variable_stacks = PS_NEW_ARRAY(arena, const ir_memory *, entry->variables.count);
    at->array_stacks = PS_NEW_ARRAY(arena, const ir_memory *, entry->arrays.count);
    for (int i = 0; i < entry->variables.count; i++)
        if (is_changing_variable(&entry->variables.items[i]))
            at->variable_stacks[i] = declare_stack(at, entry->variables.items[i].copy->type, 1);
    for (int i = 0; i < entry->arrays.count; i++) {
        const ir_memory *copy = entry->arrays.items[i].copy;
        if (is_changing_array(&entry->arrays.items[i]))
            at->array_stacks[i] =
                declare_stack(at, copy->type, ir_scalars_to_stack(at->reverser, copy));
    }
}

// Between the state of the loop and the checkpoint of a round.
static void move_state(const reversal *at, ir_inst *round, bool is_push) {
    ir_builder *builder = &at->reverser->builder;
    ir_inst *slot = slot_of(at, round);
    for (int i = 0; i < at->entry->variables.count; i++) {
        const ir_memory *stack = at->variable_stacks[i];
        ir_inst *variable = at->entry->variables.items[i].copy;
        if (stack && is_push)
            ir_store(builder, stack, slot,
                     ir_convert(builder, stack->type, ir_get(builder, variable)));
        else if (stack)
            ir_set(builder, variable,
                   ir_cast(builder, variable->type, ir_load(builder, stack, slot)));
    }
    for (int i = 0; i < at->entry->arrays.count; i++)
        if (at->array_stacks[i])
            ir_move_stacked(at->reverser, at->entry->arrays.items[i].copy, at->array_stacks[i],
                            slot, is_push);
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

// Brings the state to the start of a round.
static void run_up_to(const reversal *at, ir_inst *round, ir_inst *last) {
    ir_builder *builder = &at->reverser->builder;
    ir_inst *from = ir_integer(builder, round->type, 0);
    if (at->digit_bits) {
        ir_inst *is_last = ir_binary(builder, IR_EQ, round, last);
        from = ir_select(builder, is_last, from, shared_checkpoint(at, round));
        move_state(at, from, false);
    } else {
        restart(at);
    }
    ir_inst *run =
        ir_open_for(builder, from, round, ir_integer(builder, round->type, 1), (ir_detail){0});
    enter_round(at, ir_counter(run));
    ir_sweep(at->reverser, at->loop, false);
    if (at->digit_bits)
        move_state(at, ir_with_integer(builder, IR_ADD, ir_counter(run), 1), true);
    ir_close(builder, run);
}

void ir_reverse_backwards(ir_reverser *self, const ir_inst *loop) {
    ir_builder *builder = &self->builder;
    reversal at = {.reverser = self,
                   .loop = loop,
                   .entry = self->entries[loop->id],
                   .most_rounds = most_rounds_of(loop)};
    ps_scalar type = at.most_rounds <= INT32_MAX ? PS_I32 : PS_I64;
    ir_inst *zero = ir_integer(builder, type, 0);
    ir_inst *last =
        ir_with_integer(builder, IR_SUB, ir_convert(builder, type, count_rounds(&at)), 1);
    choose_base(&at);
    if (at.digit_bits) {
        declare_stacks(&at);
        move_state(&at, zero, true);
    }
    ir_inst *rounds = ir_open_for(builder, last, zero, ir_integer(builder, type, -1),
                                  (ir_detail){.kind = IR_FOR_FALLS | IR_FOR_INCLUSIVE});
    run_up_to(&at, ir_counter(rounds), last);
    enter_round(&at, ir_counter(rounds));
    ir_reverse_region(self, loop);
    ir_close(builder, rounds);
}
