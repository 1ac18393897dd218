// Decides what the passes over loops do for each kind of device.
#include "compiler/passes/loops/loops.h"
#include "compiler/passes/work.h"
#include "compiler/schedule/scheduler.h"

enum {
    MAX_TUNED_IDS = 6000,      // Beyond this a second copy of a loop is too slow to build.
    MAX_TUNED_CODE = 6000,     // The same for scalars, whose library functions a driver inlines.
    WRITTEN_OUT_BUDGET = 1500, // Operations that writing loops out may add.
    GROUP_BUDGET = 8000,       // A group's instances often keep a share of a tile in registers.
    CPU_BUDGET = 1000,         // Each operation there is a vector's, and slower to build.
    MAX_UNROLLED_SIZE = 400,
    MAX_ROW_WALK_SIZE = 1200, // Of a loop along an instance's own row.
    JAMMED_SCALARS = 4,
    USUAL_ROUNDS = 4,
    DEEP_ROUNDS = 32 // Where few instances cannot fill each other's waits.
};

static bool is_worth_tuning(const ps_scheduler *self, const ir_function *function) {
    return self->kernel->optimize && self->key->job != PS_JOB_GENERAL &&
           function->id_count <= MAX_TUNED_IDS && ir_has_loops(function);
}

const ir_function *ps_unroll_short_loops(const ps_scheduler *self, const ir_function *function) {
    if (self->key->target.schedule == PS_SCHEDULE_PLAIN || !is_worth_tuning(self, function))
        return function;
    bool has_groups = self->kernel->signature.group_size > 1;
    if (self->key->target.schedule == PS_SCHEDULE_CPU)
        return ir_split_arrays(self->arena, ir_unroll_fully(self->arena, function, CPU_BUDGET));
    return ir_unroll_fully(self->arena, function, has_groups ? GROUP_BUDGET : WRITTEN_OUT_BUDGET);
}

static bool is_clamp_of(const ir_inst *value, const ir_inst *counter, int depth) {
    bool is_clamp = value->op == IR_MIN || value->op == IR_MAX;
    return is_clamp ? (ps_unit_terms(value, counter) & PS_COUNTER_TERM) != 0
                    : depth && value->op >= IR_ADD && value->op <= IR_MUL &&
                          (is_clamp_of(value->args[0], counter, depth - 1) ||
                           is_clamp_of(value->args[1], counter, depth - 1));
}

typedef struct {
    const bool *is_varying;
    int lanes; // 1 unless SIMD.
    bool has_few_instances;
} unroll_setting;

static bool has_atomics(const ir_inst *loop) {
    IR_FOR_EACH_WITHIN (inst, loop)
        if (inst->op == IR_ATOMIC)
            return true;
    return false;
}

// Where each instance walks a row of its own, a round should take whole lines of the cache.
static int rounds_for(const void *state, const ir_inst *loop) {
    const unroll_setting *setting = state;
    int size = 1, row_bytes = 0, shared_bytes = 0; // The first operation steps the counter.
    bool has_loads = false;
    for (const ir_inst *inst = ir_counter(loop)->next; inst; inst = inst->next) {
        size += ir_is_construct(inst) ? MAX_UNROLLED_SIZE / USUAL_ROUNDS / 2
                                      : inst->op != IR_GET && inst->op != IR_SET;
        if (inst->op != IR_LOAD &&
            (inst->op != IR_STORE || setting->lanes == 1 || inst->memory->space != IR_FIELD))
            continue;
        has_loads = true;
        const ir_inst *offset = inst->args[0];
        if (is_clamp_of(offset, ir_counter(loop), 4))
            return 1;
        if (inst->memory->space != IR_FIELD || (!inst->memory->is_stable && setting->lanes == 1) ||
            ps_unit_terms(offset, ir_counter(loop)) != PS_COUNTER_TERM)
            continue;
        if (setting->is_varying[offset->id])
            row_bytes = ps_scalar_bytes(inst->memory->type);
        else
            shared_bytes += ps_scalar_bytes(inst->memory->type);
    }
    int rounds =
        shared_bytes >= PS_WIDE_ACCESS_BYTES ? PS_LINE_BYTES / PS_WIDE_ACCESS_BYTES : USUAL_ROUNDS;
    // An inner loop is often short, and would then run only as the rounds that are left over.
    if (setting->has_few_instances && !ir_is_in_loop(loop))
        rounds = DEEP_ROUNDS;
    rounds = row_bytes ? PS_LINE_BYTES / row_bytes : rounds;
    // Lanes make atomic updates one by one, so copies of those would only be slow to build. And
    // runs rely on a uniform counter, which the rounds left over from an uneven loop would lack.
    if (setting->lanes > 1) {
        bool suits = row_bytes && !has_atomics(loop) && !setting->is_varying[loop->id];
        rounds = suits ? setting->lanes : 1;
    }
    if (!has_loads)
        return 1;
    int most = row_bytes ? MAX_ROW_WALK_SIZE : MAX_UNROLLED_SIZE << setting->has_few_instances;
    int code = setting->lanes == 1 ? ir_count_code_within(loop) : 0;
    while (rounds > 1 && (rounds * size > most || rounds * code > MAX_TUNED_CODE))
        rounds /= 2;
    return rounds;
}

const ir_function *ps_tune_loops(const ps_scheduler *self, const ir_function *function,
                                 bool is_simd) {
    if (!is_worth_tuning(self, function) || (!is_simd && ir_count_code(function) > MAX_TUNED_CODE))
        return function;
    unsigned inner_axis = 1U << ps_inner_axis(self->key);
    function = ir_simplify(self->arena, function);
    if (is_simd)
        function = ir_share_overlapping_loops(self->arena, function, ps_inner_axis(self->key));
    function = ir_version_loops(
        self->arena, function,
        is_simd ? ir_find_divergence(self->arena, function, inner_axis).is_varying : NULL);
    function = ir_jam_loops(self->arena, function, JAMMED_SCALARS);
    if (!is_simd && self->key->target.schedule != PS_SCHEDULE_GPU)
        return function;
    unroll_setting setting = {
        ir_find_divergence(self->arena, function, is_simd ? inner_axis : ~0U).is_varying,
        is_simd ? self->strategy.width : 1, self->key->sizes.has_few_instances};
    function = ir_unroll_partly(self->arena, function, rounds_for, &setting);
    if (!is_simd)
        ir_load_early(self->arena, function);
    return function;
}
