// The rules of a JSON value: one for each case that is reached, which is a choice among the types that it allows.
#include "text/grammar/schema/compiler.h"

#include "text/grammar/regex.h"

// Short enough to be finite as a double and, with no fraction or exponent, to fit an int64.
static const char any_number[] = "^-?(0|[1-9]\\d{0,17})(\\.\\d{1,20})?([eE][+-]?\\d{1,2})?$";

qn_rule qn_compile_cases(qn_compiler *compiler, qn_cases cases, qn_place place) {
    qn_rule *rules = qn_take(compiler->shop, cases.count, sizeof *rules);
    for (size_t at = 0; rules && at < cases.count; at++) {
        qn_case c = cases.items[at];
        const void *key = c.count > 0 ? (const void *)c.terms : "";
        qn_memo_entry *entry = qn_memo_find(compiler->shop, &compiler->rules[place], key, c.count * sizeof *c.terms);
        if (!entry || !qn_grow(compiler->shop, &compiler->tasks, &compiler->task_capacity, compiler->task_count + 1,
                               sizeof *compiler->tasks)) {
            return QN_RULE_NEVER;
        }
        if (!entry->is_known) {
            entry->is_known = true;
            entry->number = qn_grammar_declare(compiler->grammar);
            compiler->tasks[compiler->task_count++] = (qn_task){c, place, entry->number};
        }
        rules[at] = entry->number;
    }
    return rules ? qn_grammar_choice(compiler->grammar, rules, cases.count) : QN_RULE_NEVER;
}

// ---- Strings and numbers --------------------------------------------------------------------------------------------

qn_word qn_spell_string(qn_workshop *shop, qn_word text) {
    static const char escaped[] = "\"\\\b\f\n\r\t";
    static const char letters[] = "\"\\bfnrt";
    const size_t longest_escape = sizeof "\\u0000";
    char *out = qn_take(shop, text.size + 1, longest_escape);
    if (!out) {
        return (qn_word){"", 0};
    }

    size_t size = 0;
    out[size++] = '"';
    for (size_t at = 0; at < text.size; at++) {
        const char *special = memchr(escaped, text.bytes[at], sizeof escaped - 1);
        if (special) {
            out[size++] = '\\';
            out[size++] = letters[special - escaped];
        } else if ((uint8_t)text.bytes[at] < 0x20) {
            size += qn_print(out + size, longest_escape, "\\u%04x", (unsigned)text.bytes[at]);
        } else {
            out[size++] = text.bytes[at];
        }
    }
    out[size++] = '"';
    return (qn_word){out, size};
}

qn_rule qn_compile_quoted(qn_compiler *compiler, qn_characters characters) {
    characters.escapes = characters.automaton ? QN_ESCAPES_NEEDED : QN_ESCAPES_ANY;
    qn_rule text = qn_grammar_characters(compiler->grammar, characters);
    return QN_SEQUENCE(compiler->grammar, compiler->quote, text, compiler->quote);
}

static bool has_raw_strings(const qn_compiler *compiler, qn_place place) {
    return place == QN_PLACE_IN_TAGS || compiler->style.quote != QN_RULE_NEVER;
}

static qn_rule enclose_raw(qn_compiler *compiler, qn_rule text, qn_place place) {
    qn_rule quote = place == QN_PLACE_IN_TAGS ? QN_RULE_EMPTY : compiler->style.quote;
    return QN_SEQUENCE(compiler->grammar, quote, text, quote);
}

static qn_rule compile_string(qn_compiler *compiler, qn_case c, qn_place place) {
    qn_characters characters = qn_case_characters(&compiler->document, c);
    if (!has_raw_strings(compiler, place)) {
        return qn_compile_quoted(compiler, characters);
    }
    characters.automaton = qn_automaton_both(compiler->shop, characters.automaton, compiler->raw_text);
    return enclose_raw(compiler, qn_grammar_characters(compiler->grammar, characters), place);
}

static const qn_automaton *find_numbers(qn_compiler *compiler, const qn_number_range *range) {
    if (!range->has_bound[QN_LOWER] && !range->has_bound[QN_UPPER] && range->step == 0) {
        return qn_grammar_pattern(compiler->grammar, any_number, strlen(any_number));
    }
    qn_memo_entry *entry = qn_memo_find(compiler->shop, &compiler->grammar->ranges, range, sizeof *range);
    if (entry && !entry->pointer) {
        entry->pointer = qn_range_automaton(compiler->shop, range);
    }
    return entry ? entry->pointer : NULL;
}

static qn_rule compile_number(qn_compiler *compiler, qn_case c) {
    qn_number_range range;
    qn_case_range(&compiler->document, c, &range);
    if (qn_has_failed(compiler->shop)) {
        return QN_RULE_NEVER;
    }

    const qn_automaton *automaton = find_numbers(compiler, &range);
    json_object *stepped = qn_case_schema_with(c, "multipleOf");
    if (!automaton && stepped) {
        qn_blame_keyword(&compiler->document, stepped, "multipleOf");
        range.step = (qn_case_types(c) & QN_JSON_FRACTION) == 0;
        range.step_places = 0;
        automaton = find_numbers(compiler, &range);
    }
    return qn_grammar_characters(compiler->grammar, (qn_characters){.automaton = automaton, .most = QN_UNBOUNDED});
}

// ---- Arrays ---------------------------------------------------------------------------------------------------------

qn_rule qn_compile_list(qn_compiler *compiler, qn_list list, const qn_punctuation *punctuation) {
    list.lead = punctuation->lead;
    list.separator = punctuation->separator;
    list.close = punctuation->close;
    return QN_SEQUENCE(compiler->grammar, punctuation->open, qn_grammar_list(compiler->grammar, list));
}

// Those of `cases` that meet what a term says of an array's item.
static qn_cases with_item(qn_document *document, qn_cases cases, const qn_term *term, size_t index) {
    if (qn_term_is_value(term)) {
        qn_term item = {.value = json_object_array_get_idx(term->value, index)};
        return index < qn_item_count(term->value) ? qn_cases_with_term(document, cases, item) : (qn_cases){0};
    }

    const json_object *prefix = qn_keyword(term->schema, "prefixItems");
    json_object *items = qn_keyword(term->schema, "items");
    if (index < qn_item_count(prefix)) {
        cases = qn_cases_with_schema(document, cases, json_object_array_get_idx(prefix, index));
    }
    if (json_object_is_type(items, json_type_array)) {
        json_object *own = json_object_array_get_idx(items, index);
        return qn_cases_with_schema(document, cases, own ? own : qn_keyword(term->schema, "additionalItems"));
    }
    return index < qn_item_count(prefix) ? cases : qn_cases_with_schema(document, cases, items);
}

static qn_rule compile_item(qn_compiler *compiler, qn_case c, size_t index, size_t count) {
    qn_cases cases = qn_cases_any();
    for (size_t at = 0; at < c.count && qn_spend(compiler->shop, count); at++) {
        cases = with_item(&compiler->document, cases, &c.terms[at], index);
    }
    return qn_compile_cases(compiler, cases, QN_PLACE_ANY);
}

static qn_rule compile_array(qn_compiler *compiler, qn_case c) {
    qn_bounds bounds = qn_case_bounds(c, "minItems", "maxItems");
    size_t count = 0;
    for (size_t at = 0; at < c.count; at++) {
        json_object *schema = c.terms[at].schema;
        bounds.least = (uint32_t)qn_max(bounds.least, qn_item_count(c.terms[at].value));
        count = qn_max(count, qn_item_count(c.terms[at].value));
        count = qn_max(count, qn_item_count(qn_keyword(schema, "prefixItems")));
        count = qn_max(count, qn_item_count(qn_keyword(schema, "items")));
        if (bounds.most > 1 && json_object_get_boolean(qn_keyword(schema, "uniqueItems"))) {
            qn_refuse_keyword(&compiler->document, schema, "uniqueItems", "Quern does not compare an array's items");
        }
    }

    qn_rule *items = qn_take(compiler->shop, count, sizeof *items);
    bool *is_required = qn_take(compiler->shop, count, sizeof *is_required);
    for (size_t at = 0; items && is_required && at < count; at++) {
        items[at] = compile_item(compiler, c, at, count);
        is_required[at] = at < bounds.least;
    }
    qn_list list = {
        .order = QN_ORDER_ARRAY,
        .items = items,
        .is_required = is_required,
        .count = (uint32_t)count,
        .extra = compile_item(compiler, c, count, count),
        .least = bounds.least,
        .most = bounds.most,
    };
    return qn_compile_list(compiler, list, &compiler->brackets);
}

// ---- enum and const -------------------------------------------------------------------------------------------------

// A case's values, by how they are written.
typedef struct spellings {
    qn_word *words;
    size_t word_count;
    qn_word *raw_strings;
    size_t raw_count;
    qn_rule *rules; // of arrays and objects
    size_t rule_count;
} spellings;

static void spell_strings(qn_compiler *compiler, qn_case c, qn_values values, qn_place place, spellings *out) {
    qn_characters characters = qn_case_characters(&compiler->document, c);
    for (size_t at = 0; at < values.count; at++) {
        qn_word text = qn_string_of(values.items[at]);
        if (!text.bytes || !qn_spend(compiler->shop, text.size) || !qn_characters_accept(&characters, text)) {
            continue;
        }
        if (!has_raw_strings(compiler, place)) {
            out->words[out->word_count++] = qn_spell_string(compiler->shop, text);
        } else if (qn_automaton_accepts(compiler->raw_text, text.bytes, text.size)) {
            out->raw_strings[out->raw_count++] =
                (qn_word){qn_take_copy(compiler->shop, text.bytes, text.size, 1), text.size};
        }
    }
}

static void spell_numbers(qn_compiler *compiler, qn_case c, qn_values values, spellings *out) {
    qn_number_range range;
    qn_case_range(&compiler->document, c, &range);
    for (size_t at = 0; at < values.count && qn_spend(compiler->shop, sizeof range); at++) {
        qn_decimal number;
        char text[QN_DECIMAL_TEXT_SIZE];
        if (qn_decimal_read(values.items[at], &number) && qn_range_holds(&range, &number)) {
            size_t size = qn_decimal_spell(&number, text);
            out->words[out->word_count++] = (qn_word){qn_take_copy(compiler->shop, text, size, 1), size};
        }
    }
}

// An array or an object is one more term, so that the case's other keywords apply to its parts.
static void spell_other(qn_compiler *compiler, qn_case c, json_object *value, qn_place place, spellings *out) {
    unsigned type = qn_type_of_value(value);
    if (type == QN_JSON_NULL || type == QN_JSON_BOOLEAN) {
        const char *text = !value ? "null" : json_object_get_boolean(value) ? "true" : "false";
        out->words[out->word_count++] = (qn_word){text, strlen(text)};
        return;
    }
    if (type == QN_JSON_ARRAY || type == QN_JSON_OBJECT) {
        qn_cases exact = qn_cases_with_term(&compiler->document, (qn_cases){&c, 1}, (qn_term){.value = value});
        if (exact.count > 0) {
            out->rules[out->rule_count++] = type == QN_JSON_ARRAY ? compile_array(compiler, exact.items[0])
                                                                  : qn_compile_object(compiler, exact.items[0], place);
        }
    }
}

static qn_rule compile_values(qn_compiler *compiler, qn_case c, qn_values values, unsigned types, qn_place place) {
    spellings out = {
        .words = qn_take(compiler->shop, values.count, sizeof *out.words),
        .raw_strings = qn_take(compiler->shop, values.count, sizeof *out.raw_strings),
        .rules = qn_take(compiler->shop, values.count, sizeof *out.rules),
    };
    if (!out.words || !out.raw_strings || !out.rules) {
        return QN_RULE_NEVER;
    }

    unsigned found = 0;
    for (size_t at = 0; at < values.count; at++) {
        unsigned type = qn_type_of_value(values.items[at]) & types;
        found |= type;
        if (type != 0) {
            spell_other(compiler, c, values.items[at], place, &out);
        }
    }
    if (found & QN_JSON_STRING) {
        spell_strings(compiler, c, values, place, &out);
    }
    if (found & (QN_JSON_INTEGER | QN_JSON_FRACTION)) {
        spell_numbers(compiler, c, values, &out);
    }

    qn_grammar *grammar = compiler->grammar;
    qn_rule words = qn_grammar_words(grammar, out.words, out.word_count);
    qn_rule raw = enclose_raw(compiler, qn_grammar_words(grammar, out.raw_strings, out.raw_count), place);
    qn_rule others = qn_grammar_choice(grammar, out.rules, out.rule_count);
    return QN_CHOICE(grammar, words, raw, others);
}

// ---- Values ---------------------------------------------------------------------------------------------------------

static void run_task(qn_compiler *compiler, qn_task task) {
    qn_grammar *grammar = compiler->grammar;
    unsigned types = qn_case_types(task.c) & (task.place == QN_PLACE_OUTERMOST ? QN_JSON_OBJECT : QN_JSON_ANY);
    qn_rule choices[7];
    size_t count = 0;

    qn_values values;
    if (qn_case_values(&compiler->document, task.c, &values)) {
        choices[count++] = compile_values(compiler, task.c, values, types, task.place);
        types = 0;
    }
    if (types & QN_JSON_NULL) {
        choices[count++] = qn_grammar_text(grammar, "null");
    }
    if (types & QN_JSON_BOOLEAN) {
        choices[count++] = qn_grammar_text(grammar, "true");
        choices[count++] = qn_grammar_text(grammar, "false");
    }
    if (types & QN_JSON_INTEGER) {
        choices[count++] = compile_number(compiler, task.c);
    }
    if (types & QN_JSON_STRING) {
        choices[count++] = compile_string(compiler, task.c, task.place);
    }
    if (types & QN_JSON_ARRAY) {
        choices[count++] = compile_array(compiler, task.c);
    }
    if (types & QN_JSON_OBJECT) {
        choices[count++] = qn_compile_object(compiler, task.c, task.place);
    }
    qn_grammar_define(grammar, task.rule, choices, count);
}

// Text that a reader takes whole if it stops at the first `end`: it holds none, and none begins in it.
static const qn_automaton *text_before(qn_grammar *grammar, const char *end) {
    qn_workshop *shop = &grammar->shop;
    size_t size = strlen(end);
    qn_regex_text pattern = {0};
    qn_regex_append(shop, &pattern, "\\x00");
    for (size_t start = 1; start <= size; start++) {
        if (memcmp(end, end + start, size - start) == 0) {
            qn_regex_append(shop, &pattern, "|");
            qn_regex_append_literal(shop, &pattern, end, start, false);
            qn_regex_append(shop, &pattern, start < size ? "$" : "");
        }
    }
    return qn_automaton_except(shop, NULL, qn_grammar_pattern(grammar, pattern.text, pattern.size));
}

static void choose_spelling(qn_compiler *compiler) {
    qn_grammar *g = compiler->grammar;
    const qn_json_style *style = &compiler->style;
    bool is_tight = style->quote != QN_RULE_NEVER;
    qn_rule space = is_tight ? QN_RULE_EMPTY : qn_grammar_space(g);
    qn_rule comma = QN_SEQUENCE(g, qn_grammar_text(g, ","), space);
    compiler->brackets =
        (qn_punctuation){qn_grammar_text(g, "["), space, comma, QN_SEQUENCE(g, space, qn_grammar_text(g, "]"))};
    compiler->braces =
        (qn_punctuation){qn_grammar_text(g, "{"), space, comma, QN_SEQUENCE(g, space, qn_grammar_text(g, "}"))};
    compiler->colon = QN_CHOICE(g, qn_grammar_text(g, ":"), is_tight ? QN_RULE_NEVER : qn_grammar_text(g, ": "));
    compiler->quote = qn_grammar_text(g, "\"");

    if (is_tight || style->before_key) {
        const char *end = style->before_key ? style->after_value : style->quote_text;
        compiler->raw_text = text_before(g, end ? end : "");
    }
}

static qn_rule compile_document(qn_grammar *grammar, json_object *schema, qn_json_style style) {
    qn_compiler compiler = {
        .document = {.grammar = grammar, .shop = &grammar->shop, .root = schema, .is_lenient = style.is_lenient},
        .grammar = grammar,
        .shop = &grammar->shop,
        .style = style,
    };
    if (schema && !json_object_is_type(schema, json_type_object) && !json_object_is_type(schema, json_type_boolean)) {
        qn_error_set(&grammar->shop.error, QUERN_ERROR_ARGUMENT, "a schema must be an object, true or false");
    }
    choose_spelling(&compiler);

    qn_rule first = (qn_rule)grammar->node_count;
    qn_place place = style.is_object || style.before_key ? QN_PLACE_OUTERMOST : QN_PLACE_ANY;
    qn_rule rule = qn_compile_cases(&compiler, qn_cases_with_schema(&compiler.document, qn_cases_any(), schema), place);
    for (size_t at = 0; at < compiler.task_count && !qn_has_failed(compiler.shop); at++) {
        run_task(&compiler, compiler.tasks[at]);
    }
    qn_grammar_settle(grammar, first);

    if (!qn_has_failed(compiler.shop) && grammar->nodes[rule].depth == QN_UNMATCHABLE) {
        qn_error_set(&grammar->shop.error, QUERN_ERROR_ARGUMENT,
                     "no %s can meet it: its keywords contradict each other, or need more than %d levels of nesting",
                     place == QN_PLACE_OUTERMOST ? "object" : "value", QN_MOST_NESTED_LISTS);
    }
    return qn_has_failed(compiler.shop) ? QN_RULE_NEVER : rule;
}

qn_rule qn_grammar_json(qn_grammar *grammar, json_object *schema, const qn_json_style *style) {
    const uint64_t enough_for_any_value = 500000;
    qn_workshop *shop = &grammar->shop;
    if (qn_has_failed(shop)) {
        return QN_RULE_NEVER;
    }

    qn_rule rule = compile_document(grammar, schema, style ? *style : (qn_json_style){0});
    if (style && style->is_lenient && qn_has_failed(shop) && shop->error.status != QUERN_ERROR_MEMORY) {
        shop->error.status = QUERN_OK;
        shop->spent = qn_min(shop->spent, QN_GRAMMAR_BUDGET - enough_for_any_value);
        rule = compile_document(grammar, NULL, *style);
    }
    return rule;
}
