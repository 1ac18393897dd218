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

#define PS_AT_SPACING(lane, digit, p, spacing) (p)[lane * (spacing)]
#define PS_LOAD_SPACED(type, p, spacing) (type##$N)(PS_EACH_LANE(PS_AT_SPACING, p, spacing))

#define PS_STORE_SPACED(type, values, p, spacing) do { \
    PS_LANES_OF(type) each_ = {values}; \
    _Pragma("unroll") for (int i_ = 0; i_ < $N; i_++) (p)[i_ * spacing] = each_.lane[i_]; \
    } while (0)

// To prefetch, an older Clang wants a pointer in an address space that OpenCL C cannot name.
#if defined(__SSE2__) && !defined(__SPIR__) && __clang_major__ >= 14
#define PS_X86(code) code
#else
#define PS_X86(code)
#endif

// A core that is busy with arithmetic does not run far enough ahead to keep memory busy too.
// The distances are those measured best on a Xeon, and on an EPYC with only AVX2.
#ifdef __AVX512F__
#define PS_AHEAD 2048
#else
#define PS_AHEAD 512
#endif
#define PS_READ_AHEAD(p, i) PS_X86(__builtin_prefetch((void *)((size_t)p + i * sizeof *p + PS_AHEAD)))

// It bypasses the cache in parts of 16 bytes, since such a store must be aligned to its whole size.
#define PS_STREAM(type, values, p, bypasses) do { \
    const union { type##$N all; uint4 part[(sizeof(type##$N) + 15) / 16]; } v_ = {values}; \
    PS_X86(if (bypasses && ((size_t)(p) | sizeof v_.all) % 16 == 0) \
        _Pragma("unroll") for (int i_ = 0; i_ < sizeof v_.all / 16; i_++) \
            __builtin_nontemporal_store(v_.part[i_], (__global uint4 *)(p) + i_); \
    else) PS_STORE(__global, type, v_.all, p); } while (0)

#define PS_FENCE(bypasses) PS_X86(if (bypasses) __builtin_ia32_sfence())
