// How far the instances of one launch reach from their own positions.
//
// Unlike ir_find_reach, this knows the domain and the arguments. So it sees through any way of
// writing a border: clamps to a constant, mirrors, and subscripts that wrap round.
#ifndef PS_COMPILER_PASSES_SUBSCRIPTS_STENCIL_H
#define PS_COMPILER_PASSES_SUBSCRIPTS_STENCIL_H

#include "compiler/passes/subscripts/intervals.h"

enum { IR_FURTHEST_REACH = 16, IR_MAX_STENCIL_SOURCES = 24 };

// On its axis `own_axis`, an array's subscripts are the position plus a number in this range.
typedef struct {
    int own_axis; // IR_NO_AXIS if it has no such axis.
    int lowest, highest;
    bool wraps; // That holds only modulo the array's extent, within which the domain lies.
} ir_stencil_reach;

// An EXTENT or a CONSTANT, and what was read for it.
typedef struct {
    ir_inst source;
    bool is_known;
    int64_t value;
} ir_stencil_source;

typedef struct ir_stencil {
    // It holds for any launch that agrees in these.
    int rank, source_count;
    ir_box domain;
    ir_stencil_source sources[IR_MAX_STENCIL_SOURCES];

    double arithmetic; // The work of an instance, but for its accesses and their subscripts.
    bool has_interior;
    ir_box interior;   // Where the borders have no effect, and no subscript wraps round.
    uint8_t *outcomes; // By id: each operation's ir_outcome there.
    ir_stencil_reach reaches[][IR_MAX_BOX_RANK]; // By field, and then by axis of the domain.
} ir_stencil;

// Takes a finished map, and a finder whose first four members are set. The domain is not empty. The
// caller frees the result, which is NULL if memory runs out.
ir_stencil *ir_find_stencil(const ir_kernel *kernel, ir_interval_finder launch);

#endif
