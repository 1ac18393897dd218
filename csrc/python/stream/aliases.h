// Memory that can be reached in two ways: through two mappings of one file, or as both a stream and
// a host array.
#ifndef PS_PYTHON_STREAM_ALIASES_H
#define PS_PYTHON_STREAM_ALIASES_H

#include "python/stream/stream.h"

// Sets *shift to what turns an address in `other` into that of the same byte in the mapping of
// `written`. It is 0 unless writes to `written` can show in `other` at other addresses. Returns
// false if the system does not say.
bool ps_py_find_alias_shift(PyArrayObject *written, PyArrayObject *other, int64_t *shift);

// Whether the array may lie over some of the stream's elements.
bool ps_py_array_overlaps_stream(PyArrayObject *array, const ps_py_stream *stream);

#endif
