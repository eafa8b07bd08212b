// A look at an Ogg file before libsndfile gets it. Version 1.2.0 leaks the decoder and the tags of each Vorbis stream
// whose three header packets it cannot find, which a server's uploads could repeat without end.
#ifndef QN_AUDIO_OGG_HEADERS_H
#define QN_AUDIO_OGG_HEADERS_H

#include "quern.h"

// Passes any file that has no Ogg page at `offset`. Broken headers give QUERN_ERROR_UNSUPPORTED.
bool qn_ogg_check_headers(int file, int64_t offset, quern_error *error);

#endif
