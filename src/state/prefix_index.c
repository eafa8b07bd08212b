// The tree of cached pages. Siblings are a plain list: a hash would find whole pages, but not the longest part of one.
#include "state/prefix_index.h"

#include <assert.h>
#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"

bool qn_prefix_index_init(qn_prefix_index *index, uint32_t page_count, quern_error *error) {
    index->first_root = QN_NO_PAGE;
    index->nodes = qn_alloc(page_count, sizeof *index->nodes, error);
    return index->nodes != NULL;
}

void qn_prefix_index_release(qn_prefix_index *index) {
    qn_free(index->nodes);
    index->nodes = NULL;
}

qn_prefix_match qn_prefix_index_find(const qn_prefix_index *index, uint32_t parent, const int32_t *tokens,
                                     uint32_t count, uint32_t except) {
    qn_prefix_match best = {QN_NO_PAGE, 0};
    uint32_t first = parent == QN_NO_PAGE ? index->first_root : index->nodes[parent].first_child;

    for (uint32_t page = first; page != QN_NO_PAGE; page = index->nodes[page].next_sibling) {
        const qn_prefix_node *node = &index->nodes[page];
        uint32_t limit = (uint32_t)qn_min(count, node->length);
        uint32_t length = 0;
        while (length < limit && node->tokens[length] == tokens[length]) {
            length++;
        }
        if (length > best.length && page != except) {
            best = (qn_prefix_match){page, length};
        }
    }
    return best;
}

static uint32_t *children_of(qn_prefix_index *index, uint32_t parent) {
    return parent == QN_NO_PAGE ? &index->first_root : &index->nodes[parent].first_child;
}

void qn_prefix_index_put(qn_prefix_index *index, uint32_t page, uint32_t parent, const int32_t *tokens,
                         uint32_t count) {
    qn_prefix_node *node = &index->nodes[page];
    assert(count > 0 && count >= node->length && count <= QN_PAGE_POSITIONS);

    if (node->length == 0) {
        uint32_t *children = children_of(index, parent);
        node->parent = parent;
        node->first_child = QN_NO_PAGE;
        node->next_sibling = *children;
        *children = page;
    }
    memmove(node->tokens, tokens, count * sizeof *tokens);
    node->length = count;
}

void qn_prefix_index_remove(qn_prefix_index *index, uint32_t page) {
    qn_prefix_node *node = &index->nodes[page];
    if (node->length == 0) {
        return;
    }
    assert(node->first_child == QN_NO_PAGE);

    uint32_t *link = children_of(index, node->parent);
    while (*link != page) {
        link = &index->nodes[*link].next_sibling;
    }
    *link = node->next_sibling;
    node->length = 0;
}
