// Groups scalar loads and stores into accesses of up to 16 bytes. A GPU needs aligned ones to reach
// its full bandwidth, and in SIMD form they spare each lane a load for every scalar. The accesses
// move, so only stable memory takes part, and in SIMD form the rows of outputs and any memory in a
// loop that only reads.
#include <stdlib.h>

#include "compiler/emit/emitter.h"
#include "compiler/passes/loops/loops.h"

typedef struct {
    const ir_inst *inst, *base;
    int64_t displacement;
    int region;
} access;

// The id of the start of the code within which `inst` may move. That is its block, but no load
// passes a loop's test, which may be all that keeps it in range.
static int region_of(const ir_inst *inst) {
    const ir_inst *test = ir_enclosing(inst) ? ir_loop_test(ir_enclosing(inst)) : NULL;
    return (test && test->id < inst->id ? test : inst->parent->first)->id;
}

static access take_apart(const ir_inst *inst) {
    const ir_inst *offset = inst->args[0];
    if (ir_is_constant(offset))
        return (access){inst, NULL, offset->detail.integer, region_of(inst)};
    const ir_inst *base = ps_without_constant(offset);
    return (access){inst, base, base == offset ? 0 : offset->args[1]->detail.integer,
                    region_of(inst)};
}

// Zero if the two could be in one group, apart from their displacements.
static int compare_families(const access *a, const access *b) {
    int keys[][2] = {{a->region, b->region},
                     {a->inst->memory->id, b->inst->memory->id},
                     {(int)a->inst->op, (int)b->inst->op},
                     {a->base ? a->base->id : -1, b->base ? b->base->id : -1}};
    for (int i = 0; i < PS_COUNT_OF(keys); i++)
        if (keys[i][0] != keys[i][1])
            return keys[i][0] < keys[i][1] ? -1 : 1;
    return 0;
}

static int compare(const void *left, const void *right) {
    const access *a = left, *b = right;
    int order = compare_families(a, b);
    return order ? order
                 : (a->displacement > b->displacement) - (a->displacement < b->displacement);
}

static bool are_neighbours(const access *first, int available, int count) {
    if (count > available)
        return false;
    for (int i = 1; i < count; i++)
        if (compare_families(first, first + i) || first[i].displacement != first->displacement + i)
            return false;
    return true;
}

static bool is_aligned(const access *first, int count) {
    return first->displacement % count == 0 &&
           (!first->base || 1 << first->base->low_zero_bits >= count);
}

static int group_size(const access *first, int available) {
    int lanes = first->inst->lanes;
    int count = PS_WIDE_ACCESS_BYTES / ps_scalar_bytes(first->inst->memory->type);
    if (lanes) {
        int spacing = ps_run_spacing(first->inst);
        if (spacing > 0 && spacing <= PS_MAX_WIDTH && are_neighbours(first, available, spacing))
            return spacing;
        if (first->inst->op == IR_STORE && first->inst->memory->is_stable)
            return 1;
        // A line of the cache at once, since the lanes' lines may all compete for one place in it.
        count = lanes;
    }
    while (count > 1 &&
           !(are_neighbours(first, available, count) && (lanes || is_aligned(first, count))))
        count /= 2;
    return count;
}

// Whether an access to the instance's own row of an output may move within its block: a load up to
// the first of its neighbours, and a store down to the last.
static bool is_free_in_row(const ps_emitter *self, const ir_inst *inst) {
    enum { REACH = 4000 };
    const ir_inst *owner = ir_enclosing(inst), *end = owner ? ir_after(owner) : NULL;
    if (self->kernel->signature.params[inst->memory->param].role != PS_ROLE_OUTPUT)
        return false;
    access own = take_apart(inst);
    int seen = 0;
    for (const ir_inst *each = inst->parent->first; each && each != end;
         each = ir_following(each)) {
        if (++seen > REACH || each->op == IR_EXIT)
            return false;
        if (each == inst || !ir_is_access(each) || each->memory != inst->memory)
            continue;
        access other = take_apart(each);
        bool loads_first = (each->id < inst->id ? each : inst)->op == IR_LOAD;
        if (each->op == IR_ATOMIC || other.region != own.region || other.base != own.base ||
            (other.displacement == own.displacement && !loads_first))
            return false;
    }
    return true;
}

// Of the construct that holds `inst`. No load there can pass a write, or another member's.
static bool only_reads(const ir_inst *inst) {
    enum { REACH = 4000 };
    const ir_inst *owner = ir_enclosing(inst);
    if (!owner)
        return false;
    int seen = 0;
    IR_FOR_EACH_WITHIN (each, owner)
        if (++seen > REACH || each->op == IR_EXIT || each->op == IR_BARRIER ||
            each->op == IR_ATOMIC || (each->op == IR_STORE && each->memory->space != IR_PRIVATE))
            return false;
    return true;
}

static bool may_take_part(const ps_emitter *self, const ir_inst *inst) {
    if ((inst->op != IR_LOAD && inst->op != IR_STORE) || inst->memory->space != IR_FIELD)
        return false;
    if (!inst->memory->is_stable)
        return self->unit->strategy.is_simd && inst->args[0]->lanes &&
               (only_reads(inst) || is_free_in_row(self, inst));
    if (self->unit->strategy.is_simd)
        return inst->args[0]->lanes;
    return self->kernel->optimize && self->target.schedule == PS_SCHEDULE_GPU &&
           self->unit->key->fields[inst->memory->field].flags & PS_FIELD_ALIGNED;
}

// The scalars in the line that starts here, or 0 if none does.
static int line_length(const ps_emitter *self, const access *first, int available) {
    const ir_inst *inst = first->inst;
    int bytes = ps_scalar_bytes(inst->memory->type);
    bool is_line = !inst->lanes && self->target.has_ptx && inst->op == IR_LOAD &&
                   ps_is_in_kernel_loop(inst) && is_aligned(first, PS_WIDE_ACCESS_BYTES / bytes) &&
                   are_neighbours(first, available, PS_LINE_BYTES / bytes);
    return is_line ? PS_LINE_BYTES / bytes : 0;
}

static void find_lines(const ps_emitter *self, const access *all, int count) {
    for (int i = 0; i < count; i++) {
        int length = line_length(self, all + i, count - i);
        if (!length)
            continue;
        ps_line *line = PS_NEW(self->arena, ps_line);
        line->first = ps_note_of(self, all[i].inst)->group;
        for (int j = 0; j < length; j++)
            ps_note_of(self, all[i + j].inst)->group->line = line;
        i += length - 1;
    }
}

void ps_group_accesses(ps_emitter *self, const ir_function *function) {
    PS_LIST(access) all = {0};
    IR_FOR_EACH (inst, function)
        if (may_take_part(self, inst))
            PS_APPEND(self->arena, all, take_apart(inst));
    if (all.count)
        qsort(all.items, (size_t)all.count, sizeof(access), compare);
    for (int i = 0, count = 0; i < all.count; i += count) {
        const access *first = &all.items[i];
        count = group_size(first, all.count - i);
        if (count == 1)
            continue;
        ps_access_group *group = PS_NEW(self->arena, ps_access_group);
        *group =
            (ps_access_group){.base = first->base, .start = first->displacement, .count = count};
        for (int j = 0; j < count; j++) {
            group->members[j] = first[j].inst;
            ps_note_of(self, first[j].inst)->group = group;
        }
    }
    find_lines(self, all.items, all.count);
}
