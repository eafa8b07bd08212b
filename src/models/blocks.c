// The pieces that families share. They are plain ops: fusing them is a pass's work.
#include "models/blocks.h"

#include <math.h>

qn_value qn_norm(qn_network *net, qn_value x, const char *stem) {
    qn_value weight = qn_norm_weight(net, stem, qn_width(net->graph, x));
    return qn_rms_norm(net->graph, x, weight, net->config->norm_epsilon);
}

static qn_value rope_angles(qn_network *net, const qn_rope_config *rope) {
    float frequencies[QN_MAX_ROPE_PAIRS];
    quern_error error;
    if (!qn_rope_frequencies(rope, net->options.context, frequencies, &error)) {
        qn_graph_fail(net->graph, &error);
        return QN_NO_VALUE;
    }
    qn_value vector = qn_constant_vector(net->graph, "rope_frequencies", frequencies, rope->channels / 2);
    return qn_rope_angles(net->graph, vector, rope->gain);
}

static qn_value *angles_of(qn_network *net, const qn_layer *layer) {
    return qn_rope_of(net->config, layer) == &net->config->rope ? &net->angles : &net->window_angles;
}

qn_value qn_token_embeddings(qn_network *net) {
    const qn_config *config = net->config;
    qn_begin_part(net, "input");
    for (const qn_layer *layer = config->layers; layer < config->layers + config->layer_count; layer++) {
        if (!layer->recurrent && *angles_of(net, layer) == QN_NO_VALUE) {
            *angles_of(net, layer) = rope_angles(net, qn_rope_of(config, layer));
        }
    }
    return qn_embed(net->graph, qn_vocabulary_weights(net));
}

qn_value qn_output_logits(qn_network *net, qn_value x) {
    qn_begin_part(net, "output");
    qn_value h = qn_norm(net, qn_logit_rows(net->graph, x), "output_norm");
    qn_value logits = qn_matmul(net->graph, h, net->output);
    return net->config->logit_cap > 0 ? qn_soft_cap(net->graph, logits, net->config->logit_cap) : logits;
}

qn_value qn_begin_attention(qn_network *net, qn_value x) {
    qn_begin_part(net, "attn");
    return qn_norm(net, x, "attn_norm");
}

qn_value qn_begin_feed_forward(qn_network *net, qn_value x) {
    qn_begin_part(net, "ffn");
    return qn_norm(net, x, "ffn_norm");
}

qn_value qn_linear(qn_network *net, qn_value x, const char *stem, uint32_t outputs, qn_bias bias) {
    qn_value product = qn_matmul(net->graph, x, qn_matrix_weight(net, stem, outputs, qn_width(net->graph, x)));
    qn_value offsets = qn_bias_weight(net, stem, outputs, bias);
    return offsets == QN_NO_VALUE ? product : qn_add_bias(net->graph, product, offsets);
}

qn_value qn_queries(qn_network *net, qn_value x, qn_bias bias) {
    return qn_linear(net, x, "attn_q", net->layer->heads * net->layer->key_size, bias);
}

qn_value qn_keys(qn_network *net, qn_value x, qn_bias bias) {
    return qn_linear(net, x, "attn_k", net->layer->kv_heads * net->layer->key_size, bias);
}

qn_value qn_values(qn_network *net, qn_value x, qn_bias bias) {
    return qn_linear(net, x, "attn_v", net->layer->kv_heads * net->layer->value_size, bias);
}

qn_value qn_head_norm(qn_network *net, qn_value x, const char *stem) {
    return qn_rms_norm(net->graph, x, qn_norm_weight(net, stem, net->layer->key_size), net->config->norm_epsilon);
}

qn_value qn_rotate(qn_network *net, qn_value x) {
    return qn_rope(net->graph, x, *angles_of(net, net->layer), net->layer->key_size, net->config->rope.pairing);
}

qn_value qn_cache(qn_network *net, qn_value keys, qn_value values) {
    const qn_layer *layer = net->layer;
    qn_kv_shape shape = {layer->kv_heads, layer->key_size, layer->value_size, net->options.key_type,
                         net->options.value_type};
    qn_value kv = qn_declare_kv(net->graph, &shape, layer->window < net->options.context ? layer->window : 0);
    qn_kv_write(net->graph, kv, keys, values);
    return kv;
}

qn_value qn_heads(qn_network *net, qn_value queries, qn_value kv, qn_value sinks) {
    float scale = net->config->attention_scale;
    if (isnan(scale)) {
        scale = 1 / sqrtf((float)net->layer->key_size);
    }
    return qn_attention(net->graph, queries, kv, scale, net->layer->window, sinks);
}

qn_value qn_attend(qn_network *net, qn_value queries, qn_value keys, qn_value values, qn_bias output_bias) {
    qn_value heads = qn_heads(net, queries, qn_cache(net, keys, values), QN_NO_VALUE);
    return qn_linear(net, heads, "attn_output", net->config->width, output_bias);
}

qn_value qn_normed_attention(qn_network *net, qn_value x) {
    qn_bias bias = net->config->attention_bias;
    qn_value q = qn_rotate(net, qn_head_norm(net, qn_queries(net, x, bias), "attn_q_norm"));
    qn_value k = qn_rotate(net, qn_head_norm(net, qn_keys(net, x, bias), "attn_k_norm"));
    qn_value v = qn_values(net, x, bias);
    return qn_attend(net, q, k, v, bias);
}

qn_value qn_self_attention(qn_network *net, qn_value x, qn_bias bias) {
    qn_value q = qn_rotate(net, qn_queries(net, x, bias));
    qn_value k = qn_rotate(net, qn_keys(net, x, bias));
    qn_value v = qn_values(net, x, bias);
    return qn_attend(net, q, k, v, bias);
}

qn_value qn_feed_forward(qn_network *net, qn_value x, qn_bias bias) {
    qn_value gate = qn_linear(net, x, "ffn_gate", net->layer->feed_forward, bias);
    qn_value up = qn_linear(net, x, "ffn_up", net->layer->feed_forward, bias);
    return qn_linear(net, qn_glu(net->graph, gate, up, net->config->activation), "ffn_down", net->config->width, bias);
}

qn_value qn_plain_feed_forward(qn_network *net, qn_value h) {
    return qn_feed_forward(net, h, QN_BIAS_NONE);
}

qn_value qn_decoder(qn_network *net, qn_sublayer *attention, qn_sublayer *feed_forward) {
    qn_value x = qn_token_embeddings(net); // [tokens, width]
    while (qn_next_layer(net)) {
        x = qn_add(net->graph, x, attention(net, qn_begin_attention(net, x)));
        x = qn_add(net->graph, x, feed_forward(net, qn_begin_feed_forward(net, x)));
    }
    return qn_output_logits(net, x);
}
