// Inline assembly, for a target that has PTX. Each use of it has a portable counterpart.

// What the work-item `distance` further on in the warp holds.
PS_INLINE uint ps_shuffle_down(uint value, int distance) {
    uint theirs;
    asm volatile("shfl.sync.down.b32 %0, %1, %2, 31, 0xffffffff;" : "=r"(theirs) : "r"(value), "r"(distance));
    return theirs;
}

// Where the old value is not used, the assembler makes this a `red`, which does not wait for it.
#define PS_DEFINE_PTX_ADD(space, type, instruction, class) \
    PS_INLINE type ps_atomic_add_##space##_##type(__##space type *p, type value) { \
        type old; \
        asm volatile(instruction " %0, [%1], %2;" : "=" class(old) : "l"(p), class(value) : "memory"); \
        return old; \
    }

// For fast_math. NVIDIA's native_ functions spend three more instructions on denormal operands,
// even when told that those are zero.
#define PS_APPROXIMATE(instruction, x) \
    float result; \
    asm(instruction ".approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x)); \
    return result

PS_INLINE float ps_ptx_rsqrt(float x) { PS_APPROXIMATE("rsqrt", x); }

PS_INLINE float ps_ptx_sqrt(float x) { PS_APPROXIMATE("sqrt", x); }

PS_INLINE float ps_ptx_exp2(float x) { PS_APPROXIMATE("ex2", x); }

PS_INLINE float ps_ptx_log2(float x) { PS_APPROXIMATE("lg2", x); }

#define ps_ptx_exp(x) ps_ptx_exp2((x) * M_LOG2E_F)

PS_INLINE float ps_ptx_log(float x) { return ps_ptx_log2(x) * M_LN2_F; }

// Where each work-item reads on along a row of its own, one load of a warp would touch 32 lines and
// use a little of each. So a team of neighbours reads each member's line together, and then they
// swap the parts. A warp that is not whole, at an edge or in a branch, reads plainly.
#define PS_LINE_PARTS 8 // And the members of a team.

PS_INLINE uint ps_read_lane(uint value, uint lane) {
    asm volatile("shfl.sync.idx.b32 %0, %0, %1, 31, 0xffffffff;" : "+r"(value) : "r"(lane));
    return value;
}

// Members whose lanes differ by `step` exchange the parts whose numbers do.
PS_INLINE void ps_swap_parts(uint4 *low, uint4 *high, uint lane, uint step) {
    const bool is_high = lane & step;
    const uint4 given = is_high ? *low : *high;
    const uint4 taken = (uint4)(ps_read_lane(given.x, lane ^ step), ps_read_lane(given.y, lane ^ step),
                                ps_read_lane(given.z, lane ^ step), ps_read_lane(given.w, lane ^ step));
    *low = is_high ? taken : *low;
    *high = is_high ? *high : taken;
}

PS_INLINE void ps_load_line(__global const void *line, uint4 *parts) {
    uint present;
    asm volatile("activemask.b32 %0;" : "=r"(present));
    if (present != 0xffffffff) {
#pragma unroll
        for (int i = 0; i < PS_LINE_PARTS; i++)
            parts[i] = ((__global const uint4 *)line)[i];
        return;
    }
    const uint lane = get_local_id(0) % 32, member = lane % PS_LINE_PARTS;
    const uint2 address = as_uint2((ulong)line);
#pragma unroll
    for (int owner = 0; owner < PS_LINE_PARTS; owner++) {
        const uint from = lane - member + owner;
        const ulong theirs = as_ulong((uint2)(ps_read_lane(address.x, from), ps_read_lane(address.y, from)));
        parts[owner] = ((__global const uint4 *)theirs)[member];
    }
#pragma unroll
    for (int step = 1; step < PS_LINE_PARTS; step *= 2)
#pragma unroll
        for (int i = 0; i < PS_LINE_PARTS; i++)
            if (!(i & step))
                ps_swap_parts(&parts[i], &parts[i + step], lane, step);
}

// Where all work-items read the same lines in turn, all would wait for each one together. So the
// first few ask for a later line, a sector each. A prefetch past the end is ignored.
PS_INLINE void ps_read_lines_ahead(__global const void *line) {
    if (get_local_id(0) < 4)
        asm volatile("prefetch.global.L1 [%0];" : : "l"((ulong)line + 1024 + 32 * get_local_id(0)));
}
