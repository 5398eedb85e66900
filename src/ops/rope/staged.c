#include "ops/rope/staged.h"

#include "ops/rope/tuning.h"

/* Where heads lie far apart, a tile takes a few of them, and a stretch of tokens of each. */
enum { SEPARATE_HEADS = 4 };
/* Shorter stretches are too little work for one bulk copy. */
enum { LEAST_BULK_BYTES = 512 };

static int64_t first_channel(const rl_rope_problem *problem) {
    return problem->inplace ? problem->slice.offset : 0;
}

static int64_t row_bytes(const rl_rope_problem *problem) {
    const int64_t channels =
        problem->inplace ? 2 * (int64_t)problem->slice.pairs : problem->slice.head_dim;
    return channels * rl_size_of(problem->dtype);
}

static char *first_byte(const rl_rope_problem *problem, const void *data, const int64_t *strides) {
    return (char *)data + first_channel(problem) * strides[RL_CHANNEL] * rl_size_of(problem->dtype);
}

static uint64_t edges_of(const rl_rope_problem *problem, const void *data, const int64_t *strides) {
    const int64_t steps =
        strides[RL_BATCH] | strides[RL_SEQ] | strides[RL_HEAD] | (strides[RL_CHANNEL] != 1);
    return (uintptr_t)first_byte(problem, data, strides) |
           (uint64_t)(steps * rl_size_of(problem->dtype));
}

int32_t rl_staged_widest(const rl_rope_problem *problem) {
    uint64_t edges = (uint64_t)row_bytes(problem) | RL_WIDEST_VECTOR_BYTES;
    for (int32_t i = 0; i < RL_ROPE_MAX_TENSORS && problem->operand[i].heads; i++) {
        const rl_rope_operand *operand = &problem->operand[i];
        edges |= edges_of(problem, operand->x, operand->x_strides) |
                 edges_of(problem, operand->y, operand->y_strides);
    }
    return (int32_t)(edges & (0 - edges));
}

typedef struct lines {
    int32_t along, across;
    int64_t count, tokens;
} lines;

static lines choose_lines(rl_staged_grid *grid, const rl_rope_problem *problem) {
    const int64_t *strides = problem->operand[0].y_strides;
    const int64_t sizes[] = {[RL_BATCH] = problem->batch, [RL_SEQ] = problem->seq};
    const bool follow_seq =
        problem->batch == 1 || (problem->seq > 1 && strides[RL_SEQ] <= strides[RL_BATCH]);
    const int32_t along = follow_seq ? RL_SEQ : RL_BATCH, across = follow_seq ? RL_BATCH : RL_SEQ;
    bool join = sizes[along] * sizes[across] <= INT32_MAX;
    for (int32_t i = 0; i < RL_ROPE_MAX_TENSORS && problem->operand[i].heads; i++) {
        const int64_t *x = problem->operand[i].x_strides, *y = problem->operand[i].y_strides;
        join &= x[across] == x[along] * sizes[along] && y[across] == y[along] * sizes[along];
    }
    const lines found = {along, across, join ? 1 : sizes[across],
                         join ? sizes[along] * sizes[across] : sizes[along]};
    grid->lines_follow_seq = follow_seq;
    grid->line_tokens = (uint32_t)found.tokens;
    grid->fold = rl_divider_make(rl_max(1, sizes[along]));
    return found;
}

/* The largest size up to `most` that cuts `total` into nearly equal parts. */
static int64_t even_part(int64_t total, int64_t most) {
    return rl_ceil_div(total, rl_ceil_div(total, most));
}

static void choose_tile(rl_staged_operand *out, const rl_rope_operand *operand, lines lines,
                        int64_t rows) {
    const int64_t *strides = operand->y_strides;
    const int64_t heads = operand->heads, tokens = rl_max(1, lines.tokens);
    out->heads = (uint32_t)heads;
    out->heads_are_inner = tokens == 1 || (heads > 1 && strides[RL_HEAD] < strides[lines.along]);
    const int64_t most_heads =
        out->heads_are_inner ? rows : rl_min(rows, rl_max(SEPARATE_HEADS, rows / tokens));
    out->tile_heads = (uint32_t)even_part(heads, most_heads);
    out->tile_tokens =
        (uint32_t)rl_min(rl_min(rows / out->tile_heads, RL_MAX_STAGED_TOKENS), tokens);
    out->head_tiles = rl_divider_make(rl_ceil_div(heads, out->tile_heads));
    out->token_tiles = rl_divider_make(rl_ceil_div(tokens, out->tile_tokens));
    out->inner_rows = rl_divider_make(out->heads_are_inner ? out->tile_heads : out->tile_tokens);
}

static rl_staged_side describe_side(const rl_staged_grid *grid, const rl_staged_operand *tile,
                                    const rl_rope_problem *problem, lines lines, const void *data,
                                    const int64_t *strides) {
    const int64_t size = rl_size_of(problem->dtype), row = grid->row_bytes;
    const int64_t token = strides[lines.along] * size, head = strides[RL_HEAD] * size;
    rl_staged_side side = {.data = first_byte(problem, data, strides),
                           .line = strides[lines.across] * size,
                           .token = token,
                           .head = head,
                           .inner = tile->heads_are_inner ? head : token,
                           .outer = tile->heads_are_inner ? token : head,
                           .vector = strides[RL_CHANNEL] * grid->vector_bytes};
    const int64_t inner = tile->inner_rows.divisor;
    const int64_t outer = tile->heads_are_inner ? tile->tile_tokens : tile->tile_heads;
    const bool is_cut = inner < (tile->heads_are_inner ? tile->heads : lines.tokens);
    if (strides[RL_CHANNEL] == 1 && (inner == 1 || side.inner == row))
        side.stretch = outer == 1 || (!is_cut && side.outer == inner * row) ? RL_STRETCH_TILE
                                                                            : RL_STRETCH_INNER;
    return side;
}

static int64_t stretch_bytes(const rl_staged_grid *grid, const rl_staged_operand *tile,
                             const rl_staged_side *side) {
    const int64_t rows = side->stretch == RL_STRETCH_TILE
                             ? (int64_t)tile->tile_heads * tile->tile_tokens
                         : side->stretch == RL_STRETCH_INNER ? tile->inner_rows.divisor
                                                             : 1;
    return rows * grid->row_bytes;
}

bool rl_staged_plan_make(rl_staged_plan *plan, const rl_rope_problem *problem,
                         rl_rope_config *config, int32_t multiprocessors) {
    if (row_bytes(problem) > RL_MAX_STAGE_BYTES)
        return false;
    if (!config->vector_bytes)
        config->vector_bytes = rl_staged_widest(problem);
    if (!config->stage_bytes)
        config->stage_bytes = rl_tune_stage_bytes(problem, row_bytes(problem), multiprocessors);
    if (!config->block_size)
        config->block_size = rl_tune_staged_block_size(config->stage_bytes);
    *plan = (rl_staged_plan){
        .grid = {.overlap = config->overlap != 0,
                 .row_bytes = (uint32_t)row_bytes(problem),
                 .slice_channel = (uint32_t)(problem->slice.offset - first_channel(problem)),
                 .vector_bytes = (uint32_t)config->vector_bytes,
                 .row_vectors = rl_divider_make(row_bytes(problem) / config->vector_bytes),
                 .pairs = rl_divider_make(problem->slice.pairs)},
        .bulk = !config->no_bulk && config->vector_bytes == RL_WIDEST_VECTOR_BYTES};
    rl_staged_grid *grid = &plan->grid;
    const lines lines = choose_lines(grid, problem);
    uint32_t tile_bytes = 0, tile_tokens = 0;
    for (int32_t i = 0; i < RL_ROPE_MAX_TENSORS && problem->operand[i].heads; i++) {
        const rl_rope_operand *from = &problem->operand[i];
        rl_staged_operand *tile = &grid->operand[i];
        choose_tile(tile, from, lines, rl_max(1, config->stage_bytes / grid->row_bytes));
        tile->x = describe_side(grid, tile, problem, lines, from->x, from->x_strides);
        tile->y = describe_side(grid, tile, problem, lines, from->y, from->y_strides);
        if (!config->heads_per_thread)
            config->heads_per_thread = rl_tune_staged_heads(problem, tile, config->block_size);
        const int32_t sharing = problem->uses & RL_USES_HEAD_ANGLES ? 1 : config->heads_per_thread;
        tile->groups = rl_divider_make(rl_ceil_div(tile->tile_heads, sharing));
        /* The first tensor is usually the larger, and a row of the second is no worse in bulk. */
        plan->bulk &= i > 0 || rl_min(stretch_bytes(grid, tile, &tile->x),
                                      stretch_bytes(grid, tile, &tile->y)) >= LEAST_BULK_BYTES;
        const int64_t line_blocks = (int64_t)tile->head_tiles.divisor * tile->token_tiles.divisor;
        if (line_blocks > (INT32_MAX - plan->blocks) / rl_max(1, lines.count))
            return false;
        plan->blocks += line_blocks * lines.count;
        grid->first_blocks = i == 0 ? (uint32_t)plan->blocks : grid->first_blocks;
        tile_bytes = (uint32_t)rl_max(tile_bytes, (int64_t)tile->tile_heads * tile->tile_tokens *
                                                      grid->row_bytes);
        tile_tokens = (uint32_t)rl_max(tile_tokens, tile->tile_tokens);
    }
    grid->sites_offset =
        (uint32_t)rl_ceil_div(tile_bytes, RL_WIDEST_VECTOR_BYTES) * RL_WIDEST_VECTOR_BYTES;
    plan->shared_bytes = grid->sites_offset + tile_tokens * (uint32_t)sizeof(rl_site);
    return true;
}
