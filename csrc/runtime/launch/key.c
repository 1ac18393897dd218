// Sums up a loop nest as a key. Each thing that it records multiplies the variants that a kernel
// may need, so it records only what the schedule at hand can use.
#include "base/integers.h"
#include "runtime/launch/nest.h"

static ps_track_key classify(const ps_nest *nest, const ps_track *track, int64_t unit,
                             unsigned unit_axes) {
    ps_track_key key = {0};
    for (int axis = 0; axis < nest->rank; axis++) {
        if (!track->strides[axis])
            key.still |= (uint16_t)(1U << axis);
        else if (track->strides[axis] == unit)
            key.unit |= (uint16_t)(unit_axes & 1U << axis);
    }
    return key;
}

static bool is_narrow_plane(const ps_plane *plane) {
    int64_t reach = 0;
    for (int axis = 0; axis < plane->rank; axis++) {
        if (plane->shape[axis] >= PS_NARROW_LIMIT)
            return false;
        reach += ps_magnitude((plane->shape[axis] - 1) * plane->strides[axis]);
    }
    return reach < PS_NARROW_LIMIT;
}

static bool is_narrow_domain(const ps_nest *nest) {
    const ps_domain *domain = &nest->launch->domain;
    int64_t size = 1;
    for (int axis = 0; axis < domain->rank; axis++)
        if (__builtin_mul_overflow(size, domain->shape[axis] ? domain->shape[axis] : 1, &size))
            return false;
    for (int i = 0; i < nest->moving_count && nest->moving[i] < PS_TRACK_FIELDS; i++)
        if (nest->tracks[nest->moving[i]].start >= PS_NARROW_START_LIMIT)
            return false;
    return size < PS_NARROW_LIMIT && ps_nest_size(nest, 0, nest->kept_rank) < PS_NARROW_LIMIT;
}

static bool is_packed(const ps_plane *plane, const ir_memory *memory) {
    for (int axis = 0, own = plane->rank - memory->rank; axis < memory->rank; axis++, own++) {
        int64_t natural = ir_memory_span(memory, axis + 1);
        if (natural && plane->shape[own] > 1 && plane->strides[own] != natural)
            return false;
    }
    return true;
}

// `track` is NULL if the field has none.
static bool is_aligned(const ps_nest *nest, int field, const ps_track *track) {
    const ps_plane *plane = ps_nest_plane(nest, field);
    const ir_memory *memory = nest->kernel->field_memories[field];
    const ps_argument *argument =
        &nest->launch->arguments[nest->kernel->signature.fields[field].param];
    ps_field_key key = nest->key->fields[field];
    int64_t strides = track ? track->start : 0; // Or-ed together, to test all their low bits.
    for (int axis = 0; track && axis < nest->rank; axis++)
        strides |= key.track.unit >> axis & 1 ? 0 : track->strides[axis];
    for (int axis = 0; axis < memory->rank; axis++)
        if (!(key.flags & PS_FIELD_PACKED) || !ir_memory_span(memory, axis + 1))
            strides |= plane->strides[plane->rank - memory->rank + axis];
    uint64_t address = argument->buffer ? ps_buffer_host_address(argument->buffer) : 0;
    address += (uint64_t)plane->offset;
    return (address | (uint64_t)strides * (uint64_t)ps_scalar_bytes(memory->type)) %
               PS_WIDE_ACCESS_BYTES ==
           0;
}

static uint16_t broadcast_axes(const ps_domain *domain, const ps_plane *plane, int leading_rank) {
    unsigned axes = 0;
    for (int back = 0; back < domain->rank; back++)
        if (back >= leading_rank ||
            plane->shape[leading_rank - 1 - back] != domain->shape[domain->rank - 1 - back])
            axes |= 1U << back;
    return (uint16_t)axes;
}

// Each core clears and flushes a set, which takes many updates to pay for.
static bool is_worth_large_bins(const ps_nest *nest, const ps_plane *plane) {
    enum { UPDATES_PER_BIN = 2, MAX_BINS = 1 << 24 };
    const ps_device *device = nest->launch->device;
    if (nest->key->target.schedule != PS_SCHEDULE_CPU || ps_plane_size(plane) > MAX_BINS)
        return false;
    int64_t bins =
        ps_plane_size(plane) * device->compute_units * nest->kernel->solely_updated_count;
    int64_t spare = ps_least(device->memory_limit - device->memory.live, device->max_allocation);
    int each =
        (int)ps_greatest(nest->kernel->traits.atomics / nest->kernel->solely_updated_count, 1);
    return ps_nest_size(nest, 0, nest->rank) >= bins * UPDATES_PER_BIN / each &&
           bins * ps_scalar_bytes(plane->scalar) <= spare / 4;
}

// A CPU does better to add in place there; see schedule/own_elements.h.
static bool adds_to_own_elements(const ps_nest *nest, int field) {
    const ps_kernel_signature *signature = &nest->kernel->signature;
    ps_axes own_axes = signature->params[signature->fields[field].param].own_axes;
    return nest->key->target.schedule == PS_SCHEDULE_CPU &&
           nest->kernel->sole_updates[field] == IR_ATOMIC_ADD && own_axes &&
           ps_scalar_bytes(signature->fields[field].scalar) >= 4 &&
           !ps_domain_spreads_beyond(&nest->launch->domain, own_axes);
}

static void consider_bins(ps_nest *nest, int field, const ps_plane *plane) {
    const ir_kernel *kernel = nest->kernel;
    if (kernel->sole_updates[field] == IR_ATOMIC_COUNT || kernel->signature.group_size ||
        !ps_plane_is_contiguous(plane) || ps_bin_bytes(kernel) < PS_SPARE_BIN_BYTES)
        return;
    bool is_large = ps_plane_size(plane) * ps_scalar_bytes(plane->scalar) > ps_bin_bytes(kernel);
    // A loop that fills a small target, as with a histogram for each row, is still quicker in bins.
    if ((is_large || !kernel->traits.has_loops) && adds_to_own_elements(nest, field))
        return;
    if (is_large && !is_worth_large_bins(nest, plane))
        return;
    nest->key->fields[field].flags |= PS_FIELD_BINNED;
    nest->key->flags |= is_large ? PS_KEY_LARGE_BINS : 0;
}

// A CPU may run an instance twice unless it updates in place, so this must miss no caller's alias.
static bool is_aliased(const ps_nest *nest, int param) {
    const ps_argument *arguments = nest->launch->arguments, *own = &arguments[param];
    if (nest->key->target.schedule != PS_SCHEDULE_CPU)
        return false;
    bool may_repeat = nest->rank > 1 && own->buffer &&
                      nest->kernel->signature.params[param].role == PS_ROLE_OUTPUT;
    for (int i = 0; may_repeat && i < nest->kernel->signature.param_count; i++)
        if (i != param && arguments[i].buffer == own->buffer &&
            arguments[i].planes->offset == own->planes->offset)
            return true;
    return own->is_aliased;
}

static uint8_t describe_short_rows(const ps_nest *nest, const ps_plane *plane,
                                   const ir_memory *memory, const ps_track *track) {
    int count = nest->key->short_count, last = plane->rank - 1;
    bool on_track = track && track->strides[nest->rank - 1] == count * ir_memory_span(memory, 0) &&
                    ir_memory_span(memory, 0);
    bool on_own =
        memory->rank > 1 && plane->shape[last] == count && plane->strides[last - 1] == count;
    return (on_track ? PS_FIELD_SHORT_TRACK : 0) | (on_own ? PS_FIELD_SHORT_ROWS : 0);
}

static void describe_field(ps_nest *nest, int index, const ps_track *track) {
    const ir_kernel *kernel = nest->kernel;
    const ps_field *field = &kernel->signature.fields[index];
    const ps_argument *argument = &nest->launch->arguments[field->param];
    const ir_memory *memory = kernel->field_memories[index];
    ps_role role = kernel->signature.params[field->param].role;
    const ps_plane *plane = ps_nest_plane(nest, index);
    ps_field_key *key = &nest->key->fields[index];
    if (!plane || (role == PS_ROLE_CONSTANT && argument->constant))
        return;
    nest->key->is_wide |= !is_narrow_plane(plane);
    key->flags = (role == PS_ROLE_CONSTANT ? PS_FIELD_IN_MEMORY : 0) |
                 (argument->is_fresh && role == PS_ROLE_OUTPUT ? PS_FIELD_FRESH : 0) |
                 (is_aliased(nest, field->param) ? PS_FIELD_ALIASED : 0);
    if (argument->is_resized && plane->rank > field->rank)
        key->resized_rank = (uint8_t)(plane->rank - field->rank);
    else if (role == PS_ROLE_INPUT && kernel->uses_input_positions)
        key->broadcast_axes =
            broadcast_axes(&nest->launch->domain, plane, plane->rank - field->rank);
    if (!track && (role == PS_ROLE_INPUT || role == PS_ROLE_OUTPUT))
        key->track.still = UINT16_MAX;
    if (!kernel->optimize || !(field->is_read || field->is_written))
        return;
    if (memory->rank && is_packed(plane, memory))
        key->flags |= PS_FIELD_PACKED;
    if (nest->key->short_count)
        key->flags |= describe_short_rows(nest, plane, memory, track);
    consider_bins(nest, index, plane);
    // A map's tile spans two axes, and an input may lie along either.
    unsigned tiled_axes = (nest->key->job == PS_JOB_MAP ? 3U : 2U) << ps_inner_axis(nest->key) >> 1;
    // Lanes that go across short rows load several terms of each at once.
    if (nest->key->job == PS_JOB_FOLD_ACROSS && nest->key->target.schedule == PS_SCHEDULE_CPU &&
        role == PS_ROLE_INPUT && nest->counts[nest->rank - 1] < PS_ROOMY_AXIS)
        tiled_axes |= 1U << (nest->rank - 1);
    bool stores_runs =
        nest->key->job == PS_JOB_SCAN ||
        (nest->key->job == PS_JOB_FOLD_ACROSS && nest->key->target.schedule == PS_SCHEDULE_CPU);
    if (track && (role != PS_ROLE_ACCUMULATOR || stores_runs))
        key->track = classify(nest, track, ir_memory_span(memory, 0), tiled_axes);
    // A scan's accesses are single elements, so only those of several scalars can be wide.
    bool can_widen = nest->key->job != PS_JOB_SCAN || memory->rank;
    if (nest->key->target.schedule == PS_SCHEDULE_GPU && can_widen && memory->is_stable &&
        !key->resized_rank && role != PS_ROLE_ACCUMULATOR && role != PS_ROLE_CONSTANT &&
        is_aligned(nest, index, track))
        key->flags |= PS_FIELD_ALIGNED;
}

void ps_make_key(ps_nest *nest) {
    const ir_kernel *kernel = nest->kernel;
    ps_key *key = nest->key;
    key->rank = (uint8_t)nest->rank;
    key->kept_rank = (uint8_t)nest->kept_rank;
    key->domain_rank = kernel->leading_axes ? (uint8_t)nest->launch->domain.rank : 0;
    key->is_wide = !is_narrow_domain(nest);
    if (kernel->signature.group_size && key->target.runs_whole_groups && nest->rank > 1)
        key->flags |= nest->counts[nest->rank - 1] % PS_ROOMY_AXIS ? PS_KEY_RAGGED : 0;
    const int *next = nest->moving, *end = next + nest->moving_count;
    for (; next < end && *next < PS_TRACK_FIELDS; next++)
        key->positions[*next] = classify(nest, &nest->tracks[*next], 1, ~0U);
    for (int i = 0; i < kernel->signature.field_count; i++)
        describe_field(nest, i,
                       next < end && *next == PS_TRACK_FIELDS + i ? &nest->tracks[*next++] : NULL);
}
