// A kernel that joins folds with the maps that use their results goes along each row several times.
//
// Its element reads the folds' totals as OPERANDs. Each sweep is a slice of that element, so it
// works out again whatever it needs of an earlier one, from a row that is by then in the cache.
#ifndef PS_COMPILER_SCHEDULE_SWEEPS_H
#define PS_COMPILER_SCHEDULE_SWEEPS_H

#include "compiler/schedule/scheduler.h"

// Each part is scheduled as a kernel of its own, which has some of the accumulators or none.
typedef struct {
    ps_scheduler *steps;
    // It gives what is the same along the row, as RESULTs that become these OPERANDs of the steps.
    ps_scheduler *start; // NULL if there are none.
    PS_LIST(int) operands;
} ps_sweep;

typedef struct {
    PS_LIST(ps_sweep) folds; // In the order of their accumulators.
    ps_sweep map;            // Stores and faults along the row. It has no steps if there are none.
    ps_scheduler *row;       // Stores what there is one of for each row, or is NULL.
} ps_sweeps;

// They start with the scheduler's strategy. With `saves`, the results of slow functions pass from
// sweep to sweep in local memory, which it allots.
ps_sweeps ps_find_sweeps(const ps_scheduler *whole, bool saves);
// fold_strategy.c. Gives each what differs from that.
void ps_choose_sweep_strategies(const ps_sweeps *sweeps);

#endif
