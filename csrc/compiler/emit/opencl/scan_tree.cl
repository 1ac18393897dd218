// The totals of a line's segments are the leaves of a tree. What precedes a segment is, on each
// level, the earlier siblings of its ancestor, so the grouping does not depend on timing. With
// PS_ONE_PASS, tiles build the tree as they go and wait for the nodes that they need. Otherwise
// earlier passes build it.

#define PS_WIDTH (PS_ACROSS ? (int)args.tile_width : 1)
#ifdef PS_SHUFFLE_DOWN
#define PS_BY_WARPS 1 // They read the tree together.
#else
#define PS_BY_WARPS 0
#endif

#define PS_WORDS (sizeof(ps_acc) / 4)

typedef union {
    ps_acc acc;
    uint words[PS_WORDS];
} ps_words;

// A node of one column's tree. `partials` holds a root for the host, the count of tickets, and then
// args.tree_nodes nodes for each column of each line.
typedef struct {
    __global ulong *level;
    uint place, length;
} ps_node;

PS_INLINE ps_node ps_find_leaf(PS_PARAMS, uint strip, uint segment, int column) {
    const size_t first = (size_t)strip * args.tree_nodes * PS_WIDTH + column;
    const ps_node leaf = {(__global ulong *)(partials + 2) + first * PS_WORDS, segment,
                          args.segments};
    return leaf;
}

PS_INLINE ps_node ps_parent(const ps_args args, ps_node node) {
    const ps_node parent = {node.level + (size_t)node.length * PS_WIDTH * PS_WORDS,
                            node.place / PS_RADIX, (node.length + PS_RADIX - 1) / PS_RADIX};
    return parent;
}

PS_INLINE volatile __global ulong *ps_node_words(const ps_args args, ps_node node, uint place) {
    return node.level + (size_t)place * PS_WIDTH * PS_WORDS;
}

// Each word travels with a mark that it is there, so no fence is needed.
PS_INLINE void ps_write_node(PS_PARAMS, ps_node node, ps_acc acc) {
    const ps_words value = {acc};
#pragma unroll
    for (int i = 0; i < PS_WORDS; i++)
        ps_node_words(args, node, node.place)[i] = upsample(1u, value.words[i]);
    if (PS_PUSHES && node.length == 1)
        partials[0] = acc;
}

// Returns whether it is there yet.
PS_INLINE bool ps_read_node(const ps_args args, ps_node node, uint place, ps_words *value) {
    uint is_there = 1;
#pragma unroll
    for (int i = 0; i < PS_WORDS; i++) {
        const ulong word = ps_node_words(args, node, place)[i];
        value->words[i] = (uint)word;
        is_there &= (uint)(word >> 32);
    }
    return !PS_ONE_PASS || is_there;
}

// Folds the first `count` of a node and its siblings, of which there is at least one.
#if PS_BY_WARPS
// A whole warp calls this, and its first work-item gets the result.
PS_INLINE ps_acc ps_fold_siblings(PS_PARAMS, ps_node node, int count) {
    const int place = get_local_id(0) % PS_WARP;
    ps_words mine;
    while (
        !ps_read_node(args, node, node.place - node.place % PS_RADIX + min(place, count - 1), &mine))
        ;
#pragma unroll 1
    for (int distance = 1; distance < count; distance *= 2) {
        ps_words other;
#pragma unroll
        for (int i = 0; i < PS_WORDS; i++)
            other.words[i] = PS_SHUFFLE_DOWN(mine.words[i], distance);
        if (place + distance < count)
            mine.acc = ps_combine(PS_PASS, mine.acc, other.acc);
    }
    return mine.acc;
}
#else
PS_INLINE ps_acc ps_fold_siblings(PS_PARAMS, ps_node node, int count) {
    const uint eldest = node.place - node.place % PS_RADIX;
    ps_words each[PS_RADIX];
    for (bool are_there = false; !are_there;) {
        are_there = true;
#pragma unroll
        for (int i = 0; i < PS_RADIX; i++)
            are_there &= ps_read_node(args, node, eldest + min(i, count - 1), each + i);
    }
    ps_acc acc = each[0].acc;
#pragma unroll
    for (int i = 1; i < PS_RADIX; i++)
        if (i < count)
            acc = ps_combine(PS_PASS, acc, each[i].acc);
    return acc;
}
#endif

PS_INLINE bool ps_has_siblings_fold(void) {
    return !PS_BY_WARPS || get_local_id(0) % PS_WARP == 0;
}

PS_INLINE bool ps_is_youngest(ps_node node) {
    return node.place % PS_RADIX == PS_RADIX - 1 || node.place == node.length - 1;
}

PS_INLINE void ps_write_parent(PS_PARAMS, ps_node youngest) {
    const ps_acc total = ps_fold_siblings(PS_PASS, youngest, youngest.place % PS_RADIX + 1);
    if (ps_has_siblings_fold())
        ps_write_node(PS_PASS, ps_parent(args, youngest), total);
}
