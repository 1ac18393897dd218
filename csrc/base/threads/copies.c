// Each kind of copy is cut into chunks, which the thread pool shares out.
#include "base/threads/copies.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "base/integers.h"
#include "base/system/machine.h"
#include "base/system/pages.h"
#include "base/threads/thread_pool.h"

enum {
    COPY_CHUNK_BYTES = 128 << 10,
    PAGE_BYTES = 4 << 10,
    LEAST_SHARED_BYTES = 1 << 20,
    MOST_THREADS = 12
};

// It is cut into chunks at the addresses of `to` that are multiples of `chunk_bytes`.
typedef struct job {
    void (*do_part)(const struct job *whole, size_t start, size_t end);
    char *to;
    const char *from;
    size_t nbytes, chunk_bytes;
    atomic_bool *has_overflowed;
} job;

static size_t start_of_chunk(const job *work, int64_t chunk) {
    size_t start =
        chunk ? (size_t)chunk * work->chunk_bytes - (uintptr_t)work->to % work->chunk_bytes : 0;
    return start < work->nbytes ? start : work->nbytes;
}

static void do_chunks(void *subject, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const job *work = subject;
    work->do_part(work, start_of_chunk(work, begin), start_of_chunk(work, end));
}

// Some processors are left free, since a thread that lost its own would hold up all the others.
static int thread_count(void) {
    static atomic_int count;
    if (!count) {
        int usable = ps_usable_processors();
        count = (int)ps_least(usable - usable / 4, MOST_THREADS);
    }
    return count;
}

static void share(job work) {
    if (work.nbytes < LEAST_SHARED_BYTES) {
        work.do_part(&work, 0, work.nbytes);
        return;
    }
    size_t span = (uintptr_t)work.to % work.chunk_bytes + work.nbytes;
    int64_t chunk_count = (int64_t)((span - 1) / work.chunk_bytes + 1);
    ps_share_job(&(ps_job){do_chunks, &work, chunk_count, thread_count(), .waits_turn = false});
}

static void copy_part(const job *whole, size_t start, size_t end) {
    memcpy(whole->to + start, whole->from + start, end - start);
}

// An ordinary store first reads the line that it replaces.
static void copy_part_past_caches(const job *whole, size_t start, size_t end) {
#ifdef __SSE2__
    if (whole->nbytes >= LEAST_SHARED_BYTES &&
        (uintptr_t)(whole->to + start) % sizeof(__m128i) == 0) {
        char *to = whole->to;
        const char *from = whole->from;
        for (; start + sizeof(__m128i) <= end; start += sizeof(__m128i))
            _mm_stream_si128((void *)(to + start), _mm_loadu_si128((const void *)(from + start)));
        _mm_sfence();
    }
#endif
    copy_part(whole, start, end);
}

// A read and then a write would fault twice.
static void map_part(const job *whole, size_t start, size_t end) {
    for (; start < end; start += PAGE_BYTES)
        __atomic_fetch_add((volatile char *)whole->to + start, 0, __ATOMIC_RELAXED);
}

static void narrow_part(const job *whole, size_t start, size_t end) {
    float *to = (float *)whole->to;
    const double *from = (const double *)whole->from;
    for (size_t i = start / sizeof *to; i < end / sizeof *to; i++) {
        to[i] = (float)from[i];
        if (isinf(to[i]) && !isinf(from[i]))
            *whole->has_overflowed = true;
    }
}

void ps_parallel_copy(void *to, const void *from, size_t nbytes) {
    share((job){copy_part, to, from, nbytes, COPY_CHUNK_BYTES, NULL});
}

void ps_parallel_copy_out(void *to, const void *from, size_t nbytes) {
    share((job){copy_part_past_caches, to, from, nbytes, COPY_CHUNK_BYTES, NULL});
}

bool ps_parallel_narrow(float *to, const double *from, size_t count) {
    atomic_bool has_overflowed = false;
    share((job){narrow_part, (char *)to, (const char *)from, count * sizeof *to, PS_HUGE_PAGE_BYTES,
                &has_overflowed});
    return !has_overflowed;
}

void ps_parallel_map_pages(void *memory, size_t nbytes) {
    if (nbytes >= PS_HUGE_PAGE_BYTES)
        share((job){map_part, memory, NULL, nbytes, PS_HUGE_PAGE_BYTES, NULL});
}
