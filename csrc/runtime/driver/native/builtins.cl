// The part of OpenCL C 1.2's library that generated code can use. It goes before every program.
// Functions take scalars and vectors of 8 and 16. compiler.c defines as_type and USES_name.
#if __clang_major__ < 14
#error "pystream needs clang 14 or later"
#endif
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#pragma OPENCL FP_CONTRACT OFF

// Unless a kernel is static, clang may compile its body twice.
#define __kernel __kernel __attribute__((internal_linkage))
// A local array becomes a static variable, which the optimiser would think that no barrier changes.
#define __local volatile __local

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
typedef __SIZE_TYPE__ size_t;
typedef __PTRDIFF_TYPE__ ptrdiff_t;
typedef __INTPTR_TYPE__ intptr_t;
typedef __UINTPTR_TYPE__ uintptr_t;

#define CL_VECTOR(T, N) typedef T T##N __attribute__((ext_vector_type(N)));
#define CL_VECTORS(T) CL_VECTOR(T, 2) CL_VECTOR(T, 3) CL_VECTOR(T, 4) CL_VECTOR(T, 8) CL_VECTOR(T, 16)
#define CL_INTEGERS(f) f(char) f(uchar) f(short) f(ushort) f(int) f(uint) f(long) f(ulong)
#define CL_NUMBERS(f) CL_INTEGERS(f) f(float) f(double)
CL_NUMBERS(CL_VECTORS)

#define INFINITY __builtin_inff()
#define NAN as_float(0x7fc00000)
#define FLT_MIN 0x1p-126f
#define FLT_MAX 0x1.fffffep127f
#define DBL_MIN 0x1p-1022
#define DBL_MAX 0x1.fffffffffffffp1023
#define M_LN2 0x1.62e42fefa39efp-1
#define M_LN2_F 0x1.62e43p-1f
#define M_LOG2E 0x1.71547652b82fep0
#define M_LOG2E_F 0x1.715476p0f
#define M_2_PI 0x1.45f306dc9c883p-1
#define M_2_PI_F 0x1.45f306p-1f

#define CL_INLINE static inline __attribute__((overloadable, always_inline))
// OpenCL takes every call for a possible barrier, which would keep these in their loops.
#if __has_attribute(noconvergent)
#define CL_PURE __attribute__((const, noconvergent))
#else
#define CL_PURE __attribute__((const))
#endif

// A vector whose lane i is `value`. The optimiser joins the lanes up again where it can.
#define CL_BY_LANE(V, N, value) \
    ({ V result = 0; _Pragma("unroll") for (int i = 0; i < N; i++) result[i] = value; result; })

// Work-items. groups.c defines these.

#define CLK_LOCAL_MEM_FENCE 1
#define CLK_GLOBAL_MEM_FENCE 2
CL_PURE size_t get_group_id(uint), get_num_groups(uint), get_local_id(uint), get_local_size(uint);
void barrier(uint);
#define get_global_id(axis) (get_group_id(axis) * get_local_size(axis) + get_local_id(axis))
#define get_global_size(axis) (get_num_groups(axis) * get_local_size(axis))
#define mem_fence(fences) __sync_synchronize()

// Atomics. A group is on one thread and changes members only at a barrier, so local ones are plain.

#define CL_ATOMIC(name, T, builtin, updated) \
    CL_INLINE T name(volatile __global T *p, T x) { return builtin(p, x, __ATOMIC_SEQ_CST); } \
    CL_INLINE T name(__local T *p, T x) { const T old = *p; *p = updated; return old; }
#define CL_ATOMICS(prefix, T, U) \
    CL_ATOMIC(prefix##_add, T, __atomic_fetch_add, (U)old + (U)x) \
    CL_ATOMIC(prefix##_min, T, __atomic_fetch_min, x < old ? x : old) \
    CL_ATOMIC(prefix##_max, T, __atomic_fetch_max, x > old ? x : old) \
    CL_ATOMIC(prefix##_and, T, __atomic_fetch_and, old & x) \
    CL_ATOMIC(prefix##_or, T, __atomic_fetch_or, old | x) \
    CL_ATOMIC(prefix##_xor, T, __atomic_fetch_xor, old ^ x) \
    CL_ATOMIC(prefix##_xchg, T, __atomic_exchange_n, x) \
    CL_INLINE T prefix##_cmpxchg(volatile __global T *p, T expected, T x) { \
        return __sync_val_compare_and_swap(p, expected, x); \
    } \
    CL_INLINE T prefix##_cmpxchg(__local T *p, T expected, T x) { \
        const T old = *p; \
        *p = old == expected ? x : old; \
        return old; \
    }
#ifdef USES_atomic
CL_ATOMICS(atomic, int, uint) CL_ATOMICS(atomic, uint, uint)
#define atomic_inc(p) atomic_add(p, 1)
#endif
#ifdef USES_atom
CL_ATOMICS(atom, long, ulong) CL_ATOMICS(atom, ulong, ulong)
#endif

// Integers and comparisons

#ifdef USES_min
#define CL_MIN(T) CL_INLINE T min(T a, T b) { return b < a ? b : a; }
#define CL_MINS(T) CL_MIN(T) CL_MIN(T##8) CL_MIN(T##16)
CL_NUMBERS(CL_MINS)
#endif
#ifdef USES_max
#define CL_MAX(T) CL_INLINE T max(T a, T b) { return b > a ? b : a; }
#define CL_MAXES(T) CL_MAX(T) CL_MAX(T##8) CL_MAX(T##16)
CL_NUMBERS(CL_MAXES)
#endif
#ifdef USES_clamp
#define CL_CLAMP(T) CL_INLINE T clamp(T x, T low, T high) { return x < low ? low : x > high ? high : x; }
CL_NUMBERS(CL_CLAMP)
#endif
#ifdef USES_upsample
CL_INLINE ulong upsample(uint high, uint low) { return (ulong)high << 32 | low; }
#endif
#if !__has_builtin(__builtin_reduce_or)
CL_INLINE int any(int8 x) { const int4 y = x.lo | x.hi; return (y.x | y.y | y.z | y.w) < 0; }
CL_INLINE int any(int16 x) { return any(x.lo | x.hi); }
#endif

#define CL_LANES_1(name, T) \
    CL_INLINE T##8 name(T##8 x) { return CL_BY_LANE(T##8, 8, name(x[i])); } \
    CL_INLINE T##16 name(T##16 x) { return CL_BY_LANE(T##16, 16, name(x[i])); }
#define CL_LANES_2(name, T) \
    CL_INLINE T##8 name(T##8 x, T##8 y) { return CL_BY_LANE(T##8, 8, name(x[i], y[i])); } \
    CL_INLINE T##16 name(T##16 x, T##16 y) { return CL_BY_LANE(T##16, 16, name(x[i], y[i])); }

#define CL_BITS_OF(T, x) ((ulong)(x) & ~0UL >> (64 - 8 * sizeof(T)))
#ifdef USES_clz
#define CL_CLZ(T) \
    CL_INLINE T clz(T x) { \
        return sizeof(T) == 8 ? (x ? __builtin_clzl(x) : 64) \
                              : (x ? __builtin_clz(CL_BITS_OF(T, x)) : 32) - (32 - 8 * sizeof(T)); \
    } \
    CL_LANES_1(clz, T)
CL_INTEGERS(CL_CLZ)
#endif
#ifdef USES_popcount
#define CL_POPCOUNT(T) \
    CL_INLINE T popcount(T x) { \
        return sizeof(T) == 8 ? __builtin_popcountl(x) : __builtin_popcount(CL_BITS_OF(T, x)); \
    } \
    CL_LANES_1(popcount, T)
CL_INTEGERS(CL_POPCOUNT)
#endif
#ifdef USES_mul_hi
#define CL_MUL_HI(T, W) CL_INLINE T mul_hi(T x, T y) { return (W)x * y >> 8 * sizeof(T); }
#define CL_MUL_HI_OF(T, W, N) \
    CL_INLINE T##N mul_hi(T##N x, T##N y) { \
        const W##N product = __builtin_convertvector(x, W##N) * __builtin_convertvector(y, W##N); \
        return __builtin_convertvector(product >> (W)(8 * sizeof(T)), T##N); \
    }
#define CL_MUL_HIS(T, W) CL_MUL_HI(T, W) CL_MUL_HI_OF(T, W, 8) CL_MUL_HI_OF(T, W, 16)
CL_MUL_HIS(char, short) CL_MUL_HIS(uchar, ushort) CL_MUL_HIS(short, int) CL_MUL_HIS(ushort, uint)
CL_MUL_HIS(int, long) CL_MUL_HIS(uint, ulong)
CL_MUL_HI(long, __int128) CL_LANES_2(mul_hi, long)
CL_MUL_HI(ulong, unsigned __int128) CL_LANES_2(mul_hi, ulong)
#endif

// Halves, which are only stored. Stores round to nearest.

#ifdef __F16C__
CL_VECTOR(half, 8) CL_VECTOR(half, 16)
#define CL_FROM_HALF(bits) ((float)__builtin_astype(bits, half))
#define CL_TO_HALF(x) as_ushort((half)(x))
#define CL_FROM_HALVES(N, bits) __builtin_convertvector(__builtin_astype(bits, half##N), float##N)
#define CL_TO_HALVES(N, x) __builtin_astype(__builtin_convertvector(x, half##N), ushort##N)
#else
// Neither meets a float that is subnormal, and so might be flushed.
CL_INLINE float CL_FROM_HALF(ushort bits) {
    const uint size = bits & 0x7fff;
    const uint moved = (size << 13) + ((size >= 0x7c00 ? 255 - 31 : 127 - 15) << 23);
    return as_float((size < 0x400 ? as_uint(size * 0x1p-24f) : moved) | (uint)(bits >> 15) << 31);
}
CL_INLINE ushort CL_TO_HALF(float x) {
    const uint size = as_uint(x) & 0x7fffffff;
    const uint small = as_uint(as_float(size) + 0.5f) - as_uint(0.5f); // In units of 2^-24.
    const uint rounded = (size - ((127 - 15) << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    const uint large = size > 0x7f800000 ? 0x7e00 | (size >> 13 & 0x3ff) : 0x7c00;
    return (size < as_uint(0x1p-14f) ? small : size < as_uint(0x1p16f) ? rounded : large) |
           (as_uint(x) >> 16 & 0x8000);
}
#define CL_FROM_HALVES(N, bits) CL_BY_LANE(float##N, N, CL_FROM_HALF((ushort)bits[i]))
#define CL_TO_HALVES(N, x) CL_BY_LANE(ushort##N, N, CL_TO_HALF(x[i]))
#endif

#define CL_HALVES_AT(N, p) ((struct __attribute__((packed)) { ushort##N all; } *)(p))
#ifdef USES_vload_half
CL_INLINE float vload_half(size_t at, const half *p) { return CL_FROM_HALF(((ushort *)p)[at]); }
#define CL_LOAD_HALVES(N) \
    CL_INLINE float##N vload_half##N(size_t at, const half *p) { \
        const ushort##N bits = CL_HALVES_AT(N, p)[at].all; \
        return CL_FROM_HALVES(N, bits); \
    }
CL_LOAD_HALVES(8) CL_LOAD_HALVES(16)
#endif
#ifdef USES_vstore_half
CL_INLINE void vstore_half(float x, size_t at, half *p) { ((ushort *)p)[at] = CL_TO_HALF(x); }
#define vstore_half_rte vstore_half
#define CL_STORE_HALVES(N) \
    CL_INLINE void vstore_half##N(float##N x, size_t at, half *p) { \
        CL_HALVES_AT(N, p)[at].all = CL_TO_HALVES(N, x); \
    }
CL_STORE_HALVES(8) CL_STORE_HALVES(16)
#endif

// Maths that the processor has an instruction for

#define CL_FLOATS(define, name, whole) define(name, whole, float, name##f) define(name, whole, double, name)
#if __clang_major__ >= 18
#define CL_WHOLE(name, whole, T) \
    CL_INLINE T##8 name(T##8 x) { return __builtin_elementwise_##whole(x); } \
    CL_INLINE T##16 name(T##16 x) { return __builtin_elementwise_##whole(x); }
#define CL_FMA_OF(V, N) __builtin_elementwise_fma(x, y, z)
#else
#define CL_WHOLE(name, whole, T) CL_LANES_1(name, T)
#define CL_FMA_OF(V, N) CL_BY_LANE(V, N, fma(x[i], y[i], z[i]))
#endif
#define CL_EXACT(name, whole, T, scalar) \
    CL_INLINE T name(T x) { return __builtin_##scalar(x); } \
    CL_WHOLE(name, whole, T)

#ifdef USES_ceil
CL_FLOATS(CL_EXACT, ceil, ceil)
#endif
#ifdef USES_fabs
CL_FLOATS(CL_EXACT, fabs, abs)
#endif
#ifdef USES_floor
CL_FLOATS(CL_EXACT, floor, floor)
#endif
#ifdef USES_rint
CL_FLOATS(CL_EXACT, rint, rint)
#endif
#ifdef USES_trunc
CL_FLOATS(CL_EXACT, trunc, trunc)
#endif
CL_FLOATS(CL_EXACT, sqrt, sqrt)
#ifdef USES_rsqrt
#define CL_RSQRT(T) CL_INLINE T rsqrt(T x) { return 1 / sqrt(x); }
CL_RSQRT(float) CL_RSQRT(float8) CL_RSQRT(float16) CL_RSQRT(double) CL_RSQRT(double8) CL_RSQRT(double16)
#endif
#ifdef USES_fma
#define CL_FMA(name, whole, T, scalar) \
    CL_INLINE T fma(T x, T y, T z) { return __builtin_##scalar(x, y, z); } \
    CL_INLINE T##8 fma(T##8 x, T##8 y, T##8 z) { return CL_FMA_OF(T##8, 8); } \
    CL_INLINE T##16 fma(T##16 x, T##16 y, T##16 z) { return CL_FMA_OF(T##16, 16); }
CL_FLOATS(CL_FMA, fma, fma)
#endif
#define CL_EXTREMUM(name, whole, T, scalar) \
    CL_INLINE T name(T x, T y) { return __builtin_##scalar(x, y); } \
    CL_LANES_2(name, T)
#ifdef USES_fmin
CL_FLOATS(CL_EXTREMUM, fmin, min)
#endif
#ifdef USES_fmax
CL_FLOATS(CL_EXTREMUM, fmax, max)
#endif

// Maths from the system's libraries. A function takes x, or x and y.

#define CL_PARAMETERS_1(T) T x
#define CL_PARAMETERS_2(T) T x, T y
#define CL_ARGUMENTS_1(part) x part
#define CL_ARGUMENTS_2(part) x part, y part

#define CL_SCALAR(name, arity, T, symbol) \
    CL_PURE T cl_##name##_##T(CL_PARAMETERS_##arity(T)) __asm__(symbol); \
    CL_INLINE T name(CL_PARAMETERS_##arity(T)) { return cl_##name##_##T(CL_ARGUMENTS_##arity()); }
#define CL_SCALARS(name, arity) \
    CL_SCALAR(name, arity, float, #name "f") CL_SCALAR(name, arity, double, #name)

// It calls `function` on each part, of the type P, of its arguments. One that is narrower than a
// part is repeated, so a lane's result does not depend on the width of its vector.
#define CL_IN_PARTS(name, arity, V, P, function) \
    CL_INLINE V name(CL_PARAMETERS_##arity(V)) { \
        union { V all[2]; P part[2 * sizeof(V) / sizeof(P)]; } a = {{x, x}}, b = {{CL_LAST_##arity, CL_LAST_##arity}}; \
        for (int i = 0; i * sizeof(P) < sizeof(V); i++) \
            a.part[i] = function(CL_PARTS_##arity); \
        return a.all[0]; \
    }
#define CL_LAST_1 x
#define CL_LAST_2 y
#define CL_PARTS_1 a.part[i]
#define CL_PARTS_2 a.part[i], b.part[i]
#define CL_BOTH_IN_PARTS(name, arity, T, P, function) \
    CL_IN_PARTS(name, arity, T##8, P, function) CL_IN_PARTS(name, arity, T##16, P, function)
#define CL_LANE_BY_LANE(name, arity, T) CL_BOTH_IN_PARTS(name, arity, T, T, name)

// glibc's libmvec names each function for its instruction set, its width and its parameters.
#if defined(__AVX512F__)
typedef float16 cl_float_part;
typedef double8 cl_double_part;
#define CL_PREFIX_float "_ZGVeN16"
#define CL_PREFIX_double "_ZGVeN8"
#elif defined(__AVX2__)
typedef float8 cl_float_part;
typedef double4 cl_double_part;
#define CL_PREFIX_float "_ZGVdN8"
#define CL_PREFIX_double "_ZGVdN4"
#else
typedef float4 cl_float_part;
typedef double2 cl_double_part;
#define CL_PREFIX_float "_ZGVbN4"
#define CL_PREFIX_double "_ZGVbN2"
#endif
#define CL_INFIX_1 "v_"
#define CL_INFIX_2 "vv_"

#if HAS_VECTOR_MATH
#define CL_VECTORS_OF(name, arity, T, symbol) \
    CL_PURE cl_##T##_part cl_##name##_##T##s(CL_PARAMETERS_##arity(cl_##T##_part)) \
        __asm__(CL_PREFIX_##T CL_INFIX_##arity symbol); \
    CL_BOTH_IN_PARTS(name, arity, T, cl_##T##_part, cl_##name##_##T##s)
#define CL_AS_DOUBLES_OF(name, N) \
    CL_INLINE float##N name(float##N x) { \
        return __builtin_convertvector(name(__builtin_convertvector(x, double##N)), float##N); \
    }
#define CL_AS_DOUBLES(name) CL_AS_DOUBLES_OF(name, 8) CL_AS_DOUBLES_OF(name, 16)
#else
#define CL_VECTORS_OF(name, arity, T, symbol) CL_LANE_BY_LANE(name, arity, T)
#define CL_AS_DOUBLES(name) CL_LANE_BY_LANE(name, 1, float)
#endif

// libmvec promises 4 ulp, which OpenCL allows for these.
#define CL_LOOSE(name, arity) \
    CL_SCALARS(name, arity) \
    CL_VECTORS_OF(name, arity, float, #name "f") CL_VECTORS_OF(name, arity, double, #name)
// It allows 3 for these. libmvec's doubles keep within that, but not all its floats.
#define CL_TIGHT(name) CL_SCALARS(name, 1) CL_VECTORS_OF(name, 1, double, #name) CL_AS_DOUBLES(name)

#ifdef USES_acos
CL_LOOSE(acos, 1)
#endif
#ifdef USES_asin
CL_LOOSE(asin, 1)
#endif
#ifdef USES_atan
CL_LOOSE(atan, 1)
#endif
#ifdef USES_atan2
CL_LOOSE(atan2, 2)
#endif
#ifdef USES_cos
CL_LOOSE(cos, 1)
#endif
#ifdef USES_cosh
CL_LOOSE(cosh, 1)
#endif
#ifdef USES_erf
CL_LOOSE(erf, 1)
#endif
#ifdef USES_erfc
CL_LOOSE(erfc, 1)
#endif
#ifdef USES_hypot
CL_LOOSE(hypot, 2)
#endif
#ifdef USES_pow
CL_LOOSE(pow, 2)
#endif
#ifdef USES_sin
CL_LOOSE(sin, 1)
#endif
#ifdef USES_sinh
CL_LOOSE(sinh, 1)
#endif
#ifdef USES_tan
CL_LOOSE(tan, 1)
#endif
#ifdef USES_tanh
CL_LOOSE(tanh, 1)
#endif
#ifdef USES_exp
CL_TIGHT(exp)
#endif
#ifdef USES_exp2
CL_TIGHT(exp2)
#endif
#ifdef USES_expm1
CL_TIGHT(expm1)
#endif
#ifdef USES_log
CL_TIGHT(log)
#endif
#ifdef USES_log10
CL_TIGHT(log10)
#endif
#ifdef USES_log1p
CL_TIGHT(log1p)
#endif
#ifdef USES_log2
CL_TIGHT(log2)
#endif
#ifdef USES_cbrt
CL_SCALAR(cbrt, 1, float, "cbrtf") CL_SCALAR(cbrt, 1, double, "precise_cbrt")
CL_VECTORS_OF(cbrt, 1, double, "cbrt") CL_AS_DOUBLES(cbrt)
#endif
#ifdef USES_fmod
CL_SCALARS(fmod, 2) CL_LANE_BY_LANE(fmod, 2, float) CL_LANE_BY_LANE(fmod, 2, double)
#endif

#define native_divide(x, y) ((x) / (y))
#define native_cos cos
#define native_exp exp
#define native_exp2 exp2
#define native_log log
#define native_log10 log10
#define native_log2 log2
#define native_rsqrt rsqrt
#define native_sin sin
#define native_sqrt sqrt
#define native_tan tan
