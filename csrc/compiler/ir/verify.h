// Checks that a function is well formed: its lists, scopes, links, operand counts and types.
#ifndef PS_COMPILER_IR_VERIFY_H
#define PS_COMPILER_IR_VERIFY_H

#include "compiler/ir/ir.h"

// The first rule that the function breaks, or NULL. Unless it is NULL, *culprit is where.
const char *ir_verify(const ir_function *function, const ir_inst **culprit);

// Returns `function`, which `pass` has just made. While verification is on, one that is malformed
// is printed, and the process aborts.
const ir_function *ir_checked(ps_arena *arena, const char *pass, const ir_function *function);

// For tests. It is off at first. Call this before any thread translates.
void ir_start_verifying(void);

#endif
