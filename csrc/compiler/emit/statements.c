// Statements and control flow.
//
// In SIMD form, `mask` has the lanes that are on the current path. A uniform branch or exit is a
// real jump. A varying branch runs both arms, and a varying exit parks its lanes until the end of
// its block.
#include "compiler/emit/emitter.h"
#include "compiler/passes/passes.h"

// Beyond this, the spaces would take far more memory than the code.
enum { MAX_INDENT = 16 };

static void emit_from(ps_emitter *self, const ir_inst *first);

void ps_emit_line(ps_emitter *self, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *line = ps_vformat(self->arena, format, arguments);
    va_end(arguments);
    for (int i = 0; i < self->indent && i < MAX_INDENT; i++)
        ps_text_add(&self->body, "    ");
    ps_text_add(&self->body, line);
    ps_text_add(&self->body, "\n");
}

// Clang tries to fold a const variable afresh at each use, which in a chain takes exponential time.
void ps_emit_definition(ps_emitter *self, const ir_inst *inst, const char *expression) {
    ps_emit_line(self, "%s %s = %s;", ps_cl_type_of(self, inst), ps_name_of(self, inst),
                 expression);
}

const char *ps_mask(ps_emitter *self) {
    if (!self->mask)
        self->mask = ps_new_name(self, "mask");
    return self->mask;
}

static const ir_inst *first_statement(const ps_emitter *self, const ir_inst *inst) {
    while (inst && ps_note_of(self, inst)->is_inline)
        inst = inst->next;
    return inst;
}

static void emit_indented(ps_emitter *self, const ir_inst *first) {
    self->indent++;
    emit_from(self, first);
    self->indent--;
}

static void emit_braced(ps_emitter *self, const char *head, const ir_inst *first) {
    ps_emit_line(self, "%s%s{", head, *head ? " " : "");
    emit_indented(self, first);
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
    if (is_worth_skipping(arm))
        emit_braced(self, ps_format(self->arena, "if (ps_any(%s))", ps_mask(self)), arm->first);
    else
        emit_from(self, arm->first);
}

static void emit_masked_branch(ps_emitter *self, const ir_inst *branch) {
    const char *condition = ps_operand(self, branch->args[0]);
    bool leaks = ps_note_of(self, branch)->leaks;
    const char *before = ps_new_name(self, "before"),
               *stayed = leaks ? ps_new_name(self, "stayed") : "";
    const char *mask = ps_mask(self);
    ps_emit_line(self, "const int%d %s = %s;", self->lanes, before, mask);
    ps_emit_line(self, "%s &= %s;", mask, condition);
    emit_masked_arm(self, branch->body);
    if (leaks)
        ps_emit_line(self, "const int%d %s = %s;", self->lanes, stayed, mask);
    if (leaks || branch->otherwise->first)
        ps_emit_line(self, "%s = %s & ~%s;", mask, before, condition);
    emit_masked_arm(self, branch->otherwise);
    ps_emit_line(self, "%s %s %s;", mask, leaks ? "|=" : "=", leaks ? stayed : before);
}

static const char *jump(ps_emitter *self, const ir_inst *exit) {
    return ps_is_break(exit)
               ? "break;"
               : ps_format(self->arena, "goto %s;", ps_note_of(self, exit->link)->name);
}

// The EXIT that is all that a scalar IF holds, or NULL.
static const ir_inst *sole_exit(const ir_inst *inst) {
    if (!inst || inst->op != IR_IF || inst->lanes || inst->otherwise->first)
        return NULL;
    const ir_inst *exit = inst->body->first;
    return exit && exit->op == IR_EXIT && !exit->link->lanes ? exit : NULL;
}

static void emit_branch(ps_emitter *self, const ir_inst *branch) {
    const char *condition = ps_value(self, branch->args[0]);
    if (sole_exit(branch)) {
        ps_emit_line(self, "if (%s) %s", condition, jump(self, sole_exit(branch)));
        return;
    }
    ps_emit_line(self, "if (%s) {", condition);
    emit_indented(self, branch->body->first);
    if (branch->otherwise->first) {
        ps_emit_line(self, "} else {");
        emit_indented(self, branch->otherwise->first);
    }
    ps_emit_line(self, "}");
}

static void emit_block(ps_emitter *self, const ir_inst *block) {
    ps_note *note = ps_note_of(self, block);
    if (block->lanes) {
        note->name = ps_new_name(self, "parked");
        ps_emit_line(self, "int%d %s = 0;", self->lanes, note->name);
        emit_from(self, block->body->first);
        ps_emit_line(self, "%s |= %s;", ps_mask(self), note->name);
    } else if (note->needs_label) {
        note->name = ps_format(self->arena, "end%d", ++self->label_count);
        emit_braced(self, "", block->body->first);
        ps_emit_line(self, "%s:;", note->name);
    } else {
        emit_from(self, block->body->first);
    }
}

// With no lane on, nothing says that a uniform loop would ever end.
static void emit_loop_with_head(ps_emitter *self, const ir_inst *loop, const char *head,
                                const ir_inst *first) {
    if (!loop->lanes && ps_is_masked(loop))
        ps_emit_line(self, "if (ps_any(%s))", ps_mask(self));
    if (loop->detail.axis == IR_NO_UNROLL)
        ps_emit_line(self, "#pragma unroll 1");
    emit_braced(self, head, first);
}

static void emit_loop(ps_emitter *self, const ir_inst *loop) {
    const ir_inst *test = first_statement(self, loop->body->first), *exit = sole_exit(test);
    if (loop->lanes || !exit || !ps_is_break(exit)) {
        emit_loop_with_head(
            self, loop,
            loop->lanes ? ps_format(self->arena, "while (ps_any(%s))", ps_mask(self)) : "for (;;)",
            test);
        return;
    }
    const ir_inst *leaves = test->args[0];
    const char *head = leaves->op == IR_NOT && ps_note_of(self, leaves)->is_inline
                           ? ps_format(self->arena, "while (%s)", ps_value(self, leaves->args[0]))
                           : ps_format(self->arena, "while (!%s)", ps_operand(self, leaves));
    emit_loop_with_head(self, loop, head, test->next);
}

// A loop over strides meets its limit exactly. NVIDIA's compiler makes faster code of that test.
static const char *test_of(ps_emitter *self, const ir_inst *loop) {
    static const char *const tests[] = {"<", [IR_FOR_FALLS] = ">", [IR_FOR_INCLUSIVE] = "<=",
                                        [IR_FOR_FALLS | IR_FOR_INCLUSIVE] = ">="};
    const ir_inst *start = loop->args[0], *limit = loop->args[1];
    if (!loop->detail.kind && !ps_is_signed(limit->type) && ir_equals(start, 0) &&
        ir_equals(loop->args[2], 1))
        return ps_format(self->arena, "!= %s", ps_operand(self, limit));
    return ps_format(self->arena, "%s %s", tests[loop->detail.kind],
                     ps_compared(self, loop, limit));
}

static void emit_counted_loop(ps_emitter *self, const ir_inst *loop) {
    const ir_inst *counter = ir_counter(loop);
    const char *name = ps_name_of(self, counter), *start = ps_value(self, loop->args[0]);
    const char *step = ir_equals(loop->args[2], 1)
                           ? "++"
                           : ps_format(self->arena, " += %s", ps_value(self, loop->args[2]));
    const char *head =
        ps_format(self->arena, "for (%s %s = %s; %s %s; %s%s)", ps_cl_type_of(self, counter), name,
                  start, name, test_of(self, loop), name, step);
    emit_loop_with_head(self, loop, head, counter->next);
}

static void emit_exit(ps_emitter *self, const ir_inst *exit) {
    if (!exit->link->lanes) {
        ps_emit_line(self, "%s", jump(self, exit));
        return;
    }
    ps_emit_line(self, "%s |= %s, %s = 0;", ps_note_of(self, exit->link)->name, ps_mask(self),
                 ps_mask(self));
    // When all its lanes leave, a loop must stop here: what follows may rely on having passed.
    const ir_inst *branch = ir_enclosing(exit);
    if (branch->op == IR_IF && !branch->lanes && ir_is_loop(ir_enclosing(branch)))
        ps_emit_line(self, "break;");
}

static bool is_increase(const ps_emitter *self, const ir_inst *set) {
    const ir_inst *sum = set->args[0];
    if (sum->op != IR_ADD || !ps_note_of(self, sum)->is_inline ||
        sum->detail.kind != IR_CANNOT_WRAP)
        return false;
    const ir_inst *old = sum->args[0];
    return old->op == IR_GET && old->link == set->link && ps_note_of(self, old)->is_inline;
}

static void emit_assignment(ps_emitter *self, const ir_inst *set) {
    const ir_inst *variable = set->link;
    const char *name = ps_name_of(self, variable);
    // What a loop carries is never read again by a lane that has left, so it needs no mask.
    bool is_masked = variable->link && variable->link->lanes;
    const char *value = is_masked || variable->lanes != set->args[0]->lanes
                            ? ps_vector(self, set->args[0], variable->lanes)
                            : ps_value(self, set->args[0]);
    if (is_masked)
        value = ps_blend(self, variable->type, ps_mask(self), value, name);
    if (ps_note_of(self, set)->declares)
        ps_emit_line(self, "%s %s = %s;", ps_cl_type_of(self, variable), name, value);
    else if (value != name)
        ps_emit_line(self, "%s = %s;", name, value);
}

// What it must declare is known only once its body has been printed.
static void emit_instances(ps_emitter *self, const ir_inst *instances) {
    ps_text outside = self->body;
    self->body = (ps_text){.arena = self->arena};
    self->lanes = instances->lanes;
    self->is_tile = instances->detail.kind == IR_TILE;
    self->mask = NULL;
    self->deferred_faults.count = 0;
    emit_from(self, instances->body->first);
    ps_report_deferred_faults(self);
    const char *inside = ps_text_string(&self->body);
    self->body = outside;
    if (self->mask && ir_equals(instances->args[0], self->lanes))
        ps_emit_line(self, "int%d %s = -1;", self->lanes, self->mask);
    else if (self->mask)
        ps_emit_line(self, "int%d %s = PS_LANE_NUMBERS < %s;", self->lanes, self->mask,
                     ps_operand(self, instances->args[0]));
    ps_declare_deferred_faults(self);
    ps_text_add(&self->body, inside);
    self->lanes = 0;
}

static void emit_construct(ps_emitter *self, const ir_inst *inst) {
    switch (inst->op) {
    case IR_IF:
        (inst->lanes ? emit_masked_branch : emit_branch)(self, inst);
        break;
    case IR_BLOCK:
        emit_block(self, inst);
        break;
    case IR_LOOP:
        emit_loop(self, inst);
        break;
    case IR_FOR:
        emit_counted_loop(self, inst);
        break;
    default:
        emit_instances(self, inst);
    }
}

static void emit_statement(ps_emitter *self, const ir_inst *inst) {
    switch (inst->op) {
    case IR_ARRAY:
    case IR_PLACE:
    case IR_LOAD:
    case IR_STORE:
        ps_emit_access(self, inst);
        break;
    case IR_ATOMIC:
        ps_emit_atomic(self, inst);
        break;
    case IR_FAULT:
        ps_emit_fault(self, inst);
        break;
    case IR_PRINT:
        ps_emit_print(self, inst);
        break;
    case IR_RESULT:
        ps_emit_line(self, "result_.r%d = %s;", inst->detail.index, ps_value(self, inst->args[0]));
        break;
    case IR_BARRIER:
        ps_emit_line(self, "barrier(CLK_LOCAL_MEM_FENCE%s);",
                     inst->detail.kind == IR_LOCAL_FENCE ? "" : " | CLK_GLOBAL_MEM_FENCE");
        break;
    case IR_FENCE:
        ps_emit_line(self, "PS_FENCE(%s);", ps_use_param(self, PS_LAUNCH_BYPASSES_CACHE));
        break;
    case IR_VAR:
        ps_emit_line(self, "%s %s = 0;", ps_cl_type_of(self, inst), ps_name_of(self, inst));
        break;
    case IR_SET:
        if (is_increase(self, inst))
            ps_emit_line(self, "%s += %s;", ps_name_of(self, inst->link),
                         ps_value(self, inst->args[0]->args[1]));
        else
            emit_assignment(self, inst);
        break;
    case IR_EXIT:
        emit_exit(self, inst);
        break;
    default:
        ps_emit_definition(self, inst, ps_expression(self, inst));
    }
}

static void emit_from(ps_emitter *self, const ir_inst *first) {
    for (const ir_inst *inst = first; (inst = first_statement(self, inst)); inst = inst->next)
        (ir_is_construct(inst) ? emit_construct : emit_statement)(self, inst);
}

const char *ps_emit_function(ps_emitter *self, const ir_function *function) {
    ps_arena *arena = self->arena;
    self->notes = PS_NEW_ARRAY(arena, ps_note, function->id_count);
    self->is_memory_declared = PS_NEW_ARRAY(arena, bool, self->unit->memory_count);
    self->declarations = self->body = (ps_text){.arena = arena};
    self->uses_shared_memory = false;
    self->temporary_count = self->label_count = 0;
    self->names.scope++;
    ps_group_accesses(self, function);
    ps_choose_temporaries(self, function);
    emit_indented(self, function->body->first);
    ps_text_add(&self->declarations, ps_text_string(&self->body));
    return ps_text_string(&self->declarations);
}
