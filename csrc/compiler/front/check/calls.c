// Calls of the user's functions.
#include "compiler/front/check/checker.h"

void ps_check_argument_count(const ps_parser *p, const ps_token *name, int wanted, int given,
                             ps_location definition) {
    if (given != wanted)
        ps_fail_with_note(p->context, &name->pos,
                          ps_format(p->arena, "'%s' takes %d argument%s, but got %d",
                                    name->name->text, wanted, wanted == 1 ? "" : "s", given),
                          definition, "it is defined here");
}

static _Noreturn void fail_argument(const ps_parser *p, const ps_routine *callee,
                                    const ps_variable *parameter, const ps_expr *argument,
                                    const char *wanted) {
    ps_fail_with_note(p->context, ps_start_of(argument),
                      ps_format(p->arena, "parameter '%s' of '%s' needs %s, but got %s",
                                parameter->name, callee->function.name, wanted,
                                ps_type_of(p, argument)),
                      parameter->where, "it is declared here");
}

static bool converts(const ps_type *from, const ps_type *to) {
    if (from->kind == PS_TYPE_NUMERIC && to->kind == PS_TYPE_NUMERIC)
        return from->width == 1 || from->width >= to->width;
    return from == to || ps_is_same_form(from, to) || (ps_is_scalar(from) && ps_has_components(to));
}

bool ps_fits(const ps_variable *parameter, const ps_type *given) {
    const ps_type *wanted = parameter->type;
    if (wanted->kind == PS_TYPE_ARRAY)
        return ps_type_rank(given) == ps_type_rank(wanted) &&
               ps_innermost_element(given) == ps_innermost_element(wanted);
    bool is_value = parameter->role == PS_ROLE_CONSTANT || parameter->role == PS_ROLE_INPUT;
    return converts(given, wanted) && (is_value || converts(wanted, given));
}

static ps_expr *pass_argument(ps_parser *p, const ps_routine *callee, const ps_variable *parameter,
                              ps_expr *argument) {
    if (!ps_fits(parameter, argument->type))
        fail_argument(p, callee, parameter, argument, ps_type_name(p->arena, parameter->type));
    if (parameter->role == PS_ROLE_VOUT &&
        (argument->kind != PS_EXPR_VARIABLE || argument->variable->role != PS_ROLE_VOUT))
        fail_argument(p, callee, parameter, argument, "a vout parameter");
    if (parameter->role == PS_ROLE_CONSTANT || parameter->role == PS_ROLE_INPUT)
        return parameter->type->kind == PS_TYPE_ARRAY ? argument
                                                      : ps_convert(p, argument, parameter->type);
    // Whether it is in fact written is known only once the callee's body is parsed.
    if (parameter->role != PS_ROLE_GATHER)
        ps_writable_variable(p->context, p->routine, argument);
    return argument;
}

ps_expr *ps_call_function(ps_parser *p, const ps_token *name, ps_routine *callee,
                          ps_exprs arguments) {
    const ps_function *function = &callee->function;
    ps_check_argument_count(p, name, function->parameter_count, arguments.count, function->where);
    for (int i = 0; i < arguments.count; i++)
        arguments.items[i] =
            pass_argument(p, callee, callee->variables.items[i], arguments.items[i]);
    ps_expr *call = ps_new_expr(p, PS_EXPR_CALL, function->result, &name->pos, arguments.items,
                                arguments.count);
    call->function = function;
    callee->is_called = true;
    PS_APPEND(p->arena, p->routine->calls, (ps_call){callee, call});
    return call;
}
