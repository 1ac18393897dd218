// Runs a function from tuples to RESULTs on the host, for trials of a combining step. The function
// has been expanded.
#ifndef PS_COMPILER_PASSES_REDUCTIONS_INTERPRETER_H
#define PS_COMPILER_PASSES_REDUCTIONS_INTERPRETER_H

#include "compiler/ir/ir.h"

// What a run takes besides its tuples, and what it tells besides its results.
typedef struct {
    // Stands in for a CONSTANT or an EXTENT.
    ir_detail (*argument)(const ir_inst *source, int setting);
    int setting;
    // Floats of either type are worked out as doubles, or if `is_coarse` to the 24 bits of a float.
    // How far the two differ shows what rounding can do.
    bool is_coarse;
    int64_t steps;       // Counts up.
    double largest_term; // Of any sum of floats. Only grows.
    bool has_overflowed; // A float has, and become infinite. Stays set.
} ir_conditions;

typedef struct ir_interpreter ir_interpreter;

ir_interpreter *ir_new_interpreter(ps_arena *arena, const ir_function *function, int step_limit);
// False if the run passes its limit of steps, faults, or needs what only a launch has, such as the
// elements of a gather. `results` must be apart from the tuples.
bool ir_interpret(ir_interpreter *self, ir_conditions *conditions, const ir_detail *tuple0,
                  const ir_detail *tuple1, ir_detail *results);

#endif
