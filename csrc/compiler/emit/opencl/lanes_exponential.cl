// exp and log on float lanes, within 2 ulp. A CPU driver's take up to twice as long, for accuracy
// that OpenCL does not ask for. The polynomials are minimax fits, evaluated in pairs of terms to
// keep the chain of dependent operations short.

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

// x = 2^n * (1 + f), with 1 + f between the square roots of a half and of two.
PS_INLINE float$N ps_log_float(float$N x) {
    const uint root_of_half = 0x3f3504f3;
    const uint$N bits = as_uint$N(x), moved = bits - root_of_half;
    const float$N n = PS_CONVERT(float$N, as_int$N(moved) >> 23);
    const float$N f = as_float$N((moved & 0x7fffff) + root_of_half) - 1;
    const float$N f2 = f * f;
    const float$N high =
        fma(f2, PS_LINE(f, -0.07634493f, 0.12761575f), PS_LINE(f, -0.13160183f, 0.14201759f));
    const float$N low =
        fma(f2, PS_LINE(f, -0.16623357f, 0.20001227f), PS_LINE(f, -0.2500082f, 0.3333333f));
    const float$N tail = PS_LINE(f, fma(f2 * f2, high, low), -0.5f);
    const float$N result = PS_LINE(n, PS_LN2_HIGH, fma(f2, tail, PS_LINE(n, PS_LN2_LOW, f)));
    const int$N is_ordinary = (x >= FLT_MIN) & (x <= FLT_MAX);
    if (__builtin_expect(ps_all(is_ordinary), 1))
        return result;
    return is_ordinary ? result : log(x);
}
