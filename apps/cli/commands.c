// The table of commands.
#include "commands.h"

#include <string.h>

const cli_command cli_commands[] = {
    {"run", CLI_RUN, cli_run, 0, 1, "[MODEL]", "Chat on a terminal, or answer one prompt from -p, -f or a pipe.",
     "quern run -p \"Why is the sky blue?\""},
    {"transcribe", CLI_TRANSCRIBE, cli_transcribe, 0, 1, "[MODEL] AUDIO...",
     "Turn speech into text or subtitles, with a Whisper model.", "quern transcribe meeting.m4a -o meeting.srt"},
    {"serve", CLI_SERVE, cli_serve, 1, CLI_MAX_LIST, "MODEL...",
     "Serve OpenAI's and Anthropic's APIs, and a chat page.", "quern serve HuggingFaceTB/SmolLM2-1.7B-Instruct:Q4_K_M"},
    {"pull", CLI_PULL, cli_pull, 1, CLI_MAX_LIST, "MODEL...",
     "Download or update models from the hub, and print their paths.",
     "quern pull HuggingFaceTB/SmolLM2-1.7B-Instruct"},
    {"list", CLI_LIST, cli_list, 0, 0, "", "List the models in the cache.", "quern list"},
    {"rm", CLI_REMOVE, cli_remove, 1, CLI_MAX_LIST, "MODEL...", "Delete models from the cache.",
     "quern rm HuggingFaceTB/SmolLM2-1.7B-Instruct"},
    {"inspect", CLI_INSPECT, cli_inspect, 1, 1, "MODEL", "Show what a model's files hold.",
     "quern inspect model.gguf --tensors"},
    {"quantize", CLI_QUANTIZE, cli_quantize, 1, 3, "MODEL OUT.gguf TYPE",
     "Write a model as a GGUF file of Q8_0, Q6_K, Q5_K_M, Q4_K_M or Q4_0.",
     "quern quantize HuggingFaceTB/SmolLM2-1.7B-Instruct smol.gguf Q4_K_M"},
    {"devices", CLI_DEVICES, cli_devices, 0, 0, "", "List the devices that can compute.", "quern devices"},
    {"plan", CLI_PLAN, cli_plan, 1, 1, "MODEL", "Show the memory, context and plans of a run, without loading it.",
     "quern plan model.gguf -c 8192"},
    {"bench", CLI_BENCH, cli_bench, 1, CLI_MAX_LIST, "MODEL...", "Measure tokens per second, as llama-bench does.",
     "quern bench model.gguf -p 512 -n 128 -t 4,8 -o json"},
    {"tune", CLI_TUNE, cli_tune, 1, 1, "MODEL",
     "Measure from how many rows streaming weights to a GPU pays, and store that.", "quern tune model.gguf --cpu-moe"},
    {"ops", CLI_OPS, cli_ops, 0, 0, "", "Check every op of a device against the reference device, or time them.",
     "quern ops --op matmul --isa generic"},
    {"perplexity", CLI_PERPLEXITY, cli_perplexity, 1, 1, "MODEL -f TEXT",
     "Measure how well a model predicts a text, as llama-perplexity does.",
     "quern perplexity model.gguf -f wiki.txt --chunks 16"},
    {"tokenize", CLI_TOKENIZE, cli_tokenize, 1, 1, "MODEL",
     "Print the token ids of -p, -f or standard input as a JSON array.", "quern tokenize tokenizer.json -p Hello"},
    {"template", CLI_TEMPLATE, cli_template, 0, 1, "[MODEL]",
     "Print the prompt for JSON template variables on standard input.", "quern template model.gguf < variables.json"},
    {"logits", CLI_LOGITS, cli_logits, 1, 1, "MODEL --tokens IDS -o OUT.npy",
     "Write the logits of tokens as a float32 [tokens, vocabulary] array.",
     "quern logits model.gguf --tokens 1,2,3 -o logits.npy"},
    {"help", CLI_HELP, cli_help, 0, 1, "[COMMAND]", "Show the options of a command.", "quern help run"},
};

const size_t cli_command_count = APP_COUNT(cli_commands);

// What other programs call the same thing.
static const char *const synonyms[][2] = {
    {"chat", "run"},     {"generate", "run"}, {"download", "pull"},   {"remove", "rm"},          {"delete", "rm"},
    {"show", "inspect"}, {"info", "inspect"}, {"benchmark", "bench"}, {"whisper", "transcribe"}, {"server", "serve"},
};

const cli_command *cli_find_command(const char *name, quern_error *error) {
    cli_nearest nearest = {.word = name};
    for (size_t i = 0; i < cli_command_count; i++) {
        if (strcmp(name, cli_commands[i].name) == 0) {
            return &cli_commands[i];
        }
        cli_nearest_offer(&nearest, cli_commands[i].name);
    }

    const char *suggestion = nearest.best;
    for (size_t i = 0; i < APP_COUNT(synonyms); i++) {
        if (strcmp(name, synonyms[i][0]) == 0) {
            suggestion = synonyms[i][1];
        }
    }
    if (strpbrk(name, "/.")) {
        app_error_set(error, QUERN_ERROR_ARGUMENT, "a command comes first. Did you mean `quern run %s`?", name);
    } else {
        app_error_set(error, QUERN_ERROR_ARGUMENT,
                      "unknown command '%s'. The nearest is '%s'.\n`quern --help` lists the commands.", name,
                      suggestion);
    }
    return NULL;
}
