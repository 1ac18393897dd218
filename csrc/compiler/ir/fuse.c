// A chain holds its value as memory would, so the rounding of a store to half, fixed or a narrow
// integer stays where it was. Multiplies and adds were contracted when each member was lowered, and
// no pass contracts them afterwards. So the merged kernel gives its members' very bits.
#include "compiler/ir/fuse.h"

#include <stdlib.h>

#include "compiler/ir/passes.h"
#include "compiler/ir/rewrite.h"
#include "compiler/support/text.h"
#include "compiler/support/worker.h"

// One member, and where its parts begin in the merged kernel.
typedef struct {
    const ir_kernel *kernel;
    int first_param, first_field, first_memory, first_accumulator;
} member;

typedef struct {
    ir_inst *variables[PS_MAX_WIDTH];
    ir_inst *earlier[PS_MAX_WIDTH]; // As the current member found them.
} chain;

typedef struct {
    ir_rewriter rewriter;
    ps_arena *arena;
    ir_kernel *kernel;
    ps_field *fields;
    const ir_link *links;
    member *members;
    int count;
    const member *current;
    const ir_memory **memories; // By the new id.
    chain *chains;              // By the field at their head.
} merger;

static const ir_memory *renumber(merger *self, const member *owner, const ir_memory *old) {
    const ir_memory **known = &self->memories[owner->first_memory + old->id];
    if (!*known) {
        ir_memory *memory = PS_NEW(self->arena, ir_memory);
        *memory = *old;
        memory->id += owner->first_memory;
        memory->field += owner->first_field;
        // A driver's compiler may reorder accesses of different types, even to one address.
        if (memory->space == IR_FIELD && self->links[memory->field].head != IR_UNCHAINED)
            memory->type = ir_stored_type((ps_scalar)self->links[memory->field].scalar);
        *known = memory;
    }
    return *known;
}

// A copy between streams of one type takes their scalars as plain bits.
static ir_inst *as_type(ir_builder *builder, ps_scalar type, ir_inst *value) {
    if (value->type == type)
        return value;
    bool are_integers = !ps_is_float(type) && !ps_is_float(value->type);
    return ir_retype(builder, are_integers ? IR_CONVERT : IR_BITCAST, type, value);
}

static ir_inst *element_offset(ir_builder *builder, const ir_memory *memory, int component) {
    ir_inst *index = ir_integer(builder, PS_I64, component);
    return ir_emit(builder, (ir_inst){.op = IR_OFFSET,
                                      .type = PS_I64,
                                      .memory = memory,
                                      .detail.kind = true,
                                      .args = &index,
                                      .arg_count = memory->rank});
}

static ir_inst *access_chain(merger *self, chain *values, const ir_inst *old) {
    ir_builder *builder = &self->rewriter.builder;
    const ir_inst *offset = old->args[0];
    int64_t component = offset->arg_count ? offset->args[0]->detail.integer : 0;
    if (old->op == IR_LOAD)
        return as_type(builder, old->type, values->earlier[component]);
    ir_inst *variable = values->variables[component];
    ir_set(builder, variable,
           as_type(builder, variable->type, ir_mapped(&self->rewriter, old->args[1])));
    return NULL;
}

static ir_inst *rewrite(ir_rewriter *rewriter, const ir_inst *old) {
    merger *self = (merger *)rewriter;
    if (ir_is_construct(old))
        return ir_copy(rewriter, old);
    ir_inst model = *old;
    if (old->memory)
        model.memory = renumber(self, self->current, old->memory);
    if ((old->op == IR_LOAD || old->op == IR_STORE) && model.memory &&
        model.memory->space == IR_FIELD && self->links[model.memory->field].head != IR_UNCHAINED)
        return access_chain(self, &self->chains[self->links[model.memory->field].head], old);
    if (old->op == IR_INPUT_POSITION || old->op == IR_PUSH)
        model.detail.index += self->current->first_param;
    if (old->op == IR_OPERAND || old->op == IR_RESULT)
        model.detail.index += self->current->first_accumulator;
    return ir_copy(rewriter, &model);
}

static void start_function(merger *self) {
    self->rewriter.builder = ir_start_function(self->arena, false);
    self->rewriter.rule = rewrite;
}

static void append(merger *self, const member *owner, const ir_function *function) {
    self->current = owner;
    self->rewriter.values = PS_NEW_ARRAY(self->arena, ir_inst *, function->id_count);
    ir_rewrite_block(&self->rewriter, function->body);
}

static void enter_chain(merger *self, int field) {
    ir_builder *builder = &self->rewriter.builder;
    const ir_memory *memory = self->kernel->field_memories[field];
    ir_link link = self->links[field];
    chain *values = &self->chains[link.head];
    for (int i = 0; i < ir_memory_span(memory, 0); i++) {
        if (link.head == field)
            values->variables[i] = ir_variable(builder, memory->type, memory->name);
        if (link.head == field && !link.starts_blank)
            ir_set(builder, values->variables[i],
                   ir_load(builder, memory, element_offset(builder, memory, i)));
        values->earlier[i] = ir_get(builder, values->variables[i]);
    }
}

static void store_chain(merger *self, int field) {
    ir_builder *builder = &self->rewriter.builder;
    const ir_memory *memory = self->kernel->field_memories[field];
    for (int i = 0; i < ir_memory_span(memory, 0); i++) {
        ir_inst *value = ir_get(builder, self->chains[self->links[field].head].variables[i]);
        ir_inst *offset = element_offset(builder, memory, i);
        ir_store(builder, memory, offset, value);
    }
}

// Every store comes after every load, so an output may take the memory of any chained input.
static const ir_function *join_elements(merger *self) {
    start_function(self);
    for (const member *each = self->members; each < self->members + self->count; each++) {
        for (int i = 0; i < each->kernel->signature.field_count; i++)
            if (self->links[each->first_field + i].head != IR_UNCHAINED)
                enter_chain(self, each->first_field + i);
        append(self, each, each->kernel->element);
    }
    for (int field = 0; field < self->kernel->signature.field_count; field++)
        if (self->links[field].is_stored)
            store_chain(self, field);
    return ir_simplify(self->arena, self->rewriter.builder.function);
}

// `place` is the offset in an ir_kernel of one of a reduction's functions.
static const ir_function *join_fold_functions(merger *self, size_t place) {
    bool is_present = false;
    start_function(self);
    for (const member *each = self->members; each < self->members + self->count; each++) {
        const ir_function *part = *(const ir_function *const *)((const char *)each->kernel + place);
        if (part)
            append(self, each, part);
        is_present |= part != NULL;
    }
    return is_present ? ir_simplify(self->arena, self->rewriter.builder.function) : NULL;
}

// As in "scale+step*3+total".
static const char *join_names(const merger *self) {
    ps_text text = {.arena = self->arena};
    for (int first = 0, end = 0; first < self->count; first = end) {
        const ir_kernel *kernel = self->members[first].kernel;
        while (end < self->count && self->members[end].kernel == kernel)
            end++;
        ps_text_printf(&text, "%s%s", first ? "+" : "", kernel->signature.name);
        if (end - first > 1)
            ps_text_printf(&text, "*%d", end - first);
    }
    return ps_text_string(&text);
}

static void add_member(merger *self, member *added, const ir_kernel *part) {
    ir_kernel *kernel = self->kernel;
    ps_kernel_signature *signature = &kernel->signature;
    *added = (member){part, signature->param_count, signature->field_count, kernel->memory_count,
                      kernel->accumulator_count};
    signature->param_count += part->signature.param_count;
    signature->field_count += part->signature.field_count;
    kernel->memory_count += part->memory_count;
    kernel->accumulator_count += part->accumulator_count;
    kernel->private_bytes += part->private_bytes;
    kernel->optimize = part->optimize;
    kernel->fast_math = part->fast_math;
    if (part->signature.form != PS_FORM_MAP)
        signature->form = part->signature.form;
    if (part->signature.min_domain_rank > signature->min_domain_rank)
        signature->min_domain_rank = part->signature.min_domain_rank;
    if (ir_find_traits(part).can_fault) {
        kernel->sites = part->sites;
        kernel->site_count = part->site_count;
    }
}

static void join_signatures(merger *self) {
    ir_kernel *kernel = self->kernel;
    int field_count = kernel->signature.field_count;
    ps_param *params = PS_NEW_ARRAY(self->arena, ps_param, kernel->signature.param_count);
    const ir_memory **memories = PS_NEW_ARRAY(self->arena, const ir_memory *, field_count);
    bool *is_clamped = PS_NEW_ARRAY(self->arena, bool, field_count);
    ir_accumulator *accumulators =
        PS_NEW_ARRAY(self->arena, ir_accumulator, kernel->accumulator_count);
    kernel->signature.params = params;
    kernel->signature.fields = self->fields = PS_NEW_ARRAY(self->arena, ps_field, field_count);
    kernel->field_memories = memories;
    kernel->is_clamped = is_clamped;
    kernel->accumulators = accumulators;
    for (const member *each = self->members; each < self->members + self->count; each++) {
        const ir_kernel *part = each->kernel;
        for (int i = 0; i < part->signature.param_count; i++, params++) {
            *params = part->signature.params[i];
            params->first_field += each->first_field;
        }
        for (int i = 0, field = each->first_field; i < part->signature.field_count; i++, field++) {
            self->fields[field] = part->signature.fields[i];
            self->fields[field].param += each->first_param;
            memories[field] = renumber(self, each, part->field_memories[i]);
            is_clamped[field] = part->is_clamped[i];
        }
        for (int i = 0; i < part->accumulator_count; i++)
            *accumulators++ = part->accumulators[i];
    }
}

// Outside the stack, so that it is intact after a longjmp.
typedef struct {
    ps_translation translation;
    ps_translated_kernel result;
    ps_context context;
    const ir_kernel *const *members;
    int count;
    const ir_link *links;
} merge_job;

static void merge(merge_job *job) {
    ps_arena *arena = job->context.arena;
    ir_kernel *kernel = PS_NEW(arena, ir_kernel);
    merger self = {.arena = arena,
                   .kernel = kernel,
                   .links = job->links,
                   .members = PS_NEW_ARRAY(arena, member, job->count),
                   .count = job->count};
    for (int i = 0; i < job->count; i++)
        add_member(&self, &self.members[i], job->members[i]);
    self.memories = PS_NEW_ARRAY(arena, const ir_memory *, kernel->memory_count);
    self.chains = PS_NEW_ARRAY(arena, chain, kernel->signature.field_count);
    kernel->signature.name = join_names(&self);
    join_signatures(&self);
    kernel->element = join_elements(&self);
    kernel->combine = join_fold_functions(&self, offsetof(ir_kernel, combine));
    kernel->seed = join_fold_functions(&self, offsetof(ir_kernel, seed));
    kernel->finish = join_fold_functions(&self, offsetof(ir_kernel, finish));
    kernel->compare = join_fold_functions(&self, offsetof(ir_kernel, compare));
    ir_summarize(arena, kernel, self.fields);
    ir_expand_pushes(&job->context, kernel);
    job->result = (ps_translated_kernel){.name = kernel->signature.name,
                                         .is_entry_point = true,
                                         .signature = &kernel->signature,
                                         .ir = kernel};
    job->translation.kernels = &job->result;
    job->translation.kernel_count = 1;
}

static void merge_or_escape(ps_worker *worker, void *argument) {
    (void)worker;
    merge_job *job = argument;
    jmp_buf escape;
    job->translation.arena.escape = &escape;
    if (setjmp(escape) == 0)
        merge(job);
    job->translation.arena.escape = NULL;
}

ps_translation *ir_merge_kernels(const ir_kernel *const *members, int count, const ir_link *links) {
    merge_job *job = calloc(1, sizeof *job);
    if (!job)
        return NULL;
    job->context.arena = &job->translation.arena;
    job->members = members;
    job->count = count;
    job->links = links;
    if (ps_run_worker(merge_or_escape, job) && job->translation.kernel_count)
        return &job->translation;
    ps_translation_free(&job->translation);
    return NULL;
}
