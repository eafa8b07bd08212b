// Checks a caller's samples.
#include "audio/samples.h"

#include <math.h>

static const float LARGEST_SAMPLE = 1e12F; // far above floats that were saved on the scale of 32-bit integers

bool qn_check_samples(const float *samples, size_t count, quern_error *error) {
    for (size_t i = 0; i < count; i++) {
        if (!(fabsf(samples[i]) <= LARGEST_SAMPLE)) {
            return qn_fail(error, QUERN_ERROR_ARGUMENT, "audio sample %s is %g, but samples go from -1 to 1",
                           qn_grouped(i).text, (double)samples[i]);
        }
    }
    return true;
}
