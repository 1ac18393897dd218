// What a function or a kernel is like, for those who decide how to fuse it or to schedule it.
#ifndef PS_COMPILER_PASSES_TRAITS_H
#define PS_COMPILER_PASSES_TRAITS_H

#include "compiler/ir/ir.h"

typedef struct {
    int instructions;
    int64_t table_bytes;
    bool can_fault, has_loops, has_slow_math;
    bool has_atomics;    // On a field.
    bool awaits_atomics; // It uses an atomic's result in a loop, so it may wait for others.
    bool has_scatters, has_outputs, uses_positions; // Of a kernel only.
} ir_traits;

ir_traits ir_find_function_traits(const ir_function *function);
// Covers its element and its combining step.
ir_traits ir_find_traits(const ir_kernel *kernel);

#endif
