// Windows's virtual memory. Its huge pages need a privilege, so there are none.
#include "base/system/pages.h"

#include <stdlib.h>

#include "base/integers.h"
#include "base/windows/system.h"

enum { WIDEST_VECTOR_BYTES = 128 };

// free() cannot take what _aligned_malloc gives.
char *ps_allocate_for_stream(size_t nbytes, void **block) {
    *block = malloc(nbytes + WIDEST_VECTOR_BYTES);
    return (char *)ps_round_up((intptr_t)*block, WIDEST_VECTOR_BYTES);
}

size_t ps_page_bytes(void) {
    SYSTEM_INFO system;
    GetSystemInfo(&system);
    return system.dwPageSize;
}

char *ps_map_pages(size_t nbytes) {
    return VirtualAlloc(NULL, nbytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void ps_unmap_pages(char *start, size_t nbytes) {
    (void)nbytes;
    if (start)
        VirtualFree(start, 0, MEM_RELEASE);
}

bool ps_make_executable(char *start, size_t nbytes) {
    DWORD old = 0;
    return VirtualProtect(start, nbytes, PAGE_EXECUTE_READ, &old) &&
           FlushInstructionCache(GetCurrentProcess(), start, nbytes);
}
