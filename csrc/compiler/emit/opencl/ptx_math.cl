// For fast_math. NVIDIA's native_ functions spend three more instructions on denormal operands,
// even when told that those are zero.
#define PS_DEFINE_PTX_MATH(name, instruction)                                                      \
    PS_INLINE float ps_ptx_##name(float x) {                                                       \
        float result;                                                                              \
        asm(instruction ".approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));                        \
        return result;                                                                             \
    }
PS_DEFINE_PTX_MATH(rsqrt, "rsqrt")
PS_DEFINE_PTX_MATH(sqrt, "sqrt")
PS_DEFINE_PTX_MATH(exp2, "ex2")
PS_DEFINE_PTX_MATH(log2, "lg2")
#define ps_ptx_exp(x) ps_ptx_exp2((x) * M_LOG2E_F)
#define ps_ptx_log(x) (ps_ptx_log2(x) * M_LN2_F)
