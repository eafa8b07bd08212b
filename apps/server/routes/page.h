// The files of the chat page, which embed_page.cmake writes as C.
#ifndef SERVER_ROUTES_PAGE_H
#define SERVER_ROUTES_PAGE_H

#include <stddef.h>

typedef struct server_page_file {
    const char *name; // NULL past the last
    const char *type;
    const unsigned char *data;
    size_t size;
} server_page_file;

extern const server_page_file server_page_files[];

#endif
