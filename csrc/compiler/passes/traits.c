// Sums up functions in one walk, which allocates nothing.
#include "compiler/passes/traits.h"

#include "base/integers.h"

enum { MAX_COUNTED_TABLES = 32, MAX_COUNTED_ATOMICS = 1 << 12 };

typedef struct {
    ir_traits traits;
    const ir_memory *tables[MAX_COUNTED_TABLES]; // Any others count at each of their loads.
    int table_count;
    uint64_t last_positions; // Of the latest load in a counted loop that had any.
} survey;

static void count_table(survey *self, const ir_memory *table) {
    for (int i = 0; i < self->table_count; i++)
        if (self->tables[i] == table)
            return;
    if (self->table_count < MAX_COUNTED_TABLES)
        self->tables[self->table_count++] = table;
    self->traits.table_bytes += ir_memory_span(table, 0) * ps_scalar_bytes(table->type);
}

// A bit for each axis whose position it uses. A stream's own element may be broadcast along any.
static uint64_t positions_of(const ir_inst *value, int depth) {
    if (value->op == IR_POSITION || value->op == IR_INPUT_POSITION)
        return UINT64_C(1) << (value->detail.axis & 31);
    uint64_t positions = ir_is_here(value) ? UINT64_C(1) << (32 + value->memory->field % 32) : 0;
    for (int i = 0; depth && i < value->arg_count; i++)
        positions |= positions_of(value->args[i], depth - 1);
    return positions;
}

static void survey_load(survey *self, const ir_inst *load) {
    enum { DEPTH = 8 };
    uint64_t last = self->last_positions;
    uint64_t own = ir_is_inside(load, IR_FOR) ? positions_of(load->args[0], DEPTH) : 0;
    self->traits.may_be_product |= own & ~last && last & ~own;
    self->last_positions = own ? own : last;
}

static int64_t guess_rounds(const ir_inst *loop) {
    enum { USUAL_ROUNDS = 16 };
    for (int i = 0; i < loop->arg_count; i++)
        if (loop->args[i]->op != IR_CONST || loop->args[i]->low < 0)
            return loop->args[i]->op == IR_CONST ? 1 : USUAL_ROUNDS;
    int64_t span = loop->args[1]->low - loop->args[0]->low;
    return loop->args[2]->low ? ps_greatest(span / loop->args[2]->low, 1) : 1;
}

// Branches are taken to run.
static int count_runs(const ir_inst *inst) {
    int64_t runs = 1;
    for (const ir_inst *at = ir_enclosing(inst); at; at = ir_enclosing(at))
        if (at->op == IR_FOR)
            runs = ps_least(runs * ps_least(guess_rounds(at), MAX_COUNTED_ATOMICS),
                            MAX_COUNTED_ATOMICS);
    return (int)runs;
}

static void survey_function(survey *self, const ir_function *function) {
    ir_traits *traits = &self->traits;
    IR_FOR_EACH (inst, function) {
        traits->instructions++;
        traits->can_fault |= inst->op == IR_FAULT;
        traits->has_loops |= ir_is_loop(inst);
        traits->has_slow_math |= ir_is_slow_math(inst);
        if (inst->op == IR_ATOMIC && inst->memory->space == IR_FIELD) {
            traits->has_atomics = true;
            traits->atomics =
                (int)ps_least(traits->atomics + count_runs(inst), MAX_COUNTED_ATOMICS);
        }
        for (int i = 0; i < inst->arg_count; i++)
            traits->awaits_atomics |= inst->args[i]->op == IR_ATOMIC && ir_is_in_loop(inst);
        if (inst->op == IR_LOAD)
            survey_load(self, inst);
        if (inst->memory && inst->memory->space == IR_TABLE)
            count_table(self, inst->memory);
    }
}

ir_traits ir_find_function_traits(const ir_function *function) {
    survey self = {0};
    survey_function(&self, function);
    return self.traits;
}

ir_traits ir_find_traits(const ir_kernel *kernel) {
    survey self = {
        .traits = {.can_fault = kernel->compare || (kernel->finishes_by_pushing &&
                                                    ir_contains(kernel->finish, IR_FAULT)),
                   .uses_positions = kernel->leading_axes || kernel->trailing_axes ||
                                     kernel->uses_flat_position ||
                                     kernel->signature.min_domain_rank}};
    survey_function(&self, kernel->element);
    if (kernel->combine)
        survey_function(&self, kernel->combine);
    for (int i = 0; i < kernel->signature.param_count; i++) {
        const ps_param *param = &kernel->signature.params[i];
        self.traits.can_fault |= param->push_bound > 0;
        self.traits.has_scatters |= param->role == PS_ROLE_SCATTER;
        self.traits.has_outputs |= param->role == PS_ROLE_OUTPUT;
    }
    return self.traits;
}
