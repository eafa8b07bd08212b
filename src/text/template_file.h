// Telling a chat template from the things that turn up in its file's place.
#ifndef QN_TEXT_TEMPLATE_FILE_H
#define QN_TEXT_TEMPLATE_FILE_H

#include "base/bytes.h"
#include "base/json.h"

// `text` is UTF-8 with no byte order mark. If it is JSON with a "chat_template", `*settings` is that object, for
// json_object_put; for Jinja source it is NULL. Anything else gives QUERN_ERROR_FORMAT, with the cause.
bool qn_template_file_identify(const qn_bytes *text, json_object **settings, quern_error *error);

#endif
