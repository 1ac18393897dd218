// What depends on the kind of processor: its features, its floating-point mode, and its way of
// calling kernels. Any thread may call these, without the host's lock.
#ifndef PS_BASE_PROCESSOR_H
#define PS_BASE_PROCESSOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(__x86_64__) && !defined(__ILP32__)
#define PS_IS_X86_64
#elif defined(__aarch64__) && defined(__AARCH64EL__) && !defined(__ILP32__)
#define PS_IS_AARCH64
#endif

// Kernels are compiled as for Linux, on every system. This marks a function that is called so.
#if defined(_WIN32) && defined(PS_IS_X86_64)
#define PS_KERNEL_CALL __attribute__((sysv_abi))
#else
#define PS_KERNEL_CALL
#endif

// Of all its vector registers together.
static inline int ps_vector_register_bytes(void) {
#ifdef PS_IS_X86_64
    if (__builtin_cpu_supports("avx512f"))
        return 32 * 64;
#endif
    return 16 * 32;
}

enum { PS_MAX_FEATURES = 24 };

typedef struct {
    char name[49], vendor[13];
    const char *triple;                    // As clang's --target takes it.
    const char *features[PS_MAX_FEATURES]; // As clang's options, such as "-mavx2".
    int feature_count;
} ps_processor;

// False if the processor is of neither kind. Then nothing below may be called.
bool ps_describe_processor(ps_processor *out);

// Rounds to nearest and traps nothing. Returns the mode that it replaces, with its sticky flags.
unsigned ps_enter_float_mode(bool flushes_denormals);
void ps_leave_float_mode(unsigned old);
// For each turn of a loop that waits for another thread. Any processor may call this one.
void ps_pause(void);

#endif
