// The typed tree that the front end hands to lowering.
//
// Every conversion is explicit: an operand has exactly the type that its parent needs. The
// exception is half and the fixed types, which count as float wherever a value is computed.
// Nesting is bounded and calls have no cycle, so lowering may recurse. But an IF that is alone
// in an `otherwise` does not count as nested: such a chain may be of any length.
#ifndef PS_COMPILER_FRONT_TREE_H
#define PS_COMPILER_FRONT_TREE_H

#include "compiler/front/builtins.h"
#include "compiler/types/arithmetic.h"
#include "compiler/types/diagnostic.h"
#include "compiler/types/signature.h"

typedef struct ps_expr ps_expr;
typedef struct ps_stmt ps_stmt;
typedef struct ps_function ps_function;

typedef struct {
    const char *name; // An ASCII identifier.
    const ps_type *type;
    ps_role role;
    ps_location where;
    int index;       // Among its function's variables, or among the unit's globals.
    bool is_written; // Some part is assigned, or passed to a parameter that is.
    bool is_const;
    int64_t push_bound;         // VOUT: 0 if there is none.
    const ps_expr *initializer; // LOCAL (or NULL) and GLOBAL: of its type, and may be a LIST.
} ps_variable;

// [n] is operands[n]. Arithmetic operands are promoted: int, uint, long, ulong, float or double.
typedef enum {
    PS_EXPR_LITERAL,   // A scalar: `integer` (extended to 64 bits) or `real` (rounded to its type).
    PS_EXPR_VARIABLE,  // `variable`
    PS_EXPR_MEMBER,    // Member `number` of the struct [0].
    PS_EXPR_SWIZZLE,   // `components` of the scalar or vector [0].
    PS_EXPR_INDEX,     // [0][[1]]: the subscript is numeric, and takes one array axis for each of
                       // its components, the last axis from x. A scalar also indexes a vector.
    PS_EXPR_CONVERT,   // Converts components in turn, repeats a scalar, or drops components.
    PS_EXPR_CONSTRUCT, // Its operands' components, which fill it and have its scalar.
    PS_EXPR_LIST,      // Initialiser of an array or struct: leading elements or members, rest zero.
    PS_EXPR_UNARY,     // `op` [0]
    PS_EXPR_BINARY,    // [0] `op` [1], both of one type. But a real factor or divisor of a
                       // complex number is a vector of two, since it works on each component.
    PS_EXPR_CONDITIONAL, // [0] ? [1] : [2]; [0] is a bool, of width 1 or of the result's width.
    PS_EXPR_COMMA,       // Each operand in turn; the value is the last.
    PS_EXPR_ASSIGN,      // [0] = [1]; never of array type.
    PS_EXPR_UPDATE,      // [0] `op`= [1], worked out in the type of [1]. Also ++ and --.
    PS_EXPR_CALL,    // `function`. An OUTPUT, ACCUMULATOR or VOUT argument is an unconverted lvalue
                     // of the same struct, or of any numeric type that converts both ways. An array
                     // argument has the parameter's rank and element type, and any lengths.
    PS_EXPR_BUILTIN, // `builtin`
    PS_EXPR_INSTANCE,          // int4
    PS_EXPR_INSTANCE_IN_GROUP, // int4
    PS_EXPR_INDEXOF,           // float4, of the parameter `variable`.
    PS_EXPR_POSITION,          // long, on axis `number`; a negative one counts from the end.
    PS_EXPR_FLAT_POSITION,     // long
    PS_EXPR_EXTENT, // long, of the array [0] on its axis `number`, which is not negative.
    PS_EXPR_PUSH,   // void: emits the VOUT parameter `variable`.
    PS_EXPR_PRINT,  // void: `format` has a conversion for each scalar of its operands, with ll for
                    // an
                    // integer, l for a double, and no length for a float or a character.
    PS_EXPR_ASSERT, // void, of the bool [0].
    PS_EXPR_SYNC_GROUP // void
} ps_expr_kind;

struct ps_expr {
    ps_expr_kind kind;
    const ps_type *type;
    ps_location where;
    ps_expr **operands;
    int operand_count;
    int depth;       // Of the tree below, for the nesting limit.
    bool is_untyped; // Not yet a float or a double; private to the checker.
    bool is_widened; // A double only to give C's answer, so a float where the device has no double.
    bool is_imaginary; // A complex CONSTRUCT with no real part, as of C's imaginary types.
    bool is_postfix;   // UPDATE: the value is the old one.
    union {
        uint64_t integer;
        double real;
        int number;
        unsigned char components[PS_MAX_WIDTH];
        ps_operator op;
        ps_builtin builtin;
        const char *format;
        ps_variable *variable;
        const ps_function *function;
    };
};

// Whether a BINARY or an UPDATE multiplies or divides two complex numbers.
static inline bool ps_mixes_parts(const ps_expr *expr) {
    return (expr->op == PS_OP_MULTIPLY || expr->op == PS_OP_DIVIDE) &&
           expr->operands[0]->type->kind == PS_TYPE_COMPLEX &&
           expr->operands[1]->type->kind == PS_TYPE_COMPLEX;
}

// Whether they are written alike, which gives one value only if neither has an effect.
bool ps_is_same_tree(const ps_expr *a, const ps_expr *b);

typedef enum {
    PS_STMT_BLOCK,    // `body`, which may be NULL.
    PS_STMT_DECLARE,  // `variable`, LOCAL or SHARED.
    PS_STMT_EXPR,     // `expr`
    PS_STMT_IF,       // `expr` is a scalar bool; `otherwise` may be NULL.
    PS_STMT_LOOP,     // `expr` (a scalar bool) and `step` may be NULL. A for's start precedes it.
    PS_STMT_SWITCH,   // `expr` is a promoted scalar integer; `body` is a list with CASEs in it.
    PS_STMT_CASE,     // Only directly in a switch's list. `expr` is a literal, or NULL for default.
    PS_STMT_BREAK,    //
    PS_STMT_CONTINUE, //
    PS_STMT_RETURN,   // `expr` may be NULL.
    PS_STMT_DISCARD
} ps_stmt_kind;

struct ps_stmt {
    ps_stmt_kind kind;
    ps_location where;
    ps_stmt *next; // `body` and `otherwise` are lists.
    ps_stmt *body, *otherwise;
    ps_expr *expr, *step;
    ps_variable *variable;
    bool tests_last; // LOOP: do ... while.
};

struct ps_function {
    bool prints; // Here or in a helper.
    const char *name;
    ps_location where;
    const ps_type *result;
    ps_variable **variables; // Parameters first, then every local.
    int parameter_count, variable_count;
    ps_stmt *body;
    int group_size[3];   // From Attribute[GroupSize(x, y, z)]; zeros without one.
    bool is_associative; // Attribute[Associative] vouches for its combining step.
};

#endif
