// The books of each sequence's window pages and slot.
//
// A sequence goes on writing a page that a checkpoint shares, but only past the checkpoint's length. So one that starts
// in the middle of a page takes a copy. A slot is never copied: a step reads one and writes another.
#include "state/recent.h"

#include <assert.h>
#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "base/os.h"
#include "state/checkpoints.h"
#include "state/kind.h"

enum {
    SLOTS_PER_SEQUENCE = 2 // a source and a destination
};

typedef struct track {
    uint64_t serial;
    bool cached;
    qn_marks marks;

    // What is committed.
    uint32_t length;
    uint64_t hash;
    uint32_t slot;

    // A whole page table, of which it holds these numbers.
    uint32_t *pages;
    uint32_t first_page;
    uint32_t end_page;

    // Of the step that is prepared. It holds the first ones, at each length that may be committed. The rest are those
    // of its checkpoints.
    qn_snapshot snapshots[QN_MOST_TENTATIVE_ROWS + 1 + QN_MOST_MARKS];
    uint32_t held_snapshots;
    bool has_plans;
} track;

typedef struct recent {
    qn_state_kind kind;
    qn_recent_options options;
    qn_recent_stores stores;
    qn_checkpoints checkpoints;
    track *tracks;           // [sequences]
    uint32_t *table_storage; // [sequences, pages of the longest sequence]
    uint64_t last_serial;
} recent;

// The most pages that a window and `rows` more positions can touch.
static uint32_t most_pages(const qn_recent_options *options, uint32_t rows) {
    uint64_t spanned = qn_divide_up((uint64_t)options->window + rows - 1, QN_PAGE_POSITIONS) + 1;
    return (uint32_t)qn_min(spanned, qn_window_end_page(options->window, options->positions));
}

void qn_recent_count_units(const qn_recent_options *options, uint64_t units[QN_STORE_COUNT]) {
    units[QN_STORE_WINDOW_PAGES] = (uint64_t)options->sequences * most_pages(options, options->step_rows) +
                                   (uint64_t)options->checkpoints * most_pages(options, 0);
    uint64_t slots = options->sequences * SLOTS_PER_SEQUENCE + options->tentative_rows + options->checkpoints;
    units[QN_STORE_SLOTS] = options->unit_bytes[QN_STORE_SLOTS] > 0 ? slots : 0;
}

// A sequence's window at `length`, with its committed hash and slot.
static qn_moment moment_of(const recent *books, const track *own, uint32_t length) {
    return (qn_moment){length, own->hash, own->slot, own->pages + qn_window_first_page(books->stores.window, length)};
}

// ---- Starting -------------------------------------------------------------------------------------------------------

static uint32_t recent_reusable(const qn_state_kind *kind, const int32_t *tokens, uint32_t limit) {
    return qn_checkpoints_find(&((const recent *)kind)->checkpoints, tokens, limit).length;
}

// A failure leaves what it holds for the release, at length 0.
static bool start_from(recent *books, track *own, const qn_moment *moment, quern_error *error) {
    qn_recent_stores *stores = &books->stores;
    assert(own->length == 0 && own->first_page == own->end_page);
    own->serial = ++books->last_serial;
    own->first_page = qn_window_first_page(stores->window, moment->length);

    uint32_t end = qn_window_end_page(stores->window, moment->length);
    for (own->end_page = own->first_page; own->end_page < end;) {
        uint32_t number = own->end_page++;
        uint32_t source = moment->pages[number - own->first_page];
        if (number < moment->length / QN_PAGE_POSITIONS) {
            own->pages[number] = qn_units_hold(&stores->pages, source);
            continue;
        }

        uint32_t copy = own->pages[number] = qn_units_take(&stores->pages);
        memcpy(stores->page_hashes[copy], stores->page_hashes[source], sizeof *stores->page_hashes);
        if (!books->options.copy(books->options.context, QN_STORE_WINDOW_PAGES, source, copy, error)) {
            return false;
        }
    }

    own->length = moment->length;
    own->hash = moment->hash;
    own->slot = moment->slot == QN_NO_SLOT ? QN_NO_SLOT : qn_units_hold(&stores->slots, moment->slot);
    return true;
}

static bool recent_open(qn_state_kind *kind, uint32_t sequence, const int32_t *tokens, uint32_t length,
                        const qn_marks *marks, quern_error *error) {
    recent *books = (recent *)kind;
    track *own = &books->tracks[sequence];
    qn_moment moment = qn_checkpoints_find(&books->checkpoints, tokens, length);
    assert(moment.length == length);
    if (!start_from(books, own, &moment, error)) {
        return false;
    }

    own->cached = marks != NULL;
    own->marks = marks ? *marks : (qn_marks){0};
    qn_checkpoints_resume(&books->checkpoints, own->serial, tokens, length, &own->marks);
    return true;
}

static bool recent_fork(qn_state_kind *kind, uint32_t sequence, uint32_t source, uint32_t length, quern_error *error) {
    recent *books = (recent *)kind;
    track *own = &books->tracks[sequence];
    const track *original = &books->tracks[source];
    assert(length == original->length);
    own->cached = original->cached;
    own->marks.count = 0;

    qn_moment moment = moment_of(books, original, length);
    return start_from(books, own, &moment, error);
}

// ---- Steps ----------------------------------------------------------------------------------------------------------

static void prepare_slots(recent *books, track *own, qn_state_rows rows, qn_state_place *place) {
    qn_units *slots = &books->stores.slots;
    place->overwrites = rows.may_overwrite && rows.end + rows.tentative == own->length + 1 && own->slot != QN_NO_SLOT &&
                        slots->items[own->slot].holders == 1;

    for (uint32_t length = rows.end; length <= rows.end + rows.tentative; length++) {
        uint32_t slot = place->overwrites ? qn_units_hold(slots, own->slot) : qn_units_take(slots);
        own->snapshots[own->held_snapshots++] = (qn_snapshot){length, slot};
    }
    place->snapshot_count = own->held_snapshots;
}

static void plan_checkpoint(recent *books, track *own, const qn_mark *mark, qn_state_place *place) {
    bool has_slots = own->held_snapshots > 0;
    bool shares_slot = has_slots && mark->length == own->snapshots[0].length;
    qn_moment moment = moment_of(books, own, mark->length);
    moment.slot = shares_slot ? own->snapshots[0].slot : QN_NO_SLOT;
    if (!qn_checkpoints_plan(&books->checkpoints, own->serial, mark->kind, &moment)) {
        return;
    }

    own->has_plans = true;
    if (has_slots && !shares_slot) {
        own->snapshots[place->snapshot_count++] = (qn_snapshot){mark->length, moment.slot};
    }
}

static void recent_prepare(qn_state_kind *kind, uint32_t sequence, qn_state_rows rows, qn_state_place *place) {
    recent *books = (recent *)kind;
    track *own = &books->tracks[sequence];
    assert(own->held_snapshots == 0 && rows.end > own->length && rows.tentative <= QN_MOST_TENTATIVE_ROWS);

    while (own->end_page < qn_window_end_page(books->stores.window, rows.end + rows.tentative)) {
        own->pages[own->end_page++] = qn_units_take(&books->stores.pages);
    }
    place->start.pages[QN_STORE_WINDOW_PAGES] = books->stores.window > 0 ? own->pages : NULL;
    place->start.source = own->slot;
    place->snapshots = own->snapshots;
    if (books->stores.slots.count > 0) {
        prepare_slots(books, own, rows, place);
    }

    for (int rank = QN_MARK_TIP; rank >= QN_MARK_PASSING; rank--) {
        for (const qn_mark *mark = own->marks.items; mark < own->marks.items + own->marks.count; mark++) {
            if ((int)mark->kind == rank && mark->length > own->length && mark->length <= rows.end) {
                plan_checkpoint(books, own, mark, place);
            }
        }
    }
}

// Of the sequence's slot and its snapshots, keeps the one at `length`.
static void keep_slot(recent *books, track *own, uint32_t length) {
    assert(books->stores.slots.count == 0 || length == own->length ||
           length - own->snapshots[0].length < own->held_snapshots);
    while (own->held_snapshots > 0) {
        qn_snapshot snapshot = own->snapshots[--own->held_snapshots];
        uint32_t unwanted = snapshot.slot;
        if (snapshot.length == length) {
            unwanted = own->slot;
            own->slot = snapshot.slot;
        }
        if (unwanted != QN_NO_SLOT) {
            qn_units_let_go(&books->stores.slots, unwanted);
        }
    }
}

static void let_go_of_pages(recent *books, track *own, uint32_t end) {
    for (; own->first_page < end; own->first_page++) {
        qn_units_let_go(&books->stores.pages, own->pages[own->first_page]);
    }
}

static void recent_commit(qn_state_kind *kind, uint32_t sequence, const int32_t *tokens, uint32_t length) {
    recent *books = (recent *)kind;
    track *own = &books->tracks[sequence];
    books->checkpoints.clock += own->cached ? length - own->length : 0;
    if (own->has_plans) {
        qn_moment start = moment_of(books, own, own->length);
        qn_checkpoints_commit(&books->checkpoints, own->serial, &start, tokens, length);
        own->has_plans = false;
    }
    keep_slot(books, own, length);

    for (; own->length < length; own->length++) {
        own->hash = qn_hash_token(own->hash, tokens[own->length]);
        if (books->stores.window > 0) {
            uint32_t page = own->pages[own->length / QN_PAGE_POSITIONS];
            books->stores.page_hashes[page][own->length % QN_PAGE_POSITIONS] = own->hash;
        }
    }
    let_go_of_pages(books, own, qn_window_first_page(books->stores.window, length));
}

// ---- Ending ---------------------------------------------------------------------------------------------------------

static void recent_release(qn_state_kind *kind, uint32_t sequence, bool keep) {
    recent *books = (recent *)kind;
    track *own = &books->tracks[sequence];
    assert(!keep || (own->held_snapshots == 0 && !own->has_plans));
    if (!keep) {
        qn_checkpoints_forget(&books->checkpoints, own->serial);
    } else if (own->cached && own->length > 0) {
        qn_moment moment = moment_of(books, own, own->length);
        qn_checkpoints_finish(&books->checkpoints, own->serial, &moment);
    }

    keep_slot(books, own, own->length);
    if (own->slot != QN_NO_SLOT) {
        qn_units_let_go(&books->stores.slots, own->slot);
    }
    let_go_of_pages(books, own, own->end_page);
    *own = (track){.slot = QN_NO_SLOT, .pages = own->pages};
}

static uint64_t recent_bytes_used(const qn_state_kind *kind) {
    const recent *books = (const recent *)kind;
    return books->stores.pages.held_count * books->options.unit_bytes[QN_STORE_WINDOW_PAGES] +
           books->stores.slots.held_count * books->options.unit_bytes[QN_STORE_SLOTS];
}

static void recent_destroy(qn_state_kind *kind) {
    recent *books = (recent *)kind;
    qn_checkpoints_release(&books->checkpoints);
    qn_units_release(&books->stores.pages);
    qn_units_release(&books->stores.slots);
    qn_free(books->stores.page_hashes);
    qn_free(books->tracks);
    qn_free(books->table_storage);
    qn_free(books);
}

static const qn_state_operations recent_operations = {
    .reusable = recent_reusable,
    .open = recent_open,
    .fork = recent_fork,
    .prepare = recent_prepare,
    .commit = recent_commit,
    .release = recent_release,
    .bytes_used = recent_bytes_used,
    .destroy = recent_destroy,
};

qn_state_kind *qn_recent_create(const qn_recent_options *options, quern_error *error) {
    recent *books = qn_alloc(1, sizeof *books, error);
    if (!books) {
        return NULL;
    }
    books->kind.operations = &recent_operations;
    books->options = *options;

    uint64_t units[QN_STORE_COUNT] = {0};
    qn_recent_count_units(options, units);
    qn_recent_stores *stores = &books->stores;
    stores->window = options->window;
    stores->first_hash = qn_os_seed();
    stores->page_hashes = qn_alloc(units[QN_STORE_WINDOW_PAGES], sizeof *stores->page_hashes, error);

    size_t table_size = qn_window_end_page(options->window, options->positions);
    books->tracks = qn_alloc(options->sequences, sizeof *books->tracks, error);
    books->table_storage = qn_alloc(options->sequences, table_size * sizeof *books->table_storage, error);
    if (!stores->page_hashes || !books->tracks || !books->table_storage ||
        !qn_units_init(&stores->pages, (uint32_t)units[QN_STORE_WINDOW_PAGES], error) ||
        !qn_units_init(&stores->slots, (uint32_t)units[QN_STORE_SLOTS], error) ||
        !qn_checkpoints_init(&books->checkpoints, stores, options->checkpoints, most_pages(options, 0), error)) {
        recent_destroy(&books->kind);
        return NULL;
    }

    for (uint32_t sequence = 0; sequence < options->sequences; sequence++) {
        books->tracks[sequence] = (track){.slot = QN_NO_SLOT, .pages = books->table_storage + sequence * table_size};
    }
    return &books->kind;
}
