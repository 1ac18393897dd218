// The processor's estimate and one Newton step, in place of a root and a division. The step gives
// NaN at 0 and at infinity, where the estimate is already right.
#define PS_NATIVE(lanes, x) __builtin_astype(x, float __attribute__((vector_size(4 * lanes))))
#if defined(__AVX512VL__) && __has_builtin(__builtin_ia32_rsqrt14ps512_mask)
#if $N == 16
#define PS_ESTIMATE(x) as_float16(__builtin_ia32_rsqrt14ps512_mask(PS_NATIVE(16, x), PS_NATIVE(16, x), -1))
#else
#define PS_ESTIMATE(x) as_float8(__builtin_ia32_rsqrt14ps256_mask(PS_NATIVE(8, x), PS_NATIVE(8, x), -1))
#endif
// From 14 good bits, and denormals too, this is within the usual bound.
PS_INLINE float$N ps_rsqrt_float(float$N x) {
    const float$N estimate = PS_ESTIMATE(x);
    const float$N error = fma(-(x * estimate), estimate, 1.0f);
    return error == error ? fma(0.5f * estimate, error, estimate) : estimate;
}
#define ps_quick_rsqrt_float ps_rsqrt_float
#elif defined(__AVX__) && __has_builtin(__builtin_ia32_rsqrtps256)
#define PS_ESTIMATE_EIGHT(x) as_float8(__builtin_ia32_rsqrtps256(PS_NATIVE(8, x)))
#if $N == 16
#define PS_ESTIMATE(x) (float16)(PS_ESTIMATE_EIGHT(x.lo), PS_ESTIMATE_EIGHT(x.hi))
#else
#define PS_ESTIMATE PS_ESTIMATE_EIGHT
#endif
// From 12 good bits, it is good enough only for fast_math.
PS_INLINE float$N ps_quick_rsqrt_float(float$N x) {
    const float$N estimate = PS_ESTIMATE(x), square = x * estimate * estimate;
    return estimate * fma(square < 2 ? square : 2, -0.5f, 1.5f);
}
#define ps_rsqrt_float rsqrt
#else
#define ps_rsqrt_float rsqrt
// With denormals flushed, Intel's vector rsqrt is wrong past 2^126.
#define ps_quick_rsqrt_float(x) (1 / sqrt(x))
#endif
