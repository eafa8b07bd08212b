// A server's requests about weights: finding the host's bytes in its own files, and loading them.
#include <string.h>

#include "base/alloc.h"
#include "device/remote/fingerprint.h"
#include "device/remote/server_state.h"

// Whether rows of this length can be of that type.
static bool is_row(uint64_t type, uint32_t columns) {
    const qn_type_info *info = type < QN_TYPE_LIMIT ? qn_type_info_of((uint32_t)type) : NULL;
    return info && info->decode && columns > 0 && columns <= QN_WIRE_MOST_ROWS && columns % info->block_size == 0;
}

static qn_weight_info weight_of(const qn_wire_shape *shape) {
    return (qn_weight_info){"a weight", shape->rows, shape->columns, shape->is_matrix, .type = shape->type};
}

uint64_t qn_server_weight_bytes(const void *device, const qn_wire_shape *shape) {
    if (!is_row(shape->type, shape->columns) || shape->rows == 0 || shape->rows > QN_WIRE_MOST_ROWS ||
        (!shape->is_matrix && shape->type != QN_TYPE_F32)) {
        return 0;
    }
    qn_weight_info weight = weight_of(shape);
    return ((const qn_device *)device)->class->weight_bytes(device, &weight);
}

// The caller closes the tensor's file, even after a failure.
static bool open_tensor(const qn_wire_tensor *named, qn_tensor *tensor, quern_error *error) {
    if (!memchr(named->path, '\0', sizeof named->path)) {
        return qn_server_refuse(error, "a path", "it has no end");
    }
    *tensor = (qn_tensor){"a tensor", (qn_type)named->type, .file = qn_file_open(named->path, error),
                          .offset = named->offset, .bytes = named->bytes};
    return tensor->file && (qn_lies_within(named->offset, named->bytes, qn_file_size(tensor->file)) ||
                            qn_fail(error, QUERN_ERROR_IO, "%s is shorter than the host's", named->path));
}

bool qn_server_find(qn_server *s, quern_error *error) {
    const qn_wire_tensor *named = s->head;
    qn_wire_found found = {QN_WIRE_ABSENT, 0};
    qn_tensor tensor = {0};
    uint64_t stamp = 0;
    if (open_tensor(named, &tensor, NULL) && qn_fingerprint_file(tensor.file, &stamp, NULL)) {
        found.finding = stamp == named->stamp                               ? QN_WIRE_SAME_FILE
                        : qn_fingerprint_tensor(&tensor, &found.hash, NULL) ? QN_WIRE_HASHED
                                                                            : QN_WIRE_ABSENT;
    }
    qn_file_close((qn_file *)tensor.file);
    return qn_bytes_append(&s->reply, &found, sizeof found, error);
}

// What qn_weight_read takes for granted.
static bool is_readable(const qn_weight_info *weight, uint32_t tensor_count) {
    qn_type source = qn_weight_source_type(weight);
    bool is_encoded = source != weight->type || weight->transposed_rows > 0;
    if (!is_row(source, weight->columns) || (is_encoded && !qn_type_info_of(weight->type)->encode) ||
        weight->period < weight->run ||
        (weight->stack != NULL) + (weight->scales != NULL) + (weight->transposed_rows > 0) > 1 ||
        (weight->transposed_rows > 0 && qn_type_info_of(source)->block_size > 1)) {
        return false;
    }
    for (uint32_t i = 1; i < weight->stack_count; i++) {
        if (weight->stack[i]->type != weight->tensor->type || weight->stack[i]->bytes != weight->tensor->bytes) {
            return false;
        }
    }
    return (weight->stack || tensor_count == (weight->scales ? 2 : 1)) && qn_weight_fits_source(weight);
}

static bool refuse_weight(quern_error *error) {
    return qn_server_refuse(error, "a weight", "its source does not have its shape");
}

static bool load_from_files(const qn_server *s, const qn_buffer *buffer, quern_error *error) {
    const qn_wire_weight *head = s->head;
    uint32_t count = head->tensor_count;
    qn_tensor *tensors = qn_alloc(count, sizeof *tensors, error);
    const qn_tensor **stack = qn_alloc(count, sizeof(qn_tensor *), error);
    bool loaded = tensors && stack;
    for (uint32_t i = 0; i < count && loaded; i++) {
        stack[i] = &tensors[i];
        loaded = open_tensor((const qn_wire_tensor *)s->tail + i, &tensors[i], error);
    }

    if (loaded) {
        qn_weight_info weight = weight_of(&head->shape);
        weight.tensor = tensors;
        weight.first_row = head->first_row;
        weight.run = head->run;
        weight.period = head->run > 0 ? head->period : 0;
        weight.transposed_rows = head->transposed_rows;
        weight.stack = head->is_stack ? stack : NULL;
        weight.stack_count = head->is_stack ? count : 0;
        weight.scales = head->has_scales ? &tensors[count - 1] : NULL;
        loaded = is_readable(&weight, count)
                     ? s->device->class->load_weight(s->device, &weight, buffer, head->offset, error)
                     : refuse_weight(error);
    }

    for (uint32_t i = 0; tensors && i < count; i++) {
        qn_file_close((qn_file *)tensors[i].file);
    }
    qn_free(stack);
    qn_free(tensors);
    return loaded;
}

bool qn_server_load(qn_server *s, quern_error *error) {
    const qn_wire_weight *head = s->head;
    qn_wire_range range = {head->offset, qn_server_weight_bytes(s->device, &head->shape), head->buffer};
    if (range.size == 0 || range.offset % QN_OPERAND_ALIGNMENT != 0) {
        return qn_server_refuse(error, "a weight", "it has no valid shape and place");
    }
    const qn_buffer *buffer = qn_server_range(s, &range, error);
    if (!buffer) {
        return false;
    }

    if (head->tensor_count > 0) {
        bool is_whole = s->tail_size == (uint64_t)head->tensor_count * sizeof(qn_wire_tensor);
        return is_whole ? load_from_files(s, buffer, error) : refuse_weight(error);
    }
    qn_weight_info weight = weight_of(&head->shape);
    weight.constant = s->tail;
    return s->tail_size == qn_weight_bytes(&weight)
               ? s->device->class->load_weight(s->device, &weight, buffer, head->offset, error)
               : refuse_weight(error);
}
