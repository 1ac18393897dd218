// The arguments of a merged kernel, from those of its members.
#ifndef PS_RUNTIME_GRAPH_MERGED_ARGUMENTS_H
#define PS_RUNTIME_GRAPH_MERGED_ARGUMENTS_H

#include "runtime/graph/planner/planner.h"
#include "runtime/graph/value.h"

// Gives them to `launch`, which has the merged kernel, without buffers. Returns the value of each,
// or NULL where it needs none. Both last until the next call.
ps_value **ps_merge_arguments(const ps_command *command, const ir_origin *origins,
                              ps_launch *launch);

#endif
