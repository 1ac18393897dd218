// The intermediate representation: what happens to one element, in scalar operations.
//
// Values are assigned once and never leave the block that defines them; what must, goes through a
// variable. Control flow is structured. Brook's conversions, clamps and guards are spelt out as
// operations, so every pure operation and every load is safe to run even where it is not needed.
#ifndef PS_COMPILER_IR_IR_H
#define PS_COMPILER_IR_IR_H

#include "compiler/front/front.h"
#include "compiler/types/signature.h"

enum {
    IR_PURE = 1,     // Has no effect, and depends on its operands alone.
    IR_COMMUTES = 2, //
    IR_SOURCE = 4    // Has no operands: its value comes from the launch or the frame.
};

// Types are bool, the integers, float and double. Integers wrap, and only those of 32 and 64 bits
// take part in arithmetic. [n] is args[n]; other names are members of ir_inst or its `detail`.
#define IR_OPS(X)                                                                                  \
    X(CONST, IR_PURE) /* `integer` or `real`; belongs to no block */                               \
    X(ADD, IR_PURE | IR_COMMUTES)                                                                  \
    X(SUB, IR_PURE)                                                                                \
    X(MUL, IR_PURE | IR_COMMUTES)                                                                  \
    X(DIV, IR_PURE) /* for integers, lowering has made the divisor safe */                         \
    X(REM, IR_PURE) /* integers only; likewise */                                                  \
    X(NEG, IR_PURE)                                                                                \
    X(FMA, IR_PURE)                                                                                \
    X(MIN, IR_PURE) /* any integer too; skips a NaN, and puts -0 below +0 */                       \
    X(MAX, IR_PURE)                                                                                \
    X(AND, IR_PURE | IR_COMMUTES) /* these four take bools too */                                  \
    X(OR, IR_PURE | IR_COMMUTES)                                                                   \
    X(XOR, IR_PURE | IR_COMMUTES)                                                                  \
    X(NOT, IR_PURE)                                                                                \
    X(SHL, IR_PURE) /* the count is taken modulo the width */                                      \
    X(SHR, IR_PURE)                                                                                \
    X(EQ, IR_PURE | IR_COMMUTES)                                                                   \
    X(NE, IR_PURE | IR_COMMUTES)                                                                   \
    X(LT, IR_PURE)                                                                                 \
    X(LE, IR_PURE)                                                                                 \
    X(SELECT, IR_PURE)  /* [0] ? [1] : [2] */                                                      \
    X(CONVERT, IR_PURE) /* never to bool; from float to integer only when in range */              \
    X(BITCAST, IR_PURE)                                                                            \
    X(MATH, IR_PURE)      /* `kind` is an ir_math */                                               \
    X(FROM_HALF, IR_PURE) /* a ushort's bits to float */                                           \
    X(TO_HALF, IR_PURE)                                                                            \
    /* Floats that become integers. ir_resolve_shadows replaces these three. */                    \
    X(TO_INTEGER, IR_PURE) /* truncates and saturates */                                           \
    X(SUBSCRIPT, IR_PURE)  /* long floor([0] + 0.25), for `axis` of `memory` */                    \
    X(IS_WHOLE, IR_PURE)                                                                           \
    /* What a launch decides. Specialisation replaces these; all but CONSTANT are long. */         \
    X(POSITION, IR_PURE | IR_SOURCE) /* on `axis`; negative from the end, where absent is 0 */     \
    X(FLAT_POSITION, IR_PURE | IR_SOURCE)  /* in the enclosing shape */                            \
    X(ORDINAL, IR_PURE | IR_SOURCE)        /* instances of the domain before this one */           \
    X(INPUT_POSITION, IR_PURE | IR_SOURCE) /* in parameter `index`, on negative `axis` */          \
    X(EXTENT, IR_PURE | IR_SOURCE)         /* of `memory` on `axis` */                             \
    X(CONSTANT, IR_PURE | IR_SOURCE)       /* scalar `index` of `memory`, as stored */             \
    X(OFFSET, IR_PURE) /* in `memory`, of a subscript per axis; with `kind`, at this position */   \
    /* What a frame supplies and collects. */                                                      \
    X(COORD, IR_PURE | IR_SOURCE)       /* on loop `axis`; a multiple of 2^`index` */              \
    X(FIRST_COORD, IR_PURE | IR_SOURCE) /* the first SIMD lane's */                                \
    X(IS_ACTIVE, IR_PURE | IR_SOURCE)   /* this SIMD lane is not past the end of its row */        \
    X(ALL_ACTIVE, IR_PURE | IR_SOURCE)                                                             \
    X(GROUP_MEMBER, IR_PURE | IR_SOURCE) /* int: the place of this instance in its group */        \
    X(SLOT, IR_PURE | IR_SOURCE)         /* a launch argument: `kind`, `index`, `axis` */          \
    X(OPERAND, IR_PURE | IR_SOURCE)      /* scalar `index` of accumulator tuple `kind` */          \
    X(RESULT, 0)                         /* scalar `index` of tile lane `axis` is [0] */           \
    /* Memory. A LOAD or STORE may end in two more operands; see ir_find_runs. */                  \
    X(ARRAY, 0)  /* declares the private `memory`, zeroed */                                       \
    X(LOAD, 0)   /* `memory`[[0]]; pure where the memory is stable */                              \
    X(STORE, 0)  /* `memory`[[0]] = [1] */                                                         \
    X(ATOMIC, 0) /* `kind` is an ir_atomic on `memory`[[0]] with [1]; gives the old value */       \
    X(FAULT, 0)  /* if [0], reports site `index` with the subscript [1] and the extent [2] */      \
    X(READ, 0)   /* site `index` clamps [1] to [0] for the extent [2]; see indices.c */            \
    X(PUSH, 0)   /* emits its operands, as stored, to parameter `index` */                         \
    X(BARRIER, 0)                                                                                  \
    X(VAR, 0) /* starts at zero. `link` is the construct whose paths it merges, if any */          \
    X(GET, 0) /* of the VAR `link` */                                                              \
    X(SET, 0)                                                                                      \
    X(IF, 0)    /* on [0]: `body`, `otherwise` */                                                  \
    X(BLOCK, 0) /* `body` */                                                                       \
    X(LOOP, 0)  /* repeats `body` until an EXIT */                                                 \
    X(EXIT, 0)  /* goes to the end of the enclosing BLOCK `link`; last in its block */

typedef enum {
#define X(name, flags) IR_##name,
    IR_OPS(X)
#undef X
} ir_op;

// id, OpenCL's name, whether it is a single instruction on most hardware
#define IR_MATHS(X)                                                                                \
    X(ACOS, "acos", false)                                                                         \
    X(ASIN, "asin", false)                                                                         \
    X(ATAN, "atan", false)                                                                         \
    X(ATAN2, "atan2", false)                                                                       \
    X(CBRT, "cbrt", false)                                                                         \
    X(CEIL, "ceil", true)                                                                          \
    X(CLZ, "clz", true)                                                                            \
    X(COS, "cos", false)                                                                           \
    X(COSH, "cosh", false)                                                                         \
    X(ERF, "erf", false)                                                                           \
    X(ERFC, "erfc", false)                                                                         \
    X(EXP, "exp", false)                                                                           \
    X(EXP2, "exp2", false)                                                                         \
    X(EXPM1, "expm1", false)                                                                       \
    X(FABS, "fabs", true)                                                                          \
    X(FLOOR, "floor", true)                                                                        \
    X(FMOD, "fmod", false)                                                                         \
    X(HYPOT, "hypot", false)                                                                       \
    X(LOG, "log", false)                                                                           \
    X(LOG10, "log10", false)                                                                       \
    X(LOG1P, "log1p", false)                                                                       \
    X(LOG2, "log2", false)                                                                         \
    X(MUL_HI, "mul_hi", true)                                                                      \
    X(POPCOUNT, "popcount", true)                                                                  \
    X(POW, "pow", false)                                                                           \
    X(RINT, "rint", true)                                                                          \
    X(RSQRT, "rsqrt", false)                                                                       \
    X(SIN, "sin", false)                                                                           \
    X(SINH, "sinh", false)                                                                         \
    X(SQRT, "sqrt", false)                                                                         \
    X(TAN, "tan", false)                                                                           \
    X(TANH, "tanh", false)                                                                         \
    X(TRUNC, "trunc", true)

typedef enum {
#define X(id, name, is_cheap) IR_MATH_##id,
    IR_MATHS(X)
#undef X
        IR_MATH_COUNT
} ir_math;

typedef enum {
    IR_ATOMIC_ADD,
    IR_ATOMIC_MIN,
    IR_ATOMIC_MAX,
    IR_ATOMIC_AND,
    IR_ATOMIC_OR,
    IR_ATOMIC_XOR,
    IR_ATOMIC_EXCHANGE,
    IR_ATOMIC_CAS, // Stores [2] if the old value has the bits of [1].
    IR_ATOMIC_COUNT
} ir_atomic;

typedef union {
    int64_t integer; // Extended to 64 bits as its type says.
    double real;     // Rounded to its type.
    struct {
        int16_t kind, axis;
        int32_t index;
    };
} ir_detail;

// The `kind` of a position or an EXTENT that the source converts to an int.
enum { IR_AS_INT = 1 };

// In a set of axes, the flat position.
enum { IR_FLAT = 1 << 2 * PS_MAX_RANK };

typedef enum { IR_FIELD, IR_PRIVATE, IR_SHARED, IR_TABLE } ir_space;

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
    int64_t byte_offset;                  // SHARED: in the group's memory.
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

bool ir_is_inside(const ir_inst *inst, ir_op construct);
int ir_count(const ir_function *function, ir_op op);
void ir_unlink(ir_inst *inst);
// Before `next`, or at the end if that is NULL.
void ir_insert(ir_block *block, ir_inst *next, ir_inst *inst);

#endif
