// The rules that depend on what a kernel's body does.
#include "base/integers.h"
#include "compiler/passes/subscripts/addresses.h"
#include "runtime/launch/block.h"
#include "runtime/launch/state.h"
#include "runtime/shape/domain.h"

enum {
    EXACT_FLOAT_LIMIT = 1 << 24,
    POINTER_BYTES = 8,
    MAX_GROUP_PRIVATE_BYTES = 4 << 20 // A CPU driver puts a group's on one thread's stack.
};

// More than a GPU takes in one launch, and few enough that no count of steps or bytes overflows.
static const int64_t most_instances = INT64_C(1) << 48;

ps_status ps_refuse_domain_size(const ir_kernel *kernel, ps_error *err) {
    return ps_error_set(err, PS_SHAPE_ERROR,
                        "%s: the domain is too large for one launch; run it in parts, with domain=",
                        kernel->signature.name);
}

static bool has_long_atomics(const ir_kernel *kernel) {
    IR_FOR_EACH (inst, kernel->element)
        if (inst->op == IR_ATOMIC && ps_scalar_bytes(inst->type) == 8)
            return true;
    return false;
}

ps_status ps_check_device(const ir_kernel *kernel, const ps_device *device, ps_error *err) {
    const ps_kernel_signature *signature = &kernel->signature;
    if (signature->uses_double && !device->supports_double)
        return ps_error_set(
            err, PS_DEVICE_ERROR,
            "%s uses double, which %s does not support; use float, or another device",
            signature->name, device->name);
    if (!device->target.has_long_atomics && has_long_atomics(kernel))
        return ps_error_set(err, PS_DEVICE_ERROR,
                            "%s updates 64-bit elements atomically, which %s cannot do; use a "
                            "32-bit type, or another device",
                            signature->name, device->name);
    if (kernel->shared_bytes + 8 > device->local_memory && kernel->shared_bytes)
        return ps_error_set(
            err, PS_DEVICE_ERROR,
            "%s has %lld bytes of shared arrays, but they must take less than %lld on %s",
            signature->name, (long long)kernel->shared_bytes, (long long)device->local_memory,
            device->name);
    if (signature->group_size * kernel->private_bytes > MAX_GROUP_PRIVATE_BYTES)
        return ps_error_set(err, PS_DEVICE_ERROR,
                            "%s: the local arrays of a group of %d take more than %d MiB; use a "
                            "smaller group, or a stream of arrays",
                            signature->name, signature->group_size, MAX_GROUP_PRIVATE_BYTES >> 20);
    return PS_OK;
}

// Everything else can spill into a buffer. PoCL reports a limit for a CPU too, but has none.
ps_status ps_check_buffer_count(const ps_built_variant *built, ps_error *err) {
    const ps_variant *variant = &built->variant;
    const ps_device *device = built->device;
    int most = device->target.argument_bytes / POINTER_BYTES - variant->can_fault -
               variant->prints - variant->spills - (built->ir->combine != NULL);
    if (variant->buffer_count <= most || device->shares_host_memory)
        return PS_OK;
    return ps_error_set(err, PS_DEVICE_ERROR,
                        "%s uses %d streams, but %s can pass it at most %d; make some of them the "
                        "fields of a struct, which counts as one",
                        built->ir->signature.name, variant->buffer_count, device->name, most);
}

ps_status ps_check_subscripts(const ir_kernel *kernel, int index, const ps_plane *plane,
                              ps_error *err) {
    const ps_field *field = &kernel->signature.fields[index];
    const char *declaration = kernel->signature.params[field->param].declaration;
    for (int axis = 0; axis < field->rank; axis++) {
        int64_t extent = plane->shape[plane->rank - field->rank + axis];
        if (extent > INT32_MAX && field->int_axes >> axis & 1)
            return ps_error_set(
                err, PS_SHAPE_ERROR,
                "%s takes the extent of '%s' as an int, which cannot hold %lld; use a long",
                kernel->signature.name, declaration, (long long)extent);
        if (extent > EXACT_FLOAT_LIMIT && field->inexact_axes >> axis & 1)
            return ps_error_set(err, PS_SHAPE_ERROR,
                                "%s subscripts '%s' with a float, which cannot tell its %lld "
                                "elements apart (the limit is 2^24); use integers, from instance() "
                                "or position()",
                                kernel->signature.name, declaration, (long long)extent);
    }
    return PS_OK;
}

static ps_status check_resize(const ps_launch *launch, const ps_kernel_signature *signature,
                              int param, const ps_plane *plane, ps_error *err) {
    int own = plane->rank - signature->fields[signature->params[param].first_field].rank;
    for (int axis = launch->domain.rank; own > 0 && axis > 0;) {
        int64_t product = 0;
        if (__builtin_mul_overflow(plane->shape[--own], launch->domain.shape[--axis], &product))
            return ps_error_set(err, PS_SHAPE_ERROR, "%s: '%s' is too long to resize",
                                signature->name, signature->params[param].declaration);
    }
    return PS_OK;
}

// The largest of the positions in the set, at any instance.
static int64_t last_position(const ps_domain *domain, ps_axes axes) {
    int64_t largest = 0, flat = 0;
    for (int axis = 0; axis < domain->rank; axis++) {
        int64_t span = (domain->count[axis] - 1) * domain->step[axis];
        int64_t last = domain->start[axis] + ps_greatest(span, 0);
        flat = flat * domain->shape[axis] + last;
        if (ps_has_axis(axes, axis, domain->rank))
            largest = ps_greatest(largest, last);
    }
    return axes & IR_FLAT ? flat : largest;
}

// indexof gives positions in a resized input, which may be longer than the domain.
static int64_t last_resized_position(const ps_launch *launch, const ir_kernel *kernel) {
    const ps_kernel_signature *signature = &kernel->signature;
    int64_t largest = 0;
    for (int i = 0; kernel->uses_input_positions && i < signature->param_count; i++) {
        const ps_plane *plane = launch->arguments[i].planes;
        if (!launch->arguments[i].is_resized || !plane)
            continue;
        int rank = plane->rank - signature->fields[signature->params[i].first_field].rank;
        for (int axis = 0; axis < rank; axis++)
            if (ps_has_axis(kernel->float_positions, axis, rank))
                largest = ps_greatest(largest, plane->shape[axis] - 1);
    }
    return largest;
}

static ps_status check_positions(const ps_launch *launch, const ir_kernel *kernel, ps_error *err) {
    int64_t last = last_position(&launch->domain, kernel->int_positions);
    if (last > INT32_MAX)
        return ps_error_set(err, PS_SHAPE_ERROR,
                            "%s takes a position as an int, as instance() gives it, but positions "
                            "here reach %lld; use position(), and keep it in a long",
                            kernel->signature.name, (long long)last);
    last = ps_greatest(last_position(&launch->domain, kernel->float_positions),
                       last_resized_position(launch, kernel));
    if (last > EXACT_FLOAT_LIMIT)
        return ps_error_set(err, PS_SHAPE_ERROR,
                            "%s divides, rounds or compares a position as a float, which is exact "
                            "only up to 2^24, but positions here reach %lld; use integers, from "
                            "instance() or position()",
                            kernel->signature.name, (long long)last);
    return PS_OK;
}

// Whether there are more instances than elements that they could choose. A window holds only some
// of a scatter's elements, so it says nothing of their number.
static bool is_crowded(const ps_launch *launch, const ir_kernel *kernel, const ir_race *race,
                       int64_t size) {
    const ps_field *field = &kernel->signature.fields[race->field];
    const ps_plane *planes = launch->arguments[field->param].planes;
    if (!planes || kernel->windows || !race->subscripted_axes)
        return false;
    int64_t elements = 1;
    for (int axis = 0; axis < field->rank; axis++)
        if (race->subscripted_axes >> axis & 1)
            elements *= planes[race->field - kernel->signature.params[field->param].first_field]
                            .shape[axis];
    return size > elements;
}

// Those of positions, and those along which the streams that it depends on are not broadcast.
static ps_axes axes_of(const ps_launch *launch, const ir_kernel *kernel, const ir_race *race) {
    const ps_kernel_signature *signature = &kernel->signature;
    ps_axes axes = race->dependences & IR_ON_POSITIONS;
    for (int i = 0; i < signature->param_count; i++) {
        const ps_plane *plane = launch->arguments[i].planes;
        if (!(race->dependences & ir_on_stream(i)))
            continue;
        if (signature->params[i].role == PS_ROLE_OUTPUT)
            return PS_EVERY_AXIS;
        int rank =
            plane ? plane->rank - signature->fields[signature->params[i].first_field].rank : 0;
        for (int axis = 0; axis < rank; axis++)
            axes |= plane->shape[axis] > 1 ? ps_only_axis(axis - rank) : 0;
    }
    return axes;
}

static ps_status check_races(const ps_launch *launch, const ir_kernel *kernel, int64_t size,
                             ps_error *err) {
    for (int i = 0; size > 1 && i < kernel->race_count; i++) {
        const ir_race *race = &kernel->races[i];
        if (ps_domain_spreads_beyond(&launch->domain, axes_of(launch, kernel, race)) ||
            is_crowded(launch, kernel, race, size))
            return ps_error_set(err, PS_ARGUMENT_ERROR, "%s", race->message);
    }
    return PS_OK;
}

ps_status ps_check_launch(const ps_launch *launch, const ir_kernel *kernel, ps_error *err) {
    const ps_kernel_signature *signature = &kernel->signature;
    const ps_domain *domain = &launch->domain;
    if (domain->rank < signature->min_domain_rank)
        return ps_error_set(err, PS_SHAPE_ERROR,
                            "%s calls position() on an axis that needs a domain of at least %d "
                            "axes, but this one has %d",
                            signature->name, signature->min_domain_rank, domain->rank);
    int64_t size = ps_shape_size(ps_domain_counts(domain));
    if (size < 0 || size > most_instances)
        return ps_refuse_domain_size(kernel, err);
    if (signature->group_size && size % signature->group_size)
        return ps_error_set(
            err, PS_SHAPE_ERROR,
            "%s runs in groups of %d, so its domain must be a multiple of that, but "
            "it has %lld positions",
            signature->name, signature->group_size, (long long)size);
    for (int i = 0; i < signature->field_count && size > 0; i++) {
        const ps_field *field = &signature->fields[i];
        const ps_argument *argument = &launch->arguments[field->param];
        if (field->is_subscripted && argument->planes)
            PS_TRY(ps_check_subscripts(
                kernel, i, &argument->planes[i - signature->params[field->param].first_field],
                err));
        if (argument->is_resized && argument->planes)
            PS_TRY(check_resize(launch, signature, field->param, argument->planes, err));
    }
    if (size > 0 && (kernel->int_positions || kernel->float_positions))
        PS_TRY(check_positions(launch, kernel, err));
    PS_TRY(check_races(launch, kernel, size, err));
    return ps_check_device(kernel, launch->device, err);
}
