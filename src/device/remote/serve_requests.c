// A server's requests, but for those about files. Each is checked, run on the device, and finished before its reply.
#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "base/os.h"
#include "device/remote/remote.h"
#include "device/remote/server_state.h"

bool qn_server_refuse(quern_error *error, const char *what, const char *fault) {
    return qn_fail(error, QUERN_ERROR_DEVICE, "it refused %s: %s", what, fault);
}

static bool has_tail(const qn_server *s, uint64_t size, quern_error *error) {
    return s->tail_size == size || qn_server_refuse(error, "a request", "its size does not match its counts");
}

static bool reply(qn_server *s, const void *data, size_t size, quern_error *error) {
    return qn_bytes_append(&s->reply, data, size, error);
}

// Makes the reply `size` bytes, for the device to fill.
static bool size_reply(qn_server *s, uint64_t size, quern_error *error) {
    bool reserved = qn_bytes_reserve(&s->reply, size, error);
    s->reply.size = reserved ? size : 0;
    return reserved;
}

static bool open_device(qn_server *s, quern_error *error) {
    qn_wire_options given = *(const qn_wire_options *)s->head;
    given.isa[sizeof given.isa - 1] = '\0';
    if (qn_names_far_side(s->options->device)) {
        return qn_fail(error, QUERN_ERROR_ARGUMENT, "it computes on a device of its own, not on %s",
                       s->options->device);
    }
    qn_device_options options = {given.threads, *given.isa ? given.isa : NULL, .no_fp16 = given.no_fp16};
    s->device = qn_device_open(s->options->device, &options, error);
    if (!s->device) {
        return false;
    }

    qn_device_limits own;
    qn_device_read_limits(s->device, &own);
    qn_wire_limits limits = {own.is_host ? own.memory / s->options->sharers : own.memory,
                             own.largest_buffer,
                             own.threads,
                             own.has_half_products,
                             own.attends_in_fp16,
                             .reads_files = true};
    qn_print(limits.description, sizeof limits.description, "%s", own.description);
    qn_print(limits.kernels, sizeof limits.kernels, "%s", own.kernels);
    return reply(s, &limits, sizeof limits, error);
}

static bool close_device(qn_server *s, quern_error *error) {
    (void)error;
    qn_server_release(s);
    return true;
}

// ---- Planning -------------------------------------------------------------------------------------------------------

// `sizes` is as for qn_check_memory.
static bool check_list(const qn_server *s, const qn_command_list *list, const uint64_t *sizes, uint32_t slot_count,
                       qn_step_bounds *bounds, quern_error *error) {
    qn_check_memory memory = {sizes, slot_count, qn_server_weight_bytes, s->device};
    uint32_t index = 0;
    const char *fault = qn_check_list(list, &memory, bounds, &index);
    if (!fault) {
        return true;
    }
    uint32_t op = index < list->count ? list->commands[index].op : QN_OP_COUNT;
    return qn_fail(error, QUERN_ERROR_DEVICE, "it refused command %u (%s): %s", index,
                   op < QN_OP_COUNT ? qn_op_info_of(op)->name : "unknown", fault);
}

static bool check_runnable(const qn_server *s, const qn_command_list *list, const uint64_t *sizes, uint32_t slot_count,
                           qn_step_bounds *bounds, quern_error *error) {
    if (!check_list(s, list, sizes, slot_count, bounds, error)) {
        return false;
    }
    for (uint32_t i = 0; i < list->count; i++) {
        if (s->device->class->cost(s->device, &list->commands[i], 1) < 0) {
            return qn_server_refuse(error, "a list", "its device cannot run one of the commands");
        }
    }
    return true;
}

static bool tell_cost(qn_server *s, quern_error *error) {
    const qn_wire_cost *asked = s->head;
    qn_command_list list = {&asked->command, 1, {.rows = {1, 1}, .sequences = 1, .positions = 1}};
    if (!check_list(s, &list, NULL, 0, &(qn_step_bounds){0}, error)) {
        return false;
    }
    double cost = s->device->class->cost(s->device, &asked->command, (uint32_t)asked->rows);
    int64_t rounded = cost < 0 ? -1 : cost < 1e18 ? (int64_t)cost : INT64_MAX;
    return reply(s, &rounded, sizeof rounded, error);
}

static bool tell_weight_bytes(qn_server *s, quern_error *error) {
    uint64_t bytes = qn_server_weight_bytes(s->device, s->head);
    return bytes > 0 ? reply(s, &bytes, sizeof bytes, error)
                     : qn_server_refuse(error, "a weight", "it has no valid shape");
}

static bool read_list(const qn_server *s, qn_command_list *list, quern_error *error) {
    const qn_wire_list *head = s->head;
    *list = (qn_command_list){s->tail, head->command_count, head->limits};
    return has_tail(s, (uint64_t)list->count * sizeof(qn_command) + (uint64_t)head->slot_count * sizeof(uint32_t),
                    error);
}

static bool tell_scratch_bytes(qn_server *s, quern_error *error) {
    qn_command_list list;
    if (!read_list(s, &list, error) || !check_runnable(s, &list, NULL, 0, &(qn_step_bounds){0}, error)) {
        return false;
    }
    uint64_t bytes = s->device->class->scratch_bytes(s->device, &list);
    return reply(s, &bytes, sizeof bytes, error);
}

// ---- Buffers --------------------------------------------------------------------------------------------------------

const qn_buffer *qn_server_range(const qn_server *s, const qn_wire_range *range, quern_error *error) {
    if (range->buffer == 0 || range->buffer > s->buffer_count || !s->buffers[range->buffer - 1].is_live) {
        qn_server_refuse(error, "a request", "there is no such buffer");
        return NULL;
    }
    const qn_buffer *buffer = &s->buffers[range->buffer - 1].buffer;
    if (!qn_lies_within(range->offset, range->size, buffer->size)) {
        qn_server_refuse(error, "a request", "it reaches outside its buffer");
        return NULL;
    }
    return buffer;
}

static bool allocate_parts(const qn_server *s, qn_buffer *buffer, quern_error *error) {
    const qn_wire_alloc *head = s->head;
    const uint64_t *ends = s->tail;
    bool is_sound = s->device->class->alloc_parts && ends[head->part_count - 1] == head->size;
    for (uint32_t part = 0; part < head->part_count; part++) {
        is_sound = is_sound && ends[part] > (part > 0 ? ends[part - 1] : 0);
    }
    return is_sound ? s->device->class->alloc_parts(s->device, ends, head->part_count, buffer, error)
                    : qn_server_refuse(error, "a buffer", "it cannot have those parts");
}

static bool allocate(qn_server *s, quern_error *error) {
    const qn_wire_alloc *head = s->head;
    size_t index = 0;
    while (index < s->buffer_count && s->buffers[index].is_live) {
        index++;
    }
    uint32_t number = (uint32_t)index + 1;
    qn_buffer buffer = {0};
    if (!has_tail(s, (uint64_t)head->part_count * sizeof(uint64_t), error) ||
        !qn_reserve(&s->buffers, &s->buffer_capacity, number, sizeof *s->buffers, error) ||
        !reply(s, &number, sizeof number, error) ||
        !(head->part_count > 0 ? allocate_parts(s, &buffer, error)
                               : s->device->class->alloc(s->device, head->size, head->dense, &buffer, error))) {
        return false;
    }
    s->buffers[index] = (qn_served_buffer){buffer, true};
    s->buffer_count = qn_max(s->buffer_count, number);
    return true;
}

static void release_list(const qn_server *s, qn_served_list *list) {
    s->device->class->release(s->device, list->prepared);
    qn_free(list->commands);
    qn_free(list->slots);
    qn_free(list->numbers);
    *list = (qn_served_list){0};
}

static bool free_buffer(qn_server *s, quern_error *error) {
    uint32_t number = *(const uint32_t *)s->head;
    if (!qn_server_range(s, &(qn_wire_range){.buffer = number}, error)) {
        return false;
    }
    for (size_t index = 0; index < s->list_count; index++) {
        qn_served_list *list = &s->lists[index];
        for (uint32_t slot = 0; slot < list->slot_count; slot++) {
            if (list->numbers[slot] == number) {
                release_list(s, list);
                break;
            }
        }
    }
    s->device->class->free(s->device, &s->buffers[number - 1].buffer);
    s->buffers[number - 1].is_live = false;
    return true;
}

static bool copy_now(const qn_server *s, qn_copy copy, quern_error *error) {
    return copy.size == 0 || qn_device_copy_now(s->device, &copy, error);
}

static bool write_range(qn_server *s, quern_error *error) {
    const qn_wire_range *range = s->head;
    const qn_buffer *to = qn_server_range(s, range, error);
    qn_buffer from = {.host = (void *)s->tail, .size = s->tail_size};
    return to && has_tail(s, range->size, error) &&
           copy_now(s, (qn_copy){to, range->offset, &from, 0, from.size}, error);
}

static bool read_range(qn_server *s, quern_error *error) {
    const qn_wire_range *range = s->head;
    const qn_buffer *from = qn_server_range(s, range, error);
    if (!from || !size_reply(s, range->size, error)) {
        return false;
    }
    qn_buffer to = {.host = s->reply.data, .size = range->size};
    return copy_now(s, (qn_copy){&to, 0, from, range->offset, to.size}, error);
}

static bool copy_range(qn_server *s, quern_error *error) {
    const qn_wire_range *ranges = s->head;
    const qn_buffer *to = qn_server_range(s, &ranges[0], error);
    const qn_buffer *from = to ? qn_server_range(s, &ranges[1], error) : NULL;
    return from && (ranges[0].size == ranges[1].size || qn_server_refuse(error, "a copy", "its two sizes differ")) &&
           copy_now(s, (qn_copy){to, ranges[0].offset, from, ranges[1].offset, ranges[0].size}, error);
}

// ---- Lists ----------------------------------------------------------------------------------------------------------

// Fills a list's slots, and `sizes`.
static bool bind_slots(const qn_server *s, qn_served_list *list, uint64_t *sizes, quern_error *error) {
    for (uint32_t slot = 0; slot < list->slot_count; slot++) {
        if (list->numbers[slot] == 0) {
            continue;
        }
        const qn_buffer *buffer = qn_server_range(s, &(qn_wire_range){.buffer = list->numbers[slot]}, error);
        if (!buffer) {
            return false;
        }
        list->slots[slot] = *buffer;
        sizes[slot] = buffer->size;
    }
    return list->slot_count >= QN_SLOT_FIRST_FREE || qn_server_refuse(error, "a list", "it has too few slots");
}

static bool fill_list(const qn_server *s, qn_command_list given, qn_served_list *list, uint64_t *sizes,
                      quern_error *error) {
    list->commands = qn_alloc(given.count, sizeof *list->commands, error);
    list->slots = qn_alloc(list->slot_count, sizeof *list->slots, error);
    list->numbers = qn_alloc(list->slot_count, sizeof *list->numbers, error);
    if (!list->commands || !list->slots || !list->numbers) {
        return false;
    }
    memcpy(list->numbers, given.commands + given.count, list->slot_count * sizeof *list->numbers);
    given.commands = memcpy(list->commands, given.commands, given.count * sizeof *list->commands);

    if (!bind_slots(s, list, sizes, error) ||
        !check_runnable(s, &given, sizes, list->slot_count, &list->bounds, error)) {
        return false;
    }
    if (s->device->class->scratch_bytes(s->device, &given) > sizes[QN_SLOT_SCRATCH]) {
        return qn_server_refuse(error, "a list", "its scratch buffer is too small");
    }
    list->prepared = s->device->class->prepare(s->device, &given, list->slots, error);
    return list->prepared != NULL;
}

static bool prepare(qn_server *s, quern_error *error) {
    size_t index = 0;
    while (index < s->list_count && s->lists[index].prepared) {
        index++;
    }
    uint32_t number = (uint32_t)index + 1;
    qn_command_list given;
    if (!read_list(s, &given, error) || !qn_reserve(&s->lists, &s->list_capacity, number, sizeof *s->lists, error) ||
        !reply(s, &number, sizeof number, error)) {
        return false;
    }

    qn_served_list list = {.command_count = given.count, .slot_count = ((const qn_wire_list *)s->head)->slot_count};
    uint64_t *sizes = qn_alloc(list.slot_count, sizeof *sizes, error);
    bool filled = sizes && fill_list(s, given, &list, sizes, error);
    qn_free(sizes);
    if (!filled) {
        release_list(s, &list);
        return false;
    }
    s->lists[index] = list;
    s->list_count = qn_max(s->list_count, number);
    return true;
}

static qn_served_list *list_numbered(const qn_server *s, uint32_t number, quern_error *error) {
    if (number == 0 || number > s->list_count || !s->lists[number - 1].prepared) {
        qn_server_refuse(error, "a request", "there is no such list");
        return NULL;
    }
    return &s->lists[number - 1];
}

static bool release(qn_server *s, quern_error *error) {
    qn_served_list *list = list_numbered(s, *(const uint32_t *)s->head, error);
    if (list) {
        release_list(s, list);
    }
    return list != NULL;
}

static bool submit(qn_server *s, quern_error *error) {
    const qn_wire_submit *head = s->head;
    const qn_served_list *list = list_numbered(s, head->list, error);
    if (!list || !size_reply(s, head->timed ? list->command_count * sizeof(uint64_t) : 0, error)) {
        return false;
    }
    const char *fault = qn_check_step(s->tail, s->tail_size, &list->bounds);
    if (fault) {
        return qn_server_refuse(error, "a step", fault);
    }

    memset(s->reply.data, 0, s->reply.size);
    qn_submission submission = {s->tail, &s->cancel, .times = head->timed ? (uint64_t *)s->reply.data : NULL};
    qn_fence fence = {0};
    uint64_t start = qn_os_time();
    bool ran =
        s->device->class->submit(s->device, list->prepared, &submission, &fence, error) && qn_fence_wait(fence, error);
    s->computing = qn_os_time() - start;
    return ran;
}

static const struct {
    bool (*run)(qn_server *s, quern_error *error);
    size_t head_size;
} handlers[QN_WIRE_KINDS] = {
    [QN_WIRE_OPEN] = {open_device, sizeof(qn_wire_options)},
    [QN_WIRE_CLOSE] = {close_device, 0},
    [QN_WIRE_COST] = {tell_cost, sizeof(qn_wire_cost)},
    [QN_WIRE_WEIGHT_BYTES] = {tell_weight_bytes, sizeof(qn_wire_shape)},
    [QN_WIRE_SCRATCH_BYTES] = {tell_scratch_bytes, sizeof(qn_wire_list)},
    [QN_WIRE_ALLOC] = {allocate, sizeof(qn_wire_alloc)},
    [QN_WIRE_FREE] = {free_buffer, sizeof(uint32_t)},
    [QN_WIRE_FIND] = {qn_server_find, sizeof(qn_wire_tensor)},
    [QN_WIRE_LOAD] = {qn_server_load, sizeof(qn_wire_weight)},
    [QN_WIRE_PREPARE] = {prepare, sizeof(qn_wire_list)},
    [QN_WIRE_RELEASE] = {release, sizeof(uint32_t)},
    [QN_WIRE_WRITE] = {write_range, sizeof(qn_wire_range)},
    [QN_WIRE_READ] = {read_range, sizeof(qn_wire_range)},
    [QN_WIRE_COPY] = {copy_range, sizeof(qn_wire_range[2])},
    [QN_WIRE_SUBMIT] = {submit, sizeof(qn_wire_submit)},
};

bool qn_server_handle(qn_server *s, uint32_t kind, const qn_bytes *body, quern_error *error) {
    s->reply.size = 0;
    s->computing = 0;
    if (kind >= QN_WIRE_KINDS || body->size < handlers[kind].head_size) {
        return qn_server_refuse(error, "a request", "it is of no known kind and size");
    }
    if (kind != QN_WIRE_CLOSE && (kind == QN_WIRE_OPEN) == (s->device != NULL)) {
        return qn_server_refuse(error, "a request", "a session opens its device first, and once");
    }
    s->head = body->data;
    s->tail = body->data + handlers[kind].head_size;
    s->tail_size = body->size - handlers[kind].head_size;
    return handlers[kind].run(s, error);
}

void qn_server_release(qn_server *s) {
    for (size_t index = 0; index < s->list_count; index++) {
        release_list(s, &s->lists[index]);
    }
    for (size_t index = 0; index < s->buffer_count; index++) {
        if (s->buffers[index].is_live) {
            s->device->class->free(s->device, &s->buffers[index].buffer);
        }
    }
    qn_device_close(s->device);
    qn_free(s->lists);
    qn_free(s->buffers);
    s->device = NULL;
    s->lists = NULL;
    s->buffers = NULL;
    s->list_count = s->list_capacity = s->buffer_count = s->buffer_capacity = 0;
}
