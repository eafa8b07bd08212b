// The pre-tokenizers that GGUF knows by name, with the patterns and normalizers of the models' own tokenizer.json.
#include "text/tokenizer/presets.h"

#include "base/checked.h"

#define CONTRACTION "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
#define WORD_START "[^\\r\\n\\p{L}\\p{N}]?"
#define SYMBOLS " ?[^\\s\\p{L}\\p{N}]+"
#define SPACES "\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
#define UPPER "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define LOWER "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"
#define LOWER_WORD WORD_START UPPER "*" LOWER "+"
#define UPPER_WORD WORD_START UPPER "+" LOWER "*"

// DeepSeek's first models list their letters one by one: those that have a case, less these ranges.
#define DEEPSEEK_LETTER                                                                                                \
    "[^\\P{L}\\p{Lm}\\p{Lo}\\x{560}-\\x{588}\\x{10C7}-\\x{10FF}\\x{1C80}-\\x{1C8A}\\x{2D00}-\\x{2D2D}"                 \
    "\\x{A790}-\\x{A7FA}\\x{AB30}-\\x{AB68}\\x{10570}-\\x{105BC}\\x{16E40}-\\x{16E7F}\\x{1D400}-\\x{1DF2A}]"
#define DEEPSEEK_ASIAN "[\\x{800}-\\x{9FA5}\\x{AC00}-\\x{D7FF}]+"

// clang-format off
#define SPLIT(source) {.kind = QN_STAGE_SPLIT, .pattern = (source)}
#define BYTES {.kind = QN_STAGE_BYTE_LEVEL}
#define END {.kind = QN_STAGE_NONE}
// clang-format on

static const qn_stage_settings gpt2[] = {SPLIT(QN_GPT2_PATTERN), BYTES, END};

static const qn_stage_settings gpt2_single_digits[] = {SPLIT("\\p{N}"), SPLIT(QN_GPT2_PATTERN), BYTES, END};

static const qn_stage_settings llama3[] = {
    SPLIT(CONTRACTION "|" WORD_START "\\p{L}+|\\p{N}{1,3}|" SYMBOLS "[\\r\\n]*|" SPACES),
    BYTES,
    END,
};

static const qn_stage_settings qwen2[] = {
    SPLIT(CONTRACTION "|" WORD_START "\\p{L}+|\\p{N}|" SYMBOLS "[\\r\\n]*|" SPACES),
    BYTES,
    END,
};

static const qn_stage_settings qwen35[] = {
    SPLIT(CONTRACTION "|" WORD_START "[\\p{L}\\p{M}]+|\\p{N}| ?[^\\s\\p{L}\\p{M}\\p{N}]+[\\r\\n]*|" SPACES),
    BYTES,
    END,
};

static const qn_stage_settings gpt4o[] = {
    SPLIT(LOWER_WORD CONTRACTION "?|" UPPER_WORD CONTRACTION "?|\\p{N}{1,3}|" SYMBOLS "[\\r\\n/]*|" SPACES),
    BYTES,
    END,
};

static const qn_stage_settings tekken[] = {
    SPLIT(LOWER_WORD "|" UPPER_WORD "|\\p{N}|" SYMBOLS "[\\r\\n/]*|" SPACES),
    BYTES,
    END,
};

static const qn_stage_settings seed_coder[] = {
    SPLIT(CONTRACTION "|" WORD_START "\\p{L}+|\\p{N}|" SYMBOLS "|" SPACES),
    BYTES,
    END,
};

static const qn_stage_settings deepseek_llm[] = {
    SPLIT("[\\r\\n]"),
    SPLIT("\\s?" DEEPSEEK_LETTER "+"),
    SPLIT("\\s?[!-/:-~\\x{FF01}-\\x{FF0F}\\x{FF1A}-\\x{FF5E}\\x{2018}-\\x{201F}\\x{3000}-\\x{3002}]+"),
    SPLIT("\\s+$"),
    SPLIT(DEEPSEEK_ASIAN),
    SPLIT("\\p{N}"),
    BYTES,
    END,
};

static const qn_stage_settings deepseek_coder[] = {
    SPLIT("[\\r\\n]"), SPLIT("\\s?\\p{L}+"), SPLIT("\\s?\\p{P}+"), SPLIT(DEEPSEEK_ASIAN), SPLIT("\\p{N}"), BYTES, END,
};

static const qn_stage_settings deepseek_v3[] = {
    SPLIT("\\p{N}{1,3}"),
    SPLIT("[\\x{4E00}-\\x{9FA5}\\x{3040}-\\x{30FF}]+"),
    SPLIT("[!-/:-@\\[-`{-~][A-Za-z]+|[^\\r\\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\\r\\n]*|" SPACES),
    BYTES,
    END,
};

static const qn_stage_settings falcon[] = {
    SPLIT(QN_PUNCTUATION_PATTERN "+"), SPLIT(QN_GPT2_PATTERN), BYTES, SPLIT("\\p{N}+"), SPLIT("[0-9]{3}"), END,
};

static const qn_stage_settings bloom[] = {
    SPLIT(" ?[^(\\s|.,!?\\x{2026}\\x{3002}\\x{FF0C}\\x{3001}\\x{964}\\x{6D4}\\x{60C})]+"),
    BYTES,
    END,
};

static const qn_preset presets[] = {
    {"gpt-2", gpt2, 0},
    {"phi-2", gpt2, 0},
    {"exaone4", gpt2, 0},
    {"gigachat", gpt2, 0},
    {"granite-docling", gpt2, 0},
    {"jais", gpt2, 0},
    {"mellum", gpt2, 0},
    {"mpt", gpt2, QN_PRESET_NFC},
    {"olmo", gpt2, QN_PRESET_NFC},

    {"smollm", gpt2_single_digits, 0},
    {"starcoder", gpt2_single_digits, 0},
    {"refact", gpt2_single_digits, 0},
    {"codeshell", gpt2_single_digits, 0},
    {"minerva-7b", gpt2_single_digits, 0},
    {"command-r", gpt2_single_digits, QN_PRESET_NFC},

    {"llama-bpe", llama3, QN_PRESET_WHOLE_WORDS | QN_PRESET_BOS},
    {"llama3", llama3, QN_PRESET_WHOLE_WORDS | QN_PRESET_BOS},
    {"llama-v3", llama3, QN_PRESET_WHOLE_WORDS | QN_PRESET_BOS},
    {"falcon3", llama3, QN_PRESET_WHOLE_WORDS | QN_PRESET_BOS},
    {"falcon-h1", llama3, QN_PRESET_WHOLE_WORDS | QN_PRESET_BOS},
    {"lfm2", llama3, QN_PRESET_WHOLE_WORDS | QN_PRESET_BOS},
    {"midm-2.0", llama3, QN_PRESET_WHOLE_WORDS | QN_PRESET_BOS},
    {"pixtral", llama3, QN_PRESET_WHOLE_WORDS | QN_PRESET_BOS},
    {"dbrx", llama3, 0},
    {"smaug-bpe", llama3, 0},
    {"glm4", llama3, 0},
    {"chatglm-bpe", llama3, 0},

    {"qwen2", qwen2, QN_PRESET_NFC},
    {"qwen3", qwen2, QN_PRESET_NFC},
    {"deepseek-r1-qwen", qwen2, QN_PRESET_NFC},
    {"stablelm2", qwen2, 0},
    {"megrez", qwen2, 0},
    {"hunyuan", qwen2, 0},
    {"qwen35", qwen35, QN_PRESET_NFC},

    {"gpt-4o", gpt4o, 0},
    {"llama4", gpt4o, 0},
    {"tekken", tekken, QN_PRESET_WHOLE_WORDS | QN_PRESET_BOS},
    {"seed-coder", seed_coder, 0},

    {"deepseek-llm", deepseek_llm, 0},
    {"deepseek-coder", deepseek_coder, 0},
    {"deepseek-v3", deepseek_v3, 0},
    {"hunyuan-dense", deepseek_v3, 0},

    {"falcon", falcon, 0},
    {"bloom", bloom, 0},
    {"poro-chat", bloom, 0},
    {"gpt3-finnish", bloom, 0},
};

const qn_preset *qn_preset_find(const char *name) {
    for (size_t i = 0; i < QN_COUNT(presets); i++) {
        if (strcmp(presets[i].name, name) == 0) {
            return &presets[i];
        }
    }
    return NULL;
}

const qn_preset *qn_preset_at(size_t index) {
    return index < QN_COUNT(presets) ? &presets[index] : NULL;
}

bool qn_preset_add_stages(const qn_preset *preset, qn_pipeline *pipeline, quern_error *error) {
    bool added = true;
    for (const qn_stage_settings *stage = preset->stages; added && stage->kind != QN_STAGE_NONE; stage++) {
        added = qn_pipeline_add(pipeline, *stage, error);
    }
    return added;
}

bool qn_preset_strips_after(const char *architecture, qn_span spelling) {
    static const char *const exceptions[] = {"<unk>", "<s>", "<|endoftext|>"};
    for (size_t i = 0; i < QN_COUNT(exceptions); i++) {
        if (qn_span_is(spelling, exceptions[i])) {
            return false;
        }
    }
    return strcmp(architecture, "phi3") == 0;
}
