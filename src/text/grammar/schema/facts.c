// Combines the keywords of a case's schemas.
#include "text/grammar/schema/facts.h"

#include <math.h>

#include "text/grammar/schema/formats.h"

enum {
    DECIMAL_COST = 1000 // of reading a number, in the workshop's units
};

unsigned qn_type_of_value(const json_object *value) {
    static const unsigned types[] = {
        [json_type_null] = QN_JSON_NULL,     [json_type_boolean] = QN_JSON_BOOLEAN, [json_type_int] = QN_JSON_INTEGER,
        [json_type_string] = QN_JSON_STRING, [json_type_array] = QN_JSON_ARRAY,     [json_type_object] = QN_JSON_OBJECT,
    };
    if (!json_object_is_type(value, json_type_double)) {
        return types[json_object_get_type(value)];
    }
    double number = json_object_get_double(value);
    return !isfinite(number) ? 0 : number == floor(number) ? QN_JSON_INTEGER : QN_JSON_FRACTION;
}

unsigned qn_case_types(qn_case c) {
    unsigned types = QN_JSON_ANY;
    for (size_t at = 0; at < c.count; at++) {
        types &= qn_declared_types(c.terms[at].schema);
    }
    return types;
}

json_object *qn_case_schema_with(qn_case c, const char *name) {
    for (size_t at = 0; at < c.count; at++) {
        if (qn_keyword(c.terms[at].schema, name)) {
            return c.terms[at].schema;
        }
    }
    return NULL;
}

// ---- enum and const -------------------------------------------------------------------------------------------------

static bool are_equal_numbers(qn_workshop *shop, const json_object *a, const json_object *b) {
    qn_decimal left;
    qn_decimal right;
    return json_object_get_double(a) == json_object_get_double(b) && qn_spend(shop, DECIMAL_COST) &&
           qn_decimal_read(a, &left) && qn_decimal_read(b, &right) && qn_decimal_compare(&left, &right) == 0;
}

bool qn_values_are_equal(qn_workshop *shop, json_object *a, json_object *b) {
    unsigned type = qn_type_of_value(a);
    if (!qn_spend(shop, 8 + (uint64_t)json_object_get_string_len(a) / 8) || type != qn_type_of_value(b)) {
        return false;
    }
    if (type == QN_JSON_ARRAY) {
        bool is_equal = qn_json_length(a) == qn_json_length(b);
        for (size_t at = 0; is_equal && at < qn_json_length(a); at++) {
            is_equal = qn_values_are_equal(shop, json_object_array_get_idx(a, at), json_object_array_get_idx(b, at));
        }
        return is_equal;
    }
    if (type == QN_JSON_OBJECT) {
        QN_EACH_MEMBER(member, a) {
            json_object *other = NULL;
            if (!qn_spend(shop, 8 + strlen(member->k)) || !json_object_object_get_ex(b, member->k, &other) ||
                !qn_values_are_equal(shop, qn_member_value(member), other)) {
                return false;
            }
        }
        return json_object_object_length(a) == json_object_object_length(b);
    }
    return type == QN_JSON_INTEGER ? are_equal_numbers(shop, a, b) : json_object_equal(a, b);
}

static bool find_constant(const qn_term *term, json_object **constant) {
    *constant = term->value;
    return qn_term_is_value(term) || json_object_object_get_ex(term->schema, "const", constant);
}

// `source` is an enum that is known to hold the value, or NULL.
static bool is_listed_by_all(qn_workshop *shop, qn_case c, json_object *value, const json_object *source) {
    for (size_t at = 0; at < c.count; at++) {
        json_object *constant = NULL;
        if (find_constant(&c.terms[at], &constant) && !qn_values_are_equal(shop, value, constant)) {
            return false;
        }
        const json_object *list = qn_keyword(c.terms[at].schema, "enum");
        bool is_listed = !list || list == source;
        for (size_t index = 0; !is_listed && index < qn_json_length(list) && !qn_has_failed(shop); index++) {
            is_listed = qn_values_are_equal(shop, value, json_object_array_get_idx(list, index));
        }
        if (!is_listed) {
            return false;
        }
    }
    return true;
}

bool qn_case_values(qn_document *document, qn_case c, qn_values *values) {
    json_object *constant = NULL;
    bool has_constant = false;
    qn_spend_on_case(document, c, 0);
    for (size_t at = 0; !has_constant && at < c.count; at++) {
        has_constant = find_constant(&c.terms[at], &constant);
    }
    const json_object *list = has_constant ? NULL : qn_keyword(qn_case_schema_with(c, "enum"), "enum");
    if (!has_constant && !list) {
        return false;
    }

    size_t count = list ? qn_json_length(list) : 1;
    unsigned types = qn_case_types(c);
    *values = (qn_values){qn_take(document->shop, count, sizeof(json_object *)), 0};
    for (size_t at = 0; values->items && at < count && qn_spend(document->shop, 20 * c.count); at++) {
        json_object *value = list ? json_object_array_get_idx(list, at) : constant;
        values->items[values->count] = value;
        values->count += (qn_type_of_value(value) & types) != 0 && is_listed_by_all(document->shop, c, value, list);
    }
    return true;
}

// ---- Bounds ---------------------------------------------------------------------------------------------------------

// No reply is as long as the largest count, so those beyond it need not be told apart.
qn_bounds qn_case_bounds(qn_case c, const char *least_name, const char *most_name) {
    double least = 0;
    double most = QN_UNBOUNDED;
    for (size_t at = 0; at < c.count; at++) {
        const json_object *lower = qn_keyword(c.terms[at].schema, least_name);
        const json_object *upper = qn_keyword(c.terms[at].schema, most_name);
        least = lower ? fmax(least, json_object_get_double(lower)) : least;
        most = upper ? fmin(most, json_object_get_double(upper)) : most;
    }
    return (qn_bounds){(uint32_t)fmin(least, QN_UNBOUNDED), (uint32_t)most};
}

static void read_bounds(qn_workshop *shop, qn_case c, qn_number_range *range) {
    static const char *const names[][2] = {{"minimum", "exclusiveMinimum"}, {"maximum", "exclusiveMaximum"}};
    memset(range, 0, sizeof *range);
    for (size_t at = 0; at < c.count; at++) {
        for (int side = QN_LOWER; side <= QN_UPPER; side++) {
            const json_object *inclusive = qn_keyword(c.terms[at].schema, names[side][0]);
            const json_object *exclusive = qn_keyword(c.terms[at].schema, names[side][1]);
            bool has_flag = json_object_is_type(exclusive, json_type_boolean) && json_object_get_boolean(exclusive);
            qn_decimal bound;
            if (inclusive && qn_spend(shop, DECIMAL_COST) && qn_decimal_read(inclusive, &bound)) {
                qn_range_bound(range, side, &bound, has_flag);
            }
            if (exclusive && qn_spend(shop, DECIMAL_COST) && qn_decimal_read(exclusive, &bound)) {
                qn_range_bound(range, side, &bound, true);
            }
        }
    }
}

static void add_number_format(qn_number_range *range, const qn_schema_format *format) {
    for (int side = QN_LOWER; format && side <= QN_UPPER && format->bounds[side]; side++) {
        qn_decimal bound;
        qn_decimal_parse(format->bounds[side], &bound);
        qn_range_bound(range, side, &bound, false);
        range->step |= format->is_whole;
    }
}

void qn_case_range(qn_document *document, qn_case c, qn_number_range *range) {
    qn_case bounded = document->is_rough || !qn_spend_on_case(document, c, 0) ? (qn_case){0} : c;
    read_bounds(document->shop, bounded, range);
    range->step = (qn_case_types(c) & QN_JSON_FRACTION) == 0;
    for (size_t at = 0; at < bounded.count; at++) {
        add_number_format(range, qn_schema_format_named(qn_string_of(qn_keyword(c.terms[at].schema, "format"))));
    }

    for (size_t at = 0; at < bounded.count; at++) {
        const json_object *multiple = qn_keyword(c.terms[at].schema, "multipleOf");
        qn_decimal step;
        if (multiple && qn_spend(document->shop, DECIMAL_COST) && qn_decimal_read(multiple, &step) &&
            !qn_range_step(range, &step)) {
            qn_refuse_keyword(document, c.terms[at].schema, "multipleOf", "it has too many digits");
        }
    }
}

unsigned qn_case_possible_types(qn_document *document, qn_case c) {
    unsigned types = qn_case_types(c);
    qn_values values;
    if (qn_case_values(document, c, &values)) {
        types = 0;
        for (size_t at = 0; at < values.count; at++) {
            types |= qn_type_of_value(values.items[at]);
        }
    }

    const unsigned numbers = QN_JSON_INTEGER | QN_JSON_FRACTION;
    if (types & numbers) {
        qn_number_range range;
        read_bounds(document->shop, c, &range);
        types &= qn_range_is_empty(&range) ? ~numbers : types;
    }
    qn_bounds length = qn_case_bounds(c, "minLength", "maxLength");
    qn_bounds items = qn_case_bounds(c, "minItems", "maxItems");
    types &= length.least > length.most ? ~(unsigned)QN_JSON_STRING : types;
    return types & (items.least > items.most ? ~(unsigned)QN_JSON_ARRAY : types);
}

// ---- Strings --------------------------------------------------------------------------------------------------------

static void add_pattern(qn_document *document, qn_characters *characters, json_object *schema, const char *name,
                        qn_span pattern) {
    if (pattern.size == 0 || qn_has_failed(document->shop)) {
        return;
    }
    const qn_automaton *own = qn_grammar_pattern(document->grammar, pattern.bytes, pattern.size);
    const qn_automaton *both = own ? qn_automaton_both(document->shop, characters->automaton, own) : NULL;
    characters->automaton = both ? both : characters->automaton;
    qn_blame_keyword(document, schema, name);
}

qn_characters qn_case_characters(qn_document *document, qn_case c) {
    qn_bounds length = qn_case_bounds(c, "minLength", "maxLength");
    qn_characters characters = {.least = length.least, .most = length.most};
    bool has_patterns = qn_spend_on_case(document, c, 0) && !document->is_rough;
    for (size_t at = 0; has_patterns && at < c.count; at++) {
        json_object *schema = c.terms[at].schema;
        qn_span pattern = qn_string_of(qn_keyword(schema, "pattern"));
        add_pattern(document, &characters, schema, "pattern", pattern);

        // A pattern beside an unknown format says what that means, as with zod's starts_with.
        qn_span name = qn_string_of(qn_keyword(schema, "format"));
        const qn_schema_format *format = qn_schema_format_named(name);
        if (format) {
            add_pattern(document, &characters, schema, "format", qn_span_of(format->pattern));
        } else if (name.bytes && !pattern.bytes) {
            char reason[256];
            qn_print(reason, sizeof reason, "Quern does not know the format \"%.64s\". Give a pattern too.",
                     name.bytes);
            qn_refuse_keyword(document, schema, "format", reason);
        }
    }
    return characters;
}

bool qn_characters_accept(const qn_characters *characters, qn_span text) {
    size_t length = 0;
    for (size_t at = 0; at < text.size; at++) {
        length += (uint8_t)text.bytes[at] >> 6 != 2;
    }
    return length >= characters->least && length <= characters->most &&
           qn_automaton_accepts(characters->automaton, text.bytes, text.size);
}
