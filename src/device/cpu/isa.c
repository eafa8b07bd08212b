// Which kernels the processor can run, and how it reads memory best.
#include "base/checked.h"
#include "base/os.h"
#include "base/strings.h"
#include "device/cpu/cpu.h"

#if defined(__x86_64__) && !defined(QN_GENERIC_ONLY)
#define HAS_X86_KERNELS
#elif defined(__aarch64__) && !defined(QN_GENERIC_ONLY)
#define HAS_ARM_KERNELS
#endif

#ifdef HAS_X86_KERNELS
#include <cpuid.h>

extern const qn_cpu_kernels qn_avx2_kernels;
extern const qn_cpu_kernels qn_avx512_kernels;
extern const qn_cpu_kernels qn_avx512bf16_kernels;

// The compiler's own test also checks that the system saves the wide registers. Not every compiler's knows F16C.
static bool has_avx2(void) {
    unsigned eax = 0;
    unsigned ebx = 0;
    unsigned ecx = 0;
    unsigned edx = 0;
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __get_cpuid(1, &eax, &ebx, &ecx, &edx) &&
           (ecx & bit_F16C);
}

static bool has_avx512(void) {
    return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
           __builtin_cpu_supports("avx512vnni");
}

// On Intel's cores the BF16 dot product is no faster than the two FMAs that it replaces.
static bool has_fast_bf16(void) {
    return has_avx512() && __builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd");
}

// Zen 5 is family 26, which is written as 15 plus an extension.
static bool is_zen5_or_later(void) {
    unsigned eax = 0;
    unsigned unused = 0;
    return __builtin_cpu_is("amd") && __get_cpuid(1, &eax, &unused, &unused, &unused) && (eax >> 20 & 0xff) >= 26 - 15;
}
#elif defined(HAS_ARM_KERNELS)
extern const qn_cpu_kernels qn_neon_kernels, qn_neon_fp16_kernels;
extern const qn_cpu_kernels qn_dotprod_kernels, qn_dotprod_fp16_kernels;
extern const qn_cpu_kernels qn_i8mm_kernels, qn_i8mm_fp16_kernels, qn_i8mm_bf16_kernels;

static bool has_dotprod(void) {
    return qn_os_arm_features().dotprod;
}

static bool has_i8mm(void) {
    return has_dotprod() && qn_os_arm_features().i8mm;
}
#endif

extern const qn_cpu_kernels qn_generic_kernels;

static bool always(void) {
    return true;
}

// Best first.
static const struct {
    const qn_cpu_kernels *kernels;
    bool (*runs)(void);
} isas[] = {
#ifdef HAS_X86_KERNELS
    {&qn_avx512bf16_kernels, has_fast_bf16},
    {&qn_avx512_kernels, has_avx512},
    {&qn_avx2_kernels, has_avx2},
#elif defined(HAS_ARM_KERNELS)
    {&qn_i8mm_kernels, has_i8mm},
    {&qn_dotprod_kernels, has_dotprod},
    {&qn_neon_kernels, always},
#endif
    {&qn_generic_kernels, always},
};

const char *qn_device_isa_name(size_t index) {
    for (size_t i = 0; i < QN_COUNT(isas); i++) {
        if (isas[i].runs() && index-- == 0) {
            return isas[i].kernels->name;
        }
    }
    return NULL;
}

const qn_cpu_kernels *qn_cpu_choose_kernels(const char *cap, quern_error *error) {
    char known[128] = "";
    bool allowed = !cap;
    for (size_t i = 0; i < QN_COUNT(isas); i++) {
        allowed = allowed || qn_equals_any_case(cap, isas[i].kernels->name);
        if (allowed && isas[i].runs()) {
            return isas[i].kernels;
        }
        qn_list_name(known, sizeof known, isas[i].kernels->name);
    }
    qn_error_set(error, QUERN_ERROR_ARGUMENT, "there are no kernels for \"%s\". This build has: %s", cap, known);
    return NULL;
}

const qn_cpu_kernels *qn_cpu_with_fp16(const qn_cpu_kernels *kernels) {
#ifdef HAS_ARM_KERNELS
    const qn_arm_features features = qn_os_arm_features();
    const qn_cpu_kernels *const variants[][2] = {
        {&qn_neon_kernels, &qn_neon_fp16_kernels},
        {&qn_dotprod_kernels, &qn_dotprod_fp16_kernels},
        {&qn_i8mm_kernels, features.bf16 ? &qn_i8mm_bf16_kernels : &qn_i8mm_fp16_kernels},
    };
    for (size_t i = 0; i < QN_COUNT(variants) && features.fp16; i++) {
        if (kernels == variants[i][0]) {
            return variants[i][1];
        }
    }
#endif
    return kernels;
}

// On Zen 2, asking further ahead than this is slower than not asking at all. Zen 4 gains up to 2,048 bytes,
// and Ice Lake wants more streams. ARM's figures are untried: they cover 100 ns at 20 GB/s.
//
// On Zen 5 the integer kernels read four streams at half the speed of one. It multiplies twice in a cycle, and loads
// no more often, so pairs of strips gain a fifth there. On Zen 4, which multiplies once, they gain nothing.
qn_reading qn_cpu_choose_reading(void) {
#ifdef HAS_X86_KERNELS
    if (is_zen5_or_later()) {
        return (qn_reading){.streams = 1, .prefetch = 8192, .bypasses_caches = true, .pairs_strips = true};
    }
    if (__builtin_cpu_is("amd")) {
        return (qn_reading){.streams = 4, .prefetch = has_avx512() ? 2048 : 256};
    }
#endif
#ifdef HAS_ARM_KERNELS
    return (qn_reading){.streams = 1, .prefetch = 2048};
#else
    return (qn_reading){.streams = 8, .prefetch = 1024};
#endif
}
