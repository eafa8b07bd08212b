// The compression ratio, with zlib on the library's allocator.
#include "engine/speech/compression.h"

#define ZLIB_CONST
#include <zlib.h>

#include "base/alloc.h"

static void *allocate(void *context, unsigned count, unsigned size) {
    return qn_alloc(count, size, context);
}

static void release(void *context, void *memory) {
    (void)context;
    qn_free(memory);
}

bool qn_compression_ratio(const char *text, size_t size, float *ratio, quern_error *error) {
    z_stream stream = {.next_in = (const Bytef *)text, .avail_in = (uInt)size, .zalloc = allocate, .zfree = release};
    if (deflateInit(&stream, Z_DEFAULT_COMPRESSION) != Z_OK) {
        return qn_fail(error, QUERN_ERROR_MEMORY, "out of memory: could not start zlib");
    }

    Bytef discarded[1024];
    do {
        stream.next_out = discarded;
        stream.avail_out = sizeof discarded;
    } while (deflate(&stream, Z_FINISH) == Z_OK);
    *ratio = (float)size / (float)stream.total_out;
    deflateEnd(&stream);
    return true;
}
