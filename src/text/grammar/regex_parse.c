// From a pattern's text to its tree.
#include <string.h>
#include <utf8proc.h>

#include "base/checked.h"
#include "base/utf8.h"
#include "text/grammar/regex.h"

enum {
    MOST_NESTING = 64,
    LARGEST_COUNT = 1000000,
    NO_CHARACTER = QN_LAST_CHARACTER + 1,
};

typedef struct parser {
    qn_workshop *shop;
    const char *at;
    const char *end;
    uint32_t depth;
} parser;

static bool refuse(parser *p, const char *what) {
    if (!qn_has_failed(p->shop)) {
        qn_error_set(&p->shop->error, QUERN_ERROR_UNSUPPORTED, "it has %s", what);
    }
    return false;
}

static bool is_next(const parser *p, const char *text) {
    size_t size = strlen(text);
    return (size_t)(p->end - p->at) >= size && memcmp(p->at, text, size) == 0;
}

static bool take(parser *p, const char *text) {
    bool found = is_next(p, text);
    p->at += found ? strlen(text) : 0;
    return found;
}

static bool take_character(parser *p, uint32_t *character) {
    size_t length = p->at < p->end ? qn_utf8_decode(p->at, (size_t)(p->end - p->at), character) : 0;
    p->at += length;
    return length > 0 || refuse(p, "a class or an escape that does not end");
}

// Reads up to `most` digits, and returns how many there were. The value stops growing past all that make sense.
static size_t take_digits(parser *p, uint32_t base, size_t most, uint32_t *value) {
    size_t count = 0;
    for (*value = 0; count < most && p->at < p->end; count++, p->at++) {
        int lower = *p->at | 0x20;
        uint32_t digit = *p->at >= '0' && *p->at <= '9' ? *p->at - '0' : lower >= 'a' ? lower - 'a' + 10 : (int)base;
        if (digit >= base) {
            break;
        }
        *value = (uint32_t)qn_min(*value * base + digit, NO_CHARACTER);
    }
    return count;
}

static qn_regex *make(parser *p, qn_regex_kind kind) {
    return qn_take_copy(p->shop, &(qn_regex){.kind = kind}, 1, sizeof(qn_regex));
}

static qn_regex *adopt(qn_regex *parent, qn_regex *child) {
    if (!parent || !child) {
        return NULL;
    }
    child->previous = parent->last_child;
    parent->last_child = child;
    return parent;
}

// ---- Sets -----------------------------------------------------------------------------------------------------------

static bool add_range(parser *p, qn_regex *set, uint32_t first, uint32_t last) {
    if (!qn_grow(p->shop, &set->ranges, &set->range_capacity, set->range_count + 1, sizeof *set->ranges)) {
        return false;
    }
    set->ranges[set->range_count++] = (qn_character_range){first, last};
    return true;
}

// Adds ranges that are apart and in order, or all that lies outside them.
static bool add_ranges(parser *p, qn_regex *set, const qn_character_range *ranges, size_t count, bool is_negated) {
    uint32_t gap = 0;
    for (size_t at = 0; at < count; at++) {
        if (!is_negated) {
            add_range(p, set, ranges[at].first, ranges[at].last);
        } else if (ranges[at].first > gap) {
            add_range(p, set, gap, ranges[at].first - 1);
        }
        gap = ranges[at].last + 1;
    }
    if (is_negated && gap <= QN_LAST_CHARACTER) {
        add_range(p, set, gap, QN_LAST_CHARACTER);
    }
    return !qn_has_failed(p->shop);
}

static int compare_ranges(const void *a, const void *b) {
    return (int)((const qn_character_range *)a)->first - (int)((const qn_character_range *)b)->first;
}

static void merge_ranges(parser *p, qn_regex *set) {
    if (set->range_count == 0 ||
        !qn_sort(p->shop, set->ranges, set->range_count, sizeof *set->ranges, compare_ranges)) {
        return;
    }
    qn_character_range *kept = set->ranges;
    for (size_t at = 1; at < set->range_count; at++) {
        if (set->ranges[at].first > kept->last + 1) {
            *++kept = set->ranges[at];
        } else {
            kept->last = (uint32_t)qn_max(kept->last, set->ranges[at].last);
        }
    }
    set->range_count = (size_t)(kept - set->ranges) + 1;
}

// \p{L} or \p{Lu}: a general category, by its short name.
static bool add_category(parser *p, qn_regex *set, bool is_negated) {
    const char *close = take(p, "{") ? memchr(p->at, '}', (size_t)(p->end - p->at)) : NULL;
    size_t size = close ? (size_t)(close - p->at) : 0;
    qn_regex members = {0};
    uint32_t first = 0;
    for (uint32_t at = 0; (size == 1 || size == 2) && at <= NO_CHARACTER && qn_spend(p->shop, 2); at++) {
        const char *name = at < NO_CHARACTER ? utf8proc_category_string((utf8proc_int32_t)at) : "  ";
        if (name[0] != p->at[0] || (size == 2 && name[1] != p->at[1])) {
            if (first < at) {
                add_range(p, &members, first, at - 1);
            }
            first = at + 1;
        }
    }
    if (members.range_count == 0) {
        return refuse(p, "a Unicode property that is not a general category such as \\p{L} or \\p{Nd}");
    }
    p->at = close + 1;
    return add_ranges(p, set, members.ranges, members.range_count, is_negated);
}

static const qn_character_range digits[] = {{'0', '9'}};
static const qn_character_range word_characters[] = {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
static const qn_character_range line_ends[] = {{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}};
static const qn_character_range spaces[] = {
    {'\t', '\r'},     {' ', ' '},       {0xA0, 0xA0},     {0x1680, 0x1680}, {0x2000, 0x200A},
    {0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}, {0xFEFF, 0xFEFF},
};

static const struct {
    uint32_t letter;
    const qn_character_range *ranges;
    size_t count;
} class_escapes[] = {
    {'d', digits, QN_COUNT(digits)},
    {'w', word_characters, QN_COUNT(word_characters)},
    {'s', spaces, QN_COUNT(spaces)},
};

// After \u.
static bool parse_code_point(parser *p, uint32_t *character) {
    bool is_sound = take(p, "{") ? take_digits(p, 16, SIZE_MAX, character) > 0 && take(p, "}")
                                 : take_digits(p, 16, 4, character) == 4;
    parser after = *p;
    uint32_t low = 0;
    if (*character >= QN_FIRST_SURROGATE && *character < QN_FIRST_LOW_SURROGATE && take(&after, "\\u") &&
        take_digits(&after, 16, 4, &low) == 4 && low >= QN_FIRST_LOW_SURROGATE && low <= QN_LAST_SURROGATE) {
        *character = 0x10000 + ((*character - QN_FIRST_SURROGATE) << 10) + (low - QN_FIRST_LOW_SURROGATE);
        *p = after;
    }
    return (is_sound && *character <= QN_LAST_CHARACTER) || refuse(p, "a malformed \\u");
}

static bool is_letter(uint32_t character) {
    return (character | 0x20) >= 'a' && (character | 0x20) <= 'z';
}

// After a backslash. An escape for a class adds to `set`, and gives NO_CHARACTER.
static bool parse_escape(parser *p, qn_regex *set, uint32_t *character) {
    uint32_t letter = 0;
    *character = NO_CHARACTER;
    if (!take_character(p, &letter)) {
        return false;
    }
    for (size_t at = 0; at < QN_COUNT(class_escapes); at++) {
        if ((letter | 0x20) == class_escapes[at].letter) {
            return add_ranges(p, set, class_escapes[at].ranges, class_escapes[at].count, letter < 'a');
        }
    }

    static const char controls[] = "btnvfr"; // U+0008 to U+000D
    const char *control = is_letter(letter) ? strchr(controls, (int)letter) : NULL;
    if (control) {
        *character = '\b' + (uint32_t)(control - controls);
    } else if (letter == 'p' || letter == 'P') {
        return add_category(p, set, letter == 'P');
    } else if (letter == 'u') {
        return parse_code_point(p, character);
    } else if (letter == 'x') {
        return take_digits(p, 16, 2, character) == 2 || refuse(p, "a malformed \\x");
    } else if (letter == 'c' && p->at < p->end && is_letter((uint8_t)*p->at)) {
        *character = (uint8_t)*p->at++ % 32;
    } else if (letter == '0') {
        return take_digits(p, 10, 1, character) == 0 || refuse(p, "an octal escape");
    } else if (is_letter(letter) || (letter >= '1' && letter <= '9')) {
        return refuse(p, "a back-reference, or an escape that ECMA-262 does not have");
    } else {
        *character = letter;
    }
    return true;
}

static bool parse_member(parser *p, qn_regex *set, uint32_t *character) {
    return take(p, "\\") ? parse_escape(p, set, character) : take_character(p, character);
}

// After [.
static bool parse_class(parser *p, qn_regex *set) {
    bool is_negated = take(p, "^");
    qn_regex members = {0};
    while (!take(p, "]")) {
        uint32_t ends[2] = {NO_CHARACTER, NO_CHARACTER};
        if (is_next(p, "[:")) {
            return refuse(p, "a POSIX class");
        }
        if (!parse_member(p, &members, &ends[0])) {
            return false;
        }
        bool has_dash = !is_next(p, "-]") && take(p, "-");
        if (has_dash && !parse_member(p, &members, &ends[1])) {
            return false;
        }

        if (ends[0] != NO_CHARACTER && ends[1] != NO_CHARACTER) {
            if (ends[0] > ends[1]) {
                return refuse(p, "a range that runs backwards");
            }
            add_range(p, &members, ends[0], ends[1]);
            continue;
        }
        // Beside a class, as in [\w-.], the dash is itself.
        const uint32_t singles[] = {ends[0], ends[1], has_dash ? '-' : NO_CHARACTER};
        for (size_t at = 0; at < QN_COUNT(singles); at++) {
            if (singles[at] != NO_CHARACTER) {
                add_range(p, &members, singles[at], singles[at]);
            }
        }
    }
    merge_ranges(p, &members);
    return add_ranges(p, set, members.ranges, members.range_count, is_negated);
}

static bool parse_set(parser *p, qn_regex *set) {
    if (take(p, "[")) {
        return parse_class(p, set);
    }
    if (take(p, ".")) {
        return add_ranges(p, set, line_ends, QN_COUNT(line_ends), true);
    }
    if (is_next(p, "\\b") || is_next(p, "\\B")) {
        return refuse(p, "a word boundary");
    }
    uint32_t character = 0;
    return parse_member(p, set, &character) && (character == NO_CHARACTER || add_range(p, set, character, character));
}

// ---- Structure ------------------------------------------------------------------------------------------------------

static qn_regex *parse_choice(parser *p);

// After (.
static qn_regex *parse_group(parser *p) {
    qn_regex_kind kind = take(p, "?=") ? QN_REGEX_AHEAD : take(p, "?!") ? QN_REGEX_NOT_AHEAD : QN_REGEX_SEQUENCE;
    if (is_next(p, "?<=") || is_next(p, "?<!")) {
        refuse(p, "a lookbehind");
    } else if (take(p, "?<") || take(p, "?P<")) {
        const char *close = memchr(p->at, '>', (size_t)(p->end - p->at));
        p->at = close ? close + 1 : p->end;
    } else if (!take(p, "?:") && is_next(p, "?")) {
        refuse(p, "flags, or a kind of group that ECMA-262 does not have");
    }
    if (++p->depth > MOST_NESTING) {
        refuse(p, "more than 64 levels of groups");
    }

    qn_regex *group = qn_has_failed(p->shop) ? NULL : adopt(make(p, kind), parse_choice(p));
    p->depth--;
    return group && (take(p, ")") || refuse(p, "a ( that nothing closes")) ? group : NULL;
}

// A brace that begins no count is itself, and is left.
static bool take_quantifier(parser *p, uint32_t *least, uint32_t *most) {
    *least = is_next(p, "+");
    *most = is_next(p, "?") ? 1 : QN_UNBOUNDED;
    if (take(p, "*") || take(p, "+") || take(p, "?")) {
        return true;
    }

    parser after = *p;
    if (is_next(p, "{,")) {
        return refuse(p, "a count with no lower bound, which dialects read differently");
    }
    if (!take(&after, "{") || take_digits(&after, 10, SIZE_MAX, least) == 0) {
        return false;
    }
    *most = *least;
    if (take(&after, ",") && take_digits(&after, 10, SIZE_MAX, most) == 0) {
        *most = QN_UNBOUNDED;
    }
    if (!take(&after, "}")) {
        return false;
    }
    *p = after;
    return (*least <= *most && *least <= LARGEST_COUNT) || refuse(p, "a count that is too large, or runs backwards");
}

static qn_regex *parse_atom(parser *p) {
    uint32_t least = 0;
    uint32_t most = 0;
    if (take_quantifier(p, &least, &most)) {
        refuse(p, "a quantifier with nothing to repeat");
        return NULL;
    }
    if (take(p, "(")) {
        return parse_group(p);
    }

    qn_regex *atom = make(p, take(p, "^") ? QN_REGEX_START : take(p, "$") ? QN_REGEX_END : QN_REGEX_SET);
    return atom && (atom->kind != QN_REGEX_SET || parse_set(p, atom)) ? atom : NULL;
}

static qn_regex *parse_sequence(parser *p) {
    qn_regex *sequence = make(p, QN_REGEX_SEQUENCE);
    while (sequence && p->at < p->end && !is_next(p, "|") && !is_next(p, ")")) {
        qn_regex *item = parse_atom(p);
        qn_regex repeat = {.kind = QN_REGEX_REPEAT, .last_child = item};
        if (item && take_quantifier(p, &repeat.least, &repeat.most)) {
            take(p, "?"); // laziness changes which match is found, not whether one is
            item = qn_take_copy(p->shop, &repeat, 1, sizeof repeat);
        }
        sequence = adopt(sequence, item);
    }
    return sequence;
}

static qn_regex *parse_choice(parser *p) {
    qn_regex *choice = make(p, QN_REGEX_CHOICE);
    do {
        choice = adopt(choice, parse_sequence(p));
    } while (choice && take(p, "|"));
    return choice;
}

qn_regex *qn_regex_parse(qn_workshop *shop, const char *pattern, size_t size) {
    parser p = {.shop = shop, .at = pattern, .end = pattern + size};
    qn_regex *root = parse_choice(&p);
    if (p.at < p.end) {
        refuse(&p, "a ) that closes nothing");
    }
    return qn_has_failed(shop) ? NULL : root;
}
