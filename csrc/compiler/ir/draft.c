// Adds to a kernel's parameters, fields and fault sites.
#include "compiler/ir/draft.h"

#include <string.h>

static void *copy_array(ps_arena *arena, const void *items, int count, size_t size) {
    void *copy = ps_allocate(arena, (size_t)count, size);
    return count ? memcpy(copy, items, (size_t)count * size) : copy;
}

static void point_at_arrays(const ir_draft *draft) {
    draft->kernel->signature.params = draft->params;
    draft->kernel->signature.fields = draft->fields;
    draft->kernel->field_memories = draft->memories;
    draft->kernel->sites = draft->sites;
}

ir_draft ir_start_draft(ps_context *context, const ir_kernel *model) {
    ps_arena *arena = context->arena;
    const ps_kernel_signature *signature = &model->signature;
    int field_count = signature->field_count;
    ir_draft draft = {
        .context = context,
        .arena = arena,
        .kernel = copy_array(arena, model, 1, sizeof *model),
        .params = copy_array(arena, signature->params, signature->param_count, sizeof(ps_param)),
        .fields = copy_array(arena, signature->fields, field_count, sizeof(ps_field)),
        .memories = copy_array(arena, model->field_memories, field_count, sizeof(ir_memory *)),
        .sites = copy_array(arena, model->sites, model->site_count, sizeof(ir_site))};
    point_at_arrays(&draft);
    return draft;
}

int ir_add_param(ir_draft *draft, ps_param param) {
    ps_kernel_signature *signature = &draft->kernel->signature;
    int index = signature->param_count++;
    draft->params =
        ps_list_make_room(draft->arena, draft->params, index, &draft->param_room, sizeof param);
    param.first_field = signature->field_count;
    param.field_count = 0;
    draft->params[index] = param;
    point_at_arrays(draft);
    return index;
}

int ir_add_field(ir_draft *draft, ps_field field, const char *name) {
    ps_kernel_signature *signature = &draft->kernel->signature;
    int index = signature->field_count++;
    draft->fields =
        ps_list_make_room(draft->arena, draft->fields, index, &draft->field_room, sizeof field);
    draft->memories = ps_list_make_room(draft->arena, draft->memories, index, &draft->memory_room,
                                        sizeof(ir_memory *));
    field.param = signature->param_count - 1;
    draft->params[field.param].field_count++;
    draft->fields[index] = field;
    ir_renew_memory(draft, index, name);
    point_at_arrays(draft);
    return index;
}

int ir_add_site(ir_draft *draft, ir_site site) {
    int index = draft->kernel->site_count++;
    draft->sites =
        ps_list_make_room(draft->arena, draft->sites, index, &draft->site_room, sizeof site);
    draft->sites[index] = site;
    point_at_arrays(draft);
    return index;
}

void ir_renew_memory(ir_draft *draft, int field, const char *name) {
    const ps_field *shape = &draft->fields[field];
    ps_role role = draft->params[shape->param].role;
    ir_memory *memory = PS_NEW(draft->arena, ir_memory);
    *memory = (ir_memory){.space = IR_FIELD,
                          .type = ir_stored_type(shape->scalar),
                          .name = name,
                          .id = draft->kernel->memory_count++,
                          .rank = shape->rank,
                          .is_stable = role != PS_ROLE_SCATTER &&
                                       !(role == PS_ROLE_OUTPUT && shape->is_subscripted),
                          .field = field,
                          .param = shape->param};
    memcpy(memory->lengths, shape->lengths, sizeof memory->lengths);
    draft->memories[field] = memory;
}
