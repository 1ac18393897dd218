// Finds how the pending launches depend on each other, through the memory that they share.
#include <stdlib.h>
#include <string.h>

#include "runtime/graph/state.h"
#include "runtime/shape/footprint.h"

enum { OVERLAP_EFFORT = 256 };

static bool are_alike(const ps_access *a, const ps_access *b) {
    const ps_plane *first = a->plane, *second = b->plane;
    if (a->obstacle != b->obstacle || a->is_dense != b->is_dense ||
        a->element_rank != b->element_rank || first->offset != second->offset ||
        first->scalar != second->scalar)
        return false;
    if (a->is_dense)
        return a->elements == b->elements &&
               (!a->element_rank ||
                first->shape[first->rank - 1] == second->shape[second->rank - 1]);
    size_t bytes = (size_t)first->rank * sizeof(int64_t);
    return first->rank == second->rank && memcmp(first->shape, second->shape, bytes) == 0 &&
           memcmp(first->strides, second->strides, bytes) == 0;
}

// There is room for a new one.
static void add_to_view(ps_access *access, int slot) {
    int *link = &access->buffer->hold.first_view;
    while (*link >= 0 && !are_alike(ps_fusion.views[*link].first, access))
        link = &ps_fusion.views[*link].next;
    if (*link < 0) {
        *link = ps_fusion.view_count++;
        ps_fusion.views[*link] = (ps_view){.first = access,
                                           .buffer = access->buffer,
                                           .scalar = access->plane->scalar,
                                           .obstacle = access->obstacle,
                                           .fills_buffer = access->fills_buffer,
                                           .next = -1};
    }
    ps_view *view = &ps_fusion.views[access->view = *link];
    view->users |= ps_only(slot);
    view->writers |= access->writes ? ps_only(slot) : 0;
}

static bool make_room_for_views(void) {
    int count = 0;
    PS_FOR_EACH_SLOT (slot, ps_fusion.pending) {
        ps_survey_record(ps_fusion.records[slot]);
        count += ps_fusion.records[slot]->access_count;
    }
    ps_fusion.view_count = 0;
    if (count <= ps_fusion.view_capacity || count == 0)
        return true;
    free(ps_fusion.views);
    ps_fusion.views = malloc((size_t)count * sizeof(ps_view));
    ps_fusion.view_capacity = ps_fusion.views ? count : 0;
    return ps_fusion.views != NULL;
}

bool ps_find_views_once(void) {
    if (ps_fusion.has_views)
        return true;
    if (!make_room_for_views())
        return false;
    PS_FOR_EACH_TRACKED (buffer)
        buffer->hold.first_view = -1;
    PS_FOR_EACH_SLOT (slot, ps_fusion.pending)
        PS_FOR_EACH_ACCESS (access, ps_fusion.records[slot])
            add_to_view(access, slot);
    return ps_fusion.has_views = true;
}

static bool overlap(const ps_view *a, const ps_view *b) {
    ps_byte_range first = ps_plane_range(a->first->plane), second = ps_plane_range(b->first->plane);
    if (first.end <= second.begin || second.end <= first.begin)
        return false;
    ps_footprint footprints[2];
    ps_footprint_of_plane(a->first->plane, &footprints[0]);
    ps_footprint_of_plane(b->first->plane, &footprints[1]);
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

void ps_find_relations(ps_relations *relations) {
    PS_FOR_EACH_SLOT (slot, ps_fusion.pending) {
        relations->before[slot] = relations->siblings[slot] = 0;
        memset(relations->apart[slot], 0, sizeof relations->apart[slot]);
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
}
