// The operations that schedules add to the IR. The columns are those of ops.h.
#ifndef PS_COMPILER_IR_SCHEDULE_OPS_H
#define PS_COMPILER_IR_SCHEDULE_OPS_H

#define IR_SCHEDULE_OPS(X)                                                                         \
    /* In a specialised function. Inlining it into an entry point replaces the first five. */      \
    X(COORD, 0, IR_PURE | IR_SOURCE)       /* on loop `axis`; a multiple of 2^`index` */           \
    X(FIRST_COORD, 0, IR_PURE | IR_SOURCE) /* that of the first of the instances side by side */   \
    X(IS_ACTIVE, 0, IR_VARYING_SOURCE)     /* this SIMD lane is not past the end of its row */     \
    X(ALL_ACTIVE, 0, IR_PURE | IR_SOURCE)                                                          \
    X(STRETCH, 0, IR_PURE | IR_SOURCE) /* number `kind` of the stretch that a CPU's tile is in */  \
    X(SLOT, 0, IR_PURE | IR_SOURCE)    /* a launch argument: `kind`, `index`, `axis` */            \
    /* The counters and limits of the two parallel loops round every entry point. */               \
    X(GROUP_NUMBER, 0, IR_PURE | IR_SOURCE)                                                        \
    X(GROUP_COUNT, 0, IR_PURE | IR_SOURCE)                                                         \
    X(GROUP_MEMBER, 0, IR_VARYING_SOURCE) /* int */                                                \
    X(GROUP_SIZE, 0, IR_PURE | IR_SOURCE) /* int */                                                \
    /* Inlined functions. */                                                                       \
    X(INSTANCES, 1, IR_VOID) /* holds one in `body`; of its `lanes`, the first [0] are active */   \
    X(BIND, 1, IR_PURE | IR_SOURCE) /* [0] in place of the source op `kind`, with its range */     \
    /* Vectors. Any other operation that has `lanes` repeats its scalar operands. */               \
    X(LANE_NUMBERS, 0, IR_VARYING_SOURCE)                                                          \
    X(BROADCAST, 1, IR_PURE)                                                                       \
    X(LANE, 1, IR_PURE | IR_UNIFORM)      /* the first of [0] */                                   \
    X(ALL_LANES, 1, IR_PURE | IR_UNIFORM) /* whether [0] holds in every lane */                    \
    X(LANES_MAX, 1, IR_UNIFORM)           /* of the int or uint [0], over the lanes that are on */ \
    /* Each run of 2 * `index` lanes takes the last lane of its first half. */                     \
    X(MIDDLES, 1, IR_PURE)                                                                         \
    X(UNZIP, 2, IR_PURE) /* the even lanes of [0] and then [1], or with `kind` the odd ones */     \
    /* The uint [0] of the work-item that is [1] further on in the warp. */                        \
    X(SHUFFLE_DOWN, 2, IR_EFFECT | IR_VARIES | IR_CONVERGENT)                                      \
    X(LIKELY, 1, IR_PURE)     /* the condition [0], which nearly always holds */                   \
    X(PLACE, 1, IR_STATEMENT) /* `memory` starts [0] bytes into its space */                       \
    X(FENCE, 0, IR_STATEMENT) /* waits for stores that bypass the cache */

// What `kind` says about the other operations, in an entry point.
enum {
    IR_CANNOT_WRAP = 1, // Arithmetic, a comparison or a SELECT: it is the schedule's own.
    IR_TILE = 1,        // INSTANCES: it interleaves several that are scalars.
    IR_NOT_ZEROED = 1,  // ARRAY: it is the schedule's own.
    IR_LOCAL_FENCE = 1, // BARRIER: it orders only shared memory.
    IR_MAY_BYPASS = 1   // STORE: it bypasses the cache if the launch says so.
};

// A stretch is part of a row. It has the coordinate of its START, the positions that a lane can
// REACH from there, and those that are DONE before the tile at hand.
enum { IR_STRETCH_START, IR_STRETCH_REACH, IR_STRETCH_DONE, IR_STRETCH_NUMBERS };
enum { IR_LONGEST_STRETCH = 1 << 16 };

// In place of the spacing of a LOAD's run: lane k has the offset (first + k) >> 1.
enum { IR_HALF_SPACING = -(1 << 16) };

// The `index` of a schedule's FOR, and the `axis` of a FOR or LOOP that the driver must not unroll.
enum { IR_SEQUENTIAL = 1, IR_NO_UNROLL = 1 };

#endif
