// A pack of accumulators in SIMD form, where each of PS_MEMBERS is a vector.
#define PS_JOINED(a, b) a##b
#define PS_JOIN(a, b) PS_JOINED(a, b)
#define PS_VECTOR(name) PS_JOIN(name, PS_LANES)

// Lanes of this step that are not past the end of their row.
PS_INLINE int ps_active_lanes(const ps_index *count, const ps_index *at) {
    const ps_index left = count[PS_INNER_AXIS] - at[PS_INNER_AXIS];
    return left < PS_LANES ? (int)left : PS_LANES;
}

// `earlier` counts only if it `exists`.
PS_INLINE ps_pack ps_continue(PS_PARAMS, bool exists, ps_pack earlier, ps_pack next) {
    return exists ? ps_combine_packs(PS_PASS, earlier, next, PS_LANES) : next;
}

PS_INLINE ps_acc ps_lane_of(const ps_pack pack, int lane) {
    ps_acc acc;
#define PS_MOVE(type, sign, member)                                                                \
    {                                                                                              \
        const PS_LANES_OF(type) each = {sign pack.member};                                         \
        acc.member = each.lane[lane];                                                              \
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
// A stretch of the inner axis that a core takes a row at a time, so that it reads memory in order.
// It has up to args.block_vectors vectors, and args.blocks_across blocks span the axis.
typedef struct {
    ps_index left, first_result;
    int width;
} ps_block;

// Also sets `at` to the segment's first row.
PS_INLINE ps_block ps_locate_block(const ps_args args, const ps_index *count, ps_index number,
                                   ps_index segment, ps_index *at) {
    const ps_index outer = number / args.blocks_across;
    const ps_index left = (number - outer * args.blocks_across) * args.block_vectors * PS_LANES;
    const ps_block block = {left, outer * count[PS_INNER_AXIS] + left,
                            min(args.block_vectors * PS_LANES, count[PS_INNER_AXIS] - left)};
    at[PS_INNER_AXIS] = left;
    ps_locate(outer, count, 0, PS_INNER_AXIS, at);
    ps_locate(segment * args.span, count, PS_KEPT_RANK, PS_RANK, at);
    return block;
}
#endif
