// Each work-item takes a tile of PS_ROWS by PS_LANES positions. A work-group is 2^args.shift tiles
// wide, args.columns groups span a row, and there are args.tasks rows of tiles.
// Returns false if this work-item has none.
PS_INLINE bool ps_locate_tile(PS_PARAMS, const ps_index *count, uint group, ps_index *at) {
    const int member = get_local_id(0);
#if PS_RANK == 1
    const ps_index column = group, across = member;
#else
    const uint band = group / (uint)args.columns;
    const ps_index column = group - band * (uint)args.columns;
    const ps_index across = member & ((1 << args.shift) - 1);
    const ps_index row = (ps_index)band * ((int)get_local_size(0) >> args.shift) + (member >> args.shift);
    if (row >= args.tasks)
        return false;
    ps_locate(row, count, 0, PS_LANE_AXIS, at);
#endif
    at[PS_LANE_AXIS] = (column << args.shift) * PS_LANES + across * (PS_PITCHED ? 1 : PS_LANES);
    return true;
}

// With no columns, each work-item takes one of the args.tasks positions instead.
PS_INLINE bool ps_locate_position(PS_PARAMS, const ps_index *count, ps_index *at) {
    ps_index rest = ps_work_item();
#pragma unroll
    for (int axis = PS_RANK - 1; axis >= 0; rest /= count[axis--])
        at[axis] = rest % count[axis];
    return !rest;
}

PS_INLINE void ps_map_tile(PS_PARAMS, const ps_index *count, uint group) {
    const bool is_tiled = !PS_LONG_TILES || args.columns;
    ps_index at[PS_RANK];
    if (!(is_tiled ? ps_locate_tile(PS_PASS, count, group, at) : ps_locate_position(PS_PASS, count, at)))
        return;
    const int above = PS_RANK > 1 ? PS_RANK - 2 : 0;
    const ps_index pitch = PS_PITCHED ? args.pitch : 1, left = at[PS_LANE_AXIS], top = at[above];
#if PS_LANES * PS_ROWS > 1
    if (is_tiled && left + (PS_REPEATS_LANES ? 0 : PS_LANES - 1) * pitch < count[PS_LANE_AXIS] &&
        (PS_ROWS == 1 || PS_REPEATS_ROWS || top + PS_ROWS <= count[above]) && ps_fits(PS_PASS, at, PS_LANES)) {
        ps_lanes(PS_PASS, at, PS_LANES);
        return;
    }
#endif
    // A tile that an edge cuts.
#pragma unroll 1
    for (int i = 0; i < (is_tiled ? PS_LANES * PS_ROWS : 1); i++) {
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
