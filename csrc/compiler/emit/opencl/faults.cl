// The first fault claims the record, which the host reads at its next wait.
typedef struct {
    volatile int is_claimed;
    int ticket, site;
    volatile uint launches; // A bit for each launch that has faulted, by its ticket's last five.
    long index, extent;
} ps_fault_record;

static void ps_fault(__global ps_fault_record *record, int ticket, int site, long index, long extent) {
    uint launch = 1u << (ticket & 31);
    if (!(record->launches & launch))
        atomic_or(&record->launches, launch);
    if (record->is_claimed || atomic_xchg(&record->is_claimed, 1))
        return;
    record->ticket = ticket;
    record->site = site;
    record->index = index;
    record->extent = extent;
}

#define PS_FAULT_LANES(condition, site, indices, extent)                                           \
    if (__builtin_expect(ps_any(mask & (condition)), 0)) {                                         \
        PS_SPILL(int, is_bad, mask & (condition));                                                 \
        PS_SPILL(long, each_index, indices);                                                       \
        int lane = 0;                                                                              \
        while (!is_bad[lane])                                                                      \
            lane++;                                                                                \
        ps_fault(faults, args.ticket, site, each_index[lane], extent);                             \
    }
