// Where instances may store to one element, only the one whose value stayed gets its cotangent. An
// election finds it: each writer enters a claim, and the claim whose value is nearest to the
// element's wins. Equality would not do, since another schedule may round a function otherwise.
//
// A claim is the complement of that distance's high bits, then the low bits of a flat position.
#include "compiler/passes/adjoint/state.h"
#include "compiler/passes/subscripts/addresses.h"

enum { POSITION_BITS = 32 };

// Over the fields of a scatter before `end`.
static int64_t scalars_before(const ps_kernel_signature *signature, const ps_param *param,
                              int end) {
    int64_t count = 0;
    for (const ps_field *field = &signature->fields[param->first_field];
         field < &signature->fields[end]; field++) {
        int64_t span = 1;
        for (int axis = param->array_rank; axis < field->rank; axis++)
            span *= field->lengths[axis];
        count += span;
    }
    return count;
}

int64_t ir_claims_per_element(const ps_kernel_signature *forward, int scatter) {
    const ps_param *param = &forward->params[scatter];
    return scalars_before(forward, param, param->first_field + param->field_count);
}

bool ir_needs_claim(const ir_reverser *self, const ir_inst *write) {
    if (!ir_is_active(self, write) || !ir_is_scatter(self->forward, write->memory) ||
        ir_is_addition(write))
        return false;
    return ir_is_extremum(write) ||
           ir_may_collide(&self->forward->signature.params[write->memory->param],
                          self->request->domain_rank);
}

static ir_element claim_of(ir_reverser *self, const ir_inst *write, bool to_read) {
    ir_builder *builder = &self->builder;
    const ir_memory *field = write->memory;
    const ps_param *param = &self->forward->signature.params[field->param];
    ir_element element =
        ir_element_like(self, write, ir_argument_memory(self, IR_USE_CLAIMS, field), to_read);
    ir_inst *part =
        ir_integer(builder, PS_I64, scalars_before(&self->forward->signature, param, field->field));
    for (int axis = param->array_rank; axis < field->rank; axis++) {
        ir_inst *subscript = ir_convert(builder, PS_I64, element.subscripts[axis]);
        part =
            ir_binary(builder, IR_ADD, part,
                      ir_with_integer(builder, IR_MUL, subscript, ir_memory_span(field, axis + 1)));
    }
    element.subscripts[param->array_rank] = part;
    return element;
}

static ir_inst *own_number(ir_builder *builder) {
    return ir_convert(builder, PS_U32,
                      ir_emit(builder, (ir_inst){.op = IR_FLAT_POSITION, .type = PS_I64}));
}

static ir_inst *decoded(ir_reverser *self, const ir_inst *write, ir_inst *stored) {
    return ir_decode(&self->builder, self->forward->signature.fields[write->memory->field].scalar,
                     stored);
}

static ir_inst *element_value(ir_reverser *self, const ir_inst *write, ir_use_kind kind) {
    ir_element element =
        ir_element_like(self, write, ir_argument_memory(self, kind, write->memory), true);
    return decoded(self, write, ir_gather(&self->builder, &element));
}

// Its bits are in order, with a NaN beyond all. Two NaNs or two infinities are no distance apart.
static ir_inst *distance_bits(ir_builder *builder, ir_inst *a, ir_inst *b) {
    ir_inst *is_nan = ir_binary(builder, IR_NE, a, a);
    ir_inst *are_alike = ir_both(builder, is_nan, ir_binary(builder, IR_NE, b, b));
    are_alike = ir_binary(builder, IR_OR, are_alike, ir_binary(builder, IR_EQ, a, b));
    ir_inst *distance = ir_call_math(builder, IR_MATH_FABS, ir_binary(builder, IR_SUB, a, b), NULL);
    distance = ir_select(builder, are_alike, ir_integer(builder, a->type, 0), distance);
    if (a->type == PS_F32)
        return ir_retype(builder, IR_BITCAST, PS_U32, distance);
    ir_inst *bits = ir_retype(builder, IR_BITCAST, PS_U64, distance);
    return ir_convert(builder, PS_U32, ir_with_integer(builder, IR_SHR, bits, POSITION_BITS));
}

void ir_enter_claim(ir_reverser *self, const ir_inst *write) {
    ir_builder *builder = &self->builder;
    ir_inst *own = decoded(self, write, ir_replayed(self, ir_scattered_value(write)));
    ir_inst *distance = distance_bits(builder, own, element_value(self, write, IR_USE_RESULT));
    ir_inst *claim = ir_convert(builder, PS_U64, ir_unary(builder, IR_NOT, distance));
    claim = ir_with_integer(builder, IR_SHL, claim, POSITION_BITS);
    claim = ir_binary(builder, IR_OR, claim, ir_convert(builder, PS_U64, own_number(builder)));
    ir_element element = claim_of(self, write, false);
    ir_scatter_atomically(builder, IR_ATOMIC_MAX, &element, claim, NULL);
}

// A minimum or a maximum that changed nothing leaves the cotangent to the old value.
ir_inst *ir_has_won_claim(ir_reverser *self, const ir_inst *write) {
    ir_builder *builder = &self->builder;
    ir_element element = claim_of(self, write, true);
    ir_inst *winner = ir_convert(builder, PS_U32, ir_gather(builder, &element));
    ir_inst *has_won = ir_binary(builder, IR_EQ, winner, own_number(builder));
    if (!ir_is_extremum(write))
        return has_won;
    ir_inst *before = element_value(self, write, IR_USE_VALUE);
    return ir_both(builder, has_won,
                   ir_binary(builder, IR_NE, before, element_value(self, write, IR_USE_RESULT)));
}

static const int *count_uses(ps_arena *arena, const ir_function *function) {
    int *uses = PS_NEW_ARRAY(arena, int, function->id_count);
    IR_FOR_EACH (inst, function)
        for (int i = 0; i < inst->arg_count; i++)
            uses[inst->args[i]->id]++;
    return uses;
}

static bool only_leads_to(const ir_inst *branch, const ir_inst *write) {
    IR_FOR_EACH_WITHIN (inst, branch)
        if (inst != write && inst->op != IR_IF && !ir_is_pure(inst) && !ir_is_check(inst))
            return false;
    return true;
}

// `if (v > s[i]) s[i] = v` ends the same whenever its test is made, so that may see the old value.
static void repeat_test_of(ir_reverser *self, const ir_inst *write, const int *uses) {
    for (const ir_inst *branch = ir_enclosing(write);
         branch && branch->op == IR_IF && only_leads_to(branch, write);
         branch = ir_enclosing(branch)) {
        const ir_inst *test = branch->args[0];
        if ((test->op != IR_LT && test->op != IR_LE) || uses[test->id] > 1 ||
            branch->otherwise->first)
            continue;
        int side = write->detail.kind == IR_ATOMIC_MIN;
        const ir_inst *read = test->args[side];
        if (read->op == IR_GATHER && uses[read->id] == 1 && ir_is_same_element(read, write) &&
            test->args[!side] == ir_scattered_value(write))
            self->sources[read->id] = ir_argument_memory(self, IR_USE_VALUE, read->memory);
    }
}

void ir_find_idle_tests(ir_reverser *self) {
    const int *uses = count_uses(self->arena, self->forward->element);
    IR_FOR_EACH (inst, self->forward->element)
        if (ir_is_extremum(inst) && ir_needs_claim(self, inst))
            repeat_test_of(self, inst, uses);
}
