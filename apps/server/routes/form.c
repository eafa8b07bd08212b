// Splits a multipart body in place, by RFC 7578. libmicrohttpd's own reader would copy the upload, and loses every name
// that has no quotes, which is how .NET writes them.
#define _GNU_SOURCE // memmem
#include "server/routes/form.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

enum {
    LONGEST_BOUNDARY = 200, // the RFC's is 70
};

static bool refuse(server_call *call, const char *cause) {
    return server_refuse(call, NULL, "the body is not valid multipart/form-data: %s", cause);
}

// Finds `key` in a header such as `form-data; name="file"`, and gives where its value starts.
static bool find_parameter(const char *header, const char *key, size_t *start, size_t *size) {
    for (size_t at = strcspn(header, ";"); header[at]; at += strcspn(header + at, ";")) {
        at += 1 + strspn(header + at + 1, " \t");
        size_t key_size = strcspn(header + at, "=;");
        bool is_wanted = key_size == strlen(key) && strncasecmp(header + at, key, key_size) == 0;
        at += key_size + (header[at + key_size] == '=');

        bool is_quoted = header[at] == '"';
        *start = at + is_quoted;
        *size = strcspn(header + *start, is_quoted ? "\"" : "; \t");
        at = *start + *size;
        if (is_wanted) {
            return true;
        }
    }
    return false;
}

// Each of the `headers` has a CRLF before it. NULL if they name no field.
static const char *find_name(char *headers) {
    static const char wanted[] = "\r\nContent-Disposition:";
    char *line = strcasestr(headers, wanted);
    if (!line) {
        return NULL;
    }
    line += strlen(wanted);
    line[strcspn(line, "\r")] = '\0';

    size_t start = 0;
    size_t size = 0;
    if (!find_parameter(line, "name", &start, &size)) {
        return NULL;
    }
    char *name = line + start;
    name[size >= 2 && strncmp(name + size - 2, "[]", 2) == 0 ? size - 2 : size] = '\0';
    return name;
}

// The part lies between the end of one delimiter and the start of the next, whose own CRLF may end the headers.
static bool add_field(server_call *call, server_form *form, char *start, char *end) {
    if (form->count == SERVER_MOST_FORM_FIELDS) {
        return server_refuse(call, NULL, "the form passes the limit of %d fields", SERVER_MOST_FORM_FIELDS);
    }
    char *blank_line = memmem(start, (size_t)(end - start) + 2, "\r\n\r\n", 4);
    if (!blank_line) {
        return refuse(call, "a part has no blank line after its headers");
    }

    char *value = blank_line + 4 < end ? blank_line + 4 : end;
    *blank_line = '\0';
    *end = '\0';
    const char *name = find_name(start);
    form->fields[form->count++] = (server_form_field){name, value, (size_t)(end - value)};
    return name || refuse(call, "a part has no name");
}

bool server_read_form(server_call *call, server_form *form) {
    static const char wanted[] = "multipart/form-data";
    const char *type = server_header(call, "Content-Type");
    size_t start = 0;
    size_t size = 0;
    form->count = 0;
    if (!type || strncasecmp(type, wanted, strlen(wanted)) != 0) {
        return server_refuse(call, NULL, "the body must be multipart/form-data, as from curl -F file=@speech.wav");
    }
    if (!find_parameter(type, "boundary", &start, &size) || size == 0 || size > LONGEST_BOUNDARY) {
        return refuse(call, "its Content-Type has no usable boundary");
    }
    if (call->body.size == 0) {
        return refuse(call, "it is empty");
    }

    // Only the first may lack the line end before it.
    char delimiter[LONGEST_BOUNDARY + 5];
    size = (size_t)snprintf(delimiter, sizeof delimiter, "\r\n--%.*s", (int)size, type + start);
    char *end = call->body.data + call->body.size;
    char *at = memmem(call->body.data, call->body.size, delimiter + 2, size - 2);
    if (!at) {
        return refuse(call, "it does not hold the boundary that its Content-Type names");
    }

    for (at += size - 2; strncmp(at, "--", 2) != 0;) {
        char *next = memmem(at, (size_t)(end - at), delimiter, size);
        if (!next) {
            return refuse(call, "it ends before its last boundary");
        }
        if (!add_field(call, form, at, next)) {
            return false;
        }
        at = next + size;
    }
    return true;
}

const server_form_field *server_form_find(const server_form *form, const char *name, const server_form_field *earlier) {
    for (const server_form_field *field = earlier ? earlier + 1 : form->fields; field < form->fields + form->count;
         field++) {
        if (strcmp(field->name, name) == 0) {
            return field;
        }
    }
    return NULL;
}

bool server_form_get_text(server_call *call, const server_form *form, const char *name, const char **value) {
    const server_form_field *field = server_form_find(form, name, NULL);
    if (!field || field->size == 0) {
        return true;
    }
    *value = field->value;
    return (field->size <= SERVER_FORM_TEXT_LIMIT && strlen(field->value) == field->size) ||
           server_refuse(call, name, "`%s` must be text of at most %d bytes", name, SERVER_FORM_TEXT_LIMIT);
}
