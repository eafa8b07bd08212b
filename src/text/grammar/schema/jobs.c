// Shares out the work among the schemas of one grammar, so that a lenient one can neither fail nor starve another.
#include "text/grammar/schema/compiler.h"

// In the workshop's units.
typedef struct means {
    uint64_t shared_out; // evenly, for each of a schema's two attempts
    uint64_t common;     // for first attempts, while it lasts...
    uint64_t most_drawn; // ...and up to this much for one
} means;

static const means for_rules = {50000000, 50000000, 20000000};
static const means for_keys = {10000000, 10000000, 5000000};

// Takes what it spends from `*allowance`, and nothing from the grammar's budget. False if it has come to nothing.
static bool attempt(qn_grammar *grammar, qn_json_job *job, const qn_json_style *style, qn_json_care care, bool is_rough,
                    uint64_t *allowance) {
    qn_workshop *shop = &grammar->shop;
    uint64_t spent = shop->spent;
    size_t node_count = grammar->node_count;
    size_t branches = grammar->branches;

    shop->spent = QN_GRAMMAR_BUDGET - *allowance;
    qn_compile_document(grammar, job, style, care, is_rough);
    *allowance = QN_GRAMMAR_BUDGET - qn_min(shop->spent, QN_GRAMMAR_BUDGET);
    shop->spent = spent;
    if (!qn_has_failed(shop) || shop->error.status == QUERN_ERROR_MEMORY) {
        return true;
    }

    shop->error.status = QUERN_OK;
    grammar->node_count = node_count;
    grammar->branches = branches;
    return false;
}

static void compile_leniently(qn_grammar *grammar, qn_json_job *jobs, size_t count, const qn_json_style *style,
                              qn_json_care care) {
    // It comes first so that no schema pays for the automata that all of them use.
    qn_json_job any_value = {0};
    qn_compile_document(grammar, &any_value, style, care, false);

    means left = care == QN_CARE_KEYS_ONLY ? for_keys : for_rules;
    for (size_t at = 0; at < count && !qn_has_failed(&grammar->shop); at++) {
        uint64_t share = left.shared_out / count;
        uint64_t drawn = qn_min(left.common, left.most_drawn);
        uint64_t allowance = share + drawn;
        if (!attempt(grammar, &jobs[at], style, care, false, &allowance) &&
            !attempt(grammar, &jobs[at], style, care, true, &share)) {
            jobs[at].rule = any_value.rule;
            jobs[at].keys = NULL;
        }
        left.common = left.common - drawn + allowance;
    }
}

void qn_grammar_json_jobs(qn_grammar *grammar, qn_json_job *jobs, size_t count, const qn_json_style *style,
                          qn_json_care care) {
    static const qn_json_style plain = {0};
    style = style ? style : &plain;
    if (care != QN_CARE_STRICT && count > 0) {
        compile_leniently(grammar, jobs, count, style, care);
    }
    for (size_t at = 0; care == QN_CARE_STRICT && at < count; at++) {
        qn_compile_document(grammar, &jobs[at], style, care, false);
    }
}

qn_rule qn_grammar_json(qn_grammar *grammar, json_object *schema, const qn_json_style *style) {
    qn_json_job job = {.schema = schema};
    qn_grammar_json_jobs(grammar, &job, 1, style, QN_CARE_STRICT);
    return job.rule;
}
