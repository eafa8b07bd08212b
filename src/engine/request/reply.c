// The text of a reply.
#include "engine/request/reply.h"

#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"

static bool reserve_for_calls(qn_reply *reply, quern_error *error) {
    uint64_t most_bytes = qn_divide_up(reply->capacity, QN_STREAM_GROWTH);
    reply->answer = qn_alloc_pages(reply->capacity, false, error);
    reply->scanner = reply->answer ? qn_call_scanner_create(&reply->rules, reply->answer, most_bytes, error) : NULL;
    if (!reply->scanner || !reply->reasoning || !reply->rules.format->opener) {
        return reply->scanner != NULL;
    }

    qn_call_rules rules = reply->rules;
    rules.most_calls = QN_MAX_TOOL_CALLS;
    rules.has_schema = false;
    reply->reasoning_scanner = qn_call_scanner_create(&rules, reply->reasoning, most_bytes, error);
    return reply->reasoning_scanner != NULL;
}

bool qn_reply_reserve(qn_reply *reply, uint32_t max_tokens, quern_error *error) {
    uint64_t longest = qn_saturating_multiply(qn_tokenizer_longest_text(reply->decoder.tokenizer), QN_STREAM_GROWTH);
    reply->stop_index = -1;
    reply->capacity = qn_saturating_add(qn_saturating_multiply(longest, max_tokens), QN_SPLITTER_SLACK + 1);
    reply->text = qn_alloc_pages(reply->capacity, false, error);
    if (reply->text && reply->splitter.format) {
        reply->reasoning = qn_alloc_pages(reply->capacity, false, error);
    }
    return reply->text && (reply->reasoning || !reply->splitter.format) &&
           (reply->rules.most_calls == 0 || reserve_for_calls(reply, error));
}

void qn_reply_release(qn_reply *reply) {
    qn_call_scanner_destroy(reply->scanner);
    qn_call_scanner_destroy(reply->reasoning_scanner);
    qn_free_pages(reply->text, reply->capacity);
    qn_free_pages(reply->reasoning, reply->capacity);
    qn_free_pages(reply->answer, reply->capacity);
    *reply = (qn_reply){0};
}

const quern_tool_call *qn_reply_calls(const qn_reply *reply, uint32_t *count) {
    *count = 0;
    return reply->scanner ? qn_call_scanner_calls(reply->scanner, count) : NULL;
}

// Takes in `size` bytes that have just been written after the text.
static void extend_text(qn_reply *reply, size_t size) {
    qn_stop_scan scan = qn_stops_scan(&reply->stops, reply->text + reply->size, size);
    reply->size += scan.read;
    reply->settled = reply->size - scan.held;
    reply->stop_index = scan.found;
}

static char *end_of_answer(qn_reply *reply) {
    return reply->scanner ? reply->answer + reply->answer_size : reply->text + reply->size;
}

// Likewise for the answer.
static void extend_answer(qn_reply *reply, size_t size, bool is_cut) {
    if (!reply->scanner) {
        extend_text(reply, size);
        return;
    }

    reply->answer_size += size;
    while (reply->stop_index < 0) {
        qn_span run = qn_call_scanner_next(reply->scanner, reply->answer_size, is_cut);
        if (run.size == 0) {
            break;
        }
        memcpy(reply->text + reply->size, run.bytes, run.size);
        extend_text(reply, run.size);
    }
}

// ---- Reasoning ------------------------------------------------------------------------------------------------------

static uint32_t count_calls_in_reasoning(const qn_reply *reply) {
    uint32_t count = 0;
    if (reply->reasoning_scanner) {
        qn_call_scanner_calls(reply->reasoning_scanner, &count);
    }
    return count;
}

static void scan_reasoning(qn_reply *reply, bool is_cut) {
    while (reply->reasoning_scanner) {
        qn_span run = qn_call_scanner_next(reply->reasoning_scanner, reply->reasoning_size, is_cut);
        if (run.size == 0) {
            break;
        }
        reply->reasoning_settled = (size_t)(run.bytes + run.size - reply->reasoning);
        reply->quoted_calls = count_calls_in_reasoning(reply);
    }
}

static void settle_reasoning(qn_reply *reply) {
    scan_reasoning(reply, true);
    reply->reasoning_settled = reply->reasoning_size;
    reply->quoted_calls = count_calls_in_reasoning(reply);
}

// The model has ended its reply, so calls at the end of its reasoning were meant.
static void take_calls_from_reasoning(qn_reply *reply) {
    scan_reasoning(reply, true);
    if (count_calls_in_reasoning(reply) > reply->quoted_calls) {
        size_t size = reply->reasoning_size - reply->reasoning_settled;
        memcpy(end_of_answer(reply), reply->reasoning + reply->reasoning_settled, size);
        reply->reasoning_size = reply->reasoning_settled;
        extend_answer(reply, size, true);
    }
}

// ---- Tokens ---------------------------------------------------------------------------------------------------------

// QN_NO_TOKEN is the end of the reply.
static void split(qn_reply *reply, int32_t token) {
    qn_splitter *splitter = &reply->splitter;
    bool was_reasoning = splitter->part == QN_PART_REASONING;
    qn_split parts = {
        .texts[QN_PART_ANSWER] = end_of_answer(reply),
        .texts[QN_PART_REASONING] = reply->reasoning + reply->reasoning_size,
    };
    if (token == QN_NO_TOKEN) {
        qn_splitter_finish(splitter, &parts);
    } else {
        qn_splitter_add(splitter, token, &parts);
        reply->reasoning_tokens += was_reasoning || splitter->part == QN_PART_REASONING;
    }

    reply->reasoning_size += parts.sizes[QN_PART_REASONING];
    if (reply->reasoning_scanner && splitter->part == QN_PART_REASONING) {
        scan_reasoning(reply, false);
    } else {
        settle_reasoning(reply);
    }

    // A call takes the place of the line that would name its recipient.
    qn_span recipient = {parts.recipient, parts.recipient_size};
    if (!reply->scanner || recipient.size == 0 || !qn_call_scanner_address(reply->scanner, recipient)) {
        extend_answer(reply, parts.sizes[QN_PART_ANSWER], token == QN_NO_TOKEN || splitter->is_in_header);
    }
}

quern_finish qn_reply_add(qn_reply *reply, int32_t token) {
    if (reply->reasoning) {
        split(reply, token);
    } else {
        extend_answer(reply, qn_decoder_write(&reply->decoder, token, end_of_answer(reply)), false);
    }

    if (reply->stop_index >= 0) {
        return QUERN_FINISH_STOP_STRING;
    }
    if (reply->scanner && qn_call_scanner_is_full(reply->scanner)) {
        return reply->rules.most_calls < QN_MAX_TOOL_CALLS ? QUERN_FINISH_END : QUERN_FINISH_LENGTH;
    }
    return QUERN_FINISH_NONE;
}

void qn_reply_finish(qn_reply *reply, quern_finish finish) {
    if (reply->stop_index < 0 && reply->reasoning) {
        split(reply, QN_NO_TOKEN);
    } else if (reply->stop_index < 0) {
        extend_answer(reply, qn_stream_finish(&reply->decoder.stream, end_of_answer(reply)), true);
    }
    if (finish == QUERN_FINISH_END) {
        take_calls_from_reasoning(reply);
    }

    if (reply->stop_index < 0) {
        reply->settled = reply->size;
    }
    reply->text[reply->settled] = '\0';
    if (reply->reasoning) {
        reply->reasoning_settled = reply->reasoning_size;
        reply->reasoning[reply->reasoning_size] = '\0';
    }
}
