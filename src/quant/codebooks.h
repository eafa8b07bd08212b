// The tables of values that some tensor types index.
#ifndef QN_QUANT_CODEBOOKS_H
#define QN_QUANT_CODEBOOKS_H

#include <stdint.h>

// The 16 levels of IQ4_NL and IQ4_XS, and those of MXFP4 and NVFP4, which are twice the E2M1 floats.
extern const int8_t qn_iq4_levels[16];
extern const int8_t qn_fp4_levels[16];

// Points of a lattice. Those of IQ2 and IQ3 are magnitudes, whose signs a block holds apart.
typedef struct qn_lattices {
    int8_t iq1[2048][8];
    int8_t iq2_xxs[256][8];
    int8_t iq2_xs[512][8];
    int8_t iq2_s[1024][8];
    int8_t iq3_xxs[256][4];
    int8_t iq3_s[512][4];

    // The same points in 16 bits each, lowest coordinate first: the rank of each among the values that it can take.
    struct {
        _Alignas(64) uint16_t iq1[2048];
        uint16_t iq2_xxs[256];
        uint16_t iq2_xs[512];
        uint16_t iq2_s[1024];
        uint16_t iq3_xxs[256];
        uint16_t iq3_s[512];
    } ranks;
} qn_lattices;

// From any thread.
const qn_lattices *qn_lattice_points(void);

#endif
