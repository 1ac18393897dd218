// What the files that choose a strategy share.
#ifndef PS_COMPILER_SCHEDULE_SCHEDULE_H
#define PS_COMPILER_SCHEDULE_SCHEDULE_H

#include "compiler/schedule/generator.h"

enum { PS_LINE_BYTES = 128 }; // Of a GPU's cache.

// A CPU driver puts a group's private arrays on one thread's stack.
enum { PS_MAX_GROUP_PRIVATE_BYTES = 1024 * 1024 };

enum {
    PS_MAX_TILE_INSTRUCTIONS = 1600,
    PS_MAX_TEAM_ACCUMULATOR_BYTES = 48, // Local memory holds at least one for each member.
    PS_MAX_SHUFFLED_INSTRUCTIONS = 400  // Moving values between lanes takes several copies of them.
};

typedef struct {
    int size;
    int widest_element, element_bytes; // Of the `<>` fields that move along the inner axis.
    bool has_atomics, has_slow_math, has_loops, has_varying_loops, has_varying_gathers;
    bool has_spin_loop; // It may wait for another instance, which a lane beside it would never be.
    bool can_widen, stores_triples;
    // How its loads lie on the last two loop axes.
    int run_gathers;        // Gathers that are aligned, and consecutive along the lanes.
    bool has_stray_gathers; // Any other that varies along them.
    bool is_transposed;     // A load that varies along the lanes but is consecutive down the rows.
    bool loops_over_rows, loops_over_columns; // A loop has a load that only the one decides.
    bool loops_over_all; // A loop has a load that is the same for every instance.
    bool walks_rows;     // A loop has a load whose lanes are far apart.
    int carried_bytes;   // What the loops keep for each instance.
} ps_traits;

// traits.c
// What an offset is a sum of, clamps aside: a bit for the coordinate of each loop axis, and one for
// `counter`, which may be NULL.
enum { PS_COUNTER_TERM = 1 << PS_MAX_LOOP_RANK };
unsigned ps_unit_terms(const ir_inst *offset, const ir_inst *counter);
ps_traits ps_examine(const ps_generator *self, const ir_function *element);
// 1 where vectors would not pay, or not be safe.
int ps_simd_lanes(const ps_generator *self, const ps_traits *found);
// The most instances, up to `wanted`, that are worth interleaving.
int ps_tile_size(const ps_generator *self, const ps_traits *found, int wanted);
// The fewest of the widest elements that fill whole wide accesses.
int ps_lanes_for_wide_access(const ps_traits *found);

// specialize.c
ir_inst ps_slot_model(const ps_generator *generator, ps_slot_kind kind, int index, int axis);

// schedule_folds.c. `strategy` starts as the plain schedule's.
void ps_schedule_fold(const ps_generator *self, const ps_traits *found, ps_strategy *strategy);

#endif
