// A stream's values in an array, or a dtype, that the user has chosen. Both functions block.
#ifndef PS_PYTHON_STREAM_OUT_H
#define PS_PYTHON_STREAM_OUT_H

#include "python/stream/stream.h"

// Stream.numpy(out).
int ps_py_stream_read_out(ps_py_stream *stream, PyObject *out);
// A new array, cast to what `spec` names unless that is None.
PyObject *ps_py_stream_read_as(ps_py_stream *stream, PyObject *spec);

#endif
