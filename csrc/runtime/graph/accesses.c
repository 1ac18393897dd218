// Works out how a held launch uses each of its fields, which is what grouping goes by.
#include "runtime/graph/state.h"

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

static void add_accesses(ps_record *record, int index, int64_t positions) {
    const ps_param *param = &record->signature->params[index];
    const ps_argument *argument = &record->arguments[index];
    for (int i = 0; i < param->field_count; i++) {
        const ps_field *field = &record->signature->fields[param->first_field + i];
        ps_access *access = &record->accesses[record->access_count++];
        *access = (ps_access){.buffer = argument->buffer,
                              .plane = &argument->planes[i],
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

void ps_survey_record(ps_record *record) {
    if (record->is_surveyed)
        return;
    record->is_surveyed = true;
    int64_t positions = survey_domain(record);
    record->is_flat = record->is_whole && record->signature->form == PS_FORM_MAP &&
                      !record->how.allocate && !record->traits->uses_positions;
    record->access_count = 0;
    for (int i = 0; i < record->signature->param_count; i++)
        if (record->arguments[i].buffer)
            add_accesses(record, i, positions);
}
