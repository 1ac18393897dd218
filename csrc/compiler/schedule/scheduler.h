// What the files that schedule a kernel share.
#ifndef PS_COMPILER_SCHEDULE_SCHEDULER_H
#define PS_COMPILER_SCHEDULE_SCHEDULER_H

#include "compiler/passes/passes.h"
#include "compiler/passes/traits.h"
#include "compiler/schedule/schedule.h"

// A function that has been through all its passes, and is ready to be inlined.
typedef struct {
    const ir_function *function;
    int lanes; // 0 unless it is in SIMD form.
    bool is_tile;
    const bool *is_varying; // By id: between the lanes, or else between any instances.
} ps_body;

typedef struct {
    ps_arena *arena;
    const ir_kernel *kernel;
    const ps_key *key;
    ps_scalar index_type;
    ps_strategy strategy;
    const ir_function *element;       // Specialised.
    const struct ps_product *product; // If the key has taken the offer of one.
    const ps_body *bodies[PS_BODY_COUNT];
    const ir_memory **bins; // By field, where it has them.
    const ir_memory *partials[PS_SCALAR_COUNT];
    ir_inst **operands; // Of a sweep: the values of its OPERANDs. See sweeps.h.
    ps_scheduled *result;
} ps_scheduler;

// A CPU driver puts a group's private arrays on one thread's stack.
enum { PS_MAX_GROUP_PRIVATE_BYTES = 1024 * 1024 };

enum {
    PS_MAX_TILE_INSTRUCTIONS = 1600,
    PS_MAX_TEAM_ACCUMULATOR_BYTES = 48, // Local memory holds at least one for each member.
    PS_MAX_SHUFFLED_INSTRUCTIONS = 400  // Of a step that a fold of lanes repeats.
};

// What the element is like under this key.
typedef struct {
    ir_traits body;
    int widest_element, element_bytes; // Of the `<>` fields that move along the inner axis.
    bool has_varying_loops, has_varying_gathers;
    bool can_widen, stores_triples;
    int float_operations;
    // How its loads lie on the last two loop axes.
    int run_gathers;         // Gathers that are aligned, and consecutive along a row.
    bool has_stray_gathers;  // Any other that varies along it.
    bool is_transposed;      // A load that varies along a row but is consecutive down a column.
    bool loops_over_columns; // A loop has a load that only the column decides.
    bool loops_over_all;     // A loop has a load that is the same for every instance.
    bool walks_rows;         // A loop has a load that is far apart for neighbouring instances.
    int carried_bytes;       // What the loops keep for each instance.
} ps_traits;

// traits.c
// What an offset is a sum of, clamps aside: a bit for the coordinate of each loop axis, and one for
// `counter`, which may be NULL.
enum { PS_COUNTER_TERM = 1 << PS_MAX_LOOP_RANK };
unsigned ps_unit_terms(const ir_inst *offset, const ir_inst *counter);
ps_traits ps_examine(const ps_scheduler *self, const ir_function *element);
// 1 where vectors would not pay, or not be safe.
int ps_simd_lanes(const ps_scheduler *self, const ps_traits *found);
// The most instances, up to `wanted`, that are worth interleaving.
int ps_tile_size(const ps_scheduler *self, const ps_traits *found, int wanted);
// The fewest of the widest elements that fill whole wide accesses.
int ps_width_for_wide_access(const ps_traits *found);

// specialize.c
typedef enum {
    PS_RESULTS_AS_THEY_ARE,
    PS_RESULTS_OF_ACTIVE_LANES, // The others give the identity.
    PS_RESULTS_IF_INITIAL       // Without `initial=`, the identity.
} ps_result_rule;

// Replaces positions, offsets, extents and constants with arithmetic on coordinates and slots.
const ir_function *ps_specialize(const ps_scheduler *self, const ir_function *function,
                                 ps_result_rule rule);
// The same, with no loop written out.
const ir_function *ps_specialize_rolled(const ps_scheduler *self, const ir_function *function,
                                        ps_result_rule rule);
ir_inst ps_slot_model(const ps_scheduler *scheduler, ps_slot_kind kind, int index, int axis);
ir_inst ps_param_model(const ps_scheduler *self, ps_launch_param param);

// templates/bins.c. Copies an ATOMIC on a field that has private bins, as one on those.
ir_inst *ps_update_bin(const ps_scheduler *self, ir_rewriter *rewriter, const ir_inst *atomic);

// offers.c
// Fills in the result's offer, or changes the strategy for a key that has taken it.
void ps_settle_offer(ps_scheduler *self);
void ps_offer_for_few(const ps_scheduler *self); // Once the template is settled.
// shared_rows.c. The height of a CPU's tile, up to `most`, for an element with no loops.
int ps_rows_to_share_loads(const ps_scheduler *self, int most);

// strategy.c
ps_strategy ps_choose_strategy(const ps_scheduler *self, const ir_function *element);
// fold_strategy.c. `strategy` starts as the plain schedule's.
void ps_choose_fold_strategy(const ps_scheduler *self, const ps_traits *found,
                             ps_strategy *strategy);

// loop_tuning.c. Each returns its input if it finds nothing to do.
const ir_function *ps_unroll_short_loops(const ps_scheduler *self, const ir_function *function);
const ir_function *ps_tune_loops(const ps_scheduler *self, const ir_function *function,
                                 bool is_simd);

// bodies.c
typedef enum { PS_AS_SINGLE, PS_AS_TILE, PS_AS_SIMD } ps_body_form;

const ps_body *ps_finish_body(const ps_scheduler *self, const ir_function *function,
                              ps_body_form form);
// Makes it on first use.
const ps_body *ps_body_of(ps_scheduler *self, ps_body_kind kind);
const ir_function *ps_assume_all_active(const ps_scheduler *self, const ir_function *function);

// map_tiles.c
// Positions that a map takes at once, wherever `test` gives true.
typedef struct {
    const ps_body *body, *test; // NULL if the strategy has no use for one.
    int width;
    bool always_fits;                   // Its test is always true.
    bool repeats_rows, repeats_columns; // So it may reach past the domain's edge that way.
} ps_tile;

ps_tile ps_make_gpu_tile(const ps_scheduler *self);
ps_tile ps_make_cpu_tile(const ps_scheduler *self);

#endif
