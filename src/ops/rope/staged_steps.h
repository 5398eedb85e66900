/* What the threads of the staged kernel do between its barriers. It compiles for both sides, so
 * that a test can run a block's steps in turn with no GPU. */
#ifndef RL_ROPE_STAGED_STEPS_H
#define RL_ROPE_STAGED_STEPS_H

#include "ops/rope/rotation.h"
#include "ops/rope/staged.h"

/* One block's tile, which at the end of a line or of the heads is less than whole. */
typedef struct rl_tile {
    uint32_t operand, line, first_token, first_head;
    uint32_t tokens, heads;
    uint32_t inner, outer; /* those two again, in the tile's order */
} rl_tile;

RL_INLINE uint32_t rl_least(uint32_t a, uint32_t b) {
    return a < b ? a : b;
}

RL_INLINE rl_tile rl_tile_of(const rl_staged_grid *grid, uint32_t block) {
    rl_tile tile;
    tile.operand = block >= grid->first_blocks;
    const rl_staged_operand *shape = &grid->operand[tile.operand];
    tile.line = block - (tile.operand ? grid->first_blocks : 0);
    tile.first_head = rl_take_digit(&tile.line, shape->head_tiles) * shape->tile_heads;
    tile.first_token = rl_take_digit(&tile.line, shape->token_tiles) * shape->tile_tokens;
    tile.heads = rl_least(shape->tile_heads, shape->heads - tile.first_head);
    tile.tokens = rl_least(shape->tile_tokens, grid->line_tokens - tile.first_token);
    tile.inner = shape->heads_are_inner ? tile.heads : tile.tokens;
    tile.outer = shape->heads_are_inner ? tile.tokens : tile.heads;
    return tile;
}

RL_INLINE char *rl_tile_start(const rl_staged_side *side, const rl_tile *tile) {
    return side->data + tile->line * side->line + tile->first_token * side->token +
           tile->first_head * side->head;
}

/* One copy between a tensor and the tile. */
typedef struct rl_transfer {
    int64_t in_tensor; /* from rl_tile_start */
    uint32_t in_tile, bytes;
} rl_transfer;

RL_INLINE rl_transfer rl_row_transfer(const rl_staged_grid *grid, const rl_staged_side *side,
                                      const rl_tile *tile, uint32_t outer, uint32_t inner) {
    const uint32_t row = outer * grid->operand[tile->operand].inner_rows.divisor + inner;
    const rl_transfer transfer = {outer * side->outer + inner * side->inner, row * grid->row_bytes,
                                  grid->row_bytes};
    return transfer;
}

RL_INLINE uint32_t rl_stretch_count(const rl_staged_side *side, const rl_tile *tile) {
    return side->stretch == RL_STRETCH_TILE    ? 1
           : side->stretch == RL_STRETCH_INNER ? tile->outer
                                               : tile->outer * tile->inner;
}

RL_INLINE rl_transfer rl_stretch_at(const rl_staged_grid *grid, const rl_staged_side *side,
                                    const rl_tile *tile, uint32_t index) {
    if (side->stretch == RL_STRETCH_ROW)
        return rl_row_transfer(grid, side, tile, index / tile->inner, index % tile->inner);
    rl_transfer transfer = rl_row_transfer(grid, side, tile, index, 0);
    transfer.bytes *= tile->inner * (side->stretch == RL_STRETCH_TILE ? tile->outer : 1);
    return transfer;
}

/* Vectors are numbered as they lie in the tile, with the gaps that a short tile leaves. */
RL_INLINE uint32_t rl_vector_count(const rl_staged_grid *grid, const rl_tile *tile) {
    const uint32_t whole_rows = (tile->outer - 1) * grid->operand[tile->operand].inner_rows.divisor;
    return (whole_rows + tile->inner) * grid->row_vectors.divisor;
}

/* One in a gap has no bytes. */
RL_INLINE rl_transfer rl_vector_at(const rl_staged_grid *grid, const rl_staged_side *side,
                                   const rl_tile *tile, uint32_t index) {
    const uint32_t place = index * grid->vector_bytes;
    rl_transfer transfer = {place, place, grid->vector_bytes};
    if (side->stretch == RL_STRETCH_TILE)
        return transfer;
    const uint32_t vector = rl_take_digit(&index, grid->row_vectors);
    const uint32_t inner = rl_take_digit(&index, grid->operand[tile->operand].inner_rows);
    transfer.in_tensor = index * side->outer + inner * side->inner + vector * side->vector;
    transfer.bytes = inner < tile->inner ? transfer.bytes : 0;
    return transfer;
}

/* Past the tile's last token it repeats that one, so that whole warps can search together. */
RL_INLINE rl_site rl_tile_site(const rl_rope_problem *problem, const rl_staged_grid *grid,
                               const rl_tile *tile, uint32_t token) {
    uint32_t across = tile->first_token + rl_least(token, tile->tokens - 1);
    const uint32_t along = rl_take_digit(&across, grid->fold);
    across += tile->line;
    return rl_find_site(problem, grid->lines_follow_seq ? across : along,
                        grid->lines_follow_seq ? along : across,
                        token < tile->tokens && (tile->operand | tile->first_head) == 0);
}

/* A task is one pair of one token, in a group of heads. Places count elements of the tile. */
typedef struct rl_pair_task {
    rl_matrix matrix;
    int32_t exponent;
    uint32_t u, end, step; /* its first channels are u, u + step, ... before `end` */
    uint32_t partner;      /* from there to the second channel */
} rl_pair_task;

RL_INLINE uint32_t rl_task_count(const rl_staged_grid *grid, const rl_tile *tile) {
    return tile->tokens * grid->operand[tile->operand].groups.divisor * grid->pairs.divisor;
}

/* Needs the tile's sites, but not its rows. */
RL_INLINE rl_pair_task rl_task_at(const rl_rope_problem *problem, const rl_staged_grid *grid,
                                  const rl_tile *tile, const rl_site *sites, uint32_t element_bytes,
                                  uint32_t index) {
    const rl_staged_operand *shape = &grid->operand[tile->operand];
    const int32_t pair = (int32_t)rl_take_digit(&index, grid->pairs);
    const uint32_t head = rl_take_digit(&index, shape->groups), token = index;
    rl_pair_task task = {{0, 0, 0, 0}, 0, 0, 0, 0, 0};
    if (!sites[token].rotates || head >= tile->heads)
        return task;
    /* xPos's own rounding leaves no room for a coarse sine. */
    const bool coarse = element_bytes == 2 && !(problem->uses & RL_USES_XPOS);
    const rl_gain gain =
        rl_gain_of_pair(problem, &sites[token], problem->operand[tile->operand].is_key, pair);
    task.matrix = rl_rotation(
        rl_angles_of_pair(problem, &sites[token], tile->first_head + head, pair, coarse),
        gain.scale, problem->backward);
    task.exponent = gain.exponent;

    const rl_channels channels = rl_channels_of(problem, pair);
    const uint32_t row = grid->row_bytes / element_bytes, line = shape->inner_rows.divisor * row;
    const uint32_t head_step = shape->heads_are_inner ? row : line;
    const uint32_t first =
        token * (shape->heads_are_inner ? line : row) + grid->slice_channel + (uint32_t)channels.u;
    task.u = first + head * head_step;
    task.end = first + tile->heads * head_step;
    task.step = shape->groups.divisor * head_step;
    task.partner = (uint32_t)(channels.v - channels.u);
    return task;
}

/* Rotates one of a task's pairs. `is_far` must be true if it has an exponent. */
RL_INLINE void rl_task_rotate(const rl_pair_task *task, bool is_far, float *u, float *v) {
    const rl_matrix m = task->matrix;
    const float y_u = fmaf(m.uu, *u, m.uv * *v), y_v = fmaf(m.vv, *v, m.vu * *u);
    *u = is_far ? ldexpf(y_u, task->exponent) : y_u;
    *v = is_far ? ldexpf(y_v, task->exponent) : y_v;
}

#endif
