#include "python/call/steps.h"

#include "runtime/graph/fusion.h"

static bool is_constant(const ps_call *call, int index) {
    return ps_call_param(call, index)->role == PS_ROLE_CONSTANT;
}

static ps_py_stream *stream_of(const ps_call *call, int index) {
    return (ps_py_stream *)call->operands[index].given;
}

// A map with no option, which is given values for its constants and streams for all else.
static bool is_of_the_kind(const ps_call *call) {
    if (call->mode != PS_CALL_RUN || call->signature->form != PS_FORM_MAP ||
        call->plan->vout_count > 0 || call->signature->param_count > PS_PRECEDENT_PARAMETERS)
        return false;
    for (int option = 0; option < PS_OPTION_COUNT; option++)
        if (call->options[option])
            return false;
    for (int index = 0; index < call->signature->param_count; index++) {
        PyObject *given = call->operands[index].given;
        if (!given || ps_py_is_stream(given) == is_constant(call, index))
            return false;
    }
    return call->plan->result_count > 0;
}

static int find_first_sharer(ps_buffer *const *buffers, int index) {
    int first = 0;
    while (buffers[first] != buffers[index])
        first++;
    return first;
}

static bool has_form(const ps_py_stream *stream, const ps_stream_form *form) {
    const ps_plane *plane = stream->planes;
    if (stream->dtype->type_num != form->type_number || plane->rank != form->rank ||
        plane->offset != form->offset)
        return false;
    for (int axis = 0; axis < plane->rank; axis++)
        if (plane->shape[axis] != form->shape[axis] || plane->strides[axis] != form->strides[axis])
            return false;
    return true;
}

static bool has_forms(const ps_call *call) {
    for (int index = 0; index < call->signature->param_count; index++)
        if (!is_constant(call, index) &&
            (stream_of(call, index)->device != call->precedent.device ||
             !has_form(stream_of(call, index), &call->precedent.forms[index])))
            return false;
    return true;
}

// Borrowed host memory is left out, since its alignment is part of a plan.
static bool take_buffers(ps_call *call) {
    ps_buffer *buffers[PS_PRECEDENT_PARAMETERS];
    int count = call->signature->param_count;
    for (int index = 0; index < count; index++) {
        buffers[index] =
            is_constant(call, index) ? NULL : ps_py_stream_peek(stream_of(call, index));
        if (!is_constant(call, index) &&
            (!buffers[index] || ps_buffer_host_address(buffers[index]) ||
             find_first_sharer(buffers, index) != call->precedent.forms[index].first_sharer))
            return false;
    }
    for (int index = 0; index < count; index++)
        if (buffers[index])
            call->arguments[index] =
                (ps_argument){.buffer = ps_buffer_retain(buffers[index]),
                              .planes = stream_of(call, index)->planes,
                              .is_aliased = call->precedent.forms[index].is_aliased};
    return true;
}

int ps_call_follow_precedent(ps_call *call) {
    ps_precedent *precedent = &call->precedent;
    ps_device *device = precedent->device;
    if (!device || !is_of_the_kind(call) || !has_forms(call))
        return 0;
    // This can run Python code, so whatever that could change is looked at afterwards.
    for (int index = 0; index < call->signature->param_count; index++)
        if (is_constant(call, index) &&
            ps_call_bind_value(call, index, call->operands[index].given) < 0)
            return -1;
    bool is_held = ps_fusion_is_recording();
    if (!(is_held || ps_replay_is_ready(&precedent->replay, device)) || !take_buffers(call))
        return 0;
    call->launch.device = device;
    call->has_streams = precedent->is_followed = true;
    precedent->is_replayed = !is_held;
    if (is_held)
        ps_domain_cover(&call->launch.domain, (ps_shape){precedent->rank, precedent->shape});
    else
        call->launch.replay = &precedent->replay;
    return 1;
}

// False for a stream that a form cannot describe, or that was copied because of an overlap.
static bool note_form(ps_call *call, ps_buffer *const *buffers, int index) {
    const ps_py_stream *stream = stream_of(call, index);
    const ps_plane *plane = stream->planes;
    if (call->operands[index].stream != stream || stream->dtype->type_num == NPY_VOID ||
        plane->rank > PS_PRECEDENT_RANK || ps_buffer_host_address(buffers[index]))
        return false;
    ps_stream_form *form = &call->precedent.forms[index];
    form->type_number = stream->dtype->type_num;
    form->rank = plane->rank;
    form->first_sharer = find_first_sharer(buffers, index);
    form->is_aliased = call->arguments[index].is_aliased;
    form->offset = plane->offset;
    memcpy(form->shape, plane->shape, sizeof form->shape);
    memcpy(form->strides, plane->strides, sizeof form->strides);
    return true;
}

void ps_call_set_precedent(ps_call *call) {
    if (!is_of_the_kind(call))
        return;
    ps_precedent *precedent = &call->precedent;
    precedent->device = NULL;
    precedent->replay.built = NULL;
    precedent->held_layout = 0;
    ps_buffer *buffers[PS_PRECEDENT_PARAMETERS];
    for (int index = 0; index < call->signature->param_count; index++) {
        buffers[index] = call->arguments[index].buffer;
        if (!is_constant(call, index) && !note_form(call, buffers, index))
            return;
    }
    precedent->device = call->launch.device;
    precedent->rank = call->launch.domain.rank;
    memcpy(precedent->shape, call->launch.domain.shape, sizeof precedent->shape);
    call->launch.replay = ps_fusion_is_recording() ? NULL : &precedent->replay;
}
