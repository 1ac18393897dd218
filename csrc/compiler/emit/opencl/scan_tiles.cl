// A work-group scans a tile. Seen as a table, the domain has a column for each position on the inner
// axis if PS_ACROSS, and otherwise one. The other axes make args.table_rows rows, in lines of
// args.line_length. A tile is args.tile_width wide and args.tile_height high, and holds whole lines or one of a
// line's args.segments segments. args.tiles_across tiles lie side by side.
//
// Each column of a tile has a team. Its members take turns to load and store rows, which coalesces,
// and in between each scans args.chunk adjacent rows in local memory.

#if PS_ONE_PASS
#define PS_ITEMS PS_GROUP_SIZE
#else
#define PS_ITEMS ((int)get_local_size(0))
#endif
#define PS_HAS_LINES (PS_KEPT_RANK > PS_ACROSS)
#define PS_FAN 16

#if PS_SHORT_BODY && PS_ONE_PASS
#define PS_UNROLL_SOME _Pragma("unroll 4")
#else
#define PS_UNROLL_SOME _Pragma("unroll 1")
#endif

typedef struct {
    ps_acc acc;
    bool exists;
} ps_prefix;

PS_INLINE ps_prefix ps_prepend(PS_PARAMS, ps_acc earlier, ps_prefix later) {
    later.acc = later.exists ? ps_combine(PS_PASS, earlier, later.acc) : earlier;
    later.exists = true;
    return later;
}

// One work-item's part in a tile.
typedef struct {
    ps_index first_row, column;
    uint strip, segment;
    int rows; // 0 for a work-item that has no place in the tile.
    int line; // Rows from one start of a line to the next.
    int member, members, across; // The last is its column within the tile.
} ps_share;

PS_INLINE ps_share ps_find_share(const ps_args args, const ps_index *count, uint tile) {
    const uint abreast = PS_ACROSS ? args.tiles_across : 1, band = tile / abreast;
    const uint line = PS_HAS_LINES ? band / (uint)args.segments : 0;
    ps_share share;
    share.segment = band - line * (uint)args.segments;
    share.strip = line * abreast + (tile - band * abreast);
    share.members = PS_ITEMS / PS_WIDTH;
    share.member = (int)get_local_id(0) / PS_WIDTH;
    share.across = (int)get_local_id(0) - share.member * PS_WIDTH;
    share.column = (ps_index)(tile - band * abreast) * PS_WIDTH + share.across;
    const bool is_cut = args.segments > 1;
    const ps_index before = (ps_index)(is_cut ? share.segment : band) * args.tile_height;
    share.first_row = is_cut ? line * args.line_length + before : before;
    share.rows = min(args.tile_height, (is_cut ? args.line_length : args.table_rows) - before);
    share.line = min(args.tile_height, args.line_length);
    if (PS_ACROSS && (share.member >= share.members || share.column >= count[PS_INNER_AXIS]))
        share.rows = 0;
    return share;
}

PS_INLINE bool ps_counts_rows(int axis) {
    return !PS_ACROSS || axis != PS_INNER_AXIS;
}

#define PS_OUTERMOST (PS_ACROSS && PS_INNER_AXIS == 0)

PS_INLINE void ps_locate_row(ps_index row, const ps_index *count, ps_index column, ps_index *at) {
#pragma unroll
    for (int axis = PS_RANK - 1; axis >= 0; axis--) {
        const ps_index outer = axis > PS_OUTERMOST ? row / count[axis] : 0;
        at[axis] = ps_counts_rows(axis) ? row - outer * count[axis] : column;
        row = ps_counts_rows(axis) ? outer : row;
    }
}

// Adds a located number of rows digit by digit, which is cheaper than dividing again.
PS_INLINE void ps_skip_rows(const ps_index *count, const ps_index *rows, ps_index *at) {
    bool carries = false;
#pragma unroll
    for (int axis = PS_RANK - 1; axis >= 0; axis--)
        if (ps_counts_rows(axis)) {
            at[axis] += rows[axis] + carries;
            carries = axis > PS_OUTERMOST && at[axis] >= count[axis];
            at[axis] -= carries ? count[axis] : 0;
        }
}

#define PS_CELL(row) cells[(row)*PS_WIDTH + share.across]

// A member's place as it goes down its rows.
typedef struct {
    ps_index at[PS_RANK], stride[PS_RANK];
    int row;
} ps_cursor;

PS_INLINE ps_cursor ps_start_at(const ps_index *count, ps_share share, int row) {
    ps_cursor cursor;
    ps_locate_row(share.first_row + row, count, share.column, cursor.at);
    ps_locate_row(share.members, count, 0, cursor.stride);
    cursor.row = row;
    return cursor;
}

PS_INLINE void ps_descend(const ps_index *count, ps_share share, ps_cursor *cursor) {
    ps_skip_rows(count, cursor->stride, cursor->at);
    cursor->row += share.members;
}

PS_INLINE bool ps_has_batch(ps_share share, int row) {
    return row + (PS_LOADS - 1) * share.members < share.rows;
}

// Runs the element on PS_LOADS rows, with no branch or store to hold their loads apart.
PS_INLINE void ps_load_batch(PS_PARAMS, const ps_index *count, ps_share share, ps_cursor cursor,
                             ps_acc *each) {
#pragma unroll
    for (int i = 0; i < PS_LOADS; i++, ps_descend(count, share, &cursor))
        each[i] = ps_single(PS_PASS, cursor.at);
}

PS_INLINE void ps_load_tile(PS_PARAMS, const ps_index *count, ps_share share,
                            __local ps_acc *cells) {
    const bool has_batches = PS_LOADS > 1 && ps_has_batch(share, share.member);
#pragma unroll 1
    for (int row = share.member; has_batches && row < share.rows; row += PS_LOADS * share.members) {
        // The last batch overlaps the one before it.
#pragma unroll 1
        while (!ps_has_batch(share, row))
            row -= share.members;
        ps_acc each[PS_LOADS];
        ps_load_batch(PS_PASS, count, share, ps_start_at(count, share, row), each);
#pragma unroll
        for (int i = 0; i < PS_LOADS; i++)
            PS_CELL(row + i * share.members) = each[i];
    }
#pragma unroll 1
    for (ps_cursor cursor = ps_start_at(count, share, share.member);
         !has_batches && cursor.row < share.rows; ps_descend(count, share, &cursor))
        PS_CELL(cursor.row) = ps_single(PS_PASS, cursor.at);
}

PS_INLINE void ps_store_tile(PS_PARAMS, const ps_index *count, ps_share share,
                             __local ps_acc *cells) {
    ps_cursor cursor = ps_start_at(count, share, share.member);
#if PS_PUSHES
    // Counting again fetches what the bodies read, which their stores would hold apart.
#pragma unroll 1
    while (PS_SHORT_BODY && PS_LOADS > 1 && ps_has_batch(share, cursor.row)) {
        ps_acc pushes[PS_LOADS];
        ps_load_batch(PS_PASS, count, share, cursor, pushes);
#pragma unroll
        for (int i = 0; i < PS_LOADS; i++, ps_descend(count, share, &cursor)) {
            const ps_acc start = PS_CELL(cursor.row - 1);
            ps_finish(PS_PASS, cursor.at, start, ps_combine(PS_PASS, start, pushes[i]));
        }
    }
#pragma unroll 1
    for (; cursor.row < share.rows; ps_descend(count, share, &cursor))
        ps_finish(PS_PASS, cursor.at, PS_CELL(cursor.row - 1), PS_CELL(cursor.row));
#else
    PS_UNROLL_SOME
    for (; cursor.row < share.rows; ps_descend(count, share, &cursor))
        ps_finish(PS_PASS, cursor.at, PS_CELL(cursor.row));
#endif
}

// A member's adjacent rows. In this tile, `before` rows of the same line precede them.
typedef struct {
    int first, rows, before;
    int continued; // Its rows before the next line starts.
} ps_chunk;

PS_INLINE ps_chunk ps_find_chunk(const ps_args args, ps_share share) {
    ps_chunk chunk;
    chunk.first = share.member * (int)args.chunk;
    chunk.rows = clamp(share.rows - chunk.first, 0, (int)args.chunk);
    chunk.before = PS_HAS_LINES ? chunk.first % share.line : chunk.first;
    chunk.continued = PS_HAS_LINES ? min(chunk.rows, share.line - chunk.before) : chunk.rows;
    return chunk;
}

// Returns its last result.
PS_INLINE ps_acc ps_scan_chunk(PS_PARAMS, ps_share share, ps_chunk chunk, __local ps_acc *cells) {
    ps_acc acc = PS_CELL(chunk.first);
    if (chunk.before == 0 && share.segment == 0)
        PS_CELL(chunk.first) = acc = ps_seeded(PS_PASS, acc);
    int next_line = chunk.continued;
    PS_UNROLL_SOME
    for (int i = 1; i < chunk.rows; i++) {
        const ps_acc next = PS_CELL(chunk.first + i);
        const bool starts_line = PS_HAS_LINES && i == next_line;
        next_line += starts_line ? share.line : 0;
        acc = starts_line ? ps_seeded(PS_PASS, next) : ps_combine(PS_PASS, acc, next);
        PS_CELL(chunk.first + i) = acc;
    }
    return acc;
}

// Puts the `count` cells above row `end` before the prefix.
PS_INLINE ps_prefix ps_prepend_cells(PS_PARAMS, ps_share share, __local ps_acc *cells, int end,
                                     int count, ps_prefix prefix) {
    if (count == 0)
        return prefix;
    ps_acc acc = PS_CELL(end - count);
    PS_UNROLL_SOME
    for (int row = end - count + 1; row < end; row++)
        acc = ps_combine(PS_PASS, acc, PS_CELL(row));
    return ps_prepend(PS_PASS, acc, prefix);
}

// Gives each member what precedes it in its line of the tile: first from its own fan of members,
// then from whole fans. Every work-item of the group must call this.
PS_INLINE ps_prefix ps_scan_members(PS_PARAMS, ps_share share, ps_chunk chunk, ps_acc last,
                                    __local ps_acc *lasts, __local ps_acc *fans) {
    const int reach = !chunk.rows     ? 0
                      : !PS_HAS_LINES ? share.member
                                      : (chunk.before + (int)args.chunk - 1) / (int)args.chunk;
    const int near = min(reach, share.member % PS_FAN), fan = share.member / PS_FAN;
    ps_prefix prefix = {last, false};
    lasts[get_local_id(0)] = last;
    barrier(CLK_LOCAL_MEM_FENCE);
    prefix = ps_prepend_cells(PS_PASS, share, lasts, share.member, near, prefix);
    if (chunk.rows && share.member % PS_FAN == PS_FAN - 1)
        fans[fan * PS_WIDTH + share.across] = prefix.exists && chunk.continued == chunk.rows
                                                ? ps_combine(PS_PASS, prefix.acc, last)
                                                : last;
    barrier(CLK_LOCAL_MEM_FENCE);
    return ps_prepend_cells(PS_PASS, share, fans, fan, (reach - near + PS_FAN - 1) / PS_FAN,
                            prefix);
}

// A member, or a warp of them.
PS_INLINE int ps_reader(int member) {
    return PS_BY_WARPS ? member / PS_WARP : member;
}

// In one pass, the youngest of each family writes the parent too.
PS_INLINE void ps_extend_tree(PS_PARAMS, ps_share share, ps_node node) {
    if (PS_ONE_PASS && share.rows && ps_reader(share.member) == ps_reader(share.members - 1))
        for (; node.length > 1 && ps_is_youngest(node); node = ps_parent(args, node))
            ps_write_parent(PS_PASS, node);
}

// Adds the earlier segments. Reader n takes level n of the tree. Every work-item must call this.
PS_INLINE ps_prefix ps_look_back(PS_PARAMS, ps_share share, ps_node node, ps_prefix prefix,
                                 __local ps_acc *cells) {
    for (int level = 0; level < ps_reader(share.member) && node.place; level++)
        node = ps_parent(args, node);
    if (share.rows && node.place % PS_RADIX) {
        const ps_acc elders = ps_fold_siblings(PS_PASS, node, node.place % PS_RADIX);
        if (ps_has_siblings_fold())
            PS_CELL(ps_reader(share.member)) = elders;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint place = share.rows ? share.segment : 0, level = 0; place; place /= PS_RADIX, level++)
        if (place % PS_RADIX)
            prefix = ps_prepend(PS_PASS, PS_CELL(level), prefix);
    return prefix;
}

PS_INLINE void ps_scan_tile(PS_PARAMS, const ps_index *count, uint tile, bool totals, bool finishes,
                            __local ps_acc *room) {
    __local ps_acc *const lasts = room, *const fans = lasts + PS_GROUP_SIZE;
    __local ps_acc *const cells = fans + PS_GROUP_SIZE / PS_FAN + 1;
    const ps_share share = ps_find_share(args, count, tile);
    ps_load_tile(PS_PASS, count, share, cells);
    barrier(CLK_LOCAL_MEM_FENCE);

    const ps_chunk chunk = ps_find_chunk(args, share);
    const ps_acc last = chunk.rows ? ps_scan_chunk(PS_PASS, share, chunk, cells) : ps_seed(PS_PASS);
    ps_prefix prefix = ps_scan_members(PS_PASS, share, chunk, last, lasts, fans);
    const ps_node leaf = ps_find_leaf(PS_PASS, share.strip, share.segment, share.across);
    if (totals && chunk.rows && chunk.first + chunk.rows == share.rows)
        ps_write_node(PS_PASS, leaf, prefix.exists ? ps_combine(PS_PASS, prefix.acc, last) : last);
    // Without this, a work-item could wait for one beside it that its warp has yet to run.
    barrier(CLK_LOCAL_MEM_FENCE);
    if (totals)
        ps_extend_tree(PS_PASS, share, leaf);
    if (!finishes)
        return;

    prefix = ps_look_back(PS_PASS, share, leaf, prefix, lasts);
    if (PS_PUSHES && share.member == 0)
        PS_CELL(-1) = prefix.exists ? prefix.acc : ps_seed(PS_PASS);
    const int affected = prefix.exists ? chunk.continued : 0;
    PS_UNROLL_SOME
    for (int row = chunk.first; row < chunk.first + affected; row++)
        PS_CELL(row) = ps_combine(PS_PASS, prefix.acc, PS_CELL(row));
    barrier(CLK_LOCAL_MEM_FENCE);
    ps_store_tile(PS_PASS, count, share, cells);
}

#define PS_DECLARE_ROOM                                                                            \
    __local ps_acc room[PS_GROUP_SIZE * (PS_CHUNK + 1) + PS_GROUP_SIZE / PS_FAN + 1]

#if PS_ONE_PASS
PS_ENTRY(ps_scan) {
    PS_BEGIN;
    PS_DECLARE_ROOM;
    __local uint ticket;
    uint tile = get_group_id(0);
    // Tiles go out in order, so any that a group waits for belongs to one that is already running.
    if (args.totals) {
        if (get_local_id(0) == 0)
            ticket = atomic_inc((volatile __global uint *)(partials + 1));
        barrier(CLK_LOCAL_MEM_FENCE);
        tile = ticket;
    }
    ps_scan_tile(PS_PASS, count, tile, args.totals, !PS_PUSHES || args.finishes, room);
}
#else
PS_ENTRY(ps_scan_totals) {
    PS_BEGIN;
    PS_DECLARE_ROOM;
    ps_scan_tile(PS_PASS, count, get_group_id(0), true, false, room);
}

// Each task writes one node of level args.level.
PS_ENTRY(ps_scan_partials) {
    PS_BEGIN;
    PS_FOR_EACH_TASK(task) {
        const ps_index node = task / PS_WIDTH, strip = node / args.level_nodes;
        ps_node child = ps_find_leaf(PS_PASS, strip, 0, task - node * PS_WIDTH);
        for (int level = 1; level < args.level; level++)
            child = ps_parent(args, child);
        child.place = min((uint)(node - strip * args.level_nodes + 1) * PS_RADIX, child.length) - 1;
        // The last strip of a line may be narrower than the others.
        if (PS_ACROSS && strip % args.tiles_across * PS_WIDTH + task % PS_WIDTH >= count[PS_INNER_AXIS])
            continue;
        ps_write_parent(PS_PASS, child);
    }
}

PS_ENTRY(ps_scan_elements) {
    PS_BEGIN;
    PS_DECLARE_ROOM;
    ps_scan_tile(PS_PASS, count, get_group_id(0), false, true, room);
}
#endif
