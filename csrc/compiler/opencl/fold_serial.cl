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

// A core draws more from memory by reading four places at once. Lanes that fold together are
// already out of order, so this is free to do.
#define PS_SPREADS (PS_SIMD && PS_SHORT_BODY && PS_KEPT_RANK == PS_LANE_AXIS)
#define PS_SPREAD_FROM_STEPS 1024

// Unless `spread` is 0, the step also takes three more, each that far beyond the last.
PS_INLINE ps_pack ps_take_step(PS_PARAMS, ps_index *at, int active, ps_index spread) {
#if PS_LANES == 1
    const ps_pack pack = {{ps_single(PS_PASS, at)}};
    return pack;
#else
    ps_pack pack = ps_lanes(PS_PASS, at, active);
#if PS_SPREADS
    if (spread) {
        ps_pack others[3];
#pragma unroll
        for (int i = 0; i < 3; i++) {
            at[PS_LANE_AXIS] += spread;
            others[i] = ps_lanes(PS_PASS, at, PS_LANES);
        }
        at[PS_LANE_AXIS] -= 3 * spread;
        pack = ps_combine_packs(PS_PASS, ps_combine_packs(PS_PASS, pack, others[0], PS_LANES),
                                ps_combine_packs(PS_PASS, others[1], others[2], PS_LANES), PS_LANES);
    }
#endif
    return pack;
#endif
}

PS_INLINE ps_pack ps_fold_run(PS_PARAMS, const ps_index *count, ps_index *at, int length,
                              ps_index spread) {
    ps_pack pack;
#if PS_SHORT_BODY
    // Most runs lie within one row and fill their lanes, so their steps need no tests.
    const int last = PS_RANK - 1;
    if (length == PS_RUN && at[last] + PS_RUN * ps_step_size(last) <= count[last] &&
        ps_active_lanes(count, at) == PS_LANES) {
        pack = ps_take_step(PS_PASS, at, PS_LANES, spread);
        for (int i = 1; i < PS_RUN; i++) {
            at[last] += ps_step_size(last);
            const ps_pack next = ps_take_step(PS_PASS, at, PS_LANES, spread);
            pack = ps_combine_packs(PS_PASS, pack, next, PS_LANES);
        }
        ps_advance(count, PS_KEPT_RANK, at);
        return pack;
    }
#endif
    for (int i = 0; i < length; i++) {
        const ps_pack next = ps_take_step(PS_PASS, at, ps_active_lanes(count, at), spread);
        pack = i ? ps_combine_packs(PS_PASS, pack, next, PS_LANES) : next;
        ps_advance(count, PS_KEPT_RANK, at);
    }
    return pack;
}

// Short runs are added up in turn. Their sums are paired like the digits of a binary counter, which
// keeps both the order and the accuracy of a pairwise sum.
PS_INLINE ps_pack ps_fold_steps(PS_PARAMS, const ps_index *count, ps_index *at, int steps,
                                ps_index spread) {
    ps_pack waiting[PS_DEPTH], pack;
    for (int run = 0, depth = 0; steps > 0; run++) {
        const int length = min(steps, PS_RUN);
        pack = ps_fold_run(PS_PASS, count, at, length, spread);
        steps -= length;
        for (int digits = steps ? run : -1; depth > 0 && (digits & 1); digits >>= 1)
            pack = ps_combine_packs(PS_PASS, waiting[--depth], pack, PS_LANES);
        if (steps)
            waiting[depth++] = pack;
    }
    return pack;
}

PS_INLINE ps_pack ps_fold_segment(PS_PARAMS, const ps_index *count, ps_index *at, int steps) {
#if PS_SPREADS
    // The last step may be partial, so it is left to the second round.
    int quarter = steps < PS_SPREAD_FROM_STEPS ? 0 : (steps - 1) / 4;
    ps_pack pack;
#pragma unroll 1
    for (bool is_first = true; steps > 0; is_first = false, quarter = 0) {
        const ps_pack next =
            ps_fold_steps(PS_PASS, count, at, quarter ? quarter : steps, quarter * PS_LANES);
        pack = is_first ? next : ps_combine_packs(PS_PASS, pack, next, PS_LANES);
        at[PS_LANE_AXIS] += 3 * quarter * PS_LANES;
        steps -= quarter ? 4 * quarter : steps;
    }
    return pack;
#else
    return ps_fold_steps(PS_PASS, count, at, steps, 0);
#endif
}

PS_ENTRY(ps_fold_elements) {
    PS_BEGIN;
    PS_FOR_EACH_TASK(task) {
        const ps_index segment = task / args.kept, first = segment * args.span;
        ps_index at[PS_RANK];
        ps_locate(task - segment * args.kept, count, 0, PS_KEPT_RANK, at);
        ps_locate(first, count, PS_KEPT_RANK, PS_RANK, at);
        ps_acc each[PS_LANES];
        ps_unpack(ps_fold_segment(PS_PASS, count, at, min(args.span, args.length - first)), each);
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
