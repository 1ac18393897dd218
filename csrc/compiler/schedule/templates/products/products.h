// What the two templates of products share. schedule/product.h explains the words.
#ifndef PS_COMPILER_SCHEDULE_TEMPLATES_PRODUCTS_H
#define PS_COMPILER_SCHEDULE_TEMPLATES_PRODUCTS_H

#include "compiler/schedule/product.h"
#include "compiler/schedule/templates/templates.h"

// One place at which a product's values are worked out. Any of these may be vectors.
typedef struct {
    ps_coordinates at;
    ir_inst *counters[IR_MAX_NEST_DEPTH];
    const ps_product_loop *loop;
    ir_inst **sums;   // The instance's, as values or variables.
    ir_inst **values; // By id: those that have been written, or given.
} ps_place;

ps_place ps_new_place(ps_writer *w, const ps_product_loop *loop, ps_coordinates at);
ir_inst *ps_evaluate(ps_writer *w, ps_place *place, const ir_inst *value);
// What is the same all over the launch.
ir_inst *ps_evaluate_uniform(ps_writer *w, const ir_inst *value);
// Sets the place's counters to those of that round of its loop.
void ps_locate_round(ps_writer *w, ps_place *place, ir_inst *round);
// Takes the sums through a round. `operands` are each side's, as its panels hold them.
void ps_take_round(ps_writer *w, const ps_product_loop *loop, ir_inst **sums,
                   const ps_tuple operands[PS_SIDE_COUNT]);
int ps_count_sums(const ps_product_loop *loop);

ir_inst *ps_in_all_lanes(ps_writer *w, ir_inst *condition);
// Between a value and what an array of its ps_panel_type holds.
ir_inst *ps_as_stored(ps_writer *w, ir_inst *value);
ir_inst *ps_from_stored(ps_writer *w, const ir_inst *like, ir_inst *stored);

// Along a side. A CPU counts its columns in vectors.
ir_inst *ps_side_length(ps_writer *w, ps_side side);
// Sets the side's axes. A number past its end gives the last position.
void ps_locate_on_side(ps_writer *w, ps_coordinates *at, ps_side side, ir_inst *number);

// The part of the product that a work-group takes.
typedef struct {
    ps_coordinates at; // In the batch.
    ir_inst *first[PS_SIDE_COUNT];
} ps_product_block;

ps_product_block ps_locate_product_block(ps_writer *w, ir_inst *height, ir_inst *width);

// Whether any of the loops has a check.
bool ps_product_may_fault(const ps_product *product);

#endif
