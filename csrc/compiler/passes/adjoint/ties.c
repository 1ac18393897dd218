// Where two values of a decomposition tie, any turn of their vectors in their plane would serve.
// A result that such a turn leaves alone, as it does U @ diag(f(s)) @ transpose(V), still has a
// derivative, which linalg.br finds by moving the values apart. Any other result has none. A later
// kernel may make one of the first kind from it, but has then run with the values as they were, and
// its cotangents no longer hold the whole gradient. So there the adjoint faults.
//
// A result is taken to turn with two vectors if it uses either, and changes sign when all the
// vectors do. So it is if just one of the two goes into it, or into a function that is not linear,
// or is weighed by some factor from elsewhere. And so it is if such values are multiplied, other
// than as the two factors of one vector's outer product. That covers diag(transpose(V) @ A @ V),
// which gives the values again, but not moved apart.
//
// The adjoint also faults where the values are still so close that the gradient's terms cancel, and
// leave only rounding.
#include "compiler/passes/adjoint/state.h"

// A value as a sum of terms. Zero has none, so nor has a product with it.
typedef struct {
    uint8_t columns;        // A bit for each vector that they use.
    bool has_even, has_odd; // In the number of their factors that come from vectors.
    bool is_related;        // It depends on the decomposition in any way.
    bool is_picked;         // It comes from a choice among the vectors, so it may use just one.
} terms;

typedef struct {
    const ir_reverser *reverser;
    const ir_inst *ties; // Stands for the decomposition.
    unsigned all_columns;
    terms *values, *memories; // By id.
    bool has_changed;
} analysis;

static terms terms_of(const analysis *self, const ir_inst *value) {
    return ir_is_constant(value) ? (terms){.has_even = value->detail.integer != 0}
                                 : self->values[value->id];
}

static terms sum_of(terms a, terms b) {
    return (terms){a.columns | b.columns, a.has_even || b.has_even, a.has_odd || b.has_odd,
                   a.is_related || b.is_related, a.is_picked || b.is_picked};
}

static terms product_of(terms a, terms b) {
    terms product = sum_of(a, b);
    product.has_even = (a.has_even && b.has_even) || (a.has_odd && b.has_odd);
    product.has_odd = (a.has_even && b.has_odd) || (a.has_odd && b.has_even);
    return product.has_even || product.has_odd ? product : (terms){0};
}

static bool is_product(const ir_inst *inst) {
    return inst->op == IR_MUL || inst->op == IR_DIV || inst->op == IR_FMA;
}

static bool adds_no_term(const ir_inst *inst) {
    if (inst->op == IR_GATHER)
        return inst->memory->space == IR_PRIVATE || inst->memory->space == IR_SHARED;
    return inst->op == IR_ADD || inst->op == IR_SUB || inst->op == IR_NEG ||
           inst->op == IR_SELECT || inst->op == IR_VAR || inst->op == IR_SET || ir_is_write(inst) ||
           (inst->op == IR_CONVERT && ps_is_float(inst->args[0]->type) && ps_is_float(inst->type));
}

static bool is_active_vector(const ir_reverser *reverser, const ir_inst *inst) {
    return inst->op == IR_WITH_TIES && inst->detail.axis != IR_NO_COLUMN &&
           ir_is_active(reverser, inst);
}

static terms one_of(terms choices) {
    choices.is_picked |= choices.has_odd && (choices.columns & (choices.columns - 1));
    return choices;
}

static terms find_terms(const analysis *self, const ir_inst *inst) {
    ir_inst *const *args = inst->args;
    if (inst->op == IR_WITH_TIES && args[0] == self->ties)
        return is_active_vector(self->reverser, inst)
                   ? (terms){.columns = 1 << inst->detail.axis, .has_odd = true, .is_related = true}
                   : (terms){.has_even = true, .is_related = true};
    if (inst->op == IR_GET)
        return one_of(self->values[inst->link->id]);
    if (is_product(inst)) {
        terms product = product_of(terms_of(self, args[0]), terms_of(self, args[1]));
        return inst->op == IR_FMA ? sum_of(product, terms_of(self, args[2])) : product;
    }
    terms all = inst->op == IR_GATHER ? self->memories[inst->memory->id] : (terms){0};
    all.has_even |= !adds_no_term(inst);
    for (int i = 0; i < inst->arg_count; i++) {
        terms operand = terms_of(self, args[i]);
        all = sum_of(all, i < ir_first_carrier(inst) ? (terms){.is_related = operand.is_related}
                                                     : operand);
    }
    return inst->op == IR_SELECT || inst->op == IR_GATHER ? one_of(all) : all;
}

// A sum over all the vectors does not turn with them, and must not hide one that is added to it.
static terms without_whole_sums(const analysis *self, terms value) {
    if (value.columns == self->all_columns && !value.has_odd && !value.is_picked)
        value.columns = 0;
    return value;
}

static void add_terms(analysis *self, terms *to, terms more) {
    terms sum = sum_of(*to, more);
    self->has_changed |= sum.columns != to->columns || sum.has_even != to->has_even ||
                         sum.has_odd != to->has_odd || sum.is_related != to->is_related ||
                         sum.is_picked != to->is_picked;
    *to = sum;
}

static void spread_terms(analysis *self) {
    const ir_function *function = self->reverser->forward->element;
    do {
        self->has_changed = false;
        ps_charge_steps(self->reverser->arena, function->id_count);
        IR_FOR_EACH (inst, function) {
            terms found = without_whole_sums(self, find_terms(self, inst));
            add_terms(self, &self->values[(inst->op == IR_SET ? inst->link : inst)->id], found);
            if (ir_is_write(inst))
                add_terms(self, &self->memories[inst->memory->id], found);
        }
    } while (self->has_changed);
}

// Pairs are bits too: bit k stands for columns k and k + 1.
static unsigned pairs_split_by(unsigned columns) {
    return columns ^ columns >> 1;
}

static unsigned pairs_perhaps_split_by(terms value) {
    return value.is_picked ? value.columns | value.columns >> 1 : pairs_split_by(value.columns);
}

// The vectors' terms may meet only in the memory that they are added to.
static unsigned pairs_of_result(const analysis *self, const ir_inst *write) {
    terms result =
        ir_is_addition(write) ? self->memories[write->memory->id] : self->values[write->id];
    return result.has_odd ? result.columns | result.columns >> 1 : pairs_split_by(result.columns);
}

static unsigned pairs_of_function(const analysis *self, const ir_inst *inst) {
    bool is_function =
        inst->op == IR_MATH || inst->op == IR_MIN || inst->op == IR_MAX || inst->op == IR_DIV;
    unsigned pairs = 0;
    for (int i = inst->op == IR_DIV; is_function && i < inst->arg_count; i++)
        pairs |= pairs_perhaps_split_by(terms_of(self, inst->args[i]));
    return pairs;
}

static unsigned pairs_of_product(const analysis *self, const ir_inst *product) {
    terms a = terms_of(self, product->args[0]), b = terms_of(self, product->args[1]);
    bool is_outer = !a.has_even && !b.has_even && a.columns == b.columns;
    return is_outer ? 0 : pairs_perhaps_split_by(a) & pairs_perhaps_split_by(b);
}

static unsigned find_turning_pairs(const analysis *self) {
    const ir_function *function = self->reverser->forward->element;
    uint8_t *weighed = PS_NEW_ARRAY(self->reverser->arena, uint8_t, function->id_count);
    unsigned pairs = 0;
    IR_FOR_EACH (inst, function) {
        if (!ir_is_active(self->reverser, inst))
            continue;
        if (ir_is_write(inst) && inst->memory->space == IR_FIELD)
            pairs |= pairs_of_result(self, inst);
        pairs |= pairs_of_function(self, inst);
        if (!is_product(inst))
            continue;
        pairs |= pairs_of_product(self, inst);
        for (int i = 0; i < 2; i++) {
            terms factor = terms_of(self, inst->args[i]);
            if (factor.has_even && !factor.is_related)
                weighed[inst->args[i]->id] |= terms_of(self, inst->args[!i]).columns;
        }
    }
    for (int id = 0; id < function->id_count; id++)
        pairs |= pairs_split_by(weighed[id]);
    return pairs;
}

void ir_find_fatal_ties(ir_reverser *self) {
    const ir_kernel *forward = self->forward;
    int ids = forward->element->id_count;
    const ir_block **checked_in = PS_NEW_ARRAY(self->arena, const ir_block *, ids);
    IR_FOR_EACH (inst, forward->element) {
        if (!is_active_vector(self, inst) || checked_in[inst->args[0]->id] == inst->parent)
            continue;
        checked_in[inst->args[0]->id] = inst->parent;
        analysis found = {.reverser = self,
                          .ties = inst->args[0],
                          .all_columns = (1U << inst->detail.kind) - 1,
                          .values = PS_NEW_ARRAY(self->arena, terms, ids),
                          .memories = PS_NEW_ARRAY(self->arena, terms, forward->memory_count)};
        spread_terms(&found);
        self->fatal_ties[inst->id] = (uint8_t)find_turning_pairs(&found);
    }
}

static ir_inst *has_fatal_tie(ir_reverser *self, const ir_inst *mark) {
    ir_inst *ties = ir_with_integer(&self->builder, IR_AND, ir_replayed(self, mark->args[0]),
                                    self->fatal_ties[mark->id]);
    return ir_with_integer(&self->builder, IR_NE, ties, 0);
}

// The marks of one matrix stand together.
static bool is_of_matrix(const ir_inst *inst, const ir_inst *mark) {
    return inst && inst->op == IR_WITH_MARGIN && inst->detail.index == mark->detail.index;
}

// Of a matrix, it is the last to be reversed.
static bool is_first_active(const ir_reverser *self, const ir_inst *mark) {
    for (const ir_inst *inst = mark->previous; is_of_matrix(inst, mark); inst = inst->previous)
        if (ir_is_active(self, inst))
            return false;
    return true;
}

static ir_inst *cotangent_at(ir_reverser *self, const ir_inst *first, int row, int column) {
    for (const ir_inst *inst = first; is_of_matrix(inst, first); inst = inst->next)
        if (inst->detail.kind == row && inst->detail.axis == column && ir_is_active(self, inst))
            return ir_convert(&self->builder, first->type,
                              ir_get(&self->builder, self->cotangents[inst->id]));
    return ir_integer(&self->builder, first->type, 0);
}

static ir_inst *larger(ir_builder *builder, ir_inst *size, ir_inst *value) {
    return ir_binary(builder, IR_MAX, size, ir_call_math(builder, IR_MATH_FABS, value, NULL));
}

// The matrix is symmetric, so all that counts of its cotangent is the sum with its transpose.
static ir_inst *cancels(ir_reverser *self, const ir_inst *first) {
    ir_builder *builder = &self->builder;
    ir_inst *before = ir_integer(builder, first->type, 0), *after = before;
    for (const ir_inst *inst = first; is_of_matrix(inst, first); inst = inst->next) {
        ir_inst *own = cotangent_at(self, first, inst->detail.kind, inst->detail.axis);
        ir_inst *opposite = cotangent_at(self, first, inst->detail.axis, inst->detail.kind);
        before = larger(builder, before, own);
        after = larger(builder, after, ir_binary(builder, IR_ADD, own, opposite));
    }
    return ir_binary(builder, IR_LT, after,
                     ir_binary(builder, IR_MUL, before, ir_replayed(self, first->args[0])));
}

void ir_check_mark(ir_reverser *self, const ir_inst *mark) {
    bool is_tie = mark->op == IR_WITH_TIES;
    if (is_tie ? !self->fatal_ties[mark->id] : !is_first_active(self, mark))
        return;
    ir_inst *fails = is_tie ? has_fatal_tie(self, mark) : cancels(self, mark);
    ir_inst *zero = ir_integer(&self->builder, PS_I64, 0);
    ir_emit(&self->builder, (ir_inst){.op = IR_FAULT,
                                      .detail = {.kind = IR_ASSERTION, .index = mark->detail.index},
                                      IR_ARGS(fails, zero, zero)});
}
