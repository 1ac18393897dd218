#include "runtime/copy.h"

#include <stdio.h>
#include <string.h>

#include "runtime/domain.h"
#include "runtime/profile.h"
#include "runtime/wait.h"

// Rounding to odd first keeps the second rounding, to half, from being a double one.
static const char double_to_half[] =
    "kernel void copy(double from<>, out half to<>) {"
    "    float near = from;"
    "    int is_inexact = near != from && from == from;"
    "    to = as_float((as_int(near) - (abs(near) > abs(from))) | is_inexact);"
    "}";

// Translated at first use, and kept for the life of the process.
static ps_status find_kernel(ps_module **module, const char *text, ps_kernel **kernel,
                             ps_error *err) {
    if (!*module) {
        ps_source source = {.filename = "<pystream>", .bytes = text, .size = strlen(text)};
        ps_translation *translation = ps_translate(&source, (ps_options){.optimize = true});
        if (!translation)
            return ps_error_set(err, PS_MEMORY_ERROR, "the host is out of memory");
        PS_TRY(ps_module_create(translation, module, err));
    }
    *kernel = (*module)->kernels;
    return PS_OK;
}

static ps_scalar bits_type(ps_scalar scalar) {
    static const ps_scalar by_bytes[] = {[1] = PS_U8, [2] = PS_U16, [4] = PS_U32, [8] = PS_U64};
    return by_bytes[ps_scalar_bytes(scalar)];
}

// `planes` are those of the launch's arguments that have a buffer; it ends with the output's.
static ps_status run_over(ps_launch *launch, ps_plane *planes, int count, ps_error *err) {
    const ps_plane *to = &planes[count - 1];
    if (to->rank <= PS_MAX_RANK) {
        ps_domain_cover(&launch->domain, (ps_shape){to->rank, to->shape});
        return ps_launch_run(launch, err);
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
        PS_TRY(run_over(launch, planes, count, err));
    }
    return PS_OK;
}

// A profile shows these apart from the user's kernels.
static ps_status run_as(ps_activity_kind kind, ps_launch *launch, ps_plane *planes, int count,
                        ps_error *err) {
    const ps_plane *to = &planes[count - 1];
    ps_activity *activity =
        ps_activity_begin(kind, launch->device, ps_plane_size(to) * ps_scalar_bytes(to->scalar));
    return ps_activity_end(activity, run_over(launch, planes, count, err));
}

ps_status ps_plane_copy(ps_buffer *to_buffer, const ps_plane *to, ps_buffer *from_buffer,
                        const ps_plane *from, ps_error *err) {
    static ps_module *modules[PS_SCALAR_COUNT][PS_SCALAR_COUNT];
    ps_scalar from_type = from->scalar, to_type = to->scalar;
    if (from_type == to_type)
        from_type = to_type = bits_type(to_type);
    char text[96];
    (void)snprintf(text, sizeof text, "kernel void copy(%s from<>, out %s to<>) { to = from; }",
                   ps_scalar_name(from_type), ps_scalar_name(to_type));
    ps_plane planes[] = {*from, *to};
    ps_argument arguments[] = {{.buffer = from_buffer, .planes = &planes[0]},
                               {.buffer = to_buffer, .planes = &planes[1]}};
    ps_launch launch = {.device = ps_buffer_device(to_buffer), .arguments = arguments};
    PS_TRY(find_kernel(&modules[from_type][to_type],
                       from_type == PS_F64 && to_type == PS_F16 ? double_to_half : text,
                       &launch.kernel, err));
    return run_as(PS_ACTIVITY_COPY, &launch, planes, 2, err);
}

ps_status ps_plane_fill(ps_buffer *buffer, const ps_plane *to, const void *value, ps_error *err) {
    static ps_module *modules[PS_SCALAR_COUNT];
    ps_scalar type = bits_type(to->scalar);
    char text[96];
    (void)snprintf(text, sizeof text, "kernel void fill(%s value, out %s to<>) { to = value; }",
                   ps_scalar_name(type), ps_scalar_name(type));
    ps_plane plane = *to;
    ps_argument arguments[] = {{.value = value}, {.buffer = buffer, .planes = &plane}};
    ps_launch launch = {.device = ps_buffer_device(buffer), .arguments = arguments};
    PS_TRY(find_kernel(&modules[type], text, &launch.kernel, err));
    return run_as(PS_ACTIVITY_FILL, &launch, &plane, 1, err);
}

ps_status ps_plane_accumulate(ps_buffer *buffer, const ps_plane *plane, ps_error *err) {
    static ps_module *module;
    ps_argument in_place = {.buffer = buffer, .planes = plane, .is_aliased = true};
    ps_argument arguments[] = {in_place, in_place};
    ps_launch launch = {.device = ps_buffer_device(buffer), .arguments = arguments};
    ps_domain_cover(&launch.domain, (ps_shape){1, plane->shape});
    PS_TRY(find_kernel(&module,
                       "reduce void sum(long term<>, reduce long total<>) { total += term; }",
                       &launch.kernel, err));
    return ps_launch_scan(&launch, -1, err);
}
