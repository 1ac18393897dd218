// Exponentials and logarithms on lanes, within 2 ulp. A library's take up to twice as long, and far longer for
// a lane outside their domain; and some systems have none. The floats' polynomials are minimax fits.
// All go in pairs of terms, to keep the chain of dependent operations short.

#define PS_LN2_HIGH 0x1.62e43p-1f
#define PS_LN2_LOW (-0x1.05c61p-29f)
#define PS_LINE(x, slope, intercept) fma(x, (float$N)(slope), (float$N)(intercept))

// x = n * ln 2 + r. The scale 2^n is applied in two halves, so that it can overflow or underflow.
PS_INLINE float$N ps_exp_float(float$N x) {
    // Adding this leaves the nearest integer, plus two exponent biases, in the low bits.
    const float rounder = 0x1.8p23f + 2 * 127;
    x = x > 89.0f ? (float$N)89.0f : x;
    x = x < -104.0f ? (float$N)-104.0f : x;
    const float$N shifted = PS_LINE(x, M_LOG2E_F, rounder), n = shifted - rounder;
    const float$N r = PS_LINE(n, -PS_LN2_LOW, PS_LINE(n, -PS_LN2_HIGH, x)), r2 = r * r;
    const float$N high = PS_LINE(r2, 0.0013814602f, PS_LINE(r, 0.008368716f, 0.04166839f));
    const float$N tail = fma(r2, high, PS_LINE(r, 0.16666521f, 0.49999994f));
    const uint$N both = as_uint$N(shifted), first = both >> 1 << 23;
    const float$N scale = as_float$N(first);
    return fma(fma(r2, tail, r), scale, scale) * as_float$N((both << 23) - first);
}

#define PS_LN2_REST 0x1.abc9e3b39803fp-56

// The same way in doubles, by Taylor's series, since glibc's vector exp and expm1 can be 3 ulp out. The
// result is (e^r - 1) * 2^n + 2^n, with any 1 taken from the last term, so that nothing is lost near 0.
PS_INLINE double$N ps_exponential(double$N x, double least, bool less_one) {
    const double rounder = 0x1.8p52 + 2 * 1023;
    x = x > 710.0 ? (double$N)710.0 : x;
    x = x < least ? (double$N)least : x;
    const double$N shifted = fma(x, (double$N)M_LOG2E, (double$N)rounder), n = rounder - shifted;
    const double$N r = fma(n, (double$N)PS_LN2_REST, fma(n, (double$N)M_LN2, x)), r2 = r * r;
#define PS_TERMS(k, factorial) fma(r, (double$N)(1.0 / factorial / (k + 1)), (double$N)(1.0 / factorial))
    const double$N high = fma(r2, fma(r2, PS_TERMS(12, 479001600), PS_TERMS(10, 3628800)), PS_TERMS(8, 40320));
    const double$N tail = fma(r2, fma(r2, fma(r2, high, PS_TERMS(6, 720)), PS_TERMS(4, 24)), PS_TERMS(2, 2));
    const ulong$N both = as_ulong$N(shifted), first = both >> 1 << 52, second = (both << 52) - first;
    const double$N scale = as_double$N(first), part = as_double$N((2 * 1023UL << 52) - second);
    return fma(fma(r2, tail, r), scale, less_one ? scale - part : scale) * as_double$N(second);
}

#define ps_exp_double(x) ps_exponential(x, -746, false)

PS_INLINE double$N ps_expm1_double(double$N x) {
    return x == 0 ? x : ps_exponential(x, -40, true);
}

// Makes a subnormal x normal, and declares what to add to its exponent. For a zero, an infinity, a
// NaN or a negative x, that is the logarithm itself.
#define PS_PREPARE_LOG(type, x, bias, least, most) \
    type##$N bias = 0; \
    if (__builtin_expect(!ps_all((x >= least) & (x <= most)), 0)) { \
        bias = x < least ? (type##$N)-60 : x <= most ? bias : x; \
        bias = x < 0 ? (type##$N)NAN : x == 0 ? (type##$N)-INFINITY : bias; \
        x = x < least ? x * 0x1p60f : x; \
    }

// x = 2^n * (1 + f), with 1 + f between the square roots of a half and of two. Both parts of ln 2 are
// positive, so an infinite n stays so.
PS_INLINE float$N ps_log_float(float$N x) {
    PS_PREPARE_LOG(float, x, bias, FLT_MIN, FLT_MAX)
    const uint root_of_half = 0x3f3504f3;
    const uint$N moved = as_uint$N(x) - root_of_half;
    const float$N n = PS_CONVERT(float$N, as_int$N(moved) >> 23) + bias;
    const float$N f = as_float$N((moved & 0x7fffff) + root_of_half) - 1, f2 = f * f;
    const float$N high =
        fma(f2, PS_LINE(f, -0.07634493f, 0.12761575f), PS_LINE(f, -0.13160183f, 0.14201759f));
    const float$N low =
        fma(f2, PS_LINE(f, -0.16623357f, 0.20001227f), PS_LINE(f, -0.2500082f, 0.3333333f));
    const float$N tail = PS_LINE(f, fma(f2 * f2, high, low), -0.5f);
    return PS_LINE(n, 0x1.62e42ep-1f, fma(f2, tail, PS_LINE(n, 0x1.efa39ep-25f, f)));
}

// Likewise, with log(1 + f) = 2s + 2s^3 / 3 + ... for s = f / (2 + f), and 2s = f - s * f.
PS_INLINE double$N ps_log_double(double$N x) {
    PS_PREPARE_LOG(double, x, bias, DBL_MIN, DBL_MAX)
    const ulong root_of_half = 0x3fe6a09e667f3bcd;
    const ulong$N moved = as_ulong$N(x) - root_of_half;
    const double$N n = PS_CONVERT(double$N, PS_CONVERT(int$N, moved >> 32) >> 20) + bias;
    const double$N f = as_double$N((moved & 0xfffffffffffff) + root_of_half) - 1;
    const double$N s = f / (2 + f), s2 = s * s, s4 = s2 * s2;
#define PS_ODD_TERMS(k) fma(s2, (double$N)(2.0 / (k + 2)), (double$N)(2.0 / k))
    const double$N high = fma(s4, fma(s4, PS_ODD_TERMS(19), PS_ODD_TERMS(15)), PS_ODD_TERMS(11));
    const double$N tail = fma(s4, fma(s4, high, PS_ODD_TERMS(7)), PS_ODD_TERMS(3));
    return fma(n, (double$N)M_LN2, f + fma(s, fma(s2, tail, -f), n * PS_LN2_REST));
}

// It adds back what rounding took from 1 + x. That is NaN where the logarithm is infinite.
PS_INLINE double$N ps_log1p_double(double$N x) {
    const double$N sum = 1 + x, rough = ps_log_double(sum), lost = (x - (sum - 1)) / sum;
    return x == 0 ? x : lost == lost ? rough + lost : rough;
}
