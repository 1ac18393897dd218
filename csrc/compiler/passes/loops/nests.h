// Nests of counted loops, each described as one loop without branches.
//
// A schedule that shares a loop's work among instances needs to know what a round computes, and
// from what. So the function is restated as pure values, in which branches have become selects.
#ifndef PS_COMPILER_PASSES_LOOPS_NESTS_H
#define PS_COMPILER_PASSES_LOOPS_NESTS_H

#include "compiler/passes/loops/loops.h"

enum { IR_MAX_NEST_DEPTH = 5 };

// What a value is computed from. The bits below these are the coordinates on each loop axis. Each
// is also the `kind` of the OPERAND that stands for such a thing, shifted down by IR_NEEDS_SHIFT.
enum {
    IR_NEEDS_SHIFT = 16,
    IR_NEEDS_AXES = (1 << IR_NEEDS_SHIFT) - 1,
    IR_NEEDS_COUNTER = 1 << 16, // Of the loop at depth `index`.
    IR_NEEDS_CARRIED = 1 << 17, // What variable `index` of the nest holds as the round starts.
    IR_NEEDS_RESULT = 1 << 18,  // What variable `index` of the earlier nest `axis` ended with.
    IR_NEEDS_UNKNOWN = 1 << 19, // Anything that only running the function would tell.
    IR_NEEDS_MEMORY = 1 << 20
};

typedef struct {
    ir_inst *start, *rounds; // `rounds` is a long, and IR_TOO_MANY_ROUNDS unless it can be trusted.
    int64_t step;
} ir_level;

enum { IR_TOO_MANY_ROUNDS = 1 << 30 };

typedef struct {
    const ir_inst *variable; // Of the outermost loop, in the original function.
    ir_inst *start, *next;
} ir_carried;

// A FAULT, and the path to it from the start of a round.
typedef struct {
    ir_inst *fails, *is_reached;
} ir_check;

// Only its innermost loop changes what it carries, and it has no effects but faults.
typedef struct {
    const ir_inst *loop; // The outermost, in the original function.
    ir_inst *is_reached;
    int depth;
    ir_level levels[IR_MAX_NEST_DEPTH];
    PS_LIST(ir_carried) carried;
    PS_LIST(ir_check) checks;
} ir_nest;

typedef struct {
    ir_builder builder; // Its function holds the values.
    PS_LIST(ir_nest) nests;
    PS_LIST(unsigned) needs; // By id, as far as `seen`.
    const ir_inst *seen;
} ir_nests;

// Of a simplified function. It leaves out nests within other loops, and any whose bounds need more
// than the launch's slots.
ir_nests *ir_find_nests(ps_arena *arena, const ir_function *function);
unsigned ir_needs(ir_nests *found, const ir_inst *value);

#endif
