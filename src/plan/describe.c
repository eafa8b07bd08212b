// A plan as text, for `quern plan`.
#include "plan/plan.h"

typedef struct writer {
    qn_bytes *text;
    quern_error *error;
    bool ok;
} writer;

static void put(writer *w, const char *format, ...) QN_PRINTF(2, 3);

static void put(writer *w, const char *format, ...) {
    char line[256];
    va_list arguments;
    va_start(arguments, format);
    qn_vprint(line, sizeof line, format, arguments);
    va_end(arguments);
    w->ok = w->ok && qn_bytes_print(w->text, w->error, "%s", line);
}

static void put_operand(writer *w, const qn_operand *operand) {
    if (operand->slot == QN_SLOT_ARENA && operand->type != QN_TYPE_F32) {
        put(w, " kv@%llu", (unsigned long long)operand->offset);
    } else if (operand->slot == QN_SLOT_ARENA) {
        put(w, " [%u]@%llu", operand->width, (unsigned long long)operand->offset);
    } else if (operand->slot == QN_SLOT_WEIGHTS || operand->slot == QN_SLOT_MAPPED) {
        put(w, " %s%s[%ux%u]", operand->slot == QN_SLOT_MAPPED ? "mapped:" : "", qn_type_info_of(operand->type)->name,
            operand->rows, operand->width);
    } else if (operand->slot != QN_SLOT_NONE) {
        put(w, " state%u", operand->slot - QN_SLOT_FIRST_FREE);
    }
}

static void put_command(writer *w, const qn_command *command, const qn_graph *graph) {
    put(w, "    %c %-24s %-12s", command->barrier ? '|' : ' ', graph->block_names[command->block],
        qn_op_info_of(command->op)->name);
    for (uint32_t i = 0; i < QN_MAX_INPUTS; i++) {
        put_operand(w, &command->inputs[i]);
    }
    if (command->output.slot != QN_SLOT_NONE) {
        put(w, " ->");
        put_operand(w, &command->output);
    }
    if (command->axis == QN_AXIS_FRAMES) {
        put(w, " (%u frames)", command->frames);
    }
    put(w, "%s\n", command->axis == QN_AXIS_LOGITS ? " (logit rows)" : "");
}

static void put_op_counts(writer *w, const qn_command_list *list) {
    uint32_t counts[QN_OP_COUNT] = {0};
    for (uint32_t i = 0; i < list->count; i++) {
        counts[list->commands[i].op]++;
    }

    const char *separator = "    ";
    for (uint32_t op = 0; op < QN_OP_COUNT; op++) {
        if (counts[op] > 0) {
            put(w, "%s%u %s%s", separator, counts[op], qn_op_info_of(op)->name,
                qn_op_info_of(op)->fused ? " (fused)" : "");
            separator = ", ";
        }
    }
    put(w, "\n");
}

// Says why a segment is not on the first device, which is the one that the user prefers.
static void put_fallback(writer *w, const qn_command_list *list, const qn_device *preferred) {
    qn_device_limits limits;
    qn_device_read_limits(preferred, &limits);

    for (const qn_command *command = list->commands; command < list->commands + list->count; command++) {
        const qn_op_info *op = qn_op_info_of(command->op);
        if (!op->fused && preferred->class->cost(preferred, command, 1) < 0) {
            put(w, "    fallback: %s cannot run this %s\n", limits.name, op->name);
            return;
        }
    }
    put(w, "    fallback: %s is slower here, or lacks a type\n", limits.name);
}

static const char *plural(uint32_t count) {
    return count == 1 ? "" : "s";
}

bool qn_plan_describe(const qn_plan *plan, const char *title, const qn_graph *graph, qn_device *const *devices,
                      bool commands, qn_bytes *text, quern_error *error) {
    writer w = {text, error, true};
    uint32_t rows = plan->limits.rows[QN_AXIS_TOKENS];
    if (plan->part == QN_PART_INITIALIZERS) {
        put(&w, "%s plan, for %u write-once variable%s: ", title, plan->initializer_count,
            plural(plan->initializer_count));
    } else {
        put(&w, "%s plan, up to %u row%s: ", title, rows, plural(rows));
    }
    if (plan->command_count == plan->id_count) {
        put(&w, "%zu ops in ", graph->node_count);
    }
    put(&w, "%u commands, %u segment%s, %u crossing%s per %s\n", plan->command_count, plan->segment_count,
        plural(plan->segment_count), plan->crossing_count, plural(plan->crossing_count),
        plan->part == QN_PART_INITIALIZERS ? "block" : "step");

    for (const qn_segment *segment = plan->segments; segment < plan->segments + plan->segment_count; segment++) {
        qn_command_list list = qn_plan_list(plan, segment);
        qn_device_limits limits;
        qn_device_read_limits(devices[segment->device], &limits);

        put(&w, "  on %s (%s): %s to %s\n", limits.name, limits.kernels, graph->block_names[list.commands[0].block],
            graph->block_names[list.commands[list.count - 1].block]);
        put_op_counts(&w, &list);
        if (segment->device > 0) {
            put_fallback(&w, &list, devices[0]);
        }
        for (uint32_t i = 0; i < list.count && commands; i++) {
            put_command(&w, &list.commands[i], graph);
        }
    }
    return w.ok;
}
