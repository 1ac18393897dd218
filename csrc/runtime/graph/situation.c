// Writes down all that a flush's decisions and plans can depend on, as words to compare.
//
// Left out are the values of constants, which buffers these are, and where in each buffer its
// first argument starts. So the rows of a matrix are all alike.
#include "runtime/graph/state.h"

enum { RECORD_WORDS = 3, ARGUMENT_WORDS = 2, UNNUMBERED = -1 };

// It is negative, unlike a buffer's number.
static int64_t buffer_state(const ps_buffer *buffer) {
    return ~((buffer->memory != NULL) | buffer->hold.is_promised << 1 |
             buffer->hold.is_spared << 2 | ps_is_referenced(buffer) << 3 | buffer->is_shared << 4);
}

// NULL for memory of the host's, whose address is part of a plan.
static int64_t *put_argument(ps_situation *self, int64_t *next, const ps_argument *argument) {
    ps_buffer *buffer = argument->buffer;
    int64_t offset = argument->planes->offset;
    if (buffer->hold.number != UNNUMBERED) {
        *next++ = buffer->hold.number;
        *next++ = offset - self->offsets[buffer->hold.number];
        return next;
    }
    buffer->hold.number = self->buffer_count++;
    self->buffers[buffer->hold.number] = buffer;
    self->offsets[buffer->hold.number] = offset;
    *next++ = buffer_state(buffer);
    *next++ = buffer->stream_bytes;
    return buffer->host_memory ? NULL : next;
}

// A novel layout is in no routine, and may never come again.
static int64_t *put_record(ps_situation *self, int64_t *next, const ps_record *record) {
    int count = record->signature->param_count;
    if (self->words + PS_SITUATION_WORDS - next < RECORD_WORDS + count * ARGUMENT_WORDS ||
        record->thread != ps_fusion.flusher || record->is_novel)
        return NULL;
    *next++ = record->layout;
    *next++ = ps_headroom(record);
    *next++ = record->has_reported | record->launch.device->target.schedule << 1;
    for (int i = 0; next && i < count; i++)
        if (record->arguments[i].buffer)
            next = put_argument(self, next, &record->arguments[i]);
    return next;
}

bool ps_describe_situation(ps_situation *self, ps_set urgent) {
    PS_FOR_EACH_TRACKED (buffer)
        buffer->hold.number = UNNUMBERED;
    self->buffer_count = 0;
    int64_t *next = self->words;
    *next++ = (int64_t)ps_fusion.pending;
    *next++ = (int64_t)ps_fusion.repeatable;
    *next++ = (int64_t)urgent;
    PS_FOR_EACH_SLOT (slot, ps_fusion.pending)
        if (!(next = put_record(self, next, ps_fusion.records[slot])))
            return false;
    self->word_count = (int)(next - self->words);
    return true;
}
