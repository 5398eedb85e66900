/* A block's tile in the staged kernel, and the copies that move it. It compiles for both sides, so
 * that a test can run a block's steps in turn with no GPU. */
#ifndef RL_ROPE_STAGED_COPIES_H
#define RL_ROPE_STAGED_COPIES_H

#include "ops/rope/staged.h"

/* At the end of a line or of a tensor's heads it is less than whole, and a box may be empty. */
typedef struct rl_tile {
    uint32_t line, token_tile, head_tile;
    uint32_t tokens, heads[RL_ROPE_MAX_TENSORS];
} rl_tile;

RL_INLINE rl_tile rl_tile_of(const rl_staged_grid *grid, uint32_t block) {
    rl_tile tile;
    tile.line = block;
    tile.head_tile = rl_take_digit(&tile.line, grid->head_tiles);
    tile.token_tile = rl_take_digit(&tile.line, grid->token_tiles);
    tile.tokens =
        rl_least(grid->tile_tokens, grid->lines.tokens - tile.token_tile * grid->tile_tokens);
    RL_UNROLL
    for (int32_t i = 0; i < RL_ROPE_MAX_TENSORS; i++) {
        const uint32_t before = rl_least(grid->heads[i], tile.head_tile * grid->tile_heads[i]);
        tile.heads[i] = rl_least(grid->tile_heads[i], grid->heads[i] - before);
    }
    return tile;
}

RL_INLINE uint32_t rl_tile_bytes(const rl_staged_grid *grid, const rl_tile *tile) {
    return tile->tokens * (tile->heads[0] + tile->heads[1]) * grid->row_bytes;
}

/* Where a box starts in its tensor, and the counts of its levels. */
typedef struct rl_box_copy {
    char *start;
    uint32_t count[RL_BOX_LEVELS];
} rl_box_copy;

/* For a box that is not empty. */
RL_INLINE rl_box_copy rl_box_copy_of(const rl_staged_grid *grid, const rl_staged_side *side,
                                     const rl_tile *tile, int32_t tensor) {
    const uint32_t tokens_lacking = grid->tile_tokens - tile->tokens;
    const uint32_t heads_lacking = grid->tile_heads[tensor] - tile->heads[tensor];
    rl_box_copy copy;
    copy.start = side->data + tile->line * side->line + tile->token_tile * side->token_tile +
                 tile->head_tile * side->head_tile;
    RL_UNROLL
    for (int32_t i = 0; i < RL_BOX_LEVELS; i++) {
        const rl_box_level level = side->level[i];
        copy.count[i] =
            level.count - tokens_lacking * level.per_token - heads_lacking * level.per_head;
    }
    return copy;
}

/* Vectors are numbered as they lie in a whole box. False for one that this tile lacks. */
RL_INLINE bool rl_find_vector(char **in_tensor, const rl_staged_side *side, const rl_box_copy *copy,
                              uint32_t index) {
    const uint32_t vector = rl_take_digit(&index, side->vectors);
    const uint32_t stretch = rl_take_digit(&index, side->stretches);
    *in_tensor =
        copy->start + (vector * side->step[0] + stretch * side->step[1] + index * side->step[2]);
    return (vector * side->vector_bytes < copy->count[0]) & (stretch < copy->count[1]) &
           (index < copy->count[2]);
}

/* Where heads are neighbours in a box, threads with neighbouring channels or pairs would all meet
 * in a few banks. Each therefore visits the heads in its own order, by an exclusive or with these
 * bytes. */
RL_INLINE uint32_t rl_swizzle(uint32_t spread, uint32_t channel) {
    return channel * spread / 32 & (spread - 4);
}

RL_INLINE uint32_t rl_place_in_box(const rl_box_layout *box, uint32_t token, uint32_t channel) {
    return box->start + token * box->token + channel * box->channel;
}

/* One channel of one token, in all the heads of a box that is transposed. */
typedef struct rl_column {
    uint32_t from, to, swizzle; /* the last is for a head's number */
} rl_column;

RL_INLINE rl_column rl_column_at(const rl_staged_grid *grid, int32_t tensor, uint32_t element_bytes,
                                 uint32_t index) {
    const rl_box_layout *from = &grid->x[tensor].box, *to = &grid->y[tensor].box;
    const uint32_t channel = rl_take_digit(&index, grid->channels);
    const uint32_t spread = from->spread > to->spread ? from->spread : to->spread;
    const rl_column column = {rl_place_in_box(from, index, channel),
                              rl_place_in_box(to, index, channel),
                              rl_swizzle(spread, channel) / element_bytes};
    return column;
}

#endif
