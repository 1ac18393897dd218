// Each atomic returns the old value. Whatever the device lacks is a loop round compare-and-swap.
#ifdef cl_khr_int64_base_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#endif

#define PS_CAS_HEAD(space, type)                                                                   \
    PS_INLINE type ps_atomic_cas_##space##_##type(__##space type *target, type expected, type value)

#define PS_DEFINE_CAS_WORD(space, type, word, swap)                                                \
    PS_INLINE bool ps_is_same_##space##_##type(type a, type b) {                                   \
        return as_##word(a) == as_##word(b);                                                       \
    }                                                                                              \
    PS_CAS_HEAD(space, type) {                                                                     \
        return as_##type(                                                                          \
            swap((volatile __##space word *)target, as_##word(expected), as_##word(value)));       \
    }

// A small scalar is swapped inside its aligned word, whose other bytes may change meanwhile.
#define PS_DEFINE_CAS_PART(space, type)                                                            \
    PS_INLINE bool ps_is_same_##space##_##type(type a, type b) {                                   \
        return a == b;                                                                             \
    }                                                                                              \
    PS_CAS_HEAD(space, type) {                                                                     \
        const int byte = (size_t)target & 3, shift = 8 * byte;                                     \
        volatile __##space uint *word = (volatile __##space uint *)((__##space uchar *)target - byte); \
        const uint field = ((1u << 8 * sizeof(type)) - 1) << shift;                                \
        for (uint seen = atomic_or(word, 0), before = ~seen; ; ) {                                 \
            if (seen == before || (type)(seen >> shift) != expected)                               \
                return (type)(seen >> shift);                                                      \
            before = seen;                                                                         \
            seen = atomic_cmpxchg(word, before, (before & ~field) | ((uint)value << shift & field)); \
        }                                                                                          \
    }

#define PS_DEFINE_CAS_8 PS_DEFINE_CAS_PART
#define PS_DEFINE_CAS_16 PS_DEFINE_CAS_PART
#define PS_DEFINE_CAS_32(space, type) PS_DEFINE_CAS_WORD(space, type, uint, atomic_cmpxchg)
#define PS_DEFINE_CAS_64(space, type) PS_DEFINE_CAS_WORD(space, type, ulong, atom_cmpxchg)

// Multiplying by 1UL makes an integer sum unsigned, so that it wraps, and leaves a float as it is.
#define PS_UPDATED_add(old, value) (old * 1UL + value)
#define PS_UPDATED_min(old, value) (value < old || old != old ? value : old)
#define PS_UPDATED_max(old, value) (value > old || old != old ? value : old)
#define PS_UPDATED_and(old, value) (old & value)
#define PS_UPDATED_or(old, value) (old | value)
#define PS_UPDATED_xor(old, value) (old ^ value)
#define PS_UPDATED_exchange(old, value) value

#define PS_ATOMIC_HEAD(name, space, type) PS_INLINE type name(__##space type *target, type value)

#define PS_DEFINE_RETRIED_ATOMIC(kind, space, type)                                                \
    PS_ATOMIC_HEAD(ps_atomic_##kind##_##space##_##type, space, type) {                             \
        for (type old = *(volatile __##space type *)target;;) {                                    \
            const type found =                                                                     \
                ps_atomic_cas_##space##_##type(target, old, PS_UPDATED_##kind(old, value));        \
            if (ps_is_same_##space##_##type(found, old))                                           \
                return old;                                                                        \
            old = found;                                                                           \
        }                                                                                          \
    }

// For bins that belong to a single work-item, whose old values nothing reads.
#define PS_DEFINE_BIN_UPDATE(kind, type)                                                           \
    PS_INLINE type ps_update_##kind##_##type(PS_SHARED type *target, type value) {                 \
        return *target = PS_UPDATED_##kind(*target, value);                                        \
    }

// Lanes that are off update the spare bins before the array, so nothing branches.
#define PS_UPDATE_BINS(type, function, memory, offsets, values)                                    \
    do {                                                                                           \
        PS_SPILL(int, each_offset, mask ? PS_CONVERT(ps_mask, offsets) : ~PS_LANE_NUMBERS);        \
        PS_SPILL(type, each_value, values);                                                        \
        _Pragma("unroll") for (int lane = 0; lane < PS_LANES; lane++)                              \
            function(memory + each_offset[lane], each_value[lane]);                                \
    } while (0)

#define PS_NATIVE_add atomic_add
#define PS_NATIVE_min atomic_min
#define PS_NATIVE_max atomic_max
#define PS_NATIVE_and atomic_and
#define PS_NATIVE_or atomic_or
#define PS_NATIVE_xor atomic_xor
#define PS_NATIVE_exchange atomic_xchg

#define PS_DEFINE_NATIVE_ATOMIC(kind, space, type)                                                 \
    PS_ATOMIC_HEAD(ps_atomic_##kind##_##space##_##type, space, type) {                             \
        return PS_NATIVE_##kind((volatile __##space type *)target, value);                         \
    }

#define PS_DEFINE_NATIVE_LONG_ATOMIC(kind, space, type)                                            \
    PS_ATOMIC_HEAD(ps_atomic_##kind##_##space##_##type, space, type) {                             \
        return atom_add((volatile __##space type *)target, value);                                 \
    }

// Where the old value is not used, the assembler makes this a `red`, which does not wait for it.
#define PS_PTX_global "atom.global"
#define PS_PTX_local "atom.shared"
#define PS_PTX_ADD_float ".add.f32 %0, [%1], %2;" : "=f"(old) : "l"(target), "f"(value)
#define PS_PTX_ADD_double ".add.f64 %0, [%1], %2;" : "=d"(old) : "l"(target), "d"(value)
#define PS_DEFINE_PTX_ATOMIC(kind, space, type)                                                    \
    PS_ATOMIC_HEAD(ps_atomic_##kind##_##space##_##type, space, type) {                             \
        type old;                                                                                  \
        asm volatile(PS_PTX_##space PS_PTX_ADD_##type : "memory");                                 \
        return old;                                                                                \
    }
