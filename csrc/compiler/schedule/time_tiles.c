// The shape of a time tile, and what the host and the template must agree on.
#include "compiler/schedule/time_tiles.h"

#include <math.h>

#include "base/integers.h"

enum {
    BANKS = 32, // Of local memory, each a word wide.
    MOST_MEMBER_CELLS = 24,
    // A plane this small would leave units idle, so its tiles are small too.
    SMALL_GRID_CELLS = 2000000,
    SMALL_MEMBER_CELLS = 6,
    LINE_COLUMNS = 4,
    UNROLLED_OPERATIONS = 1200, // Of one block of every stage, which bounds the time to build.
    WIDE_TILE_CELLS = 2560,
    MOST_PRIVATE_BYTES = 256,
    MOST_ROUNDS = 64
};

int ps_count_param_words(const ps_stage *stage, int param) {
    const ps_param *own = &stage->kernel->signature.params[param];
    if (!ps_has_param(stage->by_value, param))
        return !ps_has_param(stage->tiled, param);
    int64_t words = 0;
    for (int i = own->first_field; i < own->first_field + own->field_count; i++)
        words += ir_memory_span(stage->kernel->field_memories[i], 0);
    return (int)ps_least(words, PS_MAX_TABLE_WORDS);
}

int ps_count_call_words(const ps_stage *stage) {
    int words = 1;
    for (int i = 0; i < stage->kernel->signature.param_count; i++)
        words += ps_count_param_words(stage, i);
    return words;
}

// The gap lets a row be loaded into all its strips at once.
int ps_strip_cells(const ps_tiling *tiling) {
    return (tiling->cells + BANKS * (tiling->columns > 1)) / tiling->columns;
}

int ps_count_padding(const ps_tiling *tiling) {
    int cells = 0;
    for (int axis = 0; axis < tiling->rank; axis++)
        cells = cells * (axis ? tiling->extents[axis] : 1) + tiling->reach[axis];
    return cells;
}

// Room for as many calls as are likely to pay. Each word takes time to build.
static int count_table_words(const ps_tiling *tiling) {
    static const int steps[] = {[1] = 64, [2] = 16, [3] = 4};
    int words = 0;
    for (int i = 0; i < tiling->stage_count; i++)
        words += ps_count_call_words(&tiling->stages[i]);
    return (int)ps_least(words * steps[tiling->rank], PS_MAX_TABLE_WORDS);
}

// The cells of a block share their loads, which are what takes the time. But a block that does not
// divide a member's `room` makes the tile smaller.
static void choose_block(ps_tiling *tiling, int room, int most_columns) {
    int operations = 1;
    for (int i = 0; i < tiling->stage_count; i++)
        if (tiling->stages[i].has_interior)
            operations += tiling->stages[i].kernel->traits.instructions;
    int most = (int)ps_clamp(UNROLLED_OPERATIONS / operations, 1, room);
    double best = 0;
    for (int columns = 1; columns <= most_columns; columns *= 2)
        for (int rows = 1; rows * columns <= most; rows++) {
            int chunks = room / (rows * columns);
            double merit = sqrt(chunks * rows * columns) / (1 + 1.0 / rows + 1.0 / columns);
            if (merit > best) {
                best = merit;
                tiling->rows = rows;
                tiling->columns = columns;
                tiling->chunks = chunks;
            }
        }
}

bool ps_shape_time_tiles(ps_tiling *tiling, double grid_cells, int64_t local_bytes) {
    tiling->table_words = count_table_words(tiling);
    int64_t scalars = (local_bytes - tiling->table_words * 8) / tiling->scalar_bytes;
    int layers = tiling->layer_count * tiling->components, across = 1;
    bool is_small = tiling->rank == 2 && grid_cells < SMALL_GRID_CELLS;
    int side = tiling->rank == 3 ? 16 : !is_small && scalars / layers >= WIDE_TILE_CELLS ? 64 : 32;
    for (int axis = 1; axis < tiling->rank; axis++)
        across *= tiling->extents[axis] = side;
    int64_t room = ((scalars - 2 * ps_count_padding(tiling)) / layers - BANKS) / PS_TILE_MEMBERS;
    if (room < 1)
        return false;
    if (tiling->rank == 1) {
        tiling->rows = tiling->chunks = 1;
        tiling->columns = room < LINE_COLUMNS ? 1 : LINE_COLUMNS;
    } else {
        // A row of a strip must fill the banks, or the members of different rows would collide.
        bool splits = tiling->rank == 2 && side / 2 * (tiling->scalar_bytes > 4 ? 2 : 1) >= BANKS;
        choose_block(tiling, (int)ps_least(room, is_small ? SMALL_MEMBER_CELLS : MOST_MEMBER_CELLS),
                     splits ? 2 : 1);
    }
    tiling->cells = tiling->rows * tiling->columns * tiling->chunks * PS_TILE_MEMBERS;
    tiling->extents[0] = tiling->cells / across;
    return true;
}

static bool is_short_loop(const ir_inst *loop) {
    return loop->op == IR_FOR && !ir_counter_may_wrap(loop) &&
           (uint64_t)ir_counter(loop)->high - (uint64_t)ir_counter(loop)->low < MOST_ROUNDS;
}

bool ps_can_be_stage(const ir_kernel *kernel) {
    if (kernel->traits.has_scatters || !kernel->traits.has_outputs || kernel->uses_flat_position ||
        kernel->uses_ordinal || kernel->private_bytes > MOST_PRIVATE_BYTES ||
        kernel->signature.param_count > PS_MAX_STAGE_PARAMS)
        return false;
    for (int i = 0; i < kernel->signature.field_count; i++)
        if (kernel->signature.fields[i].rank + 1 + IR_MAX_BOX_RANK > PS_MAX_ELEMENT_RANK)
            return false;
    IR_FOR_EACH (inst, kernel->element) {
        bool stores_output = inst->op == IR_STORE && inst->memory->space == IR_FIELD;
        if (ir_is_loop(inst) ? !is_short_loop(inst) : stores_output && ir_enclosing(inst))
            return false;
    }
    return true;
}
