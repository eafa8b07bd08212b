// Ranges of numbers, and a machine that compares a number with its bounds digit by digit.
#include "text/grammar/schema/numbers.h"

#include <string.h>

#include "base/checked.h"

enum {
    INTEGER_DIGITS = 18, // always fit an int64
    DOUBLE_DIGITS = 15,  // decimals this short stay distinct as doubles
    LARGEST_STEP = 100000000,
};

// `order` is that of a number against the bound.
static bool is_within(const qn_number_range *range, int side, int order) {
    return !range->has_bound[side] || (order == 0 ? !range->is_exclusive[side] : (order > 0) == (side == QN_LOWER));
}

void qn_range_bound(qn_number_range *range, int side, const qn_decimal *bound, bool is_exclusive) {
    if (is_within(range, side, qn_decimal_compare(bound, &range->bounds[side]))) {
        range->bounds[side] = *bound;
        range->has_bound[side] = true;
        range->is_exclusive[side] = is_exclusive;
    }
}

// The number times 10^places, modulo `modulus`.
static uint64_t scaled_remainder(const qn_decimal *number, uint32_t places, uint64_t modulus) {
    uint64_t remainder = 0;
    for (int place = number->whole_size - 1; place >= -(int)places; place--) {
        remainder = (remainder * 10 + (uint64_t)qn_decimal_digit(number, place)) % modulus;
    }
    return remainder;
}

static uint64_t common_divisor(uint64_t a, uint64_t b) {
    return b == 0 ? a : common_divisor(b, a % b);
}

bool qn_range_step(qn_number_range *range, const qn_decimal *step) {
    uint32_t places = (uint32_t)qn_max(range->step_places, step->fraction_size);
    if (step->whole_size + places > INTEGER_DIGITS) {
        return false;
    }

    uint64_t multiple = scaled_remainder(step, places, UINT64_MAX);
    uint64_t old = range->step;
    for (uint32_t place = range->step_places; place < places; place++) {
        old = qn_saturating_multiply(old, 10);
    }
    if (old > 0) {
        multiple = qn_saturating_multiply(multiple / common_divisor(multiple, old), old);
    }
    if (multiple > LARGEST_STEP) {
        return false;
    }

    // 0.5 and 1 make 10 tenths, which is 1.
    for (; places > 0 && multiple % 10 == 0; places--) {
        multiple /= 10;
    }
    range->step = (uint32_t)multiple;
    range->step_places = places;
    return true;
}

bool qn_range_holds(const qn_number_range *range, const qn_decimal *number) {
    if (range->step > 0 &&
        (number->fraction_size > range->step_places || scaled_remainder(number, range->step_places, range->step))) {
        return false;
    }
    return is_within(range, QN_LOWER, qn_decimal_compare(number, &range->bounds[QN_LOWER])) &&
           is_within(range, QN_UPPER, qn_decimal_compare(number, &range->bounds[QN_UPPER]));
}

bool qn_range_is_empty(const qn_number_range *range) {
    int order = qn_decimal_compare(&range->bounds[QN_UPPER], &range->bounds[QN_LOWER]);
    return range->has_bound[QN_LOWER] && range->has_bound[QN_UPPER] &&
           !(is_within(range, QN_LOWER, order) && is_within(range, QN_UPPER, -order));
}

// ---- The machine ----------------------------------------------------------------------------------------------------

typedef enum phase {
    BEFORE_DIGITS,
    IN_WHOLE,
    IN_FRACTION,
} phase;

typedef struct progress {
    int32_t phase;
    int32_t is_negative;
    int32_t significant; // digits since the first that is not zero
    int32_t places;      // digits after the point
    int32_t orders[2];   // of the digits so far against those of each bound
    uint32_t remainder;
} progress;

typedef struct reader {
    const qn_number_range *range;
    int32_t most_whole;
    int32_t most_places;
    qn_workshop *shop;
    qn_memo remainders;
} reader;

// The first remainder seen that the same digits make a multiple. Two are alike if they need equally many digits at the
// least, and then the same ones. So the 3,600 remainders of an hour in seconds are a few dozen.
static uint32_t alike_remainder(reader *r, uint32_t remainder) {
    uint64_t step = r->range->step;
    uint64_t key[] = {1, remainder}; // a power of ten, and the remainder times that
    while ((step - key[1]) % step >= key[0]) {
        key[0] *= 10;
        key[1] = key[1] * 10 % step;
    }
    qn_memo_entry *entry = qn_memo_find(r->shop, &r->remainders, key, sizeof key);
    if (entry && !entry->is_known) {
        entry->is_known = true;
        entry->number = remainder;
    }
    return entry ? entry->number : remainder;
}

// The whole part is over, so its length counts before its digits.
static void end_whole(const qn_number_range *range, progress *p) {
    for (int side = QN_LOWER; side <= QN_UPPER; side++) {
        int longer = qn_sign_of(p->significant - range->bounds[side].whole_size);
        p->orders[side] = longer != 0 ? longer : p->orders[side];
    }
    p->phase = IN_FRACTION;
}

static bool add_digit(reader *r, progress *p, int digit) {
    if (p->phase == IN_WHOLE && p->significant == 0) {
        return false;
    }
    p->phase = p->phase == IN_FRACTION ? IN_FRACTION : IN_WHOLE;
    p->places += p->phase == IN_FRACTION;
    p->significant += p->significant > 0 || digit > 0;
    p->remainder = r->range->step > 1 ? alike_remainder(r, (p->remainder * 10 + (uint32_t)digit) % r->range->step) : 0;

    bool spells_bound = false;
    for (int side = QN_LOWER; side <= QN_UPPER; side++) {
        const qn_decimal *bound = &r->range->bounds[side];
        int place = p->phase == IN_FRACTION ? -p->places : bound->whole_size - p->significant;
        if (p->orders[side] == 0 && (p->phase == IN_FRACTION || (p->significant > 0 && place >= 0))) {
            p->orders[side] = qn_sign_of(digit - qn_decimal_digit(bound, place));
        }
        spells_bound = spells_bound || (p->orders[side] == 0 && p->places <= bound->fraction_size);
    }
    if (p->phase == IN_WHOLE) {
        return p->significant <= r->most_whole;
    }
    return p->places <= r->most_places && (p->significant <= DOUBLE_DIGITS || spells_bound);
}

static size_t move(void *context, const uint32_t *state, size_t size, uint32_t character, uint32_t *next) {
    reader *r = context;
    progress p;
    memcpy(&p, state, sizeof p);
    if (character == '-' && p.phase == BEFORE_DIGITS && !p.is_negative) {
        p.is_negative = true;
    } else if (character == '.' && p.phase == IN_WHOLE) {
        end_whole(r->range, &p);
    } else if (character < '0' || character > '9' || !add_digit(r, &p, (int)character - '0')) {
        return 0;
    }
    memcpy(next, &p, sizeof p);
    return size;
}

static bool accepts(void *context, const uint32_t *state, size_t size) {
    (void)size;
    const qn_number_range *range = ((const reader *)context)->range;
    progress p;
    memcpy(&p, state, sizeof p);
    if (p.phase == IN_WHOLE) {
        end_whole(range, &p);
    } else if (p.places == 0) {
        return false;
    }

    int sign = p.significant == 0 ? 0 : p.is_negative ? -1 : 1;
    for (int side = QN_LOWER; side <= QN_UPPER; side++) {
        const qn_decimal *bound = &range->bounds[side];
        int magnitude = p.orders[side] == 0 && bound->fraction_size > p.places ? -1 : p.orders[side];
        if (!is_within(range, side, sign == bound->sign ? sign * magnitude : qn_sign_of(sign - bound->sign))) {
            return false;
        }
    }
    for (uint32_t place = (uint32_t)p.places; range->step > 0 && place < range->step_places; place++) {
        p.remainder = p.remainder * 10 % range->step;
    }
    return p.remainder == 0 && (sign != 0 || !p.is_negative);
}

const qn_automaton *qn_range_automaton(qn_workshop *shop, const qn_number_range *range) {
    reader r = {range, INTEGER_DIGITS, DOUBLE_DIGITS, .shop = shop};
    for (int side = QN_LOWER; side <= QN_UPPER; side++) {
        // A bound that keeps numbers away from zero may need more digits, and one such as 2^64 - 1 invites them.
        const qn_decimal *bound = &range->bounds[side];
        bool is_inner = bound->sign == (side == QN_LOWER ? 1 : -1);
        if (is_inner || bound->whole_size <= INTEGER_DIGITS + 2) {
            r.most_whole = (int32_t)qn_max(r.most_whole, bound->whole_size + is_inner);
        }
        r.most_places = (int32_t)qn_max(r.most_places, bound->fraction_size + 1);
    }
    if (range->has_bound[QN_LOWER] && range->has_bound[QN_UPPER]) { // each digit multiplies the states of a step
        uint64_t longest = qn_max(range->bounds[QN_LOWER].whole_size, range->bounds[QN_UPPER].whole_size);
        r.most_whole = (int32_t)qn_min(r.most_whole, longest);
    }
    r.most_places = range->step > 0 ? (int32_t)range->step_places : r.most_places;

    static const uint32_t cuts[] = {'-', '.', '/', '0', '1', '2', '3', '4', '5', '6', '7', '8', '9', '9' + 1};
    const uint32_t first[sizeof(progress) / sizeof(uint32_t)] = {0};
    qn_machine machine = {&r, cuts, QN_COUNT(cuts), first, QN_COUNT(first), QN_COUNT(first), move, accepts};
    return qn_automaton_explore(shop, &machine);
}
