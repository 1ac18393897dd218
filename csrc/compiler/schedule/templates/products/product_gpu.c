// The template of a product on a GPU. A work-group takes a block, whose panels are in local memory,
// and each member keeps a tile of sums in registers. A tile's positions are a group's width apart,
// so that its stores coalesce. In a panel they are side by side, in runs that make a wide access.
#include "base/integers.h"
#include "compiler/schedule/templates/products/products.h"

enum {
    LONGEST_CHUNK = 32, // Rounds in the panels at once.
    BUSY_TILE = 16,     // One round of it fills the wait for the panels.
    MAX_PANEL_BYTES = 24 * 1024,
    MAX_FETCHED_BYTES = 96, // That a member holds in registers for the next chunk.
    MAX_FINISH_SIZE = 400   // Operations in all the copies of what follows the loops.
};

typedef struct {
    const ps_product *product;
    ps_product_block block;
    int tile[PS_SIDE_COUNT], members[PS_SIDE_COUNT];
    ir_inst *member[PS_SIDE_COUNT];
    ps_tuple sums;          // Variables, for each instance of the tile in turn.
    const ir_memory *votes; // Whether each loop is reached, and last whether any may fault.
    int64_t panels_start;
    ir_inst *may_fault;
} group;

// One side's panels, each a row of `pitch` scalars for every round of a chunk.
typedef struct {
    ps_side side;
    const ps_product_side *of;
    const ir_memory **memories; // By operand.
    int run, pitch;
    // A member stages the same run for `passes` rounds, which are `stagers` apart.
    int stagers, passes;
    ir_inst *own_run, *own_round;
} panels;

static ir_inst **sums_of(const group *g, int instance) {
    return g->sums.items + (ptrdiff_t)instance * g->product->sums.count;
}

static ir_inst *position_on(ps_writer *w, const group *g, ps_side side, ir_inst *member,
                            ir_inst *item) {
    return ADD(ADD(g->block.first[side], member), MUL(item, g->members[side]));
}

// Sets *at, and returns whether the instance is in the domain.
static ir_inst *locate_instance(ps_writer *w, const group *g, ir_inst *row, ir_inst *column,
                                ps_coordinates *at) {
    ir_inst *is_inside = TRUTH(true);
    *at = g->block.at;
    for (ps_side side = 0; side < PS_SIDE_COUNT; side++) {
        ir_inst *number = position_on(w, g, side, g->member[side], side == PS_ROWS ? row : column);
        ps_locate_on_side(w, at, side, number);
        is_inside = AND(is_inside, LT(number, ps_side_length(w, side)));
    }
    return is_inside;
}

// Whether `condition` holds for any member.
static ir_inst *vote(ps_writer *w, const group *g, int number, ir_inst *condition) {
    if (ir_is_constant(condition))
        return condition;
    IF (condition)
        ir_store(&w->builder, g->votes, VALUE(number), VALUE(1));
    BARRIER();
    return NE(ir_load(&w->builder, g->votes, VALUE(number)), 0);
}

// Returns the rounds to run, which are none where no instance of the block reaches the loop.
static ir_inst *start_sums(ps_writer *w, const group *g, int number) {
    const ps_product_loop *loop = &g->product->loops.items[number];
    int width = g->tile[PS_COLUMNS];
    VAR(is_reached, TRUTH(false));
    // Positions that outlived this block would take registers all through the loop.
    ir_inst *scope = ir_open(&w->builder, IR_BLOCK, NULL), *any = TRUTH(false);
    for (int n = 0; n < g->tile[PS_ROWS] * width; n++) {
        ps_place place = ps_new_place(w, loop, g->block.at);
        locate_instance(w, g, VALUE(n / width), VALUE(n % width), &place.at);
        place.sums = sums_of(g, n);
        for (int i = loop->first_sum; i < loop->first_sum + ps_count_sums(loop); i++)
            SET(place.sums[i], ps_evaluate(w, &place, g->product->sums.items[i]));
        any = OR(any, ps_evaluate(w, &place, loop->nest.is_reached));
    }
    SET(is_reached, any);
    ir_close(&w->builder, scope);
    is_reached = ir_is_constant(any) ? any : VALUE(is_reached);
    LET(rounds, SELECT(vote(w, g, number, is_reached), ps_evaluate_uniform(w, loop->total), 0));
    return rounds;
}

static int choose_chunk(const ps_writer *w, const group *g, const ps_product_loop *loop) {
    int bytes = 0, chunk = LONGEST_CHUNK;
    for (ps_side side = 0; side < PS_SIDE_COUNT; side++)
        bytes += loop->sides[side].bytes * g->tile[side] * g->members[side];
    while (chunk > 1 && (chunk * bytes > MAX_PANEL_BYTES ||
                         chunk * bytes > MAX_FETCHED_BYTES * w->strategy->group_size))
        chunk /= 2;
    return chunk;
}

// Neighbouring members stage what lies side by side in global memory.
static void share_out_staging(ps_writer *w, panels *self, int runs, int chunk) {
    self->stagers = w->strategy->group_size / runs;
    self->passes = (chunk + self->stagers - 1) / self->stagers;
    bool along = self->of->lies_along_rounds;
    int divisor = along ? self->stagers : runs;
    ir_inst *member = AS(PS_U32, GROUP_MEMBER);
    ir_inst *fast = INT(REM(member, divisor)), *slow = INT(DIV(member, divisor));
    self->own_run = along ? slow : fast;
    self->own_round = along ? fast : slow;
}

// Rows are padded by a run, so that the same place in neighbouring rounds is in other banks.
static panels lay_out_panels(ps_writer *w, const group *g, const ps_product_loop *loop,
                             ps_side side, int chunk, int64_t *end) {
    panels self = {.side = side, .of = &loop->sides[side], .run = g->tile[side]};
    ps_values operands = self.of->operands;
    int length = g->tile[side] * g->members[side];
    for (int i = 0; i < operands.count; i++)
        self.run = (int)ps_least(self.run, PS_WIDE_ACCESS_BYTES /
                                               ps_scalar_bytes(ps_panel_type(operands.items[i])));
    self.run = (int)ps_greatest(self.run, length / w->strategy->group_size);
    self.pitch = length + self.run;
    self.memories = PS_NEW_ARRAY(w->builder.arena, const ir_memory *, operands.count);
    for (int i = 0; i < operands.count; i++) {
        ir_memory model = {.space = IR_SHARED,
                           .type = ps_panel_type(operands.items[i]),
                           .name = side == PS_ROWS ? "row_panel" : "column_panel",
                           .byte_offset =
                               (*end + PS_WIDE_ACCESS_BYTES - 1) & -PS_WIDE_ACCESS_BYTES};
        self.memories[i] = ps_new_memory(w->scheduler, model);
        *end = model.byte_offset + (int64_t)chunk * self.pitch * ps_scalar_bytes(model.type);
    }
    share_out_staging(w, &self, length / self.run, chunk);
    return self;
}

// Variables for all that a member stages, by pass, then place in the run, then operand.
static ps_tuple declare_fetched(ps_writer *w, const panels *self) {
    int count = self->of->operands.count;
    ps_tuple fetched = ps_new_tuple(w, self->passes * self->run * count);
    for (int i = 0; i < fetched.count; i++)
        fetched.items[i] = ir_variable(&w->builder, self->memories[i % count]->type, "fetched");
    return fetched;
}

// Rounds past the end repeat the last.
static void fetch(ps_writer *w, const group *g, const ps_product_loop *loop, const panels *self,
                  ir_inst *first, ir_inst *rounds, ps_tuple fetched) {
    int members = g->members[self->side];
    ir_inst *own_run = AS(PS_U32, self->own_run), *member = INT(REM(own_run, members));
    ir_inst *item = MUL(INT(DIV(own_run, members)), self->run), **next = fetched.items;
    for (int n = 0; n < self->passes * self->run; n++) {
        ps_place place = ps_new_place(w, loop, g->block.at);
        ps_locate_on_side(w, &place.at, self->side,
                          position_on(w, g, self->side, member, ADD(item, n % self->run)));
        ir_inst *round = ADD(ADD(first, self->own_round), n / self->run * self->stagers);
        ps_locate_round(w, &place, MIN(round, SUB(rounds, 1)));
        for (int i = 0; i < self->of->operands.count; i++)
            SET(*next++, ps_as_stored(w, ps_evaluate(w, &place, self->of->operands.items[i])));
        if (n % self->run == 0 ||
            ir_needs(g->product->found, self->of->may_fault) & g->product->axes[self->side])
            SET(g->may_fault, OR(g->may_fault, ps_evaluate(w, &place, self->of->may_fault)));
    }
}

static void fill_panels(ps_writer *w, const panels *self, int chunk, ps_tuple fetched) {
    int count = self->of->operands.count;
    ir_inst *start = ADD(MUL(self->own_round, self->pitch), MUL(self->own_run, self->run));
    IF (self->stagers > chunk ? LT(self->own_round, chunk) : TRUTH(true))
        for (int i = 0; i < fetched.count; i++) {
            int pass = i / count / self->run, shift = i / count % self->run;
            ir_store(&w->builder, self->memories[i % count],
                     ADD(start, pass * self->stagers * self->pitch + shift),
                     VALUE(fetched.items[i]));
        }
}

// The operands of each of the tile's rows or columns.
static ps_tuple *read_panels(ps_writer *w, const group *g, const panels *self, ir_inst *round) {
    ps_side side = self->side;
    ps_tuple *items = PS_NEW_ARRAY(w->builder.arena, ps_tuple, g->tile[side]);
    ir_inst *start = ADD(MUL(round, self->pitch), MUL(g->member[side], self->run));
    for (int n = 0; n < g->tile[side]; n++) {
        int shift = n / self->run * self->run * g->members[side] + n % self->run;
        items[n] = ps_new_tuple(w, self->of->operands.count);
        for (int i = 0; i < items[n].count; i++)
            items[n].items[i] = ir_load(&w->builder, self->memories[i], ADD(start, shift));
    }
    return items;
}

static void take_round(ps_writer *w, const group *g, const ps_product_loop *loop,
                       const panels sides[PS_SIDE_COUNT], ir_inst *round) {
    const ps_tuple *rows = read_panels(w, g, &sides[PS_ROWS], round);
    const ps_tuple *columns = read_panels(w, g, &sides[PS_COLUMNS], round);
    int width = g->tile[PS_COLUMNS];
    for (int n = 0; n < g->tile[PS_ROWS] * width; n++)
        ps_take_round(w, loop, sums_of(g, n), (ps_tuple[]){rows[n / width], columns[n % width]});
}

// The next chunk's loads are in flight while this one's rounds run.
static void run_loop(ps_writer *w, const group *g, int number) {
    const ps_product_loop *loop = &g->product->loops.items[number];
    ir_inst *rounds = start_sums(w, g, number);
    int chunk = choose_chunk(w, g, loop);
    int64_t end = g->panels_start;
    panels sides[PS_SIDE_COUNT];
    for (ps_side side = 0; side < PS_SIDE_COUNT; side++)
        sides[side] = lay_out_panels(w, g, loop, side, chunk, &end);
    w->scheduler->result->shared_bytes = ps_greatest(w->scheduler->result->shared_bytes, end);
    FOR (first, -chunk, rounds, chunk) {
        DO_NOT_UNROLL();
        ps_tuple fetched[] = {declare_fetched(w, &sides[0]), declare_fetched(w, &sides[1])};
        LET(next, ADD(first, chunk));
        IF (LT(next, rounds))
            for (ps_side side = 0; side < PS_SIDE_COUNT; side++)
                fetch(w, g, loop, &sides[side], next, rounds, fetched[side]);
        LET(length, SELECT(LT(first, 0), 0, MIN(SUB(rounds, first), chunk)));
        FOR (round, 0, length, 1) {
            if (g->tile[PS_ROWS] * g->tile[PS_COLUMNS] >= BUSY_TILE)
                DO_NOT_UNROLL();
            take_round(w, g, loop, sides, round);
        }
        BARRIER();
        for (ps_side side = 0; side < PS_SIDE_COUNT; side++)
            fill_panels(w, &sides[side], chunk, fetched[side]);
        BARRIER();
    }
}

// Staging may have tried checks that no instance reaches, so the source's own loops have the say.
static void report_faults(ps_writer *w, const group *g) {
    const ps_body *checks =
        ps_finish_body(w->scheduler, ps_product_checks(w->scheduler), PS_AS_SINGLE);
    int width = g->tile[PS_COLUMNS];
    IF (vote(w, g, g->product->loops.count, VALUE(g->may_fault)))
        FOR (n, 0, g->tile[PS_ROWS] * width, 1) {
            DO_NOT_UNROLL();
            ps_coordinates at;
            IF (locate_instance(w, g, DIV(n, width), REM(n, width), &at))
                ps_inline(w, checks, (ps_arguments){.at = &at});
        }
}

// A few copies of the code serve the whole tile, whose sums move up through the registers.
static void finish_tile(ps_writer *w, const group *g) {
    const ps_body *finish =
        ps_finish_body(w->scheduler, ps_product_finish(w->scheduler), PS_AS_SINGLE);
    int width = g->tile[PS_COLUMNS], copies = width, count = g->product->sums.count;
    while (copies > 1 &&
           copies * ir_find_function_traits(finish->function).instructions > MAX_FINISH_SIZE)
        copies /= 2;
    FOR (n, 0, g->tile[PS_ROWS] * width, copies) {
        DO_NOT_UNROLL();
        for (int copy = 0; copy < copies; copy++) {
            ps_coordinates at;
            ps_tuple sums = {sums_of(g, copy), count};
            ir_inst *column = ADD(copies < width ? REM(n, width) : VALUE(0), copy);
            IF (locate_instance(w, g, DIV(n, width), column, &at))
                ps_inline(w, finish, (ps_arguments){.at = &at, .operands = &sums});
        }
        for (int i = copies * count; i < g->sums.count; i++)
            SET(g->sums.items[i - copies * count], g->sums.items[i]);
    }
}

static void prepare_votes(ps_writer *w, group *g) {
    int count = g->product->loops.count + 1;
    g->votes = ps_new_memory(w->scheduler,
                             (ir_memory){.space = IR_SHARED, .type = PS_I32, .name = "votes"});
    g->panels_start = count * ps_scalar_bytes(PS_I32);
    IF (EQ(GROUP_MEMBER, 0))
        for (int i = 0; i < count; i++)
            ir_store(&w->builder, g->votes, VALUE(i), VALUE(0));
    BARRIER();
}

void ps_write_gpu_product(ps_writer *w) {
    const ps_sizes_key *sizes = &w->scheduler->key->sizes;
    group g = {.product = w->scheduler->product,
               .tile = {sizes->tile[PS_ROWS], sizes->tile[PS_COLUMNS]},
               .members = {sizes->group[PS_ROWS], sizes->group[PS_COLUMNS]}};
    g.block = ps_locate_product_block(w, VALUE(g.tile[PS_ROWS] * g.members[PS_ROWS]),
                                      VALUE(g.tile[PS_COLUMNS] * g.members[PS_COLUMNS]));
    LET(down, INT(DIV(AS(PS_U32, GROUP_MEMBER), g.members[PS_COLUMNS])));
    LET(across, INT(REM(AS(PS_U32, GROUP_MEMBER), g.members[PS_COLUMNS])));
    g.member[PS_ROWS] = down;
    g.member[PS_COLUMNS] = across;
    ps_values starts = g.product->sums;
    g.sums = ps_new_tuple(w, g.tile[PS_ROWS] * g.tile[PS_COLUMNS] * starts.count);
    for (int i = 0; i < g.sums.count; i++)
        g.sums.items[i] = ir_variable(&w->builder, starts.items[i % starts.count]->type, "sum");
    g.may_fault = ir_variable(&w->builder, PS_BOOL, "may_fault");
    prepare_votes(w, &g);
    for (int i = 0; i < g.product->loops.count; i++)
        run_loop(w, &g, i);
    if (ps_product_may_fault(g.product))
        report_faults(w, &g);
    finish_tile(w, &g);
}
