// The list of held launches: copying one into it, and letting go of them.
#include <stdlib.h>
#include <string.h>

#include "runtime/fusion/state.h"

static const ps_device *peak_device;
static int64_t plain_peak;

void ps_forget_plain_peak(void) {
    peak_device = NULL;
}

static int64_t update_plain_peak(const ps_device *device) {
    int64_t live = device->memory.live + ps_bytes_saved(device);
    if (device != peak_device || live > plain_peak)
        plain_peak = live;
    peak_device = device;
    return plain_peak;
}

const ir_traits *ps_traits_of(ps_kernel *kernel) {
    if (!kernel->has_traits)
        kernel->traits = ir_find_traits(kernel->ir);
    kernel->has_traits = true;
    return &kernel->traits;
}

static size_t value_bytes(const ps_launch *launch, int index) {
    const ps_param *param = &launch->kernel->signature->params[index];
    const ir_memory *const *memories = launch->kernel->ir->field_memories + param->first_field;
    int64_t bytes = 0;
    for (int i = 0; launch->arguments[index].value && i < param->field_count; i++)
        bytes += ir_memory_span(memories[i], 0) * ps_scalar_bytes(memories[i]->type);
    return (size_t)bytes;
}

// Hands out the next bytes of a record, which stay aligned for a plane.
static void *take(char **space, size_t bytes) {
    void *start = *space;
    *space += (bytes + 7) / 8 * 8;
    return start;
}

static size_t plane_bytes(const ps_launch *launch, int index) {
    size_t count = (size_t)launch->kernel->signature->params[index].field_count;
    return launch->arguments[index].planes ? count * sizeof(ps_plane) : 0;
}

static ps_record *copy_launch(const ps_launch *launch) {
    const ps_kernel_signature *signature = launch->kernel->signature;
    size_t head = sizeof(ps_record) + (size_t)signature->param_count * sizeof(ps_argument);
    size_t view_bytes = (size_t)signature->field_count * sizeof(int), size = head + view_bytes;
    for (int i = 0; i < signature->param_count; i++)
        size += plane_bytes(launch, i) + value_bytes(launch, i) + 7;
    ps_record *record = malloc(size);
    if (!record)
        return NULL;
    *record = (ps_record){.launch = *launch, .signature = signature};
    record->launch.arguments = record->arguments;
    char *space = (char *)record + head;
    for (int i = 0; i < signature->param_count; i++) {
        ps_argument *argument = &record->arguments[i];
        size_t planes = plane_bytes(launch, i), value = value_bytes(launch, i);
        *argument = launch->arguments[i];
        if (argument->planes)
            argument->planes = memcpy(take(&space, planes), argument->planes, planes);
        if (argument->value)
            argument->value = memcpy(take(&space, value), argument->value, value);
    }
    record->views = (int *)space;
    return record;
}

static bool is_flat(const ps_record *record) {
    const ps_kernel_signature *signature = record->signature;
    const ps_domain *domain = &record->launch.domain;
    if (signature->form != PS_FORM_MAP || record->how.allocate || record->traits->uses_positions ||
        record->size != ps_shape_size(ps_domain_shape(domain)))
        return false;
    for (int axis = 0; axis < domain->rank; axis++)
        if (domain->start[axis] != 0)
            return false;
    for (int i = 0; i < signature->field_count; i++) {
        const ps_field *field = &signature->fields[i];
        const ps_param *param = &signature->params[field->param];
        const ps_argument *argument = &record->arguments[field->param];
        if (param->role != PS_ROLE_INPUT && param->role != PS_ROLE_OUTPUT)
            continue;
        const ps_plane *plane = &argument->planes[i - param->first_field];
        if (field->is_subscripted || argument->is_resized ||
            !(ps_plane_is_dense(plane, field->rank, domain) ||
              ps_leading_size(plane, field->rank) == 1))
            return false;
    }
    return true;
}

static void set_membership(const ps_record *record, int slot, bool is_member) {
    for (int i = 0; i < record->signature->param_count; i++) {
        if (!record->arguments[i].buffer)
            continue;
        ps_buffer_hold *hold = &record->arguments[i].buffer->hold;
        if (is_member) {
            hold->users |= ps_only(slot);
            hold->writers |= ps_record_writes(record, i) ? ps_only(slot) : 0;
        } else {
            hold->users &= ~ps_only(slot);
            hold->writers &= ~ps_only(slot);
        }
    }
    ps_fusion.held = is_member ? ps_fusion.held | ps_only(slot) : ps_fusion.held & ~ps_only(slot);
}

int ps_hold_launch(const ps_launch *launch, const ps_submission *how) {
    ps_record *record = copy_launch(launch);
    if (!record)
        return -1;
    record->how = *how;
    record->traits = ps_traits_of(launch->kernel);
    record->thread = ps_fusion_thread();
    record->size = ps_shape_size(ps_domain_counts(&launch->domain));
    record->is_flat = is_flat(record);
    ps_module_retain(launch->kernel->module);
    for (int i = 0; i < record->signature->param_count; i++) {
        ps_buffer *buffer = record->arguments[i].buffer;
        if (!buffer)
            continue;
        ps_track_buffer(ps_buffer_retain(buffer));
        buffer->hold.uses++;
    }
    record->plain_peak = update_plain_peak(launch->device);
    int slot = ps_fusion.held ? ps_last(ps_fusion.held) + 1 : 0;
    ps_fusion.records[slot] = record;
    set_membership(record, slot, true);
    return slot;
}

// No release here can be the last of a borrowed buffer, whose call is still under way. So none runs
// the host's code.
void ps_drop_records(ps_set records) {
    PS_FOR_EACH_SLOT (slot, records & ps_fusion.held) {
        ps_record *record = ps_fusion.records[slot];
        set_membership(record, slot, false);
        for (int i = 0; i < record->signature->param_count; i++) {
            ps_buffer *buffer = record->arguments[i].buffer;
            if (!buffer)
                continue;
            buffer->hold.uses--;
            ps_untrack_buffer(buffer);
            ps_buffer_release(buffer);
        }
        ps_module_release(record->launch.kernel->module);
        free(record);
    }
    ps_fusion.pending &= ~records;
}

void ps_pack_records(void) {
    int next = 0;
    PS_FOR_EACH_SLOT (slot, ps_fusion.held) {
        ps_record *record = ps_fusion.records[slot];
        set_membership(record, slot, false);
        ps_fusion.records[next] = record;
        set_membership(record, next++, true);
    }
}
