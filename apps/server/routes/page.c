// GET / and /page/FILE: the chat page.
#include "server/routes/page.h"

#include <string.h>

#include "server/routes.h"

// Nothing comes from elsewhere or goes there, nothing inline runs, and no script can turn a string into markup.
static const char policy[] = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
                             "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
                             "require-trusted-types-for 'script'; trusted-types 'none'";

bool server_page(server_call *call) {
    const char *name = *call->path_rest ? call->path_rest : "index.html";
    const server_page_file *file = server_page_files;
    while (file->name && strcmp(file->name, name) != 0) {
        file++;
    }
    if (!file->name) {
        return server_fail(call, 404, "unknown_url", "the page has no file %.200s", name);
    }

    server_add_header(call, "Content-Security-Policy", policy);
    server_add_header(call, "Referrer-Policy", "no-referrer");
    server_add_header(call, "Cache-Control", "no-cache"); // or files of two versions might meet
    server_append(&call->out, file->data, file->size);
    return server_send(call, file->type);
}
