// Reads the limits that Linux gives, with either version of cgroups.
#define _GNU_SOURCE // sched_getaffinity
#include "base/system/machine.h"

#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/integers.h"

enum { PATH_BYTES = 1024, FILE_BYTES = 4096, PAGES_AT_ONCE = 4096 };

static const int64_t unlimited = INT64_MAX;

// The start of a file, after a line break. It is empty if the file cannot be read.
static const char *read_text(const char *folder, const char *name, char text[FILE_BYTES]) {
    char path[PATH_BYTES + 64];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    text[0] = '\n';
    text[1 + (file ? fread(text + 1, 1, FILE_BYTES - 2, file) : 0)] = '\0';
    if (file)
        fclose(file);
    return text;
}

// The number that follows `label` in a file. "max" and -1, which mean no limit, give `otherwise`.
static int64_t read_number(const char *folder, const char *name, const char *label,
                           int64_t otherwise) {
    char text[FILE_BYTES], *end = NULL;
    const char *found = strstr(read_text(folder, name, text), label);
    int64_t number = found ? strtoll(found + strlen(label), &end, 10) : -1;
    return number >= 0 && end != found + strlen(label) ? number : otherwise;
}

// A line is "number:controllers:path". Version 2's has no controllers.
static bool find_cgroup(const char *controller, char folder[PATH_BYTES]) {
    char text[FILE_BYTES], wanted[32], listed[256], path[PATH_BYTES - 64];
    snprintf(wanted, sizeof wanted, ",%s,", controller);
    snprintf(folder, PATH_BYTES, "/sys/fs/cgroup");
    for (const char *line = read_text("/proc/self", "cgroup", text); line;
         line = strchr(line + 1, '\n')) {
        char controllers[250];
        if (sscanf(line + 1, "0::%959[^\n]", path) == 1)
            snprintf(folder, PATH_BYTES, "/sys/fs/cgroup%s", path);
        if (sscanf(line + 1, "%*[0-9]:%249[^:\n]:%959[^\n]", controllers, path) != 2)
            continue;
        snprintf(listed, sizeof listed, ",%s,", controllers);
        if (strstr(listed, wanted)) {
            snprintf(folder, PATH_BYTES, "/sys/fs/cgroup/%.16s%s", controller, path);
            return true;
        }
    }
    return false;
}

// Every enclosing cgroup has a limit too. In a container, only the outermost folder may exist.
static int64_t least_of_cgroups(const char *controller,
                                int64_t (*measure)(const char *folder, bool is_version_1)) {
    char folder[PATH_BYTES];
    bool is_version_1 = find_cgroup(controller, folder);
    int64_t least = unlimited;
    for (; strcmp(folder, "/sys/fs") != 0; *strrchr(folder, '/') = '\0')
        least = ps_least(least, measure(folder, is_version_1));
    return least;
}

static int64_t processor_quota(const char *folder, bool is_version_1) {
    int64_t quota = read_number(folder, is_version_1 ? "cpu.cfs_quota_us" : "cpu.max", "", 0);
    int64_t period = is_version_1 ? read_number(folder, "cpu.cfs_period_us", "", 0)
                                  : read_number(folder, "cpu.max", " ", 0);
    return quota > 0 && period > 0 ? (quota - 1) / period + 1 : unlimited;
}

static int64_t memory_limit(const char *folder, bool is_version_1) {
    return read_number(folder, is_version_1 ? "memory.limit_in_bytes" : "memory.max", "",
                       unlimited);
}

// Cached files count as used, but the system drops them when it must.
static int64_t memory_left(const char *folder, bool is_version_1) {
    static const char *const cached[2][2] = {{"\nactive_file ", "\ninactive_file "},
                                             {"\ntotal_active_file ", "\ntotal_inactive_file "}};
    int64_t limit = memory_limit(folder, is_version_1);
    if (limit > unlimited / 2)
        return unlimited;
    int64_t used =
        read_number(folder, is_version_1 ? "memory.usage_in_bytes" : "memory.current", "", 0);
    for (int i = 0; i < 2; i++)
        used -= read_number(folder, "memory.stat", cached[is_version_1][i], 0);
    return limit - ps_greatest(used, 0);
}

int ps_usable_processors(void) {
    int64_t count = sysconf(_SC_NPROCESSORS_ONLN);
#ifdef CPU_COUNT
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        count = CPU_COUNT(&allowed);
#endif
    return (int)ps_clamp(count, 1, least_of_cgroups("cpu", processor_quota));
}

#ifdef CPU_COUNT
int ps_current_processor(void) {
    return sched_getcpu() + 1;
}

void ps_avoid_processors(const int *processors, int count) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return;
    cpu_set_t others = allowed;
    for (int i = 0; i < count; i++)
        if (processors[i] > 0)
            CPU_CLR((size_t)processors[i] - 1, &others);
    if (CPU_COUNT(&others) > 0 && sched_setaffinity(0, sizeof others, &others) == 0)
        sched_setaffinity(0, sizeof allowed, &allowed);
}
#else
int ps_current_processor(void) {
    return 0;
}

void ps_avoid_processors(const int *processors, int count) {
    (void)processors, (void)count;
}
#endif

int64_t ps_total_memory(void) {
    return ps_least((int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
                    least_of_cgroups("memory", memory_limit));
}

int64_t ps_available_memory(void) {
    int64_t kibibytes = read_number("/proc", "meminfo", "\nMemAvailable:", unlimited >> 10);
    return ps_least(kibibytes << 10, least_of_cgroups("memory", memory_left));
}

int64_t ps_untouched_bytes(const char *start, int64_t nbytes) {
    const int64_t page = sysconf(_SC_PAGESIZE),
                  lead = (int64_t)((uintptr_t)start % (uintptr_t)page);
    int64_t count = 0;
    for (int64_t at = -lead; at < nbytes; at += PAGES_AT_ONCE * page) {
        unsigned char is_resident[PAGES_AT_ONCE] = {0};
        int64_t pages = ps_least((nbytes - at - 1) / page + 1, PAGES_AT_ONCE);
        mincore((void *)(start + at), (size_t)(pages * page), (void *)is_resident);
        for (int i = 0; i < pages; i++)
            count += !(is_resident[i] & 1);
    }
    return count * page;
}
