// Scopes, which free the streams made inside them.
#ifndef PS_PYTHON_STREAM_SCOPE_H
#define PS_PYTHON_STREAM_SCOPE_H

#include "python/stream/stream.h"

// Takes the stream out of its scope, if it has one.
void ps_py_stream_leave_scope(ps_py_stream *stream);

int ps_py_scopes_exec(PyObject *module);

#endif
