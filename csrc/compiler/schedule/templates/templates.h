// The kernel templates, and the parts that they are made of. runtime/launch has the host's half of
// each, which cuts a launch into passes and sets the launch parameters.
#ifndef PS_COMPILER_SCHEDULE_TEMPLATES_TEMPLATES_H
#define PS_COMPILER_SCHEDULE_TEMPLATES_TEMPLATES_H

#include "compiler/schedule/templates/writer.h"

ps_template_writer ps_write_plain_map, ps_write_group_map, ps_write_cpu_map, ps_write_gpu_map,
    ps_write_cpu_product, ps_write_gpu_product, ps_write_serial_fold, ps_write_block_fold,
    ps_write_narrow_fold, ps_write_team_fold, ps_write_column_fold, ps_write_partials_fold,
    ps_write_sample, ps_write_scan_totals, ps_write_scan_partials, ps_write_scan_elements,
    ps_write_function;

// map_rows.c and fold_joined.c
ps_template_writer ps_write_row_map, ps_write_scalar_map, ps_write_joined_fold;

// idempotence.c. Whether an instance that runs a second time changes nothing.
bool ps_is_idempotent(const ps_scheduler *scheduler);

// positions.c
// A value or a variable for each loop axis. It may be NULL on one that nothing uses.
typedef struct {
    ir_inst *on[PS_MAX_LOOP_RANK];
} ps_coordinates;

ir_inst *ps_work_item(ps_writer *w);
// Instances that one step takes on an axis.
int ps_step_size(const ps_writer *w, int axis);
// Sets the axes from `first` to `end` - 1 to where the step of that number over them begins.
void ps_locate_step(ps_writer *w, ps_coordinates *at, int first, int end, ir_inst *step);
// The same, counting single positions.
void ps_locate_position(ps_writer *w, ps_coordinates *at, int first, int end, ir_inst *number);
// Turns the axes from `first` on into variables.
void ps_make_movable(ps_writer *w, ps_coordinates *at, int first);
// Goes on to the next step over those.
void ps_step_on(ps_writer *w, const ps_coordinates *at, int first);
ps_coordinates ps_moved_to(ps_coordinates at, int axis, ir_inst *coordinate);
// Instances of this step that are not past the end of their row.
ir_inst *ps_count_active(ps_writer *w, const ps_coordinates *at);

// A work-item takes BATCH of the TASKS.
#define FOR_EACH_TASK(task)                                                                        \
    for (ir_inst * (task) = ps_begin_tasks(w); (task); (task) = ps_end_loop(w))
ir_inst *ps_begin_tasks(ps_writer *w);

// inline.c
// The scalars, or vectors, of a reduction's accumulators: values or variables. A tile's tuple holds
// all those of its first instance, then those of its second, and so on.
typedef struct {
    ir_inst **items;
    int count;
} ps_tuple;

typedef struct {
    const ps_coordinates *at;
    ir_inst *active; // SIMD lanes; NULL for all.
    const ps_tuple *operands;
    bool is_partial; // `active` is sure to be short of all.
    ir_inst *stretch[IR_STRETCH_NUMBERS];
} ps_arguments;

ir_inst *ps_lane_numbers(ps_writer *w);
ps_tuple ps_new_tuple(ps_writer *w, int count);
// Returns its RESULTs.
ps_tuple ps_inline(ps_writer *w, const ps_body *body, ps_arguments arguments);
ps_tuple ps_run_element(ps_writer *w, const ps_coordinates *at);
// `active` may be NULL for a whole step.
ps_tuple ps_run_step(ps_writer *w, const ps_coordinates *at, ir_inst *active);

// row_walks.c
// Whether all the rows of a step are in the domain.
ir_inst *ps_has_whole_rows(ps_writer *w, const ps_coordinates *at);
// Takes the positions from `at`, which is movable, up to `end`. It stops within a step of there.
void ps_walk_row(ps_writer *w, const ps_coordinates *at, ir_inst *end);

// bins.c
void ps_allot_bins(ps_scheduler *scheduler, bool are_wanted);
// Every work-item of the group must reach these.
void ps_clear_bins(ps_writer *w);
void ps_flush_bins(ps_writer *w);
// Calls `take` with this group's number. With bins, the work of GROUPS groups is shared among
// fewer, so that there are few to flush.
void ps_take_groups(ps_writer *w, void (*take)(ps_writer *w, ir_inst *group));

// tuples.c
// Variables for the accumulators of `width` instances, which are vectors unless `lanes` is 0.
ps_tuple ps_accumulator(ps_writer *w, const char *name, int width, int lanes);
// Variables that start as `value`.
ps_tuple ps_copy_of(ps_writer *w, const char *name, ps_tuple value);
void ps_set_all(ps_writer *w, ps_tuple variables, ps_tuple value);
ps_tuple ps_instance_of(const ps_writer *w, ps_tuple tile, int instance);
ps_tuple ps_combine(ps_writer *w, ps_tuple left, ps_tuple right);
// Folds `next` into the variables. They count only if `has_earlier`.
void ps_accumulate(ps_writer *w, ps_tuple variables, ir_inst *has_earlier, ps_tuple next);
// Applies BROADCAST, LANE or MIDDLES, with that `index`, to each item.
ps_tuple ps_move_lanes(ps_writer *w, ir_op op, int index, ps_tuple from);
// Each vector's lanes hold consecutive stretches of the input. So do the result's, twice as long.
ps_tuple ps_merge_lanes(ps_writer *w, ps_tuple left, ps_tuple right);
// The fold of all lanes, in order.
ps_tuple ps_fold_lanes(ps_writer *w, ps_tuple vectors);

// An array of tuples. Item i of tuple n is at n * scale + shift in its column's memory.
typedef struct {
    struct ps_column {
        const ir_memory *memory;
        int scale, shift;
    } * columns;
    int count, lanes;
} ps_array;

ps_array ps_private_array(ps_writer *w, const char *name, int length, int lanes);
// It has a tuple for each member of the group.
ps_array ps_shared_array(ps_writer *w, const char *name, int width);
// In scratch memory.
ps_array ps_partials(ps_writer *w, int width);
// The same memory, with each lane as a tuple of its own.
ps_array ps_by_lane(ps_array vectors);
ps_tuple ps_load(ps_writer *w, ps_array array, ir_inst *index);
void ps_store(ps_writer *w, ps_array array, ir_inst *index, ps_tuple value);

// folds.c
// Of the SEGMENTS segments of the FOLDS folds, the one that a task takes.
typedef struct {
    ir_inst *fold, *number;
    ir_inst *first, *length; // Among the fold's inputs.
} ps_segment;

ps_segment ps_find_segment(ps_writer *w, ir_inst *task);
// Where a work-item that has a fold to itself starts. It can move on the folded axes.
ps_coordinates ps_segment_start(ps_writer *w, ps_segment segment);
// The number of the first partial result that it reads.
ir_inst *ps_first_partial(ps_writer *w, ps_segment segment);
void ps_store_partial(ps_writer *w, ir_inst *fold, ir_inst *segment, ps_tuple total);
// `initial=`, or else the identity.
ps_tuple ps_seed(ps_writer *w);
// Stores a result, or pushes. The operands may be vectors.
ps_tuple ps_finish(ps_writer *w, const ps_coordinates *at, ir_inst *active,
                   const ps_tuple *operands);
// Puts `initial=` first, and stores the result. `total` is ignored if there was nothing to fold.
void ps_finish_fold(ps_writer *w, const ps_coordinates *at, ir_inst *active, ps_tuple total);
// Finishes if this is the only segment, and otherwise leaves a partial result.
void ps_deliver(ps_writer *w, const ps_coordinates *at, ir_inst *segment, ps_tuple total);
bool ps_keeps_order(const ps_writer *w);

// fold_blocks.c
// A stretch of the inner axis. It has up to BLOCK_VECTORS vectors, and BLOCKS_ACROSS span the axis.
typedef struct {
    ps_coordinates at; // In the segment's first row.
    ir_inst *left, *width, *vectors, *first_result;
    ps_array sums;
} ps_block;

// It has room for `sets` sums of each vector.
ps_block ps_locate_block(ps_writer *w, ps_segment segment, int sets);

#endif
