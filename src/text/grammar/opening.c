// Reasoning is free text that cannot end the reply, so a model that stops thinking has to answer.
#include "text/grammar/opening.h"

#include "base/strings.h"

static qn_rule marker_rule(qn_grammar *g, const qn_splitter *splitter, qn_marker marker) {
    return splitter->is_spelled ? qn_grammar_text(g, qn_splitter_spelling(splitter, marker))
                                : qn_grammar_token(g, splitter->markers[marker]);
}

static qn_opening between_markers(qn_grammar *g, const qn_splitter *splitter, qn_rule space) {
    qn_rule blank = QN_SEQUENCE(g, space, qn_grammar_repeat(g, qn_grammar_text(g, "\n"), 0, 2));
    const char *close = qn_splitter_spelling(splitter, QN_MARKER_CLOSE);
    qn_rule text = splitter->is_spelled ? qn_grammar_free_text(g, &close, 1, NULL, 0)
                                        : qn_grammar_free_text(g, NULL, 0, &splitter->markers[QN_MARKER_CLOSE], 1);
    qn_rule rest = QN_SEQUENCE(g, text, marker_rule(g, splitter, QN_MARKER_CLOSE), blank);
    if (splitter->part == QN_PART_REASONING) {
        return (qn_opening){rest, QN_RULE_EMPTY};
    }
    if (!splitter->may_reason) {
        return (qn_opening){blank, QN_RULE_EMPTY};
    }
    qn_rule whole = QN_SEQUENCE(g, marker_rule(g, splitter, QN_MARKER_OPEN), rest);
    return (qn_opening){QN_SEQUENCE(g, blank, qn_grammar_optional(g, whole)), QN_RULE_EMPTY};
}

static bool awaits_channel(const qn_splitter *splitter) {
    return splitter->is_in_header && splitter->channel_start == 0;
}

static bool is_thinking(const qn_splitter *splitter) {
    return splitter->is_in_header ? qn_starts_with(splitter->header + splitter->channel_start, "analysis")
                                  : splitter->part == QN_PART_REASONING;
}

static qn_opening in_messages(qn_grammar *g, const qn_tokenizer *tokenizer, const qn_splitter *splitter) {
    const int32_t *markers = splitter->markers;
    qn_rule channel = qn_grammar_token(g, markers[QN_MARKER_CHANNEL]);
    qn_rule body = qn_grammar_token(g, markers[QN_MARKER_BODY]);
    qn_rule rest = QN_SEQUENCE(g, qn_grammar_free_text(g, NULL, 0, markers, QN_MARKER_COUNT),
                               qn_grammar_token(g, markers[QN_MARKER_CLOSE]),
                               qn_grammar_token(g, markers[QN_MARKER_OPEN]), qn_grammar_text(g, "assistant"));
    qn_rule thoughts =
        qn_grammar_repeat(g, QN_SEQUENCE(g, channel, qn_grammar_text(g, "analysis"), body, rest), 0, QN_UNBOUNDED);

    qn_rule constrain = qn_grammar_token(g, qn_tokenizer_find_added(tokenizer, "<|constrain|>"));
    qn_rule type = QN_SEQUENCE(g, qn_grammar_text(g, " "), constrain, qn_grammar_text(g, "json"));
    qn_rule header = QN_SEQUENCE(g, channel, qn_grammar_text(g, "final"), qn_grammar_optional(g, type), body);
    if (awaits_channel(splitter)) {
        return (qn_opening){thoughts, header};
    }

    // The prompt has chosen the channel.
    qn_rule start = splitter->is_in_header ? body : QN_RULE_EMPTY;
    return is_thinking(splitter) ? (qn_opening){QN_SEQUENCE(g, start, rest, thoughts), header}
                                 : (qn_opening){QN_RULE_EMPTY, start};
}

qn_opening qn_grammar_opening(qn_grammar *grammar, const qn_tokenizer *tokenizer, const qn_splitter *splitter) {
    qn_rule space = qn_tokenizer_adds_leading_space(tokenizer)
                        ? qn_grammar_optional(grammar, qn_grammar_text(grammar, " "))
                        : QN_RULE_EMPTY;
    if (!splitter->format || splitter->has_text[QN_PART_ANSWER]) {
        return (qn_opening){space, QN_RULE_EMPTY};
    }
    return splitter->markers[QN_MARKER_BODY] != QN_NO_TOKEN ? in_messages(grammar, tokenizer, splitter)
                                                            : between_markers(grammar, splitter, space);
}

qn_opening_key qn_opening_key_of(const qn_splitter *splitter) {
    return (qn_opening_key){
        .has_answer = splitter->has_text[QN_PART_ANSWER],
        .may_reason = splitter->may_reason,
        .is_in_header = splitter->is_in_header,
        .awaits_channel = awaits_channel(splitter),
        .is_thinking = is_thinking(splitter),
    };
}
