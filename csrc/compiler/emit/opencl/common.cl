// The translator has already fused the multiplications and additions that should be.
#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

typedef PS_INDEX ps_index;

#define PS_INLINE static inline __attribute__((always_inline))
#if PS_SHARED_WORDS
#if PS_LARGE_BINS
// Each work-item's are args.bin_scale times as large as those in local memory.
#define PS_SHARED __global
#define PS_SHARED_SCALE ((size_t)args.bin_scale)
#define PS_DECLARE_SHARED                                                                          \
    __global uchar *const shared =                                                                 \
        large_bins + get_group_id(0) * PS_SHARED_SCALE * PS_SHARED_WORDS * 8;
#else
#define PS_SHARED __local
#define PS_SHARED_SCALE 1
#define PS_DECLARE_SHARED                                                                          \
    __local ulong shared_words[PS_SHARED_WORDS];                                                   \
    __local uchar *const shared = (__local uchar *)shared_words;
#endif
#define PS_SHARED_ARRAY(type, name, offset)                                                        \
    PS_SHARED type *name = (PS_SHARED type *)(shared + offset * PS_SHARED_SCALE)
#define PS_PARAMS PS_BUFFERS const ps_args args, PS_SHARED uchar *shared
#define PS_PASS PS_BUFFER_NAMES args, shared
#else
#define PS_PARAMS PS_BUFFERS const ps_args args
#define PS_PASS PS_BUFFER_NAMES args
#define PS_DECLARE_SHARED
#endif
// Intel's compiler would run neighbouring work-items as vectors, whose built-ins round differently
// from those of the work-items left over.
#ifdef cl_intel_vec_len_hint
#define PS_SCALAR_ITEMS __attribute__((intel_vec_len_hint(1)))
#else
#define PS_SCALAR_ITEMS
#endif
#if PS_SPILLS
#define PS_ENTRY(name) PS_SCALAR_ITEMS __kernel void name(PS_BUFFERS __global const ps_args *spilled)
#define PS_BEGIN const ps_args args = *spilled; PS_DECLARE_SHARED const ps_index count[PS_RANK] = PS_COUNTS
#else
#define PS_ENTRY(name) PS_SCALAR_ITEMS __kernel void name(PS_BUFFERS const ps_args args)
#define PS_BEGIN PS_DECLARE_SHARED const ps_index count[PS_RANK] = PS_COUNTS
#endif

// Signed arithmetic that wraps.
#define PS_WRAP(type, a, op, b) as_##type(as_u##type(a) op as_u##type(b))

// These skip a NaN, and put -0 below +0.
#define PS_FLOAT_min(type, bits, a, b)                                                             \
    a == b ? as_##type(as_##bits(a) | as_##bits(b)) : (b < a) | (a != a) ? b : a
#define PS_FLOAT_max(type, bits, a, b)                                                             \
    a == b ? as_##type(as_##bits(a) & as_##bits(b)) : (b > a) | (a != a) ? b : a

// Instances that one step takes on a loop axis.
PS_INLINE int ps_step_size(int axis) {
    return axis == PS_LANE_AXIS ? PS_LANES : axis == PS_LANE_AXIS - 1 ? PS_ROWS : 1;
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

// Lanes of this step that are not past the end of their row.
PS_INLINE int ps_active_lanes(const ps_index *count, const ps_index *at) {
    const ps_index left = count[PS_LANE_AXIS] - at[PS_LANE_AXIS];
    return left < PS_LANES ? (int)left : PS_LANES;
}

// Some drivers cut get_global_id() to 32 bits.
PS_INLINE ps_index ps_work_item(void) {
    return (ps_index)get_group_id(0) * (ps_index)get_local_size(0) + (ps_index)get_local_id(0);
}

// A work-item takes args.batch of the args.tasks tasks.
#define PS_FOR_EACH_TASK(task)                                                                     \
    for (ps_index task = ps_work_item() * args.batch, end = min(task + args.batch, args.tasks);    \
         task < end; task++)

// The group clears, or flushes, its private bins. The longest array of them has args.bins.
#if PS_BINS
#define PS_VISIT_BINS(function)                                                                    \
    barrier(CLK_LOCAL_MEM_FENCE);                                                                  \
    for (ps_index bin = get_local_id(0); bin < args.bins; bin += get_local_size(0))                \
        function(PS_PASS, &bin);                                                                   \
    barrier(CLK_LOCAL_MEM_FENCE)
#else
#define PS_VISIT_BINS(function)
#endif
