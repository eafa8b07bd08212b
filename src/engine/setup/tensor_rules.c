// Reading and matching the rules of override_tensor.
#include "engine/setup/tensor_rules.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <string.h>

enum {
    MATCH_LIMIT = 100000 // steps for one name, of at most 64 bytes
};

static const char separators[] = ",;"; // llama-bench has the second
static const char name_letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

static bool refuse_pattern(const qn_tensor_rule *rule, int code, quern_error *error) {
    PCRE2_UCHAR reason[128];
    pcre2_get_error_message(code, reason, sizeof reason);
    if (code == PCRE2_ERROR_MATCHLIMIT) {
        qn_print((char *)reason, sizeof reason, "it passes the match limit of %s steps", qn_grouped(MATCH_LIMIT).text);
    }
    return qn_fail(error, QUERN_ERROR_ARGUMENT, "-ot cannot use the pattern '%.*s': %s", (int)rule->pattern_size,
                   rule->pattern, (const char *)reason);
}

// A pattern may hold commas and equals signs itself, as in a{1,2} and (?=b).
static const char *find_assignment(const char *list) {
    const char *equals = strchr(list, '=');
    for (; equals; equals = strchr(equals + 1, '=')) {
        size_t length = strspn(equals + 1, name_letters);
        if (length > 0 && strchr(separators, equals[1 + length])) { // or the list's end
            break;
        }
    }
    return equals;
}

bool qn_tensor_rule_read(const char **list, qn_tensor_rule *rule, quern_error *error) {
    *rule = (qn_tensor_rule){.pattern = *list + strspn(*list, " ")};
    const char *equals = find_assignment(rule->pattern);
    if (!equals) {
        return qn_fail(error, QUERN_ERROR_ARGUMENT, "-ot takes rules such as exps=CPU, not '%.200s'", *list);
    }
    size_t length = strspn(equals + 1, name_letters);
    rule->pattern_size = (size_t)(equals - rule->pattern);
    qn_print(rule->device, sizeof rule->device, "%.*s", (int)length, equals + 1);
    *list = equals + 1 + length + (equals[1 + length] != '\0');

    int code = 0;
    PCRE2_SIZE offset = 0;
    rule->code = pcre2_compile((PCRE2_SPTR)rule->pattern, rule->pattern_size, 0, &code, &offset, NULL);
    return rule->code || refuse_pattern(rule, code, error);
}

void qn_tensor_rule_release(qn_tensor_rule *rule) {
    pcre2_code_free(rule->code);
    rule->code = NULL;
}

bool qn_tensor_rule_matches(const qn_tensor_rule *rule, const char *name, bool *matches, quern_error *error) {
    pcre2_match_data *data = pcre2_match_data_create(1, NULL);
    pcre2_match_context *context = pcre2_match_context_create(NULL);
    int result = PCRE2_ERROR_NOMEMORY;
    if (data && context) {
        pcre2_set_match_limit(context, MATCH_LIMIT);
        result = pcre2_match(rule->code, (PCRE2_SPTR)name, strcspn(name, "["), 0, 0, data, context);
    }
    pcre2_match_context_free(context);
    pcre2_match_data_free(data);

    *matches = result >= 0;
    return result >= PCRE2_ERROR_NOMATCH || refuse_pattern(rule, result, error);
}
