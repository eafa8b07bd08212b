// Text to token ids and back: byte-level and SentencePiece-style BPE, from GGUF metadata or a tokenizer.json.
// A loaded tokenizer never changes, so any number of threads may use it at once.
#ifndef QN_TEXT_TOKENIZER_TOKENIZER_H
#define QN_TEXT_TOKENIZER_TOKENIZER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "base/span.h"
#include "text/marked.h"

struct qn_gguf_writer;
struct qn_model_file;

typedef struct qn_tokenizer qn_tokenizer;

enum {
    QN_NO_TOKEN = -1
};

// Keeps nothing of `file`, which may be closed afterwards.
qn_tokenizer *qn_tokenizer_load(const struct qn_model_file *file, quern_error *error);
void qn_tokenizer_destroy(qn_tokenizer *tokenizer);

// Writes a folder's tokenizer as GGUF keys, with `token_count` tokens: it pads them, or leaves out added tokens at the
// end. Fails, naming it, on what GGUF cannot hold, except that `*misplaced` counts the added tokens whose rules about
// the text around them are lost.
bool qn_tokenizer_write_gguf(const qn_tokenizer *tokenizer, const char *architecture, uint32_t token_count,
                             struct qn_gguf_writer *writer, uint32_t *misplaced, quern_error *error);

// One more than the highest id. A model may have more rows of embeddings than this.
uint32_t qn_tokenizer_size(const qn_tokenizer *tokenizer);

// The same, without the added tokens at its end. A model may lack rows for those, but needs one for all the rest.
uint32_t qn_tokenizer_base_size(const qn_tokenizer *tokenizer);

// A list of ids that grows. A zeroed one is empty and ready.
typedef struct qn_tokens {
    int32_t *ids;
    size_t count;
    size_t capacity;
} qn_tokens;

// Frees the ids and leaves `tokens` empty.
void qn_tokens_release(qn_tokens *tokens);

typedef struct qn_encode_options {
    // Begin with BOS if this model's tokenizer does so. Text that itself begins with BOS gets no second one.
    bool add_bos;
    // Recognize the text of control tokens, wherever all of its bytes are QN_ORIGIN_TEMPLATE. Added tokens that are not
    // control tokens, such as <think>, are recognized always and everywhere.
    bool parse_special;
} qn_encode_options;

// Appends the ids of `text` to `tokens`, whose count a failure leaves as it was. Text that is not UTF-8 is refused.
bool qn_tokenizer_encode(const qn_tokenizer *tokenizer, qn_marked_text text, qn_encode_options options,
                         qn_tokens *tokens, quern_error *error);

// What a token decodes to, which may be part of a character. A control token gives its marker, such as <|im_end|>. Any
// id outside the vocabulary, QN_NO_TOKEN too, gives no bytes. They last as long as the tokenizer; a NUL follows them,
// and may be among them. Allocates nothing.
qn_span qn_tokenizer_text(const qn_tokenizer *tokenizer, int32_t token);

// The size of the longest text that qn_tokenizer_text gives.
size_t qn_tokenizer_longest_text(const qn_tokenizer *tokenizer);

// Whether a token is a marker rather than text, and so is left out of a reply.
bool qn_tokenizer_is_control(const qn_tokenizer *tokenizer, int32_t token);

// The added or control token that is spelled so, or QN_NO_TOKEN.
int32_t qn_tokenizer_find_added(const qn_tokenizer *tokenizer, const char *spelling);

// Whether encoding puts a space before a text, as SentencePiece does. If so, drop one leading space when decoding a
// whole text or a chat reply, but not when decoding what continues a prompt.
bool qn_tokenizer_adds_leading_space(const qn_tokenizer *tokenizer);

typedef enum qn_token_role {
    QN_TOKEN_BOS,
    QN_TOKEN_EOS,
    QN_TOKEN_PAD,
    QN_TOKEN_UNKNOWN,
    QN_TOKEN_ROLE_COUNT,
} qn_token_role;

// The token that has a role, or QN_NO_TOKEN.
int32_t qn_tokenizer_special(const qn_tokenizer *tokenizer, qn_token_role role);

// What a chat template calls bos_token and so on. NULL if there is none, or if tokenizer_config.json sets it to null.
const char *qn_tokenizer_template_text(const qn_tokenizer *tokenizer, qn_token_role role);

// Whether qn_encode_options.add_bos has any effect.
bool qn_tokenizer_adds_bos(const qn_tokenizer *tokenizer);

// Whether a token ends generation: EOS, and the markers for the end of a turn or a message.
bool qn_tokenizer_is_end(const qn_tokenizer *tokenizer, int32_t token);

// All such tokens, in rising order, valid for as long as the tokenizer is.
const int32_t *qn_tokenizer_end_tokens(const qn_tokenizer *tokenizer, size_t *count);

#endif
