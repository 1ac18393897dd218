// The table of passes, and the loop that runs them.
//
// Plain code, which is made without `optimize`, stays as it was written. A pass that needs
// simplified code works on a copy then, and keeps that only if it has something to change.
#include "compiler/passes/pipeline.h"

#include <string.h>

#include "compiler/ir/print.h"
#include "compiler/ir/verify.h"
#include "compiler/passes/loops/loops.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/subscripts/addresses.h"
#include "compiler/passes/subscripts/expand.h"
#include "compiler/passes/subscripts/indices.h"
#include "compiler/passes/subscripts/updates.h"

const ir_function *ir_optimized(const ir_draft *draft, const ir_function *function) {
    ps_arena *arena = draft->arena;
    return ir_simplified(arena, ir_count_loops(arena, ir_simplified(arena, function)));
}

static const ir_function *simplify(ir_draft *draft, const ir_function *function) {
    return draft->kernel->optimize ? ir_simplify(draft->arena, function) : function;
}

static const ir_function *count_loops(ir_draft *draft, const ir_function *function) {
    return draft->kernel->optimize ? ir_count_loops(draft->arena, function) : function;
}

static const ir_function *optimize(ir_draft *draft, const ir_function *function) {
    return draft->kernel->optimize ? ir_optimized(draft, function) : function;
}

static void make_updates_atomic(ir_draft *draft) {
    ir_kernel *kernel = draft->kernel;
    if (!ir_has_common_memory(kernel))
        return;
    const ir_function *before = ir_optimized(draft, kernel->element);
    const ir_function *after = ir_make_updates_atomic(draft, before);
    ir_describe_scatters(draft, after);
    if (after != before || kernel->optimize)
        kernel->element = after;
}

static void check_barriers(ir_draft *draft) {
    if (!draft->kernel->signature.group_size)
        return;
    const ir_inst *barrier =
        ir_find_divergent_barrier(draft->arena, ir_optimized(draft, draft->kernel->element));
    if (barrier)
        ps_fail(draft->context, barrier->where,
                "syncGroup() must be reached by the whole group, but here that depends on a "
                "condition that can differ within it");
}

static const ir_function *end_lost_loops(ir_draft *draft, const ir_function *function) {
    if (!ir_contains(function, IR_IS_LOST))
        return function;
    return ir_end_lost_loops(draft->arena, draft->kernel, function, ir_optimized(draft, function));
}

// A pass has one of the two functions. A row with neither only names a point to print at.
typedef struct {
    const char *name;
    ir_stage stage;
    const ir_function *(*on_function)(ir_draft *draft, const ir_function *function);
    void (*on_kernel)(ir_draft *draft);
} pass;

static const pass passes[] = {
    {"lower", IR_STAGE_RESOLVE, NULL, NULL},
    {"float-positions", IR_STAGE_RESOLVE, ir_check_float_positions, NULL},
    {"indices", IR_STAGE_RESOLVE, ir_mark_indices, NULL},
    {"shadows", IR_STAGE_RESOLVE, ir_resolve_shadows, NULL},

    {"reduction", IR_STAGE_OPTIMIZE, NULL, NULL}, // Lowering has chosen a reduction's form.
    {"simplify", IR_STAGE_OPTIMIZE, simplify, NULL},
    {"constant-indices", IR_STAGE_OPTIMIZE, ir_check_constant_indices, NULL},
    {"count-loops", IR_STAGE_OPTIMIZE, count_loops, NULL},

    {"fit", IR_STAGE_EXPAND, ir_fit_accesses, NULL},
    {"updates", IR_STAGE_EXPAND, NULL, make_updates_atomic},
    {"windows", IR_STAGE_EXPAND, NULL, ir_add_window_numbers},
    {"expand", IR_STAGE_EXPAND, ir_expand_accesses, NULL},
    {"simplify-expanded", IR_STAGE_EXPAND, optimize, NULL},
    {"barriers", IR_STAGE_EXPAND, NULL, check_barriers},
    {"lost-loops", IR_STAGE_EXPAND, end_lost_loops, NULL},

    {"simplify-finished", IR_STAGE_FINISH, optimize, NULL},
    {"locate", IR_STAGE_FINISH, NULL, ir_locate_instances},
    {"summary", IR_STAGE_FINISH, NULL, ir_summarize},
    {"pushes", IR_STAGE_FINISH, NULL, ir_expand_pushes},
};

const char *ps_pass_name(int index) {
    return index < PS_COUNT_OF(passes) ? passes[index].name : NULL;
}

static bool is_dumped(const ir_draft *draft, const pass *each) {
    return draft->dump && strcmp(draft->dump->pass, each->name) == 0;
}

static const ir_function *apply(ir_draft *draft, const pass *each, const ir_function *function) {
    return ir_checked(draft->arena, each->name,
                      each->on_function ? each->on_function(draft, function) : function);
}

const ir_function *ir_resolve(ir_draft *draft, const ir_function *function) {
    for (const pass *each = passes; each->stage == IR_STAGE_RESOLVE; each++) {
        function = apply(draft, each, function);
        if (!is_dumped(draft, each))
            continue;
        ps_text_printf(&draft->dump->text, "function of %s:\n", draft->kernel->signature.name);
        ir_print(&draft->dump->text, function);
    }
    return function;
}

const ir_kernel *ir_run_stage(ir_draft *draft, ir_stage stage) {
    ir_kernel *kernel = draft->kernel;
    for (const pass *each = passes; each < passes + PS_COUNT_OF(passes); each++) {
        if (each->stage != stage)
            continue;
        if (each->on_kernel)
            each->on_kernel(draft);
        for (int i = 0; i < IR_FUNCTION_COUNT; i++)
            if (kernel->functions[i])
                kernel->functions[i] = apply(draft, each, kernel->functions[i]);
        if (is_dumped(draft, each))
            ir_print_kernel(&draft->dump->text, kernel);
    }
    return kernel;
}
