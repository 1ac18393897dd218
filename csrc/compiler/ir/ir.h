// The intermediate representation: what happens to one element, in scalar operations.
//
// Values are assigned once and never leave the block that defines them; what must, goes through a
// variable. Control flow is structured. Brook's conversions, clamps and guards are spelt out as
// operations, so whatever is pure is safe to run even where it is not needed. ops.h lists them.
#ifndef PS_COMPILER_IR_IR_H
#define PS_COMPILER_IR_IR_H

#include "compiler/ir/ops.h"
#include "compiler/types/diagnostic.h"
#include "compiler/types/signature.h"

typedef union {
    int64_t integer; // Extended to 64 bits as its type says.
    double real;     // Rounded to its type.
    struct {
        int16_t kind, axis;
        int32_t index;
    };
} ir_detail;

typedef enum {
    IR_FIELD,
    IR_PRIVATE,
    IR_SHARED,
    IR_TABLE,
    IR_SCRATCH // Global memory that a launch has to itself.
} ir_space;

// An array of scalars. Passes share these objects and never change them.
typedef struct {
    ir_space space;
    ps_scalar type; // As stored: never bool or half.
    const char *name;
    int id; // Unique in its kernel.
    int rank;
    int64_t lengths[PS_MAX_ELEMENT_RANK]; // 0 where the argument decides.
    bool is_stable;                       // No load comes after a store.
    int field, param;                     // FIELD: its index in the signature, and its parameter's.
    int64_t byte_offset;                  // SHARED and SCRATCH: where it starts in that space.
    const ir_detail *values;              // TABLE
} ir_memory;

typedef struct ir_inst ir_inst;

typedef struct {
    ir_inst *first, *last;
    ir_inst *owner; // NULL for a function's body.
    bool is_closed; // While building: its values are out of scope.
} ir_block;

struct ir_inst {
    ir_op op;
    ps_scalar type;
    int id; // Dense in its function, for side tables.
    int arg_count;
    ir_inst **args;
    ir_detail detail;
    const ir_memory *memory;
    ir_inst *link;
    ir_block *body, *otherwise;

    ir_block *parent;
    ir_inst *previous, *next;
    const char *name; // The user's, if any.
    ps_location where;

    // What is known of an integer. A ulong counts as a long here, so `low` must be checked.
    int64_t low, high;
    int low_zero_bits;
    bool may_wrap;

    // Schedules set these two.
    uint8_t lanes;   // The SIMD lanes of a vector, or 0 for a scalar.
    bool is_varying; // It differs between the instances of a launch.

    ir_inst *same_bucket; // The builder's table of values.
};

typedef struct {
    ir_block *body;
    int id_count;
    bool is_simplified; // It has the form that ir_simplify gives.
} ir_function;

static inline bool ir_op_has(ir_op op, int flag) {
#define X(name, operands, flags) flags,
    static const unsigned char table[] = {IR_OPS(X)};
#undef X
    return (table[op] & flag) != 0;
}

bool ir_is_pure(const ir_inst *inst);
bool ir_is_cheap_math(ir_math math);
// Scalars from `axis` on; 0 if the argument decides one of those lengths.
int64_t ir_memory_span(const ir_memory *memory, int axis);
ps_scalar ir_stored_type(ps_scalar declared);

// The next in program order that it does not hold, or NULL.
ir_inst *ir_after(const ir_inst *inst);

// Every instruction in program order, each construct before what it holds.
static inline ir_inst *ir_following(const ir_inst *inst) {
    if (!inst->body)
        return inst->next ? inst->next : ir_after(inst);
    if (inst->body->first)
        return inst->body->first;
    return inst->otherwise && inst->otherwise->first ? inst->otherwise->first : ir_after(inst);
}

#define IR_FOR_EACH(inst, function)                                                                \
    for (ir_inst * (inst) = (function)->body->first; (inst); (inst) = ir_following(inst))

// The construct that directly holds `inst`, or NULL.
static inline ir_inst *ir_enclosing(const ir_inst *inst) {
    return inst->parent->owner;
}

static inline bool ir_is_construct(const ir_inst *inst) {
    return inst->body != NULL;
}

static inline bool ir_is_loop(const ir_inst *inst) {
    return inst->op == IR_LOOP || inst->op == IR_FOR;
}

static inline bool ir_is_access(const ir_inst *inst) {
    return inst->op == IR_LOAD || inst->op == IR_STORE || inst->op == IR_ATOMIC;
}

// Whether it ends in the two operands that ir_find_runs adds.
static inline bool ir_has_run(const ir_inst *inst) {
    return (inst->op == IR_LOAD || inst->op == IR_STORE) && inst->arg_count > 2;
}

// An access whose first operands are a subscript for each axis of its memory.
static inline bool ir_is_subscripted(const ir_inst *inst) {
    return inst->op == IR_GATHER || inst->op == IR_SCATTER || inst->op == IR_ATOMIC_SCATTER;
}

static inline ir_inst *ir_scattered_value(const ir_inst *scatter) {
    return scatter->args[scatter->memory->rank];
}

// Whether its subscripts are within the instance's own element of a stream.
static inline bool ir_is_here(const ir_inst *inst) {
    return (inst->op == IR_OFFSET || inst->op == IR_GATHER || inst->op == IR_SCATTER) &&
           inst->detail.kind;
}

static inline bool ir_is_subscript_check(const ir_inst *inst) {
    return inst->op == IR_CLAMP || inst->op == IR_IN_RANGE;
}

// It may report a fault, and has no other effect.
static inline bool ir_is_check(const ir_inst *inst) {
    return inst->op == IR_FAULT ||
           (ir_is_subscript_check(inst) && inst->detail.index != IR_NO_SITE);
}

// The flat position that a FAULT reports, or NULL.
static inline ir_inst *ir_fault_position(const ir_inst *fault) {
    return fault->arg_count > 3 ? fault->args[3] : NULL;
}

// The operands that decide what it does. Where instances share a FAULT, it names any one of them.
static inline int ir_deciding_arg_count(const ir_inst *inst) {
    return inst->op == IR_FAULT ? 3 : inst->arg_count;
}

static inline bool ir_is_slow_math(const ir_inst *inst) {
    return inst->op == IR_MATH && !ir_is_cheap_math((ir_math)inst->detail.kind);
}

static inline bool ir_is_lost_exit(const ir_inst *inst) {
    return inst->op == IR_IF && inst->args[0]->op == IR_IS_LOST;
}

static inline ir_inst *ir_counter(const ir_inst *loop) {
    return loop->body->first;
}

// False where the counter of a FOR is sure to fail its test before it overflows.
bool ir_counter_may_wrap(const ir_inst *loop);

bool ir_is_inside(const ir_inst *inst, ir_op construct);
bool ir_is_in_loop(const ir_inst *inst);
bool ir_lies_in(const ir_inst *inst, const ir_inst *construct); // Or is that construct.
bool ir_has_loops(const ir_function *function);
int ir_count_memories(const ir_function *function); // One more than the highest id.
bool ir_contains(const ir_function *function, ir_op op);
void ir_unlink(ir_inst *inst);
// Before `next`, or at the end if that is NULL.
void ir_insert(ir_block *block, ir_inst *next, ir_inst *inst);

#endif
