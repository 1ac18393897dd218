// PyTorch's plain GPU tensors, through DLPack's table of C functions.
//
// pystream._runtime.foreign has the rules for a tensor. Following them in Python takes longer than
// a small launch, so the usual case is repeated here, and any other is left to that.
#include "python/stream/api.h"
#include "python/stream/dlpack.h"
#include "python/stream/foreign.h"

static struct {
    PyTypeObject *type;
    const dl_exchange *table;
    PyObject *stream_of, *note_write; // Functions of an ordinal and a handle, and of a tensor.
    PyObject *requires_grad, *is_neg, *record_stream; // Names.
} torch;

// Takes over `result`.
static bool gives(PyObject *result, const PyObject *expected) {
    Py_XDECREF(result);
    return result == expected;
}

static bool tell_torch(PyObject *tensor, int ordinal, void *queue, bool is_written) {
    static struct {
        PyObject *object;
        int ordinal;
        void *handle;
    } latest;
    if (!latest.object || latest.ordinal != ordinal || latest.handle != queue) {
        PyObject *stream =
            PyObject_CallFunction(torch.stream_of, "iN", ordinal, PyLong_FromVoidPtr(queue));
        if (!stream)
            return false;
        latest.ordinal = ordinal;
        latest.handle = queue;
        Py_XSETREF(latest.object, stream);
    }
    return gives(PyObject_CallMethodOneArg(tensor, torch.record_stream, latest.object), Py_None) &&
           (!is_written || gives(PyObject_CallOneArg(torch.note_write, tensor), Py_None));
}

static bool is_plain(PyObject *tensor, dl_tensor *out) {
    return gives(PyObject_GetAttr(tensor, torch.requires_grad), Py_False) &&
           gives(PyObject_CallMethodNoArgs(tensor, torch.is_neg), Py_False) &&
           torch.table->describe(tensor, out) == 0 && out->device_type == DL_CUDA &&
           out->type_code != DL_COMPLEX && out->rank <= PS_MAX_RANK;
}

static void release_owner(void *owner) {
    Py_DECREF((PyObject *)owner);
}

PyObject *ps_py_borrow_tensor(PyObject *data, bool is_written) {
    dl_tensor tensor;
    void *queue = NULL;
    if (!Py_IS_TYPE(data, torch.type))
        return NULL;
    if (!is_plain(data, &tensor) ||
        torch.table->current_stream(DL_CUDA, tensor.device_id, &queue) != 0) {
        if (PyErr_ExceptionMatches(PyExc_Exception))
            PyErr_Clear();
        return NULL;
    }
    ps_footprint elements = ps_py_dl_footprint(&tensor);
    ps_device *device = ps_py_foreign_device(tensor.device_id);
    PyArray_Descr *dtype = device ? ps_py_dl_dtype(&tensor) : NULL;
    PyObject *stream = NULL;
    if (dtype && tell_torch(data, tensor.device_id, queue, is_written))
        stream = ps_py_stream_over_foreign(device, &elements, dtype,
                                           (ps_foreign_memory){.queue = ps_py_queue_of(queue),
                                                               .owner = Py_NewRef(data),
                                                               .release_owner = release_owner});
    Py_XDECREF(dtype);
    return stream;
}

static PyObject *know_tensors(PyObject *Py_UNUSED(module), PyObject *args) {
    static const char name[] = "dlpack_exchange_api";
    PyObject *type, *capsule, *stream_of, *note_write;
    if (!PyArg_ParseTuple(args, "O!OOO", &PyType_Type, &type, &capsule, &stream_of, &note_write))
        return NULL;
    const dl_exchange *table =
        PyCapsule_IsValid(capsule, name) ? PyCapsule_GetPointer(capsule, name) : NULL;
    if (torch.type || !table || table->major_version != 1 || !table->describe)
        Py_RETURN_NONE;
    if (!(torch.requires_grad = PyUnicode_InternFromString("requires_grad")) ||
        !(torch.is_neg = PyUnicode_InternFromString("is_neg")) ||
        !(torch.record_stream = PyUnicode_InternFromString("record_stream")))
        return NULL;
    torch.table = table;
    torch.stream_of = Py_NewRef(stream_of);
    torch.note_write = Py_NewRef(note_write);
    torch.type = (PyTypeObject *)Py_NewRef(type);
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {{"_know_tensors", know_tensors, METH_VARARGS, NULL}, {0}};

int ps_py_tensors_exec(PyObject *module) {
    return PyModule_AddFunctions(module, functions);
}
