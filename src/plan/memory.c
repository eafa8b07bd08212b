// The memory pass: an offset in its device's arena for each computed value and transient KV variable. Values whose
// lifetimes do not overlap share memory, and a command's output never overlaps its inputs.
#include <string.h>

#include "base/checked.h"
#include "plan/plan.h"

// One value on one device.
typedef struct tenancy {
    uint32_t last_use; // the index of a command
    uint64_t offset;
    uint64_t end;
} tenancy;

typedef struct planner {
    const qn_draft *draft;
    qn_plan *plan;
    tenancy *tenancies;             // [device][value]
    tenancy **live[QN_MAX_DEVICES]; // ordered by offset
    uint32_t live_count[QN_MAX_DEVICES];
} planner;

static tenancy *tenancy_of(const planner *p, uint32_t device, qn_value value) {
    return &p->tenancies[(size_t)device * p->draft->value_count + value];
}

static void find_last_uses(const planner *p) {
    const qn_plan *plan = p->plan;
    for (const qn_segment *segment = plan->segments; segment < plan->segments + plan->segment_count; segment++) {
        for (uint32_t c = 0; c < segment->crossing_count; c++) {
            const qn_crossing *crossing = &plan->crossings[segment->first_crossing + c];
            if (crossing->from_device != QN_FROM_HOST) {
                tenancy_of(p, crossing->from_device, crossing->value)->last_use = segment->first_command;
            }
        }

        for (uint32_t n = segment->first_command; n < segment->first_command + segment->command_count; n++) {
            for (uint32_t i = 0; i < QN_MAX_INPUTS; i++) {
                tenancy_of(p, segment->device, p->draft->nodes[n].inputs[i])->last_use = n;
            }
        }
    }
    tenancy_of(p, plan->result.from_device, plan->result.value)->last_use = UINT32_MAX;
}

// Puts a value in the first gap that holds it, among those still needed at command `now`.
static uint64_t admit(planner *p, uint32_t device, qn_value value, uint32_t now) {
    tenancy **live = p->live[device];
    uint32_t count = 0;
    for (uint32_t i = 0; i < p->live_count[device]; i++) {
        if (live[i]->last_use >= now) {
            live[count++] = live[i];
        }
    }

    qn_operand shape = qn_draft_operand(p->draft, value, &p->plan->limits);
    uint64_t bytes = qn_round_up((uint64_t)shape.rows * shape.width * sizeof(float), QN_OPERAND_ALIGNMENT);

    uint32_t gap = 0;
    uint64_t offset = 0;
    while (gap < count && live[gap]->offset - offset < bytes) {
        offset = live[gap++]->end;
    }

    memmove(live + gap + 1, live + gap, (count - gap) * sizeof(tenancy *));
    live[gap] = tenancy_of(p, device, value);
    live[gap]->offset = offset;
    live[gap]->end = qn_saturating_add(offset, bytes);
    p->live_count[device] = count + 1;
    p->plan->arena_bytes[device] = qn_max(p->plan->arena_bytes[device], live[gap]->end);
    return offset;
}

static void lay_out_segment(planner *p, const qn_segment *segment) {
    for (uint32_t c = 0; c < segment->crossing_count; c++) {
        qn_crossing *crossing = &p->plan->crossings[segment->first_crossing + c];
        if (crossing->from_device != QN_FROM_HOST) {
            crossing->from_offset = tenancy_of(p, crossing->from_device, crossing->value)->offset;
        }
        crossing->to_offset = admit(p, segment->device, crossing->value, segment->first_command);
    }

    for (uint32_t n = segment->first_command; n < segment->first_command + segment->command_count; n++) {
        const qn_node *node = &p->draft->nodes[n];
        qn_command *command = &p->plan->commands[n];
        if (qn_op_info_of(node->op)->writes_state && node->attributes.store == QN_STORE_ARENA) {
            admit(p, segment->device, node->inputs[qn_written_input(node->op)], n);
        }
        for (uint32_t i = 0; i < QN_MAX_INPUTS; i++) {
            if (command->inputs[i].slot == QN_SLOT_ARENA) {
                command->inputs[i].offset = tenancy_of(p, segment->device, node->inputs[i])->offset;
            }
        }
        if (node->output != QN_NO_VALUE) {
            command->output.offset = admit(p, segment->device, node->output, n);
        }
    }
}

bool qn_pass_memory(qn_draft *draft, qn_plan *plan, quern_error *error) {
    size_t count = (size_t)draft->device_count * draft->value_count;
    planner p = {draft, plan, .tenancies = qn_arena_alloc(&draft->arena, count, sizeof(tenancy), error)};
    tenancy **live = qn_arena_alloc(&draft->arena, count, sizeof(tenancy *), error);
    if (!p.tenancies || !live) {
        return false;
    }
    for (uint32_t d = 0; d < draft->device_count; d++) {
        p.live[d] = live + (size_t)d * draft->value_count;
    }

    find_last_uses(&p);
    for (uint32_t s = 0; s < plan->segment_count; s++) {
        lay_out_segment(&p, &plan->segments[s]);
    }
    plan->result.from_offset = tenancy_of(&p, plan->result.from_device, plan->result.value)->offset;
    return true;
}
