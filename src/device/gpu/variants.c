// The host's tables of the kernels' variants and tensor types.
#include "device/gpu/variants.h"

#include <assert.h>
#include <string.h>

#include "graph/step.h"
#include "quant/codebooks.h"
#include "quant/tile.h"

// The kernels cannot include the headers that define these.
#define MIRRORS(kernels, host) static_assert((int64_t)(kernels) == (int64_t)(host), #kernels " is " #host)
MIRRORS(QN_GPU_STRIP, QN_STRIP_ROWS);
MIRRORS(QN_GPU_PAGE, QN_PAGE_POSITIONS);
MIRRORS(QN_GPU_DELTA_VALUES, QN_DELTA_ALIGNMENT);
MIRRORS(QN_GPU_NO_SLOT, QN_NO_SLOT);
MIRRORS(QN_GPU_LOGITS, QN_AXIS_LOGITS);
MIRRORS(QN_GPU_FRAMES, QN_AXIS_FRAMES);
MIRRORS(QN_GPU_GATE_GELU, QN_ACTIVATION_GELU);
MIRRORS(QN_GPU_GATE_SIGMOID, QN_ACTIVATION_SIGMOID);
MIRRORS(QN_GPU_GATE_CLAMPED, QN_ACTIVATION_CLAMPED);
static_assert(QN_MAX_CHOICES <= 128, "route has the shared memory for this many");
static_assert(QN_TILE_LAYOUT_VERSION == 1, "kernels/units.h reads this version of strips");

#define VARIANT_ROW(kernel, type, size, threads, shared_floats)                                                        \
    {"qn_" #kernel "_" #type "_" #size, #kernel ", " #type ", " #size ", " #threads ", " #shared_floats, threads},
const qn_gpu_variant qn_gpu_variants[QN_VARIANT_COUNT] = {QN_GPU_VARIANTS(VARIANT_ROW)};

#define TYPE_ROW(X, type, values, bytes) [QN_TYPE_##type] = QN_GPU_##type,

uint32_t qn_gpu_type_of(uint32_t type) {
    static const uint8_t types[QN_TYPE_LIMIT] = {QN_GPU_TYPES(TYPE_ROW, unused)};
    return types[type];
}

#define MATVEC_ROW(X, type, values, bytes)                                                                             \
    [QN_GPU_##type] = {QN_VARIANT_matvec_##type##_1, QN_VARIANT_matvec_##type##_4},

qn_gpu_variant_number qn_gpu_matvec_of(uint32_t type, uint32_t rows) {
    static const qn_gpu_variant_number matvecs[QN_GPU_TYPE_COUNT][2] = {QN_GPU_TYPES(MATVEC_ROW, unused)};
    return matvecs[type][rows > 1];
}

static uint16_t pair_of(const int8_t levels[16], uint32_t byte) {
    return (uint16_t)((uint8_t)levels[byte & 15] | (uint8_t)levels[byte >> 4] << 8);
}

void qn_gpu_fill_levels(qn_gpu_levels *levels) {
    const qn_lattices *points = qn_lattice_points();
    memcpy(levels->iq1, points->iq1, sizeof levels->iq1);
    memcpy(levels->iq2_xxs, points->iq2_xxs, sizeof levels->iq2_xxs);
    memcpy(levels->iq2_xs, points->iq2_xs, sizeof levels->iq2_xs);
    memcpy(levels->iq2_s, points->iq2_s, sizeof levels->iq2_s);
    memcpy(levels->iq3_xxs, points->iq3_xxs, sizeof levels->iq3_xxs);
    memcpy(levels->iq3_s, points->iq3_s, sizeof levels->iq3_s);
    for (uint32_t byte = 0; byte < 256; byte++) {
        levels->iq4_pairs[byte] = pair_of(qn_iq4_levels, byte);
        levels->fp4_pairs[byte] = pair_of(qn_fp4_levels, byte);
    }
}
