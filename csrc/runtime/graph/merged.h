// The kernels that run the planner's groups.
#ifndef PS_RUNTIME_GRAPH_MERGED_H
#define PS_RUNTIME_GRAPH_MERGED_H

#include "runtime/graph/planner/planner.h"

typedef struct {
    ps_kernel *kernel;
    const ir_origin *origins; // By parameter.
} ps_merged_kernel;

// For a launch of several members, whose kernels are given. The result depends on nothing else, and
// lasts until the next call. NULL if memory runs out, or if the kernel would be huge.
const ps_merged_kernel *ps_find_merged_kernel(const ps_command *launch,
                                              const ps_kernel *const *members);

#endif
