// Interval arithmetic on a kernel's integers, for a box of positions and one launch's arguments.
#ifndef PS_COMPILER_PASSES_SUBSCRIPTS_INTERVALS_H
#define PS_COMPILER_PASSES_SUBSCRIPTS_INTERVALS_H

#include "compiler/ir/kernel.h"

enum { IR_MAX_BOX_RANK = 3, IR_NO_AXIS = -1 };

// Positions from `begin` up to `end`. Those of absent axes are zero.
typedef struct {
    int32_t begin[IR_MAX_BOX_RANK], end[IR_MAX_BOX_RANK];
} ir_box;

// The position on `axis`, unless that is IR_NO_AXIS, plus a number from `low` to `high`. With a
// `modulus`, the value is the remainder of that sum, which is not negative.
typedef struct {
    bool is_known;
    int axis;
    int64_t low, high, modulus;
} ir_interval;

typedef struct {
    int rank;
    ir_box box;
    // The value of an EXTENT or an integer CONSTANT. False if the host does not have it.
    bool (*read)(void *state, const ir_inst *source, int64_t *value);
    void *state;
    // By id. An interval holds if its stamp is `stamp`, so raise that for each new box.
    ir_interval *intervals;
    int *stamps, stamp;
    int depth;
} ir_interval_finder;

ir_interval ir_find_interval(ir_interval_finder *self, const ir_inst *value);

// What an operation comes down to throughout a box. [n] is its operand.
typedef enum {
    IR_UNDECIDED,
    IR_IS_FALSE,
    IR_IS_TRUE,
    IR_IS_FIRST,     // [0]
    IR_IS_SECOND,    // [1]
    IR_IS_DIFFERENCE // [0] - [1]
} ir_outcome;

ir_outcome ir_find_outcome(ir_interval_finder *self, const ir_inst *inst);

#endif
