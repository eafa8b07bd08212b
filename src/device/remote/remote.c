// The `remote` device: each call of the device interface as a request. Copies and submits are sent without waiting, so
// a step's inputs, its submit and its results make one round trip.
#include "device/remote/remote.h"

#include <stddef.h>
#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "base/hash.h"
#include "device/remote/remote_state.h"

struct qn_prepared {
    uint32_t number;
    uint32_t command_count;
    qn_step *step; // room for the largest, as it is sent
};

static qn_session *session_of(const qn_device *device) {
    return &((qn_remote *)device)->session;
}

static void remote_close(qn_device *device) {
    qn_session_end(session_of(device));
    qn_free(device);
}

static void remote_limits(const qn_device *device, qn_device_limits *limits) {
    const qn_remote *remote = (const qn_remote *)device;
    const qn_wire_limits *far = &remote->limits;
    *limits = (qn_device_limits){
        .threads = far->threads,
        .memory = far->memory,
        .largest_buffer = far->largest_buffer,
        .has_half_products = far->has_half_products,
        .named_only = true,
        .attends_in_fp16 = far->attends_in_fp16,
    };
    qn_print(limits->name, sizeof limits->name, "%s", remote->session.name);
    qn_print(limits->description, sizeof limits->description, "%.127s", far->description);

    // Reports take this name to need no escaping.
    for (size_t i = 0; i + 1 < sizeof far->kernels && far->kernels[i]; i++) {
        char letter = far->kernels[i];
        limits->kernels[i] = (char)(letter >= ' ' && letter <= '~' && !strchr("\",\\", letter) ? letter : '_');
    }
}

// ---- Planning -------------------------------------------------------------------------------------------------------

// These calls cannot fail, so a failure gives `otherwise`, and is reported by the first that can.
static uint64_t ask(const qn_device *device, qn_call call, uint64_t question, uint64_t otherwise) {
    qn_remote *remote = (qn_remote *)device;
    qn_remote_answer *answer = &remote->answers[question % QN_REMOTE_ANSWERS];
    if (answer->question == question) {
        return answer->value;
    }

    uint64_t value = 0;
    call.reply = &value;
    call.reply_size = sizeof value;
    quern_error cause;
    if (!qn_session_call(&remote->session, &call, &cause)) {
        remote->session.failure = cause;
        return otherwise;
    }
    *answer = (qn_remote_answer){question, value};
    return value;
}

// Leaves out the padding, and the block, which only names a command.
static uint64_t hash_command(const qn_command *command, uint64_t hash) {
    hash = qn_hash(command, offsetof(qn_command, block), hash);
    hash = qn_hash(&command->attributes, sizeof command->attributes, hash);
    return qn_hash(&command->output, sizeof command->output, qn_hash(command->inputs, sizeof command->inputs, hash));
}

static double remote_cost(const qn_device *device, const qn_command *command, uint32_t rows) {
    qn_wire_cost body = {*command, rows};
    uint64_t question = hash_command(command, (uint64_t)rows << 32 | QN_WIRE_COST);
    int64_t cost = (int64_t)ask(device, (qn_call){QN_WIRE_COST, &body, .head_size = sizeof body}, question, 1);
    return cost < 0 ? QN_CANNOT_RUN : (double)cost;
}

static uint64_t remote_weight_bytes(const qn_device *device, const qn_weight_info *weight) {
    qn_wire_shape shape = qn_wire_shape_of(weight);
    return ask(device, (qn_call){QN_WIRE_WEIGHT_BYTES, &shape, .head_size = sizeof shape},
               qn_hash(&shape, sizeof shape, QN_WIRE_WEIGHT_BYTES), qn_weight_bytes(weight));
}

static uint64_t remote_scratch_bytes(const qn_device *device, const qn_command_list *list) {
    qn_wire_list head = {list->limits, list->count, 0};
    uint64_t question = qn_hash(&head, sizeof head, QN_WIRE_SCRATCH_BYTES);
    for (uint32_t i = 0; i < list->count; i++) {
        question = hash_command(&list->commands[i], question);
    }
    qn_call call = {QN_WIRE_SCRATCH_BYTES, &head, sizeof head, list->commands,
                    .tail_size = list->count * sizeof *list->commands};
    return ask(device, call, question, 0);
}

// ---- Buffers and lists ----------------------------------------------------------------------------------------------

static bool allocate(qn_device *device, qn_wire_alloc head, const uint64_t *ends, qn_buffer *buffer,
                     quern_error *error) {
    uint32_t *number = qn_alloc(1, sizeof *number, error);
    qn_call call = {
        QN_WIRE_ALLOC, &head, sizeof head, ends, head.part_count * sizeof *ends, number, .reply_size = sizeof *number};
    if (!number || !qn_session_call(session_of(device), &call, error)) {
        qn_free(number);
        return false;
    }
    *buffer = (qn_buffer){.handle = number, .size = head.size};
    return true;
}

static bool remote_alloc(qn_device *device, uint64_t size, bool dense, qn_buffer *buffer, quern_error *error) {
    return allocate(device, (qn_wire_alloc){size, dense, 0}, NULL, buffer, error);
}

static bool remote_alloc_parts(qn_device *device, const uint64_t *ends, uint32_t count, qn_buffer *buffer,
                               quern_error *error) {
    return allocate(device, (qn_wire_alloc){ends[count - 1], true, count}, ends, buffer, error);
}

// After a failure the far side frees all when the session ends.
static void discard(qn_device *device, qn_wire_kind kind, uint32_t number) {
    qn_session_call(session_of(device), &(qn_call){kind, &number, .head_size = sizeof number}, NULL);
}

static void remote_free(qn_device *device, qn_buffer *buffer) {
    if (buffer->handle) {
        discard(device, QN_WIRE_FREE, qn_remote_buffer_number(buffer));
    }
    qn_free(buffer->handle);
    *buffer = (qn_buffer){0};
}

static void remote_release(qn_device *device, qn_prepared *prepared) {
    if (!prepared) {
        return;
    }
    if (prepared->number > 0) {
        discard(device, QN_WIRE_RELEASE, prepared->number);
    }
    qn_step_destroy(prepared->step);
    qn_free(prepared);
}

static uint32_t slots_used(const qn_command_list *list) {
    uint64_t count = QN_SLOT_FIRST_FREE;
    for (const qn_command *command = list->commands; command < list->commands + list->count; command++) {
        for (uint32_t i = 0; i < QN_MAX_INPUTS; i++) {
            count = qn_max(count, command->inputs[i].slot + 1ULL);
        }
    }
    return (uint32_t)count;
}

static bool send_list(qn_device *device, const qn_command_list *list, const qn_buffer *slots, uint32_t *number,
                      quern_error *error) {
    qn_wire_list head = {list->limits, list->count, slots_used(list)};
    size_t command_bytes = list->count * sizeof *list->commands;
    size_t size = command_bytes + head.slot_count * sizeof(uint32_t);
    char *tail = qn_alloc(1, size, error);
    if (!tail) {
        return false;
    }

    memcpy(tail, list->commands, command_bytes);
    for (uint32_t slot = 0; slot < head.slot_count; slot++) {
        ((uint32_t *)(tail + command_bytes))[slot] = qn_remote_buffer_number(&slots[slot]);
    }
    qn_call call = {QN_WIRE_PREPARE, &head, sizeof head, tail, size, number, .reply_size = sizeof *number};
    bool sent = qn_session_call(session_of(device), &call, error);
    qn_free(tail);
    return sent;
}

static qn_prepared *remote_prepare(qn_device *device, const qn_command_list *list, const qn_buffer *slots,
                                   quern_error *error) {
    qn_prepared *prepared = qn_alloc(1, sizeof *prepared, error);
    if (!prepared) {
        return NULL;
    }
    prepared->command_count = list->count;
    prepared->step = qn_step_create(&list->limits, error);
    if (!prepared->step || !send_list(device, list, slots, &prepared->number, error)) {
        remote_release(device, prepared);
        return NULL;
    }
    return prepared;
}

// ---- A step ---------------------------------------------------------------------------------------------------------

static bool queue(qn_device *device, const qn_call *call, qn_fence *fence, quern_error *error) {
    qn_session *session = session_of(device);
    if ((fence->device != device && !qn_fence_wait(*fence, error)) || !qn_session_queue(session, call, error)) {
        return false;
    }
    *fence = (qn_fence){device, session->link->requests};
    return true;
}

static bool remote_copy(qn_device *device, const qn_copy *copy, qn_fence *fence, quern_error *error) {
    qn_wire_range to = {copy->to_offset, copy->size, copy->to->host ? 0 : qn_remote_buffer_number(copy->to)};
    qn_wire_range from = {copy->from_offset, copy->size, copy->from->host ? 0 : qn_remote_buffer_number(copy->from)};
    qn_call call = {QN_WIRE_COPY, &to, sizeof to, &from, .tail_size = sizeof from};
    if (copy->from->host) {
        call = (qn_call){QN_WIRE_WRITE, &to, sizeof to, (char *)copy->from->host + from.offset, .tail_size = to.size};
    } else if (copy->to->host) {
        call = (qn_call){QN_WIRE_READ, &from, sizeof from, .reply = (char *)copy->to->host + to.offset,
                         .reply_size = to.size};
    }
    return queue(device, &call, fence, error);
}

// Copies a step without its unused rows. Returns the size of the copy.
static uint64_t pack_step(qn_step *packed, const qn_step *step) {
    *packed = *step;
    memcpy(packed->limits.rows, step->live, sizeof step->live);
    packed->limits.sequences = step->sequence_count;

    memcpy((void *)qn_step_rows(packed), qn_step_rows(step), step->live[QN_AXIS_TOKENS] * sizeof(qn_step_row));
    memcpy((void *)qn_step_logit_rows(packed), qn_step_logit_rows(step), step->live[QN_AXIS_LOGITS] * sizeof(uint32_t));
    for (uint32_t axis = 0; axis < QN_AXIS_COUNT; axis++) {
        qn_sequence_list sequences = qn_step_sequences_on(step, axis);
        memcpy((void *)qn_step_sequences_on(packed, axis).items, sequences.items,
               sequences.count * sizeof *sequences.items);
    }
    memcpy((void *)qn_step_pages(packed), qn_step_pages(step), step->page_count * sizeof(uint32_t));
    return (uint64_t)((const char *)(qn_step_pages(packed) + packed->page_count) - (const char *)packed);
}

static bool remote_submit(qn_device *device, qn_prepared *prepared, const qn_submission *submission, qn_fence *fence,
                          quern_error *error) {
    qn_wire_submit head = {prepared->number, submission->times != NULL};
    qn_call call = {
        .kind = QN_WIRE_SUBMIT,
        .head = &head,
        .head_size = sizeof head,
        .tail = prepared->step,
        .tail_size = pack_step(prepared->step, submission->step),
        .reply = submission->times,
        .reply_size = head.timed ? prepared->command_count * sizeof(uint64_t) : 0,
        .cancel = submission->cancel,
    };
    return queue(device, &call, fence, error);
}

static bool remote_wait(qn_device *device, uint64_t sequence, uint64_t timeout, quern_error *error) {
    return qn_session_wait(session_of(device), sequence, timeout, error);
}

static const qn_device_class remote_class = {
    .name = "remote",
    .close = remote_close,
    .limits = remote_limits,
    .cost = remote_cost,
    .weight_bytes = remote_weight_bytes,
    .scratch_bytes = remote_scratch_bytes,
    .alloc = remote_alloc,
    .free = remote_free,
    .alloc_parts = remote_alloc_parts,
    .load_weight = qn_remote_load_weight,
    .prepare = remote_prepare,
    .release = remote_release,
    .copy = remote_copy,
    .submit = remote_submit,
    .wait = remote_wait,
};

bool qn_device_is_remote(const qn_device *device) {
    return device->class == &remote_class;
}

qn_remote_counts qn_remote_counts_of(const qn_device *device) {
    return qn_device_is_remote(device) ? session_of(device)->counts : (qn_remote_counts){0};
}

qn_device *qn_remote_open(qn_link *link, const char *name, uint64_t silence, const qn_device_options *options,
                          quern_error *error) {
    qn_remote *remote = qn_alloc(1, sizeof *remote, error);
    if (!remote) {
        link->class->close(link, false);
        return NULL;
    }
    remote->device.class = &remote_class;
    remote->session.link = link;
    remote->session.silence = silence;
    remote->session.transport_time = &remote->device.copy_time;
    qn_print(remote->session.name, sizeof remote->session.name, "%s", name);
    remote->on_log = options->on_log;
    remote->user_data = options->user_data;

    qn_wire_options body = {options->threads, options->no_fp16, ""};
    qn_print(body.isa, sizeof body.isa, "%s", options->isa ? options->isa : "");
    qn_call call = {QN_WIRE_OPEN, &body, sizeof body, .reply = &remote->limits, .reply_size = sizeof remote->limits};
    if (!qn_session_start(&remote->session, error) || !qn_session_call(&remote->session, &call, error)) {
        remote_close(&remote->device);
        return NULL;
    }
    return &remote->device;
}
