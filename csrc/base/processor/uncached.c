#include "base/processor/uncached.h"

#include <string.h>

#ifdef __SSE2__
#include <emmintrin.h>

#include "base/integers.h"

void ps_copy_uncached(char *to, const char *from, int64_t nbytes) {
    enum { STEP = sizeof(__m128i) };
    int64_t done = ps_least(nbytes, (int64_t)(-(uintptr_t)to % STEP));
    memcpy(to, from, (size_t)done);
    for (; done + STEP <= nbytes; done += STEP)
        _mm_stream_si128((__m128i *)(to + done), _mm_loadu_si128((const __m128i *)(from + done)));
    memcpy(to + done, from + done, (size_t)(nbytes - done));
}

void ps_finish_uncached_copies(void) {
    _mm_sfence();
}
#else
void ps_copy_uncached(char *to, const char *from, int64_t nbytes) {
    memcpy(to, from, (size_t)nbytes);
}

void ps_finish_uncached_copies(void) {
}
#endif
