// Decides which pending launches merge, and in what order the groups run.
//
// Each launch starts as a group of its own. Groups join first where one feeds the other, which
// saves a store and a load, and then where they read the same elements, which saves a load.
#include <string.h>

#include "runtime/graph/state.h"

enum {
    MAX_INSTRUCTIONS = 1600,
    MAX_INSTRUCTIONS_IN_ORDER = 200, // Of a scan or ordered fold that is sure to get SIMD lanes.
    MAX_ARRAY_BYTES = 4096,          // Of local arrays, and again of constant tables.
    MAX_ACCUMULATORS = 12            // Scalars, where folds are joined.
};

typedef struct {
    ps_set members, before;
    ps_set apart[PS_DATA_OBSTACLES];
    const ps_record *lead; // One whose domain suits them all.
    const ps_record *sink; // A fold, a scan or a kernel that pushes; or NULL.
    int sink_slot;
    int instructions, fields, streams, accumulators;
    int64_t private_bytes, table_bytes;
    bool has_scatters, has_slow_math, may_leave_lanes;
    bool has_loops; // Outside the sink.
} group;

typedef struct {
    group groups[PS_MAX_HELD];
    int group_of[PS_MAX_HELD];
} grouping;

static group *group_at(grouping *self, int slot) {
    return &self->groups[self->group_of[slot]];
}

// Whether a CPU may run it one instance at a time. Its scalar functions round differently from the
// vector ones, so another kernel's results would change there.
static bool may_leave_lanes(const ps_record *record) {
    const ir_traits *traits = record->traits;
    if (record->launch.device->target.schedule != PS_SCHEDULE_CPU)
        return false;
    if (record->how.is_scan && record->how.scan_axis >= 0 && record->launch.domain.rank > 1)
        return true;
    bool keeps_order = record->how.is_scan || record->signature->form == PS_FORM_ORDERED_FOLD;
    bool is_large = traits->has_loops || traits->instructions > MAX_INSTRUCTIONS_IN_ORDER ||
                    record->launch.kernel->ir->accumulator_count > MAX_ACCUMULATORS;
    return traits->awaits_atomics || (keeps_order && is_large);
}

static group start_group(int slot, const ps_relations *relations) {
    const ps_record *record = ps_fusion.records[slot];
    const ir_traits *traits = record->traits;
    bool is_sink = record->signature->form != PS_FORM_MAP || record->how.allocate;
    group started = {.members = ps_only(slot),
                     .before = relations->before[slot],
                     .lead = record,
                     .sink = is_sink ? record : NULL,
                     .sink_slot = slot,
                     .instructions = traits->instructions,
                     .fields = record->signature->field_count,
                     .accumulators = record->launch.kernel->ir->accumulator_count,
                     .private_bytes = record->launch.kernel->ir->private_bytes,
                     .table_bytes = traits->table_bytes,
                     .has_scatters = traits->has_scatters,
                     .has_loops = traits->has_loops && !is_sink,
                     .has_slow_math = traits->has_slow_math,
                     .may_leave_lanes = may_leave_lanes(record)};
    memcpy(started.apart, relations->apart[slot], sizeof started.apart);
    for (int i = 0; i < record->signature->param_count; i++)
        started.streams += record->arguments[i].buffer != NULL;
    return started;
}

static bool is_solitary(const ps_record *record) {
    const ps_kernel_signature *signature = record->signature;
    return signature->group_size || record->size == 0 ||
           (signature->form != PS_FORM_MAP &&
            (record->traits->has_outputs || record->traits->has_scatters));
}

static bool are_equal(const int64_t *a, const int64_t *b, int rank) {
    return memcmp(a, b, (size_t)rank * sizeof *a) == 0;
}

static bool share_a_domain(const ps_record *a, const ps_record *b) {
    const ps_domain *first = &a->launch.domain, *second = &b->launch.domain;
    if (a->is_flat || b->is_flat)
        return a->size == b->size && a->is_whole && b->is_whole;
    int rank = first->rank;
    return rank == second->rank && are_equal(first->shape, second->shape, rank) &&
           are_equal(first->start, second->start, rank) &&
           are_equal(first->step, second->step, rank) &&
           are_equal(first->count, second->count, rank);
}

static bool is_plain_mapped_fold(const ps_record *record) {
    for (int i = 0; i < record->signature->param_count; i++)
        if (record->signature->params[i].role == PS_ROLE_ACCUMULATOR && record->arguments[i].value)
            return false;
    return record->signature->form == PS_FORM_MAPPED_FOLD && !record->repeats;
}

static bool can_fold_together(const group *a, const group *b) {
    return is_plain_mapped_fold(a->sink) && is_plain_mapped_fold(b->sink) &&
           a->accumulators + b->accumulators <= MAX_ACCUMULATORS &&
           are_equal(a->sink->launch.fold_shape, b->sink->launch.fold_shape,
                     a->sink->launch.domain.rank);
}

// What stops the maps of `other` from running inside the sink of `host`.
static ps_obstacle check_sink(const group *host, const group *other) {
    const ps_record *sink = host->sink;
    if (other->has_scatters)
        return PS_APART_SCATTER;
    if (sink->repeats && (other->has_loops || ps_last(other->members) > host->sink_slot))
        return PS_APART_REPEATS;
    return PS_NO_OBSTACLE;
}

static bool is_too_large(const group *a, const group *b) {
    return ps_count(a->members | b->members) > PS_MAX_MEMBERS ||
           a->instructions + b->instructions > MAX_INSTRUCTIONS ||
           a->fields + b->fields > PS_MAX_MERGED_FIELDS ||
           a->streams + b->streams > PS_MAX_MERGED_STREAMS ||
           a->private_bytes + b->private_bytes > MAX_ARRAY_BYTES ||
           a->table_bytes + b->table_bytes > MAX_ARRAY_BYTES;
}

// Whether some third group must run after one of the two and before the other.
static bool is_cycle(grouping *self, const group *a, const group *b) {
    ps_set both = a->members | b->members, seen = both;
    for (ps_set next = (a->before | b->before) & ~seen; next; next &= ~seen) {
        const group *third = group_at(self, ps_first(next));
        if (third->before & both)
            return true;
        seen |= third->members;
        next |= third->before;
    }
    return false;
}

static ps_obstacle compare_kernels(const ps_record *a, const ps_record *b) {
    const ir_kernel *first = a->launch.kernel->ir, *second = b->launch.kernel->ir;
    if (a->thread != b->thread)
        return PS_APART_THREADS;
    if (is_solitary(a) || is_solitary(b))
        return PS_APART_SOLITARY;
    if (first->optimize != second->optimize || first->fast_math != second->fast_math)
        return PS_APART_OPTIONS;
    return share_a_domain(a, b) ? PS_NO_OBSTACLE : PS_APART_DOMAINS;
}

static ps_obstacle find_obstacle(grouping *self, const group *a, const group *b) {
    for (ps_obstacle kind = PS_APART_SUBSCRIPTS; kind < PS_DATA_OBSTACLES; kind++)
        if (a->apart[kind] & b->members || b->apart[kind] & a->members)
            return kind;
    ps_obstacle obstacle = compare_kernels(a->lead, b->lead);
    if (obstacle)
        return obstacle;
    if (a->sink && b->sink && !can_fold_together(a, b))
        return PS_APART_FOLDS;
    if ((a->sink && (obstacle = check_sink(a, b))) || (b->sink && (obstacle = check_sink(b, a))))
        return obstacle;
    if ((a->may_leave_lanes && b->has_slow_math) || (b->may_leave_lanes && a->has_slow_math))
        return PS_APART_LANES;
    if (is_too_large(a, b))
        return PS_APART_SIZE;
    return is_cycle(self, a, b) ? PS_APART_ORDER : PS_NO_OBSTACLE;
}

static void absorb(grouping *self, group *into, const group *other) {
    into->members |= other->members;
    into->before |= other->before;
    for (int kind = 0; kind < PS_DATA_OBSTACLES; kind++)
        into->apart[kind] |= other->apart[kind];
    if (into->lead->is_flat)
        into->lead = other->lead;
    if (other->sink) {
        into->sink = other->sink;
        into->sink_slot = other->sink_slot;
    }
    into->instructions += other->instructions;
    into->fields += other->fields;
    into->streams += other->streams;
    into->accumulators += other->accumulators;
    into->private_bytes += other->private_bytes;
    into->table_bytes += other->table_bytes;
    into->has_scatters |= other->has_scatters;
    into->has_loops |= other->has_loops;
    into->has_slow_math |= other->has_slow_math;
    into->may_leave_lanes |= other->may_leave_lanes;
    PS_FOR_EACH_SLOT (slot, other->members)
        self->group_of[slot] = (int)(into - self->groups);
}

// Tries the latest candidate first.
static void join_with_any(grouping *self, int slot, ps_set candidates) {
    while ((candidates &= ~group_at(self, slot)->members)) {
        int other = ps_last(candidates);
        group *ours = group_at(self, slot), *theirs = group_at(self, other);
        candidates &= ~theirs->members;
        ps_obstacle obstacle = find_obstacle(self, theirs, ours);
        if (obstacle)
            ps_note_obstacle(slot, other, obstacle);
        else
            absorb(self, theirs, ours);
    }
}

// An urgent launch may look for faults as it runs, so it comes after earlier ones that can fault.
static void order_faults(grouping *self, ps_set urgent) {
    ps_set faulting = 0;
    PS_FOR_EACH_SLOT (slot, ps_fusion.pending) {
        if (urgent & ps_only(slot))
            self->groups[slot].before |= faulting;
        faulting |= ps_record_can_fault(ps_fusion.records[slot]) ? ps_only(slot) : 0;
    }
}

static bool may_conflict(const ps_view *view) {
    return view->buffer->hold.writers &&
           (view->next >= 0 || (view->obstacle && !ps_is_single(view->users)));
}

// This leaves to the cache all that depends on kernels alone, so it turns down the sinks whose
// launches matter too.
bool ps_pending_look_mergeable(void) {
    int last = ps_last(ps_fusion.pending), count = 0, fields = 0;
    const ps_record *lead = ps_fusion.records[last];
    if (lead->repeats || lead->size == 0)
        return false;
    PS_FOR_EACH_SLOT (slot, ps_fusion.pending) {
        const ps_record *record = ps_fusion.records[slot];
        if ((slot != last && record->signature->form != PS_FORM_MAP) ||
            record->thread != lead->thread || record->launch.device != lead->launch.device ||
            !share_a_domain(lead, record) || may_leave_lanes(record))
            return false;
        lead = lead->is_flat ? record : lead;
        count++;
        fields += record->signature->field_count;
    }
    for (int i = 0; i < ps_fusion.view_count; i++)
        if (may_conflict(&ps_fusion.views[i]))
            return false;
    return count <= PS_MAX_MEMBERS && fields <= PS_MAX_MERGED_FIELDS;
}

int ps_form_groups(const ps_relations *relations, ps_set urgent, ps_set *groups) {
    static grouping self; // One thread flushes at a time, and its stack may be small.
    PS_FOR_EACH_SLOT (slot, ps_fusion.pending) {
        self.groups[slot] = start_group(slot, relations);
        self.group_of[slot] = slot;
    }
    order_faults(&self, urgent);
    PS_FOR_EACH_SLOT (slot, ps_fusion.pending)
        join_with_any(&self, slot, relations->before[slot]);
    PS_FOR_EACH_SLOT (slot, ps_fusion.pending)
        join_with_any(&self, slot, relations->siblings[slot]);

    int count = 0;
    for (ps_set waiting = ps_fusion.pending; waiting; waiting &= ~groups[count++]) {
        const group *next = group_at(&self, ps_first(waiting));
        for (ps_set first; (first = next->before & waiting & ~next->members);)
            next = group_at(&self, ps_first(first));
        groups[count] = next->members;
    }
    return count;
}
