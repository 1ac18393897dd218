// Environment variables. One that is empty counts as unset.
#ifndef PS_BASE_SETTINGS_H
#define PS_BASE_SETTINGS_H

#include <stdint.h>

#include "base/error.h"

// NULL if it is unset.
const char *ps_setting(const char *name);
// A size, perhaps with a unit. Leaves *nbytes alone if the variable is unset.
ps_status ps_size_setting(const char *name, int64_t *nbytes, ps_error *err);

#endif
