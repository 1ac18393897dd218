// Spinning, sleeping and waking.
#define _POSIX_C_SOURCE 200809L
#include "base/threads/wait.h"

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

#include "base/host.h"
#include "base/threads/sleeper.h"

enum {
    SECOND_NS = 1000000000,
    INTERRUPT_CHECK_NS = 25000000,
    LONGEST_NAP_NS = 2000000,
    NAP_DIVISOR = 128 // A polling wait oversleeps by about this fraction of its length.
};

// One signal serves all waiters, so a callback that comes after an interrupt finds nothing freed.
static pthread_mutex_t wake_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t wake_signal = PTHREAD_COND_INITIALIZER;
static atomic_uint wake_count;

static int64_t read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * SECOND_NS + now.tv_nsec;
}

static struct timespec to_timespec(int64_t ns) {
    return (struct timespec){.tv_sec = (time_t)(ns / SECOND_NS), .tv_nsec = (long)(ns % SECOND_NS)};
}

int64_t ps_now_ns(void) {
    return read_clock(CLOCK_MONOTONIC);
}

void ps_sleep_ns(int64_t duration) {
    struct timespec length = to_timespec(duration);
    nanosleep(&length, NULL);
}

void ps_wake_waiters(void) {
    pthread_mutex_lock(&wake_lock);
    wake_count++;
    pthread_mutex_unlock(&wake_lock);
    pthread_cond_broadcast(&wake_signal);
}

void ps_reset_waits(void) {
    pthread_mutex_init(&wake_lock, NULL);
    pthread_cond_init(&wake_signal, NULL);
}

static void sleep_until_woken(unsigned seen_count) {
    struct timespec deadline = to_timespec(read_clock(CLOCK_REALTIME) + INTERRUPT_CHECK_NS);
    pthread_mutex_lock(&wake_lock);
    int failure = 0;
    while (wake_count == seen_count && !failure)
        failure = pthread_cond_timedwait(&wake_signal, &wake_lock, &deadline);
    pthread_mutex_unlock(&wake_lock);
}

typedef struct {
    int64_t began;
    bool has_asked, will_be_woken;
} wait_progress;

// Returns false when it is time to look for an interrupt.
static bool wait_a_while(const ps_wait *wait, wait_progress *progress) {
    int64_t now = ps_now_ns();
    for (int64_t until = now + INTERRUPT_CHECK_NS; now < until; now = ps_now_ns()) {
        unsigned seen_count = wake_count;
        if (wait->is_over(wait->subject))
            return true;
        int64_t elapsed = now - progress->began;
        if (elapsed < wait->spin_ns && !wait->request_wake)
            continue;
        if (!progress->has_asked) {
            // Work that can wake us is on this processor, and may want this core.
            if (wait->request_wake &&
                ps_spin_until(wait->is_over, wait->subject, wait->spin_ns, true))
                return true;
            progress->has_asked = true;
            progress->will_be_woken = wait->request_wake && wait->request_wake(wait->subject);
        } else if (progress->will_be_woken) {
            sleep_until_woken(seen_count);
        } else {
            int64_t nap = elapsed / NAP_DIVISOR;
            ps_sleep_ns(nap < LONGEST_NAP_NS ? nap : LONGEST_NAP_NS);
        }
    }
    return false;
}

static _Thread_local const bool *stop_flag;

const bool *ps_interrupt_on(const bool *flag) {
    const bool *old = stop_flag;
    stop_flag = flag;
    return old;
}

ps_status ps_check_interrupt(ps_error *err) {
    bool is_interrupted = ps_the_host.interrupted() || (stop_flag && *stop_flag);
    return is_interrupted ? ps_error_set(err, PS_INTERRUPTED, "interrupted") : PS_OK;
}

ps_status ps_wait_for(const ps_wait *wait, ps_error *err) {
    if (wait->is_over(wait->subject))
        return PS_OK;
    wait_progress progress = {.began = ps_now_ns()};
    for (;;) {
        void *token = ps_the_host.unlock();
        bool is_over = wait_a_while(wait, &progress);
        ps_the_host.relock(token);
        if (is_over)
            return PS_OK;
        PS_TRY(ps_check_interrupt(err));
    }
}
