// A variant is a kernel's OpenCL C for one kind of launch. The key says what kind: how the
// arguments are laid out. Other than a short axis, sizes enter it only through a ps_offer.
//
// The runtime turns a domain into a nest of loop axes, merged where memory allows. Along them run
// tracks: the positions that the kernel uses, and the offset in each `<>` field.
#ifndef PS_COMPILER_SCHEDULE_VARIANT_H
#define PS_COMPILER_SCHEDULE_VARIANT_H

#include "compiler/ir/kernel.h"
#include "compiler/types/target.h"

enum {
    PS_MAX_LOOP_RANK = 2 * PS_MAX_RANK, // A block reduction splits each axis in two.
    // Tracks below PS_MAX_RANK are positions, from the last axis back.
    PS_TRACK_FLAT = PS_MAX_RANK,
    PS_TRACK_ORDINAL,
    PS_TRACK_FIELDS
};

// A narrow launch indexes with ints. Its sizes and spans stay below the first limit and the starts
// of its positions below the second, which leaves room for a stencil's reach.
enum { PS_NARROW_LIMIT = 1 << 30, PS_NARROW_START_LIMIT = 1 << 29 };

enum { PS_WIDE_ACCESS_BYTES = 16, PS_MAX_WIDTH_ACROSS = 4 };

enum { PS_LINE_BYTES = 128 }; // Of a GPU's cache.

enum { PS_LOCAL_BIN_BYTES = 16 * 1024, PS_SPARE_BIN_BYTES = 128 };

// Local memory for each field's private bins. On a CPU, spare ones come before them.
static inline int ps_bin_bytes(const ir_kernel *kernel) {
    return PS_LOCAL_BIN_BYTES / kernel->solely_updated_count / PS_LINE_BYTES * PS_LINE_BYTES;
}

// Bit sets of loop axes. Any other stride is an argument.
typedef struct {
    uint16_t still; // The stride is 0.
    uint16_t unit;  // The stride is one element.
} ps_track_key;

enum {
    PS_FIELD_IN_MEMORY = 1, // A constant that is passed as a stream.
    PS_FIELD_FRESH = 2,
    PS_FIELD_ALIASED = 4,  // On a CPU: it is updated in place, under two names.
    PS_FIELD_BINNED = 8,   // A contiguous scatter target that gets private bins.
    PS_FIELD_PACKED = 16,  // Its own axes have the strides of C order, where lengths fix those.
    PS_FIELD_ALIGNED = 32, // Its start, and each stride that is an argument, is a wide access's.
    // These two are for a key with a short axis. Rows of that length lie end to end:
    PS_FIELD_SHORT_TRACK = 64, // along its track, on the last loop axis;
    PS_FIELD_SHORT_ROWS = 128  // on the last two of its own axes.
};

typedef struct {
    ps_track_key track;
    uint8_t flags;
    uint8_t resized_rank;    // Leading axes under the resize rule; 0 if it is not resized.
    uint16_t broadcast_axes; // From the last back. Only for a kernel that uses indexof.
} ps_field_key;

typedef enum {
    PS_JOB_MAP,
    PS_JOB_FOLD_ALONG,  // Neighbours in memory fold together.
    PS_JOB_FOLD_ACROSS, // Neighbours in memory belong to different results.
    PS_JOB_SCAN,
    PS_JOB_GENERAL // For reading and checking: one loop axis, and nothing known about it.
} ps_job;

enum {
    // FOLD_ACROSS: the last kept axis is no multiple of PS_MAX_WIDTH_ACROSS. A MAP with groups: it
    // has rows, which are no multiple of PS_ROOMY_AXIS.
    PS_KEY_RAGGED = 1,
    PS_KEY_SCANS_ACROSS = 2, // SCAN: neighbours in memory belong to different lines.
    PS_KEY_SHORT_LINES = 4,  // SCAN: one work-item is best for each line.
    PS_KEY_LARGE_BINS = 8,   // MAP, on a CPU: bins are too large for local memory.
    PS_KEY_SAVES_ROWS = 128, // FOLD_ALONG, of joined folds: see ps_saves_rows.
    PS_KEY_NARROW_ROWS = 16  // On a CPU: its lanes go along an axis that is too short.
};

enum { PS_LONGEST_SAVED_ROW = 4096 };

// Whether joined folds keep the results of slow functions for a whole row, or work them out again.
static inline bool ps_saves_rows(int64_t length, ps_target target) {
    return target.schedule == PS_SCHEDULE_CPU && length <= PS_LONGEST_SAVED_ROW;
}

typedef enum { PS_ROWS, PS_COLUMNS, PS_SIDE_COUNT } ps_side; // Of a product.

enum { PS_MAX_BOUNDS = 4, PS_MAX_CLAMPS = 40 };

// What a launch has chosen from a ps_offer. It is all zero at first.
typedef struct {
    // On each side of a product: a work-item's positions, or a CPU's vectors of columns, and the
    // members of a work-group.
    uint8_t tile[PS_SIDE_COUNT], group[PS_SIDE_COUNT];
    uint8_t idle_clamps[PS_MAX_CLAMPS / 8]; // A bit for each of the product's that cannot bite.
    bool has_few_columns;                   // On a CPU: so few that packing the rows would not pay.
    bool has_few_instances;                 // Too few to fill a GPU, or the cores of a CPU.
    uint8_t bounds[PS_MAX_BOUNDS]; // The values of those slots, where they are small. Else 0.
} ps_sizes_key;

// Has no padding, so keys compare as bytes.
typedef struct {
    ps_target target;
    uint8_t job;
    uint8_t rank, kept_rank; // A fold's kept axes come first.
    uint8_t domain_rank;     // Only for a kernel that counts axes from the front.
    bool is_wide;            // Indices are longs.
    uint8_t flags;
    // Of a large map on a CPU: a loop axis that is too short for lanes, as that of an image's
    // colours is, and its count, or else 0. Positions along it start from 0.
    uint8_t short_axis, short_count;
    ps_sizes_key sizes;
    ps_track_key positions[PS_TRACK_FIELDS];
    ps_field_key fields[];
} ps_key;

static inline bool ps_goes_across(const ps_key *key) {
    return key->job == PS_JOB_FOLD_ACROSS || key->flags & PS_KEY_SCANS_ACROSS;
}

// The loop axis along which a step takes neighbouring instances.
static inline int ps_inner_axis(const ps_key *key) {
    return (ps_goes_across(key) ? key->kept_rank : key->rank) - 1;
}

// The numbers that the host gives each pass, and their names in generated code.
#define PS_LAUNCH_PARAMS(X)                                                                        \
    X(ID, launch_id)                  /* which a fault is reported under */                        \
    X(ZERO, zero)                     /* a 0 that the driver's compiler cannot see */              \
    X(BYPASSES_CACHE, bypasses_cache) /* the outputs would leave the cache unread */               \
    X(TASKS, tasks)                   /* pieces of work in this pass */                            \
    X(BATCH, batch)                   /* tasks for each work-item */                               \
    X(FIRST_TASK, first_task)         /* of a CPU's map; 0 unless its driver runs it in bands */   \
    X(BIN_SCALE, bin_scale)           /* large bins take this many times the room of local ones */ \
    /* Maps on a GPU. */                                                                           \
    X(TILE_ROWS, tile_rows)         /* rows of tiles in the domain */                              \
    X(GROUPS_ACROSS, groups_across) /* work-groups that span a row */                              \
    X(GROUP_WIDTH, group_width)     /* in tiles */                                                 \
    X(WIDTH_SHIFT, width_shift)     /* its logarithm */                                            \
    X(GROUPS, groups)               /* work-groups' worth of tiles in the domain */                \
    X(BLOCK_ROWS, block_rows)       /* of a product on a CPU, beside BLOCK_VECTORS */              \
    /* Folds, and scans by segments. */                                                            \
    X(HAS_INITIAL, has_initial)                                                                    \
    X(FOLDS, folds)                 /* that go on apart: results, or blocks of results */          \
    X(LENGTH, length)               /* inputs of each fold: steps, or partial results */           \
    X(SEGMENTS, segments)           /* that each fold is cut into */                               \
    X(SPAN, span)                   /* the most steps that one work-item takes */                  \
    X(READ_FROM, read_from)         /* the first partial result that this pass reads */            \
    X(WRITE_FROM, write_from)       /* the first that it writes; 0 in the pass over elements */    \
    X(TEAM_SHIFT, team_shift)       /* the logarithm of the size of a team along a row */          \
    X(TEAM_WIDTH, team_width)       /* columns that a team takes side by side */                   \
    X(MEMBERS, members)             /* that such a team has for each column */                     \
    X(TEAMS, teams)                 /* of those in a work-group */                                 \
    X(STRIPS, strips)               /* work-groups that span all columns */                        \
    X(BLOCK_VECTORS, block_vectors) /* the most vectors in a core's block of results */            \
    X(BLOCKS_ACROSS, blocks_across) /* blocks that span the inner axis */                          \
    /* Scans. scan_tiles.cl and scan_tree.cl explain the words. */                                 \
    X(LINES, lines) /* that are scanned apart */                                                   \
    X(LINE_LENGTH, line_length)                                                                    \
    X(TABLE_ROWS, table_rows)                                                                      \
    X(TILE_WIDTH, tile_width)                                                                      \
    X(TILE_HEIGHT, tile_height)                                                                    \
    X(TILES_ACROSS, tiles_across)                                                                  \
    X(CHUNK, chunk)             /* adjacent rows for each member */                                \
    X(TREE_NODES, tree_nodes)   /* in each tree */                                                 \
    X(LEVEL, level)             /* of the trees, that this pass writes */                          \
    X(LEVEL_NODES, level_nodes) /* on that level of each */                                        \
    X(TOTALS, totals)           /* a scan in one pass builds its trees */                          \
    X(FINISHES, finishes)       /* and stores its results */

typedef enum {
#define X(id, name) PS_LAUNCH_##id,
    PS_LAUNCH_PARAMS(X)
#undef X
        PS_LAUNCH_PARAM_COUNT
} ps_launch_param;

// The scalar arguments travel as one struct, of which a slot is a member.
typedef enum {
    PS_SLOT_VALUE,         // Of parameter `axis`, from byte `index` of its value.
    PS_SLOT_BYTE_OFFSET,   // Of field `index` in its buffer, at the domain's first position.
    PS_SLOT_START,         // Of position track `index`.
    PS_SLOT_LOOP_STRIDE,   // Of track `index` on loop `axis`.
    PS_SLOT_EXTENT,        // Of field `index`, on `axis` counted back from its plane's last.
    PS_SLOT_STRIDE,        // Likewise.
    PS_SLOT_SIZE,          // Of field `index`, in scalars.
    PS_SLOT_DOMAIN_EXTENT, // Of the enclosing shape, on `axis` counted back from its last.
    PS_SLOT_COUNT,         // Of loop `axis`.
    PS_SLOT_LAUNCH_PARAM   // `index`
} ps_slot_kind;

typedef struct {
    ps_slot_kind kind;
    int index, axis;
    ps_scalar type;
    int offset; // In the struct.
} ps_slot;

static inline ps_slot ps_slot_of(const ir_inst *inst) {
    return (ps_slot){.kind = (ps_slot_kind)inst->detail.kind,
                     .index = inst->detail.index,
                     .axis = inst->detail.axis,
                     .type = inst->type};
}

// Kernel templates: the loops round the element's body. The last is text, in emit/opencl.
typedef enum {
    PS_TEMPLATE_MAP_PLAIN,
    PS_TEMPLATE_MAP_GROUPS,
    PS_TEMPLATE_MAP_CPU,
    PS_TEMPLATE_MAP_GPU,
    PS_TEMPLATE_MAP_ROWS,
    PS_TEMPLATE_MAP_SCALAR,
    PS_TEMPLATE_PRODUCT_CPU,
    PS_TEMPLATE_PRODUCT_GPU,
    PS_TEMPLATE_FOLD_SERIAL,
    PS_TEMPLATE_FOLD_BLOCKS,
    PS_TEMPLATE_FOLD_NARROW,
    PS_TEMPLATE_FOLD_TEAM,
    PS_TEMPLATE_FOLD_COLUMNS,
    PS_TEMPLATE_SCAN,
    PS_TEMPLATE_SCAN_TILES
} ps_template;

// Entry points. A map, a fold by teams and a scan in one pass have only the first. A checked
// fold has one more, after its template's.
enum { PS_ENTRY_ELEMENTS, PS_ENTRY_PARTIALS, PS_ENTRY_SCAN };

enum {
    PS_SERIAL_RUN = 16,       // Terms that a work-item adds up in turn before it pairs the sums.
    PS_SERIAL_DEPTH = 16,     // So a segment has under 2^PS_SERIAL_DEPTH runs.
    PS_WARP = 32,             //
    PS_PARTIALS_PER_STEP = 4, // Partial results that a member of a team takes at once.
    PS_ROOMY_AXIS = 16,       // It fills a vector.
    PS_SCAN_RADIX = 256
};

typedef struct {
    ps_template kind;
    int width, height; // Instances that one step takes, on the inner axis and the one before it.
    bool is_simd;      // Those on the inner axis are a vector's lanes.
    bool is_pitched;   // They are a work-group's width apart, so that scalar accesses coalesce.
    bool has_bins, has_large_bins;
    bool pairs_vectors; // The body is a long chain, so two steps are interleaved to fill its waits.
    bool has_loops;     // An instance may take long.
    int work;           // Of an instance that has none, in additions of floats.
    bool has_short_body; // Worth a second copy, for the steps that are whole.
    int widest_group;    // In tiles, where rows of a work-group share what they read; else 0.
    int block;           // The most vectors of results that a core takes side by side.
    int loads;           // Steps that a member of a team has in flight at once.
    int chunk;           // The most rows of a scan's tile for each member.
    int radix;           // Of the tree of those tiles' totals.
    bool is_one_pass;    // A scan whose work-groups wait for each other.
    int group_size;      // The most that the template can use.
} ps_strategy;

// What a variant tells its launches, so that those with long loops can ask for a better one.
typedef struct {
    // For a product, these compute from slots the rounds of its longest loop, and the key's bits.
    const ir_function *rounds, *idle_clamps; // Otherwise NULL.
    unsigned axes[PS_SIDE_COUNT];
    int lanes, sum_bytes, most_instances; // The last is of a tile, counting a vector as one.
    // The slots that keep its loops over a window from being written out.
    ps_slot bounds[PS_MAX_BOUNDS];
    int bound_count;
    bool is_for_few; // There is a variant for launches that have few instances.
} ps_offer;

// The room for a block of a product on a CPU. Its sums should stay in the second cache.
enum { PS_MOST_BLOCK_VECTORS = 16 };

static inline int ps_most_block_rows(int vector_bytes) {
    int rows = 256;
    while (rows * vector_bytes > 16 * 1024)
        rows /= 2;
    return rows;
}

// Every entry takes the parameters' buffers, the error buffer if it can fault, scratch memory
// if it folds, scans or has large bins, and then the struct: by value, or in a last buffer if it
// spills.
typedef struct {
    const char *source, *options;
    const char *const *entry_names;
    int entry_count;
    ps_strategy strategy;
    ps_offer offer;
    const int *buffer_params;
    int buffer_count;
    bool can_fault, prints, spills;
    const ps_slot *slots;
    int slot_count, struct_bytes, accumulator_bytes, bin_bytes;
    ps_arena arena;
} ps_variant;

#endif
