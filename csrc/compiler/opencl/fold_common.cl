// A fold runs in passes. Each cuts every result's args.length inputs into args.segments segments,
// and leaves a partial result for each. The pass that has one segment finishes.

PS_INLINE ps_acc ps_seeded(PS_PARAMS, ps_acc acc) {
    return args.has_initial ? ps_combine(PS_PASS, ps_seed(PS_PASS), acc) : acc;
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

// `acc` is ignored if there was nothing to fold.
PS_INLINE void ps_deliver(PS_PARAMS, const ps_index *count, const ps_index *at, ps_index segment,
                          ps_acc acc) {
    if (args.segments == 1) {
        ps_finish(PS_PASS, at, args.length ? ps_seeded(PS_PASS, acc) : ps_seed(PS_PASS));
        return;
    }
    ps_index result = 0;
#pragma unroll
    for (int axis = 0; axis < PS_KEPT_RANK; axis++)
        result = result * count[axis] + at[axis];
    partials[args.to + result * args.segments + segment] = acc;
}

// Folds the first `length` of an array, pair by pair and in order, into its first element.
#define PS_FOLD_PAIRS(array, length)                                                               \
    for (int gap = 1; gap < (length); gap *= 2)                                                    \
        for (int i = 0; i + gap < (length); i += 2 * gap)                                          \
            (array)[i] = ps_combine(PS_PASS, (array)[i], (array)[i + gap])
