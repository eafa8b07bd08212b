// What happens to text before BPE: a list of stages, each of which rewrites a piece of text or splits it into several.
// A normalizer is a pipeline that never splits, and a pre-tokenizer is one whose last pieces are words.
#ifndef QN_TEXT_TOKENIZER_PIPELINE_H
#define QN_TEXT_TOKENIZER_PIPELINE_H

#include "text/tokenizer/marked_buffer.h"
#include "text/tokenizer/pattern.h"
#include "text/tokenizer/unicode.h"

enum {
    QN_MAX_STAGES = 32,
    QN_MAX_STAGE_TEXT = 63, // bytes that a stage looks for or puts in
};

typedef enum qn_stage_kind {
    QN_STAGE_NONE,
    QN_STAGE_NORMALIZE,  // to `form`
    QN_STAGE_REPLACE,    // each `pattern`, a literal, by `content`
    QN_STAGE_PREPEND,    // `content`, by `prepend_rule`
    QN_STAGE_BYTE_LEVEL, // spells each byte in GPT-2's alphabet
    QN_STAGE_SPLIT,      // around each match of `pattern`, by `behavior`
} qn_stage_kind;

typedef enum qn_prepend_rule {
    QN_PREPEND_ALWAYS,
    QN_PREPEND_IF_ABSENT,
    QN_PREPEND_IF_ABSENT_AT_START, // of the whole text
} qn_prepend_rule;

// What becomes of a match.
typedef enum qn_split_behavior {
    QN_SPLIT_ISOLATED,
    QN_SPLIT_REMOVED,
    QN_SPLIT_MERGED_WITH_PREVIOUS,
    QN_SPLIT_MERGED_WITH_NEXT,
    QN_SPLIT_CONTIGUOUS, // isolated, together with the matches that touch it
} qn_split_behavior;

typedef struct qn_stage_settings {
    qn_stage_kind kind;
    const char *pattern;
    const char *content;
    qn_normal_form form;
    qn_prepend_rule prepend_rule;
    qn_split_behavior behavior;
    bool literal; // a split's pattern is plain text
    bool invert;  // what a split's pattern does not match counts as the match
} qn_stage_settings;

typedef struct qn_stage {
    qn_stage_settings settings; // without its strings, which the fields below replace
    qn_pattern *pattern;
    char target[QN_MAX_STAGE_TEXT + 1]; // what it replaces, or the plain text that it splits at if that fits
    char content[QN_MAX_STAGE_TEXT + 1];
} qn_stage;

// A zeroed one is empty and ready.
typedef struct qn_pipeline {
    qn_stage stages[QN_MAX_STAGES];
    size_t count;
} qn_pipeline;

void qn_pipeline_release(qn_pipeline *pipeline);

// Keeps nothing of `settings`.
bool qn_pipeline_add(qn_pipeline *pipeline, qn_stage_settings settings, quern_error *error);

// Memory that one thread reuses from run to run. A zeroed one is ready.
typedef struct qn_pipeline_workspace {
    qn_marked_buffer buffers[QN_MAX_STAGES];
    qn_pattern_matcher *matcher;
} qn_pipeline_workspace;

void qn_pipeline_workspace_release(qn_pipeline_workspace *workspace);

typedef struct qn_piece {
    qn_marked_text text; // valid UTF-8
    bool at_start;       // nothing of the whole text comes before it
} qn_piece;

static inline qn_piece qn_piece_slice(qn_piece piece, size_t start, size_t end) {
    return (qn_piece){qn_marked_slice(piece.text, start, end), piece.at_start && start == 0};
}

typedef bool (*qn_piece_sink)(void *context, qn_piece piece, quern_error *error);

// Hands each resulting piece to `sink`, in order. A piece is not empty, is at most 1 GiB, and lasts only for that call.
bool qn_pipeline_run(const qn_pipeline *pipeline, qn_pipeline_workspace *workspace, qn_piece piece, qn_piece_sink sink,
                     void *context, quern_error *error);

#endif
