// The OS seam: memory, time and what the machine offers. Files are in base/file.h.
#ifndef QN_BASE_OS_H
#define QN_BASE_OS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// For base/alloc.c alone. NULL on failure.
void *qn_os_map(size_t size, bool dense);
void qn_os_unmap(void *pages, size_t size);

// A clock that never goes back, in nanoseconds.
uint64_t qn_os_time(void);

static inline double qn_milliseconds(uint64_t nanoseconds) {
    return (double)nanoseconds / 1e6;
}

// Differs from call to call and from process to process. Not for secrets.
uint64_t qn_os_seed(void);

// How many threads can compute at once: the physical cores that the affinity mask allows, within a container's quota.
// On ARM it leaves out the slow cores of a chip that has fast ones, since every barrier would wait for them.
uint32_t qn_os_core_count(void);

// How many logical processors this process may use, within a container's quota.
uint32_t qn_os_processor_count(void);

// The bytes that this process could still use without swapping, within a container's limit.
uint64_t qn_os_available_memory(void);

// The processor's model, or "unknown processor".
void qn_os_processor_name(char *name, size_t size);

// What a 64-bit ARM processor has beyond NEON. All are false on any other, and on a system that cannot be asked.
typedef struct qn_arm_features {
    bool dotprod;
    bool i8mm;
    bool fp16; // arithmetic, not only conversion
    bool bf16;
} qn_arm_features;

qn_arm_features qn_os_arm_features(void);

#endif
