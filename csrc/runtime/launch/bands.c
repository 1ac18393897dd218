#include "runtime/launch/bands.h"

#include "runtime/device/pool.h"
#include "runtime/launch/stencils.h"

enum {
    MOST_USES = 48,
    FEWEST_POSITIONS = 1 << 15, // A smaller launch is quicker on one core.
    FEWEST_EARLIER = 4, // So a few maps between two reductions are not sent through the queue.
    RECENT_LAUNCHES = 8,
    // Finding a new reach takes as long as a small launch, and a loop whose domain or constants
    // change needs one for each. So a run stops looking after this many that have led to no bands.
    FRUITLESS_ANALYSES = 8,
    FEWEST_ROWS_PER_REACH = 4, // For each core, or too few launches would share a round.
    // A volume's bands are many short pieces, which pay only once it is too large for a core's
    // share of the last cache.
    FEWEST_VOLUME_BYTES = 24 << 20
};

// The address a lies in row a % period / stride. An instance touches the rows from its position
// plus `lowest` to its position plus `highest`.
typedef struct {
    int64_t stride, period; // In bytes. A stride of 0 means that it may touch any row.
    int64_t lowest, highest;
} row_use;

// What launches of the sequence do with a range of memory.
typedef struct {
    const ps_memory *memory;
    ps_byte_range range;
    bool reads, writes;
    row_use rows[PS_BAND_AXES];
    uint64_t launch; // The latest.
} use;

// The host's lock guards it.
static struct {
    // Of the latest launch.
    ps_bands bands;
    const ps_launch *joined; // NULL unless it is to run in bands.
    const char *explanation;

    int analyses_left;
    uint64_t launches;
    int64_t length;
    int rank, use_count;
    use uses[MOST_USES];
    int64_t ends[PS_BAND_AXES];    // No domain goes further,
    int64_t periods[PS_BAND_AXES]; // which must not be past where subscripts wrap round; or 0.
} sequence;

// What one launch adds.
typedef struct {
    const ps_launch *launch;
    const ir_stencil *stencil;
    ps_bands bands;
    int use_count;
    use uses[MOST_USES];
    int64_t periods[PS_BAND_AXES];
} candidate;

// Bands cut the first axis of a line or a plane, and the first two of a volume. -1 for none.
static int domain_axis(int rank, int band_axis) {
    return rank == IR_MAX_BOX_RANK ? band_axis : band_axis - 1;
}

static row_use rows_of_plane(const ps_plane *plane, int own_axis, ir_stencil_reach reach) {
    int64_t bytes = ps_scalar_bytes(plane->scalar), stride = plane->strides[own_axis] * bytes;
    int64_t period = 0, row_bytes = bytes;
    for (int axis = 0; axis < plane->rank; axis++) {
        int64_t other = plane->strides[axis] * bytes;
        if (axis == own_axis || plane->shape[axis] == 1)
            continue;
        if (other > stride)
            period = ps_common_divisor(period, other);
        else
            row_bytes += (plane->shape[axis] - 1) * other;
        stride = other < 0 ? 0 : stride;
    }
    period = period ? period : INT64_MAX;
    int64_t start = plane->offset % period;
    if (stride <= 0 || start < 0 ||
        start + (plane->shape[own_axis] - 1) * stride + row_bytes > period)
        return (row_use){0};
    return (row_use){stride, period, start / stride + reach.lowest,
                     (start + row_bytes - 1) / stride + reach.highest};
}

static row_use rows_of_field(candidate *self, int field, const ps_plane *plane, int band_axis) {
    const ps_kernel_signature *signature = self->launch->kernel->signature;
    const ps_domain *domain = &self->launch->domain;
    int axis = domain_axis(domain->rank, band_axis), param = signature->fields[field].param;
    ps_role role = signature->params[param].role;
    ir_stencil_reach reach = self->stencil->reaches[field][axis];
    int own_axis = reach.own_axis;
    if (role == PS_ROLE_INPUT || role == PS_ROLE_OUTPUT) {
        own_axis = axis + plane->rank - signature->fields[field].rank - domain->rank;
        if (own_axis < 0 || plane->shape[own_axis] != domain->shape[axis])
            return (row_use){0};
    }
    if (own_axis < 0)
        return (row_use){0};
    if (reach.wraps) {
        int64_t *period = &self->periods[band_axis];
        if (*period && *period != plane->shape[own_axis])
            return (row_use){0};
        *period = plane->shape[own_axis];
    }
    return rows_of_plane(plane, own_axis, reach);
}

// False if the launch must run whole.
static bool add_field(candidate *self, int index) {
    const ps_launch *launch = self->launch;
    const ps_field *field = &launch->kernel->signature->fields[index];
    const ps_argument *argument = &launch->arguments[field->param];
    if (!argument->buffer || !(field->is_read || field->is_written))
        return true;
    bool is_zeroed_first =
        argument->is_fresh && (field->is_subscripted || !ps_domain_is_whole(&launch->domain));
    // Other memory may be the same bytes under another name.
    if (is_zeroed_first || argument->buffer->release_owner || self->use_count == MOST_USES)
        return false;
    const ps_plane *plane =
        &argument->planes[index - launch->kernel->signature->params[field->param].first_field];
    use *added = &self->uses[self->use_count++];
    *added = (use){argument->buffer->memory, ps_plane_range(plane), field->is_read,
                   field->is_written, .launch = sequence.launches};
    for (int axis = launch->domain.rank < IR_MAX_BOX_RANK; axis < PS_BAND_AXES; axis++)
        added->rows[axis] = rows_of_field(self, index, plane, axis);
    const row_use *rows = &added->rows[PS_BAND_CUT];
    int cut = domain_axis(launch->domain.rank, PS_BAND_CUT);
    if (rows->stride)
        self->bands.row_bytes += ps_plane_size(plane) * ps_scalar_bytes(plane->scalar) /
                                 (launch->domain.shape[cut] * (cut ? launch->domain.shape[0] : 1));
    return true;
}

static bool describe(candidate *self) {
    const ps_launch *launch = self->launch;
    if (launch->kernel->ir->traits.has_atomics ||
        !(self->stencil = ps_find_stencil_within(launch, &sequence.analyses_left)))
        return false;
    for (int i = 0; i < PS_BAND_AXES; i++) {
        int axis = domain_axis(launch->domain.rank, i);
        self->bands.begin[i] = axis < 0 ? 0 : self->stencil->domain.begin[axis];
        self->bands.end[i] = axis < 0 ? 1 : self->stencil->domain.end[axis];
    }
    for (int i = 0; i < launch->kernel->signature->field_count; i++)
        if (!add_field(self, i))
            return false;
    return true;
}

static bool have_same_rows(const row_use *a, const row_use *b) {
    return a->stride == b->stride && a->period == b->period;
}

// Widens the candidate's reach to cover two uses that must keep their order.
static bool keep_order(candidate *self, const use *ours, const use *theirs) {
    for (int axis = sequence.rank < IR_MAX_BOX_RANK; axis < PS_BAND_AXES; axis++) {
        const row_use *a = &ours->rows[axis], *b = &theirs->rows[axis];
        int64_t distance = ps_greatest(a->highest - b->lowest, b->highest - a->lowest);
        int64_t bands = axis == PS_BAND_CUT ? self->launch->device->compute_units : 1;
        if (!a->stride || !have_same_rows(a, b) ||
            distance > sequence.ends[axis] / bands / FEWEST_ROWS_PER_REACH)
            return false;
        self->bands.reach[axis] = ps_greatest(self->bands.reach[axis], distance);
    }
    return true;
}

// *reuses says whether it reads what a recent launch wrote, which bands keep in the cache, or goes
// on with the streams of a loop that does.
static bool can_follow(candidate *self, bool *reuses) {
    for (int axis = 0; axis < PS_BAND_AXES; axis++) {
        int64_t ours = self->periods[axis], theirs = sequence.periods[axis];
        int64_t period = ours ? ours : theirs;
        if ((theirs && theirs != period) ||
            (period && ps_greatest(sequence.ends[axis], self->bands.end[axis]) > period))
            return false;
    }
    for (const use *ours = self->uses; ours < self->uses + self->use_count; ours++)
        for (const use *theirs = sequence.uses; theirs < sequence.uses + sequence.use_count;
             theirs++) {
            if (ours->memory != theirs->memory || !(ours->writes || theirs->writes) ||
                ours->range.begin >= theirs->range.end || theirs->range.begin >= ours->range.end)
                continue;
            if (!keep_order(self, ours, theirs))
                return false;
            *reuses |= (sequence.joined || (ours->reads && theirs->writes)) &&
                       theirs->launch + RECENT_LAUNCHES >= sequence.launches;
        }
    return true;
}

static bool is_written(const ps_memory *memory) {
    for (int i = 0; i < sequence.use_count; i++)
        if (sequence.uses[i].memory == memory && sequence.uses[i].writes)
            return true;
    return false;
}

// Reads of memory that nothing writes are lumped together, or the rows of a matrix would each need
// a place. The result stands for more than the two, which is safe.
static bool can_absorb(const use *known, const use *added) {
    bool is_same = known->range.begin == added->range.begin && known->range.end == added->range.end;
    if (known->memory != added->memory || known->writes != added->writes)
        return false;
    for (int axis = 0; axis < PS_BAND_AXES; axis++) {
        const row_use *a = &known->rows[axis], *b = &added->rows[axis];
        if (!have_same_rows(a, b))
            return false;
        is_same &= a->lowest == b->lowest && a->highest == b->highest;
    }
    return is_same ||
           (!known->writes && sequence.use_count > MOST_USES / 2 && !is_written(known->memory));
}

// Or an earlier loop over the same memory would go on setting this one's reach.
static void forget_old_uses(void) {
    int kept = 0;
    for (int i = 0; i < sequence.use_count; i++)
        if (sequence.uses[i].launch + PS_MOST_BANDED > sequence.launches)
            sequence.uses[kept++] = sequence.uses[i];
    sequence.use_count = kept;
}

static void remember(const use *added) {
    use *known = sequence.uses;
    while (known < sequence.uses + sequence.use_count && !can_absorb(known, added))
        known++;
    if (known == sequence.uses + sequence.use_count)
        sequence.uses[sequence.use_count++] = *added;
    known->launch = added->launch;
    known->range.begin = ps_least(known->range.begin, added->range.begin);
    known->range.end = ps_greatest(known->range.end, added->range.end);
    for (int axis = 0; axis < PS_BAND_AXES; axis++) {
        row_use *rows = &known->rows[axis];
        rows->lowest = ps_least(rows->lowest, added->rows[axis].lowest);
        rows->highest = ps_greatest(rows->highest, added->rows[axis].highest);
    }
}

void ps_end_bands(void) {
    sequence.bands.sequence++;
    sequence.joined = NULL;
    sequence.explanation = NULL;
    sequence.length = sequence.rank = sequence.use_count = 0;
    for (int axis = 0; axis < PS_BAND_AXES; axis++)
        sequence.ends[axis] = sequence.periods[axis] = 0;
}

static void append(const candidate *self) {
    uint64_t number = sequence.bands.sequence;
    sequence.bands = self->bands;
    sequence.bands.sequence = number;
    sequence.length++;
    sequence.rank = self->launch->domain.rank;
    for (int axis = 0; axis < PS_BAND_AXES; axis++) {
        sequence.ends[axis] = ps_greatest(sequence.ends[axis], self->bands.end[axis]);
        sequence.periods[axis] = ps_greatest(sequence.periods[axis], self->periods[axis]);
    }
    for (int i = 0; i < self->use_count; i++)
        remember(&self->uses[i]);
}

// A small launch may be part of a loop of large ones, as a border's is, so this goes by the shape.
static bool is_large(const ps_launch *launch) {
    int64_t positions = ps_shape_size(ps_domain_shape(&launch->domain)), bytes = 0;
    if (launch->domain.rank < IR_MAX_BOX_RANK)
        return positions >= FEWEST_POSITIONS;
    for (int i = 0; i < launch->kernel->signature->param_count; i++)
        bytes += launch->arguments[i].buffer ? launch->arguments[i].buffer->capacity : 0;
    return bytes >= (int64_t)FEWEST_VOLUME_BYTES * launch->device->compute_units;
}

void ps_look_for_bands(void) {
    sequence.analyses_left = ps_tiles_every_loop ? INT32_MAX : FRUITLESS_ANALYSES;
}

bool ps_join_bands(const ps_launch *launch) {
    static candidate self; // A thread's stack may be small.
    self.launch = launch;
    self.bands = (ps_bands){0};
    self.use_count = 0;
    self.periods[PS_BAND_SWEPT] = self.periods[PS_BAND_CUT] = 0;
    sequence.launches++;
    if (!launch->device->info->table->runs_bands ||
        launch->device->target.schedule != PS_SCHEDULE_CPU ||
        !(is_large(launch) || ps_tiles_every_loop) || !describe(&self)) {
        ps_end_bands();
        return false;
    }
    if (sequence.launches % PS_MOST_BANDED == 0)
        forget_old_uses();
    bool reuses = false;
    bool has_room = sequence.use_count + self.use_count <= MOST_USES;
    bool is_alike = launch->domain.rank == sequence.rank;
    if (has_room && is_alike && can_follow(&self, &reuses)) {
        sequence.joined = reuses && sequence.length >= FEWEST_EARLIER ? launch : NULL;
        sequence.explanation = NULL;
    } else {
        ps_end_bands();
        if (has_room && is_alike)
            sequence.explanation = "it is not tiled in time with the launches before it, because "
                                   "they may share elements between rows that are too far apart";
    }
    append(&self);
    if (sequence.joined)
        ps_look_for_bands();
    return sequence.joined != NULL;
}

const char *ps_explain_bands(void) {
    return sequence.explanation;
}

// The variant's half

static bool find_slot(const ps_variant *variant, ps_launch_param param, int *offset) {
    for (const ps_slot *slot = variant->slots; slot < variant->slots + variant->slot_count; slot++)
        if (slot->kind == PS_SLOT_LAUNCH_PARAM && slot->index == (int)param) {
            *offset = slot->offset;
            return true;
        }
    return false;
}

// The loop axes may have merged some of the domain's, but a task must not straddle two planes.
static bool number_tasks(const ps_run *run, ps_bands *bands) {
    const ps_nest *nest = &run->nest;
    int64_t planes = bands->end[PS_BAND_SWEPT] - bands->begin[PS_BAND_SWEPT];
    int64_t rows = bands->end[PS_BAND_CUT] - bands->begin[PS_BAND_CUT];
    int64_t columns = ps_nest_size(nest, 0, nest->rank) / planes / rows;
    int64_t width = run->variant->strategy.width, inner = nest->counts[nest->rank - 1];
    int64_t height = nest->rank > 1 ? run->variant->strategy.height : 1;
    if (inner == columns) {
        bands->row_length = 1;
        bands->task_length = height;
        bands->tasks_at_once = ps_divide_up(columns, width);
        return rows % height == 0 || nest->counts[nest->rank - 2] == rows;
    }
    bands->row_length = columns;
    bands->task_length = width;
    bands->tasks_at_once = 1;
    return height == 1 && (inner == rows * columns || rows * columns % width == 0);
}

bool ps_place_bands(const ps_run *run, ps_bands *bands) {
    const ps_variant *variant = run->variant;
    if (run->nest.launch != sequence.joined || variant->strategy.kind != PS_TEMPLATE_MAP_CPU ||
        variant->spills || run->partials || run->nest.is_reordered)
        return false;
    *bands = sequence.bands;
    bands->is_wide = run->nest.key->is_wide;
    if (!number_tasks(run, bands) ||
        !find_slot(variant, PS_LAUNCH_FIRST_TASK, &bands->first_offset) ||
        !find_slot(variant, PS_LAUNCH_BATCH, &bands->count_offset))
        return false;
    sequence.explanation = "it is tiled in time: each core takes a band of rows through it and the "
                           "launches round it";
    return true;
}
