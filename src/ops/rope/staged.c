/* How the staged kernel divides a problem into tiles, and a tile among its threads. */
#include "ops/rope/staged.h"

#include "ops/rope/gather.h"
#include "ops/rope/tuning.h"

/* Where heads lie far apart, a tile takes a few of them, and a stretch of tokens of each. */
enum { SEPARATE_HEADS = 4, SEPARATE_STRETCH_BYTES = 1024 };
/* Where they are neighbours in memory, it takes whole sectors of them. */
enum { NEIGHBOURING_BYTES = 64 };

static int64_t nearest_count(int64_t total, int64_t each) {
    return rl_max(1, (total + each / 2) / each);
}

/* The heads that a tile should have, of all the tensors together. */
static int64_t wanted_heads(const rl_staged_grid *grid, const rl_rope_problem *problem,
                            const rl_rope_config *config, int64_t rows) {
    const int64_t tokens = rl_max(1, grid->lines.tokens);
    const int64_t tensors = 1 + (problem->operand[1].heads > 0);
    if (problem->uses & RL_USES_HEAD_ANGLES) /* only tokens can share a seat's frequencies */
        return rl_max(rows / tokens,
                      tensors * rl_max(1, config->block_size / problem->slice.pairs));
    if (rl_heads_are_inner(problem, &grid->lines) || rl_has_swapped_side(problem))
        return rows;
    const int64_t apart = rl_max(SEPARATE_HEADS, config->stage_bytes / SEPARATE_STRETCH_BYTES);
    return rl_min(rows, rl_max(apart, rows / tokens));
}

/* Gives the heads of a tile, which has room for so many rows. */
static int64_t cut_heads(rl_staged_grid *grid, const rl_rope_problem *problem, int64_t wanted,
                         int64_t room) {
    int64_t unit =
        rl_has_swapped_side(problem) ? NEIGHBOURING_BYTES / rl_size_of(problem->dtype) : 1;
    int64_t tiles =
        nearest_count((int64_t)problem->operand[0].heads + problem->operand[1].heads, wanted);
    for (;; tiles += 1 + tiles / 8, unit = rl_max(1, unit / 2)) {
        int64_t heads = 0, needed = 1;
        for (int32_t i = 0; i < RL_ROPE_MAX_TENSORS && problem->operand[i].heads; i++) {
            const int64_t all = problem->operand[i].heads;
            const int64_t own = rl_min(all, rl_ceil_div(all, tiles * unit) * unit);
            grid->heads[i] = (uint32_t)all, grid->tile_heads[i] = (uint32_t)own;
            heads += own;
            needed = rl_max(needed, rl_ceil_div(all, own));
        }
        grid->head_tiles = rl_divider_make(needed);
        if (heads <= room)
            return rl_max(1, heads);
    }
}

/* Tokens come before groups of heads, since groups repeat the angles. */
static void seat_threads(rl_staged_plan *plan, const rl_rope_problem *problem,
                         rl_rope_config *config, int64_t tokens) {
    rl_staged_grid *grid = &plan->grid;
    const int64_t heads = rl_max(1, rl_max(grid->tile_heads[0], grid->tile_heads[1]));
    const int64_t slots = rl_max(1, config->block_size / problem->slice.pairs);
    int64_t groups = rl_min(heads, rl_max(1, slots / tokens));
    if (problem->uses & RL_USES_HEAD_ANGLES)
        groups = heads;
    if (!config->heads_per_thread) {
        config->heads_per_thread = 1;
        while (config->heads_per_thread < RL_MAX_HEADS_PER_THREAD &&
               config->heads_per_thread * groups < heads)
            config->heads_per_thread *= 2;
    }
    groups = rl_max(groups, rl_ceil_div(heads, config->heads_per_thread));
    const int64_t token_slots = rl_min(tokens, rl_max(1, slots / groups));
    int64_t turns = tokens / token_slots;
    plan->tokens_at_once = plan->angles == RL_STAGED_ANY ? 1 : turns >= 3 ? 4 : (int32_t)turns;
    turns -= turns > plan->tokens_at_once ? turns % plan->tokens_at_once : 0;
    grid->tile_tokens = (uint32_t)(tokens == grid->lines.tokens ? tokens : turns * token_slots);
    grid->pairs = rl_divider_make(problem->slice.pairs);
    grid->groups = rl_divider_make(groups);
    grid->token_slots = (uint32_t)token_slots;
    grid->seats = (uint32_t)(problem->slice.pairs * groups * token_slots);
}

static rl_staged_angles choose_angles(const rl_rope_problem *problem) {
    const rl_angle_source source = problem->angles.source;
    if (problem->uses & RL_USES_XPOS || source == RL_FROM_F32_PRODUCT)
        return RL_STAGED_ANY;
    if (source == RL_FROM_TURNS)
        return problem->uses & (RL_USES_MIXED_AXES | RL_USES_HEAD_ANGLES) ? RL_STAGED_PHASES
                                                                          : RL_STAGED_PHASE;
    if (!rl_can_gather(problem))
        return RL_STAGED_ANY;
    return source == RL_FROM_COS_SIN ? RL_STAGED_COS_SIN : RL_STAGED_ANGLE_TABLE;
}

bool rl_staged_plan_make(rl_staged_plan *plan, const rl_rope_problem *problem,
                         rl_rope_config *config, int32_t multiprocessors) {
    const rl_rope_slice slice = problem->slice;
    const rl_rope_operand *first = &problem->operand[0];
    const int64_t channels = problem->inplace ? 2 * (int64_t)slice.pairs : slice.head_dim;
    const int64_t row_bytes = channels * rl_size_of(problem->dtype);
    const int64_t tensors = 1 + (problem->operand[1].heads > 0);
    int64_t room = RL_MAX_STAGE_BYTES / row_bytes;
    if (room < tensors)
        return false;
    rl_tune_staged(config, problem, multiprocessors);
    *plan = (rl_staged_plan){
        .grid = {.row_bytes = (uint32_t)row_bytes,
                 .slice_channel = problem->inplace ? 0 : (uint32_t)slice.offset,
                 .transposes = rl_is_swapped(first->x_strides) != rl_is_swapped(first->y_strides) &&
                               room >= 2 * tensors,
                 .overlap = config->overlap != 0,
                 .lines = rl_lines_of(problem, INT32_MAX),
                 .channels = rl_divider_make(channels)},
        .angles = choose_angles(problem)};
    rl_staged_grid *grid = &plan->grid;
    room /= 1 + grid->transposes;
    const int64_t rows = rl_max(1, config->stage_bytes / row_bytes), tokens = grid->lines.tokens;
    const int64_t heads = cut_heads(grid, problem, wanted_heads(grid, problem, config, rows), room);
    const int64_t most_tokens = rl_min(rl_min(room / heads, RL_MAX_STAGED_TOKENS), tokens);
    seat_threads(plan, problem, config, rl_max(1, rl_min(nearest_count(rows, heads), most_tokens)));
    const int64_t token_tiles = rl_ceil_div(tokens, grid->tile_tokens);
    const int64_t line_blocks = grid->head_tiles.divisor * token_tiles;
    if (line_blocks > INT32_MAX / rl_max(1, grid->lines.count))
        return false;
    plan->blocks = line_blocks * grid->lines.count;
    grid->ahead = rl_ahead_of(problem, &grid->lines, plan->blocks);
    grid->token_tiles = rl_divider_make(rl_max(1, token_tiles));
    grid->sites_offset = rl_staged_lay_out(grid, problem, config);
    plan->shared_bytes = grid->sites_offset + grid->tile_tokens * (uint32_t)sizeof(rl_site);
    return true;
}
