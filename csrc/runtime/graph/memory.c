// Keeps a flush within the memory that the plain calls would have taken.
//
// A merged kernel has all its inputs and outputs at once, and runs its later members early, so it
// could need more. The launches run one by one, in their order, never do. So each launch is chosen
// such that it fits, and that way of finishing would still fit after it.
#include "runtime/graph/state.h"

// If each instance of these launches touches just its own element of the buffer, in the order of
// the positions, and together they touch all of it: the type of its scalars. Else PS_SCALAR_COUNT.
static ps_scalar type_if_walked(const ps_buffer *buffer, ps_set members) {
    ps_scalar type = PS_SCALAR_COUNT;
    for (int i = buffer->hold.first_view; i >= 0; i = ps_fusion.views[i].next) {
        const ps_view *view = &ps_fusion.views[i];
        if (!(view->users & members))
            continue;
        if (!view->fills_buffer || type != PS_SCALAR_COUNT)
            return PS_SCALAR_COUNT;
        type = view->scalar;
    }
    return type;
}

static bool is_bequeathed(const ps_bequests *bequests, const ps_buffer *donor) {
    for (int i = 0; i < bequests->count; i++)
        if (bequests->items[i].donor == donor)
            return true;
    return false;
}

static ps_buffer *find_donor(const ps_bequests *bequests, const ps_buffer *heir, ps_set members) {
    ps_set leaving = members & ~ps_fusion.repeatable;
    ps_scalar type = type_if_walked(heir, members);
    if (type == PS_SCALAR_COUNT)
        return NULL;
    PS_FOR_EACH_TRACKED (donor)
        if (donor->memory && donor->stream_bytes == heir->stream_bytes && !donor->is_shared &&
            !ps_is_referenced(donor) && !(donor->hold.users & ~leaving) &&
            type_if_walked(donor, members) == type && !is_bequeathed(bequests, donor))
            return donor;
    return NULL;
}

// A launch that merges with nothing stores all its outputs.
static bool needs_memory(const ps_buffer *buffer, ps_set members) {
    if (ps_is_single(members))
        return buffer->hold.users & members;
    for (int i = buffer->hold.first_view; i >= 0; i = ps_fusion.views[i].next)
        if (ps_view_is_stored(&ps_fusion.views[i], members))
            return true;
    return false;
}

static bool can_work_in_place(ps_set members) {
    const ps_record *first = ps_fusion.records[ps_first(members)];
    // An output is zeroed beforehand wherever the domain leaves gaps.
    return ps_domain_is_whole(&first->launch.domain) &&
           (!ps_is_single(members) || (first->signature->form == PS_FORM_MAP &&
                                       !first->how.allocate && !first->how.run_alone));
}

int64_t ps_plan_memory(ps_set members, ps_bequests *bequests) {
    bool may_inherit = can_work_in_place(members);
    int64_t bytes = 0;
    bequests->count = 0;
    PS_FOR_EACH_TRACKED (buffer) {
        if (!buffer->hold.is_promised || !(buffer->hold.writers & members) ||
            buffer->stream_bytes < 0 || !needs_memory(buffer, members))
            continue;
        bool has_room = bequests->count < PS_MAX_MERGED_STREAMS;
        ps_buffer *donor = may_inherit && has_room ? find_donor(bequests, buffer, members) : NULL;
        if (donor)
            bequests->items[bequests->count++] = (ps_bequest){buffer, donor};
        else
            bytes += buffer->stream_bytes;
    }
    return bytes;
}

// The most that streams would take if `first` ran as one launch, and then `rest` one by one.
static int64_t peak_after(const ps_device *device, ps_set first, ps_set rest) {
    int64_t live = device->memory.live, changes[PS_MAX_HELD + 1] = {0};
    PS_FOR_EACH_TRACKED (buffer) {
        ps_set users = buffer->hold.users & rest;
        if (buffer->device != device || buffer->stream_bytes < 0)
            continue;
        bool exists = buffer->memory || (buffer->hold.users & first && needs_memory(buffer, first));
        if (!exists && !users)
            continue;
        if (!buffer->memory)
            changes[exists ? 0 : ps_first(users)] += buffer->stream_bytes;
        if (!ps_is_referenced(buffer))
            changes[users ? ps_last(users) + 1 : 0] -= buffer->stream_bytes;
    }
    int64_t peak = 0;
    for (int slot = 0; rest && slot <= ps_last(rest); slot++) {
        live += changes[slot];
        peak = live > peak ? live : peak;
    }
    return peak;
}

static int64_t plain_peak(const ps_device *device) {
    for (ps_set rest = ps_fusion.held; rest; rest &= ~ps_only(ps_last(rest)))
        if (ps_fusion.records[ps_last(rest)]->launch.device == device)
            return ps_fusion.records[ps_last(rest)]->plain_peak;
    return 0;
}

bool ps_would_pass_plain_peak(const ps_record *record) {
    int64_t live = record->launch.device->memory.live;
    for (int i = 0; i < record->signature->param_count; i++) {
        const ps_buffer *buffer = record->arguments[i].buffer;
        if (buffer && buffer->hold.is_promised && buffer->stream_bytes > 0)
            live += buffer->stream_bytes;
    }
    return live > plain_peak(record->launch.device);
}

bool ps_fits_in_memory(ps_set members, ps_bequests *bequests) {
    const ps_device *device = ps_fusion.records[ps_first(members)]->launch.device;
    int64_t peak = device->memory.live + ps_plan_memory(members, bequests);
    ps_set others = ps_fusion.pending & ~members;
    if (others && ps_first(others) < ps_last(members)) {
        int64_t later = peak_after(device, members, others);
        peak = later > peak ? later : peak;
    }
    return peak <= plain_peak(device) || peak <= peak_after(device, 0, ps_fusion.pending);
}

// Maps that take their streams element by element, which leaves nothing between them to store.
static bool are_sure_to_merge(ps_set records) {
    PS_FOR_EACH_SLOT (slot, records) {
        ps_record *record = ps_fusion.records[slot];
        ps_survey_record(record);
        if (!record->is_flat || record->size != ps_fusion.records[ps_first(records)]->size)
            return false;
        for (int i = 0; i < record->signature->field_count; i++)
            if (record->signature->fields[i].is_subscripted)
                return false;
    }
    return true;
}

// Held launches keep their inputs alive, and would now make their outputs beside this buffer too.
bool ps_fits_before_flush(const ps_buffer *buffer) {
    const ps_device *device = buffer->device;
    int64_t saved = ps_bytes_saved(device), bytes = buffer->stream_bytes;
    if (saved < bytes)
        return false;
    int64_t peak = peak_after(device, 0, ps_fusion.held) + bytes;
    return peak <= plain_peak(device) || peak <= device->memory.live + saved ||
           are_sure_to_merge(ps_fusion.held);
}

static bool stores_before_repeating(ps_set members) {
    ps_set earlier = members & ~ps_only(ps_last(members));
    if (!ps_fusion.records[ps_last(members)]->repeats)
        return false;
    for (const ps_view *view = ps_fusion.views; view < ps_fusion.views + ps_fusion.view_count;
         view++)
        if (view->writers & earlier && ps_view_is_stored(view, members))
            return true;
    return false;
}

ps_set ps_runnable_part(ps_set group) {
    ps_bequests bequests;
    while (group && group != ps_only(ps_first(ps_fusion.pending))) {
        int last = ps_last(group);
        bool repeats_stores = stores_before_repeating(group);
        if (!repeats_stores && ps_fits_in_memory(group, &bequests))
            break;
        group &= ~ps_only(last);
        if (group)
            ps_note_obstacle(last, ps_last(group),
                             repeats_stores ? PS_APART_REPEATS : PS_APART_MEMORY);
    }
    return group;
}
