// 64-bit Arm. Linux, macOS and Windows call functions alike, in all that kernels need.
#include "base/processor/processor.h"

#ifdef PS_IS_AARCH64
#include <stdio.h>
#if defined(__APPLE__)
#include <sys/sysctl.h>
#elif defined(__linux__)
#include <sys/auxv.h>
#endif

// Those of Armv8.1, which do not slow down when many cores want one address.
static bool has_atomic_instructions(void) {
#if defined(__linux__)
    return getauxval(AT_HWCAP) & HWCAP_ATOMICS;
#elif defined(__APPLE__)
    return true;
#else
    return false;
#endif
}

bool ps_describe_processor(ps_processor *out) {
    static const char *const options[] = {
        "-fsigned-char", // As OpenCL C has it.
        "-Xclang",
        "-cl-ext=+cl_khr_fp64,+cl_khr_fp16",
        "-ffixed-x18", // macOS and Windows keep it for themselves.
        "-mno-outline-atomics",
#ifdef _WIN32
        "-fstack-clash-protection" // A stack grows only a page at a time.
#endif
    };
    *out =
        (ps_processor){.name = "Arm CPU", .vendor = "Arm", .triple = "aarch64-unknown-linux-gnu"};
#ifdef __APPLE__
    sysctlbyname("machdep.cpu.brand_string", out->name, &(size_t){sizeof out->name - 1}, NULL, 0);
    snprintf(out->vendor, sizeof out->vendor, "Apple");
#endif
    for (size_t i = 0; i < sizeof options / sizeof *options; i++)
        out->features[out->feature_count++] = options[i];
    if (has_atomic_instructions())
        out->features[out->feature_count++] = "-march=armv8-a+lse";
    return true;
}

// The bits that matter in the control register and in the status register do not overlap.
enum { CONTROL_BITS = 0x07FFFF00, FLUSHING = 1 << 24 };

unsigned ps_enter_float_mode(bool flushes_denormals) {
    uint64_t control, status;
    __asm__ volatile("mrs %0, fpcr\n mrs %1, fpsr" : "=r"(control), "=r"(status));
    __asm__ volatile("msr fpcr, %0" : : "r"((uint64_t)(flushes_denormals ? FLUSHING : 0)));
    return (unsigned)((control & CONTROL_BITS) | (status & ~(uint64_t)CONTROL_BITS));
}

void ps_leave_float_mode(unsigned old) {
    uint64_t control = old & CONTROL_BITS;
    __asm__ volatile("msr fpcr, %0\n msr fpsr, %1" : : "r"(control), "r"(old - control));
}

// On most cores `yield` does nothing, and this takes about as long as x86's `pause`.
void ps_pause(void) {
    __asm__ volatile("isb");
}
#endif
