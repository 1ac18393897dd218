// The kernel that folds a reduction's partial results: the same combining step, with elements that
// are its accumulators, unrounded.
#include "compiler/passes/reductions/merger.h"

#include "compiler/ir/accesses.h"
#include "compiler/passes/pipeline.h"

const ps_type *ir_unrounded_type(ps_arena *arena, const ps_type *type) {
    if (ps_has_components(type))
        return ps_with_scalar(type, ps_arithmetic_scalar(type->scalar));
    ps_type *copy = PS_NEW(arena, ps_type);
    *copy = *type;
    if (type->kind == PS_TYPE_ARRAY) {
        copy->element = ir_unrounded_type(arena, type->element);
        return copy;
    }
    ps_member *members = PS_NEW_ARRAY(arena, ps_member, type->member_count);
    for (int i = 0; i < type->member_count; i++)
        members[i] =
            (ps_member){type->members[i].name, ir_unrounded_type(arena, type->members[i].type)};
    copy->members = members;
    return copy;
}

// Adds an input like the accumulator, and gives its scalars as the results from *next on.
static void read_partials(ir_draft *draft, ir_builder *builder, ps_param accumulator, int *next) {
    ps_param input = accumulator;
    input.name = ps_format(draft->arena, "%s.partials", accumulator.name);
    input.role = PS_ROLE_INPUT;
    input.type = ir_unrounded_type(draft->arena, accumulator.type);
    ir_add_param(draft, input);
    for (int i = accumulator.first_field; i < accumulator.first_field + accumulator.field_count;
         i++) {
        ps_field field = draft->fields[i];
        field.scalar = ps_arithmetic_scalar(field.scalar);
        int added = ir_add_field(draft, field,
                                 ps_format(draft->arena, "%s.partials", draft->memories[i]->name));
        const ir_memory *memory = draft->memories[added];
        for (int64_t part = 0; part < ir_memory_span(memory, 0); part++) {
            ir_inst *stored = ir_load(builder, memory, ir_offset_here(builder, memory, part));
            ir_result(builder, (*next)++, ir_decode(builder, field.scalar, stored));
        }
    }
}

const ir_kernel *ir_merger_of(ps_context *context, const ir_kernel *kernel) {
    ir_draft draft = ir_start_draft(context, kernel);
    ir_builder builder = ir_start_function(context->arena, false);
    for (int i = 0, next = 0; i < kernel->signature.param_count; i++)
        if (draft.params[i].role == PS_ROLE_INPUT)
            draft.params[i].role = PS_ROLE_CONSTANT;
        else if (draft.params[i].role == PS_ROLE_ACCUMULATOR)
            read_partials(&draft, &builder, draft.params[i], &next);
    ir_kernel *merger = draft.kernel;
    merger->merges = kernel;
    merger->unexpanded = NULL;
    merger->signature.min_domain_rank = 0;
    merger->element = builder.function;
    return ir_run_stage(&draft, IR_STAGE_FINISH);
}
