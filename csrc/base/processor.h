// What depends on the kind of processor: its features, its floating-point mode, and its way of
// calling functions and switching stacks. Any thread may call these, without the host's lock.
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

// The arguments of a function that takes pointers and then, in memory, a struct of scalars.
// Pointer i is word i, and the struct starts at the word that ps_frame_struct_start gives.
size_t ps_frame_struct_start(int pointer_count);
PS_KERNEL_CALL void ps_call_with_frame(const void *function, const uint64_t *words,
                                       size_t word_count);

// A fiber is a function that is suspended on a stack of its own. This one has yet to enter `start`,
// which must never return. `top` is the end of its stack, and a multiple of 16.
void *ps_prepare_fiber(char *top, void (*start)(void));
// Suspends the caller as the fiber *from, and resumes `to`.
PS_KERNEL_CALL void ps_switch_fiber(void **from, void *to);

#endif
