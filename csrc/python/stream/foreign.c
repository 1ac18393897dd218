// Makes a stream of an array that another library describes by its address.
#include "python/stream/foreign.h"

#include "python/device/device.h"
#include "python/device/trial.h"
#include "python/stream/api.h"
#include "python/stream/watch.h"
#include "runtime/launch/faults/faults.h"

enum { WORD_BYTES = 16, OVERLAP_EFFORT = 1 << 12 };

PyObject *ps_py_borrow(PyObject *data, bool is_written) {
    static PyObject *borrow; // Looking it up would double the time of a small call.
    PyObject *stream = ps_py_borrow_tensor(data, is_written);
    if (stream || PyErr_Occurred())
        return stream;
    if (!ps_py_is_foreign_array(data))
        return ps_py_is_taping() && !is_written ? ps_py_report("borrow", "(O)", data)
                                                : Py_NewRef(data);
    if (!borrow) {
        PyObject *module = PyImport_ImportModule("pystream._runtime.foreign");
        borrow = module ? PyObject_GetAttrString(module, "borrow") : NULL;
        Py_XDECREF(module);
    }
    PyObject *arguments[] = {data, is_written ? Py_True : Py_False};
    return borrow ? PyObject_Vectorcall(borrow, arguments, 2, NULL) : NULL;
}

int ps_py_check_writable(const ps_py_stream *stream) {
    if (stream->is_broadcast) {
        PyErr_SetString(ps_py.argument_error, "expected memory to write to, got a broadcast view, "
                                              "which is read-only; write to a copy of it");
        return -1;
    }
    const ps_buffer *buffer = ps_value_peek(ps_py_stream_peek(stream));
    if (!buffer || !buffer->is_read_only)
        return 0;
    PyErr_SetString(ps_py.argument_error,
                    "expected memory to write to, got another library's array that is read-only or "
                    "repeats its elements; write to a copy of it");
    return -1;
}

ps_device *ps_py_foreign_device(int ordinal) {
    ps_device_list all;
    if (ps_py_list_devices(&all) < 0)
        return NULL;
    for (ps_device *device = all.items; device < all.items + all.count; device++)
        if (device->info->table->foreign_queues && device->info->ordinal == ordinal &&
            ps_py_device_is_usable(device) > 0)
            return device;
    if (!PyErr_Occurred())
        PyErr_Format(
            ps_py.argument_error,
            "the array is on CUDA device %d, which pystream cannot use; move it to the CPU first%s",
            ordinal, ps_devices_problems());
    return NULL;
}

int ps_py_parse_queue(PyObject *number, void *out) {
    *(void **)out = ps_py_queue_of(PyLong_AsVoidPtr(number));
    return !PyErr_Occurred();
}

// Doubles cannot overflow, and are exact enough for this.
static int check_reach(const ps_footprint *elements) {
    double lowest = (double)elements->address, highest = lowest;
    for (int axis = 0; axis < elements->rank; axis++) {
        double distance = (double)(elements->shape[axis] - 1) * (double)elements->strides[axis];
        *(distance < 0 ? &lowest : &highest) += distance;
    }
    if (lowest >= WORD_BYTES && highest < (double)PS_PY_ADDRESS_LIMIT)
        return 0;
    PyErr_Format(ps_py.argument_error,
                 "no memory can hold an array with this shape and these strides at address %p",
                 (void *)(intptr_t)elements->address);
    return -1;
}

static int check_alignment(const ps_footprint *elements, PyArray_Descr *dtype) {
    int64_t bits = elements->address;
    for (int axis = 0; axis < elements->rank; axis++)
        bits |= elements->shape[axis] > 1 ? elements->strides[axis] : 0;
    if (bits % (elements->item_bytes / (dtype->kind == 'c' ? 2 : 1)) == 0)
        return 0;
    PyErr_Format(ps_py.argument_error, "the array is not aligned for %S; pass a copy of it", dtype);
    return -1;
}

static PyObject *stream_in(ps_buffer *buffer, const ps_footprint *elements, PyArray_Descr *dtype) {
    ps_py_stream *stream = ps_py_stream_over(buffer, elements->rank, elements->shape, dtype);
    if (!stream)
        return NULL;
    ps_plane *plane = stream->planes;
    plane->offset = elements->address - (int64_t)ps_buffer_host_address(buffer);
    for (int axis = 0; axis < elements->rank; axis++)
        if (elements->shape[axis] > 1)
            plane->strides[axis] = elements->strides[axis] / ps_scalar_bytes(plane->scalar);
    return (PyObject *)stream;
}

// A buffer has whole words. Those round the elements lie in the same pages as they do.
static PyObject *import(ps_device *device, const ps_footprint *elements, PyArray_Descr *dtype,
                        ps_foreign_memory *memory) {
    ps_byte_range range = ps_footprint_range(elements);
    int64_t begin = range.begin / WORD_BYTES * WORD_BYTES;
    memory->address = (char *)(intptr_t)begin;
    memory->nbytes = (range.end - begin + WORD_BYTES - 1) / WORD_BYTES * WORD_BYTES;
    memory->is_read_only |= ps_footprint_overlaps_itself(elements, OVERLAP_EFFORT);
    ps_buffer *buffer = NULL;
    ps_error err;
    ps_status status = ps_buffer_import(device, memory, &buffer, &err);
    if (status == PS_OK && !device->shares_host_memory)
        status = ps_faults_poll(device, &err);
    PyObject *stream = ps_py_check(status, &err) < 0 ? NULL : stream_in(buffer, elements, dtype);
    ps_buffer_release(buffer);
    return stream;
}

PyObject *ps_py_stream_over_foreign(ps_device *device, const ps_footprint *elements,
                                    PyArray_Descr *dtype, ps_foreign_memory memory) {
    bool is_empty = ps_shape_size((ps_shape){elements->rank, elements->shape}) <= 0;
    if (!is_empty && check_reach(elements) == 0 && check_alignment(elements, dtype) == 0)
        return import(device, elements, dtype, &memory);
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    memory.release_owner(memory.owner);
    PyErr_Restore(type, value, traceback);
    return is_empty ? (PyObject *)ps_py_stream_new(device, elements->rank, elements->shape, dtype,
                                                   PS_PY_SCOPED)
                    : NULL;
}

static void release_owner(void *owner) {
    Py_DECREF((PyObject *)owner);
}

// An empty array may have no address.
static ps_device *device_holding(const void *address) {
    ps_device_list all;
    if (ps_py_list_devices(&all) < 0)
        return NULL;
    int ordinal = 0;
    for (int i = 0; address && i < all.count; i++)
        if (all.items[i].info->table->foreign_queues)
            ordinal = all.items[i].info->table->foreign_queues->locate(address);
    if (ordinal >= 0)
        return ps_py_foreign_device(ordinal);
    PyErr_Format(ps_py.argument_error, "the array's address, %p, is not in any GPU's memory",
                 address);
    return NULL;
}

static int parse_strides(PyObject *strides, ps_footprint *elements) {
    for (int axis = 0; axis < elements->rank; axis++) {
        PyObject *stride = PyTuple_GetItem(strides, axis);
        elements->strides[axis] = stride ? PyLong_AsLongLong(stride) : 0;
        if (PyErr_Occurred())
            return -1;
    }
    return 0;
}

static PyObject *import_address(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *owner, *shape, *strides;
    PyArray_Descr *dtype;
    long long address;
    int is_read_only;
    ps_footprint elements = {0};
    ps_foreign_memory memory = {.release_owner = release_owner};
    if (!PyArg_ParseTuple(args, "OLO!OOO&p", &owner, &address, &PyArrayDescr_Type, &dtype, &shape,
                          &strides, ps_py_parse_queue, &memory.queue, &is_read_only) ||
        (elements.rank = ps_py_parse_shape(shape, elements.shape)) < 0 ||
        parse_strides(strides, &elements) < 0)
        return NULL;
    ps_device *device = device_holding((void *)(intptr_t)address);
    if (!device)
        return NULL;
    elements.address = address;
    elements.item_bytes = (int)PyDataType_ELSIZE(dtype);
    memory.is_read_only = is_read_only;
    memory.owner = Py_NewRef(owner);
    return ps_py_stream_over_foreign(device, &elements, dtype, memory);
}

static PyObject *borrow(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *data;
    int is_written = false;
    return PyArg_ParseTuple(args, "O|p", &data, &is_written) ? ps_py_borrow(data, is_written)
                                                             : NULL;
}

// The other library's queue that is capturing on a stream's device, as far as is known; or 0.
static PyObject *capturing_queue(PyObject *Py_UNUSED(module), PyObject *args) {
    ps_py_stream *stream;
    if (!PyArg_ParseTuple(args, "O!", ps_py.stream_type, &stream))
        return NULL;
    const ps_connection *connection = stream->device->connection;
    return PyLong_FromVoidPtr(connection ? connection->queue.capture : NULL);
}

static PyObject *raise_late_faults(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    ps_device_list all = ps_devices_known();
    ps_error err;
    for (ps_device *device = all.items; device < all.items + all.count; device++)
        if (device->info->table->foreign_queues && !ps_is_orphaned(device->info) &&
            ps_py_check(ps_faults_collect_at_exit(device, &err), &err) < 0)
            return NULL;
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {{"_import_address", import_address, METH_VARARGS, NULL},
                                  {"_borrow", borrow, METH_VARARGS, NULL},
                                  {"_capturing_queue", capturing_queue, METH_VARARGS, NULL},
                                  {"_raise_late_faults", raise_late_faults, METH_NOARGS, NULL},
                                  {0}};

int ps_py_foreign_exec(PyObject *module) {
    return PyModule_AddFunctions(module, functions);
}
