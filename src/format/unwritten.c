// Samples the tensors that cannot be zero in a working model.
#include "format/unwritten.h"

#include <fnmatch.h>
#include <string.h>

#include "base/checked.h"
#include "base/file.h"
#include "format/tensor_list.h"

enum {
    SAMPLE_BYTES = 4096,
    SAMPLE_COUNT = 5,
};

// Real models have zeros elsewhere: in biases, in the output matrices of layers that a merge added, and in the norms of
// checkpoints that add one to them, as Gemma's do. GGUF stores those norms with the one added.
static const char *const never_zero[] = {
    "token_embd.weight",
    "output.weight",
    "output_norm.weight",
    "blk.*.attn_norm.weight",
    "blk.*.attn_[qkv].weight",
    "blk.*.attn_qkv.weight",
    "blk.*.ffn_norm.weight",
    "blk.*.ffn_gate.weight",
    "blk.*.ffn_up.weight",
    "*embed_tokens.weight",
    "*lm_head.weight",
    "*.self_attn.*[qkv]_proj.weight",
    "*.mlp.gate_proj.weight",
    "*.mlp.*up_proj.weight",
    "blk.*.ffn_gate*_exps.weight",
    "blk.*.ffn_up_exps.weight",
    "blk.*.ssm_in.weight",
    "*.experts.gate_up_proj",
    "*.experts.gate_up_proj_blocks",
    "*.experts.*.w[13].weight",
    "*.input_linear.weight",
    "*.in_proj.weight",
    "*.in_proj_qkv.weight",
};

static bool is_never_zero(const char *name) {
    for (size_t i = 0; i < QN_COUNT(never_zero); i++) {
        if (fnmatch(never_zero[i], name, 0) == 0) {
            return true;
        }
    }
    return false;
}

// Its end alone would not tell: vocabularies and feed-forward layers are padded with rows of zeros.
static bool check_second_half(const qn_tensor *tensor, quern_error *error) {
    static const uint8_t zeros[SAMPLE_BYTES];
    uint64_t half = tensor->bytes / 2;
    size_t size = (size_t)qn_min(half, SAMPLE_BYTES);

    for (uint64_t i = 0; i < SAMPLE_COUNT; i++) {
        uint8_t sample[SAMPLE_BYTES];
        if (!qn_tensor_read(tensor, half + (half - size) / (SAMPLE_COUNT - 1) * i, size, sample, error)) {
            return false;
        }
        if (size == 0 || memcmp(sample, zeros, size) != 0) {
            return true;
        }
    }
    return qn_fail(error, QUERN_ERROR_FORMAT, "%s: tensor %s has zeros in place of its weights.\n%s",
                   qn_file_path(tensor->file), tensor->name, QN_INCOMPLETE_ADVICE);
}

bool qn_model_file_check_written(const qn_model_file *file, quern_error *error) {
    const qn_tensor *tensors = NULL;
    size_t count = 0;
    bool ok = qn_model_file_tensors(file, &tensors, &count, error);
    for (size_t i = 0; ok && i < count; i++) {
        ok = !is_never_zero(tensors[i].name) || check_second_half(&tensors[i], error);
    }
    return ok;
}
