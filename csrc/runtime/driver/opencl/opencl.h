// What the files of the OpenCL back end share. driver.h has the rules for each operation.
#ifndef PS_RUNTIME_DRIVER_OPENCL_OPENCL_H
#define PS_RUNTIME_DRIVER_OPENCL_OPENCL_H

#include "runtime/driver/driver.h"
#include "runtime/driver/opencl/loader.h"

enum { PS_MAX_FIRST_LAUNCHES = 64 };

// Raise it with any change to the options that program.c adds, so that cached binaries are rebuilt.
enum { PS_OWN_OPTIONS_VERSION = 1 };

// Each of these starts with the table's struct, so a pointer to that can be cast.
typedef struct {
    ps_device_info info;
    const ps_platform *platform;
} ps_opencl_device;

typedef struct {
    ps_driver_context base;
    ps_event *first_launches[PS_MAX_FIRST_LAUNCHES]; // The driver may yet compile for these.
    int first_launch_count;
} ps_opencl_context;

typedef struct {
    ps_driver_queue base;
    ps_opencl_context *context; // A reference.
} ps_opencl_queue;

typedef struct {
    ps_memory base;
    uint64_t serial;            // Unlike its handle, never used for other memory.
    ps_driver_queue *mapped_by; // A reference, if it is pinned.
} ps_opencl_memory;

typedef struct {
    ps_cl_kernel kernel;
    // The arguments that the kernel holds, so that a launch sets only those that differ.
    uint64_t *serials; // Of its memories; 0 where none is set.
    int serial_count;
    void *value;
    size_t value_bytes;
    int launched_group_sizes[2]; // The latest, on a small range and on a large one.
} ps_opencl_entry;

typedef struct {
    ps_driver_program base;
    ps_opencl_entry entries[PS_MAX_ENTRIES];
    int entry_count;
} ps_opencl_program;

static inline const ps_platform *ps_platform_of(const ps_device_info *device) {
    return ((const ps_opencl_device *)device)->platform;
}

static inline const ps_cl_api *ps_api_of(const ps_object *object) {
    return &ps_platform_of(object->device)->cl;
}

// opencl.c
// Turns the result of the function `call` into a status.
ps_status ps_opencl_check(const ps_device_info *device, const char *call, int32_t code,
                          ps_error *err);
// Whether a launch or an allocation may have been refused for want of memory.
bool ps_opencl_is_shortage(int32_t code);

// devices.c
void ps_opencl_find_devices(ps_search *search);

// pocl_cache.c
#define PS_REMEDY_POCL_CACHE "make that a folder that you can write, or name one in POCL_CACHE_DIR"
// Call as the drivers start, when PoCL reads the same settings.
void ps_pocl_locate_cache(void);
// For after a failure. It fails if the platform is PoCL, and its folder is gone or unwritable.
ps_status ps_pocl_check_cache(const ps_platform *platform, ps_error *err);

// memory.c
ps_status ps_opencl_allocate(ps_driver_queue *queue, int64_t nbytes, void *host, ps_memory **out,
                             ps_error *err);
ps_status ps_opencl_pin(ps_driver_queue *queue, int64_t nbytes, ps_memory **out, ps_error *err);
ps_status ps_opencl_adopt(ps_driver_context *context, void *handle, ps_memory **out,
                          int64_t *offset, int64_t *nbytes, ps_error *err);

// program.c
ps_status ps_opencl_build(ps_driver_context *context, const ps_recipe *recipe, ps_bytes binary,
                          ps_driver_program **out, ps_error *err);
ps_bytes ps_opencl_get_binary(ps_driver_program *program);

// commands.c
ps_status ps_opencl_enqueue(ps_driver_queue *queue, const ps_driver_command *command,
                            ps_event **out, ps_error *err);
ps_status ps_opencl_mark(ps_driver_queue *queue, ps_event *after, ps_event **out, ps_error *err);

// events.c
// One with no handle yet, or NULL. It is made before its command, which cannot be taken back.
ps_event *ps_opencl_create_event(const ps_device_info *device);
ps_status ps_opencl_poll(ps_event *event, bool *is_done, ps_error *err);
bool ps_opencl_request_wake(ps_event *event);
int64_t ps_opencl_duration(ps_event *event);
// Notes a launch for which the driver may compile, on a thread of its own.
void ps_opencl_note_first_launch(ps_opencl_context *context, ps_event *event);
bool ps_opencl_is_compiling(ps_driver_context *context);

#endif
