// The thread pool: who does each item, uneven work, and stopping.
#include "base/threads/thread_pool.h"

#include "base/threads/stoppable.h"
#include "base/threads/wait.h"
#include "check.h"

enum { THREADS = 7, MOST_ITEMS = 5000, NAP_NS = 100000 };

static atomic_int runs[MOST_ITEMS], first_items[THREADS], arrivals;

static void count_runs(void *subject, int64_t begin, int64_t end, int thread) {
    (void)subject, (void)thread;
    while (begin < end)
        runs[begin++]++;
}

static void check_each_item_runs_once(void) {
    for (int count = 1; count < MOST_ITEMS; count += count / 8 + 1) {
        ps_share_job(&(ps_job){count_runs, NULL, count, 1 + count % THREADS, .waits_turn = true});
        for (int i = 0; i < MOST_ITEMS; i++)
            CHECK_INT(atomic_exchange(&runs[i], 0), i < count);
    }
}

static void await_arrivals(int count) {
    while (arrivals < count)
        ps_sleep_ns(NAP_NS);
}

// No thread leaves its first item until all have one, so none has stolen any by then.
static void meet(void *subject, int64_t begin, int64_t end, int thread) {
    (void)subject, (void)end;
    if (arrivals >= THREADS)
        return;
    first_items[thread] = (int)begin;
    arrivals++;
    await_arrivals(THREADS);
}

static void check_shares_are_the_same_each_time(void) {
    for (int turn = 0; turn < 3; turn++) {
        arrivals = 0;
        ps_share_job(&(ps_job){meet, NULL, 10 * THREADS, THREADS, .waits_turn = true});
        for (int thread = 0; thread < THREADS; thread++)
            CHECK_INT(first_items[thread], 10 * thread);
    }
}

// The first item lasts until every other is done, so its owner must be helped.
static void outlast_others(void *count, int64_t begin, int64_t end, int thread) {
    (void)thread;
    arrivals += (int)(end - begin);
    if (begin == 0)
        await_arrivals(*(int *)count);
}

static void check_uneven_work_is_shared_out(void) {
    int count = 100;
    arrivals = 0;
    ps_share_job(&(ps_job){outlast_others, &count, count, THREADS, .waits_turn = true});
    CHECK_INT(arrivals, count);
}

static atomic_bool is_stopped, has_returned;

static void never_end(void *subject, int64_t begin, int64_t end, int thread) {
    (void)subject, (void)begin, (void)end, (void)thread;
    for (arrivals++; arrivals > 0;)
        continue;
}

static void *share_endless_job(void *unused) {
    ps_share_job(&(ps_job){never_end, NULL, 100, 3, .waits_turn = true, &is_stopped});
    for (has_returned = true; has_returned;)
        ps_sleep_ns(NAP_NS);
    return unused;
}

static void check_a_stop_ends_running_items_and_starts_no_more(void) {
    arrivals = 0;
    if (!CHECK_INT(ps_start_thread(share_endless_job, NULL), 0))
        return;
    await_arrivals(3);
    ps_stop(&is_stopped);
    while (!has_returned)
        ps_sleep_ns(NAP_NS);
    CHECK_INT(arrivals, 3);
}

int main(void) {
    check_shares_are_the_same_each_time();
    check_uneven_work_is_shared_out();
    check_a_stop_ends_running_items_and_starts_no_more();
    check_each_item_runs_once();
    return check_status();
}
