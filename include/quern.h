// Quern: an inference runtime for generative models. This is its only public header.
//
//     model  -> what a file holds: its vocabulary, chat template and settings. Opens without reading a weight.
//     engine -> a model loaded on devices. It runs any number of requests, in steps that the caller drives.
//     request -> one prompt and its reply.
//     transcription -> one recording and its text, on the engine of a speech model.
//
// Errors.    A call that can fail returns a status and fills the caller's `error`, which may be NULL.
// Strings.   All are UTF-8. Those passed in are copied, or not needed once the call returns. Those passed out belong
//            to the handle that they came from, unless the function says to give them to quern_free.
// Growth.    Structs gain fields at their end. So an `init` function, or one that fills a struct, takes `sizeof` the
//            caller's struct, and a program built with this header works with every later library.
// Threads.   Any thread may make any call at any time, with three rules: one thread at a time steps an engine, one
//            thread at a time polls a request or uses a transcription (any may cancel it), and nothing uses a handle
//            once its close, destroy or release begins.
// Callbacks. They run inside the call that needs them, and may call only the cancel functions and a model's functions.
//
// The library never prints, exits or reads the environment, and the host program's locale changes nothing.
#ifndef QUERN_H
#define QUERN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(__GNUC__)
#define QUERN_API __attribute__((visibility("default")))
#else
#define QUERN_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

// ---- Basics ---------------------------------------------------------------------------------------------------------

typedef enum quern_status {
    QUERN_OK = 0,
    QUERN_ERROR_ARGUMENT = 1,    // a setting or an input is not valid
    QUERN_ERROR_IO = 2,          // a file or a connection failed
    QUERN_ERROR_FORMAT = 3,      // a file is damaged, or is not what it should be
    QUERN_ERROR_UNSUPPORTED = 4, // valid, but Quern cannot do it
    QUERN_ERROR_MEMORY = 5,
    QUERN_ERROR_CONTEXT = 6,  // the prompt does not fit in the context
    QUERN_ERROR_TEMPLATE = 7, // the chat template is faulty, or rejects the conversation
    QUERN_ERROR_DEVICE = 8,   // a device failed, or computed logits that are not finite
    QUERN_ERROR_CANCELLED = 9,
    QUERN_ERROR_LIMIT = 10, // input passes a stated limit of size, nesting or count
} quern_status;

// Owned by the caller, and filled by a call that fails.
typedef struct quern_error {
    quern_status status;
    char message[1024]; // UTF-8: the thing, the cause and, where there is one, the way out
} quern_error;

// Such as "0.1.0".
QUERN_API const char *quern_version(void);

// Frees text or tokens that a function handed over. Accepts NULL.
QUERN_API void quern_free(void *memory);

// ---- Devices --------------------------------------------------------------------------------------------------------

typedef struct quern_device_info {
    char name[32];         // as quern_engine_options.devices takes it
    char description[128]; // the hardware
    char kernels[32];      // which set runs, such as "avx2"
    uint64_t memory;       // bytes free
    uint32_t threads;
    bool is_host; // its memory is the process's own
} quern_device_info;

// The devices that can compute here, the CPU first, as they are with default options.
QUERN_API size_t quern_device_count(void);
QUERN_API quern_status quern_device_get_info(size_t index, quern_device_info *info, size_t size, quern_error *error);

// The values of quern_engine_options.isa that this processor can run, best first; NULL past the last.
QUERN_API const char *quern_isa_name(size_t index);

// ---- Sampling -------------------------------------------------------------------------------------------------------

// Applied in llama.cpp's order: the request's logit bias, penalties, top-k, top-p, min-p, temperature, the draw.
typedef struct quern_sampling {
    size_t size;
    int64_t seed;            // the same seed and prompt give the same reply. Negative, the default: a fresh seed
    float temperature;       // 0.8. Zero or less always takes the likeliest token
    int32_t top_k;           // 40. Zero or less: off
    float top_p;             // 0.95. One: off
    float min_p;             // 0.05. Zero: off
    float repeat_penalty;    // 1, which is off. Divides a recent token's logit, or multiplies it if it is negative
    float presence_penalty;  // 0. Taken off a recent token's logit
    float frequency_penalty; // 0. Taken off a recent token's logit, for each time that it occurs
    int32_t repeat_last_n;   // 64: how many tokens, the prompt's too, are recent. Zero: none. -1: all
} quern_sampling;

// Sets the defaults above.
QUERN_API void quern_sampling_init(quern_sampling *sampling, size_t size);

// ---- Models ---------------------------------------------------------------------------------------------------------

typedef struct quern_model quern_model;

// `path` is a GGUF file (the first part, if split), a Hugging Face folder, a whisper.cpp file or a lone tokenizer.json.
// A file that Quern cannot run still opens if its vocabulary does: quern_engine_create then says what is wrong.
QUERN_API quern_status quern_model_open(const char *path, quern_model **model, quern_error *error);

// After the model's engines are destroyed. Accepts NULL.
QUERN_API void quern_model_close(quern_model *model);

typedef struct quern_model_info {
    const char *family; // as GGUF names it, such as "llama"; "" if the file does not say
    uint64_t parameters;
    uint64_t weight_bytes;    // in the files
    uint32_t context;         // that the model was trained for; 0 if unknown
    uint32_t vocabulary_size; // token ids are below it, and a row of logits is this long
    int32_t bos_token;        // -1 if there is none
    int32_t eos_token;        // -1 if there is none. Other tokens may end a reply too
    bool adds_bos;            // a prompt starts with bos_token
    bool has_chat_template;
    bool is_speech; // its engines take transcriptions, and no requests
} quern_model_info;

QUERN_API void quern_model_get_info(const quern_model *model, quern_model_info *info, size_t size);

// As quern_sampling_init, then the settings that the model's makers chose, where they chose any.
QUERN_API void quern_model_get_sampling(const quern_model *model, quern_sampling *sampling, size_t size);

// Flags of quern_tokenize and quern_detokenize.
enum {
    QUERN_TOKENIZE_NO_BOS = 1,           // adds no token that the text does not hold
    QUERN_TOKENIZE_NO_PARSE_SPECIAL = 2, // marker text such as <|im_end|> stays text
    QUERN_DETOKENIZE_SPECIAL = 4,        // control tokens give their marker text, not nothing
    QUERN_DETOKENIZE_BYTES = 8,          // the tokens' own bytes, which need not be UTF-8, with any space before them
};

// Give `*tokens` to quern_free.
QUERN_API quern_status quern_tokenize(const quern_model *model, const char *text, size_t text_size, uint32_t flags,
                                      int32_t **tokens, size_t *token_count, quern_error *error);

// Give `*text` to quern_free. It ends with a NUL, and has U+FFFD for bytes that make no character. `text_size` may be
// NULL.
QUERN_API quern_status quern_detokenize(const quern_model *model, const int32_t *tokens, size_t token_count,
                                        uint32_t flags, char **text, size_t *text_size, quern_error *error);

// Renders a chat template as transformers does. `variables_json` is an object such as {"messages": [...],
// "add_generation_prompt": true}. `source` is Jinja, or NULL for the model's own. `model` gives bos_token and its
// like, and may be NULL if there is a source. Give `*text` to quern_free. `text_size` may be NULL.
QUERN_API quern_status quern_render_template(const quern_model *model, const char *source, const char *variables_json,
                                             char **text, size_t *text_size, quern_error *error);

// Whether Quern can run a model whose weights have not been fetched: QUERN_ERROR_UNSUPPORTED names the family or the
// tensor types that it cannot. `path` is a folder with config.json, or a file with the first bytes of a GGUF. If those
// end inside the header, the call fails and `*bytes_needed` is a size to reach, at least, before another try; otherwise
// it is 0. `bytes_needed` may be NULL.
QUERN_API quern_status quern_model_check(const char *path, uint64_t *bytes_needed, quern_error *error);

// ---- Engines --------------------------------------------------------------------------------------------------------

typedef struct quern_engine quern_engine;

typedef enum quern_log_level {
    QUERN_LOG_WARNING = 1, // the user should see it
    QUERN_LOG_INFO = 2,
} quern_log_level;

// `message` has no line end.
typedef void quern_log_callback(void *user_data, quern_log_level level, const char *message);

// Returning false stops the load with QUERN_ERROR_CANCELLED.
typedef bool quern_progress_callback(void *user_data, uint64_t bytes_done, uint64_t bytes_total);

// Zero or NULL means the default, in every field. Lists are separated by commas.
typedef struct quern_engine_options {
    size_t size;
    const char *quant;         // quantize while loading: see quern_quant_name. Default: keep the file's precision
    const char *isa;           // the best CPU kernels to use, such as "avx2"
    const char *devices;       // a list of names, in any letter case. Default: the GPUs of one driver, and the CPU
    const char *cache_type_k;  // of the keys in the KV cache: "f16", the default, or "q8_0"
    const char *cache_type_v;  // of the values, likewise
    const char *disable;       // a list from reuse, fusion, state-init, speculation, prefix-cache
    const char *chat_template; // Jinja source, in place of the model's own

    quern_log_callback *on_log;
    quern_progress_callback *on_progress; // while the weights load
    void *user_data;                      // for both

    uint32_t threads;  // default: one for each core that the process may use
    uint32_t context;  // the most tokens of one request, prompt and reply. Default: the model's own, or what fits
    uint32_t batch;    // the most tokens in a step are the smaller of batch (default 2048)...
    uint32_t ubatch;   // ...and ubatch (default 512, or more to reach a threshold of streaming)
    uint32_t parallel; // requests that run at once; the rest wait their turn. Default 1. For speech, see beam_size
    bool strict;       // fail rather than fall back to a device that was not asked for
    bool profile;      // time every op, for quern_engine_get_profile

    // A smaller model with the same vocabulary, whose guesses replace those from n-grams of the context. Neither kind
    // changes a reply. It must outlive the engine, and `quant` applies to it too.
    const quern_model *draft_model;

    // A folder, made if need be, that keeps packed and quantized weights for the next start. A stale or damaged file in
    // it is rebuilt with a warning, and one that cannot be written is QUERN_ERROR_IO.
    const char *model_cache;

    // Placement on GPUs, which docs/placement.md describes. Messages call each field by the flag that it names here. By
    // default the GPUs take what they have room for, and a warning says what is left to the CPU.
    const char *gpu_layers;      // -ngl: "auto", "all", or how many of the last layers; the output counts as one
    const char *tensor_split;    // -ts: each GPU's share of those layers, such as "3,1"
    const char *override_tensor; // -ot: a list of PATTERN=DEVICE, for the matrices whose GGUF names hold the pattern
    const char *device_memory;   // --device-memory: the most to take, as a list of [DEVICE=]SIZE, such as "6G"
    uint32_t cpu_moe_layers;     // --n-cpu-moe: the experts of this many first layers stay in RAM
    bool cpu_moe;                // --cpu-moe: those of all layers

    // --offload-min-batch: the tokens in a step from which weights in RAM are streamed to a GPU, as a list of
    // [DEVICE=]N, never or auto. The last is what `quern tune` has stored in `tuning_dir`, or else 32, and for experts
    // 32 x all / chosen.
    const char *offload_min_batch;
    const char *tuning_dir;

    // A folder, made if need be, that keeps a GPU's compiled programs for the next start. Default: `model_cache`, if
    // any.
    const char *program_cache;

    bool no_fp16; // on ARM, attention and the products of BF16 weights stay in FP32 though the core has 16-bit floats
} quern_engine_options;

QUERN_API void quern_engine_options_init(quern_engine_options *options, size_t size);

// Works out the memory needed, refuses what cannot fit, then loads the weights. `options` may be NULL. The model must
// outlive the engine.
QUERN_API quern_status quern_engine_create(const quern_model *model, const quern_engine_options *options,
                                           quern_engine **engine, quern_error *error);

// Releases its remaining requests too. Accepts NULL.
QUERN_API void quern_engine_destroy(quern_engine *engine);

// What the defaults came to, and the work so far.
typedef struct quern_engine_stats {
    uint32_t context; // that each request really has
    uint32_t ubatch;  // the most tokens in a step
    uint32_t parallel;
    uint32_t device_count;
    uint32_t running_requests;
    uint32_t waiting_requests;
    uint64_t state_bytes; // of the pages and recurrent state of running requests, cached prefixes and checkpoints

    // Totals over the requests that have finished.
    uint64_t prompt_tokens;
    uint64_t cached_tokens;
    uint64_t generated_tokens;
    double first_token_ms; // the mean time from a submit to its first token
    double next_token_ms;  // the mean time from one token of a reply to the next

    double load_ms;
    uint64_t steps;
    uint64_t plans_built;
    uint64_t initializer_runs;   // one for each window of audio
    uint64_t preemptions;        // times that a request gave up its state for lack of memory, to compute it again later
    uint64_t quantized_matrices; // that the load converted, for quern_engine_options.quant

    uint64_t drafted_tokens;  // guesses that steps have checked
    uint64_t accepted_tokens; // those that were right, each of which saved its reply a step

    uint64_t model_cache_hits;   // files of the model cache that the load used as they were...
    uint64_t model_cache_writes; // ...and that it had to write
} quern_engine_stats;

QUERN_API void quern_engine_get_stats(quern_engine *engine, quern_engine_stats *stats, size_t size);

typedef struct quern_device_stats {
    const char *name;
    const char *description;
    const char *kernels;
    uint32_t threads;
    uint32_t segments; // in a decode step
    uint64_t weight_bytes;
    uint64_t submits;
    uint64_t round_trips;    // times that the host waited for the device
    uint64_t streamed_bytes; // of weights sent after loading
    bool is_host;            // its memory is the process's own
} quern_device_stats;

// For each of the engine's devices. False past the last.
QUERN_API bool quern_engine_get_device_stats(quern_engine *engine, size_t index, quern_device_stats *stats,
                                             size_t size);

typedef enum quern_profile_format {
    QUERN_PROFILE_SUMMARY = 0,  // a few lines for a person
    QUERN_PROFILE_CSV = 1,      // a row for each op and phase
    QUERN_PROFILE_TIMELINE = 2, // JSON that Perfetto opens
} quern_profile_format;

// Where the time of all steps so far went, if the engine was made with `profile`. Give `*text` to quern_free.
// `text_size` may be NULL.
QUERN_API quern_status quern_engine_get_profile(quern_engine *engine, quern_profile_format format, char **text,
                                                size_t *text_size, quern_error *error);

// ---- Requests -------------------------------------------------------------------------------------------------------

typedef struct quern_request quern_request;

typedef struct quern_logit_bias {
    int32_t token;
    float bias; // added to its logit; -INFINITY bans it
} quern_logit_bias;

// The model's logits for what follows the token at `position`, before any sampling. Positions come once each, in order.
typedef void quern_logits_callback(void *user_data, uint32_t position, const float *logits, uint32_t count);

typedef enum quern_tool_choice {
    QUERN_TOOL_CHOICE_AUTO = 0,     // the model decides
    QUERN_TOOL_CHOICE_NONE = 1,     // it sees the tools, but calls none
    QUERN_TOOL_CHOICE_REQUIRED = 2, // after any reasoning, the reply is one call or more
} quern_tool_choice;

typedef struct quern_request_options {
    size_t size;

    // The prompt is exactly one of these four. The last two go through the chat template, and marker text in them
    // stays text.
    const char *raw_prompt;    // as it is: BOS is added if the model uses one, and markers become control tokens
    const int32_t *tokens;     // as they are, with token_count
    const char *user_message;  // after system_message, if there is one
    const char *messages_json; // an array such as [{"role": "user", "content": "Hello"}]
    size_t token_count;
    const char *system_message;
    const char *tools_json;           // an array, for the template's `tools`
    const char *template_kwargs_json; // an object of further variables for the template

    const quern_sampling *sampling; // NULL: the model's own
    const quern_logit_bias *logit_biases;
    size_t logit_bias_count;
    const char *const *stop_strings; // the reply ends before the first of them to appear
    size_t stop_string_count;
    int32_t max_tokens; // -1, the default: until the reply ends or the context is full. 0: only read the prompt
    bool ignore_eos;    // never choose a token that ends the reply
    bool show_special;  // control tokens appear in the text
    bool cache_prompt;  // true: start from a cached prefix, and leave one

    quern_logits_callback *on_logits; // called in a step, for the prompt's last tokens and those of the reply
    void *user_data;
    uint32_t prompt_logits; // how many of the prompt's last tokens. Default 1; UINT32_MAX is all

    // For benchmarks: the prompt's first tokens, which run in steps of their own and are left out of prompt_ms.
    uint32_t untimed_tokens;
    const int32_t *forced_tokens; // the reply starts with these, one in each step, in place of sampling
    size_t forced_token_count;

    // What the model thinks before it answers goes to `reasoning`, and only the answer to `text`, where stop strings
    // are looked for. With show_special, the markers that set the two apart go to `reasoning` too.
    bool split_reasoning;

    // Calls of the tools in tools_json go to quern_request_get_tool_call, not to the text. Implies split_reasoning, and
    // is implied by the next two. docs/tools.md has the formats, and what `strict` on a function does.
    bool parse_tool_calls;
    bool single_tool_call; // the reply ends after its first call
    quern_tool_choice tool_choice;
    const char *tool_name; // with QUERN_TOOL_CHOICE_REQUIRED: this tool and no other

    // The answer is JSON that this schema accepts, and the reply ends with it. Reasoning before it stays free: this
    // implies split_reasoning. A keyword that cannot be enforced is QUERN_ERROR_UNSUPPORTED, and the message names it.
    const char *json_schema;
} quern_request_options;

QUERN_API void quern_request_options_init(quern_request_options *options, size_t size);

// The tokens that a request with these options would start from, whether or not they fit the context. Give `*tokens`
// to quern_free.
QUERN_API quern_status quern_engine_tokenize(const quern_engine *engine, const quern_request_options *options,
                                             int32_t **tokens, size_t *token_count, quern_error *error);

// Queues a request; steps compute it. A prompt that leaves no room for a reply is QUERN_ERROR_CONTEXT.
QUERN_API quern_status quern_engine_submit(quern_engine *engine, const quern_request_options *options,
                                           quern_request **request, quern_error *error);

// Advances the running requests together, each by a token or more, or by a part of its prompt. Returns false if there
// was nothing to do. A failure belongs to the requests that it hit: see quern_request_get_result.
// On several machines, some replies go on computing between two calls.
QUERN_API bool quern_engine_step(quern_engine *engine);

// What a reply gained since the last poll. The pointers last until the request is released.
typedef struct quern_piece {
    const char *text; // whole characters, with no NUL after them. Text that may begin a stop string is held back
    size_t text_size;
    const int32_t *tokens;
    size_t token_count;
    const char *reasoning; // with split_reasoning: whole characters, with no NUL after them
    size_t reasoning_size;
} quern_piece;

// Returns false if there is nothing new. Once a request has finished, poll until it does.
QUERN_API bool quern_request_poll(quern_request *request, quern_piece *piece, size_t size);

typedef enum quern_finish {
    QUERN_FINISH_NONE = 0,        // it is waiting or running
    QUERN_FINISH_END = 1,         // the model ended its reply
    QUERN_FINISH_STOP_STRING = 2, // see stop_index
    QUERN_FINISH_LENGTH = 3,      // max_tokens was reached, or the context is full
    QUERN_FINISH_CANCELLED = 4,
    QUERN_FINISH_ERROR = 5,
} quern_finish;

typedef struct quern_result {
    quern_finish finish;
    int32_t stop_index; // which stop string ended the reply, or -1
    const char *text;   // all of the reply so far; a NUL follows it once the request has finished
    size_t text_size;
    int64_t seed; // that was used

    uint32_t prompt_tokens;
    uint32_t cached_tokens;    // of the prompt, which needed no computing
    uint32_t processed_tokens; // of the prompt so far, the cached ones too
    uint32_t generated_tokens; // with the token that ended the reply

    double first_token_ms; // from the submit to the first token
    double prompt_ms;      // from the prompt's first step to the end of its last, which gives the first token
    double generation_ms;  // from the first token to the last, so for generated_tokens - 1 steps

    const char *reasoning; // with split_reasoning: all of it so far; a NUL follows it once the request has finished
    size_t reasoning_size;
    uint32_t reasoning_tokens; // of generated_tokens, with the markers around them
    uint32_t tool_call_count;  // so far. A call counts once its name is known
} quern_result;

// Fills `result` at any time. Returns the request's own failure if its finish is QUERN_FINISH_ERROR.
QUERN_API quern_status quern_request_get_result(quern_request *request, quern_result *result, size_t size,
                                                quern_error *error);

// The pointers last until the request is released.
typedef struct quern_tool_call {
    const char *name;
    // The JSON text so far, in whole characters. It only ever grows, and a NUL follows it once the call is complete or
    // the request has finished.
    const char *arguments;
    size_t arguments_size;
    bool is_complete; // never, if the reply was cut or went astray inside the arguments
} quern_tool_call;

// Fills `call` at any time, for an index below quern_result.tool_call_count. False past the last.
QUERN_API bool quern_request_get_tool_call(quern_request *request, size_t index, quern_tool_call *call, size_t size);

// Safe in a signal handler too, and in the middle of a step, which then ends early if it was mostly this request's.
// The request finishes in that step or the next. What it computed stays cached, and other requests are unharmed.
QUERN_API void quern_request_cancel(quern_request *request);

// Cancels the request if it has not finished, and frees it. Accepts NULL.
QUERN_API void quern_request_release(quern_request *request);

// Submits a request and steps the engine until it finishes. Give `*text` to quern_free.
QUERN_API quern_status quern_generate(quern_engine *engine, const quern_request_options *options, char **text,
                                      quern_error *error);

// ---- Transcription --------------------------------------------------------------------------------------------------

// Audio is one channel of floats at this rate, with full scale at 1.
enum {
    QUERN_SAMPLE_RATE = 16000
};

typedef struct quern_transcription quern_transcription;

// Times are in seconds from the first sample.
typedef struct quern_word {
    const char *text; // with any space before it, and its punctuation
    double start;
    double end;
} quern_word;

typedef struct quern_segment {
    const char *text; // with any space before it. Never blank
    double start;
    double end;
    const int32_t *tokens; // of the text, and the timestamps around it
    size_t token_count;
    const quern_word *const *words; // with word_timestamps. Together they spell the text
    size_t word_count;

    // Of the window that it is from: up to 30 s, which the model hears at once.
    double window_start;
    float temperature;
    float average_log_probability;
    float compression_ratio;
    float no_speech_probability;
} quern_segment;

// Segments come in order, and last only for the call.
typedef void quern_segment_callback(void *user_data, const quern_segment *segment);

// Zero or NULL means the default, in every field.
typedef struct quern_transcription_options {
    size_t size;
    const char *language; // a code or an English name, such as "es" or "spanish". Default, or "auto": detect it
    const char *prompt;   // text that is taken to come before the recording, to guide spelling and style

    quern_segment_callback *on_segment;
    void *user_data;

    uint64_t seed;     // for the draws at temperatures above zero
    float temperature; // of the first try at each window, up to 1. Default 0, which draws nothing

    // Default 1, which is greedy. The engine decodes `parallel` sequences at once, by default 10, and a window takes
    // one for each beam. So this is at most `parallel`.
    uint32_t beam_size;

    bool translate; // into English
    bool word_timestamps;
    bool no_vad;      // Whisper's sequential method, in place of cutting at pauses and decoding windows together
    bool no_fallback; // text that is repetitive or unlikely is kept, not tried again at higher temperatures
} quern_transcription_options;

QUERN_API void quern_transcription_options_init(quern_transcription_options *options, size_t size);

// `options` may be NULL. An engine takes any number of transcriptions, whose calls take turns on its devices. It must
// outlive them.
QUERN_API quern_status quern_transcription_create(quern_engine *engine, const quern_transcription_options *options,
                                                  quern_transcription **transcription, quern_error *error);

// Takes the next samples, in pieces of any size, and transcribes whenever enough have gathered. Memory does not grow
// with the recording. After a failure or a cancel, this and the next function only fail in the same way.
QUERN_API quern_status quern_transcription_feed(quern_transcription *transcription, const float *samples, size_t count,
                                                quern_error *error);

// Says that the recording has ended, and transcribes the rest.
QUERN_API quern_status quern_transcription_finish(quern_transcription *transcription, quern_error *error);

typedef struct quern_transcription_stats {
    const char *language;      // its code, such as "es". NULL until it is known
    const char *language_name; // such as "spanish"
    double fed_seconds;
    double transcribed_seconds; // all segments before this time have come
    uint64_t windows;           // that the model heard...
    uint64_t silent_windows;    // ...and took to hold no speech
    uint64_t fallbacks;         // further tries at a window
    uint64_t generated_tokens;  // in all tries and beams
    double encode_ms;           // from samples to the state that decoding reads
    double decode_ms;
} quern_transcription_stats;

// A segment's callback may call this too.
QUERN_API void quern_transcription_get_stats(const quern_transcription *transcription, quern_transcription_stats *stats,
                                             size_t size);

// Safe from any thread, and in a signal handler. A feed or a finish that is computing soon fails with
// QUERN_ERROR_CANCELLED. The engine is unharmed.
QUERN_API void quern_transcription_cancel(quern_transcription *transcription);

// Accepts NULL.
QUERN_API void quern_transcription_destroy(quern_transcription *transcription);

// ---- Quantizing -----------------------------------------------------------------------------------------------------

// The recipes that a model can be quantized by, such as "Q4_K_M", largest first; NULL past the last. Any letter case
// is accepted. "Q8_N" is only for loading: GGUF has no such type.
QUERN_API const char *quern_quant_name(size_t index);

// Zero or NULL means the default, in every field.
typedef struct quern_quantize_options {
    size_t size;
    quern_log_callback *on_log;
    quern_progress_callback *on_progress; // in bytes of the new file. Returning false cancels
    void *user_data;                      // for both
    uint32_t threads;                     // default: one for each processor that the process may use
} quern_quantize_options;

QUERN_API void quern_quantize_options_init(quern_quantize_options *options, size_t size);

// Writes the model as a GGUF file, by the recipe `quant`. The file appears at `path` only once it is whole: a failure
// leaves what was there. QUERN_ERROR_UNSUPPORTED names what GGUF cannot hold. `options` may be NULL.
QUERN_API quern_status quern_model_quantize(const quern_model *model, const char *path, const char *quant,
                                            const quern_quantize_options *options, quern_error *error);

#ifdef __cplusplus
}
#endif

#endif
