// The bytes that a launch moves, for profiles.
#include "runtime/launch/traffic.h"

// The distinct bytes of one field that a launch can reach. Of `<>` axes, only the domain's count.
static int64_t reach_of(const ps_launch *launch, const ps_field *field, const ps_plane *plane) {
    ps_role role = launch->kernel->signature->params[field->param].role;
    bool follows_domain = role == PS_ROLE_INPUT || role == PS_ROLE_OUTPUT;
    int leading = follows_domain ? plane->rank - field->rank : 0;
    int64_t nbytes = ps_scalar_bytes(plane->scalar);
    for (int axis = 0; axis < plane->rank; axis++) {
        int64_t extent = plane->strides[axis] || !plane->shape[axis] ? plane->shape[axis] : 1;
        int domain_axis = launch->domain.rank - leading + axis;
        if (axis < leading && domain_axis >= 0 && launch->domain.count[domain_axis] < extent)
            extent = launch->domain.count[domain_axis];
        nbytes *= extent;
    }
    return nbytes;
}

static int64_t traffic_of(const ps_launch *launch) {
    const ps_kernel_signature *signature = launch->kernel->signature;
    int64_t nbytes = 0;
    for (int i = 0; i < signature->field_count; i++) {
        const ps_field *field = &signature->fields[i];
        const ps_param *param = &signature->params[field->param];
        const ps_argument *argument = &launch->arguments[field->param];
        if (!argument->buffer || !argument->planes)
            continue;
        bool is_read = field->is_read && !argument->is_fresh;
        bool is_written = field->is_written || argument->is_fresh || param->role == PS_ROLE_VOUT;
        nbytes += (is_read + is_written) *
                  reach_of(launch, field, &argument->planes[i - param->first_field]);
    }
    return nbytes;
}

ps_activity *ps_launch_activity_begin(const ps_launch *launch) {
    return ps_activity_begin_launch(launch->device, launch->kernel->signature->name);
}

ps_status ps_launch_activity_end(ps_activity *activity, const ps_launch *launch, ps_status status) {
    if (activity && status == PS_OK) // Only now are its vouts' lengths known.
        activity->nbytes = traffic_of(launch);
    return ps_activity_end(activity, status);
}
