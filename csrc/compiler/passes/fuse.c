// A chain holds its value as memory would, so the rounding of a store to half, fixed or a narrow
// integer stays where it was. Multiplies and adds were contracted when each member was lowered, and
// no pass contracts them afterwards. So the merged kernel gives its members' very bits.
#include "compiler/passes/fuse.h"

#include "compiler/ir/accesses.h"
#include "compiler/passes/pipeline.h"

// One member, and what its parts are in the merged kernel.
typedef struct {
    const ir_kernel *kernel;
    int first_link, first_accumulator, first_site;
    int *params;          // Their new numbers, or -1.
    ir_memory **memories; // By the old id.
} member;

typedef struct {
    ir_inst *variables[PS_MAX_COMPONENTS];
    ir_inst *earlier[PS_MAX_COMPONENTS]; // As the current member found them.
} chain;

typedef struct {
    ir_rewriter rewriter;
    ir_draft draft;
    const ir_link *links;
    member *members;
    int count, link_count;
    const member *current;
    chain *chains; // By the link at their head.
    PS_LIST(ir_origin) origins;
    PS_LIST(ir_accumulator) accumulators;
} fuser;

// NULL unless the memory is a field in a chain.
static const ir_link *link_of(const fuser *self, const member *owner, const ir_memory *old) {
    const ir_link *link =
        old->space == IR_FIELD ? &self->links[owner->first_link + old->field] : NULL;
    return link && link->head != IR_UNCHAINED ? link : NULL;
}

static ir_memory *renumber(fuser *self, const member *owner, const ir_memory *old) {
    if (owner->memories[old->id])
        return owner->memories[old->id];
    ir_memory *memory = owner->memories[old->id] = PS_NEW(self->draft.arena, ir_memory);
    *memory = *old;
    memory->id = self->draft.kernel->memory_count++;
    // A driver's compiler may reorder accesses of different types, even to one address.
    const ir_link *link = link_of(self, owner, old);
    if (link)
        memory->type = ir_stored_type((ps_scalar)link->scalar);
    return memory;
}

// A copy between streams of one type takes their scalars as plain bits.
static ir_inst *as_type(ir_builder *builder, ps_scalar type, ir_inst *value) {
    if (value->type == type)
        return value;
    bool are_integers = !ps_is_float(type) && !ps_is_float(value->type);
    return ir_retype(builder, are_integers ? IR_CONVERT : IR_BITCAST, type, value);
}

static ir_inst *access_chain(fuser *self, chain *values, const ir_inst *old) {
    ir_builder *builder = &self->rewriter.builder;
    const ir_inst *offset = old->args[0];
    int64_t component = 0;
    for (int axis = 0; axis < offset->arg_count; axis++)
        component = component * old->memory->lengths[axis] + offset->args[axis]->detail.integer;
    if (old->op == IR_LOAD)
        return as_type(builder, old->type, values->earlier[component]);
    ir_inst *variable = values->variables[component];
    ir_set(builder, variable,
           as_type(builder, variable->type, ir_mapped(&self->rewriter, old->args[1])));
    return NULL;
}

static ir_inst *rewrite(ir_rewriter *rewriter, const ir_inst *old) {
    fuser *self = (fuser *)rewriter;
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

static void append(fuser *self, const member *owner, const ir_function *function) {
    self->current = owner;
    ir_rewrite_append(&self->rewriter, function, rewrite);
}

static void enter_chain(fuser *self, const ir_link *link, const ir_memory *memory) {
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

static void leave_chain(fuser *self, const ir_link *link, const ir_memory *memory) {
    ir_builder *builder = &self->rewriter.builder;
    for (int i = 0; link->is_stored && i < ir_memory_span(memory, 0); i++) {
        ir_inst *value = ir_get(builder, self->chains[link->head].variables[i]);
        ir_store(builder, memory, ir_offset_here(builder, memory, i), value);
    }
}

static void visit_chains(fuser *self, const member *owner,
                         void (*visit)(fuser *, const ir_link *, const ir_memory *)) {
    for (int i = 0; i < owner->kernel->signature.field_count; i++) {
        const ir_memory *old = owner->kernel->field_memories[i];
        const ir_link *link = link_of(self, owner, old);
        if (link)
            visit(self, link, renumber(self, owner, old));
    }
}

// Every store comes after every load, so an output may take the memory of any chained input.
static const ir_function *join_elements(fuser *self) {
    self->rewriter.builder = ir_start_function(self->draft.arena, false);
    for (const member *each = self->members; each < self->members + self->count; each++) {
        visit_chains(self, each, enter_chain);
        append(self, each, each->kernel->element);
        if (self->draft.kernel->joined_fold_count && each->kernel->finish)
            append(self, each, each->kernel->finish);
    }
    for (const member *each = self->members; each < self->members + self->count; each++)
        visit_chains(self, each, leave_chain);
    return self->rewriter.builder.function;
}

static const ir_function *join_fold_functions(fuser *self, int which) {
    bool is_present = false;
    self->rewriter.builder = ir_start_function(self->draft.arena, false);
    for (const member *each = self->members; each < self->members + self->count; each++) {
        const ir_function *part = each->kernel->functions[which];
        if (part)
            append(self, each, part);
        is_present |= part != NULL;
    }
    return is_present ? self->rewriter.builder.function : NULL;
}

const char *ir_join_names(ps_arena *arena, const ir_kernel *const *members, int count) {
    ps_text text = {.arena = arena};
    for (int first = 0, end = 0; first < count; first = end) {
        const ir_kernel *kernel = members[first];
        while (end < count && members[end] == kernel)
            end++;
        ps_text_printf(&text, "%s%s", first ? "+" : "", kernel->signature.name);
        if (end - first > 1)
            ps_text_printf(&text, "*%d", end - first);
    }
    return ps_text_string(&text);
}

static bool needs_parameter(const fuser *self, const member *owner, const ps_param *param) {
    for (int i = 0; i < param->field_count; i++) {
        int index = owner->first_link + param->first_field + i;
        ir_link link = self->links[index];
        if (link.head == IR_UNCHAINED || link.is_stored ||
            (link.head == index && !link.starts_blank))
            return true;
    }
    return param->role == PS_ROLE_INPUT && owner->kernel->uses_input_positions;
}

static int add_parameter(fuser *self, const member *owner, int old_index) {
    ir_draft *draft = &self->draft;
    const ps_kernel_signature *own = &owner->kernel->signature;
    const ps_param *param = &own->params[old_index];
    int index = ir_add_param(draft, *param);
    PS_APPEND(draft->arena, self->origins, (ir_origin){(int)(owner - self->members), old_index});
    for (int i = param->first_field; i < param->first_field + param->field_count; i++) {
        ir_memory *memory = renumber(self, owner, owner->kernel->field_memories[i]);
        memory->param = index;
        memory->field = ir_add_field(draft, own->fields[i], memory->name);
        draft->memories[memory->field] = memory;
    }
    return index;
}

static void add_member(fuser *self, member *added, const ir_kernel *part) {
    ps_arena *arena = self->draft.arena;
    *added = (member){.kernel = part,
                      .first_link = self->link_count,
                      .first_accumulator = self->accumulators.count,
                      .first_site = self->draft.kernel->site_count,
                      .params = PS_NEW_ARRAY(arena, int, part->signature.param_count),
                      .memories = PS_NEW_ARRAY(arena, ir_memory *, part->memory_count)};
    self->link_count += part->signature.field_count;
    for (int i = 0; i < part->signature.param_count; i++)
        added->params[i] = needs_parameter(self, added, &part->signature.params[i])
                               ? add_parameter(self, added, i)
                               : -1;
    for (int i = 0; i < part->accumulator_count; i++)
        PS_APPEND(arena, self->accumulators, part->accumulators[i]);
    for (int i = 0; i < part->site_count; i++) {
        ir_site site = part->sites[i];
        site.kernel = part->signature.name;
        ir_add_site(&self->draft, site);
    }
}

static void take_properties(ir_kernel *kernel, const ir_kernel *part) {
    kernel->private_bytes += part->private_bytes;
    kernel->names_double |= part->signature.uses_double;
    if (part->signature.form != PS_FORM_MAP)
        kernel->signature.form = part->signature.form;
    if (part->signature.min_domain_rank > kernel->signature.min_domain_rank)
        kernel->signature.min_domain_rank = part->signature.min_domain_rank;
}

static bool has_chained_accumulator(const fuser *self, const member *owner) {
    const ps_kernel_signature *signature = &owner->kernel->signature;
    for (int i = 0; i < signature->field_count; i++)
        if (signature->params[signature->fields[i].param].role == PS_ROLE_ACCUMULATOR)
            return link_of(self, owner, owner->kernel->field_memories[i]) != NULL;
    return false;
}

// Folds are joined with the users of their results where their accumulators are in chains.
static void list_joined_folds(fuser *self) {
    PS_LIST(const ir_kernel *) folds = {0};
    for (const member *each = self->members; each < self->members + self->count; each++)
        if (has_chained_accumulator(self, each)) {
            PS_APPEND(self->draft.arena, folds, each->kernel);
            if (each->kernel->signature.form == PS_FORM_ORDERED_FOLD)
                self->draft.kernel->signature.form = PS_FORM_ORDERED_FOLD;
        }
    self->draft.kernel->joined_folds = folds.items;
    self->draft.kernel->joined_fold_count = folds.count;
}

const ir_kernel *ir_fuse(ps_context *context, const ir_kernel *const *members, int count,
                         const ir_link *links, const ir_origin **origins) {
    ir_kernel empty = {.optimize = members[0]->optimize, .fast_math = members[0]->fast_math};
    fuser self = {.draft = ir_start_draft(context, &empty),
                  .links = links,
                  .members = PS_NEW_ARRAY(context->arena, member, count),
                  .count = count};
    ir_kernel *kernel = self.draft.kernel;
    for (int i = 0; i < count; i++) {
        add_member(&self, &self.members[i], members[i]);
        take_properties(kernel, members[i]);
    }
    self.chains = PS_NEW_ARRAY(context->arena, chain, self.link_count);
    kernel->signature.name = ir_join_names(context->arena, members, count);
    kernel->accumulators = self.accumulators.items;
    kernel->accumulator_count = self.accumulators.count;
    list_joined_folds(&self);
    kernel->element = join_elements(&self);
    for (int i = 1; i < (kernel->joined_fold_count ? 2 : IR_FUNCTION_COUNT); i++)
        kernel->functions[i] = join_fold_functions(&self, i);
    *origins = self.origins.items;
    return ir_run_stage(&self.draft, IR_STAGE_FINISH);
}
