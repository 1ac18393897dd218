// The kernels and their answers are in pystream._runtime.known_answers.
#include "python/device/trial.h"

#include "python/device/object.h"
#include "runtime/device/cache.h"
#include "runtime/device/profile.h"
#include "runtime/driver/opencl/loader.h"
#include "runtime/graph/graph.h"

// The trial is no part of the fused function or the profile that may have led to it.
static PyObject *run_trial(ps_device *device) {
    int paused = ps_graph_pause();
    ps_activity *upkeep = ps_activity_begin(PS_ACTIVITY_UPKEEP, device, 0);
    PyObject *module = PyImport_ImportModule("pystream._runtime.known_answers");
    PyObject *verdict =
        module ? PyObject_CallMethod(module, "verdict", "N", ps_py_device_object(device)) : NULL;
    Py_XDECREF(module);
    ps_activity_end(upkeep, PS_OK);
    ps_graph_resume(paused);
    return verdict;
}

int ps_py_device_is_usable(ps_device *device) {
    if (device->standing == PS_DEVICE_UNTRIED) {
        PyObject *verdict = run_trial(device);
        const char *fault = verdict ? PyUnicode_AsUTF8(verdict) : NULL;
        if (fault && device->standing == PS_DEVICE_UNTRIED) // Another thread may have been first.
            ps_device_end_trial(device, *fault ? fault : NULL);
        Py_XDECREF(verdict);
        if (!fault)
            return -1;
    }
    return device->standing == PS_DEVICE_TRUSTED;
}

// A new reference to what holds the slot's key.
static PyObject *find_slot(PyObject *object, const char *trial, ps_cache_slot *slot) {
    const ps_device *device = ps_py_device_of(object);
    ps_error err;
    if (ps_py_check(ps_cache_configure(slot, &err), &err) < 0)
        return NULL;
    PyObject *key =
        PyBytes_FromFormat("%s\n%s\n%s\n%s\n%s\n%s", device->name, device->kind, device->vendor,
                           device->driver, device->platform->version, trial);
    slot->key = key ? PyBytes_AS_STRING(key) : NULL;
    return key;
}

// An entry cannot be empty, so a verdict is stored with its terminator.
static PyObject *load_verdict(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *device, *key;
    const char *trial;
    ps_cache_slot slot;
    if (!PyArg_ParseTuple(args, "O!s", ps_py.device_type, &device, &trial) ||
        !(key = find_slot(device, trial, &slot)))
        return NULL;
    ps_bytes text = *slot.folder ? ps_cache_load(&slot) : (ps_bytes){0};
    Py_DECREF(key);
    PyObject *verdict = Py_BuildValue("z#", text.data, (Py_ssize_t)text.size - 1);
    free(text.data);
    return verdict;
}

static PyObject *store_verdict(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *device, *key;
    char *trial, *verdict;
    ps_cache_slot slot;
    if (!PyArg_ParseTuple(args, "O!ss", ps_py.device_type, &device, &trial, &verdict) ||
        !(key = find_slot(device, trial, &slot)))
        return NULL;
    if (*slot.folder && ps_cache_prepare(&slot))
        ps_cache_store(&slot, (ps_bytes){(unsigned char *)verdict, strlen(verdict) + 1});
    Py_DECREF(key);
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"_load_verdict", load_verdict, METH_VARARGS,
     "What the disk cache has of a device's trial, or None."},
    {"_store_verdict", store_verdict, METH_VARARGS, "Puts that there."},
    {0}};

int ps_py_device_trial_exec(PyObject *module) {
    return PyModule_AddFunctions(module, functions);
}
