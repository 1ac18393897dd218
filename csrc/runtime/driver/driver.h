// The table of operations that each back end fills in, and what it says of its devices.
//
// A back end's callers validate everything first: ranges lie within their memory and are not empty,
// and the objects of one call belong to one context. They also bound the queue, keep its order and
// do all waiting. A back end only translates, and steers round the faults of its own driver.
//
// Ownership. The caller owns a reference to each object that comes back through `out`, which is
// left alone on failure. Memory and programs may be released while commands use them, and may
// outlive their context. Queues and events go before their context does.
//
// Threads. The caller holds the host's lock (see base/host.h), except for the operations marked
// "any thread". No operation lets go of that lock, or waits for the device unless it says so.
#ifndef PS_RUNTIME_DRIVER_DRIVER_H
#define PS_RUNTIME_DRIVER_DRIVER_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/bytes.h"
#include "base/error.h"
#include "compiler/types/target.h"
#include "runtime/driver/bands.h"

typedef struct ps_driver ps_driver;

// Devices

// Lower is better.
typedef enum {
    PS_RANK_PRELOADED, // The user started the process under it.
    PS_RANK_GPU,
    PS_RANK_INTEGRATED_GPU,
    PS_RANK_GPU_OF_OTHER_MAKER, // The driver is not that of the GPU's maker.
    PS_RANK_NATIVE_CPU,
    PS_RANK_CPU,
    PS_RANK_ACCELERATOR,
    PS_RANK_SIMULATOR,
    PS_RANK_SECOND_ROUTE // Another back end has listed the same processor.
} ps_device_rank;

enum { PS_NEVER_FLUSH = -1 };

// It is the back end's, and lasts unchanged as long as the process. Sizes are in bytes.
typedef struct {
    const ps_driver *table;
    const char *name, *kind, *vendor, *driver; // As users see them.
    const char *identity;                      // All that a binary or a verdict depends on.
    void *handle, *platform_handle;            // Native, for other libraries.
    int ordinal; // Other libraries' number for it, if the back end has `foreign_queues`.
    ps_device_rank rank;
    bool is_tested; // The tests have passed on this version of its driver.

    ps_target target;
    int compute_units;
    int64_t total_memory, local_memory;
    int64_t max_allocation, largest_allocation; // What the driver promises, and what may succeed.
    bool supports_double;
    bool is_cpu;             // Its commands compete with the host for cores and memory.
    bool shares_host_memory; // `allocate` can wrap the host's memory, and keeps no copy of it.
    bool gives_binaries;     // They are worth keeping for later processes.
    bool builds_alone;       // Nothing else may be asked of it during a build.
    bool allocates_in_queue; // `allocate` puts a command in the queue.
    bool release_waits;      // Releasing a program waits until the device is idle.
    int64_t fill_reach;      // No fill may end past this offset.
    // A command is flushed as it is queued, unless the last flush is more recent than this. Or
    // PS_NEVER_FLUSH, if commands start by themselves.
    int64_t flush_interval_ns;
} ps_device_info;

// A driver or device that is there but cannot be used.
typedef struct {
    char subject[512], reason[512];
    const char *remedy;
} ps_driver_problem;

#define PS_REMEDY_REINSTALL "reinstall or update the driver"
#define PS_REMEDY_UPDATE "update its driver, or use another device"
#define PS_REMEDY_HARDWARE                                                                         \
    "check that the device is there, that its kernel module is loaded and that this user or "      \
    "container may use it"

enum { PS_MAX_DEVICES = 64, PS_MAX_PROBLEMS = 16 };

typedef struct {
    const ps_device_info *devices[PS_MAX_DEVICES];
    int device_count;
    ps_driver_problem problems[PS_MAX_PROBLEMS];
    int problem_count;
    char restriction[600]; // Says so, if a setting has narrowed the search.
} ps_search;

// The one with this name, in either case; or NULL.
const ps_driver *ps_find_back_end(const char *name, size_t length);
// Asks every back end. Call it again only if it found no device.
void ps_search_drivers(ps_search *search);
void ps_search_note_problem(ps_search *search, const char *subject, const char *remedy,
                            const char *format, ...) PS_PRINTF(4, 5);

// Objects

// The start of each of the five kinds below. A back end may put more after that kind's struct.
typedef struct ps_object {
    atomic_int references;
    void (*destroy)(struct ps_object *self); // Releases what it holds, but does not free it.
    const ps_device_info *device;
    void *handle; // Native, for other libraries.
} ps_object;

typedef struct {
    ps_object object;
} ps_driver_context;

// Its commands run in order.
typedef struct {
    ps_object object;
} ps_driver_queue;

// The end of one command, and of all before it in its queue.
typedef struct {
    ps_object object;
} ps_event;

typedef struct {
    ps_object object;
    int64_t nbytes;
    char *address;  // Where the host can reach the very bytes that commands use, or NULL.
    bool is_shared; // Set by the caller, once another library may use it.
} ps_memory;

typedef struct {
    ps_object object;
    int group_limit; // The largest work-group that every entry can run with.
} ps_driver_program;

// For back ends: `size` zeroed bytes that start with an object, or NULL.
void *ps_object_create(size_t size, const ps_device_info *device, void (*destroy)(ps_object *));
// These take any of the five kinds, on any thread. ps_release takes NULL too, and it
// leaves the objects of an orphaned device alone.
void *ps_retain(void *object);
void ps_release(void *object);

// Programs and commands

enum { PS_MAX_ENTRIES = 4 };

typedef struct {
    const char *source, *options; // OpenCL C 1.2, and options for its compiler.
    const char *entry_names[PS_MAX_ENTRIES];
    int entry_count;
} ps_recipe;

// An entry's parameters are its memories and then, unless `value_bytes` is 0, one struct by value.
typedef struct {
    ps_driver_program *program;
    int entry;
    ps_memory *const *memories;
    int memory_count;
    const void *value;
    size_t value_bytes;
    int64_t group_count; // The range has one dimension and no offset.
    int group_size;
    uint64_t number;       // The caller's, from 1, by which `stop` names it.
    bool awaits_flush;     // It need not start before the next flush or other command.
    const ps_bands *bands; // NULL unless the back end `runs_bands`. It is copied, as `value` is.
} ps_driver_launch;

// What a command other than a launch does to a range of memory.
typedef struct {
    ps_memory *memory;
    int64_t offset, nbytes;

    // For uploads and downloads.
    char *host;  // It must last until the command ends.
    bool blocks; // `enqueue` returns only when the command has ended. Any thread may ask for this.

    // For fills. The pattern's size is a power of two up to 16, and divides `offset` and `nbytes`.
    const void *pattern;
    int pattern_bytes;

    // For copies. The two ranges do not overlap.
    ps_memory *source;
    int64_t source_offset;
} ps_driver_move;

// A back end copies what it needs of the struct, a launch's value and a fill's pattern.
typedef struct {
    enum { PS_DO_LAUNCH, PS_DO_UPLOAD, PS_DO_DOWNLOAD, PS_DO_FILL, PS_DO_COPY } kind;
    union {
        ps_driver_launch launch;
        ps_driver_move move;
    };
} ps_driver_command;

// A main queue and a timed one take turns. A side queue, which is timed too, runs beside them.
typedef enum { PS_QUEUE_MAIN, PS_QUEUE_TIMED, PS_QUEUE_SIDE } ps_queue_kind;

#define PS_EVERY_QUEUE ((void *)UINTPTR_MAX) // All those of a context, whoever made them.

// For a back end whose context other libraries work in too, with queues of their own. `other` is
// the native handle of such a queue. A memory's native handle is its address in the process.
typedef struct {
    // The ordinal of the device that holds an address, or -1.
    int (*locate)(const void *address);
    // Puts all that one of the two queues takes from now on after all that the other holds. `other`
    // may be PS_EVERY_QUEUE, for which an old driver has to wait.
    ps_status (*order)(ps_driver_queue *queue, void *other, bool other_is_earlier, ps_error *err);
    // Whether `other` is recording a graph. While the answer is yes, new memory is ready at once.
    bool (*is_capturing)(ps_driver_queue *queue, void *other);
    // Adds a launch, fill or copy to that graph, which keeps its objects.
    ps_status (*capture)(ps_driver_queue *queue, void *other, const ps_driver_command *command,
                         ps_error *err);
    // Calls `work`, in which another library may put commands in the main queue.
    ps_status (*let_in)(ps_driver_queue *queue, void (*work)(void *user), void *user,
                        ps_error *err);
} ps_foreign_queues;

// The table. A shortage that freeing memory might cure is a PS_MEMORY_ERROR.
struct ps_driver {
    const char *name; // As users see it.
    // A forked child can go on using its objects. There, `stop` reports the launches that were
    // pending.
    bool survives_forks;
    bool runs_bands;                         // It has a use for a launch's `bands`.
    const ps_foreign_queues *foreign_queues; // Or NULL.
    // Adds its devices and problems.
    void (*find_devices)(ps_search *search);
    ps_status (*open)(const ps_device_info *device, ps_driver_context **out, ps_error *err);
    // Only the events of a timed queue have a duration. Any thread.
    ps_status (*create_queue)(ps_driver_context *context, ps_queue_kind kind, ps_driver_queue **out,
                              ps_error *err);

    // New memory for the queue's context, or with `host`, memory over the host's own; with
    // `foreign_queues` that is another library's, on the device. A shortage shows here, and not at
    // the first use.
    ps_status (*allocate)(ps_driver_queue *queue, int64_t nbytes, void *host, ps_memory **out,
                          ps_error *err);
    // Memory whose `address` is a quick `host` for uploads and downloads. The queue is idle, and
    // the memory's release waits for it. This may wait for the device. Any thread.
    ps_status (*pin)(ps_driver_queue *queue, int64_t nbytes, ps_memory **out, ps_error *err);
    // Takes in another library's native handle, or refuses it with a PS_ARGUMENT_ERROR. The handle
    // means `nbytes` at `offset` of *out, which is the whole allocation so that overlaps are seen.
    // NULL if the back end has no handles.
    ps_status (*adopt)(ps_driver_context *context, void *handle, ps_memory **out, int64_t *offset,
                       int64_t *nbytes, ps_error *err);

    // Uses `binary`, if it has data, instead of the source. A failure's message has the compiler's
    // log. Any thread, on a deep stack.
    ps_status (*build)(ps_driver_context *context, const ps_recipe *recipe, ps_bytes binary,
                       ps_driver_program **out, ps_error *err);
    // The caller frees it. It is empty if there is none. Any thread, on a deep stack.
    ps_bytes (*get_binary)(ps_driver_program *program);

    // On failure nothing is queued. `out` may be NULL, and must be for a command that blocks.
    ps_status (*enqueue)(ps_driver_queue *queue, const ps_driver_command *command, ps_event **out,
                         ps_error *err);
    // Does the command before it returns, or declines and returns false, as it does while another
    // is pending. A launch is sure to be brief: this keeps the lock and cannot be stopped. It may
    // be NULL.
    bool (*run_here)(const ps_driver_command *command);
    // Queues a command that does nothing. It waits for `after`, an event of a queue that has been
    // flushed, which is how work is ordered across queues. `after` and `out` may be NULL.
    ps_status (*mark)(ps_driver_queue *queue, ps_event *after, ps_event **out, ps_error *err);
    // Makes sure that all that is queued will start.
    ps_status (*flush)(ps_driver_queue *queue, ps_error *err);
    // Stops the context's running launch and drops its queued ones, whose events still come. Other
    // commands run as usual. Returns the number of the first of those launches, or 0. It may be
    // NULL.
    uint64_t (*stop)(ps_driver_context *context);
    // Waits for all that is queued, deaf to interrupts, for when all else has failed. Any thread.
    void (*finish)(ps_driver_queue *queue);
    // Whether a launch has set a compiler going, under which the process must not exit.
    bool (*is_compiling)(ps_driver_context *context);

    // Fails if the command did. Once it is done, the host can see what it wrote. Any thread.
    ps_status (*poll)(ps_event *event, bool *is_done, ps_error *err);
    // Arranges for ps_wake_waiters to be called at the event, and says whether it will. Any thread.
    bool (*request_wake)(ps_event *event);
    // The nanoseconds that a command took, once it is done; 0 if that is not known.
    int64_t (*duration)(ps_event *event);
};

// How many forks lie between this process and the one that started the drivers.
extern int ps_fork_count;

// Whether a fork has left its driver's threads behind, so that any call to that could hang.
static inline bool ps_is_orphaned(const ps_device_info *device) {
    return ps_fork_count > 0 && !device->table->survives_forks;
}

extern const ps_driver ps_opencl_driver, ps_native_driver, ps_cuda_driver;

#endif
