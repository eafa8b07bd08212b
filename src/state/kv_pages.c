// The books of the KV pages. A page is fresh (never used), free, held by sequences, or idle: cached, and held by none.
//
// Only full pages are shared; a sequence's partial last page is its own to write. A sequence holds every page before
// its last and lets go of them last to first, so the page that has been idle longest never has children.
#include "state/kv_pages.h"

#include <assert.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "state/kind.h"
#include "state/prefix_index.h"

typedef struct page_record {
    uint32_t holders;
    uint32_t older; // in the idle list or the free stack
    uint32_t newer; // in the idle list
} page_record;

typedef struct page_table {
    uint32_t *pages;
    uint32_t page_count;
    uint32_t length; // of the committed tokens
    bool cached;
} page_table;

typedef struct kv_pages {
    qn_state_kind kind;
    qn_kv_pages_options options;
    qn_prefix_index index;
    page_record *records;
    page_table *tables;      // [sequences]
    uint32_t *table_storage; // [sequences, pages of the longest sequence]

    uint32_t first_fresh;
    uint32_t newest_free;
    uint32_t oldest_idle;
    uint32_t newest_idle;
    uint32_t idle_count;
    uint32_t held_count;
    uint32_t most_held;
} kv_pages;

static void join_idle(kv_pages *kv, uint32_t page) {
    kv->records[page].older = kv->newest_idle;
    kv->records[page].newer = QN_NO_PAGE;
    *(kv->newest_idle == QN_NO_PAGE ? &kv->oldest_idle : &kv->records[kv->newest_idle].newer) = page;
    kv->newest_idle = page;
    kv->idle_count++;
}

static void leave_idle(kv_pages *kv, uint32_t page) {
    const page_record *record = &kv->records[page];
    *(record->older == QN_NO_PAGE ? &kv->oldest_idle : &kv->records[record->older].newer) = record->newer;
    *(record->newer == QN_NO_PAGE ? &kv->newest_idle : &kv->records[record->newer].older) = record->older;
    kv->idle_count--;
}

static uint32_t hold(kv_pages *kv, uint32_t page) {
    if (kv->records[page].holders++ > 0) {
        return page;
    }

    if (kv->index.nodes[page].length > 0) {
        leave_idle(kv, page);
    }
    kv->held_count++;
    kv->most_held = (uint32_t)qn_max(kv->most_held, kv->held_count);
    return page;
}

static void let_go(kv_pages *kv, uint32_t page, bool keep) {
    if (--kv->records[page].holders > 0) {
        return;
    }
    kv->held_count--;

    const qn_prefix_node *node = &kv->index.nodes[page];
    if (node->length > 0 && (keep || node->first_child != QN_NO_PAGE)) {
        join_idle(kv, page);
        return;
    }
    qn_prefix_index_remove(&kv->index, page);
    kv->records[page].older = kv->newest_free;
    kv->newest_free = page;
}

// Holds an empty page: the one freed last, since its memory is in use and perhaps in a cache.
static uint32_t take_page(kv_pages *kv) {
    assert(kv->held_count < kv->options.page_count);
    uint64_t growth_limit = qn_min(kv->options.page_count, 2 * (uint64_t)kv->most_held + kv->options.spare_pages);

    uint32_t page = kv->newest_free;
    if (page != QN_NO_PAGE) {
        kv->newest_free = kv->records[page].older;
    } else if (kv->first_fresh < growth_limit || kv->idle_count == 0) {
        page = kv->first_fresh++;
    } else {
        page = kv->oldest_idle;
        leave_idle(kv, page);
        qn_prefix_index_remove(&kv->index, page);
    }
    return hold(kv, page);
}

static uint32_t page_before(const page_table *table, uint32_t number) {
    return number == 0 ? QN_NO_PAGE : table->pages[number - 1];
}

// Another page that holds all that `page` does, or QN_NO_PAGE.
static uint32_t find_twin(const kv_pages *kv, uint32_t page) {
    const qn_prefix_node *node = &kv->index.nodes[page];
    if (node->length == 0) {
        return QN_NO_PAGE;
    }
    qn_prefix_match match = qn_prefix_index_find(&kv->index, node->parent, node->tokens, node->length, page);
    return match.length == node->length ? match.page : QN_NO_PAGE;
}

// Ends a table with a page of its own that starts as `source` does.
static bool append_copy(kv_pages *kv, page_table *table, uint32_t source, quern_error *error) {
    if (kv->records[source].holders == 0) {
        leave_idle(kv, source);
        join_idle(kv, source);
    }

    // With nothing else to evict, this is the source itself, whose contents are still there.
    uint32_t page = take_page(kv);
    table->pages[table->page_count++] = page;
    return page == source || kv->options.copy(kv->options.context, QN_STORE_PAGES, source, page, error);
}

static uint32_t kv_reusable(const qn_state_kind *kind, const int32_t *tokens, uint32_t limit) {
    const kv_pages *kv = (const kv_pages *)kind;
    qn_prefix_match match = {QN_NO_PAGE, 0};
    uint32_t length = 0;
    do {
        match = qn_prefix_index_find(&kv->index, match.page, tokens + length, limit - length, QN_NO_PAGE);
        length += match.length;
    } while (match.length == QN_PAGE_POSITIONS);
    return length;
}

static bool kv_has_room(const qn_state_kind *kind, uint32_t sequence, uint32_t length) {
    const kv_pages *kv = (const kv_pages *)kind;
    uint64_t available = kv->options.page_count - kv->held_count;
    return length <= kv->options.positions && qn_pages_of(length) <= kv->tables[sequence].page_count + available;
}

static bool kv_has_room_to_open(const qn_state_kind *kind, const int32_t *tokens, uint32_t reused, uint32_t length) {
    const kv_pages *kv = (const kv_pages *)kind;
    uint64_t available = kv->options.page_count - kv->held_count;

    uint32_t page = QN_NO_PAGE;
    for (uint32_t start = 0; start + QN_PAGE_POSITIONS <= reused; start += QN_PAGE_POSITIONS) {
        page = qn_prefix_index_find(&kv->index, page, tokens + start, QN_PAGE_POSITIONS, QN_NO_PAGE).page;
        available += kv->records[page].holders > 0;
    }
    return length <= kv->options.positions && qn_pages_of(length) <= available;
}

static bool kv_open(qn_state_kind *kind, uint32_t sequence, const int32_t *tokens, uint32_t length,
                    const qn_marks *marks, quern_error *error) {
    kv_pages *kv = (kv_pages *)kind;
    page_table *table = &kv->tables[sequence];
    assert(table->page_count == 0);
    table->cached = marks != NULL;

    while (table->length < length) {
        uint32_t parent = page_before(table, table->page_count);
        qn_prefix_match match =
            qn_prefix_index_find(&kv->index, parent, tokens + table->length, length - table->length, QN_NO_PAGE);
        assert(match.length > 0);
        table->length += match.length;

        // An idle page that the tokens only continue, as in a chat's next turn, is written on where it is.
        bool continues = kv->records[match.page].holders == 0 && kv->index.nodes[match.page].length == match.length;
        if (match.length < QN_PAGE_POSITIONS && !continues) {
            return append_copy(kv, table, match.page, error);
        }
        table->pages[table->page_count++] = hold(kv, match.page);
    }
    return true;
}

static bool kv_fork(qn_state_kind *kind, uint32_t sequence, uint32_t source, uint32_t length, quern_error *error) {
    kv_pages *kv = (kv_pages *)kind;
    page_table *table = &kv->tables[sequence];
    const page_table *original = &kv->tables[source];
    assert(table->page_count == 0 && length <= original->length);
    table->cached = original->cached;
    table->length = length;

    for (; table->page_count < length / QN_PAGE_POSITIONS; table->page_count++) {
        table->pages[table->page_count] = hold(kv, original->pages[table->page_count]);
    }
    return length % QN_PAGE_POSITIONS == 0 || append_copy(kv, table, original->pages[table->page_count], error);
}

static void kv_reserve(qn_state_kind *kind, uint32_t sequence, uint32_t length) {
    kv_pages *kv = (kv_pages *)kind;
    page_table *table = &kv->tables[sequence];
    while (table->page_count < qn_pages_of(length)) {
        table->pages[table->page_count++] = take_page(kv);
    }
}

static void kv_prepare(qn_state_kind *kind, uint32_t sequence, qn_state_rows rows, qn_state_place *place) {
    const kv_pages *kv = (const kv_pages *)kind;
    (void)rows;
    place->start.pages[QN_STORE_PAGES] = kv->options.page_bytes > 0 ? kv->tables[sequence].pages : NULL;
}

static void kv_commit(qn_state_kind *kind, uint32_t sequence, const int32_t *tokens, uint32_t length) {
    kv_pages *kv = (kv_pages *)kind;
    page_table *table = &kv->tables[sequence];
    assert(length >= table->length && qn_pages_of(length) <= table->page_count);

    uint32_t first = table->length / QN_PAGE_POSITIONS;
    table->length = length;
    for (uint32_t number = first; table->cached && number < qn_pages_of(length); number++) {
        uint32_t page = table->pages[number];
        uint32_t start = number * QN_PAGE_POSITIONS;
        uint32_t count = (uint32_t)qn_min(length - start, QN_PAGE_POSITIONS);
        qn_prefix_index_put(&kv->index, page, page_before(table, number), tokens + start, count);

        // Two equal full pages would split one branch of the index, and a search follows only one of them.
        uint32_t twin = count == QN_PAGE_POSITIONS ? find_twin(kv, page) : QN_NO_PAGE;
        if (twin != QN_NO_PAGE) {
            let_go(kv, page, false);
            table->pages[number] = hold(kv, twin);
        }
    }
}

static void kv_release(qn_state_kind *kind, uint32_t sequence, bool keep) {
    kv_pages *kv = (kv_pages *)kind;
    page_table *table = &kv->tables[sequence];
    while (table->page_count > 0) {
        uint32_t page = table->pages[--table->page_count];
        bool is_full = kv->index.nodes[page].length == QN_PAGE_POSITIONS;
        let_go(kv, page, keep && (is_full || find_twin(kv, page) == QN_NO_PAGE));
    }
    table->length = 0;
}

static uint64_t kv_bytes_used(const qn_state_kind *kind) {
    const kv_pages *kv = (const kv_pages *)kind;
    return (kv->held_count + kv->idle_count) * kv->options.page_bytes;
}

static void kv_destroy(qn_state_kind *kind) {
    kv_pages *kv = (kv_pages *)kind;
    qn_prefix_index_release(&kv->index);
    qn_free(kv->records);
    qn_free(kv->tables);
    qn_free(kv->table_storage);
    qn_free(kv);
}

static const qn_state_operations kv_operations = {
    .reusable = kv_reusable,
    .has_room = kv_has_room,
    .has_room_to_open = kv_has_room_to_open,
    .open = kv_open,
    .fork = kv_fork,
    .reserve = kv_reserve,
    .prepare = kv_prepare,
    .commit = kv_commit,
    .release = kv_release,
    .bytes_used = kv_bytes_used,
    .destroy = kv_destroy,
};

qn_state_kind *qn_kv_pages_create(const qn_kv_pages_options *options, quern_error *error) {
    kv_pages *kv = qn_alloc(1, sizeof *kv, error);
    if (!kv) {
        return NULL;
    }
    kv->kind.operations = &kv_operations;
    kv->options = *options;
    kv->newest_free = QN_NO_PAGE;
    kv->oldest_idle = QN_NO_PAGE;
    kv->newest_idle = QN_NO_PAGE;

    size_t table_size = qn_pages_of(options->positions);
    kv->records = qn_alloc(options->page_count, sizeof *kv->records, error);
    kv->tables = qn_alloc(options->sequences, sizeof *kv->tables, error);
    kv->table_storage = qn_alloc(options->sequences, table_size * sizeof *kv->table_storage, error);
    if (!kv->records || !kv->tables || !kv->table_storage ||
        !qn_prefix_index_init(&kv->index, options->page_count, error)) {
        kv_destroy(&kv->kind);
        return NULL;
    }

    for (uint32_t sequence = 0; sequence < options->sequences; sequence++) {
        kv->tables[sequence].pages = kv->table_storage + sequence * table_size;
    }
    return &kv->kind;
}
