// The life of a value, and what it adds to the memory that the plain calls would take.
#include <stdlib.h>

#include "runtime/device/connection.h"
#include "runtime/device/sharing.h"
#include "runtime/graph/state.h"

// No launch could fill more than this, and a plain call complains of the memory first.
static const int64_t most_deferred_bytes = INT64_C(1) << 48;

static ps_value *deferred;
static ps_plain_memory *plain_memories; // Like their devices, they last as long as the process.

ps_plain_memory *ps_plain_memory_of(ps_device *device) {
    ps_plain_memory **link = &plain_memories;
    while (*link && (*link)->device != device)
        link = &(*link)->next;
    if (!*link && (*link = calloc(1, sizeof **link)))
        (*link)->device = device;
    return *link;
}

void ps_forget_plain_peaks(void) {
    for (ps_plain_memory *plain = plain_memories; plain; plain = plain->next)
        plain->peak = 0;
}

// 1 if only the plain calls would have memory for it now, and -1 if only the held ones do.
static int sign_of_saving(const ps_value *value) {
    if (value->state == PS_VALUE_DEFERRED)
        return value->holders > 0;
    return -(value->buffer && value->uses && (!value->holders || value->is_extra));
}

static void leave_deferred(ps_value *value) {
    if (value->state != PS_VALUE_DEFERRED)
        return;
    *value->link = value->next;
    if (value->next)
        value->next->link = value->link;
}

// Call after any change to a value.
static void recount(ps_value *value) {
    int64_t saved = value->stream_bytes > 0 ? sign_of_saving(value) * value->stream_bytes : 0;
    value->plain->saved += saved - value->saved;
    value->saved = saved;
}

static void free_if_unused(ps_value *value) {
    recount(value);
    if (value->holders || value->uses)
        return;
    leave_deferred(value);
    ps_buffer *buffer = value->buffer;
    free(value);
    ps_buffer_release(buffer);
}

static void set_state(ps_value *value, ps_value_state state) {
    leave_deferred(value);
    value->state = state;
    recount(value);
}

static ps_status create_deferred(ps_device *device, int64_t nbytes, int64_t stream_bytes,
                                 ps_value **out, ps_error *err) {
    ps_plain_memory *plain = ps_plain_memory_of(device);
    ps_value *value = *out = plain ? malloc(sizeof *value) : NULL;
    if (!value)
        return ps_error_no_host_memory(err);
    *value = (ps_value){.holders = 1,
                        .nbytes = nbytes,
                        .stream_bytes = stream_bytes,
                        .plain = plain,
                        .maker = ps_threads.current(),
                        .next = deferred,
                        .link = &deferred};
    if (deferred)
        deferred->link = &value->next;
    deferred = value;
    recount(value);
    return PS_OK;
}

ps_status ps_value_wrap(ps_buffer *buffer, ps_value **out, ps_error *err) {
    ps_plain_memory *plain = ps_plain_memory_of(buffer->device);
    *out = plain ? malloc(sizeof **out) : NULL;
    if (!*out)
        return ps_error_no_host_memory(err);
    **out = (ps_value){.holders = 1,
                       .state = PS_VALUE_PLACED,
                       .buffer = ps_buffer_retain(buffer),
                       .nbytes = buffer->capacity,
                       .stream_bytes = buffer->stream_bytes,
                       .plain = plain};
    return PS_OK;
}

// Nodes keep their inputs alive, so a flush may free the memory.
static ps_status create_buffer(ps_device *device, int64_t nbytes, int64_t stream_bytes,
                               ps_buffer **out, ps_error *err) {
    ps_status status = ps_buffer_create_for_stream(device, nbytes, stream_bytes, out, err);
    if (status != PS_MEMORY_ERROR || !ps_graph.count || ps_is_flushing_here())
        return status;
    PS_TRY(ps_graph_flush("memory is short", err));
    return ps_buffer_create_for_stream(device, nbytes, stream_bytes, out, err);
}

ps_status ps_value_create(ps_device *device, int64_t nbytes, int64_t stream_bytes, ps_value **out,
                          ps_error *err) {
    *out = NULL;
    if (ps_graph_is_recording() && stream_bytes != PS_SCRATCH && nbytes <= most_deferred_bytes) {
        ps_connection *connection = NULL; // A device that cannot be used fails in this call.
        PS_TRY(ps_connect(device, &connection, err));
        return create_deferred(device, nbytes, stream_bytes, out, err);
    }
    ps_buffer *buffer = NULL;
    PS_TRY(create_buffer(device, nbytes, stream_bytes, &buffer, err));
    ps_status status = ps_value_wrap(buffer, out, err);
    ps_buffer_release(buffer);
    return status;
}

ps_value *ps_value_hold(ps_value *value) {
    value->holders++;
    return value;
}

void ps_value_release(ps_value *value) {
    if (!value || --value->holders > 0)
        return;
    bool is_used = value->uses > 0;
    free_if_unused(value);
    if (is_used)
        ps_drop_leftovers();
}

void ps_value_add_use(ps_value *value) {
    value->uses++;
    recount(value);
}

void ps_value_end_use(ps_value *value) {
    value->uses--;
    free_if_unused(value);
}

ps_status ps_value_check(const ps_value *value, ps_error *err) {
    if (value->state == PS_VALUE_LOST)
        return ps_error_set(err, PS_FREED_ERROR,
                            "a stream was never computed, because an earlier call in its fused "
                            "function failed or was stopped; make it again");
    return value->buffer && value->state != PS_VALUE_ENDED ? ps_buffer_check(value->buffer, err)
                                                           : ps_error_shut_down(err);
}

void ps_value_offer(ps_value *value, ps_buffer *buffer) {
    if (value->state == PS_VALUE_DEFERRED && !value->buffer)
        value->buffer = ps_buffer_retain(buffer);
}

ps_status ps_value_reserve(ps_value *value, ps_error *err) {
    if (value->state == PS_VALUE_DEFERRED && !value->buffer) {
        ps_buffer *buffer = NULL;
        PS_TRY(
            create_buffer(value->plain->device, value->nbytes, value->stream_bytes, &buffer, err));
        ps_value_offer(value, buffer); // Another thread may have been quicker.
        ps_buffer_release(buffer);
    }
    return ps_value_check(value, err);
}

void ps_value_settle(ps_value *value, bool keeps_buffer) {
    if (value->state == PS_VALUE_PLACED || !value->buffer)
        return;
    if (keeps_buffer && value->state == PS_VALUE_DEFERRED) {
        set_state(value, PS_VALUE_PLACED);
    } else {
        ps_buffer_release(value->buffer);
        value->buffer = NULL;
    }
}

static ps_status allocate(ps_value *value, ps_error *err) {
    PS_TRY(ps_value_reserve(value, err));
    ps_value_settle(value, true);
    return PS_OK;
}

void ps_value_lose(ps_value *value) {
    set_state(value, PS_VALUE_LOST);
}

// Another thread may add nodes meanwhile, but that work has no order with this caller's.
static ps_status flush_users(ps_value *value, ps_error *err) {
    static const char cause[] = "a stream is read or written directly";
    if (ps_is_flushing_here())
        return ps_error_set(err, PS_DEVICE_ERROR,
                            "a signal handler or finalizer cannot use a stream that the fused "
                            "function which it interrupted is still working on");
    PS_TRY(ps_await_flush(err));
    value->expects_release = false;
    PS_TRY(ps_flush(cause, true, err));
    // It may be the input of a node that stayed.
    return value->uses ? ps_graph_flush(cause, err) : PS_OK;
}

ps_status ps_value_buffer(ps_value *value, ps_buffer **out, ps_error *err) {
    if (value->uses)
        PS_TRY(flush_users(value, err));
    if (value->state == PS_VALUE_DEFERRED)
        PS_TRY(ps_make_room_for(value, err));
    PS_TRY(allocate(value, err));
    *out = value->buffer;
    return PS_OK;
}

static ps_value *find_own_unused(void) {
    ps_value *value = deferred;
    while (value && (value->uses || value->maker != ps_threads.current()))
        value = value->next;
    return value;
}

// One that cannot have its buffer is lost, or the end of every later function would fail over it.
ps_status ps_allocate_own_values(ps_error *err) {
    ps_status status = PS_OK;
    for (ps_value *value; status != PS_INTERRUPTED && (value = find_own_unused());) {
        ps_status allocated = allocate(ps_value_hold(value), err);
        if (allocated != PS_INTERRUPTED && value->state == PS_VALUE_DEFERRED)
            ps_value_lose(value);
        ps_value_release(value);
        status = allocated == PS_OK ? status : allocated;
    }
    return status;
}

void ps_end_deferred_values(void) {
    while (deferred)
        set_state(deferred, PS_VALUE_ENDED);
}

ps_buffer *ps_value_peek(const ps_value *value) {
    return value && value->state == PS_VALUE_PLACED ? value->buffer : NULL;
}

ps_device *ps_value_device(const ps_value *value) {
    return value->plain->device;
}

bool ps_value_is_live(const ps_value *value) {
    return value->state == PS_VALUE_DEFERRED ||
           (value->state == PS_VALUE_PLACED && ps_buffer_is_live(value->buffer));
}

bool ps_value_is_lost(const ps_value *value) {
    return value->state == PS_VALUE_LOST;
}

bool ps_values_may_meet(const ps_value *a, const ps_value *b, int64_t *shift) {
    return ps_buffers_may_meet(ps_value_peek(a), ps_value_peek(b), shift) || (a && a == b);
}

void ps_value_expect_release(ps_value *value) {
    value->expects_release = value->state == PS_VALUE_DEFERRED;
}

void ps_value_mark_extra(ps_value *value) {
    value->is_extra = true;
    recount(value);
}

void ps_value_count_as_scratch(ps_value *value) {
    if (value->state == PS_VALUE_DEFERRED)
        value->stream_bytes = PS_SCRATCH;
    recount(value);
}
