// Which held launches must run, and which of their results must reach memory.
//
// In total(square(x)), the square is still on the caller's stack when the sum is due, and is
// released a moment later. Such a buffer is spared: the flush does not store it, and the launches
// that make it stay held. They are dropped if it is released, and run again if it is not.
#include "runtime/graph/state.h"

static ps_set after(int slot) {
    return ~(ps_only(slot) | (ps_only(slot) - 1));
}

static bool is_needed(int slot, bool has_run) {
    const ps_record *record = ps_fusion.records[slot];
    if (ps_record_can_fault(record))
        return true;
    for (int i = 0; i < record->signature->param_count; i++) {
        const ps_buffer *buffer = record->arguments[i].buffer;
        if (!buffer || !ps_record_writes(record, i) || (has_run && !buffer->hold.is_promised))
            continue;
        if (ps_is_referenced(buffer) || buffer->is_shared || buffer->hold.users & after(slot))
            return true;
    }
    return false;
}

void ps_drop_unneeded(ps_set records, bool have_run) {
    for (ps_set rest = records; rest; rest &= ~ps_only(ps_last(rest))) {
        int slot = ps_last(rest);
        if (is_needed(slot, have_run))
            continue;
        ps_note_dropped(ps_fusion.records[slot]);
        ps_drop_records(ps_only(slot));
    }
}

static bool can_refill(const ps_buffer *buffer, ps_set *makers);

// Whether the launch would give the same results after all the others, and disturb nothing.
static bool can_repeat(int slot, ps_set *makers) {
    const ps_record *record = ps_fusion.records[slot];
    if (record->signature->form != PS_FORM_MAP)
        return false;
    for (int i = 0; i < record->signature->param_count; i++) {
        const ps_buffer *buffer = record->arguments[i].buffer;
        if (ps_record_writes(record, i)) {
            if (record->signature->params[i].role != PS_ROLE_OUTPUT || !buffer ||
                !buffer->hold.is_promised || buffer->hold.writers != ps_only(slot))
                return false;
        } else if (buffer && buffer->hold.writers) {
            if (ps_last(buffer->hold.writers) >= slot)
                return false;
            // An input that cannot be made again gets stored, as a gathered one is anyway.
            if (record->signature->params[i].role == PS_ROLE_INPUT &&
                (!ps_is_referenced(buffer) || buffer->hold.expects_release))
                can_refill(buffer, makers);
        }
    }
    return true;
}

static bool can_refill(const ps_buffer *buffer, ps_set *makers) {
    ps_set writers = buffer->hold.writers;
    if (!buffer->hold.is_promised || !writers || !ps_is_single(writers))
        return false;
    if (!(*makers & writers) && !can_repeat(ps_first(writers), makers))
        return false;
    *makers |= writers;
    return true;
}

void ps_choose_spared(bool spares) {
    if (!ps_fusion.expects_releases)
        return;
    ps_fusion.expects_releases = false;
    PS_FOR_EACH_TRACKED (buffer) {
        ps_buffer_hold *hold = &buffer->hold;
        ps_set makers = ps_fusion.repeatable;
        hold->is_spared = spares && hold->expects_release && ps_is_referenced(buffer) &&
                          hold->users != hold->writers && can_refill(buffer, &makers);
        if (hold->is_spared)
            ps_fusion.repeatable = makers;
    }
    PS_FOR_EACH_TRACKED (buffer)
        buffer->hold.expects_release = false;
}
