// What the files that choose a layout share.
#ifndef PS_SCHEDULE_H
#define PS_SCHEDULE_H

#include "compiler/opencl/generator.h"

// A CPU driver puts a group's private arrays on one thread's stack.
enum { PS_MAX_GROUP_PRIVATE_BYTES = 1024 * 1024 };

typedef struct {
    int size;
    int widest_element, element_bytes; // Of the `<>` fields that move along the lane axis.
    bool has_atomics, has_slow_math, has_loops, has_varying_loops, has_varying_gathers;
    bool has_spin_loop; // It may wait for another instance, which a lane beside it would never be.
    bool can_widen;
} ps_traits;

// traits.c
ps_traits ps_examine(const ps_generator *self, const ir_function *element);
// 1 where vectors would not pay, or not be safe.
int ps_simd_lanes(const ps_generator *self, const ps_traits *found);
// The most instances, up to `wanted`, that are worth interleaving.
int ps_tile_size(const ps_generator *self, const ps_traits *found, int wanted);
// The fewest of the widest elements that fill whole wide accesses.
int ps_lanes_for_wide_access(const ps_traits *found);

// schedule_folds.c. `layout` starts as the plain schedule's.
void ps_schedule_fold(const ps_generator *self, const ps_traits *found, ps_layout *layout);

#endif
