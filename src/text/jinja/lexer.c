// Cuts a template's source into tokens, and applies whitespace control.
#include "text/jinja/lexer.h"

#include "base/alloc.h"
#include "base/checked.h"
#include "text/jinja/letters.h"
#include "text/jinja/literals.h"
#include "text/jinja/text.h"

typedef struct scanner {
    jinja_run *run; // whose line is that of `offset`
    jinja_value source;
    size_t offset;
    jinja_token *tokens;
    size_t count;
    size_t capacity;
} scanner;

// The longer before the shorter.
static const char *const symbols[] = {"//", "**", "==", "!=", ">=", "<=", "+", "-", "/", "*", "%", "~", "[",
                                      "]",  "(",  ")",  "{",  "}",  ">",  "<", "=", ".", ":", "|", ","};

static void move_to(scanner *lexer, size_t offset) {
    for (; lexer->offset < offset; lexer->offset++) {
        lexer->run->line += lexer->source.text[lexer->offset] == '\n';
    }
}

static void emit(scanner *lexer, jinja_token_kind kind, jinja_value value) {
    jinja_run *run = lexer->run;
    if (run->failed ||
        !qn_reserve(&lexer->tokens, &lexer->capacity, lexer->count + 1, sizeof *lexer->tokens, run->error)) {
        run->failed = true;
        return;
    }
    lexer->tokens[lexer->count++] = (jinja_token){kind, run->line, value};
}

static size_t skip_while(const scanner *lexer, size_t offset, bool (*belongs)(uint32_t character)) {
    size_t next = offset;
    while (offset < lexer->source.size && belongs(qn_jinja_next_character(lexer->source, &next))) {
        offset = next;
    }
    return offset;
}

static bool is_sign(char byte) {
    return byte == '-' || byte == '+';
}

// If a tag's closing mark is at `offset`, where the text after it begins; else 0.
static size_t after_closing(const scanner *lexer, size_t offset, const char *closing) {
    const char *text = lexer->source.text;
    bool is_block = closing[0] != '}';
    if (qn_jinja_text_has_at(lexer->source, offset, closing)) {
        return offset + 2 + (is_block && text[offset + 2] == '\n');
    }
    if (!qn_jinja_text_has_at(lexer->source, offset + 1, closing)) {
        return 0;
    }
    if (text[offset] == '-') {
        return skip_while(lexer, offset + 3, qn_jinja_is_space);
    }
    return text[offset] == '+' && is_block ? offset + 3 : 0;
}

// Emits the text up to the tag that opens at `tag`, less the white space that the tag takes.
static void emit_text_before(scanner *lexer, size_t tag) {
    const char *source = lexer->source.text;
    jinja_value text = qn_jinja_substring(lexer->source, lexer->offset, tag);
    size_t kept = qn_jinja_strip(lexer->run, text, qn_jinja_none(), JINJA_RIGHT).size;

    if (source[tag + 2] == '-') {
        text.size = kept;
    } else if (source[tag + 2] != '+' && source[tag + 1] != '{') {
        size_t line_start = text.size;
        while (line_start > kept && text.text[line_start - 1] != '\n') {
            line_start--;
        }
        if (lexer->offset + line_start == 0 || source[lexer->offset + line_start - 1] == '\n') {
            text.size = line_start;
        }
    }
    if (text.size > 0) {
        emit(lexer, JINJA_TOKEN_TEXT, text);
    }
    move_to(lexer, tag);
}

// If the block tag at `tag` holds just `word`, where its closing mark is; else 0.
static size_t closing_of_lone_word(const scanner *lexer, size_t tag, const char *word) {
    size_t offset = skip_while(lexer, tag + 2 + is_sign(lexer->source.text[tag + 2]), qn_jinja_is_space);
    if (!qn_jinja_text_has_at(lexer->source, offset, word)) {
        return 0;
    }
    offset = skip_while(lexer, offset + strlen(word), qn_jinja_is_space);
    return after_closing(lexer, offset, "%}") ? offset : 0;
}

static void scan_raw(scanner *lexer, size_t closing) {
    // Unlike other tags, this one keeps the line end after it.
    move_to(lexer, lexer->source.text[closing] == '%' ? closing + 2 : after_closing(lexer, closing, "%}"));

    for (size_t from = lexer->offset;;) {
        size_t tag = qn_jinja_find(lexer->run, lexer->source, qn_jinja_literal("{%"), from);
        if (tag == JINJA_NOT_FOUND) {
            qn_jinja_fail(lexer->run, "'raw' has no 'endraw'");
            return;
        }
        closing = closing_of_lone_word(lexer, tag, "endraw");
        if (closing) {
            emit_text_before(lexer, tag);
            move_to(lexer, after_closing(lexer, closing, "%}"));
            return;
        }
        from = tag + 2;
    }
}

static void scan_comment(scanner *lexer) {
    for (size_t offset = lexer->offset; offset < lexer->source.size; offset++) {
        size_t end = after_closing(lexer, offset, "#}");
        if (end) {
            move_to(lexer, end);
            return;
        }
    }
    qn_jinja_fail(lexer->run, "a comment has no closing #}");
}

// Returns where the symbol ends. `depth` counts the open brackets.
static size_t scan_symbol(scanner *lexer, size_t *depth) {
    for (size_t i = 0; i < QN_COUNT(symbols); i++) {
        if (qn_jinja_text_has_at(lexer->source, lexer->offset, symbols[i])) {
            *depth += strchr("([{", symbols[i][0]) != NULL;
            *depth -= *depth > 0 && strchr(")]}", symbols[i][0]);
            emit(lexer, JINJA_TOKEN_SYMBOL, qn_jinja_literal(symbols[i]));
            return lexer->offset + strlen(symbols[i]);
        }
    }
    size_t end = lexer->offset;
    qn_jinja_next_character(lexer->source, &end);
    qn_jinja_fail(lexer->run, "unexpected character '%.*s'", (int)(end - lexer->offset),
                  lexer->source.text + lexer->offset);
    return end;
}

static void scan_token(scanner *lexer, size_t *depth) {
    jinja_run *run = lexer->run;
    const char *text = lexer->source.text + lexer->offset;
    size_t end = lexer->offset;

    if (qn_jinja_digit_value(*text) < 10) {
        // In `pairs.0.1` the digits are indexes.
        jinja_value number = text[-1] == '.' ? (jinja_value){0} : qn_jinja_read_float(run, lexer->source, &end, false);
        if (number.kind == JINJA_ABSENT) {
            number = qn_jinja_read_integer(run, lexer->source, &end, 0);
        }
        if (number.kind == JINJA_ABSENT) {
            qn_jinja_fail(run, "a number has no digits after its prefix");
        }
        emit(lexer, JINJA_TOKEN_NUMBER, number);
    } else if (*text == '\'' || *text == '"') {
        emit(lexer, JINJA_TOKEN_STRING, qn_jinja_read_string(run, lexer->source, &end));
    } else {
        end = skip_while(lexer, end, qn_jinja_is_word);
        if (end > lexer->offset) {
            emit(lexer, JINJA_TOKEN_NAME, qn_jinja_substring(lexer->source, lexer->offset, end));
        } else {
            end = scan_symbol(lexer, depth);
        }
    }
    move_to(lexer, end);
}

static void scan_tag(scanner *lexer, const char *opening, const char *closing) {
    uint32_t first_line = lexer->run->line;
    size_t depth = 0;
    emit(lexer, JINJA_TOKEN_SYMBOL, qn_jinja_literal(opening));
    while (!lexer->run->failed) {
        move_to(lexer, skip_while(lexer, lexer->offset, qn_jinja_is_space));
        size_t end = depth == 0 ? after_closing(lexer, lexer->offset, closing) : 0;
        if (end) {
            emit(lexer, JINJA_TOKEN_SYMBOL, qn_jinja_literal(closing));
            move_to(lexer, end);
            return;
        }
        if (lexer->offset == lexer->source.size) {
            lexer->run->line = first_line;
            qn_jinja_fail(lexer->run, "%s has no closing %s%s", opening, closing,
                          depth ? ", or a bracket in it is left open" : "");
            return;
        }
        scan_token(lexer, &depth);
    }
}

static size_t find_tag(const scanner *lexer) {
    const char *text = lexer->source.text;
    for (size_t i = lexer->offset; i < lexer->source.size; i++) {
        if (text[i] == '{' && (text[i + 1] == '{' || text[i + 1] == '%' || text[i + 1] == '#')) {
            return i;
        }
    }
    return JINJA_NOT_FOUND;
}

jinja_token *qn_jinja_tokenize(jinja_run *run, jinja_value source) {
    scanner lexer = {.run = run, .source = source};
    run->line = 1;

    for (size_t tag = find_tag(&lexer); tag != JINJA_NOT_FOUND && !run->failed; tag = find_tag(&lexer)) {
        char kind = source.text[tag + 1];
        emit_text_before(&lexer, tag);
        move_to(&lexer, tag + 2 + is_sign(source.text[tag + 2]));

        size_t raw_closing = kind == '%' ? closing_of_lone_word(&lexer, tag, "raw") : 0;
        if (raw_closing) {
            scan_raw(&lexer, raw_closing);
        } else if (kind == '#') {
            scan_comment(&lexer);
        } else {
            scan_tag(&lexer, kind == '%' ? "{%" : "{{", kind == '%' ? "%}" : "}}");
        }
    }
    if (lexer.offset < source.size) {
        emit(&lexer, JINJA_TOKEN_TEXT, qn_jinja_substring(source, lexer.offset, source.size));
        move_to(&lexer, source.size);
    }
    emit(&lexer, JINJA_TOKEN_END, qn_jinja_literal(""));

    if (run->failed) {
        qn_free(lexer.tokens);
        return NULL;
    }
    return lexer.tokens;
}
