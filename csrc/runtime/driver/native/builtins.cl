// The part of OpenCL C 1.2's library that generated code can use. It goes before every program.
// Functions take scalars and vectors of 8 and 16. compiler.c defines as_type and USES_name.
#if __clang_major__ < 14
#error "pystream needs clang 14 or later"
#endif
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#pragma OPENCL FP_CONTRACT OFF

// One call runs a whole group, so its local memory is on that call's stack.
#define __local __private

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
typedef __SIZE_TYPE__ size_t;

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
#define M_LOG2E 0x1.71547652b82fep0
#define M_LOG2E_F 0x1.715476p0f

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

// Work-groups. Generated code loops over their members itself, so it has no barriers.

#define get_group_id(axis) group_
#define get_num_groups(axis) groups_
#define get_local_size(axis) members_

// Atomics. A group is on one thread, so local ones are plain.

#define CL_ATOMIC(name, T, builtin, updated) \
    CL_INLINE T name(volatile __global T *p, T x) { return builtin(p, x, __ATOMIC_SEQ_CST); } \
    CL_INLINE T name(volatile __local T *p, T x) { const T old = *p; *p = updated; return old; }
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
    CL_INLINE T prefix##_cmpxchg(volatile __local T *p, T expected, T x) { \
        const T old = *p; \
        *p = old == expected ? x : old; \
        return old; \
    }
#ifdef USES_atomic
CL_ATOMICS(atomic, int, uint) CL_ATOMICS(atomic, uint, uint)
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

// Functions that are known by a symbol. Each takes x; x and y; or x, y and z.

#define CL_PARAMETERS_1(T) T x
#define CL_PARAMETERS_2(T) T x, T y
#define CL_PARAMETERS_3(T) T x, T y, T z
#define CL_ARGUMENTS_1(f) f(x)
#define CL_ARGUMENTS_2(f) f(x), f(y)
#define CL_ARGUMENTS_3(f) f(x), f(y), f(z)
#define CL_WHOLE(x) x
#define CL_LOW(x) x.lo
#define CL_HIGH(x) x.hi
#define CL_TWICE(x) (float16)(x, x)

#define CL_DEFINE(name, arity, T, value) CL_INLINE T name(CL_PARAMETERS_##arity(T)) { return value; }
#define CL_IMPORT(name, arity, T, symbol) \
    CL_PURE T cl_##name##_##T(CL_PARAMETERS_##arity(T)) __asm__(symbol); \
    CL_DEFINE(name, arity, T, cl_##name##_##T(CL_ARGUMENTS_##arity(CL_WHOLE)))
#define CL_BY_HALVES(name, arity, V) \
    CL_DEFINE(name, arity, V, (V)(name(CL_ARGUMENTS_##arity(CL_LOW)), name(CL_ARGUMENTS_##arity(CL_HIGH))))

// These import a function on one register's lanes, whose number goes between `before` and `after` in
// its symbol, and make the other widths of that. So a lane's result does not depend on the width.
#if defined(__AVX512F__)
#define CL_WIDTHS_float(name, arity, before, after) \
    CL_IMPORT(name, arity, float16, before "16" after) \
    CL_DEFINE(name, arity, float8, name(CL_ARGUMENTS_##arity(CL_TWICE)).lo)
#define CL_WIDTHS_double(name, arity, before, after) \
    CL_IMPORT(name, arity, double8, before "8" after) CL_BY_HALVES(name, arity, double16)
#elif defined(__AVX2__)
#define CL_WIDTHS_float(name, arity, before, after) \
    CL_IMPORT(name, arity, float8, before "8" after) CL_BY_HALVES(name, arity, float16)
#define CL_WIDTHS_double(name, arity, before, after) \
    CL_IMPORT(name, arity, double4, before "4" after) \
    CL_BY_HALVES(name, arity, double8) CL_BY_HALVES(name, arity, double16)
#else
#define CL_WIDTHS_float(name, arity, before, after) \
    CL_IMPORT(name, arity, float4, before "4" after) \
    CL_BY_HALVES(name, arity, float8) CL_BY_HALVES(name, arity, float16)
#define CL_WIDTHS_double(name, arity, before, after) \
    CL_IMPORT(name, arity, double2, before "2" after) CL_BY_HALVES(name, arity, double4) \
    CL_BY_HALVES(name, arity, double8) CL_BY_HALVES(name, arity, double16)
#endif

// Maths that the processor has an instruction for

#if __clang_major__ >= 18
#define CL_ELEMENTWISE(name, arity, V, builtin) \
    CL_DEFINE(name, arity, V, __builtin_elementwise_##builtin(CL_ARGUMENTS_##arity(CL_WHOLE)))
#define CL_EXACT_VECTORS(name, arity, T, builtin, bits) \
    CL_ELEMENTWISE(name, arity, T##8, builtin) CL_ELEMENTWISE(name, arity, T##16, builtin)
#else
#define CL_EXACT_VECTORS(name, arity, T, builtin, bits) \
    CL_WIDTHS_##T(name, arity, "llvm." #name ".v", "f" #bits)
#endif
#define CL_EXACT(name, arity, builtin) \
    CL_DEFINE(name, arity, float, __builtin_##name##f(CL_ARGUMENTS_##arity(CL_WHOLE))) \
    CL_DEFINE(name, arity, double, __builtin_##name(CL_ARGUMENTS_##arity(CL_WHOLE))) \
    CL_EXACT_VECTORS(name, arity, float, builtin, 32) CL_EXACT_VECTORS(name, arity, double, builtin, 64)

#ifdef USES_ceil
CL_EXACT(ceil, 1, ceil)
#endif
#ifdef USES_fabs
CL_EXACT(fabs, 1, abs)
#endif
#ifdef USES_floor
CL_EXACT(floor, 1, floor)
#endif
#ifdef USES_fma
CL_EXACT(fma, 3, fma)
#endif
#ifdef USES_rint
CL_EXACT(rint, 1, rint)
#endif
#ifdef USES_trunc
CL_EXACT(trunc, 1, trunc)
#endif
CL_EXACT(sqrt, 1, sqrt)
#ifdef USES_rsqrt
#define CL_RSQRT(T) CL_DEFINE(rsqrt, 1, T, 1 / sqrt(x))
CL_RSQRT(float) CL_RSQRT(float8) CL_RSQRT(float16) CL_RSQRT(double) CL_RSQRT(double8) CL_RSQRT(double16)
#endif
#ifdef USES_fmin
CL_DEFINE(fmin, 2, float, __builtin_fminf(x, y))
#endif
#ifdef USES_fmax
CL_DEFINE(fmax, 2, float, __builtin_fmaxf(x, y))
#endif

// Maths from the system's libraries. A scalar has the same bits as a lane.

#define CL_LANE(x) x[i]
#define CL_LOOP(name, arity, T, N) \
    CL_INLINE T##N name(CL_PARAMETERS_##arity(T##N)) { \
        _Pragma("unroll 1") for (int i = 0; i < N; i++) x[i] = name(CL_ARGUMENTS_##arity(CL_LANE)); \
        return x; \
    }
#define CL_FROM_LIBM(name, arity, T, symbol) \
    CL_IMPORT(name, arity, T, symbol) CL_LOOP(name, arity, T, 8) CL_LOOP(name, arity, T, 16)

#if HAS_VECTOR_MATH
// glibc's libmvec names each function for its instruction set, its width and its parameters.
#if defined(__AVX512F__)
#define CL_PREFIX "_ZGVeN"
#elif defined(__AVX2__)
#define CL_PREFIX "_ZGVdN"
#else
#define CL_PREFIX "_ZGVbN"
#endif
#define CL_INFIX_1 "v_"
#define CL_INFIX_2 "vv_"
#define CL_REPEATED_float(x) (float8)(x)
#define CL_REPEATED_double(x) (double8)(x)
#define CL_FROM_LIBRARY(name, arity, T, symbol) \
    CL_WIDTHS_##T(name, arity, CL_PREFIX, CL_INFIX_##arity symbol) \
    CL_DEFINE(name, arity, T, name(CL_ARGUMENTS_##arity(CL_REPEATED_##T)).s0)
#define CL_TIGHT_FLOATS(name) \
    CL_DEFINE(name, 1, float, name((double)x)) \
    CL_DEFINE(name, 1, float8, __builtin_convertvector(name(__builtin_convertvector(x, double8)), float8)) \
    CL_BY_HALVES(name, 1, float16)
#else
#define CL_FROM_LIBRARY CL_FROM_LIBM
#define CL_TIGHT_FLOATS(name) CL_FROM_LIBM(name, 1, float, #name "f")
#endif

// Generated code has its own vectors of these, which come here for a huge lane.
#define CL_SCALARS(name) CL_IMPORT(name, 1, float, #name "f") CL_IMPORT(name, 1, double, #name)
// These are rare, or not in libmvec.
#define CL_BY_LANES(name) CL_FROM_LIBM(name, 1, float, #name "f") CL_FROM_LIBM(name, 1, double, #name)
// libmvec promises 4 ulp, which OpenCL allows for these.
#define CL_LOOSE(name, arity) \
    CL_FROM_LIBRARY(name, arity, float, #name "f") CL_FROM_LIBRARY(name, arity, double, #name)
// It allows 3 or fewer for these. Not all of libmvec's floats keep within that, so they go as doubles.
// Where its doubles come close, generated code has functions of its own.
#define CL_TIGHT(name) CL_FROM_LIBRARY(name, 1, double, #name) CL_TIGHT_FLOATS(name)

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
CL_SCALARS(cos)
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
CL_SCALARS(sin)
#endif
#ifdef USES_sinh
CL_LOOSE(sinh, 1)
#endif
#ifdef USES_tan
CL_SCALARS(tan)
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
// Neither library keeps within the 2 ulp allowed. Newton's step is NaN at zero and at infinity.
CL_FROM_LIBRARY(cl_rough_cbrt, 1, double, "cbrt")
#define CL_CBRT(T) \
    CL_INLINE T cbrt(T x) { \
        const T root = cl_rough_cbrt(x), step = (x / (root * root) - root) / 3; \
        return step == step ? root + step : root; \
    }
CL_CBRT(double) CL_CBRT(double8) CL_TIGHT_FLOATS(cbrt)
#endif
#ifdef USES_acosh
CL_BY_LANES(acosh)
#endif
#ifdef USES_asinh
CL_BY_LANES(asinh)
#endif
#ifdef USES_atanh
CL_BY_LANES(atanh)
#endif
#ifdef USES_lgamma
CL_BY_LANES(lgamma)
#endif
#ifdef USES_tgamma
CL_BY_LANES(tgamma)
#endif
#ifdef USES_fmod
CL_FROM_LIBM(fmod, 2, float, "fmodf") CL_FROM_LIBM(fmod, 2, double, "fmod")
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
