// The memory budget. In host memory a unit costs nothing until it is first written, so these are upper bounds.
#include "engine/setup/budget.h"

#include <string.h>

#include "base/checked.h"
#include "graph/graph.h"

enum {
    SPARE_DIVISOR = 4, // a default context leaves up to this part of the state's memory to the rest of the state

    CHECKPOINT_BYTES = 256 << 20,
    FEWEST_CHECKPOINTS = 6, // a system prompt, a generation prompt and an end, for each of two conversations
    MOST_CHECKPOINTS = 32,
    CHECKPOINTS_PER_REQUEST = 2, // a generation prompt and an end: what the next turn starts from

    DRAFT_BYTES = 256 << 20,
    FEWEST_DRAFT_ROWS = 3,

    ACCELERATOR_CACHE_BYTES = 1 << 30, // of pages for cached prefixes, where they take memory before they are used
    EMPTY_CACHED_PAGES = 4096,         // where pages hold no keys and values, only the tokens of the prefix index
};

qn_recent_options qn_budget_recent_options(const qn_setup *setup, const qn_capacity *capacity) {
    qn_recent_options options = {
        .window = (uint32_t)qn_max(setup->graph->window, setup->draft.graph ? setup->draft.graph->window : 0),
        .positions = setup->limits.positions,
        .step_rows = setup->limits.rows[QN_AXIS_TOKENS],
        .sequences = capacity->sequences,
        .tentative_rows = capacity->draft_rows,
        .checkpoints = capacity->checkpoints,
    };
    memcpy(options.unit_bytes, setup->unit_bytes, sizeof options.unit_bytes);
    return options;
}

// Blocks are counted as if no two sequences shared one.
void qn_budget_count_units(const qn_setup *setup, const qn_capacity *capacity, uint64_t units[QN_STORE_COUNT]) {
    units[QN_STORE_PAGES] = capacity->pages;
    units[QN_STORE_BLOCKS] = setup->unit_bytes[QN_STORE_BLOCKS] > 0 ? capacity->sequences : 0;
    qn_recent_options options = qn_budget_recent_options(setup, capacity);
    qn_recent_count_units(&options, units);
}

uint64_t qn_budget_bytes(const qn_setup *setup, const qn_capacity *capacity, const qn_runner_needs *needs,
                         qn_state_store store) {
    uint64_t units[QN_STORE_COUNT];
    qn_budget_count_units(setup, capacity, units);
    return qn_saturating_multiply(units[store], needs->unit[store]);
}

static uint64_t total_bytes(const qn_setup *setup, const qn_capacity *capacity, const qn_runner_needs *needs) {
    uint64_t bytes = qn_saturating_add(needs->weights, needs->working);
    for (qn_state_store store = 0; store < QN_STORE_COUNT; store++) {
        bytes = qn_saturating_add(bytes, qn_budget_bytes(setup, capacity, needs, store));
    }
    return bytes;
}

qn_capacity qn_budget_least(const qn_setup *setup) {
    return (qn_capacity){.pages = qn_pages_of(setup->limits.positions), .sequences = 1};
}

static uint32_t count_within(uint64_t bytes, uint64_t each, uint32_t fewest, uint32_t most) {
    return (uint32_t)qn_min(qn_max(bytes / qn_max(each, 1), fewest), most);
}

// As many again as the requests have.
static uint32_t cached_pages(const qn_setup *setup, uint32_t pages) {
    uint64_t on_accelerators = 0;
    for (uint32_t i = 0; i < setup->accelerator_count; i++) {
        on_accelerators += setup->needs[setup->accelerators[i]].unit[QN_STORE_PAGES];
    }
    if (on_accelerators > 0) {
        return count_within(ACCELERATOR_CACHE_BYTES, on_accelerators, 0, pages);
    }
    return setup->unit_bytes[QN_STORE_PAGES] > 0 ? pages : EMPTY_CACHED_PAGES;
}

// Every request at its longest, and pages for cached prefixes.
static qn_capacity wanted_capacity(const qn_setup *setup) {
    const qn_settings *settings = &setup->settings;
    qn_capacity wanted = {.pages = qn_budget_least(setup).pages * settings->parallel, .sequences = settings->parallel};
    if (!settings->disabled[QN_FEATURE_SPECULATION]) {
        wanted.draft_rows =
            count_within(DRAFT_BYTES, setup->unit_bytes[QN_STORE_SLOTS], FEWEST_DRAFT_ROWS, QN_MOST_TENTATIVE_ROWS);
    }
    if (settings->disabled[QN_FEATURE_PREFIX_CACHE]) {
        return wanted;
    }

    qn_runner_needs units = {0};
    memcpy(units.unit, setup->unit_bytes, sizeof units.unit);
    uint64_t each = total_bytes(setup, &(qn_capacity){.checkpoints = 1}, &units);
    wanted.checkpoints = count_within(CHECKPOINT_BYTES, each, FEWEST_CHECKPOINTS, MOST_CHECKPOINTS) +
                         CHECKPOINTS_PER_REQUEST * (settings->parallel - 1);
    wanted.pages += cached_pages(setup, wanted.pages);
    return wanted;
}

qn_capacity qn_budget_reserved(const qn_setup *setup) {
    qn_capacity wanted = wanted_capacity(setup);
    return (qn_capacity){
        .pages = qn_budget_least(setup).pages * (setup->unit_bytes[QN_STORE_BLOCKS] > 0 ? wanted.sequences : 1),
        .sequences = wanted.sequences,
        .draft_rows = (uint32_t)qn_min(wanted.draft_rows, FEWEST_DRAFT_ROWS),
        .checkpoints = (uint32_t)qn_min(wanted.checkpoints, CHECKPOINTS_PER_REQUEST),
    };
}

uint64_t qn_budget_excess(const qn_setup *setup, uint32_t device) {
    qn_capacity reserved = qn_budget_reserved(setup);
    uint64_t total = total_bytes(setup, &reserved, &setup->needs[device]);
    return total - qn_min(total, setup->usable[device]);
}

// Host devices share one pool.
static qn_budget pool_of(const qn_setup *setup, uint32_t device) {
    qn_budget pool = {.device = &setup->device_limits[device]};
    for (uint32_t other = 0; other < setup->device_count; other++) {
        if (other != device && !(pool.device->is_host && setup->device_limits[other].is_host)) {
            continue;
        }
        pool.needs.weights = qn_saturating_add(pool.needs.weights, setup->needs[other].weights);
        pool.needs.working = qn_saturating_add(pool.needs.working, setup->needs[other].working);
        for (uint32_t store = 0; store < QN_STORE_COUNT; store++) {
            pool.needs.unit[store] += setup->needs[other].unit[store];
        }
    }
    memcpy(pool.needs.largest_unit, setup->needs[device].largest_unit, sizeof pool.needs.largest_unit);
    pool.usable = setup->usable[device];
    return pool;
}

// The bytes of the largest variable, if that is more than the pool's device gives in one buffer, and otherwise 0.
static uint64_t oversized_variable(const qn_setup *setup, const qn_capacity *capacity, const qn_budget *pool) {
    qn_runner_needs largest = {0};
    memcpy(largest.unit, pool->needs.largest_unit, sizeof largest.unit);
    uint64_t bytes = 0;
    for (qn_state_store store = 0; store < QN_STORE_COUNT && pool->device->largest_buffer > 0; store++) {
        bytes = qn_max(bytes, qn_budget_bytes(setup, capacity, &largest, store));
    }
    return bytes > pool->device->largest_buffer ? bytes : 0;
}

static uint64_t room_for_pages(const qn_setup *setup, const qn_budget *pool, bool leaves_spare) {
    uint64_t fixed = total_bytes(setup, &(qn_capacity){.sequences = 1}, &pool->needs);
    if (fixed > pool->usable) {
        return 0;
    }

    uint64_t room = pool->usable - fixed;
    if (leaves_spare) {
        qn_capacity rest = wanted_capacity(setup);
        rest.pages = 0;
        room -= qn_min(total_bytes(setup, &rest, &pool->needs) - fixed, room / SPARE_DIVISOR);
    }
    if (pool->needs.unit[QN_STORE_PAGES] == 0) {
        return UINT32_MAX;
    }
    uint64_t pages = room / pool->needs.unit[QN_STORE_PAGES];
    uint64_t buffer = pool->device->largest_buffer;
    return buffer > 0 ? qn_min(pages, buffer / pool->needs.largest_unit[QN_STORE_PAGES]) : pages;
}

qn_budget qn_budget_tightest(const qn_setup *setup, bool leaves_spare) {
    qn_budget tightest = {0};
    for (uint32_t device = 0; device < setup->device_count; device++) {
        qn_budget pool = pool_of(setup, device);
        pool.pages = room_for_pages(setup, &pool, leaves_spare);
        tightest = device == 0 || pool.pages < tightest.pages ? pool : tightest;
    }
    return tightest;
}

static bool fits(const qn_setup *setup, const qn_capacity *capacity) {
    for (uint32_t device = 0; device < setup->device_count; device++) {
        qn_budget pool = pool_of(setup, device);
        if (total_bytes(setup, capacity, &pool.needs) > pool.usable || oversized_variable(setup, capacity, &pool) > 0) {
            return false;
        }
    }
    return true;
}

// Raises `count`, a field of `capacity`, as near to `wanted` as fits. Returns whether it got there.
static bool grow(const qn_setup *setup, qn_capacity *capacity, uint32_t *count, uint32_t wanted) {
    uint32_t fitting = *count;
    for (uint32_t most = wanted; fitting < most;) {
        *count = most - (most - fitting) / 2;
        if (fits(setup, capacity)) {
            fitting = *count;
        } else {
            most = *count - 1;
        }
    }
    *count = fitting;
    return fitting >= wanted;
}

// To take a sequence's pages from it would waste its block, so each has room for its whole context.
static qn_capacity share_out_with_blocks(const qn_setup *setup) {
    uint32_t pages = qn_budget_least(setup).pages;
    uint32_t sequences = setup->settings.parallel;
    while (sequences > 1 && !fits(setup, &(qn_capacity){.pages = pages * sequences, .sequences = sequences})) {
        sequences--;
    }
    return (qn_capacity){.pages = pages * sequences, .sequences = sequences};
}

qn_capacity qn_budget_share_out(const qn_setup *setup) {
    if (setup->unit_bytes[QN_STORE_BLOCKS] > 0) {
        return share_out_with_blocks(setup);
    }
    qn_capacity wanted = wanted_capacity(setup);
    qn_capacity capacity = qn_budget_least(setup);
    capacity.pages = setup->unit_bytes[QN_STORE_PAGES] > 0 ? capacity.pages : wanted.pages;
    const struct {
        uint32_t *count;
        uint32_t wanted;
    } claims[] = {
        {&capacity.checkpoints, (uint32_t)qn_min(wanted.checkpoints, CHECKPOINTS_PER_REQUEST)},
        {&capacity.sequences, wanted.sequences},
        {&capacity.draft_rows, (uint32_t)qn_min(wanted.draft_rows, FEWEST_DRAFT_ROWS)},
        {&capacity.checkpoints, wanted.checkpoints},
        {&capacity.draft_rows, wanted.draft_rows},
        {&capacity.pages, wanted.pages},
    };

    size_t claim = 0;
    while (claim < QN_COUNT(claims) && grow(setup, &capacity, claims[claim].count, claims[claim].wanted)) {
        claim++;
    }
    return capacity;
}

bool qn_budget_refuse(const qn_setup *setup, const qn_budget *budget, uint32_t context, quern_error *error) {
    const qn_runner_needs *needs = &budget->needs;
    char way_out[128] = "Use a smaller model, or one that is quantized further.";
    if (budget->pages > 0) {
        qn_print(way_out, sizeof way_out, "A context of up to %s tokens fits.",
                 qn_grouped(budget->pages * QN_PAGE_POSITIONS).text);
    } else if (!budget->device->is_host) {
        qn_print(way_out, sizeof way_out, "Without -ngl and -ot, what does not fit stays on the CPU.");
    } else if (needs->weights < budget->usable) {
        qn_print(way_out, sizeof way_out, "Use a smaller context, batch or model.");
    }

    qn_capacity least = {.pages = (uint32_t)qn_divide_up(context, QN_PAGE_POSITIONS), .sequences = 1};
    uint64_t variable = oversized_variable(setup, &least, budget);
    if (variable > 0 && total_bytes(setup, &least, needs) <= budget->usable) {
        return qn_fail(error, QUERN_ERROR_MEMORY,
                       "with a context of %s tokens one layer's KV cache needs %s, but %s gives at most %s in one "
                       "buffer.\n%s",
                       qn_grouped(context).text, qn_byte_size(variable).text, budget->device->name,
                       qn_byte_size(budget->device->largest_buffer).text, way_out);
    }

    uint64_t cache = qn_saturating_add(qn_budget_bytes(setup, &least, needs, QN_STORE_PAGES),
                                       qn_budget_bytes(setup, &least, needs, QN_STORE_WINDOW_PAGES));
    char slots[64] = "";
    if (needs->unit[QN_STORE_SLOTS] > 0) {
        qn_print(slots, sizeof slots, "recurrent state %s, ",
                 qn_byte_size(qn_budget_bytes(setup, &least, needs, QN_STORE_SLOTS)).text);
    } else if (needs->unit[QN_STORE_BLOCKS] > 0) {
        qn_print(slots, sizeof slots, "one window of audio %s, ", qn_byte_size(needs->unit[QN_STORE_BLOCKS]).text);
    }
    return qn_fail(error, QUERN_ERROR_MEMORY,
                   "with a context of %s tokens the model needs %s of memory (weights %s, KV cache %s, %sworking %s), "
                   "but %s has %s to give.\n%s",
                   qn_grouped(context).text, qn_byte_size(total_bytes(setup, &least, needs)).text,
                   qn_byte_size(needs->weights).text, qn_byte_size(cache).text, slots,
                   qn_byte_size(needs->working).text, budget->device->name, qn_byte_size(budget->usable).text, way_out);
}
