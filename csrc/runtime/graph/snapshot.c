// Writes the graph out for the planner.
//
// The block is zeroed and then filled member by member, so that equal graphs give equal bytes.
#include <stdlib.h>
#include <string.h>

#include "runtime/device/pool.h"
#include "runtime/graph/state.h"

enum { UNNUMBERED = -1 };

typedef struct {
    ps_flush_options options;
    ps_snapshot counts;
    int number_count;

    ps_snapshot *snapshot;
    ps_value **values;
    ps_access *accesses;
    int64_t *numbers;
} writer;

static void count_node(writer *self, const ps_node *node) {
    self->number_count += PS_DOMAIN_PARTS * node->launch.domain.rank;
    PS_FOR_EACH_ARGUMENT (i, node) {
        ps_value *value = node->how.values[i];
        const ps_plane *planes = node->launch.arguments[i].planes;
        if (value->number == UNNUMBERED) {
            value->number = self->counts.value_count++;
            value->origin = planes->offset;
        }
        self->counts.access_count += node->signature->params[i].field_count;
        for (int field = 0; field < node->signature->params[i].field_count; field++)
            self->number_count += 2 * planes[field].rank;
    }
}

// Also numbers the values, in the order of their first uses.
static void count_parts(writer *self) {
    for (int n = 0; n < self->counts.node_count; n++)
        PS_FOR_EACH_ARGUMENT (i, ps_graph.nodes[n])
            ps_graph.nodes[n]->how.values[i]->number = UNNUMBERED;
    for (int n = 0; n < self->counts.node_count; n++)
        count_node(self, ps_graph.nodes[n]);
    self->counts.size =
        (int64_t)(sizeof(ps_snapshot) + (size_t)self->counts.node_count * sizeof(ps_node_info) +
                  (size_t)self->counts.value_count * sizeof(ps_value_info) +
                  (size_t)self->counts.access_count * sizeof(ps_access) +
                  (size_t)self->number_count * sizeof(int64_t));
}

// The pointers to the values follow the snapshot, in one block that is kept for the next.
static bool start_snapshot(writer *self) {
    static char *block;
    static size_t capacity;
    size_t size = (size_t)self->counts.size;
    size_t needed = size + (size_t)self->counts.value_count * sizeof(ps_value *);
    if (!block || needed > capacity) {
        free(block);
        if (!(block = malloc(capacity = needed)))
            return false;
    }
    ps_snapshot *snapshot = self->snapshot = memset(block, 0, size);
    snapshot->size = self->counts.size;
    snapshot->node_count = self->counts.node_count;
    snapshot->value_count = self->counts.value_count;
    snapshot->access_count = self->counts.access_count;
    snapshot->may_merge = self->options.may_merge;
    snapshot->may_keep_tail = self->options.may_keep_tail;
    self->values = (ps_value **)(block + size);
    self->accesses = (ps_access *)ps_snapshot_accesses(snapshot);
    self->numbers = (int64_t *)ps_snapshot_numbers(snapshot);
    return true;
}

// Returns where they start. NULL stands for zeros.
static int write_numbers(writer *self, const int64_t *numbers, int count) {
    for (int i = 0; numbers && i < count; i++)
        self->numbers[i] = numbers[i];
    self->numbers += count;
    return (int)(self->numbers - count - ps_snapshot_numbers(self->snapshot));
}

static void write_value(const writer *self, ps_value *value) {
    ps_value_info *info = (ps_value_info *)ps_snapshot_values(self->snapshot) + value->number;
    self->values[value->number] = value;
    info->device = value->plain->device;
    info->bytes = value->stream_bytes == PS_SCRATCH ? 0 : value->stream_bytes;
    info->has_buffer = value->state == PS_VALUE_PLACED;
    info->is_held = value->holders > 0 || (value->buffer && value->buffer->is_shared);
    info->expects_release = self->options.spares && value->expects_release && value->holders > 0;
}

static void write_argument(writer *self, const ps_node *node, int index) {
    const ps_param *param = &node->signature->params[index];
    const ps_argument *argument = &node->launch.arguments[index];
    ps_value *value = node->how.values[index];
    write_value(self, value);
    for (int i = 0; i < param->field_count; i++) {
        const ps_plane *plane = &argument->planes[i];
        ps_access *access = self->accesses++;
        access->value = value->number;
        access->field = param->first_field + i;
        access->offset = plane->offset - value->origin;
        access->scalar = plane->scalar;
        access->rank = plane->rank;
        access->first_number = write_numbers(self, plane->shape, plane->rank);
        write_numbers(self, plane->strides, plane->rank);
        access->is_fresh = argument->is_fresh;
        access->is_resized = argument->is_resized;
    }
}

static void write_domain(writer *self, const ps_node *node, ps_node_info *info) {
    const ps_domain *domain = &node->launch.domain;
    bool is_fold = node->signature->form != PS_FORM_MAP && !node->how.is_scan;
    info->rank = domain->rank;
    info->first_number = write_numbers(self, domain->shape, domain->rank);
    write_numbers(self, domain->start, domain->rank);
    write_numbers(self, domain->step, domain->rank);
    write_numbers(self, domain->count, domain->rank);
    write_numbers(self, is_fold ? node->launch.fold_shape : NULL, domain->rank);
}

static void write_arguments(writer *self, const ps_node *node, ps_node_info *info) {
    const ps_access *first = self->accesses;
    PS_FOR_EACH_ARGUMENT (i, node) {
        write_argument(self, node, i);
        info->has_initial |= node->launch.arguments[i].constant != NULL;
    }
    info->first_access = (int)(first - ps_snapshot_accesses(self->snapshot));
    info->access_count = (int)(self->accesses - first);
}

static void write_node(writer *self, const ps_node *node, ps_node_info *info) {
    const ps_launch *launch = &node->launch;
    info->kernel = launch->kernel;
    info->module_serial = launch->kernel->module->serial;
    info->device = launch->device;
    info->target = launch->device->target;
    info->headroom = node->plain->peak - launch->device->memory.live;
    while (ps_graph.nodes[info->thread]->launch.owner != launch->owner)
        info->thread++;
    info->is_scan = node->how.is_scan;
    info->scans_one_axis = node->how.is_scan && node->how.scan_axis >= 0;
    info->pushes = node->how.allocate != NULL;
    info->has_shortcut = node->how.shortcut != NULL;
    info->is_urgent = node->is_urgent;
    info->has_run = node->has_run;
    write_domain(self, node, info);
    write_arguments(self, node, info);
}

static void hold_for_later_nodes(const writer *self) {
    ps_value_info *infos = (ps_value_info *)ps_snapshot_values(self->snapshot);
    for (int n = self->counts.node_count; n < ps_graph.count; n++)
        PS_FOR_EACH_ARGUMENT (i, ps_graph.nodes[n]) {
            const ps_value *value = ps_graph.nodes[n]->how.values[i];
            if (value->number >= 0 && value->number < self->counts.value_count &&
                self->values[value->number] == value)
                infos[value->number].is_held = true;
        }
}

const ps_snapshot *ps_take_snapshot(ps_flush_options options, ps_value *const **values) {
    writer self = {.options = options, .counts.node_count = ps_graph.count - options.later_nodes};
    count_parts(&self);
    if (!start_snapshot(&self))
        return NULL;
    for (int n = 0; n < self.counts.node_count; n++)
        write_node(&self, ps_graph.nodes[n], (ps_node_info *)ps_snapshot_nodes(self.snapshot) + n);
    hold_for_later_nodes(&self);
    *values = self.values;
    return self.snapshot;
}
