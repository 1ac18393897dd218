// What the files of the adjoint pass share.
//
// The pass works on *regions*: the whole body, or one round of a loop. A *replay* runs a region
// and saves each value that cannot be computed again from others. The region is then reversed. Both
// are written for every value, and removing dead code leaves only what the gradient needs.
#ifndef PS_COMPILER_PASSES_ADJOINT_STATE_H
#define PS_COMPILER_PASSES_ADJOINT_STATE_H

#include "compiler/ir/accesses.h"
#include "compiler/passes/adjoint/adjoint.h"
#include "compiler/passes/loops/loops.h"

// A value is *varied* if it depends on a wanted parameter, and *active* if a seeded result also
// depends on it. A write is active if its memory is, and a construct if anything in it is.
typedef struct {
    bool *is_varied, *is_active;               // By id.
    bool *is_varied_memory, *is_active_memory; // By the id of a memory.
    bool *is_dependent;                        // By parameter.
} ir_activity;

typedef struct ir_argument ir_argument;

// A memory of the adjoint. One that replays write counts as private until dead code has gone, so
// that its stores go too if nothing reads it.
typedef struct {
    ir_memory memory;
    ir_space home;
    ir_argument *argument;     // Of a field.
    const ir_inst *unsaved_at; // It stands for a scatter as this loop found it, which is not known.
    const ir_memory *settled;  // Once it is known to be needed.
} ir_stand_in;

// A parameter that the adjoint may turn out to need.
struct ir_argument {
    ir_use use;
    ir_stand_in *fields;
    ir_inst ***shares; // Of a `<>` gradient, by field and scalar: the variable that adds it up.
    bool is_needed;
};

// A check or an atomic is replayed in a form that can be removed as dead code. If it is not, it
// becomes the original again, or the kernel is refused.
typedef struct {
    ir_inst *inst;
    const ir_inst *original;
    const char *refusal;
} ir_pending;

// What a loop uses from outside itself, and the copy of that from before its first round.
typedef struct {
    const ir_inst *variable;
    ir_inst *copy;
    bool is_read, is_set;
} ir_outer_variable;

typedef struct {
    const ir_memory *memory;
    // What it held before the loop and, if it has slices, after. Each is a snapshot, or a memory
    // that still holds the same, or NULL if the loop does not read it.
    const ir_memory *copy, *end;
    bool is_read, is_written, has_slices;
} ir_outer_array;

// The chains of one loop; see chains.c.
typedef struct {
    const ir_inst **heads; // By id: the carried variable whose chain it is in, or NULL.
    ir_inst **origins;     // By id, if any chain resets. That of a variable is a variable.
    bool resets;
    bool uses_every_round; // Else only an origin gives anything to the gradient.
} ir_chains;

typedef struct {
    PS_LIST(ir_outer_variable) variables;
    PS_LIST(ir_outer_array) arrays;
    ir_inst *rounds;   // A variable that counts those that began.
    ir_chains *chains; // If its rounds can be reversed in their own order.
    bool has_barrier;
} ir_loop_entry;

typedef struct {
    ir_draft draft;
    ir_builder builder;
    ps_arena *arena;
    const ir_kernel *forward;
    const ir_adjoint_request *request;
    ir_activity activity;

    // By the forward id.
    bool *jumps;          // An EXIT leaves this construct for the end of an outer one.
    ir_inst **values;     // As the code that is being written has it.
    ir_inst **saved;      // A variable: the value, or whether a construct that jumps did not.
    ir_inst **cotangents; // A variable.
    bool *needs_double;   // For that variable.
    ir_loop_entry **entries;
    uint8_t *tie_winners; // Of a MIN or a MAX in a chain: a bit for the operand that has it all.
    uint8_t *fatal_ties;  // Of one WITH_TIES for each decomposition: those that leave no gradient.
    bool *sees_end;       // Of a read in a loop with slices.
    const ir_memory **sources; // Of a read that does not go to the memory that replays write.

    // By the id of a forward memory.
    const ir_memory **replayed; // Where replays keep it. Without one, they leave out its stores.
    const ir_memory **array_cotangents;

    PS_LIST(ir_argument *) arguments;
    PS_LIST(ir_pending) pending;
} ir_reverser;

static inline bool ir_is_active(const ir_reverser *self, const ir_inst *old) {
    return self->activity.is_active[old->id];
}

static inline ir_inst *ir_replayed(ir_reverser *self, const ir_inst *old) {
    return ir_value_in(&self->builder, self->values, old);
}

// The innermost, or NULL.
static inline const ir_inst *ir_loop_around(const ir_inst *inst) {
    do
        inst = ir_enclosing(inst);
    while (inst && !ir_is_loop(inst));
    return inst;
}

static inline bool ir_is_write(const ir_inst *inst) {
    return inst->op == IR_STORE || inst->op == IR_SCATTER || inst->op == IR_ATOMIC_SCATTER;
}

static inline bool ir_is_addition(const ir_inst *write) {
    return write->op == IR_ATOMIC_SCATTER && write->detail.kind == IR_ATOMIC_ADD;
}

static inline bool ir_is_extremum(const ir_inst *write) {
    return write->op == IR_ATOMIC_SCATTER &&
           (write->detail.kind == IR_ATOMIC_MIN || write->detail.kind == IR_ATOMIC_MAX);
}

// Whether it reads or writes memory that may change while an instance runs.
static inline bool ir_is_mutable_access(const ir_inst *inst) {
    return (inst->op == IR_GATHER || ir_is_write(inst)) && !inst->memory->is_stable;
}

// A half is held as its bits, and has a float cotangent.
static inline ps_scalar ir_cotangent_type(ps_scalar type) {
    return type == PS_F64 ? PS_F64 : PS_F32;
}

static inline ir_stand_in *ir_stand_in_of(const ir_memory *memory) {
    return (ir_stand_in *)memory;
}

// forward.c
// The kernel as a map, simplified, with the updates atomic that may collide in such a domain.
const ir_kernel *ir_normal_form(ps_context *context, const ir_kernel *kernel, int domain_rank);
bool ir_may_collide(const ps_param *scatter, int domain_rank);
bool ir_is_scatter(const ir_kernel *kernel, const ir_memory *memory);
_Noreturn void ir_refuse(ps_context *context, const ir_kernel *kernel, ps_location where,
                         const char *cause);

// activity.c
// The operands from this one on pass their changes to its value, or to what it writes.
int ir_first_carrier(const ir_inst *inst);
// Fails at whatever is active and has no rule.
ir_activity ir_find_activity(ps_context *context, const ir_kernel *forward,
                             const ir_adjoint_request *request);

// arguments.c
// A field's memory in the argument of that kind. Each call for WORK adds another.
const ir_memory *ir_argument_memory(ir_reverser *self, ir_use_kind kind, const ir_memory *field);
// Declares a memory with the type and shape of `model`, here.
ir_stand_in *ir_declare_like(ir_reverser *self, const ir_memory *model, ir_space home);
// The variable that adds up one scalar of a `<>` gradient, and the stores of them all.
ir_inst *ir_gradient_share(ir_reverser *self, const ir_memory *field, int64_t part);
void ir_store_gradients(ir_reverser *self);
// Gives the kernel the parameters and memories that its finished function uses.
void ir_settle_memories(ir_reverser *self);

// memory.c
// What `access` names, in another memory of its shape. With `to_read`, it is sure to be in range.
ir_element ir_element_like(ir_reverser *self, const ir_inst *access, const ir_memory *memory,
                           bool to_read);
// Between two memories that stand for the forward `memory`. A group fills a shared one together.
void ir_copy_whole(ir_reverser *self, const ir_memory *memory, const ir_memory *to,
                   const ir_memory *from);
// Between a private or shared array and one `slot` of a private stack of them.
int64_t ir_scalars_to_stack(const ir_reverser *self, const ir_memory *array);
void ir_move_stacked(ir_reverser *self, const ir_memory *array, const ir_memory *stack,
                     ir_inst *slot, bool is_push);

// accesses.c
// Gives the memories that the whole body uses their places, and those of their cotangents.
void ir_start_memories(ir_reverser *self);
void ir_reverse_read(ir_reverser *self, const ir_inst *read, ir_inst *cotangent);
void ir_reverse_write(ir_reverser *self, const ir_inst *write);

// claims.c
// Gives `sources` to the reads that only spare an atomic minimum or maximum.
void ir_find_idle_tests(ir_reverser *self);
bool ir_needs_claim(const ir_reverser *self, const ir_inst *write);
void ir_enter_claim(ir_reverser *self, const ir_inst *write);
ir_inst *ir_has_won_claim(ir_reverser *self, const ir_inst *write);

// ties.c
void ir_find_fatal_ties(ir_reverser *self);
// Emits the fault of a WITH_TIES or a WITH_MARGIN, once its cotangent is known.
void ir_check_mark(ir_reverser *self, const ir_inst *mark);

// replay.c. `loop` is NULL for the whole body.
const ir_inst *ir_region_start(const ir_reverser *self, const ir_inst *loop);
// Returns whether the round left its loop.
ir_inst *ir_replay_region(ir_reverser *self, const ir_inst *loop, bool saves);
// Emits again a value that a replay has passed, or what the replay saved of it.
ir_inst *ir_recall_value(ir_reverser *self, const ir_inst *old);
// After a replay: whether control went on past a construct that jumps.
ir_inst *ir_was_passed(ir_reverser *self, const ir_inst *construct);

// reverse.c
void ir_reverse_replayed(ir_reverser *self, const ir_inst *loop);
// Replays the region first.
void ir_reverse_region(ir_reverser *self, const ir_inst *loop);

// derivatives.c
// The `kind` of an ADD or an FMA that adds to a cotangent.
enum { IR_ADDS_SHARE = 1 };
ir_inst *ir_sum_of_shares(ir_builder *builder, ir_inst *sum, ir_inst *share);
void ir_add_share(ir_reverser *self, const ir_inst *operand, ir_inst *share);
// Passes a pure operation's cotangent on to its operands.
void ir_reverse_operation(ir_reverser *self, const ir_inst *old, ir_inst *cotangent);

// loops.c
// A replay that saves calls the first as it starts, and the others just before and after the loop.
void ir_declare_entry(ir_reverser *self, const ir_inst *loop);
void ir_save_entry(ir_reverser *self, const ir_inst *loop);
void ir_save_end(ir_reverser *self, const ir_inst *loop);
// Adds one to the variable, and returns that.
ir_inst *ir_count_round(ir_builder *builder, ir_inst *rounds);
// A place for what the forward `memory` holds as a loop runs.
const ir_memory *ir_declare_snapshot(ir_reverser *self, const ir_inst *loop,
                                     const ir_memory *memory);
void ir_reverse_loop(ir_reverser *self, const ir_inst *loop);

// slices.c
// Whether a subscript is the loop's counter plus a constant.
bool ir_follows_counter(const ir_inst *loop, const ir_inst *access, int axis, int64_t *offset);
// Whether it is the one time that an instance writes that element of a field.
bool ir_is_sole_write(ps_arena *arena, const ir_function *function, const ir_inst *write);
// If the loop writes the memory in slices, sets `sees_end` for its reads of it.
bool ir_find_slices(ir_reverser *self, const ir_inst *loop, const ir_memory *memory);

// chains.c
bool ir_is_carried(const ir_reverser *self, const ir_inst *variable);
// NULL if the loop carries anything active that is not a chain. Declares the origins, here.
ir_chains *ir_find_chains(ir_reverser *self, const ir_inst *loop);
// Follows the replay of each instruction in a loop whose chains reset.
void ir_trace_origin(ir_reverser *self, const ir_loop_entry *entry, const ir_inst *old);

// accumulations.c. The first returns NULL if the order of the rounds matters.
ir_chains *ir_plan_in_order(ir_reverser *self, const ir_inst *loop);
void ir_reverse_in_order(ir_reverser *self, const ir_inst *loop);

// checkpoints.c. Reverses the rounds from last to first.
void ir_reverse_backwards(ir_reverser *self, const ir_inst *loop);

#endif
