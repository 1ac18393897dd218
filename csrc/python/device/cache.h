// The runtime's way to the disk cache, which is pystream._runtime.cache.
#ifndef PS_PYTHON_DEVICE_CACHE_H
#define PS_PYTHON_DEVICE_CACHE_H

#include "python/base/common.h"

// Call before the drivers start. It imports the cache, so that no launch has to.
int ps_py_cache_connect(void);
// Adds the functions that the cache calls.
int ps_py_cache_exec(PyObject *module);

#endif
