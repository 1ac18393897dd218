// The list of held launches: copying one into it, and letting go of them.
//
// A tiny launch costs a few hundred nanoseconds, and holding one must cost less. So records are
// recycled, and only the axes in use are copied.
#include <stdlib.h>
#include <string.h>

#include "runtime/fusion/state.h"

enum {
    USUAL_RECORD_BYTES = 3072, // Room for about seven fields. Records of this size are recycled.
    USUAL_RANK = 2
};

static ps_record *spare_records[PS_MAX_HELD];
static int spare_count;

// Of a constant or an `initial=`.
static size_t value_bytes(const ps_kernel_signature *signature, const ps_param *param) {
    int64_t bytes = 0;
    for (int i = param->first_field; i < param->first_field + param->field_count; i++) {
        const ps_field *field = &signature->fields[i];
        int64_t field_bytes = ps_scalar_bytes(field->scalar);
        for (int axis = 0; axis < field->rank; axis++)
            field_bytes *= field->lengths[axis];
        bytes += field_bytes;
    }
    return (size_t)bytes;
}

static size_t aligned(size_t bytes) {
    return (bytes + 7) / 8 * 8;
}

static void study(ps_kernel *kernel) {
    const ps_kernel_signature *signature = kernel->signature;
    kernel->traits = ir_find_traits(kernel->ir);
    kernel->record_bytes = sizeof(ps_record) +
                           (size_t)signature->param_count * sizeof(ps_argument) +
                           (size_t)signature->field_count * (sizeof(ps_access) + sizeof(ps_plane));
    for (const ps_param *param = signature->params;
         param < signature->params + signature->param_count; param++)
        if (param->role == PS_ROLE_CONSTANT || param->role == PS_ROLE_ACCUMULATOR)
            kernel->record_bytes += aligned(value_bytes(signature, param));
}

static ps_record *allocate_record(ps_kernel *kernel) {
    if (!kernel->record_bytes)
        study(kernel);
    if (kernel->record_bytes > USUAL_RECORD_BYTES)
        return malloc(kernel->record_bytes);
    return spare_count ? spare_records[--spare_count] : malloc(USUAL_RECORD_BYTES);
}

static void free_record(ps_record *record) {
    if (record->launch.kernel->record_bytes <= USUAL_RECORD_BYTES && spare_count < PS_MAX_HELD)
        spare_records[spare_count++] = record;
    else
        free(record);
}

static void copy_axes(int64_t *to, const int64_t *from, int rank) {
    memcpy(to, from, USUAL_RANK * sizeof *to);
    if (rank > USUAL_RANK)
        memcpy(to, from, (size_t)rank * sizeof *to);
}

// For memcpy or an assignment, compilers use a string instruction that is slow to start.
void ps_copy_launch(ps_launch *to, const ps_launch *from) {
    memmove(to, from, sizeof *to);
}

static void copy_plane(ps_plane *to, const ps_plane *from) {
    to->scalar = from->scalar;
    to->rank = from->rank;
    to->offset = from->offset;
    copy_axes(to->shape, from->shape, from->rank);
    copy_axes(to->strides, from->strides, from->rank);
}

// What stops a value from passing through this field in registers.
static ps_obstacle obstacle_of(const ps_record *record, const ps_field *field, ps_role role) {
    if (role == PS_ROLE_ACCUMULATOR || (role == PS_ROLE_OUTPUT && record->repeats))
        return PS_APART_RESULT;
    if (role == PS_ROLE_CONSTANT || record->arguments[field->param].is_resized)
        return PS_APART_VIEWS;
    return field->is_subscripted ? PS_APART_SUBSCRIPTS : PS_NO_OBSTACLE;
}

// `positions` are those of the domain's enclosing shape.
static void measure(ps_access *access, int64_t positions) {
    const ps_plane *plane = access->plane;
    uint64_t scalars = 1, elements = 1; // Those of an empty plane may overflow.
    bool is_contiguous = true;
    for (int axis = plane->rank - 1; axis >= 0; axis--) {
        is_contiguous &= plane->shape[axis] == 1 || (uint64_t)plane->strides[axis] == scalars;
        scalars *= (uint64_t)plane->shape[axis];
        elements *= axis < plane->rank - access->element_rank ? (uint64_t)plane->shape[axis] : 1;
    }
    access->elements = (int64_t)elements;
    access->is_dense = is_contiguous && access->elements == positions;
    access->fills_buffer = access->is_dense && plane->offset == 0 &&
                           scalars * (uint64_t)ps_scalar_bytes(plane->scalar) ==
                               (uint64_t)access->buffer->stream_bytes;
}

// Copies the planes of a parameter that has a buffer, and describes the access to each.
static void add_accesses(ps_record *record, int index, ps_plane *planes, int64_t positions) {
    const ps_param *param = &record->signature->params[index];
    ps_argument *argument = &record->arguments[index];
    for (int i = 0; i < param->field_count; i++) {
        const ps_field *field = &record->signature->fields[param->first_field + i];
        ps_access *access = &record->accesses[record->access_count++];
        copy_plane(&planes[i], &argument->planes[i]);
        *access = (ps_access){.buffer = argument->buffer,
                              .plane = &planes[i],
                              .field = param->first_field + i,
                              .element_rank = field->rank,
                              .obstacle = obstacle_of(record, field, param->role),
                              .writes = ps_role_writes(param->role),
                              .is_fresh = argument->is_fresh};
        if (!access->obstacle)
            measure(access, positions);
        if (param->role == PS_ROLE_INPUT || param->role == PS_ROLE_OUTPUT)
            record->is_flat &= access->is_dense || access->elements == 1;
    }
    argument->planes = planes;
}

static void join(ps_buffer *buffer, int slot, bool writes) {
    buffer->hold.users |= ps_only(slot);
    buffer->hold.writers |= writes ? ps_only(slot) : 0;
}

static void leave(ps_buffer *buffer, int slot) {
    buffer->hold.users &= ~ps_only(slot);
    buffer->hold.writers &= ~ps_only(slot);
}

// Returns the number of positions in the enclosing shape.
static int64_t survey_domain(ps_record *record) {
    const ps_domain *domain = &record->launch.domain;
    uint64_t size = 1, positions = 1;
    record->is_whole = true;
    for (int axis = 0; axis < domain->rank; axis++) {
        size *= (uint64_t)domain->count[axis];
        positions *= (uint64_t)domain->shape[axis];
        record->is_whole &= domain->start[axis] == 0 && domain->count[axis] == domain->shape[axis];
    }
    record->size = (int64_t)size;
    return (int64_t)positions;
}

static void take_arguments(ps_record *record, const ps_argument *arguments, int slot) {
    const ps_kernel_signature *signature = record->signature;
    int64_t positions = survey_domain(record);
    record->is_flat = record->is_whole && signature->form == PS_FORM_MAP && !record->how.allocate &&
                      !record->traits->uses_positions;
    record->launch.arguments = record->arguments;
    record->accesses = (ps_access *)(record->arguments + signature->param_count);
    record->access_count = 0;
    ps_plane *planes = (ps_plane *)(record->accesses + signature->field_count);
    char *values = (char *)(planes + signature->field_count);
    for (int i = 0; i < signature->param_count; i++) {
        const ps_param *param = &signature->params[i];
        ps_argument *argument = &record->arguments[i];
        *argument = arguments[i];
        if (argument->value) {
            size_t bytes = value_bytes(signature, param);
            argument->value = memcpy(values, argument->value, bytes);
            values += aligned(bytes);
        }
        if (!argument->buffer)
            continue;
        add_accesses(record, i, planes + param->first_field, positions);
        ps_track_buffer(argument->buffer);
        argument->buffer->references++;
        argument->buffer->hold.uses++;
        join(argument->buffer, slot, ps_role_writes(param->role));
    }
}

int ps_hold_launch(const ps_launch *launch, const ps_submission *how) {
    ps_record *record = allocate_record(launch->kernel);
    if (!record)
        return -1;
    int slot = ps_fusion.held ? ps_last(ps_fusion.held) + 1 : 0;
    ps_copy_launch(&record->launch, launch);
    record->how = *how;
    record->signature = launch->kernel->signature;
    record->traits = &launch->kernel->traits;
    record->thread = ps_fusion_thread();
    record->repeats = how->is_scan || how->allocate || launch->kernel->ir->compare;
    record->has_reported = false;
    record->obstacle = PS_NO_OBSTACLE;
    take_arguments(record, launch->arguments, slot);
    record->plain_peak = ps_update_plain_peak(launch->device);
    ps_module_retain(launch->kernel->module);
    ps_fusion.records[slot] = record;
    ps_fusion.held |= ps_only(slot);
    return slot;
}

// No release here can be the last of a borrowed buffer, whose call is still under way. So none runs
// the host's code.
void ps_drop_records(ps_set records) {
    PS_FOR_EACH_SLOT (slot, records & ps_fusion.held) {
        ps_record *record = ps_fusion.records[slot];
        ps_fusion.held &= ~ps_only(slot);
        ps_fusion.knows_savings = false;
        for (int i = 0; i < record->signature->param_count; i++) {
            ps_buffer *buffer = record->arguments[i].buffer;
            if (!buffer)
                continue;
            leave(buffer, slot);
            buffer->hold.uses--;
            ps_untrack_buffer(buffer);
            if (buffer->references > 1)
                buffer->references--; // Which leaves it no more of an orphan than it was.
            else
                ps_buffer_release(buffer);
        }
        ps_module *module = record->launch.kernel->module;
        free_record(record);
        ps_module_release(module);
    }
    ps_fusion.pending &= ~records;
}

void ps_pack_records(void) {
    int next = 0;
    ps_set packed = 0;
    PS_FOR_EACH_SLOT (slot, ps_fusion.held) {
        ps_record *record = ps_fusion.records[next] = ps_fusion.records[slot];
        PS_FOR_EACH_ACCESS (access, record)
            leave(access->buffer, slot);
        PS_FOR_EACH_ACCESS (access, record)
            join(access->buffer, next, access->writes);
        record->obstacle = PS_NO_OBSTACLE;
        packed |= ps_only(next++);
    }
    ps_fusion.held = packed;
}
