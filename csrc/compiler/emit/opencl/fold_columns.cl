// Folds down columns, of which there are args.kept, each PS_LANES results wide. A team takes one
// segment of args.columns neighbouring columns, and each of its args.members members takes
// args.span steps. A work-group has args.teams teams, and args.batch groups span a segment.
// Partial results lie segment by segment, so that the next pass coalesces too.

#define PS_FAN 16

// The steps `first`, `first + gap` and so on.
typedef struct {
    ps_index first, gap;
    int count;
} ps_steps;

PS_INLINE ps_steps ps_find_steps(const ps_args args, ps_index segment, int member) {
    const ps_index start = segment * args.members * args.span;
    const ps_index left = min(args.length - start, args.members * args.span);
    ps_steps steps = {start + member * args.span, 1,
                      clamp(left - member * args.span, (ps_index)0, args.span)};
    // Where order is free, members take turns, so that a narrow table's rows coalesce too.
    if (!PS_KEEPS_ORDER && args.members > 1) {
        steps.first = start + member;
        steps.gap = args.members;
        steps.count = ((int)left - member + (int)args.members - 1) / (int)args.members;
    }
    return steps;
}

PS_INLINE ps_pack ps_take_step(PS_PARAMS, const ps_index *count, ps_index *at, ps_index step) {
    ps_locate(step, count, PS_KEPT_RANK, PS_RANK, at);
    return ps_lanes(PS_PASS, at, PS_LANES);
}

// Adds up runs, and then their sums, which is as accurate as a tree for so few.
#define PS_DEFINE_STEP_FOLDER(name, run, unrolls, take)                                            \
    PS_INLINE ps_pack name(PS_PARAMS, const ps_index *count, ps_index *at, ps_index column,        \
                           ps_steps steps) {                                                       \
        ps_pack total = {0};                                                                       \
        _Pragma("unroll 1") for (int done = 0; done < steps.count; done += run) {                  \
            ps_index step = steps.first + done * steps.gap;                                        \
            ps_pack sum = {0};                                                                     \
            if (unrolls && done + run <= steps.count) {                                            \
                _Pragma("unroll") for (int i = 0; i < run; i++, step += steps.gap) {               \
                    sum = ps_continue(PS_PASS, i, sum, take);                                      \
                }                                                                                  \
            } else {                                                                               \
                const int left = min(run, steps.count - done);                                     \
                _Pragma("unroll 1") for (int i = 0; i < left; i++, step += steps.gap) {            \
                    sum = ps_continue(PS_PASS, i, sum, take);                                      \
                }                                                                                  \
            }                                                                                      \
            total = ps_continue(PS_PASS, done, total, sum);                                        \
        }                                                                                          \
        return total;                                                                              \
    }

PS_DEFINE_STEP_FOLDER(ps_fold_element_steps, PS_LOADS, PS_SHORT_BODY,
                      ps_take_step(PS_PASS, count, at, step))
PS_DEFINE_STEP_FOLDER(ps_fold_partial_steps, 4, PS_SHORT_BODY,
                      ((__global ps_pack *)partials)[args.from + step * args.kept + column])

// Folds in what up to PS_FAN - 1 later members hold, `gap` members apart.
PS_INLINE ps_pack ps_gather(PS_PARAMS, ps_pack pack, __local ps_pack *mine, int gap, int holders) {
#pragma unroll 1
    for (int other = gap; other < min(holders, gap * PS_FAN); other += gap)
        pack = ps_combine_packs(PS_PASS, pack, mine[other * args.columns], PS_LANES);
    return pack;
}

PS_ENTRY(ps_fold) {
    PS_BEGIN;
    __local ps_pack exchange[PS_GROUP_SIZE];
    const int item = get_local_id(0), width = args.columns, members = args.members;
    // Short columns take less time than these divisions would.
    int row = 0, team = 0;
    uint segment = 0;
    if (members > 1 || args.segments > 1) {
        row = item / width;
        team = row / members;
        segment = (uint)get_group_id(0) / (uint)args.batch;
    }
    const int member = row - team * members;
    const uint strip = (uint)get_group_id(0) - segment * (uint)args.batch;
    const ps_index column = ((ps_index)strip * args.teams + team) * width + (item - row * width);
    const bool is_needed = team < args.teams && column < args.kept;
    const ps_steps steps = ps_find_steps(args, segment, member);
    ps_index at[PS_RANK];
    ps_locate(column, count, 0, PS_KEPT_RANK, at);

    ps_pack pack = {0};
    if (is_needed && steps.count > 0) {
        pack = args.to > args.from ? ps_fold_partial_steps(PS_PASS, count, at, column, steps)
                                   : ps_fold_element_steps(PS_PASS, count, at, column, steps);
        exchange[item] = pack;
    }
    const ps_index left = args.length - segment * args.members * args.span;
    int holders = min(args.members, left);
    if (PS_KEEPS_ORDER && holders > 1)
        holders = min(args.members, (left + args.span - 1) / args.span);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (is_needed && member % PS_FAN == 0 && member + 1 < holders)
        exchange[item] = pack = ps_gather(PS_PASS, pack, exchange + item, 1, holders - member);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (!is_needed || member)
        return;
    pack = ps_gather(PS_PASS, pack, exchange + item, PS_FAN, holders);
    if (args.segments > 1) {
        ((__global ps_pack *)partials)[args.to + segment * args.kept + column] = pack;
        return;
    }
#pragma unroll
    for (int i = 0; i < PS_LANES; i++, at[PS_LANE_AXIS]++)
        ps_finish_fold(PS_PASS, at, pack.lane[i]);
}
