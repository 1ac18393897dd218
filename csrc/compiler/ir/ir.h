// The intermediate representation: what happens to one element, in scalar operations.
//
// Values are assigned once and never leave the block that defines them; what must, goes through a
// variable. Control flow is structured. Brook's conversions, clamps and guards are spelt out as
// operations, so every pure operation and every load is safe to run even where it is not needed.
#ifndef PS_COMPILER_IR_IR_H
#define PS_COMPILER_IR_IR_H

#include "compiler/front/front.h"
#include "compiler/ir/ops.h"
#include "compiler/types/signature.h"

typedef union {
    int64_t integer; // Extended to 64 bits as its type says.
    double real;     // Rounded to its type.
    struct {
        int16_t kind, axis;
        int32_t index;
    };
} ir_detail;

// In a set of axes, the flat position.
enum { IR_FLAT = 1 << 2 * PS_MAX_RANK };

typedef enum {
    IR_FIELD,
    IR_PRIVATE,
    IR_SHARED,
    IR_TABLE,
    IR_SCRATCH // Global memory that a launch has to itself.
} ir_space;

// An array of scalars. Passes share these objects and never change them.
typedef struct {
    ir_space space;
    ps_scalar type; // As stored: never bool or half.
    const char *name;
    int id; // Unique in its kernel.
    int rank;
    int64_t lengths[PS_MAX_ELEMENT_RANK]; // 0 where the argument decides.
    bool is_stable;                       // No load comes after a store.
    int field, param;                     // FIELD: its index in the signature, and its parameter's.
    int64_t byte_offset;                  // SHARED and SCRATCH: where it starts in that space.
    const ir_detail *values;              // TABLE
} ir_memory;

typedef struct ir_inst ir_inst;

typedef struct {
    ir_inst *first, *last;
    ir_inst *owner; // NULL for a function's body.
    bool is_closed; // While building: its values are out of scope.
} ir_block;

struct ir_inst {
    ir_op op;
    ps_scalar type;
    int id; // Dense in its function, for side tables.
    int arg_count;
    ir_inst **args;
    ir_detail detail;
    const ir_memory *memory;
    ir_inst *link;
    ir_block *body, *otherwise;

    ir_block *parent;
    ir_inst *previous, *next;
    const char *name; // The user's, if any.
    ps_location where;

    // What is known of an integer. A ulong counts as a long here, so `low` must be checked.
    int64_t low, high;
    int low_zero_bits;
    bool may_wrap;

    // Schedules set these two.
    uint8_t lanes;   // The SIMD lanes of a vector, or 0 for a scalar.
    bool is_varying; // It differs between the instances of a launch.

    ir_inst *same_bucket; // The builder's table of values.
};

typedef struct {
    ir_block *body;
    int id_count;
} ir_function;

typedef enum {
    IR_SITE_WRITE,
    IR_SITE_READ,
    IR_SITE_EMPTY, // A read of an array that has no elements.
    IR_SITE_FRACTION,
    IR_SITE_PUSH,
    IR_SITE_HALO,
    IR_SITE_ROUNDING,
    IR_SITE_FLATTENED,
    IR_SITE_ASSOCIATIVITY
} ir_site_kind;

// A place that can fault while the kernel runs.
typedef struct {
    ir_site_kind kind;
    ps_location where;
    const char *name;   // Of the array or the vout.
    int axis;           // -1 if there is only one.
    const char *kernel; // In a merged kernel, the name of the member that has it.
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

typedef struct ir_kernel {
    ps_kernel_signature signature;
    bool optimize, fast_math, checked;
    // What it was made from, so that a variation can be made from the same.
    const ps_unit *unit;
    const ps_function *function;
    const struct ir_windows *windows;
    const struct ir_fit *fit;
    const struct ir_kernel *merges; // Of a merger: the reduction whose results it folds.
    bool is_unrounded;
    // A map's whole body. For a reduction, it gives one element's RESULTs.
    const ir_function *element;

    // The rest of a reduction.
    const ir_accumulator *accumulators;
    int accumulator_count;
    const ir_function *combine; // Tuples 0 and 1 to RESULTs.
    const ir_function *seed;    // `initial=`, read as CONSTANTs of the accumulators, to RESULTs.
    const ir_function *finish;  // Stores tuple 0.
    const ir_function *compare; // Faults if tuples 0 and 1 differ; 2 to 4 give the scale.

    // A kernel with vouts runs as one of the scans if it has them, else as two maps; see pushes.c.
    const struct ir_kernel *narrow_scan, *wide_scan, *counting, *pushing;
    bool stages_pushes;
    bool finishes_by_pushing; // It is one of those scans.

    const ir_site *sites;
    const ir_race *races;
    int site_count, race_count, memory_count;
    // By field: the commutative atomic that is all the kernel does with it, or IR_ATOMIC_COUNT.
    const ir_atomic *sole_updates;
    int solely_updated_count;
    int64_t private_bytes, shared_bytes;
    unsigned leading_axes, trailing_axes; // Bit sets of the positions that it uses.
    // The positions that it takes as ints, and as floats that must be exact. Both may have IR_FLAT.
    ps_axes int_positions, float_positions;
    bool names_double;     // Its source has the type,
    bool widens_to_double; // or has arithmetic that is done in it where the device allows.
    bool uses_flat_position, uses_ordinal, uses_input_positions;
    const ir_memory *const *field_memories; // By field.
} ir_kernel;

bool ir_op_has(ir_op op, int flag);
bool ir_is_pure(const ir_inst *inst);
bool ir_is_cheap_math(ir_math math);
bool ir_is_construct(const ir_inst *inst);
// Scalars from `axis` on; 0 if the argument decides one of those lengths.
int64_t ir_memory_span(const ir_memory *memory, int axis);
ps_scalar ir_stored_type(ps_scalar declared);

// Every instruction in program order, each construct before what it holds.
ir_inst *ir_following(const ir_inst *inst);
#define IR_FOR_EACH(inst, function)                                                                \
    for (ir_inst * (inst) = (function)->body->first; (inst); (inst) = ir_following(inst))

// The construct that directly holds `inst`, or NULL.
static inline ir_inst *ir_enclosing(const ir_inst *inst) {
    return inst->parent->owner;
}

static inline bool ir_is_loop(const ir_inst *inst) {
    return inst->op == IR_LOOP || inst->op == IR_FOR;
}

static inline bool ir_is_access(const ir_inst *inst) {
    return inst->op == IR_LOAD || inst->op == IR_STORE || inst->op == IR_ATOMIC;
}

// It may report a fault, and has no other effect.
static inline bool ir_is_check(const ir_inst *inst) {
    return inst->op == IR_FAULT;
}

static inline bool ir_is_slow_math(const ir_inst *inst) {
    return inst->op == IR_MATH && !ir_is_cheap_math((ir_math)inst->detail.kind);
}

static inline bool ir_is_lost_exit(const ir_inst *inst) {
    return inst->op == IR_IF && inst->args[0]->op == IR_IS_LOST;
}

static inline bool ir_checks_read(const ir_kernel *kernel, const ir_inst *inst) {
    return inst->op == IR_FAULT && kernel->sites[inst->detail.index].kind == IR_SITE_READ;
}

static inline ir_inst *ir_counter(const ir_inst *loop) {
    return loop->body->first;
}

// False where the counter of a FOR is sure to fail its test before it overflows.
bool ir_counter_may_wrap(const ir_inst *loop);

bool ir_is_inside(const ir_inst *inst, ir_op construct);
bool ir_is_in_loop(const ir_inst *inst);
bool ir_lies_in(const ir_inst *inst, const ir_inst *construct); // Or is that construct.
bool ir_has_loops(const ir_function *function);
int ir_count_memories(const ir_function *function); // One more than the highest id.
int ir_count(const ir_function *function, ir_op op);
void ir_unlink(ir_inst *inst);
// Before `next`, or at the end if that is NULL.
void ir_insert(ir_block *block, ir_inst *next, ir_inst *inst);

#endif
