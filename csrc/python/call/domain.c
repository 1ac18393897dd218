// The execution domain of a call: what the arguments imply, and what `domain=` makes of that.
#include "python/call/steps.h"

enum { NOBODY = -1 };

// What the arguments say about the enclosing shape.
typedef struct {
    int source;   // The parameter that gave it, or NOBODY.
    bool resizes; // resize=True
} origin;

static bool comes_from(const ps_call *call, origin from, ps_role role) {
    return from.source != NOBODY && ps_call_param(call, from.source)->role == role;
}

static const char *name_of(const ps_call *call, int index) {
    return ps_call_param(call, index)->name;
}

static int take_from_outputs(ps_call *call, origin *from) {
    ps_domain *domain = &call->launch.domain;
    for (int index = 0; index < call->signature->param_count; index++) {
        if (!ps_call_was_given(call, index, PS_ROLE_OUTPUT))
            continue;
        ps_shape shape = ps_call_leading_shape(call, index);
        if (from->source == NOBODY) {
            from->source = index;
            ps_domain_cover(domain, shape);
        } else if (!ps_shapes_are_equal(shape, ps_domain_shape(domain))) {
            return PS_SHAPE_FAIL(call, index,
                                 "expected shape %s, like the output '%s', got %s; all <> outputs "
                                 "have one shape, but a scatter output may have any",
                                 ps_shape_phrase(ps_domain_shape(domain)).text,
                                 name_of(call, from->source), ps_shape_phrase(shape).text);
        }
    }
    return 0;
}

static int fail_on_input(const ps_call *call, int index, int source, ps_shape expected) {
    bool has_element_axes = ps_call_element_rank(call, index) > 0;
    return PS_SHAPE_FAIL(call, index,
                         "expected a shape that broadcasts to %s, from '%s', got %s%s; reshape "
                         "it, or pass resize=True to repeat or skip its elements",
                         ps_shape_phrase(expected).text,
                         source == NOBODY ? "domain=" : name_of(call, source),
                         ps_shape_phrase(ps_call_leading_shape(call, index)).text,
                         has_element_axes ? " before the element's own axes" : "");
}

static int take_from_inputs(ps_call *call, origin *from) {
    ps_domain *domain = &call->launch.domain;
    for (int index = 0; index < call->signature->param_count; index++) {
        if (ps_call_param(call, index)->role != PS_ROLE_INPUT || call->operands[index].rank == 0)
            continue;
        ps_shape shape = ps_call_leading_shape(call, index);
        if (from->source == NOBODY) {
            from->source = index;
            ps_domain_cover(domain, shape);
        } else if (!ps_shape_broadcasts(shape, ps_domain_shape(domain))) {
            const ps_domain before = *domain;
            if (!ps_domain_broadcast(domain, shape) && !from->resizes)
                return fail_on_input(call, index, from->source, ps_domain_shape(&before));
        }
    }
    return 0;
}

static int first_with_role(const ps_call *call, ps_role role) {
    for (int index = 0; index < call->signature->param_count; index++)
        if (ps_call_param(call, index)->role == role)
            return index;
    return NOBODY;
}

static int first_to_give_domain(const ps_call *call) {
    for (int index = 0; index < call->signature->param_count; index++)
        if (ps_call_param(call, index)->gives_domain)
            return index;
    return NOBODY;
}

static int take_from_arguments(ps_call *call, origin *from) {
    call->launch.domain.rank = 0;
    if (take_from_outputs(call, from) < 0)
        return -1;
    if (from->source == NOBODY && take_from_inputs(call, from) < 0)
        return -1;
    if (from->source != NOBODY)
        return 0;
    from->source = first_to_give_domain(call);
    if (from->source != NOBODY) {
        ps_shape shape = {ps_call_param(call, from->source)->array_rank,
                          call->arguments[from->source].planes->shape};
        ps_domain_cover(&call->launch.domain, shape);
    }
    return 0;
}

static int fail_on_option(const ps_call *call, const char *expected) {
    return PS_ARGUMENT_FAIL(call, PS_WHOLE_CALL, "expected domain= to be %s, got %.200R", expected,
                            call->options[PS_OPTION_DOMAIN]);
}

static const char option_forms[] = "an int, a shape, or slices such as np.s_[1:-1, ::2]";

// Whether `<>` arguments hold the domain within their shape.
static bool is_bounded(const ps_call *call, origin from) {
    return comes_from(call, from, PS_ROLE_OUTPUT) || comes_from(call, from, PS_ROLE_INPUT);
}

static int fail_on_fit(const ps_call *call, origin from, const char *remedy) {
    return PS_SHAPE_FAIL(call, from.source, "domain=%.200R does not lie within shape %s; %s",
                         call->options[PS_OPTION_DOMAIN],
                         ps_shape_phrase(ps_domain_shape(&call->launch.domain)).text, remedy);
}

// Inputs may broadcast up to the shape that is asked for; outputs that were passed may not.
static int apply_shape(ps_call *call, origin *from, ps_shape asked) {
    ps_domain *domain = &call->launch.domain;
    bool has_outputs = comes_from(call, *from, PS_ROLE_OUTPUT);
    if (!has_outputs && (from->resizes || !is_bounded(call, *from))) {
        from->source = NOBODY;
        ps_domain_cover(domain, asked);
        return 0;
    }
    int added = asked.rank - domain->rank;
    if (added < 0 || (added > 0 && has_outputs))
        return fail_on_fit(call, *from, "give one extent for each of its axes");
    int64_t enclosing[PS_MAX_RANK];
    for (int axis = 0; axis < asked.rank; axis++) {
        enclosing[axis] = axis < added ? 1 : domain->shape[axis - added];
        if (enclosing[axis] == 1 && !has_outputs)
            enclosing[axis] = asked.extents[axis];
        if (asked.extents[axis] > enclosing[axis])
            return fail_on_fit(call, *from,
                               "<> streams are read and written at each position, so shrink the "
                               "domain, or use a gather or a scatter");
    }
    ps_domain_cover(domain, (ps_shape){asked.rank, enclosing});
    memcpy(domain->count, asked.extents, (size_t)asked.rank * sizeof *domain->count);
    return 0;
}

static int read_shape(ps_call *call, origin *from, PyObject *items) {
    int64_t extents[PS_MAX_RANK];
    int rank = (int)PyTuple_GET_SIZE(items);
    for (int axis = 0; axis < rank; axis++) {
        extents[axis] = PyNumber_AsSsize_t(PyTuple_GET_ITEM(items, axis), NULL);
        if (extents[axis] == -1 && PyErr_Occurred())
            return fail_on_option(call, option_forms);
        if (extents[axis] < 0 || extents[axis] == PY_SSIZE_T_MAX)
            return PS_SHAPE_FAIL(
                call, PS_WHOLE_CALL,
                "expected the extents of domain= to be from 0 to 2**63, got %.200R",
                call->options[PS_OPTION_DOMAIN]);
    }
    return apply_shape(call, from, (ps_shape){rank, extents});
}

// As PySlice_Unpack gives it, with the extremes of Py_ssize_t for ends that were left open.
typedef struct {
    Py_ssize_t start, stop, step;
    bool is_index;
} axis_slice;

static const axis_slice whole_axis = {0, PY_SSIZE_T_MAX, 1, false};

static int read_slice(const ps_call *call, PyObject *item, axis_slice *slice) {
    *slice = whole_axis;
    if (PySlice_Check(item)) {
        if (PySlice_Unpack(item, &slice->start, &slice->stop, &slice->step) < 0)
            return fail_on_option(call, "slices of integers, with no step of zero");
        return 0;
    }
    slice->is_index = true;
    slice->start = PyNumber_AsSsize_t(item, NULL);
    if (slice->start == -1 && PyErr_Occurred())
        return fail_on_option(call, option_forms);
    if (slice->start != -1 && slice->start != PY_SSIZE_T_MAX)
        slice->stop = slice->start + 1;
    return 0;
}

// Returns the number of slices: `rank`, unless the items name more axes.
static int read_slices(const ps_call *call, PyObject *items, int rank, axis_slice *slices) {
    int count = 0, size = (int)PyTuple_GET_SIZE(items);
    bool had_ellipsis = false;
    for (int i = 0; i < size; i++) {
        PyObject *item = PyTuple_GET_ITEM(items, i);
        if (item == Py_Ellipsis && !had_ellipsis) {
            had_ellipsis = true;
            for (int added = 0; added < rank - (size - 1); added++)
                slices[count++] = whole_axis;
        } else if (read_slice(call, item, &slices[count++]) < 0) {
            return -1;
        }
    }
    while (count < rank)
        slices[count++] = whole_axis;
    return count;
}

// The shortest axis that holds the slice, or -1 if it is measured from the axis's end.
static int64_t reach_of(axis_slice slice) {
    if (slice.start < 0 || (slice.stop < 0 && slice.stop != PY_SSIZE_T_MIN))
        return -1;
    Py_ssize_t top = slice.step > 0 ? slice.stop : slice.start;
    if (top < 0 || top == PY_SSIZE_T_MAX)
        return -1;
    return slice.step > 0 ? top : top + 1;
}

// With no `<>` argument the slices give the shape. Those that are measured from an end need the
// shape of a scatter that gives the domain.
static int enclose_slices(ps_call *call, origin from, int rank, const axis_slice *slices) {
    ps_domain *domain = &call->launch.domain;
    int64_t extents[PS_MAX_RANK];
    bool is_relative = false;
    for (int axis = 0; axis < rank; axis++) {
        extents[axis] = reach_of(slices[axis]);
        is_relative |= extents[axis] < 0;
    }
    if (is_relative && (from.source == NOBODY || rank != domain->rank))
        return PS_SHAPE_FAIL(call, PS_WHOLE_CALL,
                             "domain=%.200R is measured from the end of an axis, and no argument "
                             "gives that axis; write out both ends, or pass an output",
                             call->options[PS_OPTION_DOMAIN]);
    for (int axis = 0; is_relative && axis < rank; axis++)
        if (extents[axis] < domain->shape[axis])
            extents[axis] = domain->shape[axis];
    ps_domain_cover(domain, (ps_shape){rank, extents});
    return 0;
}

static int apply_slices(ps_call *call, origin from, PyObject *items) {
    ps_domain *domain = &call->launch.domain;
    bool has_ellipsis = false;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(items); i++)
        has_ellipsis |= PyTuple_GET_ITEM(items, i) == Py_Ellipsis;
    bool bounded = is_bounded(call, from);
    axis_slice slices[PS_MAX_RANK];
    int rank = read_slices(call, items, bounded || has_ellipsis ? domain->rank : 0, slices);
    if (rank < 0 || (!bounded && enclose_slices(call, from, rank, slices) < 0))
        return -1;
    if (rank != domain->rank)
        return fail_on_fit(call, from, "give at most one slice for each of its axes");
    for (int axis = 0; axis < rank; axis++) {
        axis_slice slice = slices[axis];
        Py_ssize_t count = PySlice_AdjustIndices((Py_ssize_t)domain->shape[axis], &slice.start,
                                                 &slice.stop, slice.step);
        if (slice.is_index && count != 1)
            return fail_on_fit(call, from, "an index must name a position");
        domain->count[axis] = count;
        domain->start[axis] = count > 0 ? slice.start : 0;
        domain->step[axis] = count > 1 ? slice.step : 1;
    }
    return 0;
}

static int apply_items(ps_call *call, origin *from, PyObject *items) {
    if (PyTuple_GET_SIZE(items) > PS_MAX_RANK)
        return PS_SHAPE_FAIL(call, PS_WHOLE_CALL, "expected at most %d axes in domain=, got %zd",
                             PS_MAX_RANK, PyTuple_GET_SIZE(items));
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(items); i++) {
        PyObject *item = PyTuple_GET_ITEM(items, i);
        if (PySlice_Check(item) || item == Py_Ellipsis)
            return apply_slices(call, *from, items);
    }
    return read_shape(call, from, items);
}

static int apply_option(ps_call *call, origin *from) {
    PyObject *option = call->options[PS_OPTION_DOMAIN];
    bool has_items = PyTuple_Check(option) || PyList_Check(option) ||
                     (PyArray_Check(option) && PyArray_NDIM((PyArrayObject *)option) == 1);
    PyObject *items = has_items ? PySequence_Tuple(option) : PyTuple_Pack(1, option);
    if (!items)
        return -1;
    int result = apply_items(call, from, items);
    Py_DECREF(items);
    return result;
}

static int fit_input(ps_call *call, int index, origin from) {
    ps_shape shape = ps_call_leading_shape(call, index);
    ps_shape enclosing = ps_domain_shape(&call->launch.domain);
    if (ps_shape_broadcasts(shape, enclosing))
        return 0;
    if (!from.resizes)
        return fail_on_input(call, index, from.source, enclosing);
    if (shape.rank > enclosing.rank || (ps_shape_size(shape) == 0 && ps_shape_size(enclosing) != 0))
        return PS_SHAPE_FAIL(call, index, "cannot resize shape %s to %s; %s",
                             ps_shape_phrase(shape).text, ps_shape_phrase(enclosing).text,
                             shape.rank > enclosing.rank ? "reshape it to no more axes than that"
                                                         : "it has no element to repeat");
    call->arguments[index].is_resized = true;
    return 0;
}

// Nothing has given a shape. That leaves the one position of 0-d inputs, unless a kernel with a
// scatter uses positions: it would have been meant to go through an array.
static int check_single_position(const ps_call *call) {
    const ir_kernel *kernel = call->parameters->kernel->ir;
    int scatter = first_with_role(call, PS_ROLE_SCATTER);
    bool uses_positions = kernel->leading_axes || kernel->trailing_axes ||
                          (kernel->uses_flat_position && !kernel->only_reports_position);
    if (first_with_role(call, PS_ROLE_INPUT) != NOBODY && (scatter == NOBODY || !uses_positions))
        return 0;
    if (scatter != NOBODY)
        return PS_SHAPE_FAIL(call, scatter,
                             "its shape does not say how many instances to run, since positions "
                             "alone do not subscript it; pass domain=, as in domain=len(data)");
    return PS_SHAPE_FAIL(call, PS_WHOLE_CALL,
                         "no <> argument or scatter output says how many instances to run; "
                         "pass domain=, as in domain=(height, width)");
}

int ps_call_find_domain(ps_call *call) {
    int resizes = ps_call_flag(call, PS_OPTION_RESIZE);
    origin from = {NOBODY, resizes > 0};
    if (resizes < 0 || take_from_arguments(call, &from) < 0)
        return -1;
    if (call->options[PS_OPTION_DOMAIN]) {
        if (apply_option(call, &from) < 0)
            return -1;
    } else if (from.source == NOBODY && check_single_position(call) < 0) {
        return -1;
    }
    ps_shape enclosing = ps_domain_shape(&call->launch.domain);
    if (ps_shape_size(enclosing) < 0)
        return PS_SHAPE_FAIL(call, PS_WHOLE_CALL,
                             "expected a domain of fewer than 2**63 positions, got shape %s",
                             ps_shape_phrase(enclosing).text);
    for (int index = 0; index < call->signature->param_count; index++)
        if (ps_call_param(call, index)->role == PS_ROLE_INPUT && fit_input(call, index, from) < 0)
            return -1;
    return 0;
}
