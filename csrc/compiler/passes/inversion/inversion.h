// Turns additions to a scatter into a map over that scatter, its *inverse*, in which each element
// gathers what the instances would have added to it. That needs no atomics, and repeats its bits.
//
// It is possible where each subscript is the same for all instances, or follows one position or one
// loop's counter at a fixed distance, which may change near the ends. So the adjoint of a stencil
// is a stencil, and that of a loop over an array is a loop over the domain.
#ifndef PS_COMPILER_PASSES_INVERSION_INVERSION_H
#define PS_COMPILER_PASSES_INVERSION_INVERSION_H

#include "compiler/ir/draft.h"

enum { IR_LONGEST_AXIS = 1 << 29 }; // So that a coordinate plus a shift is an int.

// A launch of a finished kernel over a box, with no resized input. No axis of the box or of an
// argument is empty, or as long as IR_LONGEST_AXIS.
typedef struct {
    const ir_kernel *kernel;
    int target; // The scatter's parameter.
    int rank;
    int64_t shape[PS_MAX_RANK], begin[PS_MAX_RANK], end[PS_MAX_RANK];
    const int *leading_ranks; // By parameter: the axes of an input before those of its element.
    // As in ir_interval_finder. An EXTENT on a negative axis is one of an input's leading axes.
    bool (*read)(void *state, const ir_inst *source, int64_t *value);
    void *state;
} ir_scatter_launch;

// What a new kernel takes for one parameter. Those after the launch's own are *saved* streams,
// which the rest stores and the inverse reads.
typedef struct {
    int param; // Or IR_NUMBER.
    int64_t number;
} ir_argument;

enum { IR_NUMBER = -1 };

// Sizes are among its arguments, so launches of other sizes most often give an equal kernel.
typedef struct {
    const ir_kernel *kernel;
    const ir_argument *arguments;
} ir_new_call;

typedef struct {
    ir_new_call rest; // All else that the kernel does. It runs first, over the same domain.
    // The target is its one `<>` output. Where there is no inverse, but no two instances share an
    // element, its kernel is NULL, and the rest makes the updates without atomics.
    ir_new_call inverse;
    int saved_count;
    // A small target would leave the device idle, so each element's sum is split into *shares*. The
    // output then starts as zero, and has more axes: `blocks` before all others, and unless it is
    // 0, `lanes` after the target's first `rank`.
    int block_rank, rank;
    int64_t blocks[PS_MAX_RANK], lanes;
} ir_inversion;

// False if that is not possible, or would be slower.
bool ir_invert(ps_context *context, const ir_scatter_launch *launch, ir_inversion *result);

#endif
