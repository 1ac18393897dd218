// The host's half of a product: the shapes of its tiles and blocks.
#include "base/processor/processor.h"
#include "runtime/launch/passes/passes.h"

enum {
    SHORTEST_SIDE = 8, // Of a GPU's block.
    FEWEST_ROWS = 8,   // With less than these three, staging costs more than it saves.
    FEWEST_COLUMNS = 4,
    FEWEST_ROUNDS = 2,
    GPU_GROUP_SIZE = 128,
    GPU_REGISTER_BYTES = 256, // For a work-item's sums.
    LONGEST_TILE_SIDE = 8,
    SMALLEST_GPU_BLOCK = 256,
    LONGEST_GPU_BLOCK = 128,
    GROUPS_PER_UNIT = 2,
    WIDEST_CPU_TILE = 4,
    FEW_VECTORS = 2,
    PACKING_COST = 8 // Of a vector, in rounds of one.
};

typedef struct {
    int64_t sides[PS_SIDE_COUNT]; // A CPU counts its columns in vectors.
    int64_t batch;
} product_shape;

static product_shape measure(const ps_nest *nest, const ps_offer *offer) {
    product_shape shape = {{1, 1}, 1};
    for (int axis = 0; axis < nest->rank; axis++) {
        int64_t *size = offer->axes[PS_ROWS] >> axis & 1      ? &shape.sides[PS_ROWS]
                        : offer->axes[PS_COLUMNS] >> axis & 1 ? &shape.sides[PS_COLUMNS]
                                                              : &shape.batch;
        *size *= ps_divide_up(nest->counts[axis], axis == nest->rank - 1 ? offer->lanes : 1);
    }
    return shape;
}

static int64_t count_blocks(product_shape shape, int64_t height, int64_t width) {
    return shape.batch * ps_divide_up(shape.sides[PS_ROWS], height) *
           ps_divide_up(shape.sides[PS_COLUMNS], width);
}

// The largest power of two, up to `wanted`, whose sums fit `register_bytes`.
static int tile_size(const ps_offer *offer, int wanted, int register_bytes) {
    while (wanted > 1 && (wanted > offer->most_instances ||
                          wanted * offer->lanes * offer->sum_bytes > register_bytes))
        wanted /= 2;
    return wanted;
}

// A block grows on its shorter side, for as long as there are enough blocks to fill the device.
static void grow_gpu_block(const ps_nest *nest, product_shape shape, int most, int *block) {
    int64_t wanted = (int64_t)GROUPS_PER_UNIT * nest->launch->device->compute_units;
    for (int size = block[0] * block[1]; size < most; size *= 2) {
        bool can_grow[PS_SIDE_COUNT];
        for (ps_side side = 0; side < PS_SIDE_COUNT; side++)
            can_grow[side] = block[side] < ps_least(shape.sides[side], LONGEST_GPU_BLOCK);
        ps_side side = can_grow[PS_ROWS] && (!can_grow[PS_COLUMNS] || block[0] < block[1])
                           ? PS_ROWS
                           : PS_COLUMNS;
        int64_t blocks = count_blocks(shape, block[PS_ROWS] << (side == PS_ROWS),
                                      block[PS_COLUMNS] << (side == PS_COLUMNS));
        if (!can_grow[side] || (size >= SMALLEST_GPU_BLOCK && blocks < wanted))
            return;
        block[side] *= 2;
    }
}

// A square tile reads least from the panels. Half a group gives a small block larger tiles.
static void shape_for_gpu(const ps_nest *nest, const ps_offer *offer, ps_sizes_key *sizes) {
    enum { SHORTEST_GROUP_SIDE = 4, SMALL_TILE = 16 };
    int most = tile_size(offer, LONGEST_TILE_SIDE * LONGEST_TILE_SIDE, GPU_REGISTER_BYTES);
    int block[] = {SHORTEST_SIDE, SHORTEST_SIDE}, tile[] = {1, 1}, members = GPU_GROUP_SIZE;
    grow_gpu_block(nest, measure(nest, offer), most * members, block);
    int size = block[PS_ROWS] * block[PS_COLUMNS];
    if (size <= members / 2 * ps_least(most, SMALL_TILE))
        members /= 2;
    for (; size > members; size /= 2) {
        ps_side side = tile[PS_ROWS] <= tile[PS_COLUMNS] ? PS_ROWS : PS_COLUMNS;
        tile[block[side] / tile[side] > SHORTEST_GROUP_SIDE ? side : !side] *= 2;
    }
    for (ps_side side = 0; side < PS_SIDE_COUNT; side++) {
        sizes->tile[side] = (uint8_t)tile[side];
        sizes->group[side] = (uint8_t)(block[side] / tile[side]);
    }
}

// Half of the vector registers hold sums.
static void shape_for_cpu(const ps_nest *nest, const ps_offer *offer, ps_sizes_key *sizes) {
    int size = tile_size(offer, WIDEST_CPU_TILE * WIDEST_CPU_TILE, ps_vector_register_bytes() / 2);
    int64_t vectors = measure(nest, offer).sides[PS_COLUMNS];
    int width = (int)ps_greatest(size / WIDEST_CPU_TILE, 1);
    while (ps_divide_up(vectors, width) * width > vectors + vectors / 4)
        width /= 2;
    sizes->tile[PS_ROWS] = (uint8_t)ps_least(size / width, LONGEST_TILE_SIDE);
    sizes->tile[PS_COLUMNS] = (uint8_t)width;
    sizes->group[PS_ROWS] = sizes->group[PS_COLUMNS] = 1;
    sizes->has_few_columns = vectors <= FEW_VECTORS;
}

bool ps_shape_product(ps_nest *nest, const ps_offer *offer, int64_t rounds) {
    product_shape shape = measure(nest, offer);
    int64_t columns = shape.sides[PS_COLUMNS] * offer->lanes;
    if (rounds < FEWEST_ROUNDS || rounds >= PS_NARROW_LIMIT || shape.sides[PS_ROWS] < FEWEST_ROWS ||
        columns < FEWEST_COLUMNS ||
        ps_greatest(ps_greatest(shape.sides[PS_ROWS], columns), shape.batch) >= PS_NARROW_LIMIT)
        return false;
    if (offer->lanes == 1 && nest->key->target.max_group_size < GPU_GROUP_SIZE)
        return false;
    (offer->lanes > 1 ? shape_for_cpu : shape_for_gpu)(nest, offer, &nest->key->sizes);
    return true;
}

// Tries each width, with the heights that make a whole number of blocks for each core.
static void cut_for_cores(ps_run *run, product_shape shape, int64_t *best) {
    enum { TURNS_TO_TRY = 3 };
    const ps_offer *offer = &run->variant->offer;
    const uint8_t *tile = run->nest.key->sizes.tile;
    int64_t cores = ps_compute_units(run), rows = shape.sides[PS_ROWS], least_cost = INT64_MAX;
    int64_t tallest = ps_most_block_rows(offer->lanes * offer->sum_bytes);
    for (int64_t width = tile[PS_COLUMNS]; width <= PS_MOST_BLOCK_VECTORS;
         width += tile[PS_COLUMNS]) {
        int64_t strips = count_blocks(shape, rows, width);
        int64_t fewest = ps_divide_up(count_blocks(shape, tallest, width), cores);
        for (int64_t turns = fewest; turns < fewest + TURNS_TO_TRY; turns++) {
            int64_t height = ps_divide_up(rows, turns * cores / strips);
            height = ps_divide_up(height, tile[PS_ROWS]) * tile[PS_ROWS];
            int64_t block =
                height * width + PACKING_COST * (width + ps_divide_up(height, offer->lanes));
            int64_t cost = ps_divide_up(count_blocks(shape, height, width), cores) * block;
            if (cost < least_cost) {
                least_cost = cost;
                best[PS_ROWS] = height;
                best[PS_COLUMNS] = width;
            }
        }
    }
}

ps_status ps_queue_product(ps_run *run, ps_error *err) {
    const ps_sizes_key *sizes = &run->nest.key->sizes;
    product_shape shape = measure(&run->nest, &run->variant->offer);
    if (run->group_size != run->variant->strategy.group_size)
        return ps_error_set(err, PS_DEVICE_ERROR,
                            "%s needs groups of %d, which %s cannot run; pass optimize=False",
                            run->nest.kernel->signature.name, run->variant->strategy.group_size,
                            run->nest.launch->device->name);
    int64_t block[PS_SIDE_COUNT];
    for (ps_side side = 0; side < PS_SIDE_COUNT; side++)
        block[side] = (int64_t)sizes->tile[side] * sizes->group[side];
    if (run->variant->strategy.is_simd)
        cut_for_cores(run, shape, block);
    run->params[PS_LAUNCH_BLOCK_ROWS] = block[PS_ROWS];
    run->params[PS_LAUNCH_BLOCK_VECTORS] = block[PS_COLUMNS];
    return ps_dispatch_pass(run, PS_ENTRY_ELEMENTS,
                            count_blocks(shape, block[PS_ROWS], block[PS_COLUMNS]), err);
}
