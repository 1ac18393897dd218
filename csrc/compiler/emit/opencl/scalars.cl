// The library's first file; library.c has the rules for them all. A macro's own variables end in an
// underscore, as no generated name does.

#define PS_INLINE static inline __attribute__((always_inline))

// Signed arithmetic that wraps.
#define PS_WRAP(type, a, op, b) as_##type(as_u##type(a) op as_u##type(b))

// These two skip a NaN, and put -0 below +0.
#define PS_FLOAT_MIN(type, bits, a, b) \
    a == b ? as_##type(as_##bits(a) | as_##bits(b)) : (b < a) | (a != a) ? b : a

#define PS_FLOAT_MAX(type, bits, a, b) \
    a == b ? as_##type(as_##bits(a) & as_##bits(b)) : (b > a) | (a != a) ? b : a

// These need no half arithmetic from the device.
PS_INLINE float ps_from_half(ushort bits) {
    return vload_half(0, (const __private half *)&bits);
}

PS_INLINE ushort ps_to_half(float value) {
    ushort bits;
    vstore_half_rte(value, 0, (__private half *)&bits);
    return bits;
}
