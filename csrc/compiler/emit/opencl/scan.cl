// A scan totals each segment of args.span steps, scans the totals, and then goes through each
// segment again from what came before it. The totals are scanned in runs of PS_RADIX, whose own
// totals make the next level; the levels follow each other in `partials`.

// What segments 0 to `last` of one of args.lines results fold to.
PS_INLINE ps_acc ps_fold_totals(PS_PARAMS, ps_index result, ps_index last) {
    ps_index length = args.segments, level = 0;
    ps_acc acc = partials[result * length + last];
    for (ps_index place = last / PS_RADIX; place > 0; place /= PS_RADIX) {
        level += args.lines * length;
        length = (length + PS_RADIX - 1) / PS_RADIX;
        if (place % PS_RADIX)
            acc = ps_combine(PS_PASS, partials[level + result * length + place - 1], acc);
    }
    return acc;
}

// Only a segment after the first, or `initial=`, makes this part of the result.
PS_INLINE ps_acc ps_fold_earlier(PS_PARAMS, ps_index result, ps_index segment) {
    return segment ? ps_seeded(PS_PASS, ps_fold_totals(PS_PASS, result, segment - 1))
                   : ps_seed(PS_PASS);
}

#if PS_LANES > 1 && PS_ACROSS
PS_INLINE void ps_scan_segment(PS_PARAMS, const ps_index *count, ps_index number, ps_index segment,
                               ps_index steps, bool finishes) {
    ps_index at[PS_RANK];
    const ps_block block = ps_locate_block(args, count, number, segment, at);
    const int width = block.width;
    const bool has_earlier = finishes && (segment || args.has_initial);
    ps_pack packs[PS_BLOCK];
    ps_acc each[PS_LANES];
    for (int column = 0; has_earlier && column < width; column += PS_LANES) {
#pragma unroll 1
        for (int i = 0; i < PS_LANES; i++)
            each[i] =
                ps_fold_earlier(PS_PASS, block.first_result + min(column + i, width - 1), segment);
        packs[column / PS_LANES] = ps_repack(each, 1);
    }
    for (ps_index i = 0; i < steps; i++, ps_advance(count, PS_KEPT_RANK, at))
        for (int column = 0; column < width; column += PS_LANES) {
            at[PS_INNER_AXIS] = block.left + column;
            const int active = min(width - column, PS_LANES);
            ps_pack *pack = packs + column / PS_LANES;
            const ps_pack next = ps_lanes(PS_PASS, at, active);
            *pack = i || has_earlier ? ps_combine_packs(PS_PASS, *pack, next, PS_LANES) : next;
            if (finishes)
                ps_finish_lanes(PS_PASS, at, *pack, active);
        }
    for (int column = 0; !finishes && column < width; column++)
        partials[(block.first_result + column) * args.segments + segment] =
            ps_lane_of(packs[column / PS_LANES], column % PS_LANES);
}
#else
#if PS_LANES > 1
PS_INLINE ps_acc ps_scan_steps(PS_PARAMS, const ps_index *count, ps_index *at, ps_index steps,
                               ps_acc earlier, bool has_earlier, bool finishes) {
    ps_pack carry = ps_repack(&earlier, 0);
    for (ps_index i = 0; i < steps; i++, ps_advance(count, PS_KEPT_RANK, at)) {
        const int active = ps_active_lanes(count, at);
        const ps_pack own = ps_scan_lanes(PS_PASS, ps_lanes(PS_PASS, at, active));
        const ps_pack pack = ps_continue(PS_PASS, i || has_earlier, carry, own);
#if !PS_PUSHES
        if (finishes)
            ps_finish_lanes(PS_PASS, at, pack, active);
#endif
        carry = ps_spread_middles(pack, PS_LANES);
        if (active < PS_LANES) {
            earlier = ps_lane_of(pack, active - 1);
            carry = ps_repack(&earlier, 0);
        }
    }
    return ps_lane_of(carry, 0);
}
#else
PS_INLINE ps_acc ps_scan_steps(PS_PARAMS, const ps_index *count, ps_index *at, ps_index steps,
                               ps_acc acc, bool has_earlier, bool finishes) {
    for (ps_index i = 0; i < steps; i++, ps_advance(count, PS_KEPT_RANK, at)) {
        const ps_acc next = ps_single(PS_PASS, at);
        acc = i || has_earlier ? ps_combine(PS_PASS, acc, next) : next;
#if !PS_PUSHES
        if (finishes)
            ps_finish(PS_PASS, at, acc);
#endif
    }
    return acc;
}
#endif

#if PS_PUSHES
// Each instance says where the next starts, so nothing is counted again.
PS_INLINE void ps_push_steps(PS_PARAMS, const ps_index *count, ps_index *at, ps_index steps,
                             ps_acc start, ps_acc end) {
    for (const int last = PS_RANK - 1; steps > 0; ps_advance(count, 0, at)) {
        const ps_index stop = min(count[last], at[last] + steps * PS_LANES);
        steps -= (stop - at[last] + PS_LANES - 1) / PS_LANES;
        for (; at[last] < stop; at[last]++)
            start = ps_finish(PS_PASS, at, start, end);
    }
}
#endif

PS_INLINE void ps_scan_segment(PS_PARAMS, const ps_index *count, ps_index result, ps_index segment,
                               ps_index steps, bool finishes) {
    ps_index at[PS_RANK];
    ps_locate(result, count, 0, PS_KEPT_RANK, at);
    ps_locate(segment * args.span, count, PS_KEPT_RANK, PS_RANK, at);
    const ps_acc earlier = ps_fold_earlier(PS_PASS, result, finishes ? segment : 0);
    if (!finishes)
        partials[result * args.segments + segment] =
            ps_scan_steps(PS_PASS, count, at, steps, earlier, false, false);
    else
#if PS_PUSHES
        ps_push_steps(PS_PASS, count, at, steps, earlier, ps_fold_totals(PS_PASS, result, segment));
#else
        ps_scan_steps(PS_PASS, count, at, steps, earlier, segment || args.has_initial, true);
#endif
}
#endif

PS_INLINE void ps_scan_segments(PS_PARAMS, const ps_index *count, bool finishes) {
    PS_FOR_EACH_TASK(task) {
        const ps_index segment = ps_segment_of(args, task);
        ps_scan_segment(PS_PASS, count, task - segment * args.folds, segment,
                        min(args.span, args.length - segment * args.span), finishes);
    }
}

PS_ENTRY(ps_scan_totals) {
    PS_BEGIN;
    ps_scan_segments(PS_PASS, count, false);
}

PS_ENTRY(ps_scan_partials) {
    PS_BEGIN;
    PS_FOR_EACH_TASK(task) {
        const ps_index segment = ps_segment_of(args, task), result = task - segment * args.folds;
        const ps_index first = segment * args.span, length = min(args.span, args.length - first);
        __global ps_acc *mine = partials + args.read_from + result * args.length + first;
        ps_acc acc = mine[0];
        for (ps_index i = 1; i < length; i++)
            mine[i] = acc = ps_combine(PS_PASS, acc, mine[i]);
        if (args.segments > 1)
            partials[args.write_from + result * args.segments + segment] = acc;
    }
}

PS_ENTRY(ps_scan_elements) {
    PS_BEGIN;
    ps_scan_segments(PS_PASS, count, true);
#if PS_LANES > 1
    PS_FENCE(args.bypasses_cache);
#endif
}
