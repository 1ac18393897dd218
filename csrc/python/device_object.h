// The layout of a Device.
//
// ps_py.device_variable holds None, or a pair of the innermost entered Device and the value before.
#ifndef PS_PYTHON_DEVICE_OBJECT_H
#define PS_PYTHON_DEVICE_OBJECT_H

#include "python/device.h"

typedef struct ps_py_device {
    PyObject ob_base;
    ps_device *device;
    bool has_ptx; // The device's own ability, whatever `_schedule` has been set to.
    struct ps_py_device *next;
} ps_py_device;

static inline ps_device *ps_py_device_of(PyObject *object) {
    return ((ps_py_device *)object)->device;
}

#endif
