// The two large tables of a tokenizer.json, model.vocab and model.merges, read straight from its text. They are nearly
// all of the file, and a json-c tree of them would take many times its size in memory, and most of the time to load.
#ifndef QN_TEXT_TOKENIZER_JSON_TABLES_H
#define QN_TEXT_TOKENIZER_JSON_TABLES_H

#include "base/json.h"
#include "text/tokenizer/merges.h"

typedef struct qn_json_span {
    size_t start;
    size_t end; // 0 if the table is absent
} qn_json_span;

typedef struct qn_json_tables {
    qn_bytes *text;
    qn_json_span vocabulary;
    qn_json_span merges;
} qn_json_tables;

// Finds the tables in `text`, and parses all else into a tree, for json_object_put, in which both are null.
json_object *qn_json_tables_open(qn_json_tables *tables, qn_bytes *text, quern_error *error);

// Each may be called once, since it undoes escapes in place.
bool qn_json_tables_read_vocabulary(const qn_json_tables *tables, bool byte_fallback, qn_vocabulary *vocabulary,
                                    quern_error *error);
bool qn_json_tables_read_merges(const qn_json_tables *tables, const qn_vocabulary *vocabulary, qn_merges *merges,
                                quern_error *error);

#endif
