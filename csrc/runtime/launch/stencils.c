#include "runtime/launch/stencils.h"

#include <stdlib.h>
#include <string.h>

#include "compiler/ir/builder.h"
#include "compiler/schedule/variant.h"

bool ps_tiles_every_loop;

bool ps_read_source(void *state, const ir_inst *source, int64_t *value) {
    const ps_launch *launch = state;
    const ir_kernel *kernel = launch->kernel->ir;
    const ir_memory *memory = source->memory;
    const ps_argument *argument = &launch->arguments[memory->param];
    int first_field = kernel->signature.params[memory->param].first_field;
    if (source->op == IR_EXTENT) {
        const ps_plane *plane = &argument->planes[memory->field - first_field];
        *value = plane->shape[plane->rank - memory->rank + source->detail.axis];
        return true;
    }
    if (!argument->constant)
        return false;
    const char *bytes = argument->constant;
    for (const ir_memory *const *earlier = kernel->field_memories + first_field;
         earlier < kernel->field_memories + memory->field; earlier++)
        bytes += ir_memory_span(*earlier, 0) * ps_scalar_bytes((*earlier)->type);
    size_t size = (size_t)ps_scalar_bytes(memory->type);
    uint64_t bits = 0;
    memcpy(&bits, bytes + (size_t)source->detail.index * size, size);
    *value = ir_wrap(memory->type, bits);
    return true;
}

static bool find_box(const ps_domain *domain, ir_box *box) {
    if (domain->rank < 1 || domain->rank > IR_MAX_BOX_RANK)
        return false;
    for (int axis = 0; axis < domain->rank; axis++) {
        if (domain->count[axis] < 1 || (domain->step[axis] != 1 && domain->count[axis] > 1) ||
            domain->shape[axis] >= PS_NARROW_START_LIMIT)
            return false;
        box->begin[axis] = (int32_t)domain->start[axis];
        box->end[axis] = (int32_t)(domain->start[axis] + domain->count[axis]);
    }
    return true;
}

static bool holds_for(const ir_stencil *stencil, const ir_interval_finder *launch) {
    if (!stencil || stencil->rank != launch->rank ||
        memcmp(&stencil->domain, &launch->box, sizeof launch->box) != 0)
        return false;
    for (int i = 0; i < stencil->source_count; i++) {
        const ir_stencil_source *known = &stencil->sources[i];
        int64_t value = 0;
        if (known->is_known &&
            (!ps_read_source(launch->state, &known->source, &value) || value != known->value))
            return false;
    }
    return true;
}

const ir_stencil *ps_find_stencil_within(const ps_launch *launch, int *analyses) {
    const ir_kernel *kernel = launch->kernel->ir;
    ir_interval_finder finder = {
        .rank = launch->domain.rank, .read = ps_read_source, .state = (void *)launch};
    if (kernel->signature.form != PS_FORM_MAP || kernel->signature.group_size ||
        !kernel->optimize || kernel->windows || !find_box(&launch->domain, &finder.box))
        return NULL;
    ir_stencil **known = launch->kernel->stencils;
    int place = 0;
    while (place < PS_KEPT_STENCILS && !holds_for(known[place], &finder))
        place++;
    if (place == PS_KEPT_STENCILS) {
        if (!*analyses)
            return NULL;
        --*analyses;
        free(known[--place]);
        known[place] = ir_find_stencil(kernel, finder);
    }
    ir_stencil *found = known[place];
    for (; place > 0; place--)
        known[place] = known[place - 1];
    return known[0] = found;
}

const ir_stencil *ps_find_stencil(const ps_launch *launch) {
    return ps_find_stencil_within(launch, &(int){1});
}

void ps_free_stencils(ps_kernel *kernel) {
    for (int i = 0; i < PS_KEPT_STENCILS; i++)
        free(kernel->stencils[i]);
}
