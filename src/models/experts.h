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

// That mixture if the model has experts, and otherwise a feed-forward with the config's biases.
qn_value qn_dense_or_mixture(qn_network *net, qn_value x);

#endif
