// Markers that end generation in every model that has them. Many files name only one of their end tokens, and a model
// would then write on past the end of its turn.
#include "base/checked.h"
#include "text/tokenizer/parts.h"

typedef struct end_marker {
    const char *spelling;
    const char *unless; // in a vocabulary that also has this marker, it means something else
} end_marker;

static const end_marker end_markers[] = {
    // The end of a text. Gemma has </s> as a tag of HTML.
    {"</s>", "<eos>"},
    {"<eos>", NULL},
    {"[EOS]", NULL},
    {"<|endoftext|>", NULL},
    {"<|end_of_text|>", NULL},
    {"<｜end▁of▁sentence｜>", NULL},

    // The end of a turn. Where replies come in channels, <|end|> only closes one channel.
    {"<|im_end|>", NULL},
    {"<|eot_id|>", NULL},
    {"<|end|>", "<|channel|>"},
    {"<|return|>", NULL},
    {"<end_of_turn>", NULL},
    {"<turn|>", NULL},
    {"<end_of_utterance>", NULL},
    {"<EOT>", NULL},
    {"[EOT]", NULL},
    {"[e~[", NULL},

    // The model waits for a tool.
    {"<|eom_id|>", NULL},
    {"<|call|>", NULL},
    {"<|tool_response>", NULL},

    // A code model moves on to another file.
    {"<|fim_pad|>", NULL},
    {"<fim_pad>", NULL},
    {"<fim-pad>", NULL},
    {"<|file_sep|>", NULL},
    {"<|repo_name|>", NULL},
    {"<reponame>", NULL},
};

static bool has_added_token(const qn_vocabulary *vocabulary, const char *spelling) {
    for (int32_t id = 0; id < (int32_t)vocabulary->count; id++) {
        if (qn_token_is_added(&vocabulary->entries[id]) && qn_vocabulary_is_spelled(vocabulary, id, spelling)) {
            return true;
        }
    }
    return false;
}

static const end_marker *find_marker(const qn_vocabulary *vocabulary, int32_t token) {
    for (size_t i = 0; i < QN_COUNT(end_markers); i++) {
        if (qn_vocabulary_is_spelled(vocabulary, token, end_markers[i].spelling)) {
            return &end_markers[i];
        }
    }
    return NULL;
}

// Qwen's vocabulary has </s> as an ordinary piece of HTML, so a normal token does not count. One that begins with <|
// does: older GGUF files give some markers the wrong type.
static bool may_be_marker(const qn_vocabulary *vocabulary, int32_t token) {
    qn_span spelling = qn_vocabulary_spelling(vocabulary, token);
    return qn_token_is_added(&vocabulary->entries[token]) ||
           (spelling.size > strlen("<||>") && memcmp(spelling.bytes, "<|", 2) == 0);
}

void qn_flag_end_markers(qn_vocabulary *vocabulary, int32_t eos) {
    bool applies[QN_COUNT(end_markers)];
    for (size_t i = 0; i < QN_COUNT(end_markers); i++) {
        applies[i] = !end_markers[i].unless || !has_added_token(vocabulary, end_markers[i].unless);
    }

    for (int32_t id = 0; id < (int32_t)vocabulary->count; id++) {
        qn_token_entry *entry = &vocabulary->entries[id];
        if (!may_be_marker(vocabulary, id)) {
            continue;
        }

        const end_marker *marker = find_marker(vocabulary, id);
        if (marker && applies[marker - end_markers]) {
            entry->flags |= QN_FLAG_END;
        } else if (marker && id != eos) {
            entry->flags &= (uint8_t)~QN_FLAG_END;
        }
        // Some files leave an end token as plain added text, with which a user's message could end its own turn.
        if (entry->flags & QN_FLAG_END) {
            entry->kind = QN_KIND_CONTROL;
        }
    }
}
