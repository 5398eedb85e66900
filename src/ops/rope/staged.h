/* The fused GPU kernel that takes any problem, by way of shared memory.
 *
 * A block copies a tile in, rotates it there, and copies it out. So the width of its accesses
 * depends on how the tensors lie, and not on the slice; and the tile's angles are worked out while
 * the copy is in flight. A tile is some tokens of a box of heads from each tensor, so that Q and K
 * share their angles. The steps are in staged_copies.h and staged_seat.h. */
#ifndef RL_ROPE_STAGED_H
#define RL_ROPE_STAGED_H

#include "ops/rope/ahead.h"
#include "ops/rope/site.h"

enum { RL_MAX_STAGE_BYTES = 32768, RL_MAX_STAGED_TOKENS = 128 };
enum { RL_BOX_LEVELS = 3 };
/* A thread rotates this many pairs at once: of several tokens, or else of several heads. */
enum { RL_STAGED_BATCH = 4 };

/* One of the nested loops that copy a box. The innermost counts bytes. */
typedef struct rl_box_level {
    uint32_t count, per_token, per_head; /* less so many for each that a last tile lacks */
} rl_box_level;

/* How a box lies in shared memory: densely, and in bytes. */
typedef struct rl_box_layout {
    uint32_t start, token, head, channel;
    uint32_t spread; /* of the heads that neighbouring channels start at, against bank conflicts */
} rl_box_layout;

/* An input or an output. Steps are in bytes. What a bulk copy reads comes first. */
typedef struct rl_staged_side {
    char *data; /* the first staged channel */
    int64_t line, token_tile, head_tile;
    rl_box_level level[RL_BOX_LEVELS];
    rl_box_layout box;
    int64_t step[RL_BOX_LEVELS]; /* the innermost leads to the next vector */
    rl_divider vectors, stretches;
    uint32_t vector_bytes, vector_count;
} rl_staged_side;

typedef struct rl_staged_grid {
    rl_divider head_tiles, token_tiles; /* the first two digits of a block's number */
    uint32_t tile_tokens, tile_heads[RL_ROPE_MAX_TENSORS], heads[RL_ROPE_MAX_TENSORS];
    uint32_t row_bytes, slice_channel; /* in place, a row is only its slice */
    uint32_t sites_offset;
    bool loads_in_bulk, stores_in_bulk; /* each stretch moves by one instruction */
    /* A box is rotated in the output's order. An input whose heads and channels are the other way
     * round has a box of its own, from which the threads copy it. */
    bool transposes;
    bool overlap;
    rl_lines lines;
    /* A seat is a pair, in every so-many-th head and token. Each group works out its own angles. */
    rl_divider pairs, groups, channels;
    uint32_t token_slots, seats;
    rl_ahead ahead;
    rl_staged_side x[RL_ROPE_MAX_TENSORS], y[RL_ROPE_MAX_TENSORS];
} rl_staged_grid;

/* Each but the last has code of its own, which is a few times shorter. */
typedef enum rl_staged_angles {
    RL_STAGED_PHASE,
    RL_STAGED_PHASES, /* of several axes for one pair, or for each head */
    RL_STAGED_ANGLE_TABLE,
    RL_STAGED_COS_SIN,
    RL_STAGED_ANY
} rl_staged_angles;

typedef struct rl_staged_plan {
    rl_staged_grid grid;
    rl_staged_angles angles;
    int32_t tokens_at_once;
    int64_t blocks;
    uint32_t shared_bytes;
} rl_staged_plan;

/* Whether a tensor's heads, and not its channels, are neighbours in memory. */
static inline bool rl_is_swapped(const int64_t *strides) {
    return strides[RL_HEAD] == 1 && strides[RL_CHANNEL] > 1;
}

static inline bool rl_has_swapped_side(const rl_rope_problem *problem) {
    const rl_rope_operand *first = &problem->operand[0];
    return rl_is_swapped(first->x_strides) || rl_is_swapped(first->y_strides);
}

RL_BEGIN_C

/* Fills in what `config` leaves open, and narrows its vectors to the widest possible. False where
 * a row is too long, or the tiles too many. */
bool rl_staged_plan_make(rl_staged_plan *plan, const rl_rope_problem *problem,
                         rl_rope_config *config, int32_t multiprocessors);

/* Given the tile's sizes, lays out its boxes and describes their copies. Gives the bytes that the
 * boxes take. */
uint32_t rl_staged_lay_out(rl_staged_grid *grid, const rl_rope_problem *problem,
                           rl_rope_config *config);

RL_END_C

#endif
