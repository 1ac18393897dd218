#include "runtime/replay.h"

#include <string.h>

#include "runtime/connection.h"
#include "runtime/launch_state.h"
#include "runtime/profile.h"

void ps_replay_note(ps_replay *replay, const ps_built_variant *built, const ps_dispatch *dispatch) {
    replay->dispatch_count++;
    replay->built = dispatch->value_bytes <= PS_REPLAY_VALUE_BYTES ? built : NULL;
    if (!replay->built)
        return;
    memcpy(&replay->target, (const char *)built->key + offsetof(ps_key, target),
           sizeof replay->target);
    replay->dispatch = *dispatch;
    memcpy(replay->value, dispatch->value, dispatch->value_bytes);
}

static bool has_program(const ps_built_variant *built) {
    return built->program && ps_program_is_live(built->program);
}

bool ps_replay_is_ready(const ps_replay *replay, const ps_device *device) {
    return replay->dispatch_count == 1 && replay->built && replay->built->device == device &&
           has_program(replay->built) && !ps_is_profiling() &&
           memcmp(&replay->target, &device->target, sizeof replay->target) == 0;
}

ps_status ps_replay_run(const ps_launch *launch, ps_error *err) {
    ps_replay *replay = launch->replay;
    if (!has_program(replay->built))
        return ps_error_shut_down(err);
    const ps_variant *variant = &replay->built->variant;
    ps_buffer *buffers[PS_REPLAY_PARAMETERS];
    for (int i = 0; i < variant->buffer_count; i++)
        buffers[i] = launch->arguments[variant->buffer_params[i]].buffer;
    for (int i = 0; i < variant->slot_count; i++)
        if (variant->slots[i].kind == PS_SLOT_VALUE)
            ps_fill_value_slot(launch, &variant->slots[i], replay->value);
    ps_dispatch dispatch = replay->dispatch;
    dispatch.buffers = buffers;
    dispatch.value = replay->value;
    ps_program *program = ps_program_retain(replay->built->program);
    ps_status status = ps_program_enqueue(program, &dispatch, err);
    ps_program_release(program);
    if (status == PS_MEMORY_ERROR)
        ps_error_prefix(err, status, "%s: ", launch->kernel->signature->name);
    return status;
}
