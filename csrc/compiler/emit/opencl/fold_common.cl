// A fold runs in passes. Each cuts every result's args.length inputs into args.segments segments,
// and leaves a partial result for each. The pass that has one segment finishes.

PS_INLINE ps_acc ps_seeded(PS_PARAMS, ps_acc acc) {
    return args.has_initial ? ps_combine(PS_PASS, ps_seed(PS_PASS), acc) : acc;
}

// Short rows have one segment each, and dividing would take longer than they do.
PS_INLINE ps_index ps_segment_of(const ps_args args, ps_index task) {
    return __builtin_expect(task < args.kept, 1) ? 0 : task / args.kept;
}

// Like ps_locate, but counting single positions.
PS_INLINE void ps_locate_position(ps_index flat, const ps_index *count, int first, int end,
                                  ps_index *at) {
#pragma unroll
    for (int axis = end - 1; axis >= first; axis--) {
        const ps_index outer = axis > first ? flat / count[axis] : 0;
        at[axis] = flat - outer * count[axis];
        flat = outer;
    }
}

#if PS_LANES == 1
PS_INLINE ps_pack ps_lanes(PS_PARAMS, const ps_index *at, int active) {
    const ps_pack pack = {{ps_single(PS_PASS, at)}};
    return pack;
}
#endif

#if !PS_SIMD
PS_INLINE ps_pack ps_combine_packs(PS_PARAMS, ps_pack left, ps_pack right, int active) {
#pragma unroll
    for (int i = 0; i < PS_LANES; i++)
        left.lane[i] = ps_combine(PS_PASS, left.lane[i], right.lane[i]);
    return left;
}
#endif

// `earlier` counts only if it `exists`.
PS_INLINE ps_pack ps_continue(PS_PARAMS, bool exists, ps_pack earlier, ps_pack next) {
    return exists ? ps_combine_packs(PS_PASS, earlier, next, PS_LANES) : next;
}

#if !PS_SCANS
// `acc` is ignored if there was nothing to fold.
PS_INLINE void ps_finish_fold(PS_PARAMS, const ps_index *at, ps_acc acc) {
    ps_finish(PS_PASS, at, args.length ? ps_seeded(PS_PASS, acc) : ps_seed(PS_PASS));
}

PS_INLINE void ps_deliver(PS_PARAMS, const ps_index *count, const ps_index *at, ps_index segment,
                          ps_acc acc) {
    if (args.segments == 1) {
        ps_finish_fold(PS_PASS, at, acc);
        return;
    }
    ps_index result = 0;
#pragma unroll
    for (int axis = 0; axis < PS_KEPT_RANK; axis++)
        result = result * count[axis] + at[axis];
    partials[args.to + result * args.segments + segment] = acc;
}
#endif

#define PS_WORDS (sizeof(ps_acc) / 4)

typedef union {
    ps_acc acc;
    uint words[PS_WORDS];
} ps_words;

#if PS_PTX
// What the work-item `distance` further on in the warp holds. The twin goes through `exchange`.
PS_INLINE ps_acc ps_shuffle_down(ps_acc acc, int distance, __local ps_acc *exchange) {
    ps_words moved = {acc};
#pragma unroll
    for (int i = 0; i < PS_WORDS; i++) {
        uint word;
        asm volatile("shfl.sync.down.b32 %0, %1, %2, 31, 0xffffffff;"
                     : "=r"(word)
                     : "r"(moved.words[i]), "r"(distance));
        moved.words[i] = word;
    }
    return moved.acc;
}
#endif
