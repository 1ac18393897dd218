// A watch is one fault record with the kernels that may write to it. Each thread queues into a
// watch of its own, so that one thread's fault does not hide another's.
#include "runtime/faults.h"

#include <stdlib.h>

#include "runtime/fault_messages.h"
#include "runtime/fusion/fusion.h"
#include "runtime/profile.h"

// As in compiler/opencl/faults.cl.
typedef struct {
    int32_t is_claimed, ticket, site, unused;
    int64_t index, extent;
} fault_record;

typedef struct {
    ps_module *module;
    const ir_kernel *kernel;
} suspect;

struct ps_fault_watch {
    ps_fault_watch *next;
    ps_device *device;
    const void *thread;
    ps_buffer *record;
    suspect *suspects; // By ticket.
    int suspect_count, capacity;
};

static void forget_suspects(ps_fault_watch *watch) {
    while (watch->suspect_count)
        ps_module_release(watch->suspects[--watch->suspect_count].module);
}

void ps_faults_drop(ps_fault_watch *watch) {
    forget_suspects(watch);
    ps_buffer_release(watch->record);
    free(watch->suspects);
    free(watch);
}

// Whoever takes a watch off its device's list has it to themselves until they put it back.
static ps_fault_watch *take(ps_fault_watch **link) {
    ps_fault_watch *watch = *link;
    *link = watch->next;
    return watch;
}

void ps_faults_end(ps_fault_watch *watch) {
    if (!ps_buffer_is_live(watch->record)) {
        ps_faults_drop(watch);
        return;
    }
    watch->next = watch->device->faults;
    watch->device->faults = watch;
}

static ps_status create_watch(ps_device *device, ps_fault_watch **out, ps_error *err) {
    static const int64_t zero = 0;
    ps_fault_watch *watch = calloc(1, sizeof *watch);
    if (!watch) {
        ps_error_set(err, PS_MEMORY_ERROR, "the host is out of memory");
        return PS_MEMORY_ERROR;
    }
    watch->device = device;
    ps_status status = ps_buffer_create(device, sizeof(fault_record), &watch->record, err);
    if (status == PS_OK)
        status = ps_buffer_fill(watch->record, 0, sizeof(fault_record), &zero, sizeof zero, err);
    if (status == PS_OK)
        *out = watch;
    else
        ps_faults_drop(watch);
    return status;
}

static bool add_suspect(ps_fault_watch *watch, suspect added, int64_t *ticket) {
    for (*ticket = watch->suspect_count - 1; *ticket >= 0; --*ticket)
        if (watch->suspects[*ticket].kernel == added.kernel)
            return true;
    if (watch->suspect_count == watch->capacity) {
        int capacity = 2 * watch->capacity + 4;
        suspect *larger = realloc(watch->suspects, (size_t)capacity * sizeof *larger);
        if (!larger)
            return false;
        watch->suspects = larger;
        watch->capacity = capacity;
    }
    ps_module_retain(added.module);
    *ticket = watch->suspect_count++;
    watch->suspects[*ticket] = added;
    return true;
}

static ps_status take_watch(ps_device *device, bool is_private, ps_fault_watch **watch,
                            ps_error *err) {
    ps_fault_watch **own = NULL, **idle = NULL;
    for (ps_fault_watch **link = &device->faults; *link && !own; link = &(*link)->next) {
        if (!(*link)->suspect_count)
            idle = link;
        else if ((*link)->thread == ps_fusion_caller() && !is_private)
            own = link;
    }
    if (own || idle)
        *watch = take(own ? own : idle);
    else
        PS_TRY(create_watch(device, watch, err));
    (*watch)->thread = ps_fusion_caller();
    return PS_OK;
}

ps_status ps_faults_begin(ps_device *device, ps_module *module, const struct ir_kernel *kernel,
                          bool is_private, ps_fault_watch **watch, int64_t *ticket, ps_error *err) {
    if (!*watch)
        PS_TRY(take_watch(device, is_private, watch, err));
    return add_suspect(*watch, (suspect){module, kernel}, ticket) ? PS_OK
                                                                  : ps_error_no_host_memory(err);
}

ps_buffer *ps_fault_watch_record(const ps_fault_watch *watch) {
    return watch->record;
}

static ps_status report(const ps_fault_watch *watch, const fault_record *fault, ps_error *err) {
    const suspect *culprit = &watch->suspects[fault->ticket];
    return ps_fault_error(culprit->module, culprit->kernel, fault->site, fault->index,
                          fault->extent, err);
}

ps_status ps_faults_settle(ps_fault_watch **watch, ps_error *err) {
    fault_record fault = {0};
    ps_activity *upkeep = ps_activity_begin(PS_ACTIVITY_UPKEEP, (*watch)->device, 0);
    PS_TRY(ps_activity_end(upkeep, ps_buffer_read((*watch)->record, 0, &fault, sizeof fault, err)));
    ps_status status = PS_OK;
    if (fault.is_claimed) {
        status = report(*watch, &fault, err);
        ps_faults_drop(*watch);
    } else {
        forget_suspects(*watch);
        ps_faults_end(*watch);
    }
    *watch = NULL;
    return status;
}

static ps_status examine(ps_fault_watch *watch, ps_error *err) {
    ps_status status = ps_faults_settle(&watch, err);
    if (watch)
        ps_faults_end(watch);
    return status;
}

// This thread's own comes first.
static ps_fault_watch **find_pending(ps_device *device) {
    ps_fault_watch **found = NULL;
    for (ps_fault_watch **link = &device->faults; *link; link = &(*link)->next)
        if ((*link)->suspect_count && (!found || (*link)->thread == ps_fusion_caller()))
            found = link;
    return found;
}

ps_status ps_faults_collect(ps_device *device, ps_error *err) {
    PS_TRY(ps_fusion_flush_faults(err));
    // Other threads may go on queueing, so this looks at no more than there were to begin with.
    int pending = 0;
    for (const ps_fault_watch *watch = device->faults; watch; watch = watch->next)
        pending += watch->suspect_count > 0;
    for (ps_fault_watch **link = NULL; pending-- > 0 && (link = find_pending(device));)
        PS_TRY(examine(take(link), err));
    return PS_OK;
}

void ps_faults_discard(ps_device *device) {
    while (device->faults)
        ps_faults_drop(take(&device->faults));
}
