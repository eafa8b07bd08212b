// The log-probabilities of a request's tokens, as the model gives them: before any bias, penalty or temperature.
#ifndef SERVER_SCORES_H
#define SERVER_SCORES_H

#include "quern.h"

enum {
    SERVER_MOST_TOP_SCORES = 100
};

typedef struct server_score {
    int32_t token;
    float log_probability;
} server_score;

typedef struct server_scores server_scores;

// For up to `most_tokens`: those of `prompt` after its first, which may be none, then those of the reply. `prompt` must
// outlive it. Returns NULL if memory ran out.
server_scores *server_scores_create(const int32_t *prompt, size_t prompt_count, size_t most_tokens, uint32_t top_count);

// After its request is released.
void server_scores_destroy(server_scores *scores);

// Asks for the logits that it needs.
void server_scores_attach(server_scores *scores, quern_request_options *options);

// On the stepping thread, between steps. It polls the request for the tokens that were chosen.
void server_scores_settle(server_scores *scores, quern_request *request, bool has_finished);

// Whether memory ran out, so that scores are missing.
bool server_scores_have_failed(const server_scores *scores);

// [1 + top_count]: a settled token, then the likeliest at its place.
const server_score *server_scores_at(const server_scores *scores, size_t index);

#endif
