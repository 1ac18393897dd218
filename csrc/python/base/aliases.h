// Memory that can be reached through two mappings of one file.
#ifndef PS_PYTHON_BASE_ALIASES_H
#define PS_PYTHON_BASE_ALIASES_H

#include "python/base/common.h"

#include <stdbool.h>

// Sets *shift to what turns an address in `other` into that of the same byte in the mapping of
// `written`. It is 0 unless writes to `written` can show in `other` at other addresses. Returns
// false if the system does not say.
bool ps_py_find_alias_shift(PyArrayObject *written, PyArrayObject *other, int64_t *shift);

#endif
