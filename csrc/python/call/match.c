// Which Python argument goes to which parameter or option.
#include "python/call/steps.h"

static int fail_on_count(const ps_call *call, Py_ssize_t count) {
    PyObject *declaration = ps_py_kernel_declaration(call->signature);
    if (!declaration)
        return -1;
    int all = call->signature->param_count, required = call->parameters->required_count;
    if (all == required)
        ps_call_raise(call, PS_WHOLE_CALL, ps_py.argument_error,
                      "expected %d positional argument%s, got %zd; it is declared as %U", all,
                      all == 1 ? "" : "s", count, declaration);
    else
        ps_call_raise(call, PS_WHOLE_CALL, ps_py.argument_error,
                      "expected %d positional argument%s, or %d with every output, got %zd; pass "
                      "outputs by name, or None for those to leave out; it is declared as %U",
                      required, required == 1 ? "" : "s", all, count, declaration);
    Py_DECREF(declaration);
    return -1;
}

static int match_positions(ps_call *call, PyObject *const *args, Py_ssize_t count) {
    bool skips_outputs = count != call->signature->param_count;
    if (skips_outputs && count > call->parameters->required_count)
        return fail_on_count(call, count);
    for (int index = 0, next = 0; next < count; index++)
        if (!skips_outputs || !ps_role_is_optional(ps_call_param(call, index)->role))
            call->operands[index].given = Py_NewRef(args[next++]);
    return 0;
}

static int fail_on_keyword(const ps_call *call, PyObject *name) {
    PyObject *suggestion = ps_py_suggestion(name, call->parameters->keywords);
    PyObject *declaration = suggestion ? ps_py_kernel_declaration(call->signature) : NULL;
    if (declaration)
        ps_call_raise(call, PS_WHOLE_CALL, ps_py.argument_error,
                      "%R is neither a call option nor a parameter of %U%U", name, declaration,
                      suggestion);
    Py_XDECREF(suggestion);
    Py_XDECREF(declaration);
    return -1;
}

static int match_keyword(ps_call *call, PyObject *name, PyObject *value) {
    PyObject *meaning = PyDict_GetItemWithError(call->parameters->keywords, name);
    if (!meaning)
        return PyErr_Occurred() ? -1 : fail_on_keyword(call, name);
    int index = (int)PyLong_AsLong(meaning);
    if (index < 0) {
        call->options[-1 - index] = value == Py_None ? NULL : value;
        return 0;
    }
    if (call->operands[index].given)
        return PS_ARGUMENT_FAIL(call, index, "got a value both by position and by name%s",
                                call->parameters->required_count < call->signature->param_count
                                    ? "; positions skip the outputs unless every parameter has one"
                                    : "");
    call->operands[index].given = Py_NewRef(value);
    return 0;
}

static int fail_on_missing(const ps_call *call, int index) {
    const ps_param *param = ps_call_param(call, index);
    for (int option = 0; option < PS_OPTION_COUNT; option++)
        if (strcmp(param->name, ps_call_option_names[option]) == 0)
            return PS_ARGUMENT_FAIL(call, index,
                                    "the argument is missing; pass it by position, since %s= is "
                                    "a call option",
                                    param->name);
    if (param->role == PS_ROLE_SCATTER)
        return PS_ARGUMENT_FAIL(call, index,
                                "the argument is missing; a scatter output is never allocated for "
                                "you, so pass one, such as ps.zeros(shape, dtype)");
    return PS_ARGUMENT_FAIL(call, index,
                            "the argument is missing; pass it by position or as %s=", param->name);
}

static int check_presence(ps_call *call, int index) {
    PyObject **given = &call->operands[index].given;
    ps_role role = ps_call_param(call, index)->role;
    if (*given == Py_None)
        Py_CLEAR(*given);
    if (!*given && !ps_role_is_optional(role))
        return fail_on_missing(call, index);
    if (*given && role == PS_ROLE_VOUT)
        return PS_ARGUMENT_FAIL(call, index,
                                "a vout is allocated to fit what is pushed, and returned, but got "
                                "%s; leave it out",
                                Py_TYPE(*given)->tp_name);
    return 0;
}

static int check_options(const ps_call *call) {
    if (call->parameters->accumulator_count > 0)
        return 0;
    for (int option = PS_OPTION_AXIS; option <= PS_OPTION_INITIAL; option++)
        if (call->options[option])
            return PS_ARGUMENT_FAIL(call, PS_WHOLE_CALL,
                                    "%s= is an option of reductions, and this kernel has no "
                                    "reduce parameter",
                                    ps_call_option_names[option]);
    return 0;
}

// As in scan(x, 0). A number cannot be a target, so this takes nothing away.
static bool ends_with_axis(const ps_call *call, PyObject *const *args, Py_ssize_t count) {
    return call->mode == PS_CALL_SCAN && count == call->parameters->required_count + 1 &&
           (PyLong_Check(args[count - 1]) || PyArray_IsScalar(args[count - 1], Integer));
}

int ps_call_match(ps_call *call, PyObject *const *args, Py_ssize_t positional_count,
                  PyObject *keyword_names) {
    if (call->mode == PS_CALL_SCAN && call->parameters->accumulator_count == 0)
        return PS_ARGUMENT_FAIL(call, PS_WHOLE_CALL,
                                "only a reduction can scan, and this kernel has no reduce "
                                "parameter");
    bool has_axis = ends_with_axis(call, args, positional_count);
    if (match_positions(call, args, positional_count - has_axis) < 0)
        return -1;
    for (Py_ssize_t i = 0; keyword_names && i < PyTuple_GET_SIZE(keyword_names); i++)
        if (match_keyword(call, PyTuple_GET_ITEM(keyword_names, i), args[positional_count + i]) < 0)
            return -1;
    if (has_axis && call->options[PS_OPTION_AXIS])
        return PS_ARGUMENT_FAIL(call, PS_WHOLE_CALL, "got an axis both by position and by name");
    if (has_axis)
        call->options[PS_OPTION_AXIS] = args[positional_count - 1];
    for (int index = 0; index < call->signature->param_count; index++)
        if (check_presence(call, index) < 0)
            return -1;
    return check_options(call);
}

int ps_call_flag(const ps_call *call, ps_call_option option) {
    return call->options[option] ? PyObject_IsTrue(call->options[option]) : 0;
}
