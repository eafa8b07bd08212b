// The table of formats. A template has the first whose spelling it writes.
#include "text/tools/formats.h"

#include "base/checked.h"

#define JSON_NAME "{\"name\": \""
#define JSON_ARGUMENTS "\", \"arguments\": "

static const qn_call_format formats[] = {
    // Hermes: Qwen2.5, Qwen3, SmolLM3, Granite 4
    {
        .syntax = QN_SYNTAX_JSON,
        .opener = "<tool_call>",
        .before_name = "\n" JSON_NAME,
        .after_name = JSON_ARGUMENTS,
        .after_arguments = "}\n</tool_call>",
        .separator = "\n<tool_call>",
        .closer = "</tool_call>",
        .markers = {"<tool_call>", "</tool_call>"},
    },
    // Qwen3-Coder, Qwen3.5
    {
        .syntax = QN_SYNTAX_TAGS,
        .opener = "<tool_call>",
        .before_name = "\n" QN_TAG_FUNCTION,
        .after_name = ">\n",
        .after_arguments = QN_TAG_FUNCTION_END "\n</tool_call>",
        .separator = "\n<tool_call>",
        .stray_opener = QN_TAG_FUNCTION,
        .closer = "</tool_call>",
        .markers = {"<tool_call>", "</tool_call>"},
    },
    // Llama 3.1 to 3.3
    {
        .syntax = QN_SYNTAX_JSON,
        .opener = "<|python_tag|>",
        .before_name = JSON_NAME,
        .after_name = "\", \"parameters\": ",
        .after_arguments = "}",
        .is_opener_optional = true,
        .other_before_name = "{\"type\": \"function\", \"name\": \"",
        .markers = {"<|python_tag|>"},
    },
    // Mistral Nemo
    {
        .syntax = QN_SYNTAX_JSON,
        .opener = "[TOOL_CALLS]",
        .list_start = "[",
        .before_name = JSON_NAME,
        .after_name = JSON_ARGUMENTS,
        .after_arguments = "}",
        .separator = ", ",
        .list_end = "]",
        .markers = {"[TOOL_CALLS]"},
    },
    // Mistral 7B v0.3
    {
        .syntax = QN_SYNTAX_JSON,
        .opener = "[TOOL_CALLS]",
        .list_start = " [",
        .before_name = JSON_NAME,
        .after_name = JSON_ARGUMENTS,
        .after_arguments = "}",
        .separator = ", ",
        .list_end = "]",
        .markers = {"[TOOL_CALLS]"},
    },
    // Mistral Small 3.2
    {
        .syntax = QN_SYNTAX_NAMED,
        .opener = "[TOOL_CALLS]",
        .before_id = "[CALL_ID]",
        .after_name = "[ARGS]",
        .separator = "[TOOL_CALLS]",
        .markers = {"[TOOL_CALLS]", "[CALL_ID]", "[ARGS]"},
    },
    // Ministral 3, Devstral
    {
        .syntax = QN_SYNTAX_NAMED,
        .opener = "[TOOL_CALLS]",
        .after_name = "[ARGS]",
        .separator = "[TOOL_CALLS]",
        .markers = {"[TOOL_CALLS]", "[CALL_ID]", "[ARGS]"},
    },
    // Gemma 4
    {
        .syntax = QN_SYNTAX_GEMMA,
        .opener = "<|tool_call>",
        .before_name = "call:",
        .after_arguments = "<tool_call|>",
        .separator = "<|tool_call>",
        .closer = "<tool_call|>",
        .markers = {"<|tool_call>", "<tool_call|>", QN_GEMMA_QUOTE},
    },
    // Granite 3
    {
        .syntax = QN_SYNTAX_JSON,
        .opener = "<|tool_call|>",
        .list_start = "[",
        .before_name = JSON_NAME,
        .after_name = JSON_ARGUMENTS,
        .after_arguments = "}",
        .separator = ", ",
        .list_end = "]",
        .stray_opener = "<tool_call>",
        .closer = "</tool_call>",
        .markers = {"<|tool_call|>"},
    },
    // gpt-oss, whose headers the splitter reads
    {
        .syntax = QN_SYNTAX_MESSAGE,
        .before_name = " to=functions.",
        .after_name = "<|channel|>commentary json<|message|>",
    },
};

const qn_call_format *qn_call_format_at(size_t index) {
    return index < QN_COUNT(formats) ? &formats[index] : NULL;
}

const qn_call_format *qn_default_call_format(void) {
    return &formats[0];
}
