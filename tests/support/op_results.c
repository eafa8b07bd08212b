// Runs the op check within a test.
#include "support/op_results.h"

#include <string.h>

#include "graph/ops.h"
#include "support/testing.h"

typedef struct tally {
    unsigned cases[QN_OP_COUNT];
    unsigned failures;
} tally;

static void count_result(void *context, const qn_op_result *result) {
    tally *t = context;
    for (uint32_t op = 0; op < QN_OP_COUNT; op++) {
        t->cases[op] += strcmp(result->op, qn_op_info_of(op)->name) == 0;
    }
    if (!result->passed) {
        t->failures++;
        print_error("%s (%s): supported %d, error %g of %g, bits differ %d\n", result->op, result->shape,
                    result->supported, result->error, result->tolerance, result->bits_differ);
    }
}

void assert_ops_pass(qn_device *device, bool is_best) {
    assert_non_null(device);
    tally t = {0};
    quern_error error;
    bool ran =
        (QN_TEST_SLOW_BUILD && !is_best ? qn_check_ops_quickly : qn_check_ops)(device, NULL, count_result, &t, &error);
    qn_device_close(device);

    assert_succeeded(ran, &error);
    assert_int_equal(t.failures, 0);
    for (uint32_t op = 0; op < QN_OP_COUNT; op++) {
        assert_int_not_equal(t.cases[op], 0);
    }
}
