// Reads and makes DLPack's capsules.
#include "python/stream/dlpack.h"

#include "base/integers.h"
#include "python/device/device.h"
#include "python/stream/api.h"
#include "python/stream/foreign.h"
#include "runtime/launch/faults/faults.h"

static const char plain_name[] = "dltensor", versioned_name[] = "dltensor_versioned";
static const char kinds[] = "iuf??cb"; // NumPy's letter for each type code.

PyArray_Descr *ps_py_dl_dtype(const dl_tensor *tensor) {
    static const int numbers[][5] = {{NPY_INT8, NPY_INT16, NPY_INT32, NPY_INT64, -1},
                                     {NPY_UINT8, NPY_UINT16, NPY_UINT32, NPY_UINT64, -1},
                                     {-1, NPY_HALF, NPY_FLOAT, NPY_DOUBLE, -1},
                                     {-1, -1, -1, -1, -1},
                                     {-1, -1, -1, -1, -1},
                                     {-1, -1, -1, NPY_CFLOAT, NPY_CDOUBLE},
                                     {NPY_BOOL, -1, -1, -1, -1}};
    for (int i = 0; i < 5 && tensor->type_code < PS_COUNT_OF(numbers); i++)
        if (tensor->type_bits == 8 << i && tensor->type_lanes == 1 &&
            numbers[tensor->type_code][i] >= 0)
            return PyArray_DescrFromType(numbers[tensor->type_code][i]);
    PyErr_Format(ps_py.argument_error,
                 "expected an array of a type that NumPy has too, got DLPack's type %d of %d bits, "
                 "such as bfloat16; convert it to float32",
                 tensor->type_code, tensor->type_bits);
    return NULL;
}

ps_footprint ps_py_dl_footprint(const dl_tensor *tensor) {
    ps_footprint elements = {.rank = tensor->rank,
                             .item_bytes = tensor->type_bits / 8,
                             .address = (int64_t)((uintptr_t)tensor->data + tensor->byte_offset)};
    uint64_t dense = 1;
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        int64_t stride = tensor->strides ? tensor->strides[axis] : (int64_t)dense;
        elements.shape[axis] = tensor->shape[axis];
        elements.strides[axis] = // One that is absurd must not wrap round to one that is not.
            ps_clamp(stride, -PS_PY_ADDRESS_LIMIT, PS_PY_ADDRESS_LIMIT) * elements.item_bytes;
        dense *= (uint64_t)tensor->shape[axis];
    }
    return elements;
}

static void delete_plain(void *owner) {
    if (((dl_managed *)owner)->deleter)
        ((dl_managed *)owner)->deleter(owner);
}

static void delete_versioned(void *owner) {
    if (((dl_versioned *)owner)->deleter)
        ((dl_versioned *)owner)->deleter(owner);
}

// Fills in the memory's owner, but leaves the capsule in charge of it.
static const dl_tensor *open_capsule(PyObject *capsule, ps_foreign_memory *memory) {
    if (PyCapsule_IsValid(capsule, plain_name)) {
        memory->release_owner = delete_plain;
        return &((dl_managed *)(memory->owner = PyCapsule_GetPointer(capsule, plain_name)))->tensor;
    }
    dl_versioned *versioned = PyCapsule_IsValid(capsule, versioned_name)
                                  ? PyCapsule_GetPointer(capsule, versioned_name)
                                  : NULL;
    if (!versioned || versioned->major_version != 1) {
        PyErr_Format(ps_py.argument_error,
                     "expected __dlpack__ to give an unused capsule of DLPack 1, got %.100R",
                     capsule);
        return NULL;
    }
    memory->owner = versioned;
    memory->release_owner = delete_versioned;
    memory->is_read_only |= (versioned->flags & (DL_READ_ONLY | DL_IS_COPIED)) != 0;
    return &versioned->tensor;
}

static PyObject *import_capsule(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *capsule, *host = NULL;
    int is_read_only;
    ps_foreign_memory memory = {0};
    if (!PyArg_ParseTuple(args, "OO&p|O", &capsule, ps_py_parse_queue, &memory.queue, &is_read_only,
                          &host))
        return NULL;
    memory.is_read_only = is_read_only;
    const dl_tensor *tensor = open_capsule(capsule, &memory);
    if (!tensor || ps_py_check_rank(tensor->rank) < 0)
        return NULL;
    if (!host != (tensor->device_type == DL_CUDA || tensor->device_type == DL_CUDA_MANAGED))
        return PyErr_Format(
            ps_py.argument_error,
            "the array's capsule is for another device, of DLPack's kind %d, than it said",
            tensor->device_type);
    ps_device *device = host ? ps_py_find_device(host) : ps_py_foreign_device(tensor->device_id);
    PyArray_Descr *dtype = device ? ps_py_dl_dtype(tensor) : NULL;
    if (!dtype)
        return NULL;
    PyCapsule_SetName(capsule, memory.release_owner == delete_plain ? "used_dltensor"
                                                                    : "used_dltensor_versioned");
    ps_footprint elements = ps_py_dl_footprint(tensor);
    PyObject *stream = ps_py_stream_over_foreign(device, &elements, dtype, memory);
    Py_DECREF(dtype);
    return stream;
}

// Exports

typedef struct {
    dl_managed plain;
    dl_versioned versioned;
    int64_t shape[PS_MAX_RANK], strides[PS_MAX_RANK];
    ps_memory *memory;
    ps_buffer *borrowed; // If the memory is a third library's, which only its buffer keeps.
} export;

// A consumer may call this on any thread, and even after Python has ended.
static void end_export(export *self) {
    if (Py_IsInitialized()) {
        PyGILState_STATE state = PyGILState_Ensure();
        ps_release(self->memory);
        ps_buffer_release(self->borrowed);
        PyGILState_Release(state);
    }
    free(self);
}

static void end_plain(dl_managed *self) {
    end_export(self->context);
}

static void end_versioned(dl_versioned *self) {
    end_export(self->context);
}

// A consumer renames the capsule, and then answers for it.
static void end_unused(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, plain_name))
        end_plain(PyCapsule_GetPointer(capsule, plain_name));
    else if (PyCapsule_IsValid(capsule, versioned_name))
        end_versioned(PyCapsule_GetPointer(capsule, versioned_name));
}

static int describe(export *self, const ps_py_stream *stream, bool is_read_only) {
    const ps_plane *plane = stream->planes;
    int item_bytes = (int)PyDataType_ELSIZE(stream->dtype);
    for (int axis = 0; axis < stream->rank; axis++) {
        int64_t stride = plane->strides[axis] * ps_scalar_bytes(plane->scalar);
        if (stride % item_bytes && stream->shape[axis] > 1) {
            PyErr_SetString(PyExc_BufferError,
                            "DLPack cannot describe the stream's strides; export its copy()");
            return -1;
        }
        self->shape[axis] = stream->shape[axis];
        self->strides[axis] = stride / item_bytes;
    }
    dl_tensor tensor = {(char *)self->memory->object.handle + plane->offset,
                        DL_CUDA,
                        stream->device->info->ordinal,
                        stream->rank,
                        (uint8_t)(strchr(kinds, stream->dtype->kind) - kinds),
                        (uint8_t)(8 * item_bytes),
                        1,
                        self->shape,
                        self->strides,
                        0};
    self->plain = (dl_managed){tensor, self, end_plain};
    self->versioned =
        (dl_versioned){1, 0, self, end_versioned, is_read_only ? DL_READ_ONLY : 0, tensor};
    return 0;
}

static ps_status lend(export *self, ps_buffer *buffer, void *queue, ps_error *err) {
    PS_TRY(ps_faults_poll(buffer->device, err));
    self->borrowed = buffer->owner ? ps_buffer_retain(buffer) : NULL;
    return ps_buffer_export(buffer, queue, &self->memory, err);
}

// Returns a capsule, and then the address, the strides in elements and whether it is read-only.
static PyObject *export_stream(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *object;
    void *queue;
    int is_versioned;
    if (!PyArg_ParseTuple(args, "OO&p", &object, ps_py_parse_queue, &queue, &is_versioned))
        return NULL;
    export *self = calloc(1, sizeof *self);
    if (!self)
        return PyErr_NoMemory();
    const ps_py_stream *stream = (ps_py_stream *)object;
    ps_buffer *buffer = ps_py_buffer_of_numbers(object);
    bool is_read_only = buffer && (buffer->is_read_only || stream->is_broadcast);
    ps_error err;
    PyObject *capsule = NULL;
    if (buffer && ps_py_check(lend(self, buffer, queue, &err), &err) == 0 &&
        describe(self, stream, is_read_only) == 0)
        capsule = is_versioned ? PyCapsule_New(&self->versioned, versioned_name, end_unused)
                               : PyCapsule_New(&self->plain, plain_name, end_unused);
    ps_buffer_release(buffer);
    if (capsule)
        return Py_BuildValue("(NNNN)", capsule, PyLong_FromVoidPtr(self->plain.tensor.data),
                             ps_py_shape_tuple(stream->rank, self->strides),
                             PyBool_FromLong(is_read_only));
    end_export(self);
    return NULL;
}

// The older kind of capsule has no flags.
static PyObject *mark_copied(PyObject *Py_UNUSED(module), PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, versioned_name))
        ((dl_versioned *)PyCapsule_GetPointer(capsule, versioned_name))->flags |= DL_IS_COPIED;
    return Py_NewRef(capsule);
}

static PyMethodDef functions[] = {{"_import_capsule", import_capsule, METH_VARARGS, NULL},
                                  {"_export", export_stream, METH_VARARGS, NULL},
                                  {"_mark_copied", mark_copied, METH_O, NULL},
                                  {0}};

int ps_py_dlpack_exec(PyObject *module) {
    return PyModule_AddFunctions(module, functions);
}
