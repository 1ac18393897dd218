// Copies each argument from its member, and lays its planes out as the merged kernel sees them.
#include "runtime/graph/merged_arguments.h"

#include <string.h>

#include "runtime/graph/state.h"

// One thread flushes at a time, and its stack may be small.
static struct {
    const ps_command *command;
    const ps_launch *launch;
    ps_argument arguments[PS_MAX_MERGED_FIELDS];
    ps_value *values[PS_MAX_MERGED_FIELDS];
    ps_plane planes[PS_MAX_MERGED_FIELDS]; // Those that differ from their members'.
} merging;

// Lays a flat member's plane over `shape`.
static void reshape(ps_plane *plane, const ps_plane *old, int element_rank, ps_shape shape) {
    int old_rank = old->rank - element_rank;
    int rank = ps_shape_size((ps_shape){old_rank, old->shape}) == 1 ? 0 : shape.rank;
    size_t axis_bytes = (size_t)element_rank * sizeof(int64_t);
    *plane = (ps_plane){.scalar = old->scalar, .rank = rank + element_rank, .offset = old->offset};
    memcpy(plane->shape, shape.extents, (size_t)rank * sizeof(int64_t));
    memcpy(plane->shape + rank, old->shape + old_rank, axis_bytes);
    ps_plane_make_contiguous(plane);
    memcpy(plane->strides + rank, old->strides + old_rank, axis_bytes);
}

static void fit_to_domain(ps_argument *argument, const ps_param *param, const ps_node *member) {
    ps_shape own = ps_domain_shape(&member->launch.domain);
    ps_shape shape = ps_domain_shape(&merging.launch->domain);
    if (merging.command->form == PS_GROUP_ROWS && ps_shape_size(own) < ps_shape_size(shape))
        shape.extents = merging.launch->fold_shape; // It has a position for each row.
    if ((param->role != PS_ROLE_INPUT && param->role != PS_ROLE_OUTPUT) ||
        ps_shapes_are_equal(own, shape))
        return;
    const ps_field *fields = &merging.launch->kernel->signature->fields[param->first_field];
    ps_plane *planes = &merging.planes[param->first_field];
    for (int i = 0; i < param->field_count; i++)
        reshape(&planes[i], &argument->planes[i], fields[i].rank, shape);
    argument->planes = planes;
}

static bool is_used(const ps_kernel_signature *signature, const ps_param *param) {
    for (int i = param->first_field; i < param->first_field + param->field_count; i++)
        if (signature->fields[i].is_read || signature->fields[i].is_written)
            return true;
    return false;
}

static void take_argument(int index, const ps_node *member, int member_index) {
    const ps_kernel_signature *signature = merging.launch->kernel->signature;
    const ps_param *param = &signature->params[index];
    ps_value *value = is_used(signature, param) ? member->how.values[member_index] : NULL;
    ps_argument *argument = &merging.arguments[index];
    *argument = member->launch.arguments[member_index];
    merging.values[index] = value;
    argument->buffer = NULL;
    argument->is_aliased = false;
    argument->is_fresh &= value && ps_role_writes(param->role);
    fit_to_domain(argument, param, member);
}

static void take_bounds(int index) {
    const ps_param *param = &merging.launch->kernel->signature->params[index];
    const int32_t *bound = merging.command->recomputation->bounds;
    ps_plane *planes = &merging.planes[param->first_field];
    for (ps_plane *plane = planes; plane < planes + param->field_count; plane++) {
        *plane = (ps_plane){.scalar = PS_U8, .rank = PS_MAX_ELEMENT_RANK};
        for (int axis = 0; axis < plane->rank; axis++)
            plane->shape[axis] = *bound++;
    }
    merging.arguments[index] = (ps_argument){.planes = planes};
    merging.values[index] = NULL;
}

// Widens the planes of a gather that several views share. `hulls` are those of its fields.
static void take_hulls(int index, const ps_hull *hulls) {
    const ps_param *param = &merging.launch->kernel->signature->params[index];
    ps_plane *planes = &merging.planes[param->first_field];
    for (int i = 0; i < param->field_count; i++) {
        ps_plane *plane = &planes[i];
        *plane = merging.arguments[index].planes[i];
        for (int axis = 0; *hulls[i].end && axis < plane->rank; axis++) {
            plane->offset +=
                hulls[i].begin[axis] * plane->strides[axis] * ps_scalar_bytes(plane->scalar);
            plane->shape[axis] = hulls[i].end[axis] - hulls[i].begin[axis];
        }
    }
    merging.arguments[index].planes = planes;
}

ps_value **ps_merge_arguments(const ps_command *command, const ir_origin *origins,
                              ps_launch *launch) {
    const ps_node *members[PS_MAX_NODES];
    int first_links[PS_MAX_NODES + 1] = {0}, count = 0;
    PS_FOR_EACH_NODE (node, command->members) {
        members[count] = ps_graph.nodes[node];
        first_links[count + 1] = first_links[count] + members[count]->signature->field_count;
        count++;
    }
    merging.command = command;
    merging.launch = launch;
    launch->arguments = merging.arguments;
    bool follows_bounds = false;
    for (int i = 0; i < launch->kernel->signature->param_count; i++) {
        ir_origin origin = origins[i];
        if (origin.member == IR_NONE) {
            take_bounds(i);
            follows_bounds = true;
            continue;
        }
        const ps_node *member = members[origin.member];
        take_argument(i, member, origin.param);
        if (follows_bounds && launch->kernel->signature->params[i].role == PS_ROLE_GATHER)
            take_hulls(i, command->hulls + first_links[origin.member] +
                              member->signature->params[origin.param].first_field);
    }
    return merging.values;
}
