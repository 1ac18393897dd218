// Sorts the instructions of each loop along a row into their parts.
#include "compiler/schedule/row_loops.h"

#include <math.h>
#include <stdlib.h>

#include "base/integers.h"
#include "compiler/passes/loops/loops.h"

enum {
    NEAR = PS_MAX_WIDTH, // Scalars from one access to the next, that still share their lines.
    FAR = 1 << 20,
    SLOPE_DEPTH = 12,
    SEARCH_DEPTH = 8,
    FEWEST_FIXED_ROUNDS = 16,
    MOST_TURN_PER_ACCESS = 48, // Operations, beyond which memory is not what an instance waits for.
    MAX_CELL_BYTES = 384,
    MAX_ROUND_SIZE = 400
};

typedef struct {
    const ps_scheduler *scheduler;
    ps_row_plan plan;
    const bool *varies_across; // Between neighbouring instances.
    ir_hoister hoister;

    // The loop at hand.
    const ir_inst *loop;
    bool *is_pinned; // By memory id: its owner must make the accesses.
    bool *is_listed; // By id.
} planner;

typedef enum { BY_INSTANCE, BY_ROUND, EXACTLY_BY_ROUND } direction;

static int64_t steeper(int64_t a, int64_t b) {
    return llabs(a) > llabs(b) ? a : b;
}

// How far an integer moves from one to the next, clamps aside. FAR or more if that is not known.
static int64_t slope(const planner *self, const ir_inst *value, direction way, int depth) {
    if (way == BY_INSTANCE ? !self->varies_across[value->id]
                           : ir_is_invariant(&self->hoister, value, self->loop->id))
        return 0;
    if (value->op == IR_COORD)
        return 1;
    if (!depth || !value->arg_count || ps_is_float(value->type) || ps_scalar_bytes(value->type) < 4)
        return FAR;
    if (value->op == IR_COUNTER && way != BY_INSTANCE)
        return value->link == self->loop ? ir_tunable_step(self->loop) : FAR;
    const ir_inst *last = value->args[value->arg_count - 1];
    int64_t a = slope(self, value->args[value->op == IR_SELECT], way, depth - 1);
    int64_t b = value->arg_count > 1 ? slope(self, last, way, depth - 1) : 0;
    if (llabs(steeper(a, b)) >= FAR)
        return FAR;
    switch (value->op) {
    case IR_COUNTER:
    case IR_CONVERT:
    case IR_ADD:
        return a + b;
    case IR_SUB:
        return a - b;
    case IR_MUL:
        return ir_is_constant(last) && last->low > -FAR && last->low < FAR ? a * last->low : FAR;
    case IR_MIN:
    case IR_MAX:
    case IR_DIV:
    case IR_REM:
    case IR_SHR:
    case IR_SELECT:
        return way == EXACTLY_BY_ROUND ? FAR : steeper(a, b);
    default:
        return FAR;
    }
}

static bool is_near(const planner *self, const ir_inst *access, direction way) {
    int64_t distance = llabs(slope(self, access->args[0], way, SLOPE_DEPTH));
    return distance > 0 && distance <= NEAR;
}

static bool walks_row(const planner *self, const ir_inst *access) {
    return access->memory->space == IR_FIELD && self->varies_across[access->args[0]->id] &&
           !is_near(self, access, BY_INSTANCE) && is_near(self, access, BY_ROUND);
}

static int64_t displacement(const ir_inst *offset) {
    return ps_root_of(offset) == offset ? 0 : offset->args[1]->detail.integer;
}

// Whether rounds touch different scalars through the two, and a round loads before it stores.
static bool keeps_rounds_apart(const planner *self, const ir_inst *earlier, const ir_inst *later) {
    const ir_inst *a = earlier->args[0], *b = later->args[0];
    return later->op != IR_ATOMIC && (earlier->op == IR_LOAD || later->op == IR_STORE) &&
           ps_root_of(a) == ps_root_of(b) && walks_row(self, later) &&
           is_near(self, later, EXACTLY_BY_ROUND) &&
           llabs(displacement(a) - displacement(b)) <
               llabs(slope(self, b, EXACTLY_BY_ROUND, SLOPE_DEPTH));
}

// Atomics whose order nobody can tell. A kernel without groups has no shared memory but bins.
static bool is_sole_update(const planner *self, const ir_inst *inst) {
    return inst->op == IR_ATOMIC &&
           (inst->memory->space == IR_SHARED ||
            (inst->memory->space == IR_FIELD &&
             self->scheduler->kernel->sole_updates[inst->memory->field] != IR_ATOMIC_COUNT));
}

static void pin_memories(planner *self) {
    ps_inst_list accesses = {0};
    PS_FOR_EACH_IN_ROUND (inst, self->loop) {
        if (!ir_is_access(inst) || ir_is_pure(inst) || is_sole_update(self, inst))
            continue;
        PS_APPEND(self->scheduler->arena, accesses, inst);
        bool *is_pinned = &self->is_pinned[inst->memory->id];
        for (int i = 0; i < accesses.count && !*is_pinned; i++)
            *is_pinned = accesses.items[i]->memory == inst->memory &&
                         !keeps_rounds_apart(self, accesses.items[i], inst);
    }
}

static ps_round_part later_part(ps_round_part a, ps_round_part b) {
    return a > b ? a : b;
}

static ps_round_part part_of(const planner *self, const ir_inst *value) {
    return value->parent && value->id > self->loop->id ? self->plan.parts[value->id]
                                                       : PS_PART_ANYONE;
}

static ps_round_part part_of_operands(const planner *self, const ir_inst *inst, int count) {
    ps_round_part part = PS_PART_ANYONE;
    for (int i = 0; i < count; i++)
        part = later_part(part, part_of(self, inst->args[i]));
    return part;
}

// That of the conditions under which it runs.
static ps_round_part part_of_path(const planner *self, const ir_inst *inst) {
    return part_of(self, ir_enclosing(inst));
}

static ps_round_part part_of_access(const planner *self, const ir_inst *access) {
    ps_round_part part = part_of_operands(self, access, access->op == IR_ATOMIC ? 2 : 1);
    if (self->is_pinned[access->memory->id])
        return PS_PART_IN_TURN;
    if (!ir_is_pure(access) || walks_row(self, access))
        return later_part(part, PS_PART_DEALT);
    return part == PS_PART_ANYONE && is_near(self, access, BY_INSTANCE) ? PS_PART_IN_TURN : part;
}

static ps_round_part classify(planner *self, const ir_inst *inst) {
    ps_round_part path = part_of_path(self, inst);
    ps_round_part operands = part_of_operands(self, inst, inst->arg_count);
    if (path == PS_PART_IN_TURN)
        return path;
    if (ir_is_access(inst))
        return part_of_access(self, inst);
    switch (inst->op) {
    case IR_VAR:
        return inst->link && inst->link->op == IR_IF ? PS_PART_ANYONE : PS_PART_IN_TURN;
    case IR_SET:
    case IR_GET:
        return inst->link->id < self->loop->id ? PS_PART_IN_TURN : part_of(self, inst->link);
    case IR_IF:
        return later_part(path, operands);
    case IR_FAULT:
        return later_part(operands, PS_PART_DEALT);
    default:
        return ir_is_pure(inst) ? operands : PS_PART_IN_TURN;
    }
}

// False if it has learnt something that changes the part of an earlier instruction.
static bool try_to_sort(planner *self) {
    ps_round_part *parts = self->plan.parts;
    bool is_settled = true;
    PS_FOR_EACH_IN_ROUND (inst, self->loop) {
        parts[inst->id] = later_part(parts[inst->id], classify(self, inst));
        if (inst->op == IR_SET && inst->link->id > self->loop->id) {
            ps_round_part part = later_part(part_of(self, inst->args[0]), part_of_path(self, inst));
            is_settled &= part <= parts[inst->link->id];
            parts[inst->link->id] = later_part(parts[inst->link->id], part);
        }
        if (ir_is_access(inst) && !ir_is_pure(inst) && parts[inst->id] == PS_PART_IN_TURN) {
            is_settled &= self->is_pinned[inst->memory->id];
            self->is_pinned[inst->memory->id] = true;
        }
    }
    return is_settled;
}

static void list_once(planner *self, ps_inst_list *list, const ir_inst *value) {
    if (!self->is_listed[value->id])
        PS_APPEND(self->scheduler->arena, *list, value);
    self->is_listed[value->id] = true;
}

// Arithmetic on coordinates is quicker to repeat than to pass on.
static void add_context(planner *self, ps_row_loop *found, const ir_inst *value, int depth) {
    if (!self->plan.differs[value->id] || (value->id > self->loop->id && value->op != IR_COORD))
        return;
    bool is_cheap = depth && !ps_is_float(value->type) &&
                    (value->op == IR_ADD || value->op == IR_MUL || value->op == IR_CONVERT);
    for (int i = 0; is_cheap && i < value->arg_count; i++)
        add_context(self, found, value->args[i], depth - 1);
    if (!is_cheap)
        list_once(self, &found->context, value);
}

static void hand_over(planner *self, ps_row_loop *found, const ir_inst *value) {
    if (part_of(self, value) == PS_PART_DEALT)
        list_once(self, &found->handed, value->op == IR_NEG ? value->args[0] : value);
}

static void note_turn(planner *self, ps_row_loop *found, const ir_inst *inst) {
    found->turn_size++;
    for (int i = inst->op == IR_STORE && part_of(self, inst) == PS_PART_DEALT; i < inst->arg_count;
         i++)
        hand_over(self, found, inst->args[i]);
    for (inst = ir_enclosing(inst); inst != self->loop; inst = ir_enclosing(inst))
        if (inst->op == IR_IF)
            hand_over(self, found, inst->args[0]);
}

static void list_values(planner *self, ps_row_loop *found) {
    enum { REPEATED_DEPTH = 4 };
    PS_FOR_EACH_IN_ROUND (inst, self->loop) {
        if (part_of(self, inst) == PS_PART_IN_TURN) {
            note_turn(self, found, inst);
            continue;
        }
        for (int i = 0; i < inst->arg_count; i++)
            add_context(self, found, inst->args[i], REPEATED_DEPTH);
        if (inst->op == IR_STORE || inst->op == IR_ATOMIC)
            PS_APPEND(self->scheduler->arena, found->effects, inst);
        if (inst->op == IR_STORE && part_of(self, inst->args[1]) == PS_PART_IN_TURN) {
            PS_APPEND(self->scheduler->arena, found->returned, inst);
            note_turn(self, found, inst);
        }
    }
}

static bool can_deal(const ir_inst *loop) {
    int size = 0;
    if (!ir_tunable_step(loop) || ir_counter_may_wrap(loop) || !ir_can_copy(loop->body) ||
        loop->args[0]->type != loop->args[1]->type)
        return false;
    PS_FOR_EACH_IN_ROUND (inst, loop)
        if (++size > MAX_ROUND_SIZE)
            return false;
    return !ir_is_constant(loop->args[0]) || !ir_is_constant(loop->args[1]) ||
           fabs((double)loop->args[1]->low - (double)loop->args[0]->low) >= FEWEST_FIXED_ROUNDS;
}

static bool depends_on(const ir_inst *value, const ir_inst *counter, int depth) {
    bool is_found = value == counter;
    for (int i = 0; depth && i < value->arg_count; i++)
        is_found = is_found || depends_on(value->args[i], counter, depth - 1);
    return is_found;
}

// Whether an outer loop walks the same row again, which its instance had better keep.
static bool is_repeated(const planner *self, const ir_inst *access) {
    for (const ir_inst *outer = ir_enclosing(self->loop); outer; outer = ir_enclosing(outer))
        if (outer->op == IR_FOR && !depends_on(access->args[0], ir_counter(outer), SEARCH_DEPTH))
            return true;
    return false;
}

static bool is_worth_dealing(const planner *self) {
    int accesses = 0, turn = 0;
    PS_FOR_EACH_IN_ROUND (inst, self->loop) {
        if (part_of(self, inst) == PS_PART_IN_TURN)
            turn += ir_is_loop(inst) ? MAX_ROUND_SIZE * MOST_TURN_PER_ACCESS : 1;
        else
            accesses += ir_is_access(inst) && walks_row(self, inst) && !is_repeated(self, inst);
    }
    return accesses && turn <= accesses * MOST_TURN_PER_ACCESS;
}

static int bytes_of(ps_inst_list values) {
    int bytes = 0;
    for (int i = 0; i < values.count; i++) {
        const ir_inst *value = values.items[i];
        bytes += ps_scalar_bytes(value->op == IR_STORE ? value->memory->type
                                                       : ir_stored_type(value->type));
    }
    return bytes;
}

// Then the plain map has its warps exchange them, which is quicker still.
static bool reads_whole_lines(const planner *self) {
    const ps_key *key = self->scheduler->key;
    PS_FOR_EACH_IN_ROUND (inst, self->loop)
        if (inst->op == IR_LOAD && walks_row(self, inst) &&
            (!(key->fields[inst->memory->field].flags & PS_FIELD_ALIGNED) ||
             ir_enclosing(inst) != self->loop))
            return false;
    return key->target.has_ptx && ir_equals(self->loop->args[0], 0) &&
           ir_tunable_step(self->loop) == 1;
}

static void add_loop(planner *self, const ps_row_loop *found) {
    ps_row_plan *plan = &self->plan;
    plan->loops[found->loop->id] = found;
    plan->loop_count++;
    plan->needs_dealing |= found->is_ragged || found->effects.count || !reads_whole_lines(self);
    plan->round_bytes =
        (int)ps_greatest(plan->round_bytes, bytes_of(found->handed) + bytes_of(found->returned));
    plan->owner_bytes = (int)ps_greatest(plan->owner_bytes, bytes_of(found->context));
    for (const ir_inst *each = ir_enclosing(found->loop); each; each = ir_enclosing(each))
        plan->holds_row_loop[each->id] = true;
}

static void plan_loop(planner *self, const ir_inst *loop) {
    ps_arena *arena = self->scheduler->arena;
    const ir_function *element = self->scheduler->element;
    self->loop = loop;
    self->is_pinned = PS_NEW_ARRAY(arena, bool, ir_count_memories(element));
    self->is_listed = PS_NEW_ARRAY(arena, bool, element->id_count);
    self->plan.parts[ir_counter(loop)->id] = PS_PART_ANYONE; // An outer loop may have been tried.
    PS_FOR_EACH_IN_ROUND (inst, loop)
        self->plan.parts[inst->id] = PS_PART_ANYONE;
    pin_memories(self);
    while (!try_to_sort(self))
        continue;
    if (!is_worth_dealing(self))
        return;
    const bool *differs = self->plan.differs;
    ps_row_loop *found = PS_NEW(arena, ps_row_loop);
    found->loop = loop;
    found->is_ragged =
        ir_is_inside(loop, IR_IF) || differs[loop->args[0]->id] || differs[loop->args[1]->id];
    list_values(self, found);
    add_loop(self, found);
}

static bool is_left_early(const ir_inst *loop) {
    PS_FOR_EACH_IN_ROUND (inst, loop)
        if (inst->op == IR_EXIT && inst->link->id < loop->id)
            return true;
    return false;
}

static bool is_alike_for_all(const planner *self, const ir_inst *loop) {
    for (int i = 0; i < loop->arg_count; i++)
        if (self->plan.differs[loop->args[i]->id])
            return false;
    return !ir_is_inside(loop, IR_IF) && !is_left_early(loop);
}

// A whole group must reach a row loop together. It can through any IF, by taking both arms.
static void plan_block(planner *self, const ir_block *block) {
    for (const ir_inst *inst = block ? block->first : NULL; inst; inst = inst->next) {
        if (inst->op == IR_FOR && !is_left_early(inst) && can_deal(inst))
            plan_loop(self, inst);
        if (inst->op == IR_IF ||
            (inst->op == IR_FOR && !self->plan.loops[inst->id] && is_alike_for_all(self, inst))) {
            plan_block(self, inst->body);
            plan_block(self, inst->otherwise);
        }
    }
}

static void plan_cell(planner *self, const ir_memory *memory) {
    int64_t span = ir_memory_span(memory, 0);
    if (memory->is_stable || span <= NEAR || span > MAX_CELL_BYTES / ps_scalar_bytes(memory->type))
        return;
    ps_cell cell = {.items = PS_NEW_ARRAY(self->scheduler->arena, const ir_inst *, span)};
    const ir_inst *root = NULL;
    IR_FOR_EACH (inst, self->scheduler->element) {
        if (!ir_is_access(inst) || inst->memory != memory)
            continue;
        int64_t place = displacement(inst->args[0]);
        root = root ? root : ps_root_of(inst->args[0]);
        if (inst->op != IR_STORE || ir_enclosing(inst) || ps_root_of(inst->args[0]) != root ||
            place < 0 || place >= span || cell.items[place])
            return;
        cell.items[place] = inst;
        cell.count++;
    }
    if (cell.count < span)
        return;
    for (int i = 0; i < cell.count; i++)
        self->plan.fills_cell[cell.items[i]->id] = true;
    PS_APPEND(self->scheduler->arena, self->plan.cells, cell);
    self->plan.cell_bytes =
        (int)ps_greatest(self->plan.cell_bytes, (span | 1) * ps_scalar_bytes(memory->type));
}

// Members that have no instance skip all but what is pure.
static bool *find_differences(ps_arena *arena, const ir_function *element) {
    bool *differs = PS_NEW_ARRAY(arena, bool, element->id_count);
    IR_FOR_EACH (inst, element) {
        differs[inst->id] = inst->op == IR_COORD || !ir_is_pure(inst);
        for (int i = 0; i < inst->arg_count; i++)
            differs[inst->id] |= differs[inst->args[i]->id];
    }
    return differs;
}

static bool is_ragged_walk(planner *self, const ir_inst *loop) {
    self->loop = loop;
    if (!ir_tunable_step(loop) || !self->varies_across[loop->args[1]->id] ||
        ir_is_triangular(self->varies_across, loop))
        return false;
    PS_FOR_EACH_IN_ROUND (inst, loop)
        if (inst->op == IR_LOAD && walks_row(self, inst))
            return true;
    return false;
}

ps_row_plan ps_plan_rows(const ps_scheduler *scheduler) {
    ps_arena *arena = scheduler->arena;
    const ir_function *element = scheduler->element;
    int count = element->id_count;
    planner self = {
        .scheduler = scheduler,
        .plan = {.parts = PS_NEW_ARRAY(arena, ps_round_part, count),
                 .differs = find_differences(arena, element),
                 .loops = PS_NEW_ARRAY(arena, const ps_row_loop *, count),
                 .holds_row_loop = PS_NEW_ARRAY(arena, bool, count),
                 .fills_cell = PS_NEW_ARRAY(arena, bool, count)},
        .varies_across =
            ir_find_divergence(arena, element, 1U << ps_inner_axis(scheduler->key)).is_varying,
        .hoister = ir_new_hoister(arena, element)};
    plan_block(&self, element->body);
    for (int i = 0; i < scheduler->kernel->signature.field_count; i++)
        plan_cell(&self, scheduler->kernel->field_memories[i]);
    IR_FOR_EACH (inst, element)
        self.plan.has_ragged_walk = self.plan.has_ragged_walk || is_ragged_walk(&self, inst);
    return self.plan;
}
