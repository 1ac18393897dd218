// The first fault claims the record, which the host reads at its next wait.
typedef struct {
    volatile int is_claimed;
    int launch_id, site;
    volatile uint launches; // A bit for each launch that has faulted, by its id's last five.
    long index, extent, position; // The position is -1 if it is unknown.
} ps_fault_record;

#if defined(__x86_64__) || defined(__aarch64__)
__attribute__((cold, noinline))
#endif
static void ps_fault(__global ps_fault_record *record, int launch_id, int site, long index, long extent,
                     long position) {
    uint launch = 1u << (launch_id & 31);
    if (!(record->launches & launch))
        atomic_or(&record->launches, launch);
    if (record->is_claimed || atomic_xchg(&record->is_claimed, 1))
        return;
    record->launch_id = launch_id;
    record->site = site;
    record->index = index;
    record->extent = extent;
    record->position = position;
}

#define PS_FAULT_LANES(are_bad, launch_id, site, indices, extent, positions) \
    if (__builtin_expect(ps_any(are_bad), 0)) { \
        PS_LANES_OF(int) bad_ = {are_bad}; \
        PS_LANES_OF(long) index_ = {PS_CONVERT(long$N, indices)}; \
        PS_LANES_OF(long) position_ = {PS_CONVERT(long$N, positions)}; \
        int i_ = 0; \
        while (!bad_.lane[i_]) \
            i_++; \
        ps_fault(faults, launch_id, site, index_.lane[i_], extent, position_.lane[i_]); \
    }
