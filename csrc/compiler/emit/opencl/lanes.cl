// SIMD form: a vector holds one value for each of $N neighbouring positions.

#define PS_LANES_OF(type) union { type##$N all; type lane[$N]; }

#ifndef __has_builtin
#define __has_builtin(name) 0
#endif

// A CPU driver's library splits wide vectors up; the compiler's own operations keep them whole.
#if __has_builtin(__builtin_convertvector)
#define PS_CONVERT(type, value) __builtin_convertvector(value, type)
#else
#define PS_CONVERT(type, value) convert_##type(value)
#endif

// With the comparison inside, this becomes one test of the sign bits and not a chain of shuffles.
#if __has_builtin(__builtin_reduce_or) && !defined(__SPIR__)
#define ps_any(lanes) (__builtin_reduce_or((lanes) < 0) != 0)
#else
#define ps_any(lanes) any(lanes)
#endif

#define ps_all(lanes) (!ps_any(~(lanes)))

#define PS_DEFINE_GREATEST(type) \
    PS_INLINE type ps_greatest_##type(type##$N x) { \
        PS_LANES_OF(type) each = {x}; \
        type most = each.lane[0]; \
        for (int i = 1; i < $N; i++) \
            most = each.lane[i] > most ? each.lane[i] : most; \
        return most; \
    }

// For ints or uints `a` and one divisor `b`, since no processor divides such vectors. The
// reciprocal is a little too large, by less than can carry a quotient to the next whole number.
#ifdef cl_khr_fp64
#define PS_DIVIDE(type, a, b) PS_CONVERT(type, PS_CONVERT(double$N, a) * (0x1.0000000001p0 / (b)))
#else
#define PS_DIVIDE(type, a, b) ((a) / (b))
#endif
#define PS_REMAINDER(type, a, b) ((a) - PS_DIVIDE(type, a, b) * (b))

#define PS_LIST_OF_8(a, b, c, d, e, f, g, h) a, b, c, d, e, f, g, h

#define PS_LIST_OF_16(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p) \
    a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p

#if __has_builtin(__builtin_shufflevector)
#define PS_SHUFFLE(type, a, b, lanes) __builtin_shufflevector(a, b, PS_LIST_OF_$N lanes)
#else
#define PS_SHUFFLE(type, a, b, lanes) shuffle2(a, b, (type)lanes)
#endif

// For fmod and the pow of doubles. With AVX-512, PoCL 5's give wrong lanes, or never return.
#define PS_DEFINE_BY_LANE(function, type) \
    PS_INLINE type##$N ps_##function##_##type(type##$N x, type##$N y) { \
        PS_LANES_OF(type) left = {x}, right = {y}; \
        _Pragma("unroll 1") for (int i = 0; i < $N; i++) \
            left.lane[i] = function(left.lane[i], right.lane[i]); \
        return left.all; \
    }

PS_INLINE float$N ps_from_half_lanes(ushort$N bits) {
    return vload_half$N(0, (const __private half *)&bits);
}

PS_INLINE ushort$N ps_to_half_lanes(float$N value) {
    ushort$N bits;
    vstore_half$N(value, 0, (__private half *)&bits);
    return bits;
}
