// Functions and their control flow.
//
// In SIMD form, `mask` has the lanes that are on the current path. A uniform branch or exit is a
// real jump. A varying branch runs both arms, and a varying exit parks its lanes until the end of
// its block.
#include "compiler/emit/emitter.h"
#include "compiler/passes/loops/loops.h"

// Beyond this, the spaces would take far more memory than the code.
enum { MAX_INDENT = 16 };

static void emit_block(ps_emitter *self, const ir_block *block);

void ps_emit_line(ps_emitter *self, const char *format, ...) {
    for (int i = 0; i < self->indent && i < MAX_INDENT; i++)
        ps_text_add(&self->body, "    ");
    va_list arguments;
    va_start(arguments, format);
    const char *line = ps_vformat(self->arena, format, arguments);
    va_end(arguments);
    ps_text_add(&self->body, line);
    ps_text_add(&self->body, "\n");
}

void ps_emit_definition(ps_emitter *self, const ir_inst *inst, const char *expression) {
    ps_emit_line(self, "const %s %s = %s;", ps_cl_type_of(self, inst), ps_operand(self, inst),
                 expression);
}

static void emit_braced(ps_emitter *self, const char *head, const ir_block *block) {
    ps_emit_line(self, "%s%s{", head, *head ? " " : "");
    emit_block(self, block);
    ps_emit_line(self, "}");
}

// Testing for an empty mask costs about as much as a few operations.
static bool is_worth_skipping(const ir_block *arm) {
    int cost = 0;
    for (const ir_inst *inst = arm->first; inst && cost <= IR_FLATTEN_CHEAP; inst = inst->next) {
        bool is_light = (ir_op_has(inst->op, IR_PURE) && inst->op != IR_MATH) ||
                        inst->op == IR_SET || inst->op == IR_EXIT;
        cost += is_light ? 1 : IR_FLATTEN_CHEAP + 1;
    }
    return cost > IR_FLATTEN_CHEAP;
}

static void emit_masked_arm(ps_emitter *self, const ir_block *arm) {
    self->masked_depth++;
    if (arm->first)
        emit_braced(self, is_worth_skipping(arm) ? "if (ps_any(mask))" : "", arm);
    self->masked_depth--;
}

static void emit_masked_branch(ps_emitter *self, const ir_inst *branch) {
    const char *condition = ps_operand(self, branch->args[0]);
    bool leaks = self->divergence.leaks[branch->id];
    int id = branch->id;
    ps_emit_line(self, "const ps_mask before%d = mask;", id);
    ps_emit_line(self, "mask &= %s;", condition);
    emit_masked_arm(self, branch->body);
    if (leaks)
        ps_emit_line(self, "const ps_mask stayed%d = mask;", id);
    if (leaks || branch->otherwise->first)
        ps_emit_line(self, "mask = before%d & ~%s;", id, condition);
    emit_masked_arm(self, branch->otherwise);
    ps_emit_line(self, leaks ? "mask |= stayed%d;" : "mask = before%d;", id);
}

static void emit_branch(ps_emitter *self, const ir_inst *branch) {
    if (ps_is_vector(self, branch)) {
        emit_masked_branch(self, branch);
        return;
    }
    ps_emit_line(self, "if (%s) {", ps_operand(self, branch->args[0]));
    emit_block(self, branch->body);
    if (branch->otherwise->first) {
        ps_emit_line(self, "} else {");
        emit_block(self, branch->otherwise);
    }
    ps_emit_line(self, "}");
}

static void emit_labelled_block(ps_emitter *self, const ir_inst *block) {
    bool is_masked = ps_is_vector(self, block);
    if (is_masked)
        ps_emit_line(self, "ps_mask parked%d = 0;", block->id);
    self->masked_depth += is_masked;
    emit_braced(self, "", block->body);
    self->masked_depth -= is_masked;
    ps_emit_line(self, is_masked ? "mask |= parked%d;" : "end%d:;", block->id);
}

static void emit_loop(ps_emitter *self, const ir_inst *loop) {
    // With no lane on, nothing says that a uniform loop would ever end.
    const char *head = self->masked_depth ? "if (ps_any(mask)) for (;;)" : "for (;;)";
    emit_braced(self, ps_is_vector(self, loop) ? "while (ps_any(mask))" : head, loop->body);
}

static void emit_exit(ps_emitter *self, const ir_inst *exit) {
    ps_emit_line(self,
                 ps_is_vector(self, exit->link) ? "parked%d |= mask, mask = 0;" : "goto end%d;",
                 exit->link->id);
    // When all its lanes leave, a loop must stop here: what follows may rely on having passed.
    const ir_inst *branch = ir_enclosing(exit), *loop = ir_enclosing(branch);
    if (ps_is_vector(self, exit->link) && branch->op == IR_IF && !ps_is_vector(self, branch) &&
        loop->op == IR_LOOP)
        ps_emit_line(self, "break;");
}

static void emit_assignment(ps_emitter *self, const ir_inst *set) {
    const ir_inst *variable = set->link;
    const char *name = ps_operand(self, variable);
    const char *value =
        (ps_is_vector(self, variable) ? ps_vector_operand : ps_operand)(self, set->args[0]);
    // What a loop carries is never read again by a lane that has left, so it needs no mask.
    if (variable->link && ps_is_vector(self, variable->link))
        value = ps_blend(self, variable->type, "mask", value, name);
    ps_emit_line(self, "%s = %s;", name, value);
}

static void emit_result(ps_emitter *self, const ir_inst *result) {
    if (!self->generator->kernel->accumulator_count) {
        ps_emit_line(self, "result = %s;", ps_operand(self, result->args[0]));
        return;
    }
    const char *member = ps_cl_accumulator(self->generator, result->detail.index);
    const char *value = (self->lanes > 1 ? ps_vector_operand : ps_operand)(self, result->args[0]);
    if (self->form.is_tile)
        ps_emit_line(self, "result.lane[%d].%s = %s;", result->detail.axis, member, value);
    else
        ps_emit_line(self, "result.%s = %s;", member, value);
}

static void emit_instruction(ps_emitter *self, const ir_inst *inst) {
    switch (inst->op) {
    case IR_ARRAY:
    case IR_LOAD:
    case IR_STORE:
    case IR_ATOMIC:
        ps_emit_access(self, inst);
        break;
    case IR_FAULT:
        ps_emit_fault(self, inst);
        break;
    case IR_RESULT:
        emit_result(self, inst);
        break;
    case IR_BARRIER:
        ps_emit_line(self, "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);");
        break;
    case IR_VAR:
        ps_emit_line(self, "%s %s = 0;", ps_cl_type_of(self, inst), ps_operand(self, inst));
        break;
    case IR_GET:
        ps_emit_definition(self, inst, ps_operand(self, inst->link));
        break;
    case IR_SET:
        emit_assignment(self, inst);
        break;
    case IR_IF:
        emit_branch(self, inst);
        break;
    case IR_BLOCK:
        emit_labelled_block(self, inst);
        break;
    case IR_LOOP:
        emit_loop(self, inst);
        break;
    case IR_EXIT:
        emit_exit(self, inst);
        break;
    default:
        if (!ps_is_inline(inst))
            ps_emit_definition(self, inst, ps_expression(self, inst));
    }
}

static void emit_block(ps_emitter *self, const ir_block *block) {
    self->indent++;
    for (const ir_inst *inst = block->first; inst; inst = inst->next)
        emit_instruction(self, inst);
    self->indent--;
}

void ps_emit_function(ps_generator *self, const ir_function *function, ps_function_form form) {
    ps_arena *arena = self->arena;
    // Beside a tile, single positions are too rare to be worth the driver's time.
    if (form.is_simd || form.is_tile || self->strategy.width * self->strategy.height == 1 ||
        self->strategy.has_long_tiles)
        function = ps_tune_loops(self, function, form.is_simd);
    function = ir_expand_counted_loops(arena, function, NULL);
    if (form.is_simd)
        function = ir_halve_lanes(arena, function, ps_inner_axis(self->key));
    ps_emitter emitter = {.generator = self,
                          .arena = arena,
                          .form = form,
                          .lanes = form.is_simd ? self->strategy.width : 1,
                          .is_memory_declared = PS_NEW_ARRAY(arena, bool, self->memory_count),
                          .declarations = {.arena = arena},
                          .body = {.arena = arena}};
    if (form.is_simd) {
        emitter.divergence = ir_find_divergence(arena, function, 1U << ps_inner_axis(self->key));
        ps_text_add(&emitter.declarations, "    ps_mask mask = PS_LANE_NUMBERS < active;\n");
    } else if (ir_count(function, IR_FAULT)) {
        emitter.divergence = ir_find_divergence(arena, function, ~0U);
    }
    if (form.is_simd || (self->kernel->optimize && self->key->target.schedule == PS_SCHEDULE_GPU))
        emitter.wide = ps_group_accesses(&emitter, function);
    if (form.result_type)
        ps_text_printf(&emitter.declarations, "    %s result;\n", form.result_type);
    emit_block(&emitter, function->body);
    ps_emit_deferred_faults(&emitter);
    ps_text_printf(&self->functions, "PS_INLINE %s %s {\n",
                   form.result_type ? form.result_type : "void", form.head);
    ps_text_add(&self->functions, ps_text_string(&emitter.declarations));
    ps_text_add(&self->functions, ps_text_string(&emitter.body));
    ps_text_add(&self->functions, form.result_type ? "    return result;\n}\n\n" : "}\n\n");
}
