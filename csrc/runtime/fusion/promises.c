// Buffers whose memory is put off, and buffers that must wait for held launches.
#include <stdlib.h>

#include "runtime/connection.h"
#include "runtime/fusion/state.h"

static bool is_tracked(const ps_buffer *buffer) {
    return buffer->hold.is_promised || buffer->hold.uses > 0;
}

void ps_track_buffer(ps_buffer *buffer) {
    if (is_tracked(buffer))
        return;
    buffer->hold.next = ps_fusion.tracked;
    buffer->hold.link = &ps_fusion.tracked;
    if (ps_fusion.tracked)
        ps_fusion.tracked->hold.link = &buffer->hold.next;
    ps_fusion.tracked = buffer;
}

void ps_untrack_buffer(ps_buffer *buffer) {
    if (is_tracked(buffer))
        return;
    *buffer->hold.link = buffer->hold.next;
    if (buffer->hold.next)
        buffer->hold.next->hold.link = buffer->hold.link;
}

ps_status ps_buffer_promise(ps_device *device, int64_t nbytes, int64_t stream_bytes,
                            ps_buffer **out, ps_error *err) {
    // No launch could fill this much, and a plain call complains of the memory first.
    if (nbytes > INT64_C(1) << 48)
        return ps_buffer_create_for_stream(device, nbytes, stream_bytes, out, err);
    ps_connection *connection = NULL;
    *out = NULL;
    PS_TRY(ps_connect(device, &connection, err)); // So that a shutdown will end it.
    ps_buffer *buffer = malloc(sizeof *buffer);
    if (!buffer)
        return ps_error_no_host_memory(err);
    *buffer = (ps_buffer){
        .references = 1, .device = device, .capacity = nbytes, .stream_bytes = stream_bytes};
    ps_track_buffer(buffer);
    buffer->hold.is_promised = true;
    buffer->hold.thread = ps_fusion_thread();
    *out = buffer;
    return PS_OK;
}

void ps_fusion_cancel_promise(ps_buffer *buffer) {
    if (!buffer->hold.is_promised)
        return;
    buffer->hold.is_promised = buffer->hold.expects_release = false;
    ps_untrack_buffer(buffer);
}

void ps_buffer_expect_release(ps_buffer *buffer) {
    buffer->hold.expects_release = buffer->hold.is_promised;
}

void ps_buffer_mark_extra(ps_buffer *buffer) {
    buffer->hold.is_extra = true;
}

void ps_inherit_memory(ps_buffer *heir, ps_buffer *donor) {
    ps_fusion_cancel_promise(heir);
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
    if (ps_fusion.flusher == ps_fusion_thread())
        return PS_OK;
    for (ps_buffer *buffer; status != PS_INTERRUPTED && (buffer = find_own_promise());) {
        ps_status kept = ps_keep_promise(ps_buffer_retain(buffer), err);
        if (kept != PS_OK && kept != PS_INTERRUPTED) {
            ps_fusion_cancel_promise(buffer);
            buffer->hold.is_lost = true;
        }
        ps_buffer_release(buffer);
        status = kept == PS_OK ? status : kept;
    }
    return status;
}

int64_t ps_bytes_saved(const ps_device *device) {
    int64_t saved = 0;
    PS_FOR_EACH_TRACKED (buffer) {
        if (buffer->device != device || buffer->stream_bytes < 0)
            continue;
        if (buffer->hold.is_promised && ps_is_referenced(buffer))
            saved += buffer->stream_bytes;
        else if (buffer->memory && (!ps_is_referenced(buffer) || buffer->hold.is_extra))
            saved -= buffer->stream_bytes;
    }
    return saved;
}

static ps_status allocate_early(ps_buffer *buffer, ps_error *err) {
    if (ps_fusion.held && !ps_fits_before_flush(buffer))
        PS_TRY(
            ps_flush_held("holding on would take more memory than the plain calls", true, 0, err));
    return ps_keep_promise(buffer, err);
}

ps_status ps_fusion_settle_buffer(ps_buffer *buffer, ps_error *err) {
    if (!is_tracked(buffer))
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
        ps_fusion.flusher = ps_fusion_thread(); // Or each release would look for leftovers.
        ps_drop_records(ps_fusion.held);
        ps_fusion.flusher = NULL;
    }
    for (ps_buffer *buffer; (buffer = find_any_promise());)
        ps_fusion_cancel_promise(buffer);
}
