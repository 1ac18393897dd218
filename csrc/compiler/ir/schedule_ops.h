// The operations that schedules supply and use. ops.h explains the columns.
#ifndef PS_COMPILER_IR_SCHEDULE_OPS_H
#define PS_COMPILER_IR_SCHEDULE_OPS_H

#define IR_SCHEDULE_OPS(X)                                                                         \
    X(COORD, 0, IR_PURE | IR_SOURCE)       /* on loop `axis`; a multiple of 2^`index` */           \
    X(FIRST_COORD, 0, IR_PURE | IR_SOURCE) /* the first SIMD lane's */                             \
    X(IS_ACTIVE, 0, IR_PURE | IR_SOURCE | IR_VARIES) /* the SIMD lane is within its row */         \
    X(ALL_ACTIVE, 0, IR_PURE | IR_SOURCE)                                                          \
    X(GROUP_MEMBER, 0, IR_PURE | IR_SOURCE | IR_VARIES) /* int: its place in its group */          \
    X(SLOT, 0, IR_PURE | IR_SOURCE) /* a launch argument: `kind`, `index`, `axis` */

#endif
