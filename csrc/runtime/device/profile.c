// Recording activities, and collecting their commands' times.
#include "runtime/device/profile.h"

#include <stdlib.h>
#include <string.h>

#include "base/threads/wait.h"
#include "runtime/device/connection.h"

enum { MOST_UNTIMED = 512 }; // More than a queue holds, so the oldest has usually run.

typedef struct ps_timed_command {
    ps_connection *connection;
    ps_event *event;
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
    ps_release(command->event);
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

// Goes as far as it can without waiting.
static void collect_times(ps_profile *profile) {
    for (; profile->timed_count < profile->count; profile->timed_count++) {
        ps_activity *activity = profile->activities[profile->timed_count];
        while (activity->commands) {
            const timed_command *command = activity->commands;
            if (ps_is_orphaned(command->connection->device->info) ||
                !ps_event_is_over(command->event))
                return;
            activity->ns += command->connection->driver->duration(command->event);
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

// By value, since another thread may collect the command's time meanwhile. One that has failed is
// over too, and counts as taking no time.
static ps_status await_command(timed_command command, ps_error *err) {
    ps_connection *connection = command.connection;
    PS_TRY(ps_check_process(connection->device, err));
    PS_TRY(connection->driver->flush(connection->queue.current, err));
    ps_connection_retain(connection);
    ps_status status = ps_queue_await(connection, command.event, 0, err);
    ps_connection_release(connection);
    return status == PS_INTERRUPTED ? status : PS_OK;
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

ps_activity *ps_activity_begin_launch(ps_device *device, const char *name) {
    return ps_is_profiling() ? begin(PS_ACTIVITY_LAUNCH, device, 0, name) : NULL;
}

ps_status ps_activity_end(ps_activity *activity, ps_status status) {
    if (!activity)
        return status;
    current = NULL;
    if (status == PS_OK && activity->has_run && activity->kind != PS_ACTIVITY_UPKEEP)
        for (ps_profile *profile = ps_open_profiles; profile; profile = profile->next)
            append(profile, activity);
    release_activity(activity);
    return status;
}

void ps_activity_add_command(ps_connection *connection, ps_event *event) {
    if (!ps_is_profiling() || !current)
        return;
    timed_command *command = malloc(sizeof *command);
    if (!command) {
        note_shortage();
        return;
    }
    *command =
        (timed_command){ps_connection_retain(connection), ps_retain(event), current->commands};
    current->commands = command;
    current->has_run = true;
}

void ps_activity_add_time(int64_t ns) {
    if (!ps_is_profiling() || !current)
        return;
    current->ns += ns;
    current->has_run = true;
}
