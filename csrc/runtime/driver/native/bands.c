// Runs a sequence of launches in bands, in rounds of several launches.
//
// Each launch of a round is set back from the one before by its reach. So the bands shrink by that
// at both edges, and need nothing from each other. The seams between them grow by as much, and each
// is done by the thread that finishes the second of its bands. No thread waits for another within
// a round, and no position is computed twice.
//
//     launch 2   ss bbbb ssss bbbb ss
//     launch 1   s bbbbbb ss bbbbbb s
//     launch 0    bbbbbbbb  bbbbbbbb
//
// Within a band, a front moves along the first axis and the launches follow it, each at its
// setback. Only the rows near the front need be in the cache.
#include <math.h>
#include <string.h>

#include "base/integers.h"
#include "base/threads/thread_pool.h"
#include "runtime/driver/native/native.h"

enum {
    MOST_FRAME_WORDS = 256,
    MOST_BANDS = 4096,
    CACHE_BYTES = 768 << 10, // That a core can count on having to itself.
    FRONT_BYTES = 256 << 10  // That a launch takes at once.
};

typedef struct {
    int64_t begin, end;
} range;

typedef struct {
    const ps_native_launch *const *launches;
    int count;
    int64_t setbacks[PS_MOST_BANDED][PS_BAND_AXES];
    range whole[PS_BAND_AXES]; // It holds every domain of the sequence.
    int64_t overhang;          // The most rows after its first that a task takes.
    int64_t row_bytes, band_count;
    int front_axis;
    atomic_uchar arrivals[MOST_BANDS]; // At the seam after each band.
} band_round;

static int64_t length_of(range a) {
    return a.end - a.begin;
}

static range within(range a, int64_t begin, int64_t end) {
    return (range){ps_greatest(a.begin, begin), ps_least(a.end, end)};
}

// One launch's share

static int64_t tasks_before(const ps_bands *bands, int64_t row) {
    int64_t length = (row - bands->begin[PS_BAND_CUT]) * bands->row_length;
    return (length + bands->task_length - 1) / bands->task_length * bands->tasks_at_once;
}

static void put_number(char *to, int64_t number, bool is_wide) {
    int32_t narrow = (int32_t)number;
    memcpy(to, is_wide ? (void *)&number : &narrow, is_wide ? sizeof number : sizeof narrow);
}

static void run_rows(const ps_native_launch *launch, range planes, range rows, int thread) {
    const ps_bands *bands = &launch->bands;
    planes = within(planes, bands->begin[PS_BAND_SWEPT], bands->end[PS_BAND_SWEPT]);
    rows = within(rows, bands->begin[PS_BAND_CUT], bands->end[PS_BAND_CUT]);
    if (length_of(planes) <= 0 || length_of(rows) <= 0)
        return;
    int64_t first = tasks_before(bands, rows.begin), count = tasks_before(bands, rows.end) - first;
    int64_t in_plane = tasks_before(bands, bands->end[PS_BAND_CUT]);
    uint64_t frame[MOST_FRAME_WORDS];
    ps_native_launch part = *launch;
    part.frame = memcpy(frame, launch->frame, launch->frame_words * sizeof *frame);
    char *value = (char *)(frame + launch->value_at);
    put_number(value + bands->count_offset, count, bands->is_wide);
    for (int64_t plane = planes.begin; count && plane < planes.end; plane++) {
        put_number(value + bands->first_offset,
                   (plane - bands->begin[PS_BAND_SWEPT]) * in_plane + first, bands->is_wide);
        ps_native_run_range(&part, 0, 1, thread);
    }
}

// The seam at the end of an axis goes on at its start.
static void run_part(const band_round *self, int launch, const range *part, int thread) {
    range pieces[PS_BAND_AXES][2];
    for (int axis = 0; axis < PS_BAND_AXES; axis++) {
        range whole = self->whole[axis];
        range beyond = {part[axis].begin - length_of(whole), part[axis].end - length_of(whole)};
        pieces[axis][0] = part[axis];
        pieces[axis][1] = beyond;
    }
    for (int i = 0; i < 4; i++)
        run_rows(self->launches[launch], pieces[PS_BAND_SWEPT][i / 2], pieces[PS_BAND_CUT][i % 2],
                 thread);
}

// Bands and seams

// On each axis, `first` is the first launch's range. An empty one is a seam's.
static void sweep(const band_round *self, const range *first, int thread) {
    int along = self->front_axis;
    int64_t last = self->setbacks[self->count - 1][along];
    int64_t across = along == PS_BAND_CUT ? 1 : length_of(first[PS_BAND_CUT]) + 1;
    int64_t step = ps_greatest(FRONT_BYTES / (self->row_bytes * across), 1);
    int64_t end = first[along].end + (length_of(first[along]) ? 0 : 2 * last);
    for (int64_t front = first[along].begin; front < end; front += step)
        for (int i = 0; i < self->count; i++) {
            range part[PS_BAND_AXES];
            for (int axis = 0; axis < PS_BAND_AXES; axis++) {
                int64_t inset = self->setbacks[i][axis] * (length_of(first[axis]) ? 1 : -1);
                part[axis] = (range){first[axis].begin + inset, first[axis].end - inset};
            }
            int64_t reached = front - self->setbacks[i][along];
            part[along] = within(part[along], reached, reached + step);
            if (length_of(part[along]) > 0)
                run_part(self, i, part, thread);
        }
}

static int64_t edge_of(const band_round *self, int64_t band) {
    range rows = self->whole[PS_BAND_CUT];
    return rows.begin + length_of(rows) * band / self->band_count;
}

// The rows of a band or a seam. The planes are one band, with a seam between their two ends.
static void sweep_planes(const band_round *self, range rows, int thread) {
    range first[] = {[PS_BAND_SWEPT] = self->whole[PS_BAND_SWEPT], [PS_BAND_CUT] = rows};
    sweep(self, first, thread);
    first[PS_BAND_SWEPT].begin = first[PS_BAND_SWEPT].end;
    if (self->setbacks[self->count - 1][PS_BAND_SWEPT])
        sweep(self, first, thread);
}

static void arrive_at_seam(band_round *self, int64_t band, int thread) {
    int64_t edge = edge_of(self, band + 1);
    if (atomic_fetch_add(&self->arrivals[band], 1))
        sweep_planes(self, (range){edge, edge}, thread);
}

static void run_bands(void *subject, int64_t begin, int64_t end, int thread) {
    band_round *self = subject;
    for (int64_t band = begin; band < end; band++) {
        sweep_planes(self, (range){edge_of(self, band), edge_of(self, band + 1)}, thread);
        arrive_at_seam(self, (band ? band : self->band_count) - 1, thread);
        arrive_at_seam(self, band, thread);
    }
}

// Rounds

static void survey(band_round *self, const ps_native_launch *const *launches, int count) {
    for (int axis = 0; axis < PS_BAND_AXES; axis++)
        self->whole[axis] = (range){INT64_MAX, 0};
    for (int i = 0; i < count; i++) {
        const ps_bands *bands = &launches[i]->bands;
        for (int axis = 0; axis < PS_BAND_AXES; axis++) {
            self->whole[axis].begin = ps_least(self->whole[axis].begin, bands->begin[axis]);
            self->whole[axis].end = ps_greatest(self->whole[axis].end, bands->end[axis]);
        }
        if (bands->row_length % bands->task_length)
            self->overhang = ps_greatest(
                self->overhang, (bands->task_length + bands->row_length - 2) / bands->row_length);
        self->row_bytes = ps_greatest(self->row_bytes, bands->row_bytes);
    }
    self->front_axis = length_of(self->whole[PS_BAND_SWEPT]) > 1 ? PS_BAND_SWEPT : PS_BAND_CUT;
}

// What the launches of a round work on at once, between the front and the last of them.
static bool fits_cache(const band_round *self, const int64_t *setback, int64_t band_rows) {
    enum { ROWS_AT_FRONT = 3 };
    int64_t rows = setback[self->front_axis] + ROWS_AT_FRONT;
    return rows * (self->front_axis == PS_BAND_CUT ? 1 : band_rows) <=
           CACHE_BYTES / self->row_bytes;
}

// Sets the setbacks, and returns how many of the launches can share a round of this many bands.
static int fill_round(band_round *self, int count, int64_t band_count) {
    int64_t band_rows = length_of(self->whole[PS_BAND_CUT]) / band_count;
    int taken = 1;
    for (; taken < count; taken++) {
        int64_t *setback = self->setbacks[taken];
        for (int axis = 0; axis < PS_BAND_AXES; axis++)
            setback[axis] = self->setbacks[taken - 1][axis] +
                            self->launches[taken]->bands.reach[axis] +
                            (axis == PS_BAND_CUT ? self->overhang : 0);
        if (2 * setback[PS_BAND_CUT] > band_rows ||
            2 * setback[PS_BAND_SWEPT] > length_of(self->whole[PS_BAND_SWEPT]) ||
            !fits_cache(self, setback, band_rows))
            break;
    }
    return taken;
}

// For each launch, against one whose data is in the cache. The first launch of a round loads that,
// threads that are ahead wait for a band and its seams, and each piece of a launch takes time to
// start.
static double estimate_cost(const band_round *self, int count, int64_t band_count, int threads) {
    static const double loading = 2.5, waiting = 1.5, starting_bytes = 4096;
    double band_bytes =
        (double)(length_of(self->whole[PS_BAND_CUT]) * self->row_bytes) / (double)band_count;
    return (1 + loading / count) * (1 + waiting * (threads - 1) / (double)band_count) *
           (1 + starting_bytes / band_bytes);
}

static void plan_round(band_round *self, int count, int threads) {
    int64_t most_bands = ps_least(length_of(self->whole[PS_BAND_CUT]), MOST_BANDS);
    double least = INFINITY;
    int length = 1;
    for (int64_t bands = threads; bands <= most_bands; bands *= 2) {
        int taken = fill_round(self, count, bands);
        double cost = estimate_cost(self, taken, bands, threads);
        if (cost < least) {
            least = cost;
            length = taken;
            self->band_count = bands;
        }
    }
    // Rounds of about one length are better than a short one at the end.
    int rounds = (count + length - 1) / length;
    self->count =
        length > 1 ? fill_round(self, (count + rounds - 1) / rounds, self->band_count) : 1;
}

bool ps_native_shares_bands(const ps_native_launch *first, const ps_native_launch *second) {
    return first->bands.task_length && second->bands.task_length &&
           first->bands.sequence == second->bands.sequence &&
           second->frame_words <= MOST_FRAME_WORDS;
}

void ps_native_run_bands(const ps_native_launch *const *launches, int count, int threads,
                         const atomic_bool *is_stopped) {
    band_round self = {.launches = launches, .row_bytes = 1};
    survey(&self, launches, count);
    for (; count > 0; count -= self.count, self.launches += self.count) {
        plan_round(&self, count, threads);
        if (self.count == 1) {
            ps_native_run_groups(self.launches[0], threads, is_stopped);
            continue;
        }
        for (int64_t band = 0; band < self.band_count; band++)
            atomic_init(&self.arrivals[band], 0);
        ps_share_job(
            &(ps_job){run_bands, &self, self.band_count, threads, .waits_turn = true, is_stopped});
    }
}
