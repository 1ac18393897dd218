// What a program is made of. Private to the runtime.
#ifndef PS_PROGRAM_STATE_H
#define PS_PROGRAM_STATE_H

#include <pthread.h>
#include <stdatomic.h>

#include "runtime/connection.h"
#include "runtime/program.h"

typedef struct {
    char *name;
    ps_cl_kernel kernel;
    // The arguments that the kernel holds, so that a launch sets only those that differ.
    uint64_t *identities; // Of its buffers; 0 where none is set.
    int identity_count;
    void *value;
    size_t value_bytes;
    int launched_group_sizes[2]; // The latest, on a small range and on a large one.
} ps_entry;

struct ps_program {
    int references;
    ps_connection *connection; // NULL after a shutdown or a failed build.
    char *source, *options;
    size_t source_length;
    ps_cl_program id;
    ps_entry entries[PS_MAX_ENTRIES];
    int entry_count, group_limit;

    // Until it is joined, the builder holds references to the program and its connection. Until it
    // is done, it alone touches `id`, the kernels, `group_limit` and the outcome.
    pthread_t builder;
    bool has_builder;
    atomic_bool is_built;
    ps_status status;
    ps_error error;

    ps_program *previous, *next;
};

// Takes the driver's objects from every program of the connection, for a shutdown.
void ps_programs_end(ps_connection *connection);
// It needs no lock.
bool ps_programs_are_building(void);
// Call when the connection's queue is empty.
void ps_programs_release_retired(const ps_connection *connection);

#endif
