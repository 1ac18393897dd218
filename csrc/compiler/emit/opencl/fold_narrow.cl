// A core folds a segment of args.span rows that are narrower than a vector, but follow each other
// with no gap. So it reads them as one long row, in which the results come round again every
// PS_LANES rows. That takes them out of order.

PS_INLINE void ps_fold_rounds(PS_PARAMS, ps_index *at, int width, int length, ps_acc *each) {
    ps_pack sums[PS_MOST_RESULTS];
    for (int round = 0; round < length; round += width * PS_LANES)
        for (int i = 0; i < width && round + i * PS_LANES < length; i++) {
            at[PS_LANE_AXIS] = round + i * PS_LANES;
            const int left = length - (int)at[PS_LANE_AXIS];
            const ps_pack next = __builtin_expect(left >= PS_LANES, 1)
                                     ? ps_lanes(PS_PASS, at, PS_LANES)
                                     : ps_lanes(PS_PASS, at, left);
            sums[i] = round ? ps_combine_packs(PS_PASS, sums[i], next, PS_LANES) : next;
        }
    for (int i = 0; i < width && i * PS_LANES < length; i++)
        ps_unpack(sums[i], each + i * PS_LANES);
}

PS_ENTRY(ps_fold_elements) {
    PS_BEGIN;
    PS_FOR_EACH_TASK(task) {
        const ps_index segment = ps_segment_of(args, task);
        const int width = count[PS_LANE_AXIS],
                  rows = min(args.span, args.length - segment * args.span);
        ps_index at[PS_RANK];
        ps_locate(task - segment * args.kept, count, 0, PS_LANE_AXIS, at);
        at[PS_RANK - 1] = segment * args.span;
        ps_acc each[PS_MOST_RESULTS * PS_LANES];
        ps_fold_rounds(PS_PASS, at, width, rows * width, each);
        for (int held = min(rows, PS_LANES); held > 1; held -= held / 2)
            for (int i = 0; i < held / 2 * width; i++)
                each[i] = ps_combine(PS_PASS, each[i], each[i + (held - held / 2) * width]);
        for (int i = 0; i < width; i++) {
            at[PS_LANE_AXIS] = i;
            ps_deliver(PS_PASS, count, at, segment, rows ? each[i] : ps_seed(PS_PASS));
        }
    }
}
