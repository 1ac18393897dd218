// Keeps a flush within the memory that the plain calls would have taken.
//
// A merged kernel has all its inputs and outputs at once, and runs its later members early, so it
// could need more. The nodes run one by one, in their order, never do. So each launch is chosen
// such that it fits, and that way of finishing would still fit after it.
#include "base/integers.h"
#include "runtime/graph/planner/state.h"

int64_t ps_bytes_added(const ps_planner *planner, const void *device) {
    int64_t bytes = 0;
    PS_FOR_EACH_VALUE (value, planner)
        if (value->info->device == device)
            bytes += (value->has_buffer - value->info->has_buffer) * value->info->bytes;
    return bytes;
}

// A node that merges with nothing stores all its outputs.
bool ps_needs_buffer(const ps_planner *planner, const ps_planned_value *value, ps_set members) {
    if (!ps_sets_meet(value->users, members) ||
        ps_sets_meet(value->writers, ps_producers(planner, members, planner->form)))
        return false;
    for (const ps_view *view = value->views; view; view = view->next)
        if ((ps_is_unchained(planner, view) && ps_sets_meet(view->users, members)) ||
            ps_view_is_stored(planner, view, members))
            return true;
    return ps_set_count(members) == 1;
}

// What the launch would allocate if it had no donations.
static int64_t bytes_needed(const ps_planner *planner, ps_set members) {
    int64_t bytes = 0;
    PS_FOR_EACH_VALUE (value, planner)
        if (!value->has_buffer && ps_needs_buffer(planner, value, members))
            bytes += value->info->bytes;
    return bytes;
}

// The launch's one view of the value, if each instance touches just its own element, in the order
// of the positions, and together they touch all of it. Else NULL.
static const ps_view *dense_view(const ps_planned_value *value, ps_set members) {
    const ps_view *found = NULL;
    for (const ps_view *view = value->views; view; view = view->next) {
        if (!ps_sets_meet(view->users, members))
            continue;
        if (!view->fills_value || found)
            return NULL;
        found = view;
    }
    return found;
}

// Equal sizes are not enough: a vector for each row can be as large as a scalar for each position.
static bool have_same_elements(const ps_view *a, const ps_view *b) {
    return a && a->access->scalar == b->access->scalar && a->elements == b->elements;
}

static bool has_donated(const ps_planner *planner, int count, int value) {
    for (int i = 0; i < count; i++)
        if (planner->donations[i].from == value)
            return true;
    return false;
}

// Whether the launch is the last to use the value's buffer, and stores nothing there. A node that
// merges with nothing stores even an output that nobody will read. A producer reads at other
// positions, which may have been overwritten by then.
static bool is_done_with(const ps_planner *planner, const ps_planned_value *value, ps_set members) {
    return value->has_buffer && !value->info->is_held &&
           !ps_sets_meet(value->users, ps_producers(planner, members, planner->form)) &&
           ps_is_subset(value->users, ps_difference(members, planner->repeatable)) &&
           (ps_set_count(members) > 1 || ps_set_is_empty(value->writers));
}

// The number of a value that can give its buffer to `output`, or -1. `count` others have been
// found.
static int find_donation(const ps_planner *planner, int count, const ps_planned_value *output,
                         ps_set members) {
    const ps_view *view = dense_view(output, members);
    for (int i = 0; view && i < planner->snapshot->value_count; i++) {
        const ps_planned_value *input = &planner->values[i];
        if (is_done_with(planner, input, members) && input->info->bytes == output->info->bytes &&
            have_same_elements(dense_view(input, members), view) && !has_donated(planner, count, i))
            return i;
    }
    return -1;
}

// Working in place may take another variant, so a lone node does that only when memory demands it.
static bool should_work_in_place(const ps_planner *planner, ps_set members) {
    const ps_planned_node *last = &planner->nodes[ps_set_last(members)];
    const ps_node_info *info = last->info;
    // An output is zeroed beforehand wherever the domain leaves gaps.
    if (!ps_node_has_no_gaps(last))
        return false;
    return ps_set_count(members) > 1 ||
           (ps_node_form(last) == PS_FORM_MAP && !info->pushes && !info->has_shortcut &&
            ps_bytes_added(planner, info->device) + bytes_needed(planner, members) >
                info->headroom);
}

int ps_choose_donations(const ps_planner *planner, ps_set members) {
    if (!should_work_in_place(planner, members))
        return 0;
    int count = 0;
    PS_FOR_EACH_VALUE (value, planner) {
        if (value->has_buffer || !ps_sets_meet(value->writers, members) ||
            !ps_needs_buffer(planner, value, members))
            continue;
        int from = find_donation(planner, count, value, members);
        if (from >= 0)
            planner->donations[count++] = (ps_donation){from, (int)(value - planner->values)};
    }
    return count;
}

// The most bytes that would have been added, if `first` ran as one launch and then `rest` one by
// one.
static int64_t peak_after(const ps_planner *planner, const void *device, ps_set first,
                          ps_set rest) {
    int64_t changes[PS_MAX_NODES + 1] = {ps_bytes_added(planner, device)};
    PS_FOR_EACH_VALUE (value, planner) {
        ps_set users = ps_intersection(value->users, rest);
        bool exists = value->has_buffer || ps_needs_buffer(planner, value, first);
        if (value->info->device != device || (!exists && ps_set_is_empty(users)))
            continue;
        if (!value->has_buffer)
            changes[exists ? 0 : ps_set_first(users)] += value->info->bytes;
        if (!value->info->is_held)
            changes[ps_set_last(users) + 1] -= value->info->bytes;
    }
    int64_t added = 0, peak = INT64_MIN;
    for (int node = 0; node <= ps_set_last(rest); node++)
        peak = ps_greatest(peak, added += changes[node]);
    return peak;
}

bool ps_fits_in_memory(const ps_planner *planner, ps_set members) {
    const ps_node_info *info = planner->nodes[ps_set_first(members)].info;
    int64_t peak = ps_bytes_added(planner, info->device) + bytes_needed(planner, members);
    for (int i = ps_choose_donations(planner, members) - 1; i >= 0; i--)
        peak -= planner->values[planner->donations[i].to].info->bytes;
    ps_set others = ps_difference(planner->pending, members);
    if (ps_sets_meet(others, ps_set_before(ps_set_last(members))))
        peak = ps_greatest(peak, peak_after(planner, info->device, members, others));
    return peak <= info->headroom ||
           peak <= peak_after(planner, info->device, (ps_set){0}, planner->pending);
}

static bool stores_before_repeating(const ps_planner *planner, ps_set members) {
    int last = ps_set_last(members);
    ps_set earlier = ps_intersection(members, ps_set_before(last));
    for (int i = 0; planner->nodes[last].repeats && i < planner->view_count; i++)
        if (ps_sets_meet(planner->views[i].writers, earlier) &&
            ps_view_is_stored(planner, &planner->views[i], members))
            return true;
    return false;
}

ps_set ps_runnable_part(ps_planner *planner, ps_set group) {
    for (int last; (last = ps_set_last(group)) > ps_set_first(planner->pending);) {
        bool repeats_stores = stores_before_repeating(planner, group);
        if (!repeats_stores && ps_fits_in_memory(planner, group))
            break;
        ps_set_remove(&group, last);
        if (!ps_set_is_empty(group))
            ps_keep_apart(&planner->nodes[last], ps_set_last(group),
                          repeats_stores ? PS_APART_REPEATS : PS_APART_MEMORY);
    }
    return group;
}
