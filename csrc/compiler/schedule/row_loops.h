// Finds the loops in which each instance walks a row of its own, and how to deal them out.
//
// Neighbouring instances are then far apart in memory, but neighbouring rounds are close. Most of a
// round needs nothing from the one before, so any member of a work-group can do that part for the
// row's owner. The owner does the rest in turn, so no arithmetic changes its order.
#ifndef PS_COMPILER_SCHEDULE_ROW_LOOPS_H
#define PS_COMPILER_SCHEDULE_ROW_LOOPS_H

#include "compiler/schedule/scheduler.h"

enum { PS_MOST_SLOTS = 8 }; // Rounds that a member is dealt at once.

// Who runs an instruction of such a loop. Its operands are in the same part, or an earlier one.
typedef enum {
    PS_PART_ANYONE, // Whoever needs it: it takes nothing from a row.
    PS_PART_DEALT,  // The member that is dealt the round.
    PS_PART_IN_TURN // The owner.
} ps_round_part;

typedef PS_LIST(const ir_inst *) ps_inst_list;

typedef struct {
    const ir_inst *loop;
    bool is_ragged;        // Instances differ in their rounds.
    int turn_size;         // Instructions that are left for the owner.
    ps_inst_list context;  // The owner's values that the dealt part needs.
    ps_inst_list handed;   // Dealt values that the owner needs.
    ps_inst_list effects;  // Dealt stores and atomics.
    ps_inst_list returned; // Those of them that store what the owner has worked out.
} ps_row_loop;

// Stores that fill a few neighbouring scalars for each instance. They are in the order of those.
typedef ps_inst_list ps_cell;

typedef struct {
    // By id.
    ps_round_part *parts;
    bool *differs; // It may, between the members of a group.
    const ps_row_loop **loops;
    bool *holds_row_loop; // Of an IF or a FOR.
    bool *fills_cell;

    PS_LIST(ps_cell) cells;
    int loop_count;
    int round_bytes, owner_bytes; // The most that any loop passes through local memory for each.
    int cell_bytes;               // And any cell.
    bool needs_dealing;           // Some loop would be slow without.
    bool has_ragged_walk;         // In any loop, whether or not it can be dealt out.
} ps_row_plan;

ps_row_plan ps_plan_rows(const ps_scheduler *scheduler);

// row_strategy.c. Replaces the strategy of a tuned map, if a map along rows suits it better.
void ps_consider_rows(ps_scheduler *self);

// What follows a loop's COUNTER, in program order.
#define PS_FOR_EACH_IN_ROUND(inst, loop)                                                           \
    for (const ir_inst *(inst) = ir_counter(loop)->next, *end_ = ir_after(loop);                   \
         (inst) && (inst) != end_; (inst) = ir_following(inst))

static inline const ir_inst *ps_root_of(const ir_inst *offset) {
    return offset->op == IR_ADD && ir_is_constant(offset->args[1]) ? offset->args[0] : offset;
}

#endif
