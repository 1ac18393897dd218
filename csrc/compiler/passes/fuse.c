// A chain holds its value as memory would, so the rounding of a store to half, fixed or a narrow
// integer stays where it was. Multiplies and adds were contracted when each member was lowered, and
// no pass contracts them afterwards. So the merged kernel gives its members' very bits.
#include "compiler/passes/fuse.h"

#include "compiler/ir/accesses.h"
#include "compiler/passes/pipeline.h"

// One member, and where its parts begin in the merged kernel.
typedef struct {
    const ir_kernel *kernel;
    int first_link, first_memory, first_accumulator, first_site;
    int *params, *fields; // Their new numbers, or -1.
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
    chain *chains;              // By the link at their head.
    int link_count;
    ir_origin *origins;
} merger;

// NULL unless the memory is a field in a chain.
static const ir_link *link_of(const merger *self, const member *owner, const ir_memory *old) {
    const ir_link *link =
        old->space == IR_FIELD ? &self->links[owner->first_link + old->field] : NULL;
    return link && link->head != IR_UNCHAINED ? link : NULL;
}

static const ir_memory *renumber(merger *self, const member *owner, const ir_memory *old) {
    const ir_memory **known = &self->memories[owner->first_memory + old->id];
    if (*known)
        return *known;
    ir_memory *memory = PS_NEW(self->arena, ir_memory);
    *memory = *old;
    memory->id += owner->first_memory;
    if (old->space == IR_FIELD) {
        memory->field = owner->fields[old->field];
        memory->param = owner->params[old->param];
    }
    // A driver's compiler may reorder accesses of different types, even to one address.
    const ir_link *link = link_of(self, owner, old);
    if (link)
        memory->type = ir_stored_type((ps_scalar)link->scalar);
    return *known = memory;
}

// A copy between streams of one type takes their scalars as plain bits.
static ir_inst *as_type(ir_builder *builder, ps_scalar type, ir_inst *value) {
    if (value->type == type)
        return value;
    bool are_integers = !ps_is_float(type) && !ps_is_float(value->type);
    return ir_retype(builder, are_integers ? IR_CONVERT : IR_BITCAST, type, value);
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
    const ir_link *link = old->memory ? link_of(self, self->current, old->memory) : NULL;
    if (link)
        return old->op == IR_OFFSET ? NULL : access_chain(self, &self->chains[link->head], old);
    ir_inst model = *old;
    if (old->memory)
        model.memory = renumber(self, self->current, old->memory);
    if (old->op == IR_INPUT_POSITION || old->op == IR_PUSH)
        model.detail.index = self->current->params[old->detail.index];
    if (old->op == IR_OPERAND || old->op == IR_RESULT)
        model.detail.index += self->current->first_accumulator;
    if (old->op == IR_FAULT)
        model.detail.index += self->current->first_site;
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

static void enter_chain(merger *self, const ir_link *link, const ir_memory *memory) {
    ir_builder *builder = &self->rewriter.builder;
    chain *values = &self->chains[link->head];
    bool is_head = link == &self->links[link->head];
    for (int i = 0; i < ir_memory_span(memory, 0); i++) {
        if (is_head)
            values->variables[i] = ir_variable(builder, memory->type, memory->name);
        if (is_head && !link->starts_blank)
            ir_set(builder, values->variables[i],
                   ir_load(builder, memory, ir_offset_here(builder, memory, i)));
        values->earlier[i] = ir_get(builder, values->variables[i]);
    }
}

static void leave_chain(merger *self, const ir_link *link, const ir_memory *memory) {
    ir_builder *builder = &self->rewriter.builder;
    for (int i = 0; link->is_stored && i < ir_memory_span(memory, 0); i++) {
        ir_inst *value = ir_get(builder, self->chains[link->head].variables[i]);
        ir_store(builder, memory, ir_offset_here(builder, memory, i), value);
    }
}

static void visit_chains(merger *self, const member *owner,
                         void (*visit)(merger *, const ir_link *, const ir_memory *)) {
    for (int i = 0; i < owner->kernel->signature.field_count; i++) {
        const ir_memory *old = owner->kernel->field_memories[i];
        const ir_link *link = link_of(self, owner, old);
        if (link)
            visit(self, link, renumber(self, owner, old));
    }
}

// Every store comes after every load, so an output may take the memory of any chained input.
static const ir_function *join_elements(merger *self) {
    start_function(self);
    for (const member *each = self->members; each < self->members + self->count; each++) {
        visit_chains(self, each, enter_chain);
        append(self, each, each->kernel->element);
    }
    for (const member *each = self->members; each < self->members + self->count; each++)
        visit_chains(self, each, leave_chain);
    return self->rewriter.builder.function;
}

static const ir_function *join_fold_functions(merger *self, int which) {
    bool is_present = false;
    start_function(self);
    for (const member *each = self->members; each < self->members + self->count; each++) {
        const ir_function *part = each->kernel->functions[which];
        if (part)
            append(self, each, part);
        is_present |= part != NULL;
    }
    return is_present ? self->rewriter.builder.function : NULL;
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

static bool needs_parameter(const merger *self, const member *owner, const ps_param *param) {
    for (int i = 0; i < param->field_count; i++) {
        int index = owner->first_link + param->first_field + i;
        ir_link link = self->links[index];
        if (link.head == IR_UNCHAINED || link.is_stored ||
            (link.head == index && !link.starts_blank))
            return true;
    }
    return param->role == PS_ROLE_INPUT && owner->kernel->uses_input_positions;
}

static void number_parameters(merger *self, member *added) {
    const ps_kernel_signature *own = &added->kernel->signature;
    ps_kernel_signature *merged = &self->kernel->signature;
    added->params = PS_NEW_ARRAY(self->arena, int, own->param_count);
    added->fields = PS_NEW_ARRAY(self->arena, int, own->field_count);
    for (int i = 0; i < own->param_count; i++)
        added->params[i] =
            needs_parameter(self, added, &own->params[i]) ? merged->param_count++ : -1;
    for (int i = 0; i < own->field_count; i++)
        added->fields[i] = added->params[own->fields[i].param] >= 0 ? merged->field_count++ : -1;
}

static void add_member(merger *self, member *added, const ir_kernel *part) {
    ir_kernel *kernel = self->kernel;
    ps_kernel_signature *signature = &kernel->signature;
    *added = (member){.kernel = part,
                      .first_link = self->link_count,
                      .first_memory = kernel->memory_count,
                      .first_accumulator = kernel->accumulator_count,
                      .first_site = kernel->site_count};
    number_parameters(self, added);
    self->link_count += part->signature.field_count;
    kernel->memory_count += part->memory_count;
    kernel->accumulator_count += part->accumulator_count;
    kernel->site_count += part->site_count;
    kernel->private_bytes += part->private_bytes;
    kernel->names_double |= part->signature.uses_double;
    kernel->optimize = part->optimize;
    kernel->fast_math = part->fast_math;
    if (part->signature.form != PS_FORM_MAP)
        signature->form = part->signature.form;
    if (part->signature.min_domain_rank > signature->min_domain_rank)
        signature->min_domain_rank = part->signature.min_domain_rank;
}

static void join_signatures(merger *self) {
    ir_kernel *kernel = self->kernel;
    int field_count = kernel->signature.field_count;
    ps_param *params = PS_NEW_ARRAY(self->arena, ps_param, kernel->signature.param_count);
    const ir_memory **memories = PS_NEW_ARRAY(self->arena, const ir_memory *, field_count);
    ir_site *sites = PS_NEW_ARRAY(self->arena, ir_site, kernel->site_count);
    ir_accumulator *accumulators =
        PS_NEW_ARRAY(self->arena, ir_accumulator, kernel->accumulator_count);
    self->origins = PS_NEW_ARRAY(self->arena, ir_origin, kernel->signature.param_count);
    kernel->signature.params = params;
    kernel->signature.fields = self->fields = PS_NEW_ARRAY(self->arena, ps_field, field_count);
    kernel->field_memories = memories;
    kernel->sites = sites;
    kernel->accumulators = accumulators;
    for (const member *each = self->members; each < self->members + self->count; each++) {
        const ir_kernel *part = each->kernel;
        for (int i = 0; i < part->signature.param_count; i++) {
            int param = each->params[i];
            if (param < 0)
                continue;
            params[param] = part->signature.params[i];
            params[param].first_field = each->fields[params[param].first_field];
            self->origins[param] = (ir_origin){(int)(each - self->members), i};
        }
        for (int i = 0; i < part->signature.field_count; i++) {
            int field = each->fields[i];
            if (field < 0)
                continue;
            self->fields[field] = part->signature.fields[i];
            self->fields[field].param = each->params[self->fields[field].param];
            memories[field] = renumber(self, each, part->field_memories[i]);
        }
        for (int i = 0; i < part->accumulator_count; i++)
            *accumulators++ = part->accumulators[i];
        for (int i = 0; i < part->site_count; i++, sites++) {
            *sites = part->sites[i];
            sites->kernel = part->signature.name;
        }
    }
}

const ir_kernel *ir_fuse(ps_context *context, const ir_kernel *const *members, int count,
                         const ir_link *links, const ir_origin **origins) {
    ps_arena *arena = context->arena;
    ir_kernel kernel = {0};
    merger self = {.arena = arena,
                   .kernel = &kernel,
                   .links = links,
                   .members = PS_NEW_ARRAY(arena, member, count),
                   .count = count};
    for (int i = 0; i < count; i++)
        add_member(&self, &self.members[i], members[i]);
    self.memories = PS_NEW_ARRAY(arena, const ir_memory *, kernel.memory_count);
    self.chains = PS_NEW_ARRAY(arena, chain, self.link_count);
    kernel.signature.name = join_names(&self);
    join_signatures(&self);
    kernel.element = join_elements(&self);
    for (int i = 1; i < IR_FUNCTION_COUNT; i++)
        kernel.functions[i] = join_fold_functions(&self, i);
    *origins = self.origins;
    ir_draft draft = ir_start_draft(context, &kernel);
    return ir_run_stage(&draft, IR_STAGE_FINISH);
}
