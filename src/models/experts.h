// A mixture of experts, as a piece of a family.
#ifndef QN_MODELS_EXPERTS_H
#define QN_MODELS_EXPERTS_H

#include "models/network.h"

// The router's score for each expert: [rows, experts].
qn_value qn_expert_scores(qn_network *net, qn_value x, qn_bias bias);

// The chosen experts' down(activation(gate(x)) * up(x)), added up by their weights: [rows, width].
qn_value qn_experts(qn_network *net, qn_value x, qn_value routes, bool has_biases);

// Both, with the usual routing and no biases.
qn_value qn_mixture(qn_network *net, qn_value x);

#endif
