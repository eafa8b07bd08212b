// The settings that a whisper.cpp file states or takes for granted, as a Hugging Face folder has them.
#include "base/checked.h"
#include "format/whisper_bin.h"

// The heads that follow the audio in OpenAI's models, as pairs of a decoder layer and a head. Nothing in a file tells
// large-v1 from large-v2, so those have none.
static const struct {
    uint32_t vocabulary;
    uint32_t width;
    uint32_t audio_layers;
    uint32_t text_layers;
    const char *heads;
} alignments[] = {
    // tiny.en
    {51864, 384, 4, 4, "[1,0],[2,0],[2,5],[3,0],[3,1],[3,2],[3,3],[3,4]"},
    // tiny
    {51865, 384, 4, 4, "[2,2],[3,0],[3,2],[3,3],[3,4],[3,5]"},
    // base.en
    {51864, 512, 6, 6, "[3,3],[4,7],[5,1],[5,5],[5,7]"},
    // base
    {51865, 512, 6, 6, "[3,1],[4,2],[4,3],[4,7],[5,1],[5,2],[5,4],[5,6]"},
    // small.en
    {51864, 768, 12, 12,
     "[6,6],[7,0],[7,3],[7,8],[8,2],[8,5],[8,7],[9,0],[9,4],[9,8],[9,10],[10,0],"
     "[10,1],[10,2],[10,3],[10,6],[10,11],[11,2],[11,4]"},
    // small
    {51865, 768, 12, 12, "[5,3],[5,9],[8,0],[8,4],[8,7],[8,8],[9,0],[9,7],[9,9],[10,5]"},
    // medium.en
    {51864, 1024, 24, 24,
     "[11,4],[14,1],[14,12],[14,14],[15,4],[16,0],[16,4],[16,9],[17,12],[17,14],"
     "[18,7],[18,10],[18,15],[20,0],[20,3],[20,9],[20,14],[21,12]"},
    // medium
    {51865, 1024, 24, 24, "[13,15],[15,4],[15,15],[16,1],[20,0],[23,4]"},
    // large-v3
    {51866, 1280, 32, 32, "[7,0],[10,17],[12,18],[13,12],[16,1],[17,14],[19,11],[21,4],[24,1],[25,6]"},
    // large-v3-turbo
    {51866, 1280, 32, 4, "[2,4],[2,11],[3,3],[3,6],[3,11],[3,14]"},
};

// What marks speakers, sounds and music in subtitles. Whisper suppresses each, with or without a space before it.
static const char *const annotations[] = {
    "\"",  "#",  "(",  ")",  "*",   "+",  "/",  ":",   ";",   "<",  "=",  ">",   "@",        "[",
    "\\",  "]",  "^",  "_",  "`",   "{",  "|",  "}",   "~",   "<<", ">>", "<<<", ">>>",      "--",
    "---", "-(", "-[", "('", "(\"", "((", "))", "(((", ")))", "[[", "]]", "{{",  "}}",       "「",
    "」",  "『", "』", "♩",  "♪",   "♫",  "♬",  "♭",   "♮",   "♯",  "♪♪", "♪♪♪", "\xE2\x99", // the start of any note
};

bool qn_whisper_bin_print_config(const qn_whisper_bin *bin, qn_bytes *json, quern_error *error) {
    const qn_whisper_sizes *sizes = &bin->sizes;
    return qn_bytes_print(json, error,
                          "{\"model_type\": \"whisper\", \"vocab_size\": %u, \"num_mel_bins\": %u, \"d_model\": %u, "
                          "\"encoder_layers\": %u, \"encoder_attention_heads\": %u, \"encoder_ffn_dim\": %u, "
                          "\"decoder_layers\": %u, \"decoder_attention_heads\": %u, \"decoder_ffn_dim\": %u, "
                          "\"max_source_positions\": %u, \"max_target_positions\": %u}",
                          sizes->vocabulary, sizes->mel_bins, sizes->text_width, sizes->audio_layers,
                          sizes->audio_heads, 4 * sizes->audio_width, sizes->text_layers, sizes->text_heads,
                          4 * sizes->text_width, sizes->audio_positions, sizes->text_positions);
}

static bool is_annotation(qn_span token) {
    // Within a word, these two are spelling.
    if (qn_span_is(token, " -") || qn_span_is(token, " '")) {
        return true;
    }
    if (token.size > 0 && *token.bytes == ' ') {
        token = (qn_span){token.bytes + 1, token.size - 1};
    }
    for (size_t i = 0; i < QN_COUNT(annotations); i++) {
        if (qn_span_is(token, annotations[i])) {
            return true;
        }
    }
    return false;
}

static bool print_alignment(const qn_whisper_sizes *sizes, qn_bytes *json, quern_error *error) {
    for (size_t i = 0; i < QN_COUNT(alignments); i++) {
        if (sizes->vocabulary == alignments[i].vocabulary && sizes->text_width == alignments[i].width &&
            sizes->audio_layers == alignments[i].audio_layers && sizes->text_layers == alignments[i].text_layers) {
            return qn_bytes_print(json, error, "\"alignment_heads\": [%s], ", alignments[i].heads);
        }
    }
    return true;
}

bool qn_whisper_bin_print_generation(const qn_whisper_bin *bin, qn_bytes *json, quern_error *error) {
    bool is_english = bin->sizes.vocabulary == QN_WHISPER_ENGLISH_VOCABULARY;
    bool printed = qn_bytes_print(json, error, "{\"is_multilingual\": %s, ", is_english ? "false" : "true") &&
                   print_alignment(&bin->sizes, json, error) && qn_bytes_print(json, error, "\"suppress_tokens\": [");
    const char *separator = "";
    for (uint32_t id = 0; printed && id < bin->token_count; id++) {
        if (is_annotation(bin->tokens[id])) {
            printed = qn_bytes_print(json, error, "%s%u", separator, id);
            separator = ", ";
        }
    }
    return printed && qn_bytes_print(json, error, "]}");
}
