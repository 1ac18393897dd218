// The _BlockQueue type, which runs blocks of one kernel's call on one device. A block is uploaded,
// launched and collected in separate steps, so that its transfers can overlap another's launch.
// pystream/_blocks/core.pyi describes the methods. One thread uses a queue; any may cancel it.
#include "python/kernel/blocks.h"

#include "base/threads/wait.h"
#include "python/call/steps.h"
#include "python/device/device.h"
#include "python/kernel/kernels.h"
#include "python/stream/api.h"
#include "runtime/device/pipeline.h"
#include "runtime/graph/graph.h"
#include "runtime/launch/block.h"
#include "runtime/launch/derived.h"
#include "runtime/launch/faults/faults.h"

// Bits that choose among the kernel and those derived from it.
enum { MERGES = 1, IS_PARTIAL = 2, DERIVED_COUNT = 3 };
enum { SLOT_COUNT = 2 };

// A block between its upload and its collection. It is free while `call` is NULL.
typedef struct {
    ps_call *call;
    ps_block block;
    ps_milestone end;
} slot;

typedef struct {
    PyObject ob_base;
    PyObject *kernel;
    ps_device *device;
    bool is_vetted; // The values of every array are known to fit its parameter's type.
    bool is_cancelled;
    ps_pipeline pipeline;
    ps_parameters derived[DERIVED_COUNT]; // Each is made on first use.
    ps_call *residents;                   // The arguments that all blocks share. NULL unless open.
    slot slots[SLOT_COUNT];
} block_queue;

static ps_parameters *parameters_for(block_queue *self, int bits) {
    ps_parameters *own = ps_py_kernel_parameters(self->kernel);
    ps_parameters *parameters = bits ? &self->derived[bits - 1] : own;
    if (parameters->kernel)
        return parameters;
    ps_kernel *kernel = own->kernel;
    ps_error err;
    if ((bits & IS_PARTIAL && ps_py_check(ps_kernel_unrounded(kernel, &kernel, &err), &err) < 0) ||
        (bits & MERGES && ps_py_check(ps_kernel_merger(kernel, &kernel, &err), &err) < 0))
        return NULL;
    if (ps_parameters_init(parameters, kernel) == 0)
        return parameters;
    ps_parameters_clear(parameters);
    *parameters = (ps_parameters){0};
    return NULL;
}

// A merger has no use for the kernel's inputs, and gives them another role.
static bool is_dropped(const block_queue *self, const ps_call *call, int index) {
    const ps_kernel_signature *own = ps_py_kernel_parameters(self->kernel)->signature;
    return index < own->param_count && own->params[index].role != ps_call_param(call, index)->role;
}

static PyObject *on_device(PyObject *argument, ps_device *device) {
    ps_py_stream *stream = (ps_py_stream *)argument;
    if (!ps_py_is_stream(argument) || stream->device == device)
        return Py_NewRef(argument);
    return (PyObject *)ps_py_stream_convert(stream, device, stream->dtype, PS_PY_TEMPORARY);
}

// `arguments` is a list by parameter, in which None leaves one unbound.
static int bind_arguments(const block_queue *self, ps_call *call, PyObject *arguments) {
    call->launch.device = self->device;
    for (int index = 0; index < call->signature->param_count && index < PyList_GET_SIZE(arguments);
         index++) {
        PyObject *argument = PyList_GET_ITEM(arguments, index);
        if (argument == Py_None || is_dropped(self, call, index))
            continue;
        call->operands[index].is_vetted = self->is_vetted;
        call->operands[index].given = on_device(argument, self->device);
        if (!call->operands[index].given || ps_call_bind(call, index) < 0)
            return -1;
    }
    return 0;
}

static int download(const ps_call *call) {
    for (int index = 0; index < call->signature->param_count; index++) {
        const ps_operand *operand = &call->operands[index];
        if (operand->array && !operand->is_borrowed &&
            ps_role_is_result(ps_call_param(call, index)->role) &&
            ps_py_stream_download(operand->stream, operand->array) < 0)
            return -1;
    }
    return 0;
}

static PyObject *refuse_step(void) {
    PyErr_SetString(PyExc_RuntimeError, "the steps of a block came out of turn");
    return NULL;
}

static PyObject *open_queue(block_queue *self, PyObject *args) {
    PyObject *residents;
    ps_error err;
    if (self->pipeline.connection)
        return refuse_step();
    if (!PyArg_ParseTuple(args, "O!", &PyList_Type, &residents) ||
        ps_py_check(ps_pipeline_open(&self->pipeline, self->device, &err), &err) < 0 ||
        !(self->residents = ps_call_start(parameters_for(self, 0), PS_CALL_RUN)) ||
        bind_arguments(self, self->residents, residents) < 0 ||
        ps_call_place_given(self->residents) < 0)
        return NULL;
    Py_RETURN_NONE;
}

// Reads a tuple with a tuple of ints for each axis, each int into its own array. Returns the rank.
static int read_axes(PyObject *axes, int64_t *const *columns, int column_count) {
    if (!PyTuple_Check(axes) || PyTuple_GET_SIZE(axes) > PS_MAX_RANK)
        return refuse_step(), -1;
    for (Py_ssize_t axis = 0; axis < PyTuple_GET_SIZE(axes); axis++) {
        PyObject *row = PyTuple_GET_ITEM(axes, axis);
        if (!PyTuple_Check(row) || PyTuple_GET_SIZE(row) != column_count)
            return refuse_step(), -1;
        for (int i = 0; i < column_count; i++)
            if ((columns[i][axis] = PyLong_AsLongLong(PyTuple_GET_ITEM(row, i))) == -1 &&
                PyErr_Occurred())
                return -1;
    }
    return (int)PyTuple_GET_SIZE(axes);
}

// The call itself gets a domain that encloses only the block, as its arrays do.
static int read_spans(slot *place, PyObject *spans) {
    ps_domain *whole = &place->block.domain, *own = &place->call->launch.domain;
    int64_t low[PS_MAX_RANK], high[PS_MAX_RANK];
    int64_t *const columns[] = {whole->shape, low, high, whole->start, whole->step, whole->count};
    if ((whole->rank = read_axes(spans, columns, PS_COUNT_OF(columns))) < 0)
        return -1;
    *own = *whole;
    for (int axis = 0; axis < own->rank; axis++) {
        own->shape[axis] = high[axis] - low[axis];
        own->start[axis] -= low[axis];
    }
    return 0;
}

static int read_regions(slot *place, PyObject *regions) {
    int count = place->call->signature->param_count;
    if (!(place->block.regions = PyMem_Calloc((size_t)count, sizeof(ps_region))))
        return PyErr_NoMemory(), -1;
    for (int index = 0; index < count && index < PyTuple_GET_SIZE(regions); index++) {
        ps_region *region = &place->block.regions[index];
        PyObject *item = PyTuple_GET_ITEM(regions, index);
        int64_t high[PS_MAX_RANK];
        int64_t *const columns[] = {region->shape, region->corner, high, region->depth};
        region->is_set = item != Py_None;
        if (region->is_set && read_axes(item, columns, PS_COUNT_OF(columns)) < 0)
            return -1;
    }
    return 0;
}

static void share_residents(const block_queue *self, ps_call *call) {
    const ps_call *residents = self->residents;
    for (int index = 0; index < residents->signature->param_count; index++) {
        if (!residents->operands[index].given || call->operands[index].given ||
            is_dropped(self, call, index))
            continue;
        call->arguments[index] = residents->arguments[index];
        ps_call_use_value(call, index, residents->values[index]);
    }
}

static int place_block(const block_queue *self, ps_call *call, PyObject *initial) {
    call->options[PS_OPTION_INITIAL] = initial == Py_None ? NULL : initial;
    if ((call->parameters->accumulator_count && ps_call_shape_fold(call) < 0) ||
        ps_call_place_given(call) < 0)
        return -1;
    share_residents(self, call);
    for (int index = 0; index < call->signature->param_count; index++)
        if (ps_call_param(call, index)->role == PS_ROLE_ACCUMULATOR &&
            ps_call_shape_accumulator(call, index) < 0)
            return -1;
    return 0;
}

static void free_slot(slot *place) {
    if (place->call)
        ps_call_release(place->call);
    PyMem_Free(place->block.regions);
    ps_pipeline_forget(&place->end);
    *place = (slot){0};
}

static PyObject *upload(block_queue *self, PyObject *args) {
    PyObject *spans, *regions, *arguments, *initial;
    int is_partial, merges;
    if (!PyArg_ParseTuple(args, "(OO!)O!Opp", &spans, &PyTuple_Type, &regions, &PyList_Type,
                          &arguments, &initial, &is_partial, &merges))
        return NULL;
    slot *place = &self->slots[self->slots[0].call != NULL];
    if (!self->residents || place->call)
        return refuse_step();
    ps_parameters *parameters =
        parameters_for(self, (is_partial ? IS_PARTIAL : 0) | (merges ? MERGES : 0));
    if (parameters && (place->call = ps_call_start(parameters, PS_CALL_RUN)) &&
        read_spans(place, spans) == 0 && read_regions(place, regions) == 0 &&
        bind_arguments(self, place->call, arguments) == 0 &&
        place_block(self, place->call, initial) == 0)
        return PyLong_FromSsize_t(place - self->slots);
    free_slot(place);
    return NULL;
}

static slot *find_slot(block_queue *self, PyObject *args) {
    int number;
    if (!PyArg_ParseTuple(args, "i", &number))
        return NULL;
    bool is_taken = number >= 0 && number < SLOT_COUNT && self->slots[number].call;
    return is_taken ? &self->slots[number] : (slot *)refuse_step();
}

static ps_status launch_in_place(ps_call *call, const ps_block *block, ps_error *err) {
    call->launch.own_errors = &call->errors;
    const ps_launch own = call->launch;
    void *storage = NULL;
    PS_TRY(ps_block_locate(&call->launch, block, &storage, err));
    ps_status status = ps_call_launch(call, err);
    call->launch = own;
    free(storage);
    return status;
}

static PyObject *launch(block_queue *self, PyObject *args) {
    slot *place = find_slot(self, args);
    if (!place)
        return NULL;
    ps_error err;
    if (ps_py_check(launch_in_place(place->call, &place->block, &err), &err) == 0 &&
        ps_py_check(ps_pipeline_mark(&self->pipeline, &place->end, &err), &err) == 0)
        Py_RETURN_NONE;
    free_slot(place);
    return NULL;
}

static PyObject *pushes_of(const ps_call *call) {
    PyObject *all = PyList_New(0);
    for (int index = 0; all && index < call->signature->param_count; index++) {
        const ps_operand *operand = &call->operands[index];
        if (ps_call_param(call, index)->role != PS_ROLE_VOUT)
            continue;
        PyObject *values = operand->array ? Py_NewRef(operand->array)
                                          : (PyObject *)ps_py_stream_fetch(operand->stream);
        if (!values || PyList_Append(all, values) < 0)
            Py_CLEAR(all);
        Py_XDECREF(values);
    }
    return all;
}

// A write out of range does not undo the block's other writes, so they are brought back first.
static PyObject *bring_back(block_queue *self, const slot *place) {
    ps_call *call = place->call;
    ps_error err;
    ps_status status = ps_pipeline_wait(&self->pipeline, place->end, &err);
    if (status == PS_OK && call->errors)
        status = ps_faults_settle(&call->errors, &err);
    if ((status == PS_OK || status == PS_BOUNDS_ERROR) && download(call) < 0)
        return NULL;
    return ps_py_check(status, &err) < 0 ? NULL : pushes_of(call);
}

static PyObject *collect(block_queue *self, PyObject *args) {
    slot *place = find_slot(self, args);
    if (!place)
        return NULL;
    PyObject *pushes = bring_back(self, place);
    free_slot(place);
    return pushes;
}

static PyObject *collect_residents(block_queue *self, PyObject *Py_UNUSED(args)) {
    if (!self->residents)
        return refuse_step();
    return download(self->residents) < 0 ? NULL : Py_NewRef(Py_None);
}

// A step that uses the device holds no launch back for fusion, and its waits end on a cancel.
static PyObject *take_step(PyObject *self, PyObject *args,
                           PyObject *(*step)(block_queue *, PyObject *)) {
    block_queue *queue = (block_queue *)self;
    int paused = ps_graph_pause();
    const bool *outer_flag = ps_interrupt_on(&queue->is_cancelled);
    PyObject *result = step(queue, args);
    ps_interrupt_on(outer_flag);
    ps_graph_resume(paused);
    return result;
}

#define DEFINE_STEP(step)                                                                          \
    static PyObject *step##_method(PyObject *self, PyObject *args) {                               \
        return take_step(self, args, step);                                                        \
    }
DEFINE_STEP(open_queue)
DEFINE_STEP(upload)
DEFINE_STEP(launch)
DEFINE_STEP(collect)
DEFINE_STEP(collect_residents)

// A failure of the device ends its use of the arrays too, and is for the next call to report.
static PyObject *release_arrays(PyObject *self, PyObject *args) {
    block_queue *queue = (block_queue *)self;
    long long patience_ns;
    if (!PyArg_ParseTuple(args, "L", &patience_ns))
        return NULL;
    bool has_ended = false;
    ps_error err;
    if (!queue->pipeline.connection || !queue->device->shares_host_memory ||
        ps_pipeline_rest(&queue->pipeline, patience_ns, &has_ended, &err) != PS_OK)
        has_ended = true;
    return PyErr_Occurred() ? NULL : PyBool_FromLong(has_ended);
}

static PyObject *cancel(PyObject *self, PyObject *Py_UNUSED(unused)) {
    ((block_queue *)self)->is_cancelled = true;
    Py_RETURN_NONE;
}

static PyObject *close_queue(PyObject *self, PyObject *Py_UNUSED(unused)) {
    block_queue *queue = (block_queue *)self;
    for (int i = 0; i < SLOT_COUNT; i++)
        free_slot(&queue->slots[i]);
    if (queue->residents)
        ps_call_release(queue->residents);
    queue->residents = NULL;
    ps_pipeline_close(&queue->pipeline);
    Py_RETURN_NONE;
}

static PyObject *new_queue(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *kernel, *choice;
    int is_vetted;
    if (!PyArg_ParseTuple(args, "O!Op", ps_py.kernel_type, &kernel, &choice, &is_vetted))
        return NULL;
    ps_device *device = ps_py_find_device(choice);
    block_queue *self = device ? (block_queue *)type->tp_alloc(type, 0) : NULL;
    if (self) {
        self->kernel = Py_NewRef(kernel);
        self->device = device;
        self->is_vetted = is_vetted;
    }
    return (PyObject *)self;
}

static void free_queue(PyObject *self) {
    block_queue *queue = (block_queue *)self;
    PyTypeObject *type = Py_TYPE(self);
    Py_DECREF(close_queue(self, NULL));
    for (int i = 0; i < DERIVED_COUNT; i++)
        ps_parameters_clear(&queue->derived[i]);
    Py_DECREF(queue->kernel);
    type->tp_free(self);
    Py_DECREF(type);
}

static PyMethodDef methods[] = {{"open", open_queue_method, METH_VARARGS, NULL},
                                {"upload", upload_method, METH_VARARGS, NULL},
                                {"launch", launch_method, METH_VARARGS, NULL},
                                {"collect", collect_method, METH_VARARGS, NULL},
                                {"collect_residents", collect_residents_method, METH_NOARGS, NULL},
                                {"release_arrays", release_arrays, METH_VARARGS, NULL},
                                {"cancel", cancel, METH_NOARGS, NULL},
                                {"close", close_queue, METH_NOARGS, NULL},
                                {0}};

static PyType_Slot type_slots[] = {{Py_tp_new, (void *)new_queue},
                                   {Py_tp_dealloc, (void *)free_queue},
                                   {Py_tp_methods, methods},
                                   {0, NULL}};

static PyType_Spec spec = {.name = "pystream._core._BlockQueue",
                           .basicsize = sizeof(block_queue),
                           .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE,
                           .slots = type_slots};

int ps_py_block_queue_exec(PyObject *module) {
    static PyTypeObject *type;
    return ps_py_add_type(module, &spec, &type);
}
