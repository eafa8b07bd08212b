// Parses a template, and starts a render.
#include "text/jinja/jinja.h"

#include "base/alloc.h"
#include "base/utf8.h"
#include "text/jinja/builtins.h"
#include "text/jinja/collections.h"
#include "text/jinja/evaluate.h"
#include "text/jinja/parser.h"
#include "text/jinja/scope.h"

struct qn_jinja_template {
    qn_arena arena;
    const jinja_node *body;
    jinja_value names; // a list, by symbol
};

// A copy with "\n" for every line end, and without the last one.
static jinja_value normalize_source(jinja_run *run, const char *source, size_t size) {
    if (size > JINJA_MAX_SOURCE_BYTES) {
        return qn_jinja_fail_with(run, QUERN_ERROR_LIMIT, "the source passes the limit of %s",
                                  qn_byte_size(JINJA_MAX_SOURCE_BYTES).text);
    }
    size_t valid = qn_utf8_valid_length(source, size);
    char *text = qn_jinja_alloc(run, size + 1, 1);
    if (!text) {
        return qn_jinja_undefined();
    }

    size_t length = 0;
    run->line = 1;
    for (size_t i = 0; i < valid; i++) {
        if (source[i] == '\r' && i + 1 < valid && source[i + 1] == '\n') {
            continue;
        }
        text[length] = (char)(source[i] == '\r' ? '\n' : source[i]);
        run->line += text[length++] == '\n';
    }
    if (valid < size) {
        return qn_jinja_fail(run, "the source is not valid UTF-8");
    }
    if (length > 0 && text[length - 1] == '\n') {
        text[--length] = '\0';
    }
    return qn_jinja_string(text, length);
}

qn_jinja_template *qn_jinja_parse(const char *source, size_t size, quern_error *error) {
    jinja_run run = qn_jinja_begin_run(error);
    jinja_value text = normalize_source(&run, source, size);
    jinja_token *tokens = run.failed ? NULL : qn_jinja_tokenize(&run, text);

    qn_jinja_template *parsed = NULL;
    if (tokens) {
        jinja_parser parser = qn_jinja_begin_parser(&run, tokens);
        const jinja_node *body = qn_jinja_parse_template(&parser);
        parsed = run.failed ? NULL : qn_alloc(1, sizeof *parsed, error);
        if (parsed) {
            *parsed = (qn_jinja_template){run.arena, body, parser.symbols.dict->keys};
            run.arena = (qn_arena){0};
        }
    }

    qn_free(tokens);
    qn_jinja_end_run(&run);
    return parsed;
}

void qn_jinja_destroy(qn_jinja_template *parsed) {
    if (parsed) {
        qn_arena_release(&parsed->arena);
        qn_free(parsed);
    }
}

jinja_value qn_jinja_render(jinja_run *run, const qn_jinja_template *parsed, jinja_value variables) {
    jinja_value *globals = qn_jinja_alloc(run, parsed->names.count, sizeof *globals);
    for (size_t symbol = 0; globals && symbol < parsed->names.count; symbol++) {
        jinja_value name = qn_jinja_at(parsed->names, symbol);
        globals[symbol] = qn_jinja_or(qn_jinja_dict_get(run, variables, name), qn_jinja_find_global(name));
    }
    run->globals = globals;

    jinja_scope *previous = qn_jinja_open_scope(run, NULL);
    jinja_value text = qn_jinja_capture(run, parsed->body);
    qn_jinja_close_scope(run, previous);
    return text;
}
