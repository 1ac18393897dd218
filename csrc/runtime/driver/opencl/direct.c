// Calling PoCL's compiled kernels, and moving bytes, without its queue.
#define _GNU_SOURCE // dladdr
#include "runtime/driver/opencl/direct.h"

#include <dlfcn.h>
#include <stdalign.h>
#include <stdio.h>
#include <string.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "base/host.h"
#include "base/integers.h"
#include "base/worker.h"
#include "runtime/driver/opencl/opencl.h"
#include "runtime/driver/opencl/pocl.h"

enum {
    MOST_MOVED_BYTES = 1 << 18,
    LEAST_STACK_BYTES = 2 << 20, // Far more than a brief launch's frame can take.
    MOST_MEMORIES = 64,
    MOST_VALUE_BYTES = 1024,
    MOST_SEARCHES = 3 // PoCL unloads what has not run lately, and loads it again at a launch.
};

// The way of calling is private to PoCL, so add a version only once the tests have passed on it.
static const char *const callable_versions[] = {"PoCL 3.1", "PoCL 5.0", "PoCL 7.1"};

// A tracing or debugging layer in front of PoCL expects to see every launch.
static bool is_reached_directly(const ps_platform *platform) {
    enum {
#define X(name, slot, ...) SLOT_OF_##name = (slot),
        PS_CL_FUNCTIONS(X)
#undef X
    };
    Dl_info owner;
    return !ps_setting("OPENCL_LAYERS") && !ps_setting("POCL_TRACING") &&
           dladdr((*(void ***)platform->id)[SLOT_OF_EnqueueNDRangeKernel], &owner) &&
           owner.dli_fname && strstr(owner.dli_fname, "libpocl");
}

// A release, or a distribution's build of one, as in "PoCL 3.1+debian", but no pre-release.
static bool is_known_version(const ps_platform *platform) {
    for (int i = 0; i < PS_COUNT_OF(callable_versions); i++) {
        const char *found = strstr(platform->version, callable_versions[i]);
        if (found && strchr(" +", found[strlen(callable_versions[i])]))
            return true;
    }
    return false;
}

bool ps_direct_is_possible(const ps_device_info *device) {
#if defined(__linux__) && defined(__x86_64__) && defined(__LP64__)
    const bool is_known_system = true;
#else
    const bool is_known_system = false;
#endif
    return is_known_system && ps_may_run_directly() && ps_is_pocl_cpu(device) &&
           is_known_version(ps_platform_of(device)) && is_reached_directly(ps_platform_of(device));
}

void ps_direct_release(ps_direct_entry *entry) {
    if (entry->library)
        dlclose(entry->library);
    entry->library = NULL;
}

// Takes the function for a small range of groups of one, if PoCL has that loaded.
static void load_function(ps_direct_entry *direct, const char *kernel_name) {
    ps_pocl_library library;
    if (!ps_pocl_find_library(&library, kernel_name, "1-1-1-goffs0-smallgrid/") ||
        !(direct->library = dlopen(library.path, RTLD_NOW | RTLD_NOLOAD)))
        return;
    char symbol[2 * PS_KERNEL_NAME_BYTES];
    snprintf(symbol, sizeof symbol, "_pocl_kernel_%s_workgroup", kernel_name);
    void *address = dlsym(direct->library, symbol);
    memcpy((void *)&direct->run_group, (const void *)&address, sizeof address);
    if (!address)
        ps_direct_release(direct);
}

static bool has_local_memory(const ps_object *program, const ps_opencl_entry *entry) {
    uint64_t nbytes = 1;
    ps_api_of(program)->GetKernelWorkGroupInfo(entry->kernel, program->device->handle,
                                               PS_CL_KERNEL_LOCAL_MEM_SIZE, sizeof nbytes, &nbytes,
                                               NULL);
    return nbytes > 0;
}

// PoCL passes local memory to the function as further arguments, which only it knows.
static bool find_function(const ps_object *program, ps_opencl_entry *entry) {
    ps_direct_entry *direct = &entry->direct;
    if (entry->launched_group_sizes[0] != 1 || direct->search_count == MOST_SEARCHES)
        return false;
    direct->search_count++;
    if (has_local_memory(program, entry))
        direct->search_count = MOST_SEARCHES;
    else
        load_function(direct, entry->name);
    return direct->run_group != NULL;
}

// Returns the mode that it replaces, with the flags that NumPy reads.
static unsigned exchange_float_mode(unsigned mode) {
#ifdef __x86_64__
    unsigned old = _mm_getcsr();
    _mm_setcsr(mode);
    return old;
#else
    return mode;
#endif
}

// Each of `arguments` points at a parameter's value.
static void run_groups(const ps_direct_entry *direct, void **arguments, size_t group_count,
                       bool flushes_denormals) {
    // The mode that PoCL's threads have, so that results do not depend on where a launch runs.
    enum { NEAREST_WITHOUT_TRAPS = 0x1F80, FLUSHING = 0x8040 };
    // What follows the sizes differs between versions, and serves only printf and get_work_dim.
    struct {
        size_t group_counts[3], global_offset[3], group_size[3];
        size_t rest[16];
    } context = {.group_counts = {group_count, 1, 1}, .group_size = {1, 1, 1}};
    unsigned usual =
        exchange_float_mode(NEAREST_WITHOUT_TRAPS | (flushes_denormals ? FLUSHING : 0));
    for (size_t group = 0; group < group_count; group++)
        direct->run_group((void *)arguments, &context, group, 0, 0);
    exchange_float_mode(usual);
}

static bool fits(const ps_driver_launch *launch) {
    return launch->group_size == 1 && launch->group_count < PS_POCL_SMALL_RANGE &&
           launch->memory_count <= MOST_MEMORIES && launch->value_bytes <= MOST_VALUE_BYTES &&
           ps_stack_left() >= LEAST_STACK_BYTES;
}

static bool run_launch(const ps_driver_launch *launch) {
    ps_opencl_program *program = (ps_opencl_program *)launch->program;
    ps_opencl_entry *entry = &program->entries[launch->entry];
    if (!fits(launch) || !(entry->direct.run_group || find_function(&program->base.object, entry)))
        return false;
    void *arguments[MOST_MEMORIES + 1];
    for (int i = 0; i < launch->memory_count; i++) {
        if (!launch->memories[i]->address)
            return false;
        arguments[i] = (void *)&launch->memories[i]->address;
    }
    alignas(128) char value[MOST_VALUE_BYTES];
    memcpy(value, launch->value, launch->value_bytes);
    arguments[launch->memory_count] = value;
    run_groups(&entry->direct, arguments, (size_t)launch->group_count, program->flushes_denormals);
    return true;
}

static void fill(char *start, const ps_driver_move *move) {
    memmove(start, move->pattern, (size_t)move->pattern_bytes);
    for (int64_t done = move->pattern_bytes; done < move->nbytes; done *= 2)
        memcpy(start + done, start, (size_t)ps_least(done, move->nbytes - done));
}

// The two sides may overlap, since an array can be a stream's own memory.
static bool run_move(const ps_driver_command *command) {
    const ps_driver_move *move = &command->move;
    if (move->nbytes > MOST_MOVED_BYTES || !move->memory->address ||
        (command->kind == PS_DO_COPY && !move->source->address))
        return false;
    char *start = move->memory->address + move->offset;
    if (command->kind == PS_DO_UPLOAD)
        memmove(start, move->host, (size_t)move->nbytes);
    else if (command->kind == PS_DO_DOWNLOAD)
        memmove(move->host, start, (size_t)move->nbytes);
    else if (command->kind == PS_DO_COPY)
        memmove(start, move->source->address + move->source_offset, (size_t)move->nbytes);
    else
        fill(start, move);
    return true;
}

bool ps_direct_run(const ps_driver_command *command) {
    return command->kind == PS_DO_LAUNCH ? run_launch(&command->launch) : run_move(command);
}
