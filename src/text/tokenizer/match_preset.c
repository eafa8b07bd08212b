// Finds GGUF's name for a byte-level tokenizer. One pattern has many spellings, so this compares what they do.
#include "base/checked.h"
#include "text/tokenizer/parts.h"
#include "text/tokenizer/presets.h"

enum {
    PROBE_ATOMS = 12000
};

// Of each kind of character that a known pattern tells apart. The commonest are there more than once, to make runs.
static const char *const atoms[] = {
    " ",       " ",          " ",      "  ",     "\n",     "\n",     "\r",     "\t",
    "\u00A0",  "\u3000",     "a",      "word",   "B",      "Name",   "UP",     "\u00E9",
    "e\u0301", "\u0301",     "\u01C5", "\u02B0", "\u0416", "\u0561", "\u0627", "\u0915\u093F",
    "\u4E2D",  "\u3042",     "\u30AB", "\uD55C", "\uFB01", "1",      "23",     "4567",
    "\u0663",  "\u00B2",     "'",      "'s",     "'S",     "'ll",    "'VE",    "'t",
    ".",       ",",          "!",      "/",      "-",      "_",      "(",      "$",
    "+",       "<",          "|",      "`",      "\u2019", "\u2026", "\u3002", "\uFF0C",
    "\u20AC",  "\U0001F600", "\u200D", "\x01",
};

static bool make_probe(qn_bytes *probe, quern_error *error) {
    bool made = qn_bytes_append(probe, "a", 1, error);
    uint32_t random = 1;
    for (int i = 0; made && i < PROBE_ATOMS; i++) {
        random = random * 1664525 + 1013904223;
        const char *atom = atoms[(random >> 16) % QN_COUNT(atoms)];
        made = qn_bytes_append(probe, atom, strlen(atom), error);
    }
    return made;
}

// No word holds the byte that ends each, since it is not UTF-8.
static bool append_word(void *words, qn_piece piece, quern_error *error) {
    return qn_bytes_append(words, piece.text.text, piece.text.size, error) && qn_bytes_append(words, "\xFF", 1, error);
}

static bool split(const qn_pipeline *pipeline, const qn_bytes *probe, qn_bytes *words, quern_error *error) {
    qn_pipeline_workspace workspace = {0};
    qn_piece whole = {.text = {.text = probe->data, .size = probe->size}, .at_start = true};
    words->size = 0;
    bool done = qn_pipeline_run(pipeline, &workspace, whole, append_word, words, error);
    qn_pipeline_workspace_release(&workspace);
    return done;
}

static bool splits_alike(const qn_preset *preset, const qn_bytes *probe, const qn_bytes *expected, bool *alike,
                         quern_error *error) {
    qn_pipeline pipeline = {0};
    qn_bytes words = {0};
    bool done = qn_preset_add_stages(preset, &pipeline, error) && split(&pipeline, probe, &words, error);
    *alike =
        done && words.size > 0 && words.size == expected->size && memcmp(words.data, expected->data, words.size) == 0;
    qn_pipeline_release(&pipeline);
    qn_bytes_release(&words);
    return done;
}

// Taking whole words first changes nothing if merges build every token from its own text.
static bool check_whole_words_idle(const qn_tokenizer *tokenizer, quern_error *error) {
    const qn_vocabulary *vocabulary = &tokenizer->vocabulary;
    qn_bpe merging = tokenizer->bpe;
    merging.whole_words = false;

    qn_bpe_workspace workspace = {0};
    qn_tokens tokens = {0};
    bool idle = true;
    for (int32_t id = 0; idle && id < (int32_t)vocabulary->count; id++) {
        qn_span spelling = qn_vocabulary_spelling(vocabulary, id);
        tokens.count = 0;
        idle = vocabulary->entries[id].kind != QN_KIND_NORMAL ||
               (qn_bpe_encode(&merging, vocabulary, spelling.bytes, spelling.size, &workspace, &tokens, error) &&
                (tokens.count == 1 ||
                 qn_fail(error, QUERN_ERROR_UNSUPPORTED,
                         "GGUF has no name for this pre_tokenizer together with this value of ignore_merges")));
    }
    qn_tokens_release(&tokens);
    qn_bpe_workspace_release(&workspace);
    return idle;
}

// Leaves `*found` at the first preset that splits alike and agrees on whole words, or else at one that only splits
// alike.
static bool search(const qn_tokenizer *tokenizer, bool composes, const qn_preset **found, quern_error *error) {
    qn_bytes probe = {0};
    qn_bytes expected = {0};
    bool done = make_probe(&probe, error) && split(&tokenizer->pre_tokenizer, &probe, &expected, error);

    const qn_stage_settings *compared = NULL;
    bool alike = false;
    for (size_t index = 0; done && qn_preset_at(index); index++) {
        const qn_preset *preset = qn_preset_at(index);
        if (preset->stages != compared) {
            compared = preset->stages;
            done = splits_alike(preset, &probe, &expected, &alike, error);
        }
        if (alike && (bool)(preset->flags & QN_PRESET_NFC) == composes) {
            bool agrees = (bool)(preset->flags & QN_PRESET_WHOLE_WORDS) == tokenizer->bpe.whole_words;
            *found = agrees || !*found ? preset : *found;
            if (agrees) {
                break;
            }
        }
    }
    qn_bytes_release(&probe);
    qn_bytes_release(&expected);
    return done;
}

const char *qn_tokenizer_preset_name(const qn_tokenizer *tokenizer, quern_error *error) {
    const qn_stage_settings *first = &tokenizer->normalizer.stages[0].settings;
    bool composes = first->kind == QN_STAGE_NORMALIZE && first->form == QN_FORM_NFC;
    if (tokenizer->normalizer.count != (composes ? 1 : 0)) {
        qn_error_set(error, QUERN_ERROR_UNSUPPORTED, "GGUF has no place for the tokenizer's normalizer");
        return NULL;
    }

    const qn_preset *preset = NULL;
    if (!search(tokenizer, composes, &preset, error)) {
        return NULL;
    }
    if (!preset) {
        qn_error_set(
            error, QUERN_ERROR_UNSUPPORTED,
            "GGUF gives only a name for a pre_tokenizer%s, and none that Quern knows splits text as this one does",
            composes ? " and its NFC normalizer" : "");
        return NULL;
    }
    bool agrees = (bool)(preset->flags & QN_PRESET_WHOLE_WORDS) == tokenizer->bpe.whole_words;
    return agrees || check_whole_words_idle(tokenizer, error) ? preset->name : NULL;
}
