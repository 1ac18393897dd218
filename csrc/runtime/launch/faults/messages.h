// The wording of the faults that kernels note on the device.
#ifndef PS_RUNTIME_LAUNCH_FAULTS_MESSAGES_H
#define PS_RUNTIME_LAUNCH_FAULTS_MESSAGES_H

#include "runtime/launch/module.h"

// Writes the error for a fault at the kernel's site of that number, and returns its status.
ps_status ps_fault_error(const struct ir_kernel *kernel, int site, int64_t index, int64_t extent,
                         ps_error *err);

#endif
