// A core folds a segment of args.span rows for a block of results, which lie in its lanes.

#define PS_ROWS_AT_ONCE (PS_SHORT_BODY ? 4 : 1)
#define PS_WIDE_BLOCK 1024 // Hopping among shorter rows defeats a core's reading ahead.
#define PS_RUN_ROWS 32

// A block's last vector is a whole one too if it may go back over the one before it.
PS_INLINE int ps_place_vector(ps_block block, int column, ps_index *at) {
    const ps_index back = PS_MAY_REPEAT ? max(column + PS_LANES - block.width, 0) : 0;
    at[PS_LANE_AXIS] = block.left + column - back;
    return PS_MAY_REPEAT ? PS_LANES : min(block.width - column, PS_LANES);
}

// Folds the next `rows` rows, which only the last axis tells apart, into `packs`.
PS_INLINE void ps_fold_rows(PS_PARAMS, ps_block block, const ps_index *first, int rows,
                            bool has_earlier, ps_pack *packs) {
    ps_index at[PS_RANK];
#pragma unroll
    for (int axis = 0; axis < PS_RANK; axis++)
        at[axis] = first[axis];
    for (int column = 0; column < block.width; column += PS_LANES, packs++) {
        const int active = ps_place_vector(block, column, at);
        ps_pack sum = {0};
#pragma unroll
        for (int i = 0; i < rows; i++) {
            at[PS_RANK - 1] = first[PS_RANK - 1] + i;
            sum = ps_continue(PS_PASS, i, sum, ps_lanes(PS_PASS, at, active));
        }
        *packs = has_earlier ? ps_combine_packs(PS_PASS, *packs, sum, PS_LANES) : sum;
    }
}

PS_INLINE void ps_fold_run(PS_PARAMS, const ps_index *count, ps_block block, ps_index *at, int rows,
                           ps_pack *packs) {
    for (int done = 0; done < rows; done++, ps_advance(count, PS_KEPT_RANK, at)) {
        if (PS_ROWS_AT_ONCE > 1 && block.width >= PS_WIDE_BLOCK && done + PS_ROWS_AT_ONCE <= rows &&
            at[PS_RANK - 1] + PS_ROWS_AT_ONCE <= count[PS_RANK - 1]) {
            ps_fold_rows(PS_PASS, block, at, PS_ROWS_AT_ONCE, done, packs);
            at[PS_RANK - 1] += PS_ROWS_AT_ONCE - 1;
            done += PS_ROWS_AT_ONCE - 1;
        } else {
            ps_fold_rows(PS_PASS, block, at, 1, done, packs);
        }
    }
}

PS_INLINE void ps_deliver_block(PS_PARAMS, const ps_index *count, ps_block block, ps_index *at,
                                ps_index segment, const ps_pack *packs) {
    const ps_acc seed = ps_seed(PS_PASS);
    for (int column = 0; column < block.width; column += PS_LANES, packs++) {
        const int active = ps_place_vector(block, column, at);
        if (args.segments == 1) {
            const ps_pack seeds = ps_repack(&seed, 0);
            ps_finish_lanes(PS_PASS, at,
                            args.length ? ps_continue(PS_PASS, args.has_initial, seeds, *packs)
                                        : seeds,
                            active);
            continue;
        }
        ps_acc each[PS_LANES];
        ps_unpack(*packs, each);
        // The vector before has delivered the lanes that this one repeats.
        for (int i = block.left + column - at[PS_LANE_AXIS]; i < active; i++)
            partials[(block.first_result + at[PS_LANE_AXIS] - block.left + i) * args.segments +
                     segment] = each[i];
    }
}

// Adds up runs, and then their sums, which is as accurate as a tree for so few.
PS_ENTRY(ps_fold_elements) {
    PS_BEGIN;
    PS_FOR_EACH_TASK(task) {
        const ps_index segment = ps_segment_of(args, task);
        const int rows = min(args.span, args.length - segment * args.span);
        ps_index at[PS_RANK];
        const ps_block block =
            ps_locate_block(args, count, task - segment * args.kept, segment, at);
        ps_pack totals[PS_BLOCK], sums[PS_BLOCK];
        for (int done = 0; done < rows; done += PS_RUN_ROWS) {
            ps_fold_run(PS_PASS, count, block, at, min(rows - done, PS_RUN_ROWS),
                        done ? sums : totals);
            for (int i = 0; done && i * PS_LANES < block.width; i++)
                totals[i] = ps_combine_packs(PS_PASS, totals[i], sums[i], PS_LANES);
        }
        ps_deliver_block(PS_PASS, count, block, at, segment, totals);
    }
}
