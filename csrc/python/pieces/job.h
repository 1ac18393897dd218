// A call that runs in pieces along one axis of its domain.
//
// The whole call is checked once and never launched. Each piece is a call of its own on views of
// the host arrays, which is then moved to its place in the whole (runtime/launch/block.h). A lane
// is one device's share of the work: it takes the next piece whenever it has room for one.
#ifndef PS_PYTHON_PIECES_JOB_H
#define PS_PYTHON_PIECES_JOB_H

#include "python/call/steps.h"
#include "runtime/launch/block.h"

typedef enum {
    PS_SHARE_VALUE,    // A constant that is passed by value.
    PS_SHARE_RESIDENT, // On each device, whole, for as long as its lane works.
    PS_SHARE_CUT,      // A `<>` argument, of which a piece takes its own rows.
    PS_SHARE_WINDOW,   // A gather or a scatter, of which a piece takes its rows and a halo.
    PS_SHARE_FOLDED,   // An accumulator.
    PS_SHARE_PUSHED    // A vout.
} ps_share_kind;

// How one parameter is shared out among the pieces.
typedef struct {
    ps_share_kind kind;
    int axis;          // The argument's own that is cut.
    int64_t row_bytes; // On a device, for one index of that axis; of a resident, for all of it.
    int64_t depth;     // Of a window's halo; or PS_ANY_DEPTH if none was given for it.
    bool is_named;     // By depth=, which makes it a window whatever its size.
    bool is_tangled;   // A host array that overlaps another argument, so a copy stands in for it.
    bool is_overtaken; // A window whose very rows an output replaces, piece by piece.
    // The whole array, if it is on the host. A folded one leads with the fold's shape.
    PyArrayObject *array;
    PyObject *result; // What the call returns for it; until the end, a vout's parts by first row.
} ps_share;

// What the other lanes need to know of one.
typedef struct {
    ps_device *device;
    bool has_started, has_ended;
    double row_ns; // 0 until it is known.
    // By parameter: its own copies of the scatter targets. NULL in the first lane.
    PyObject *targets;
} ps_lane_record;

typedef struct {
    ps_call *whole; // Borrowed.
    ps_share *shares;
    ps_lane_record *lanes;
    int lane_count;
    PyObject *progress; // Called with the rows done and their total, unless NULL.

    // These three are set by the caller.
    bool is_automatic; // A plain call's.
    bool has_depth;
    int64_t chunk_bytes; // 0 leaves the size of a piece open.

    // Rows are the domain's positions on `axis`, counted from 0. They come in groups, which no
    // piece straddles: one for each result of a fold that needs merging, or else one for all.
    int axis;
    int64_t rows, unit; // The most in a piece, and what their number must be a multiple of.
    int64_t group_rows, pieces_per_group, piece_count;
    // The first pieces may be small ones, which show a device's speed before it takes a large one.
    int64_t probe_count, probe_rows;
    bool looks_ahead; // A lane may queue a piece before the last has come back.

    int64_t radix; // How many partial results are merged at once; 0 if there are none.
    // If there are, these make them, merge them into others, and merge them into the result.
    ps_call_plan partial, merger, last_merger;
    struct ps_pile *piles; // Of partial results.

    int64_t next_piece, rows_done;
    bool is_stopped, is_interrupted;
    PyObject *fault; // The first, if the work went on after it.
} ps_pieces;

typedef struct {
    int64_t number, first, count; // It is rows `first` to `first + count - 1`.
} ps_piece;

static inline int ps_pieces_param_count(const ps_pieces *job) {
    return job->whole->signature->param_count;
}

static inline ps_role ps_pieces_role(const ps_pieces *job, int index) {
    return ps_call_param(job->whole, index)->role;
}

static inline int64_t ps_pieces_row_count(const ps_pieces *job) {
    return job->whole->launch.domain.count[job->axis];
}

// Rows that fold into one row of the result.
static inline int64_t ps_pieces_fold_rows(const ps_pieces *job) {
    bool folds = job->whole->plan->accumulator_count > 0;
    return folds ? ps_pieces_row_count(job) / job->whole->launch.fold_shape[job->axis] : 1;
}

// job.c. *job starts zeroed, and must be cleared whether or not this succeeds.
int ps_pieces_init(ps_pieces *job, ps_call *whole, ps_device *const *devices, int count);
void ps_pieces_clear(ps_pieces *job);
// False for a domain with no axis or no position, which only an ordinary call can run.
bool ps_pieces_can_cut(const ps_call *whole);
bool ps_call_has_unbounded_vout(const ps_call *call);
// Between planning and work: allocates the results, and copies what they would overwrite.
int ps_pieces_begin(ps_pieces *job);
// Once every lane has ended: what the call returns.
PyObject *ps_pieces_finish(ps_pieces *job);
// The NumPy function that joins two accumulations into a scatter target, or NULL if there is none.
const char *ps_scatter_combiner(const ps_kernel *kernel, int index);

// automatic.c. With false, plain calls always run whole. Returns the old setting.
bool ps_pieces_allow_automatic(bool allow);

// shares.c
// The device memory that a parameter needs if it is not cut: 0 for a stream, which has it already.
// With `may_borrow`, host memory that the device can use in place counts for nothing too.
int64_t ps_whole_bytes(ps_call *whole, int index, bool may_borrow);
// What one element of a parameter takes, without the axes that its argument decides.
int64_t ps_element_bytes(const ps_call *call, int index);
// Sets the axis, and all of each share but its array and result.
int ps_pieces_share_out(ps_pieces *job);
// Makes a window of the largest resident that can be one. Returns false if none can.
bool ps_pieces_add_window(ps_pieces *job);

// sizes.c: shares out the parameters and sizes the pieces. Raises OutOfMemoryError if none fits.
int ps_pieces_plan(ps_pieces *job);
ps_piece ps_pieces_piece(const ps_pieces *job, int64_t number);

// rows.c
// The indices that a piece takes of a cut argument or a window.
ps_interval ps_pieces_rows(const ps_pieces *job, int index, ps_piece piece);
// A view of those indices on `axis`.
PyArrayObject *ps_rows_of(PyArrayObject *array, int axis, ps_interval rows);
// Asks the system to start reading what the piece takes of mapped files.
void ps_pieces_read_ahead(const ps_pieces *job, ps_piece piece);

// lane.c: does one lane's share of the work. A failure stops the other lanes too.
int ps_pieces_work(ps_pieces *job, int number);

// parts.c: the calls that a lane makes.
// The rows of an overtaken window that a lane took last, as they were before the call.
typedef struct {
    PyArrayObject *values;
    ps_interval rows;
} ps_kept_rows;
// Holds the resident arguments on the lane's device.
ps_call *ps_pieces_settle_in(ps_pieces *job, int lane);
// Binds a host array that has been checked as part of the whole. Takes over `array`, even NULL.
int ps_part_bind(ps_call *part, int index, PyArrayObject *array);
// Places what was bound, takes the other arguments from `residents`, and shapes the accumulators.
int ps_part_place(const ps_pieces *job, ps_call *part, const ps_call *residents, bool has_initial);
// Queues a call that has been placed, as a block of a larger one.
int ps_part_launch(ps_call *part, const ps_block *block);
// Uploads and queues a piece. `kept` has a place for each parameter. Sets *is_placed if it gets as
// far as the launch.
ps_call *ps_pieces_queue(ps_pieces *job, const ps_call *residents, ps_kept_rows *kept,
                         ps_piece piece, bool *is_placed);
// Brings back the host outputs of a call whose launch has ended.
int ps_part_download(const ps_call *part);

// partials.c
// Where the piece leaves its fold.
PyArrayObject *ps_pieces_fold_target(ps_pieces *job, int index, ps_piece piece);
// Notes that it is there, and merges whatever that completes.
int ps_pieces_merge(ps_pieces *job, const ps_call *residents, ps_piece piece);
void ps_pieces_drop_partials(ps_pieces *job);
int ps_pieces_plan_merges(ps_pieces *job);
// *plan starts zeroed, and must be cleared whether or not these succeed.
// For the reduction `kernel` on part of its domain.
int ps_partial_plan_init(ps_call_plan *plan, ps_kernel *kernel);
// For merging the results of that into another such, or with `is_last` into `kernel`'s own.
int ps_merger_plan_init(ps_call_plan *plan, ps_kernel *kernel, bool is_last);

#endif
