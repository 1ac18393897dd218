// Loads and stores in SIMD form. `index` is the type of the offsets.

// Host memory may be aligned only for a scalar, hence the packed struct. PoCL's vload and vstore go
// a scalar at a time, and its optimiser does not always put them back together.
#define PS_AT(space, T, p) ((space struct __attribute__((packed, may_alias)) { T all; } *)(p))->all

#define PS_LOAD(space, type, count, p) PS_AT(space const, type##count, p)

#define PS_STORE(space, type, values, p) PS_AT(space, type##$N, p) = (values)

#define PS_PRIVATE_OFFSETS(offsets) as_int$N(as_uint$N(offsets) * $N + as_uint$N(PS_LANE_NUMBERS))

#define PS_AT_OFFSET(lane, digit, memory, offsets) (memory)[(offsets).s##digit]
#define PS_GATHER(type, memory, offsets) (type##$N)(PS_EACH_LANE(PS_AT_OFFSET, memory, offsets))

// Slower than a gather, but much less code.
#define PS_LOAD_BY_LANE(type, result, memory, index, offsets) do { \
    PS_LANES_OF(index) at_ = {offsets}; PS_LANES_OF(type) each_; \
    _Pragma("unroll 1") for (int i_ = 0; i_ < $N; i_++) each_.lane[i_] = memory[at_.lane[i_]]; \
    result = each_.all; } while (0)

#define PS_SCATTER(type, values, mask, memory, index, offsets) do { \
    PS_LANES_OF(int) on_ = {mask}; PS_LANES_OF(index) at_ = {offsets}; \
    PS_LANES_OF(type) each_ = {values}; _Pragma("unroll 1") for (int i_ = 0; i_ < $N; i_++) \
        if (on_.lane[i_]) memory[at_.lane[i_]] = each_.lane[i_]; } while (0)

// To prefetch, an older Clang wants a pointer in an address space that OpenCL C cannot name.
#if defined(__SSE2__) && !defined(__SPIR__) && __clang_major__ >= 14
#define PS_X86(code) code
#else
#define PS_X86(code)
#endif

// Every other scalar comes from two whole vectors, which overlap so as not to pass the last.
#define PS_AT_SPACING(lane, digit, p, spacing) (p)[lane * (spacing)]
#define PS_LOAD_SPACED(type, p, spacing) ( \
    PS_X86(__builtin_constant_p(spacing) && (spacing) == 2 \
        ? (type##$N)(PS_LOAD(__global, type, $N, (size_t)(p)).even, \
                     PS_LOAD(__global, type, $N, (size_t)(p + $N - 1)).odd) :) \
    (type##$N)(PS_EACH_LANE(PS_AT_SPACING, p, spacing)))

// Lane k is memory[(halves + k) >> 1]. So the even lanes are consecutive, and so are the odd ones.
#define PS_HALF_OF_8(type) type##4
#define PS_HALF_OF_16(type) type##8
#define PS_ZIP_8(both) (both).s04152637
#define PS_ZIP_16(both) (both).s08192A3B4C5D6E7F
#define PS_LOAD_HALVED(space, type, memory, halves) PS_ZIP_$N((type##$N)( \
    PS_AT(space const, PS_HALF_OF_$N(type), memory + (halves >> 1)), \
    PS_AT(space const, PS_HALF_OF_$N(type), memory + ((halves + 1) >> 1))))

#define PS_STORE_SPACED(type, values, p, spacing) do { \
    PS_LANES_OF(type) each_ = {values}; \
    _Pragma("unroll") for (int i_ = 0; i_ < $N; i_++) (p)[i_ * spacing] = each_.lane[i_]; \
    } while (0)

// Loads or stores the scalars whose bytes are set in `on`, and touches no others.
#if defined(__AVX2__) && !defined(__SPIR__) && __clang_major__ >= 14
#if defined(__AVX512BW__) && defined(__AVX512DQ__) && defined(__AVX512VL__)
#define PS_CAN_MASK(type) true
PS_INLINE void ps_move_masked(bool stores, size_t p, void *values, void *on, int size) {
    _Pragma("unroll") for (int i = 0; i < size / 64; i++) {
        const ushort bits = __builtin_ia32_cvtd2mask512(((int16 *)on)[i]);
        int16 *part = (int16 *)values + i;
        if (stores) __builtin_ia32_storedqusi512_mask((int *)p + 16 * i, *part, bits);
        else *part = as_int16(__builtin_ia32_loaddqusi512_mask((int *)p + 16 * i, *part, bits));
    }
    _Pragma("unroll") for (int i = 0; i < size % 64 / 16; i++) {
        const ushort bits = __builtin_ia32_cvtb2mask128(((char16 *)on)[i]);
        char16 *part = (char16 *)values + i;
        if (stores) __builtin_ia32_storedquqi128_mask((void *)(p + 16 * i), *part, bits);
        else *part = as_char16(__builtin_ia32_loaddquqi128_mask((void *)(p + 16 * i), *part, bits));
    }
}
#else
#define PS_CAN_MASK(type) (sizeof(type) >= 4)
PS_INLINE void ps_move_masked(bool stores, size_t p, void *values, void *on, int size) {
    _Pragma("unroll") for (int i = 0; i < size / 32; i++) {
        int8 *part = (int8 *)values + i, mask = ((int8 *)on)[i];
        if (stores) __builtin_ia32_maskstored256((void *)(p + 32 * i), mask, *part);
        else *part = mask ? as_int8(__builtin_ia32_maskloadd256((void *)(p + 32 * i), mask)) : *part;
    }
}
#endif
PS_INLINE uint ps_lane_bits(int$N lanes) {
    const union { int$N all; float8 part[$N / 8]; } each = {lanes};
    return __builtin_ia32_movmskps256(each.part[0]) |
           __builtin_ia32_movmskps256(each.part[$N / 8 - 1]) << ($N - 8);
}
// Takes the lanes that are `left` a stretch of consecutive offsets at a time.
#define PS_MOVE_STRETCHES(stores, type, mask_type, index, memory, offsets, values, left) \
    if (PS_CAN_MASK(type) && sizeof values >= 16) { \
        const PS_LANES_OF(index) first = {offsets - PS_CONVERT(index##$N, PS_LANE_NUMBERS)}; \
        for (uint rest = ps_lane_bits(left); rest;) { \
            const index start = first.lane[__builtin_ctz(rest)]; \
            const int$N lanes = left & PS_CONVERT(int$N, first.all == start); \
            mask_type##$N on = PS_CONVERT(mask_type##$N, lanes); \
            ps_move_masked(stores, (size_t)memory + start * sizeof(type), &values, &on, sizeof on); \
            rest &= ~ps_lane_bits(lanes); \
        } \
    } else
#else
#define PS_MOVE_STRETCHES(stores, type, mask_type, index, memory, offsets, values, left)
#endif

// Stores the lanes that are in `mask`, if they are a run from `p`.
#ifdef PS_CAN_MASK
#define PS_STORE_MASKED(type, mask_type, values, mask, p, is_run) \
    if (PS_CAN_MASK(type) && sizeof(type##$N) >= 16 && (is_run)) { \
        type##$N values_ = values; \
        mask_type##$N on_ = PS_CONVERT(mask_type##$N, mask); \
        ps_move_masked(true, (size_t)(p), &values_, &on_, sizeof on_); \
    } else
#else
#define PS_STORE_MASKED(type, mask_type, values, mask, p, is_run)
#endif

// For a run that a clamp, a mask or the end of its row has broken. Lanes past that end repeat the
// last offset. Every access has such a case, so a call keeps the code short. It must not put the
// vector together in memory: reading that back would wait for all earlier stores.
#define PS_DEFINE_BROKEN_LOAD(space, type, mask_type, index) \
    static __attribute__((noinline)) type##$N ps_load_##space##_##type##_##index(__##space const type *memory, index##$N offsets, bool is_dense) { \
        const index last = (PS_LANES_OF(index)){offsets}.lane[$N - 1]; \
        type##$N values = memory[last]; \
        if (!is_dense) values = PS_GATHER(type, memory, offsets); \
        else PS_MOVE_STRETCHES(false, type, mask_type, index, memory, offsets, values, PS_CONVERT(int$N, offsets != last)) \
            values = PS_GATHER(type, memory, offsets); \
        return values; \
    }

#define PS_DEFINE_BROKEN_STORE(space, type, mask_type, index) \
    static __attribute__((noinline)) void ps_store_##space##_##type##_##index(__##space type *memory, index##$N offsets, type##$N values, int$N mask) { \
        PS_MOVE_STRETCHES(true, type, mask_type, index, memory, offsets, values, mask) \
            PS_SCATTER(type, values, mask, memory, index, offsets); \
    }

// A core that is busy with arithmetic does not run far enough ahead to keep memory busy too.
// The distances are those measured best on a Xeon, and on an EPYC with only AVX2.
#ifdef __AVX512F__
#define PS_AHEAD 2048
#else
#define PS_AHEAD 512
#endif
#define PS_READ_AHEAD(p, i) PS_X86(__builtin_prefetch((void *)(size_t)((__global const char *)(p + i) + PS_AHEAD)))

// It bypasses the cache in parts of 16 bytes, since such a store must be aligned to its whole size.
#define PS_STREAM(type, values, p, bypasses) do { \
    const union { type##$N all; uint4 part[(sizeof(type##$N) + 15) / 16]; } v_ = {values}; \
    PS_X86(if (bypasses && ((size_t)(p) | sizeof v_.all) % 16 == 0) \
        _Pragma("unroll") for (int i_ = 0; i_ < sizeof v_.all / 16; i_++) \
            __builtin_nontemporal_store(v_.part[i_], (__global uint4 *)(p) + i_); \
    else) PS_STORE(__global, type, v_.all, p); } while (0)

#define PS_FENCE(bypasses) PS_X86(if (bypasses) __builtin_ia32_sfence())
