// What pystream._runtime.interop needs from C.
#include "python/stream/api.h"

#include "python/device/device.h"
#include "python/stream/foreign.h"
#include "python/stream/watch.h"
#include "runtime/device/sharing.h"
#include "runtime/launch/faults/faults.h"
#include "runtime/shape/footprint.h"

enum { OVERLAP_EFFORT = 1 << 22 };

static const char loan_name[] = "pystream.loan";

ps_buffer *ps_py_buffer_of_numbers(PyObject *object) {
    if (!ps_py_is_stream(object) || ((ps_py_stream *)object)->dtype->type_num == NPY_VOID) {
        PyErr_Format(ps_py.argument_error, "expected a stream of numbers, got %.200R", object);
        return NULL;
    }
    if (ps_py_announce("before_export", (ps_py_stream *)object) < 0)
        return NULL;
    ps_value *value = ps_py_stream_value((ps_py_stream *)object);
    if (!value)
        return NULL;
    ps_buffer *buffer = NULL;
    ps_error err;
    if (ps_py_check(ps_value_buffer(ps_value_hold(value), &buffer, &err), &err) == 0)
        ps_buffer_retain(buffer);
    ps_value_release(value);
    ps_py_stream_mark_changed((ps_py_stream *)object);
    return buffer;
}

static PyObject *byte_strides(const ps_py_stream *stream) {
    int64_t strides[PS_MAX_RANK];
    for (int axis = 0; axis < stream->rank; axis++)
        strides[axis] = stream->planes->strides[axis] * ps_scalar_bytes(stream->planes->scalar);
    return ps_py_shape_tuple(stream->rank, strides);
}

static PyObject *share_stream(PyObject *Py_UNUSED(module), PyObject *object) {
    const ps_py_stream *stream = (ps_py_stream *)object;
    ps_buffer *buffer = ps_py_buffer_of_numbers(object);
    void *memory = NULL;
    ps_error err;
    int result = buffer ? ps_py_check(ps_buffer_share(buffer, &memory, &err), &err) : -1;
    ps_buffer_release(buffer);
    if (result < 0 || !ps_py_stream_value(stream)) // Another thread may have freed it meanwhile.
        return NULL;
    return Py_BuildValue("(NLN)", PyLong_FromVoidPtr(memory), (long long)stream->planes->offset,
                         byte_strides(stream));
}

static void end_loan(PyObject *capsule) {
    ps_loan_end(PyCapsule_GetPointer(capsule, loan_name));
}

// Takes over the loan.
static PyObject *array_over(const ps_py_stream *stream, ps_loan *loan) {
    PyObject *holder = PyCapsule_New(loan, loan_name, end_loan);
    if (!holder) {
        ps_loan_end(loan);
        return NULL;
    }
    npy_intp shape[PS_MAX_RANK], strides[PS_MAX_RANK];
    for (int axis = 0; axis < stream->rank; axis++) {
        shape[axis] = stream->shape[axis];
        strides[axis] = stream->planes->strides[axis] * ps_scalar_bytes(stream->planes->scalar);
    }
    Py_INCREF(stream->dtype);
    PyObject *array = PyArray_NewFromDescr(&PyArray_Type, stream->dtype, stream->rank, shape,
                                           strides, loan->memory->address + stream->planes->offset,
                                           stream->is_broadcast ? 0 : NPY_ARRAY_WRITEABLE, NULL);
    if (!array)
        Py_DECREF(holder);
    else if (PyArray_SetBaseObject((PyArrayObject *)array, holder) < 0)
        Py_CLEAR(array);
    return array;
}

static PyObject *host_view(PyObject *Py_UNUSED(module), PyObject *object) {
    ps_buffer *buffer = ps_py_buffer_of_numbers(object);
    ps_loan *loan = NULL;
    ps_error err;
    int result = buffer ? ps_py_check(ps_loan_begin(buffer, &loan, &err), &err) : -1;
    ps_buffer_release(buffer);
    if (result < 0)
        return NULL;
    return loan ? array_over((ps_py_stream *)object, loan) : Py_NewRef(Py_None);
}

enum { MOST_LENT = 8 };

typedef struct {
    PyObject *const *args; // A function, and then the streams.
    ps_buffer *buffers[MOST_LENT];
    int count;
    PyObject *result;
} lending;

static void call_with_layouts(void *user) {
    lending *self = user;
    PyObject *layouts = PyTuple_New(self->count);
    for (int i = 0; layouts && i < self->count; i++) {
        const ps_py_stream *stream = (ps_py_stream *)self->args[1 + i];
        char *address = (char *)self->buffers[i]->memory->object.handle + stream->planes->offset;
        PyObject *layout = Py_BuildValue("(NN)", PyLong_FromVoidPtr(address), byte_strides(stream));
        if (layout)
            PyTuple_SET_ITEM(layouts, i, layout);
        else
            Py_CLEAR(layouts);
    }
    self->result = layouts ? PyObject_Call(self->args[0], layouts, NULL) : NULL;
    Py_XDECREF(layouts);
}

// Takes a function and streams of one cuda device. The function gets each one's address and
// strides, and may queue work that computes the first from the rest. Returns its result, or None in
// a capture.
static PyObject *lend_for_call(PyObject *Py_UNUSED(module), PyObject *const *args,
                               Py_ssize_t count) {
    if (count < 2 || count > 1 + MOST_LENT)
        return PyErr_Format(PyExc_TypeError, "expected a function and its streams");
    lending self = {.args = args};
    while (1 + self.count < count &&
           (self.buffers[self.count] = ps_py_buffer_of_numbers(args[1 + self.count])))
        self.count++;
    for (int i = 1; i < self.count; i++)
        ps_faults_pass_on(self.buffers[0], self.buffers[i]);
    ps_error err;
    bool has_all = self.count == count - 1;
    if (has_all && ps_is_captured(self.buffers[0]->connection))
        self.result = Py_NewRef(Py_None);
    else if (has_all && ps_py_check(ps_buffers_let_in(self.buffers, self.count, call_with_layouts,
                                                      &self, &err),
                                    &err) < 0)
        Py_CLEAR(self.result);
    while (self.count)
        ps_buffer_release(self.buffers[--self.count]);
    return self.result;
}

// Where a stream's elements are to lie in a region, in bytes. pystream._runtime.interop has seen to
// it that these are multiples of the element's size, and that their products cannot overflow.
typedef struct {
    PyArray_Descr *dtype;
    ps_footprint elements;
} placement;

static int check_placement(const placement *where, const ps_region *region) {
    ps_byte_range range = ps_footprint_range(&where->elements);
    int64_t address = (int64_t)ps_buffer_host_address(region->buffer) + region->offset;
    if (range.begin != range.end && (range.begin < 0 || range.end > region->nbytes))
        PyErr_Format(ps_py.shape_error,
                     "the shape, strides and offset reach from byte %lld to %lld, but the buffer "
                     "has %lld bytes",
                     (long long)range.begin, (long long)range.end, (long long)region->nbytes);
    else if (ps_footprint_overlaps_itself(&where->elements, OVERLAP_EFFORT))
        PyErr_SetString(ps_py.shape_error, "with these strides, elements would overlap; a stream "
                                           "needs memory for each of its elements");
    else if (address % where->elements.item_bytes != 0)
        PyErr_Format(ps_py.argument_error, "the buffer's host memory is not aligned for %S",
                     where->dtype);
    return PyErr_Occurred() ? -1 : 0;
}

static PyObject *stream_in(const ps_region *region, const placement *where) {
    const ps_footprint *elements = &where->elements;
    if (check_placement(where, region) < 0)
        return NULL;
    ps_py_stream *stream =
        ps_py_stream_over(region->buffer, elements->rank, elements->shape, where->dtype);
    if (!stream || ps_py_stream_size(stream) == 0)
        return (PyObject *)stream;
    ps_plane *plane = stream->planes;
    plane->offset = region->offset + elements->address;
    for (int axis = 0; axis < elements->rank; axis++)
        if (elements->shape[axis] > 1)
            plane->strides[axis] = elements->strides[axis] / ps_scalar_bytes(plane->scalar);
    return (PyObject *)stream;
}

static void release_owner(void *owner) {
    Py_DECREF((PyObject *)owner);
}

static PyObject *adopt(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *spec, *owner, *shape, *strides;
    unsigned long long handle;
    long long offset;
    placement where = {0};
    if (!PyArg_ParseTuple(args, "OKOO!OOL", &spec, &handle, &owner, &PyArrayDescr_Type,
                          &where.dtype, &shape, &strides, &offset) ||
        (where.elements.rank = ps_py_parse_shape(shape, where.elements.shape)) < 0 ||
        ps_py_parse_shape(strides, where.elements.strides) < 0)
        return NULL;
    where.elements.address = offset;
    where.elements.item_bytes = (int)PyDataType_ELSIZE(where.dtype);
    ps_device *device = ps_py_find_device(spec);
    if (!device)
        return NULL;
    ps_region region = {0};
    ps_error err;
    ps_status status = ps_region_adopt(device, (void *)(uintptr_t)handle, Py_NewRef(owner),
                                       release_owner, &region, &err);
    if (ps_py_check(status, &err) < 0)
        return NULL;
    PyObject *stream = stream_in(&region, &where);
    ps_buffer_release(region.buffer);
    return stream;
}

static PyMethodDef functions[] = {
    {"_share_stream", share_stream, METH_O, NULL},
    {"_host_view", host_view, METH_O, NULL},
    {"_lend_for_call", PS_PY_METHOD(lend_for_call), METH_FASTCALL, NULL},
    {"_adopt", adopt, METH_VARARGS, NULL},
    {0}};

int ps_py_interop_exec(PyObject *module) {
    return PyModule_AddFunctions(module, functions);
}
