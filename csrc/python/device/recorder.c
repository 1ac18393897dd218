// The _Recorder type, which holds the runtime's half of a ps.profile().
#include "python/base/common.h"

#include "python/device/device.h"
#include "runtime/device/profile.h"

typedef struct {
    PyObject ob_base;
    ps_profile profile;
} recorder;

static ps_profile *profile_of(PyObject *self) {
    return &((recorder *)self)->profile;
}

static void recorder_dealloc(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    ps_profile_release(profile_of(self));
    type->tp_free(self);
    Py_DECREF(type);
}

static PyObject *recorder_start(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    ps_profile_close(profile_of(self));
    ps_profile_open(profile_of(self));
    Py_RETURN_NONE;
}

static PyObject *recorder_stop(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    ps_profile_close(profile_of(self));
    Py_RETURN_NONE;
}

static PyObject *describe(const ps_activity *activity) {
    static const char *const kinds[] = {[PS_ACTIVITY_LAUNCH] = "launch",
                                        [PS_ACTIVITY_UPLOAD] = "upload",
                                        [PS_ACTIVITY_DOWNLOAD] = "download",
                                        [PS_ACTIVITY_COPY] = "copy",
                                        [PS_ACTIVITY_FILL] = "fill"};
    const char *kind = kinds[activity->kind];
    return Py_BuildValue("(sdLsN)", *activity->name ? activity->name : kind,
                         (double)activity->ns * 1e-9, (long long)activity->nbytes, kind,
                         ps_py_device_object(activity->device));
}

static PyObject *recorder_read(PyObject *self, PyObject *argument) {
    ps_profile *profile = profile_of(self);
    size_t first = PyLong_AsSize_t(argument);
    ps_error err;
    if (PyErr_Occurred() || ps_py_check(ps_profile_wait(profile, &err), &err) < 0)
        return NULL;
    PyObject *rows = PyList_New(0);
    for (size_t i = first; rows && i < profile->timed_count; i++) {
        PyObject *row = describe(profile->activities[i]);
        if (!row || PyList_Append(rows, row) < 0)
            Py_CLEAR(rows);
        Py_XDECREF(row);
    }
    return rows;
}

static PyMethodDef methods[] = {
    {"start", recorder_start, METH_NOARGS, NULL},
    {"stop", recorder_stop, METH_NOARGS, NULL},
    {"read", recorder_read, METH_O,
     "read($self, first, /)\n--\n\nWait for what is recorded, and list it from `first` on."},
    {0}};

static PyType_Slot slots[] = {{Py_tp_new, (void *)PyType_GenericNew},
                              {Py_tp_dealloc, (void *)recorder_dealloc},
                              {Py_tp_methods, methods},
                              {0, NULL}};

static PyType_Spec spec = {.name = "pystream._core._Recorder",
                           .basicsize = sizeof(recorder),
                           .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE,
                           .slots = slots};

int ps_py_recorder_exec(PyObject *module) {
    static PyTypeObject *type;
    return ps_py_add_type(module, &spec, &type);
}
