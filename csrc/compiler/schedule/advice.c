// Answers from the limits that the choice of a strategy uses.
#include "compiler/schedule/advice.h"

#include "compiler/schedule/scheduler.h"

enum { MAX_ARRAY_BYTES = 4096 }; // Of local arrays, and again of constant tables.

bool ps_is_small_enough_to_merge(const ps_outline *merged) {
    return merged->instructions <= PS_MAX_TILE_INSTRUCTIONS &&
           merged->private_bytes <= MAX_ARRAY_BYTES && merged->table_bytes <= MAX_ARRAY_BYTES;
}

int ps_estimate_build_time(int code) {
    enum { CODE_OF_ANY_PROGRAM = 400 };
    return CODE_OF_ANY_PROGRAM + code;
}

bool ps_can_fold_at_once(int accumulators) {
    return accumulators <= PS_MAX_TEAM_ACCUMULATOR_BYTES / (int)sizeof(float);
}

// Half of the limit leaves room for what specialisation adds.
bool ps_may_run_without_simd(const ps_outline *kernel, ps_target target) {
    bool is_large = kernel->has_loops || kernel->instructions > PS_MAX_SHUFFLED_INSTRUCTIONS / 2 ||
                    !ps_can_fold_at_once(kernel->accumulators);
    return target.schedule == PS_SCHEDULE_CPU &&
           (kernel->scans_lines || kernel->awaits_atomics || (kernel->keeps_order && is_large));
}

bool ps_folds_rows_whole(int64_t rows, int64_t length, ps_target target) {
    enum { SHORT_ROW = 8192, LONGEST_ROW = 1 << 18, MANY_CPU_ROWS = 128, MANY_GPU_ROWS = 512 };
    bool are_many = rows >= (target.schedule == PS_SCHEDULE_CPU ? MANY_CPU_ROWS : MANY_GPU_ROWS);
    return length <= (are_many ? LONGEST_ROW : SHORT_ROW);
}

typedef struct {
    double launch_time;
    double cache_bytes;                             // A launch that moves no more finds them there.
    double memory_rate, cache_rate, operation_rate; // For each nanosecond.
} machine;

// The slower of traffic and arithmetic sets the time, but never quite hides the other.
double ps_estimate_time(ps_work work, ps_target target) {
    static const machine gpu = {3000, 24e6, 2600, 4500, 55000}, cpu = {1500, 40e6, 150, 1200, 1500};
    const machine *typical = target.schedule == PS_SCHEDULE_GPU ? &gpu : &cpu;
    double moving = work.bytes / (work.bytes <= typical->cache_bytes ? typical->cache_rate
                                                                     : typical->memory_rate);
    double computing = work.operations / typical->operation_rate;
    return typical->launch_time +
           (moving > computing ? moving + computing / 4 : computing + moving / 4);
}
