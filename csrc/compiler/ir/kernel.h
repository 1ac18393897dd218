// A kernel in the IR: its functions, and what launches need to know of them.
#ifndef PS_COMPILER_IR_KERNEL_H
#define PS_COMPILER_IR_KERNEL_H

#include "compiler/ir/ir.h"

typedef struct {
    bool fast_math, checked, optimize;
} ps_options;

// In a set of axes, the flat position.
enum { IR_FLAT = 1 << 2 * PS_MAX_RANK };

typedef enum {
    IR_SITE_WRITE,
    IR_SITE_READ,
    IR_SITE_EMPTY, // A read of an array that has no elements.
    IR_SITE_FRACTION,
    IR_SITE_PUSH,
    IR_SITE_HALO,
    IR_SITE_ROUNDING,
    IR_SITE_FLATTENED,
    IR_SITE_ASSOCIATIVITY,
    IR_SITE_ASSERT,
    IR_SITE_TIE,
    IR_SITE_MARGIN,
    IR_SITE_PRINT
} ir_site_kind;

// The call of a helper that has been inlined.
typedef struct ir_call {
    const struct ir_call *outer;
    const char *helper;
    ps_location where;
} ir_call;

// A place that can fault or print while the kernel runs.
typedef struct {
    ir_site_kind kind;
    ps_location where;
    const char *name;    // Of the array or the vout; or a PRINT's format, as in ps_expr.
    int axis;            // -1 if there is only one.
    const char *kernel;  // In a merged kernel, the name of the member that has it.
    const ir_call *call; // The innermost that leads there, or NULL.
} ir_site;

// An update of a scatter's element that has no right result if several instances make it.
typedef struct {
    const char *message;
    int field;
    // Instances that agree on these make it to one element, or none of them does. See addresses.h.
    unsigned dependences;
    // If every instance makes it, the field's axes on which their subscripts may differ. Else 0.
    unsigned subscripted_axes;
} ir_race;

// One scalar of a reduction's accumulators.
typedef struct {
    ps_scalar type;
    const char *name;
    ir_op op; // Of a mapped fold, as are the rest. SELECT for a flag.
    ir_detail identity;
    bool is_truth; // Only its truth is used.
} ir_accumulator;

// Bit sets of a gather's or a scatter's own axes.
typedef struct {
    uint8_t axes;      // On these the argument is only part of the array that the kernel sees.
    uint8_t tied_axes; // Of those: a subscript must also stay near the position on the same axis.
    uint8_t safe_axes; // Of the others: the caller knows that no subscript misses the window.
} ir_window;

typedef struct {
    bool is_wide;            // Some whole array has IR_NARROW_WINDOW_LIMIT elements on an axis.
    const ir_window *params; // One for each parameter.
} ir_windows;

enum { IR_NARROW_WINDOW_LIMIT = 1 << 29 };

// What the kernel is told of each axis of a window.
enum { IR_WINDOW_CORNER, IR_WINDOW_WHOLE_EXTENT, IR_WINDOW_DEPTH, IR_WINDOW_NUMBERS };

enum {
    // It has no element to clamp to, so a read is a fault and touches no memory.
    IR_FIT_EMPTY = 1,
    // No two instances write one element, so its spelt-out updates need not be atomic.
    IR_FIT_UNCONTENDED = 2
};

// How a launch differs from the usual one, for which a kernel is first made.
typedef struct {
    bool lacks_double;     // The device does, so widened arithmetic is done in float.
    const uint8_t *params; // The flags above, for each parameter.
} ir_fit;

// What a function or a kernel is like; see passes/traits.h.
typedef struct {
    int instructions;
    int64_t table_bytes;
    bool can_fault, has_loops, has_slow_math;
    bool has_atomics;    // On a field.
    int atomics;         // Roughly how many of those an instance makes.
    bool may_be_product; // A counted loop has two loads, each with a position that the other lacks.
    bool awaits_atomics; // It uses an atomic's result in a loop, so it may wait for others.
    bool has_scatters, has_outputs, uses_positions; // Of a kernel only.
} ir_traits;

typedef struct ir_kernel ir_kernel;

// Makes one kernel from another. Neither is expanded.
typedef const ir_kernel *ir_derivation(ps_context *context, const ir_kernel *lowered,
                                       const void *recipe);

// What lowering takes. Only a variation that changes types needs to be lowered again.
typedef struct {
    const struct ps_function *function;
    int global_count;
    bool is_unrounded, lacks_double;
    bool is_unfolded; // Of a reduction: only the map in front of its fold.
    // The kernel is lowered with its derivatives marked, and then replaced by what this makes.
    ir_derivation *derive;
    const void *recipe;
} ir_source;

enum { IR_FUNCTION_COUNT = 5, IR_MAX_PRIVATE_BYTES = 256 * 1024 };

struct ir_kernel {
    ps_kernel_signature signature;
    bool optimize, fast_math, checked;
    bool prints; // Then it is not optimized or held, since both may repeat or drop an instance.

    union {
        struct {
            // A map's whole body. For a reduction, it gives one element's RESULTs.
            const ir_function *element;
            // The rest of a reduction.
            const ir_function *combine; // Tuples 0 and 1 to RESULTs.
            const ir_function *seed;    // `initial=`, as CONSTANTs of the accumulators, to RESULTs.
            const ir_function *finish;  // Stores tuple 0.
            const ir_function *compare; // Faults if tuples 0 and 1 differ; 2 to 4 give the scale.
        };
        const ir_function *functions[IR_FUNCTION_COUNT]; // NULL for those that it lacks.
    };

    // What instructions refer to by number.
    const ir_memory *const *field_memories;
    const ir_accumulator *accumulators;
    const ir_site *sites;
    int memory_count, accumulator_count, site_count;
    int64_t private_bytes, shared_bytes;
    bool fills_shared_memory; // So that need not start as zero.

    // What it was made from. A fused kernel has none of these.
    ir_source source;
    const ir_kernel *unexpanded; // The same kernel with its GATHERs and scatters,
    const ir_windows *windows;   // which have been expanded for these two. Each may be NULL.
    const ir_fit *fit;
    const ir_kernel *merges;   // Of a merger: the reduction whose results it folds.
    const struct ir_use *uses; // Of an adjoint: what each parameter is; see adjoint.h.

    // Of a fused kernel whose element takes their totals as OPERANDs. It has no `seed` or `finish`.
    const ir_kernel *const *joined_folds;
    int joined_fold_count;

    // A kernel with vouts runs as one of the scans if it has them, else as two maps; see pushes.c.
    const ir_kernel *narrow_scan, *wide_scan, *staging_scan, *counting, *pushing;
    bool stages_pushes;
    bool finishes_by_pushing; // It is one of those scans.

    ir_traits traits;

    // How it updates its scatters.
    const ir_race *races;
    // By field: the commutative atomic that is all the kernel does with it, or IR_ATOMIC_COUNT.
    const ir_atomic *sole_updates;
    int race_count, solely_updated_count;

    // The positions that it uses.
    unsigned leading_axes, trailing_axes; // Bit sets.
    // Those that it takes as ints, and as floats that must be exact. Both may have IR_FLAT.
    ps_axes int_positions, float_positions;
    bool uses_flat_position, uses_ordinal, uses_input_positions;
    bool only_reports_position; // It has its flat position for no other purpose.

    bool names_double;     // Its source has the type,
    bool widens_to_double; // or has arithmetic that is done in it where the device allows.
};

// The IR_FIT flags of a memory, which may be NULL.
static inline int ir_fit_of(const ir_kernel *kernel, const ir_memory *memory) {
    bool has_flags = kernel->fit && memory && memory->space == IR_FIELD;
    return has_flags ? kernel->fit->params[memory->param] : 0;
}

// Whether an instance's FAULTs all get a position when it is specialised. The members of a fused
// kernel may run in a domain other than their own, so there only assertions have one.
static inline bool ir_locates_faults(const ir_kernel *kernel) {
    return kernel->traits.can_fault && kernel->source.function;
}

// Whether its launches follow the flat position, for the source's own use or for its faults.
static inline bool ir_tracks_flat_position(const ir_kernel *kernel) {
    return kernel->uses_flat_position || ir_locates_faults(kernel);
}

// Whether it has memory that several instances may write.
static inline bool ir_has_common_memory(const ir_kernel *kernel) {
    for (int i = 0; i < kernel->signature.param_count; i++)
        if (kernel->signature.params[i].role == PS_ROLE_SCATTER)
            return true;
    return kernel->shared_bytes > 0;
}

#endif
