// The least that a launch can cost: set a kernel's arguments and enqueue it, in a C loop.
#include <stddef.h>
#include <stdint.h>

// clSetKernelArg and clEnqueueNDRangeKernel. The caller finds them, so this needs no OpenCL SDK.
typedef int32_t set_argument_function(void *kernel, uint32_t index, size_t size, const void *value);
typedef int32_t enqueue_function(void *queue, void *kernel, uint32_t rank, const size_t *offset,
                                 const size_t *size, const size_t *group_size, uint32_t wait_count,
                                 const void *waits, void *event);

// The kernel takes a float and three buffers. Returns an OpenCL status.
int32_t launch_loop(set_argument_function *set_argument, enqueue_function *enqueue, void *queue,
                    void *kernel, float a, void *const *buffers, size_t size, size_t launches) {
    int32_t status = 0;
    for (size_t launch = 0; launch < launches && !status; launch++) {
        status = set_argument(kernel, 0, sizeof a, &a);
        for (uint32_t i = 0; i < 3 && !status; i++)
            status = set_argument(kernel, i + 1, sizeof *buffers, &buffers[i]);
        if (!status)
            status = enqueue(queue, kernel, 1, NULL, &size, NULL, 0, NULL, NULL);
    }
    return status;
}
