// The template of a product on a CPU. A work-item takes a block of BLOCK_ROWS rows and
// BLOCK_VECTORS vectors of columns. Its sums and panels are private arrays that fit the second
// cache, and a tile of the sums at a time stays in registers for a chunk of rounds.
#include <string.h>

#include "compiler/schedule/templates/products/products.h"

enum {
    LONGEST_CHUNK = 128, // A strip of the columns' panel then fits the first cache.
    MAX_PANEL_BYTES = 384 * 1024
};

// A private array, which takes scalars or vectors, each counted in its own size.
typedef const ir_memory *array;

typedef struct {
    const ps_product *product;
    ps_product_block block;
    int lanes, tile[PS_SIDE_COUNT];
    int room[PS_SIDE_COUNT];                                // In rows, and in vectors.
    ir_inst *length[PS_SIDE_COUNT], *padded[PS_SIDE_COUNT]; // The latter to whole tiles.
    array *coordinates; // By axis: of each row, or of each vector's first lane.
    array *sums;
    ir_inst *may_fault; // A vector.
} block;

typedef struct {
    const ps_product_loop *loop;
    int room;        // In rounds.
    ir_inst *length; // Likewise.
    bool packs_rows; // Otherwise each tile works out its own rows' operands.
    array counters[IR_MAX_NEST_DEPTH];
    array *panels[PS_SIDE_COUNT]; // By operand.
} chunk;

static array new_array(ps_writer *w, const char *name, ps_scalar type, int vectors) {
    array memory = ps_new_memory(
        w->scheduler,
        (ir_memory){
            .space = IR_PRIVATE, .type = type, .name = name, .rank = 1, .lengths = {vectors}});
    ps_write(w, (ir_inst){.op = IR_ARRAY,
                          .memory = memory,
                          .detail.kind = IR_NOT_ZEROED,
                          .lanes = (uint8_t)w->strategy->width});
    return memory;
}

static ir_inst *load(ps_writer *w, array from, ir_inst *index, int lanes) {
    return ps_write(w, (ir_inst){.op = IR_LOAD,
                                 .type = from->type,
                                 .memory = from,
                                 .lanes = (uint8_t)lanes,
                                 IR_ARGS(index)});
}

static void store(ps_writer *w, array to, ir_inst *index, ir_inst *value, int lanes) {
    ps_write(w, (ir_inst){.op = IR_STORE,
                          .memory = to,
                          .lanes = (uint8_t)lanes,
                          IR_ARGS(index, ps_as_stored(w, VALUE(value)))});
}

static ir_inst *round_up(ps_writer *w, ir_inst *number, int multiple) {
    return MUL(DIV_UP(number, multiple), multiple);
}

static ir_inst *any_lane(ps_writer *w, ir_inst *condition) {
    return NOT(ps_in_all_lanes(w, NOT(condition)));
}

static ir_inst *new_vector(ps_writer *w, ps_scalar type, const char *name) {
    ir_inst *variable = ir_variable(&w->builder, type, name);
    variable->lanes = (uint8_t)w->strategy->width;
    return variable;
}

// Each position costs divisions, so they are listed once.
static void list_positions(ps_writer *w, block *b, ps_side side) {
    unsigned axes = b->product->axes[side];
    for (int axis = 0; axis < w->rank; axis++)
        if (axes >> axis & 1)
            b->coordinates[axis] = new_array(w, "coordinates", w->scheduler->index_type,
                                             (b->room[side] + b->lanes - 1) / b->lanes);
    FOR (n, 0, round_up(w, b->padded[side], b->lanes), 1) {
        DO_NOT_UNROLL();
        ps_coordinates at;
        ps_locate_on_side(w, &at, side, ADD(b->block.first[side], n));
        for (int axis = 0; axis < w->rank; axis++)
            if (axes >> axis & 1)
                store(w, b->coordinates[axis], n, at.on[axis], 0);
    }
}

static void look_up(ps_writer *w, const block *b, ps_coordinates *at, ps_side side, ir_inst *n,
                    int lanes) {
    for (int axis = 0; axis < w->rank; axis++)
        if (b->product->axes[side] >> axis & 1)
            at->on[axis] = load(w, b->coordinates[axis], n, lanes);
}

// Lanes past the end of a row repeat its last position.
static void look_up_columns(ps_writer *w, const block *b, ps_coordinates *at, ir_inst *vector) {
    look_up(w, b, at, PS_COLUMNS, vector, 0);
    at->on[w->inner] = MIN(ADD(at->on[w->inner], ps_lane_numbers(w)), SUB(COUNT(w->inner), 1));
}

// The sums lie strip by strip, in the order that the tiles take them.
static ir_inst *place_of_sum(ps_writer *w, const block *b, ir_inst *row, ir_inst *vector) {
    int width = b->tile[PS_COLUMNS];
    ir_inst *strip_row = ADD(MUL(DIV_SMALL(vector, width), b->padded[PS_ROWS]), row);
    return ADD(MUL(strip_row, width), AND(vector, width - 1));
}

static ps_tuple load_sums(ps_writer *w, const block *b, ir_inst *place, int count) {
    ps_tuple sums = ps_new_tuple(w, b->product->sums.count);
    for (int i = 0; i < count; i++)
        sums.items[i] =
            ps_from_stored(w, b->product->sums.items[i], load(w, b->sums[i], place, b->lanes));
    return sums;
}

// Returns the rounds to run, which are none where no instance of the block reaches the loop.
static ir_inst *start_sums(ps_writer *w, const block *b, const ps_product_loop *loop) {
    ir_inst *is_reached = new_vector(w, PS_BOOL, "is_reached");
    FOR (vector, 0, b->padded[PS_COLUMNS], 1) {
        DO_NOT_UNROLL();
        ps_place place = ps_new_place(w, loop, b->block.at);
        look_up_columns(w, b, &place.at, vector);
        FOR (row, 0, b->padded[PS_ROWS], 1) {
            DO_NOT_UNROLL();
            look_up(w, b, &place.at, PS_ROWS, row, 0);
            ir_inst *index = place_of_sum(w, b, row, vector);
            place.sums = load_sums(w, b, index, loop->first_sum).items;
            for (int i = loop->first_sum; i < loop->first_sum + ps_count_sums(loop); i++)
                store(w, b->sums[i], index, ps_evaluate(w, &place, b->product->sums.items[i]),
                      b->lanes);
            SET(is_reached, OR(is_reached, ps_evaluate(w, &place, loop->nest.is_reached)));
        }
    }
    LET(rounds, SELECT(any_lane(w, VALUE(is_reached)), ps_evaluate_uniform(w, loop->total), 0));
    return rounds;
}

// Where a row's operands are used only a few times, packing them costs more than reading them.
static bool should_pack_rows(const ps_writer *w, const ps_product_side *rows) {
    enum { PLAIN_LOAD_SIZE = 4 };
    return !w->scheduler->key->sizes.has_few_columns || !ir_equals(rows->may_fault, 0) ||
           rows->size > PLAIN_LOAD_SIZE * rows->operands.count;
}

static chunk declare_chunk(ps_writer *w, const block *b, const ps_product_loop *loop) {
    int scalars[] = {[PS_ROWS] = b->room[PS_ROWS], [PS_COLUMNS] = b->room[PS_COLUMNS] * b->lanes};
    int bytes = scalars[PS_ROWS] * loop->sides[PS_ROWS].bytes +
                scalars[PS_COLUMNS] * loop->sides[PS_COLUMNS].bytes;
    chunk self = {.loop = loop,
                  .room = LONGEST_CHUNK,
                  .packs_rows = should_pack_rows(w, &loop->sides[PS_ROWS])};
    while (self.room > b->lanes && self.room * bytes * b->product->loops.count > MAX_PANEL_BYTES)
        self.room /= 2;
    for (int depth = 0; depth < loop->nest.depth; depth++)
        self.counters[depth] =
            new_array(w, "counters", loop->nest.levels[depth].start->type, self.room / b->lanes);
    for (ps_side side = 0; side < PS_SIDE_COUNT; side++) {
        ps_values operands = loop->sides[side].operands;
        self.panels[side] = PS_NEW_ARRAY(w->builder.arena, array, operands.count);
        for (int i = 0; i < operands.count; i++)
            self.panels[side][i] =
                new_array(w, side == PS_ROWS ? "row_panel" : "column_panel",
                          ps_panel_type(operands.items[i]), scalars[side] * self.room / b->lanes);
    }
    return self;
}

// Rounds past the end repeat the last.
static void list_rounds(ps_writer *w, const block *b, const chunk *c, ir_inst *first) {
    FOR (n, 0, round_up(w, c->length, b->lanes), 1) {
        DO_NOT_UNROLL();
        ps_place place = ps_new_place(w, c->loop, b->block.at);
        ps_locate_round(w, &place, ADD(first, MIN(n, SUB(c->length, 1))));
        for (int depth = 0; depth < c->loop->nest.depth; depth++)
            store(w, c->counters[depth], n, place.counters[depth], 0);
    }
}

static void look_up_round(ps_writer *w, const chunk *c, ps_place *place, ir_inst *n, int lanes) {
    for (int depth = 0; depth < c->loop->nest.depth; depth++)
        place->counters[depth] = load(w, c->counters[depth], n, lanes);
}

// The rows' lanes go whichever way their loads are consecutive.
static bool has_rounds_in_lanes(const chunk *c, ps_side side) {
    return side == PS_ROWS && c->loop->sides[side].lies_along_rounds;
}

// Packs one vector. Of `position` and `round`, the one that is in lanes counts vectors.
static void pack_vector(ps_writer *w, const block *b, const chunk *c, ps_side side,
                        ir_inst *position, ir_inst *round) {
    const ps_product_side *of = &c->loop->sides[side];
    bool is_rounds = has_rounds_in_lanes(c, side);
    int width = side == PS_COLUMNS ? b->tile[side] : 1;
    ps_place place = ps_new_place(w, c->loop, b->block.at);
    look_up_round(w, c, &place, round, is_rounds ? b->lanes : 0);
    if (side == PS_COLUMNS)
        look_up_columns(w, b, &place.at, position);
    else
        look_up(w, b, &place.at, side, position, is_rounds ? 0 : b->lanes);
    ir_inst *strip = MUL(DIV_SMALL(position, width), is_rounds ? c->room / b->lanes : c->room);
    ir_inst *index = ADD(MUL(ADD(strip, round), width), AND(position, width - 1));
    for (int i = 0; i < of->operands.count; i++)
        store(w, c->panels[side][i], index, ps_evaluate(w, &place, of->operands.items[i]),
              b->lanes);
    SET(b->may_fault, OR(b->may_fault, ps_evaluate(w, &place, of->may_fault)));
}

// Columns that lie along the rounds are gathered, from lines that the next round needs again.
// Otherwise the rounds go outside, and what they decide is worked out once.
static void pack(ps_writer *w, const block *b, const chunk *c, ps_side side) {
    bool is_rounds = has_rounds_in_lanes(c, side);
    bool is_along = side == PS_COLUMNS && c->loop->sides[side].lies_along_rounds;
    ir_inst *rounds = DIV_UP(c->length, is_rounds ? b->lanes : 1);
    ir_inst *positions = DIV_UP(b->padded[side], side == PS_ROWS && !is_rounds ? b->lanes : 1);
    FOR (outer, 0, is_along ? positions : rounds, 1) {
        DO_NOT_UNROLL();
        FOR (inner, 0, is_along ? rounds : positions, 1) {
            DO_NOT_UNROLL();
            pack_vector(w, b, c, side, is_along ? outer : inner, is_along ? inner : outer);
        }
    }
}

// The operands of each of the tile's rows, as scalars, or of each of its vectors.
static ps_tuple *read_panels(ps_writer *w, const block *b, const chunk *c, ps_side side,
                             ir_inst *first, ir_inst *round) {
    ir_inst *start = ADD(MUL(first, c->room), MUL(round, side == PS_COLUMNS ? b->tile[side] : 1));
    int step = has_rounds_in_lanes(c, side) ? c->room : 1;
    if (side == PS_ROWS && !has_rounds_in_lanes(c, side))
        start = ADD(ADD(MUL(AND(first, -b->lanes), c->room), AND(first, b->lanes - 1)),
                    MUL(round, b->lanes));
    ps_tuple *items = PS_NEW_ARRAY(w->builder.arena, ps_tuple, b->tile[side]);
    for (int n = 0; n < b->tile[side]; n++) {
        items[n] = ps_new_tuple(w, c->loop->sides[side].operands.count);
        for (int i = 0; i < items[n].count; i++)
            items[n].items[i] = load(w, c->panels[side][i], ADD(start, n * step),
                                     side == PS_COLUMNS ? b->lanes : 0);
    }
    return items;
}

// If the operand is a load whose offset adds something of the round to something of the row, that
// last part. Else NULL.
static const ir_inst *row_term(const block *b, const ir_inst *operand) {
    const ir_inst *sum = operand->op == IR_LOAD ? operand->args[0] : operand;
    for (int i = 0; sum != operand && sum->op == IR_ADD && i < 2; i++)
        if (!(ir_needs(b->product->found, sum->args[i]) & IR_NEEDS_COUNTER) &&
            !(ir_needs(b->product->found, sum->args[!i]) & IR_NEEDS_AXES))
            return sum->args[i];
    return NULL;
}

// Such a load keeps its distance from the first row's. Added as longs, that is part of an address.
static void follow_first_row(ps_writer *w, const block *b, ps_place *first, ps_place *place,
                             const ir_inst *operand) {
    const ir_inst *term = row_term(b, operand);
    if (!term)
        return;
    ir_inst *own = ps_evaluate(w, place, term), *offset = ps_evaluate(w, first, operand->args[0]);
    ir_inst *distance = ir_binary(&w->builder, IR_SUB, own, ps_evaluate(w, first, term));
    place->values[operand->args[0]->id] = ADD(AS(PS_I64, offset), AS(PS_I64, distance));
}

static ps_tuple *read_rows(ps_writer *w, const block *b, const chunk *c, const ps_coordinates *rows,
                           ir_inst *round) {
    ps_values operands = c->loop->sides[PS_ROWS].operands;
    ps_tuple *items = PS_NEW_ARRAY(w->builder.arena, ps_tuple, b->tile[PS_ROWS]);
    ps_place first = ps_new_place(w, c->loop, rows[0]);
    look_up_round(w, c, &first, round, 0);
    for (int n = 0; n < b->tile[PS_ROWS]; n++) {
        ps_place place = ps_new_place(w, c->loop, rows[n]);
        memcpy(place.counters, first.counters, sizeof place.counters);
        items[n] = ps_new_tuple(w, operands.count);
        for (int i = 0; i < operands.count; i++) {
            follow_first_row(w, b, &first, &place, operands.items[i]);
            items[n].items[i] = ps_as_stored(w, ps_evaluate(w, &place, operands.items[i]));
        }
    }
    return items;
}

static void take_tile(ps_writer *w, const block *b, const chunk *c, ir_inst *row, ir_inst *vector) {
    const ps_product_loop *loop = c->loop;
    int width = b->tile[PS_COLUMNS], size = b->tile[PS_ROWS] * width;
    ir_inst *corner = ADD(MUL(vector, b->padded[PS_ROWS]), MUL(row, width));
    ps_tuple *sums = PS_NEW_ARRAY(w->builder.arena, ps_tuple, size);
    for (int n = 0; n < size; n++) {
        sums[n] = load_sums(w, b, ADD(corner, n), loop->first_sum + ps_count_sums(loop));
        for (int i = loop->first_sum; i < loop->first_sum + ps_count_sums(loop); i++)
            sums[n].items[i] = ps_start_variable(w, "sum", sums[n].items[i]);
    }
    ps_coordinates *at = PS_NEW_ARRAY(w->builder.arena, ps_coordinates, b->tile[PS_ROWS]);
    for (int n = 0; n < b->tile[PS_ROWS]; n++) {
        at[n] = b->block.at;
        look_up(w, b, &at[n], PS_ROWS, ADD(row, n), 0);
    }
    FOR (round, 0, c->length, 1) {
        DO_NOT_UNROLL();
        const ps_tuple *rows = c->packs_rows ? read_panels(w, b, c, PS_ROWS, row, round)
                                             : read_rows(w, b, c, at, round);
        const ps_tuple *columns = read_panels(w, b, c, PS_COLUMNS, vector, round);
        for (int n = 0; n < size; n++)
            ps_take_round(w, loop, sums[n].items,
                          (ps_tuple[]){rows[n / width], columns[n % width]});
    }
    for (int n = 0; n < size; n++)
        for (int i = loop->first_sum; i < loop->first_sum + loop->nest.carried.count; i++)
            store(w, b->sums[i], ADD(corner, n), sums[n].items[i], b->lanes);
}

static void run_loop(ps_writer *w, const block *b, const ps_product_loop *loop) {
    ir_inst *rounds = start_sums(w, b, loop);
    chunk c = declare_chunk(w, b, loop);
    FOR (first, 0, rounds, c.room) {
        DO_NOT_UNROLL();
        c.length = ps_named(MIN(SUB(rounds, first), c.room), "length");
        list_rounds(w, b, &c, first);
        if (c.packs_rows)
            pack(w, b, &c, PS_ROWS);
        pack(w, b, &c, PS_COLUMNS);
        FOR (vector, 0, b->padded[PS_COLUMNS], b->tile[PS_COLUMNS]) {
            DO_NOT_UNROLL();
            FOR (row, 0, b->padded[PS_ROWS], b->tile[PS_ROWS]) {
                DO_NOT_UNROLL();
                take_tile(w, b, &c, row, vector);
            }
        }
    }
}

// Staging may have tried checks that no instance reaches, so the source's own loops have the say.
static void report_faults(ps_writer *w, const ps_coordinates *at, ir_inst *active) {
    const ps_body *checks =
        ps_finish_body(w->scheduler, ps_product_checks(w->scheduler), PS_AS_SINGLE);
    FOR (lane, 0, active, 1) {
        DO_NOT_UNROLL();
        ps_coordinates each = ps_moved_to(*at, w->inner, ADD(at->on[w->inner], lane));
        ps_inline(w, checks, (ps_arguments){.at = &each});
    }
}

static void finish_block(ps_writer *w, const block *b) {
    const ir_function *function =
        ir_find_runs(w->builder.arena, ps_product_finish(w->scheduler), w->inner, b->lanes);
    const ps_body *finish = ps_finish_body(w->scheduler, function, PS_AS_SIMD);
    LET(may_fault, any_lane(w, VALUE(b->may_fault)));
    FOR (row, 0, b->length[PS_ROWS], 1) {
        DO_NOT_UNROLL();
        FOR (vector, 0, b->length[PS_COLUMNS], 1) {
            DO_NOT_UNROLL();
            ps_coordinates at = b->block.at;
            look_up(w, b, &at, PS_ROWS, row, 0);
            look_up(w, b, &at, PS_COLUMNS, vector, 0);
            ir_inst *active = ps_count_active(w, &at);
            IF (AND(TRUTH(ps_product_may_fault(b->product)), may_fault))
                report_faults(w, &at, active);
            ps_tuple sums =
                load_sums(w, b, place_of_sum(w, b, row, vector), b->product->sums.count);
            ps_inline(w, finish, (ps_arguments){.at = &at, .active = active, .operands = &sums});
        }
    }
}

void ps_write_cpu_product(ps_writer *w) {
    const ps_product *product = w->scheduler->product;
    const ps_sizes_key *sizes = &w->scheduler->key->sizes;
    int lanes = w->strategy->width;
    block b = {.product = product,
               .lanes = lanes,
               .coordinates = PS_NEW_ARRAY(w->builder.arena, array, w->rank),
               .tile = {sizes->tile[PS_ROWS], sizes->tile[PS_COLUMNS]},
               .room = {ps_most_block_rows(lanes * product->sum_bytes), PS_MOST_BLOCK_VECTORS}};
    ir_inst *most[] = {[PS_ROWS] = PARAM(BLOCK_ROWS), [PS_COLUMNS] = PARAM(BLOCK_VECTORS)};
    b.block = ps_locate_product_block(w, most[PS_ROWS], most[PS_COLUMNS]);
    for (ps_side side = 0; side < PS_SIDE_COUNT; side++) {
        b.length[side] = INT(MIN(SUB(ps_side_length(w, side), b.block.first[side]), most[side]));
        b.padded[side] = round_up(w, b.length[side], b.tile[side]);
        list_positions(w, &b, side);
    }
    b.sums = PS_NEW_ARRAY(w->builder.arena, array, product->sums.count);
    for (int i = 0; i < product->sums.count; i++)
        b.sums[i] = new_array(w, "sums", ps_panel_type(product->sums.items[i]),
                              b.room[PS_ROWS] * b.room[PS_COLUMNS]);
    b.may_fault = new_vector(w, PS_BOOL, "may_fault");
    for (int i = 0; i < product->loops.count; i++)
        run_loop(w, &b, &product->loops.items[i]);
    finish_block(w, &b);
}
