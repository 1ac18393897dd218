#define _DEFAULT_SOURCE // madvise
#include "runtime/device/memory.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/thread_pool.h"

enum { STAGGER_BYTES = 4096, STAGGER_STEPS = 16, WIDEST_VECTOR_BYTES = 128 };

int32_t ps_memory_wrap(const ps_connection *connection, void *host_memory, int64_t nbytes,
                       ps_cl_memory *out) {
    int32_t code;
    *out = connection->cl->CreateBuffer(connection->context,
                                        PS_CL_MEM_READ_WRITE | PS_CL_MEM_USE_HOST_PTR,
                                        (size_t)nbytes, host_memory, &code);
    return code;
}

// Intel's CPU driver, too, works in the very memory that it is given, provided that it is aligned.
static bool works_in_host_memory(const ps_device *device) {
    return device->shares_host_memory ||
           (device->is_cpu && device->platform->vendor == PS_VENDOR_INTEL);
}

// The driver calls this, on any thread, once no command uses the memory.
static void free_pages(ps_cl_memory memory, void *pages) {
    (void)memory;
    free(pages);
}

// Memory of our own has an address that we know. It can also have huge pages, which are quicker to
// touch first and to stream through than those that the driver would allocate.
static int32_t allocate_on_host(const ps_connection *connection, int64_t nbytes,
                                ps_cl_memory *out) {
    bool is_huge = nbytes >= 2 * PS_HUGE_PAGE_BYTES;
    // Streams that all began on a huge page would compete for the same cache sets.
    size_t stagger = is_huge ? (size_t)(connection->device->memory.allocations % STAGGER_STEPS) : 0;
    size_t start = stagger * STAGGER_BYTES, size = start + (size_t)nbytes;
    void *pages;
    if (posix_memalign(&pages, is_huge ? PS_HUGE_PAGE_BYTES : WIDEST_VECTOR_BYTES, size) != 0)
        return PS_CL_OUT_OF_HOST_MEMORY;
#ifdef MADV_HUGEPAGE
    if (is_huge)
        madvise(pages, size, MADV_HUGEPAGE);
#endif
    int32_t code = ps_memory_wrap(connection, (char *)pages + start, nbytes, out);
    if (code == PS_CL_SUCCESS) {
        code = connection->cl->SetMemObjectDestructorCallback(*out, free_pages, pages);
        if (code == PS_CL_SUCCESS)
            return code;
        connection->cl->ReleaseMemObject(*out);
    }
    free(pages);
    return code;
}

// Some drivers allocate at first use, and running out should fail here, not in a launch.
static int32_t touch(ps_connection *connection, ps_cl_memory memory) {
    static const uint32_t zero = 0;
    int32_t code = connection->cl->EnqueueFillBuffer(connection->queue.id, memory, &zero,
                                                     sizeof(zero), 0, sizeof(zero), 0, NULL, NULL);
    if (code == PS_CL_SUCCESS)
        connection->queue.queued++;
    else
        connection->cl->ReleaseMemObject(memory);
    return code;
}

int32_t ps_memory_allocate(ps_connection *connection, int64_t nbytes, ps_cl_memory *out) {
    if (works_in_host_memory(connection->device))
        return allocate_on_host(connection, nbytes, out);
    int32_t code;
    *out = connection->cl->CreateBuffer(connection->context, PS_CL_MEM_READ_WRITE, (size_t)nbytes,
                                        NULL, &code);
    return code == PS_CL_SUCCESS && !connection->device->is_cpu ? touch(connection, *out) : code;
}

char *ps_memory_address(const ps_connection *connection, ps_cl_memory memory) {
    void *address = NULL;
    if (works_in_host_memory(connection->device))
        connection->cl->GetMemObjectInfo(memory, PS_CL_MEM_HOST_PTR, sizeof address,
                                         (void *)&address, NULL);
    return address;
}
