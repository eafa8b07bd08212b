// Random weights and inputs for the cases of ops. They are the same every time.
#ifndef QN_PLAN_OP_CASE_DATA_H
#define QN_PLAN_OP_CASE_DATA_H

#include "plan/op_cases.h"

struct qn_case_builder {
    qn_graph *graph;
    const qn_op_case *op_case;
    qn_type type;
    uint64_t random;
    qn_value inputs[5];
    uint32_t input_count; // that this copy has taken
};

// Its values are within 1. An `extreme` one has the codes that bring an integer sum nearest to overflow.
qn_value qn_case_matrix(qn_case_builder *b, qn_type type, uint32_t rows, uint32_t columns, bool extreme);

// Within half of `mean` from it, or from 1.
qn_value qn_case_scaled_vector(qn_case_builder *b, uint32_t count, float mean);
qn_value qn_case_vector(qn_case_builder *b, uint32_t count);

// The case's next input, with values within 1. Copies of a case share their inputs.
qn_value qn_case_input(qn_case_builder *b, uint32_t width);

#endif
