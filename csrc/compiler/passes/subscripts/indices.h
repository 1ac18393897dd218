// The two kinds of subscript. A coordinate is computed from a position or a float, and a read
// clamps it. Any other is an index, which is a fault when out of range.
#ifndef PS_COMPILER_PASSES_SUBSCRIPTS_INDICES_H
#define PS_COMPILER_PASSES_SUBSCRIPTS_INDICES_H

#include "compiler/ir/draft.h"

// Tells each CLAMP which it has, in place. Lowering takes all for indices, and `checked` leaves it
// at that.
const ir_function *ir_mark_indices(ir_draft *draft, const ir_function *function);
// Fails if every instance reads a constant index that is past an array of a constant length.
const ir_function *ir_check_constant_indices(ir_draft *draft, const ir_function *function);

// An expanded function without the FAULTs of reads, for those who weigh it. Fast versions of loops
// drop most.
const ir_function *ir_without_read_checks(ps_arena *arena, const ir_kernel *kernel,
                                          const ir_function *function);

#endif
