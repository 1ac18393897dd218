// Each task groups three neighbours both ways, in one of args.kept folds of args.length elements.
// `initial=` counts as the element before the first.
PS_ENTRY(ps_sample) {
    PS_BEGIN;
    PS_FOR_EACH_TASK(task) {
        const ps_index starts = args.length + args.has_initial - 2;
        const ps_index first =
            task * max(starts / args.tasks, (ps_index)1) % starts - args.has_initial;
        ps_index at[PS_RANK];
        ps_locate_position(task % args.kept, count, 0, PS_KEPT_RANK, at);
        ps_acc terms[3];
        for (int i = 0; i < 3; i++) {
            ps_locate_position(max(first + i, (ps_index)0), count, PS_KEPT_RANK, PS_RANK, at);
            terms[i] = first + i < 0 ? ps_seed(PS_PASS) : ps_single(PS_PASS, at);
        }
        const ps_acc early = ps_combine(PS_PASS, ps_combine(PS_PASS, terms[0], terms[1]), terms[2]);
        const ps_acc late = ps_combine(PS_PASS, terms[0], ps_combine(PS_PASS, terms[1], terms[2]));
        ps_compare(PS_PASS, early, late, terms[0], terms[1], terms[2]);
    }
}
