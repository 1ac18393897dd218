// One work-item folds args.span partial results, pair by pair and in place.
PS_ENTRY(ps_fold_partials) {
    PS_BEGIN;
    PS_FOR_EACH_TASK(task) {
        const ps_index segment = ps_segment_of(args, task), result = task - segment * args.kept;
        const ps_index first = segment * args.span;
        __global ps_acc *mine = partials + args.from + result * args.length + first;
        const int length = min(args.span, args.length - first);
        for (int gap = 1; gap < length; gap *= 2)
            for (int i = 0; i + gap < length; i += 2 * gap)
                mine[i] = ps_combine(PS_PASS, mine[i], mine[i + gap]);
        ps_index at[PS_RANK];
        ps_locate_position(result, count, 0, PS_KEPT_RANK, at);
        ps_deliver(PS_PASS, count, at, segment, mine[0]);
    }
}
