// The text of a reply.
#include "engine/reply.h"

#include "base/alloc.h"
#include "base/checked.h"

bool qn_reply_reserve(qn_reply *reply, uint32_t max_tokens, quern_error *error) {
    uint64_t longest = qn_saturating_multiply(qn_tokenizer_longest_text(reply->decoder.tokenizer), QN_STREAM_GROWTH);
    reply->stop_index = -1;
    reply->capacity = qn_saturating_add(qn_saturating_multiply(longest, max_tokens), QN_SPLITTER_SLACK + 1);
    reply->text = qn_alloc_pages(reply->capacity, false, error);
    if (!reply->text || !reply->splitter.format) {
        return reply->text != NULL;
    }
    reply->reasoning = qn_alloc_pages(reply->capacity, false, error);
    return reply->reasoning != NULL;
}

void qn_reply_release(qn_reply *reply) {
    qn_free_pages(reply->text, reply->capacity);
    qn_free_pages(reply->reasoning, reply->capacity);
    reply->text = NULL;
    reply->reasoning = NULL;
}

// Takes in `size` bytes that have just been written after the text.
static void extend(qn_reply *reply, size_t size) {
    qn_stop_scan scan = qn_stops_scan(&reply->stops, reply->text + reply->size, size);
    reply->size += scan.read;
    reply->settled = reply->size - scan.held;
    reply->stop_index = scan.found;
}

// QN_NO_TOKEN is the end of the reply.
static void split(qn_reply *reply, int32_t token) {
    qn_split parts = {
        .texts[QN_PART_ANSWER] = reply->text + reply->size,
        .texts[QN_PART_REASONING] = reply->reasoning + reply->reasoning_size,
    };
    if (token == QN_NO_TOKEN) {
        qn_splitter_finish(&reply->splitter, &parts);
    } else {
        qn_splitter_add(&reply->splitter, token, &parts);
    }
    reply->reasoning_size += parts.sizes[QN_PART_REASONING];
    extend(reply, parts.sizes[QN_PART_ANSWER]);
}

void qn_reply_add(qn_reply *reply, int32_t token) {
    if (reply->reasoning) {
        split(reply, token);
    } else {
        extend(reply, qn_decoder_write(&reply->decoder, token, reply->text + reply->size));
    }
}

void qn_reply_finish(qn_reply *reply) {
    if (reply->stop_index < 0 && reply->reasoning) {
        split(reply, QN_NO_TOKEN);
    } else if (reply->stop_index < 0) {
        extend(reply, qn_stream_finish(&reply->decoder.stream, reply->text + reply->size));
    }
    if (reply->stop_index < 0) {
        reply->settled = reply->size;
    }
    reply->text[reply->settled] = '\0';
    if (reply->reasoning) {
        reply->reasoning[reply->reasoning_size] = '\0';
    }
}
