// Finds what lies on a path from a wanted parameter to a seeded result. Only that is reversed, and
// only there is the lack of a rule an error. A whole array counts as one value.
//
// A float's bits stay varied through integer arithmetic, so that a trick with them is refused
// instead of giving zero.
#include "compiler/passes/adjoint/state.h"

typedef struct {
    ps_context *context;
    const ir_kernel *kernel;
    const bool *is_seeded;
    ir_activity found;
    bool has_changed;
} analysis;

static void mark(analysis *self, bool *flag, bool holds) {
    self->has_changed |= holds && !*flag;
    *flag |= holds;
}

static bool is_rounding(const ir_inst *inst) {
    ir_math math = (ir_math)inst->detail.kind;
    return math == IR_MATH_CEIL || math == IR_MATH_FLOOR || math == IR_MATH_RINT ||
           math == IR_MATH_TRUNC;
}

int ir_first_carrier(const ir_inst *inst) {
    switch (inst->op) {
    case IR_SELECT:
    case IR_WITH_DERIVATIVE:
    case IR_WITH_TIES:
    case IR_WITH_MARGIN:
    case IR_STORE:
        return 1;
    case IR_SCATTER:
    case IR_ATOMIC_SCATTER:
        return inst->memory->rank;
    case IR_CONVERT:
        return ps_is_float(inst->args[0]->type) && !ps_is_float(inst->type);
    case IR_MATH:
        return is_rounding(inst);
    case IR_SET:
    case IR_PUSH:
        return 0;
    default:
        return inst->op <= IR_TO_HALF && inst->type != PS_BOOL ? 0 : inst->arg_count;
    }
}

static bool is_read(const ir_inst *inst) {
    return inst->op == IR_LOAD || inst->op == IR_GATHER || inst->op == IR_CONSTANT ||
           inst->op == IR_ATOMIC_SCATTER;
}

// The result that an instruction gives a value to, or -1.
static int result_of(const ir_inst *inst) {
    if (inst->op == IR_PUSH)
        return inst->detail.index;
    return ir_is_write(inst) && inst->memory->space == IR_FIELD ? inst->memory->param : -1;
}

static void spread_forwards(analysis *self, const ir_inst *inst) {
    ir_activity *found = &self->found;
    bool varies = inst->op == IR_GET && found->is_varied[inst->link->id];
    for (int i = ir_first_carrier(inst); i < inst->arg_count; i++)
        varies |= found->is_varied[inst->args[i]->id];
    if (result_of(inst) >= 0)
        found->is_dependent[result_of(inst)] |= varies;
    if (ir_is_mutable_access(inst))
        mark(self, &found->is_varied_memory[inst->memory->id], varies);
    if (is_read(inst))
        varies = found->is_varied_memory[inst->memory->id];
    mark(self, &found->is_varied[(inst->op == IR_SET ? inst->link : inst)->id], varies);
}

static void repeat_until_settled(analysis *self, void (*visit)(analysis *, const ir_inst *),
                                 bool is_backwards) {
    ps_arena *arena = self->context->arena;
    PS_LIST(const ir_inst *) all = {0};
    IR_FOR_EACH (inst, self->kernel->element)
        PS_APPEND(arena, all, inst);
    do {
        self->has_changed = false;
        ps_charge_steps(arena, all.count);
        for (int i = 0; i < all.count; i++)
            visit(self, all.items[is_backwards ? all.count - 1 - i : i]);
    } while (self->has_changed);
}

static bool holds_floats(const ps_field *field) {
    return ps_is_float(ps_stream_scalar(field->scalar));
}

// Beside floats, an integer member is just an integer.
static void start_from(analysis *self, int index) {
    const ps_param *param = &self->kernel->signature.params[index];
    const ps_field *fields = &self->kernel->signature.fields[param->first_field];
    bool has_floats = false;
    for (int i = 0; i < param->field_count; i++)
        has_floats |= holds_floats(&fields[i]);
    for (int i = 0; i < param->field_count; i++) {
        const ir_memory *memory = self->kernel->field_memories[param->first_field + i];
        self->found.is_varied_memory[memory->id] = holds_floats(&fields[i]) || !has_floats;
        self->found.is_dependent[index] |= !memory->is_stable;
    }
}

static analysis find_varied(ps_context *context, const ir_kernel *kernel, const bool *is_wanted) {
    ps_arena *arena = context->arena;
    int ids = kernel->element->id_count, params = kernel->signature.param_count;
    analysis self = {.context = context,
                     .kernel = kernel,
                     .found = {.is_varied = PS_NEW_ARRAY(arena, bool, ids),
                               .is_active = PS_NEW_ARRAY(arena, bool, ids),
                               .is_varied_memory = PS_NEW_ARRAY(arena, bool, kernel->memory_count),
                               .is_active_memory = PS_NEW_ARRAY(arena, bool, kernel->memory_count),
                               .is_dependent = PS_NEW_ARRAY(arena, bool, params)}};
    for (int i = 0; i < params; i++)
        if (is_wanted[i])
            start_from(&self, i);
    repeat_until_settled(&self, spread_forwards, false);
    return self;
}

const bool *ir_find_dependents(ps_context *context, const ir_kernel *forward,
                               const bool *is_wanted) {
    const ps_kernel_signature *signature = &forward->signature;
    if (signature->form != PS_FORM_ORDERED_FOLD)
        return find_varied(context, ir_normal_form(context, forward, PS_MAX_RANK), is_wanted)
            .found.is_dependent;
    bool *is_dependent = PS_NEW_ARRAY(context->arena, bool, signature->param_count);
    bool wants_any = false;
    for (int i = 0; i < signature->param_count; i++)
        wants_any |= is_wanted[i];
    for (int i = 0; i < signature->param_count; i++)
        is_dependent[i] = wants_any && signature->params[i].role == PS_ROLE_ACCUMULATOR;
    return is_dependent;
}

static void activate(analysis *self, const ir_inst *value) {
    if (!self->found.is_varied[value->id])
        return;
    if (value->op == IR_ATOMIC_SCATTER)
        ir_refuse(self->context, self->kernel, value->where,
                  value->detail.kind == IR_ATOMIC_CAS
                      ? "compare-and-swap has no rule, and nor has any update but += of an element "
                        "that instances may share"
                      : "the value that this atomic returns depends on the order of the instances");
    mark(self, &self->found.is_active[value->id], true);
}

static bool is_needed(const analysis *self, const ir_inst *inst) {
    const ir_activity *found = &self->found;
    if (inst->op == IR_SET)
        return found->is_active[inst->link->id];
    if (ir_is_write(inst) && !inst->memory->is_stable)
        return found->is_active_memory[inst->memory->id];
    if (result_of(inst) >= 0)
        return self->is_seeded[result_of(inst)] && found->is_varied[inst->id];
    return found->is_active[inst->id];
}

static void spread_backwards(analysis *self, const ir_inst *inst) {
    if (!is_needed(self, inst))
        return;
    self->found.is_active[inst->id] = true;
    if (inst->op == IR_GET)
        activate(self, inst->link);
    if (is_read(inst))
        mark(self, &self->found.is_active_memory[inst->memory->id], true);
    for (int i = ir_first_carrier(inst); i < inst->arg_count; i++)
        activate(self, inst->args[i]);
}

// Why an active instruction has no rule, or NULL.
static const char *find_obstacle(const analysis *self, const ir_inst *inst) {
    const ir_memory *memory = inst->memory;
    if (inst->op == IR_PUSH)
        return "a vout has no rule";
    if (inst->op == IR_BITCAST)
        return "a bit cast has no rule; with_derivative(value, model) gives it one";
    if (is_read(inst) && memory->space == IR_FIELD &&
        !holds_floats(&self->kernel->signature.fields[memory->field]))
        return ps_format(self->context->arena, "'%s' holds the bits of floats, which have no rule",
                         memory->name);
    if (inst->op == IR_ATOMIC_SCATTER && inst->detail.kind == IR_ATOMIC_CAS)
        return "compare-and-swap has no rule";
    if (ir_is_extremum(inst) &&
        (memory->space != IR_FIELD ||
         !ir_is_sole_write(self->context->arena, self->kernel->element, inst)))
        return "an atomic minimum or maximum has a rule only if it is an instance's one write to "
               "that element of a scatter";
    return NULL;
}

ir_activity ir_find_activity(ps_context *context, const ir_kernel *forward,
                             const ir_adjoint_request *request) {
    analysis self = find_varied(context, forward, request->is_wanted);
    ir_activity *found = &self.found;
    self.is_seeded = request->is_seeded;
    for (int i = 0; i < forward->signature.field_count; i++) {
        const ir_memory *memory = forward->field_memories[i];
        found->is_active_memory[memory->id] = request->is_seeded[memory->param] &&
                                              !memory->is_stable &&
                                              found->is_varied_memory[memory->id];
    }
    repeat_until_settled(&self, spread_backwards, true);
    IR_FOR_EACH (inst, forward->element) {
        if (!found->is_active[inst->id] && inst->op != IR_BARRIER)
            continue;
        const char *obstacle = find_obstacle(&self, inst);
        if (obstacle)
            ir_refuse(context, forward, inst->where, obstacle);
        for (const ir_inst *outer = inst; outer; outer = ir_enclosing(outer))
            found->is_active[outer->id] = true;
    }
    return *found;
}
