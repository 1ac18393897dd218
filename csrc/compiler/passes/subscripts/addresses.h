// What the addresses of accesses depend on, and when two are the same, in a function that is
// simplified and not yet expanded.
#ifndef PS_COMPILER_PASSES_SUBSCRIPTS_ADDRESSES_H
#define PS_COMPILER_PASSES_SUBSCRIPTS_ADDRESSES_H

#include "compiler/ir/draft.h"

// A value's dependences are the ps_axes of the positions that it is computed from, and these.
enum {
    IR_ON_POSITIONS = (1 << 2 * PS_MAX_RANK) - 1,
    IR_ON_DATA = 1 << 2 * PS_MAX_RANK, // What is loaded, from a place that is not the same for all.
    IR_ON_VARIABLE = IR_ON_DATA << 1,  // So it may change while an instance runs.
    IR_ON_PATH = IR_ON_DATA << 2,      // A variable that may differ between instances.
    IR_ON_FOLD = IR_ON_DATA << 3       // A position that has been divided or masked.
};

// A `<>` argument's element. Parameters share these bits, which only makes a race harder to prove.
static inline unsigned ir_on_stream(int param) {
    enum { STREAM_BITS = 11 };
    return (unsigned)IR_ON_FOLD << (1 + param % STREAM_BITS);
}

// By id. A construct has IR_ON_PATH if instances may leave it by different paths.
const unsigned *ir_find_dependences(ps_arena *arena, const ir_function *function);

// Those of all its subscripts.
unsigned ir_address_dependences(const unsigned *dependences, const ir_inst *access);

// Whether a GATHER is from the element that another access has, if that one is in range.
bool ir_is_same_element(const ir_inst *gather, const ir_inst *access);
// Whether two accesses to one memory cannot meet, as those to a vector's components cannot.
bool ir_are_apart(const ir_inst *a, const ir_inst *b);

// Sets each scatter's `gives_domain` and `own_axes`.
void ir_describe_scatters(ir_draft *draft, const ir_function *function);

// reach.c. Before its clamp, a subscript is `scale` times the position on `axis`, plus a number in
// this range. It holds while the product is below IR_NARROW_WINDOW_LIMIT.
typedef struct {
    bool is_known;
    int axis, scale;
    int64_t lowest, highest;
} ir_tap;

// Of one subscript of a GATHER or, in a finished kernel without windows, of a gather's OFFSET.
ir_tap ir_find_tap(const ir_inst *access, int axis, int domain_rank);

// Each tap on an axis of a gather is on the same axis of the domain, is not scaled, and is in this
// range, which includes 0.
typedef struct {
    bool is_known;
    int64_t lowest, highest;
} ir_reach;

// Takes a finished kernel. The result holds while positions are below IR_NARROW_WINDOW_LIMIT.
ir_reach ir_find_reach(const ir_kernel *kernel, int param, int axis, int domain_rank);

#endif
