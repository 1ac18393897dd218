// The two kinds of subscript. A coordinate is computed from a position or a float, and a read
// clamps it. Any other is an index, which is a fault when out of range.
#ifndef PS_COMPILER_PASSES_SUBSCRIPTS_INDICES_H
#define PS_COMPILER_PASSES_SUBSCRIPTS_INDICES_H

#include "compiler/ir/ir.h"

// Replaces each READ with a FAULT that applies to an index. With `checked`, it applies to both.
const ir_function *ir_check_indices(ps_arena *arena, const ir_function *function, bool checked);

// Fails if every instance reads a constant index that is past an array of a constant length.
void ir_refuse_bad_constant_indices(ps_context *context, const ir_kernel *kernel,
                                    const ir_function *function);

// The function without the FAULTs of reads, for those who weigh it. Fast versions of loops drop
// most.
const ir_function *ir_without_read_checks(ps_arena *arena, const ir_kernel *kernel,
                                          const ir_function *function);

#endif
