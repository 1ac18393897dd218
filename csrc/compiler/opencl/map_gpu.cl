// Each work-item takes a tile of PS_ROWS by PS_LANES positions. A work-group is 2^args.shift tiles
// wide, args.columns groups span a row, and there are args.tasks rows of tiles.
PS_INLINE void ps_map_tile(PS_PARAMS, const ps_index *count, uint group) {
    const int member = get_local_id(0);
    ps_index at[PS_RANK];
#if PS_RANK == 1
    const ps_index column = group, across = member;
#else
    const uint band = group / (uint)args.columns;
    const ps_index column = group - band * (uint)args.columns;
    const ps_index across = member & ((1 << args.shift) - 1);
    const ps_index row = (ps_index)band * ((int)get_local_size(0) >> args.shift) + (member >> args.shift);
    if (row >= args.tasks)
        return;
    ps_locate(row, count, 0, PS_LANE_AXIS, at);
#endif
    const ps_index pitch = PS_PITCHED ? args.pitch : 1;
    const ps_index left = (column << args.shift) * PS_LANES + across * (PS_PITCHED ? 1 : PS_LANES);
    const int above = PS_RANK > 1 ? PS_RANK - 2 : 0;
    at[PS_LANE_AXIS] = left;
#if PS_LANES * PS_ROWS > 1
    if (left + (PS_LANES - 1) * pitch < count[PS_LANE_AXIS] &&
        (PS_ROWS == 1 || at[above] + PS_ROWS <= count[above])) {
        ps_lanes(PS_PASS, at, PS_LANES);
        return;
    }
#endif
    // A tile that the domain's edge cuts.
    const ps_index top = at[above];
#pragma unroll 1
    for (int i = 0; i < PS_LANES * PS_ROWS; i++) {
        at[above] = top + i / PS_LANES;
        at[PS_LANE_AXIS] = left + i % PS_LANES * pitch;
        if (at[above] < count[above] && at[PS_LANE_AXIS] < count[PS_LANE_AXIS])
            ps_single(PS_PASS, at);
    }
}

// With bins, the work of args.batch groups is shared among fewer, so that there are few to flush.
PS_ENTRY(ps_map) {
    PS_BEGIN;
#if PS_BINS
    PS_VISIT_BINS(ps_clear_bin);
    for (uint group = get_group_id(0); group < args.batch; group += get_num_groups(0))
        ps_map_tile(PS_PASS, count, group);
    PS_VISIT_BINS(ps_flush_bin);
#else
    ps_map_tile(PS_PASS, count, get_group_id(0));
#endif
}
