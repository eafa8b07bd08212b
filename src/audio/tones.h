// Finds the ringing and beeps that a call starts with. Whisper does not take them for silence: it invents text for
// them, and mistakes the language of speech that follows them in the same window.
#ifndef QN_AUDIO_TONES_H
#define QN_AUDIO_TONES_H

#include "audio/samples.h"
#include "audio/spectrum.h"

// How many of the first samples hold only pure tones, of one or two pitches and 0.3 s or more, and the steady
// background between them. A multiple of 20 ms, or else `count`.
size_t qn_leading_tones(qn_spectrum *spectrum, const float *samples, size_t count);

#endif
