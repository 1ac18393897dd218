// A driver's vector sin, cos and tan choose one method for all lanes, so a huge lane changes its
// neighbours' results, on PoCL grossly. These treat each lane alone.
//
// x = n * pi/2 + r, with pi/2 in three parts so that r keeps its precision; then the Taylor series
// on |r| <= pi/4. Adding `rounder` leaves n in the low bits. A finite lane beyond `limit` goes to the
// driver's scalar function, and any other comes out NaN by itself.
#define PS_DEFINE_TRIGONOMETRY(type, integer, limit, rounder, high, middle, low, sine_terms, cosine_terms) \
    PS_INLINE type##$N ps_series_##type(type##$N square, int first, int terms) { \
        type##$N sum = (type)ps_taylor_##type[first + 2 * (terms - 1)]; \
        _Pragma("unroll") for (int i = terms - 2; i >= 0; i--) \
            sum = fma(sum, square, (type##$N)(ps_taylor_##type[first + 2 * i])); \
        return sum; \
    } \
    static __attribute__((noinline)) type##$N ps_circular_by_lane_##type(type##$N x, int which) { \
        PS_LANES_OF(type) each = {x}; \
        _Pragma("unroll 1") for (int i = 0; i < $N; i++) \
            each.lane[i] = which == 0 ? sin(each.lane[i]) \
                           : which == 1 ? cos(each.lane[i]) : tan(each.lane[i]); \
        return each.all; \
    } \
    PS_INLINE type##$N ps_circular_##type(type##$N x, int which) { \
        typedef type##$N vector; \
        const vector shifted = fma(x, (vector)(1 / (high)), (vector)rounder), n = rounder - shifted; \
        const vector r = fma(n, (vector)(low), fma(n, (vector)(middle), fma(n, (vector)(high), x))); \
        const vector square = r * r; \
        vector sine = fma(r * square, ps_series_##type(square, 3, sine_terms), r); \
        sine = x == 0 ? x : sine; \
        const vector cosine = fma(square, ps_series_##type(square, 2, cosine_terms), (vector)1); \
        const integer##$N quadrant = (as_##integer##$N(shifted) & 3) + (which == 1); \
        const integer##$N is_odd = (quadrant & 1) != 0; \
        vector result = is_odd ? cosine : sine; \
        if (which == 2) \
            result /= is_odd ? -sine : cosine; \
        else \
            result = (quadrant & 2) != 0 ? -result : result; \
        const integer##$N is_far = (fabs(x) > (type)limit) & (fabs(x) < (type)INFINITY); \
        if (__builtin_expect(!ps_any(is_far), 1)) \
            return result; \
        return is_far ? ps_circular_by_lane_##type(is_far ? x : (vector)0, which) : result; \
    }

#define ps_sin_float(x) ps_circular_float(x, 0)

#define ps_cos_float(x) ps_circular_float(x, 1)

#define ps_tan_float(x) ps_circular_float(x, 2)

#define ps_sin_double(x) ps_circular_double(x, 0)

#define ps_cos_double(x) ps_circular_double(x, 1)

#define ps_tan_double(x) ps_circular_double(x, 2)

// Entry n is the coefficient of x^n in the series of sine or of cosine.
#define PS_TAYLOR_TO_10(one) \
    one, one, -one / 2, -one / 6, one / 24, one / 120, -one / 720, -one / 5040, one / 40320, \
        one / 362880, -one / 3628800

#define PS_DEFINE_TRIGONOMETRY_float \
    __constant float ps_taylor_float[] = {PS_TAYLOR_TO_10(1.0f)}; \
    PS_DEFINE_TRIGONOMETRY(float, int, 1e5f, 0x1.8p23f, 0x1.921fb6p0f, -0x1.777a5cp-25f, \
                           -0x1.ee59dap-50f, 4, 5)

#define PS_DEFINE_TRIGONOMETRY_double \
    __constant double ps_taylor_double[] = { \
        PS_TAYLOR_TO_10(1.0),  -1 / 39916800.0,     1 / 479001600.0,      1 / 6227020800.0, \
        -1 / 87178291200.0,    -1 / 1307674368000.0, 1 / 20922789888000.0, 1 / 355687428096000.0}; \
    PS_DEFINE_TRIGONOMETRY(double, long, 1e9, 0x1.8p52, 0x1.921fb54442d18p0, 0x1.1a62633145c07p-54, \
                           -0x1.f1976b7ed8fbcp-110, 8, 8)
