// What the addresses of accesses depend on, and when two are the same, in a simplified function.
#ifndef PS_COMPILER_PASSES_SUBSCRIPTS_ADDRESSES_H
#define PS_COMPILER_PASSES_SUBSCRIPTS_ADDRESSES_H

#include "compiler/ir/ir.h"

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

// Whether a load is from the element that a store writes, if that store is in range.
bool ir_is_same_element(const ir_inst *load, const ir_inst *store);
// Whether two accesses to one memory cannot meet, as those to a vector's components cannot.
bool ir_are_apart(const ir_inst *a, const ir_inst *b);

// Sets each scatter's `gives_domain` and `own_axes`.
void ir_describe_scatters(ps_arena *arena, const ir_kernel *kernel, const ir_function *function,
                          ps_param *params);

#endif
