// Count one array's bytes up from its lowest and the other's down from its highest. They share a
// byte when the two distances add up to the gap between those ends, that is, when
//     sum(stride[i] * x[i]) == gap   for some   0 <= x[i] <= bound[i].
#include "runtime/shape/footprint.h"

#include <stdlib.h>

enum { MAX_TERMS = 2 * PS_MAX_PLANE_RANK + 1 };

typedef struct {
    int count;
    int64_t strides[MAX_TERMS], bounds[MAX_TERMS]; // Strides are positive, distinct and falling.
    int64_t reach[MAX_TERMS + 1];                  // The largest sum of this term and later ones.
    int64_t effort;
} equation;

void ps_footprint_of_plane(const ps_plane *plane, ps_footprint *out) {
    out->rank = plane->rank;
    out->item_bytes = ps_scalar_bytes(plane->scalar);
    out->address = plane->offset;
    for (int axis = 0; axis < plane->rank; axis++) {
        out->shape[axis] = plane->shape[axis];
        out->strides[axis] = plane->shape[axis] > 1 ? plane->strides[axis] * out->item_bytes : 0;
    }
}

static bool is_empty(const ps_footprint *footprint) {
    for (int axis = 0; axis < footprint->rank; axis++)
        if (footprint->shape[axis] == 0)
            return true;
    return false;
}

ps_byte_range ps_footprint_range(const ps_footprint *footprint) {
    ps_byte_range range = {footprint->address, footprint->address};
    if (is_empty(footprint))
        return range;
    range.end += footprint->item_bytes;
    for (int axis = 0; axis < footprint->rank; axis++) {
        int64_t distance = (footprint->shape[axis] - 1) * footprint->strides[axis];
        *(distance < 0 ? &range.begin : &range.end) += distance;
    }
    return range;
}

bool ps_footprints_are_identical(const ps_footprint *a, const ps_footprint *b) {
    if (a->address != b->address || a->rank != b->rank || a->item_bytes != b->item_bytes)
        return false;
    for (int axis = 0; axis < a->rank; axis++) {
        if (a->shape[axis] != b->shape[axis])
            return false;
        if (a->shape[axis] > 1 && a->strides[axis] != b->strides[axis])
            return false;
    }
    return true;
}

static void add_term(equation *sum, int64_t stride, int64_t bound) {
    if (stride == 0 || bound == 0)
        return;
    int place = 0;
    while (place < sum->count && sum->strides[place] > stride)
        place++;
    if (place < sum->count && sum->strides[place] == stride) {
        sum->bounds[place] += bound;
        return;
    }
    for (int term = sum->count++; term > place; term--) {
        sum->strides[term] = sum->strides[term - 1];
        sum->bounds[term] = sum->bounds[term - 1];
    }
    sum->strides[place] = stride;
    sum->bounds[place] = bound;
}

static void add_axes(equation *sum, const ps_footprint *footprint) {
    for (int axis = 0; axis < footprint->rank; axis++)
        if (footprint->shape[axis] > 1)
            add_term(sum, llabs(footprint->strides[axis]), footprint->shape[axis] - 1);
    add_term(sum, 1, footprint->item_bytes - 1);
}

// Any run of terms gives a multiple of their common divisor, so later ones must supply the
// remainder. This settles interleaved slices at once, however long they are.
static bool remainders_are_in_reach(const equation *sum, int first, int64_t gap) {
    int64_t divisor = 0;
    for (int term = first; term < sum->count; term++) {
        divisor = ps_common_divisor(sum->strides[term], divisor);
        if (divisor > 1 && gap % divisor > sum->reach[term + 1])
            return false;
    }
    return true;
}

static bool is_solvable(equation *sum, int term, int64_t gap) {
    if (term == sum->count)
        return gap == 0;
    if (--sum->effort < 0)
        return true;
    if (!remainders_are_in_reach(sum, term, gap))
        return false;
    int64_t stride = sum->strides[term];
    int64_t x = gap / stride < sum->bounds[term] ? gap / stride : sum->bounds[term];
    for (; x >= 0 && gap - x * stride <= sum->reach[term + 1]; x--)
        if (is_solvable(sum, term + 1, gap - x * stride))
            return true;
    return false;
}

bool ps_footprints_overlap(const ps_footprint *a, const ps_footprint *b, int64_t effort) {
    ps_byte_range first = ps_footprint_range(a), second = ps_footprint_range(b);
    if (first.begin == first.end || second.begin == second.end)
        return false;
    if (first.end <= second.begin || second.end <= first.begin)
        return false;
    equation sum = {.effort = effort};
    add_axes(&sum, a);
    add_axes(&sum, b);
    for (int term = sum.count - 1; term >= 0; term--)
        sum.reach[term] = sum.reach[term + 1] + sum.strides[term] * sum.bounds[term];
    return is_solvable(&sum, 0, second.end - 1 - first.begin);
}

// Two indices that collide differ first on some axis, and can be shifted so that one is 0 there.
bool ps_footprint_overlaps_itself(const ps_footprint *footprint, int64_t effort) {
    if (is_empty(footprint))
        return false;
    ps_footprint head = *footprint;
    for (int axis = 0; axis < head.rank; axis++) {
        if (head.shape[axis] == 1)
            continue;
        ps_footprint rest = head;
        rest.address += rest.strides[axis];
        rest.shape[axis]--;
        head.shape[axis] = 1;
        if (ps_footprints_overlap(&head, &rest, effort))
            return true;
    }
    return false;
}
