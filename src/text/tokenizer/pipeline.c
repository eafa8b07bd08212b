// The stages of normalizers and pre-tokenizers. Each piece goes through all later stages before the next is made, so
// one buffer a stage is enough.
#include "text/tokenizer/pipeline.h"

#include "base/checked.h"
#include "base/utf8.h"
#include "text/tokenizer/byte_alphabet.h"
#include "text/tokenizer/excerpt.h"

// NFKC can make a text 11 times as long, and the byte alphabet twice. Only a faulty chain of replacements does more.
enum {
    MAX_GROWTH = 64,
    MAX_PIECE_SIZE = 1 << 30,
};

typedef struct pipeline_run {
    const qn_pipeline *pipeline;
    qn_pipeline_workspace *workspace;
    size_t size_limit;
    qn_piece_sink sink;
    void *context;
    quern_error *error;
} pipeline_run;

// A split under way. The text is a row of segments, which are matches and the gaps between them.
typedef struct splitter {
    const pipeline_run *run;
    size_t stage;
    qn_piece piece;
    size_t start; // of the segments that are joined so far, and not yet passed on
    size_t end;
    bool last_is_match;
} splitter;

static bool run_from(const pipeline_run *run, size_t stage, qn_piece piece);

void qn_pipeline_release(qn_pipeline *pipeline) {
    while (pipeline->count > 0) {
        qn_pattern_destroy(pipeline->stages[--pipeline->count].pattern);
    }
}

void qn_pipeline_workspace_release(qn_pipeline_workspace *workspace) {
    for (size_t i = 0; i < QN_MAX_STAGES; i++) {
        qn_marked_buffer_release(&workspace->buffers[i]);
    }
    qn_pattern_matcher_destroy(workspace->matcher);
    workspace->matcher = NULL;
}

static bool keep_text(char kept[QN_MAX_STAGE_TEXT + 1], const char *text, quern_error *error) {
    size_t size = strlen(text);
    if (size > QN_MAX_STAGE_TEXT) {
        return qn_fail(error, QUERN_ERROR_LIMIT, "\"%s\" has more than %d bytes", qn_excerpt_of(text, size).text,
                       QN_MAX_STAGE_TEXT);
    }
    if (qn_utf8_valid_length(text, size) != size) {
        return qn_fail(error, QUERN_ERROR_FORMAT, "\"%s\" is not UTF-8", qn_excerpt_of(text, size).text);
    }
    memcpy(kept, text, size + 1);
    return true;
}

bool qn_pipeline_add(qn_pipeline *pipeline, qn_stage_settings settings, quern_error *error) {
    if (pipeline->count == QN_MAX_STAGES) {
        return qn_fail(error, QUERN_ERROR_LIMIT, "there are more than %d stages", QN_MAX_STAGES);
    }
    if (settings.pattern && settings.pattern[0] == '\0') {
        return qn_fail(error, QUERN_ERROR_FORMAT, "a pattern is empty");
    }

    qn_stage stage = {.settings = settings};
    stage.settings.pattern = NULL;
    stage.settings.content = NULL;
    if (settings.content && !keep_text(stage.content, settings.content, error)) {
        return false;
    }
    bool has_target = settings.pattern && (settings.kind == QN_STAGE_REPLACE ||
                                           (settings.literal && strlen(settings.pattern) <= QN_MAX_STAGE_TEXT));
    if (has_target && !keep_text(stage.target, settings.pattern, error)) {
        return false;
    }
    if (settings.pattern && settings.kind == QN_STAGE_SPLIT) {
        stage.pattern = qn_pattern_create(settings.pattern, settings.literal, error);
        if (!stage.pattern) {
            return false;
        }
    }

    pipeline->stages[pipeline->count++] = stage;
    return true;
}

static bool check_size(const pipeline_run *run, size_t size) {
    if (size > run->size_limit) {
        return qn_fail(run->error, QUERN_ERROR_LIMIT, "the tokenizer's replacements make the text longer than %s",
                       qn_byte_size(run->size_limit).text);
    }
    return true;
}

static bool has_at(qn_marked_text text, size_t at, const char *wanted, size_t size) {
    return text.size - at >= size && text.text[at] == wanted[0] && memcmp(text.text + at, wanted, size) == 0;
}

static bool replace_all(const pipeline_run *run, const qn_stage *stage, qn_marked_text text, qn_marked_buffer *output) {
    size_t target_size = strlen(stage->target);
    size_t content_size = strlen(stage->content);
    size_t copied = 0;
    for (size_t at = 0; at < text.size;) {
        if (!has_at(text, at, stage->target, target_size)) {
            at++;
            continue;
        }

        qn_origin origin = qn_marked_origin(qn_marked_slice(text, at, at + target_size));
        if (!qn_marked_buffer_copy(output, qn_marked_slice(text, copied, at), run->error) ||
            !qn_marked_buffer_add(output, stage->content, content_size, origin, run->error) ||
            !check_size(run, output->text.size)) {
            return false;
        }
        at += target_size;
        copied = at;
    }
    return qn_marked_buffer_copy(output, qn_marked_slice(text, copied, text.size), run->error);
}

static bool prepend(const qn_stage *stage, qn_piece piece, qn_marked_buffer *output, quern_error *error) {
    qn_prepend_rule rule = stage->settings.prepend_rule;
    size_t size = strlen(stage->content);
    bool wanted = rule == QN_PREPEND_ALWAYS ||
                  (!has_at(piece.text, 0, stage->content, size) && (rule == QN_PREPEND_IF_ABSENT || piece.at_start));

    return (!wanted || qn_marked_buffer_add(output, stage->content, size, QN_ORIGIN_TEMPLATE, error)) &&
           qn_marked_buffer_copy(output, piece.text, error);
}

// Drops the origins: once bytes are respelled, nothing looks for control tokens.
static bool spell_bytes(qn_marked_text text, qn_marked_buffer *output, quern_error *error) {
    output->has_origins = false;
    if (!qn_bytes_reserve(&output->text, 2 * text.size + 2, error)) {
        return false;
    }

    char *spelled = output->text.data;
    for (size_t i = 0; i < text.size; i++) {
        uint32_t character = qn_alphabet_character((uint8_t)text.text[i]);
        if (character < 0x80) {
            *spelled++ = (char)character;
        } else {
            spelled += qn_utf8_encode(character, spelled);
        }
    }
    output->text.size = (size_t)(spelled - output->text.data);
    return true;
}

static bool rewrite(const pipeline_run *run, const qn_stage *stage, qn_piece piece, qn_marked_buffer *output) {
    qn_marked_buffer_reset(output, piece.text);
    switch (stage->settings.kind) {
    case QN_STAGE_NORMALIZE:
        return qn_unicode_normalize(piece.text, stage->settings.form, output, run->error);
    case QN_STAGE_REPLACE:
        return replace_all(run, stage, piece.text, output);
    case QN_STAGE_PREPEND:
        return prepend(stage, piece, output, run->error);
    default:
        return spell_bytes(piece.text, output, run->error);
    }
}

static bool joins_last_segment(qn_split_behavior behavior, bool last_is_match, bool is_match) {
    switch (behavior) {
    case QN_SPLIT_MERGED_WITH_PREVIOUS:
        return is_match && !last_is_match;
    case QN_SPLIT_MERGED_WITH_NEXT:
        return last_is_match && !is_match;
    case QN_SPLIT_CONTIGUOUS:
        return last_is_match == is_match;
    default:
        return false;
    }
}

static bool pass_on(splitter *split) {
    qn_piece joined = qn_piece_slice(split->piece, split->start, split->end);
    split->start = split->end;
    return run_from(split->run, split->stage + 1, joined);
}

// Takes the next segment, which runs up to `end`.
static bool add_segment(splitter *split, size_t end, bool matched) {
    const qn_stage_settings *settings = &split->run->pipeline->stages[split->stage].settings;
    bool is_match = matched != settings->invert;
    if (!joins_last_segment(settings->behavior, split->last_is_match, is_match) && !pass_on(split)) {
        return false;
    }

    split->end = end;
    split->last_is_match = is_match;
    if (is_match && settings->behavior == QN_SPLIT_REMOVED) {
        split->start = end;
    }
    return true;
}

static bool split_piece(const pipeline_run *run, size_t stage, qn_piece piece) {
    qn_pipeline_workspace *workspace = run->workspace;
    if (!workspace->matcher) {
        workspace->matcher = qn_pattern_matcher_create(run->error);
        if (!workspace->matcher) {
            return false;
        }
    }

    const qn_pattern *pattern = run->pipeline->stages[stage].pattern;
    qn_marked_text text = piece.text;
    splitter split = {.run = run, .stage = stage, .piece = piece};
    for (size_t from = 0; from < text.size;) {
        qn_match match;
        if (!qn_pattern_find(pattern, workspace->matcher, text.text, text.size, from, &match, run->error) ||
            (match.start > split.end && !add_segment(&split, match.start, false)) ||
            (match.found && !add_segment(&split, match.end, true))) {
            return false;
        }

        from = match.end;
        if (match.start == match.end) {
            uint32_t skipped = 0;
            from += from < text.size ? qn_utf8_decode(text.text + from, text.size - from, &skipped) : 0;
        }
    }
    return (split.end == text.size || add_segment(&split, text.size, false)) && pass_on(&split);
}

static bool run_from(const pipeline_run *run, size_t stage, qn_piece piece) {
    for (; piece.text.size > 0 && stage < run->pipeline->count; stage++) {
        if (run->pipeline->stages[stage].settings.kind == QN_STAGE_SPLIT) {
            return split_piece(run, stage, piece);
        }

        qn_marked_buffer *output = &run->workspace->buffers[stage];
        if (!rewrite(run, &run->pipeline->stages[stage], piece, output) || !check_size(run, output->text.size)) {
            return false;
        }
        piece.text = qn_marked_buffer_view(output);
    }
    return piece.text.size == 0 || run->sink(run->context, piece, run->error);
}

bool qn_pipeline_run(const qn_pipeline *pipeline, qn_pipeline_workspace *workspace, qn_piece piece, qn_piece_sink sink,
                     void *context, quern_error *error) {
    size_t size_limit = qn_min(((uint64_t)piece.text.size + QN_MAX_STAGE_TEXT) * MAX_GROWTH, MAX_PIECE_SIZE);
    pipeline_run run = {pipeline, workspace, size_limit, sink, context, error};
    return run_from(&run, 0, piece);
}
