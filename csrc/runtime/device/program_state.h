// What a program is made of. Private to the runtime.
#ifndef PS_RUNTIME_DEVICE_PROGRAM_STATE_H
#define PS_RUNTIME_DEVICE_PROGRAM_STATE_H

#include <pthread.h>
#include <stdatomic.h>

#include "runtime/device/cache.h"
#include "runtime/device/connection.h"
#include "runtime/device/program.h"
#include "runtime/driver/opencl/pocl.h"

enum { PS_DRIVER_NAME_BYTES = 48 };

typedef struct {
    char *name, driver_name[PS_DRIVER_NAME_BYTES];
    ps_cl_kernel kernel;
    // The arguments that the kernel holds, so that a launch sets only those that differ.
    uint64_t *identities; // Of its buffers; 0 where none is set.
    int identity_count;
    void *value;
    size_t value_bytes;
    int launched_group_sizes[2]; // The latest, on a small range and on a large one.
    ps_pocl_function function;   // For direct.c, with how often it has looked for that.
    int search_count;
} ps_entry;

struct ps_program {
    int references;
    ps_connection *connection; // NULL after a shutdown or a failed build.
    char *source, *options, *driver_options;
    size_t source_length;
    ps_cl_program id;
    ps_entry entries[PS_MAX_ENTRIES];
    int entry_count, group_limit;
    bool flushes_denormals;
    int64_t most_brief_positions; // For launch_dispatch.c: 0 until it knows, -1 for none.
    ps_cache_slot slot; // It has a key only until it is built, and only if it is to be cached.

    // Until it is joined, the builder holds references to the program and its connection. Until it
    // is done, it alone touches `id`, the kernels, `group_limit` and the outcome.
    pthread_t builder;
    bool has_builder;
    atomic_bool is_built;
    ps_status status;
    ps_error error;

    ps_program *previous, *next;
};

// Works out the driver's options and the place in the disk cache, from the source and entries.
ps_status ps_program_prepare(ps_program *program, ps_error *err);
// The builder's work, which needs no lock. A failure is described in program->error.
ps_status ps_program_compile(ps_program *program);
// As pthread_create, with a stack deep enough for a driver's compiler.
int ps_start_driver_thread(pthread_t *thread, void *(*work)(void *), void *subject);

// Takes the driver's objects from every program of the connection, for a shutdown.
void ps_programs_end(ps_connection *connection);
// It needs no lock.
bool ps_programs_are_building(void);
// Call when the connection's queue is empty.
void ps_programs_release_retired(const ps_connection *connection);

#endif
