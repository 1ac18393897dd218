// Marks in a device's queue, and waits for them.
#include "runtime/device/pipeline.h"

#include "base/threads/wait.h"
#include "runtime/device/connection.h"

ps_status ps_pipeline_open(ps_pipeline *pipeline, ps_device *device, ps_error *err) {
    ps_connection *connection = NULL;
    PS_TRY(ps_connect(device, &connection, err));
    pipeline->connection = ps_connection_retain(connection);
    pipeline->stops = connection->queue.stops;
    connection->staging.pipelines++;
    return PS_OK;
}

void ps_pipeline_close(ps_pipeline *pipeline) {
    if (!pipeline->connection)
        return;
    pipeline->connection->staging.pipelines--;
    ps_connection_release(pipeline->connection);
    pipeline->connection = NULL;
}

ps_status ps_pipeline_mark(ps_pipeline *pipeline, ps_milestone *mark, ps_error *err) {
    ps_connection *connection = pipeline->connection;
    PS_TRY(ps_check_process(connection->device, err));
    if (!connection->is_open)
        return ps_error_shut_down(err);
    *mark = ps_queue_mark_end(connection);
    return mark->event ? PS_OK : ps_queue_drain(connection, err);
}

ps_status ps_pipeline_wait(ps_pipeline *pipeline, ps_milestone mark, ps_error *err) {
    ps_connection *connection = pipeline->connection;
    PS_TRY(ps_check_process(connection->device, err));
    PS_TRY(ps_queue_wait(connection, mark, err));
    return ps_queue_check_stops(connection, pipeline->stops, err);
}

void ps_pipeline_forget(ps_milestone *mark) {
    ps_release(mark->event);
    *mark = (ps_milestone){0};
}

typedef struct {
    ps_milestone end;
    int64_t deadline_ns;
    bool has_ended;
} rest;

static bool is_over(void *subject) {
    rest *self = subject;
    self->has_ended = !self->end.event || ps_event_is_over(self->end.event);
    return self->has_ended || ps_now_ns() >= self->deadline_ns;
}

ps_status ps_pipeline_rest(ps_pipeline *pipeline, int64_t patience_ns, bool *has_ended,
                           ps_error *err) {
    rest self = {.deadline_ns = ps_now_ns() + patience_ns};
    PS_TRY(ps_pipeline_mark(pipeline, &self.end, err));
    ps_status status = ps_wait_for(&(ps_wait){.is_over = is_over, .subject = &self}, err);
    if (status == PS_OK && self.has_ended)
        status = ps_pipeline_wait(pipeline, self.end, err);
    ps_pipeline_forget(&self.end);
    *has_ended = self.has_ended;
    return status;
}
