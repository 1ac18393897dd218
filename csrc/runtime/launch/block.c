// A `<>` plane takes the whole array's shape, and an offset that is moved back by its corner. The
// domain keeps the launch inside the memory that is really there. Subscripts are not so tame, so a
// window keeps its own shape, and gets a derived kernel that looks after them.
#include "runtime/launch/block.h"

#include <stdlib.h>
#include <string.h>

#include "base/integers.h"
#include "runtime/launch/derived.h"
#include "runtime/launch/state.h"
#include "runtime/shape/domain.h"

typedef struct {
    ps_launch *launch;
    const ps_block *block;
    const ps_kernel_signature *signature;
    ps_plane *planes;       // By field.
    ps_argument *arguments; // With room for the windows' numbers as a last one.
    int64_t *numbers;
    ir_window *windows;
    int number_count;
    bool is_wide;
} relocation;

static int64_t index_at(int64_t position, int64_t extent, int64_t enclosing) {
    int64_t product = 0;
    if (extent == enclosing)
        return position;
    // The launch's checks refuse a resize that overflows.
    return __builtin_mul_overflow(position, extent, &product) ? 0 : product / enclosing;
}

// Indices from `first` to just before `end`.
typedef struct {
    int64_t first, end;
} interval;

// What the positions on an axis take of a `<>` argument that has `extent` there, be it broadcast or
// resized. There must be some.
static interval indices_taken(const ps_domain *domain, int axis, int64_t extent) {
    int64_t start = domain->start[axis];
    int64_t last = start + (domain->count[axis] - 1) * domain->step[axis];
    return (interval){index_at(ps_least(start, last), extent, domain->shape[axis]),
                      index_at(ps_greatest(start, last), extent, domain->shape[axis]) + 1};
}

static bool lies_within(int64_t corner, int64_t extent, int64_t whole) {
    return corner >= 0 && whole >= extent && corner <= whole - extent;
}

static ps_status refuse_region(const relocation *self, int index, int axis, ps_error *err) {
    return ps_error_set(err, PS_SHAPE_ERROR,
                        "%s: on axis %d, the block of '%s' is not where the launch needs it",
                        self->signature->name, axis, self->signature->params[index].declaration);
}

static ps_status move_domain(relocation *self, ps_error *err) {
    ps_domain *domain = &self->launch->domain;
    *domain = self->block->domain;
    for (int axis = 0; axis < domain->rank && !ps_domain_is_empty(domain); axis++) {
        interval own = indices_taken(domain, axis, domain->shape[axis]);
        if (own.first < 0 || own.end > domain->shape[axis])
            return ps_error_set(err, PS_SHAPE_ERROR,
                                "%s: on axis %d, the block does not lie within the whole shape",
                                self->signature->name, axis);
    }
    if (ps_shape_size(ps_domain_shape(domain)) < 0)
        return ps_refuse_domain_size(self->launch->kernel->ir, err);
    return PS_OK;
}

static ps_plane *planes_of(const relocation *self, int index) {
    return &self->planes[self->signature->params[index].first_field];
}

static int leading_rank(const relocation *self, int index) {
    int field = self->signature->params[index].first_field;
    return self->planes[field].rank - self->signature->fields[field].rank;
}

static ps_status check_stream(const relocation *self, int index, const ps_region *region,
                              ps_error *err) {
    const ps_domain *domain = &self->launch->domain;
    int rank = leading_rank(self, index), missing = domain->rank - rank;
    bool is_output = self->signature->params[index].role == PS_ROLE_OUTPUT;
    if (missing < 0)
        return refuse_region(self, index, 0, err);
    for (int axis = 0; axis < rank && !ps_domain_is_empty(domain); axis++) {
        int along = missing + axis;
        int64_t corner = region->corner[axis], extent = planes_of(self, index)->shape[axis];
        interval taken = indices_taken(domain, along, region->shape[axis]);
        if (!lies_within(corner, extent, region->shape[axis]) || taken.first < corner ||
            taken.end > corner + extent ||
            (is_output && region->shape[axis] != domain->shape[along]))
            return refuse_region(self, index, axis, err);
    }
    return PS_OK;
}

static ps_status move_stream(relocation *self, int index, ps_error *err) {
    ps_argument *argument = &self->arguments[index];
    ps_region region = self->block->regions[index];
    ps_shape whole = {leading_rank(self, index), region.shape};
    if (!region.is_set)
        memcpy(region.shape, planes_of(self, index)->shape, (size_t)whole.rank * sizeof(int64_t));
    PS_TRY(check_stream(self, index, &region, err));
    argument->is_resized = !ps_shape_broadcasts(whole, ps_domain_shape(&self->launch->domain));
    for (int i = 0; i < self->signature->params[index].field_count; i++) {
        ps_plane *plane = &planes_of(self, index)[i];
        for (int axis = 0; axis < whole.rank; axis++) {
            plane->shape[axis] = region.shape[axis];
            plane->offset -=
                region.corner[axis] * plane->strides[axis] * ps_scalar_bytes(plane->scalar);
        }
    }
    return PS_OK;
}

static int64_t clamp_index(int64_t index, int64_t extent) {
    if (index >= extent)
        index = extent - 1;
    return index < 0 ? 0 : index;
}

// Most stencils can be seen to keep within their window, and so need no checks as they run.
static bool stays_inside(const relocation *self, int index, int axis, bool is_tied) {
    const ps_domain *domain = &self->launch->domain;
    const ps_region *region = &self->block->regions[index];
    ir_reach reach = ir_find_reach(self->launch->kernel->ir, index, axis, domain->rank);
    if (!reach.is_known || domain->shape[axis] >= IR_NARROW_WINDOW_LIMIT ||
        ps_domain_is_empty(domain) ||
        (is_tied && (-reach.lowest > region->depth[axis] || reach.highest > region->depth[axis])))
        return false;
    interval own = indices_taken(domain, axis, domain->shape[axis]);
    int64_t corner = region->corner[axis], end = corner + planes_of(self, index)->shape[axis];
    return clamp_index(own.first + reach.lowest, region->shape[axis]) >= corner &&
           clamp_index(own.end - 1 + reach.highest, region->shape[axis]) < end;
}

static ps_status add_window_axis(relocation *self, int index, int axis, ps_error *err) {
    const ps_region *region = &self->block->regions[index];
    int64_t extent = planes_of(self, index)->shape[axis], whole = region->shape[axis];
    if (!lies_within(region->corner[axis], extent, whole) || (extent == 0 && whole > 0))
        return refuse_region(self, index, axis, err);
    // The combining step of an ordered fold has no position.
    bool is_tied = region->depth[axis] >= 0 && region->depth[axis] < whole &&
                   axis < self->launch->domain.rank &&
                   self->signature->form != PS_FORM_ORDERED_FOLD;
    bool is_safe = stays_inside(self, index, axis, is_tied);
    is_tied &= !is_safe;
    if (extent == whole && !is_tied)
        return PS_OK;
    self->windows[index].axes |= (uint8_t)(1U << axis);
    self->windows[index].tied_axes |= (uint8_t)((unsigned)is_tied << axis);
    self->windows[index].safe_axes |= (uint8_t)((unsigned)is_safe << axis);
    self->is_wide |= whole >= IR_NARROW_WINDOW_LIMIT;
    int64_t *numbers = &self->numbers[self->number_count];
    numbers[IR_WINDOW_CORNER] = region->corner[axis];
    numbers[IR_WINDOW_WHOLE_EXTENT] = whole;
    numbers[IR_WINDOW_DEPTH] = is_tied ? region->depth[axis] : 0;
    self->number_count += IR_WINDOW_NUMBERS;
    return PS_OK;
}

static ps_status add_window(relocation *self, int index, ps_error *err) {
    const ps_param *param = &self->signature->params[index];
    for (int axis = 0; axis < param->array_rank; axis++)
        PS_TRY(add_window_axis(self, index, axis, err));
    for (int i = 0; i < param->field_count; i++) {
        ps_plane whole = planes_of(self, index)[i];
        memcpy(whole.shape, self->block->regions[index].shape,
               (size_t)param->array_rank * sizeof *whole.shape);
        PS_TRY(ps_check_subscripts(self->launch->kernel->ir, param->first_field + i, &whole, err));
    }
    return PS_OK;
}

static ps_status move_argument(relocation *self, int index, ps_error *err) {
    const ps_param *param = &self->signature->params[index];
    ps_argument *argument = &self->arguments[index];
    if (!argument->planes)
        return PS_OK;
    memcpy(planes_of(self, index), argument->planes, (size_t)param->field_count * sizeof(ps_plane));
    argument->planes = planes_of(self, index);
    if (param->role == PS_ROLE_INPUT || param->role == PS_ROLE_OUTPUT)
        return move_stream(self, index, err);
    bool has_subscripts = param->role == PS_ROLE_GATHER || param->role == PS_ROLE_SCATTER;
    return has_subscripts && self->block->regions[index].is_set ? add_window(self, index, err)
                                                                : PS_OK;
}

static ps_status use_windows(relocation *self, ps_error *err) {
    for (int i = 0; !self->is_wide && i < self->number_count; i++) {
        int32_t narrow = (int32_t)self->numbers[i];
        memcpy((char *)self->numbers + (size_t)i * sizeof narrow, &narrow, sizeof narrow);
    }
    self->arguments[self->signature->param_count].constant = self->numbers;
    ir_windows windows = {self->is_wide, self->windows};
    return ps_kernel_with_windows(self->launch->kernel, &windows, &self->launch->kernel, err);
}

static ps_status relocate(relocation *self, ps_error *err) {
    int count = self->signature->param_count;
    memcpy(self->arguments, self->launch->arguments, (size_t)count * sizeof(ps_argument));
    self->launch->arguments = self->arguments;
    PS_TRY(move_domain(self, err));
    for (int index = 0; index < count; index++)
        PS_TRY(move_argument(self, index, err));
    return self->number_count ? use_windows(self, err) : PS_OK;
}

ps_status ps_block_locate(ps_launch *launch, const ps_block *block, void **storage, ps_error *err) {
    ps_launch moved = *launch;
    relocation self = {&moved, block, .signature = launch->kernel->signature};
    size_t params = (size_t)self.signature->param_count;
    size_t fields = (size_t)self.signature->field_count;
    size_t numbers = params * PS_MAX_RANK * IR_WINDOW_NUMBERS;
    self.planes = calloc(1, fields * sizeof(ps_plane) + (params + 1) * sizeof(ps_argument) +
                                numbers * sizeof(int64_t) + params * sizeof(ir_window));
    if (!self.planes)
        return ps_error_no_host_memory(err);
    self.arguments = (ps_argument *)(self.planes + fields);
    self.numbers = (int64_t *)(self.arguments + params + 1);
    self.windows = (ir_window *)(self.numbers + numbers);
    ps_status status = relocate(&self, err);
    if (status != PS_OK) {
        free(self.planes);
        return status;
    }
    *launch = moved;
    *storage = self.planes;
    return PS_OK;
}
