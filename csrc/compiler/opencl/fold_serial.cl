// One work-item folds a segment of args.span steps, for one of args.kept steps over the results.

#if !PS_SIMD
PS_INLINE ps_pack ps_combine_packs(PS_PARAMS, ps_pack left, ps_pack right, int active) {
#pragma unroll
    for (int i = 0; i < PS_LANES; i++)
        left.lane[i] = ps_combine(PS_PASS, left.lane[i], right.lane[i]);
    return left;
}

PS_INLINE void ps_unpack(const ps_pack pack, ps_acc *each) {
#pragma unroll
    for (int i = 0; i < PS_LANES; i++)
        each[i] = pack.lane[i];
}
#endif

#define PS_LANES_FOLD_TOGETHER (PS_LANE_AXIS >= PS_KEPT_RANK)

PS_INLINE ps_pack ps_take_step(PS_PARAMS, const ps_index *at, int active) {
#if PS_LANES == 1
    const ps_pack pack = {{ps_single(PS_PASS, at)}};
    return pack;
#else
    return ps_lanes(PS_PASS, at, active);
#endif
}

PS_INLINE ps_pack ps_fold_run(PS_PARAMS, const ps_index *count, ps_index *at, int length) {
    ps_pack pack;
#if PS_SHORT_BODY
    // Most runs lie within one row and fill their lanes, so their steps need no tests.
    const int last = PS_RANK - 1;
    if (length == PS_RUN && at[last] + PS_RUN * ps_step_size(last) <= count[last] &&
        ps_active_lanes(count, at) == PS_LANES) {
        pack = ps_take_step(PS_PASS, at, PS_LANES);
        for (int i = 1; i < PS_RUN; i++) {
            at[last] += ps_step_size(last);
            pack = ps_combine_packs(PS_PASS, pack, ps_take_step(PS_PASS, at, PS_LANES), PS_LANES);
        }
        ps_advance(count, PS_KEPT_RANK, at);
        return pack;
    }
#endif
    for (int i = 0; i < length; i++) {
        const ps_pack next = ps_take_step(PS_PASS, at, ps_active_lanes(count, at));
        pack = i ? ps_combine_packs(PS_PASS, pack, next, PS_LANES) : next;
        ps_advance(count, PS_KEPT_RANK, at);
    }
    return pack;
}

// Short runs are added up in turn. Their sums are paired like the digits of a binary counter, which
// keeps both the order and the accuracy of a pairwise sum.
PS_INLINE ps_pack ps_fold_steps(PS_PARAMS, const ps_index *count, ps_index *at, int steps) {
    ps_pack waiting[PS_DEPTH], pack;
    for (int run = 0, depth = 0; steps > 0; run++) {
        const int length = min(steps, PS_RUN);
        pack = ps_fold_run(PS_PASS, count, at, length);
        steps -= length;
        for (int digits = steps ? run : -1; depth > 0 && (digits & 1); digits >>= 1)
            pack = ps_combine_packs(PS_PASS, waiting[--depth], pack, PS_LANES);
        if (steps)
            waiting[depth++] = pack;
    }
    return pack;
}

PS_ENTRY(ps_fold_elements) {
    PS_BEGIN;
    PS_FOR_EACH_TASK(task) {
        const ps_index segment = task / args.kept, first = segment * args.span;
        ps_index at[PS_RANK];
        ps_locate(task - segment * args.kept, count, 0, PS_KEPT_RANK, at);
        ps_locate(first, count, PS_KEPT_RANK, PS_RANK, at);
        ps_acc each[PS_LANES];
        ps_unpack(ps_fold_steps(PS_PASS, count, at, min(args.span, args.length - first)), each);
#if PS_LANES_FOLD_TOGETHER
        PS_FOLD_PAIRS(each, PS_LANES);
        ps_deliver(PS_PASS, count, at, segment, each[0]);
#else
        const int active = ps_active_lanes(count, at);
        for (int i = 0; i < active; i++, at[PS_LANE_AXIS]++)
            ps_deliver(PS_PASS, count, at, segment, each[i]);
#endif
    }
}

PS_ENTRY(ps_fold_partials) {
    PS_BEGIN;
    PS_FOR_EACH_TASK(task) {
        const ps_index segment = task / args.kept, result = task - segment * args.kept;
        const ps_index first = segment * args.span;
        __global ps_acc *mine = partials + args.from + result * args.length + first;
        const int length = min(args.span, args.length - first);
        PS_FOLD_PAIRS(mine, length);
        ps_index at[PS_RANK];
        ps_locate_position(result, count, 0, PS_KEPT_RANK, at);
        ps_deliver(PS_PASS, count, at, segment, mine[0]);
    }
}
