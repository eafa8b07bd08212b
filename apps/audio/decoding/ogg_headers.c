// Finds the header packets of an Ogg file with libogg, as libsndfile will.
#include "audio/decoding/ogg_headers.h"

#include <ogg/ogg.h>
#include <string.h>

#include "audio/decoding/stream.h"
#include "audio/support.h"

enum {
    READ_SIZE = 8192,
    IDENTIFICATION_SIZE = 30, // of Vorbis's first packet
};

typedef struct ogg_reader {
    int file;
    int64_t offset;
    ogg_sync_state pages;
    ogg_stream_state packets; // of the first page's stream
} ogg_reader;

static bool refuse(quern_error *error) {
    return app_fail(error, QUERN_ERROR_UNSUPPORTED, "its Ogg headers are damaged or cut");
}

// The page must come next, with the right checksum.
static bool read_page(ogg_reader *reader, ogg_page *page, quern_error *error) {
    long size = 0;
    while ((size = ogg_sync_pageseek(&reader->pages, page)) == 0) {
        char *bytes = ogg_sync_buffer(&reader->pages, READ_SIZE);
        size_t count = 0;
        if (!bytes) {
            return app_out_of_memory(error);
        }
        if (!qn_read_at(reader->file, reader->offset, bytes, READ_SIZE, &count, error)) {
            return false;
        }
        if (count == 0 || ogg_sync_wrote(&reader->pages, (long)count) != 0) {
            return refuse(error);
        }
        reader->offset += (int64_t)count;
    }
    return size > 0 || refuse(error);
}

static bool read_packet(ogg_reader *reader, ogg_packet *packet, quern_error *error) {
    int count = 0;
    while ((count = ogg_stream_packetout(&reader->packets, packet)) == 0) {
        ogg_page page;
        if (!read_page(reader, &page, error)) {
            return false;
        }
        if (ogg_page_serialno(&page) == reader->packets.serialno && ogg_stream_pagein(&reader->packets, &page) != 0) {
            return refuse(error);
        }
    }
    return count > 0 || refuse(error);
}

static bool check_first_stream(ogg_reader *reader, quern_error *error) {
    static const char vorbis[] = "\1vorbis";
    static const char vorbis_version_0[] = "\1vorbis\0\0\0\0";
    ogg_page page;
    if (!read_page(reader, &page, error)) {
        return false;
    }
    if (ogg_stream_init(&reader->packets, ogg_page_serialno(&page)) != 0) {
        return app_out_of_memory(error);
    }

    ogg_packet packet;
    if (ogg_stream_pagein(&reader->packets, &page) != 0 || ogg_stream_packetout(&reader->packets, &packet) != 1) {
        return refuse(error);
    }
    if (packet.bytes < (long)strlen(vorbis) || memcmp(packet.packet, vorbis, strlen(vorbis)) != 0) {
        return true;
    }

    // The first page has the identification alone. The tags and the codebooks follow.
    if (!packet.b_o_s || ogg_page_packets(&page) != 1 || packet.bytes < IDENTIFICATION_SIZE ||
        memcmp(packet.packet, vorbis_version_0, sizeof vorbis_version_0 - 1) != 0) {
        return refuse(error);
    }
    ogg_packet tags;
    ogg_packet codebooks;
    return read_packet(reader, &tags, error) && read_packet(reader, &codebooks, error);
}

bool qn_ogg_check_headers(int file, int64_t offset, quern_error *error) {
    char start[4] = "";
    size_t count = 0;
    if (!qn_read_at(file, offset, start, sizeof start, &count, error)) {
        return false;
    }
    if (memcmp(start, "OggS", sizeof start) != 0) {
        return true;
    }

    ogg_reader reader = {.file = file, .offset = offset};
    ogg_sync_init(&reader.pages);
    bool is_whole = check_first_stream(&reader, error);
    ogg_stream_clear(&reader.packets);
    ogg_sync_clear(&reader.pages);
    return is_whole;
}
