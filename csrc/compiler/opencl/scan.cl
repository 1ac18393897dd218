// A scan totals each segment of args.span elements, scans the totals, and then goes through each
// segment again from what came before it. The totals are scanned in runs of PS_RADIX, whose own
// totals make the next level; the levels follow each other in `partials`.

typedef struct {
    ps_index result, segment, first, length;
} ps_piece;

PS_INLINE ps_piece ps_find_piece(const ps_args args, ps_index task) {
    const ps_index segment = task / args.kept, first = segment * args.span;
    const ps_piece piece = {task - segment * args.kept, segment, first,
                            min(args.span, args.length - first)};
    return piece;
}

PS_INLINE void ps_locate_piece(ps_piece piece, const ps_index *count, ps_index *at) {
    ps_locate(piece.result, count, 0, PS_KEPT_RANK, at);
    ps_locate(piece.first, count, PS_KEPT_RANK, PS_RANK, at);
}

PS_ENTRY(ps_scan_totals) {
    PS_BEGIN;
    PS_FOR_EACH_TASK(task) {
        const ps_piece piece = ps_find_piece(args, task);
        ps_index at[PS_RANK];
        ps_locate_piece(piece, count, at);
        ps_acc acc;
        for (ps_index i = 0; i < piece.length; i++, ps_advance(count, PS_KEPT_RANK, at)) {
            const ps_acc next = ps_single(PS_PASS, at);
            acc = i ? ps_combine(PS_PASS, acc, next) : next;
        }
        partials[piece.result * args.segments + piece.segment] = acc;
    }
}

PS_ENTRY(ps_scan_partials) {
    PS_BEGIN;
    PS_FOR_EACH_TASK(task) {
        const ps_piece piece = ps_find_piece(args, task);
        __global ps_acc *mine = partials + args.from + piece.result * args.length + piece.first;
        ps_acc acc = mine[0];
        for (ps_index i = 1; i < piece.length; i++)
            mine[i] = acc = ps_combine(PS_PASS, acc, mine[i]);
        if (args.segments > 1)
            partials[args.to + piece.result * args.segments + piece.segment] = acc;
    }
}

PS_ENTRY(ps_scan_elements) {
    PS_BEGIN;
    PS_FOR_EACH_TASK(task) {
        const ps_piece piece = ps_find_piece(args, task);
        ps_acc acc = ps_seed(PS_PASS);
        bool has_earlier = false;
        // What precedes a segment is, on each level, what precedes it within its own run.
        for (ps_index place = piece.segment, length = args.segments, level = 0; place > 0;
             place /= PS_RADIX, level += args.kept * length,
                      length = (length + PS_RADIX - 1) / PS_RADIX) {
            if (place % PS_RADIX == 0)
                continue;
            const ps_acc earlier = partials[level + piece.result * length + place - 1];
            acc = has_earlier ? ps_combine(PS_PASS, earlier, acc) : earlier;
            has_earlier = true;
        }
        if (has_earlier)
            acc = ps_seeded(PS_PASS, acc);
        has_earlier |= args.has_initial != 0;

        ps_index at[PS_RANK];
        ps_locate_piece(piece, count, at);
        for (ps_index i = 0; i < piece.length; i++, ps_advance(count, PS_KEPT_RANK, at)) {
            const ps_acc next = ps_single(PS_PASS, at);
            acc = i || has_earlier ? ps_combine(PS_PASS, acc, next) : next;
            ps_finish(PS_PASS, at, acc);
        }
    }
}
