// SIMD form: a vector holds one value for each of PS_LANES neighbouring positions.
#define PS_JOINED(a, b) a##b
#define PS_JOIN(a, b) PS_JOINED(a, b)
#define PS_VECTOR(name) PS_JOIN(name, PS_LANES)

#define PS_EIGHT(f, a, b)                                                                          \
    f(0, 0, a, b), f(1, 1, a, b), f(2, 2, a, b), f(3, 3, a, b), f(4, 4, a, b), f(5, 5, a, b),      \
        f(6, 6, a, b), f(7, 7, a, b)
#if PS_LANES == 8
#define PS_EACH_LANE PS_EIGHT
#else
#define PS_EACH_LANE(f, p, q)                                                                      \
    PS_EIGHT(f, p, q), f(8, 8, p, q), f(9, 9, p, q), f(10, A, p, q), f(11, B, p, q),               \
        f(12, C, p, q), f(13, D, p, q), f(14, E, p, q), f(15, F, p, q)
#endif

typedef PS_VECTOR(int) ps_mask;

#define PS_LANE_NUMBER(lane, digit, a, b) lane
#define PS_LANE_NUMBERS ((ps_mask)(PS_EACH_LANE(PS_LANE_NUMBER, 0, 0)))

// A CPU driver's library splits wide vectors up; the compiler's own operations keep them whole.
#ifndef __has_builtin
#define __has_builtin(name) 0
#endif
#if __has_builtin(__builtin_convertvector)
#define PS_CONVERT(type, value) __builtin_convertvector(value, type)
#else
#define PS_CONVERT(type, value) PS_JOIN(convert_, type)(value)
#endif
#if __has_builtin(__builtin_reduce_or) && !defined(__SPIR__)
#define ps_any(lanes) (__builtin_reduce_or(lanes) < 0)
#else
#define ps_any(lanes) any(lanes)
#endif
#define PS_LIST_OF_8(a, b, c, d, e, f, g, h) a, b, c, d, e, f, g, h
#define PS_LIST_OF_16(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p) a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p
#if __has_builtin(__builtin_shufflevector)
#define PS_SHUFFLE(type, a, b, lanes) __builtin_shufflevector(a, b, PS_VECTOR(PS_LIST_OF_) lanes)
#else
#define PS_SHUFFLE(type, a, b, lanes) shuffle2(a, b, (type)lanes)
#endif
#define ps_all(lanes) (!ps_any(~(lanes)))

// Lanes past the end of a row repeat its last position, so that they are safe to run.
#define PS_COORDINATES(first, active)                                                              \
    first + PS_CONVERT(PS_VECTOR(PS_INDEX), PS_LANE_NUMBERS < active ? PS_LANE_NUMBERS : (ps_mask)(active - 1))

#define PS_PRIVATE_OFFSETS(offsets)                                                                \
    PS_VECTOR(as_int)(PS_VECTOR(as_uint)(offsets) * PS_LANES + PS_VECTOR(as_uint)(PS_LANE_NUMBERS))

// Host memory may be aligned only for a scalar, hence the packed struct. PoCL's vload and vstore go
// a scalar at a time, and its optimiser does not always put them back together.
#ifdef __clang__
#define PS_UNALIGNED(space, vector, pointer)                                                       \
    ((space struct __attribute__((packed, may_alias)) { vector whole; } *)(pointer))->whole
#define PS_DEFINE_LOAD(space, type)                                                                \
    PS_INLINE __attribute__((overloadable)) PS_VECTOR(type) PS_LOAD(size_t i, space const type *p) { \
        return PS_UNALIGNED(space const, PS_VECTOR(type), p + i * PS_LANES);                       \
    }
#define PS_DEFINE_STORE(space, type)                                                               \
    PS_INLINE __attribute__((overloadable)) void PS_STORE(PS_VECTOR(type) v, size_t i, space type *p) { \
        PS_UNALIGNED(space, PS_VECTOR(type), p + i * PS_LANES) = v;                                \
    }
#define PS_DEFINE_MOVES(type)                                                                      \
    PS_DEFINE_LOAD(__global, type) PS_DEFINE_LOAD(__private, type) PS_DEFINE_LOAD(__constant, type) \
    PS_DEFINE_STORE(__global, type) PS_DEFINE_STORE(__private, type)
PS_DEFINE_MOVES(char) PS_DEFINE_MOVES(uchar) PS_DEFINE_MOVES(short) PS_DEFINE_MOVES(ushort)
PS_DEFINE_MOVES(int) PS_DEFINE_MOVES(uint) PS_DEFINE_MOVES(long) PS_DEFINE_MOVES(ulong)
PS_DEFINE_MOVES(float)
#ifdef cl_khr_fp64
PS_DEFINE_MOVES(double)
#endif
#define PS_LOAD_SOME(type, count, pointer) PS_UNALIGNED(__global const, type##count, pointer)
#else
#define PS_LOAD PS_VECTOR(vload)
#define PS_STORE PS_VECTOR(vstore)
#define PS_LOAD_SOME(type, count, pointer) vload##count(0, pointer)
#endif

#define PS_SPILL(type, name, vector)                                                               \
    type name[PS_LANES];                                                                           \
    PS_STORE(PS_CONVERT(PS_VECTOR(type), vector), 0, name)

#define PS_UNPACK(type, vector, structs, member)                                                   \
    do {                                                                                           \
        PS_SPILL(type, each_value, vector);                                                        \
        for (int lane = 0; lane < PS_LANES; lane++)                                                \
            structs[lane].member = each_value[lane];                                               \
    } while (0)

// For fmod and the pow of doubles. With AVX-512, PoCL 5's give wrong lanes, or never return.
#define PS_DEFINE_BY_LANE(function, type)                                                          \
    PS_INLINE PS_VECTOR(type) ps_##function##_##type(PS_VECTOR(type) x, PS_VECTOR(type) y) {       \
        PS_SPILL(type, each_x, x);                                                                 \
        PS_SPILL(type, each_y, y);                                                                 \
        _Pragma("unroll 1") for (int lane = 0; lane < PS_LANES; lane++)                            \
            each_x[lane] = function(each_x[lane], each_y[lane]);                                   \
        return PS_LOAD(0, each_x);                                                                 \
    }

#define PS_AT_OFFSET(lane, digit, memory, offsets) (memory)[(offsets).s##digit]
#define PS_GATHER(type, memory, offsets)                                                           \
    (PS_VECTOR(type))(PS_EACH_LANE(PS_AT_OFFSET, memory, offsets))

// Runs `statement` for each lane that is on, with `target` its place in memory.
#define PS_FOR_LANES_ON(type, values, offsets, statement)                                          \
    PS_SPILL(int, is_on, mask);                                                                    \
    PS_SPILL(PS_INDEX, each_offset, offsets);                                                      \
    PS_SPILL(type, each_value, values);                                                            \
    _Pragma("unroll 1") for (int lane = 0; lane < PS_LANES; lane++) if (is_on[lane]) statement

#define PS_SCATTER(type, values, memory, offsets)                                                  \
    do {                                                                                           \
        PS_FOR_LANES_ON(type, values, offsets, (memory)[each_offset[lane]] = each_value[lane]);    \
    } while (0)

#define PS_ATOMIC_LANES(type, result, function, memory, offsets, values)                           \
    do {                                                                                           \
        PS_FOR_LANES_ON(type, values, offsets,                                                     \
                        each_value[lane] = function(memory + each_offset[lane], each_value[lane])); \
        result = PS_LOAD(0, each_value);                                                           \
    } while (0)

#define PS_ATOMIC_LANES_2(type, result, function, memory, offsets, values, others)                 \
    do {                                                                                           \
        PS_SPILL(type, each_other, others);                                                        \
        PS_FOR_LANES_ON(type, values, offsets,                                                     \
                        each_value[lane] =                                                         \
                            function(memory + each_offset[lane], each_value[lane], each_other[lane])); \
        result = PS_LOAD(0, each_value);                                                           \
    } while (0)

// A core that is busy with arithmetic does not run far enough ahead to keep memory busy too.
// The distances are those measured best on a Xeon, and on an EPYC with only AVX2.
#ifdef __AVX512F__
#define PS_AHEAD 2048
#else
#define PS_AHEAD 512
#endif
// An old Clang wants a pointer in an address space that OpenCL C cannot name.
#if __has_builtin(__builtin_ia32_sfence) && __clang_major__ >= 14
#define PS_READ_AHEAD(memory, first)                                                               \
    __builtin_prefetch(                                                                            \
        (const void *)((size_t)(memory) + (size_t)(first) * sizeof *(memory) + PS_AHEAD))
#else
#define PS_READ_AHEAD(memory, first)
#endif

// Slower than PS_GATHER, but much less code.
#define PS_LOAD_BY_LANE(type, result, memory, offsets)                                             \
    do {                                                                                           \
        PS_SPILL(PS_INDEX, each_offset, offsets);                                                  \
        type each_value[PS_LANES];                                                                 \
        _Pragma("unroll 1") for (int lane = 0; lane < PS_LANES; lane++)                            \
            each_value[lane] = memory[each_offset[lane]];                                          \
        result = PS_LOAD(0, each_value);                                                           \
    } while (0)

// Where `is_run`, the lanes' offsets are `first` and on, `spacing` apart.
#define PS_AT_SPACING(lane, digit, start, spacing) (start)[lane * (spacing)]
#define PS_LOAD_RUN(type, result, memory, first, spacing, is_run, offsets)                         \
    if (__builtin_expect(is_run, 1)) {                                                             \
        result = spacing == 1                                                                      \
                     ? PS_LOAD(0, memory + first)                                                  \
                     : (PS_VECTOR(type))(PS_EACH_LANE(PS_AT_SPACING, memory + first, spacing));    \
    } else {                                                                                       \
        PS_LOAD_BY_LANE(type, result, memory, offsets);                                            \
    }

#if __has_builtin(__builtin_nontemporal_store) && __has_builtin(__builtin_ia32_sfence)
// In pieces of 16 bytes, since such a store must be aligned to its whole size.
#define PS_BYPASS_CACHE(type, values, target)                                                      \
    const union {                                                                                  \
        PS_VECTOR(type) whole;                                                                     \
        uint4 pieces[(sizeof(type) * PS_LANES + 15) / 16];                                         \
    } stored = {values};                                                                           \
    _Pragma("unroll") for (int i = 0; i < sizeof(type) * PS_LANES / 16; i++)                       \
        __builtin_nontemporal_store(stored.pieces[i], (__global uint4 *)(target) + i)
#define PS_FENCE_BYPASSING_STORES if (args.bypasses_cache) __builtin_ia32_sfence()
#else
#define PS_BYPASS_CACHE(type, values, target) PS_STORE(values, 0, target)
#define PS_FENCE_BYPASSING_STORES
#endif

#define PS_STORE_BLOCK(type, values, target, bypasses_cache)                                       \
    if (bypasses_cache && ((size_t)(target) | sizeof(type) * PS_LANES) % 16 == 0) {                \
        PS_BYPASS_CACHE(type, values, target);                                                     \
    } else {                                                                                       \
        PS_STORE(values, 0, target);                                                               \
    }

#define PS_STORE_RUN(type, values, memory, first, spacing, is_run, offsets, bypasses_cache)        \
    if (!__builtin_expect(is_run, 1)) {                                                            \
        PS_SCATTER(type, values, memory, offsets);                                                 \
    } else if (spacing == 1) {                                                                     \
        PS_STORE_BLOCK(type, values, memory + first, bypasses_cache);                              \
    } else {                                                                                       \
        PS_SPILL(type, each_value, values);                                                        \
        _Pragma("unroll") for (int lane = 0; lane < PS_LANES; lane++)                              \
            (memory + first)[lane * spacing] = each_value[lane];                                   \
    }
