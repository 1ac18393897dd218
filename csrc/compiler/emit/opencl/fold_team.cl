// A team of 2^args.shift work-items folds each segment. Its members take args.span steps each, a
// warp at a time, so that their loads coalesce. There are args.tasks segments in all.

#if !PS_PTX
PS_INLINE ps_acc ps_shuffle_down(ps_acc acc, int distance, __local ps_acc *exchange) {
    exchange[get_local_id(0)] = acc;
    barrier(CLK_LOCAL_MEM_FENCE);
    acc = exchange[(get_local_id(0) + distance) & (get_local_size(0) - 1)];
    barrier(CLK_LOCAL_MEM_FENCE);
    return acc;
}
#endif

// Gives each member the fold of its own value and those after it, `holders` in all. Every
// work-item of the group must call this.
PS_INLINE ps_acc ps_fold_warp(PS_PARAMS, ps_acc acc, ps_index holders, __local ps_acc *exchange) {
    const int width = PS_PTX ? min(1 << args.shift, PS_WARP) : PS_WARP;
#pragma unroll 1
    for (int distance = 1; distance < width; distance *= 2) {
        const ps_acc other = ps_shuffle_down(acc, distance, exchange);
        if (distance < holders)
            acc = ps_combine(PS_PASS, acc, other);
    }
    return acc;
}

#define PS_FOLD_UNROLLED(array, capacity, length)                                                  \
    _Pragma("unroll") for (int level = 0; (1 << level) < (capacity); level++)                      \
        _Pragma("unroll") for (int i = 0; i < (capacity); i++)                                     \
            if (i % (2 << level) == 0 && i + (1 << level) < (length))                              \
                (array)[i] = ps_combine(PS_PASS, (array)[i], (array)[i + (1 << level)])

PS_INLINE ps_acc ps_fold_step(PS_PARAMS, const ps_index *count, ps_index *at, ps_index step) {
    ps_locate(step, count, PS_KEPT_RANK, PS_RANK, at);
    const int active = ps_active_lanes(count, at);
#if PS_LANES > 1
    if (active == PS_LANES) {
        ps_pack pack = ps_lanes(PS_PASS, at, PS_LANES);
        PS_FOLD_UNROLLED(pack.lane, PS_LANES, PS_LANES);
        return pack.lane[0];
    }
#endif
    ps_acc acc = {0};
#pragma unroll 1
    for (int i = 0; i < active; i++, at[PS_LANE_AXIS]++) {
        const ps_acc next = ps_single(PS_PASS, at);
        acc = i ? ps_combine(PS_PASS, acc, next) : next;
    }
    return acc;
}

PS_INLINE ps_acc ps_fold_partial_step(PS_PARAMS, ps_index result, ps_index step) {
    const ps_index first = step * PS_PARTIAL_LANES;
    const int length = min((ps_index)PS_PARTIAL_LANES, args.length - first);
    ps_acc each[PS_PARTIAL_LANES];
#pragma unroll
    for (int i = 0; i < PS_PARTIAL_LANES; i++)
        each[i] = partials[args.from + result * args.length + first + min(i, length - 1)];
    PS_FOLD_UNROLLED(each, PS_PARTIAL_LANES, length);
    return each[0];
}

// A driver's time goes on unrolled code, so only the loads are.
PS_ENTRY(ps_fold) {
    PS_BEGIN;
    __local ps_acc exchange[PS_GROUP_SIZE];
    const bool takes_partials = args.to > args.from;
    const int team = 1 << args.shift, width = min(team, PS_WARP);
    const int member = get_local_id(0) & (team - 1), lane = member & (width - 1);
    const ps_index task = ps_work_item() >> args.shift;
    const ps_index result = PS_KEPT_RANK ? task / args.segments : 0;
    const ps_index segment = task - result * args.segments;
    const ps_index steps = takes_partials ? (args.length + PS_PARTIAL_LANES - 1) / PS_PARTIAL_LANES
                                          : args.length;
    // A member has something to fold exactly where its step is before `end`.
    const ps_index end = task < args.tasks ? steps : 0;
    const ps_index first = (segment * team + member - lane) * args.span + lane;
    ps_index at[PS_RANK];
    ps_locate_position(result, count, 0, PS_KEPT_RANK, at);

    ps_acc acc = ps_seed(PS_PASS);
#pragma unroll 1
    for (int i = 0; i < args.span; i++) {
        const ps_index step = first + i * width;
        ps_acc next = acc;
        if (step < end)
            next = takes_partials ? ps_fold_partial_step(PS_PASS, result, step)
                                  : ps_fold_step(PS_PASS, count, at, step);
#if PS_KEEPS_ORDER
        next = ps_fold_warp(PS_PASS, next, min(end - step, (ps_index)(width - lane)), exchange);
#endif
        if (step < end)
            acc = i ? ps_combine(PS_PASS, acc, next) : next;
    }
#if !PS_KEEPS_ORDER
    acc = ps_fold_warp(PS_PASS, acc, min(end - first, (ps_index)(width - lane)), exchange);
#endif

    if (lane == 0 && member > 0)
        exchange[get_local_id(0)] = acc;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (member == 0 && task < args.tasks) {
#pragma unroll 1
        for (int other = width; other < team && first + other * args.span < end; other += width)
            acc = ps_combine(PS_PASS, acc, exchange[get_local_id(0) + other]);
        ps_deliver(PS_PASS, count, at, segment, acc);
    }
}
