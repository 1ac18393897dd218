// The hooks through which pystream._gradients sees what is done to streams.
//
// A stream that matters to a gradient has a note, and every use of it is reported, from any thread.
// While a tape is open, so is every call and copy. Otherwise a hook costs a test.
#ifndef PS_PYTHON_STREAM_WATCH_H
#define PS_PYTHON_STREAM_WATCH_H

#include "python/stream/stream.h"

extern bool ps_py_has_open_tape;

// False while this thread makes the tape's own calls.
bool ps_py_is_watched(void);

static inline bool ps_py_is_taping(void) {
    return ps_py_has_open_tape && ps_py_is_watched();
}

// A view's own, which its later views inherit, or else its base's. Borrowed, and perhaps NULL.
static inline PyObject *ps_py_note_of(const ps_py_stream *stream) {
    return stream->note || !stream->base ? stream->note : stream->base->note;
}

// Calls a function of pystream._gradients.hooks. The format is Py_BuildValue's, for a tuple.
PyObject *ps_py_report(const char *hook, const char *format, ...);

// The same, for a hook that takes a stream and gives no answer.
int ps_py_report_stream(const char *hook, ps_py_stream *stream);

// Comes before a use that the tape has not recorded, and raises if that would cut a gradient.
// `hook` is "before_read", "before_write" or "before_export".
static inline int ps_py_announce(const char *hook, ps_py_stream *stream) {
    return ps_py_note_of(stream) ? ps_py_report_stream(hook, stream) : 0;
}

// A new reference to the same elements, for a read that can cut no gradient, as to print them.
ps_py_stream *ps_py_without_note(ps_py_stream *stream);

// Offers `to[...] = data` to the tape. Returns whether that has done it, or -1.
int ps_py_offer_assignment(ps_py_stream *to, PyObject *data);

// Whether it stands in for a float. It converts to one, or raises if that would cut a gradient.
bool ps_py_stands_for_float(PyObject *value);

// Whether it is a stream that stands in for a NumPy integer, such as an argmax.
bool ps_py_stands_for_integer(PyObject *value);

int ps_py_watch_exec(PyObject *module);

#endif
