// One device's share of the work. It queues each piece before it collects the one before, so that
// the host reads, uploads and downloads while the device computes.
#include "python/pieces/job.h"

#include "base/wait.h"
#include "runtime/device/pipeline.h"
#include "runtime/graph/graph.h"
#include "runtime/launch/faults/faults.h"

enum { PATIENCE_NS = 250000000, SUCCESSES_TO_GROW = 8 };

typedef struct {
    ps_call *call; // NULL if there is none.
    ps_piece piece;
    ps_milestone end;
} flight;

typedef struct {
    ps_pieces *job;
    ps_lane_record *record;
    ps_pipeline pipeline;
    ps_call *residents;
    ps_kept_rows *kept;
    ps_piece claimed;  // What is left of it to queue.
    int64_t most_rows; // Less than a piece's after a shortage of memory.
    int64_t successes; // Since then.
    flight flying;
    int64_t collected;            // How many pieces.
    int64_t timed_rows, began_ns; // Those collected since then.
} lane;

// A lane leaves the last pieces to faster ones, if they would end them all before it ended one.
static bool would_hold_up_the_rest(const lane *self) {
    const ps_pieces *job = self->job;
    double own = self->record->row_ns, others = 0; // The latter in rows for each nanosecond.
    bool has_faster = false;
    for (const ps_lane_record *other = job->lanes; other < job->lanes + job->lane_count; other++) {
        if (other == self->record || other->has_ended || other->row_ns <= 0)
            continue;
        others += 1 / other->row_ns;
        has_faster |= 2 * other->row_ns < own;
    }
    int pieces = self->flying.call ? 2 : 1;
    return has_faster && (double)(job->piece_count - job->next_piece) < pieces * own * others;
}

static bool claim(lane *self) {
    ps_pieces *job = self->job;
    if (self->claimed.count > 0)
        return true;
    int64_t own_probe = self->claimed.number + job->lane_count;
    if (own_probe < job->probe_count) {
        self->claimed = ps_pieces_piece(job, own_probe);
        return true;
    }
    if (job->next_piece == job->piece_count || would_hold_up_the_rest(self))
        return false;
    self->claimed = ps_pieces_piece(job, job->next_piece++);
    if (job->next_piece < job->piece_count)
        ps_pieces_read_ahead(job, ps_pieces_piece(job, job->next_piece));
    return true;
}

static void drop(lane *self, flight *piece) {
    if (piece->call)
        ps_call_release(piece->call);
    piece->call = NULL;
    ps_pipeline_forget(&self->pipeline, &piece->end);
}

static bool has_windows(const ps_pieces *job) {
    for (int index = 0; index < ps_pieces_param_count(job); index++)
        if (job->shares[index].kind == PS_SHARE_WINDOW)
            return true;
    return false;
}

// As in one launch, a write out of range does not stop the others. A halo that is too thin does.
static int settle_faults(ps_pieces *job, ps_call *call) {
    ps_error err;
    ps_status status = call->watch ? ps_faults_settle(&call->watch, &err) : PS_OK;
    if (status != PS_BOUNDS_ERROR || has_windows(job))
        return ps_py_check(status, &err);
    if (!job->fault)
        job->fault = PyUnicode_FromFormat("%s", err.message);
    return job->fault ? 0 : -1;
}

static int keep_pushes(const ps_pieces *job, const flight *done, int index) {
    const ps_operand *operand = &done->call->operands[index];
    PyArrayObject *values = operand->array ? (PyArrayObject *)Py_NewRef(operand->array)
                                           : ps_py_stream_fetch(operand->stream);
    PyObject *part = Py_BuildValue("(LN)", (long long)done->piece.first, values);
    int result = part ? PyList_Append(job->shares[index].result, part) : -1;
    Py_XDECREF(part);
    return result;
}

static int bring_back(lane *self, const flight *done) {
    ps_error err;
    if (ps_py_check(ps_pipeline_wait(&self->pipeline, done->end, &err), &err) < 0 ||
        settle_faults(self->job, done->call) < 0 || ps_part_download(done->call) < 0)
        return -1;
    for (int index = 0; index < ps_pieces_param_count(self->job); index++)
        if (self->job->shares[index].kind == PS_SHARE_PUSHED &&
            keep_pushes(self->job, done, index) < 0)
            return -1;
    return 0;
}

// The first piece may have had to build the kernel, so its time counts only until there is another.
static int note_progress(lane *self, int64_t rows) {
    ps_pieces *job = self->job;
    int64_t now = ps_now_ns();
    self->timed_rows += rows;
    self->record->row_ns = (double)(now - self->began_ns) / (double)self->timed_rows;
    if (self->collected++ == 0) {
        self->began_ns = now;
        self->timed_rows = 0;
    }
    job->rows_done += rows;
    if (!job->progress)
        return 0;
    PyObject *result = PyObject_CallFunction(job->progress, "LL", (long long)job->rows_done,
                                             (long long)ps_pieces_row_count(job));
    Py_XDECREF(result);
    return result ? 0 : -1;
}

static int collect(lane *self, flight *done) {
    if (!done->call)
        return 0;
    int result = bring_back(self, done);
    drop(self, done);
    if (result < 0 ||
        (self->job->radix && ps_pieces_merge(self->job, self->residents, done->piece) < 0))
        return -1;
    return note_progress(self, done->piece.count);
}

// A piece with a partial result has its own place in the tree of merges, so must stay whole.
static bool can_halve(const lane *self, ps_piece piece) {
    return !self->job->radix && piece.count >= 2 * self->job->unit;
}

// Another thread may take the room that was planned on, and a vout with no bound may need any
// amount. Neither that nor a fold has written anything by then.
static bool can_retry(const lane *self, ps_piece piece, bool is_placed) {
    const ps_call *whole = self->job->whole;
    return PyErr_ExceptionMatches(ps_py.memory_error) &&
           (!is_placed || whole->plan->accumulator_count || ps_call_has_unbounded_vout(whole)) &&
           (can_halve(self, piece) || self->flying.call);
}

static int retry_with_less(lane *self, ps_piece piece) {
    PyErr_Clear();
    if (can_halve(self, piece))
        self->most_rows = piece.count / self->job->unit / 2 * self->job->unit;
    self->successes = 0;
    return collect(self, &self->flying);
}

// One shortage must not slow all the rest of the run.
static void note_success(lane *self) {
    if (++self->successes % SUCCESSES_TO_GROW == 0 && self->most_rows < self->job->rows)
        self->most_rows *= 2;
}

// Until its speed is known, one of several lanes takes a piece at a time.
static bool looks_ahead(const lane *self) {
    return self->job->looks_ahead && (self->job->lane_count == 1 || self->collected > 1);
}

static int advance(lane *self) {
    ps_piece piece = self->claimed;
    piece.count = piece.count < self->most_rows ? piece.count : self->most_rows;
    bool is_placed = false;
    ps_call *call = ps_pieces_queue(self->job, self->residents, self->kept, piece, &is_placed);
    if (!call)
        return can_retry(self, piece, is_placed) ? retry_with_less(self, piece) : -1;
    note_success(self);
    self->claimed.first += piece.count;
    self->claimed.count -= piece.count;
    flight earlier = self->flying;
    self->flying = (flight){.call = call, .piece = piece};
    ps_error err;
    if (ps_py_check(ps_pipeline_mark(&self->pipeline, &self->flying.end, &err), &err) < 0) {
        drop(self, &earlier);
        return -1;
    }
    if (collect(self, &earlier) < 0)
        return -1;
    return looks_ahead(self) ? 0 : collect(self, &self->flying);
}

static int work(lane *self, int number) {
    ps_error err;
    if (ps_py_check(ps_pipeline_open(&self->pipeline, self->record->device, &err), &err) < 0 ||
        !(self->residents = ps_pieces_settle_in(self->job, number)))
        return -1;
    self->began_ns = ps_now_ns();
    while (!self->job->is_stopped && claim(self))
        if (PyErr_CheckSignals() < 0 || advance(self) < 0)
            return -1;
    self->record->has_ended = true;
    if (self->job->is_stopped)
        return 0;
    return collect(self, &self->flying) < 0 ? -1 : ps_part_download(self->residents);
}

// A queued piece cannot be cancelled, and on a CPU it is using the caller's own arrays. Ctrl-C
// waits for it only briefly. Returns -1 if there was another interrupt meanwhile.
static int let_pieces_end(lane *self) {
    if (!self->pipeline.connection || !self->record->device->shares_host_memory)
        return 0;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    ps_error err;
    ps_status status = PS_OK;
    bool has_ended = false;
    do
        status = ps_pipeline_rest(&self->pipeline, PATIENCE_NS, &has_ended, &err);
    while (status == PS_OK && !has_ended && !self->job->is_interrupted);
    if (!PyErr_Occurred()) {
        PyErr_Restore(type, value, traceback);
        return 0;
    }
    Py_XDECREF(type);
    Py_XDECREF(value);
    Py_XDECREF(traceback);
    return -1;
}

static int stop(lane *self) {
    ps_pieces *job = self->job;
    bool is_first = !job->is_stopped;
    if (is_first)
        job->is_interrupted = !PyErr_ExceptionMatches(PyExc_Exception);
    else // Whoever stopped it has the error to report.
        PyErr_Clear();
    job->is_stopped = true;
    return let_pieces_end(self) < 0 || is_first ? -1 : 0;
}

// Each lane's first piece, and its probes, are kept for it.
int ps_pieces_work(ps_pieces *job, int number) {
    if (job->is_stopped)
        return 0;
    int count = ps_pieces_param_count(job);
    lane self = {.job = job,
                 .record = &job->lanes[number],
                 .kept = PyMem_Calloc((size_t)count, sizeof(ps_kept_rows)),
                 .claimed = ps_pieces_piece(job, number),
                 .most_rows = job->rows};
    if (!self.kept)
        PyErr_NoMemory();
    int paused = ps_graph_pause();
    const bool *outer_flag = ps_interrupt_on(&job->is_stopped);
    int result = self.kept ? work(&self, number) : -1;
    ps_interrupt_on(outer_flag);
    ps_graph_resume(paused);
    if (result < 0 || job->is_stopped)
        result = stop(&self);
    drop(&self, &self.flying);
    if (self.residents)
        ps_call_release(self.residents);
    for (int index = 0; self.kept && index < count; index++)
        Py_XDECREF(self.kept[index].values);
    PyMem_Free(self.kept);
    ps_pipeline_close(&self.pipeline);
    return result;
}
