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

qn_rule qn_compile_list(qn_compiler *compiler, qn_list list, const qn_punctuation *punctuation) {
    list.lead = punctuation->lead;
    list.separator = punctuation->separator;
    list.close = punctuation->close;
    return QN_SEQUENCE(compiler->grammar, punctuation->open, qn_grammar_list(compiler->grammar, list));
}

// ---- Strings and numbers --------------------------------------------------------------------------------------------

qn_span qn_spell_string(qn_workshop *shop, qn_span text) {
    char *out = qn_take(shop, text.size + 1, QN_JSON_GROWTH);
    if (!out) {
        return (qn_span){"", 0};
    }
    size_t size = qn_json_escape(out + 1, text.bytes, text.size) + 2;
    out[0] = '"';
    out[size - 1] = '"';
    return (qn_span){out, size};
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

// ---- enum and const -------------------------------------------------------------------------------------------------

// Qwen's templates write a value in tags as Python prints it. Returns how many spellings there are.
static size_t spell_constant(unsigned type, bool is_true, qn_place place, qn_span *words) {
    static const char *const constants[][2] = {{"null", "None"}, {"false", "False"}, {"true", "True"}};
    size_t count = place == QN_PLACE_IN_TAGS ? 2 : 1;
    for (size_t at = 0; at < count; at++) {
        words[at] = qn_span_of(constants[(type == QN_JSON_BOOLEAN) + is_true][at]);
    }
    return count;
}

static qn_rule compile_constants(qn_compiler *compiler, unsigned types, qn_place place) {
    qn_span words[6];
    size_t count = types & QN_JSON_NULL ? spell_constant(QN_JSON_NULL, false, place, words) : 0;
    if (types & QN_JSON_BOOLEAN) {
        count += spell_constant(QN_JSON_BOOLEAN, false, place, words + count);
        count += spell_constant(QN_JSON_BOOLEAN, true, place, words + count);
    }
    return qn_grammar_words(compiler->grammar, qn_take_copy(compiler->shop, words, count, sizeof *words), count);
}

// A case's values, by how they are written.
typedef struct spellings {
    qn_span *words;
    size_t word_count;
    qn_span *raw_strings;
    size_t raw_count;
    qn_rule *rules; // of arrays and objects
    size_t rule_count;
} spellings;

static void spell_strings(qn_compiler *compiler, qn_case c, qn_values values, qn_place place, spellings *out) {
    qn_characters characters = qn_case_characters(&compiler->document, c);
    for (size_t at = 0; at < values.count; at++) {
        qn_span text = qn_string_of(values.items[at]);
        if (!text.bytes || !qn_spend(compiler->shop, text.size) || !qn_characters_accept(&characters, text)) {
            continue;
        }
        if (!has_raw_strings(compiler, place)) {
            out->words[out->word_count++] = qn_spell_string(compiler->shop, text);
        } else if (qn_automaton_accepts(compiler->raw_text, text.bytes, text.size)) {
            out->raw_strings[out->raw_count++] =
                (qn_span){qn_take_copy(compiler->shop, text.bytes, text.size, 1), text.size};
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
            out->words[out->word_count++] = (qn_span){qn_take_copy(compiler->shop, text, size, 1), size};
        }
    }
}

// An array or an object is one more term, so that the case's other keywords apply to its parts.
static void spell_other(qn_compiler *compiler, qn_case c, json_object *value, qn_place place, spellings *out) {
    unsigned type = qn_type_of_value(value);
    if (type == QN_JSON_NULL || type == QN_JSON_BOOLEAN) {
        out->word_count += spell_constant(type, json_object_get_boolean(value), place, out->words + out->word_count);
        return;
    }
    if (type == QN_JSON_ARRAY || type == QN_JSON_OBJECT) {
        qn_cases exact = qn_cases_with_term(&compiler->document, (qn_cases){&c, 1}, (qn_term){.value = value});
        if (exact.count > 0) {
            out->rules[out->rule_count++] = type == QN_JSON_ARRAY ? qn_compile_array(compiler, exact.items[0])
                                                                  : qn_compile_object(compiler, exact.items[0], place);
        }
    }
}

static qn_rule compile_values(qn_compiler *compiler, qn_case c, qn_values values, unsigned types, qn_place place) {
    spellings out = {
        .words = qn_take(compiler->shop, 2 * values.count, sizeof *out.words),
        .raw_strings = qn_take(compiler->shop, values.count, sizeof *out.raw_strings),
        .rules = qn_take(compiler->shop, values.count, sizeof *out.rules),
    };
    if (!out.words || !out.raw_strings || !out.rules) {
        return QN_RULE_NEVER;
    }

    unsigned found = 0;
    for (size_t at = 0; at < values.count && !qn_has_failed(compiler->shop); at++) {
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

enum {
    MOST_CHOICES = 5 // among the types of a case
};

static size_t compile_types(qn_compiler *compiler, qn_case c, unsigned types, qn_place place,
                            qn_rule choices[MOST_CHOICES]) {
    if (!qn_spend_on_case(&compiler->document, c, 0)) {
        return 0;
    }
    types &= qn_case_types(c);
    size_t count = 0;
    qn_values values;
    if (qn_case_values(&compiler->document, c, &values)) {
        choices[count++] = compile_values(compiler, c, values, types, place);
        return count;
    }

    if (types & (QN_JSON_NULL | QN_JSON_BOOLEAN)) {
        choices[count++] = compile_constants(compiler, types, place);
    }
    if (types & QN_JSON_INTEGER) {
        choices[count++] = compile_number(compiler, c);
    }
    if (types & QN_JSON_STRING) {
        choices[count++] = compile_string(compiler, c, place);
    }
    if (types & QN_JSON_ARRAY) {
        choices[count++] = qn_compile_array(compiler, c);
    }
    if (types & QN_JSON_OBJECT) {
        choices[count++] = qn_compile_object(compiler, c, place);
    }
    return count;
}

qn_rule qn_compile_case(qn_compiler *compiler, qn_case c, unsigned types, qn_place place) {
    qn_rule choices[MOST_CHOICES] = {0};
    return qn_grammar_choice(compiler->grammar, choices, compile_types(compiler, c, types, place, choices));
}

static void run_task(qn_compiler *compiler, qn_task task) {
    qn_rule choices[MOST_CHOICES] = {0};
    unsigned types = task.place == QN_PLACE_OUTERMOST ? QN_JSON_OBJECT : QN_JSON_ANY;
    qn_grammar_define(compiler->grammar, task.rule, choices,
                      compile_types(compiler, task.c, types, task.place, choices));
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

static qn_rule compile_root(qn_compiler *compiler, qn_cases cases) {
    qn_grammar *grammar = compiler->grammar;
    choose_spelling(compiler);
    qn_tell_json_from_strings(compiler);

    qn_rule first = (qn_rule)grammar->node_count;
    qn_place place = compiler->style.is_object || compiler->style.before_key ? QN_PLACE_OUTERMOST : QN_PLACE_ANY;
    qn_rule rule = qn_compile_cases(compiler, cases, place);
    for (size_t at = 0; at < compiler->task_count && !qn_has_failed(compiler->shop); at++) {
        run_task(compiler, compiler->tasks[at]);
    }
    qn_grammar_merge_words(grammar, first);
    qn_grammar_settle(grammar, first);

    if (!qn_has_failed(compiler->shop) && grammar->nodes[rule].depth == QN_UNMATCHABLE) {
        qn_error_set(&grammar->shop.error, QUERN_ERROR_ARGUMENT,
                     "no %s can meet it: its keywords contradict each other, or need more than %d levels of nesting",
                     place == QN_PLACE_OUTERMOST ? "object" : "value", QN_MOST_NESTED_LISTS);
    }
    return rule;
}

void qn_compile_document(qn_grammar *grammar, qn_json_job *job, const qn_json_style *style, qn_json_care care,
                         bool is_rough) {
    qn_workshop *shop = &grammar->shop;
    json_object *schema = job->schema;
    qn_compiler compiler = {
        .document = {grammar, shop, schema, .is_lenient = care != QN_CARE_STRICT, .is_rough = is_rough},
        .grammar = grammar,
        .shop = shop,
        .style = *style,
    };
    if (schema && !json_object_is_type(schema, json_type_object) && !json_object_is_type(schema, json_type_boolean) &&
        !qn_has_failed(shop)) {
        qn_error_set(&shop->error, QUERN_ERROR_ARGUMENT, "a schema must be an object, true or false");
    }

    qn_cases cases = qn_cases_with_schema(&compiler.document, qn_cases_any(), schema);
    if (style->before_key) {
        qn_gather_tags(&compiler, cases);
    }
    qn_rule rule = care == QN_CARE_KEYS_ONLY ? QN_RULE_NEVER : compile_root(&compiler, cases);
    job->keys = style->before_key ? qn_keep_tag_keys(&compiler) : NULL;
    job->rule = qn_has_failed(shop) ? QN_RULE_NEVER : rule;
}
