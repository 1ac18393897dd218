// A loop along rows, as a work-group runs it together.
//
// Each member has a few slots. A deal gives each of some owners a stretch of neighbouring slots,
// one for each of its next rounds. The members work out the dealt part of their slots, and hand the
// values over in local memory. Each owner then takes its rounds in turn.
#include "base/integers.h"
#include "compiler/passes/loops/loops.h"
#include "compiler/schedule/templates/map_rows.h"

enum {
    SHORTEST_STRETCH = 8,
    MOST_TURNS_AT_ONCE = 16,
    MAX_STRIDE_SIZE = 100,
    FEWEST_ROUNDS = 12 // A shorter row shares its lines with its neighbours, so its owner walks it.
};

typedef struct {
    ps_row_writer *rows;
    const ps_row_loop *plan;
    const ir_inst *loop;
    // By the old id. A value of the context has an entry for each owner, and the rest for each
    // slot.
    const ir_memory **tables;
    const ir_memory *counters, *lengths; // Of each owner's stretch, if the loop is ragged.
} dealer;

typedef struct {
    ir_inst *shift;         // The logarithm of a stretch.
    ir_inst *first, *count; // The owners that it serves, as entries of their tables.
    ir_inst *stretch;       // This member's, if it `is_served`.
    ir_inst *is_served;
    ir_inst *counter, *left; // Its next round, and how many it has still to go.
} deal;

// One that has no round repeats the loads of another, and nothing uses what it gets.
typedef struct {
    ir_inst **values; // By the old id.
    ir_inst *has_round, *place;
} slot;

static ir_inst *logarithm_up(ps_writer *w, ir_inst *number) {
    ir_inst *zeros = ir_call_math(&w->builder, IR_MATH_CLZ, AS(PS_U32, SUB(number, 1)), NULL);
    return SUB(32, INT(zeros));
}

static ir_inst *slot_count(ps_writer *w) {
    return MUL(GROUP_SIZE, w->strategy->loads);
}

static ir_inst *counter_after(ps_writer *w, const dealer *self, ir_inst *counter, ir_inst *rounds) {
    ir_inst *gone = ir_with_integer(&w->builder, IR_MUL, AS(counter->type, rounds),
                                    ir_tunable_step(self->loop));
    return ir_binary(&w->builder, IR_ADD, VALUE(counter), gone);
}

// It is unsigned, so nothing overflows.
static ir_inst *count_rounds(ps_writer *w, const dealer *self, ir_inst *start) {
    ir_builder *builder = &w->builder;
    ir_inst *limit = ir_value_in(builder, self->rows->values, self->loop->args[1]);
    ps_scalar type = ps_scalar_bytes(limit->type) == 8 ? PS_U64 : PS_U32;
    int64_t step = ir_tunable_step(self->loop);
    ir_inst *distance = step > 0 ? ir_binary(builder, IR_SUB, AS(type, limit), AS(type, start))
                                 : ir_binary(builder, IR_SUB, AS(type, start), AS(type, limit));
    distance = SUB(distance, !(self->loop->detail.kind & IR_FOR_INCLUSIVE));
    return SELECT(ir_for_test(builder, self->loop, start, limit),
                  ADD(DIV(distance, step > 0 ? step : -step), 1), 0);
}

static ir_inst *value_in_slot(ps_writer *w, const dealer *self, const slot *at,
                              const ir_inst *old) {
    if (ir_is_constant(old) || at->values[old->id])
        return ir_value_in(&w->builder, at->values, old);
    if (old->id < self->loop->id && !self->rows->plan.differs[old->id])
        return at->values[old->id] = self->rows->values[old->id];
    for (int i = 0; i < old->arg_count; i++)
        value_in_slot(w, self, at, old->args[i]);
    return at->values[old->id] = ir_copy_with(&w->builder, at->values, old);
}

static slot open_slot(ps_writer *w, const dealer *self, const deal *deal, int index) {
    LET(number, ADD(GROUP_MEMBER, MUL(GROUP_SIZE, index)));
    LET(stretch, SHR(number, deal->shift));
    LET(round, AND(number, SUB(SHL(1, deal->shift), 1)));
    LET(owner, ADD(deal->first, MIN(stretch, SUB(deal->count, 1))));
    bool is_ragged = self->plan->is_ragged;
    ir_inst *length = is_ragged ? ps_take(w, self->lengths, owner, PS_I32) : deal->left;
    ir_inst *start =
        is_ragged ? ps_take(w, self->counters, owner, deal->counter->type) : deal->counter;
    // A gap after each stretch keeps the owners in different banks.
    slot opened = {.values = PS_NEW_ARRAY(w->builder.arena, ir_inst *, self->rows->id_count),
                   .has_round = AND(LT(stretch, deal->count), LT(round, length)),
                   .place = ADD(number, stretch)};
    opened.values[ir_counter(self->loop)->id] =
        counter_after(w, self, start, MIN(round, SUB(length, 1)));
    for (int i = 0; i < self->plan->context.count; i++) {
        const ir_inst *old = self->plan->context.items[i];
        opened.values[old->id] = ps_take(w, self->tables[old->id], owner, old->type);
    }
    return opened;
}

// Whether the slot's round comes to `old`.
static ir_inst *is_reached(ps_writer *w, const dealer *self, const slot *at, const ir_inst *old) {
    const ir_inst *branch = ir_enclosing(old);
    if (branch == self->loop)
        return at->has_round;
    ir_inst *condition = value_in_slot(w, self, at, branch->args[0]);
    return AND(is_reached(w, self, at, branch),
               old->parent == branch->body ? condition : NOT(condition));
}

// Both arms of each IF run, so that all the slots' loads are in flight together.
static void work_out(ps_writer *w, const dealer *self, const slot *at, const ir_inst *old) {
    ir_inst **values = at->values;
    if (old->op == IR_SET) {
        ir_inst *value = value_in_slot(w, self, at, old->args[0]), *other = values[old->link->id];
        ir_inst *condition = value_in_slot(w, self, at, ir_enclosing(old)->args[0]);
        values[old->link->id] = other ? ir_select(&w->builder, condition, other, value) : value;
    } else if (old->op == IR_GET) {
        values[old->id] = values[old->link->id];
    } else if (old->op == IR_FAULT) {
        for (int i = 0; i < old->arg_count; i++)
            value_in_slot(w, self, at, old->args[i]);
        ps_copy_fault(w, values, old, is_reached(w, self, at, old));
    } else if (old->op == IR_LOAD || ir_is_pure(old)) {
        value_in_slot(w, self, at, old);
    }
}

static void copy_turn(ps_writer *w, const dealer *self, const ir_inst *first, ir_inst *place);

static bool is_at_hand(ir_inst *const *values, const ir_inst *old) {
    for (int i = 0; i < old->arg_count; i++)
        if (!ir_is_constant(old->args[i]) && !values[old->args[i]->id])
            return false;
    return true;
}

static void copy_branch(ps_writer *w, const dealer *self, const ir_inst *old, ir_inst *place) {
    ir_inst *branch = ir_copy_with(&w->builder, self->rows->values, old);
    copy_turn(w, self, old->body->first, place);
    ir_otherwise(&w->builder, branch);
    copy_turn(w, self, old->otherwise->first, place);
    ir_close(&w->builder, branch);
}

// Of the dealt part, it leaves out all that it cannot work out from what is handed over.
static void copy_turn(ps_writer *w, const dealer *self, const ir_inst *first, ir_inst *place) {
    ir_inst **values = self->rows->values;
    for (const ir_inst *old = first; old; old = old->next) {
        const ir_memory *table = old->op == IR_COORD ? NULL : self->tables[old->id];
        bool is_dealt = self->rows->plan.parts[old->id] == PS_PART_DEALT;
        values[old->id] = NULL;
        if (table && old->op == IR_STORE)
            ps_put(w, table, place, values[old->args[1]->id]);
        else if (table)
            values[old->id] = ps_take(w, table, place, old->type);
        else if (old->op == IR_IF && is_at_hand(values, old))
            copy_branch(w, self, old, place);
        else if (!is_dealt || (old->op == IR_NEG && is_at_hand(values, old)))
            ps_copy_whole(w, values, old);
    }
}

static void take_turn(ps_writer *w, const dealer *self, const deal *deal, ir_inst *round) {
    ir_inst *start = ADD(SHL(deal->stretch, deal->shift), deal->stretch);
    self->rows->values[ir_counter(self->loop)->id] = counter_after(w, self, deal->counter, round);
    copy_turn(w, self, ir_counter(self->loop)->next, ADD(start, round));
}

// One long row keeps a whole launch waiting, so several rounds read their values at once.
static void take_turns(ps_writer *w, const dealer *self, const deal *deal) {
    int stride = MOST_TURNS_AT_ONCE;
    while (stride > 1 && stride * self->plan->turn_size > MAX_STRIDE_SIZE)
        stride /= 2;
    IF (deal->is_served) {
        LET(rounds, INT(MIN(deal->left, SHL(1, deal->shift))));
        LET(whole, stride > 1 ? SHR(rounds, __builtin_ctz((unsigned)stride)) : VALUE(0));
        FOR (n, 0, whole, 1) {
            DO_NOT_UNROLL();
            for (int i = 0; i < stride; i++)
                take_turn(w, self, deal, ADD(MUL(n, stride), i));
        }
        FOR (round, MUL(whole, stride), rounds, 1) {
            DO_NOT_UNROLL();
            take_turn(w, self, deal, round);
        }
    }
}

static void take_effect(ps_writer *w, const dealer *self, const slot *at, const ir_inst *old) {
    const ir_inst *value = old->args[1];
    if (self->tables[old->id])
        at->values[value->id] = ps_take(w, self->tables[old->id], at->place, value->type);
    value_in_slot(w, self, at, old->args[0]);
    value_in_slot(w, self, at, value);
    IF (is_reached(w, self, at, old))
        ir_copy_with(&w->builder, at->values, old);
}

static void play(ps_writer *w, const dealer *self, const deal *deal) {
    const ps_row_loop *plan = self->plan;
    slot slots[PS_MOST_SLOTS], *end = slots + w->strategy->loads;
    for (slot *at = slots; at < end; at++)
        *at = open_slot(w, self, deal, (int)(at - slots));
    PS_FOR_EACH_IN_ROUND (old, self->loop)
        for (slot *at = slots; at < end && self->rows->plan.parts[old->id] != PS_PART_IN_TURN; at++)
            work_out(w, self, at, old);
    for (slot *at = slots; at < end; at++)
        for (int i = 0; i < plan->handed.count; i++) {
            int id = plan->handed.items[i]->id;
            ps_put(w, self->tables[id], at->place, at->values[id]);
        }
    if (plan->handed.count || plan->returned.count || plan->is_ragged)
        BARRIER();
    if (plan->turn_size)
        take_turns(w, self, deal);
    if (plan->returned.count || (plan->handed.count && !plan->is_ragged))
        BARRIER();
    for (slot *at = slots; at < end; at++)
        for (int i = 0; i < plan->effects.count; i++)
            take_effect(w, self, at, plan->effects.items[i]);
}

static void put_context(ps_writer *w, const dealer *self, ir_inst *owner) {
    for (int i = 0; i < self->plan->context.count; i++) {
        const ir_inst *old = self->plan->context.items[i];
        ps_put(w, self->tables[old->id], owner,
               old->op == IR_COORD ? ir_emit(&w->builder, *old) : self->rows->values[old->id]);
    }
}

// It also orders what the members do to each other's rows.
static void wait_for_group(ps_writer *w) {
    ps_write(w, (ir_inst){.op = IR_BARRIER});
}

static ir_inst *shift_to_share(ps_writer *w, ir_inst *owners) {
    return SUB(logarithm_up(w, slot_count(w)), logarithm_up(w, owners));
}

// A deal may serve only some of the owners. Long stretches suit memory, but the turns take the
// longer, so it serves a warp of them if it can.
static void deal_evenly(ps_writer *w, const dealer *self, ir_inst *start, ir_inst *rounds) {
    ir_inst *owners = self->rows->owners;
    put_context(w, self, GROUP_MEMBER);
    wait_for_group(w);
    int wanted = w->strategy->loads * w->strategy->group_size / PS_WARP;
    LET(shortest, MIN(rounds, ps_clamp(wanted, SHORTEST_STRETCH, PS_WARP)));
    LET(shift, MAX(shift_to_share(w, owners), logarithm_up(w, shortest)));
    LET(stretches, SHR(slot_count(w), shift));
    VAR(served, 0);
    WHILE (LT(served, owners)) {
        DO_NOT_UNROLL();
        LET(first, served);
        INCREASE(served, stretches);
        LET(count, MIN(stretches, SUB(owners, first)));
        LET(stretch, SUB(GROUP_MEMBER, first));
        VAR(left, rounds);
        WHILE (NE(left, 0)) {
            DO_NOT_UNROLL();
            LET(length, INT(MIN(left, SHL(1, shift))));
            play(w, self,
                 &(deal){shift, first, count, stretch, AND(LE(0, stretch), LT(stretch, count)),
                         counter_after(w, self, start, SUB(rounds, left)), length});
            SET(left, SUB(left, length));
        }
    }
}

// Each owner that has rounds left draws a ticket, so the last few long rows get all the slots.
static void deal_by_ticket(ps_writer *w, dealer *self, ir_inst *start, ir_inst *rounds) {
    const ir_memory *tickets = ps_new_table(w, self->rows, PS_U32, 1);
    self->counters = ps_new_table(w, self->rows, start->type, w->strategy->group_size);
    self->lengths = ps_new_table(w, self->rows, PS_I32, w->strategy->group_size);
    IF (EQ(GROUP_MEMBER, 0))
        ps_put(w, tickets, VALUE(0), VALUE(0));
    wait_for_group(w);
    VAR(left, rounds);
    VAR(drawn, AS(PS_U32, 0));
    WHILE (TRUTH(true)) {
        DO_NOT_UNROLL();
        LET(counter, counter_after(w, self, start, SUB(rounds, left)));
        LET(length, INT(MIN(left, slot_count(w))));
        VAR(ticket, 0);
        IF (NE(length, 0)) {
            SET(ticket, SUB(ir_atomically(&w->builder, IR_ATOMIC_ADD, tickets, VALUE(0),
                                          AS(PS_U32, 1), NULL),
                            drawn));
            ps_put(w, self->counters, ticket, counter);
            ps_put(w, self->lengths, ticket, length);
            put_context(w, self, ticket);
        }
        BARRIER();
        LET(count, INT(SUB(ps_take(w, tickets, VALUE(0), PS_U32), drawn)));
        BREAK_IF(EQ(count, 0));
        LET(shift, shift_to_share(w, count));
        play(w, self,
             &(deal){shift, VALUE(0), count, VALUE(ticket), NE(length, 0), counter, length});
        SET(left, SUB(left, MIN(length, SHL(1, shift))));
        INCREASE(drawn, count);
    }
}

static void add_tables(ps_writer *w, dealer *self, ps_inst_list values, int length) {
    for (int i = 0; i < values.count; i++) {
        const ir_inst *old = values.items[i];
        ps_scalar type = old->op == IR_STORE ? old->memory->type : old->type;
        self->tables[old->id] = ps_new_table(w, self->rows, type, length);
    }
}

void ps_deal_loop(ps_writer *w, ps_row_writer *rows, const ps_row_loop *plan, ir_inst *active) {
    dealer self = {.rows = rows,
                   .plan = plan,
                   .loop = plan->loop,
                   .tables = PS_NEW_ARRAY(w->builder.arena, const ir_memory *, rows->id_count)};
    int members = w->strategy->group_size;
    rows->next_byte = rows->first_byte;
    add_tables(w, &self, plan->context, members);
    add_tables(w, &self, plan->handed, members * (w->strategy->loads + 1));
    add_tables(w, &self, plan->returned, members * (w->strategy->loads + 1));
    ir_inst *start = ir_value_in(&w->builder, rows->values, plan->loop->args[0]);
    LET(rounds, count_rounds(w, &self, start));
    LET(is_short, LT(rounds, FEWEST_ROUNDS));
    IF (AND(active, is_short)) {
        ps_copy_whole(w, rows->values, plan->loop);
        rows->values[plan->loop->id]->detail.index = IR_SEQUENTIAL; // Not worth tuning.
    }
    if (plan->is_ragged)
        deal_by_ticket(w, &self, start, SELECT(AND(active, NOT(is_short)), rounds, 0));
    else IF (NOT(is_short))
        deal_evenly(w, &self, start, rounds);
    wait_for_group(w);
}
