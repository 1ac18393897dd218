// Groups scalar loads and stores into aligned accesses of up to 16 bytes, which a GPU needs to
// reach its full bandwidth. Only stable memory takes part, since the accesses move.
#include <stdlib.h>

#include "compiler/ir/builder.h"
#include "compiler/opencl/generator.h"

typedef struct {
    const ir_inst *inst, *base;
    int64_t displacement;
} access;

static access take_apart(const ir_inst *inst) {
    const ir_inst *offset = inst->args[0];
    if (ir_is_constant(offset))
        return (access){inst, NULL, offset->detail.integer};
    if (offset->op == IR_ADD && ir_is_constant(offset->args[1]))
        return (access){inst, offset->args[0], offset->args[1]->detail.integer};
    return (access){inst, offset, 0};
}

// Zero if the two could be in one group, apart from their displacements.
static int compare_families(const access *a, const access *b) {
    const ir_inst *block_a = a->inst->parent->first, *block_b = b->inst->parent->first;
    int keys[][2] = {{block_a->id, block_b->id},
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

static bool fills_vector(const access *first, int available, int count) {
    if (count > available || first->displacement % count ||
        (first->base && 1 << first->base->low_zero_bits < count))
        return false;
    for (int i = 1; i < count; i++)
        if (compare_families(first, first + i) || first[i].displacement != first->displacement + i)
            return false;
    return true;
}

ps_wide_access **ps_find_wide_accesses(const ps_generator *self, const ir_function *function) {
    PS_LIST(access) all = {0};
    IR_FOR_EACH (inst, function)
        if ((inst->op == IR_LOAD || inst->op == IR_STORE) && inst->memory->space == IR_FIELD &&
            inst->memory->is_stable &&
            self->key->fields[inst->memory->field].flags & PS_FIELD_ALIGNED)
            PS_APPEND(self->arena, all, take_apart(inst));
    if (all.count)
        qsort(all.items, (size_t)all.count, sizeof(access), compare);
    ps_wide_access **groups = PS_NEW_ARRAY(self->arena, ps_wide_access *, function->id_count);
    for (int i = 0, count = 0; i < all.count; i += count) {
        const access *first = &all.items[i];
        count = PS_WIDE_ACCESS_BYTES / ps_scalar_bytes(first->inst->memory->type);
        while (count > 1 && !fills_vector(first, all.count - i, count))
            count /= 2;
        if (count == 1)
            continue;
        ps_wide_access *group = PS_NEW(self->arena, ps_wide_access);
        *group =
            (ps_wide_access){.base = first->base, .start = first->displacement, .count = count};
        for (int j = 0; j < count; j++) {
            group->members[j] = first[j].inst;
            groups[first[j].inst->id] = group;
        }
    }
    return groups;
}
