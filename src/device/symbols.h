// Filling a table of functions from a library that was loaded at run time, as drivers are.
#ifndef QN_DEVICE_SYMBOLS_H
#define QN_DEVICE_SYMBOLS_H

#include <dlfcn.h>
#include <stddef.h>
#include <string.h>

typedef struct qn_symbol {
    const char *name;
    size_t offset; // of its pointer in a table
} qn_symbol;

// Fills a table with all that a library has of `symbols`. Returns the first name that it lacks, or NULL.
static inline const char *qn_bind_symbols(void *library, const qn_symbol *symbols, size_t count, void *table) {
    const char *missing = NULL;
    for (size_t i = count; i-- > 0;) {
        void *function = dlsym(library, symbols[i].name);
        memcpy((char *)table + symbols[i].offset, &function, sizeof function);
        missing = function ? missing : symbols[i].name;
    }
    return missing;
}

#endif
