// Lowering: from a typed tree to IR, with helpers inlined and vectors and structs split up. This is
// what its files share.
#ifndef PS_COMPILER_LOWER_LOWER_H
#define PS_COMPILER_LOWER_LOWER_H

#include "compiler/ir/accesses.h"
#include "compiler/lower/kernel.h"

enum {
    IR_MAX_INSTRUCTIONS = 300000,
    IR_MAX_NESTING = 200, // OpenCL compilers allow 256 levels of braces.
    IR_MAX_RECURSION = 600,
    IR_MAX_SHARED_BYTES = 256 * 1024,
    IR_MAX_TABLE_BYTES = 63 * 1024 // OpenCL promises 64 KiB of constant memory.
};

// The scalars of a value of any type: leaf by leaf, each in C order.
typedef struct {
    ir_inst **parts; // In an initialiser, NULL stands for a zero that was left out.
    int count;
} ir_value;

// Where one numeric part of a variable lives. One with array axes is always in memory.
typedef struct {
    ps_scalar scalar; // What the memory encodes.
    const ir_memory *memory;
    bool is_positioned;  // The memory has an element for each position.
    ir_inst **registers; // VARs, or the CONSTs of a file-level constant.
    const ps_type *type; // Of the registers.
    unsigned assigned;   // A bit for each.
} ir_leaf;

typedef struct ir_subscript {
    const struct ir_subscript *outer;
    ir_inst *value; // As written: not yet rounded, clamped or checked.
    ps_location where;
} ir_subscript;

// Part of a variable.
typedef struct {
    const ps_type *type;
    const char *name;
    ir_leaf *leaves;
    const ir_subscript
        *subscripts; // Innermost first. They apply to every leaf. A matrix's row is one.
    int depth;
    int component_count; // Of a swizzle; 0 without one.
    unsigned char components[PS_MAX_WIDTH];
    const ir_subscript *chooser; // v[i]: picks one of the components as the kernel runs.
    int param;                   // The kernel's parameter that it is or was passed; else -1.
} ir_place;

enum { IR_GLOBALS_PER_PAGE = 64 };

// One inlined function.
typedef struct {
    ir_place *places; // By variable index.
    ir_place result;
    ir_inst *return_block, *break_block, *continue_block;
} ir_scope;

typedef struct {
    const ps_variable *variable;
    ir_place place;
} ir_shared_array;

// One scalar of a `<>` output, which is stored when the instance ends.
typedef struct {
    ir_leaf *leaf;
    int component;
    ir_inst *offset, *old_stored, *old_value;
} ir_output;

// An expression whose value is used again wherever it is repeated, until the watch on it ends.
typedef struct ir_repeat {
    struct ir_repeat *outer;
    const ps_expr *expr;
    ir_value value;
} ir_repeat;

typedef struct {
    ir_draft draft;
    ps_context *context; // These three are the draft's.
    ps_arena *arena;
    ir_kernel *kernel;
    const ps_function *entry;
    int64_t table_bytes;
    ps_location first_position; // The first use of one.

    // These start afresh with each function.
    ir_builder builder;
    ir_scope *scope;
    const ir_call *call; // The innermost that is being inlined.
    ir_repeat *repeats;
    ir_inst *prologue, *instance_block;
    ir_place **global_pages; // Made on demand, since a kernel uses few of a large file's constants.
    PS_LIST(ir_shared_array) shared;
    PS_LIST(ir_output) outputs;
    bool has_written_output_array;
    ps_location discard_in_loop; // In the outermost loop that is open.
    int visits, recursion, nesting, loop_depth;
    int64_t private_bytes;
} ir_lowering;

// kernel.c
void ir_begin_function(ir_lowering *self);
const ir_function *ir_end_function(ir_lowering *self);
bool ir_is_accumulator(const ir_lowering *self, int param);
// Reads the next `type` of a tuple, from *next on.
ir_value ir_read_tuple(ir_lowering *self, const ps_type *type, int tuple, int *next);
void ir_give_results(ir_lowering *self, ir_value value, int *next);
// Accumulators come in as tuple 0 and leave as results. The parameter `combined`, unless that is
// -1, comes in as tuple 1.
const ir_function *ir_lower_entry(ir_lowering *self, int combined);

// reduction.c
ir_accumulator *ir_describe_accumulators(ir_lowering *self); // NULL for a map.
void ir_lower_reduction(ir_lowering *self, ir_accumulator *accumulators);

// step.c
#define IR_FOLDING_OPERATORS "+ * & | ^ && || min max" // For messages.
// Refuses a reduction whose body is a combining step, unless folding in any grouping is likely to
// give what that does from left to right. May change the kernel's functions to that end.
void ir_examine_step(ir_lowering *self, int input);

// types.c
typedef struct {
    const char *path;
    const ps_type *type; // Without the array axes.
    int rank;
    int64_t lengths[PS_MAX_ELEMENT_RANK];
} ir_leaf_shape;
typedef PS_LIST(ir_leaf_shape) ir_leaf_shapes;

ir_leaf_shapes ir_leaves_of(ir_lowering *self, const ps_type *type);
bool ir_has_array_axes(const ir_leaf_shape *shape);
int ir_scalar_count(ir_lowering *self, const ps_type *type);
ir_value ir_new_value(ir_lowering *self, int count);
ir_value ir_single(ir_lowering *self, ir_inst *scalar);

// storage.c
const char *ir_leaf_name(ir_lowering *self, const char *name, const ir_leaf_shape *shape);
ir_leaf ir_declare_leaf(ir_lowering *self, const char *name, const ir_leaf_shape *shape);
ir_place ir_new_place(ir_lowering *self, const ps_type *type, const char *name);
ir_place ir_declare(ir_lowering *self, const ps_type *type, const char *name);
ir_place ir_declare_with(ir_lowering *self, const ps_type *type, const char *name, ir_value value);
ir_place ir_shared_place(ir_lowering *self, const ps_variable *variable);
ir_place ir_global_place(ir_lowering *self, const ps_variable *variable);

// places.c
ir_place ir_lower_place(ir_lowering *self, const ps_expr *expr);
ir_value ir_read(ir_lowering *self, const ir_place *place);
void ir_write(ir_lowering *self, const ir_place *place, ir_value value);
void ir_fault_if(ir_lowering *self, ir_inst *condition, ir_site site, ir_inst *index,
                 ir_inst *extent);
// Changes scalar `part` of a place. `element` is NULL for a register, which is `component`.
typedef void ir_modifier(ir_lowering *self, void *state, int part, ir_leaf *leaf, int component,
                         const ir_element *element);
// Calls `modify` for each scalar of the place, under a check of its subscripts.
void ir_modify(ir_lowering *self, const ir_place *place, ir_modifier *modify, void *state);

// operators.c
ir_op ir_op_for(ps_operator op); // Of a binary operator. > and >= swap its operands.
ir_inst *ir_apply(ir_lowering *self, ps_operator op, ir_inst *a, ir_inst *b);
ir_value ir_convert_value(ir_lowering *self, const ps_type *type, ir_value value);
// An expression's type on the launch's device, and conversions to it. Those that should have been
// to double report an integer that a float cannot hold.
const ps_type *ir_type_of(const ir_lowering *self, const ps_expr *expr);
ir_inst *ir_cast_for(ir_lowering *self, const ps_expr *expr, ir_inst *value);
ir_value ir_convert_for(ir_lowering *self, const ps_expr *expr, ir_value value);
ir_value ir_lower_binary(ir_lowering *self, const ps_expr *expr);
ir_value ir_lower_unary(ir_lowering *self, const ps_expr *expr);
ir_value ir_lower_conditional(ir_lowering *self, const ps_expr *expr);
// A term of a sum: its value, or the two factors that a fused multiply-add will take.
typedef struct {
    ir_value value, factor;
} ir_term;
ir_term ir_lower_term(ir_lowering *self, const ps_expr *expr, ps_operator op);
ir_value ir_apply_to_terms(ir_lowering *self, ps_operator op, ir_term a, ir_term b);

// repeats.c. Watching may add to self->repeats, which the caller then puts back.
const ps_expr *ir_unconverted(const ps_expr *expr);
// Whether it is an ordering that may be part of a minimum or a maximum that passes must see.
bool ir_may_test_extremum(const ir_lowering *self, const ps_expr *expr);
void ir_watch_branch(ir_lowering *self, const ps_stmt *branch, const ps_expr *condition);
void ir_watch_conditional(ir_lowering *self, const ps_expr *conditional);
// Returns whether it assigns to a scatter, and does nothing else. If so, the next two may be used.
bool ir_watch_assignment(ir_lowering *self, const ps_expr *assignment);
void ir_read_target_once(ir_lowering *self, const ps_expr *assignment, const ir_place *target);
// `a += b` for `a = a + b`, or NULL.
const ps_expr *ir_as_compound(ir_lowering *self, const ps_expr *assignment);
const ir_value *ir_recall(const ir_lowering *self, const ps_expr *expr);
void ir_remember(ir_lowering *self, const ps_expr *expr, ir_value value);

// updates.c
ir_value ir_lower_update(ir_lowering *self, const ps_expr *expr);
ir_value ir_lower_atomic(ir_lowering *self, const ps_expr *expr);

// builtins.c
ir_value ir_lower_builtin(ir_lowering *self, const ps_expr *expr);
ir_inst *ir_copysign(ir_builder *builder, ir_inst *magnitude, ir_inst *sign);

// reports.c
void ir_lower_print(ir_lowering *self, const ps_expr *expr);
void ir_lower_assert(ir_lowering *self, const ps_expr *expr);
ir_value ir_lower_mark(ir_lowering *self, const ps_expr *expr);
// For a reduction whose body is a combining step.
void ir_refuse_printing_step(const ir_lowering *self);

// vectors.c
ir_inst *ir_dot(ir_builder *builder, ir_value a, ir_value b);
ir_value ir_with_each(ir_lowering *self, ir_op op, ir_value v, ir_inst *operand);
// Powers of two: one brings the largest component near 1, and the other leads back.
typedef struct {
    ir_inst *factor, *undo;
} ir_scaling;
ir_scaling ir_scaling_for(ir_builder *builder, ir_value v);
// Fills in `result` if the built-in mixes a vector's components. Else returns false.
bool ir_lower_across(ir_lowering *self, ps_builtin builtin, const ir_value *args, ir_value result);

// matrices.c
ir_value ir_lower_matrix_function(ir_lowering *self, const ps_expr *expr, const ir_value *args);

// complex.c
ir_value ir_lower_complex_function(ir_lowering *self, const ps_expr *expr, const ir_value *args);
// The value of a BINARY or an UPDATE for which ps_mixes_parts holds.
ir_value ir_mix_parts(ir_lowering *self, const ps_expr *expr, ir_value left, ir_value right);

// expressions.c
// For storage that is still zero.
ir_value ir_lower_initializer(ir_lowering *self, const ps_expr *expr);
ir_value ir_lower_value(ir_lowering *self, const ps_expr *expr);

// statements.c
void ir_check_size(const ir_lowering *self);
void ir_enter(ir_lowering *self, ps_location where); // Checks the limits.
void ir_leave(ir_lowering *self);
ir_inst *ir_open_nested(ir_lowering *self, ir_op op, ir_inst *condition);
void ir_close_nested(ir_lowering *self, ir_inst *construct);
void ir_require_groups(const ir_lowering *self, ps_location where, const char *what);
void ir_lower_body(ir_lowering *self, const ps_function *function, ir_scope *scope);
bool ir_is_by_reference(const ps_variable *parameter);
ir_value ir_lower_call(ir_lowering *self, const ps_expr *call);

// parameters.c
void ir_describe_parameters(ir_lowering *self);
ir_place ir_field_place(ir_lowering *self, int param);
ir_place ir_bind_parameter(ir_lowering *self, int param);
ir_value ir_read_constant(ir_lowering *self, int param);
void ir_store_outputs(ir_lowering *self);

#endif
