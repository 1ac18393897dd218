#include "runtime/device/profile.h"

#include <stdlib.h>
#include <string.h>

#include "base/wait.h"
#include "runtime/device/connection.h"

enum { MOST_UNTIMED = 512 }; // More than a queue holds, so the oldest has usually run.

typedef struct ps_timed_command {
    ps_connection *connection;
    ps_cl_event event;
    struct ps_timed_command *next;
} timed_command;

ps_profile *ps_open_profiles;

static _Thread_local ps_activity *current;

static void note_shortage(void) {
    for (ps_profile *profile = ps_open_profiles; profile; profile = profile->next)
        profile->is_incomplete = true;
}

static void drop_command(ps_activity *activity) {
    timed_command *command = activity->commands;
    activity->commands = command->next;
    if (!ps_is_forked)
        command->connection->cl->ReleaseEvent(command->event);
    ps_connection_release(command->connection);
    free(command);
}

static void release_activity(ps_activity *activity) {
    if (--activity->references > 0)
        return;
    while (activity->commands)
        drop_command(activity);
    free(activity);
}

static bool is_over(void *subject) {
    const timed_command *command = subject;
    return ps_event_status(command->connection, command->event) <= PS_CL_COMPLETE;
}

// 0 for a command that failed.
static int64_t duration_of(const timed_command *command) {
    const ps_cl_api *cl = command->connection->cl;
    uint64_t start = 0, end = 0;
    bool is_known = cl->GetEventProfilingInfo(command->event, PS_CL_PROFILING_COMMAND_START,
                                              sizeof start, &start, NULL) == PS_CL_SUCCESS &&
                    cl->GetEventProfilingInfo(command->event, PS_CL_PROFILING_COMMAND_END,
                                              sizeof end, &end, NULL) == PS_CL_SUCCESS;
    return is_known && end > start ? (int64_t)(end - start) : 0;
}

// Goes as far as it can without waiting.
static void collect_times(ps_profile *profile) {
    for (; profile->timed_count < profile->count; profile->timed_count++) {
        ps_activity *activity = profile->activities[profile->timed_count];
        while (activity->commands) {
            if (ps_is_forked || !is_over(activity->commands))
                return;
            activity->ns += duration_of(activity->commands);
            drop_command(activity);
        }
    }
}

static void append(ps_profile *profile, ps_activity *activity) {
    if (profile->count == profile->capacity) {
        size_t capacity = 2 * profile->capacity + 64;
        void *larger = realloc((void *)profile->activities, capacity * sizeof(ps_activity *));
        if (!larger) {
            profile->is_incomplete = true;
            return;
        }
        profile->activities = (ps_activity **)larger;
        profile->capacity = capacity;
    }
    activity->references++;
    profile->activities[profile->count++] = activity;
    if (profile->count - profile->timed_count > MOST_UNTIMED)
        collect_times(profile);
}

void ps_profile_open(ps_profile *profile) {
    profile->next = ps_open_profiles;
    ps_open_profiles = profile;
}

void ps_profile_close(ps_profile *profile) {
    for (ps_profile **link = &ps_open_profiles; *link; link = &(*link)->next)
        if (*link == profile) {
            *link = profile->next;
            return;
        }
}

// By value, since another thread may collect the command's time meanwhile.
static ps_status await_command(timed_command command, ps_error *err) {
    PS_TRY(ps_check_process(err));
    ps_connection *connection = command.connection;
    const ps_cl_api *cl = connection->cl;
    PS_TRY(ps_cl_check(connection->device, "clFlush", cl->Flush(connection->queue.id), err));
    PS_TRY(ps_cl_check(connection->device, "clRetainEvent", cl->RetainEvent(command.event), err));
    ps_connection_retain(connection);
    ps_status status = ps_wait_for(&(ps_wait){.is_over = is_over, .subject = &command}, err);
    cl->ReleaseEvent(command.event);
    ps_connection_release(connection);
    return status;
}

ps_status ps_profile_wait(ps_profile *profile, ps_error *err) {
    size_t wanted = profile->count;
    for (collect_times(profile); profile->timed_count < wanted; collect_times(profile))
        PS_TRY(await_command(*profile->activities[profile->timed_count]->commands, err));
    return profile->is_incomplete ? ps_error_no_host_memory(err) : PS_OK;
}

void ps_profile_release(ps_profile *profile) {
    ps_profile_close(profile);
    for (size_t i = 0; i < profile->count; i++)
        release_activity(profile->activities[i]);
    free((void *)profile->activities);
}

static ps_activity *begin(ps_activity_kind kind, ps_device *device, int64_t nbytes,
                          const char *name) {
    if (current)
        return NULL;
    size_t name_bytes = strlen(name) + 1;
    current = malloc(sizeof *current + name_bytes);
    if (!current) {
        note_shortage();
        return NULL;
    }
    *current = (ps_activity){.kind = kind, .device = device, .nbytes = nbytes, .references = 1};
    memcpy(current->name, name, name_bytes);
    return current;
}

ps_activity *ps_activity_begin(ps_activity_kind kind, ps_device *device, int64_t nbytes) {
    return ps_is_profiling() ? begin(kind, device, nbytes, "") : NULL;
}

ps_activity *ps_activity_begin_launch(const ps_launch *launch) {
    if (!ps_is_profiling())
        return NULL;
    ps_activity *activity =
        begin(PS_ACTIVITY_LAUNCH, launch->device, 0, launch->kernel->signature->name);
    if (activity)
        activity->launch = launch;
    return activity;
}

// The distinct bytes of one field that a launch can reach. Of `<>` axes, only the domain's count.
static int64_t reach_of(const ps_launch *launch, const ps_field *field, const ps_plane *plane) {
    ps_role role = launch->kernel->signature->params[field->param].role;
    bool follows_domain = role == PS_ROLE_INPUT || role == PS_ROLE_OUTPUT;
    int leading = follows_domain ? plane->rank - field->rank : 0;
    int64_t nbytes = ps_scalar_bytes(plane->scalar);
    for (int axis = 0; axis < plane->rank; axis++) {
        int64_t extent = plane->strides[axis] || !plane->shape[axis] ? plane->shape[axis] : 1;
        int domain_axis = launch->domain.rank - leading + axis;
        if (axis < leading && domain_axis >= 0 && launch->domain.count[domain_axis] < extent)
            extent = launch->domain.count[domain_axis];
        nbytes *= extent;
    }
    return nbytes;
}

static int64_t traffic_of(const ps_launch *launch) {
    const ps_kernel_signature *signature = launch->kernel->signature;
    int64_t nbytes = 0;
    for (int i = 0; i < signature->field_count; i++) {
        const ps_field *field = &signature->fields[i];
        const ps_param *param = &signature->params[field->param];
        const ps_argument *argument = &launch->arguments[field->param];
        if (!argument->buffer || !argument->planes)
            continue;
        bool is_read = field->is_read && !argument->is_fresh;
        bool is_written = field->is_written || argument->is_fresh || param->role == PS_ROLE_VOUT;
        nbytes += (is_read + is_written) *
                  reach_of(launch, field, &argument->planes[i - param->first_field]);
    }
    return nbytes;
}

ps_status ps_activity_end(ps_activity *activity, ps_status status) {
    if (!activity)
        return status;
    current = NULL;
    if (status == PS_OK && activity->has_run && activity->kind != PS_ACTIVITY_UPKEEP) {
        if (activity->launch) // Only now are its vouts' lengths known.
            activity->nbytes = traffic_of(activity->launch);
        activity->launch = NULL;
        for (ps_profile *profile = ps_open_profiles; profile; profile = profile->next)
            append(profile, activity);
    }
    release_activity(activity);
    return status;
}

void ps_activity_add_command(ps_connection *connection, ps_cl_event event) {
    if (!ps_is_profiling() || !current || !event)
        return;
    timed_command *command = malloc(sizeof *command);
    if (!command || connection->cl->RetainEvent(event) != PS_CL_SUCCESS) {
        free(command);
        note_shortage();
        return;
    }
    *command = (timed_command){ps_connection_retain(connection), event, current->commands};
    current->commands = command;
    current->has_run = true;
}

void ps_activity_add_time(int64_t ns) {
    if (!ps_is_profiling() || !current)
        return;
    current->ns += ns;
    current->has_run = true;
}

void ps_activity_take_command(ps_connection *connection, ps_cl_event event) {
    if (!event)
        return;
    ps_activity_add_command(connection, event);
    connection->cl->ReleaseEvent(event);
}
