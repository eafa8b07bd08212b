// A body of multipart/form-data.
#ifndef SERVER_ROUTES_FORM_H
#define SERVER_ROUTES_FORM_H

#include "server/call.h"

enum {
    SERVER_MOST_FORM_FIELDS = 256,
    SERVER_FORM_TEXT_LIMIT = 64 << 10, // of each field that is read as text
};

// It points into the call's body.
typedef struct server_form_field {
    const char *name; // without the [] of a list's item
    const char *value;
    size_t size; // a NUL follows
} server_form_field;

typedef struct server_form {
    server_form_field fields[SERVER_MOST_FORM_FIELDS];
    size_t count;
} server_form;

// Changes the call's body. False has failed the call.
bool server_read_form(server_call *call, server_form *form);

// The first with this name after `earlier`, which may be NULL. NULL if there is none.
const server_form_field *server_form_find(const server_form *form, const char *name, const server_form_field *earlier);

// A field that is absent or empty leaves `*value` as it is. False has failed the call.
bool server_form_get_text(server_call *call, const server_form *form, const char *name, const char **value);

#endif
