// Streams over other libraries' arrays, and theirs over streams.
#ifndef PS_PYTHON_STREAM_FOREIGN_H
#define PS_PYTHON_STREAM_FOREIGN_H

#include "python/stream/stream.h"
#include "runtime/device/foreign.h"
#include "runtime/shape/footprint.h"

// What one call should use in place of `data`: a stream over it if it is on a GPU, a NumPy array
// over it if it is another library's on the host and `is_written`, and otherwise itself. A new
// reference.
PyObject *ps_py_borrow(PyObject *data, bool is_written);
// Raises ArgumentError if the stream is a broadcast, or lies over an array that must not change.
int ps_py_check_writable(const ps_py_stream *stream);

// For this folder.

// ps_py_borrow for a plain PyTorch tensor on a GPU. For anything else it is NULL, with no
// exception.
PyObject *ps_py_borrow_tensor(PyObject *data, bool is_written);

// Both 0 and 1 mean the default stream, which is the main queue.
static inline void *ps_py_queue_of(void *handle) {
    return (uintptr_t)handle <= 1 ? NULL : handle;
}

#define PS_PY_ADDRESS_LIMIT (INT64_C(1) << 57) // No processor has wider addresses.

// The device that other libraries know by this number.
ps_device *ps_py_foreign_device(int ordinal);
// A scoped stream. It fills in the memory's place, and releases its owner on failure too.
PyObject *ps_py_stream_over_foreign(ps_device *device, const ps_footprint *elements,
                                    PyArray_Descr *dtype, ps_foreign_memory memory);
// An "O&" converter to a queue's handle from DLPack's number for a stream, where -1 is all of them.
int ps_py_parse_queue(PyObject *number, void *out);
// A new reference to the buffer of a stream of numbers, whose first plane is then all of it.
// Blocks.
ps_buffer *ps_py_buffer_of_numbers(PyObject *object);

#endif
