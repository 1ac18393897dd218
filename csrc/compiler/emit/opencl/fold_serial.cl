// One work-item folds a segment of args.span steps, for one of args.kept results.

#define PS_MERGES_LANES (PS_SIMD && PS_KEEPS_ORDER)

// A core draws more from memory by reading four places at once. Lanes that fold together are
// already out of order, so this is free to do.
#define PS_SPREADS (PS_SIMD && PS_SHORT_BODY && !PS_KEEPS_ORDER && PS_KEPT_RANK == PS_LANE_AXIS)
#define PS_SPREAD_FROM_STEPS 1024

#if PS_MERGES_LANES
typedef ps_acc ps_sum;
#define PS_JOIN_SUMS(left, right) ps_combine(PS_PASS, left, right)

// With no identity to pad it, a row's last, partial step goes lane by lane.
PS_INLINE ps_sum ps_fold_run(PS_PARAMS, const ps_index *count, ps_index *at, int length,
                             ps_index spread) {
    ps_acc acc = {0};
    for (int done = 0; done < length; ps_advance(count, PS_KEPT_RANK, at)) {
        const int whole =
            min((ps_index)(length - done), (count[PS_LANE_AXIS] - at[PS_LANE_AXIS]) / PS_LANES);
        const int active = ps_active_lanes(count, at);
        ps_pack pack = ps_lanes(PS_PASS, at, active);
        ps_acc next;
        if (whole) {
            for (int i = 1; i < whole; i++) {
                at[PS_LANE_AXIS] += PS_LANES;
                pack = ps_merge_packs(PS_PASS, pack, ps_lanes(PS_PASS, at, PS_LANES));
            }
            next = ps_fold_lanes(PS_PASS, pack);
        } else {
            ps_acc each[PS_LANES];
            ps_unpack(pack, each);
            next = each[0];
            for (int i = 1; i < active; i++)
                next = ps_combine(PS_PASS, next, each[i]);
        }
        acc = done ? ps_combine(PS_PASS, acc, next) : next;
        done += max(whole, 1);
    }
    return acc;
}
#else
typedef ps_pack ps_sum;
#define PS_JOIN_SUMS(left, right) ps_combine_packs(PS_PASS, left, right, PS_LANES)

// Unless `spread` is 0, the step also takes three more, each that far beyond the last.
PS_INLINE ps_pack ps_take_step(PS_PARAMS, ps_index *at, int active, ps_index spread) {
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
        pack =
            ps_combine_packs(PS_PASS, ps_combine_packs(PS_PASS, pack, others[0], PS_LANES),
                             ps_combine_packs(PS_PASS, others[1], others[2], PS_LANES), PS_LANES);
    }
#endif
    return pack;
}

PS_INLINE ps_pack ps_fold_run(PS_PARAMS, const ps_index *count, ps_index *at, int length,
                              ps_index spread) {
    ps_pack pack = {0};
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
        pack = ps_continue(PS_PASS, i, pack, next);
        ps_advance(count, PS_KEPT_RANK, at);
    }
    return pack;
}
#endif

// Short runs are added up in turn. Their sums are paired like the digits of a binary counter, which
// keeps both the order and the accuracy of a pairwise sum.
PS_INLINE ps_sum ps_fold_steps(PS_PARAMS, const ps_index *count, ps_index *at, int steps,
                               ps_index spread) {
    ps_sum waiting[PS_DEPTH], sum = {0};
    for (int run = 0, depth = 0; steps > 0; run++) {
        const int length = min(steps, PS_RUN);
        sum = ps_fold_run(PS_PASS, count, at, length, spread);
        steps -= length;
        for (int digits = steps ? run : -1; depth > 0 && (digits & 1); digits >>= 1)
            sum = PS_JOIN_SUMS(waiting[--depth], sum);
        if (steps)
            waiting[depth++] = sum;
    }
    return sum;
}

PS_INLINE ps_sum ps_fold_segment(PS_PARAMS, const ps_index *count, ps_index *at, int steps) {
#if PS_SPREADS
    // The last step may be partial, so it is left to the second round. So are a few more, which
    // staggers the four places within their pages.
    int quarter = steps < PS_SPREAD_FROM_STEPS ? 0 : (steps / 4 - 49) / 64 * 64 + 48;
    ps_pack pack = {0};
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
        const ps_index segment = ps_segment_of(args, task), first = segment * args.span;
        ps_index at[PS_RANK];
        ps_locate(task - segment * args.kept, count, 0, PS_KEPT_RANK, at);
        ps_locate(first, count, PS_KEPT_RANK, PS_RANK, at);
        const ps_sum sum = ps_fold_segment(PS_PASS, count, at, min(args.span, args.length - first));
#if PS_MERGES_LANES
        ps_deliver(PS_PASS, count, at, segment, sum);
#elif PS_SIMD
        ps_deliver(PS_PASS, count, at, segment, ps_fold_lanes(PS_PASS, sum));
#else
        ps_deliver(PS_PASS, count, at, segment, sum.lane[0]);
#endif
    }
}
