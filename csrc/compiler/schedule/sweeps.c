// Slices the element of a kernel with joined folds.
#include "compiler/schedule/sweeps.h"

#include <string.h>

enum { MAX_SAVED_BYTES = 32 * 1024 }; // Any device has that much local memory.

typedef enum { KEEPS_RESULTS, KEEPS_COMBINING, KEEPS_MAP, KEEPS_ROW, KEEPS_INVARIANTS } slice_kind;

typedef struct {
    slice_kind kind;
    ps_form form;
    int first, end; // Of the accumulators.
} slice;

// The result of a slow function, which one sweep may leave in local memory for later ones.
typedef struct {
    const slice *maker; // The first that needs it.
    bool is_costly, is_needed_again;
    ir_memory *memory;
} saving;

typedef struct {
    ir_rewriter rewriter;
    const ps_scheduler *whole;
    const slice *current;
    // By id.
    bool *is_invariant; // A float that a sweep takes as an OPERAND, being the same along the row.
    int *results;       // One more than the RESULT that gives it, in the slice of invariants.
    saving *savings;
} slicer;

static bool is_one_for_each_row(const ps_scheduler *whole, const ir_memory *memory) {
    const ps_key *key = whole->key;
    unsigned folded = (1U << key->rank) - (1U << key->kept_rank);
    return whole->kernel->signature.params[memory->param].role == PS_ROLE_ACCUMULATOR ||
           (key->fields[memory->field].track.still & folded) == folded;
}

static ir_inst *save_or_restore(slicer *self, const ir_inst *old, const saving *saved) {
    ir_builder *builder = &self->rewriter.builder;
    ir_inst *column =
        ir_emit(builder, (ir_inst){.op = IR_COORD,
                                   .type = self->whole->index_type,
                                   .detail.axis = (int16_t)self->whole->key->kept_rank,
                                   .high = PS_LONGEST_SAVED_ROW});
    if (saved->maker < self->current)
        return ir_load(builder, saved->memory, column);
    ir_inst *value = ir_copy(&self->rewriter, old);
    if (saved->maker == self->current)
        ir_store(builder, saved->memory, column, value);
    return value;
}

static ir_inst *copy_if_kept(ir_rewriter *rewriter, const ir_inst *old) {
    slicer *self = (slicer *)rewriter;
    const slice *wanted = self->current;
    if (old->op == IR_RESULT || (old->op == IR_OPERAND && wanted->kind == KEEPS_COMBINING)) {
        ir_inst renumbered = *old;
        renumbered.detail.index -= wanted->first;
        bool is_kept = old->op == IR_OPERAND ||
                       (old->detail.index >= wanted->first && old->detail.index < wanted->end);
        return is_kept ? ir_copy(rewriter, &renumbered) : NULL;
    }
    if (old->op == IR_FAULT && wanted->kind != KEEPS_MAP)
        return NULL;
    if (old->op == IR_STORE && old->memory->space == IR_FIELD &&
        wanted->kind != (is_one_for_each_row(self->whole, old->memory) ? KEEPS_ROW : KEEPS_MAP))
        return NULL;
    bool is_sweep = wanted->kind == KEEPS_RESULTS || wanted->kind == KEEPS_MAP;
    if (is_sweep && self->is_invariant[old->id])
        return ir_operand(&rewriter->builder, old->type, 0,
                          self->whole->kernel->accumulator_count + old->id);
    if (is_sweep && self->savings[old->id].memory)
        return save_or_restore(self, old, &self->savings[old->id]);
    ir_inst *copy = ir_copy(rewriter, old);
    if (wanted->kind == KEEPS_INVARIANTS && self->results[old->id])
        ir_result(&rewriter->builder, self->results[old->id] - 1, copy);
    return copy;
}

static const ir_function *cut(slicer *self, const slice *wanted) {
    const ir_kernel *kernel = self->whole->kernel;
    self->current = wanted;
    return ir_rewrite_and_simplify(
        &self->rewriter, self->whole->arena,
        wanted->kind == KEEPS_COMBINING ? kernel->combine : kernel->element, copy_if_kept);
}

// Whether the fold of the accumulators from `first` to `end` - 1 needs a total from `earliest` on.
static bool awaits(slicer *self, int first, int end, int earliest) {
    IR_FOR_EACH (inst, cut(self, &(slice){.kind = KEEPS_RESULTS, .first = first, .end = end}))
        if (inst->op == IR_OPERAND && inst->detail.index >= earliest)
            return true;
    return false;
}

// Neighbouring folds share a sweep if they can. Returns the end of the list.
static slice *list_folds(slicer *self, slice *next) {
    const ir_kernel *const *folds = self->whole->kernel->joined_folds;
    const ir_kernel *const *last = folds + self->whole->kernel->joined_fold_count - 1;
    for (int first = 0, end = 0; folds <= last; folds++) {
        ps_form form = folds[0]->signature.form;
        end += folds[0]->accumulator_count;
        if (folds < last && form == PS_FORM_MAPPED_FOLD && folds[1]->signature.form == form &&
            !awaits(self, end, end + folds[1]->accumulator_count, first))
            continue;
        *next++ = (slice){KEEPS_RESULTS, form, first, end};
        first = end;
    }
    return next;
}

static bool moves_by_itself(const slicer *self, const ir_inst *inst) {
    if (ir_is_here(inst))
        return !is_one_for_each_row(self->whole, inst->memory);
    return (ir_op_has(inst->op, IR_VARIES) && inst->op != IR_OPERAND) ||
           (inst->op == IR_LOAD && !ir_is_pure(inst));
}

// Marks what differs along the row. Returns whether it has found anything new.
static bool mark_moving(const slicer *self, bool *moves) {
    bool has_found = false;
    IR_FOR_EACH (inst, self->whole->kernel->element) {
        const ir_inst *owner = ir_enclosing(inst);
        bool is_moving = moves_by_itself(self, inst) || (owner && moves[owner->id]) ||
                         (inst->op == IR_GET && moves[inst->link->id]);
        for (int i = 0; i < inst->arg_count; i++)
            is_moving |= moves[inst->args[i]->id];
        bool *mark = &moves[(inst->op == IR_SET || inst->op == IR_EXIT ? inst->link : inst)->id];
        has_found |= is_moving && !*mark;
        *mark |= is_moving;
    }
    return has_found;
}

static void classify_values(slicer *self) {
    const ir_function *element = self->whole->kernel->element;
    bool *moves = PS_NEW_ARRAY(self->whole->arena, bool, element->id_count);
    while (mark_moving(self, moves))
        continue;
    for (const ir_inst *inst = element->body->first; inst; inst = inst->next) {
        if (!ps_is_float(inst->type) || !(ir_is_pure(inst) || inst->op == IR_GET))
            continue;
        self->is_invariant[inst->id] = !moves[inst->id] && !ir_op_has(inst->op, IR_SOURCE);
        self->savings[inst->id].is_costly = moves[inst->id] && ir_is_slow_math(inst);
    }
}

// A value that is restored needs nothing that went into it.
static void note_needs(slicer *self, const slice *sweep) {
    const ir_function *part = cut(self, sweep);
    bool *is_live = PS_NEW_ARRAY(self->whole->arena, bool, part->id_count);
    IR_FOR_EACH (inst, part)
        is_live[inst->id] = true;
    IR_FOR_EACH (old, self->whole->kernel->element) {
        saving *saved = &self->savings[old->id];
        const ir_inst *value = self->rewriter.values[old->id];
        if (!saved->is_costly || !value || !is_live[value->id])
            continue;
        saved->is_needed_again = saved->maker != NULL;
        if (saved->maker)
            continue;
        ir_memory *memory = PS_NEW(self->whole->arena, ir_memory);
        *memory = (ir_memory){.space = IR_SHARED, .type = old->type, .name = "saved", .rank = 1};
        *saved = (saving){.maker = sweep, .is_costly = true, .memory = memory};
    }
}

// Keeps those that a later sweep restores, while there is room.
static void place_savings(slicer *self) {
    ps_scheduled *result = self->whole->result;
    IR_FOR_EACH (old, self->whole->kernel->element) {
        saving *saved = &self->savings[old->id];
        ir_memory *memory = saved->memory;
        int64_t bytes = (int64_t)PS_LONGEST_SAVED_ROW * ps_scalar_bytes(old->type);
        if (!saved->is_needed_again || result->shared_bytes + bytes > MAX_SAVED_BYTES) {
            saved->memory = NULL;
            continue;
        }
        memory->id = result->memory_count++;
        memory->lengths[0] = PS_LONGEST_SAVED_ROW;
        memory->byte_offset = result->shared_bytes;
        result->shared_bytes += bytes;
    }
}

// NULL if it has nothing to do.
static ps_scheduler *schedule_apart(slicer *self, const slice *wanted) {
    const ps_scheduler *whole = self->whole;
    ir_kernel *kernel = PS_NEW(whole->arena, ir_kernel);
    *kernel = *whole->kernel;
    kernel->signature.form = wanted->form;
    kernel->element = cut(self, wanted);
    if (!kernel->element->body->first)
        return NULL;
    if (wanted->kind == KEEPS_RESULTS) {
        kernel->accumulators += wanted->first;
        kernel->accumulator_count = wanted->end - wanted->first;
        kernel->combine =
            cut(self, &(slice){KEEPS_COMBINING, wanted->form, wanted->first, wanted->end});
        kernel->finish = ir_start_function(whole->arena, false).function;
    }
    ps_scheduler *sweep = PS_NEW(whole->arena, ps_scheduler);
    *sweep = *whole;
    memset(sweep->bodies, 0, sizeof sweep->bodies);
    sweep->kernel = kernel;
    sweep->element = ps_specialize(sweep, kernel->element, PS_RESULTS_AS_THEY_ARE);
    return sweep;
}

static ps_sweep make_sweep(slicer *self, const slice *wanted) {
    const ir_kernel *kernel = self->whole->kernel;
    ps_sweep sweep = {.steps = schedule_apart(self, wanted)};
    if (!sweep.steps)
        return sweep;
    self->results = PS_NEW_ARRAY(self->whole->arena, int, kernel->element->id_count);
    IR_FOR_EACH (inst, sweep.steps->kernel->element) {
        int id = inst->op == IR_OPERAND ? inst->detail.index - kernel->accumulator_count : -1;
        if (id < 0 || self->results[id])
            continue;
        PS_APPEND(self->whole->arena, sweep.operands, inst->detail.index);
        self->results[id] = sweep.operands.count;
    }
    sweep.start = schedule_apart(self, &(slice){.kind = KEEPS_INVARIANTS, .form = PS_FORM_MAP});
    return sweep;
}

ps_sweeps ps_find_sweeps(const ps_scheduler *whole, bool saves) {
    int count = whole->kernel->element->id_count;
    slicer self = {.whole = whole,
                   .is_invariant = PS_NEW_ARRAY(whole->arena, bool, count),
                   .savings = PS_NEW_ARRAY(whole->arena, saving, count)};
    slice *folds = PS_NEW_ARRAY(whole->arena, slice, whole->kernel->joined_fold_count + 1);
    slice *map = list_folds(&self, folds);
    *map = (slice){.kind = KEEPS_MAP, .form = PS_FORM_MAP};
    ps_sweeps found = {.row =
                           schedule_apart(&self, &(slice){.kind = KEEPS_ROW, .form = PS_FORM_MAP})};
    classify_values(&self);
    if (saves) {
        for (const slice *each = folds; each <= map; each++)
            note_needs(&self, each);
        place_savings(&self);
    }
    for (const slice *each = folds; each < map; each++)
        PS_APPEND(whole->arena, found.folds, make_sweep(&self, each));
    found.map = make_sweep(&self, map);
    return found;
}
