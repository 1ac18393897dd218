// Each buffer has a list of its writes, from which finished ones go when another is added.
#include "runtime/device/writes.h"

#include <stdlib.h>

#include "runtime/device/connection.h"

typedef struct ps_write {
    struct ps_write *next;
    ps_span span;
    uint64_t command;
} ps_write;

static uint64_t mix(uint64_t hash, int64_t number) {
    return (hash + (uint64_t)number) * UINT64_C(0x9E3779B97F4A7C15);
}

// The elements of an output never overlap, so it is dense if they are as many as fit.
ps_span ps_span_of_plane(const ps_plane *plane) {
    const ps_byte_range range = ps_plane_range(plane);
    ps_span span = {range.begin, range.end, 0};
    if (range.end - range.begin == ps_plane_size(plane) * ps_scalar_bytes(plane->scalar))
        return span;
    for (int axis = 0; axis < plane->rank; axis++)
        span.pattern = mix(mix(span.pattern, plane->shape[axis]), plane->strides[axis]);
    span.pattern |= 1;
    return span;
}

static bool meet(ps_span a, ps_span b) {
    return ps_greatest(a.begin, b.begin) < ps_least(a.end, b.end);
}

static bool are_equal(ps_span a, ps_span b) {
    return a.begin == b.begin && a.end == b.end && a.pattern == b.pattern;
}

// 0 if there is none.
static uint64_t latest_writer(const ps_buffer *buffer, ps_span span) {
    uint64_t latest = 0;
    for (const ps_write *each = buffer->writes; each; each = each->next)
        if (each->command > latest && meet(each->span, span))
            latest = each->command;
    return latest;
}

ps_status ps_writes_check(const ps_buffer *buffer, ps_span span, ps_error *err) {
    if (latest_writer(buffer, span) != PS_LOST)
        return PS_OK;
    return ps_error_set(
        err, PS_DEVICE_ERROR,
        "this stream was left half written, since Ctrl-C or a fork stopped a launch "
        "that it depends on; overwrite it, or make it again");
}

static void remove_write(ps_write **link) {
    ps_write *removed = *link;
    *link = removed->next;
    free(removed);
}

static bool insert_write(ps_write **link, ps_span span, uint64_t command) {
    ps_write *write = malloc(sizeof *write);
    if (!write)
        return false;
    *write = (ps_write){*link, span, command};
    *link = write;
    return true;
}

ps_status ps_writes_add(ps_buffer *buffer, ps_span span, uint64_t command, ps_error *err) {
    if (!buffer->memory || span.begin >= span.end)
        return PS_OK;
    for (ps_write **link = &buffer->writes; *link;) {
        if (are_equal((*link)->span, span)) {
            (*link)->command = command > (*link)->command ? command : (*link)->command;
            return PS_OK;
        }
        if ((*link)->command <= buffer->connection->queue.finished)
            remove_write(link);
        else
            link = &(*link)->next;
    }
    return insert_write(&buffer->writes, span, command) ? PS_OK : ps_error_no_host_memory(err);
}

// Takes dense bytes out of a write that has some others. Without memory it stays as it is.
static void cut_out(ps_write *write, ps_span hole) {
    ps_span *span = &write->span;
    if (hole.begin <= span->begin)
        span->begin = hole.end;
    else if (hole.end >= span->end ||
             insert_write(&write->next, (ps_span){hole.end, span->end, 0}, write->command))
        span->end = hole.begin;
    else
        return;
    span->pattern = 0;
}

void ps_writes_forget(ps_buffer *buffer, ps_span span) {
    for (ps_write **link = &buffer->writes; *link;) {
        const ps_span old = (*link)->span;
        if (span.pattern ? are_equal(old, span) : span.begin <= old.begin && old.end <= span.end) {
            remove_write(link);
            continue;
        }
        if (!span.pattern && meet(old, span))
            cut_out(*link, span);
        link = &(*link)->next;
    }
}

ps_status ps_writes_copy(ps_buffer *to, ps_span to_span, const ps_buffer *from, ps_span from_span,
                         ps_error *err) {
    const uint64_t writer = latest_writer(from, from_span);
    ps_writes_forget(to, to_span);
    return writer ? ps_writes_add(to, to_span, writer, err) : PS_OK;
}

void ps_writes_clear(ps_buffer *buffer) {
    while (buffer->writes)
        remove_write(&buffer->writes);
}

void ps_writes_lose(ps_buffer *buffer, uint64_t first_command) {
    for (ps_write *each = buffer->writes; each; each = each->next)
        if (each->command >= first_command)
            each->command = PS_LOST;
}
