// How far a stencil reads from its own position, where the source makes that plain.
#ifndef PS_COMPILER_PASSES_SUBSCRIPTS_REACH_H
#define PS_COMPILER_PASSES_SUBSCRIPTS_REACH_H

#include "compiler/ir/kernel.h"

// Before its clamp, each subscript of a gather is the instance's position on the same axis plus a
// number in this range, which includes 0.
typedef struct {
    bool is_known;
    int64_t lowest, highest;
} ir_reach;

// It holds while positions are below IR_NARROW_WINDOW_LIMIT.
ir_reach ir_find_reach(const ir_kernel *kernel, int param, int axis, int domain_rank);

#endif
