// x86-64. Kernels follow Linux's convention for calls, on Windows too.
#include "base/processor/processor.h"

#ifdef PS_IS_X86_64
#include <cpuid.h>
#include <stdio.h>
#include <string.h>
#include <xmmintrin.h>

typedef struct {
    unsigned eax, ebx, ecx, edx;
} cpuid_leaf;

static cpuid_leaf ask(unsigned number) {
    cpuid_leaf leaf = {0};
    __get_cpuid(number, &leaf.eax, &leaf.ebx, &leaf.ecx, &leaf.edx);
    return leaf;
}

static void read_names(ps_processor *out) {
    const cpuid_leaf first = ask(0), brand[] = {ask(0x80000002), ask(0x80000003), ask(0x80000004)};
    memcpy(out->vendor, (unsigned[]){first.ebx, first.edx, first.ecx}, sizeof out->vendor - 1);
    char text[sizeof out->name] = "";
    memcpy(text, brand, sizeof brand);
    for (size_t length = strlen(text); length > 0 && text[length - 1] == ' '; length--)
        text[length - 1] = '\0';
    snprintf(out->name, sizeof out->name, "%s", text + strspn(text, " "));
}

// The compiler is not left to ask by itself: under Valgrind or QEMU it would see another processor.
bool ps_describe_processor(ps_processor *out) {
    *out = (ps_processor){.triple = "x86_64-unknown-linux-gnu"};
    read_names(out);
#define ADD_IF(condition, option)                                                                  \
    if (condition)                                                                                 \
    out->features[out->feature_count++] = option
#define ADD(feature) ADD_IF(__builtin_cpu_supports(feature), "-m" feature)
    ADD("sse4.2");
    ADD("popcnt");
    ADD("bmi");
    ADD("bmi2");
    ADD("avx");
    ADD("avx2");
    ADD("fma");
    ADD_IF(__builtin_cpu_supports("avx") && ask(1).ecx & bit_F16C, "-mf16c");
    ADD_IF(ask(0x80000001).ecx & bit_LZCNT, "-mlzcnt");
    ADD("avx512f");
    ADD("avx512vl");
    ADD("avx512bw");
    ADD("avx512dq");
    ADD("avx512cd");
    ADD("avx512vbmi");
    ADD("avx512vpopcntdq");
    ADD_IF(__builtin_cpu_supports("avx512f"), "-mprefer-vector-width=512");
    out->features[out->feature_count++] = "-mtune=native";
#ifdef _WIN32
    // A stack grows only a page at a time, and nothing below its pointer is safe.
    out->features[out->feature_count++] = "-fstack-clash-protection";
    out->features[out->feature_count++] = "-mno-red-zone";
#endif
    return true;
}

unsigned ps_enter_float_mode(bool flushes_denormals) {
    enum { NEAREST_WITHOUT_TRAPS = 0x1F80, FLUSHING = 0x8040 };
    unsigned old = _mm_getcsr();
    _mm_setcsr(NEAREST_WITHOUT_TRAPS | (flushes_denormals ? FLUSHING : 0));
    return old;
}

void ps_leave_float_mode(unsigned old) {
    _mm_setcsr(old);
}

void ps_pause(void) {
    _mm_pause();
}
#endif
