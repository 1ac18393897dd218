// Turns a domain into loop axes: drops those of one position, puts the rest in memory order where
// that is free to choose, and merges neighbours that every track crosses in one stride.
#include "runtime/launch/nest.h"

#include <stdlib.h>
#include <string.h>

// Fewer positions than this on an axis waste most of a vector's lanes.
enum { SHORT_AXIS = 8, SHORT_GPU_FOLD = 8, SHORT_SCAN = 32 };

enum { MANY_SHORT_ROWS = 1 << 15 }; // In positions.

int64_t ps_nest_size(const ps_nest *nest, int first, int end) {
    int64_t size = 1;
    for (int axis = first; axis < end; axis++)
        size *= nest->counts[axis];
    return size;
}

static ps_status allocate(ps_nest *nest, const ir_kernel *kernel, ps_error *err) {
    size_t fields = (size_t)kernel->signature.field_count, tracks = PS_TRACK_FIELDS + fields;
    nest->kernel = kernel;
    nest->key_bytes = sizeof(ps_key) + fields * sizeof(ps_field_key);
    size_t bytes = tracks * (sizeof(ps_track) + sizeof(int)) + nest->key_bytes;
    nest->allocated = NULL;
    if (bytes > sizeof nest->storage && !(nest->allocated = malloc(bytes)))
        return ps_error_set(err, PS_MEMORY_ERROR, "%s: the host is out of memory",
                            kernel->signature.name);
    nest->tracks = nest->allocated ? nest->allocated : (void *)nest->storage;
    nest->moving = (int *)(nest->tracks + tracks);
    nest->key = (ps_key *)(nest->moving + tracks);
    nest->moving_count = 0;
    nest->is_reordered = false;
    memset(nest->key, 0, nest->key_bytes);
    return PS_OK;
}

void ps_nest_release(ps_nest *nest) {
    free(nest->allocated);
}

ps_status ps_nest_create_general(ps_nest *nest, const ir_kernel *kernel, ps_target target,
                                 ps_error *err) {
    PS_TRY(allocate(nest, kernel, err));
    nest->launch = NULL;
    nest->key->target = target;
    nest->key->job = kernel->finishes_by_pushing ? PS_JOB_SCAN : PS_JOB_GENERAL;
    nest->key->rank = 1;
    nest->key->domain_rank = (uint8_t)kernel->signature.min_domain_rank;
    nest->key->is_wide = true;
    return PS_OK;
}

// `strides` are for one position of the enclosing shape, on each axis of the domain.
static void add_track(ps_nest *nest, int number, const int64_t *strides, bool follows_slices) {
    const ps_domain *domain = &nest->launch->domain;
    ps_track *track = &nest->tracks[number];
    track->start = track->strides[0] = 0;
    for (int axis = 0; axis < domain->rank; axis++) {
        track->start += follows_slices ? domain->start[axis] * strides[axis] : 0;
        track->strides[axis] = strides[axis] * (follows_slices ? domain->step[axis] : 1);
    }
    nest->moving[nest->moving_count++] = number;
}

static void add_flat_track(ps_nest *nest, int number, const int64_t *shape) {
    int64_t strides[PS_MAX_RANK], stride = 1;
    for (int axis = nest->launch->domain.rank - 1; axis >= 0; stride *= shape[axis--])
        strides[axis] = stride;
    add_track(nest, number, strides, number == PS_TRACK_FLAT);
}

static void add_position_tracks(ps_nest *nest) {
    const ir_kernel *kernel = nest->kernel;
    const ps_domain *domain = &nest->launch->domain;
    unsigned used = kernel->trailing_axes;
    for (int axis = 0; axis < domain->rank; axis++)
        used |= (kernel->leading_axes >> axis & 1) << (domain->rank - 1 - axis);
    for (int i = 0; i < kernel->signature.param_count; i++)
        if (nest->launch->arguments[i].is_resized)
            used |= (1U << domain->rank) - 1;
    for (int track = 0; used >> track; track++) {
        if (!(used >> track & 1))
            continue;
        int64_t strides[PS_MAX_RANK] = {0};
        if (track < domain->rank)
            strides[domain->rank - 1 - track] = 1;
        add_track(nest, track, strides, true);
    }
    if (ir_tracks_flat_position(kernel))
        add_flat_track(nest, PS_TRACK_FLAT, domain->shape);
    if (kernel->uses_ordinal)
        add_flat_track(nest, PS_TRACK_ORDINAL, domain->count);
}

static ps_role role_of_track(const ps_nest *nest, int number) {
    const ps_kernel_signature *signature = &nest->kernel->signature;
    return number < PS_TRACK_FIELDS
               ? PS_ROLE_LOCAL
               : signature->params[signature->fields[number - PS_TRACK_FIELDS].param].role;
}

static void add_field_tracks(ps_nest *nest) {
    const ps_domain *domain = &nest->launch->domain;
    for (int i = 0; i < nest->kernel->signature.field_count; i++) {
        const ps_field *field = &nest->kernel->signature.fields[i];
        ps_role role = role_of_track(nest, PS_TRACK_FIELDS + i);
        bool is_stream =
            role == PS_ROLE_INPUT || role == PS_ROLE_OUTPUT || role == PS_ROLE_ACCUMULATOR;
        if (!is_stream || !(field->is_read || field->is_written) ||
            nest->launch->arguments[field->param].is_resized)
            continue;
        const ps_plane *plane = ps_nest_plane(nest, i);
        int64_t strides[PS_MAX_RANK];
        for (int axis = 0, own = plane->rank - field->rank - domain->rank; axis < domain->rank;
             axis++, own++) {
            if (own < 0 || (plane->shape[own] == 1 && domain->shape[axis] != 1))
                strides[axis] = 0;
            else if (plane->shape[own] == 1) // Any stride will do; this one keeps the usual key.
                strides[axis] = ir_memory_span(nest->kernel->field_memories[i], 0);
            else
                strides[axis] = plane->strides[own];
        }
        add_track(nest, PS_TRACK_FIELDS + i, strides, role != PS_ROLE_ACCUMULATOR);
    }
}

// A loop axis that is part of a domain axis.
typedef struct {
    int source;
    int64_t count, block; // One step covers `block` positions.
    bool is_kept;
} loop_axis;

static void arrange(ps_nest *nest, const loop_axis *axes, int rank, ps_job job) {
    for (int i = 0; i < nest->moving_count; i++) {
        ps_track *track = &nest->tracks[nest->moving[i]];
        bool is_target =
            job != PS_JOB_SCAN && role_of_track(nest, nest->moving[i]) == PS_ROLE_ACCUMULATOR;
        int64_t strides[PS_MAX_LOOP_RANK];
        for (int axis = 0; axis < rank; axis++)
            strides[axis] = track->strides[axes[axis].source] *
                            (is_target ? axes[axis].is_kept : axes[axis].block);
        for (int axis = 0; axis < rank; axis++)
            track->strides[axis] = strides[axis];
    }
    for (int axis = 0; axis < rank; axis++)
        nest->counts[axis] = axes[axis].count;
    nest->rank = rank;
}

static void split_axes(ps_nest *nest, ps_job job) {
    const ps_domain *domain = &nest->launch->domain;
    const int64_t *blocks = nest->launch->fold_shape;
    loop_axis axes[PS_MAX_LOOP_RANK + 1];
    int rank = 0;
    for (int axis = 0; job != PS_JOB_MAP && axis < domain->rank; axis++)
        if (blocks[axis] != 1)
            axes[rank++] = (loop_axis){axis, blocks[axis],
                                       blocks[axis] ? domain->count[axis] / blocks[axis] : 1, true};
    nest->kept_rank = rank;
    for (int axis = 0; axis < domain->rank; axis++) {
        int64_t count = domain->count[axis];
        if (job != PS_JOB_MAP)
            count = blocks[axis] ? count / blocks[axis] : 1;
        if (count != 1)
            axes[rank++] = (loop_axis){axis, count, 1, false};
    }
    if (rank == nest->kept_rank)
        axes[rank++] = (loop_axis){domain->rank ? domain->rank - 1 : 0, 1, 1, false};
    arrange(nest, axes, rank, job);
}

static void swap_with_next(ps_nest *nest, int axis) {
    for (int i = -1; i < nest->moving_count; i++) {
        int64_t *pair = (i < 0 ? nest->counts : nest->tracks[nest->moving[i]].strides) + axis;
        int64_t first = pair[0];
        pair[0] = pair[1];
        pair[1] = first;
    }
}

static void reorder(ps_nest *nest, int axis) {
    swap_with_next(nest, axis);
    nest->is_reordered = true;
}

// The strides that the loop order should suit: an output's, or else an unbroadcast input's.
static const int64_t *leading_strides(const ps_nest *nest) {
    const int64_t *lead = NULL;
    for (int i = 0; i < nest->moving_count; i++) {
        const int64_t *strides = nest->tracks[nest->moving[i]].strides;
        ps_role role = role_of_track(nest, nest->moving[i]);
        bool suits = role == PS_ROLE_INPUT || role == PS_ROLE_OUTPUT;
        for (int axis = 0; axis < nest->rank; axis++)
            suits = suits && strides[axis];
        if (suits && role == PS_ROLE_OUTPUT)
            return strides;
        lead = suits && !lead ? strides : lead;
    }
    return lead;
}

static void sort_axes(ps_nest *nest, const int64_t *lead, int first, int end) {
    for (int next = first + 1; lead && next < end; next++)
        for (int axis = next - 1;
             axis >= first && ps_magnitude(lead[axis]) < ps_magnitude(lead[axis + 1]); axis--)
            reorder(nest, axis);
}

static bool can_merge_with_next(const ps_nest *nest, int axis) {
    for (int i = 0; i < nest->moving_count; i++) {
        const int64_t *strides = nest->tracks[nest->moving[i]].strides;
        if (strides[axis] != strides[axis + 1] * nest->counts[axis + 1])
            return false;
    }
    return axis + 1 != nest->kept_rank;
}

static void merge_axes(ps_nest *nest) {
    for (int axis = nest->rank - 2; axis >= 0; axis--) {
        if (!can_merge_with_next(nest, axis))
            continue;
        nest->counts[axis + 1] *= nest->counts[axis];
        for (int later = axis; later < nest->rank - 1; later++)
            swap_with_next(nest, later);
        nest->rank--;
        nest->kept_rank -= axis < nest->kept_rank;
    }
}

static bool has_results_side_by_side(const ps_nest *nest, const int64_t *lead) {
    return lead && nest->kept_rank &&
           ps_magnitude(lead[nest->kept_rank - 1]) < ps_magnitude(lead[nest->rank - 1]);
}

// The last kept axis, if it went on, would run into the next row, and the order of rows is free.
static bool has_gapless_rows(const ps_nest *nest) {
    enum { MAX_SCALARS = 16, FEWEST_ROWS = 32 };
    int kept = nest->kept_rank - 1;
    if (nest->kernel->signature.form != PS_FORM_MAPPED_FOLD || nest->rank != kept + 2 ||
        nest->kernel->accumulator_count > MAX_SCALARS || nest->counts[kept + 1] < FEWEST_ROWS)
        return false;
    for (int i = 0; i < nest->moving_count; i++) {
        const int64_t *strides = nest->tracks[nest->moving[i]].strides;
        if (role_of_track(nest, nest->moving[i]) != PS_ROLE_ACCUMULATOR &&
            strides[kept + 1] != strides[kept] * nest->counts[kept])
            return false;
    }
    return true;
}

static bool should_fold_across(const ps_nest *nest, const int64_t *lead) {
    if (!nest->kept_rank)
        return false;
    if (nest->kernel->joined_fold_count)
        return nest->key->target.schedule == PS_SCHEDULE_CPU && nest->rank == nest->kept_rank + 1 &&
               nest->counts[nest->kept_rank] < PS_ROOMY_AXIS &&
               nest->counts[nest->kept_rank - 1] >= PS_ROOMY_AXIS;
    bool are_side_by_side = has_results_side_by_side(nest, lead);
    if (nest->key->target.schedule != PS_SCHEDULE_CPU)
        return are_side_by_side || ps_nest_size(nest, nest->kept_rank, nest->rank) < SHORT_GPU_FOLD;
    if (nest->counts[nest->kept_rank - 1] < PS_ROOMY_AXIS)
        return are_side_by_side && has_gapless_rows(nest);
    return are_side_by_side || nest->counts[nest->rank - 1] < PS_ROOMY_AXIS;
}

static uint8_t describe_cpu_rows(const ps_nest *nest) {
    const ir_kernel *kernel = nest->kernel;
    int64_t length = nest->counts[nest->rank - 1];
    bool saves = kernel->joined_fold_count && kernel->traits.has_slow_math &&
                 nest->rank == nest->kept_rank + 1 && ps_saves_rows(length, nest->key->target);
    return (length < PS_ROOMY_AXIS ? PS_KEY_NARROW_ROWS : 0) | (saves ? PS_KEY_SAVES_ROWS : 0);
}

static ps_job choose_fold_direction(const ps_nest *nest, const int64_t *lead) {
    if (!should_fold_across(nest, lead)) {
        if (nest->key->target.schedule == PS_SCHEDULE_CPU && nest->kept_rank)
            nest->key->flags |= describe_cpu_rows(nest);
        return PS_JOB_FOLD_ALONG;
    }
    int64_t results = nest->counts[nest->kept_rank - 1];
    if (nest->key->target.schedule == PS_SCHEDULE_CPU)
        nest->key->flags |= results < PS_ROOMY_AXIS ? PS_KEY_NARROW_ROWS : 0;
    else
        nest->key->flags |= results % PS_MAX_WIDTH_ACROSS ? PS_KEY_RAGGED : 0;
    return PS_JOB_FOLD_ACROSS;
}

static uint8_t describe_scan(const ps_nest *nest, const int64_t *lead) {
    if (!nest->kept_rank)
        return 0;
    bool goes_across = has_results_side_by_side(nest, lead);
    bool is_short = ps_nest_size(nest, nest->kept_rank, nest->rank) < SHORT_SCAN;
    bool is_narrow = nest->counts[nest->kept_rank - 1] < PS_ROOMY_AXIS;
    if (nest->key->target.schedule != PS_SCHEDULE_CPU)
        return goes_across ? PS_KEY_SCANS_ACROSS | (is_short && !is_narrow ? PS_KEY_SHORT_LINES : 0)
                           : 0;
    if (goes_across && !is_narrow)
        return PS_KEY_SCANS_ACROSS;
    return is_short || goes_across ? PS_KEY_SHORT_LINES : 0;
}

// Where an input is transposed, its fastest axis goes next to the output's, so that a tile has
// both.
static void gather_fast_axes(ps_nest *nest) {
    int last = nest->rank - 1;
    for (int i = 0; i < nest->moving_count; i++) {
        if (role_of_track(nest, nest->moving[i]) != PS_ROLE_INPUT)
            continue;
        const int64_t *strides = nest->tracks[nest->moving[i]].strides;
        int fastest = last;
        for (int axis = last - 1; axis >= 0; axis--)
            if (strides[axis] && ps_magnitude(strides[axis]) < ps_magnitude(strides[fastest]))
                fastest = axis;
        if (fastest == last)
            continue;
        for (; fastest < last - 1; fastest++)
            reorder(nest, fastest);
        return;
    }
}

// Each count costs a build, so it takes a large launch.
static void note_short_axis(ps_nest *nest, int axis) {
    if (nest->counts[axis] >= SHORT_AXIS || ps_nest_size(nest, 0, nest->rank) < MANY_SHORT_ROWS)
        return;
    for (int i = 0; i < nest->moving_count && nest->moving[i] < PS_MAX_RANK; i++)
        if (nest->tracks[nest->moving[i]].strides[axis] && nest->tracks[nest->moving[i]].start)
            return;
    nest->key->short_axis = (uint8_t)axis;
    nest->key->short_count = (uint8_t)nest->counts[axis];
}

// Many rows that are narrower than a vector get shorter vectors, or else lanes that go down them.
static void fill_lanes(ps_nest *nest) {
    int last = nest->rank - 1;
    if (last <= 0 || nest->counts[last] >= PS_ROOMY_AXIS)
        return;
    if (nest->counts[last - 1] < PS_ROOMY_AXIS) {
        note_short_axis(nest, last);
    } else if (nest->counts[last] < SHORT_AXIS) {
        reorder(nest, last - 1);
        note_short_axis(nest, last - 1);
    } else {
        nest->key->flags |= PS_KEY_NARROW_ROWS;
    }
}

static ps_job order_axes(ps_nest *nest, ps_job job) {
    const ir_kernel *kernel = nest->kernel;
    if (nest->rank == 1)
        return job;
    bool is_free = kernel->optimize && !kernel->signature.group_size;
    const int64_t *lead = is_free ? leading_strides(nest) : NULL;
    sort_axes(nest, lead, 0, nest->kept_rank);
    if (job != PS_JOB_SCAN && kernel->signature.form != PS_FORM_ORDERED_FOLD)
        sort_axes(nest, lead, nest->kept_rank, nest->rank);
    merge_axes(nest);
    if (is_free && job == PS_JOB_MAP)
        gather_fast_axes(nest);
    if (is_free && job == PS_JOB_MAP && nest->key->target.schedule == PS_SCHEDULE_CPU)
        fill_lanes(nest);
    if (is_free && job == PS_JOB_SCAN)
        nest->key->flags = describe_scan(nest, lead);
    return is_free && job == PS_JOB_FOLD_ALONG ? choose_fold_direction(nest, lead) : job;
}

ps_status ps_nest_create(ps_nest *nest, const ps_launch *launch, const ir_kernel *kernel,
                         ps_job job, ps_error *err) {
    PS_TRY(allocate(nest, kernel, err));
    nest->launch = launch;
    nest->key->target = launch->device->target;
    if (kernel->signature.group_size && nest->key->target.quirks & PS_QUIRK_BARRIERS)
        nest->key->target.runs_whole_groups = true;
    add_position_tracks(nest);
    add_field_tracks(nest);
    split_axes(nest, job);
    nest->key->job = (uint8_t)order_axes(nest, job);
    ps_make_key(nest);
    return PS_OK;
}
