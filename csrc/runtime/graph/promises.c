// Buffers whose memory is put off, and buffers that must wait for held launches.
#include <stdlib.h>

#include "runtime/device/connection.h"
#include "runtime/graph/state.h"

// Worked out afresh after anything but the two commonest changes: a promise, and an orphan.
static struct {
    const ps_device *device;
    int64_t bytes;
} savings;

static const ps_device *peak_device;
static int64_t plain_peak;

enum { MAX_SPARE_BUFFERS = PS_MAX_HELD };

static ps_buffer *spare_buffers[MAX_SPARE_BUFFERS]; // They have no memory.
static int spare_count;

static void add_savings(const ps_buffer *buffer, int sign) {
    if (buffer->device == savings.device && buffer->stream_bytes > 0)
        savings.bytes += sign * buffer->stream_bytes;
}

void ps_fusion_recount(void) {
    ps_fusion.knows_savings = false;
}

void ps_note_orphan(const ps_buffer *buffer) {
    if (!buffer->hold.is_extra)
        add_savings(buffer, -1);
}

int64_t ps_bytes_saved(const ps_device *device) {
    if (ps_fusion.knows_savings && device == savings.device)
        return savings.bytes;
    savings.device = device;
    savings.bytes = 0;
    PS_FOR_EACH_TRACKED (buffer) {
        if (buffer->hold.is_promised && ps_is_referenced(buffer))
            add_savings(buffer, 1);
        else if (buffer->memory && (!ps_is_referenced(buffer) || buffer->hold.is_extra))
            add_savings(buffer, -1);
    }
    ps_fusion.knows_savings = true;
    return savings.bytes;
}

int64_t ps_update_plain_peak(const ps_device *device) {
    int64_t live = device->memory.live + ps_bytes_saved(device);
    if (device != peak_device || live > plain_peak)
        plain_peak = live;
    peak_device = device;
    return plain_peak;
}

void ps_forget_plain_peak(void) {
    peak_device = NULL;
}

void ps_fusion_recycle(ps_buffer *buffer) {
    ps_cancel_promise(buffer);
    if (spare_count < MAX_SPARE_BUFFERS)
        spare_buffers[spare_count++] = buffer;
    else
        free(buffer);
}

ps_status ps_buffer_promise(ps_device *device, int64_t nbytes, int64_t stream_bytes,
                            ps_buffer **out, ps_error *err) {
    // No launch could fill this much, and a plain call complains of the memory first.
    if (nbytes > INT64_C(1) << 48)
        return ps_buffer_create_for_stream(device, nbytes, stream_bytes, out, err);
    ps_connection *connection = NULL;
    *out = NULL;
    PS_TRY(ps_connect(device, &connection, err)); // So that a shutdown will end it.
    ps_buffer *buffer = spare_count ? spare_buffers[--spare_count] : malloc(sizeof *buffer);
    if (!buffer)
        return ps_error_no_host_memory(err);
    static const ps_buffer blank; // Quicker to copy than the compiler's way to clear one.
    *buffer = blank;
    buffer->references = 1;
    buffer->device = device;
    buffer->capacity = nbytes;
    buffer->stream_bytes = stream_bytes;
    ps_track_buffer(buffer);
    buffer->hold.is_promised = true;
    buffer->hold.thread = ps_fusion_thread();
    add_savings(buffer, 1);
    *out = buffer;
    return PS_OK;
}

void ps_cancel_promise(ps_buffer *buffer) {
    if (!buffer->hold.is_promised)
        return;
    buffer->hold.is_promised = buffer->hold.expects_release = false;
    ps_fusion.knows_savings = false;
    ps_untrack_buffer(buffer);
}

void ps_buffer_expect_release(ps_buffer *buffer) {
    buffer->hold.expects_release = buffer->hold.is_promised;
    ps_fusion.expects_releases |= buffer->hold.is_promised;
}

void ps_buffer_mark_extra(ps_buffer *buffer) {
    buffer->hold.is_extra = true;
    ps_fusion.knows_savings = false;
}

void ps_inherit_memory(ps_buffer *heir, ps_buffer *donor) {
    ps_cancel_promise(heir);
    ps_buffer_move_memory(heir, donor);
}

ps_status ps_keep_promise(ps_buffer *buffer, ps_error *err) {
    if (!buffer->hold.is_promised)
        return PS_OK;
    ps_buffer *real = NULL;
    PS_TRY(ps_buffer_create_for_stream(buffer->device, buffer->capacity, buffer->stream_bytes,
                                       &real, err));
    if (buffer->hold.is_promised) // That may have blocked.
        ps_inherit_memory(buffer, real);
    ps_buffer_release(real);
    return PS_OK;
}

static ps_buffer *find_own_promise(void) {
    PS_FOR_EACH_TRACKED (buffer)
        if (buffer->hold.is_promised && !buffer->hold.users &&
            buffer->hold.thread == ps_fusion_thread())
            return buffer;
    return NULL;
}

// A promise that cannot be kept is broken, or every later flush would fail over it too.
ps_status ps_keep_own_promises(ps_error *err) {
    ps_status status = PS_OK;
    if (!ps_fusion.tracked || ps_fusion.flusher == ps_fusion_thread())
        return PS_OK;
    for (ps_buffer *buffer; status != PS_INTERRUPTED && (buffer = find_own_promise());) {
        ps_status kept = ps_keep_promise(ps_buffer_retain(buffer), err);
        if (kept != PS_OK && kept != PS_INTERRUPTED) {
            ps_cancel_promise(buffer);
            buffer->hold.is_lost = true;
        }
        ps_buffer_release(buffer);
        status = kept == PS_OK ? status : kept;
    }
    return status;
}

static ps_status allocate_early(ps_buffer *buffer, ps_error *err) {
    if (ps_fusion.held && !ps_fits_before_flush(buffer))
        PS_TRY(
            ps_flush_held("holding on would take more memory than the plain calls", true, 0, err));
    return ps_keep_promise(buffer, err);
}

ps_status ps_fusion_settle_buffer(ps_buffer *buffer, ps_error *err) {
    if (!ps_is_tracked(buffer))
        return PS_OK;
    if (ps_fusion.flusher == ps_fusion_thread()) {
        if (buffer->hold.users && !(buffer->hold.users & ps_fusion.running))
            return ps_error_set(err, PS_DEVICE_ERROR,
                                "a signal handler or finalizer cannot use a stream that the fused "
                                "function which it interrupted is still working on");
        return ps_keep_promise(buffer, err);
    }
    // Another thread may hold more meanwhile, but that work has no order with this caller's.
    if (buffer->hold.users) {
        PS_TRY(ps_await_flush(err));
        buffer->hold.expects_release = false;
        PS_TRY(ps_flush_held("a stream is read or written directly", true, 0, err));
        // It may be the input of a launch that stayed held.
        if (buffer->hold.users)
            PS_TRY(ps_fusion_flush("a stream is read or written directly", err));
    }
    return buffer->hold.is_promised ? allocate_early(buffer, err) : PS_OK;
}

static ps_buffer *find_any_promise(void) {
    PS_FOR_EACH_TRACKED (buffer)
        if (buffer->hold.is_promised)
            return buffer;
    return NULL;
}

void ps_fusion_discard(void) {
    if (ps_fusion.flusher) {
        ps_fusion.is_cancelled = true;
    } else {
        ps_drop_records(ps_fusion.held);
    }
    for (ps_buffer *buffer; (buffer = find_any_promise());)
        ps_cancel_promise(buffer);
}
