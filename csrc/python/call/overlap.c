// Arguments that share memory. A kernel reads its inputs as they were before the launch.
#include "python/call/steps.h"

// In doubt an input is only copied, but a pair of outputs is refused, so they get a longer search.
enum { INPUT_EFFORT = 1 << 10, OUTPUT_EFFORT = 1 << 22 };

typedef enum { DISJOINT, SAME_ELEMENTS, TANGLED } relation;

static bool is_result(const ps_call *call, int index) {
    return ps_role_is_result(ps_call_param(call, index)->role);
}

static bool share_a_buffer(const ps_call *call, int a, int b) {
    return call->arguments[a].buffer && call->arguments[a].buffer == call->arguments[b].buffer;
}

// `i` counts the parameter's own fields.
static const ps_footprint *footprint_of(const ps_call *call, int index, int i,
                                        ps_footprint *storage) {
    if (call->operands[index].array)
        return &call->footprints[ps_call_param(call, index)->first_field + i];
    ps_footprint_of_plane(&call->arguments[index].planes[i], storage);
    return storage;
}

// Whether each instance reads its element of `input` once, before it writes that of `output`.
static bool could_run_in_place(const ps_call *call, int input, int output) {
    return ps_call_param(call, input)->role == PS_ROLE_INPUT &&
           ps_call_param(call, output)->role == PS_ROLE_OUTPUT &&
           call->operands[input].rank == call->operands[output].rank &&
           call->signature->form == PS_FORM_MAP && call->plan->vout_count == 0;
}

static relation relate(const ps_call *call, int index, int output) {
    int64_t effort = is_result(call, index) ? OUTPUT_EFFORT : INPUT_EFFORT;
    relation result = DISJOINT;
    ps_footprint storage[2];
    for (int i = 0; i < ps_call_param(call, index)->field_count; i++) {
        const ps_footprint *ours = footprint_of(call, index, i, &storage[0]);
        for (int j = 0; j < ps_call_param(call, output)->field_count; j++) {
            const ps_footprint *theirs = footprint_of(call, output, j, &storage[1]);
            if (could_run_in_place(call, index, output) &&
                ps_footprints_are_identical(ours, theirs) &&
                !ps_call_fields(call, index)[i].is_subscripted &&
                !ps_call_fields(call, output)[j].is_subscripted)
                result = SAME_ELEMENTS;
            else if (ps_footprints_overlap(ours, theirs, effort))
                return TANGLED;
        }
    }
    return result;
}

// Only a host array can: by a stride of zero, as a sliding window, or as a union of fields.
static bool overlaps_itself(const ps_call *call, int index) {
    const ps_param *param = ps_call_param(call, index);
    const ps_footprint *footprints = &call->footprints[param->first_field];
    for (int i = 0; i < param->field_count; i++) {
        if (ps_footprint_overlaps_itself(&footprints[i], OUTPUT_EFFORT))
            return true;
        for (int j = 0; j < i; j++)
            if (ps_footprints_overlap(&footprints[i], &footprints[j], OUTPUT_EFFORT))
                return true;
    }
    return false;
}

static int check_output(const ps_call *call, int index) {
    bool is_host = call->operands[index].array;
    if (is_host && overlaps_itself(call, index))
        return PS_ARGUMENT_FAIL(call, index,
                                "expected an array with memory for each element, got one that "
                                "overlaps itself, as a broadcast does; pass a .copy() of it");
    for (int other = 0; other < index; other++) {
        bool are_near =
            is_host ? call->operands[other].array != NULL : share_a_buffer(call, index, other);
        if (are_near && is_result(call, other) && relate(call, index, other) != DISJOINT)
            return PS_ARGUMENT_FAIL(call, index,
                                    "it overlaps the output '%s', so the result would depend on "
                                    "the order of writes; give each output its own memory",
                                    ps_call_param(call, other)->name);
    }
    return 0;
}

// A host array that is not borrowed is copied anyway.
static relation relate_input(const ps_call *call, int input, int output) {
    bool are_near = share_a_buffer(call, input, output) ||
                    (call->operands[input].is_borrowed && call->operands[output].is_borrowed);
    return are_near && is_result(call, output) ? relate(call, input, output) : DISJOINT;
}

static int copy_input(ps_call *call, int index) {
    ps_operand *operand = &call->operands[index];
    if (operand->array)
        operand->is_borrowed = false;
    else if (call->mode == PS_CALL_SOURCE)
        ps_call_imagine_memory(call, index);
    else
        return ps_call_use_stream(call, index, ps_py_stream_copy(operand->stream, PS_PY_TEMPORARY));
    return 0;
}

static int protect_input(ps_call *call, int index) {
    int count = call->signature->param_count;
    bool is_aliased = false;
    for (int output = 0; output < count; output++) {
        relation found = relate_input(call, index, output);
        if (found == TANGLED)
            return copy_input(call, index);
        is_aliased |= found == SAME_ELEMENTS;
    }
    call->arguments[index].is_aliased = is_aliased;
    for (int output = 0; is_aliased && output < count; output++)
        call->arguments[output].is_aliased |= relate_input(call, index, output) == SAME_ELEMENTS;
    return 0;
}

// False for most calls on streams, which then need no closer look.
static bool may_share_memory(const ps_call *call, int output) {
    int users = 0;
    for (int index = 0; index < call->signature->param_count; index++)
        users += call->arguments[index].buffer == call->arguments[output].buffer;
    return users > 1 || call->operands[output].array;
}

int ps_call_resolve_overlap(ps_call *call) {
    bool is_suspect = false;
    for (int index = 0; index < call->signature->param_count; index++) {
        if (!is_result(call, index) || !call->operands[index].given ||
            !may_share_memory(call, index))
            continue;
        is_suspect = true;
        if (check_output(call, index) < 0)
            return -1;
    }
    for (int index = 0; is_suspect && index < call->signature->param_count; index++)
        if (!is_result(call, index) && call->arguments[index].planes &&
            protect_input(call, index) < 0)
            return -1;
    return 0;
}
