// GGUF gives only a name, tokenizer.ggml.pre, for all that a tokenizer.json says about splitting text into words.
#ifndef QN_TEXT_TOKENIZER_PRESETS_H
#define QN_TEXT_TOKENIZER_PRESETS_H

#include "base/span.h"
#include "text/tokenizer/pipeline.h"

// What tokenizer.json's ByteLevel splits by.
#define QN_GPT2_PATTERN "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"

// Unicode's punctuation and all of ASCII's, as tokenizer.json's Punctuation takes it.
#define QN_PUNCTUATION_PATTERN "[\\p{P}$+<=>^`|~]"

typedef enum qn_preset_flag {
    QN_PRESET_NFC = 1,
    QN_PRESET_WHOLE_WORDS = 2, // ignore_merges
    QN_PRESET_BOS = 4,         // unless the file says otherwise
} qn_preset_flag;

typedef struct qn_preset {
    const char *name;
    const qn_stage_settings *stages; // up to one of QN_STAGE_NONE
    unsigned flags;
} qn_preset;

// NULL if the name is unknown.
const qn_preset *qn_preset_find(const char *name);

// NULL past the last. Of those that mean the same, the best-known name comes first.
const qn_preset *qn_preset_at(size_t index);

bool qn_preset_add_stages(const qn_preset *preset, qn_pipeline *pipeline, quern_error *error);

// Whether, in SentencePiece models of a GGUF architecture, an added token takes the white space after it. GGUF has no
// place for that.
bool qn_preset_strips_after(const char *architecture, qn_span spelling);

#endif
