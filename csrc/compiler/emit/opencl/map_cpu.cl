#define PS_ROW_AXIS (PS_RANK > 1 ? PS_RANK - 2 : 0)

// One vector in each of PS_ROWS rows, wherever they are.
PS_INLINE void ps_step(PS_PARAMS, const ps_index *count, ps_index *at) {
    const ps_index top = at[PS_ROW_AXIS];
    const ps_index rows = PS_ROWS > 1 ? min(count[PS_ROW_AXIS] - top, (ps_index)PS_ROWS) : 1;
#pragma unroll 1
    for (int row = 0; row < rows; row++, at[PS_ROW_AXIS]++)
#if PS_SIMD
        ps_lanes(PS_PASS, at, ps_active_lanes(count, at));
#else
        ps_single(PS_PASS, at);
#endif
    at[PS_ROW_AXIS] = top;
}

// Blocks take the inside of a row, where nothing is cut short or clamped, and steps take the rest.
PS_INLINE void ps_map_rows(PS_PARAMS, const ps_index *count, ps_index *at, ps_index end) {
    for (; at[PS_LANE_AXIS] < end; at[PS_LANE_AXIS] += PS_LANES) {
#if PS_BLOCK_WIDTH
        if (PS_ROWS == 1 || at[PS_ROW_AXIS] + PS_ROWS <= count[PS_ROW_AXIS])
            for (; at[PS_LANE_AXIS] + PS_BLOCK_WIDTH <= end && ps_fits(PS_PASS, at, PS_LANES);
                 at[PS_LANE_AXIS] += PS_BLOCK_WIDTH)
                ps_block(PS_PASS, at, PS_LANES);
        if (at[PS_LANE_AXIS] == end)
            return;
#endif
        ps_step(PS_PASS, count, at);
    }
}

// Each work-item walks args.batch of the args.tasks steps.
PS_ENTRY(ps_map) {
    PS_BEGIN;
    const ps_index first = ps_work_item() * args.batch, width = count[PS_LANE_AXIS];
    ps_index at[PS_RANK];
    ps_locate(first, count, 0, PS_RANK, at);
    PS_VISIT_BINS(ps_clear_bin);
    for (ps_index left = min(args.batch, args.tasks - first); left > 0;) {
        const ps_index end = min(width, at[PS_LANE_AXIS] + left * PS_LANES);
        left -= (end - at[PS_LANE_AXIS] + PS_LANES - 1) / PS_LANES;
        ps_map_rows(PS_PASS, count, at, end);
        ps_advance(count, 0, at);
    }
    PS_VISIT_BINS(ps_flush_bin);
#if PS_SIMD
    PS_FENCE_BYPASSING_STORES;
#endif
}
