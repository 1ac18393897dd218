// What a reduction or a scan folds together, and the shape in which that comes back.
#include "python/call/steps.h"

static ps_shape result_shape(const ps_call *call) {
    return (ps_shape){call->result_rank, call->result_shape};
}

static void set_result_shape(ps_call *call, ps_shape shape) {
    call->result_rank = shape.rank;
    memcpy(call->result_shape, shape.extents, (size_t)shape.rank * sizeof *shape.extents);
}

// Returns the axis, counted from the front.
static int read_axis(const ps_call *call, PyObject *item) {
    const ps_domain *domain = &call->launch.domain;
    Py_ssize_t axis = PyNumber_AsSsize_t(item, NULL);
    if ((axis == -1 && PyErr_Occurred()) || PyBool_Check(item))
        return PS_ARGUMENT_FAIL(call, PS_WHOLE_CALL, "expected axis= to be %s, got %.80R",
                                call->mode == PS_CALL_SCAN ? "an int or None"
                                                           : "an int, a tuple of ints or None",
                                call->options[PS_OPTION_AXIS]);
    if (axis < -domain->rank || axis >= domain->rank)
        return PS_SHAPE_FAIL(call, PS_WHOLE_CALL,
                             "axis %.80S is out of range for a domain of shape %s; the axes of an "
                             "element do not count",
                             item, ps_shape_phrase(ps_domain_counts(domain)).text);
    return (int)(axis < 0 ? axis + domain->rank : axis);
}

// Returns the axes to fold, as a bit set.
static int read_axes(const ps_call *call) {
    PyObject *option = call->options[PS_OPTION_AXIS];
    if (!option)
        return (1 << call->launch.domain.rank) - 1;
    bool is_tuple = PyTuple_Check(option);
    int axes = 0;
    for (Py_ssize_t i = 0; i < (is_tuple ? PyTuple_GET_SIZE(option) : 1); i++) {
        int axis = read_axis(call, is_tuple ? PyTuple_GET_ITEM(option, i) : option);
        if (axis < 0)
            return -1;
        if (axes & (1 << axis))
            return PS_SHAPE_FAIL(call, PS_WHOLE_CALL, "axis=%.80R names axis %d twice", option,
                                 axis);
        axes |= 1 << axis;
    }
    return axes;
}

static int shape_by_axes(ps_call *call, bool keeps_axes) {
    int axes = read_axes(call);
    if (axes < 0)
        return -1;
    call->result_rank = 0;
    for (int axis = 0; axis < call->launch.domain.rank; axis++) {
        bool is_folded = axes & (1 << axis);
        call->launch.fold_shape[axis] = is_folded ? 1 : call->launch.domain.count[axis];
        if (!is_folded || keeps_axes)
            call->result_shape[call->result_rank++] = call->launch.fold_shape[axis];
    }
    return 0;
}

static bool divides(ps_shape blocks, ps_shape counts) {
    if (blocks.rank != counts.rank)
        return false;
    for (int axis = 0; axis < blocks.rank; axis++) {
        int64_t extent = blocks.extents[axis];
        if (extent == 0 ? counts.extents[axis] != 0 : counts.extents[axis] % extent != 0)
            return false;
    }
    return true;
}

static int shape_by_target(ps_call *call, int target) {
    ps_shape shape = ps_call_leading_shape(call, target);
    ps_shape counts = ps_domain_counts(&call->launch.domain);
    bool is_single = ps_shape_size(shape) == 1;
    if (!is_single && !divides(shape, counts))
        return PS_SHAPE_FAIL(call, target,
                             "expected a target of one element, or one whose extents each divide "
                             "those of %s, got shape %s; to drop axes, pass axis=",
                             ps_shape_phrase(counts).text, ps_shape_phrase(shape).text);
    for (int axis = 0; axis < counts.rank; axis++)
        call->launch.fold_shape[axis] = is_single ? 1 : shape.extents[axis];
    set_result_shape(call, shape);
    return 0;
}

static int shape_reduction(ps_call *call) {
    int keeps_axes = ps_call_flag(call, PS_OPTION_KEEPDIMS);
    if (keeps_axes < 0)
        return -1;
    if (call->options[PS_OPTION_AXIS] || keeps_axes)
        return shape_by_axes(call, keeps_axes);
    for (int index = 0; index < call->signature->param_count; index++)
        if (ps_call_was_given(call, index, PS_ROLE_ACCUMULATOR))
            return shape_by_target(call, index);
    call->returns_scalars = true;
    return shape_by_axes(call, false);
}

static int shape_scan(ps_call *call) {
    if (call->options[PS_OPTION_KEEPDIMS])
        return PS_ARGUMENT_FAIL(call, PS_WHOLE_CALL, "a scan drops no axis, so takes no keepdims=");
    ps_shape counts = ps_domain_counts(&call->launch.domain);
    memcpy(call->launch.fold_shape, counts.extents, (size_t)counts.rank * sizeof *counts.extents);
    if (call->options[PS_OPTION_AXIS]) {
        set_result_shape(call, counts);
        call->scan_axis = read_axis(call, call->options[PS_OPTION_AXIS]);
        return call->scan_axis < 0 ? -1 : 0;
    }
    int64_t size = ps_shape_size(counts);
    set_result_shape(call, (ps_shape){1, &size});
    call->scan_axis = -1;
    return 0;
}

static int check_target(const ps_call *call, int index) {
    ps_shape shape = ps_call_leading_shape(call, index);
    if (ps_shapes_are_equal(shape, result_shape(call)))
        return 0;
    return PS_SHAPE_FAIL(call, index,
                         "expected a target of the result's shape, %s, got %s; leave it out to "
                         "have one allocated",
                         ps_shape_phrase(result_shape(call)).text, ps_shape_phrase(shape).text);
}

// `number` counts accumulators alone.
static int bind_initial(ps_call *call, int index, int number) {
    PyObject *initial = call->options[PS_OPTION_INITIAL];
    int count = call->parameters->accumulator_count;
    if (count > 1) {
        if (!PyTuple_Check(initial) || PyTuple_GET_SIZE(initial) != count)
            return PS_ARGUMENT_FAIL(call, PS_WHOLE_CALL,
                                    "expected initial= to be a tuple with a value for "
                                    "each of the %d accumulators, got %.80R",
                                    count, initial);
        initial = PyTuple_GET_ITEM(initial, number);
    }
    return ps_call_bind_constant(call, index, initial);
}

int ps_call_shape_fold(ps_call *call) {
    if ((call->mode == PS_CALL_SCAN ? shape_scan(call) : shape_reduction(call)) < 0)
        return -1;
    for (int index = 0, number = 0; index < call->signature->param_count; index++) {
        if (ps_call_param(call, index)->role != PS_ROLE_ACCUMULATOR)
            continue;
        if (call->operands[index].given && check_target(call, index) < 0)
            return -1;
        if (call->options[PS_OPTION_INITIAL] && bind_initial(call, index, number++) < 0)
            return -1;
    }
    return 0;
}

int ps_call_shape_accumulator(ps_call *call, int index) {
    ps_shape shape = {call->launch.domain.rank, call->launch.fold_shape};
    ps_plane *planes = ps_call_own_planes(call, index);
    for (int i = 0; i < ps_call_param(call, index)->field_count; i++) {
        int rank = shape.rank + ps_call_fields(call, index)[i].rank;
        if (rank > PS_MAX_PLANE_RANK)
            return PS_SHAPE_FAIL(call, index,
                                 "expected at most %d axes in the domain and the element together, "
                                 "got %d; merge some with reshape",
                                 PS_MAX_PLANE_RANK, rank);
        ps_plane_reshape_leading(&planes[i], call->result_rank, shape);
    }
    return 0;
}
