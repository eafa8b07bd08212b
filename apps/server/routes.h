// The routes. Their table is in routes.c, and their code in routes/.
#ifndef SERVER_ROUTES_H
#define SERVER_ROUTES_H

#include "server/call.h"

// Sets call->route, or fails the call with 404 or 405.
bool server_find_route(server_call *call, const char *method, const char *path);

server_handler server_chat_completions;
server_handler server_completions;
server_handler server_responses;
server_handler server_messages;
server_handler server_count_message_tokens;
server_handler server_audio_transcriptions;
server_handler server_audio_translations;
server_handler server_page;
server_handler server_tokenize;
server_handler server_detokenize;
server_handler server_list_models;
server_handler server_show_model;
server_handler server_props;
server_handler server_health;
server_handler server_metrics;

// Whether there is a speech model at all.
server_handler server_check_speech;

void server_write_anthropic_error(server_text *out, const server_failure *failure);

#endif
