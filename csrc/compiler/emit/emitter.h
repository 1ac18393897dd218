// The state of emitting one function. A uniform value is a scalar in every schedule. In SIMD form a
// varying one is a vector, and a bool's lanes are ints of 0 or -1.
#ifndef PS_COMPILER_EMIT_EMITTER_H
#define PS_COMPILER_EMIT_EMITTER_H

#include "compiler/ir/builder.h"
#include "compiler/schedule/generator.h"

extern const char ps_cl_lanes_rsqrt[], ps_cl_ptx_lines[], ps_cl_ptx_math[];

// An offset is within its array, so a constant below this cannot have wrapped it.
enum { PS_SMALL_OFFSET = 1 << 20 };

// Loads or stores of one block, at consecutive offsets.
typedef struct {
    const ir_inst *base; // NULL if the offsets are constants.
    int64_t start;
    const ir_inst *members[PS_WIDE_ACCESS_BYTES];
    int count, emitted;
    struct ps_line *line; // If it is part of one, on a device with PTX.
} ps_access_group;

// PS_LINE_BYTES of loads in a loop.
typedef struct ps_line {
    const ps_access_group *first;
    bool is_uniform, is_begun;
} ps_line;

// A site whose bad index is kept in a variable of `type`.
typedef struct {
    int site;
    ps_scalar type;
} ps_deferred_fault;

typedef struct {
    ps_generator *generator;
    ps_arena *arena;
    ps_function_form form;
    int lanes;                // 1 unless SIMD.
    ir_divergence divergence; // Only if SIMD, or if it can fault.
    ps_access_group **wide;   // By id, or NULL.
    bool *is_memory_declared; // By memory id.
    PS_LIST(ps_deferred_fault) deferred_faults;
    ps_text declarations, body;
    int indent;
    int masked_depth; // Open constructs in which some active lanes may be switched off.
} ps_emitter;

static inline bool ps_is_vector(const ps_emitter *self, const ir_inst *inst) {
    return self->lanes > 1 && self->divergence.is_varying[inst->id];
}

static inline const ir_inst *ps_without_constant(const ir_inst *offset) {
    bool has_one = offset->op == IR_ADD && ir_is_constant(offset->args[1]) &&
                   offset->args[1]->low > -PS_SMALL_OFFSET &&
                   offset->args[1]->low < PS_SMALL_OFFSET;
    return has_one ? offset->args[0] : offset;
}

// Between the lanes' offsets, if ir_find_runs has found them likely to be even; otherwise 0.
static inline int ps_run_spacing(const ir_inst *access) {
    return access->arg_count > 2 ? access->detail.index : 0;
}

// wide.c. The groups, by the ids of their members.
ps_access_group **ps_group_accesses(const ps_emitter *self, const ir_function *function);

// emit_shuffles.c. Call these for each member of a group in turn.
void ps_emit_shuffled_load(ps_emitter *emitter, const ir_inst *load, ps_access_group *group,
                           const char *memory);
void ps_emit_shuffled_store(ps_emitter *emitter, const ir_inst *store, ps_access_group *group,
                            const char *memory, const char *bypasses_cache);

// emit.c
void ps_emit_line(ps_emitter *self, const char *format, ...) PS_PRINTF(2, 3);
void ps_emit_definition(ps_emitter *self, const ir_inst *inst, const char *expression);

// emit_values.c
const char *ps_cl_type_of(const ps_emitter *self, const ir_inst *inst);
const char *ps_operand(ps_emitter *self, const ir_inst *inst);
const char *ps_vector_operand(ps_emitter *self, const ir_inst *inst); // Repeats a uniform one.
// `mask` ? a : b, lane by lane, for vectors of `type`.
const char *ps_blend(ps_emitter *self, ps_scalar type, const char *mask, const char *a,
                     const char *b);
bool ps_is_inline(const ir_inst *inst); // Spelt out at each use, so it needs no definition.
const char *ps_expression(ps_emitter *self, const ir_inst *inst);

// emit_atomics.c
const char *ps_atomic_function(ps_emitter *self, const ir_inst *inst);

// emit_memory.c
void ps_emit_access(ps_emitter *self, const ir_inst *inst);

// emit_faults.c
void ps_emit_fault(ps_emitter *self, const ir_inst *inst);
void ps_emit_deferred_faults(ps_emitter *self); // At the end of the function.

#endif
