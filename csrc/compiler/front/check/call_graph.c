// What depends on the calls between functions: recursion, depth, and writes through parameters.
// Bodies are parsed one at a time and the walk keeps its own stack, so calls cost no C stack.
#include "compiler/front/check/checker.h"

static void check_call(void *routine) {
    ps_routine *caller = routine;
    ps_context *context = caller->context;
    ps_call call = caller->calls.items[caller->next_call];
    const ps_function *function = &call.callee->function;
    if (call.callee->state == PS_VISITING)
        ps_fail(context, call.expr->where,
                "recursive call of '%s': kernels cannot recurse; use a loop", function->name);
    if (call.callee->item.error)
        ps_rethrow(context, call.callee->item.error);
    if (call.callee->call_depth + 1 >= PS_MAX_CALL_DEPTH)
        ps_fail(context, call.expr->where,
                "calls are nested too deeply (the limit is %d functions)", PS_MAX_CALL_DEPTH);
    if (call.callee->call_depth >= caller->call_depth)
        caller->call_depth = call.callee->call_depth + 1;
    caller->function.prints |= function->prints;
    if (!caller->group_use)
        caller->group_use = call.callee->group_use;
    for (int i = 0; i < function->parameter_count; i++)
        if (function->variables[i]->is_written && !ps_is_by_value(function->variables[i]))
            ps_writable_variable(context, caller, call.expr->operands[i])->is_written = true;
}

static ps_routine *visit(ps_front *front, ps_routine *routine, ps_routine *caller) {
    routine->state = PS_VISITING;
    routine->caller = caller;
    ps_parse_heading(front, routine);
    ps_parse_body(front, routine);
    return routine;
}

void ps_check_calls(ps_front *front, ps_routine *root) {
    ps_routine *routine = root->state == PS_UNVISITED ? visit(front, root, NULL) : NULL;
    while (routine) {
        if (routine->item.error || routine->next_call == routine->calls.count) {
            if (!routine->item.error)
                routine->item.error = ps_try(front->context, ps_check_generators, routine);
            if (routine->item.error && routine->instance)
                routine->item.error =
                    ps_blame_instance(front->arena, routine->item.error, routine->instance);
            routine->state = PS_VISITED;
            routine = routine->caller;
            continue;
        }
        ps_routine *callee = routine->calls.items[routine->next_call].callee;
        if (callee->state == PS_UNVISITED) {
            routine = visit(front, callee, routine);
            continue;
        }
        routine->item.error = ps_try(front->context, check_call, routine);
        routine->next_call++;
    }
}
