// Goes through a launch's planes, and tells each buffer what happens to it.
#include "runtime/launch/faults/stops.h"

#include "runtime/device/connection.h"
#include "runtime/device/writes.h"

// A flush ignores Ctrl-C between the passes of a launch, so any wait for room should come first.
enum { USUAL_MOST_PASSES = 8 };

static ps_span span_of(const ps_launch *launch, const ps_kernel_signature *signature, int field) {
    const int param = signature->fields[field].param;
    return ps_span_of_plane(
        &launch->arguments[param].planes[field - signature->params[param].first_field]);
}

// An accumulator starts from `initial=` or the identity, and not from its stream.
static bool is_read(const ps_field *field, ps_role role) {
    return !ps_role_writes(role) || (field->is_read && role != PS_ROLE_ACCUMULATOR);
}

static bool is_replaced(const ps_launch *launch, const ps_field *field, ps_role role) {
    return role == PS_ROLE_ACCUMULATOR ||
           (role == PS_ROLE_OUTPUT && ps_field_is_overwritten(field) &&
            ps_domain_is_whole(&launch->domain));
}

ps_status ps_stops_before_launch(const ps_launch *launch, const ps_kernel_signature *signature,
                                 ps_queue_state *before, ps_error *err) {
    ps_connection *connection = NULL;
    PS_TRY(ps_connect(launch->device, &connection, err));
    PS_TRY(ps_queue_reserve(connection, USUAL_MOST_PASSES, err));
    *before = (ps_queue_state){connection->queue.queued, connection->queue.stops};
    for (int i = 0; before->stops && i < signature->field_count; i++) {
        const ps_field *field = &signature->fields[i];
        const ps_buffer *buffer = launch->arguments[field->param].buffer;
        if (buffer && buffer->writes && is_read(field, signature->params[field->param].role))
            PS_TRY(ps_writes_check(buffer, span_of(launch, signature, i), err));
    }
    return PS_OK;
}

ps_status ps_stops_after_launch(const ps_launch *launch, const ps_kernel_signature *signature,
                                ps_queue_state before, ps_status status, ps_error *err) {
    const ps_connection *connection = launch->device->connection;
    for (int i = 0; connection && connection->driver->stop && i < signature->field_count; i++) {
        const ps_field *field = &signature->fields[i];
        const ps_role role = signature->params[field->param].role;
        ps_buffer *buffer = launch->arguments[field->param].buffer;
        const bool is_queued = buffer && buffer->last_command > before.queued;
        if (!buffer || !ps_role_writes(role) || !(is_queued || buffer->writes))
            continue;
        const ps_span span = span_of(launch, signature, i);
        if (status == PS_OK && is_replaced(launch, field, role))
            ps_writes_forget(buffer, span);
        const bool is_lost = connection->queue.stops != before.stops;
        if (is_queued)
            PS_TRY(ps_writes_add(buffer, span, is_lost ? PS_LOST : buffer->last_command, err));
    }
    return status;
}
