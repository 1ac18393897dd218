// A kernel with vouts runs as a scan of how often each instance pushes. Its element is the body
// with nothing left but that count. Its finish is the whole body, and is told where its pushes
// start (tuple 0) and where the room for them ends (tuple 1). It gives back where the next ones
// start.
//
// Plain code, and kernels with groups or bins, which only a map's schedule has, run as two maps
// with a scan between them: `counting` records each instance's count, and `pushing` runs the body.
// If the count depends on memory that the kernel changes, the body must run only once. Then
// `counting` is the body and stores into a staging area, with room for every instance's bound, and
// `pushing` just moves the values together.
//
// A CPU's finish has no lanes, so a heavy body also gets a scan that stages: its element is the
// body, and its finish moves the values together.
//
// All these have two more parameters for each vout, which only the maps and that scan use: its
// marks, a long for each instance after a leading zero, and its staging area.
#include <string.h>

#include "compiler/ir/accesses.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/pipeline.h"
#include "compiler/passes/work.h"

enum { MAX_DEFERRED_SCALARS = 4, MAX_NARROW_BOUND = 1 << 20, HEAVY_WORK = 128 };

typedef struct {
    int param;
    int marks, staged; // Fields. The staging area has one for each of the parameter's.
    int site;
    ir_inst *pushed; // The VAR that counts, in the function being built.
} vout;

typedef enum { ONLY_COUNT, STAGE, PUSH_IN_PLACE } push_mode;

typedef struct {
    ir_rewriter rewriter;
    ps_arena *arena;
    ir_draft extended; // The kernel with the extra parameters.
    PS_LIST(vout) vouts;
    push_mode mode;
    bool is_scan;
    ps_scalar count_type;
    // VARs for a push that is being moved out of its branch: whether it was reached, and its
    // values.
    ir_inst *is_deferred, *deferred[MAX_DEFERRED_SCALARS];
} expander;

static ps_field with_first_axis(ps_field field) {
    memmove(field.lengths + 1, field.lengths, (size_t)field.rank++ * sizeof(int64_t));
    field.lengths[0] = 0;
    field.is_subscripted = true;
    return field;
}

static const char *add_scatter(ir_draft *draft, const char *vout_name, const char *suffix) {
    const char *name = ps_format(draft->arena, "%s.%s", vout_name, suffix);
    ir_add_param(draft, (ps_param){.name = name, .role = PS_ROLE_SCATTER, .array_rank = 1});
    return name;
}

static ps_location first_push(const ir_function *function, int param) {
    IR_FOR_EACH (inst, function)
        if (inst->op == IR_PUSH && inst->detail.index == param)
            return inst->where;
    return NULL;
}

// The vout itself becomes a scatter.
static void add_vout(expander *self, int index) {
    ir_draft *draft = &self->extended;
    ps_param param = draft->params[index];
    draft->params[index].role = PS_ROLE_SCATTER;
    ir_site site = {.kind = IR_SITE_PUSH,
                    .where = first_push(draft->kernel->element, index),
                    .name = param.name,
                    .axis = -1};
    const char *name = add_scatter(draft, param.name, "marks");
    int marks =
        ir_add_field(draft, with_first_axis((ps_field){.path = "", .scalar = PS_I64}), name);
    name = add_scatter(draft, param.name, "staged");
    for (int field = param.first_field; field < param.first_field + param.field_count; field++) {
        draft->fields[field] = with_first_axis(draft->fields[field]);
        ir_add_field(draft, draft->fields[field], name);
        ir_renew_memory(draft, field, draft->memories[field]->name);
    }
    vout out = {
        .param = index, .marks = marks, .staged = marks + 1, .site = ir_add_site(draft, site)};
    PS_APPEND(self->arena, self->vouts, out);
}

static const ps_param *param_of(const expander *self, const vout *out) {
    return &self->extended.params[out->param];
}

// Where a vout's field goes in the end, or for the time being.
static const ir_memory *memory_of(const expander *self, const vout *out, int field,
                                  bool is_staged) {
    return self->extended
        .memories[field + (is_staged ? out->staged : param_of(self, out)->first_field)];
}

// Scalar `part` of element `index`.
static ir_inst *offset_in(ir_builder *builder, const ir_memory *memory, ir_inst *index,
                          int64_t part) {
    ir_element element = ir_element_at(builder, memory, &index, 1, part);
    return ir_offset(builder, &element);
}

static ir_inst *ordinal(ir_builder *builder) {
    return ir_emit(builder, (ir_inst){.op = IR_ORDINAL, .type = PS_I64});
}

// Of this instance's start, or with `is_end` of its end.
static ir_inst *mark_offset(ir_builder *builder, const ir_memory *marks, bool is_end) {
    return offset_in(builder, marks, ir_with_integer(builder, IR_ADD, ordinal(builder), is_end), 0);
}

static ir_inst *load_mark(expander *self, const vout *out, bool is_end) {
    const ir_memory *marks = self->extended.memories[out->marks];
    ir_builder *builder = &self->rewriter.builder;
    return ir_load(builder, marks, mark_offset(builder, marks, is_end));
}

static ir_inst *staging_index(expander *self, const vout *out, ir_inst *count) {
    ir_builder *builder = &self->rewriter.builder;
    int64_t bound = param_of(self, out)->push_bound;
    return ir_binary(builder, IR_ADD, ir_with_integer(builder, IR_MUL, ordinal(builder), bound),
                     ir_convert(builder, PS_I64, count));
}

// Where this instance's pushes start, or where the room for them ends.
static ir_inst *find_mark(expander *self, const vout *out, bool is_end) {
    ir_builder *builder = &self->rewriter.builder;
    if (!self->is_scan)
        return load_mark(self, out, is_end);
    ir_inst *mark = ir_operand(builder, self->count_type, is_end, (int)(out - self->vouts.items));
    if (!is_end)
        return mark;
    // The host may have guessed the length.
    ir_inst *length = ir_extent(builder, memory_of(self, out, 0, false), 0);
    return ir_binary(builder, IR_MIN, mark, ir_convert(builder, self->count_type, length));
}

static void store_pushed(expander *self, const vout *out, ir_inst *const *value, ir_inst *count) {
    ir_builder *builder = &self->rewriter.builder;
    bool is_staged = self->mode == STAGE;
    ir_inst *index = is_staged ? staging_index(self, out, count)
                               : ir_binary(builder, IR_ADD, find_mark(self, out, false), count);
    // The second run pushes as often as the first, unless the driver rounds the two differently.
    ir_inst *has_room = is_staged ? ir_integer(builder, PS_BOOL, 1)
                                  : ir_binary(builder, IR_LT, index, find_mark(self, out, true));
    ir_inst *guard = ir_open(builder, IR_IF, has_room);
    index = ir_convert(builder, PS_I64, index);
    for (int i = 0; i < param_of(self, out)->field_count; i++) {
        const ir_memory *memory = memory_of(self, out, i, is_staged);
        for (int64_t part = 0; part < ir_memory_span(memory, 1); part++)
            ir_store(builder, memory, offset_in(builder, memory, index, part), *value++);
    }
    ir_close(builder, guard);
}

// Unless `is_reached` is NULL, the values are stored whatever it says. If the place is within the
// room, a later push of the same work-item takes it again.
static void expand_push(expander *self, const ir_inst *push, ir_inst *const *values,
                        ir_inst *is_reached) {
    ir_builder *builder = &self->rewriter.builder;
    const vout *out = self->vouts.items;
    while (out->param != push->detail.index)
        out++;
    int64_t bound = param_of(self, out)->push_bound;
    ir_inst *count = ir_get(builder, out->pushed);
    ir_inst *limit = ir_integer(builder, self->count_type, bound);
    ir_inst *is_allowed =
        bound ? ir_binary(builder, IR_LT, count, limit) : ir_integer(builder, PS_BOOL, 1);
    if (bound && self->mode != ONLY_COUNT)
        ir_fault(builder, ir_both(builder, is_reached, ir_unary(builder, IR_NOT, is_allowed)),
                 out->site, ir_convert(builder, PS_I64, count), ir_integer(builder, PS_I64, bound));
    ir_inst *guard = ir_open(builder, IR_IF, is_allowed);
    if (self->mode != ONLY_COUNT)
        store_pushed(self, out, values, count);
    ir_inst *step = is_reached ? ir_convert(builder, self->count_type, is_reached)
                               : ir_integer(builder, self->count_type, 1);
    ir_set(builder, out->pushed, ir_binary(builder, IR_ADD, count, step));
    ir_close(builder, guard);
}

// False if the block has any effect but one push, which is then *push.
static bool only_pushes_once(const ir_block *block, const ir_inst **push) {
    for (const ir_inst *inst = block->first; inst; inst = inst->next) {
        if (inst->op == IR_PUSH && !*push && inst->arg_count <= MAX_DEFERRED_SCALARS)
            *push = inst;
        else if (inst->op == IR_IF ? !only_pushes_once(inst->body, push) ||
                                         !only_pushes_once(inst->otherwise, push)
                                   : !ir_is_pure(inst) && (inst->op < IR_VAR || inst->op > IR_SET))
            return false;
    }
    return true;
}

// What is left of the branch can become selects, so a filter has no jump to mispredict.
static ir_inst *push_after_branch(expander *self, const ir_inst *branch, const ir_inst *push) {
    ir_builder *builder = &self->rewriter.builder;
    ir_inst *is_reached = self->is_deferred = ir_variable(builder, PS_BOOL, "pushes");
    for (int i = 0; i < push->arg_count; i++)
        self->deferred[i] = ir_variable(builder, push->args[i]->type, NULL);
    ir_inst *copy = ir_copy(&self->rewriter, branch);
    self->is_deferred = NULL;
    for (int i = 0; i < push->arg_count; i++)
        self->deferred[i] = ir_get(builder, self->deferred[i]);
    expand_push(self, push, self->deferred, ir_get(builder, is_reached));
    return copy;
}

static void rewrite_push(expander *self, const ir_inst *push) {
    ir_builder *builder = &self->rewriter.builder;
    ir_inst **values = PS_NEW_ARRAY(self->arena, ir_inst *, push->arg_count);
    for (int i = 0; i < push->arg_count; i++)
        values[i] = ir_mapped(&self->rewriter, push->args[i]);
    if (!self->is_deferred) {
        expand_push(self, push, values, NULL);
        return;
    }
    ir_set(builder, self->is_deferred, ir_integer(builder, PS_BOOL, 1));
    for (int i = 0; i < push->arg_count; i++)
        ir_set(builder, self->deferred[i], values[i]);
}

static ir_inst *rewrite(ir_rewriter *rewriter, const ir_inst *old) {
    expander *self = (expander *)rewriter;
    if (old->op == IR_PUSH) {
        rewrite_push(self, old);
        return NULL;
    }
    const ir_inst *push = NULL;
    if (old->op == IR_IF && self->is_scan && self->mode != ONLY_COUNT && !self->is_deferred &&
        only_pushes_once(old->body, &push) && only_pushes_once(old->otherwise, &push) && push)
        return push_after_branch(self, old, push);
    if (self->mode != ONLY_COUNT)
        return ir_copy(rewriter, old);
    if (old->op == IR_ATOMIC)
        return ir_load(&rewriter->builder, old->memory, ir_mapped(rewriter, old->args[0]));
    bool is_effect = old->op == IR_FAULT || old->op == IR_PRINT || old->op == IR_BARRIER ||
                     (old->op == IR_STORE && old->memory->space != IR_PRIVATE);
    return is_effect ? NULL : ir_copy(rewriter, old);
}

static void give_count(expander *self, int index) {
    ir_builder *builder = &self->rewriter.builder;
    const vout *out = &self->vouts.items[index];
    const ir_memory *marks = self->extended.memories[out->marks];
    ir_inst *count = ir_get(builder, out->pushed);
    if (self->is_scan && self->mode == PUSH_IN_PLACE)
        ir_result(builder, index, ir_binary(builder, IR_ADD, find_mark(self, out, false), count));
    else if (self->is_scan)
        ir_result(builder, index, count);
    if (self->mode == STAGE || (self->mode == ONLY_COUNT && !self->is_scan))
        ir_store(builder, marks, mark_offset(builder, marks, true),
                 ir_convert(builder, PS_I64, count));
}

static const ir_function *expand_body(expander *self, push_mode mode) {
    ir_builder *builder = &self->rewriter.builder;
    self->mode = mode;
    ir_rewrite_start(&self->rewriter, self->arena, self->extended.kernel->element, false, rewrite);
    for (int i = 0; i < self->vouts.count; i++)
        self->vouts.items[i].pushed = ir_variable(builder, self->count_type, "pushed");
    ir_rewrite_block(&self->rewriter, self->extended.kernel->element->body);
    for (int i = 0; i < self->vouts.count; i++)
        give_count(self, i);
    // Even plain code must lose the loads that only its effects needed.
    return mode == ONLY_COUNT ? ir_simplify(self->arena, builder->function) : builder->function;
}

// A scan's marks are still counts, and those of the maps have been summed.
static void move_staged(expander *self, const vout *out) {
    ir_builder *builder = &self->rewriter.builder;
    ir_inst *start = ir_convert(builder, PS_I64, find_mark(self, out, false));
    ir_inst *mark = load_mark(self, out, true);
    ir_inst *total = self->is_scan ? mark : ir_binary(builder, IR_SUB, mark, start);
    ir_inst *one = ir_integer(builder, PS_I64, 1), *moved = total;
    // As in expand_push, a filter stores whether or not it pushed, and so has no jump to
    // mispredict.
    if (self->is_scan && param_of(self, out)->push_bound == 1) {
        ir_inst *end = ir_convert(builder, PS_I64, find_mark(self, out, true));
        moved = ir_convert(builder, PS_I64, ir_binary(builder, IR_LT, start, end));
    }
    ir_inst *loop =
        ir_open_for(builder, ir_integer(builder, PS_I64, 0), moved, one, (ir_detail){0});
    ir_inst *count = ir_counter(loop), *to = ir_binary(builder, IR_ADD, start, count);
    // Lanes that are switched off load too, so the place must exist whatever the counter is.
    ir_inst *from = staging_index(
        self, out, ir_with_integer(builder, IR_MIN, count, param_of(self, out)->push_bound - 1));
    for (int i = 0; i < param_of(self, out)->field_count; i++) {
        const ir_memory *staged = memory_of(self, out, i, true);
        const ir_memory *values = memory_of(self, out, i, false);
        for (int64_t part = 0; part < ir_memory_span(values, 1); part++) {
            ir_inst *value = ir_load(builder, staged, offset_in(builder, staged, from, part));
            ir_store(builder, values, offset_in(builder, values, to, part), value);
        }
    }
    ir_close(builder, loop);
    if (self->is_scan)
        ir_result(builder, (int)(out - self->vouts.items),
                  ir_convert(builder, self->count_type, ir_binary(builder, IR_ADD, start, total)));
}

static const ir_function *build_mover(expander *self) {
    self->rewriter.builder = ir_start_function(self->arena, false);
    for (int i = 0; i < self->vouts.count; i++)
        move_staged(self, &self->vouts.items[i]);
    return self->rewriter.builder.function;
}

// `model` is the extended kernel, or a changed copy.
static const ir_kernel *derive(expander *self, const ir_kernel *model, const ir_function *element) {
    ir_draft draft = ir_start_draft(self->extended.context, model);
    draft.kernel->element = element;
    return ir_run_stage(&draft, IR_STAGE_FINISH);
}

static const ir_kernel *derive_scan(expander *self, ps_scalar count_type, bool stages) {
    self->is_scan = true;
    self->count_type = count_type;
    ir_accumulator *counts = PS_NEW_ARRAY(self->arena, ir_accumulator, self->vouts.count);
    ir_builder seed = ir_start_function(self->arena, false);
    for (int i = 0; i < self->vouts.count; i++) {
        counts[i] = (ir_accumulator){
            .type = count_type, .name = param_of(self, &self->vouts.items[i])->name, .op = IR_ADD};
        ir_result(&seed, i, ir_integer(&seed, count_type, 0));
    }
    ir_kernel scan = *self->extended.kernel;
    scan.signature.form = PS_FORM_MAPPED_FOLD;
    scan.finishes_by_pushing = true;
    scan.accumulators = counts;
    scan.accumulator_count = self->vouts.count;
    scan.combine = ir_build_combine(self->arena, counts, self->vouts.count);
    scan.seed = seed.function;
    scan.finish = stages ? build_mover(self) : expand_body(self, PUSH_IN_PLACE);
    return derive(self, &scan, expand_body(self, stages ? STAGE : ONLY_COUNT));
}

static bool has_small_bounds(const expander *self) {
    for (int i = 0; i < self->vouts.count; i++) {
        int64_t bound = param_of(self, &self->vouts.items[i])->push_bound;
        if (!bound || bound > MAX_NARROW_BOUND)
            return false;
    }
    return true;
}

// A loop that pushes in every round has no more to do than the moving would.
static bool is_worth_staging(const ir_kernel *kernel) {
    IR_FOR_EACH (inst, kernel->element)
        if (inst->op == IR_PUSH && ir_is_in_loop(inst) && ir_enclosing(inst)->op != IR_IF)
            return false;
    return ir_count_work(kernel->element) >= HEAVY_WORK;
}

static const ir_inst *find_changing_load(const ir_function *function) {
    IR_FOR_EACH (inst, function)
        if (inst->op == IR_LOAD && !inst->memory->is_stable && inst->memory->space != IR_PRIVATE)
            return inst;
    return NULL;
}

static bool has_vouts(const ir_kernel *kernel) {
    for (int i = 0; i < kernel->signature.param_count; i++)
        if (kernel->signature.params[i].role == PS_ROLE_VOUT)
            return true;
    return false;
}

void ir_expand_pushes(ir_draft *draft) {
    ps_context *context = draft->context;
    ir_kernel *kernel = draft->kernel;
    if (!has_vouts(kernel))
        return;
    expander self = {
        .arena = draft->arena, .extended = ir_start_draft(context, kernel), .count_type = PS_I64};
    for (int i = 0; i < kernel->signature.param_count; i++)
        if (draft->params[i].role == PS_ROLE_VOUT)
            add_vout(&self, i);
    const ir_function *counter = expand_body(&self, ONLY_COUNT);
    const ir_inst *changing = find_changing_load(counter);
    for (int i = 0; changing && i < self.vouts.count; i++) {
        const ps_param *param = param_of(&self, &self.vouts.items[i]);
        if (!param->push_bound)
            ps_fail(context, changing->where,
                    "what the kernel '%s' pushes depends on '%s', which it also changes, so '%s' "
                    "needs a bound, as in vout[4]",
                    kernel->signature.name, changing->memory->name, param->name);
    }
    kernel->stages_pushes = changing != NULL;
    if (!changing && kernel->optimize && !kernel->signature.group_size &&
        !kernel->solely_updated_count) {
        kernel->wide_scan = derive_scan(&self, PS_I64, false);
        kernel->narrow_scan = has_small_bounds(&self) ? derive_scan(&self, PS_I32, false) : NULL;
        bool stages = kernel->narrow_scan && is_worth_staging(kernel);
        kernel->staging_scan = stages ? derive_scan(&self, PS_I32, true) : NULL;
        return;
    }
    kernel->counting =
        derive(&self, self.extended.kernel, changing ? expand_body(&self, STAGE) : counter);
    kernel->pushing = derive(&self, self.extended.kernel,
                             changing ? build_mover(&self) : expand_body(&self, PUSH_IN_PLACE));
}
