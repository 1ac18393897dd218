// Chooses between the driver's copies and fills, and kernels that do the same.
#include "runtime/graph/copy.h"

#include <stdio.h>
#include <string.h>

#include "base/threads/wait.h"
#include "runtime/device/profile.h"
#include "runtime/graph/graph.h"
#include "runtime/launch/faults/faults.h"

// Rounding to odd first keeps the second rounding, to half, from being a double one.
static const char double_to_half[] =
    "kernel void copy(double from<>, out half to<>) {"
    "    float near = from;"
    "    int is_inexact = near != from && from == from;"
    "    to = as_float((as_int(near) - (abs(near) > abs(from))) | is_inexact);"
    "}";

static ps_scalar bits_type(ps_scalar scalar) {
    static const ps_scalar by_bytes[] = {[1] = PS_U8, [2] = PS_U16, [4] = PS_U32, [8] = PS_U64};
    return by_bytes[ps_scalar_bytes(scalar)];
}

static int64_t bytes_of(const ps_plane *plane) {
    return ps_plane_size(plane) * ps_scalar_bytes(plane->scalar);
}

// A profile shows these apart from the user's kernels.
static ps_status run_as(ps_activity_kind kind, const ps_launch *launch, ps_error *err) {
    ps_activity *activity =
        ps_activity_begin(kind, launch->device, bytes_of(launch->arguments[1].planes));
    return ps_activity_end(activity, ps_launch_run(launch, err));
}

static bool is_block_copy(const ps_plane *to, const ps_plane *from) {
    return to->scalar == from->scalar && ps_plane_is_contiguous(to) && ps_plane_is_contiguous(from);
}

static ps_status copy_alone(const ps_launch *launch, ps_error *err) {
    const ps_argument *from = &launch->arguments[0], *to = &launch->arguments[1];
    if (!is_block_copy(to->planes, from->planes))
        return run_as(PS_ACTIVITY_COPY, launch, err);
    return ps_faults_copy(to->buffer, to->planes->offset, from->buffer, from->planes->offset,
                          bytes_of(to->planes), err);
}

static ps_status fill_block(ps_buffer *buffer, const ps_plane *to, const void *scalar,
                            ps_error *err) {
    // Drivers fill whole words faster.
    char pattern[8];
    int64_t nbytes = bytes_of(to);
    int scalar_bytes = ps_scalar_bytes(to->scalar);
    int pattern_bytes = scalar_bytes < 4 && (to->offset | nbytes) % 4 == 0 ? 4 : scalar_bytes;
    for (int i = 0; i < pattern_bytes; i += scalar_bytes)
        memcpy(pattern + i, scalar, (size_t)scalar_bytes);
    return ps_buffer_fill(buffer, to->offset, nbytes, pattern, pattern_bytes, err);
}

static ps_status fill_alone(const ps_launch *launch, ps_error *err) {
    const ps_argument *to = &launch->arguments[1];
    return ps_plane_is_contiguous(to->planes)
               ? fill_block(to->buffer, to->planes, launch->arguments[0].constant, err)
               : run_as(PS_ACTIVITY_FILL, launch, err);
}

// Whether to use a kernel even where the driver could do the work, so that it can be merged.
static bool may_merge(const ps_plane *to) {
    return ps_graph_is_recording() && ps_plane_size(to) > 1 && to->rank <= PS_MAX_RANK;
}

// `planes` are those of the launch's arguments that have a value; it ends with the output's.
static ps_status run_over(ps_launch *launch, ps_value *const *values, ps_plane *planes, int count,
                          ps_error *err) {
    const ps_plane *to = &planes[count - 1];
    if (to->rank <= PS_MAX_RANK) {
        ps_domain_cover(&launch->domain, (ps_shape){to->rank, to->shape});
        ps_submission how = {.values = values, .shortcut = count == 2 ? copy_alone : fill_alone};
        return ps_graph_submit(launch, &how, err);
    }
    // The fields of a struct can have more axes than a domain. Their last ones are taken in turn.
    int axis = to->rank - 1;
    ps_plane whole[2] = {planes[0], *to};
    for (int64_t index = 0; index < whole[1].shape[axis]; index++) {
        for (int i = 0; i < count; i++) {
            planes[i] = whole[i];
            planes[i].rank--;
            planes[i].offset += index * whole[i].strides[axis] * ps_scalar_bytes(whole[i].scalar);
        }
        PS_TRY(ps_check_interrupt(err));
        PS_TRY(run_over(launch, values, planes, count, err));
    }
    return PS_OK;
}

static ps_status copy_block(ps_value *to_value, const ps_plane *to, ps_value *from_value,
                            const ps_plane *from, ps_error *err) {
    ps_buffer *to_buffer = NULL, *from_buffer = NULL;
    PS_TRY(ps_value_buffer(to_value, &to_buffer, err));
    PS_TRY(ps_value_buffer(from_value, &from_buffer, err));
    return ps_faults_copy(to_buffer, to->offset, from_buffer, from->offset, bytes_of(to), err);
}

ps_status ps_plane_copy(ps_value *to_value, const ps_plane *to, ps_value *from_value,
                        const ps_plane *from, ps_error *err) {
    static ps_module *modules[PS_SCALAR_COUNT][PS_SCALAR_COUNT];
    if (!ps_plane_size(to) || (is_block_copy(to, from) && !may_merge(to)))
        return copy_block(to_value, to, from_value, from, err);
    ps_scalar from_type = from->scalar, to_type = to->scalar;
    if (from_type == to_type)
        from_type = to_type = bits_type(to_type);
    char text[96];
    (void)snprintf(text, sizeof text, "kernel void copy(%s from<>, out %s to<>) { to = from; }",
                   ps_scalar_name(from_type), ps_scalar_name(to_type));
    ps_plane planes[] = {*from, *to};
    ps_argument arguments[] = {{.planes = &planes[0]}, {.planes = &planes[1]}};
    ps_launch launch = {.device = ps_value_device(to_value), .arguments = arguments};
    PS_TRY(ps_builtin_kernel(&modules[from_type][to_type],
                             from_type == PS_F64 && to_type == PS_F16 ? double_to_half : text,
                             &launch.kernel, err));
    return run_over(&launch, (ps_value *[]){from_value, to_value}, planes, 2, err);
}

ps_status ps_plane_fill(ps_value *to_value, const ps_plane *to, const void *scalar, ps_error *err) {
    static ps_module *modules[PS_SCALAR_COUNT];
    if (ps_plane_is_contiguous(to) && !may_merge(to)) {
        ps_buffer *buffer = NULL;
        PS_TRY(ps_value_buffer(to_value, &buffer, err));
        return fill_block(buffer, to, scalar, err);
    }
    ps_scalar type = bits_type(to->scalar);
    char text[96];
    (void)snprintf(text, sizeof text, "kernel void fill(%s value, out %s to<>) { to = value; }",
                   ps_scalar_name(type), ps_scalar_name(type));
    ps_plane plane = *to;
    ps_argument arguments[] = {{.constant = scalar}, {.planes = &plane}};
    ps_launch launch = {.device = ps_value_device(to_value), .arguments = arguments};
    PS_TRY(ps_builtin_kernel(&modules[type], text, &launch.kernel, err));
    return run_over(&launch, (ps_value *[]){NULL, to_value}, &plane, 1, err);
}
