// Events: how far a command has come, and how long it took.
#include "base/threads/wait.h"
#include "runtime/driver/opencl/opencl.h"

static void destroy_event(ps_object *object) {
    if (object->handle)
        ps_api_of(object)->ReleaseEvent(object->handle);
}

ps_event *ps_opencl_create_event(const ps_device_info *device) {
    return ps_object_create(sizeof(ps_event), device, destroy_event);
}

// PS_CL_COMPLETE, more before then, or an error code.
static int32_t status_of(const ps_event *event) {
    const ps_cl_api *cl = ps_api_of(&event->object);
    int32_t status = PS_CL_COMPLETE;
    int32_t code = cl->GetEventInfo(event->object.handle, PS_CL_EVENT_COMMAND_EXECUTION_STATUS,
                                    sizeof(status), &status, NULL);
    return code == PS_CL_SUCCESS ? status : code;
}

ps_status ps_opencl_poll(ps_event *event, bool *is_done, ps_error *err) {
    int32_t status = status_of(event);
    *is_done = status == PS_CL_COMPLETE;
    if (status > PS_CL_COMPLETE)
        return PS_OK;
    PS_TRY(ps_opencl_check(event->object.device, "a queued command", status, err));
    // This returns at once. Unlike a query, it makes what the commands wrote visible to the host.
    ps_cl_event id = event->object.handle;
    int32_t code = ps_api_of(&event->object)->WaitForEvents(1, &id);
    return ps_opencl_check(event->object.device, "clWaitForEvents", code, err);
}

static void wake(ps_cl_event event, int32_t status, void *context) {
    (void)event, (void)status, (void)context;
    ps_wake_waiters();
}

bool ps_opencl_request_wake(ps_event *event) {
    const ps_cl_api *cl = ps_api_of(&event->object);
    return cl->SetEventCallback(event->object.handle, PS_CL_COMPLETE, wake, NULL) == PS_CL_SUCCESS;
}

static bool ask_time(const ps_event *event, uint32_t query, uint64_t *ns) {
    const ps_cl_api *cl = ps_api_of(&event->object);
    return cl->GetEventProfilingInfo(event->object.handle, query, sizeof *ns, ns, NULL) ==
           PS_CL_SUCCESS;
}

int64_t ps_opencl_duration(ps_event *event) {
    uint64_t start = 0, end = 0;
    bool is_known = ask_time(event, PS_CL_PROFILING_COMMAND_START, &start) &&
                    ask_time(event, PS_CL_PROFILING_COMMAND_END, &end);
    return is_known && end > start ? (int64_t)(end - start) : 0;
}

void ps_opencl_note_first_launch(ps_opencl_context *context, ps_event *event) {
    int kept = 0;
    for (int i = 0; i < context->first_launch_count; i++) {
        if (status_of(context->first_launches[i]) >= PS_CL_SUBMITTED)
            context->first_launches[kept++] = context->first_launches[i];
        else
            ps_release(context->first_launches[i]);
    }
    if (kept < PS_MAX_FIRST_LAUNCHES)
        context->first_launches[kept++] = ps_retain(event);
    context->first_launch_count = kept;
}

// PoCL compiles between submitting a launch and running it.
bool ps_opencl_is_compiling(ps_driver_context *context) {
    const ps_opencl_context *self = (ps_opencl_context *)context;
    for (int i = 0; i < self->first_launch_count; i++)
        if (status_of(self->first_launches[i]) == PS_CL_SUBMITTED)
            return true;
    return false;
}
