// Finds how the pending launches depend on each other, through the memory that they share.
#include <stdlib.h>
#include <string.h>

#include "runtime/footprint.h"
#include "runtime/fusion/state.h"

enum { OVERLAP_EFFORT = 256 };

int64_t ps_leading_size(const ps_plane *plane, int element_rank) {
    return ps_shape_size((ps_shape){plane->rank - element_rank, plane->shape});
}

bool ps_plane_is_dense(const ps_plane *plane, int element_rank, const ps_domain *domain) {
    return ps_leading_size(plane, element_rank) == ps_shape_size(ps_domain_shape(domain)) &&
           ps_plane_is_contiguous(plane);
}

// What stops a value from passing through this field in registers.
static ps_obstacle obstacle_of(const ps_record *record, const ps_field *field) {
    ps_role role = record->signature->params[field->param].role;
    if (role == PS_ROLE_ACCUMULATOR || (role == PS_ROLE_OUTPUT && ps_record_repeats(record)))
        return PS_APART_RESULT;
    if (role == PS_ROLE_CONSTANT || record->arguments[field->param].is_resized)
        return PS_APART_VIEWS;
    return field->is_subscripted ? PS_APART_SUBSCRIPTS : PS_NO_OBSTACLE;
}

static bool are_same(const ps_view *a, const ps_view *b) {
    const ps_plane *first = a->plane, *second = b->plane;
    if (a->obstacle != b->obstacle || a->is_dense != b->is_dense ||
        a->element_rank != b->element_rank || first->offset != second->offset ||
        first->scalar != second->scalar)
        return false;
    if (a->is_dense)
        return ps_plane_size(first) == ps_plane_size(second) &&
               ps_leading_size(first, a->element_rank) == ps_leading_size(second, a->element_rank);
    size_t bytes = (size_t)first->rank * sizeof(int64_t);
    return first->rank == second->rank && memcmp(first->shape, second->shape, bytes) == 0 &&
           memcmp(first->strides, second->strides, bytes) == 0;
}

// There is room for it.
static int find_view(ps_view wanted) {
    int *link = &wanted.buffer->hold.first_view;
    while (*link >= 0 && !are_same(&ps_fusion.views[*link], &wanted))
        link = &ps_fusion.views[*link].next;
    if (*link < 0) {
        *link = ps_fusion.view_count++;
        wanted.scalar = wanted.plane->scalar;
        wanted.fills_buffer = wanted.is_dense && wanted.plane->offset == 0 &&
                              ps_plane_range(wanted.plane).end == wanted.buffer->stream_bytes;
        ps_fusion.views[*link] = wanted;
    }
    return *link;
}

static void add_views(int slot) {
    ps_record *record = ps_fusion.records[slot];
    for (int i = 0; i < record->signature->field_count; i++) {
        const ps_field *field = &record->signature->fields[i];
        const ps_argument *argument = &record->arguments[field->param];
        record->views[i] = -1;
        if (!argument->buffer)
            continue;
        ps_view wanted = {
            .buffer = argument->buffer,
            .plane = &argument->planes[i - record->signature->params[field->param].first_field],
            .next = -1,
            .element_rank = field->rank,
            .obstacle = obstacle_of(record, field)};
        wanted.is_dense = !wanted.obstacle &&
                          ps_plane_is_dense(wanted.plane, field->rank, &record->launch.domain);
        record->views[i] = find_view(wanted);
        ps_view *view = &ps_fusion.views[record->views[i]];
        view->users |= ps_only(slot);
        view->writers |= ps_record_writes(record, field->param) ? ps_only(slot) : 0;
    }
}

static bool make_room_for_views(void) {
    int count = 0;
    PS_FOR_EACH_SLOT (slot, ps_fusion.pending)
        count += ps_fusion.records[slot]->signature->field_count;
    ps_fusion.view_count = 0;
    if (count <= ps_fusion.view_capacity || count == 0)
        return true;
    free(ps_fusion.views);
    ps_fusion.views = malloc((size_t)count * sizeof(ps_view));
    ps_fusion.view_capacity = ps_fusion.views ? count : 0;
    return ps_fusion.views != NULL;
}

static bool overlap(const ps_view *a, const ps_view *b) {
    ps_byte_range first = ps_plane_range(a->plane), second = ps_plane_range(b->plane);
    if (first.end <= second.begin || second.end <= first.begin)
        return false;
    ps_footprint footprints[2];
    ps_footprint_of_plane(a->plane, &footprints[0]);
    ps_footprint_of_plane(b->plane, &footprints[1]);
    return ps_footprints_overlap(&footprints[0], &footprints[1], OVERLAP_EFFORT);
}

// Relates each user of `ours` to the earlier users of `theirs`.
static void relate(ps_relations *relations, const ps_view *ours, const ps_view *theirs,
                   ps_obstacle obstacle) {
    PS_FOR_EACH_SLOT (slot, ours->users) {
        ps_set earlier = ps_only(slot) - 1;
        bool writes = ours->writers & ps_only(slot);
        ps_set before = (writes ? theirs->users : theirs->writers) & earlier;
        relations->before[slot] |= before;
        if (obstacle)
            relations->apart[slot][obstacle] |= before;
        if (ours->obstacle != PS_APART_VIEWS && theirs->obstacle != PS_APART_VIEWS)
            relations->siblings[slot] |= theirs->users & earlier;
    }
}

static ps_obstacle obstacle_between(const ps_view *a, const ps_view *b) {
    if (a->obstacle == PS_APART_RESULT || b->obstacle == PS_APART_RESULT)
        return PS_APART_RESULT;
    if (a->obstacle == PS_APART_SUBSCRIPTS || b->obstacle == PS_APART_SUBSCRIPTS)
        return PS_APART_SUBSCRIPTS;
    return PS_APART_VIEWS;
}

bool ps_find_relations(ps_relations *relations) {
    if (!make_room_for_views())
        return false;
    PS_FOR_EACH_TRACKED (buffer)
        buffer->hold.first_view = -1;
    PS_FOR_EACH_SLOT (slot, ps_fusion.pending) {
        relations->before[slot] = relations->siblings[slot] = 0;
        memset(relations->apart[slot], 0, sizeof relations->apart[slot]);
        add_views(slot);
    }
    for (const ps_view *view = ps_fusion.views; view < ps_fusion.views + ps_fusion.view_count;
         view++) {
        relate(relations, view, view, view->obstacle);
        for (int next = view->next; next >= 0; next = ps_fusion.views[next].next) {
            const ps_view *other = &ps_fusion.views[next];
            if (!overlap(view, other))
                continue;
            relate(relations, view, other, obstacle_between(view, other));
            relate(relations, other, view, obstacle_between(view, other));
        }
    }
    return true;
}
