// What scan_tree.cl and scan_tiles.cl use. emit/scans.c defines the settings that they read.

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
