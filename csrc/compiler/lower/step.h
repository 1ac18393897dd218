// The part of lowering that is for a reduction whose body is a combining step.
#ifndef PS_COMPILER_LOWER_STEP_H
#define PS_COMPILER_LOWER_STEP_H

#include "compiler/lower/lower.h"

// For messages.
#define IR_FOLDING_OPERATORS "+ * & | ^ && || min max"

// Refuses the kernel, whose functions have been lowered, unless folding in any grouping is likely
// to give what its body does from left to right. May change those functions to that end.
void ir_examine_step(ir_lowering *self, int input);

#endif
