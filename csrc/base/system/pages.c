// POSIX's mappings.
#define _GNU_SOURCE // madvise
#include "base/system/pages.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { STAGGER_BYTES = 4096 + 7 * 256, STAGGER_STEPS = 16, WIDEST_VECTOR_BYTES = 128 };

char *ps_allocate_for_stream(size_t nbytes, void **block) {
    static atomic_size_t huge_count;
    bool is_huge = nbytes >= 2 * (size_t)PS_HUGE_PAGE_BYTES;
    // Streams that all began on a huge page would compete for the same cache sets. And a load waits
    // for a recent store at the same place in any page, as a stencil's left neighbour would be.
    size_t start = is_huge ? huge_count++ % STAGGER_STEPS * STAGGER_BYTES : 0;
    if (posix_memalign(block, is_huge ? PS_HUGE_PAGE_BYTES : WIDEST_VECTOR_BYTES, start + nbytes))
        return NULL;
#ifdef MADV_HUGEPAGE
    if (is_huge)
        madvise(*block, start + nbytes, MADV_HUGEPAGE);
#endif
    return (char *)*block + start;
}

size_t ps_page_bytes(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

char *ps_map_pages(size_t nbytes) {
    void *start = mmap(NULL, nbytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED)
        return NULL;
#ifdef MADV_NOHUGEPAGE
    madvise(start, nbytes, MADV_NOHUGEPAGE);
#endif
    return start;
}

void ps_unmap_pages(char *start, size_t nbytes) {
    if (start)
        munmap(start, nbytes);
}

bool ps_make_executable(char *start, size_t nbytes) {
    __builtin___clear_cache(start, start + nbytes);
    return mprotect(start, nbytes, PROT_READ | PROT_EXEC) == 0;
}
