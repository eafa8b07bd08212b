// The sampler, against distributions worked out by hand and by a plain version that sorts.
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "engine/sampling/sampler.h"
#include "support/engine_testing.h"

enum {
    LARGEST = 151936,
    HISTORY = 8,
};

static const quern_sampling plain = {.temperature = 1, .top_p = 1, .repeat_penalty = 1};

static int32_t sample(qn_sampler *sampler, const qn_sample_rules *rules, const float *logits, uint32_t count,
                      const int32_t *history, uint32_t length) {
    static float copy[LARGEST];
    memcpy(copy, logits, count * sizeof *logits);
    return qn_sample(sampler, rules, history, length, copy);
}

// No token that should be impossible is drawn, and every share is within five standard deviations.
static void assert_distribution(quern_sampling sampling, const float *logits, const double *expected, uint32_t count,
                                uint32_t draws) {
    static uint32_t drawn[LARGEST];
    memset(drawn, 0, count * sizeof *drawn);
    qn_sampler *sampler = qn_sampler_create(count, NULL);
    qn_sample_rules rules = {.sampling = sampling};
    for (uint32_t draw = 0; draw < draws; draw++) {
        rules.sampling.seed = draw / 50;
        drawn[sample(sampler, &rules, logits, count, NULL, draw % 50)]++;
    }
    qn_sampler_destroy(sampler);

    for (uint32_t token = 0; token < count; token++) {
        double mean = expected[token] * draws;
        double allowed = expected[token] > 0 ? 5 * sqrt(mean * fabs(1 - expected[token])) + 4 : 0;
        if (fabs(drawn[token] - mean) > allowed) {
            fail_msg("token %u was drawn %u times, not about %.1f", token, drawn[token], mean);
        }
    }
}

static void test_filters_give_the_shares_worked_out_by_hand(void **state) {
    (void)state;
    const float logits[] = {logf(0.1F), logf(0.4F), logf(0.2F), logf(0.3F)};
    const struct {
        float temperature;
        int32_t top_k;
        float top_p, min_p;
        double shares[4];
    } cases[] = {
        {1, 0, 1, 0, {0.1, 0.4, 0.2, 0.3}},
        {0.5F, 0, 1, 0, {1 / 30.0, 16 / 30.0, 4 / 30.0, 9 / 30.0}},
        {0, 0, 1, 0, {0, 1, 0, 0}},
        {1e-30F, 0, 1, 0, {0, 1, 0, 0}},
        {1, 2, 1, 0, {0, 4 / 7.0, 0, 3 / 7.0}},
        {1, 0, 0.75F, 0, {0, 4 / 9.0, 2 / 9.0, 3 / 9.0}},
        {1, 0, 0, 0, {0, 1, 0, 0}},
        {1, 0, 1, 0.45F, {0, 4 / 9.0, 2 / 9.0, 3 / 9.0}},
        {1, 0, 1, 1, {0, 1, 0, 0}},
        {1, 3, 0.75F, 0, {0, 4 / 7.0, 0, 3 / 7.0}},              // top-p's share is of what top-k left
        {1, 0, 0.75F, 0.45F, {0, 4 / 9.0, 2 / 9.0, 3 / 9.0}},    // and not of what min-p left
        {0.5F, 0, 0.75F, 0, {0, 16 / 29.0, 4 / 29.0, 9 / 29.0}}, // temperature comes last
    };

    for (size_t index = 0; index < QN_COUNT(cases); index++) {
        quern_sampling sampling = plain;
        sampling.temperature = cases[index].temperature;
        sampling.top_k = cases[index].top_k;
        sampling.top_p = cases[index].top_p;
        sampling.min_p = cases[index].min_p;
        assert_distribution(sampling, logits, cases[index].shares, 4, 40000);
    }
}

static const float *logits_to_sort;

static int by_falling_logit(const void *a, const void *b) {
    uint32_t first = *(const uint32_t *)a;
    uint32_t second = *(const uint32_t *)b;
    if (logits_to_sort[first] != logits_to_sort[second]) {
        return logits_to_sort[first] > logits_to_sort[second] ? -1 : 1;
    }
    return first < second ? -1 : 1;
}

static void shares_by_sorting(const quern_sampling *sampling, const float *logits, uint32_t count, double *shares) {
    static uint32_t order[LARGEST];
    for (uint32_t token = 0; token < count; token++) {
        order[token] = token;
        shares[token] = 0;
    }
    logits_to_sort = logits;
    qsort(order, count, sizeof *order, by_falling_logit);

    uint32_t limit = sampling->top_k > 0 ? (uint32_t)qn_min(sampling->top_k, count) : count;
    double mass = 0;
    for (uint32_t rank = 0; rank < limit; rank++) {
        mass += exp((double)logits[order[rank]]);
    }

    double reached = 0;
    double total = 0;
    for (uint32_t rank = 0; rank < limit && reached < sampling->top_p * mass; rank++) {
        double logit = logits[order[rank]];
        reached += exp(logit);
        if (exp(logit - logits[order[0]]) >= sampling->min_p) {
            shares[order[rank]] = exp(logit / sampling->temperature);
            total += shares[order[rank]];
        }
    }
    for (uint32_t token = 0; token < count; token++) {
        shares[token] /= total;
    }
}

static void test_large_vocabularies_match_a_sampler_that_sorts(void **state) {
    (void)state;
    static float logits[LARGEST];
    static double shares[LARGEST];
    const struct {
        uint32_t count;
        int32_t top_k;
        float top_p, min_p;
        uint32_t draws;
    } cases[] = {
        {LARGEST, 40, 0.95F, 0.05F, 300}, {LARGEST, 0, 0.5F, 0, 100}, {1003, 5, 1, 0, 4000},
        {1003, 16, 1, 0, 4000},           {1003, 17, 0.9F, 0, 4000},  {1003, 0, 0.6F, 0, 4000},
        {1003, 0, 1, 0.3F, 4000},         {1003, 5000, 1, 0, 4000},   {65, 2, 1, 0, 4000},
    };

    for (size_t index = 0; index < QN_COUNT(cases); index++) {
        // A long tail in coarse steps, so that there are ties, and a peak in the last, partial block.
        uint64_t seed = index;
        uint32_t count = cases[index].count;
        for (uint32_t token = 0; token < count; token++) {
            logits[token] = roundf(-6 * logf((float)(1 + next_random(&seed, count)))) / 4 + 3;
        }
        logits[count - 1] = 2.5F;

        quern_sampling sampling = plain;
        sampling.temperature = 2;
        sampling.top_k = cases[index].top_k;
        sampling.top_p = cases[index].top_p;
        sampling.min_p = cases[index].min_p;
        shares_by_sorting(&sampling, logits, count, shares);
        assert_distribution(sampling, logits, shares, count, cases[index].draws);
    }
}

static void test_penalties_follow_the_bias_and_count_recent_tokens(void **state) {
    (void)state;
    const int32_t history[HISTORY] = {3, 3, 3, 0, 1, 0, 0, 4};
    const quern_logit_bias biases[] = {{0, 2}, {4, -INFINITY}};
    const struct {
        int32_t last_n;
        float expected[5];
    } cases[] = {
        {5, {(4 + 2) / 2.0F - 0.75F - 0.5F, -2 * 2 - 0.25F - 0.5F, 1, 8, -INFINITY}},
        {-1, {1.75F, -4.75F, 1, 8 / 2.0F - 0.75F - 0.5F, -INFINITY}},
        {0, {6, -2, 1, 8, -INFINITY}},
    };

    qn_sampler *sampler = qn_sampler_create(5, NULL);
    for (size_t index = 0; index < QN_COUNT(cases); index++) {
        qn_sample_rules rules = {plain, biases, QN_COUNT(biases), NULL};
        rules.sampling.repeat_penalty = 2;
        rules.sampling.frequency_penalty = 0.25F;
        rules.sampling.presence_penalty = 0.5F;
        rules.sampling.repeat_last_n = cases[index].last_n;

        float logits[] = {4, -2, 1, 8, 9};
        assert_in_range(qn_sample(sampler, &rules, history, HISTORY, logits), 0, 3);
        assert_memory_equal(logits, cases[index].expected, sizeof logits);
    }
    qn_sampler_destroy(sampler);
}

static void test_bans_hold_and_extreme_logits_are_safe(void **state) {
    (void)state;
    const float logits[] = {FLT_MAX, -FLT_MAX, FLT_MAX};
    const quern_logit_bias biases[] = {{0, FLT_MAX}, {2, -INFINITY}, {0, -INFINITY}, {1, -INFINITY}};
    qn_sampler *sampler = qn_sampler_create(3, NULL);

    for (uint32_t variant = 0; variant < 64; variant++) {
        qn_sample_rules rules = {plain, biases, 2, NULL};
        rules.sampling.top_k = (int32_t)variant % 3;
        rules.sampling.top_p = variant & 4 ? 0.9F : 1;
        rules.sampling.min_p = variant & 8 ? 0.1F : 0;
        assert_int_equal(sample(sampler, &rules, logits, 3, NULL, variant), 0);
        rules.bias_count = 3;
        assert_int_equal(sample(sampler, &rules, logits, 3, NULL, variant), 1);
        rules.bias_count = 4;
        assert_int_equal(sample(sampler, &rules, logits, 3, NULL, variant), -1);
    }
    qn_sampler_destroy(sampler);
}

static void test_one_value_that_is_not_finite_is_found_anywhere(void **state) {
    (void)state;
    const float faults[] = {NAN, -NAN, INFINITY, -INFINITY};
    float logits[67] = {FLT_MAX, -FLT_MAX, FLT_TRUE_MIN};
    assert_true(qn_all_finite(logits, QN_COUNT(logits)));

    for (size_t at = 0; at < QN_COUNT(logits); at++) {
        logits[at] = faults[at % QN_COUNT(faults)];
        assert_false(qn_all_finite(logits, QN_COUNT(logits)));
        logits[at] = 0;
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_filters_give_the_shares_worked_out_by_hand),
        cmocka_unit_test(test_large_vocabularies_match_a_sampler_that_sorts),
        cmocka_unit_test(test_penalties_follow_the_bias_and_count_recent_tokens),
        cmocka_unit_test(test_bans_hold_and_extreme_logits_are_safe),
        cmocka_unit_test(test_one_value_that_is_not_finite_is_found_anywhere),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
