// Dynamic time warping over attention maps.
#include "engine/speech/warping.h"

#include <math.h>
#include <string.h>

#include "base/alloc.h"

enum {
    REACH = 3, // of the median, to each side
    SPAN = 2 * REACH + 1,
};

static float *map_of(const qn_attention_maps *maps, uint32_t row, uint32_t head) {
    return maps->weights + ((size_t)row * maps->heads + head) * maps->stride;
}

// As if the softmax had been over these frames alone.
static void rescale(float *map, uint32_t frames) {
    float sum = 0;
    for (uint32_t frame = 0; frame < frames; frame++) {
        sum += map[frame];
    }
    for (uint32_t frame = 0; sum > 0 && frame < frames; frame++) {
        map[frame] /= sum;
    }
}

static void standardize(const qn_attention_maps *maps, uint32_t head, uint32_t frame) {
    double sum = 0;
    double squares = 0;
    for (uint32_t row = 0; row < maps->rows; row++) {
        double weight = map_of(maps, row, head)[frame];
        sum += weight;
        squares += weight * weight;
    }
    double mean = sum / maps->rows;
    double variance = squares / maps->rows - mean * mean;
    double scale = variance > 0 ? 1 / sqrt(variance) : 0;
    for (uint32_t row = 0; row < maps->rows; row++) {
        float *weight = &map_of(maps, row, head)[frame];
        *weight = (float)((*weight - mean) * scale);
    }
}

// The map is mirrored at its ends.
static float median_at(const float *map, int32_t frames, int32_t frame) {
    if (frames <= REACH) {
        return map[frame];
    }
    float near[SPAN];
    for (int32_t index = 0; index < SPAN; index++) {
        int32_t at = frame + index - REACH;
        at = at < 0 ? -at : at;
        near[index] = map[at < frames ? at : 2 * (frames - 1) - at];
    }
    for (int32_t index = 0; index < SPAN - 1; index++) {
        int32_t rank = 0;
        for (int32_t other = 0; other < SPAN; other++) {
            rank += other < index ? near[other] <= near[index] : near[other] < near[index];
        }
        if (rank == REACH) {
            return near[index];
        }
    }
    return near[SPAN - 1];
}

typedef enum move {
    MOVE_BOTH,
    MOVE_ROW,
    MOVE_FRAME,
} move;

// The cheapest way into a cell of `costs`, which is `width` wide and has an edge above and to the left.
static move best_move(const float *cell, size_t width, float *cost) {
    float both = *(cell - width - 1);
    float row = *(cell - width);
    float frame = *(cell - 1);
    if (both < row && both < frame) {
        *cost = both;
        return MOVE_BOTH;
    }
    bool is_row = row < both && row < frame;
    *cost = is_row ? row : frame;
    return is_row ? MOVE_ROW : MOVE_FRAME;
}

static void fill_costs(const qn_attention_maps *maps, uint32_t first, uint32_t count, float *costs) {
    size_t width = (size_t)maps->frames + 1;
    for (size_t column = 1; column < width; column++) {
        costs[column] = INFINITY;
    }
    for (uint32_t row = 0; row < count; row++) {
        float *line = costs + (row + 1) * width;
        line[0] = INFINITY;
        for (uint32_t frame = 0; frame < maps->frames; frame++) {
            float weight = 0;
            for (uint32_t head = 0; head < maps->heads; head++) {
                weight += median_at(map_of(maps, first + row, head), (int32_t)maps->frames, (int32_t)frame);
            }
            float before = 0;
            best_move(line + frame + 1, width, &before);
            line[frame + 1] = before - weight / (float)maps->heads;
        }
    }
}

bool qn_warp(const qn_attention_maps *maps, uint32_t first, uint32_t count, uint32_t *starts, quern_error *error) {
    size_t width = (size_t)maps->frames + 1;
    float *costs = qn_alloc((size_t)count + 1, width * sizeof *costs, error);
    if (!costs) {
        return false;
    }
    for (uint32_t head = 0; head < maps->heads; head++) {
        for (uint32_t row = 0; row < maps->rows; row++) {
            rescale(map_of(maps, row, head), maps->frames);
        }
        for (uint32_t frame = 0; frame < maps->frames; frame++) {
            standardize(maps, head, frame);
        }
    }
    fill_costs(maps, first, count, costs);

    memset(starts, 0, count * sizeof *starts);
    for (uint32_t row = count, column = maps->frames; row > 0 && column > 0;) {
        starts[row - 1] = column - 1;
        float cost = 0;
        move taken = best_move(costs + row * width + column, width, &cost);
        row -= taken != MOVE_FRAME;
        column -= taken != MOVE_ROW;
    }
    qn_free(costs);
    return true;
}
