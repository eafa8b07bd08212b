// Finds pages by the tokens that led to them. It is a tree: a page's parent holds the positions just before its own.
#ifndef QN_STATE_PREFIX_INDEX_H
#define QN_STATE_PREFIX_INDEX_H

#include "graph/step.h"

// As a parent, it means the start of a sequence.
#define QN_NO_PAGE UINT32_MAX

typedef struct qn_prefix_node {
    int32_t tokens[QN_PAGE_POSITIONS];
    uint32_t length; // 0 for a page that is not in the index. Only a full page has children
    uint32_t parent;
    uint32_t first_child;
    uint32_t next_sibling;
} qn_prefix_node;

typedef struct qn_prefix_index {
    qn_prefix_node *nodes; // one for each page
    uint32_t first_root;
} qn_prefix_index;

typedef struct qn_prefix_match {
    uint32_t page;
    uint32_t length; // of the tokens that agree; 0 if there is no page
} qn_prefix_match;

bool qn_prefix_index_init(qn_prefix_index *index, uint32_t page_count, quern_error *error);
void qn_prefix_index_release(qn_prefix_index *index);

// The child of `parent`, other than `except`, that agrees longest with at most a page of `tokens`.
qn_prefix_match qn_prefix_index_find(const qn_prefix_index *index, uint32_t parent, const int32_t *tokens,
                                     uint32_t count, uint32_t except);

// Adds a page under `parent`, or lengthens one that is there already.
void qn_prefix_index_put(qn_prefix_index *index, uint32_t page, uint32_t parent, const int32_t *tokens, uint32_t count);

// The page has no children. It need not be in the index.
void qn_prefix_index_remove(qn_prefix_index *index, uint32_t page);

#endif
