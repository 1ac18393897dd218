// These need no half arithmetic from the device.
PS_INLINE float ps_from_half(ushort bits) {
    return vload_half(0, (const __private half *)&bits);
}

PS_INLINE ushort ps_to_half(float value) {
    ushort bits;
    vstore_half_rte(value, 0, (__private half *)&bits);
    return bits;
}

#if PS_SIMD
PS_INLINE PS_VECTOR(float) ps_from_half_lanes(PS_VECTOR(ushort) bits) {
    return PS_VECTOR(vload_half)(0, (const __private half *)&bits);
}

PS_INLINE PS_VECTOR(ushort) ps_to_half_lanes(PS_VECTOR(float) value) {
    PS_VECTOR(ushort) bits;
    PS_VECTOR(vstore_half)(value, 0, (__private half *)&bits);
    return bits;
}
#endif
