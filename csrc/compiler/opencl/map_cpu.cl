// Each work-item walks args.batch of the args.tasks steps, a row at a time.
PS_ENTRY(ps_map) {
    PS_BEGIN;
    const ps_index first = ps_work_item() * args.batch, width = count[PS_LANE_AXIS];
    ps_index at[PS_RANK];
    ps_locate(first, count, 0, PS_RANK, at);
    PS_VISIT_BINS(ps_clear_bin);
    for (ps_index left = min(args.batch, args.tasks - first); left > 0;) {
        const ps_index end = min(width, at[PS_LANE_AXIS] + left * PS_LANES);
        left -= (end - at[PS_LANE_AXIS] + PS_LANES - 1) / PS_LANES;
#if PS_PAIRS
        for (; at[PS_LANE_AXIS] + 2 * PS_LANES <= end; at[PS_LANE_AXIS] += 2 * PS_LANES)
            ps_pair(PS_PASS, at, PS_LANES);
#elif PS_SIMD && PS_SHORT_BODY
        for (; at[PS_LANE_AXIS] + PS_LANES <= end; at[PS_LANE_AXIS] += PS_LANES)
            ps_lanes(PS_PASS, at, PS_LANES);
#endif
        for (; at[PS_LANE_AXIS] < end; at[PS_LANE_AXIS] += PS_LANES)
#if PS_SIMD
            ps_lanes(PS_PASS, at, ps_active_lanes(count, at));
#else
            ps_single(PS_PASS, at);
#endif
        ps_advance(count, 0, at);
    }
    PS_VISIT_BINS(ps_flush_bin);
#if PS_SIMD
    PS_FENCE_BYPASSING_STORES;
#endif
}
