// Joins the bodies of kernels that run over one domain into a single kernel.
#ifndef PS_COMPILER_PASSES_FUSE_H
#define PS_COMPILER_PASSES_FUSE_H

#include "compiler/passes/traits.h"

// There is a link for each field of each member, and `head` counts fields in that order.
// `<>` fields that are the same element at every position make a chain, whose value passes from
// member to member in registers. Has no padding, so links compare as bytes.
typedef struct {
    int16_t head;      // The first field of its chain, or IR_UNCHAINED to leave its accesses alone.
    int16_t scalar;    // A ps_scalar: what the chain's stream holds.
    bool starts_blank; // Of a head: the chain starts as zero, and is never loaded.
    bool is_stored;    // Of one output at most: the chain's last value goes there.
} ir_link;

enum { IR_UNCHAINED = -1 };

// Where a merged kernel's parameter comes from. It lacks those that only pass a chain on.
typedef struct {
    int member, param;
} ir_origin;

// The members agree in `optimize` and `fast_math`, and have no groups.
// Several may be reductions if all of those are mapped folds; only the last may push. Or else
// every accumulator is in a chain, and then any folds of the same rows may use each other's
// results.
//
// The result points into the members, which must outlive it. *origins is in the context's arena.
const ir_kernel *ir_fuse(ps_context *context, const ir_kernel *const *members, int count,
                         const ir_link *links, const ir_origin **origins);
// As in "scale+step*3+total".
const char *ir_join_names(ps_arena *arena, const ir_kernel *const *members, int count);

#endif
