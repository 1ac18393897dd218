// Whether control can run off the end of a function. Only a literal condition is taken as known.
#include "compiler/front/parse/parser.h"

// The ways in which control can leave a statement, other than by ending the function.
enum { ONWARD = 1, BY_BREAK = 2, BY_CONTINUE = 4 };

static unsigned exits_of_list(const ps_stmt *first);

static bool is_always_true(const ps_expr *condition) {
    while (condition && condition->kind == PS_EXPR_CONVERT)
        condition = condition->operands[0];
    return !condition || (condition->kind == PS_EXPR_LITERAL && condition->integer);
}

// A chain of `else if` may be of any length, so it is not followed by recursion.
static unsigned exits_of_if(const ps_stmt *branch) {
    unsigned exits = 0;
    for (; branch && branch->kind == PS_STMT_IF; branch = branch->otherwise) {
        exits |= exits_of_list(branch->body);
        if (is_always_true(branch->expr))
            return exits;
        if (branch->otherwise && branch->otherwise->next)
            return exits | exits_of_list(branch->otherwise);
    }
    return exits | exits_of_list(branch);
}

static unsigned exits_of_loop(const ps_stmt *loop) {
    unsigned inner = exits_of_list(loop->body);
    bool reaches_test = !loop->tests_last || inner & (ONWARD | BY_CONTINUE);
    return inner & BY_BREAK || (reaches_test && !is_always_true(loop->expr)) ? ONWARD : 0;
}

static unsigned exits_of_switch(const ps_stmt *choice) {
    bool has_default = false;
    for (const ps_stmt *at = choice->body; at; at = at->next)
        has_default |= at->kind == PS_STMT_CASE && !at->expr;
    unsigned inner = exits_of_list(choice->body);
    return (inner & BY_CONTINUE) | (!has_default || inner & (ONWARD | BY_BREAK) ? ONWARD : 0);
}

static unsigned exits_of(const ps_stmt *statement) {
    switch (statement->kind) {
    case PS_STMT_BLOCK:
        return exits_of_list(statement->body);
    case PS_STMT_IF:
        return exits_of_if(statement);
    case PS_STMT_LOOP:
        return exits_of_loop(statement);
    case PS_STMT_SWITCH:
        return exits_of_switch(statement);
    case PS_STMT_BREAK:
        return BY_BREAK;
    case PS_STMT_CONTINUE:
        return BY_CONTINUE;
    case PS_STMT_RETURN:
    case PS_STMT_DISCARD:
        return 0;
    default:
        return ONWARD;
    }
}

static unsigned exits_of_list(const ps_stmt *first) {
    unsigned exits = ONWARD;
    for (const ps_stmt *at = first; at; at = at->next)
        if (exits & ONWARD || at->kind == PS_STMT_CASE)
            exits = (exits & ~ONWARD) | exits_of(at);
    return exits;
}

bool ps_can_reach_end(const ps_stmt *body) {
    return exits_of_list(body) & ONWARD;
}
