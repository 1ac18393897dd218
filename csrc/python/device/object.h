// The layout of a Device.
#ifndef PS_PYTHON_DEVICE_OBJECT_H
#define PS_PYTHON_DEVICE_OBJECT_H

#include "python/base/with_blocks.h"
#include "python/device/device.h"

typedef struct ps_py_device {
    PyObject ob_base;
    ps_device *device;
    bool has_ptx; // The device's own ability, whatever `_schedule` has been set to.
    struct ps_py_device *next;
} ps_py_device;

extern ps_with_blocks ps_py_device_blocks;

static inline ps_device *ps_py_device_of(PyObject *object) {
    return ((ps_py_device *)object)->device;
}

#endif
