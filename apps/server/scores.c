// Log-probabilities from logits. A row of logits comes before its token is chosen, so a reply's rows are copied, and
// kept until the step has ended. There are several only where the step checked a draft.
#include "server/scores.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

// Further below the largest logit, a million tokens together change no float's sum.
static const float negligible = -31;

struct server_scores {
    const int32_t *prompt;
    size_t prompt_count;
    size_t most_tokens;
    uint32_t top_count;
    server_score *entries; // [most_tokens, 1 + top_count]
    atomic_bool has_failed;

    // The stepping thread's own.
    size_t count;
    float *rows; // [row_capacity, vocabulary]
    size_t row_count;
    size_t row_capacity;
    uint32_t vocabulary;
};

server_scores *server_scores_create(const int32_t *prompt, size_t prompt_count, size_t most_tokens,
                                    uint32_t top_count) {
    server_scores *scores = calloc(1, sizeof *scores);
    server_score *entries = scores ? calloc(most_tokens + 1, (1 + top_count) * sizeof *entries) : NULL;
    if (!entries) {
        free(scores);
        return NULL;
    }
    scores->prompt = prompt;
    scores->prompt_count = prompt_count;
    scores->most_tokens = most_tokens;
    scores->top_count = top_count;
    scores->entries = entries;
    return scores;
}

void server_scores_destroy(server_scores *scores) {
    if (scores) {
        free(scores->rows);
        free(scores->entries);
        free(scores);
    }
}

// Fills `top` with logits, largest first, and returns the largest of all. `count` is at most the vocabulary.
static float find_top(const float *logits, uint32_t vocabulary, server_score *top, uint32_t count) {
    float largest = -INFINITY;
    uint32_t filled = 0;
    for (uint32_t token = 0; token < vocabulary; token++) {
        float logit = logits[token];
        largest = logit > largest ? logit : largest;
        if (count == 0 || (filled == count && logit <= top[count - 1].log_probability)) {
            continue;
        }

        filled += filled < count;
        uint32_t place = filled - 1;
        for (; place > 0 && logit > top[place - 1].log_probability; place--) {
            top[place] = top[place - 1];
        }
        top[place] = (server_score){(int32_t)token, logit};
    }
    return largest;
}

static void add_entry(server_scores *scores, const float *logits, int32_t token) {
    if (scores->count == scores->most_tokens) {
        return;
    }
    server_score *entry = scores->entries + scores->count++ * (1 + scores->top_count);
    entry[0] = (server_score){token, logits[token]};
    float largest = find_top(logits, scores->vocabulary, entry + 1, scores->top_count);

    double sum = 0;
    for (uint32_t other = 0; other < scores->vocabulary; other++) {
        float distance = logits[other] - largest;
        sum += distance > negligible ? expf(distance) : 0;
    }
    for (uint32_t i = 0; i <= scores->top_count; i++) {
        entry[i].log_probability = (float)((double)entry[i].log_probability - largest - log(sum));
    }
}

static void keep_row(server_scores *scores, const float *logits) {
    size_t row_size = scores->vocabulary * sizeof *logits;
    if (scores->row_count == scores->row_capacity) {
        float *rows = realloc(scores->rows, (scores->row_capacity + 1) * row_size);
        if (!rows) {
            scores->has_failed = true;
            return;
        }
        scores->rows = rows;
        scores->row_capacity++;
    }
    memcpy(scores->rows + scores->row_count++ * scores->vocabulary, logits, row_size);
}

static void take_logits(void *user_data, uint32_t position, const float *logits, uint32_t count) {
    server_scores *scores = user_data;
    scores->vocabulary = count;
    if ((size_t)position + 1 < scores->prompt_count) {
        add_entry(scores, logits, scores->prompt[position + 1]);
    } else {
        keep_row(scores, logits);
    }
}

void server_scores_attach(server_scores *scores, quern_request_options *options) {
    options->on_logits = take_logits;
    options->user_data = scores;
    options->prompt_logits = scores->prompt_count > 0 ? UINT32_MAX : 1;
}

void server_scores_settle(server_scores *scores, quern_request *request, bool has_finished) {
    quern_piece piece;
    quern_request_poll(request, &piece, sizeof piece);
    for (size_t i = 0; i < piece.token_count && i < scores->row_count; i++) {
        add_entry(scores, scores->rows + i * scores->vocabulary, piece.tokens[i]);
    }

    scores->row_count = 0;
    if (has_finished) {
        free(scores->rows);
        scores->rows = NULL;
        scores->row_capacity = 0;
    }
}

bool server_scores_have_failed(const server_scores *scores) {
    return scores->has_failed;
}

const server_score *server_scores_at(const server_scores *scores, size_t index) {
    return scores->entries + index * (1 + scores->top_count);
}
