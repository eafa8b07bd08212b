// The target for the remote protocol, in both directions. A host runs a model on a far side in the same thread, and an
// input is a list of changes to what passes between them. A recorded conversation would be mostly weights and zeros.
#include <string.h>

#include "device/remote/remote.h"
#include "device/remote/server_state.h"
#include "engine/engine.h"
#include "fuzz/fuzz.h"

enum {
    MOST_EDITS = 4
};

// An input is a byte that chooses the model, and then these.
typedef struct edit {
    uint8_t kind;       // of the request
    uint8_t occurrence; // among those of its kind
    uint8_t flags;
    uint8_t unused;
    uint32_t word; // of 32 bits
    uint32_t value;
} edit;

enum {
    IN_REPLY = 1,
    AMONG_NONZERO = 2, // `word` counts only those
    ADDS = 4,          // `value` to the word
    CUTS = 8,          // the message there
};

typedef struct loop {
    qn_link link;
    qn_server server;
    edit edits[MOST_EDITS];
    size_t edit_count;
    uint32_t occurrences[QN_WIRE_KINDS];
    bool has_greeted;
    qn_bytes request; // so far
    qn_bytes replies;
    size_t received; // of the replies
} loop;

static const char *const variants[] = {"aligned", "gpt-oss", "qwen35moe", "mamba", "gemma3", NULL}; // then Whisper
static quern_model *models[QN_COUNT(variants)];
static loop *current;

static uint32_t word_at(const char *bytes, size_t index) {
    uint32_t word = 0;
    memcpy(&word, bytes + index * sizeof word, sizeof word);
    return word;
}

static size_t choose_word(const edit *change, const char *bytes, size_t words) {
    size_t count = 0;
    for (size_t index = 0; index < words && change->flags & AMONG_NONZERO; index++) {
        count += word_at(bytes, index) != 0;
    }
    for (size_t index = 0, left = count > 0 ? change->word % count : 0; count > 0; index++) {
        if (word_at(bytes, index) != 0 && left-- == 0) {
            return index;
        }
    }
    return change->word % words;
}

// Changes only the first `open_bytes`.
static void apply_edits(const loop *l, uint32_t kind, uint8_t in_reply, qn_bytes *message, size_t open_bytes) {
    for (const edit *change = l->edits; change < l->edits + l->edit_count; change++) {
        size_t words = qn_min(message->size, open_bytes) / sizeof(uint32_t);
        if (change->kind == kind && change->occurrence == l->occurrences[kind] &&
            (change->flags & IN_REPLY) == in_reply && words > 0) {
            size_t index = choose_word(change, message->data, words);
            uint32_t value = change->value + (change->flags & ADDS ? word_at(message->data, index) : 0);
            memcpy(message->data + index * sizeof value, &value, sizeof value);
            message->size = change->flags & CUTS ? index * sizeof value : message->size;
        }
    }
}

// Paths stay as they are, so that only the model's file is opened, and so does the count of threads.
static void answer(loop *l, const qn_wire_request *request) {
    qn_bytes body = {0};
    assert_true(qn_bytes_append(&body, l->request.data + sizeof *request, request->size, NULL));
    size_t before_path = offsetof(qn_wire_tensor, path) + (request->kind == QN_WIRE_LOAD ? sizeof(qn_wire_weight) : 0);
    bool has_path = request->kind == QN_WIRE_FIND || request->kind == QN_WIRE_LOAD;
    apply_edits(l, request->kind, 0, &body, has_path ? before_path : SIZE_MAX);
    if (request->kind == QN_WIRE_OPEN) {
        ((qn_wire_options *)body.data)->threads = 1;
    }

    quern_error error = {0};
    bool is_ok = is_done(qn_server_handle(&l->server, request->kind, &body, &error), &error);
    qn_wire_reply head = {is_ok ? QUERN_OK : error.status, request->number,
                          .size = is_ok ? l->server.reply.size : strlen(error.message)};
    body.size = 0;
    assert_true(qn_bytes_append(&body, &head, sizeof head, NULL) &&
                qn_bytes_append(&body, is_ok ? l->server.reply.data : error.message, head.size, NULL));
    apply_edits(l, request->kind, IN_REPLY, &body, SIZE_MAX);
    assert_true(qn_bytes_append(&l->replies, body.data, body.size, NULL));
    l->occurrences[request->kind]++;
    qn_bytes_release(&body);
}

static int64_t loop_send(qn_link *link, const void *data, uint64_t size) {
    loop *l = (loop *)link;
    assert_true(qn_bytes_append(l->has_greeted ? &l->request : &l->replies, data, size, NULL));
    l->has_greeted = true;

    const qn_wire_request *request = (const qn_wire_request *)l->request.data;
    if (l->request.size >= sizeof *request && l->request.size == sizeof *request + request->size) {
        answer(l, request);
        l->request.size = 0;
    }
    return (int64_t)size;
}

static int64_t loop_receive(qn_link *link, void *data, uint64_t size) {
    loop *l = (loop *)link;
    if (size > l->replies.size - l->received) {
        return QN_LINK_CLOSED;
    }
    memcpy(data, l->replies.data + l->received, size);
    l->received += size;
    return (int64_t)size;
}

static void loop_cancel(qn_link *link, uint32_t number) {
    (void)link;
    (void)number;
}

static void loop_close(qn_link *link, bool is_lost) {
    (void)is_lost;
    qn_server_release(&((loop *)link)->server);
}

static qn_device *open_device(const char *name, const qn_device_options *options, quern_error *error) {
    return strcmp(name, "far") == 0 ? qn_remote_open(&current->link, name, QN_REMOTE_SILENCE, options, error)
                                    : qn_device_open(name, options, error);
}

static void prepare(void) {
    char path[TEST_PATH_SIZE];
    for (size_t index = 0; index < QN_COUNT(variants); index++) {
        if (variants[index]) {
            tiny_model_path(path, variants[index], TINY_GGUF);
        } else {
            json_object *speech = fuzz_speech_document();
            qn_print(path, sizeof path, "%s", fuzz_write_document(speech, false));
            json_object_put(speech);
        }
        models[index] = open_model(path);
        fuzz_add_seed(&(uint8_t){(uint8_t)index}, 1);
    }

    // A far side that reads no files is sent its weights.
    uint8_t seed[1 + sizeof(edit)] = {0};
    uint32_t word = (sizeof(qn_wire_reply) + offsetof(qn_wire_limits, reads_files)) / sizeof(uint32_t);
    memcpy(seed + 1, &(edit){QN_WIRE_OPEN, .flags = IN_REPLY, .word = word}, sizeof(edit));
    fuzz_add_seed(seed, sizeof seed);
}

static void run(const char *data, size_t size) {
    static const qn_link_class loop_class = {loop_send, loop_receive, loop_cancel, .close = loop_close};
    static const qn_device_source source = {qn_device_automatic_name, open_device};
    static const qn_server_options far_options = {"cpu", 1};
    if (size == 0) {
        return;
    }
    loop l = {.link.class = &loop_class, .server.options = &far_options};
    l.edit_count = qn_min((size - 1) / sizeof(edit), MOST_EDITS);
    memcpy(l.edits, data + 1, l.edit_count * sizeof(edit));
    current = &l;

    const quern_model *model = models[(uint8_t)data[0] % QN_COUNT(models)];
    quern_engine_options options = engine_options();
    options.devices = "far";
    options.context = qn_model_is_speech(model) ? 0 : 32;
    options.parallel = 1;
    options.ubatch = 8;
    quern_error error = {0};
    quern_engine *engine = qn_engine_create_on(model, &options, &source, &error);
    bool worked = is_done(engine, &error) && fuzz_use_engine(model, engine);
    assert_true(l.edit_count > 0 || (worked && l.occurrences[QN_WIRE_SUBMIT] > 0));

    quern_engine_destroy(engine);
    current = NULL;
    qn_bytes_release(&l.server.reply);
    qn_bytes_release(&l.request);
    qn_bytes_release(&l.replies);
}

// Most edits go to the lists and the steps, which have the most to check.
static edit random_edit(uint64_t *seed) {
    static const uint8_t rich[] = {QN_WIRE_PREPARE, QN_WIRE_PREPARE, QN_WIRE_SUBMIT, QN_WIRE_SCRATCH_BYTES,
                                   QN_WIRE_LOAD};
    edit made = {.word = next_random(seed, 1 << 16), .value = fuzz_odd_number(seed)};
    made.kind = next_random(seed, 3) ? rich[next_random(seed, QN_COUNT(rich))] : next_random(seed, QN_WIRE_KINDS);
    made.occurrence = next_random(seed, made.kind == QN_WIRE_LOAD || next_random(seed, 8) == 0 ? 16 : 2);
    made.flags = (next_random(seed, 8) == 0 ? IN_REPLY : 0) | (next_random(seed, 4) ? AMONG_NONZERO : 0) |
                 (next_random(seed, 2) ? ADDS : 0) | (next_random(seed, 32) == 0 ? CUTS : 0);
    made.value = made.flags & ADDS && next_random(seed, 2) ? 0 - made.value : made.value;
    return made;
}

static size_t mutate(uint8_t *data, size_t size, size_t room, uint64_t *seed) {
    size_t count = size > 0 ? qn_min((size - 1) / sizeof(edit), MOST_EDITS - 1) : 0;
    size_t kept = next_random(seed, 4) == 0 ? count : 0;
    size_t end = 1 + (kept + 1) * sizeof(edit);
    if (end > room || (count > 0 && next_random(seed, 8) == 0)) {
        return LLVMFuzzerMutate(data, size, qn_max(size, 1));
    }
    edit made = random_edit(seed);
    memcpy(data + end - sizeof made, &made, sizeof made);
    return end;
}

const fuzz_target fuzz_remote = {"remote", prepare, run, mutate, 60};
