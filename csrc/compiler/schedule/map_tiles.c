// The tiles through which a tuned map takes several positions at once.
//
// A gather at a tile's own positions is nearly always in range, and its start aligned. A tile takes
// both for granted, which lets its loads merge. Its test says whether they are so.
#include "compiler/passes/loops/loops.h"
#include "compiler/schedule/scheduler.h"

// Beyond this, a CPU's tile is too slow to build for what it saves.
enum { MAX_CPU_TILE_IDS = 2000 };

// The `count` positions from start + coordinate.
typedef struct {
    const ir_inst *start, *coordinate;
    int count;
} tile_side;

typedef struct {
    ir_rewriter rewriter;
    unsigned axes; // Those along which some load is consecutive.
    ir_builder test;
    ir_inst *holds;  // Its result so far.
    int *start_bits; // By the id of a position's start: the low bits that are taken to be zero.
} tile_assumer;

static bool is_slot(const ir_inst *inst, ps_slot_kind kind) {
    return inst->op == IR_SLOT && inst->detail.kind == (int)kind;
}

static bool match_corner(const ir_inst *sum, tile_side *side) {
    if (sum->op != IR_ADD || !is_slot(sum->args[0], PS_SLOT_START) || sum->args[1]->op != IR_COORD)
        return false;
    *side = (tile_side){sum->args[0], sum->args[1], 1 << sum->args[1]->detail.index};
    return side->count > 1;
}

// min(a position of the tile, n - 1), for an `n` that the launch fixes.
static bool match_clamp(const tile_assumer *self, const ir_inst *clamp, tile_side *side) {
    if (clamp->op != IR_MIN || ps_is_float(clamp->type))
        return false;
    const ir_inst *index = clamp->args[0], *last = clamp->args[1];
    if (last->op != IR_ADD || last->args[0]->op != IR_SLOT || !ir_equals(last->args[1], -1))
        return false;
    int64_t shift = 0;
    if (index->op == IR_ADD && ir_is_constant(index->args[1])) {
        shift = index->args[1]->detail.integer;
        index = index->args[0];
    }
    return match_corner(index, side) && self->axes >> side->coordinate->detail.axis & 1 &&
           shift >= 0 && shift < side->count;
}

static void require_inside(tile_assumer *self, tile_side side, const ir_inst *last) {
    ir_builder *test = &self->test;
    ir_inst *start = ir_emit(test, *side.start);
    ir_inst *end = ir_binary(test, IR_ADD, start, ir_emit(test, *side.coordinate));
    ir_inst *is_inside =
        ir_binary(test, IR_LE, ir_with_integer(test, IR_ADD, end, side.count - 1),
                  ir_with_integer(test, IR_ADD, ir_emit(test, *last->args[0]), -1));
    self->holds = ir_both(test, self->holds, is_inside);
}

static void require_aligned(tile_assumer *self, tile_side side) {
    ir_builder *test = &self->test;
    ir_inst *low_bits = ir_with_integer(test, IR_AND, ir_emit(test, *side.start), side.count - 1);
    self->holds = ir_both(test, self->holds, ir_with_integer(test, IR_EQ, low_bits, 0));
    self->start_bits[side.start->id] = side.coordinate->detail.index;
}

static ir_inst *assume(ir_rewriter *rewriter, const ir_inst *old) {
    tile_assumer *self = (tile_assumer *)rewriter;
    tile_side side;
    if (self->start_bits[old->id]) {
        ir_inst model = *old;
        model.low_zero_bits = self->start_bits[old->id];
        return ir_emit(&rewriter->builder, model);
    }
    return match_clamp(self, old, &side) ? ir_mapped(rewriter, old->args[0])
                                         : ir_copy(rewriter, old);
}

static const ir_function *assume_inside(tile_assumer *self, const ps_scheduler *scheduler,
                                        const ir_function *tile) {
    ps_arena *arena = scheduler->arena;
    *self = (tile_assumer){.test = ir_start_function(arena, true),
                           .start_bits = PS_NEW_ARRAY(arena, int, tile->id_count)};
    self->holds = ir_integer(&self->test, PS_BOOL, 1);
    IR_FOR_EACH (inst, tile)
        if (inst->op == IR_LOAD && inst->memory->space == IR_FIELD &&
            scheduler->kernel->signature.fields[inst->memory->field].is_subscripted &&
            (scheduler->strategy.is_simd ||
             scheduler->key->fields[inst->memory->field].flags & PS_FIELD_ALIGNED))
            self->axes |= ps_unit_terms(inst->args[0], NULL);
    IR_FOR_EACH (inst, tile) {
        tile_side side;
        if (match_clamp(self, inst, &side))
            require_inside(self, side, inst->args[1]);
        else if (!scheduler->strategy.is_simd && match_corner(inst, &side) &&
                 self->axes >> side.coordinate->detail.axis & 1)
            require_aligned(self, side);
    }
    return ir_rewrite_and_simplify(&self->rewriter, arena, tile, assume);
}

// Their conditions may need loads that assume_inside has left without a clamp, so they come second.
static const ir_function *assume_runs(tile_assumer *self, const ir_function *tile) {
    ir_inst *fits = ir_variable(&self->test, PS_BOOL, "fits"), *are_runs = NULL;
    ir_inst *guard = ir_open(&self->test, IR_IF, self->holds);
    tile = ir_assume_runs(tile, &self->test, &are_runs);
    ir_set(&self->test, fits, are_runs);
    ir_close(&self->test, guard);
    self->holds = ir_get(&self->test, fits);
    return tile;
}

static const ps_body *finish_test(tile_assumer *self, const ps_scheduler *scheduler) {
    ir_result(&self->test, 0, self->holds);
    return ps_finish_body(scheduler, ps_assume_all_active(scheduler, self->test.function),
                          PS_AS_SINGLE);
}

// Whether an instance may run twice within one tile: all the tile's loads come before its stores.
static bool is_repeatable(const ir_function *element) {
    bool has_stored = false;
    IR_FOR_EACH (inst, element) {
        has_stored |= inst->op == IR_STORE;
        if (inst->op == IR_ATOMIC || (inst->op == IR_LOAD && has_stored) ||
            (inst->op == IR_STORE && ir_enclosing(inst)))
            return false;
    }
    return true;
}

typedef struct {
    ir_rewriter rewriter;
    const ps_scheduler *scheduler;
    unsigned axes;
} coordinate_limiter;

static ir_inst *limit_coordinate(ir_rewriter *rewriter, const ir_inst *old) {
    coordinate_limiter *self = (coordinate_limiter *)rewriter;
    ir_builder *builder = &rewriter->builder;
    ir_inst *copy = ir_copy(rewriter, old);
    if (old->op != IR_COORD || !(self->axes >> old->detail.axis & 1))
        return copy;
    ir_inst count = ps_slot_model(self->scheduler, PS_SLOT_COUNT, 0, old->detail.axis);
    ir_inst corner = *old;
    corner.op = IR_FIRST_COORD;
    ir_inst *is_inside = ir_binary(builder, IR_LT, copy, ir_emit(builder, count));
    return ir_select(builder, is_inside, copy, ir_emit(builder, corner));
}

// A long tile that an edge cuts repeats its first position. Taking its positions one by one would
// keep the whole launch waiting.
ps_tile ps_make_gpu_tile(const ps_scheduler *self) {
    const ps_strategy *strategy = &self->strategy;
    const ir_function *element = self->element;
    ps_tile tile = {.width = strategy->width};
    if (strategy->width * strategy->height == 1)
        return tile;
    tile.repeats_rows = strategy->has_loops && is_repeatable(element);
    tile.repeats_columns = tile.repeats_rows && strategy->is_pitched;
    int axis = ps_inner_axis(self->key);
    coordinate_limiter limiter = {.scheduler = self,
                                  .axes = (tile.repeats_columns ? 3U : 1U) << axis >> 1};
    if (tile.repeats_rows)
        element = ir_rewrite(&limiter.rewriter, self->arena, element, true, limit_coordinate);
    ir_inst pitch = ps_param_model(self, PS_LAUNCH_GROUP_WIDTH);
    ir_tile_side down = {axis - 1, strategy->height, NULL};
    ir_tile_side across = {axis, strategy->width, strategy->is_pitched ? &pitch : NULL};
    tile_assumer assumer;
    element = assume_inside(&assumer, self, ir_tile(self->arena, element, down, across));
    tile.test = finish_test(&assumer, self);
    tile.body = ps_finish_body(self, element, PS_AS_TILE);
    return tile;
}

// Whether a tile would be quicker than a step: by its tests, where little else takes the time, or
// by sharing a loop that starts from the position on `axis`.
static bool gains_by_tile(const ir_function *element, int axis) {
    bool is_light = true;
    IR_FOR_EACH (inst, element) {
        if (inst->op == IR_FOR && ps_unit_terms(inst->args[0], NULL) >> axis & 1)
            return true;
        is_light &=
            !ir_is_loop(inst) && !(ir_is_slow_math(inst) && inst->detail.kind != IR_MATH_SQRT);
    }
    return is_light;
}

static int vectors_across_tile(const ps_strategy *strategy, const ir_function *element, int axis) {
    if (!strategy->is_simd || strategy->pairs_vectors)
        return strategy->is_simd ? 2 : 0;
    return strategy->height > 1 ||
           (element->id_count <= MAX_CPU_TILE_IDS && gains_by_tile(element, axis));
}

typedef struct {
    ir_rewriter rewriter;
    int axis;
} corner_fixer;

static ir_inst *fix_corner(ir_rewriter *rewriter, const ir_inst *old) {
    return old->op == IR_COORD && old->detail.axis == ((corner_fixer *)rewriter)->axis
               ? ir_integer(&rewriter->builder, old->type, 0)
               : ir_copy(rewriter, old);
}

// A tile that spans the short axis starts from 0 on it, so each of its rows has a constant
// position.
static const ir_function *fix_short_axis(const ps_scheduler *self, const ir_function *tile) {
    const ps_key *key = self->key;
    corner_fixer fixer = {.axis = key->short_axis};
    return self->strategy.height == key->short_count && fixer.axis == ps_inner_axis(key) - 1
               ? ir_rewrite_and_simplify(&fixer.rewriter, self->arena, tile, fix_corner)
               : tile;
}

// Whole vectors, interleaved: one in each row, or two side by side.
ps_tile ps_make_cpu_tile(const ps_scheduler *self) {
    const ps_strategy *strategy = &self->strategy;
    const ir_function *element = self->element;
    int axis = ps_inner_axis(self->key), vectors = vectors_across_tile(strategy, element, axis);
    if (!vectors)
        return (ps_tile){0};
    ir_inst pitch = {.op = IR_CONST, .type = self->index_type, .detail.integer = strategy->width};
    if (vectors * strategy->height > 1)
        element = ir_tile(self->arena, element, (ir_tile_side){axis - 1, strategy->height, NULL},
                          (ir_tile_side){axis, vectors, &pitch});
    element = fix_short_axis(self, element);
    tile_assumer assumer;
    element = ir_expect_runs(self->arena, assume_inside(&assumer, self, element), axis,
                             strategy->width, self->index_type);
    element = ir_find_runs(self->arena, assume_runs(&assumer, element), axis, strategy->width);
    element = ps_assume_all_active(self, element);
    element = ir_flatten_components(self->arena, element, axis, strategy->width);
    const ps_body *test = finish_test(&assumer, self);
    return (ps_tile){.body = ps_finish_body(self, element, PS_AS_SIMD),
                     .test = test,
                     .width = vectors * strategy->width,
                     .always_fits = ir_equals(test->function->body->last->args[0], 1)};
}
