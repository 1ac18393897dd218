// Appends instructions to a function. With `simplifies`, it also folds constants, applies exact
// identities and reuses equal values, so every pass that builds a function is a simplifier too.
#ifndef PS_COMPILER_IR_BUILDER_H
#define PS_COMPILER_IR_BUILDER_H

#include "compiler/ir/ir.h"

typedef struct {
    ps_arena *arena;
    ir_function *function;
    ir_block *block;
    ir_inst *next; // What is emitted goes before this, or at the end of the block if it is NULL.
    ps_location where;
    bool simplifies;
    bool keeps_operators;   // Even with `simplifies`, x * 1 and x & 0 stay as they are.
    bool folds_constants;   // Even without `simplifies`.
    bool marks_derivatives; // The function is to be differentiated.
    int rule_depth;
    ir_inst **buckets;
    int bucket_count, value_count;
} ir_builder;

ir_builder ir_start_function(ps_arena *arena, bool simplifies);
// Adds instructions, but no constructs, to a function that nobody else has seen yet. The builder's
// function takes its place.
ir_builder ir_start_editing(ps_arena *arena, const ir_function *function);
void ir_move_before(ir_builder *builder, ir_inst *inst);

// `model` gives op, type, operands, detail, memory, link and name; a source's range too.
// The result may be an older instruction. It is NULL for a FAULT that cannot happen.
ir_inst *ir_emit(ir_builder *builder, ir_inst model);
// Makes an instruction that is in no block yet.
ir_inst *ir_create(ir_builder *builder, const ir_inst *model);

#define IR_ARGS(...)                                                                               \
    .args = (ir_inst *[]){__VA_ARGS__},                                                            \
    .arg_count = (int)(sizeof((ir_inst *[]){__VA_ARGS__}) / sizeof(ir_inst *))

ir_inst *ir_constant(ir_builder *builder, ps_scalar type, ir_detail value);
ir_inst *ir_integer(ir_builder *builder, ps_scalar type, int64_t value); // Of a float type too.
ir_inst *ir_real(ir_builder *builder, ps_scalar type, double value);
ir_inst *ir_unary(ir_builder *builder, ir_op op, ir_inst *a);
ir_inst *ir_binary(ir_builder *builder, ir_op op, ir_inst *a, ir_inst *b);
ir_inst *ir_with_integer(ir_builder *builder, ir_op op, ir_inst *a, int64_t b);
ir_inst *ir_fma(ir_builder *builder, ir_inst *a, ir_inst *b, ir_inst *c);
ir_inst *ir_select(ir_builder *builder, ir_inst *condition, ir_inst *a, ir_inst *b);
ir_inst *ir_retype(ir_builder *builder, ir_op op, ps_scalar type, ir_inst *a);
ir_inst *ir_convert(ir_builder *builder, ps_scalar type, ir_inst *a);
ir_inst *ir_call_math(ir_builder *builder, ir_math math, ir_inst *a, ir_inst *b); // b may be NULL.
// Two conditions, of which either may be NULL for true.
ir_inst *ir_both(ir_builder *builder, ir_inst *a, ir_inst *b);
// `value`, whose derivative is that of `model`, or zero if that is NULL.
ir_inst *ir_with_derivative(ir_builder *builder, ir_inst *value, ir_inst *model);
// The language's conversion from any type to any other.
ir_inst *ir_cast(ir_builder *builder, ps_scalar type, ir_inst *a);

ir_inst *ir_variable(ir_builder *builder, ps_scalar type, const char *name);
ir_inst *ir_get(ir_builder *builder, ir_inst *variable);
void ir_set(ir_builder *builder, ir_inst *variable, ir_inst *value);
ir_inst *ir_load(ir_builder *builder, const ir_memory *memory, ir_inst *offset);
void ir_store(ir_builder *builder, const ir_memory *memory, ir_inst *offset, ir_inst *value);
// Returns the old value. `replacement` counts only for compare-and-swap.
ir_inst *ir_atomically(ir_builder *builder, ir_atomic kind, const ir_memory *memory,
                       ir_inst *offset, ir_inst *operand, ir_inst *replacement);
ir_inst *ir_operand(ir_builder *builder, ps_scalar type, int tuple, int index);
void ir_result(ir_builder *builder, int index, ir_inst *value);

// Opens an IF (on `condition`), a BLOCK or a LOOP. What is emitted next goes inside it.
ir_inst *ir_open(ir_builder *builder, ir_op op, ir_inst *condition);
// Any construct. The caller emits a FOR's COUNTER next.
ir_inst *ir_open_with(ir_builder *builder, ir_inst model);
// A FOR with its COUNTER.
ir_inst *ir_open_for(ir_builder *builder, ir_inst *start, ir_inst *limit, ir_inst *step,
                     ir_detail detail);
// From 0 to below `limit`.
ir_inst *ir_open_count(ir_builder *builder, ir_inst *limit);
// Whether a FOR like `loop` runs a round with this counter and limit.
ir_inst *ir_for_test(ir_builder *builder, const ir_inst *loop, ir_inst *counter, ir_inst *limit);
void ir_otherwise(ir_builder *builder, ir_inst *branch);
void ir_close(ir_builder *builder, ir_inst *construct);
ir_inst *ir_exit(ir_builder *builder, ir_inst *block);
void ir_exit_if(ir_builder *builder, ir_inst *condition, ir_inst *block);
// Moves what a closed construct holds to its own place, and removes it.
void ir_dissolve(ir_inst *construct);

static inline bool ir_is_constant(const ir_inst *inst) {
    return inst->op == IR_CONST;
}

static inline bool ir_equals(const ir_inst *inst, int64_t integer) {
    return inst->op == IR_CONST && !ps_is_float(inst->type) && inst->detail.integer == integer;
}

// ranges.c
int64_t ir_type_low(ps_scalar type);
int64_t ir_type_high(ps_scalar type); // For ulong, that of long.
int64_t ir_wrap(ps_scalar type, uint64_t bits);
void ir_infer_range(ir_inst *inst);
// True if the integer or bool `value` is known to be one that `type` can hold.
bool ir_fits(const ir_inst *value, ps_scalar type);
bool ir_has_range(const ir_inst *value);

// constants.c. Works out `model` on the numbers `args`, or returns false if it has no exact answer.
// A float that comes out is not yet rounded to its type.
bool ir_compute(const ir_inst *model, const ir_detail *args, ir_detail *result);
// As a cast does, except that a bool takes the lowest bit.
ir_detail ir_convert_number(ps_scalar to, ps_scalar from, ir_detail number);

// constants.c and identities.c. Each returns NULL if it has nothing better than `model`.
ir_inst *ir_fold_constants(ir_builder *builder, const ir_inst *model);
ir_inst *ir_apply_identities(ir_builder *builder, const ir_inst *model);

#endif
