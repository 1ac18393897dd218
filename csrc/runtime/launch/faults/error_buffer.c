// Hands out error buffers, numbers their launches, and reads their records.
#include "runtime/launch/faults/error_buffer.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/device/foreign.h"
#include "runtime/device/profile.h"

// A launch id is a kernel's number, above the launch's serial counted from the error buffer's base.
enum { SERIAL_BITS = 20, MOST_SERIALS = 1 << SERIAL_BITS, MOST_KERNELS = 1 << 11 };

ps_error_buffer *ps_error_buffers;
uint64_t ps_latest_serial;

static void forget_kernels(ps_error_buffer *errors) {
    while (errors->kernel_count)
        ps_module_release(errors->kernels[--errors->kernel_count].module);
}

static void cancel_early_read(ps_error_buffer *errors) {
    if (errors->early)
        errors->early->is_taken = false;
    errors->early = NULL;
}

void ps_error_buffer_release(ps_error_buffer *errors) {
    if (--errors->references > 0)
        return;
    forget_kernels(errors);
    ps_buffer_release(errors->record);
    free(errors->kernels);
    free(errors);
}

void ps_error_buffer_unlist(ps_error_buffer *errors) {
    if (!errors->is_listed)
        return;
    ps_error_buffer **link = &ps_error_buffers;
    while (*link != errors)
        link = &(*link)->next;
    *link = errors->next;
    errors->is_listed = false;
    cancel_early_read(errors);
    ps_error_buffer_release(errors);
}

static ps_error_buffer *take(ps_error_buffer *errors, ps_thread owner, bool is_private) {
    if (!ps_error_buffer_is_pending(errors) && !errors->is_captured)
        errors->base = errors->cleared = errors->queued = errors->latest = ps_latest_serial;
    errors->is_captured = ps_is_captured(errors->device->connection);
    errors->owner = owner;
    errors->is_private = is_private;
    errors->is_taken = true;
    errors->references++;
    return errors;
}

static bool has_room(const ps_error_buffer *errors) {
    return !errors->is_closed && errors->kernel_count < MOST_KERNELS &&
           ps_latest_serial - errors->base < MOST_SERIALS;
}

ps_error_buffer *ps_error_buffer_take(ps_device *device, ps_thread owner, bool is_private) {
    const bool is_captured = ps_is_captured(device->connection);
    ps_error_buffer *idle = NULL;
    for (ps_error_buffer *errors = ps_error_buffers; errors; errors = errors->next) {
        if (errors->is_taken || errors->device != device || (errors->is_captured && !is_captured))
            continue;
        if (!ps_error_buffer_is_pending(errors) && !errors->is_captured)
            idle = errors;
        else if (errors->owner == owner && !is_private && has_room(errors))
            return take(errors, owner, false);
    }
    return idle ? take(idle, owner, is_private) : NULL;
}

void ps_error_buffer_give_back(ps_error_buffer *errors) {
    errors->queued = errors->latest;
    errors->is_taken = errors->is_private = false;
    ps_error_buffer_release(errors);
}

static uint64_t free_bits(void) {
    uint64_t bits = UINT64_MAX;
    for (const ps_error_buffer *errors = ps_error_buffers; errors; errors = errors->next)
        bits &= ~errors->bit;
    return bits;
}

bool ps_error_buffers_are_crowded(void) {
    return !free_bits();
}

ps_status ps_error_buffer_create(ps_device *device, ps_thread owner, bool is_private,
                                 ps_error_buffer **out, ps_error *err) {
    static const int64_t zero = 0;
    PS_TRY(ps_refuse_in_capture(device->connection, err));
    ps_error_buffer *errors = malloc(sizeof *errors);
    if (!errors)
        return ps_error_no_host_memory(err);
    *errors = (ps_error_buffer){.references = 1, .device = device};
    ps_status status = ps_buffer_create(device, sizeof(ps_fault_record), &errors->record, err);
    if (status == PS_OK)
        status =
            ps_buffer_fill(errors->record, 0, sizeof(ps_fault_record), &zero, sizeof zero, err);
    if (status != PS_OK) {
        ps_error_buffer_release(errors);
        return status;
    }
    // Sharing a bit may put a fault on a sound buffer, but never loses one.
    uint64_t bits = free_bits();
    errors->bit = bits ? bits & -bits : UINT64_C(1) << ps_latest_serial % PS_ERROR_BUFFER_BITS;
    errors->next = ps_error_buffers;
    errors->is_listed = true;
    ps_error_buffers = errors;
    *out = take(errors, owner, is_private);
    return PS_OK;
}

static bool is_same_launch(const ps_launched_kernel *a, const ps_launched_kernel *b) {
    return a->kernel == b->kernel && a->rank == b->rank &&
           memcmp(a->shape, b->shape, (size_t)a->rank * sizeof *a->shape) == 0;
}

// Returns its number, or -1 if memory runs out.
static int find_kernel(ps_error_buffer *errors, ps_launched_kernel launched) {
    for (int number = errors->kernel_count - 1; number >= 0; number--)
        if (is_same_launch(&errors->kernels[number], &launched))
            return number;
    if (errors->kernel_count == errors->capacity) {
        int capacity = 2 * errors->capacity + 4;
        ps_launched_kernel *larger = realloc(errors->kernels, (size_t)capacity * sizeof *larger);
        if (!larger)
            return -1;
        errors->kernels = larger;
        errors->capacity = capacity;
    }
    ps_module_retain(launched.module);
    errors->kernels[errors->kernel_count] = launched;
    return errors->kernel_count++;
}

ps_status ps_error_buffer_add(ps_error_buffer *errors, ps_launched_kernel launched,
                              int32_t *launch_id, ps_error *err) {
    int number = find_kernel(errors, launched);
    if (number < 0)
        return ps_error_no_host_memory(err);
    *launch_id =
        number << SERIAL_BITS | (int32_t)((ps_latest_serial - errors->base) % MOST_SERIALS);
    errors->latest = ++ps_latest_serial;
    return PS_OK;
}

ps_status ps_error_buffer_read_ahead(ps_error_buffer *errors, ps_error *err) {
    uint64_t serial = errors->queued;
    ps_staging_slot *slot = NULL;
    ps_activity *upkeep = ps_activity_begin(PS_ACTIVITY_UPKEEP, errors->device, 0);
    PS_TRY(ps_activity_end(
        upkeep, ps_buffer_start_read(errors->record, sizeof(ps_fault_record), &slot, err)));
    cancel_early_read(errors);
    errors->early = slot;
    errors->early_serial = serial;
    if (!errors->is_listed || serial <= errors->cleared) // Another thread has been quicker.
        cancel_early_read(errors);
    return PS_OK;
}

// *serial is that of the last launch whose fault *record would show.
static ps_status fetch_record(ps_error_buffer *errors, ps_fault_record *record, uint64_t *serial,
                              ps_error *err) {
    if (errors->early_serial != errors->queued)
        cancel_early_read(errors);
    ps_staging_slot *slot = errors->early;
    errors->early = NULL;
    *serial = errors->queued;
    if (slot)
        return ps_buffer_finish_read(errors->record, slot, record, sizeof *record, err);
    ps_activity *upkeep = ps_activity_begin(PS_ACTIVITY_UPKEEP, errors->device, 0);
    return ps_activity_end(upkeep, ps_buffer_read(errors->record, 0, record, sizeof *record, err));
}

// The record cannot speak for the launches after `serial`.
static uint32_t find_faulted(const ps_error_buffer *errors, const ps_fault_record *record,
                             uint64_t serial) {
    uint32_t launches = 0;
    for (int bit = 0; bit < PS_LAUNCH_BITS; bit++)
        if (record->launches >> bit & 1)
            launches |= ps_launch_bit(errors->base + 1 + (uint64_t)bit);
    while (serial < errors->latest)
        launches |= ps_launch_bit(++serial);
    return launches;
}

static ps_status describe(const ps_error_buffer *errors, const ps_fault_record *record,
                          uint64_t serial, ps_fault **out, ps_error *err) {
    ps_fault *fault = *out = malloc(sizeof *fault);
    if (!fault)
        return ps_error_no_host_memory(err);
    *fault = (ps_fault){.references = 1,
                        .device = errors->device,
                        .owner = errors->owner,
                        .serial = errors->base + 1 + (uint64_t)record->launch_id % MOST_SERIALS,
                        .launches = find_faulted(errors, record, serial)};
    fault->status =
        ps_fault_error(&errors->kernels[record->launch_id >> SERIAL_BITS], record, &fault->error);
    return PS_OK;
}

static void note_clean(ps_error_buffer *errors, uint64_t serial) {
    errors->cleared = serial;
    if (ps_error_buffer_is_pending(errors))
        return;
    cancel_early_read(errors);
    if (!errors->is_captured)
        forget_kernels(errors);
}

bool ps_error_buffer_shows_fault(ps_error_buffer *errors) {
    if (!errors->early || !ps_event_is_over(errors->early->last_use.event))
        return false;
    if (((const ps_fault_record *)errors->early->memory)->is_claimed)
        return true;
    cancel_early_read(errors);
    note_clean(errors, errors->early_serial);
    return false;
}

ps_status ps_error_buffer_read(ps_error_buffer *errors, ps_fault **fault, ps_error *err) {
    ps_fault_record record = {0};
    uint64_t serial = 0;
    *fault = NULL;
    PS_TRY(fetch_record(errors, &record, &serial, err));
    // Meanwhile another thread may have read it too, and even have taken it for new launches.
    if (!errors->is_listed || serial <= errors->cleared)
        return PS_OK;
    errors->is_closed = record.is_claimed;
    if (errors->is_closed && serial < errors->queued) // It is too old to clear the later launches.
        return PS_OK;
    if (record.is_claimed) {
        PS_TRY(describe(errors, &record, serial, fault, err));
        ps_error_buffer_unlist(errors);
        return PS_OK;
    }
    note_clean(errors, serial);
    return PS_OK;
}
