// A pack of accumulators in SIMD form, where each of PS_MEMBERS is a vector.

PS_INLINE void ps_unpack(const ps_pack pack, ps_acc *each) {
#define PS_MOVE(type, sign, member) PS_UNPACK(type, sign pack.member, each, member);
    PS_MEMBERS(PS_MOVE)
#undef PS_MOVE
}

PS_INLINE ps_acc ps_lane_of(const ps_pack pack, int lane) {
    ps_acc acc;
#define PS_MOVE(type, sign, member)                                                                \
    {                                                                                              \
        PS_SPILL(type, each_value, sign pack.member);                                              \
        acc.member = each_value[lane];                                                             \
    }
    PS_MEMBERS(PS_MOVE)
#undef PS_MOVE
    return acc;
}

// With a `gap` of 0, every lane gets the same.
PS_INLINE ps_pack ps_repack(const ps_acc *each, int gap) {
    ps_pack pack;
#define PS_MEMBER_AT(lane, digit, sign, member) sign each[lane * gap].member
#define PS_MOVE(type, sign, member)                                                                \
    pack.member = (PS_VECTOR(type))(PS_EACH_LANE(PS_MEMBER_AT, (type)sign, member));
    PS_MEMBERS(PS_MOVE)
#undef PS_MOVE
    return pack;
}

// Each pack's lanes hold consecutive stretches of the input. So do the result's, twice as long.
PS_INLINE ps_pack ps_merge_packs(PS_PARAMS, ps_pack left, ps_pack right) {
    ps_pack evens, odds;
#define PS_MOVE(type, sign, member)                                                                \
    evens.member = (PS_VECTOR(type))(left.member.even, right.member.even);                         \
    odds.member = (PS_VECTOR(type))(left.member.odd, right.member.odd);
    PS_MEMBERS(PS_MOVE)
#undef PS_MOVE
    return ps_combine_packs(PS_PASS, evens, odds, PS_LANES);
}

// The fold of all lanes, in order.
PS_INLINE ps_acc ps_fold_lanes(PS_PARAMS, ps_pack pack) {
#pragma unroll
    for (int lanes = PS_LANES; lanes > 1; lanes /= 2)
        pack = ps_merge_packs(PS_PASS, pack, pack);
    return ps_lane_of(pack, 0);
}

// In each block of twice `half_width` lanes, the last lane of the first half.
#if PS_LANES == 8
#define PS_MIDDLES(v, half_width)                                                                  \
    (half_width == 1   ? v.s00224466                                                               \
     : half_width == 2 ? v.s11115555                                                               \
     : half_width == 4 ? v.s33333333                                                               \
                       : v.s77777777)
#else
#define PS_MIDDLES(v, half_width)                                                                  \
    (half_width == 1   ? v.s0022446688AACCEE                                                       \
     : half_width == 2 ? v.s111155559999DDDD                                                       \
     : half_width == 4 ? v.s33333333BBBBBBBB                                                       \
     : half_width == 8 ? v.s7777777777777777                                                       \
                       : v.sFFFFFFFFFFFFFFFF)
#endif

PS_INLINE ps_pack ps_spread_middles(ps_pack pack, int half_width) {
#define PS_MOVE(type, sign, member) pack.member = PS_MIDDLES(pack.member, half_width);
    PS_MEMBERS(PS_MOVE)
#undef PS_MOVE
    return pack;
}

// Gives each lane the fold of those up to it.
PS_INLINE ps_pack ps_scan_lanes(PS_PARAMS, ps_pack pack) {
#pragma unroll
    for (int half_width = 1; half_width < PS_LANES; half_width *= 2) {
        const ps_pack later =
            ps_combine_packs(PS_PASS, ps_spread_middles(pack, half_width), pack, PS_LANES);
#define PS_BY_HALF(lane, digit, first, second)                                                     \
    (lane & half_width ? second.s##digit : first.s##digit)
#define PS_MOVE(type, sign, member)                                                                \
    pack.member = (PS_VECTOR(type))(PS_EACH_LANE(PS_BY_HALF, pack.member, later.member));
        PS_MEMBERS(PS_MOVE)
#undef PS_MOVE
    }
    return pack;
}

#if PS_ACROSS
// A stretch of the lane axis that a core takes a row at a time, so that it reads memory in order.
// It has up to args.pitch vectors, and args.columns blocks span the axis.
typedef struct {
    ps_index left, first_result;
    int width;
} ps_block;

// Also sets `at` to the segment's first row.
PS_INLINE ps_block ps_locate_block(const ps_args args, const ps_index *count, ps_index number,
                                   ps_index segment, ps_index *at) {
    const ps_index outer = number / args.columns;
    const ps_index left = (number - outer * args.columns) * args.pitch * PS_LANES;
    const ps_block block = {left, outer * count[PS_LANE_AXIS] + left,
                            min(args.pitch * PS_LANES, count[PS_LANE_AXIS] - left)};
    at[PS_LANE_AXIS] = left;
    ps_locate(outer, count, 0, PS_LANE_AXIS, at);
    ps_locate(segment * args.span, count, PS_KEPT_RANK, PS_RANK, at);
    return block;
}
#endif
