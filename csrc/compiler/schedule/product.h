// A product is a map whose loops combine what only its rows decide with what only its columns do.
//
// Rows and columns are sets of loop axes, and a nest of loops counts as one. So a convolution is a
// product too: its filters are the rows, its images' pixels the columns, and each channel and place
// in the window a round. The other loop axes make a batch.
//
// A block of the product works out each operand once, with its clamps, into a panel. The rounds
// then read only panels, in the source's order, whatever the layout of the arguments.
#ifndef PS_COMPILER_SCHEDULE_PRODUCT_H
#define PS_COMPILER_SCHEDULE_PRODUCT_H

#include "compiler/passes/loops/nests.h"
#include "compiler/schedule/scheduler.h"

typedef PS_LIST(ir_inst *) ps_values;

// What a nest takes from its rows, or from its columns.
typedef struct {
    ps_values operands;
    int bytes;              // Of those, in a panel.
    int size;               // The operations that differ with both its position and the round.
    ir_inst *may_fault;     // True at least wherever a check of theirs fails.
    bool lies_along_rounds; // Its loads are consecutive from round to round.
} ps_product_side;

typedef struct {
    ir_nest nest;
    ir_inst *total; // Its rounds, as an int.
    ps_product_side sides[PS_SIDE_COUNT];
    ps_values held; // What a round needs of an instance, and does not change.
    int first_sum;  // Of the product's. It has one for each carried variable, then for each held.
} ps_product_loop;

typedef struct ps_product {
    ir_nests *found;
    const ir_function *element;
    unsigned axes[PS_SIDE_COUNT];
    PS_LIST(ps_product_loop) loops;
    ps_values sums; // What each starts as.
    int sum_bytes;
    int round_size, start_size; // The most operations that a loop has for each instance.
} ps_product;

// A panel holds no bools.
static inline ps_scalar ps_panel_type(const ir_inst *value) {
    return value->type == PS_BOOL ? PS_I32 : value->type;
}

// product.c
// NULL if the specialised element of a map is not one.
ps_product *ps_find_product(const ps_scheduler *self, const ir_function *element);
// The one that is the element's `inst` or holds it, or NULL.
const ps_product_loop *ps_product_loop_round(const ps_product *product, const ir_inst *inst);
void ps_offer_product(const ps_scheduler *self, const ps_product *product, ps_offer *offer);
// For a key that has taken the offer.
ps_strategy ps_choose_product_strategy(const ps_scheduler *self);
// The element without the product's loops. Tuple 0 has their sums.
const ir_function *ps_product_finish(const ps_scheduler *self);
// Only the faults of those loops.
const ir_function *ps_product_checks(const ps_scheduler *self);

// idle_clamps.c
// Its result has a bit for each clamp, in the element's order, that cannot bite.
const ir_function *ps_write_idle_clamps(const ps_scheduler *self, const ps_product *product);
// The element without those that the key marks.
const ir_function *ps_without_idle_clamps(const ps_scheduler *self, const ps_product *product);

#endif
