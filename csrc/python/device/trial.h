// A driver that pystream has not been tested on must give some known answers before it is used.
#ifndef PS_PYTHON_DEVICE_TRIAL_H
#define PS_PYTHON_DEVICE_TRIAL_H

#include "python/device/device.h"

// Whether the device may be used, or -1. It runs the trial if that is still to come. Blocks.
int ps_py_device_is_usable(ps_device *device);

#endif
