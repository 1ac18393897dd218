// The Device type, and which device is current.
#ifndef PS_PYTHON_DEVICE_DEVICE_H
#define PS_PYTHON_DEVICE_DEVICE_H

#include "python/base/common.h"
#include "runtime/device/device.h"

// All devices, of any standing. May start the drivers.
int ps_py_list_devices(ps_device_list *all);
// The innermost `with device:` of this thread or task, else the default. May start the drivers.
ps_device *ps_py_current_device(void);
// The meaning of a `device=` argument: NULL or None (the current one), a Device, an index or a
// name.
ps_device *ps_py_find_device(PyObject *spec);
// A new reference to the device's one Python object.
PyObject *ps_py_device_object(ps_device *device);

// The default device is chosen again at its next use.
void ps_py_forget_default_device(void);

int ps_py_devices_exec(PyObject *module);
int ps_py_recorder_exec(PyObject *module);

#endif
