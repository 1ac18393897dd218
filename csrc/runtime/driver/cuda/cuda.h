// What the files of the CUDA back end share. driver.h has the rules for each operation.
//
// It works in each GPU's primary context, and its main queue is the default stream. PyTorch, CuPy
// and JAX use that context too, so they can all reach each other's memory.
#ifndef PS_RUNTIME_DRIVER_CUDA_CUDA_H
#define PS_RUNTIME_DRIVER_CUDA_CUDA_H

#include "runtime/driver/cuda/api.h"
#include "runtime/driver/driver.h"

// Memory that was shared, has been released, and is not yet freed.
typedef struct ps_cuda_dead_memory {
    ps_cu_address address;
    struct ps_cuda_dead_memory *next;
} ps_cuda_dead_memory;

// Each of these starts with the table's struct, so a pointer to that can be cast.

// Lent memory may outlast a shutdown, so all that frees it belongs to the device.
typedef struct {
    ps_device_info info;
    const ps_device_info *compiler; // The same GPU under OpenCL.
    int id;
    char name[300], driver[600], identity[1600];

    ps_cu_handle context, pool, ordering_event; // Made when it is first opened.
    ps_cu_handle allocating_stream;             // For use during another library's capture.
    bool is_captured;                           // As of the latest look.
    atomic_int open_count;
    _Atomic(ps_cuda_dead_memory *) dead;
    _Atomic(uint64_t) frees, trimmed_frees; // Counts of those whose memory should leave the pool.
    struct ps_cuda_keepsake *keepsakes;
} ps_cuda_device;

typedef struct {
    ps_driver_context base;
    _Atomic(ps_driver_context *) compiler; // Opened for the first build from source.
    ps_cu_handle fill_module, fill_function;
    struct ps_cuda_batches *batches;
} ps_cuda_context;

typedef struct {
    ps_driver_queue base;
    ps_cuda_context *context; // A reference.
    bool is_timed;
} ps_cuda_queue;

typedef struct {
    ps_memory base;
    ps_cuda_dead_memory *grave; // If it is from the pool. Made early, since a release cannot fail.
} ps_cuda_memory;

typedef struct {
    ps_driver_program base;
    char *ptx;
    ps_cu_handle functions[PS_MAX_ENTRIES];
    bool has_run[PS_MAX_ENTRIES];
} ps_cuda_program;

static inline ps_cuda_device *ps_cuda_device_of(const ps_object *object) {
    return (ps_cuda_device *)object->device;
}

static inline ps_cu_address ps_cuda_address(const ps_memory *memory, int64_t offset) {
    return (uintptr_t)memory->object.handle + (ps_cu_address)offset;
}

// The functions that return an int give libcuda's error code.
#define PS_CU_TRY(call)                                                                            \
    do {                                                                                           \
        int tried_code = (call);                                                                   \
        if (tried_code != PS_CU_SUCCESS)                                                           \
            return tried_code;                                                                     \
    } while (0)

// cuda.c
// Every call of libcuda comes between these two. They leave the thread's current context as other
// libraries had it, and keep our calls from spoiling a capture that is under way.
int ps_cuda_enter(const ps_cuda_device *device);
void ps_cuda_leave(int capture_mode);
// `work` completes "failed to".
ps_status ps_cuda_check(const ps_device_info *device, const char *work, int code, ps_error *err);

// devices.c
void ps_cuda_find_devices(ps_search *search);
const char *ps_cuda_error_name(int code);

// memory.c
int ps_cuda_create_pool(ps_cuda_device *device);
ps_status ps_cuda_allocate(ps_driver_queue *queue, int64_t nbytes, void *foreign, ps_memory **out,
                           ps_error *err);
ps_status ps_cuda_pin(ps_driver_queue *queue, int64_t nbytes, ps_memory **out, ps_error *err);
int ps_cuda_locate(const void *address);
// Frees the memory that has been released.
void ps_cuda_free_dead(ps_cuda_device *device);
// Gives the memory of that many frees back to other libraries. `done` is an event after them.
void ps_cuda_trim(ps_cuda_device *device, ps_cu_handle done, uint64_t frees);

// program.c
ps_status ps_cuda_build(ps_driver_context *context, const ps_recipe *recipe, ps_bytes binary,
                        ps_driver_program **out, ps_error *err);
ps_bytes ps_cuda_get_binary(ps_driver_program *program);

// commands.c
// Puts the command in a stream.
int ps_cuda_issue(ps_cuda_context *context, ps_cu_handle stream, const ps_driver_command *command);
ps_status ps_cuda_enqueue(ps_driver_queue *queue, const ps_driver_command *command, ps_event **out,
                          ps_error *err);
ps_status ps_cuda_mark(ps_driver_queue *queue, ps_event *after, ps_event **out, ps_error *err);
ps_status ps_cuda_poll(ps_event *event, bool *is_done, ps_error *err);
int64_t ps_cuda_duration(ps_event *event);

// batches.c
// Keeps a launch for the next ps_cuda_submit_batch, unless it says no.
bool ps_cuda_add_to_batch(ps_cuda_context *context, const ps_driver_launch *launch);
// Call before anything else goes in the main queue.
int ps_cuda_submit_batch(ps_cuda_context *context);
void ps_cuda_free_batches(ps_cuda_context *context);

// streams.c
// Puts what `later` takes from now on after what `earlier` holds. One may be PS_EVERY_QUEUE.
int ps_cuda_order(const ps_cuda_device *device, ps_cu_handle earlier, ps_cu_handle later);
extern const ps_foreign_queues ps_cuda_streams;
// Lets go of what other libraries' graphs have done with.
void ps_cuda_release_keepsakes(ps_cuda_device *device);

#endif
