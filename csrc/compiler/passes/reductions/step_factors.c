// Takes apart a combining step that works on its input before it lets that meet the accumulator, as
// `if (isnan(x) || abs(x) > s) s = abs(x)` does. That work suits elements, but not partial results.
#include "compiler/ir/rewrite.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/reductions/trials.h"

// Where a value comes from, if not from one scalar of the input.
enum { FROM_CONSTANTS = -1, FROM_MORE = -2 };

typedef struct {
    ir_rewriter rewriter;
    const ir_step *step;
    int *origins;           // By id.
    const ir_inst **mapped; // By scalar: what it has become when it meets the rest, or NULL.
} factorizer;

static int origin_of(const factorizer *self, const ir_inst *inst) {
    return ir_is_constant(inst) ? FROM_CONSTANTS : self->origins[inst->id];
}

static int join_origins(int a, int b) {
    if (a == FROM_CONSTANTS || b == FROM_CONSTANTS)
        return a == FROM_CONSTANTS ? b : a;
    return a == b ? a : FROM_MORE;
}

static void find_origins(factorizer *self, ps_arena *arena, const ir_function *function) {
    self->origins = PS_NEW_ARRAY(arena, int, function->id_count);
    IR_FOR_EACH (inst, function) {
        int origin =
            ir_op_has(inst->op, IR_PURE) && !ir_enclosing(inst) ? FROM_CONSTANTS : FROM_MORE;
        if (inst->op == IR_OPERAND)
            origin = inst->detail.kind == 1 && !ir_enclosing(inst) ? inst->detail.index : FROM_MORE;
        for (int i = 0; i < inst->arg_count; i++)
            origin = join_origins(origin, origin_of(self, inst->args[i]));
        self->origins[inst->id] = origin;
    }
}

// So that the product in `s + x * x` is a value of its own.
static ir_inst *separate_products(ir_rewriter *rewriter, const ir_inst *old) {
    const factorizer *self = (factorizer *)rewriter;
    if (old->op != IR_FMA || origin_of(self, old) != FROM_MORE ||
        join_origins(origin_of(self, old->args[0]), origin_of(self, old->args[1])) < 0)
        return ir_copy(rewriter, old);
    ir_inst *left = ir_mapped(rewriter, old->args[0]), *right = ir_mapped(rewriter, old->args[1]);
    ir_inst *product = ir_binary(&rewriter->builder, IR_MUL, left, right);
    return ir_binary(&rewriter->builder, IR_ADD, product, ir_mapped(rewriter, old->args[2]));
}

// A scalar is mapped if it meets the rest as just one value of its own type. False if none is.
static bool find_mapped(factorizer *self, ps_arena *arena, const ir_function *function) {
    bool *is_ambiguous = PS_NEW_ARRAY(arena, bool, self->step->count), has_any = false;
    IR_FOR_EACH (inst, function)
        for (int i = 0; origin_of(self, inst) == FROM_MORE && i < inst->arg_count; i++) {
            const ir_inst *value = inst->args[i];
            int scalar = origin_of(self, value);
            if (scalar < 0 || value->type != self->step->accumulators[scalar].type)
                continue;
            is_ambiguous[scalar] |= self->mapped[scalar] && self->mapped[scalar] != value;
            self->mapped[scalar] = value;
        }
    for (int i = 0; i < self->step->count; i++) {
        if (is_ambiguous[i] || (self->mapped[i] && self->mapped[i]->op == IR_OPERAND))
            self->mapped[i] = NULL;
        has_any |= self->mapped[i] != NULL;
    }
    return has_any;
}

static ir_inst *keep_map(ir_rewriter *rewriter, const ir_inst *old) {
    return origin_of((factorizer *)rewriter, old) == FROM_MORE ? NULL : ir_copy(rewriter, old);
}

static const ir_function *build_map(factorizer *self, ps_arena *arena,
                                    const ir_function *function) {
    ir_builder *builder = &self->rewriter.builder;
    ir_rewrite(&self->rewriter, arena, function, false, keep_map);
    for (int i = 0; i < self->step->count; i++)
        ir_result(builder, i,
                  self->mapped[i] ? ir_mapped(&self->rewriter, self->mapped[i])
                                  : ir_operand(builder, self->step->accumulators[i].type, 1, i));
    return ir_simplify(arena, builder->function);
}

// Any other use of the input, such as a test for NaN, gets the mapped value too.
static ir_inst *drop_map(ir_rewriter *rewriter, const ir_inst *old) {
    const factorizer *self = (factorizer *)rewriter;
    int scalar = origin_of(self, old);
    return scalar >= 0 && self->mapped[scalar] == old
               ? ir_operand(&rewriter->builder, old->type, 1, scalar)
               : ir_copy(rewriter, old);
}

ir_factors ir_factor_step(ps_arena *arena, const ir_step *step) {
    factorizer self = {.step = step, .mapped = PS_NEW_ARRAY(arena, const ir_inst *, step->count)};
    const ir_function *function = ir_simplify_for_analysis(arena, step->function);
    find_origins(&self, arena, function);
    function = ir_rewrite(&self.rewriter, arena, function, true, separate_products);
    find_origins(&self, arena, function);
    if (!find_mapped(&self, arena, function))
        return (ir_factors){0};
    ir_factors factors = {.map = build_map(&self, arena, function)};
    factors.combine =
        ir_simplify(arena, ir_rewrite(&self.rewriter, arena, function, false, drop_map));
    return factors;
}

typedef struct {
    ir_rewriter rewriter;
    int start;
} starter;

static ir_inst *fix_accumulators(ir_rewriter *rewriter, const ir_inst *old) {
    if (old->op != IR_OPERAND)
        return ir_copy(rewriter, old);
    return old->detail.kind
               ? ir_operand(&rewriter->builder, old->type, 0, old->detail.index)
               : ir_integer(&rewriter->builder, old->type, ((starter *)rewriter)->start);
}

const ir_function *ir_first_step(ps_arena *arena, const ir_step *step, int start) {
    starter self = {.start = start};
    return ir_rewrite(&self.rewriter, arena, step->function, false, fix_accumulators);
}

typedef struct {
    ir_rewriter rewriter;
    ir_inst **passed; // By scalar.
} chainer;

static ir_inst *hold_results(ir_rewriter *rewriter, const ir_inst *old) {
    if (old->op != IR_RESULT)
        return ir_copy(rewriter, old);
    ((chainer *)rewriter)->passed[old->detail.index] = ir_mapped(rewriter, old->args[0]);
    return NULL;
}

static ir_inst *take_results(ir_rewriter *rewriter, const ir_inst *old) {
    return old->op == IR_OPERAND ? ((chainer *)rewriter)->passed[old->detail.index]
                                 : ir_copy(rewriter, old);
}

const ir_function *ir_chain(ps_arena *arena, const ir_function *first, const ir_function *second,
                            int count) {
    chainer self = {.passed = PS_NEW_ARRAY(arena, ir_inst *, count)};
    ir_rewrite(&self.rewriter, arena, first, false, hold_results);
    ir_rewrite_append(&self.rewriter, second, take_results);
    return self.rewriter.builder.function;
}
