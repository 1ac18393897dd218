// Whether a CPU's tile should have several rows for the sake of the loads that they share, as those
// of a convolution do.
#include "compiler/schedule/scheduler.h"

// Such a tile cannot bypass the cache, which gains more than a few loads do.
enum { WORTHWHILE_LOADS = 10, MOST_ROWS = 2 };

static int count_loads(const ps_scheduler *self, const ir_function *function) {
    const bool *is_varying =
        ir_find_divergence(self->arena, function, 1U << ps_inner_axis(self->key)).is_varying;
    int count = 0;
    IR_FOR_EACH (inst, function)
        count += inst->op == IR_LOAD && is_varying[inst->id];
    return count;
}

int ps_rows_to_share_loads(const ps_scheduler *self, int most) {
    int axis = ps_inner_axis(self->key), alone = count_loads(self, self->element);
    if (!axis || most == 1 || alone < WORTHWHILE_LOADS)
        return 1;
    const ir_function *pair = ir_tile(self->arena, self->element, (ir_tile_side){axis - 1, 2, NULL},
                                      (ir_tile_side){axis, 1, NULL});
    int saved = 2 * alone - count_loads(self, pair);
    if (saved < WORTHWHILE_LOADS || 2 * saved < alone)
        return 1;
    return most < MOST_ROWS ? most : MOST_ROWS;
}
