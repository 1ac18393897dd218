// Records of what devices did, kept only while a profile is open.
//
// An activity is one launch, transfer or copy as the user sees it, however many commands it takes.
// One that begins inside another, in the same thread, is part of the outer one.
#ifndef PS_RUNTIME_DEVICE_PROFILE_H
#define PS_RUNTIME_DEVICE_PROFILE_H

#include "runtime/device/device.h"

typedef enum {
    PS_ACTIVITY_LAUNCH,
    PS_ACTIVITY_UPLOAD,
    PS_ACTIVITY_DOWNLOAD,
    PS_ACTIVITY_COPY,
    PS_ACTIVITY_FILL,
    PS_ACTIVITY_UPKEEP // The runtime's own business, which no profile shows.
} ps_activity_kind;

typedef struct ps_activity {
    ps_activity_kind kind;
    ps_device *device;
    int64_t nbytes, ns;

    int references;
    bool has_run;
    struct ps_timed_command *commands; // Those whose time is not yet in `ns`.
    char name[];                       // A launch's.
} ps_activity;

typedef struct ps_profile {
    ps_activity **activities; // In the order in which they ended.
    size_t count, capacity;
    size_t timed_count; // So many of the first have their final `ns`.
    bool is_incomplete; // The host ran out of memory.
    struct ps_profile *next;
} ps_profile;

extern ps_profile *ps_open_profiles;

static inline bool ps_is_profiling(void) {
    return ps_open_profiles != NULL;
}

// Starts to record all threads and devices in a zeroed *profile, which must not move.
void ps_profile_open(ps_profile *profile);
void ps_profile_close(ps_profile *profile); // Repeatable.
// Waits until the activities recorded so far have their times. Blocks.
ps_status ps_profile_wait(ps_profile *profile, ps_error *err);
void ps_profile_release(ps_profile *profile);

// These return NULL if there is nothing to record.
ps_activity *ps_activity_begin(ps_activity_kind kind, ps_device *device, int64_t nbytes);
ps_activity *ps_activity_begin_launch(ps_device *device, const char *name);
// Takes NULL too. Returns `status`, and drops the activity if that is a failure.
ps_status ps_activity_end(ps_activity *activity, ps_status status);

// Adds a command's time to this thread's activity, if it has one. `event` is borrowed.
void ps_activity_add_command(struct ps_connection *connection, ps_event *event);
// The same for work that the host has timed.
void ps_activity_add_time(int64_t ns);

#endif
