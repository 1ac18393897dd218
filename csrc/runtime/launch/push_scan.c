// Runs a kernel with vouts as a scan. The totals give the lengths, and the finish pushes.
//
// A scan in one pass can do both at once, if it has somewhere to push. So it guesses the lengths
// from the variant's previous launch. Where the guess was too short, the finish runs again.
#include <stdlib.h>
#include <string.h>

#include "runtime/launch/faults/faults.h"
#include "runtime/launch/push.h"

enum {
    SPARE_SHARE = 64, // A guess is longer by this fraction,
    SPARE_VALUES = 1024,
    WASTE_SHARE = 8 // and a result takes its memory over if that wastes less than this one.
};

typedef struct {
    int param;
    int64_t length, room;
    ps_buffer *guess; // Has `room` values.
} vout;

typedef struct {
    ps_push_run *push;
    ps_run run;
    vout *vouts;
    char *totals; // As the kernel's accumulators hold them.
    int count;
} pusher;

// Such a finish does nothing but push, so it may run twice.
static bool can_repeat(const pusher *self) {
    const ps_kernel_signature *signature = &self->push->body->signature;
    for (int i = 0; i < self->push->original->field_count; i++)
        if (signature->fields[i].is_written &&
            self->push->original->params[signature->fields[i].param].role != PS_ROLE_VOUT)
            return false;
    return true;
}

static int64_t guess_room(const pusher *self, int index) {
    double instances = (double)self->push->instances;
    double room = self->run.built->push_rates[index] * instances * (1 + 1.0 / SPARE_SHARE);
    int64_t bound = self->push->original->params[self->vouts[index].param].push_bound;
    double most = bound ? (double)bound * instances : PS_NARROW_LIMIT;
    return (int64_t)(room + SPARE_VALUES < most ? room + SPARE_VALUES : most);
}

// A result that is copied from its guess needs as much again, and must not fail for want of it.
static bool should_guess(pusher *self) {
    if (!self->run.variant->strategy.is_one_pass || !self->run.built->has_pushed ||
        self->count > PS_MAX_GUESSED_VOUTS || !can_repeat(self))
        return false;
    const ps_device *device = self->push->launch.device;
    int64_t nbytes = 0;
    for (int i = 0; i < self->count; i++)
        nbytes += ps_lay_out_pushes(self->push, self->vouts[i].param, guess_room(self, i));
    return nbytes <=
           (ps_least(device->memory_limit, device->total_memory) - device->memory.live) / 4;
}

// Even the totals need a buffer for each argument.
static ps_status give_rooms(pusher *self, bool guesses, ps_error *err) {
    for (int i = 0; i < self->count; i++) {
        vout *out = &self->vouts[i];
        out->room = guesses ? guess_room(self, i) : 0;
        ps_buffer_release(out->guess);
        PS_TRY(ps_buffer_create(self->push->launch.device,
                                ps_lay_out_pushes(self->push, out->param, out->room), &out->guess,
                                err));
        self->push->arguments[out->param].buffer = out->guess;
    }
    return PS_OK;
}

static ps_status read_lengths(pusher *self, ps_error *err) {
    int64_t bytes = ps_scalar_bytes(self->push->body->accumulators->type);
    PS_TRY(ps_faults_read(self->run.partials, self->run.total_offset, self->totals,
                          self->count * bytes, err));
    for (int i = 0; i < self->count; i++) {
        int32_t narrow = 0;
        memcpy(&narrow, self->totals + i * bytes, sizeof narrow);
        self->vouts[i].length = narrow;
        if (bytes == sizeof(int64_t))
            memcpy(&self->vouts[i].length, self->totals + i * bytes, sizeof(int64_t));
        if (i < PS_MAX_GUESSED_VOUTS)
            self->run.built->push_rates[i] =
                (double)self->vouts[i].length / (double)self->push->instances;
    }
    self->run.built->has_pushed = true;
    return PS_OK;
}

static ps_status keep_guess(pusher *self, const vout *out, ps_error *err) {
    const ps_param *param = &self->push->derived->params[out->param];
    const ps_argument *result = &self->push->arguments[out->param];
    bool are_live = ps_buffer_is_live(out->guess) && ps_buffer_is_live(result->buffer);
    if (are_live && param->field_count == 1 && !ps_buffer_host_address(result->buffer) &&
        result->planes->offset == 0 && out->room - out->length <= out->length / WASTE_SHARE) {
        ps_buffer_exchange(result->buffer, out->guess);
        return PS_OK;
    }
    for (int i = 0; out->length && i < param->field_count; i++) {
        const ps_plane *from = &self->push->planes[param->first_field + i],
                       *to = &result->planes[i];
        PS_TRY(ps_faults_copy(result->buffer, to->offset, out->guess, from->offset,
                              ps_plane_size(to) * ps_scalar_bytes(to->scalar), err));
    }
    return PS_OK;
}

static ps_status count_and_push(pusher *self, ps_error *err) {
    ps_push_run *push = self->push;
    // This call waits, so it reports earlier faults. Its own are left for the next wait.
    if (!push->launch.own_errors)
        PS_TRY(ps_faults_collect_for(&push->launch, err));
    bool guesses = should_guess(self);
    ps_status status = give_rooms(self, guesses, err);
    if (status == PS_MEMORY_ERROR && guesses)
        status = give_rooms(self, guesses = false, err);
    PS_TRY(status);
    self->run.stages = guesses ? PS_SCAN_WHOLE : PS_SCAN_TOTALS;
    PS_TRY(ps_run_queue(&self->run, err));
    PS_TRY(read_lengths(self, err));
    for (int i = 0; i < self->count; i++)
        guesses &= self->vouts[i].length <= self->vouts[i].room;
    for (int i = 0; i < self->count; i++) {
        vout *out = &self->vouts[i];
        if (!guesses) {
            ps_buffer_release(out->guess);
            out->guess = NULL;
        }
        PS_TRY(
            push->allocate(push->user, out->param, out->length, &push->arguments[out->param], err));
    }
    for (int i = 0; guesses && i < self->count; i++)
        PS_TRY(keep_guess(self, &self->vouts[i], err));
    self->run.stages = PS_SCAN_FINISH;
    return guesses ? PS_OK : ps_run_queue(&self->run, err);
}

ps_status ps_push_by_scan(ps_push_run *run, ps_error *err) {
    pusher self = {.push = run, .count = run->body->accumulator_count};
    self.vouts = calloc((size_t)self.count, sizeof(vout) + sizeof(int64_t));
    if (!self.vouts)
        return ps_error_no_host_memory(err);
    self.totals = (char *)(self.vouts + self.count);
    for (int i = 0, found = 0; i < run->original->param_count; i++)
        if (run->original->params[i].role == PS_ROLE_VOUT)
            self.vouts[found++].param = i;
    ps_status status = ps_run_begin(&self.run, &run->launch, run->body, PS_JOB_SCAN, err);
    if (status == PS_OK) {
        status = count_and_push(&self, err);
        ps_run_end(&self.run);
    }
    for (int i = 0; i < self.count; i++)
        ps_buffer_release(self.vouts[i].guess);
    free(self.vouts);
    return status;
}
