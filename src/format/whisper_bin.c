// Parses a whisper.cpp file: a signature, the sizes, the mel filters, the tokens, and then each tensor after its own
// header, to the end of the file. Numbers have 32 bits, and nothing is aligned.
#include "format/whisper_bin.h"

#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"

enum {
    SPECTRUM_BINS = 201,
    MAX_SIZE = 1 << 20,
    ENGLISH_TEXT_TOKENS = 50256, // multilingual models have one more
    LAYOUT_VERSION = 2,          // of quantized types: the one that GGUF has
    LAYOUT_VERSION_FACTOR = 1000,
    MAX_NAME_BYTES = 128,

    OUTER_TENSORS = 11,
    ENCODER_LAYER_TENSORS = 15,
    DECODER_LAYER_TENSORS = 24,
};

typedef struct reader {
    qn_whisper_bin *bin;
    const qn_file *file;
    uint64_t at;
    quern_error *error;
} reader;

static bool fail_damaged(const reader *r, const char *cause) {
    return qn_fail(r->error, QUERN_ERROR_FORMAT, "the file is damaged near byte %s: %s.\nDownload it again.",
                   qn_grouped(r->at).text, cause);
}

static bool check_left(const reader *r, uint64_t bytes, const char *subject) {
    return bytes <= qn_file_size(r->file) - r->at ||
           qn_fail(r->error, QUERN_ERROR_FORMAT, "the file has %s bytes, and ends within %s.\n%s",
                   qn_grouped(qn_file_size(r->file)).text, subject, QN_INCOMPLETE_ADVICE);
}

// ---- Before the tensors ---------------------------------------------------------------------------------------------

// Passes the next bytes of the header, and points at them.
static const char *take(reader *r, uint64_t bytes, const char *subject) {
    if (r->at + bytes > QN_WHISPER_BIN_MAX_HEADER_BYTES) {
        qn_error_set(r->error, QUERN_ERROR_FORMAT, "the file is damaged near byte %s: %s would pass the limit of %s",
                     qn_grouped(r->at).text, subject, qn_byte_size(QN_WHISPER_BIN_MAX_HEADER_BYTES).text);
        return NULL;
    }
    if (!check_left(r, bytes, subject)) {
        return NULL;
    }
    r->at += bytes;
    return r->bin->header + r->at - bytes;
}

static bool read_value(reader *r, void *value, size_t size, const char *subject) {
    const char *bytes = take(r, size, subject);
    if (bytes) {
        memcpy(value, bytes, size);
    }
    return bytes != NULL;
}

// The first language models in GGML and whisper.cpp's other models have the same signature.
static bool read_sizes(reader *r) {
    qn_whisper_sizes *sizes = &r->bin->sizes;
    uint32_t numbers[sizeof *sizes / sizeof(uint32_t)];
    if (!take(r, strlen(QN_WHISPER_BIN_SIGNATURE), "the settings") ||
        !read_value(r, numbers, sizeof numbers, "the settings")) {
        return false;
    }
    memcpy(sizes, numbers, sizeof *sizes);

    bool is_whisper = sizes->audio_width == sizes->text_width;
    for (size_t i = 0; i + 1 < QN_COUNT(numbers); i++) {
        is_whisper = is_whisper && numbers[i] > 0 && numbers[i] <= MAX_SIZE;
    }
    return is_whisper || qn_fail(r->error, QUERN_ERROR_UNSUPPORTED,
                                 "this GGML file holds no Whisper model, or its first bytes are damaged.\n"
                                 "Quern reads other models only as GGUF or safetensors.");
}

// The converters copy OpenAI's filters, which follow from their count.
static bool pass_filters(reader *r) {
    uint32_t shape[2];
    if (!read_value(r, shape, sizeof shape, "the mel filters")) {
        return false;
    }
    if (shape[0] != r->bin->sizes.mel_bins || shape[1] != SPECTRUM_BINS) {
        return fail_damaged(r, "the mel filters do not have the shape that the settings call for");
    }
    return take(r, (uint64_t)shape[0] * shape[1] * sizeof(float), "the mel filters") != NULL;
}

// Some converters store <|endoftext|> too.
static uint32_t count_text_tokens(const qn_whisper_bin *bin, uint32_t stored) {
    if (bin->sizes.vocabulary >= QN_WHISPER_ENGLISH_VOCABULARY) {
        return ENGLISH_TEXT_TOKENS + (bin->sizes.vocabulary > QN_WHISPER_ENGLISH_VOCABULARY);
    }
    return stored - qn_span_is(bin->tokens[stored - 1], "<|endoftext|>");
}

static bool read_tokens(reader *r) {
    qn_whisper_bin *bin = r->bin;
    uint32_t stored = 0;
    if (!read_value(r, &stored, sizeof stored, "the vocabulary")) {
        return false;
    }
    if (stored == 0 || stored > bin->sizes.vocabulary) {
        return fail_damaged(r, "the count of tokens does not fit the settings");
    }
    bin->tokens = qn_alloc(stored, sizeof *bin->tokens, r->error);
    if (!bin->tokens) {
        return false;
    }

    for (uint32_t id = 0; id < stored; id++) {
        uint32_t size = 0;
        const char *bytes = read_value(r, &size, sizeof size, "the vocabulary") ? take(r, size, "a token") : NULL;
        if (!bytes) {
            return false;
        }
        bin->tokens[id] = (qn_span){bytes, size};
    }
    bin->token_count = count_text_tokens(bin, stored);
    return bin->token_count <= stored || fail_damaged(r, "the vocabulary lacks some of Whisper's tokens");
}

// ---- Tensors --------------------------------------------------------------------------------------------------------

// Parts of OpenAI's names, each between dots, and what transformers has in their place.
static const char *const renamings[][2] = {
    {"blocks", "layers"},
    {"attn", "self_attn"},
    {"cross_attn", "encoder_attn"},
    {"query", "q_proj"},
    {"key", "k_proj"},
    {"value", "v_proj"},
    {"out", "out_proj"},
    {"attn_ln", "self_attn_layer_norm"},
    {"cross_attn_ln", "encoder_attn_layer_norm"},
    {"mlp_ln", "final_layer_norm"},
    {"mlp.0", "fc1"},
    {"mlp.2", "fc2"},
    {"ln", "layer_norm"},
    {"ln_post", "layer_norm"},
    {"token_embedding", "embed_tokens"},
    {"positional_embedding", "embed_positions.weight"},
};

static void rename_tensor(const char *name, char renamed[QN_MAX_NAME_BYTES]) {
    size_t length = qn_print(renamed, QN_MAX_NAME_BYTES, "model");
    while (*name) {
        const char *part = name;
        size_t taken = strcspn(name, ".");
        size_t size = taken;
        for (size_t i = 0; i < QN_COUNT(renamings) && part == name; i++) {
            size_t wanted = strlen(renamings[i][0]);
            if (strncmp(name, renamings[i][0], wanted) == 0 && (name[wanted] == '.' || name[wanted] == '\0')) {
                part = renamings[i][1];
                size = strlen(part);
                taken = wanted;
            }
        }
        length += qn_print(renamed + length, QN_MAX_NAME_BYTES - length, ".%.*s", (int)size, part);
        name += taken + (name[taken] == '.');
    }
}

static bool read_field(reader *r, void *value, size_t size) {
    if (!check_left(r, size, "a tensor's header") || !qn_file_read(r->file, r->at, size, value, r->error)) {
        return false;
    }
    r->at += size;
    return true;
}

static bool check_type(const reader *r, const char *name, uint32_t type) {
    const qn_type_info *info = type < QN_TYPE_GGUF_LIMIT ? qn_type_info_of(type) : NULL;
    if (!info) {
        return qn_fail(r->error, QUERN_ERROR_UNSUPPORTED,
                       "tensor %s has the unknown type %u.\nThe file is damaged, or is newer than Quern.", name, type);
    }
    uint32_t version = r->bin->sizes.file_type / LAYOUT_VERSION_FACTOR;
    return info->block_size == 1 || version == LAYOUT_VERSION ||
           qn_fail(r->error, QUERN_ERROR_UNSUPPORTED,
                   "the weights are quantized in version %u of GGML's layouts, and Quern reads version %d.\n"
                   "Download the model again, or use its unquantized file with --quant.",
                   version, LAYOUT_VERSION);
}

static bool read_tensor(reader *r, qn_tensor_list *list) {
    struct {
        uint32_t dimension_count;
        uint32_t name_size;
        uint32_t type;
    } start;
    if (!read_field(r, &start, sizeof start)) {
        return false;
    }
    if (start.dimension_count == 0 || start.dimension_count > QN_MAX_DIMENSIONS || start.name_size > MAX_NAME_BYTES) {
        return fail_damaged(r, "no tensor starts where one should");
    }

    uint32_t shape[QN_MAX_DIMENSIONS] = {1, 1, 1, 1};
    char name[MAX_NAME_BYTES + 1] = {0};
    if (!read_field(r, shape, start.dimension_count * sizeof *shape) || !read_field(r, name, start.name_size)) {
        return false;
    }
    if (!qn_is_sound_name(name, start.name_size)) {
        return fail_damaged(r, "a tensor's name is not printable text");
    }

    char renamed[QN_MAX_NAME_BYTES];
    rename_tensor(name, renamed);
    qn_tensor tensor = {.name = renamed,
                        .type = (qn_type)start.type,
                        .dimension_count = start.dimension_count,
                        .shape = {shape[0], shape[1], shape[2], shape[3]},
                        .file = r->file,
                        .offset = r->at};
    if (!check_type(r, renamed, start.type) || !qn_tensor_list_add(list, &tensor, r->error) ||
        !qn_tensor_list_check_present(list, list->count - 1, r->error)) {
        return false;
    }
    r->at += list->tensors[list->count - 1].bytes;
    return true;
}

// The file does not count its tensors. With none at all it is a vocabulary.
static bool read_tensors(reader *r, qn_tensor_list *list) {
    const qn_whisper_sizes *sizes = &r->bin->sizes;
    size_t expected = OUTER_TENSORS + (size_t)sizes->audio_layers * ENCODER_LAYER_TENSORS +
                      (size_t)sizes->text_layers * DECODER_LAYER_TENSORS;
    while (r->at < qn_file_size(r->file)) {
        if (!read_tensor(r, list)) {
            return false;
        }
    }
    return list->count == 0 || list->count >= expected ||
           qn_fail(r->error, QUERN_ERROR_FORMAT, "the file ends after %zu of its %zu tensors.\n%s", list->count,
                   expected, QN_INCOMPLETE_ADVICE);
}

bool qn_whisper_bin_read(qn_whisper_bin *bin, const char *path, qn_tensor_list *list, quern_error *error) {
    reader r = {.bin = bin, .file = qn_tensor_list_open(list, path, error), .error = error};
    if (!r.file) {
        return false;
    }
    size_t size = qn_min(qn_file_size(r.file), QN_WHISPER_BIN_MAX_HEADER_BYTES);
    bin->header = qn_alloc(size, 1, error);
    if (!bin->header || !qn_file_read(r.file, 0, size, bin->header, error)) {
        return false;
    }

    if (!read_sizes(&r) || !pass_filters(&r) || !read_tokens(&r) || !read_tensors(&r, list)) {
        if (error && error->status != QUERN_ERROR_IO) {
            qn_error_prefix(error, "%s", path);
        }
        return false;
    }
    return qn_tensor_list_finish(list, error);
}

void qn_whisper_bin_release(qn_whisper_bin *bin) {
    qn_free(bin->tokens);
    qn_free(bin->header);
    *bin = (qn_whisper_bin){0};
}
