// The notation in which kernel templates are written. Each macro appends to the entry point of the
// `ps_writer *w` in scope, so
//
//     FOR (i, 0, PARAM(SPAN), 1)
//         IF (LT(i, length))
//             SET(sum, ADD(sum, i));
//
// writes the loop that it looks like. An operand is a value, a C integer, or a variable, which is
// read there and then. The narrower of two integers is widened, and nothing may overflow.
// Do not leave the body of an IF, FOR or WHILE by `break` or `return`.
#ifndef PS_COMPILER_SCHEDULE_TEMPLATES_WRITER_H
#define PS_COMPILER_SCHEDULE_TEMPLATES_WRITER_H

#include "compiler/ir/builder.h"
#include "compiler/schedule/scheduler.h"

typedef struct {
    ir_builder builder;
    ps_scheduler *scheduler;
    const ps_strategy *strategy;
    ps_routine routine;
    int rank, kept_rank, inner; // Of the loop axes.
    ir_inst *last_if;           // Or its condition, if that was a constant.
    bool may_bypass_cache;
} ps_writer;

typedef void ps_template_writer(ps_writer *w);

// Writes the routine's function, and adds it to the result.
void ps_add_routine(ps_scheduler *scheduler, ps_routine routine, ps_template_writer *write);

// members.c. Replaces the writer's function with one that runs all the members of its group.
void ps_loop_over_members(ps_writer *w);

// Arithmetic.
#define VALUE(x) _Generic((x), ir_inst * : ps_read, default : ps_int_constant)(w, x)
#define BINARY(op, a, b) ps_operate(w, op, VALUE(a), VALUE(b))
#define ADD(a, b) BINARY(IR_ADD, a, b)
#define SUB(a, b) BINARY(IR_SUB, a, b)
#define MUL(a, b) BINARY(IR_MUL, a, b)
#define DIV(a, b) BINARY(IR_DIV, a, b)
#define REM(a, b) BINARY(IR_REM, a, b)
#define MIN(a, b) BINARY(IR_MIN, a, b)
#define MAX(a, b) BINARY(IR_MAX, a, b)
#define SHL(a, b) BINARY(IR_SHL, a, b)
#define SHR(a, b) BINARY(IR_SHR, a, b)
#define AND(a, b) BINARY(IR_AND, a, b)
#define OR(a, b) BINARY(IR_OR, a, b)
#define EQ(a, b) BINARY(IR_EQ, a, b)
#define NE(a, b) BINARY(IR_NE, a, b)
#define LT(a, b) BINARY(IR_LT, a, b)
#define LE(a, b) BINARY(IR_LE, a, b)
#define GT(a, b) BINARY(IR_LT, b, a)
#define NOT(a) ir_unary(&w->builder, IR_NOT, VALUE(a))
#define DIV_UP(a, b) DIV(ADD(a, SUB(b, 1)), b)
// For numbers below 2^32, which a GPU divides faster.
#define DIV_SMALL(a, b) INDEX(DIV(AS(PS_U32, a), AS(PS_U32, b)))
#define SELECT(condition, a, b) ps_select(w, VALUE(condition), VALUE(a), VALUE(b))
#define LIKELY(condition)                                                                          \
    ps_write(w, (ir_inst){.op = IR_LIKELY, .type = PS_BOOL, IR_ARGS(VALUE(condition))})
#define TRUTH(x) ir_integer(&w->builder, PS_BOOL, x)
#define AS(type, x) ps_as_type(w, type, VALUE(x))
#define INT(x) AS(PS_I32, x)
#define INDEX(x) AS(w->scheduler->index_type, x)

// What the launch gives.
#define PARAM(name) ps_write(w, ps_param_model(w->scheduler, PS_LAUNCH_##name))
#define COUNT(axis) ps_write(w, ps_slot_model(w->scheduler, PS_SLOT_COUNT, 0, axis))
#define GROUP_NUMBER ps_write(w, (ir_inst){.op = IR_GROUP_NUMBER, .type = w->scheduler->index_type})
#define GROUP_COUNT ps_write(w, (ir_inst){.op = IR_GROUP_COUNT, .type = w->scheduler->index_type})
#define GROUP_MEMBER ps_write(w, (ir_inst){.op = IR_GROUP_MEMBER, .type = PS_I32})
#define GROUP_SIZE ps_write(w, (ir_inst){.op = IR_GROUP_SIZE, .type = PS_I32})

// Statements. LET and VAR declare a C variable, whose name the generated code has too.
#define LET(name, x) ir_inst *name = ps_named(VALUE(x), #name)
#define VAR(name, x) ir_inst *name = ps_start_variable(w, #name, VALUE(x))
#define SET(variable, x) ps_set(w, variable, VALUE(x))
#define INCREASE(variable, x) SET(variable, ADD(variable, x))
#define BARRIER() ps_write(w, (ir_inst){.op = IR_BARRIER, .detail.kind = IR_LOCAL_FENCE})

// The body of an IF or ELSE whose condition is a constant is written plainly, or not at all.
#define IF(condition)                                                                              \
    for (ir_inst *if_ = ps_begin_if(w, VALUE(condition)); if_; if_ = ps_end_if(w, if_))
#define ELSE for (ir_inst *if_ = ps_begin_else(w); if_; if_ = ps_end_if(w, if_))
#define FOR(counter, start, limit, step)                                                           \
    for (ir_inst * (counter) = ps_begin_for(w, #counter, VALUE(start), VALUE(limit), VALUE(step)); \
         (counter); (counter) = ps_end_loop(w))
#define WHILE(condition)                                                                           \
    for (ir_inst *loop_ = ps_begin_loop(w); loop_ && (BREAK_IF(NOT(condition)), true);             \
         loop_ = ps_end_loop(w))
#define BREAK_IF(condition) ps_break_if(w, VALUE(condition)) // Of the innermost WHILE.
// Of the loop whose body this stands in. A driver's time goes on the code that it unrolls.
#define DO_NOT_UNROLL() (w->builder.block->owner->detail.axis = IR_NO_UNROLL)

// Gives the result the lanes of its operands.
ir_inst *ps_write(ps_writer *w, ir_inst model);
ir_inst *ps_read(ps_writer *w, ir_inst *value);
ir_inst *ps_int_constant(ps_writer *w, int64_t number);
ir_inst *ps_as_type(ps_writer *w, ps_scalar type, ir_inst *value);
ir_inst *ps_operate(ps_writer *w, ir_op op, ir_inst *a, ir_inst *b);
ir_inst *ps_select(ps_writer *w, ir_inst *condition, ir_inst *a, ir_inst *b);
ir_inst *ps_named(ir_inst *value, const char *name);
ir_inst *ps_start_variable(ps_writer *w, const char *name, ir_inst *value);
void ps_set(ps_writer *w, ir_inst *variable, ir_inst *value);
ir_inst *ps_begin_if(ps_writer *w, ir_inst *condition);
ir_inst *ps_begin_else(ps_writer *w);
ir_inst *ps_end_if(ps_writer *w, ir_inst *branch);
ir_inst *ps_begin_for(ps_writer *w, const char *name, ir_inst *start, ir_inst *limit,
                      ir_inst *step);
ir_inst *ps_begin_loop(ps_writer *w);
void ps_break_if(ps_writer *w, ir_inst *condition);
ir_inst *ps_end_loop(ps_writer *w);

// Memory of a template's own. A private one still has to be declared.
ir_memory *ps_new_memory(ps_scheduler *scheduler, ir_memory model);

#endif
