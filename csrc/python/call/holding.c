// What a call does differently inside a fused function, where its launch may be held back.
#include "python/call/steps.h"

#include "python/stream/fuse.h"
#include "runtime/graph/graph.h"

// The caller's, and the operand's `given` and `stream`.
enum { REFERENCES_TO_A_TEMPORARY = 3 };

bool ps_call_prefers_copies(const ps_call *call) {
    if (!call->has_streams || !ps_graph_is_recording())
        return false;
    int spare_outputs = 0;
    for (int index = 0; index < call->signature->param_count; index++) {
        const ps_operand *operand = &call->operands[index];
        ps_role role = ps_call_param(call, index)->role;
        if (operand->array && ps_role_is_result(role))
            return false;
        spare_outputs += role == PS_ROLE_OUTPUT && !operand->given;
        spare_outputs -= operand->array && PyArray_SIZE(operand->array) > 1;
    }
    return spare_outputs >= 0 && call->parameters->vout_count == 0;
}

// From Python 3.14 the caller's stack may only borrow a variable's reference, so the count cannot
// tell the two apart. The interpreter can, once the operand's own references are set aside.
static bool may_be_temporary(PyObject *given) {
#if PY_VERSION_HEX >= 0x030E0000
    Py_DECREF(given);
    Py_DECREF(given);
    bool is_temporary = PyUnstable_Object_IsUniqueReferencedTemporary(given);
    Py_INCREF(given);
    Py_INCREF(given);
    return is_temporary;
#else
    return given != NULL;
#endif
}

void ps_call_advise_fusion(const ps_call *call) {
    bool flushes = call->launch.own_errors || call->parameters->vout_count > 0;
    if (!(flushes || call->has_host_arrays) || !ps_graph_is_recording())
        return;
    for (int index = 0; index < call->signature->param_count; index++) {
        const ps_operand *operand = &call->operands[index];
        if (call->returns_scalars && ps_call_param(call, index)->role == PS_ROLE_ACCUMULATOR)
            ps_value_count_as_scratch(call->values[index]);
        else if (!flushes && operand->array && ps_call_can_share_memory(call))
            ps_value_mark_extra(call->values[index]);
        else if (flushes && ps_call_was_given(call, index, PS_ROLE_INPUT) &&
                 operand->given == (PyObject *)operand->stream && may_be_temporary(operand->given))
            ps_py_expect_release(operand->stream, REFERENCES_TO_A_TEMPORARY);
    }
}
