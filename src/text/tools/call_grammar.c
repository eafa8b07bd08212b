// Calls are held to their format's spelling, and nothing follows the last. Whatever the scanner would take for a call
// is either such a call or cannot be written.
#include "text/tools/call_grammar.h"

#include <string.h>

#include "base/strings.h"
#include "text/grammar/opening.h"

_Static_assert((int)QN_LONGEST_BARE_KEY == (int)QN_LONGEST_TOOL_NAME, "the scanner reads a key as it does a name");

typedef struct call_builder {
    qn_grammar *g;
    const qn_call_demands *demands;
    const qn_call_format *format;
    const qn_tokenizer *tokenizer;
    const qn_splitter *splitter;
    qn_arena arena;
    quern_error *error;
    bool has_failed;
} call_builder;

static void *take(call_builder *b, size_t count, size_t size) {
    void *memory = b->has_failed ? NULL : qn_arena_alloc(&b->arena, count, size, b->error);
    b->has_failed = !memory;
    return memory;
}

// The token if the vocabulary has one, and otherwise the text.
static qn_rule marker(const call_builder *b, const char *spelling) {
    int32_t token = qn_tokenizer_find_added(b->tokenizer, spelling);
    return token == QN_NO_TOKEN ? qn_grammar_text(b->g, spelling) : qn_grammar_token(b->g, token);
}

// A part of the format's spelling, which has at most one marker, at its end.
static qn_rule spell(const call_builder *b, const char *part) {
    for (size_t i = 0; part && i < QN_MAX_CALL_MARKERS && b->format->markers[i]; i++) {
        const char *found = strstr(part, b->format->markers[i]);
        if (found) {
            char before[64];
            qn_print(before, sizeof before, "%.*s", (int)(found - part), part);
            return QN_SEQUENCE(b->g, qn_grammar_text(b->g, before), marker(b, found));
        }
    }
    return qn_grammar_text(b->g, qn_or_empty(part));
}

// ---- One call -------------------------------------------------------------------------------------------------------

static qn_json_style style_of_arguments(const call_builder *b) {
    qn_call_syntax syntax = b->format->syntax;
    qn_json_style style = {.is_object = true, .has_any_order = true};
    if (syntax == QN_SYNTAX_GEMMA) {
        style.quote = marker(b, QN_GEMMA_QUOTE);
        style.quote_text = QN_GEMMA_QUOTE;
    } else if (syntax == QN_SYNTAX_TAGS) {
        style.before_key = QN_TAG_PARAMETER;
        style.after_key = ">\n";
        style.after_value = QN_TAG_VALUE_END;
    }
    return style;
}

static bool may_be_called(const qn_call_demands *demands, const qn_tool *tool) {
    return demands->choice != QUERN_TOOL_CHOICE_NONE && (!demands->name || strcmp(demands->name, tool->name) == 0);
}

static void compile_strict(call_builder *b, const qn_tool *tool, const qn_json_style *style, qn_json_job *job) {
    qn_grammar_json_jobs(b->g, job, 1, style, QN_CARE_STRICT);
    if (qn_grammar_error(b->g)) {
        b->has_failed = true;
        *b->error = *qn_grammar_error(b->g);
        qn_error_prefix(b->error, "the parameters of the tool %s", tool->name);
    }
}

// A rule for each tool, or QN_RULE_NEVER. Lenient tools come last, and have a budget of their own.
static const qn_rule *compile_arguments(call_builder *b, const struct qn_tag_keys **keys) {
    const qn_call_rules *rules = b->demands->rules;
    qn_rule *arguments = take(b, rules->toolset.count, sizeof *arguments);
    qn_json_job *jobs = take(b, rules->toolset.count, sizeof *jobs);
    size_t *owners = take(b, rules->toolset.count, sizeof *owners); // of the jobs
    qn_json_style style = style_of_arguments(b);
    qn_rule none = qn_grammar_text(b->g, b->format->syntax == QN_SYNTAX_TAGS ? "" : "{}");

    size_t count = 0;
    for (size_t i = 0; !b->has_failed && i < rules->toolset.count; i++) {
        const qn_tool *tool = &rules->toolset.tools[i];
        qn_json_job job = {.schema = tool->schema};
        if (!may_be_called(b->demands, tool)) {
            continue;
        }
        if (!tool->schema) {
            job.rule = none;
        } else if (tool->is_strict) {
            compile_strict(b, tool, &style, &job);
        } else {
            owners[count] = i;
            jobs[count++] = job;
        }
        arguments[i] = job.rule;
        keys[i] = job.keys;
    }

    count = b->has_failed ? 0 : count;
    qn_grammar_json_jobs(b->g, jobs, count, &style, rules->is_exact ? QN_CARE_LENIENT : QN_CARE_KEYS_ONLY);
    for (size_t i = 0; i < count; i++) {
        arguments[owners[i]] = jobs[i].rule;
        keys[owners[i]] = jobs[i].keys;
    }
    return arguments;
}

static qn_rule short_id(const call_builder *b) {
    qn_rule digits[sizeof QN_SHORT_ID_DIGITS - 1];
    for (size_t i = 0; i < QN_COUNT(digits); i++) {
        digits[i] = qn_grammar_text(b->g, (const char[]){QN_SHORT_ID_DIGITS[i], '\0'});
    }
    return qn_grammar_repeat(b->g, qn_grammar_choice(b->g, digits, QN_COUNT(digits)), QN_SHORT_ID_SIZE,
                             QN_SHORT_ID_SIZE);
}

// A tool's name, `between`, and that tool's arguments. `arguments` has a rule for each tool, or QN_RULE_NEVER.
static qn_rule any_tool(call_builder *b, const qn_rule *arguments, qn_rule between) {
    const qn_toolset *toolset = &b->demands->rules->toolset;
    qn_rule *choices = take(b, toolset->count, sizeof *choices);
    for (size_t i = 0; choices && i < toolset->count; i++) {
        choices[i] = QN_SEQUENCE(b->g, qn_grammar_text(b->g, toolset->tools[i].name), between, arguments[i]);
    }
    return choices ? qn_grammar_choice(b->g, choices, toolset->count) : QN_RULE_NEVER;
}

// ---- Calls among text -----------------------------------------------------------------------------------------------

// All that comes before the first call's name.
static qn_rule start_of_calls(const call_builder *b) {
    qn_grammar *g = b->g;
    const qn_call_format *format = b->format;
    qn_rule before_name = QN_SEQUENCE(g, spell(b, format->list_start), spell(b, format->before_name));
    if (format->is_opener_optional) {
        return QN_SEQUENCE(g, qn_grammar_optional(g, spell(b, format->opener)),
                           QN_CHOICE(g, before_name, spell(b, format->other_before_name)));
    }

    qn_rule stray = format->stray_opener ? marker(b, format->stray_opener) : QN_RULE_NEVER;
    return QN_CHOICE(g, QN_SEQUENCE(g, spell(b, format->opener), before_name),
                     format->syntax == QN_SYNTAX_TAGS ? stray : QN_SEQUENCE(g, stray, before_name));
}

static qn_rule calls_in_text(call_builder *b, const qn_rule *arguments) {
    qn_grammar *g = b->g;
    const qn_call_format *format = b->format;
    qn_rule id = format->before_id ? QN_SEQUENCE(g, spell(b, format->before_id), short_id(b)) : QN_RULE_EMPTY;
    qn_rule call = QN_SEQUENCE(g, any_tool(b, arguments, QN_SEQUENCE(g, id, spell(b, format->after_name))),
                               spell(b, format->after_arguments));

    uint32_t most = format->separator && b->demands->rules->most_calls > 1 ? QN_UNBOUNDED : 0;
    qn_rule further = QN_SEQUENCE(g, spell(b, format->separator), spell(b, format->before_name), call);

    // A line end may be the start of a separator, but must not oblige the model to call again.
    qn_rule end = qn_starts_with(qn_or_empty(format->separator), "\n")
                      ? qn_grammar_optional(g, qn_grammar_text(g, "\n"))
                      : QN_RULE_EMPTY;
    return QN_SEQUENCE(g, start_of_calls(b), call, qn_grammar_repeat(g, further, 0, most), spell(b, format->list_end),
                       end);
}

// Text in which no call begins, and which does not have `end`. That is a marker's spelling, or NULL. A call with no
// opener is known by what follows its name: one text for each tool's name took 250 ms to compile for 100 tools.
static qn_rule text_without_calls(const call_builder *b, const char *end) {
    const qn_call_format *format = b->format;
    const char *const signs[] = {format->opener, format->is_opener_optional ? format->after_name : format->stray_opener,
                                 end};
    const char *texts[QN_COUNT(signs)];
    int32_t tokens[QN_COUNT(signs)];
    size_t count = 0;
    size_t token_count = 0;
    for (size_t i = 0; i < QN_COUNT(signs); i++) {
        if (signs[i]) {
            texts[count++] = signs[i];
            tokens[token_count] = qn_tokenizer_find_added(b->tokenizer, signs[i]);
            token_count += tokens[token_count] != QN_NO_TOKEN;
        }
    }
    return qn_grammar_free_text(b->g, texts, count, tokens, token_count);
}

// Calls that end the reasoning, which the model has not closed.
static qn_rule calls_in_reasoning(call_builder *b, qn_rule calls) {
    const qn_splitter *splitter = b->splitter;
    bool has_reasoning = splitter->may_reason || splitter->part == QN_PART_REASONING;
    if (!has_reasoning || splitter->has_text[QN_PART_ANSWER] || b->format->is_opener_optional) {
        return QN_RULE_NEVER;
    }
    qn_rule open =
        splitter->part == QN_PART_REASONING ? QN_RULE_EMPTY : marker(b, qn_splitter_spelling(splitter, QN_MARKER_OPEN));
    return QN_SEQUENCE(b->g, open, text_without_calls(b, qn_splitter_spelling(splitter, QN_MARKER_CLOSE)), calls);
}

static qn_rule reply_in_text(call_builder *b, const qn_rule *arguments, qn_opening opening) {
    qn_grammar *g = b->g;
    const qn_call_demands *demands = b->demands;
    qn_rule calls = demands->choice == QUERN_TOOL_CHOICE_NONE ? QN_RULE_NEVER : calls_in_text(b, arguments);
    qn_rule rest = calls;
    if (demands->choice != QUERN_TOOL_CHOICE_REQUIRED) {
        rest = demands->answer != QN_RULE_NEVER
                   ? QN_CHOICE(g, calls, demands->answer)
                   : QN_SEQUENCE(g, text_without_calls(b, NULL), qn_grammar_optional(g, calls));
    }
    return QN_CHOICE(g, QN_SEQUENCE(g, opening.reasoning, opening.header, rest), calls_in_reasoning(b, calls));
}

// ---- Calls as messages ----------------------------------------------------------------------------------------------

// The recipient comes before the channel or after it.
static qn_rule call_as_message(call_builder *b, const qn_rule *arguments, qn_rule commentary) {
    qn_grammar *g = b->g;
    qn_rule to = qn_grammar_text(g, b->format->before_name);
    qn_rule type = QN_SEQUENCE(g, qn_grammar_optional(g, qn_grammar_text(g, " ")), marker(b, "<|constrain|>"),
                               qn_grammar_text(g, "json"));
    qn_rule body =
        QN_SEQUENCE(g, QN_CHOICE(g, QN_RULE_EMPTY, qn_grammar_text(g, " json"), type), marker(b, "<|message|>"));
    return QN_CHOICE(g, QN_SEQUENCE(g, to, any_tool(b, arguments, QN_SEQUENCE(g, commentary, body))),
                     QN_SEQUENCE(g, commentary, to, any_tool(b, arguments, body)));
}

static qn_rule reply_in_messages(call_builder *b, const qn_rule *arguments, qn_opening opening) {
    qn_grammar *g = b->g;
    const qn_call_demands *demands = b->demands;
    qn_rule text = qn_grammar_free_text(g, NULL, 0, b->splitter->markers, QN_MARKER_COUNT);
    qn_rule next = QN_SEQUENCE(g, marker(b, "<|end|>"), marker(b, "<|start|>"), qn_grammar_text(g, "assistant"));
    qn_rule commentary = QN_SEQUENCE(g, marker(b, "<|channel|>"), qn_grammar_text(g, "commentary"));

    bool is_free = demands->choice != QUERN_TOOL_CHOICE_REQUIRED && demands->answer == QN_RULE_NEVER;
    qn_rule remark = is_free ? qn_grammar_optional(g, QN_SEQUENCE(g, commentary, marker(b, "<|message|>"), text, next))
                             : QN_RULE_EMPTY;
    qn_rule call =
        demands->choice == QUERN_TOOL_CHOICE_NONE ? QN_RULE_NEVER : call_as_message(b, arguments, commentary);
    qn_rule answer = demands->choice == QUERN_TOOL_CHOICE_REQUIRED ? QN_RULE_NEVER : is_free ? text : demands->answer;
    if (b->splitter->has_text[QN_PART_ANSWER]) {
        return QN_CHOICE(g, answer, QN_SEQUENCE(g, next, call));
    }
    return QN_SEQUENCE(g, opening.reasoning, remark, QN_CHOICE(g, call, QN_SEQUENCE(g, opening.header, answer)));
}

bool qn_grammar_finish_with_calls(qn_grammar *grammar, const qn_call_demands *demands, const qn_tokenizer *tokenizer,
                                  const qn_splitter *splitter, const struct qn_tag_keys **keys, quern_error *error) {
    call_builder b = {grammar, demands, demands->rules->format, tokenizer, splitter, .error = error};
    const qn_rule *arguments = compile_arguments(&b, keys);
    qn_rule reply = QN_RULE_EMPTY;
    if (!b.has_failed && demands->rules->is_exact) {
        qn_opening opening = qn_grammar_opening(grammar, tokenizer, splitter);
        reply = b.format->syntax == QN_SYNTAX_MESSAGE ? reply_in_messages(&b, arguments, opening)
                                                      : reply_in_text(&b, arguments, opening);
    }
    qn_arena_release(&b.arena);
    return !b.has_failed && qn_grammar_finish(grammar, reply, error);
}
