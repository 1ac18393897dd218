// Copies launches into records. A launch's layout is all of it but its buffers, its constants, and
// where each argument starts in its buffer.
//
// A tiny launch costs a few hundred nanoseconds, and holding one must cost less. So each kernel
// keeps its old records, and one with the right layout needs neither copying nor checking again.
#include <stdlib.h>
#include <string.h>

#include "runtime/graph/state.h"
#include "runtime/launch/state.h"

enum { AMPLE_SPARES = 16 }; // With this many, a new layout takes over an old one's record.

static size_t aligned(size_t bytes) {
    return (bytes + 7) / 8 * 8;
}

static bool may_have_value(const ps_param *param) {
    return param->role == PS_ROLE_CONSTANT || param->role == PS_ROLE_ACCUMULATOR;
}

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

static ps_record *create_record(ps_kernel *kernel) {
    const ps_kernel_signature *signature = kernel->signature;
    size_t params = (size_t)signature->param_count, fields = (size_t)signature->field_count;
    size_t bytes = sizeof(ps_record) + params * (sizeof(ps_argument) + sizeof(ps_value_store)) +
                   fields * (sizeof(ps_access) + sizeof(ps_plane));
    for (size_t i = 0; i < params; i++)
        if (may_have_value(&signature->params[i]))
            bytes += aligned(value_bytes(signature, &signature->params[i]));
    ps_record *record = malloc(bytes);
    if (!record)
        return NULL;
    if (!kernel->has_traits)
        kernel->traits = ir_find_traits(kernel->ir);
    kernel->has_traits = true;
    record->signature = signature;
    record->traits = &kernel->traits;
    record->values = (ps_value_store *)(record->arguments + params);
    record->accesses = (ps_access *)(record->values + params);
    record->planes = (ps_plane *)(record->accesses + fields);
    char *next = (char *)(record->planes + fields);
    for (size_t i = 0; i < params; i++) {
        const ps_param *param = &signature->params[i];
        size_t size = may_have_value(param) ? value_bytes(signature, param) : 0;
        record->values[i] = (ps_value_store){next, size};
        next += aligned(size);
    }
    return record;
}

static bool has_fold_shape(const ps_record *record) {
    return record->signature->form != PS_FORM_MAP && !record->how.is_scan;
}

static bool has_domain(const ps_record *record, const ps_launch *launch) {
    const ps_domain *ours = &record->launch.domain, *theirs = &launch->domain;
    if (ours->rank != theirs->rank)
        return false;
    for (int axis = 0; axis < ours->rank; axis++)
        if (ours->shape[axis] != theirs->shape[axis] || ours->count[axis] != theirs->count[axis] ||
            ours->start[axis] != theirs->start[axis] || ours->step[axis] != theirs->step[axis] ||
            (has_fold_shape(record) && record->launch.fold_shape[axis] != launch->fold_shape[axis]))
            return false;
    return true;
}

static bool are_planes_alike(const ps_plane *ours, const ps_plane *theirs, int count) {
    int64_t shift = theirs->offset - ours->offset;
    for (const ps_plane *end = ours + count; ours < end; ours++, theirs++) {
        if (ours->scalar != theirs->scalar || ours->rank != theirs->rank ||
            ours->offset + shift != theirs->offset)
            return false;
        for (int axis = 0; axis < ours->rank; axis++)
            if (ours->shape[axis] != theirs->shape[axis] ||
                ours->strides[axis] != theirs->strides[axis])
                return false;
    }
    return true;
}

static bool are_arguments_alike(const ps_argument *ours, const ps_argument *theirs, int fields) {
    return !ours->planes == !theirs->buffer && !ours->value == !theirs->value &&
           ours->is_fresh == theirs->is_fresh && ours->is_aliased == theirs->is_aliased &&
           ours->is_resized == theirs->is_resized &&
           (!ours->planes || are_planes_alike(ours->planes, theirs->planes, fields));
}

static bool has_layout(const ps_record *record, const ps_launch *launch, const ps_submission *how) {
    const ps_submission *ours = &record->how;
    if (!has_domain(record, launch) || record->launch.device != launch->device ||
        ours->is_scan != how->is_scan || (how->is_scan && ours->scan_axis != how->scan_axis) ||
        ours->allocate != how->allocate || ours->run_alone != how->run_alone)
        return false;
    const ps_param *params = record->signature->params;
    for (int i = 0; i < record->signature->param_count; i++)
        if (!are_arguments_alike(&record->arguments[i], &launch->arguments[i],
                                 params[i].field_count))
            return false;
    return true;
}

// Records that are laid out alike must have one number, or routines would tell them apart.
static void number_layout(ps_record *record, const ps_launch *launch, const ps_submission *how) {
    static int64_t layout_count;
    PS_FOR_EACH_SLOT (slot, ps_fusion.held) {
        const ps_record *held = ps_fusion.records[slot];
        if (held->launch.kernel == launch->kernel && has_layout(held, launch, how)) {
            record->layout = held->layout;
            record->is_novel = held->is_novel;
            return;
        }
    }
    record->layout = ++layout_count;
    record->is_novel = true;
}

// For memcpy or an assignment, compilers use a string instruction that is slow to start.
void ps_copy_launch(ps_launch *to, const ps_launch *from) {
    memmove(to, from, sizeof *to);
}

static void copy_layout(ps_record *record, const ps_launch *launch, const ps_submission *how) {
    number_layout(record, launch, how);
    ps_copy_launch(&record->launch, launch);
    record->launch.arguments = record->arguments;
    record->repeats = how->is_scan || how->allocate || launch->kernel->ir->compare;
    for (int i = 0; i < record->signature->param_count; i++) {
        const ps_param *param = &record->signature->params[i];
        const ps_argument *given = &launch->arguments[i];
        ps_plane *planes = given->buffer ? &record->planes[param->first_field] : NULL;
        record->arguments[i] = *given;
        record->arguments[i].planes = planes;
        record->arguments[i].value = given->value ? record->values[i].bytes : NULL;
        if (planes)
            memmove(planes, given->planes, (size_t)param->field_count * sizeof *planes);
    }
}

static void copy_particulars(ps_record *record, const ps_launch *launch, const ps_submission *how) {
    record->how = *how;
    record->launch.own_watch = launch->own_watch;
    for (int i = 0; i < record->signature->param_count; i++) {
        const ps_param *param = &record->signature->params[i];
        const ps_argument *given = &launch->arguments[i];
        record->arguments[i].buffer = given->buffer;
        if (given->value)
            memcpy(record->values[i].bytes, given->value, record->values[i].size);
        for (int field = 0; given->buffer && field < param->field_count; field++)
            record->planes[param->first_field + field].offset = given->planes[field].offset;
    }
}

static ps_record *take_spare(ps_record **link) {
    ps_record *record = *link;
    *link = record->next_spare;
    return record;
}

static void free_spares(ps_record **link) {
    while (*link)
        free(take_spare(link));
}

// Cuts the list short, so that sizes which never repeat are compared with only a few.
static ps_record *take_old_or_create(ps_kernel *kernel) {
    ps_record **link = &kernel->spare_records;
    for (int kept = 1; *link && kept < AMPLE_SPARES; kept++)
        link = &(*link)->next_spare;
    if (!*link)
        return create_record(kernel);
    ps_record *record = take_spare(link);
    free_spares(link);
    return record;
}

ps_status ps_record_launch(const ps_launch *launch, const ps_submission *how, ps_record **out,
                           ps_error *err) {
    ps_record **link = &launch->kernel->spare_records;
    while (*link && !has_layout(*link, launch, how))
        link = &(*link)->next_spare;
    if (*link) {
        *out = take_spare(link);
        (*out)->is_novel = false;
    } else {
        PS_TRY(ps_check_launch(launch, launch->kernel->ir, err));
        if (!(*out = take_old_or_create(launch->kernel)))
            return ps_error_no_host_memory(err);
        copy_layout(*out, launch, how);
    }
    copy_particulars(*out, launch, how);
    return PS_OK;
}

void ps_retire_record(ps_record *record) {
    ps_kernel *kernel = record->launch.kernel;
    record->next_spare = kernel->spare_records;
    kernel->spare_records = record;
}

void ps_fusion_forget_kernel(ps_kernel *kernel) {
    free_spares(&kernel->spare_records);
}
