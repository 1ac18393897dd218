// Turns a kernel, which says what happens to one element, into entry points for one kind of launch.
//
// An entry point is the body of two parallel loops, over work-groups and over their members. Every
// instruction in it has its final width. Its loops and buffers are those of a kernel template in
// templates/, and the kernel's own functions are inlined into them.
#ifndef PS_COMPILER_SCHEDULE_SCHEDULE_H
#define PS_COMPILER_SCHEDULE_SCHEDULE_H

#include "compiler/schedule/variant.h"

// The forms in which a kernel's functions are inlined.
typedef enum {
    PS_BODY_ELEMENT,    // One instance.
    PS_BODY_STEP,       // The instances of one step, of which SIMD lanes may be past the row's end.
    PS_BODY_WHOLE_STEP, // None is.
    PS_BODY_COMBINE,
    PS_BODY_COMBINE_LANES,
    PS_BODY_SEED,
    PS_BODY_FINISH,
    PS_BODY_FINISH_LANES,
    PS_BODY_COMPARE,
    PS_BODY_COUNT
} ps_body_kind;

typedef struct {
    const char *name;
    const ir_function *function;
    // A scan by tiles has its entry points as text. They call functions that each hold one `body`.
    bool is_called;
    ps_body_kind body;
} ps_routine;

typedef struct {
    const ir_kernel *kernel;
    const ps_key *key;
    ps_scalar index_type;
    ps_strategy strategy;
    ps_offer offer;
    PS_LIST(ps_routine) routines;
    int memory_count;
    int64_t shared_bytes; // For each work-group.
    int bin_bytes;
    bool has_scratch;
    int accumulator_bytes;          // Of a partial result in memory, which is whole words.
    const int *accumulator_offsets; // In there. The largest scalars come first.
} ps_scheduled;

// The result lives in `arena`, and points to the kernel and the key.
const ps_scheduled *ps_schedule_kernel(ps_arena *arena, const ir_kernel *kernel, const ps_key *key);

#endif
