// The operations of the IR. Passes that treat all operations alike go by the flags in this table.
#ifndef PS_COMPILER_IR_OPS_H
#define PS_COMPILER_IR_OPS_H

#include "compiler/ir/schedule_ops.h"

// An operation with none of these keeps its place in the order, and is removed if it is unused.
enum {
    IR_PURE = 1,         // Has no effect, and depends on its operands alone.
    IR_COMMUTES = 2,     //
    IR_SOURCE = 4,       // Its value comes from outside, and whoever emits it states its range.
    IR_EFFECT = 8,       // Is never dead code.
    IR_VOID = 16,        // Gives no value.
    IR_VARIES = 32,      // Differs between instances, whatever its operands.
    IR_UNIFORM = 64,     // Is the same for all that run together, whatever its operands.
    IR_CONVERGENT = 128, // A whole group must reach the same copy of it.

    IR_STATEMENT = IR_EFFECT | IR_VOID,
    IR_VARYING_SOURCE = IR_PURE | IR_SOURCE | IR_VARIES
};

enum { IR_ANY_COUNT = -1 };

// name, number of operands, flags
//
// Types are bool, the integers, float and double. Integers wrap, and only those of 32 and 64 bits
// take part in arithmetic. [n] is args[n]; other names are members of ir_inst or its `detail`.
#define IR_OPS(X)                                                                                  \
    X(CONST, 0, IR_PURE) /* `integer` or `real`; belongs to no block */                            \
    X(ADD, 2, IR_PURE | IR_COMMUTES)                                                               \
    X(SUB, 2, IR_PURE)                                                                             \
    X(MUL, 2, IR_PURE | IR_COMMUTES)                                                               \
    X(DIV, 2, IR_PURE) /* for integers, lowering has made the divisor safe */                      \
    X(REM, 2, IR_PURE) /* integers only; likewise */                                               \
    X(NEG, 1, IR_PURE)                                                                             \
    X(FMA, 3, IR_PURE)                                                                             \
    X(MIN, 2, IR_PURE) /* any integer too; skips a NaN, and puts -0 below +0 */                    \
    X(MAX, 2, IR_PURE)                                                                             \
    X(AND, 2, IR_PURE | IR_COMMUTES) /* these four take bools too */                               \
    X(OR, 2, IR_PURE | IR_COMMUTES)                                                                \
    X(XOR, 2, IR_PURE | IR_COMMUTES)                                                               \
    X(NOT, 1, IR_PURE)                                                                             \
    X(SHL, 2, IR_PURE) /* the count is taken modulo the width */                                   \
    X(SHR, 2, IR_PURE)                                                                             \
    X(EQ, 2, IR_PURE | IR_COMMUTES)                                                                \
    X(NE, 2, IR_PURE | IR_COMMUTES)                                                                \
    X(LT, 2, IR_PURE)                                                                              \
    X(LE, 2, IR_PURE)                                                                              \
    X(SELECT, 3, IR_PURE)  /* [0] ? [1] : [2] */                                                   \
    X(CONVERT, 1, IR_PURE) /* never to bool; from float to integer only when in range */           \
    X(BITCAST, 1, IR_PURE)                                                                         \
    X(MATH, IR_ANY_COUNT, IR_PURE) /* `kind` is an ir_math */                                      \
    X(FROM_HALF, 1, IR_PURE)       /* a ushort's bits to float */                                  \
    X(TO_HALF, 1, IR_PURE)                                                                         \
    /* Floats that become integers. ir_resolve_shadows replaces these three. */                    \
    X(TO_INTEGER, 1, IR_PURE) /* truncates and saturates */                                        \
    X(SUBSCRIPT, 1, IR_PURE)  /* long floor([0] + 0.25), for `axis` of `memory` */                 \
    X(IS_WHOLE, 1, IR_PURE)                                                                        \
    /* Is [0], but changes as [1] does. Only a kernel that is being differentiated has it. */      \
    X(WITH_DERIVATIVE, 2, IR_PURE)                                                                 \
    /* Nor has any other these two. Each is [1], from row `kind` and column `axis` of a matrix, */ \
    /* and its adjoint may fault at site `index`; see adjoint/ties.c. The `kind` of a */           \
    /* WITH_TIES is instead the number of columns. */                                              \
    X(WITH_TIES, 2, IR_PURE)   /* bit k of the int [0] says that the values k and k + 1 tie */     \
    X(WITH_MARGIN, 2, IR_PURE) /* [0] is the least share of the cotangents that must not cancel */ \
    /* What a launch decides. Specialisation replaces these; all but CONSTANT are long. */         \
    X(POSITION, 0, IR_VARYING_SOURCE) /* on `axis`; negative from the end, where absent is 0 */    \
    X(FLAT_POSITION, 0, IR_VARYING_SOURCE)  /* in the enclosing shape */                           \
    X(ORDINAL, 0, IR_VARYING_SOURCE)        /* instances of the domain before this one */          \
    X(INPUT_POSITION, 0, IR_VARYING_SOURCE) /* in parameter `index`, on negative `axis` */         \
    X(EXTENT, 0, IR_PURE | IR_SOURCE)       /* of `memory` on `axis` */                            \
    X(CONSTANT, 0, IR_PURE | IR_SOURCE)     /* scalar `index` of `memory`, as stored */            \
    X(OFFSET, IR_ANY_COUNT, IR_PURE)        /* of subscripts in `memory`; see ir_is_here */        \
    /* What a reduction's functions take and give. */                                              \
    X(OPERAND, 0, IR_VARYING_SOURCE) /* scalar `index` of accumulator tuple `kind` */              \
    X(RESULT, 1, IR_STATEMENT)       /* scalar `index` of instance `axis` of a tile is [0] */      \
    /* Subscripts, until ir_expand_accesses. A check is pure but for the fault at its site */      \
    /* `index`. It is of the long [0] against the extent [1], for `axis` of a field's `memory`. */ \
    X(CLAMP, 3, IR_PURE)       /* for a read; if [2], [0] is an index, and a fault when outside */ \
    X(IN_RANGE, 2, IR_PURE)    /* for a write, which runs only if this holds */                    \
    X(GATHER, IR_ANY_COUNT, 0) /* as a LOAD at an OFFSET of its operands, which are in range */    \
    X(SCATTER, IR_ANY_COUNT, IR_STATEMENT) /* likewise a STORE, of one more operand */             \
    X(ATOMIC_SCATTER, IR_ANY_COUNT, IR_EFFECT | IR_VARIES) /* likewise an ATOMIC */                \
    X(IS_CONTENDED, 0, 0) /* for an IF: several instances may write one element of `memory` */     \
    /* Memory. A LOAD or STORE may end in two more operands; see ir_find_runs. */                  \
    X(ARRAY, 0, IR_VOID)                 /* declares the private `memory`, zeroed */               \
    X(LOAD, IR_ANY_COUNT, 0)             /* `memory`[[0]]; pure where the memory is stable */      \
    X(STORE, IR_ANY_COUNT, IR_STATEMENT) /* `memory`[[0]] = [1] */                                 \
    X(ATOMIC, IR_ANY_COUNT, IR_EFFECT | IR_VARIES) /* `kind` on `memory`[[0]] with [1]: the old */ \
    /* If [0], reports site `index`, subscript [1], extent [2] and perhaps the position [3]. */    \
    X(FAULT, IR_ANY_COUNT, IR_STATEMENT)                                                           \
    X(PRINT, IR_ANY_COUNT, IR_STATEMENT) /* logs its longs for site `index`; see locate.c */       \
    X(PUSH, IR_ANY_COUNT, IR_STATEMENT)  /* emits its operands, as stored, to parameter `index` */ \
    X(BARRIER, 0, IR_STATEMENT | IR_CONVERGENT)                                                    \
    /* Variables and control flow. */                                                              \
    X(VAR, 0, 0) /* starts at zero. `link` is the construct whose paths it merges, if any */       \
    X(GET, 0, 0) /* of the VAR `link` */                                                           \
    X(SET, 1, IR_VOID)                                                                             \
    X(IF, 1, IR_VOID)    /* on [0]: `body`, `otherwise` */                                         \
    X(BLOCK, 0, IR_VOID) /* `body` */                                                              \
    X(LOOP, 0, IR_VOID)  /* repeats `body` until an EXIT */                                        \
    X(FOR, 3, IR_VOID)   /* repeats `body` from [0] to the limit [1] by [2]; see IR_FOR_FALLS */   \
    X(COUNTER, 2, 0)     /* first in the FOR `link`, whose start and step it repeats */            \
    X(IS_LOST, 0, 0)     /* whether to give up the LOOP that holds it; see lost.c */               \
    X(EXIT, 0, IR_VOID)  /* goes to the end of the enclosing BLOCK `link`; last in its block */    \
    IR_SCHEDULE_OPS(X)

typedef enum {
#define X(name, operands, flags) IR_##name,
    IR_OPS(X)
#undef X
} ir_op;

// The `kind` of a FOR. With neither, it is `for (c = [0]; c < [1]; c += [2])`, where c wraps as a
// sum does. The limit has the counter's type, or is a long. A FOR whose `index` is not 0 belongs to
// a schedule, which gives `index` and `axis` their meaning.
enum { IR_FOR_FALLS = 1, IR_FOR_INCLUSIVE = 2 };

// The `kind` of an ARRAY that need not start as zero. Schedules have a 1 there.
enum { IR_WRITTEN_FIRST = 2 };

// The `index` of a check that reports nothing.
enum { IR_NO_SITE = -1 };

// The `axis` of a WITH_TIES from the values of a decomposition, and not from its vectors.
enum { IR_NO_COLUMN = -1 };

// The `kind` of a FAULT that the source asks for.
enum { IR_ASSERTION = 1 };

// The `kind` of an IS_LOST whose loop has no checks, because it repeats one that has.
enum { IR_CHECKED_EARLIER = 1 };

// The `kind` of a position or an EXTENT that the source converts to an int.
enum { IR_AS_INT = 1 };

// id, OpenCL's name, whether it is a single instruction on most hardware
#define IR_MATHS(X)                                                                                \
    X(ACOS, "acos", false)                                                                         \
    X(ACOSH, "acosh", false)                                                                       \
    X(ASIN, "asin", false)                                                                         \
    X(ASINH, "asinh", false)                                                                       \
    X(ATAN, "atan", false)                                                                         \
    X(ATAN2, "atan2", false)                                                                       \
    X(ATANH, "atanh", false)                                                                       \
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
    X(LGAMMA, "lgamma", false)                                                                     \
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
    X(TGAMMA, "tgamma", false)                                                                     \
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

#endif
