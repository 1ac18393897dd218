// The Device type, and the module's functions on devices.
#include "python/device/device.h"

#include "python/device/cache.h"
#include "python/device/object.h"
#include "python/device/trial.h"
#include "runtime/device/sharing.h"
#include "runtime/graph/graph.h"
#include "runtime/launch/faults/faults.h"

static ps_py_device *device_objects; // They last as long as the process.

PyObject *ps_py_device_object(ps_device *device) {
    ps_py_device *object = device_objects;
    while (object && object->device != device)
        object = object->next;
    if (!object) {
        if (!(object = PyObject_New(ps_py_device, ps_py.device_type)))
            return NULL;
        object->device = device;
        object->has_ptx = device->target.has_ptx;
        object->next = device_objects;
        device_objects = object;
    }
    return Py_NewRef((PyObject *)object);
}

// A getter's closure is the offset of its field in ps_device.
static const void *field_of(PyObject *self, void *closure) {
    return (const char *)ps_py_device_of(self) + (size_t)closure;
}

// Here it is an offset in ps_device_info.
static PyObject *get_text(PyObject *self, void *closure) {
    const void *field = (const char *)ps_py_device_of(self)->info + (size_t)closure;
    return PyUnicode_FromFormat("%s", *(const char *const *)field);
}

static PyObject *get_backend(PyObject *self, void *Py_UNUSED(closure)) {
    return PyUnicode_FromString(ps_py_device_of(self)->info->table->name);
}

static PyObject *get_bytes(PyObject *self, void *closure) {
    return PyLong_FromLongLong(*(const int64_t *)field_of(self, closure));
}

static PyObject *get_ordinal(PyObject *self, void *Py_UNUSED(closure)) {
    return PyLong_FromLong(ps_py_device_of(self)->info->ordinal);
}

static PyObject *get_compute_units(PyObject *self, void *Py_UNUSED(closure)) {
    return PyLong_FromLong(ps_py_device_of(self)->compute_units);
}

static PyObject *get_flag(PyObject *self, void *closure) {
    return PyBool_FromLong(*(const bool *)field_of(self, closure));
}

static int set_memory_limit(PyObject *self, PyObject *value, void *Py_UNUSED(closure)) {
    ps_device *device = ps_py_device_of(self);
    int64_t limit = -1;
    if (!value || value == Py_None)
        limit = device->total_memory;
    else if (PyIndex_Check(value))
        limit = PyNumber_AsSsize_t(value, NULL);
    else if (PyFloat_Check(value) && PyFloat_AS_DOUBLE(value) >= 0)
        limit = PyFloat_AS_DOUBLE(value) < 0x1p63 ? (int64_t)PyFloat_AS_DOUBLE(value) : INT64_MAX;
    if (limit >= 0) {
        ps_device_limit_memory(device, limit);
        return 0;
    }
    if (!PyErr_Occurred())
        PyErr_Format(ps_py.argument_error,
                     "memory_limit is a number of bytes from 0 up, or None, not %.200R", value);
    return -1;
}

static PyObject *get_schedule(PyObject *self, void *Py_UNUSED(closure)) {
    const ps_py_device *object = (ps_py_device *)self;
    ps_target target = object->device->target;
    if (target.schedule == PS_SCHEDULE_CPU)
        return PyUnicode_FromString("cpu");
    if (target.lets_groups_wait && !object->has_ptx)
        return PyUnicode_FromString("gpu-one-pass");
    return PyUnicode_FromString(target.has_ptx == object->has_ptx ? "gpu" : "gpu-portable");
}

static bool is_text(PyObject *value, const char *text) {
    return value && PyUnicode_Check(value) && PyUnicode_CompareWithASCIIString(value, text) == 0;
}

static int set_schedule(PyObject *self, PyObject *value, void *Py_UNUSED(closure)) {
    const ps_py_device *object = (ps_py_device *)self;
    bool is_cpu = is_text(value, "cpu"), is_gpu = is_text(value, "gpu");
    bool is_one_pass = is_text(value, "gpu-one-pass"); // Scans whose groups wait, on any device.
    if (!is_cpu && !is_gpu && !is_one_pass && !is_text(value, "gpu-portable")) {
        PyErr_SetString(ps_py.argument_error,
                        "_schedule is 'cpu', 'gpu', 'gpu-portable' or 'gpu-one-pass'");
        return -1;
    }
    object->device->target.schedule = is_cpu ? PS_SCHEDULE_CPU : PS_SCHEDULE_GPU;
    object->device->target.has_ptx = (is_gpu || is_one_pass) && object->has_ptx;
    object->device->target.lets_groups_wait = is_one_pass || object->device->target.has_ptx;
    return 0;
}

static ps_status flush_and_wait(ps_device *device, ps_error *err) {
    PS_TRY(ps_graph_flush("the host waits for the device", err));
    PS_TRY(ps_check_process(device, err));
    return ps_faults_sync(device, err);
}

static PyObject *sync_device(ps_device *device) {
    ps_error err;
    if (!device || ps_py_check(flush_and_wait(device, &err), &err) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *device_sync(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    return sync_device(ps_py_device_of(self));
}

static PyObject *device_memory(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    ps_memory_use use = ps_py_device_of(self)->memory;
    return PyObject_CallFunction((PyObject *)ps_py.memory_type, "((LLLL))", (long long)use.live,
                                 (long long)use.pooled, (long long)use.peak,
                                 (long long)use.streams);
}

static PyObject *device_trim(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    ps_device_trim(ps_py_device_of(self));
    Py_RETURN_NONE;
}

static PyObject *device_enter(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    return ps_with_enter(&ps_py_device_blocks, self) < 0 ? NULL : Py_NewRef(self);
}

static PyObject *device_exit(PyObject *self, PyObject *Py_UNUSED(arguments)) {
    return ps_with_exit(&ps_py_device_blocks, self) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *device_repr(PyObject *self) {
    const ps_device *device = ps_py_device_of(self);
    return PyUnicode_FromFormat("<Device '%s' (%s)>", device->name, device->info->kind);
}

static PyObject *device_html(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    return ps_py_call("pystream._runtime.display", "device_html", self, NULL);
}

static PyObject *device_handles(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    return ps_py_call("pystream._runtime.interop", "device_handles", self, NULL);
}

#define FIELD(name) ((void *)offsetof(ps_device, name))
#define TEXT(name) ((void *)offsetof(ps_device_info, name))

static PyGetSetDef device_attributes[] = {
    {"name", get_text, NULL, "The driver's name for it.", TEXT(name)},
    {"kind", get_text, NULL, "'gpu', 'cpu', 'accelerator' or 'simulator'.", TEXT(kind)},
    {"backend", get_backend, NULL, "'opencl', 'cuda', or 'native': pystream's own CPU driver.",
     NULL},
    {"vendor", get_text, NULL, "Its maker, as the driver spells it.", TEXT(vendor)},
    {"driver", get_text, NULL, "The name and version of its driver.", TEXT(driver)},
    {"compute_units", get_compute_units, NULL, "Cores or multiprocessors.", NULL},
    {"total_memory", get_bytes, NULL, "The size of its memory, in bytes.", FIELD(total_memory)},
    {"max_allocation", get_bytes, NULL, "The largest stream that the driver promises, in bytes.",
     FIELD(max_allocation)},
    {"supports_double", get_flag, NULL, "Whether kernels can use double.", FIELD(supports_double)},
    {"memory_limit", get_bytes, set_memory_limit,
     "The most bytes that streams may take. Setting None restores total_memory.",
     FIELD(memory_limit)},
    {"_identity", get_text, NULL, NULL, TEXT(identity)},
    {"_allocations", get_bytes, NULL, NULL, FIELD(memory.allocations)},
    {"_direct_launches", get_bytes, NULL, NULL, FIELD(direct_launches)},
    {"_runs_directly", get_flag, NULL, NULL, FIELD(runs_directly)},
    {"_ordinal", get_ordinal, NULL, NULL, NULL},
    {"_schedule", get_schedule, set_schedule, NULL, NULL},
    {0}};

static PyMethodDef device_methods[] = {
    {"sync", device_sync, METH_NOARGS,
     "sync($self, /)\n--\n\nWait for all queued work, and raise any error that a launch left."},
    {"memory", device_memory, METH_NOARGS,
     "memory($self, /)\n--\n\nA MemoryUse: how much memory streams and the pool take now."},
    {"trim", device_trim, METH_NOARGS,
     "trim($self, /)\n--\n\nGive the driver back the memory that is pooled for reuse."},
    {"opencl_handles", device_handles, METH_NOARGS,
     "opencl_handles($self, /)\n--\n\nThe addresses of its OpenCL platform, device, context and "
     "queue."},
    {"_repr_html_", device_html, METH_NOARGS, NULL},
    {"__enter__", device_enter, METH_NOARGS, NULL},
    {"__exit__", device_exit, METH_VARARGS, NULL},
    {0}};

static PyType_Slot device_slots[] = {
    {Py_tp_doc, "A GPU or CPU. `with device:` makes it current in this thread or task."},
    {Py_tp_repr, (void *)device_repr},
    {Py_tp_getset, device_attributes},
    {Py_tp_methods, device_methods},
    {0, NULL}};

static PyType_Spec device_spec = {.name = "pystream.Device",
                                  .basicsize = sizeof(ps_py_device),
                                  .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE |
                                           Py_TPFLAGS_DISALLOW_INSTANTIATION,
                                  .slots = device_slots};

static PyStructSequence_Field memory_fields[] = {{"live", "Bytes in streams."},
                                                 {"pooled", "Bytes kept for reuse."},
                                                 {"peak", "The most that `live` has been."},
                                                 {"streams", "How many streams own memory."},
                                                 {0}};

static PyStructSequence_Desc memory_description = {"pystream.MemoryUse", "A device's memory use.",
                                                   memory_fields, 4};

static PyObject *list_devices(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    ps_device_list all;
    if (ps_py_list_devices(&all) < 0)
        return NULL;
    PyObject *list = PyList_New(0);
    for (int i = 0; list && i < all.count; i++) {
        int is_usable = ps_py_device_is_usable(&all.items[i]);
        PyObject *object = is_usable > 0 ? ps_py_device_object(&all.items[i]) : NULL;
        if (is_usable && (!object || PyList_Append(list, object) < 0))
            Py_CLEAR(list);
        Py_XDECREF(object);
    }
    return list;
}

static PyObject *list_problems(PyObject *module, PyObject *Py_UNUSED(ignored)) {
    PyObject *devices = list_devices(module, NULL); // Starts the drivers.
    if (!devices)
        return NULL;
    Py_DECREF(devices);
    const ps_driver_problem *problems;
    int count = ps_devices_list_problems(&problems);
    PyObject *list = PyList_New(0);
    for (int i = 0; list && i < count; i++) {
        PyObject *row =
            Py_BuildValue("(NNs)", PyUnicode_FromFormat("%s", problems[i].subject),
                          PyUnicode_FromFormat("%s", problems[i].reason), problems[i].remedy);
        if (!row || PyList_Append(list, row) < 0)
            Py_CLEAR(list);
        Py_XDECREF(row);
    }
    return list;
}

static PyObject *find_device(PyObject *Py_UNUSED(module), PyObject *args, PyObject *kwargs) {
    PyObject *spec = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "|O:device", (char *[]){"spec", NULL}, &spec))
        return NULL;
    ps_device *device = ps_py_find_device(spec);
    return device ? ps_py_device_object(device) : NULL;
}

static PyObject *sync_current(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    return sync_device(ps_py_current_device());
}

static PyObject *shut_down(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    ps_error err;
    ps_py_forget_default_device();
    ps_graph_discard();
    ps_faults_discard();
    if (ps_py_check(ps_runtime_shutdown(&err), &err) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *prepare_to_fork(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    ps_error err;
    if (ps_py_check(ps_prepare_to_fork(&err), &err) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static int register_at_fork(void) {
    static PyMethodDef hook = {"_prepare_to_fork", prepare_to_fork, METH_NOARGS, NULL};
    PyObject *os = PyImport_ImportModule("os");
    if (os && !PyObject_HasAttrString(os, "register_at_fork")) { // Windows has no fork.
        Py_DECREF(os);
        return 0;
    }
    PyObject *function = os ? PyObject_GetAttrString(os, "register_at_fork") : NULL;
    PyObject *options =
        function ? Py_BuildValue("{sN}", "before", PyCFunction_New(&hook, NULL)) : NULL;
    PyObject *result = options ? PyObject_VectorcallDict(function, NULL, 0, options) : NULL;
    Py_XDECREF(os);
    Py_XDECREF(function);
    Py_XDECREF(options);
    Py_XDECREF(result);
    return result ? 0 : -1;
}

static PyObject *share_device(PyObject *Py_UNUSED(module), PyObject *spec) {
    ps_device *device = ps_py_find_device(spec);
    ps_device_handles handles = {0};
    ps_error err;
    if (!device || ps_py_check(ps_graph_flush("another library uses the queue", &err), &err) < 0 ||
        ps_py_check(ps_device_share(device, &handles, &err), &err) < 0)
        return NULL;
    return Py_BuildValue("(NNNN)", PyLong_FromVoidPtr(handles.platform),
                         PyLong_FromVoidPtr(handles.device), PyLong_FromVoidPtr(handles.context),
                         PyLong_FromVoidPtr(handles.queue));
}

static PyMethodDef functions[] = {
    {"_share_device", share_device, METH_O, NULL},
    {"devices", list_devices, METH_NOARGS,
     "devices($module, /)\n--\n\nAll usable devices, best first. Empty if there is no driver."},
    {"_driver_problems", list_problems, METH_NOARGS, NULL},
    {"device", PS_PY_METHOD(find_device), METH_VARARGS | METH_KEYWORDS,
     "device($module, /, spec=None)\n--\n\n"
     "The current device, or the one named by an index, a kind, a back end or part of a name.\n\n"
     "    with ps.device(\"cpu\"):\n"
     "        s = ps.zeros(10)"},
    {"sync", sync_current, METH_NOARGS,
     "sync($module, /)\n--\n\nWait for the current device, and raise any error that a launch "
     "left."},
    {"shutdown", shut_down, METH_NOARGS,
     "shutdown($module, /)\n--\n\n"
     "Free every stream and built kernel, and wait for queued work. The next use starts afresh."},
    {0}};

int ps_py_devices_exec(PyObject *module) {
    if (ps_with_blocks_init(&ps_py_device_blocks, "pystream.device") < 0 ||
        !(ps_py.memory_type = PyStructSequence_NewType(&memory_description)) ||
        PyModule_AddType(module, ps_py.memory_type) < 0 || ps_py_cache_exec(module) < 0 ||
        register_at_fork() < 0 || ps_py_add_type(module, &device_spec, &ps_py.device_type) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
