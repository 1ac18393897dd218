// Packs the arguments of one pass, and queues it.
#include <stdlib.h>
#include <string.h>

#include "runtime/launch/bands.h"
#include "runtime/launch/passes/passes.h"

enum { INLINE_WORDS = 128, EXTRA_BUFFERS = 4 };

// A brief launch has at most this many operations for each core, so its caller can take part and
// wait for it. The limits on each instance bound the stack that it needs.
enum { BRIEF_OPERATIONS = 1 << 22, BRIEF_INSTANCE_OPERATIONS = 2000, BRIEF_INSTANCE_BYTES = 256 };

static int64_t byte_offset(const ps_nest *nest, int field) {
    const ps_plane *plane = ps_nest_plane(nest, field);
    for (int i = 0; i < nest->moving_count; i++)
        if (nest->moving[i] == PS_TRACK_FIELDS + field)
            return plane->offset +
                   nest->tracks[nest->moving[i]].start * ps_scalar_bytes(plane->scalar);
    return plane->offset;
}

int64_t ps_slot_number(const ps_nest *nest, const ps_slot *slot) {
    const ps_domain *domain = &nest->launch->domain;
    switch (slot->kind) {
    case PS_SLOT_BYTE_OFFSET:
        return byte_offset(nest, slot->index);
    case PS_SLOT_START:
        return nest->tracks[slot->index].start;
    case PS_SLOT_LOOP_STRIDE:
        return nest->tracks[slot->index].strides[slot->axis];
    case PS_SLOT_EXTENT:
    case PS_SLOT_STRIDE: {
        const ps_plane *plane = ps_nest_plane(nest, slot->index);
        return (slot->kind == PS_SLOT_EXTENT ? plane->shape
                                             : plane->strides)[plane->rank - 1 - slot->axis];
    }
    case PS_SLOT_SIZE:
        return ps_plane_size(ps_nest_plane(nest, slot->index));
    case PS_SLOT_DOMAIN_EXTENT:
        return domain->shape[domain->rank - 1 - slot->axis];
    default:
        // An empty fold still finds its way to its results, by dividing.
        return nest->counts[slot->axis] ? nest->counts[slot->axis] : 1;
    }
}

static void fill_value_slot(const ps_launch *launch, const ps_slot *slot, char *bytes) {
    const char *value = launch->arguments[slot->axis].constant;
    if (value)
        memcpy(bytes + slot->offset, value + slot->index, (size_t)ps_scalar_bytes(slot->type));
}

static void fill_number_slot(const ps_slot *slot, int64_t number, char *bytes) {
    int32_t narrow = (int32_t)number;
    if (slot->type == PS_I64)
        memcpy(bytes + slot->offset, &number, sizeof number);
    else
        memcpy(bytes + slot->offset, &narrow, sizeof narrow);
}

static void fill_struct(const ps_run *run, char *bytes) {
    const ps_variant *variant = run->variant;
    memset(bytes, 0, (size_t)variant->struct_bytes);
    for (const ps_slot *slot = variant->slots; slot < variant->slots + variant->slot_count;
         slot++) {
        if (slot->kind == PS_SLOT_VALUE)
            fill_value_slot(run->nest.launch, slot, bytes);
        else if (slot->kind == PS_SLOT_LAUNCH_PARAM)
            fill_number_slot(slot, run->params[slot->index], bytes);
        else
            fill_number_slot(slot, ps_slot_number(&run->nest, slot), bytes);
    }
}

static ps_status enqueue_spilled(ps_run *run, ps_dispatch dispatch, ps_buffer **spilled,
                                 ps_error *err) {
    int64_t bytes = (int64_t)dispatch.value_bytes;
    PS_TRY(ps_buffer_create(run->nest.launch->device, bytes, spilled, err));
    ps_status status = ps_buffer_write(*spilled, 0, dispatch.value, bytes, err);
    dispatch.buffer_count++;
    dispatch.value_bytes = 0;
    if (status == PS_OK)
        status = ps_program_enqueue(run->program, &dispatch, err);
    ps_buffer_release(*spilled);
    return status;
}

static ps_status enqueue(ps_run *run, ps_dispatch dispatch, ps_buffer **buffers, char *bytes,
                         ps_error *err) {
    const ps_variant *variant = run->variant;
    int count = 0;
    for (; count < variant->buffer_count; count++)
        buffers[count] = run->nest.launch->arguments[variant->buffer_params[count]].buffer;
    if (variant->can_fault)
        buffers[count++] = run->permit.record;
    if (variant->prints)
        buffers[count++] = run->log;
    if (run->partials)
        buffers[count++] = run->partials;
    fill_struct(run, bytes);
    dispatch.buffers = buffers;
    dispatch.buffer_count = count;
    dispatch.value = bytes;
    dispatch.value_bytes = (size_t)variant->struct_bytes;
    return variant->spills ? enqueue_spilled(run, dispatch, &buffers[count], err)
                           : ps_program_enqueue(run->program, &dispatch, err);
}

// In simple operations. A loop is past any limit.
static int64_t cost_of(const ir_inst *inst) {
    enum { SLOW_MATH_OPERATIONS = 32 };
    if (inst->op == IR_MATH && !ir_is_cheap_math((ir_math)inst->detail.kind))
        return SLOW_MATH_OPERATIONS;
    return ir_is_loop(inst) ? BRIEF_OPERATIONS : 1;
}

static int64_t count_operations(const ir_function *function) {
    int64_t count = 0;
    if (function)
        IR_FOR_EACH (inst, function)
            count += cost_of(inst);
    return count;
}

static int64_t most_brief_positions(const ps_run *run) {
    const ir_kernel *kernel = run->nest.kernel;
    const ps_variant *variant = run->variant;
    int64_t operations = 1 + count_operations(kernel->element) + count_operations(kernel->combine);
    bool is_light = operations <= BRIEF_INSTANCE_OPERATIONS && !variant->strategy.has_loops &&
                    !variant->strategy.has_bins &&
                    kernel->private_bytes + variant->accumulator_bytes <= BRIEF_INSTANCE_BYTES;
    return is_light ? BRIEF_OPERATIONS / operations : -1;
}

static bool is_brief(const ps_run *run, int64_t group_count) {
    if (!run->nest.launch->device->runs_directly || run->group_size != 1)
        return false;
    if (!run->built->most_brief_positions)
        run->built->most_brief_positions = most_brief_positions(run);
    int64_t positions = 1; // An empty fold still has its results to write.
    for (int axis = 0; axis < run->nest.rank; axis++)
        if (run->nest.counts[axis] &&
            __builtin_mul_overflow(positions, run->nest.counts[axis], &positions))
            return false;
    return positions <=
           run->built->most_brief_positions * ps_least(group_count, ps_compute_units(run));
}

// Unless the driver does so itself, code that runs a whole group takes one work-item for it.
static int items_in_group(const ps_run *run) {
    bool takes_one = run->nest.key->target.runs_whole_groups &&
                     !run->nest.launch->device->target.runs_whole_groups;
    return takes_one ? 1 : run->group_size;
}

ps_status ps_dispatch_pass(ps_run *run, int entry, int64_t group_count, ps_error *err) {
    if (group_count > INT32_MAX)
        return ps_refuse_domain_size(run->nest.kernel, err);
    ps_dispatch dispatch = {.entry = entry,
                            .group_count = group_count,
                            .group_size = items_in_group(run),
                            .is_brief = is_brief(run, group_count)};
    ps_bands bands;
    if (ps_place_bands(run, &bands)) {
        dispatch.bands = &bands;
        dispatch.is_brief = false; // It waits in the queue for those that follow.
        run->params[PS_LAUNCH_BYPASSES_CACHE] = false;
    }
    size_t buffer_count = (size_t)run->variant->buffer_count + EXTRA_BUFFERS;
    size_t struct_words =
        ((size_t)run->variant->struct_bytes + sizeof(void *) - 1) / sizeof(void *);
    if (buffer_count + struct_words <= INLINE_WORDS) {
        ps_buffer *space[INLINE_WORDS];
        return enqueue(run, dispatch, space, (char *)(space + buffer_count), err);
    }
    ps_buffer **space = calloc(buffer_count + struct_words, sizeof(void *));
    if (!space)
        return ps_error_no_host_memory(err);
    ps_status status = enqueue(run, dispatch, space, (char *)(space + buffer_count), err);
    free(space);
    return status;
}
