// Counted units, with a stack of the free ones.
#include "state/units.h"

#include <assert.h>

#include "base/alloc.h"

bool qn_units_init(qn_units *units, uint32_t count, quern_error *error) {
    *units = (qn_units){.items = qn_alloc(count, sizeof *units->items, error), .count = count};
    return units->items != NULL;
}

void qn_units_release(qn_units *units) {
    qn_free(units->items);
    *units = (qn_units){0};
}

uint32_t qn_units_take(qn_units *units) {
    assert(units->held_count < units->count);
    uint32_t unit = units->newest_free;
    if (units->held_count < units->first_fresh) {
        units->newest_free = units->items[unit].next_free;
    } else {
        unit = units->first_fresh++;
    }
    units->held_count++;
    units->items[unit].holders = 1;
    return unit;
}

uint32_t qn_units_hold(qn_units *units, uint32_t unit) {
    assert(units->items[unit].holders > 0);
    units->items[unit].holders++;
    return unit;
}

void qn_units_let_go(qn_units *units, uint32_t unit) {
    assert(units->items[unit].holders > units->items[unit].pins);
    if (--units->items[unit].holders == 0) {
        units->items[unit].next_free = units->newest_free;
        units->newest_free = unit;
        units->held_count--;
    }
}

uint32_t qn_units_pin(qn_units *units, uint32_t unit) {
    units->pinned_count += units->items[unit].pins++ == 0;
    return qn_units_hold(units, unit);
}

void qn_units_unpin(qn_units *units, uint32_t unit) {
    units->pinned_count -= --units->items[unit].pins == 0;
    qn_units_let_go(units, unit);
}
