// The engine of a speech model: its state, and the steps that transcriptions take in turns.
//
//     begin a turn -> hear windows -> start sequences, run, copy, run... -> end the turn
//
// Windows are numbered below the engine's capacity for sequences, and so are sequences. A window holds a block of
// write-once state for the turn, which all sequences that start from it share.
#ifndef QN_ENGINE_SPEECH_SPEECH_H
#define QN_ENGINE_SPEECH_SPEECH_H

#include "engine/engine.h"
#include "engine/speech/markers.h"

// Borrows the engine, whose setup is done.
qn_speech *qn_speech_create(quern_engine *engine, quern_error *error);
void qn_speech_destroy(qn_speech *speech);

const qn_markers *qn_speech_markers(const qn_speech *speech);

// Waits until no other thread has a turn.
void qn_speech_begin_turn(qn_speech *speech);

// Forgets all windows and sequences.
void qn_speech_end_turn(qn_speech *speech);

// Runs the encoder, once in a turn for each window. What the samples leave of it is silence, or features of zero.
bool qn_speech_hear(qn_speech *speech, uint32_t window, const float *samples, size_t count, bool pads_with_zeros,
                    const atomic_bool *cancel, quern_error *error);

// Each replaces `sequence`: with one that has no tokens yet, or with a copy of another.
bool qn_speech_start(qn_speech *speech, uint32_t sequence, uint32_t window, quern_error *error);
bool qn_speech_copy(qn_speech *speech, uint32_t sequence, uint32_t source, quern_error *error);

typedef struct qn_speech_input {
    uint32_t sequence;
    const int32_t *tokens; // all of them, of which at least one is new
    uint32_t length;
} qn_speech_input;

// The logits are finite, and may be changed.
typedef void qn_speech_reader(void *context, uint32_t sequence, float *logits);

// Computes the new tokens in as few steps as they fit in, and shows `read` each sequence's last logits. Sequences of
// one window should be neighbours.
bool qn_speech_run(qn_speech *speech, const qn_speech_input *inputs, uint32_t count, qn_speech_reader *read,
                   void *context, const atomic_bool *cancel, quern_error *error);

// The alignment heads' attention for a sequence just started: [length, heads, frames of a whole window], for qn_free.
float *qn_speech_attend(qn_speech *speech, const qn_speech_input *input, uint32_t *heads, const atomic_bool *cancel,
                        quern_error *error);

#endif
