// Follows faults through the data, and decides which thread is told of each.
#include "runtime/launch/faults/faults.h"

#include "base/threads/wait.h"
#include "compiler/ir/kernel.h"
#include "runtime/device/connection.h"
#include "runtime/device/foreign.h"
#include "runtime/launch/faults/error_buffer.h"

// The faults that have been found and are not settled, on all devices, in order of serial.
static ps_fault *unsettled;

static const ps_taint clean;

static void forget(ps_fault **link) {
    ps_fault *fault = *link;
    *link = fault->next;
    ps_fault_release(fault);
}

// An owner that never reads must not pile them up: it will be told only of its first.
static bool is_needed(const ps_fault *fault) {
    if (fault->references > 1)
        return true;
    for (const ps_fault *older = unsettled; older != fault; older = older->next)
        if (older->owner == fault->owner && older->device == fault->device)
            return false;
    return !(fault->was_raised && ps_threads.has_ended(fault->owner));
}

static void keep(ps_fault *fault) {
    ps_fault **link = &unsettled;
    while (*link)
        if (is_needed(*link))
            link = &(*link)->next;
        else
            forget(link);
    for (link = &unsettled; *link && (*link)->serial < fault->serial;)
        link = &(*link)->next;
    fault->next = *link;
    *link = fault;
}

// A record describes only its first fault, which stands for the later ones.
static void spoil_buffers(const ps_error_buffer *errors, ps_fault *fault) {
    for (ps_buffer *buffer = errors->device->connection->pool.in_use.oldest; buffer;
         buffer = buffer->links[PS_BY_STATE].newer)
        if (buffer->taint.error_buffers & errors->bit && buffer->taint.latest >= fault->serial &&
            buffer->taint.launches & fault->launches)
            ps_taint_spoil(&buffer->taint, fault);
}

static ps_status examine(ps_error_buffer *errors, ps_error *err) {
    ps_fault *fault = NULL;
    errors->references++;
    ps_status status = ps_error_buffer_read(errors, &fault, err);
    if (fault) {
        spoil_buffers(errors, fault);
        keep(fault);
    }
    ps_error_buffer_release(errors);
    return status;
}

// Whether this thread must know the record once it has read data with this taint. NULL stands for
// all data.
static bool matters(const ps_error_buffer *errors, const ps_device *device, const ps_taint *taint) {
    if (errors->device != device || errors->queued <= errors->cleared)
        return false;
    return errors->owner == ps_threads.current() ||
           (!errors->is_private && (!taint || ps_error_buffer_may_spoil(errors, taint)));
}

// Other threads may go on queueing, so this leaves out the launches that come after it began.
static ps_status examine_all(ps_device *device, const ps_taint *taint, ps_error *err) {
    uint64_t horizon = ps_latest_serial;
    for (ps_error_buffer *errors = ps_error_buffers; errors;)
        if (!errors->is_private && errors->cleared < horizon && matters(errors, device, taint)) {
            PS_TRY(examine(errors, err));
            errors = ps_error_buffers;
        } else {
            errors = errors->next;
        }
    return PS_OK;
}

static ps_status read_ahead(ps_device *device, const ps_taint *taint, const ps_buffer *skipped,
                            ps_error *err) {
    // With an idle queue, the host reads such a device's memory itself.
    if (!ps_error_buffers || !device->connection ||
        (device->runs_directly && !device->connection->queue.is_shared))
        return PS_OK;
    uint64_t horizon = ps_latest_serial;
    for (ps_error_buffer *errors = ps_error_buffers; errors;) {
        if (errors->record == skipped || errors->early_serial >= errors->queued ||
            errors->early_serial >= horizon || !matters(errors, device, taint)) {
            errors = errors->next;
            continue;
        }
        errors->references++;
        ps_status status = ps_error_buffer_read_ahead(errors, err);
        ps_error_buffer_release(errors);
        PS_TRY(status);
        errors = ps_error_buffers;
    }
    return PS_OK;
}

ps_status ps_faults_read_ahead(ps_device *device, const ps_buffer *buffer, ps_error *err) {
    return read_ahead(device, buffer ? &buffer->taint : &clean, buffer, err);
}

ps_status ps_faults_read(ps_buffer *buffer, int64_t offset, void *to, int64_t nbytes,
                         ps_error *err) {
    PS_TRY(ps_buffer_check(buffer, err));
    PS_TRY(ps_faults_read_ahead(buffer->device, buffer, err));
    return ps_buffer_read(buffer, offset, to, nbytes, err);
}

static ps_status take_error_buffer(const ps_launch *launch, ps_error_buffer **errors,
                                   ps_error *err) {
    ps_device *device = launch->device;
    ps_thread owner = launch->owner ? launch->owner : ps_threads.current();
    bool is_private = launch->own_errors;
    *errors = ps_error_buffer_take(device, owner, is_private);
    if (!*errors && ps_error_buffers_are_crowded()) {
        PS_TRY(examine_all(device, NULL, err));
        *errors = ps_error_buffer_take(device, owner, is_private);
    }
    return *errors ? PS_OK : ps_error_buffer_create(device, owner, is_private, errors, err);
}

// Nothing visits buffers when a record is found clean, so their bits are dropped here.
static uint64_t unread_error_buffers(const ps_taint *taint) {
    uint64_t bits = 0;
    for (const ps_error_buffer *errors = ps_error_buffers; errors && taint->error_buffers;
         errors = errors->next)
        if (ps_error_buffer_may_spoil(errors, taint))
            bits |= errors->bit;
    return bits;
}

// For a write to `to` of data that comes from `from`.
static void add_taint(ps_taint *to, const ps_taint *from) {
    uint64_t error_buffers = unread_error_buffers(from);
    if (error_buffers) {
        uint64_t kept = unread_error_buffers(to);
        to->error_buffers = kept | error_buffers;
        to->launches = (kept ? to->launches : 0) | from->launches;
        to->latest = from->latest > to->latest ? from->latest : to->latest;
    }
    if (ps_taint_is_spoilt(from)) {
        ps_taint_spoil(to, from->fault);
        to->is_mixed |= from->is_mixed;
    }
}

void ps_faults_pass_on(ps_buffer *to, const ps_buffer *from) {
    add_taint(&to->taint, &from->taint);
}

ps_status ps_faults_copy(ps_buffer *to, int64_t to_offset, ps_buffer *from, int64_t from_offset,
                         int64_t nbytes, ps_error *err) {
    add_taint(&to->taint, &from->taint);
    return ps_buffer_copy(to, to_offset, from, from_offset, nbytes, err);
}

// Adds the taints of the launch's arguments to `own`, and gives that to those that it writes.
static void spread(const ps_launch *launch, const ps_kernel_signature *signature, ps_taint own) {
    for (int i = 0; i < signature->param_count; i++) {
        const ps_buffer *buffer = launch->arguments[i].buffer;
        if (buffer && !ps_taint_is_blank(&buffer->taint))
            add_taint(&own, &buffer->taint);
    }
    if (ps_taint_is_blank(&own))
        return;
    for (int i = 0; i < signature->param_count; i++)
        if (launch->arguments[i].buffer && ps_role_writes(signature->params[i].role))
            ps_taint_assign(&launch->arguments[i].buffer->taint, &own);
    ps_fault_release(own.fault);
}

static ps_launched_kernel describe_launch(const ps_launch *launch, const ir_kernel *kernel) {
    ps_launched_kernel launched = {.module = launch->kernel->module,
                                   .kernel = kernel,
                                   .rank =
                                       ir_tracks_flat_position(kernel) ? launch->domain.rank : 0};
    for (int axis = 0; axis < launched.rank; axis++)
        launched.shape[axis] = launch->domain.shape[axis];
    return launched;
}

ps_status ps_faults_before_launch(const ps_launch *launch, const struct ir_kernel *kernel,
                                  bool can_fault, ps_fault_permit *permit, ps_error *err) {
    ps_taint own = clean;
    *permit = (ps_fault_permit){0};
    if (can_fault) {
        permit->errors = launch->own_errors ? *launch->own_errors : NULL;
        if (!permit->errors)
            PS_TRY(take_error_buffer(launch, &permit->errors, err));
        permit->record = permit->errors->record;
        PS_TRY(ps_error_buffer_add(permit->errors, describe_launch(launch, kernel),
                                   &permit->launch_id, err));
        own = (ps_taint){.error_buffers = permit->errors->bit,
                         .latest = permit->errors->latest,
                         .launches = ps_launch_bit(permit->errors->latest)};
    }
    spread(launch, &kernel->signature, own);
    return PS_OK;
}

void ps_faults_after_launch(const ps_launch *launch, const ps_fault_permit *permit) {
    if (!permit->errors)
        return;
    permit->errors->queued = permit->errors->latest;
    if (launch->own_errors)
        *launch->own_errors = permit->errors;
    else
        ps_error_buffer_give_back(permit->errors);
}

void ps_faults_end(ps_error_buffer *errors) {
    ps_error_buffer_give_back(errors);
}

void ps_faults_drop(ps_error_buffer *errors) {
    ps_error_buffer_unlist(errors);
    ps_error_buffer_release(errors);
}

static ps_status raise_fault(ps_fault *fault, ps_error *err) {
    fault->was_raised = true;
    *err = fault->error;
    return fault->status;
}

ps_status ps_faults_settle(ps_error_buffer **errors, ps_error *err) {
    ps_fault *fault = NULL;
    PS_TRY(ps_error_buffer_read(*errors, &fault, err));
    if (!fault && !(*errors)->is_listed)
        return ps_error_shut_down(err);
    ps_error_buffer_give_back(*errors);
    *errors = NULL;
    ps_status status = fault ? raise_fault(fault, err) : PS_OK;
    ps_fault_release(fault);
    return status;
}

// Raises the owner's first fault, which stands for its later ones.
static ps_status raise_owed(const ps_device *device, ps_thread owner, bool settles, ps_error *err) {
    ps_status status = PS_OK;
    for (ps_fault **link = &unsettled; *link;) {
        ps_fault *fault = *link;
        if (fault->device != device || fault->owner != owner) {
            link = &fault->next;
            continue;
        }
        if (status == PS_OK)
            status = raise_fault(fault, err);
        fault->is_settled = settles;
        fault->was_overheard = !settles;
        fault->told_task = ps_threads.current_task();
        forget(link);
    }
    return status;
}

static ps_status raise_own(const ps_device *device, bool settles, ps_error *err) {
    return unsettled ? raise_owed(device, ps_threads.current(), settles, err) : PS_OK;
}

// `status` is that of the read so far, which raises only one fault.
static ps_status raise_spoilage(ps_buffer *buffer, ps_status status, ps_error *err) {
    if (!buffer)
        return status;
    // A shutdown during the read has taken the records with it.
    if (status == PS_OK && buffer->taint.error_buffers && !ps_buffer_is_live(buffer))
        return ps_error_shut_down(err);
    if (!ps_taint_is_spoilt(&buffer->taint))
        return status;
    ps_fault *fault = buffer->taint.fault;
    bool is_known = fault->was_overheard && fault->owner == ps_threads.current() &&
                    fault->told_task == ps_threads.current_task() && !buffer->taint.is_mixed;
    if (status == PS_OK && !is_known)
        status = raise_fault(fault, err);
    fault->is_settled |= fault->was_overheard;
    ps_taint_forgive(&buffer->taint);
    return status;
}

ps_status ps_faults_collect(ps_device *device, ps_buffer *buffer, ps_error *err) {
    PS_TRY(examine_all(device, buffer ? &buffer->taint : &clean, err));
    PS_TRY(raise_own(device, buffer && ps_taint_is_spoilt(&buffer->taint), err));
    return raise_spoilage(buffer, PS_OK, err);
}

ps_status ps_faults_collect_at_exit(ps_device *device, ps_error *err) {
    const int64_t began = ps_now_ns();
    for (const ps_error_buffer *errors = ps_error_buffers; errors; errors = errors->next)
        if (!errors->is_private && matters(errors, device, &clean) &&
            !ps_finishes_in_time(device->connection, began))
            return ps_error_set(err, PS_DEVICE_ERROR,
                                "%s had not finished at exit, so its latest launches were not "
                                "checked for errors; to wait for them, call its sync()",
                                device->name);
    return ps_faults_collect(device, NULL, err);
}

ps_status ps_faults_collect_for(const ps_launch *launch, ps_error *err) {
    int count = launch->kernel->signature->param_count;
    ps_buffer *spoilt = NULL;
    for (int i = 0; i < count; i++) {
        ps_buffer *buffer = launch->arguments[i].buffer;
        if (buffer)
            PS_TRY(examine_all(launch->device, &buffer->taint, err));
        spoilt = buffer && ps_taint_is_spoilt(&buffer->taint) ? buffer : spoilt;
    }
    ps_status status = ps_faults_collect(launch->device, spoilt, err);
    for (int i = 0; i < count; i++)
        status = raise_spoilage(launch->arguments[i].buffer, status, err);
    return status;
}

// A read costs as much as a small launch, so a run of those shares one.
ps_status ps_faults_poll(ps_device *device, ps_error *err) {
    enum { INTERVAL_NS = 200000 };
    static int64_t polled_ns;
    if (ps_is_captured(device->connection) || !ps_error_buffers ||
        ps_now_ns() - polled_ns < INTERVAL_NS)
        return PS_OK;
    polled_ns = ps_now_ns();
    for (ps_error_buffer *errors = ps_error_buffers; errors; errors = errors->next) {
        if (errors->is_private || !matters(errors, device, &clean))
            continue;
        if (ps_error_buffer_shows_fault(errors))
            return ps_faults_collect(device, NULL, err);
        if (errors->early || errors->queued <= errors->cleared)
            continue;
        errors->references++;
        ps_status status = ps_error_buffer_read_ahead(errors, err);
        ps_error_buffer_release(errors);
        return status;
    }
    return PS_OK;
}

ps_status ps_faults_sync(ps_device *device, ps_error *err) {
    for (ps_error_buffer *errors = ps_error_buffers; errors; errors = errors->next)
        if (errors->is_captured && errors->device == device)
            errors->cleared = errors->early_serial = errors->base;
    // The wait for a record is then the wait for the device too.
    if (!device->runs_directly) {
        PS_TRY(read_ahead(device, NULL, NULL, err));
        PS_TRY(examine_all(device, NULL, err));
    }
    PS_TRY(ps_device_wait(device, err));
    PS_TRY(examine_all(device, NULL, err));
    PS_TRY(raise_own(device, true, err));
    for (const ps_fault *fault = unsettled; fault; fault = fault->next)
        if (fault->device == device && !fault->was_raised && ps_threads.has_ended(fault->owner))
            return raise_owed(device, fault->owner, true, err);
    ps_status status = PS_OK;
    for (ps_buffer *buffer = device->connection ? device->connection->pool.shared.oldest : NULL;
         buffer; buffer = buffer->links[PS_BY_SHARING].newer)
        status = raise_spoilage(buffer, status, err);
    return status;
}

void ps_faults_discard(void) {
    while (ps_error_buffers)
        ps_error_buffer_unlist(ps_error_buffers);
    while (unsettled)
        forget(&unsettled);
}
