// Which bytes of a buffer a queued launch has yet to write, on a device that can stop launches. If
// it is stopped or dropped they are lost, and cannot be read until they are overwritten.
#ifndef PS_RUNTIME_DEVICE_WRITES_H
#define PS_RUNTIME_DEVICE_WRITES_H

#include "runtime/device/buffer.h"
#include "runtime/shape/plane.h"

// The bytes from `begin` up to `end`: all of them, or some that only an equal `pattern` is sure to
// have too.
typedef struct {
    int64_t begin, end;
    uint64_t pattern; // 0 for all.
} ps_span;

ps_span ps_span_of_plane(const ps_plane *plane);

static inline ps_span ps_span_of_bytes(int64_t offset, int64_t nbytes) {
    return (ps_span){offset, offset + nbytes, 0};
}

// Stands for the number of a launch that has been stopped already.
#define PS_LOST UINT64_MAX

// Call before a read. It fails if any of the span is lost.
ps_status ps_writes_check(const ps_buffer *buffer, ps_span span, ps_error *err);
// Notes that the command of this number writes to the span.
ps_status ps_writes_add(ps_buffer *buffer, ps_span span, uint64_t command, ps_error *err);
// Notes that what the span held no longer matters, since all of it is being overwritten.
void ps_writes_forget(ps_buffer *buffer, ps_span span);
// Notes a copy, which is lost if its source is.
ps_status ps_writes_copy(ps_buffer *to, ps_span to_span, const ps_buffer *from, ps_span from_span,
                         ps_error *err);
void ps_writes_clear(ps_buffer *buffer);
// Notes that the launches from this number on have been stopped.
void ps_writes_lose(ps_buffer *buffer, uint64_t first_command);

#endif
