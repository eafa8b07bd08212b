// The pieces that families are made of. Each takes its weights, by GGUF's names, from the network's current layer.
#ifndef QN_MODELS_BLOCKS_H
#define QN_MODELS_BLOCKS_H

#include "models/network.h"

// Starts the model: the embedding of each token, [tokens, width].
qn_value qn_token_embeddings(qn_network *net);

// Ends it: the last norm, the output matrix and any cap, [logit rows, vocabulary].
qn_value qn_output_logits(qn_network *net, qn_value x);

// An RMS norm of whole rows.
qn_value qn_norm(qn_network *net, qn_value x, const char *stem);

// Each starts a block, and returns the residual stream as that block's RMS norm leaves it.
qn_value qn_begin_attention(qn_network *net, qn_value x);
qn_value qn_begin_feed_forward(qn_network *net, qn_value x);

// x times a matrix, plus its bias: [rows, outputs].
qn_value qn_linear(qn_network *net, qn_value x, const char *stem, uint32_t outputs, qn_bias bias);

qn_value qn_queries(qn_network *net, qn_value x, qn_bias bias); // [tokens, heads * key size]
qn_value qn_keys(qn_network *net, qn_value x, qn_bias bias);    // [tokens, kv heads * key size]
qn_value qn_values(qn_network *net, qn_value x, qn_bias bias);  // [tokens, kv heads * value size]

// An RMS norm of each head of queries or keys.
qn_value qn_head_norm(qn_network *net, qn_value x, const char *stem);

// RoPE on queries or keys.
qn_value qn_rotate(qn_network *net, qn_value x);

// Stores the step's keys and values, and returns the layer's cache.
qn_value qn_cache(qn_network *net, qn_value keys, qn_value values);

// Attends within the layer's window: [tokens, heads * value size]. `sinks` may be QN_NO_VALUE.
qn_value qn_heads(qn_network *net, qn_value queries, qn_value kv, qn_value sinks);

// Both, and then projects the heads back to [tokens, width].
qn_value qn_attend(qn_network *net, qn_value queries, qn_value keys, qn_value values, qn_bias output_bias);

// All of the above but the norms: grouped-query attention with RoPE, and with the same rule for all four biases.
qn_value qn_self_attention(qn_network *net, qn_value x, qn_bias bias);

// The same with a norm on each head of Q and K before RoPE, and with the config's biases.
qn_value qn_normed_attention(qn_network *net, qn_value x);

// down(activation(gate(x)) * up(x)).
qn_value qn_feed_forward(qn_network *net, qn_value x, qn_bias bias);

// One half of a layer, from the normed residual stream to what is added to it.
typedef qn_value qn_sublayer(qn_network *net, qn_value h);

// That feed-forward with no biases.
qn_value qn_plain_feed_forward(qn_network *net, qn_value h);

// The usual decoder, whole: embeddings, then pre-norm attention and feed-forward in each layer, then logits.
qn_value qn_decoder(qn_network *net, qn_sublayer *attention, qn_sublayer *feed_forward);

#endif
