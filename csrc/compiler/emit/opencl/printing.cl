// An entry is a word for its site and length, and then that many words. The host sets the capacity.
typedef struct {
    volatile uint used, dropped;
    uint capacity, unused;
    long words[1];
} ps_print_log;

// Null if there is no room. Each count stops long before it would wrap.
static __global long* ps_log_entry(__global ps_print_log *to, int site, uint length) {
    __global long *words = to->words;
    uint at = to->used < to->capacity ? atomic_add(&to->used, length + 1) : to->capacity;
    if (at + length < to->capacity) {
        words[at] = (long)site << 32 | length;
        return words + at + 1;
    }
    if (at < to->capacity)
        words[at] = 0;
    if (to->dropped < 1u << 31)
        atomic_add(&to->dropped, 1u);
    return 0;
}
