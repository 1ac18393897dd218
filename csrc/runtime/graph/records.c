// The list of held launches: adding to it, and letting go of them.
#include "runtime/graph/state.h"

static void join(ps_buffer *buffer, int slot, bool writes) {
    buffer->hold.users |= ps_only(slot);
    buffer->hold.writers |= writes ? ps_only(slot) : 0;
}

static void leave(ps_buffer *buffer, int slot) {
    buffer->hold.users &= ~ps_only(slot);
    buffer->hold.writers &= ~ps_only(slot);
}

int ps_hold_record(ps_record *record) {
    int slot = ps_fusion.held ? ps_last(ps_fusion.held) + 1 : 0;
    record->thread = ps_fusion_thread();
    record->has_reported = record->is_surveyed = false;
    record->obstacle = PS_NO_OBSTACLE;
    for (int i = 0; i < record->signature->param_count; i++) {
        ps_buffer *buffer = record->arguments[i].buffer;
        if (!buffer)
            continue;
        ps_track_buffer(buffer);
        buffer->references++;
        buffer->hold.uses++;
        join(buffer, slot, ps_record_writes(record, i));
    }
    record->plain_peak = ps_update_plain_peak(record->launch.device);
    ps_module_retain(record->launch.kernel->module);
    ps_fusion.records[slot] = record;
    ps_fusion.held |= ps_only(slot);
    return slot;
}

// No release here can be the last of a borrowed buffer, whose call is still under way. So none runs
// the host's code.
void ps_drop_records(ps_set records) {
    PS_FOR_EACH_SLOT (slot, records & ps_fusion.held) {
        ps_record *record = ps_fusion.records[slot];
        ps_fusion.held &= ~ps_only(slot);
        ps_fusion.knows_savings = false;
        for (int i = 0; i < record->signature->param_count; i++) {
            ps_buffer *buffer = record->arguments[i].buffer;
            if (!buffer)
                continue;
            leave(buffer, slot);
            buffer->hold.uses--;
            ps_untrack_buffer(buffer);
            if (buffer->references > 1)
                buffer->references--; // Which leaves it no more of an orphan than it was.
            else
                ps_buffer_release(buffer);
        }
        ps_retire_record(record);
        ps_module_release(record->launch.kernel->module);
    }
    ps_fusion.pending &= ~records;
}

static void move_record(const ps_record *record, int from, int to) {
    for (int i = 0; i < record->signature->param_count; i++) {
        ps_buffer *buffer = record->arguments[i].buffer;
        if (!buffer)
            continue;
        leave(buffer, from);
        join(buffer, to, ps_record_writes(record, i));
    }
}

void ps_pack_records(void) {
    int next = 0;
    ps_set packed = 0;
    PS_FOR_EACH_SLOT (slot, ps_fusion.held) {
        ps_record *record = ps_fusion.records[next] = ps_fusion.records[slot];
        if (next != slot)
            move_record(record, slot, next);
        record->obstacle = PS_NO_OBSTACLE;
        packed |= ps_only(next++);
    }
    ps_fusion.held = packed;
}
