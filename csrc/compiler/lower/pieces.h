// Kernels derived for a launch that runs in pieces. Deriving one fails through the context.
#ifndef PS_COMPILER_LOWER_PIECES_H
#define PS_COMPILER_LOWER_PIECES_H

#include "compiler/ir/ir.h"

// Bit sets of a gather's or a scatter's own axes.
typedef struct {
    uint8_t axes;      // On these the argument is only part of the array that the kernel sees.
    uint8_t tied_axes; // Of those: a subscript must also stay near the position on the same axis.
    uint8_t safe_axes; // Of the others: the caller knows that no subscript misses the window.
} ir_window;

typedef struct ir_windows {
    bool is_wide;            // Some whole array has IR_NARROW_WINDOW_LIMIT elements on an axis.
    const ir_window *params; // One for each parameter.
} ir_windows;

enum { IR_NARROW_WINDOW_LIMIT = 1 << 29 };

// What the kernel is told of each axis of a window.
enum { IR_WINDOW_CORNER, IR_WINDOW_WHOLE_EXTENT, IR_WINDOW_DEPTH, IR_WINDOW_NUMBERS };

// The same kernel for arguments that are `windows`, to which it points. Extents and clamps are the
// whole array's, and a subscript that then misses the window is a fault, and stays inside it.
//
// It has one more parameter, a constant: the numbers above for each axis in turn, as ints, or as
// longs if `is_wide`.
const ir_kernel *ir_with_windows(ps_context *context, const ir_kernel *kernel,
                                 const ir_windows *windows);

// Before its clamp, each subscript of a gather is the instance's position on the same axis plus a
// number in this range, which includes 0.
typedef struct {
    bool is_known;
    int64_t lowest, highest;
} ir_reach;

// It holds while positions are below IR_NARROW_WINDOW_LIMIT.
ir_reach ir_find_reach(const ir_kernel *kernel, int param, int axis, int domain_rank);

// The same type, with floats for its halves and fixed-point numbers.
const ps_type *ir_unrounded_type(ps_arena *arena, const ps_type *type);
// The same reduction, with accumulators of such types. Its results can be folded further with no
// more rounding or clamping than the whole fold would have had.
const ir_kernel *ir_unrounded(ps_context *context, const ir_kernel *kernel);

// A reduction that folds such results into `kernel`'s. It has one more input for each accumulator.
// The kernel's own inputs become constants that take no argument.
const ir_kernel *ir_merger_of(ps_context *context, const ir_kernel *kernel);

#endif
