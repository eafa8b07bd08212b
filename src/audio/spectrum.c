// The power spectrum of one frame, by KISS FFT.
#include "audio/spectrum.h"

#include <kiss_fftr.h>
#include <math.h>

#include "base/alloc.h"

struct qn_spectrum {
    kiss_fftr_cfg transform; // in our own memory. Its factors are 2, 4 and 5, for which KISS FFT allocates nothing
    float hann[QN_SPECTRUM_SAMPLES];
};

qn_spectrum *qn_spectrum_create(quern_error *error) {
    size_t size = 0;
    kiss_fftr_alloc(QN_SPECTRUM_SAMPLES, 0, NULL, &size);

    qn_spectrum *spectrum = qn_alloc(1, sizeof *spectrum, error);
    void *memory = spectrum ? qn_alloc(1, size, error) : NULL;
    if (!memory) {
        qn_free(spectrum);
        return NULL;
    }

    spectrum->transform = kiss_fftr_alloc(QN_SPECTRUM_SAMPLES, 0, memory, &size);
    for (int i = 0; i < QN_SPECTRUM_SAMPLES; i++) {
        spectrum->hann[i] = (float)(0.5 - 0.5 * cos(2 * M_PI * i / QN_SPECTRUM_SAMPLES));
    }
    return spectrum;
}

void qn_spectrum_destroy(qn_spectrum *spectrum) {
    if (spectrum) {
        qn_free(spectrum->transform);
        qn_free(spectrum);
    }
}

void qn_spectrum_compute(qn_spectrum *spectrum, const float samples[QN_SPECTRUM_SAMPLES],
                         float power[QN_SPECTRUM_LINES]) {
    float tapered[QN_SPECTRUM_SAMPLES];
    for (int i = 0; i < QN_SPECTRUM_SAMPLES; i++) {
        tapered[i] = samples[i] * spectrum->hann[i];
    }

    kiss_fft_cpx lines[QN_SPECTRUM_LINES];
    kiss_fftr(spectrum->transform, tapered, lines);
    for (int i = 0; i < QN_SPECTRUM_LINES; i++) {
        power[i] = lines[i].r * lines[i].r + lines[i].i * lines[i].i;
    }
}
