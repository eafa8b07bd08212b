// Fits a model into accelerators. What gains the most for its bytes claims room first: attention and its state, which
// can never be streamed; the weights that every token reads; experts, of which it reads a few; and last the embeddings,
// of which it reads one row. Within a tier the last layers come first, as with llama.cpp's -ngl.
#include "engine/setup/fit.h"

#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "engine/setup/budget.h"
#include "plan/plan.h"

typedef enum tier {
    TIER_ATTENTION, // or any other block with state
    TIER_OUTPUT,
    TIER_DENSE,
    TIER_EXPERTS, // of a dense block
    TIER_EDGE,    // outside the layers, such as the embeddings
    TIER_COUNT,
} tier;

typedef struct block_facts {
    tier tier;
    int32_t layer;
    uint32_t leader; // the earliest block that it shares state with, whose claim is for both
    bool has_experts;
    double bytes; // of the matrices that go with it, in their files
} block_facts;

typedef struct value_facts {
    uint32_t holders;    // a bit for each device
    uint32_t last_claim; // that counted it
    uint32_t first_user; // 1 + a block, for a variable
} value_facts;

typedef struct fitter {
    qn_setup *setup;
    qn_fit *fit;
    const qn_graph *graph;
    qn_capacity capacity;
    block_facts *blocks;
    value_facts *values;
    uint32_t claims;
} fitter;

static void study_blocks(const fitter *f) {
    const qn_graph *graph = f->graph;
    for (uint32_t block = 0; block < graph->block_count; block++) {
        int32_t layer = qn_layer_in_name(graph->block_names[block]);
        f->blocks[block] = (block_facts){layer == QN_OUTSIDE_LAYERS ? TIER_EDGE : TIER_DENSE, layer, .leader = block};
    }
    f->blocks[graph->block_count - 1] =
        (block_facts){TIER_OUTPUT, (int32_t)f->fit->layers, .leader = (uint32_t)graph->block_count - 1};

    for (const qn_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        block_facts *block = &f->blocks[node->block];
        qn_value variable = qn_node_variable(graph->values, node);
        block->has_experts |= node->op == QN_OP_EXPERT_MATMUL;
        qn_value matrix = qn_node_matrix(graph->values, node);
        if (matrix != QN_NO_VALUE && f->fit->wished[matrix] == QN_WITH_BLOCK) {
            block->bytes += (double)qn_weight_bytes(graph->values[matrix].weight);
        }
        if (variable != QN_NO_VALUE) {
            uint32_t *first_user = &f->values[variable].first_user;
            *first_user = *first_user ? *first_user : node->block + 1;
            block->tier = TIER_ATTENTION;
            block->leader = (uint32_t)qn_min(block->leader, f->blocks[*first_user - 1].leader);
        }
    }
}

// A matrix that no buffer can hold takes no room, since the plans leave its block to the host, and say so.
static uint64_t bytes_of(const fitter *f, const qn_value_info *value, uint32_t index) {
    if (value->weight) {
        const qn_device *device = f->setup->devices[index];
        uint64_t largest = f->setup->device_limits[index].largest_buffer;
        uint64_t bytes = qn_round_up(device->class->weight_bytes(device, value->weight), QN_OPERAND_ALIGNMENT);
        return largest > 0 && bytes > largest ? 0 : bytes;
    }
    if (!qn_is_state(value)) {
        return 0;
    }
    qn_runner_needs needs = {0};
    needs.unit[qn_store_of(value)] = qn_state_unit_bytes(value);
    return qn_budget_bytes(f->setup, &f->capacity, &needs, qn_store_of(value));
}

// The bytes that a node's inputs add to a device, beside those that the present claim has counted.
static uint64_t count_inputs(const fitter *f, const qn_node *node, uint32_t device) {
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < QN_MAX_INPUTS; i++) {
        value_facts *value = &f->values[node->inputs[i]];
        if (!(value->holders >> device & 1) && value->last_claim != f->claims) {
            value->last_claim = f->claims;
            bytes = qn_saturating_add(bytes, bytes_of(f, &f->graph->values[node->inputs[i]], device));
        }
    }
    return bytes;
}

static void grant(const fitter *f, uint32_t device, uint64_t bytes) {
    f->fit->taken[device] = qn_saturating_add(f->fit->taken[device], bytes);
    for (qn_value value = 0; value < f->graph->value_count; value++) {
        f->values[value].holders |= (uint32_t)(f->values[value].last_claim == f->claims) << device;
    }
}

static uint8_t wish_for(const fitter *f, const qn_node *node) {
    return f->fit->wished[qn_node_matrix(f->graph->values, node)];
}

static bool is_claimed(const fitter *f, const qn_node *node, uint32_t block, tier which) {
    bool is_expert = node->op == QN_OP_EXPERT_MATMUL;
    bool is_in_block = is_expert ? node->block == block : f->blocks[node->block].leader == block;
    return is_in_block && is_expert == (which == TIER_EXPERTS) && wish_for(f, node) == QN_WITH_BLOCK;
}

// Puts a block, or its experts, on a device. Returns false if there is no room and the options do not demand it.
static bool claim(fitter *f, uint32_t block, tier which, uint32_t device) {
    const qn_graph *graph = f->graph;
    uint64_t bytes = 0;
    f->claims++;
    for (const qn_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        bytes = qn_saturating_add(bytes, is_claimed(f, node, block, which) ? count_inputs(f, node, device) : 0);
    }

    if (bytes > 0 && (f->setup->wishes.gpu_layers == QN_FIT_LAYERS || which == TIER_EDGE)) {
        if (qn_saturating_add(f->fit->taken[device], bytes) > f->fit->room[device]) {
            return false;
        }
        f->fit->can_shrink[device] = true;
    }
    grant(f, device, bytes);

    qn_chosen_placement *placement = &f->setup->placement;
    for (const qn_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        if (which == TIER_EXPERTS && is_claimed(f, node, block, which)) {
            placement->matrices[node->inputs[1]] = QN_WITH_BLOCK;
        }
    }
    for (uint32_t other = block; other < graph->block_count && which != TIER_EXPERTS; other++) {
        placement->blocks[other] = f->blocks[other].leader == block ? (uint8_t)device : placement->blocks[other];
    }
    return true;
}

static double share_of(const fitter *f, uint32_t device) {
    if (f->setup->wishes.has_shares) {
        return f->setup->wishes.shares[device];
    }
    return f->fit->spreads ? (double)f->setup->usable[device] : device == f->setup->accelerators[0];
}

// How far a layer is into those from `first` on, from 0 to 1. Shares that the user gives go by the count, as in
// llama.cpp. Ours stand for memory, so they go by bytes. A far side must hold the embeddings too.
static double position_of(const fitter *f, int32_t layer, int32_t first) {
    if (f->setup->wishes.has_shares) {
        return (double)(layer - first) / ((int32_t)f->fit->layers + 1 - first);
    }
    double before = 0;
    double total = 1;
    for (const block_facts *block = f->blocks; block < f->blocks + f->graph->block_count; block++) {
        bool is_embedding = f->setup->is_pipelined && first == 0 && block->tier == TIER_EDGE;
        double bytes = block->layer >= first || is_embedding ? block->bytes : 0;
        before += block->layer < layer ? bytes : block->layer == layer ? bytes / 2 : 0;
        total += bytes;
    }
    return before / total;
}

// The output counts as one more layer.
static uint32_t device_of_layer(const fitter *f, int32_t layer) {
    const qn_setup *setup = f->setup;
    int32_t first = (int32_t)(f->fit->layers + 1 - qn_min(setup->wishes.gpu_layers, f->fit->layers + 1));
    if (layer < first) {
        return setup->host;
    }
    double total = 0;
    for (uint32_t i = 0; i < setup->accelerator_count; i++) {
        total += share_of(f, setup->accelerators[i]);
    }

    double position = position_of(f, layer, first);
    uint32_t chosen = 0;
    double sum = share_of(f, setup->accelerators[0]);
    while (chosen + 1 < setup->accelerator_count && position >= sum / total) {
        sum += share_of(f, setup->accelerators[++chosen]);
    }
    return setup->accelerators[chosen];
}

// Only the first block of a layer is free to go there. The others stay beside a neighbour, to save crossings.
static uint32_t device_for(const fitter *f, uint32_t block, tier which) {
    const uint8_t *devices = f->setup->placement.blocks;
    if (which == TIER_EXPERTS || which == TIER_EDGE) {
        return devices[which == TIER_EDGE ? block + 1 : block];
    }
    bool follows = which == TIER_DENSE && block > 0 && f->blocks[block - 1].layer == f->blocks[block].layer;
    return follows ? devices[block - 1] : device_of_layer(f, f->blocks[block].layer);
}

// A device takes no more of a tier after its first miss, so that its layers are neighbours.
static void fill_tier(fitter *f, tier which) {
    bool is_full[QN_MAX_DEVICES] = {0};
    for (uint32_t block = (uint32_t)f->graph->block_count; block-- > 0;) {
        const block_facts *facts = &f->blocks[block];
        if (which == TIER_EXPERTS ? !facts->has_experts : facts->tier != which || facts->leader != block) {
            continue;
        }
        uint32_t device = device_for(f, block, which);
        if (device != f->setup->host && (is_full[device] || !claim(f, block, which, device))) {
            is_full[device] = true;
            f->setup->placement.is_short[device] = true;
        }
    }
}

// All is on the host at first, but for the matrices that the options name.
static void start_placement(fitter *f) {
    qn_setup *setup = f->setup;
    memset(setup->placement.blocks, (int)setup->host, f->graph->block_count);
    memcpy(setup->placement.matrices, f->fit->wished, f->graph->value_count);
    memset(setup->placement.is_short, 0, sizeof setup->placement.is_short);
    memset(f->fit->taken, 0, sizeof f->fit->taken);
    memset(f->fit->can_shrink, 0, sizeof f->fit->can_shrink);

    for (const qn_node *node = f->graph->nodes; node < f->graph->nodes + f->graph->node_count; node++) {
        uint8_t wish = wish_for(f, node);
        if (wish != QN_WITH_BLOCK && !setup->device_limits[wish].is_host) {
            f->claims++;
            grant(f, wish, count_inputs(f, node, wish));
        } else if (wish == QN_WITH_BLOCK && node->op == QN_OP_EXPERT_MATMUL) {
            setup->placement.matrices[node->inputs[1]] = (uint8_t)setup->host;
        }
    }
}

static void note_host_matrices(const fitter *f) {
    qn_chosen_placement *placement = &f->setup->placement;
    memset(placement->host_multiplies, 0, sizeof placement->host_multiplies);
    for (const qn_node *node = f->graph->nodes; node < f->graph->nodes + f->graph->node_count; node++) {
        if (qn_op_info_of(node->op)->multiplies && qn_setup_device_of(f->setup, node) == f->setup->host) {
            placement->host_multiplies[node->op == QN_OP_EXPERT_MATMUL ? QN_WEIGHTS_EXPERTS : QN_WEIGHTS_DENSE] = true;
        }
    }
}

bool qn_fit_place(qn_setup *setup, qn_fit *fit, quern_error *error) {
    fitter f = {setup, fit, setup->graph, qn_budget_reserved(setup),
                .blocks = qn_alloc(setup->graph->block_count, sizeof *f.blocks, error)};
    f.values = f.blocks ? qn_alloc(setup->graph->value_count, sizeof *f.values, error) : NULL;
    bool placed = f.values != NULL;
    if (placed) {
        study_blocks(&f);
        start_placement(&f);
        for (tier which = 0; which < TIER_COUNT; which++) {
            fill_tier(&f, which);
        }
        note_host_matrices(&f);
    }
    qn_free(f.values);
    qn_free(f.blocks);
    return placed;
}
