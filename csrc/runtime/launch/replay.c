#include "runtime/launch/replay.h"

#include <string.h>

#include "runtime/device/connection.h"
#include "runtime/device/profile.h"
#include "runtime/launch/state.h"

enum { MOST_BUFFERS = 64, EXTRA_BUFFERS = 2 };

static void move_offset(const ps_launch *launch, const ps_slot *slot, int sign, char *bytes) {
    const ps_kernel_signature *signature = launch->kernel->signature;
    int param = signature->fields[slot->index].param;
    const ps_plane *planes = launch->arguments[param].planes;
    int64_t offset;
    memcpy(&offset, bytes + slot->offset, sizeof offset);
    offset += sign * planes[slot->index - signature->params[param].first_field].offset;
    memcpy(bytes + slot->offset, &offset, sizeof offset);
}

void ps_replay_note_pass(const ps_run *run, const ps_dispatch *dispatch) {
    const ps_variant *variant = run->variant;
    ps_replay *replay = run->replay;
    if (replay->pass_count++ >= PS_REPLAY_PASSES)
        return;
    ps_replay_pass *pass = &replay->passes[replay->pass_count - 1];
    pass->dispatch = *dispatch;
    memcpy(pass->value, dispatch->value, dispatch->value_bytes);
    for (int i = 0; i < variant->slot_count; i++)
        if (variant->slots[i].kind == PS_SLOT_BYTE_OFFSET)
            move_offset(run->plan.launch, &variant->slots[i], -1, pass->value);
}

// Whether to have large bins depends on how much memory is free.
ps_replay *ps_replay_begin(const ps_run *run) {
    const ps_variant *variant = run->variant;
    ps_replay *replay = run->plan.launch->replay;
    if (variant->spills || variant->strategy.has_large_bins ||
        variant->struct_bytes > PS_REPLAY_VALUE_BYTES || variant->buffer_count > MOST_BUFFERS)
        return NULL;
    replay->built = NULL;
    replay->pass_count = 0;
    return replay;
}

void ps_replay_end(const ps_run *run) {
    ps_replay *replay = run->replay;
    replay->built = replay->pass_count <= PS_REPLAY_PASSES ? run->built : NULL;
    replay->target = run->plan.key->target;
    replay->partial_bytes = run->partials ? run->partial_bytes : -1;
}

static bool has_program(const ps_built_variant *built) {
    return built->program && ps_program_is_live(built->program);
}

bool ps_replay_is_ready(const ps_replay *replay, const ps_device *device) {
    return replay->built && replay->built->device == device && has_program(replay->built) &&
           !ps_is_profiling() &&
           memcmp(&replay->target, &device->target, sizeof replay->target) == 0;
}

static ps_status queue_pass(const ps_launch *launch, ps_program *program,
                            const ps_replay_pass *pass, ps_buffer *const *buffers, int32_t ticket,
                            ps_error *err) {
    const ps_variant *variant = &launch->replay->built->variant;
    char value[PS_REPLAY_VALUE_BYTES];
    memcpy(value, pass->value, sizeof value);
    for (const ps_slot *slot = variant->slots; slot < variant->slots + variant->slot_count;
         slot++) {
        if (slot->kind == PS_SLOT_VALUE)
            ps_fill_value_slot(launch, slot, value);
        else if (slot->kind == PS_SLOT_BYTE_OFFSET)
            move_offset(launch, slot, 1, value);
        else if (slot->kind == PS_SLOT_LAUNCH_PARAM && slot->index == PS_LAUNCH_TICKET)
            ps_fill_number_slot(slot, ticket, value);
    }
    ps_dispatch dispatch = pass->dispatch;
    dispatch.buffers = buffers;
    dispatch.value = value;
    return ps_program_enqueue(program, &dispatch, err);
}

ps_status ps_replay_run(const ps_launch *launch, ps_error *err) {
    const ps_replay *replay = launch->replay;
    if (!has_program(replay->built))
        return ps_error_shut_down(err);
    launch->device->replayed_launches++;
    const ps_variant *variant = &replay->built->variant;
    ps_program *program = ps_program_retain(replay->built->program);
    ps_buffer *buffers[MOST_BUFFERS + EXTRA_BUFFERS], *partials = NULL;
    ps_fault_permit permit;
    ps_status status =
        ps_faults_before_launch(launch, replay->built->ir, variant->can_fault, &permit, err);
    if (status == PS_OK && replay->partial_bytes >= 0)
        status = ps_buffer_create(launch->device, replay->partial_bytes, &partials, err);
    for (int i = 0; i < variant->buffer_count; i++)
        buffers[i] = launch->arguments[variant->buffer_params[i]].buffer;
    buffers[variant->buffer_count] = permit.record;
    buffers[variant->buffer_count + variant->can_fault] = partials;
    for (int i = 0; status == PS_OK && i < replay->pass_count; i++)
        status = queue_pass(launch, program, &replay->passes[i], buffers, permit.ticket, err);
    ps_faults_after_launch(launch, &permit);
    if (status == PS_MEMORY_ERROR)
        ps_explain_shortage(replay->built->ir, partials != NULL, err);
    ps_buffer_release(partials);
    ps_program_release(program);
    return status;
}
