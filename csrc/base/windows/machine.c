// Reads the limits that Windows gives.
#include "base/system/machine.h"

#include "base/integers.h"
#include "base/windows/system.h"

// A process that spans several groups of processors has no mask of its own.
int ps_usable_processors(void) {
    DWORD_PTR allowed = 0, all = 0;
    GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all);
    return allowed ? __builtin_popcountll(allowed)
                   : (int)GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
}

static MEMORYSTATUSEX memory_status(void) {
    MEMORYSTATUSEX status = {.dwLength = sizeof status};
    GlobalMemoryStatusEx(&status);
    return status;
}

// The figures of the "page file" are what the process may commit, in memory or on disk.
int64_t ps_total_memory(void) {
    MEMORYSTATUSEX status = memory_status();
    return ps_least((int64_t)status.ullTotalPhys, (int64_t)status.ullTotalPageFile);
}

int64_t ps_available_memory(void) {
    MEMORYSTATUSEX status = memory_status();
    return ps_least((int64_t)status.ullAvailPhys, (int64_t)status.ullAvailPageFile);
}

// Windows commits memory as it is allocated, and refuses what it cannot back.
int64_t ps_untouched_bytes(const char *start, int64_t nbytes) {
    (void)start, (void)nbytes;
    return 0;
}

// Threads are left where Windows puts them.
int ps_current_processor(void) {
    return 0;
}

void ps_avoid_processors(const int *processors, int count) {
    (void)processors, (void)count;
}
