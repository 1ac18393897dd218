// What the files that generate a variant share.
#ifndef PS_COMPILER_SCHEDULE_GENERATOR_H
#define PS_COMPILER_SCHEDULE_GENERATOR_H

#include "base/text.h"
#include "compiler/passes/passes.h"
#include "compiler/schedule/variant.h"

// The .cl files, embedded at build time.
extern const char ps_cl_atomics[], ps_cl_common[], ps_cl_faults[], ps_cl_fold_blocks[],
    ps_cl_fold_narrow[], ps_cl_fold_columns[], ps_cl_fold_partials[], ps_cl_fold_common[],
    ps_cl_fold_lanes[], ps_cl_fold_sample[], ps_cl_fold_serial[], ps_cl_fold_team[], ps_cl_half[],
    ps_cl_lanes[], ps_cl_lanes_exponential[], ps_cl_lanes_trigonometry[], ps_cl_map_cpu[],
    ps_cl_map_gpu[], ps_cl_map_plain[], ps_cl_scan[], ps_cl_scan_tiles[], ps_cl_scan_tree[];

enum { PS_SLOT_BUCKETS = 1021 };

typedef struct {
    ps_arena *arena;
    const ir_kernel *kernel;
    const ps_key *key;
    ps_scalar index_type;
    ps_strategy strategy;
    const ir_memory **bins; // By field, where it has them.
    int bin_bytes, memory_count;

    // What the emitted functions have turned out to need.
    ps_text functions;
    PS_LIST(ps_slot) slots;
    struct ps_known_slot *slot_buckets[PS_SLOT_BUCKETS];
    PS_LIST(const ir_memory *) tables;
    PS_LIST(const char *) helpers; // Instantiations of the .cl files' macros.
    bool *is_param_used, *is_param_written;
    bool can_fault, uses_atomics, uses_half, uses_exponential, uses_trigonometry;
} ps_generator;

// specialize.c
typedef enum {
    PS_RESULTS_AS_THEY_ARE,
    PS_RESULTS_OF_ACTIVE_LANES, // The others give the identity.
    PS_RESULTS_IF_INITIAL       // Without `initial=`, the identity.
} ps_result_rule;

// Replaces positions, offsets, extents and constants with arithmetic on coordinates and slots.
const ir_function *ps_specialize(const ps_generator *self, const ir_function *function,
                                 ps_result_rule rule);
ir_inst ps_param_model(const ps_generator *self, ps_launch_param param);

// schedule.c. `element` is specialised.
ps_strategy ps_choose_strategy(const ps_generator *self, const ir_function *element);

// map_steps.c. Each emits nothing where the strategy has no use for it.
void ps_emit_map_tile(ps_generator *self, const ir_function *element);
void ps_emit_vector_block(ps_generator *self, const ir_function *element);

// bins.c
void ps_allot_bins(ps_generator *self, bool are_wanted);
// Clears, or adds to its target, the bin that the first coordinate names.
const ir_function *ps_build_bin_function(const ps_generator *self, bool flushes);

// names.c
const char *ps_cl_type(ps_arena *arena, ps_scalar type, int lanes); // A bool's lanes are ints.
const char *ps_cl_literal(ps_arena *arena, ps_scalar type, ir_detail value);
// The number keeps it apart from every other name, and from OpenCL's own.
const char *ps_cl_name(ps_arena *arena, char prefix, int number, const char *name);
const char *ps_cl_memory(const ps_generator *self, const ir_memory *memory);
const char *ps_cl_accumulator(const ps_generator *self, int index);
// Adds the slot if it is new.
const char *ps_use_slot(ps_generator *self, ps_slot slot);
void ps_use_helper(ps_generator *self, const char *instantiation);

// loop_tuning.c. Each returns its input if it finds nothing to do.
const ir_function *ps_unroll_short_loops(const ps_generator *self, const ir_function *function);
const ir_function *ps_tune_loops(const ps_generator *self, const ir_function *function,
                                 bool is_simd);

// emit.c
typedef struct {
    const char *head;        // All before the opening brace.
    const char *result_type; // NULL for void.
    bool is_simd, is_tile;
} ps_function_form;

void ps_emit_function(ps_generator *self, const ir_function *function, ps_function_form form);

// prelude.c: fills in the variant's interface, and adds all that comes before the functions.
void ps_emit_prelude(ps_generator *self, ps_variant *variant, ps_text *text);

#endif
