// What whoever merges kernels may ask of the scheduler before there is a launch.
#ifndef PS_COMPILER_SCHEDULE_ADVICE_H
#define PS_COMPILER_SCHEDULE_ADVICE_H

#include "compiler/types/target.h"

// A kernel, or the sum of several, as far as the choice of a schedule goes.
typedef struct {
    int instructions;
    int accumulators; // Scalars.
    int64_t private_bytes, table_bytes;
    bool has_loops, awaits_atomics;
    bool keeps_order; // It is a scan or an ordered fold.
    bool scans_lines; // It is a scan along one axis of several.
} ps_outline;

// Whether its body is small enough to be tuned as well as its parts would be.
bool ps_is_small_enough_to_merge(const ps_outline *merged);
// For a kernel of which ir_count_code gives this. It is good only for comparisons.
int ps_estimate_build_time(int code);
// Whether a fold of so many scalars still gets a tuned schedule.
bool ps_can_fold_at_once(int accumulators);
// Whether a target that has SIMD lanes may run it one instance at a time. Scalar functions round
// differently from vector ones, so merging another kernel into it could change that one's results.
bool ps_may_run_without_simd(const ps_outline *kernel, ps_target target);

// Whether a fold takes each row in one piece, as it must to be joined with a map of its results.
// Few long rows would leave most of a device idle.
bool ps_folds_rows_whole(int64_t rows, int64_t length, ps_target target);

// All that one launch does.
typedef struct {
    double bytes;      // That it loads or stores, each counted once.
    double operations; // As ir_count_work weighs them.
} ps_work;

// In nanoseconds, on a typical device of the target's kind. It is good only for comparisons.
double ps_estimate_time(ps_work work, ps_target target);

#endif
