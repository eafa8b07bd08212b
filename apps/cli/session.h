// The way from a MODEL argument to a loaded engine, with progress on a terminal.
#ifndef CLI_SESSION_H
#define CLI_SESSION_H

#include "hub/hub.h"
#include "placement.h"

// A zeroed one is closed.
typedef struct cli_session {
    const cli_settings *settings;
    const char *argument; // as the user named the model
    qn_hub_model source;
    cli_text chat_template; // from --chat-template-file
    quern_model *model;
    quern_model *draft_model; // from -md
    quern_model_info info;
    quern_engine_options options; // the flags, completed. A command may change them before loading
    cli_placement placement;
    quern_engine *engine;
    quern_transcription_stats speech; // the sums of its transcriptions, for --stats
    int shown_percent;
    bool has_advised; // on keeping what a load quantized
} cli_session;

typedef enum cli_need {
    CLI_NEEDS_TEXT,    // the tokenizer and the chat template
    CLI_NEEDS_WEIGHTS, // of a language model
    CLI_NEEDS_SPEECH,  // those of a speech model
    CLI_NEEDS_ANY_WEIGHTS,
} cli_need;

// Finds or downloads the model, and opens it. Close the session whether or not this succeeds.
bool cli_session_open(cli_session *session, const cli_settings *settings, const char *argument, cli_need need,
                      quern_error *error);

// Creates the engine, in place of any earlier one.
bool cli_session_load(cli_session *session, quern_error *error);

// The tokens that a request really has, once loaded.
uint32_t cli_session_context(const cli_session *session);

void cli_session_close(cli_session *session);

// Reads the file of --chat-template-file, if that was given.
bool cli_read_chat_template(const cli_settings *settings, cli_text *source, quern_error *error);

#endif
