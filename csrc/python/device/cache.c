// Passes keys and binaries between the runtime and the disk cache.
#include "python/device/cache.h"

#include "runtime/device/program.h"

static PyObject *cache;

// A build may come while an exception is on its way out of a fused function.
typedef struct {
    PyObject *type, *value, *traceback;
} pending_error;

static pending_error set_aside(void) {
    pending_error pending;
    PyErr_Fetch(&pending.type, &pending.value, &pending.traceback);
    return pending;
}

// A bad setting is an error. So is whatever a signal handler raises meanwhile, which stays set.
// But if Python is short of stack or memory, or is finalising, the build does without the cache.
static ps_status take_error(ps_error *err) {
    if (PyErr_ExceptionMatches(ps_py.device_error)) {
        pending_error error = set_aside();
        PyErr_NormalizeException(&error.type, &error.value, &error.traceback);
        PyObject *text = PyObject_Str(error.value);
        const char *message = text ? PyUnicode_AsUTF8(text) : NULL;
        ps_error_set(err, PS_DEVICE_ERROR, "%s", message ? message : "a setting is malformed");
        Py_XDECREF(text);
        PyErr_Restore(error.type, error.value, error.traceback);
        return PS_DEVICE_ERROR;
    }
    bool is_passed_over = !PyErr_Occurred() || !Py_IsInitialized() ||
                          PyErr_ExceptionMatches(PyExc_RecursionError) ||
                          PyErr_ExceptionMatches(PyExc_MemoryError);
    return is_passed_over ? PS_OK : ps_error_set(err, PS_INTERRUPTED, "interrupted");
}

static ps_status end_call(pending_error pending, ps_error *err) {
    ps_status status = take_error(err);
    if (status != PS_INTERRUPTED) {
        PyErr_Restore(pending.type, pending.value, pending.traceback);
        return status;
    }
    Py_XDECREF(pending.type);
    Py_XDECREF(pending.value);
    Py_XDECREF(pending.traceback);
    return status;
}

static ps_status load(ps_bytes key, bool *is_on, ps_bytes *binary, ps_error *err) {
    pending_error pending = set_aside();
    PyObject *found = PyObject_CallMethod(cache, "load", "y#", key.data, (Py_ssize_t)key.size);
    *is_on = found && PyBytes_Check(found);
    size_t size = *is_on ? (size_t)PyBytes_GET_SIZE(found) : 0;
    unsigned char *data = size ? malloc(size) : NULL;
    if (data)
        *binary = (ps_bytes){memcpy(data, PyBytes_AS_STRING(found), size), size};
    Py_XDECREF(found);
    return end_call(pending, err);
}

static ps_status save(ps_bytes key, ps_bytes binary, ps_error *err) {
    pending_error pending = set_aside();
    Py_XDECREF(PyObject_CallMethod(cache, "save", "y#y#", key.data, (Py_ssize_t)key.size,
                                   binary.data, (Py_ssize_t)binary.size));
    return end_call(pending, err);
}

int ps_py_cache_connect(void) {
    static const ps_disk_cache hooks = {load, save};
    PyObject *module = PyImport_ImportModule("pystream._runtime.cache");
    if (!module)
        return -1;
    Py_XSETREF(cache, module);
    ps_the_disk_cache = &hooks;
    return 0;
}

static PyObject *save_abandoned(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    ps_error err;
    if (ps_py_check(ps_programs_save_abandoned(&err), &err) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {{"_save_abandoned_builds", save_abandoned, METH_NOARGS, NULL},
                                  {0}};

int ps_py_cache_exec(PyObject *module) {
    return PyModule_AddFunctions(module, functions);
}
