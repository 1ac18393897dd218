#include "runtime/launch/faults/watch.h"

#include <stdlib.h>

#include "runtime/device/profile.h"
#include "runtime/launch/faults/messages.h"

// As in compiler/emit/opencl/faults.cl.
typedef struct {
    int32_t is_claimed, ticket, site;
    uint32_t launches;
    int64_t index, extent;
} fault_record;

// A ticket is a suspect's number, above the launch's serial counted from the watch's base.
enum { SERIAL_BITS = 20, MOST_SERIALS = 1 << SERIAL_BITS, MOST_SUSPECTS = 1 << 11 };

ps_fault_watch *ps_watches;
uint64_t ps_latest_serial;

static void forget_suspects(ps_fault_watch *watch) {
    while (watch->suspect_count)
        ps_module_release(watch->suspects[--watch->suspect_count].module);
}

static void cancel_early_read(ps_fault_watch *watch) {
    if (watch->early)
        watch->early->is_taken = false;
    watch->early = NULL;
}

void ps_watch_release(ps_fault_watch *watch) {
    if (--watch->references > 0)
        return;
    forget_suspects(watch);
    ps_buffer_release(watch->record);
    free(watch->suspects);
    free(watch);
}

void ps_watch_unlist(ps_fault_watch *watch) {
    if (!watch->is_listed)
        return;
    ps_fault_watch **link = &ps_watches;
    while (*link != watch)
        link = &(*link)->next;
    *link = watch->next;
    watch->is_listed = false;
    cancel_early_read(watch);
    ps_watch_release(watch);
}

static ps_fault_watch *take(ps_fault_watch *watch, ps_thread owner, bool is_private) {
    if (!ps_watch_is_pending(watch))
        watch->base = watch->cleared = watch->queued = watch->latest = ps_latest_serial;
    watch->owner = owner;
    watch->is_private = is_private;
    watch->is_taken = true;
    watch->references++;
    return watch;
}

static bool has_room(const ps_fault_watch *watch) {
    return !watch->is_closed && watch->suspect_count < MOST_SUSPECTS &&
           ps_latest_serial - watch->base < MOST_SERIALS;
}

ps_fault_watch *ps_watch_take(ps_device *device, ps_thread owner, bool is_private) {
    ps_fault_watch *idle = NULL;
    for (ps_fault_watch *watch = ps_watches; watch; watch = watch->next) {
        if (watch->is_taken || watch->device != device)
            continue;
        if (!ps_watch_is_pending(watch))
            idle = watch;
        else if (watch->owner == owner && !is_private && has_room(watch))
            return take(watch, owner, false);
    }
    return idle ? take(idle, owner, is_private) : NULL;
}

void ps_watch_give_back(ps_fault_watch *watch) {
    watch->queued = watch->latest;
    watch->is_taken = watch->is_private = false;
    ps_watch_release(watch);
}

static uint64_t free_bits(void) {
    uint64_t bits = UINT64_MAX;
    for (const ps_fault_watch *watch = ps_watches; watch; watch = watch->next)
        bits &= ~watch->bit;
    return bits;
}

bool ps_watches_are_crowded(void) {
    return !free_bits();
}

ps_status ps_watch_create(ps_device *device, ps_thread owner, bool is_private, ps_fault_watch **out,
                          ps_error *err) {
    static const int64_t zero = 0;
    ps_fault_watch *watch = malloc(sizeof *watch);
    if (!watch)
        return ps_error_no_host_memory(err);
    *watch = (ps_fault_watch){.references = 1, .device = device};
    ps_status status = ps_buffer_create(device, sizeof(fault_record), &watch->record, err);
    if (status == PS_OK)
        status = ps_buffer_fill(watch->record, 0, sizeof(fault_record), &zero, sizeof zero, err);
    if (status != PS_OK) {
        ps_watch_release(watch);
        return status;
    }
    // Sharing a bit may put a fault on a sound buffer, but never loses one.
    uint64_t bits = free_bits();
    watch->bit = bits ? bits & -bits : UINT64_C(1) << ps_latest_serial % PS_WATCH_BITS;
    watch->next = ps_watches;
    watch->is_listed = true;
    ps_watches = watch;
    *out = take(watch, owner, is_private);
    return PS_OK;
}

// Returns its number, or -1 if memory runs out.
static int find_suspect(ps_fault_watch *watch, ps_suspect suspect) {
    for (int number = watch->suspect_count - 1; number >= 0; number--)
        if (watch->suspects[number].kernel == suspect.kernel)
            return number;
    if (watch->suspect_count == watch->capacity) {
        int capacity = 2 * watch->capacity + 4;
        ps_suspect *larger = realloc(watch->suspects, (size_t)capacity * sizeof *larger);
        if (!larger)
            return -1;
        watch->suspects = larger;
        watch->capacity = capacity;
    }
    ps_module_retain(suspect.module);
    watch->suspects[watch->suspect_count] = suspect;
    return watch->suspect_count++;
}

ps_status ps_watch_add(ps_fault_watch *watch, ps_suspect suspect, int32_t *ticket, ps_error *err) {
    int number = find_suspect(watch, suspect);
    if (number < 0)
        return ps_error_no_host_memory(err);
    *ticket = number << SERIAL_BITS | (int32_t)((ps_latest_serial - watch->base) % MOST_SERIALS);
    watch->latest = ++ps_latest_serial;
    return PS_OK;
}

ps_status ps_watch_read_ahead(ps_fault_watch *watch, ps_error *err) {
    uint64_t serial = watch->queued;
    ps_staging_slot *slot = NULL;
    ps_activity *upkeep = ps_activity_begin(PS_ACTIVITY_UPKEEP, watch->device, 0);
    PS_TRY(ps_activity_end(upkeep,
                           ps_buffer_start_read(watch->record, sizeof(fault_record), &slot, err)));
    cancel_early_read(watch);
    watch->early = slot;
    watch->early_serial = serial;
    if (!watch->is_listed || serial <= watch->cleared) // Another thread has been quicker.
        cancel_early_read(watch);
    return PS_OK;
}

// *serial is that of the last launch whose fault *record would show.
static ps_status fetch_record(ps_fault_watch *watch, fault_record *record, uint64_t *serial,
                              ps_error *err) {
    if (watch->early_serial != watch->queued)
        cancel_early_read(watch);
    ps_staging_slot *slot = watch->early;
    watch->early = NULL;
    *serial = watch->queued;
    if (slot)
        return ps_buffer_finish_read(watch->record, slot, record, sizeof *record, err);
    ps_activity *upkeep = ps_activity_begin(PS_ACTIVITY_UPKEEP, watch->device, 0);
    return ps_activity_end(upkeep, ps_buffer_read(watch->record, 0, record, sizeof *record, err));
}

// The record cannot speak for the launches after `serial`.
static uint32_t find_culprits(const ps_fault_watch *watch, const fault_record *record,
                              uint64_t serial) {
    uint32_t launches = 0;
    for (int bit = 0; bit < PS_LAUNCH_BITS; bit++)
        if (record->launches >> bit & 1)
            launches |= ps_launch_bit(watch->base + 1 + (uint64_t)bit);
    while (serial < watch->latest)
        launches |= ps_launch_bit(++serial);
    return launches;
}

static ps_status describe(const ps_fault_watch *watch, const fault_record *record, uint64_t serial,
                          ps_fault **out, ps_error *err) {
    ps_fault *fault = *out = malloc(sizeof *fault);
    if (!fault)
        return ps_error_no_host_memory(err);
    *fault = (ps_fault){.references = 1,
                        .device = watch->device,
                        .owner = watch->owner,
                        .serial = watch->base + 1 + (uint64_t)record->ticket % MOST_SERIALS,
                        .launches = find_culprits(watch, record, serial)};
    const ps_suspect *culprit = &watch->suspects[record->ticket >> SERIAL_BITS];
    fault->status =
        ps_fault_error(culprit->kernel, record->site, record->index, record->extent, &fault->error);
    return PS_OK;
}

ps_status ps_watch_read(ps_fault_watch *watch, ps_fault **fault, ps_error *err) {
    fault_record record = {0};
    uint64_t serial = 0;
    *fault = NULL;
    PS_TRY(fetch_record(watch, &record, &serial, err));
    // Meanwhile another thread may have read it too, and even have taken it for new launches.
    if (!watch->is_listed || serial <= watch->cleared)
        return PS_OK;
    watch->is_closed = record.is_claimed;
    if (watch->is_closed && serial < watch->queued) // It is too old to clear the later launches.
        return PS_OK;
    if (record.is_claimed) {
        PS_TRY(describe(watch, &record, serial, fault, err));
        ps_watch_unlist(watch);
        return PS_OK;
    }
    watch->cleared = serial;
    if (!ps_watch_is_pending(watch)) {
        cancel_early_read(watch);
        forget_suspects(watch);
    }
    return PS_OK;
}
