// Makes a body of each part, and a kernel that has the root's parameters and then what the
// producers need. Those that were streams become gathers.
#include "compiler/passes/loops/loops.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/pipeline.h"
#include "compiler/passes/recompute/state.h"
#include "compiler/passes/subscripts/addresses.h"

enum { WRITTEN_OUT_BUDGET = 1500, MOST_ARENA_BYTES = 12 << 20 };

// A part's members, by themselves.
typedef struct {
    const ir_kernel **members;
    int *numbers, *first_links; // Of each, among all the members.
    int count;
    ir_link *links;
} selection;

static selection select_members(ps_arena *arena, const ir_merge *merge, int part) {
    const ir_kernel *const *members = merge->members;
    int count = merge->count, link_count = merge->link_count;
    selection chosen = {PS_NEW_ARRAY(arena, const ir_kernel *, count),
                        PS_NEW_ARRAY(arena, int, count), PS_NEW_ARRAY(arena, int, count), 0,
                        PS_NEW_ARRAY(arena, ir_link, link_count)};
    int16_t *renumbered = PS_NEW_ARRAY(arena, int16_t, link_count), taken = 0;
    for (int i = 0, first = 0; i < count; first += members[i++]->signature.field_count) {
        if (merge->recomputation->part_of[i] != part)
            continue;
        chosen.members[chosen.count] = members[i];
        chosen.numbers[chosen.count] = i;
        chosen.first_links[chosen.count++] = first;
        int end = first + members[i]->signature.field_count;
        for (int link = first; link < end; link++)
            chosen.links[renumbered[link] = taken++] = merge->links[link];
    }
    for (ir_link *link = chosen.links; link < chosen.links + taken; link++)
        if (link->head != IR_UNCHAINED)
            link->head = renumbered[link->head];
    return chosen;
}

static void make_body(ir_recomputer *self, ir_part_body *part, const selection *chosen) {
    ps_arena *arena = self->draft.arena;
    const ir_origin *origins = NULL;
    const ir_kernel *kernel = part->kernel =
        ir_fuse(self->draft.context, chosen->members, chosen->count, chosen->links, &origins);
    const ps_kernel_signature *signature = &kernel->signature;
    part->element =
        ir_split_arrays(arena, ir_unroll_fully(arena, kernel->element, WRITTEN_OUT_BUDGET));
    part->origins = PS_NEW_ARRAY(arena, ir_origin, signature->param_count);
    part->links = PS_NEW_ARRAY(arena, int, signature->field_count);
    part->memories = PS_NEW_ARRAY(arena, const ir_memory *, kernel->memory_count);
    for (int i = 0; i < signature->param_count; i++) {
        int member = origins[i].member;
        const ps_param *own = &chosen->members[member]->signature.params[origins[i].param];
        part->origins[i] = (ir_origin){chosen->numbers[member], origins[i].param};
        for (int j = 0; j < own->field_count; j++) {
            int field = signature->params[i].first_field + j;
            part->links[field] = chosen->first_links[member] + own->first_field + j;
            self->fields[part->links[field]] = (ir_part_field){part, field};
        }
    }
}

static unsigned find_spread(const ir_recomputer *self, const ir_part_body *part,
                            const ir_supply *supply, const ir_inst *offset) {
    unsigned beyond =
        supply->kind == IR_SUPPLY_PART ? self->fields[supply->field].part->spread_axes : 0;
    unsigned axes = 0;
    for (int i = 0; i < supply->rank; i++) {
        ir_axis_map map = supply->axes[i];
        if (map.from == IR_NONE)
            continue;
        ir_tap tap = ir_is_here(offset) ? (ir_tap){.is_known = true, .axis = map.from}
                                        : ir_find_tap(offset, map.from, part->shape->rank);
        if (tap.is_known && (tap.lowest || tap.highest || map.shift || beyond >> i & 1))
            axes |= 1U << tap.axis;
    }
    return axes & ((1U << part->shape->rank) - 1);
}

static void find_spread_axes(ir_recomputer *self) {
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        for (ir_part_body *part = self->parts + self->plan->part_count - 1; part > self->parts;
             part--) {
            unsigned known = part->spread_axes;
            IR_FOR_EACH (inst, part->element) {
                const ir_supply *supply = ir_supply_of(self, part, inst->memory);
                if (supply && inst->op == IR_OFFSET)
                    part->spread_axes |= find_spread(self, part, supply, inst);
            }
            has_grown |= part->spread_axes != known;
        }
    }
}

// The axes of its plane that a stream had left to the domain become its own.
static ps_field as_gathered(const ir_recomputer *self, int link, const ir_memory *old) {
    const ir_supply *supply = &self->supplies[link];
    ps_field field = {.path = "", .scalar = old->type, .is_subscripted = true};
    if (supply->kind == IR_SUPPLY_MEMORY && supply->field == link)
        field.rank = supply->rank;
    for (int back = 1; back <= old->rank && back <= field.rank; back++)
        field.lengths[field.rank - back] = old->lengths[old->rank - back];
    return field;
}

static void adopt_parameter(ir_recomputer *self, ir_part_body *part, int index) {
    const ps_kernel_signature *signature = &part->kernel->signature;
    ps_param old = signature->params[index], param = old;
    if (old.role == PS_ROLE_INPUT || old.role == PS_ROLE_OUTPUT) {
        int rank = as_gathered(self, part->links[old.first_field],
                               part->kernel->field_memories[old.first_field])
                       .rank;
        param.role = PS_ROLE_GATHER;
        param.array_rank = old.field_count == 1 ? rank : 0;
    }
    ir_add_param(&self->draft, param);
    PS_APPEND(self->draft.arena, self->origins, part->origins[index]);
    for (int i = old.first_field; i < old.first_field + old.field_count; i++) {
        const ir_memory *memory = part->kernel->field_memories[i];
        ps_field field = old.role == PS_ROLE_CONSTANT ? signature->fields[i]
                                                      : as_gathered(self, part->links[i], memory);
        int added = ir_add_field(&self->draft, field, memory->name);
        part->memories[memory->id] = self->draft.memories[added];
    }
}

const ir_memory *ir_adopt_memory(ir_recomputer *self, ir_part_body *part, const ir_memory *old) {
    if (part->memories[old->id])
        return part->memories[old->id];
    if (old->space == IR_FIELD) {
        adopt_parameter(self, part, old->param);
        return part->memories[old->id];
    }
    ir_memory *copy = PS_NEW(self->draft.arena, ir_memory);
    *copy = *old;
    copy->id = self->draft.kernel->memory_count++;
    return part->memories[old->id] = copy;
}

static void add_bounds(ir_recomputer *self) {
    ir_add_param(&self->draft,
                 (ps_param){.name = "bounds", .declaration = "bounds", .role = PS_ROLE_GATHER});
    PS_APPEND(self->draft.arena, self->origins, (ir_origin){IR_NONE, 0});
    self->first_bound_field = self->draft.kernel->signature.field_count;
    for (int first = 0; first < self->plan->bound_count; first += PS_MAX_ELEMENT_RANK)
        ir_add_field(&self->draft,
                     (ps_field){.path = "", .scalar = PS_U8, .rank = PS_MAX_ELEMENT_RANK},
                     "bounds");
}

static void start_kernel(ir_recomputer *self, const ir_kernel *const *members, int count) {
    const ir_part_body *root = self->parts;
    self->draft = ir_start_draft(self->draft.context, root->kernel);
    self->draft.kernel->signature.name = ir_join_names(self->draft.arena, members, count);
    for (int i = 0; i < count; i++)
        self->draft.kernel->names_double |= members[i]->signature.uses_double;
    for (int i = 0; i < root->kernel->signature.param_count; i++)
        PS_APPEND(self->draft.arena, self->origins, root->origins[i]);
    add_bounds(self);
    for (ir_part_body *part = self->parts + 1; part < self->parts + self->plan->part_count;
         part++) {
        part->first_site = self->draft.kernel->site_count;
        for (int i = 0; i < part->kernel->site_count; i++)
            ir_add_site(&self->draft, part->kernel->sites[i]);
    }
}

static int64_t count_private_bytes(const ir_kernel *kernel) {
    int64_t bytes = 0;
    for (int i = 0; i < IR_FUNCTION_COUNT && kernel->functions[i]; i++)
        IR_FOR_EACH (inst, kernel->functions[i])
            if (inst->op == IR_ARRAY)
                bytes += ir_memory_span(inst->memory, 0) * ps_scalar_bytes(inst->memory->type);
    return bytes;
}

const ir_kernel *ir_recompute(ps_context *context, const ir_merge *merge,
                              const ir_origin **origins) {
    const ir_recomputation *plan = merge->recomputation;
    context->arena->budget = MOST_ARENA_BYTES;
    ir_recomputer self = {.draft = {.context = context, .arena = context->arena},
                          .plan = plan,
                          .supplies = merge->supplies,
                          .parts = PS_NEW_ARRAY(context->arena, ir_part_body, plan->part_count),
                          .fields = PS_NEW_ARRAY(context->arena, ir_part_field, merge->link_count)};
    for (int i = 0; i < plan->part_count; i++) {
        selection chosen = select_members(context->arena, merge, i);
        self.parts[i].shape = &plan->parts[i];
        make_body(&self, &self.parts[i], &chosen);
    }
    find_spread_axes(&self);
    start_kernel(&self, merge->members, merge->count);
    self.draft.kernel->element = ir_inline_producers(&self);
    self.draft.kernel->private_bytes = count_private_bytes(self.draft.kernel);
    *origins = self.origins.items;
    return ir_run_stage(&self.draft, IR_STAGE_FINISH);
}
