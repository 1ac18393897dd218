// Each atomic returns the old value. Whatever the device lacks is a loop round compare-and-swap.
// `updated` is an expression in old_ and value_.

#define PS_DEFINE_SWAP_OF_WORD(space, type, word, swap) \
    PS_INLINE type ps_atomic_cmpxchg_##space##_##type(__##space type *p, type expected, type value) { \
        return as_##type(swap((volatile __##space word *)p, as_##word(expected), as_##word(value))); \
    }

// A small scalar is swapped inside its aligned word, whose other bytes may change meanwhile.
#define PS_DEFINE_SWAP_OF_PART(space, type) \
    PS_INLINE type ps_atomic_cmpxchg_##space##_##type(__##space type *p, type expected, type value) { \
        const int byte = (size_t)p & 3, shift = 8 * byte; \
        volatile __##space uint *word = (volatile __##space uint *)((__##space uchar *)p - byte); \
        const uint field = ((1u << 8 * sizeof(type)) - 1) << shift; \
        for (uint seen = atomic_or(word, 0), before = ~seen;;) { \
            if (seen == before || (type)(seen >> shift) != expected) \
                return (type)(seen >> shift); \
            before = seen; \
            seen = atomic_cmpxchg(word, before, (before & ~field) | ((uint)value << shift & field)); \
        } \
    }

#define PS_DEFINE_RETRIED(kind, space, type, bits, updated) \
    PS_INLINE type ps_atomic_##kind##_##space##_##type(__##space type *p, type value_) { \
        for (type old_ = *(volatile __##space type *)p;;) { \
            const type found = ps_atomic_cmpxchg_##space##_##type(p, old_, updated); \
            if (as_##bits(found) == as_##bits(old_)) \
                return old_; \
            old_ = found; \
        } \
    }

#define PS_FOR_LANES_ON(type, result, mask, index, offsets, values, atomic) do { \
    PS_LANES_OF(int) on_ = {mask}; PS_LANES_OF(index) at_ = {offsets}; \
    PS_LANES_OF(type) each_ = {values}; \
    _Pragma("unroll 1") for (int i_ = 0; i_ < $N; i_++) if (on_.lane[i_]) each_.lane[i_] = atomic; \
    result = each_.all; } while (0)

#define PS_ATOMIC_BY_LANE(type, result, mask, function, memory, index, offsets, values) \
    PS_FOR_LANES_ON(type, result, mask, index, offsets, values, \
                    function(memory + at_.lane[i_], each_.lane[i_]))

#define PS_SWAP_BY_LANE(type, result, mask, function, memory, index, offsets, expected, values) do { \
    PS_LANES_OF(type) new_ = {values}; \
    PS_FOR_LANES_ON(type, result, mask, index, offsets, expected, \
                    function(memory + at_.lane[i_], each_.lane[i_], new_.lane[i_])); } while (0)

// Adding -0 changes nothing, not even a -0.
#define PS_DEFINE_SUM(type, flag) \
    PS_INLINE type ps_sum_of_##type(int$N mask, type##$N values) { \
        const union { type##$N all; type##4 part[$N / 4]; } on = { \
            PS_CONVERT(flag##$N, mask) ? values : (type##$N)(-0.0f)}; \
        type##4 sum = on.part[0]; \
        _Pragma("unroll") for (int i = 1; i < $N / 4; i++) sum += on.part[i]; \
        return (sum.x + sum.z) + (sum.y + sum.w); \
    }

#define PS_UPDATE_BIN(type, memory, offset, value, updated) do { \
    const type old_ = memory[offset], value_ = value; \
    memory[offset] = updated; } while (0)

// Lanes that are off update the spare bins before the array, so nothing branches.
#define PS_UPDATE_BINS(type, mask, memory, offsets, values, updated) do { \
    PS_LANES_OF(int) at_ = {mask ? PS_CONVERT(int$N, offsets) : ~PS_LANE_NUMBERS}; \
    PS_LANES_OF(type) each_ = {values}; \
    _Pragma("unroll") for (int i_ = 0; i_ < $N; i_++) \
        PS_UPDATE_BIN(type, memory, at_.lane[i_], each_.lane[i_], updated); } while (0)
