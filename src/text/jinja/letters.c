// Classes of characters and changes of case, as Python has them.
#include "text/jinja/letters.h"

#include <utf8proc.h>

#include "text/jinja/text.h"

enum {
    CAPITAL_I_WITH_DOT = 0x130,
    COMBINING_DOT_ABOVE = 0x307,
    CAPITAL_SIGMA = 0x3A3,
    FINAL_SIGMA = 0x3C2,
    LONGEST_FOLD = 4,
};

static bool in_categories(uint32_t character, utf8proc_category_t first, utf8proc_category_t last) {
    utf8proc_category_t category = utf8proc_category((utf8proc_int32_t)character);
    return category >= first && category <= last;
}

bool qn_jinja_is_space(uint32_t character) {
    if (character < 0x80) {
        return (character >= '\t' && character <= '\r') || (character >= 0x1C && character <= ' ');
    }
    return character == 0x85 || in_categories(character, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool qn_jinja_is_line_break(uint32_t character) {
    return (character >= '\n' && character <= '\r') || (character >= 0x1C && character <= 0x1E) || character == 0x85 ||
           character == 0x2028 || character == 0x2029;
}

bool qn_jinja_is_letter(uint32_t character) {
    return in_categories(character, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO);
}

bool qn_jinja_is_decimal(uint32_t character) {
    return in_categories(character, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_ND);
}

// utf8proc has no numeric types, so raised, lowered and circled digits are found by what they decompose to.
bool qn_jinja_is_digit(uint32_t character) {
    utf8proc_int32_t plain[LONGEST_FOLD];
    utf8proc_ssize_t count =
        utf8proc_decompose_char((utf8proc_int32_t)character, plain, LONGEST_FOLD, UTF8PROC_COMPAT, NULL);
    return count == 1 && qn_jinja_is_decimal((uint32_t)plain[0]);
}

bool qn_jinja_is_numeric(uint32_t character) {
    return in_categories(character, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool qn_jinja_is_alphanumeric(uint32_t character) {
    return qn_jinja_is_letter(character) || qn_jinja_is_numeric(character);
}

bool qn_jinja_is_word(uint32_t character) {
    return character == '_' || qn_jinja_is_alphanumeric(character);
}

bool qn_jinja_is_printable(uint32_t character) {
    return character == ' ' || in_categories(character, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

static bool is_upper(uint32_t character) {
    return in_categories(character, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LU);
}

static bool is_lower(uint32_t character) {
    return in_categories(character, UTF8PROC_CATEGORY_LL, UTF8PROC_CATEGORY_LL);
}

static bool is_cased(uint32_t character) {
    return in_categories(character, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LT);
}

// What a character becomes, given the one before it: upper, lower, title or folded case.
static jinja_case case_for(jinja_case change, uint32_t character, uint32_t previous, bool first) {
    switch (change) {
    case JINJA_CAPITALIZE:
        return first ? JINJA_TITLE : JINJA_LOWER;
    case JINJA_TITLE:
        return is_cased(previous) ? JINJA_LOWER : JINJA_TITLE;
    case JINJA_TITLE_WORDS:
        return first || qn_jinja_is_space(previous) ||
                       (previous > 0 && previous < 0x80 && strchr("-({[<", (int)previous))
                   ? JINJA_UPPER
                   : JINJA_LOWER;
    case JINJA_SWAP_CASE:
        return is_upper(character) ? JINJA_LOWER : JINJA_UPPER;
    default:
        return change;
    }
}

// utf8proc maps one character to one. Those that become several (ß, ﬁ) are the ones that fold to several.
static void append_in_case(jinja_run *run, jinja_value *target, uint32_t character, jinja_case wanted, uint8_t origin) {
    utf8proc_int32_t parts[LONGEST_FOLD] = {(utf8proc_int32_t)character};
    utf8proc_ssize_t count = 1;
    if (wanted == JINJA_FOLD_CASE || (wanted != JINJA_LOWER && character >= 0x80 && !is_upper(character))) {
        count = utf8proc_decompose_char(parts[0], parts, LONGEST_FOLD, UTF8PROC_CASEFOLD, NULL);
    } else if (wanted == JINJA_LOWER && character == CAPITAL_I_WITH_DOT) {
        parts[count++] = COMBINING_DOT_ABOVE;
    }

    for (utf8proc_ssize_t i = 0; i < count; i++) {
        utf8proc_int32_t part = parts[i];
        if (wanted == JINJA_UPPER) {
            part = utf8proc_toupper(part);
        } else if (wanted == JINJA_TITLE && i == 0) {
            part = utf8proc_totitle(part);
        } else if (wanted != JINJA_FOLD_CASE) {
            part = utf8proc_tolower(part);
        }
        qn_jinja_append_character(run, target, (uint32_t)part, origin);
    }
}

jinja_value qn_jinja_change_case(jinja_run *run, jinja_value string, jinja_case change) {
    jinja_value result = qn_jinja_with_flavor(qn_jinja_literal(""), string.flavor);
    uint32_t previous = 0;
    for (size_t offset = 0; offset < string.size && qn_jinja_spend(run, 1);) {
        size_t start = offset;
        uint32_t character = qn_jinja_next_character(string, &offset);
        jinja_case wanted = case_for(change, character, previous, start == 0);

        size_t next = offset;
        if (character == CAPITAL_SIGMA && wanted == JINJA_LOWER && is_cased(previous) &&
            (next == string.size || !is_cased(qn_jinja_next_character(string, &next)))) {
            character = FINAL_SIGMA;
        }
        append_in_case(run, &result, character, wanted, qn_jinja_origin_at(string, start));
        previous = character;
    }
    return result;
}

bool qn_jinja_has_case(jinja_run *run, jinja_value string, jinja_case expected) {
    bool any_cased = false;
    uint32_t previous = 0;
    for (size_t offset = 0; offset < string.size && qn_jinja_spend(run, 1);) {
        uint32_t character = qn_jinja_next_character(string, &offset);
        if (is_cased(character)) {
            if (is_lower(character) != (case_for(expected, character, previous, false) == JINJA_LOWER)) {
                return false;
            }
            any_cased = true;
        }
        previous = character;
    }
    return any_cased;
}
