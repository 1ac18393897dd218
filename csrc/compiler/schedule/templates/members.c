// Makes an entry point run its whole work-group, for a device that has no barriers.
//
// The group goes through the barriers, and the constructs that hold them, as one. Each stretch of
// code between those is a region, and gets a loop over the members; or, in SIMD form, over steps of
// as many members as there are lanes. What one region leaves to another is worked out again if that
// is cheap, and otherwise kept in an array with a place for each step.
#include "compiler/ir/rewrite.h"
#include "compiler/schedule/templates/templates.h"

enum { GROUP_LEVEL = 0, MAX_REPEATED_OPERATIONS = 40 };

// About an instruction of the old function.
typedef struct {
    bool holds_barrier;     // Or is one.
    bool precedes_barrier;  // A later statement of its block holds one.
    int region;             // Or GROUP_LEVEL.
    int cost;               // Of working it out again.
    bool is_kept;           // Another region uses it.
    bool steers;            // A construct at the group's level does.
    int last_region;        // The latest to have fetched it; or, of a BLOCK, to leave it jointly.
    const ir_memory *array; // Where it is kept. That of a BLOCK says which members have left.
    ir_inst *common;        // The group's variable for it. That of a BLOCK says that all have left.
    ir_inst *stand_in;      // Of a BLOCK: what members leave it by, in the region at hand.
    bool is_left_singly, has_lost_some;
} note;

typedef struct {
    ps_writer *writer;
    note *notes;                  // By id.
    ir_inst **values;             // By id.
    const ir_inst **declarations; // By memory id: the latest ARRAY.
    int width;

    // The region at hand.
    int region;
    ir_inst *step, *whole;
    const ir_inst *instances;
} splitter;

static note *note_of(const splitter *self, const ir_inst *inst) {
    return &self->notes[inst->id];
}

// Analysis

static bool find_barriers(splitter *self, const ir_block *block) {
    bool has_any = false;
    for (const ir_inst *inst = block ? block->last : NULL; inst; inst = inst->previous) {
        bool in_body = find_barriers(self, inst->body);
        bool holds = find_barriers(self, inst->otherwise) || in_body || inst->op == IR_BARRIER;
        *note_of(self, inst) = (note){.holds_barrier = holds, .precedes_barrier = has_any};
        has_any |= holds;
    }
    return has_any;
}

static bool is_at_group_level(const splitter *self, const ir_inst *inst) {
    return note_of(self, inst->op == IR_COUNTER ? inst->link : inst)->holds_barrier;
}

static int find_region(splitter *self, const ir_inst *inst) {
    const ir_inst *owner = ir_enclosing(inst);
    if (is_at_group_level(self, inst))
        return GROUP_LEVEL;
    if (owner && !is_at_group_level(self, owner))
        return note_of(self, owner)->region;
    bool continues = inst->previous && !is_at_group_level(self, inst->previous);
    return continues ? note_of(self, inst->previous)->region : ++self->region;
}

// Whether a barrier of `block` may follow `inst`. If so, members that leave there all leave.
static bool must_leave_jointly(const splitter *self, const ir_inst *inst, const ir_inst *block) {
    for (; inst != block; inst = ir_enclosing(inst))
        if (note_of(self, inst)->precedes_barrier ||
            (ir_is_loop(inst) && note_of(self, inst)->holds_barrier))
            return true;
    return false;
}

static int cost_of(const splitter *self, const ir_inst *inst) {
    if (ir_is_constant(inst) || is_at_group_level(self, inst))
        return 0;
    return note_of(self, inst)->cost;
}

static int find_cost(const splitter *self, const ir_inst *inst) {
    bool divides = (inst->op == IR_DIV || inst->op == IR_REM) && !ir_is_constant(inst->args[1]);
    if (!ir_op_has(inst->op, IR_PURE) || divides || ir_is_slow_math(inst))
        return MAX_REPEATED_OPERATIONS + 1;
    int cost = 1;
    for (int i = 0; i < inst->arg_count && cost <= MAX_REPEATED_OPERATIONS; i++)
        cost += cost_of(self, inst->args[i]);
    return cost;
}

static void note_use(splitter *self, const ir_inst *user, const ir_inst *used) {
    note *own = note_of(self, used);
    if (ir_is_constant(used) || own->region == GROUP_LEVEL ||
        own->region == note_of(self, user)->region)
        return;
    if (is_at_group_level(self, user))
        own->steers = true;
    else
        own->is_kept = own->cost > MAX_REPEATED_OPERATIONS;
}

static const ir_inst *declaration_for(const splitter *self, const ir_inst *inst) {
    bool is_private = ir_is_access(inst) && inst->memory->space == IR_PRIVATE;
    return is_private ? self->declarations[inst->memory->id] : NULL;
}

static void analyse(splitter *self, const ir_inst *inst) {
    note_of(self, inst)->region = find_region(self, inst);
    note_of(self, inst)->cost = find_cost(self, inst);
    for (int i = 0; i < inst->arg_count; i++)
        note_use(self, inst, inst->args[i]);
    if (inst->op == IR_GET || inst->op == IR_SET)
        note_use(self, inst, inst->link);
    else if (inst->op == IR_ARRAY)
        self->declarations[inst->memory->id] = inst;
    else if (declaration_for(self, inst))
        note_use(self, inst, declaration_for(self, inst));
    else if (inst->op == IR_EXIT && note_of(self, inst->link)->holds_barrier)
        note_of(self, inst->link)->is_left_singly |= !must_leave_jointly(self, inst, inst->link);
}

// What is kept

static void declare_array(splitter *self, const ir_inst *old, ps_scalar type, int kind) {
    ps_writer *w = self->writer;
    int64_t each = old->op == IR_ARRAY ? ir_memory_span(old->memory, 0) : 1;
    const ir_memory *array = note_of(self, old)->array = ps_new_memory(
        w->scheduler, (ir_memory){.space = IR_PRIVATE,
                                  .type = type == PS_BOOL ? PS_I32 : type,
                                  .name = old->op == IR_ARRAY ? old->memory->name : "kept",
                                  .rank = 1,
                                  .lengths = {each * w->strategy->group_size / self->width}});
    ps_write(
        w, (ir_inst){
               .op = IR_ARRAY, .memory = array, .lanes = old->lanes, .detail.kind = (int16_t)kind});
}

static void keep(splitter *self, const ir_inst *old, ir_inst *value) {
    ps_writer *w = self->writer;
    const ir_memory *array = note_of(self, old)->array;
    ps_write(w, (ir_inst){.op = IR_STORE,
                          .memory = array,
                          .lanes = old->lanes,
                          IR_ARGS(self->step, AS(array->type, value))});
}

static ir_inst *take_back(splitter *self, const ir_inst *old, ps_scalar type) {
    ps_writer *w = self->writer;
    const ir_memory *array = note_of(self, old)->array;
    return AS(type, ps_write(w, (ir_inst){.op = IR_LOAD,
                                          .type = array->type,
                                          .memory = array,
                                          .name = old->name,
                                          .lanes = old->lanes,
                                          .is_varying = true,
                                          IR_ARGS(self->step)}));
}

// Copying

static ir_inst *mapped(splitter *self, const ir_inst *old) {
    return ir_value_in(&self->writer->builder, self->values, old);
}

// The builder's rules know nothing of lanes.
static ir_inst *copy_exactly(splitter *self, const ir_inst *old) {
    ir_builder *builder = &self->writer->builder;
    builder->simplifies = false;
    ir_inst *inst = ir_is_construct(old) ? ir_open_like(builder, self->values, old)
                                         : ir_copy_with(builder, self->values, old);
    builder->simplifies = true;
    return inst;
}

static ir_inst *copy_access(splitter *self, const ir_inst *old, const ir_inst *declaration) {
    ps_writer *w = self->writer;
    ir_inst *start = MUL(self->step, (int)ir_memory_span(old->memory, 0));
    ir_inst *offset = ADD(mapped(self, old->args[0]), start), *access = copy_exactly(self, old);
    access->memory = note_of(self, declaration)->array;
    access->args[0] = offset;
    return access;
}

static void copy_exit(splitter *self, const ir_inst *old) {
    ps_writer *w = self->writer;
    note *block = note_of(self, old->link);
    if (must_leave_jointly(self, old, old->link)) {
        block->last_region = self->region;
        SET(block->common, TRUTH(true));
        ir_exit(&w->builder, self->whole);
    } else {
        block->has_lost_some = true;
        keep(self, old->link, TRUTH(true));
        ir_exit(&w->builder, block->stand_in);
    }
}

static void copy_block(splitter *self, const ir_block *old);

static ir_inst *copy_construct(splitter *self, const ir_inst *old) {
    ir_inst *construct = copy_exactly(self, old);
    copy_block(self, old->body);
    if (old->otherwise) {
        ir_otherwise(&self->writer->builder, construct);
        copy_block(self, old->otherwise);
    }
    ir_close(&self->writer->builder, construct);
    return construct;
}

static ir_inst *copy_declaration(splitter *self, const ir_inst *old) {
    ps_writer *w = self->writer;
    if (old->op == IR_ARRAY)
        self->declarations[old->memory->id] = old;
    if (!note_of(self, old)->is_kept)
        return copy_exactly(self, old);
    if (old->op == IR_VAR)
        keep(self, old, ir_integer(&w->builder, old->type, 0));
    return ir_create(&w->builder, old); // In no block. ir_open_like expects one.
}

static ir_inst *copy(splitter *self, const ir_inst *old) {
    ps_writer *w = self->writer;
    const ir_inst *declaration = declaration_for(self, old);
    if (old->op == IR_VAR || old->op == IR_ARRAY)
        return copy_declaration(self, old);
    if (declaration && note_of(self, declaration)->is_kept)
        return copy_access(self, old, declaration);
    if (old->op == IR_GET && note_of(self, old->link)->is_kept)
        return take_back(self, old->link, old->type);
    if (old->op == IR_GROUP_MEMBER) {
        ir_inst *first = MUL(self->step, self->width);
        return old->lanes ? ADD(first, ps_lane_numbers(w)) : first;
    }
    if (old->op == IR_SET && note_of(self, old->link)->is_kept)
        keep(self, old->link, mapped(self, old->args[0]));
    else if (old->op == IR_EXIT && note_of(self, old->link)->holds_barrier)
        copy_exit(self, old);
    else
        return ir_is_construct(old) ? copy_construct(self, old) : copy_exactly(self, old);
    return NULL;
}

static void copy_statement(splitter *self, const ir_inst *old) {
    ps_writer *w = self->writer;
    const note *own = note_of(self, old);
    ir_inst *value = self->values[old->id] = copy(self, old);
    if (own->is_kept && old->op != IR_VAR && old->op != IR_ARRAY)
        keep(self, old, value);
    if (own->steers && value->lanes)
        value = ps_write(w, (ir_inst){.op = IR_LANE, .type = value->type, IR_ARGS(value)});
    if (own->steers)
        SET(own->common, value);
}

static void copy_block(splitter *self, const ir_block *old) {
    for (const ir_inst *inst = old->first; inst; inst = inst->next)
        copy_statement(self, inst);
}

// Regions

// Gives the region at hand its own copy of each operand that comes from another.
static void fetch_operands(splitter *self, const ir_inst *user) {
    for (int i = 0; i < user->arg_count; i++) {
        const ir_inst *old = user->args[i];
        note *own = note_of(self, old);
        if (ir_is_constant(old) || own->region == GROUP_LEVEL || own->region == self->region ||
            own->last_region == self->region)
            continue;
        own->last_region = self->region;
        if (!own->is_kept)
            fetch_operands(self, old);
        self->values[old->id] = own->is_kept ? take_back(self, old, old->type) : copy(self, old);
    }
}

static void declare_for_group(splitter *self, const ir_inst *old) {
    note *own = note_of(self, old);
    if (own->steers)
        own->common = ir_variable(&self->writer->builder, old->type, "common");
    if (own->is_kept && old->op == IR_ARRAY)
        declare_array(self, old, old->memory->type, old->detail.kind);
    else if (own->is_kept)
        declare_array(self, old, old->type, IR_NOT_ZEROED);
}

// After the last barrier of a block, each member may leave it alone, and then skips its regions.
static void open_stand_ins(splitter *self, const ir_inst *first, const ir_inst *block) {
    if (!block || must_leave_jointly(self, first, block))
        return;
    open_stand_ins(self, first, ir_enclosing(block));
    ir_builder *builder = &self->writer->builder;
    note *own = note_of(self, block);
    if (!own->is_left_singly)
        return;
    own->stand_in = ir_open_with(builder, (ir_inst){.op = IR_BLOCK, .lanes = block->lanes});
    if (!own->has_lost_some)
        return;
    ir_inst *has_left = take_back(self, block, PS_BOOL);
    ir_inst *branch =
        ir_open_with(builder, (ir_inst){.op = IR_IF, .lanes = block->lanes, IR_ARGS(has_left)});
    ir_exit(builder, own->stand_in);
    ir_close(builder, branch);
}

static bool is_in_region(const splitter *self, const ir_inst *inst) {
    return inst && note_of(self, inst)->region == self->region;
}

static void write_step(splitter *self, const ir_inst *first) {
    ir_builder *builder = &self->writer->builder;
    const ir_block *outside = builder->block;
    if (self->instances)
        copy_exactly(self, self->instances);
    for (const ir_inst *inst = first; is_in_region(self, inst); inst = ir_following(inst))
        fetch_operands(self, inst);
    self->whole = ir_open(builder, IR_BLOCK, NULL);
    open_stand_ins(self, first, ir_enclosing(first));
    for (const ir_inst *inst = first; is_in_region(self, inst); inst = inst->next)
        copy_statement(self, inst);
    while (builder->block != outside)
        ir_close(builder, builder->block->owner);
}

static void write_region(splitter *self, const ir_inst *first) {
    ps_writer *w = self->writer;
    self->region = note_of(self, first)->region;
    for (const ir_inst *inst = first; is_in_region(self, inst); inst = inst->next)
        declare_for_group(self, inst);
    int fixed_size = w->scheduler->kernel->signature.group_size;
    FOR (step, 0, fixed_size ? VALUE(fixed_size / self->width) : GROUP_SIZE, 1) {
        DO_NOT_UNROLL();
        self->step = step;
        write_step(self, first);
    }
    for (const ir_inst *block = ir_enclosing(first); block; block = ir_enclosing(block))
        if (note_of(self, block)->last_region == self->region)
            ir_exit_if(&w->builder, VALUE(note_of(self, block)->common), self->values[block->id]);
}

// The group's level

static void split_block(splitter *self, const ir_block *old);

static ir_inst *open_for_group(splitter *self, const ir_inst *old) {
    ps_writer *w = self->writer;
    ir_inst *args[3] = {NULL};
    for (int i = 0; i < old->arg_count; i++) {
        const note *operand = note_of(self, old->args[i]);
        args[i] = operand->steers ? VALUE(operand->common) : mapped(self, old->args[i]);
    }
    if (old->op != IR_FOR)
        return ir_open(&w->builder, old->op, args[0]);
    ir_inst *loop = ir_open_for(&w->builder, args[0], args[1], args[2], old->detail);
    self->values[ir_counter(old)->id] = ps_named(ir_counter(loop), ir_counter(old)->name);
    return loop;
}

static void split_construct(splitter *self, const ir_inst *old) {
    ir_builder *builder = &self->writer->builder;
    ir_inst *construct = self->values[old->id] = open_for_group(self, old);
    if (old->op == IR_BLOCK)
        note_of(self, old)->common = ir_variable(builder, PS_BOOL, "all_leave");
    if (note_of(self, old)->is_left_singly)
        declare_array(self, old, PS_BOOL, 0);
    split_block(self, old->body);
    if (old->otherwise) {
        ir_otherwise(builder, construct);
        split_block(self, old->otherwise);
    }
    ir_close(builder, construct);
}

static void split_block(splitter *self, const ir_block *old) {
    for (const ir_inst *inst = old->first; inst; inst = inst->next) {
        if (!is_at_group_level(self, inst)) {
            if (!is_in_region(self, inst))
                write_region(self, inst);
        } else if (inst->op == IR_INSTANCES) { // Each region gets its own.
            self->instances = inst;
            split_block(self, inst->body);
            self->instances = NULL;
        } else if (ir_is_construct(inst)) {
            split_construct(self, inst);
        }
    }
}

void ps_loop_over_members(ps_writer *w) {
    ps_arena *arena = w->builder.arena;
    const ir_function *old = w->builder.function;
    if (w->strategy->group_size == 1 && !ir_contains(old, IR_BARRIER) &&
        !ir_contains(old, IR_GROUP_MEMBER))
        return;
    splitter self = {.writer = w,
                     .notes = PS_NEW_ARRAY(arena, note, old->id_count),
                     .values = PS_NEW_ARRAY(arena, ir_inst *, old->id_count),
                     .declarations =
                         PS_NEW_ARRAY(arena, const ir_inst *, w->scheduler->result->memory_count),
                     .width = w->strategy->is_simd ? w->strategy->width : 1};
    find_barriers(&self, old->body);
    IR_FOR_EACH (inst, old)
        analyse(&self, inst);
    self.region = GROUP_LEVEL;
    w->builder = ir_start_function(arena, true);
    w->builder.keeps_operators = true;
    split_block(&self, old->body);
    if (w->scheduler->kernel->optimize)
        ir_remove_dead_code(arena, w->builder.function);
}
