// The life of a call: its storage, the order of its steps, and its launch.
#include "python/call/steps.h"

#include "python/call/demand.h"
#include "python/device/device.h"
#include "python/stream/foreign.h"
#include "runtime/graph/graph.h"
#include "runtime/launch/faults/faults.h"
#include "runtime/launch/fit.h"

// Hands out the next `bytes` of a block, aligned for anything that a call stores.
static size_t reserve(size_t *size, size_t bytes) {
    size_t start = (*size + 15) / 16 * 16;
    *size = start + bytes;
    return start;
}

ps_call *ps_call_start(ps_parameters *parameters, ps_call_mode mode) {
    size_t params = (size_t)parameters->signature->param_count;
    size_t fields = (size_t)parameters->signature->field_count;
    size_t size = sizeof(ps_call);
    size_t operands = reserve(&size, params * sizeof(ps_operand));
    size_t arguments = reserve(&size, params * sizeof(ps_argument));
    // The launch of a block may have one more constant, for its windows.
    size_t values = reserve(&size, (params + 1) * sizeof(ps_value *));
    size_t constants = reserve(&size, parameters->constant_bytes);
    size_t field_of_leaf = reserve(&size, fields * sizeof(int));
    size_t planes = reserve(&size, fields * sizeof(ps_plane));
    size_t footprints = reserve(&size, fields * sizeof(ps_footprint));
    char *block = PyMem_Calloc(1, size);
    if (!block)
        return (ps_call *)PyErr_NoMemory();
    ps_call *call = (ps_call *)block;
    call->parameters = parameters;
    call->signature = parameters->signature;
    call->operands = (ps_operand *)(block + operands);
    call->arguments = (ps_argument *)(block + arguments);
    call->values = (ps_value **)(block + values);
    call->constants = (unsigned char *)(block + constants);
    call->field_of_leaf = (int *)(block + field_of_leaf);
    call->planes = (ps_plane *)(block + planes);
    call->footprints = (ps_footprint *)(block + footprints);
    call->mode = mode;
    call->launch.kernel = parameters->kernel;
    call->launch.arguments = call->arguments;
    return call;
}

void ps_call_release(ps_call *call) {
    // After a failure, a fault still matters only if it may have spoilt a stream.
    if (call->errors)
        (call->has_streams ? ps_faults_end : ps_faults_drop)(call->errors);
    for (int index = 0; index < call->signature->param_count; index++) {
        ps_py_stream *stream = call->operands[index].stream;
        if (stream && ps_role_writes(ps_call_param(call, index)->role))
            ps_py_stream_mark_changed(stream);
        ps_value_release(call->values[index]);
        Py_XDECREF(call->operands[index].given);
        Py_XDECREF(call->operands[index].foreign);
        Py_XDECREF(stream);
        Py_XDECREF(call->operands[index].array);
    }
    PyMem_Free(call);
}

static int borrow_foreign(ps_call *call, int index) {
    ps_operand *operand = &call->operands[index];
    PyObject *borrowed =
        ps_py_borrow(operand->given, ps_role_writes(ps_call_param(call, index)->role));
    if (!borrowed) {
        ps_call_blame(call, index);
        return -1;
    }
    Py_XSETREF(operand->foreign, operand->given);
    operand->given = borrowed;
    return 0;
}

int ps_call_bind(ps_call *call, int index) {
    PyObject *given = call->operands[index].given;
    if (!given)
        return 0;
    bool is_constant = ps_call_param(call, index)->role == PS_ROLE_CONSTANT;
    if (!is_constant && !ps_py_is_stream(given) && ps_py_is_foreign_array(given) &&
        borrow_foreign(call, index) < 0)
        return -1;
    if (ps_py_is_stream(call->operands[index].given))
        return ps_call_bind_stream(call, index);
    return is_constant ? ps_call_bind_constant(call, index, given) : ps_call_bind_host(call, index);
}

int ps_call_check(ps_call *call) {
    for (int index = 0; index < call->signature->param_count; index++)
        if (ps_call_bind(call, index) < 0)
            return -1;
    if (ps_call_find_domain(call) < 0)
        return -1;
    return call->parameters->accumulator_count > 0 ? ps_call_shape_fold(call) : 0;
}

static int place_with_host_arrays(ps_call *call) {
    int count = call->signature->param_count;
    bool may_borrow = !ps_call_prefers_copies(call);
    for (int index = 0; may_borrow && index < count; index++)
        if (call->operands[index].array)
            ps_call_choose_borrowing(call, index);
    if (ps_call_resolve_overlap(call) < 0)
        return -1;
    for (int index = 0; index < count; index++) {
        const ps_operand *operand = &call->operands[index];
        if (operand->array && !operand->is_borrowed && ps_call_stage(call, index) < 0)
            return -1;
    }
    return ps_call_borrow(call);
}

static int place_output(ps_call *call, int index) {
    ps_role role = ps_call_param(call, index)->role;
    bool is_omitted = !call->operands[index].given;
    if (role == PS_ROLE_OUTPUT && is_omitted)
        return ps_call_allocate(call, index, ps_domain_shape(&call->launch.domain));
    if (role != PS_ROLE_ACCUMULATOR)
        return 0;
    ps_shape shape = {call->result_rank, call->result_shape};
    if (is_omitted && ps_call_allocate(call, index, shape) < 0)
        return -1;
    return ps_call_shape_accumulator(call, index);
}

int ps_call_place_given(ps_call *call) {
    return call->has_host_arrays ? place_with_host_arrays(call) : ps_call_resolve_overlap(call);
}

int ps_call_place(ps_call *call) {
    if (ps_call_place_given(call) < 0)
        return -1;
    for (int index = 0; index < call->signature->param_count; index++)
        if (place_output(call, index) < 0)
            return -1;
    return 0;
}

static int place_unless_in_blocks(ps_call *call) {
    if (!call->launch.device)
        call->launch.device = ps_py_current_device();
    if (!call->launch.device)
        return -1;
    if (call->mode == PS_CALL_RUN && (call->has_host_arrays || !call->has_streams))
        call->in_blocks = ps_call_prefers_blocks(call);
    return call->in_blocks ? 0 : ps_call_place(call);
}

ps_call *ps_call_prepare(ps_parameters *parameters, ps_call_mode mode, PyObject *const *args,
                         Py_ssize_t positional_count, PyObject *keyword_names) {
    ps_call *call = ps_call_start(parameters, mode);
    if (call && (ps_call_match(call, args, positional_count, keyword_names) < 0 ||
                 ps_call_check(call) < 0 || place_unless_in_blocks(call) < 0)) {
        ps_call_release(call);
        return NULL;
    }
    return call;
}

static ps_status allocate_vout(void *user, int index, int64_t length, ps_argument *out,
                               ps_error *err) {
    ps_call *call = user;
    if (ps_call_allocate(call, index, (ps_shape){1, &length}) < 0)
        return ps_error_set(err, PS_INTERRUPTED, "a vout could not be allocated");
    *out = call->arguments[index];
    return ps_value_buffer(call->values[index], &out->buffer, err);
}

ps_status ps_call_launch(ps_call *call, ps_error *err) {
    PS_TRY(ps_launch_fit(&call->launch, err));
    ps_submission how = {.values = call->values,
                         .is_scan = call->mode == PS_CALL_SCAN,
                         .scan_axis = call->scan_axis,
                         .allocate = call->parameters->vout_count > 0 ? allocate_vout : NULL,
                         .user = call};
    return ps_graph_submit(&call->launch, &how, err);
}

PyObject *ps_call_run(ps_call *call) {
    call->launch.own_errors = ps_call_awaits_launch(call) ? &call->errors : NULL;
    ps_call_advise_fusion(call);
    ps_error err;
    ps_status status = ps_call_launch(call, &err);
    if (status != PS_OK) {
        ps_py_check(status, &err);
        return NULL;
    }
    return ps_call_finish(call);
}

PyObject *ps_py_source_text(ps_status status, char *source, const ps_error *err) {
    if (ps_py_check(status, err) < 0)
        return NULL;
    PyObject *text = PyUnicode_DecodeUTF8(source, (Py_ssize_t)strlen(source), "replace");
    free(source);
    return text;
}

PyObject *ps_call_source(const ps_call *call) {
    char *source = NULL;
    ps_error err;
    ps_launch launch = call->launch;
    if (ps_py_check(ps_launch_fit(&launch, &err), &err) < 0)
        return NULL;
    ps_status status = ps_launch_source(&launch, &source, &err);
    return ps_py_source_text(status, source, &err);
}
