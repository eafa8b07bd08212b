// A tokenizer from a whisper.cpp file. That has only the text tokens, whose ids are their ranks in merging. The special
// tokens follow them in a fixed order.
#include "base/alloc.h"
#include "base/checked.h"
#include "base/utf8.h"
#include "format/whisper_bin.h"
#include "text/tokenizer/parts.h"
#include "text/tokenizer/presets.h"

enum {
    LANGUAGES = 100,   // from large-v3 on; before it, one fewer
    OTHER_MARKERS = 8, // special tokens that are neither languages nor times
    TIMESTAMP_HUNDREDTHS = 2,
};

static const char languages[] =
    "en zh de es ru ko fr ja pt tr pl ca nl ar sv it id hi fi vi he uk el ms cs ro da hu ta no th ur hr bg "
    "lt la mi ml cy sk te fa lv bn sr az sl kn et mk br eu is hy ne mn bs kk sq sw gl mr pa si km sn yo so "
    "af oc ka be tg sd gu am yi lo uz fo ht ps tk nn mt sa lb my bo tl mg as tt haw ln ha ba jw su yue";

static bool add_text(qn_vocabulary *vocabulary, qn_span token, qn_bytes *spelling, quern_error *error) {
    spelling->size = 0;
    bool ok = qn_bytes_reserve(spelling, 0, error);
    for (size_t i = 0; ok && i < token.size; i++) {
        char character[4];
        ok = qn_bytes_append(spelling, character,
                             qn_utf8_encode(qn_alphabet_character((uint8_t)token.bytes[i]), character), error);
    }
    return ok && qn_vocabulary_set(vocabulary, vocabulary->count, (qn_span){spelling->data, spelling->size},
                                   QN_KIND_NORMAL, error);
}

// Adds the first `count` of `names`, which have spaces between them.
static bool add_markers(qn_vocabulary *vocabulary, const char *names, uint32_t count, qn_token_kind kind,
                        quern_error *error) {
    bool ok = true;
    for (; ok && count > 0; count--) {
        char spelling[32];
        size_t length = strcspn(names, " ");
        size_t size = qn_print(spelling, sizeof spelling, "<|%.*s|>", (int)length, names);
        ok = qn_vocabulary_set(vocabulary, vocabulary->count, (qn_span){spelling, size}, kind, error);
        names += length + 1;
    }
    return ok;
}

static bool add_special_tokens(qn_vocabulary *vocabulary, const qn_whisper_bin *bin, quern_error *error) {
    uint32_t timestamps = bin->sizes.audio_positions + 1;
    int64_t language_count = (int64_t)bin->sizes.vocabulary - bin->token_count - OTHER_MARKERS - timestamps;
    if (language_count < 0 || language_count > LANGUAGES) {
        return qn_fail(error, QUERN_ERROR_UNSUPPORTED,
                       "the model has %s tokens, %s of them for text, and the others cannot be Whisper's usual ones.\n"
                       "Use its Hugging Face folder, which names them.",
                       qn_grouped(bin->sizes.vocabulary).text, qn_grouped(bin->token_count).text);
    }

    bool ok =
        add_markers(vocabulary, "endoftext startoftranscript", 2, QN_KIND_CONTROL, error) &&
        add_markers(vocabulary, languages, (uint32_t)language_count, QN_KIND_CONTROL, error) &&
        add_markers(vocabulary, "translate transcribe startoflm startofprev", 4, QN_KIND_CONTROL, error) &&
        add_markers(vocabulary, language_count == LANGUAGES ? "nospeech" : "nocaptions", 1, QN_KIND_CONTROL, error) &&
        add_markers(vocabulary, "notimestamps", 1, QN_KIND_CONTROL, error);
    for (uint32_t time = 0; ok && time < timestamps * TIMESTAMP_HUNDREDTHS; time += TIMESTAMP_HUNDREDTHS) {
        char name[16];
        qn_print(name, sizeof name, "%u.%02u", time / 100, time % 100);
        ok = add_markers(vocabulary, name, 1, QN_KIND_ADDED, error);
    }
    return ok;
}

// The first converter wrote U+FFFD for each token that is part of a character. English does without those.
static bool check_bytes(const qn_whisper_bin *bin, quern_error *error) {
    bool is_whole = bin->token_count > UINT8_MAX;
    for (uint32_t id = 0; is_whole && id <= UINT8_MAX; id++) {
        is_whole = bin->tokens[id].size == 1;
    }
    return is_whole || bin->sizes.vocabulary == QN_WHISPER_ENGLISH_VOCABULARY ||
           qn_fail(error, QUERN_ERROR_FORMAT,
                   "the vocabulary lacks the tokens of some bytes, so text would be garbled.\n"
                   "The file is damaged or from an early converter: download a newer one.");
}

static bool read_tokens(qn_vocabulary *vocabulary, const qn_whisper_bin *bin, quern_error *error) {
    qn_bytes spelling = {0};
    bool ok = true;
    for (uint32_t id = 0; ok && id < bin->token_count; id++) {
        ok = add_text(vocabulary, bin->tokens[id], &spelling, error);
    }
    qn_bytes_release(&spelling);
    return ok && add_special_tokens(vocabulary, bin, error) && qn_vocabulary_index(vocabulary, error);
}

static bool rank_by_ids(qn_bpe *bpe, uint32_t count, quern_error *error) {
    bpe->token_ranks = qn_alloc(count, sizeof *bpe->token_ranks, error);
    for (uint32_t id = 0; bpe->token_ranks && id < count; id++) {
        bpe->token_ranks[id] = id;
    }
    return bpe->token_ranks != NULL;
}

bool qn_tokenizer_read_whisper_bin(qn_tokenizer *tokenizer, const qn_model_file *file, quern_error *error) {
    const qn_whisper_bin *bin = qn_model_file_whisper_bin(file);
    tokenizer->roles[QN_TOKEN_BOS] = tokenizer->roles[QN_TOKEN_EOS] = (int32_t)bin->token_count;
    if (!check_bytes(bin, error) || !read_tokens(&tokenizer->vocabulary, bin, error) ||
        !rank_by_ids(&tokenizer->bpe, tokenizer->vocabulary.count, error) ||
        !qn_preset_add_stages(qn_preset_find("gpt-2"), &tokenizer->pre_tokenizer, error)) {
        qn_error_prefix(error, "%s", qn_model_file_path(file));
        return false;
    }
    return true;
}
