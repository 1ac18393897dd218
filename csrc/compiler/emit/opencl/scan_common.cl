// What every scan's template uses. emit/scans.c defines the settings that they read.

// The partial results.
#define partials ((__global ps_acc *)scratch)

// Intel's compiler would run neighbouring work-items as vectors, whose built-ins round differently
// from those of the work-items left over.
#ifdef cl_intel_vec_len_hint
#define PS_SCALAR_ITEMS __attribute__((intel_vec_len_hint(1)))
#else
#define PS_SCALAR_ITEMS
#endif
#if PS_SPILLS
#define PS_ENTRY(name) PS_SCALAR_ITEMS __kernel void name(PS_BUFFERS __global const ps_args *spilled)
#define PS_BEGIN const ps_args args = *spilled; const ps_index count[PS_RANK] = PS_COUNTS
#else
#define PS_ENTRY(name) PS_SCALAR_ITEMS __kernel void name(PS_PARAMS)
#define PS_BEGIN const ps_index count[PS_RANK] = PS_COUNTS
#endif

// Some drivers cut get_global_id() to 32 bits.
PS_INLINE ps_index ps_work_item(void) {
    return (ps_index)get_group_id(0) * (ps_index)get_local_size(0) + (ps_index)get_local_id(0);
}

// A work-item takes args.batch of the args.tasks tasks.
#define PS_FOR_EACH_TASK(task)                                                                     \
    for (ps_index task = ps_work_item() * args.batch, end = min(task + args.batch, args.tasks);    \
         task < end; task++)

PS_INLINE ps_acc ps_seeded(PS_PARAMS, ps_acc acc) {
    return args.has_initial ? ps_combine(PS_PASS, ps_seed(PS_PASS), acc) : acc;
}

#ifdef PS_LANES
// Instances that one step takes on a loop axis.
PS_INLINE int ps_step_size(int axis) {
    return axis == PS_INNER_AXIS ? PS_LANES : 1;
}

// Sets at[first] to at[end - 1] to where step number `step` over those axes begins.
PS_INLINE void ps_locate(ps_index step, const ps_index *count, int first, int end, ps_index *at) {
#pragma unroll
    for (int axis = end - 1; axis >= first; axis--) {
        const ps_index steps = (count[axis] + ps_step_size(axis) - 1) / ps_step_size(axis);
        const ps_index outer = axis > first ? step / steps : 0;
        at[axis] = (step - outer * steps) * ps_step_size(axis);
        step = outer;
    }
}

// Goes on to the next step over the axes from `first`.
PS_INLINE void ps_advance(const ps_index *count, int first, ps_index *at) {
    bool carries = true;
#pragma unroll
    for (int axis = PS_RANK - 1; axis >= first; axis--) {
        at[axis] += carries ? ps_step_size(axis) : 0;
        carries = axis > first && at[axis] >= count[axis];
        at[axis] = carries ? 0 : at[axis];
    }
}

// Short rows have one segment each, and dividing would take longer than they do.
PS_INLINE ps_index ps_segment_of(const ps_args args, ps_index task) {
    return __builtin_expect(task < args.folds, 1) ? 0 : task / args.folds;
}
#endif
