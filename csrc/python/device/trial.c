// The kernels and their answers are in pystream._runtime.known_answers.
#include "python/device/trial.h"

#include "python/device/object.h"
#include "runtime/device/profile.h"
#include "runtime/graph/graph.h"

// The trial is no part of the fused function or the profile that may have led to it.
static PyObject *run_trial(ps_device *device) {
    int paused = ps_graph_pause();
    ps_activity *upkeep = ps_activity_begin(PS_ACTIVITY_UPKEEP, device, 0);
    PyObject *object = ps_py_device_object(device);
    PyObject *verdict =
        object ? ps_py_call("pystream._runtime.known_answers", "verdict", object, NULL) : NULL;
    Py_XDECREF(object);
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
