// Arguments that share memory. A kernel reads its inputs as they were before the launch.
#include "python/call/steps.h"

#include "python/base/aliases.h"
#include "runtime/device/sharing.h"

// In doubt an input is only copied, but a pair of outputs is refused, so they get a longer search.
enum { INPUT_EFFORT = 1 << 10, OUTPUT_EFFORT = 1 << 22 };

typedef enum { DISJOINT, SAME_ELEMENTS, OVERLAPPING } relation;

static bool is_result(const ps_call *call, int index) {
    return ps_role_is_result(ps_call_param(call, index)->role);
}

// How the addresses of an argument compare with those of an output. A stream's are offsets.
typedef enum { APART, COMPARABLE, UNKNOWN } nearness;

// Sets *shift to what turns the argument's addresses into the output's.
static nearness find_nearness(const ps_call *call, int index, int output, int64_t *shift) {
    PyArrayObject *ours = call->operands[index].array, *theirs = call->operands[output].array;
    if (ours && theirs)
        return ps_py_find_alias_shift(theirs, ours, shift) ? COMPARABLE : UNKNOWN;
    if (!ours && !theirs)
        return ps_values_may_meet(call->values[output], call->values[index], shift) ? COMPARABLE
                                                                                    : APART;
    int64_t base = ps_buffer_shared_address(ps_value_peek(call->values[ours ? output : index]));
    *shift = ours ? -base : base;
    return base ? COMPARABLE : APART;
}

// `i` counts the parameter's own fields.
static void find_footprint(const ps_call *call, int index, int i, ps_footprint *out) {
    if (call->operands[index].array)
        *out = call->footprints[ps_call_param(call, index)->first_field + i];
    else
        ps_footprint_of_plane(&call->arguments[index].planes[i], out);
}

// Whether each instance reads its element of `input` once, before it writes that of `output`.
static bool could_run_in_place(const ps_call *call, int input, int output) {
    return ps_call_param(call, input)->role == PS_ROLE_INPUT &&
           ps_call_param(call, output)->role == PS_ROLE_OUTPUT &&
           call->operands[input].rank == call->operands[output].rank &&
           call->signature->form == PS_FORM_MAP && call->parameters->vout_count == 0;
}

static relation relate(const ps_call *call, int index, int output) {
    int64_t shift = 0;
    nearness near = find_nearness(call, index, output, &shift);
    if (near == APART)
        return DISJOINT;
    if (near == UNKNOWN && !is_result(call, index))
        return OVERLAPPING;
    int64_t effort = is_result(call, index) ? OUTPUT_EFFORT : INPUT_EFFORT;
    relation result = DISJOINT;
    ps_footprint ours, theirs;
    for (int i = 0; i < ps_call_param(call, index)->field_count; i++) {
        find_footprint(call, index, i, &ours);
        ours.address += shift;
        for (int j = 0; j < ps_call_param(call, output)->field_count; j++) {
            find_footprint(call, output, j, &theirs);
            if (could_run_in_place(call, index, output) &&
                ps_footprints_are_identical(&ours, &theirs) &&
                !ps_call_fields(call, index)[i].is_subscripted &&
                !ps_call_fields(call, output)[j].is_subscripted)
                result = SAME_ELEMENTS;
            else if (ps_footprints_overlap(&ours, &theirs, effort))
                return OVERLAPPING;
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

// Of two mappings of a file, it may be that only one writes through to it.
static bool outputs_collide(const ps_call *call, int a, int b) {
    return relate(call, a, b) != DISJOINT ||
           (call->operands[a].array && relate(call, b, a) != DISJOINT);
}

static int check_output(const ps_call *call, int index) {
    bool is_host = call->operands[index].array;
    if (is_host && overlaps_itself(call, index))
        return PS_ARGUMENT_FAIL(call, index,
                                "expected an array with memory for each element, got one that "
                                "overlaps itself, as a broadcast does; pass a .copy() of it");
    for (int other = 0; other < index; other++) {
        if (is_result(call, other) && outputs_collide(call, index, other))
            return PS_ARGUMENT_FAIL(call, index,
                                    "it overlaps the output '%s', so the result would depend on "
                                    "the order of writes; give each output its own memory",
                                    ps_call_param(call, other)->name);
    }
    return 0;
}

// A host array that is not borrowed is copied anyway.
static bool is_used_in_place(const ps_call *call, int index) {
    return !call->operands[index].array || call->operands[index].is_borrowed;
}

static relation relate_input(const ps_call *call, int input, int output) {
    return call->operands[output].given && is_result(call, output) &&
                   is_used_in_place(call, input) && is_used_in_place(call, output)
               ? relate(call, input, output)
               : DISJOINT;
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
        // A stream need not be copied on the device, where room may be short, for an array's sake.
        if (found == OVERLAPPING && !call->operands[index].array && call->operands[output].array)
            call->operands[output].is_borrowed = false;
        else if (found == OVERLAPPING)
            return copy_input(call, index);
        is_aliased |= found == SAME_ELEMENTS;
    }
    call->arguments[index].is_aliased = is_aliased;
    for (int output = 0; is_aliased && output < count; output++)
        call->arguments[output].is_aliased |= relate_input(call, index, output) == SAME_ELEMENTS;
    return 0;
}

int ps_call_resolve_overlap(ps_call *call) {
    int count = call->signature->param_count;
    for (int index = 0; index < count; index++)
        if (is_result(call, index) && call->operands[index].given && check_output(call, index) < 0)
            return -1;
    for (int index = 0; index < count; index++)
        if (!is_result(call, index) && call->arguments[index].planes &&
            protect_input(call, index) < 0)
            return -1;
    return 0;
}
