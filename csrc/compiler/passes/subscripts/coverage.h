// What a kernel is sure to write.
#ifndef PS_COMPILER_PASSES_SUBSCRIPTS_COVERAGE_H
#define PS_COMPILER_PASSES_SUBSCRIPTS_COVERAGE_H

#include "compiler/ir/ir.h"

// Whether an instance writes every scalar of its element of an output before it reads any.
bool ir_fills_element(const ir_function *function, const ir_memory *memory);

#endif
