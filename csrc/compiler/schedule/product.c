// Finds a product's rows and columns, and splits each of its loops into operands and a round.
#include "compiler/schedule/product.h"

#include "base/integers.h"

enum {
    MAX_ELEMENT_IDS = 3000,
    MAX_OPERAND_BYTES = 64, // On each side, in all the loops.
    MAX_OPERAND_SIZE = 400, // Operations, likewise.
    MAX_TILE_SIZE = 512,    // Operations that a tile repeats.
    MAX_SUM_BYTES = 64,     // Of an instance.
    SLOW_MATH_SIZE = 16
};

typedef struct {
    ps_arena *arena;
    ps_product *product;
    ps_product_loop *loop;
    bool *is_seen; // By id.
    int size;
} splitter;

static unsigned needs_of(const splitter *self, const ir_inst *value) {
    return ir_needs(self->product->found, value);
}

static int size_of(const ir_inst *inst) {
    return ir_is_slow_math(inst) ? SLOW_MATH_SIZE : inst->arg_count > 0;
}

// The side that can work a value out by itself, or PS_SIDE_COUNT.
static ps_side side_of(const splitter *self, const ir_inst *value) {
    unsigned needs = needs_of(self, value);
    const unsigned *axes = self->product->axes;
    if (needs & (IR_NEEDS_CARRIED | IR_NEEDS_RESULT | IR_NEEDS_UNKNOWN) ||
        (needs & axes[PS_ROWS] && needs & axes[PS_COLUMNS]))
        return PS_SIDE_COUNT;
    return needs & axes[PS_COLUMNS] ? PS_COLUMNS : PS_ROWS;
}

static bool split(splitter *self, ir_inst *value) {
    unsigned needs = needs_of(self, value);
    if (!needs || self->is_seen[value->id])
        return true;
    self->is_seen[value->id] = true;
    ps_side side = side_of(self, value);
    if (side != PS_SIDE_COUNT) {
        PS_APPEND(self->arena, self->loop->sides[side].operands, value);
        self->loop->sides[side].bytes += ps_scalar_bytes(ps_panel_type(value));
        return true;
    }
    if (needs & IR_NEEDS_UNKNOWN)
        return false;
    if (!(needs & (IR_NEEDS_CARRIED | IR_NEEDS_COUNTER))) {
        PS_APPEND(self->arena, self->loop->held, value);
        return true;
    }
    self->size += size_of(value);
    for (int i = 0; i < value->arg_count; i++)
        if (!split(self, value->args[i]))
            return false;
    return value->op != IR_LOAD;
}

// Only as much of the path counts as the check's own side can tell.
static bool add_check(splitter *self, ir_check check) {
    ir_builder *builder = &self->product->found->builder;
    ir_inst *fails = ir_both(builder, check.is_reached, check.fails);
    if (side_of(self, fails) == PS_SIDE_COUNT)
        fails = check.fails;
    ps_side side = side_of(self, fails);
    if (side == PS_SIDE_COUNT)
        return false;
    ir_inst **may_fault = &self->loop->sides[side].may_fault;
    *may_fault = ir_binary(builder, IR_OR, *may_fault, fails);
    return true;
}

// By id: whether any of `roots` is computed from it.
static bool *find_sources(const splitter *self, ps_values roots) {
    const ir_function *values = self->product->found->builder.function;
    bool *is_source = PS_NEW_ARRAY(self->arena, bool, values->id_count);
    for (int i = 0; i < roots.count; i++)
        is_source[roots.items[i]->id] = true;
    for (const ir_inst *inst = values->body->last; inst; inst = inst->previous)
        for (int i = 0; is_source[inst->id] && i < inst->arg_count; i++)
            is_source[inst->args[i]->id] = true;
    return is_source;
}

static bool is_counter(const ir_inst *value) {
    return value->op == IR_OPERAND && value->detail.kind == IR_NEEDS_COUNTER >> IR_NEEDS_SHIFT;
}

// The key has no strides of gathers. One that is not in C order is most often transposed.
static unsigned terms_on_first_axis(const ir_inst *offset, const ir_memory *memory,
                                    const ir_inst *counter) {
    if (offset->op == IR_ADD)
        return terms_on_first_axis(offset->args[0], memory, counter) |
               terms_on_first_axis(offset->args[1], memory, counter);
    const ir_inst *stride = offset->op == IR_MUL ? offset->args[1] : offset;
    bool is_first = stride->op == IR_SLOT && stride->detail.kind == PS_SLOT_STRIDE &&
                    stride->detail.axis == memory->rank - 1;
    return is_first && stride != offset ? ps_unit_terms(offset->args[0], counter) : 0;
}

// What the neighbours in memory of a load differ in.
static unsigned fastest_terms(const ir_inst *load, const ir_inst *counter) {
    unsigned terms = ps_unit_terms(load->args[0], counter);
    return terms ? terms : terms_on_first_axis(load->args[0], load->memory, counter);
}

// Weighs a side's loads by whether the next round or the next position reads on from them.
static bool examine_side(splitter *self, ps_side number) {
    ps_product_side *side = &self->loop->sides[number];
    const bool *is_source = find_sources(self, side->operands);
    unsigned axes = self->product->axes[number], last_axis = 1U << (31 - __builtin_clz(axes));
    const ir_inst *counter = NULL;
    int size = 0, votes = 0;
    IR_FOR_EACH (inst, self->product->found->builder.function) {
        if (!is_source[inst->id])
            continue;
        size += size_of(inst);
        if (is_counter(inst) && inst->detail.index == self->loop->nest.depth - 1)
            counter = inst;
        unsigned needs = needs_of(self, inst);
        if (!(needs & axes) || !(needs & IR_NEEDS_COUNTER))
            continue;
        side->size += size_of(inst);
        if (inst->op == IR_LOAD) {
            unsigned terms = fastest_terms(inst, counter);
            votes += terms & last_axis ? -1 : (terms & PS_COUNTER_TERM) != 0;
        }
    }
    side->lies_along_rounds = votes > 0;
    return size <= MAX_OPERAND_SIZE;
}

// The operations that differ between all instances of a tile, or -1 if some value is not to be had.
static int measure_starts(const splitter *self, ps_values starts) {
    const bool *is_source = find_sources(self, starts);
    int size = 0;
    IR_FOR_EACH (inst, self->product->found->builder.function) {
        if (is_source[inst->id] && needs_of(self, inst) & IR_NEEDS_UNKNOWN)
            return -1;
        size += is_source[inst->id] && side_of(self, inst) == PS_SIDE_COUNT ? size_of(inst) : 0;
    }
    return size;
}

static ir_inst *count_all_rounds(ir_builder *builder, const ir_nest *nest) {
    ir_inst *total = nest->levels[0].rounds;
    for (int i = 1; i < nest->depth; i++)
        total = ir_with_integer(builder, IR_MIN,
                                ir_binary(builder, IR_MUL, total, nest->levels[i].rounds),
                                IR_TOO_MANY_ROUNDS);
    return ir_convert(builder, PS_I32, total);
}

static bool split_round(splitter *self) {
    ps_product_loop *loop = self->loop;
    ir_builder *builder = &self->product->found->builder;
    self->is_seen = PS_NEW_ARRAY(self->arena, bool, builder->function->id_count);
    for (int i = 0; i < loop->nest.carried.count; i++)
        if (!split(self, loop->nest.carried.items[i].next))
            return false;
    for (ps_side side = 0; side < PS_SIDE_COUNT; side++)
        loop->sides[side].may_fault = ir_integer(builder, PS_BOOL, 0);
    for (int i = 0; i < loop->nest.checks.count; i++)
        if (!add_check(self, loop->nest.checks.items[i]))
            return false;
    return examine_side(self, PS_ROWS) && examine_side(self, PS_COLUMNS);
}

// `follows_all` says that every earlier nest has been added, so that their results are at hand.
static bool add_loop(ps_arena *arena, ps_product *product, int number, bool follows_all) {
    ps_product_loop loop = {.nest = product->found->nests.items[number],
                            .first_sum = product->sums.count};
    splitter self = {.arena = arena, .product = product, .loop = &loop};
    if (!split_round(&self) || self.size > MAX_TILE_SIZE / 4)
        return false;
    ps_values starts = {0};
    for (int i = 0; i < loop.nest.carried.count; i++)
        PS_APPEND(arena, starts, loop.nest.carried.items[i].start);
    for (int i = 0; i < loop.held.count; i++)
        PS_APPEND(arena, starts, loop.held.items[i]);
    PS_APPEND(arena, starts, loop.nest.is_reached);
    int start_size = measure_starts(&self, starts);
    for (int i = 0; i < starts.count; i++)
        if (start_size < 0 || (!follows_all && needs_of(&self, starts.items[i]) & IR_NEEDS_RESULT))
            return false;
    for (int i = 0; i < starts.count - 1; i++) {
        PS_APPEND(arena, product->sums, starts.items[i]);
        product->sum_bytes += ps_scalar_bytes(ps_panel_type(starts.items[i]));
    }
    product->round_size = (int)ps_greatest(product->round_size, self.size);
    product->start_size = (int)ps_greatest(product->start_size, start_size);
    loop.total = count_all_rounds(&product->found->builder, &loop.nest);
    PS_APPEND(arena, product->loops, loop);
    return true;
}

static unsigned axes_of_load(ir_nests *found, const ir_inst *inst) {
    unsigned needs = inst->op == IR_LOAD ? ir_needs(found, inst) : 0;
    return needs & IR_NEEDS_COUNTER ? needs & IR_NEEDS_AXES : 0;
}

// The columns have the inner axis, so that neighbours store side by side.
static bool find_axes(ps_product *product, int inner_axis) {
    unsigned with_inner = 0, without = 0;
    IR_FOR_EACH (inst, product->found->builder.function) {
        unsigned axes = axes_of_load(product->found, inst);
        *(axes >> inner_axis & 1 ? &with_inner : &without) |= axes;
    }
    product->axes[PS_ROWS] = without & ~with_inner;
    product->axes[PS_COLUMNS] = with_inner & ~without;
    return product->axes[PS_ROWS] && product->axes[PS_COLUMNS];
}

// Each side must have something to stage, and room for it.
static bool suits_panels(const ps_product *product) {
    for (ps_side side = 0; side < PS_SIDE_COUNT; side++) {
        int bytes = 0;
        for (int i = 0; i < product->loops.count; i++)
            bytes += product->loops.items[i].sides[side].bytes;
        if (!bytes || bytes > MAX_OPERAND_BYTES)
            return false;
    }
    return product->sum_bytes <= MAX_SUM_BYTES;
}

ps_product *ps_find_product(const ps_scheduler *self, const ir_function *element) {
    if (self->key->rank < 2 || self->kernel->private_bytes || element->id_count > MAX_ELEMENT_IDS)
        return NULL;
    // Lanes that finish together could not take turns at a lock.
    if (ir_find_function_traits(element).awaits_atomics)
        return NULL;
    ps_product *product = PS_NEW(self->arena, ps_product);
    product->element = element;
    product->found = ir_find_nests(self->arena, element);
    if (!find_axes(product, ps_inner_axis(self->key)))
        return NULL;
    for (int i = 0; i < product->found->nests.count; i++)
        add_loop(self->arena, product, i, product->loops.count == i);
    return suits_panels(product) ? product : NULL;
}

static ir_inst *copy_value(ir_rewriter *rewriter, const ir_inst *value) {
    if (!ir_is_constant(value) && !rewriter->values[value->id]) {
        for (int i = 0; i < value->arg_count; i++)
            copy_value(rewriter, value->args[i]);
        rewriter->values[value->id] = ir_copy(rewriter, value);
    }
    return ir_mapped(rewriter, value);
}

// Its result is the rounds of the longest loop. It is 0 if a nest has none, since the checks in its
// outer loops would then be missed.
static const ir_function *write_rounds(ps_arena *arena, const ps_product *product) {
    ir_rewriter rewriter;
    ir_rewrite_start(&rewriter, arena, product->found->builder.function, true, NULL);
    ir_builder *builder = &rewriter.builder;
    ir_inst *none = ir_integer(builder, PS_I32, 0), *most = none;
    ir_inst *all_run = ir_integer(builder, PS_BOOL, 1);
    for (int i = 0; i < product->loops.count; i++) {
        ir_inst *total = copy_value(&rewriter, product->loops.items[i].total);
        most = ir_binary(builder, IR_MAX, most, total);
        if (product->loops.items[i].nest.depth > 1)
            all_run = ir_both(builder, all_run, ir_binary(builder, IR_NE, total, none));
    }
    ir_result(builder, 0, ir_select(builder, all_run, most, none));
    return builder->function;
}

static int lanes_of(const ps_scheduler *self) {
    if (self->key->target.schedule != PS_SCHEDULE_CPU)
        return 1;
    return ps_simd_lanes(self,
                         &(ps_traits){.body.has_slow_math = self->kernel->traits.has_slow_math});
}

void ps_offer_product(const ps_scheduler *self, const ps_product *product, ps_offer *offer) {
    int size = (int)ps_greatest(ps_greatest(product->round_size, product->start_size / 2), 1);
    offer->axes[PS_ROWS] = product->axes[PS_ROWS];
    offer->axes[PS_COLUMNS] = product->axes[PS_COLUMNS];
    offer->lanes = lanes_of(self);
    offer->sum_bytes = product->sum_bytes;
    offer->most_instances = (int)ps_greatest(MAX_TILE_SIZE / size, 1);
    offer->rounds = write_rounds(self->arena, product);
    offer->idle_clamps = ps_write_idle_clamps(self, product);
}

ps_strategy ps_choose_product_strategy(const ps_scheduler *self) {
    const ps_sizes_key *sizes = &self->key->sizes;
    int lanes = lanes_of(self);
    return (ps_strategy){.kind = lanes > 1 ? PS_TEMPLATE_PRODUCT_CPU : PS_TEMPLATE_PRODUCT_GPU,
                         .width = lanes > 1 ? lanes : sizes->tile[PS_COLUMNS],
                         .height = lanes > 1 ? 1 : sizes->tile[PS_ROWS],
                         .is_simd = lanes > 1,
                         .has_loops = true,
                         .group_size = sizes->group[PS_ROWS] * sizes->group[PS_COLUMNS]};
}

typedef struct {
    ir_rewriter rewriter;
    const ps_product *product;
} cutter;

const ps_product_loop *ps_product_loop_round(const ps_product *product, const ir_inst *inst) {
    for (int i = 0; i < product->loops.count; i++)
        if (ir_lies_in(inst, product->loops.items[i].nest.loop))
            return &product->loops.items[i];
    return NULL;
}

static ir_inst *take_sums(ir_rewriter *rewriter, const ir_inst *old) {
    const ps_product_loop *loop = ps_product_loop_round(((cutter *)rewriter)->product, old);
    if (!loop)
        return ir_copy(rewriter, old);
    for (int i = 0; i < loop->nest.carried.count; i++) {
        ir_inst *variable = ir_mapped(rewriter, loop->nest.carried.items[i].variable);
        ir_set(&rewriter->builder, variable,
               ir_operand(&rewriter->builder, variable->type, 0, loop->first_sum + i));
    }
    return NULL;
}

// No check of a product's loop needs what an atomic gives. They seldom run, so they stay short.
static ir_inst *keep_checks(ir_rewriter *rewriter, const ir_inst *old) {
    if (old->op == IR_ATOMIC)
        return ir_integer(&rewriter->builder, old->type, 0);
    if (ir_op_has(old->op, IR_EFFECT) && !ps_product_loop_round(((cutter *)rewriter)->product, old))
        return NULL;
    ir_inst *copy = ir_copy(rewriter, old);
    if (old->op == IR_FOR)
        copy->detail.axis = IR_NO_UNROLL;
    return copy;
}

static const ir_function *cut(const ps_scheduler *self, ir_rewrite_rule *rule) {
    cutter pass = {.product = self->product};
    return ir_simplify(self->arena,
                       ir_rewrite(&pass.rewriter, self->arena, self->product->element, true, rule));
}

const ir_function *ps_product_finish(const ps_scheduler *self) {
    return cut(self, take_sums);
}

const ir_function *ps_product_checks(const ps_scheduler *self) {
    return cut(self, keep_checks);
}
