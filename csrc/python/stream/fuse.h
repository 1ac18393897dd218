// What @pystream.fuse is built on.
#ifndef PS_PYTHON_STREAM_FUSE_H
#define PS_PYTHON_STREAM_FUSE_H

#include "python/stream/stream.h"

int ps_py_fusion_exec(PyObject *module);

// If a stream has no more than `references`, which the caller can account for, it is most likely a
// temporary of the expression being evaluated. A flush before it ends then need not store it. A
// wrong guess costs time, and never a result.
void ps_py_expect_release(ps_py_stream *stream, Py_ssize_t references);

#endif
