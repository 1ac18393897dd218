// A value is what a stream holds: the contents of a buffer, which may not exist yet.
//
// A value that is made while its thread records is deferred. It gets a buffer when a launch must
// store it or someone asks for its memory, and perhaps never. It counts its holders, which are
// outside the graph, apart from its uses by the graph's nodes. Only a holder can ever see it again.
#ifndef PS_RUNTIME_GRAPH_VALUE_H
#define PS_RUNTIME_GRAPH_VALUE_H

#include "runtime/device/buffer.h"

typedef struct ps_value ps_value;

enum { PS_SCRATCH = -1 };

// The contents are undefined. It counts in the device's memory use as one stream of `stream_bytes`,
// unless that is PS_SCRATCH, which is never deferred. On success the caller holds *out. Blocks.
ps_status ps_value_create(ps_device *device, int64_t nbytes, int64_t stream_bytes, ps_value **out,
                          ps_error *err);
// A value over a buffer, which it retains. On success the caller holds *out.
ps_status ps_value_wrap(ps_buffer *buffer, ps_value **out, ps_error *err);

ps_value *ps_value_hold(ps_value *value);
void ps_value_release(ps_value *value); // NULL is allowed.

// Queues the nodes that use the value, and gives it its buffer. That is borrowed, and stays the
// same while the caller holds the value. Blocks.
ps_status ps_value_buffer(ps_value *value, ps_buffer **out, ps_error *err);
// Its buffer, for questions that do not touch the contents. NULL if it has none, or is NULL itself.
ps_buffer *ps_value_peek(const ps_value *value);

ps_device *ps_value_device(const ps_value *value);
bool ps_value_is_live(const ps_value *value); // False after a shutdown, and if it is lost.
bool ps_value_is_lost(const ps_value *value); // The node that was to fill it has been given up.
// Whether they are one value, or lie in memory that may overlap. Sets *shift to what turns an
// offset in `b` into one in `a`. Either may be NULL.
bool ps_values_may_meet(const ps_value *a, const ps_value *b, int64_t *shift);

// Advice, which never changes a result.
// Its holders are likely to let go soon after the next flush. That flush then does without storing
// it, and keeps the nodes that could fill it after all.
void ps_value_expect_release(ps_value *value);
// It exists only for the sake of merging, so the plain calls would have done without.
void ps_value_mark_extra(ps_value *value);
// It is too small to be worth an earlier flush. If it is deferred, it will not count as a stream.
void ps_value_count_as_scratch(ps_value *value);

#endif
