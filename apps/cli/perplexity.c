// `quern perplexity`, by llama-perplexity's method: the text is cut into chunks of one context, and the tokens of each
// chunk's second half are scored, so that every one has at least half a context before it.
#include <math.h>

#include "commands.h"
#include "input.h"
#include "output.h"
#include "reports.h"
#include "session.h"

enum {
    DEFAULT_CONTEXT = 512,
    SMALLEST_CONTEXT = 4,
};

typedef struct score {
    const int32_t *chunk;
    double sum; // of negative log likelihoods
    double sum_of_squares;
    size_t count;
} score;

static void score_next_token(void *user_data, uint32_t position, const float *logits, uint32_t count) {
    score *total = user_data;
    float maximum = logits[0];
    for (uint32_t i = 1; i < count; i++) {
        maximum = logits[i] > maximum ? logits[i] : maximum;
    }

    double sum = 0;
    for (uint32_t i = 0; i < count; i++) {
        sum += expf(logits[i] - maximum);
    }

    double loss = log(sum) - (logits[total->chunk[position + 1]] - maximum);
    total->sum += loss;
    total->sum_of_squares += loss * loss;
    total->count++;
}

// The chunk's last token is only predicted, never fed.
static bool score_chunk(const cli_session *session, int32_t *chunk, uint32_t context, score *total,
                        quern_error *error) {
    if (session->info.adds_bos) {
        chunk[0] = session->info.bos_token;
    }
    total->chunk = chunk;

    quern_request_options options;
    quern_request_options_init(&options, sizeof options);
    options.tokens = chunk;
    options.token_count = context - 1;
    options.max_tokens = 0;
    options.cache_prompt = false;
    options.prompt_logits = context - 1 - context / 2;
    options.on_logits = score_next_token;
    options.user_data = total;

    char *text = NULL;
    quern_status status = quern_generate(session->engine, &options, &text, error);
    quern_free(text);
    return status == QUERN_OK;
}

static bool report(const cli_settings *settings, const score *total, size_t chunks, uint32_t context,
                   quern_error *error) {
    double count = (double)total->count;
    double mean = total->sum / count;
    double perplexity = exp(mean);
    double uncertainty = perplexity * sqrt(fmax(total->sum_of_squares / count - mean * mean, 0) / fmax(count - 1, 1));
    if (!isfinite(uncertainty)) {
        return app_fail(error, QUERN_ERROR_DEVICE, "the perplexity is too large to state: its logarithm is %g", mean);
    }

    cli_status_clear();
    if (settings->json) {
        printf("{\"perplexity\": %.6f, \"standard_error\": %.6f, \"chunks\": %zu, \"context\": %u, \"tokens\": %zu}\n",
               perplexity, uncertainty, chunks, context, total->count);
    } else {
        printf("perplexity %.4f +/- %.4f, over %zu tokens in %zu chunks of %u\n", perplexity, uncertainty, total->count,
               chunks, context);
    }
    return cli_flush(error);
}

static bool score_text(cli_session *session, int32_t *tokens, size_t token_count, quern_error *error) {
    const cli_settings *settings = session->settings;
    uint32_t context = session->options.context;
    size_t chunks = token_count / context;
    if (chunks == 0) {
        return app_fail(error, QUERN_ERROR_CONTEXT,
                        "%s has %zu tokens, and one chunk needs %u.\nGive a longer text or a smaller -c.",
                        cli_input_name(settings->prompt_path), token_count, context);
    }
    if (settings->chunks > chunks) {
        cli_warn("the text has only %zu chunks of %u tokens", chunks, context);
    } else if (settings->chunks > 0) {
        chunks = settings->chunks;
    }

    score total = {0};
    bool ok = cli_session_load(session, error);
    for (size_t i = 0; ok && i < chunks; i++) {
        char detail[64] = "";
        if (i > 0) {
            snprintf(detail, sizeof detail, "%.4f so far", exp(total.sum / (double)total.count));
        }
        cli_status_bar("Scoring", i, chunks, detail);
        ok = score_chunk(session, tokens + i * context, context, &total, error);
    }
    return ok && report(settings, &total, chunks, context, error) && cli_write_reports(session, error);
}

bool cli_perplexity(const cli_settings *settings, quern_error *error) {
    uint32_t context = settings->engine.context > 0 ? settings->engine.context : DEFAULT_CONTEXT;
    if (!settings->prompt_path) {
        return cli_wrong_usage(error, "`perplexity` needs -f. For example:\n%s", settings->command->example);
    }
    if (context < SMALLEST_CONTEXT) {
        return cli_wrong_usage(error, "-c must be at least %d, or no token is scored", SMALLEST_CONTEXT);
    }

    cli_text text = {0};
    cli_session session = {0};
    int32_t *tokens = NULL;
    size_t token_count = 0;
    bool ok = cli_read_text(settings->prompt_path, &text, error) &&
              cli_session_open(&session, settings, settings->operands.items[0], CLI_NEEDS_WEIGHTS, error);
    if (ok) {
        session.options.context = context;
        size_t size = text.size - (text.size > 0 && text.data[text.size - 1] == '\n');
        ok = quern_tokenize(session.model, size > 0 ? text.data : "", size, QUERN_TOKENIZE_NO_PARSE_SPECIAL, &tokens,
                            &token_count, error) == QUERN_OK &&
             score_text(&session, tokens, token_count, error);
    }

    quern_free(tokens);
    cli_session_close(&session);
    cli_text_release(&text);
    return ok;
}
