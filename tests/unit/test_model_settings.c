// What is read from a model's settings, what is refused and in which words, and the weights that its graph gets.
#include <stdio.h>
#include <string.h>

#include "base/checked.h"
#include "graph/graph.h"
#include "support/model_edits.h"

typedef struct refusal {
    model_edit edit;
    const char *words;
} refusal;

static qn_model_summary summary_of(const model_edit *edit) {
    quern_error error;
    qn_model_summary summary;
    qn_model_file *file = open_edited(edit);
    assert_succeeded(qn_model_summarize(file, &summary, &error), &error);
    qn_model_file_close(file);
    return summary;
}

static void a_summary_needs_no_weights(void **state) {
    (void)state;
    char path[TEST_PATH_SIZE];
    char weights[2 * TEST_PATH_SIZE];
    tiny_model_path(path, "mistral", TINY_FOLDER);
    (void)snprintf(weights, sizeof weights, "%s/model.safetensors", path);
    assert_int_equal(remove(weights), 0);

    quern_error error;
    qn_model_summary summaries[2] = {{0}};
    qn_model_file *file = qn_model_file_open(path, &error);
    assert_succeeded(file && qn_model_summarize(file, &summaries[0], &error), &error);
    assert_refused(qn_model_build(file, &(qn_model_options){0}, NULL, &error) != NULL, &error, "safetensors");
    qn_model_file_close(file);
    summaries[1] = summary_of(&(model_edit){"mistral", TINY_GGUF, .drop = "."});

    for (const qn_model_summary *summary = summaries; summary < summaries + 2; summary++) {
        assert_string_equal(summary->family, "llama");
        assert_int_equal(summary->layers, 2);
        assert_int_equal(summary->width, 72);
        assert_int_equal(summary->feed_forward, 100);
        assert_int_equal(summary->heads, 6);
        assert_int_equal(summary->kv_heads, 2);
        assert_int_equal(summary->head_size, 18);
        assert_int_equal(summary->vocabulary, TINY_VOCABULARY);
        assert_int_equal(summary->trained_context, TINY_CONTEXT);
        assert_int_equal(summary->default_context, TINY_CONTEXT);
    }
}

static void long_rope_defaults_to_its_original_context(void **state) {
    (void)state;
    for (tiny_format format = TINY_FOLDER; format <= TINY_GGUF; format++) {
        qn_model_summary summary = summary_of(&(model_edit){.variant = "phi3-long", .format = format});
        assert_int_equal(summary.trained_context, TINY_CONTEXT);
        assert_int_equal(summary.default_context, 64);
    }
}

static void yarn_extends_the_stated_context(void **state) {
    (void)state;
    const model_edit edit = IN_FOLDER("qwen2-yarn", "'max_position_embeddings': 256");
    assert_int_equal(summary_of(&edit).trained_context, 4 * 256);
}

static void assert_names_file_once(const quern_error *error, const qn_model_file *file) {
    const char *path = qn_model_file_path(file);
    assert_ptr_equal(strstr(error->message, path), error->message);
    assert_null(strstr(error->message + 1, path));
}

static void check_settings_refused(const refusal *rows, size_t count, quern_status status) {
    for (const refusal *row = rows; row < rows + count; row++) {
        quern_error error;
        qn_model_summary summary;
        qn_model_file *file = open_edited(&row->edit);
        assert_refused(qn_model_summarize(file, &summary, &error), &error, row->words);
        assert_refused(qn_model_build(file, &(qn_model_options){0}, NULL, &error) != NULL, &error, row->words);
        assert_int_equal(error.status, status);
        assert_names_file_once(&error, file);
        qn_model_file_close(file);
    }
}

static void what_is_not_implemented_is_refused_by_name(void **state) {
    (void)state;
    static const refusal rows[] = {
        {IN_FOLDER("llama", "'model_type': 'gpt2'"), "\"gpt2\" is not supported. Quern runs llama, mistral, mixtral"},
        {IN_FOLDER("llama", "'text_config': {'model_type': 'opt'}"), "\"opt\" is not supported"},
        {IN_FOLDER("llama", "'hidden_act': 'gelu'"), "hidden_act is \"gelu\""},
        {IN_FOLDER("llama", "'num_local_experts': 8"), "num_local_experts asks for a mixture of experts"},
        {IN_FOLDER("llama", "'is_causal': false"), "is_causal"},
        {IN_FOLDER("llama", "'final_logit_softcapping': 30.0"), "final_logit_softcapping"},
        {IN_FOLDER("llama", "'quantization_config': {'quant_method': 'gptq'}"), "quantized with gptq"},
        {IN_FOLDER("llama", "'quantization': {'bits': 4}"), "quantization says"},
        {IN_FOLDER("llama", "'rope_scaling': {'rope_type': 'proportional'}"), "RoPE type \"proportional\""},
        {IN_FOLDER("llama", "'rope_parameters': {'mrope_section': [2, 2, 2]}"), "mrope_section"},
        {IN_FOLDER("llama", "'rope_parameters': {'full_attention': {'rope_theta': 9}}"), "full_attention"},
        {IN_FOLDER("llama", "'partial_rotary_factor': 0.5"), "partial_rotary_factor is 0.5"},
        {IN_FOLDER("qwen3", "'layer_types': ['full_attention', 'linear_attention']"), "\"linear_attention\""},
        {IN_GGUF("llama", "'general.architecture': 'bert'"), "\"bert\" is not supported. Quern runs llama, qwen2"},
        {IN_GGUF("llama", "'general.type': 'adapter'"), "an addition to a model"},
        {IN_GGUF("qwen2", "'qwen2.expert_count': 8"), "qwen2.expert_count is 8: a mixture of experts"},
        {IN_GGUF("llama", "'llama.attention.causal': false"), "llama.attention.causal"},
        {IN_GGUF("llama", "'llama.rope.scaling.type': 'cubic'"), "llama.rope.scaling.type is \"cubic\""},
        {IN_GGUF("granite", "'granite.rope.scaling.finetuned': false"), "without RoPE"},
        {IN_FOLDER("mamba", "'hidden_act': 'relu'"), "hidden_act is \"relu\""},
        {IN_FOLDER("granitemoe", "'quantization_config': {'quant_method': 'mxfp4'}"), "quantized with mxfp4"},
        {IN_FOLDER("gemma3", "'hidden_activation': 'silu'"), "hidden_activation is \"silu\""},
        {IN_FOLDER("gemma3", "'attn_logit_softcapping': 50.0"), "attn_logit_softcapping"},
        {IN_FOLDER("gemma3", "'use_bidirectional_attention': true"), "use_bidirectional_attention"},
        {IN_FOLDER("gemma4", "'use_bidirectional_attention': 'all'"), "use_bidirectional_attention"},
        {IN_FOLDER("gemma4", "'per_layer_config': {'2': {'sliding_window': 3}}"), "sliding_window"},
    };
    check_settings_refused(rows, QN_COUNT(rows), QUERN_ERROR_UNSUPPORTED);
}

static void faulty_settings_are_refused_by_name(void **state) {
    (void)state;
    static const refusal rows[] = {
        {IN_FOLDER("llama", "'model_type': 'absent'"), "model_type"},
        {IN_FOLDER("llama", "'hidden_size': 0"), "hidden_size is 0"},
        {IN_FOLDER("llama", "'hidden_size': '72'"), "hidden_size"},
        {IN_FOLDER("llama", "'hidden_size': 5"), "head_dim is 0"},
        {IN_FOLDER("llama", "'vocab_size': null"), "vocab_size"},
        {IN_FOLDER("llama", "'num_hidden_layers': -1"), "num_hidden_layers"},
        {IN_FOLDER("llama", "'num_attention_heads': 0"), "num_attention_heads is 0"},
        {IN_FOLDER("llama", "'num_key_value_heads': 4"), "6 attention heads, which is no multiple of its 4"},
        {IN_FOLDER("llama", "'intermediate_size': [9, 9, 9]"), "intermediate_size lists 3 values, but there are 2"},
        {IN_FOLDER("llama", "'head_dim': 13"), "RoPE turns 13 channels"},
        {IN_FOLDER("llama", "'rms_norm_eps': -1e-5"), "epsilon is -1e-05"},
        {IN_FOLDER("llama", "'rope_theta': 0"), "RoPE's base is 0"},
        {IN_FOLDER("llama", "'rope_scaling': 2"), "rope_scaling"},
        {IN_FOLDER("llama", "'rope_scaling': {'type': 'linear'}"), "factor"},
        {IN_FOLDER("llama", "'rope_scaling': {'type': 'linear', 'factor': 0}"), "scaling factor is 0"},
        {IN_FOLDER("llama", "'layer_types': ['sliding_attention', 'full_attention']"), "no window is in use"},
        {IN_FOLDER("mistral", "'sliding_window': 0"), "sliding_window is 0"},
        {IN_FOLDER("phi3-long", "'partial_rotary_factor': 0.5"), "short_factor lists 6 values, but RoPE turns 4 pairs"},
        {IN_FOLDER("phi3-long", "'partial_rotary_factor': 1e30"), "partial_rotary_factor is 1e+30"},
        {IN_FOLDER("granite", "'logits_scaling': 0"), "the logit scale is 0"},
        {IN_GGUF("llama", "'general.architecture': 'absent'"), "general.architecture"},
        {IN_GGUF("llama", "'llama.block_count': 'absent'"), "llama.block_count"},
        {IN_GGUF("llama", "'llama.embedding_length': 'wide'"), "llama.embedding_length"},
        {IN_GGUF("llama", "'llama.attention.head_count': [6, 6, 6]"), "llama.attention.head_count"},
        {IN_GGUF("llama", "'llama.attention.head_count_kv': [2, 0]"), "llama.attention.head_count_kv is 0"},
        {IN_GGUF("llama", "'llama.rope.dimension_count': 4000000"), "RoPE turns 4000000 channels"},
        {IN_GGUF("gemma3", "'gemma3.attention.sliding_window_pattern': 0, 'gemma3.rope.dimension_count': 9000"),
         "RoPE turns 9000 channels"},
        {IN_GGUF("qwen35", "'qwen35.full_attention_interval': 0, 'qwen35.rope.dimension_count': 9000"),
         "RoPE turns 9000 channels"},
        {IN_GGUF("granite", "'granite.logit_scale': 'absent'"), "granite.logit_scale"},

        {IN_FOLDER("mixtral", "'num_experts_per_tok': 6"), "6 experts, but there are 5"},
        {IN_FOLDER("mixtral", "'num_experts_per_tok': 0"), "num_experts_per_tok is 0"},
        {IN_FOLDER("gpt-oss", "'swiglu_limit': -1"), "swiglu_limit"},
        {IN_FOLDER("gpt-oss", "'layer_types': ['full_attention']"), "layer_types lists 1 values, but there are 2"},
        {IN_FOLDER("qwen3moe", "'moe_intermediate_size': 0"), "moe_intermediate_size is 0"},
        {IN_FOLDER("mamba", "'state_size': 0"), "state_size is 0"},
        {IN_FOLDER("mamba", "'conv_kernel': 0"), "conv_kernel is 0"},
        {IN_FOLDER("mamba", "'time_step_rank': 'some'"), "time_step_rank"},
        {IN_FOLDER("mamba", "'expand': 0"), "expand"},
        {IN_FOLDER("falcon-mamba", "'mixer_rms_eps': -1"), "is -1"},
        {IN_FOLDER("qwen35", "'linear_num_key_heads': 0"), "linear_num_key_heads is 0"},
        {IN_FOLDER("qwen35", "'linear_num_key_heads': 4"), "no multiple"},
        {IN_FOLDER("qwen35", "'full_attention_interval': 0"), "full_attention_interval is 0"},
        {IN_FOLDER("qwen35moe", "'shared_expert_intermediate_size': 0"), "shared_expert_intermediate_size is 0"},
        {IN_FOLDER("gemma3", "'query_pre_attn_scalar': 0"), "query_pre_attn_scalar is 0"},
        {IN_FOLDER("gemma3", "'sliding_window_pattern': 0"), "sliding_window_pattern is 0"},
        {IN_FOLDER("gemma3", "'rope_local_base_freq': 0"), "RoPE's base is 0"},
        {IN_FOLDER("gemma4", "'final_logit_softcapping': -3"), "is -3"},
        {IN_FOLDER("gemma4", "'num_kv_shared_layers': 3"), "layer 2"},
        {IN_FOLDER("gemma4", "'num_kv_shared_layers': 6"), "the last 6 layers share"},
        {IN_FOLDER("gemma4", "'per_layer_config': {'5': {'head_dim': 24}}"), "per_layer_config has \"5\""},
        {IN_FOLDER("gemma4-moe", "'num_global_key_value_heads': 4"), "no multiple of its 4"},
        {IN_FOLDER("gemma4-moe", "'top_k_experts': 6"), "6 experts, but there are 5"},
        {IN_GGUF("mixtral", "'llama.expert_used_count': 6"), "6 experts, but there are 5"},
        {IN_GGUF("mixtral", "'llama.expert_used_count': 'absent'"), "llama.expert_used_count"},
        {IN_GGUF("mamba", "'mamba.ssm.inner_size': 0"), "mamba.ssm.inner_size is 0"},
        {IN_GGUF("mamba", "'mamba.ssm.time_step_rank': 'absent'"), "mamba.ssm.time_step_rank"},
        {IN_GGUF("qwen35", "'qwen35.ssm.inner_size': 61"), "qwen35.ssm.inner_size is 61"},
        {IN_GGUF("qwen35", "'qwen35.ssm.group_count': 4"), "6 value heads, which is no multiple of its 4"},
        {IN_GGUF("qwen35", "'qwen35.nextn_predict_layers': 4"), "qwen35.nextn_predict_layers is 4"},
        {IN_GGUF("gemma4", "'gemma4.attention.sliding_window_pattern': [true, false]"), "sliding_window_pattern"},
        {IN_GGUF("gemma4", "'gemma4.feed_forward_length': [100, 100, 100, 200]"), "gemma4.feed_forward_length"},
        {IN_GGUF("gemma4", "'gemma4.attention.key_length_swa': 'absent'"), "gemma4.attention.key_length_swa"},
    };
    check_settings_refused(rows, QN_COUNT(rows), QUERN_ERROR_FORMAT);
}

static void absurd_sizes_are_refused_with_the_limit(void **state) {
    (void)state;
    static const refusal rows[] = {
        {IN_FOLDER("llama", "'num_hidden_layers': 4000000000"), "is 4,000,000,000, but the limit is 1,024"},
        {IN_FOLDER("llama", "'hidden_size': 131073"), "the limit is 131,072"},
        {IN_FOLDER("llama", "'intermediate_size': 1048577"), "the limit is 1,048,576"},
        {IN_FOLDER("llama", "'vocab_size': 4194305"), "the limit is 4,194,304"},
        {IN_FOLDER("llama", "'head_dim': 1026"), "head_dim is 1,026"},
        {IN_GGUF("llama", "'llama.block_count': 1025"), "llama.block_count is 1,025"},
        {IN_GGUF("llama", "'llama.attention.head_count': 1026"), "llama.attention.head_count is 1,026"},
        {IN_GGUF("llama", "'llama.attention.value_length': 4294967295"), "llama.attention.value_length"},
        {IN_FOLDER("mixtral", "'num_local_experts': 1025"), "num_local_experts is 1,025"},
        {IN_FOLDER("qwen3moe", "'num_experts': 1000, 'num_experts_per_tok': 999"), "num_experts_per_tok is 999"},
        {IN_FOLDER("mamba", "'state_size': 4000000000"), "state_size is 4,000,000,000"},
        {IN_FOLDER("mamba", "'expand': 4000000000"), "the limit"},
        {IN_FOLDER("qwen35", "'linear_value_head_dim': 100000"), "linear_value_head_dim is 100,000"},
        {IN_FOLDER("gemma4", "'hidden_size_per_layer_input': 4000000000"), "a layer's input is 4,000,000,000"},
        {IN_GGUF("mamba", "'mamba.ssm.conv_kernel': 100000"), "mamba.ssm.conv_kernel is 100,000"},
    };
    check_settings_refused(rows, QN_COUNT(rows), QUERN_ERROR_LIMIT);
}

static void missing_misshapen_and_unused_tensors_are_refused_by_the_files_own_names(void **state) {
    (void)state;
    static const refusal rows[] = {
        {{"llama", TINY_FOLDER, .drop = "ffn_up"}, "tensor model.layers.0.mlp.up_proj.weight is missing"},
        {{"llama", TINY_GGUF, .drop = "ffn_up"}, "tensor blk.0.ffn_up.weight is missing"},
        {{"llama", TINY_GGUF, .drop = "."}, "the file holds no weights"},
        {{"qwen2", TINY_GGUF, .drop = "attn_k.bias"}, "blk.0.attn_k.bias is missing"},
        {{"phi3-long", TINY_GGUF, .drop = "factors_short"}, "rope_factors_short.weight is missing"},
        {IN_FOLDER("aligned", "'tie_word_embeddings': false"), "lm_head.weight is missing"},
        {IN_FOLDER("llama", "'attention_bias': true"), "q_proj.bias is missing"},
        {IN_FOLDER("llama", "'num_hidden_layers': 1024"), "model.layers.2.input_layernorm.weight is missing"},
        {IN_FOLDER("llama", "'vocab_size': 300"), "shape [261, 72], but the model's settings call for [300, 72]"},
        {IN_FOLDER("phi3", "'num_key_value_heads': 3"), "qkv_proj.weight has the shape [120, 72]"},
        {IN_GGUF("llama", "'llama.feed_forward_length': [100, 101]"), "blk.1.ffn_gate.weight has the shape [100, 72]"},
        {IN_GGUF("phi3-long", "'phi3.rope.dimension_count': 16"), "shape [6], but the model's settings call for [8]"},
        {IN_GGUF("llama", "'llama.block_count': 1"), "blk.1.attn_q.weight, blk.1.attn_k.weight"},
        {IN_GGUF("llama", "'llama.block_count': 1"), " and 5 more"},
        {IN_FOLDER("llama-biases", "'mlp_bias': false"), "no use for tensors model.layers.0.mlp."},
        {{"llama", TINY_FOLDER, .tensors = "[{'name': 'vision_tower.a', 'shape': [2]}]"}, "tensor vision_tower.a,"},
        {{"llama", TINY_GGUF, .tensors = "[{'gguf': 'output.bias', 'shape': [261]}]"}, "no use for tensor output.bias"},
        {{"llama", TINY_GGUF, .tensors = "[{'gguf': 'rope_freqs.weight', 'shape': [6]}]"}, "is 0, but must be above 0"},
        {IN_FOLDER("mixtral", "'intermediate_size': 45"),
         "block_sparse_moe.experts.0.w1.weight has the shape [44, 72]"},
        {{"mixtral", TINY_FOLDER, .drop = "experts.3.w2"}, "block_sparse_moe.experts.3.w2.weight is missing"},
        {{"qwen3moe", TINY_FOLDER, .drop = "experts.4.up"}, "mlp.experts.4.up_proj.weight is missing"},
        {IN_FOLDER("granitemoe", "'intermediate_size': 33"), "input_linear.weight has the shape [5, 256, 96]"},
        {IN_GGUF("qwen3moe", "'qwen3moe.expert_feed_forward_length': 29"), "has the shape [5, 28, 72]"},
        {IN_FOLDER("gpt-oss", "'num_local_experts': 0"), "needs experts"},
        {IN_GGUF("gpt-oss", "'gpt-oss.expert_count': 0"), "needs experts"},
        {IN_FOLDER("granitemoe", "'num_local_experts': 0"), "mlp.gate_proj.weight is missing"},
        {{"gpt-oss", TINY_GGUF, .drop = "sinks"}, "blk.0.attn_sinks.weight is missing"},
        {{"gpt-oss", TINY_FOLDER, .drop = "gate_up_proj_bias"}, "experts.gate_up_proj_bias is missing"},
        {IN_FOLDER("mamba", "'conv_kernel': 3"), "conv1d.weight has the shape [144, 1, 4]"},
        {IN_FOLDER("mamba", "'use_conv_bias': false"), "no use for tensors backbone.layers.0.mixer.conv1d.bias"},
        {IN_GGUF("qwen35", "'qwen35.full_attention_interval': 2"), "blk.1.attn_q.weight is missing"},
        {{"gemma4", TINY_GGUF, .drop = "rope_freqs"}, "rope_freqs.weight is missing"},
        {{"gemma4", TINY_FOLDER, .drop = "attn_v"}, "v_proj.weight is missing"},
    };
    for (const refusal *row = rows; row < rows + QN_COUNT(rows); row++) {
        quern_error error;
        qn_model_file *file = open_edited(&row->edit);
        assert_refused(qn_model_build(file, &(qn_model_options){0}, NULL, &error) != NULL, &error, row->words);
        assert_names_file_once(&error, file);
        qn_model_file_close(file);
    }
}

static void dynamic_rope_is_refused_where_it_would_start_to_scale(void **state) {
    (void)state;
    quern_error error;
    qn_model_file *file = open_edited(&(model_edit)IN_FOLDER("llama", "'rope_scaling': {'type': 'dynamic'}"));
    qn_model_options options = {.context = TINY_CONTEXT + 1};
    assert_refused(qn_model_build(file, &options, NULL, &error) != NULL, &error, "dynamic RoPE scaling");
    qn_model_file_close(file);
}

static const char *type_of(const qn_graph *graph, const char *name) {
    for (size_t index = 0; graph && index < graph->value_count; index++) {
        if (graph->values[index].kind == QN_VALUE_WEIGHT && strcmp(graph->values[index].weight->name, name) == 0) {
            return qn_type_info_of(graph->values[index].weight->type)->name;
        }
    }
    return "none";
}

static void quantizing_spares_the_output_matrix_the_vectors_and_unaligned_rows(void **state) {
    (void)state;
    static const char own_output[] = "[{'gguf': 'output.weight', 'shape': [261, 64]}]";
    static const struct {
        model_edit edit;
        const char *table, *output, *layers;
        qn_quant_counts counts;
    } rows[] = {
        {{.variant = "aligned"}, "Q8_0", "none", "Q4_0", {.quantized = 15}},
        {{"aligned", .tensors = COPY_OF_ALIGNED_TABLE}, "Q8_0", "none", "Q4_0", {.quantized = 15}},
        {{"aligned", TINY_GGUF, .tensors = own_output}, "Q4_0", "Q8_0", "Q4_0", {.quantized = 16}},
        {{.variant = "llama"}, "F32", "F32", "F32", {.unaligned = 16}},
        {{.variant = "gemma4"}, "F32", "none", "F32", {.unaligned = 43}}, // of 44: no recipe sees one
    };
    for (size_t index = 0; index < QN_COUNT(rows); index++) {
        quern_error error;
        qn_quant_counts counts;
        qn_model_file *file = open_edited(&rows[index].edit);
        qn_model_options options = {.recipe = qn_recipe_named("Q4_0", NULL)};
        qn_graph *graph = qn_model_build(file, &options, &counts, &error);
        assert_succeeded(graph != NULL, &error);

        assert_string_equal(type_of(graph, "token_embd.weight"), rows[index].table);
        assert_string_equal(type_of(graph, "output.weight"), rows[index].output);
        assert_string_equal(type_of(graph, "blk.0.attn_q.weight"), rows[index].layers);
        assert_string_equal(type_of(graph, "blk.1.ffn_down.weight"), rows[index].layers);
        assert_string_equal(type_of(graph, "blk.1.ffn_norm.weight"), "F32");
        assert_memory_equal(&counts, &rows[index].counts, sizeof counts);
        qn_graph_destroy(graph);
        qn_model_file_close(file);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_summary_needs_no_weights),
        cmocka_unit_test(long_rope_defaults_to_its_original_context),
        cmocka_unit_test(yarn_extends_the_stated_context),
        cmocka_unit_test(what_is_not_implemented_is_refused_by_name),
        cmocka_unit_test(faulty_settings_are_refused_by_name),
        cmocka_unit_test(absurd_sizes_are_refused_with_the_limit),
        cmocka_unit_test(missing_misshapen_and_unused_tensors_are_refused_by_the_files_own_names),
        cmocka_unit_test(dynamic_rope_is_refused_where_it_would_start_to_scale),
        cmocka_unit_test(quantizing_spares_the_output_matrix_the_vectors_and_unaligned_rows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
