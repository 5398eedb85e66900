/* How the vector kernels share a prologue among threads. The indexing is here so that it also runs
 * without a GPU.
 *
 * A lane is two vectors of one head: both halves of some pairs, or channels that pass through. A
 * bundle is the few neighbouring heads that one thread takes; a token's bundles are numbered
 * through Q, K and V. A block's dimensions are lanes, bundles and tokens. */
#ifndef RL_PROLOGUE_TILES_H
#define RL_PROLOGUE_TILES_H

#include "ops/prologue/problem.h"

/* A view whose steps count vectors, so that an offset fits 32 bits. */
typedef struct rl_steps {
    void *data;
    uint32_t outer, inner, head;
} rl_steps;

/* Integers, with steps in words of 4 bytes. `last` is 1 if they have two words, and else 0. */
typedef struct rl_index_steps {
    const int32_t *data;
    uint32_t outer, inner, axis, last;
} rl_index_steps;

/* The fields are in the order of their use. Lengths count vectors. */
typedef struct rl_part_tiles {
    uint32_t first_bundle, last_head;
    uint32_t lanes, turning_lanes;
    uint32_t first, normed; /* as in rl_part */
    rl_steps x;
    const void *weight;
    uint32_t weight_step, weighted; /* the latter is `normed`, or 0 without a weight */
    const float *scales;
    float scale, inverse_count;
    rl_steps y; /* the first sink that there is */
    uint32_t is_cached, is_fp8;
    rl_divider page_rows;
    uint32_t slot_count;
    uint32_t teams; /* under one norm */
    rl_steps dy;
} rl_part_tiles;

/* All that forward's plain kernels read: on a few tokens, each line of it costs time. */
typedef struct rl_prologue_tiles {
    uint32_t later_bundles[RL_PROLOGUE_TENSORS - 1]; /* the first of each part but the first */
    uint32_t last_token, pairs;
    rl_divider seq;
    uint32_t overlap;
    uint32_t last_bundle;
    uint32_t ahead, ahead_end; /* in tokens of a sequence */
    uint32_t token_tiles;
    const uint64_t *turns, *turns_high;
    int64_t offset;
    rl_index_steps ids, slots;
    uint32_t first_turning, turning_tokens; /* of each sequence */
    uint32_t has_grid, interleaved, over_token;
    /* A team is the power of two of neighbouring threads that sum by shuffles; 0 without a norm.
     * Where a norm has several, or spans a token, they meet in shared memory. */
    uint32_t team, team_shift, teams_meet;
    uint32_t token_bytes, sums_offset, sums_bytes; /* in shared memory; the angles come first */
    float eps, weight_offset, amplitude;
    rl_part_tiles part[RL_PROLOGUE_TENSORS];
    rl_report *report;
    rl_grid_axis grid[RL_ROPE_MAX_AXES];
} rl_prologue_tiles;

/* A thread's share of a token. One past the end of its part repeats the last lane or head, so that
 * no load needs a test. */
typedef struct rl_seat {
    uint32_t head, more_heads; /* its first, and how many follow that in its part */
    uint32_t vector[2];
    bool is_taken, turns;
} rl_seat;

RL_INLINE uint32_t rl_part_of_bundle(const rl_prologue_tiles *tiles, uint32_t bundle) {
    return bundle >= tiles->later_bundles[1] ? 2 : bundle >= tiles->later_bundles[0];
}

RL_INLINE rl_seat rl_find_seat(const rl_part_tiles *part, uint32_t lane, uint32_t bundle,
                               uint32_t heads) {
    const uint32_t head = (bundle - part->first_bundle) * heads, lanes = part->lanes;
    rl_seat seat;
    seat.head = rl_least(head, part->last_head);
    seat.more_heads = part->last_head - seat.head;
    seat.is_taken = (lane < lanes) & (head <= part->last_head);
    seat.turns = lane < part->turning_lanes;
    /* From the slice's start, and around the head's end, the vectors that pass come last. */
    const uint32_t at = rl_least(lane, lanes - 1) + part->first;
    const uint32_t u = at + (seat.turns ? 0 : part->turning_lanes);
    const uint32_t v = at + (seat.turns ? part->turning_lanes : lanes);
    seat.vector[0] = rl_least(u, u - 2 * lanes);
    seat.vector[1] = rl_least(v, v - 2 * lanes);
    return seat;
}

RL_INLINE uint32_t rl_offset_of(const rl_steps *steps, rl_row row, uint32_t head) {
    return row.outer * steps->outer + row.inner * steps->inner + head * steps->head;
}

/* Where a token's pair has its angle in shared memory. A gap of 16 bytes after each lane's keeps
 * neighbouring lanes out of each other's banks. */
RL_INLINE uint32_t rl_angle_offset(uint32_t pair, uint32_t vector, bool is_plain) {
    return pair * (uint32_t)(is_plain ? sizeof(rl_sincos) : sizeof(rl_matrix)) + pair / vector * 16;
}

#endif
