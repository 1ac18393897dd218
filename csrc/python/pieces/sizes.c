// How large the pieces are, and how many devices may share them.
#include "python/pieces/job.h"

#include "base/integers.h"
#include "python/stream/aliases.h"
#include "runtime/launch/state.h"

enum {
    USUAL_PIECE_BYTES = 96 << 20,
    INSTANCES_PER_UNIT = 2048, // What keeps one of a GPU's compute units busy.
    PIECES_PER_LANE = 16,      // Enough for devices of unlike speeds to end together.
    PROBES_PER_LANE = 2,       // The first may have to build the kernel, so the second is timed.
    PROBES_PER_PIECE = 16,
    ALIGNED_ROWS = 64,
    // Two pieces are on a device at once. The third is for scratch memory and for merging.
    PIECES_OF_ROOM = 3,
    LARGEST_RADIX = 256
};

static int64_t instances_in_row(const ps_pieces *job) {
    return ps_shape_size(ps_domain_counts(&job->whole->launch.domain)) / ps_pieces_row_count(job);
}

// In doubles, which cannot overflow. A vout with no bound is a guess, which lanes correct.
static double share_bytes(const ps_pieces *job, int index, int64_t rows) {
    const ps_share *share = &job->shares[index];
    const ps_domain *domain = &job->whole->launch.domain;
    if (share->kind == PS_SHARE_PUSHED) {
        double pushes = (double)ps_greatest(ps_call_param(job->whole, index)->push_bound, 1);
        double each = sizeof(int64_t) + 2 * pushes * (double)ps_element_bytes(job->whole, index);
        return (double)(rows * instances_in_row(job)) * each;
    }
    int64_t taken = (rows - 1) * llabs(domain->step[job->axis]) + 1;
    PyArrayObject *array = job->whole->operands[index].array;
    if (share->kind == PS_SHARE_FOLDED)
        taken = ps_greatest(rows / ps_pieces_fold_rows(job), 1);
    else if (share->kind == PS_SHARE_WINDOW)
        taken = ps_least(taken + 2 * share->depth, PyArray_DIM(array, 0));
    else if (share->kind != PS_SHARE_CUT)
        return 0;
    else if (job->whole->arguments[index].is_resized)
        taken = (int64_t)((double)(taken - 1) / (double)domain->shape[job->axis] *
                          (double)PyArray_DIM(array, share->axis)) +
                2;
    return (double)taken * (double)share->row_bytes;
}

static double piece_bytes(const ps_pieces *job, int64_t rows) {
    double total = 0;
    for (int index = 0; index < ps_pieces_param_count(job); index++)
        total += share_bytes(job, index, rows);
    return total;
}

// At least 1.
static int64_t rows_within(const ps_pieces *job, int64_t bytes) {
    int64_t fits = 1, most = ps_pieces_row_count(job);
    while (fits < most) {
        int64_t middle = most - (most - fits) / 2;
        if (piece_bytes(job, middle) <= (double)bytes)
            fits = middle;
        else
            most = middle - 1;
    }
    return fits;
}

static int64_t bytes_of_kind(const ps_pieces *job, ps_share_kind kind) {
    int64_t total = 0;
    for (int index = 0; index < ps_pieces_param_count(job); index++)
        total += job->shares[index].kind == kind ? job->shares[index].row_bytes : 0;
    return total;
}

static int64_t spare_bytes(const ps_device *device) {
    return ps_least(device->memory_limit, device->total_memory) - device->memory.live;
}

static const ps_device *fullest_device(const ps_pieces *job) {
    const ps_device *fullest = job->lanes->device;
    for (int lane = 1; lane < job->lane_count; lane++)
        if (spare_bytes(job->lanes[lane].device) < spare_bytes(fullest))
            fullest = job->lanes[lane].device;
    return fullest;
}

static int64_t room_for_pieces(const ps_pieces *job) {
    return spare_bytes(fullest_device(job)) - bytes_of_kind(job, PS_SHARE_RESIDENT);
}

static int64_t largest_allocation(const ps_pieces *job) {
    int64_t bytes = INT64_MAX;
    for (int lane = 0; lane < job->lane_count; lane++)
        bytes = ps_least(bytes, job->lanes[lane].device->max_allocation);
    return bytes;
}

static bool smallest_piece_fits(const ps_pieces *job) {
    for (int index = 0; index < ps_pieces_param_count(job); index++)
        if (job->shares[index].kind == PS_SHARE_RESIDENT &&
            job->shares[index].row_bytes > largest_allocation(job))
            return false;
    return piece_bytes(job, job->unit) <= (double)room_for_pieces(job);
}

// The fewest rows that make whole groups of instances.
static int64_t find_unit(const ps_pieces *job) {
    int64_t group = ps_greatest(job->whole->signature->group_size, 1), rows = 1;
    while (rows * (instances_in_row(job) % group) % group)
        rows++;
    return ps_least(rows, ps_pieces_row_count(job));
}

static int refuse_for_memory(const ps_pieces *job) {
    const ps_device *device = fullest_device(job);
    int largest = PS_WHOLE_CALL;
    double bytes = piece_bytes(job, job->unit);
    for (int index = 0; index < ps_pieces_param_count(job); index++) {
        const ps_share *share = &job->shares[index];
        if (share->kind == PS_SHARE_RESIDENT && (double)share->row_bytes > bytes) {
            largest = index;
            bytes = (double)share->row_bytes;
        }
    }
    const char *what = "the smallest piece", *remedy = "reshape the data to have shorter rows";
    if (largest != PS_WHOLE_CALL) {
        what = "this argument, which every piece may need,";
        remedy = ps_pieces_role(job, largest) == PS_ROLE_INPUT || job->shares[largest].depth >= 0
                     ? "pass a smaller one"
                     : "if each instance subscripts it only near its own position on the first "
                       "axis, say how near with ps.chunked(..., depth=)";
    }
    ps_call_raise(job->whole, largest, ps_py.memory_error,
                  "%s takes %lld bytes, and there is no room for that on %s (live: %lld bytes; "
                  "memory_limit: %lld bytes; max_allocation: %lld bytes); %s, or raise the limit",
                  what, (long long)bytes, device->name, (long long)device->memory.live,
                  (long long)device->memory_limit, (long long)largest_allocation(job), remedy);
    return -1;
}

// `b` is written.
static bool is_same_view(PyArrayObject *a, PyArrayObject *b) {
    int64_t shift = 0;
    return ps_py_find_alias_shift(b, a, &shift) &&
           (intptr_t)PyArray_DATA(a) + shift == (intptr_t)PyArray_DATA(b) &&
           PyArray_ITEMSIZE(a) == PyArray_ITEMSIZE(b) && PyArray_SAMESHAPE(a, b) &&
           PyArray_CompareLists(PyArray_STRIDES(a), PyArray_STRIDES(b), PyArray_NDIM(a));
}

static bool is_overtaken(const ps_pieces *job, int index) {
    const ps_operand *operands = job->whole->operands;
    if (job->shares[index].kind != PS_SHARE_WINDOW || !job->shares[index].is_tangled)
        return false;
    for (int other = 0; other < ps_pieces_param_count(job); other++)
        if (ps_pieces_role(job, other) == PS_ROLE_OUTPUT && operands[other].array &&
            is_same_view(operands[index].array, operands[other].array))
            return true;
    return false;
}

// Pieces that depend on the ones before stay on one device. So do those that write to a stream.
static void limit_lanes(ps_pieces *job) {
    job->looks_ahead = true;
    for (int index = 0; index < ps_pieces_param_count(job); index++) {
        ps_share *share = &job->shares[index];
        ps_role role = ps_pieces_role(job, index);
        const ps_py_stream *stream = job->whole->operands[index].stream;
        bool is_scatter = role == PS_ROLE_SCATTER;
        share->is_overtaken = is_overtaken(job, index);
        job->looks_ahead &= !(is_scatter && share->kind == PS_SHARE_WINDOW);
        if (stream && (is_scatter || role == PS_ROLE_OUTPUT)) {
            job->lanes->device = stream->device;
            job->lane_count = 1;
        }
        if (share->is_overtaken || !job->looks_ahead ||
            (is_scatter && !ps_scatter_combiner(job->whole->plan->kernel, index)))
            job->lane_count = 1;
    }
}

static int64_t preferred_rows(const ps_pieces *job) {
    if (job->chunk_bytes)
        return rows_within(job, job->chunk_bytes);
    int64_t rows = rows_within(job, USUAL_PIECE_BYTES);
    for (int lane = 0; lane < job->lane_count; lane++) {
        const ps_device *device = job->lanes[lane].device;
        int64_t busy = (int64_t)device->compute_units * INSTANCES_PER_UNIT;
        if (!device->is_cpu && !job->whole->plan->accumulator_count)
            rows = ps_greatest(rows, busy / instances_in_row(job));
    }
    int64_t shared = ps_pieces_row_count(job) / PIECES_PER_LANE / job->lane_count;
    return job->lane_count > 1 ? ps_least(rows, ps_greatest(shared, 1)) : rows;
}

// Pieces that start alike in memory can all use one variant of the kernel.
static int64_t round_rows(const ps_pieces *job, int64_t rows) {
    int64_t multiple = job->unit * (rows / job->unit >= 16 * ALIGNED_ROWS ? ALIGNED_ROWS : 1);
    return ps_greatest(rows / multiple * multiple, job->unit);
}

// Otherwise one piece on a slow device could outlast all the others on a fast one.
static void add_probes(ps_pieces *job) {
    int64_t all = ps_pieces_row_count(job), count = (int64_t)PROBES_PER_LANE * job->lane_count;
    int64_t rows = round_rows(job, job->rows / PROBES_PER_PIECE);
    if (job->lane_count == 1 || job->chunk_bytes || job->group_rows < all || count * rows >= all)
        return;
    job->probe_count = count;
    job->probe_rows = rows;
    job->piece_count = job->pieces_per_group = count + (all - count * rows - 1) / job->rows + 1;
}

static void choose_rows(ps_pieces *job, int64_t budget) {
    int64_t all = ps_pieces_row_count(job), fold_rows = ps_pieces_fold_rows(job);
    int64_t rows = ps_least(preferred_rows(job), rows_within(job, budget));
    bool merges = rows < fold_rows;
    job->unit = merges ? 1 : job->unit * fold_rows;
    job->rows = rows == all ? all : round_rows(job, rows);
    job->group_rows = merges ? fold_rows : all;
    job->pieces_per_group = (job->group_rows - 1) / job->rows + 1;
    job->piece_count = all / job->group_rows * job->pieces_per_group;
    job->looks_ahead &= piece_bytes(job, job->rows) <= (double)budget;
    job->lane_count = (int)ps_least(job->lane_count, job->piece_count);
    add_probes(job);
    if (merges) {
        int64_t partial = ps_greatest(bytes_of_kind(job, PS_SHARE_FOLDED), 1);
        job->radix = ps_least(ps_least(budget, USUAL_PIECE_BYTES) / partial - 1, LARGEST_RADIX);
        job->radix = ps_greatest(job->radix, 2);
    }
}

// What would stop the whole launch must stop its first piece.
static int check_whole(const ps_pieces *job) {
    ps_launch launch = job->whole->launch;
    ps_error err;
    ps_status status = PS_OK;
    for (int lane = 0; lane < job->lane_count && status == PS_OK; lane++) {
        launch.device = job->lanes[lane].device;
        status = ps_check_launch(&launch, launch.kernel->ir, &err);
    }
    return ps_py_check(status, &err);
}

int ps_pieces_plan(ps_pieces *job) {
    if (check_whole(job) < 0 || ps_pieces_share_out(job) < 0)
        return -1;
    job->unit = find_unit(job);
    limit_lanes(job);
    while (!smallest_piece_fits(job)) {
        if (!ps_pieces_add_window(job))
            return refuse_for_memory(job);
        limit_lanes(job);
    }
    choose_rows(job, ps_least(room_for_pieces(job) / PIECES_OF_ROOM, largest_allocation(job)));
    return 0;
}

ps_piece ps_pieces_piece(const ps_pieces *job, int64_t number) {
    if (number < job->probe_count)
        return (ps_piece){number, number * job->probe_rows, job->probe_rows};
    int64_t group = number / job->pieces_per_group;
    int64_t within = job->probe_count * job->probe_rows +
                     (number % job->pieces_per_group - job->probe_count) * job->rows;
    return (ps_piece){number, group * job->group_rows + within,
                      ps_least(job->rows, job->group_rows - within)};
}
