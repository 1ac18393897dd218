// What the files of the native back end share. driver.h has the rules for each operation.
//
// clang turns a program into an object file, image.c loads that, and the thread pool runs its
// work-groups. The pool's caller is the queue's thread, or for a brief command the host's.
#ifndef PS_RUNTIME_DRIVER_NATIVE_NATIVE_H
#define PS_RUNTIME_DRIVER_NATIVE_NATIVE_H

#include "base/processor/processor.h"
#include "runtime/driver/driver.h"
#include "runtime/driver/native/image.h"

// Each of these starts with the table's struct, so a pointer to that can be cast.
typedef struct {
    ps_driver_context base;
    uint64_t first_dropped; // The caller's number for a launch that `stop` has yet to report; or 0.
} ps_native_context;

typedef struct {
    ps_driver_queue base;
    ps_native_context *context; // A reference.
} ps_native_queue;

typedef struct {
    ps_driver_program base;
    ps_bytes object_file;
    ps_image image;
    size_t entry_offsets[PS_MAX_ENTRIES];
    bool flushes_denormals;
} ps_native_program;

enum { PS_FRAME_MEMORIES_AT = 2 }; // groups.c says what a frame holds.

// A launch, with its arguments laid out in a frame.
typedef struct {
    const ps_native_program *program;
    int entry;
    int64_t group_count;
    const uint64_t *frame;
    size_t frame_words, value_at; // The struct starts at that word.
    ps_bands bands;               // All zeros if it has none.
} ps_native_launch;

// compiler.c
// Settles how programs are built, and returns all that an object file depends on. Both arguments
// last as long as the process. Call it before any build.
const char *ps_native_choose_compiler(const char *path, const ps_processor *processor);
ps_status ps_native_build(ps_driver_context *context, const ps_recipe *recipe, ps_bytes binary,
                          ps_driver_program **out, ps_error *err);
ps_bytes ps_native_get_binary(ps_driver_program *program);

// groups.c
size_t ps_native_frame_words(const ps_driver_launch *launch);
// Fills in `frame`, which must last as long as *out is used.
void ps_native_prepare(const ps_driver_launch *launch, uint64_t *frame, ps_native_launch *out);
// Returns when every group has run.
void ps_native_run_groups(const ps_native_launch *launch, int threads,
                          const atomic_bool *is_stopped);
// Those from `begin` up to `end`, as this thread of the pool.
void ps_native_run_range(void *subject, int64_t begin, int64_t end, int thread);

// bands.c
// Whether the second can run in bands with the first, if it is the very next command.
bool ps_native_shares_bands(const ps_native_launch *first, const ps_native_launch *second);
// Returns when all have run.
void ps_native_run_bands(const ps_native_launch *const *launches, int count, int threads,
                         const atomic_bool *is_stopped);

// memory.c
void ps_native_start_memory(void); // Call once, before the others.
ps_status ps_native_allocate(ps_driver_queue *queue, int64_t nbytes, void *host, ps_memory **out,
                             ps_error *err);
// Whether a command that is no launch writes to memory that is not this driver's own.
bool ps_native_writes_to_host(const ps_driver_command *command);
// Does a command that is no launch. Any thread.
void ps_native_move(const ps_driver_command *command, int threads);

// queue.c
void ps_native_start_queue(void); // Call once, before the others.
ps_status ps_native_enqueue(ps_driver_queue *queue, const ps_driver_command *command,
                            ps_event **out, ps_error *err);
bool ps_native_run_here(const ps_driver_command *command);
ps_status ps_native_mark(ps_driver_queue *queue, ps_event *after, ps_event **out, ps_error *err);
uint64_t ps_native_stop(ps_driver_context *context);
void ps_native_finish(ps_driver_queue *queue);
ps_status ps_native_poll(ps_event *event, bool *is_done, ps_error *err);
bool ps_native_request_wake(ps_event *event);
int64_t ps_native_duration(ps_event *event);

#endif
