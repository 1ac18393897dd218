// The built-in functions that mix a vector's components.
#ifndef PS_COMPILER_LOWER_VECTORS_H
#define PS_COMPILER_LOWER_VECTORS_H

#include "compiler/lower/lower.h"

// Fills in `result`. Returns false for any other built-in.
bool ir_lower_across(ir_lowering *self, ps_builtin builtin, const ir_value *args, ir_value result);

#endif
