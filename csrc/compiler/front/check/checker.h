// Constructors of expressions. Each checks its operands, converts them, and folds constants.
//
// An expression of unsuffixed float literals and integers is "untyped": it has float type, keeps
// its literals unrounded, and becomes float or double when it is converted, or else float.
#ifndef PS_COMPILER_FRONT_CHECK_CHECKER_H
#define PS_COMPILER_FRONT_CHECK_CHECKER_H

#include "compiler/front/numbers.h"
#include "compiler/front/templates/templates.h"

typedef PS_LIST(ps_expr *) ps_exprs;

static inline bool ps_is_numeric(const ps_expr *expr) {
    return expr->type->kind == PS_TYPE_NUMERIC;
}

static inline bool ps_is_matrix(const ps_expr *expr) {
    return expr->type->kind == PS_TYPE_MATRIX;
}

static inline bool ps_is_complex(const ps_expr *expr) {
    return expr->type->kind == PS_TYPE_COMPLEX;
}

// The first that is a matrix, or else the first that is complex, or else NULL.
const ps_expr *ps_find_algebraic(ps_expr *const *exprs, int count);

static inline bool ps_is_by_value(const ps_variable *variable) {
    return variable->type->kind != PS_TYPE_ARRAY &&
           (variable->role == PS_ROLE_CONSTANT || variable->role == PS_ROLE_INPUT);
}

// expressions.c. The operands are copied.
ps_expr *ps_new_expr(ps_parser *p, ps_expr_kind kind, const ps_type *type, ps_location where,
                     ps_expr *const *operands, int count);
ps_expr *ps_new_literal(ps_parser *p, ps_location where, ps_number number);
ps_expr *ps_copy_literal(ps_parser *p, ps_location where, const ps_expr *literal);
ps_expr *ps_new_zero(ps_parser *p, ps_location where, const ps_type *type);
ps_expr *ps_new_reference(ps_parser *p, ps_location where, ps_variable *variable);
// Where its text begins; `where` is its operator.
ps_location ps_start_of(const ps_expr *expr);
const char *ps_type_of(const ps_parser *p, const ps_expr *expr);
void ps_require_not_array(const ps_parser *p, const ps_expr *expr);
// `user` names what needs the number, as in "a subscript".
void ps_require_numeric(const ps_parser *p, const ps_expr *expr, const char *user);
// The same, for an operator or a built-in.
void ps_require_operand(const ps_parser *p, const ps_expr *expr, const ps_token *user);

// conversions.c
ps_scalar ps_promote(ps_scalar scalar);
// With float for half and the fixed types.
const ps_type *ps_value_type(const ps_type *type);
// C's usual arithmetic conversions, and the narrowest width of any vector.
const ps_type *ps_common_type(ps_expr *const *exprs, int count);
// Converts all to `type`. Returns true, and leaves them untyped, if none is a float or double.
bool ps_unify(ps_parser *p, ps_expr **exprs, int count, const ps_type *type);
// Double if any of them is made of doubles, and otherwise float.
ps_scalar ps_common_precision(ps_expr *const *exprs, int count);
// Makes an untyped expression float or double. Any other stays as it is.
void ps_give_precision(ps_expr *expr, ps_scalar scalar);
// Makes an untyped expression float.
ps_expr *ps_default_to_float(ps_expr *expr);
ps_expr *ps_convert(ps_parser *p, ps_expr *expr, const ps_type *type);
// Narrows without a warning.
ps_expr *ps_cast(ps_parser *p, ps_expr *expr, const ps_type *type);
// For `if` and the loops.
ps_expr *ps_condition(ps_parser *p, ps_expr *expr);
ps_expr *ps_construct(ps_parser *p, ps_location where, const ps_type *type, ps_exprs parts);
// The value of an integer constant expression.
uint64_t ps_constant_bits(const ps_parser *p, const ps_expr *expr, const char *what);

// widening.c. Each makes untyped arithmetic a double where C's answer needs that.
ps_expr *ps_widen_for_integer(ps_parser *p, ps_expr *expr);
ps_expr *ps_widen_for_truth(ps_parser *p, ps_expr *expr);
// For `n op= value`, where n is an integer.
ps_expr *ps_widen_for_update(ps_parser *p, ps_operator op, ps_expr *value);
// The two have one width, and are untyped or floats.
void ps_widen_for_comparison(ps_parser *p, ps_expr **operands);

// operators.c
ps_expr *ps_unary(ps_parser *p, const ps_token *token, ps_operator op, ps_expr *operand);
ps_expr *ps_binary(ps_parser *p, const ps_token *token, ps_operator op, ps_expr *left,
                   ps_expr *right);
ps_expr *ps_conditional(ps_parser *p, ps_location where, ps_expr *condition, ps_expr *yes,
                        ps_expr *no);
ps_expr *ps_assign(ps_parser *p, ps_location where, ps_expr *target, ps_expr *value);
ps_expr *ps_update(ps_parser *p, const ps_token *token, ps_operator op, ps_expr *target,
                   ps_expr *value);

// matrices.c. In each, an operand or the type is a matrix.
ps_expr *ps_cast_matrix(ps_parser *p, ps_expr *expr, const ps_type *type);
// Converts matrices of one shape, and scalars, to the type that it returns.
const ps_type *ps_unify_matrices(ps_parser *p, const ps_token *user, ps_expr **exprs, int count);
ps_expr *ps_operate_on_matrices(ps_parser *p, const ps_token *token, ps_operator op,
                                ps_expr **operands, int count);
// Converts the arguments of a built-in, which may also be vectors, and gives its result's type.
const ps_type *ps_check_matrix_function(ps_parser *p, const ps_token *name, ps_builtin builtin,
                                        ps_expr **arguments, int count);

// complex.c. In each, an operand, the function or the type is complex.
ps_expr *ps_imaginary_unit(ps_parser *p, ps_location where);
ps_expr *ps_cast_complex(ps_parser *p, ps_expr *expr, const ps_type *type);
// Converts complex and real numbers to one complex type. Returns whether they stay untyped.
bool ps_unify_complex(ps_parser *p, const ps_token *user, ps_expr **exprs, int count);
ps_expr *ps_operate_on_complex(ps_parser *p, const ps_token *token, ps_operator op,
                               ps_expr **operands, int count);
// The right side of `target op= value`.
ps_expr *ps_complex_update_operand(ps_parser *p, const ps_token *token, ps_operator op,
                                   ps_expr *target, ps_expr *value);
ps_expr *ps_call_complex_function(ps_parser *p, const ps_token *name, ps_builtin builtin,
                                  ps_exprs arguments);

// access.c
int ps_find_member(const ps_parser *p, const ps_type *type, const ps_token *name);
ps_expr *ps_member_or_swizzle(ps_parser *p, ps_expr *base, const ps_token *name);
ps_expr *ps_index(ps_parser *p, ps_location where, ps_expr *base, ps_expr *subscript);
// The variable of which `target` is a part, having checked that `writer` may write to it.
ps_variable *ps_writable_variable(ps_context *context, const ps_routine *writer,
                                  const ps_expr *target);
// The same, and records the write.
ps_variable *ps_note_write(ps_parser *p, const ps_expr *target);

// calls.c
// A note shows the definition, if there is one.
void ps_check_argument_count(const ps_parser *p, const ps_token *name, int wanted, int given,
                             ps_location definition);
// Whether the parameter can take an argument of that type.
bool ps_fits(const ps_variable *parameter, const ps_type *given);
ps_expr *ps_call_function(ps_parser *p, const ps_token *name, ps_routine *callee,
                          ps_exprs arguments);

// overloads.c
// Which of the functions of that name a call means: an instance, if that is a template, whose
// leading arguments are `named`. NULL if it means the built-in.
ps_routine *ps_choose_overload(ps_parser *p, const ps_token *name, ps_routine *first,
                               ps_template_arguments named, ps_exprs arguments);
// Fails if the routine, whose heading has just been read, repeats an earlier one of its name.
void ps_check_overload(ps_parser *p, ps_routine *routine);
// Fails if the source defines this operator for such operands.
void ps_refuse_overloaded_operator(ps_parser *p, const ps_token *token, ps_expr *const *operands,
                                   int count);

// builtins.c
ps_expr *ps_call_builtin(ps_parser *p, const ps_token *name, const ps_builtin_form *form,
                         ps_exprs arguments);

#endif
