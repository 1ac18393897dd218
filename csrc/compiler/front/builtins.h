// One row per built-in function. The checker reads the signature; lowering switches on the id.
#ifndef PS_COMPILER_FRONT_BUILTINS_H
#define PS_COMPILER_FRONT_BUILTINS_H

// What the checker has done to the arguments by the time lowering sees the call.
typedef enum {
    PS_SIG_FLOATS,    // All have the result's type, whose scalar is float or double.
    PS_SIG_NUMBERS,   // All have the result's type, of any integer, float or double.
    PS_SIG_MAGNITUDE, // The same, but a char or a short gives its unsigned type.
    PS_SIG_INTEGERS, // All have the result's type, of any integer; below int, perhaps not its sign.
    PS_SIG_FLOAT_TEST,  // Of float or double; the result is an int of that width.
    PS_SIG_FLOAT_FOLD,  // All of one float or double type; the result is its scalar.
    PS_SIG_NUMBER_FOLD, // All of one promoted type; the result is its scalar.
    PS_SIG_TRUTH_FOLD,  // Of bool, of any width; the result is an int.
    PS_SIG_CROSS,       // Both have the result's type, float3 or double3.
    PS_SIG_SCALE,       // The result's float type, then an int of that width.
    PS_SIG_SPLIT,       // The result's float type, then numeric lvalues of that width.
    PS_SIG_BIT_CAST,    // Of the result's width and scalar size. Spelt as_int, as_float2, ...
    PS_SIG_ATOMIC,      // A numeric lvalue in a scatter or shared array, then values of the
                        // result's type, which is the lvalue's in arithmetic.
    PS_SIG_MATRIX,      // Matrices and vectors of the result's scalar, whose shapes suit.
    PS_SIG_COMPLEX,     // All have the result's complex type.
    PS_SIG_COMPLEX_PART // A complex number; the result is its scalar.
} ps_signature;

// id, name, argument count, signature, whether C's spelling with a final f is taken too
#define PS_BUILTINS(X)                                                                             \
    X(ABS, "abs", 1, MAGNITUDE, false)                                                             \
    X(ACOS, "acos", 1, FLOATS, true)                                                               \
    X(ACOSH, "acosh", 1, FLOATS, true)                                                             \
    X(ALL, "all", 1, TRUTH_FOLD, false)                                                            \
    X(ANY, "any", 1, TRUTH_FOLD, false)                                                            \
    X(ASIN, "asin", 1, FLOATS, true)                                                               \
    X(ASINH, "asinh", 1, FLOATS, true)                                                             \
    X(ATAN, "atan", 1, FLOATS, true)                                                               \
    X(ATAN2, "atan2", 2, FLOATS, true)                                                             \
    X(ATANH, "atanh", 1, FLOATS, true)                                                             \
    X(ATOMIC_ADD, "atomic_add", 2, ATOMIC, false)                                                  \
    X(ATOMIC_CAS, "atomic_cas", 3, ATOMIC, false)                                                  \
    X(ATOMIC_EXCHANGE, "atomic_exchange", 2, ATOMIC, false)                                        \
    X(ATOMIC_MAX, "atomic_max", 2, ATOMIC, false)                                                  \
    X(ATOMIC_MIN, "atomic_min", 2, ATOMIC, false)                                                  \
    X(BIT_CAST, "as_type", 1, BIT_CAST, false)                                                     \
    X(CBRT, "cbrt", 1, FLOATS, true)                                                               \
    X(CEIL, "ceil", 1, FLOATS, true)                                                               \
    X(CLAMP, "clamp", 3, NUMBERS, false)                                                           \
    X(CLZ, "clz", 1, INTEGERS, false)                                                              \
    X(COPYSIGN, "copysign", 2, FLOATS, true)                                                       \
    X(COS, "cos", 1, FLOATS, true)                                                                 \
    X(COSH, "cosh", 1, FLOATS, true)                                                               \
    X(CROSS, "cross", 2, CROSS, false)                                                             \
    X(DEGREES, "degrees", 1, FLOATS, false)                                                        \
    X(DISTANCE, "distance", 2, FLOAT_FOLD, false)                                                  \
    X(DOT, "dot", 2, NUMBER_FOLD, false)                                                           \
    X(ERF, "erf", 1, FLOATS, true)                                                                 \
    X(ERFC, "erfc", 1, FLOATS, true)                                                               \
    X(EXP, "exp", 1, FLOATS, true)                                                                 \
    X(EXP2, "exp2", 1, FLOATS, true)                                                               \
    X(EXPM1, "expm1", 1, FLOATS, true)                                                             \
    X(FLOOR, "floor", 1, FLOATS, true)                                                             \
    X(FMA, "fma", 3, FLOATS, true)                                                                 \
    X(FMOD, "fmod", 2, FLOATS, true)                                                               \
    X(FRAC, "frac", 1, FLOATS, false)                                                              \
    X(FREXP, "frexp", 2, SPLIT, true)                                                              \
    X(HYPOT, "hypot", 2, FLOATS, true)                                                             \
    X(ISFINITE, "isfinite", 1, FLOAT_TEST, false)                                                  \
    X(ISINF, "isinf", 1, FLOAT_TEST, false)                                                        \
    X(ISNAN, "isnan", 1, FLOAT_TEST, false)                                                        \
    X(LDEXP, "ldexp", 2, SCALE, true)                                                              \
    X(LENGTH, "length", 1, FLOAT_FOLD, false)                                                      \
    X(LERP, "lerp", 3, FLOATS, false)                                                              \
    X(LGAMMA, "lgamma", 1, FLOATS, true)                                                           \
    X(LOG, "log", 1, FLOATS, true)                                                                 \
    X(LOG10, "log10", 1, FLOATS, true)                                                             \
    X(LOG1P, "log1p", 1, FLOATS, true)                                                             \
    X(LOG2, "log2", 1, FLOATS, true)                                                               \
    X(MAX, "max", 2, NUMBERS, false)                                                               \
    X(MIN, "min", 2, NUMBERS, false)                                                               \
    X(MODF, "modf", 2, SPLIT, true)                                                                \
    X(MUL_HI, "mul_hi", 2, INTEGERS, false)                                                        \
    X(NEXTAFTER, "nextafter", 2, FLOATS, true)                                                     \
    X(NORMALIZE, "normalize", 1, FLOATS, false)                                                    \
    X(POPCOUNT, "popcount", 1, INTEGERS, false)                                                    \
    X(POW, "pow", 2, FLOATS, true)                                                                 \
    X(RADIANS, "radians", 1, FLOATS, false)                                                        \
    X(RINT, "rint", 1, FLOATS, true)                                                               \
    X(ROTATE, "rotate", 2, INTEGERS, false)                                                        \
    X(ROUND, "round", 1, FLOATS, true)                                                             \
    X(RSQRT, "rsqrt", 1, FLOATS, true)                                                             \
    X(SATURATE, "saturate", 1, FLOATS, false)                                                      \
    X(SIGN, "sign", 1, NUMBERS, false)                                                             \
    X(SIN, "sin", 1, FLOATS, true)                                                                 \
    X(SINCOS, "sincos", 3, SPLIT, true)                                                            \
    X(SINH, "sinh", 1, FLOATS, true)                                                               \
    X(SMOOTHSTEP, "smoothstep", 3, FLOATS, false)                                                  \
    X(SQRT, "sqrt", 1, FLOATS, true)                                                               \
    X(STEP, "step", 2, FLOATS, false)                                                              \
    X(TAN, "tan", 1, FLOATS, true)                                                                 \
    X(TANH, "tanh", 1, FLOATS, true)                                                               \
    X(TGAMMA, "tgamma", 1, FLOATS, true)                                                           \
    X(TRUNC, "trunc", 1, FLOATS, true)                                                             \
    X(WITH_DERIVATIVE, "with_derivative", 2, FLOATS, false)                                        \
    X(WITH_MARGIN, "with_margin", 2, FLOATS, false)                                                \
    X(WITH_TIES, "with_ties", 2, FLOATS, false)                                                    \
    X(DETERMINANT, "determinant", 1, MATRIX, false)                                                \
    X(DIAG, "diag", 1, MATRIX, false)                                                              \
    X(INVERSE, "inverse", 1, MATRIX, false)                                                        \
    X(MUL, "mul", 2, MATRIX, false)                                                                \
    X(OUTER, "outer", 2, MATRIX, false)                                                            \
    X(TRACE, "trace", 1, MATRIX, false)                                                            \
    X(TRANSPOSE, "transpose", 1, MATRIX, false)                                                    \
    X(CABS, "cabs", 1, COMPLEX_PART, true)                                                         \
    X(CARG, "carg", 1, COMPLEX_PART, true)                                                         \
    X(CIMAG, "cimag", 1, COMPLEX_PART, true)                                                       \
    X(CREAL, "creal", 1, COMPLEX_PART, true)                                                       \
    X(CACOS, "cacos", 1, COMPLEX, true)                                                            \
    X(CACOSH, "cacosh", 1, COMPLEX, true)                                                          \
    X(CASIN, "casin", 1, COMPLEX, true)                                                            \
    X(CASINH, "casinh", 1, COMPLEX, true)                                                          \
    X(CATAN, "catan", 1, COMPLEX, true)                                                            \
    X(CATANH, "catanh", 1, COMPLEX, true)                                                          \
    X(CCOS, "ccos", 1, COMPLEX, true)                                                              \
    X(CCOSH, "ccosh", 1, COMPLEX, true)                                                            \
    X(CEXP, "cexp", 1, COMPLEX, true)                                                              \
    X(CLOG, "clog", 1, COMPLEX, true)                                                              \
    X(CONJ, "conj", 1, COMPLEX, true)                                                              \
    X(CPOW, "cpow", 2, COMPLEX, true)                                                              \
    X(CPROJ, "cproj", 1, COMPLEX, true)                                                            \
    X(CSIN, "csin", 1, COMPLEX, true)                                                              \
    X(CSINH, "csinh", 1, COMPLEX, true)                                                            \
    X(CSQRT, "csqrt", 1, COMPLEX, true)                                                            \
    X(CTAN, "ctan", 1, COMPLEX, true)                                                              \
    X(CTANH, "ctanh", 1, COMPLEX, true)                                                            \
    X(CMPLX, "CMPLX", 2, COMPLEX, false)

typedef enum {
#define X(id, name, arity, signature, takes_f) PS_BUILTIN_##id,
    PS_BUILTINS(X)
#undef X
        PS_BUILTIN_COUNT
} ps_builtin;

const char *ps_builtin_name(ps_builtin builtin);
ps_signature ps_builtin_signature(ps_builtin builtin);

// The index of the argument that such a function writes to, or -1.
static inline int ps_written_argument(ps_signature signature) {
    return signature == PS_SIG_ATOMIC ? 0 : signature == PS_SIG_SPLIT ? 1 : -1;
}

#endif
