// The packed layout of a matrix: strips of 16 rows, interleaved so that each lane of a vector owns one output.
//
// A strip is one tile for each block of its rows. A block's fields are cut into pieces: F16 numbers of 2 bytes, and
// runs of 4 bytes for all else. The piece at byte `offset` of row r's block is at byte 16 x offset + r x (its size) of
// the tile. So packing is lossless, and takes no more room than the file.
//
// One field is reordered: the 32 fifth bits of Q5_0 and Q5_1. That of value 4s + i moves to bit s of byte i, where one
// shift brings a run's four to their values.
#ifndef QN_QUANT_TILE_H
#define QN_QUANT_TILE_H

#include <stdbool.h>

#include "quant/types.h"

enum {
    QN_STRIP_ROWS = 16
};

static inline uint64_t qn_strip_bytes(qn_type type, uint32_t columns) {
    return QN_STRIP_ROWS * qn_row_bytes(type, columns);
}

// Packs rows that are in the file layout into strips. Rows of zeros fill up the last.
void qn_pack_rows(qn_type type, uint32_t columns, const void *rows, uint32_t row_count, void *strips);

// Gives back one row of a strip, in the file layout.
void qn_unpack_row(qn_type type, uint32_t columns, const void *strip, uint32_t row, void *blocks);

#endif
