// Finding and evicting checkpoints.
//
// The one evicted is the least recently used, by a clock that counts tokens. But a tip or a shared start counts as
// younger by its own length, so that a long conversation outlasts as many tokens of other requests as it would cost to
// read again. Once a conversation goes on, its earlier checkpoints lose that credit.
#include "state/checkpoints.h"

#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"

enum {
    CHECKPOINTS_PER_WINDOW = 4
};

bool qn_checkpoints_init(qn_checkpoints *cache, qn_recent_stores *stores, uint32_t whole, uint32_t pages,
                         quern_error *error) {
    uint32_t capacity = stores->slots.count > 0 ? whole : whole * CHECKPOINTS_PER_WINDOW;
    *cache = (qn_checkpoints){.stores = stores, .capacity = capacity, .page_budget = whole * pages};
    cache->items = qn_alloc(capacity, sizeof *cache->items, error);
    cache->page_storage = qn_alloc(capacity, pages * sizeof *cache->page_storage, error);
    if (!cache->items || !cache->page_storage) {
        return false;
    }

    for (size_t index = 0; index < capacity; index++) {
        cache->items[index].moment.pages = cache->page_storage + index * pages;
    }
    return true;
}

void qn_checkpoints_release(qn_checkpoints *cache) {
    qn_free(cache->items);
    qn_free(cache->page_storage);
    *cache = (qn_checkpoints){0};
}

static uint32_t page_count(const qn_recent_stores *stores, uint32_t length) {
    return qn_window_end_page(stores->window, length) - qn_window_first_page(stores->window, length);
}

// ---- Finding --------------------------------------------------------------------------------------------------------

// Hashes on up to `length`.
static void walk(qn_moment *cursor, const int32_t *tokens, uint32_t length) {
    for (; cursor->length < length; cursor->length++) {
        cursor->hash = qn_hash_token(cursor->hash, tokens[cursor->length]);
    }
}

// Whether a checkpoint has the state at `cursor`. Without a slot it can go back, as far as its first page allows.
static bool serves(const qn_recent_stores *stores, const qn_checkpoint *checkpoint, const qn_moment *cursor) {
    const qn_moment *moment = &checkpoint->moment;
    if (checkpoint->is_pending || cursor->length == 0) {
        return false;
    }
    if (moment->length == cursor->length) {
        return moment->hash == cursor->hash;
    }

    uint32_t first = qn_window_first_page(stores->window, moment->length);
    uint32_t last = cursor->length - 1;
    return moment->slot == QN_NO_SLOT && qn_window_first_page(stores->window, cursor->length) == first &&
           stores->page_hashes[moment->pages[last / QN_PAGE_POSITIONS - first]][last % QN_PAGE_POSITIONS] ==
               cursor->hash;
}

qn_moment qn_checkpoints_find(const qn_checkpoints *cache, const int32_t *tokens, uint32_t limit) {
    qn_moment cursor = {.hash = cache->stores->first_hash, .slot = QN_NO_SLOT};
    qn_moment best = cursor;
    for (const qn_checkpoint *item = cache->items; item < cache->items + cache->count; item++) {
        walk(&cursor, tokens, (uint32_t)qn_min(item->moment.length, limit));
        if (serves(cache->stores, item, &cursor)) {
            best = (qn_moment){cursor.length, cursor.hash, item->moment.slot, item->moment.pages};
        }
    }
    return best;
}

// ---- Ranking --------------------------------------------------------------------------------------------------------

static void adopt(qn_checkpoints *cache, qn_checkpoint *checkpoint, uint64_t owner, qn_mark_kind kind) {
    checkpoint->owner = owner;
    checkpoint->kind = kind;
    checkpoint->is_in_use = true;
    checkpoint->last_use = ++cache->clock;
}

static void demote(qn_checkpoints *cache, uint64_t owner) {
    for (qn_checkpoint *item = cache->items; item < cache->items + cache->count; item++) {
        item->kind = item->owner == owner ? QN_MARK_PASSING : item->kind;
    }
}

void qn_checkpoints_resume(qn_checkpoints *cache, uint64_t owner, const int32_t *tokens, uint32_t length,
                           const qn_marks *marks) {
    qn_checkpoint *end = cache->items + cache->count;
    qn_moment cursor = {.hash = cache->stores->first_hash};
    for (qn_checkpoint *item = cache->items; item < end; item++) {
        walk(&cursor, tokens, (uint32_t)qn_min(item->moment.length, length));
        item->matches = item->moment.length <= length && serves(cache->stores, item, &cursor);
        if (item->matches && item->moment.length == length && item->kind != QN_MARK_TIP) {
            adopt(cache, item, owner, QN_MARK_SHARED);
        }
    }

    for (qn_checkpoint *item = cache->items; item < end; item++) {
        if (item->matches && item->kind == QN_MARK_TIP) {
            demote(cache, item->owner);
        }
    }

    for (qn_checkpoint *item = cache->items; item < end; item++) {
        for (const qn_mark *mark = marks->items; item->matches && mark < marks->items + marks->count; mark++) {
            if (mark->length == item->moment.length && mark->kind >= item->kind) {
                adopt(cache, item, owner, mark->kind);
            }
        }
    }
}

// The lowest goes first. The tips and shared starts of running sequences go last.
static uint64_t rank_of(const qn_checkpoint *checkpoint) {
    if (checkpoint->kind == QN_MARK_PASSING) {
        return checkpoint->last_use;
    }
    return checkpoint->last_use + checkpoint->moment.length + (checkpoint->is_in_use ? UINT64_MAX / 2 : 0);
}

// ---- Adding and removing --------------------------------------------------------------------------------------------

static void remove_item(qn_checkpoints *cache, qn_checkpoint *item) {
    qn_moment moment = item->moment;
    for (uint32_t index = 0; index < page_count(cache->stores, moment.length); index++) {
        qn_units_unpin(&cache->stores->pages, moment.pages[index]);
    }
    if (moment.slot != QN_NO_SLOT) {
        qn_units_unpin(&cache->stores->slots, moment.slot);
    }

    qn_checkpoint *last = cache->items + --cache->count;
    memmove(item, item + 1, (size_t)(last - item) * sizeof *item);
    last->moment.pages = moment.pages;
}

static bool has_room(const qn_checkpoints *cache, const qn_moment *moment) {
    const qn_units *pages = &cache->stores->pages;
    uint32_t pinned = pages->pinned_count;
    for (uint32_t index = 0; index < page_count(cache->stores, moment->length); index++) {
        pinned += pages->items[moment->pages[index]].pins == 0;
    }
    return cache->count < cache->capacity && pinned <= cache->page_budget;
}

// A passing checkpoint evicts none that still has credit.
static bool make_room(qn_checkpoints *cache, qn_mark_kind kind, const qn_moment *moment) {
    while (!has_room(cache, moment)) {
        qn_checkpoint *victim = NULL;
        uint64_t lowest = kind == QN_MARK_PASSING ? cache->clock + 1 : UINT64_MAX;
        for (qn_checkpoint *item = cache->items; item < cache->items + cache->count; item++) {
            if (!item->is_pending && rank_of(item) < lowest) {
                victim = item;
                lowest = rank_of(item);
            }
        }
        if (!victim) {
            return false;
        }
        remove_item(cache, victim);
    }
    return true;
}

// After any others of its length.
static qn_checkpoint *insert(qn_checkpoints *cache, const qn_moment *moment) {
    qn_checkpoint *item = cache->items + cache->count++;
    uint32_t *pages = item->moment.pages;
    for (; item > cache->items && item[-1].moment.length > moment->length; item--) {
        item[0] = item[-1];
    }
    *item = (qn_checkpoint){.moment = {moment->length, moment->hash, moment->slot, pages}};

    for (uint32_t index = 0; index < page_count(cache->stores, moment->length); index++) {
        pages[index] = qn_units_pin(&cache->stores->pages, moment->pages[index]);
    }
    if (moment->slot != QN_NO_SLOT) {
        qn_units_pin(&cache->stores->slots, moment->slot);
    }
    return item;
}

// The first from `start` on that has the same tokens, or NULL.
static qn_checkpoint *find_twin(const qn_checkpoints *cache, qn_checkpoint *start, const qn_moment *moment) {
    for (qn_checkpoint *item = start; item < cache->items + cache->count; item++) {
        if (!item->is_pending && item->moment.length == moment->length && item->moment.hash == moment->hash) {
            return item;
        }
    }
    return NULL;
}

bool qn_checkpoints_plan(qn_checkpoints *cache, uint64_t owner, qn_mark_kind kind, qn_moment *moment) {
    if (!make_room(cache, kind, moment)) {
        return false;
    }

    qn_units *slots = &cache->stores->slots;
    bool takes_slot = slots->count > 0 && moment->slot == QN_NO_SLOT;
    if (takes_slot) {
        moment->slot = qn_units_take(slots);
    }
    qn_checkpoint *item = insert(cache, moment);
    item->is_pending = true;
    adopt(cache, item, owner, kind);
    if (takes_slot) {
        qn_units_let_go(slots, moment->slot);
    }
    return true;
}

void qn_checkpoints_commit(qn_checkpoints *cache, uint64_t owner, const qn_moment *start, const int32_t *tokens,
                           uint32_t length) {
    qn_moment cursor = *start;
    for (qn_checkpoint *item = cache->items; item < cache->items + cache->count; item++) {
        if (item->is_pending && item->owner == owner && item->moment.length <= length) {
            walk(&cursor, tokens, item->moment.length);
            item->moment.hash = cursor.hash;
            item->is_pending = false;
            adopt(cache, item, owner, item->kind);
        }
    }

    for (uint32_t index = cache->count; index-- > 0;) {
        qn_checkpoint *item = &cache->items[index];
        if (item->is_pending ? item->owner == owner : find_twin(cache, item + 1, &item->moment) != NULL) {
            remove_item(cache, item);
        }
    }
}

void qn_checkpoints_finish(qn_checkpoints *cache, uint64_t owner, const qn_moment *moment) {
    qn_checkpoint *last = find_twin(cache, cache->items, moment);
    if (last || make_room(cache, QN_MARK_TIP, moment)) {
        adopt(cache, last ? last : insert(cache, moment), owner, QN_MARK_TIP);
    }

    // A long reply does not age the checkpoint before it.
    for (qn_checkpoint *item = cache->items; item < cache->items + cache->count; item++) {
        if (item->owner == owner && item->kind != QN_MARK_PASSING) {
            item->last_use = cache->clock;
            item->is_in_use = false;
        }
    }
}

void qn_checkpoints_forget(qn_checkpoints *cache, uint64_t owner) {
    for (uint32_t index = cache->count; index-- > 0;) {
        if (cache->items[index].owner == owner) {
            remove_item(cache, &cache->items[index]);
        }
    }
}
