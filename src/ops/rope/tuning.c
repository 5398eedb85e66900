#include "ops/rope/tuning.h"

/* The bytes that each multiprocessor has to read. Below the first two, more and lighter threads end
 * sooner. From the third the staged kernel's fixed cost, about 1 us, can pay. From the last only
 * bandwidth counts. */
enum { TINY = 7000, SMALL = 14000, WORTH_STAGING = 30000, LARGE = 100000 };

enum { BLOCK = 128, STAGE_BYTES = 8192, LEAST_STAGE_BYTES = 1024, SECTOR_BYTES = 32 };

/* What one thread of the direct kernel takes. With fewer heads, its vectors can be wider. */
typedef struct share {
    int32_t vector_bytes, heads;
} share;

static int64_t all_heads(const rl_rope_problem *problem) {
    return (int64_t)problem->operand[0].heads + problem->operand[1].heads;
}

static int64_t row_bytes(const rl_rope_problem *problem) {
    return (2 * (int64_t)problem->slice.pairs + rl_passing_channels(problem)) *
           rl_size_of(problem->dtype);
}

static int64_t bytes_each(const rl_rope_problem *problem, int32_t multiprocessors) {
    return all_heads(problem) * problem->batch * problem->seq * row_bytes(problem) /
           multiprocessors;
}

bool rl_splits_sectors(const rl_rope_problem *problem) {
    return row_bytes(problem) / 2 % SECTOR_BYTES != 0;
}

bool rl_tune_stages(const rl_rope_problem *problem, int32_t widest, int32_t multiprocessors) {
    const int32_t size = rl_size_of(problem->dtype);
    const int64_t bytes = bytes_each(problem, multiprocessors), heads = all_heads(problem);
    const rl_angle_path path = rl_direct_path(problem, widest);
    if (rl_is_swapped(problem->operand[0].y_strides) && heads >= 8 && bytes >= TINY)
        return true; /* or each store would have a sector to itself */
    if (widest * size < 4 || rl_has_swapped_side(problem) || problem->uses & RL_USES_HEAD_ANGLES)
        return bytes >= WORTH_STAGING;
    /* It finds a token's place once, and not in each thread, and spends nothing on the channels
     * that pass through. */
    const bool is_lone = problem->operand[0].heads == 1;
    const bool is_dear = path < RL_PATH_AXES
                             ? is_lone && path == RL_PATH_SOUGHT_TURNS && widest < 8
                             : is_lone || rl_passing_channels(problem) ||
                                   (problem->uses & RL_USES_GRID && rl_splits_sectors(problem));
    const bool is_narrow = widest * size == 4 && !problem->inplace;
    return bytes >= LARGE && (is_narrow || (size < 4 && is_dear));
}

static share share_of_thread(const rl_rope_problem *problem, rl_angle_path path, int64_t bytes,
                             bool overlaps) {
    const int32_t two_elements = 2 * rl_size_of(problem->dtype);
    if (bytes < (overlaps ? WORTH_STAGING : TINY))
        return (share){two_elements, 8 / two_elements};
    if (bytes < LARGE)
        return (share){8, bytes < SMALL || overlaps ? 2 : 4};
    if (path != RL_PATH_TURNS) /* the dearer the angles, the more heads should share them */
        return (share){8, problem->operand[0].heads > 2 ? 4 : 2};
    /* A slice in place lies scattered, where many light threads do best. */
    if (problem->inplace && 2 * problem->slice.pairs < problem->slice.head_dim)
        return (share){problem->slice.pairs < 32 ? two_elements : RL_WIDEST_VECTOR_BYTES, 1};
    return bytes < 2 * (int64_t)LARGE ? (share){8, overlaps ? 4 : 2}
                                      : (share){RL_WIDEST_VECTOR_BYTES, 1};
}

/* The share of a block's warps that has work, if it takes whole tokens or equal parts of one. */
static double fullness(int64_t lanes, int64_t groups, int64_t block) {
    const int64_t rows = block / lanes;
    if (!rows)
        return 0;
    const int64_t parts = rl_ceil_div(groups, rows), height = rl_ceil_div(groups, parts);
    const int64_t tokens = rl_max(1, rows / height);
    return (double)(lanes * groups * tokens) /
           (double)(parts * rl_ceil_div(lanes * height * tokens, RL_WARP) * RL_WARP);
}

/* Small blocks hand their place on soonest, so it takes the least that is nearly as full as any. */
static int32_t block_size_for(const rl_rope_config *config, const rl_rope_problem *problem,
                              int64_t bytes) {
    const int64_t lanes = rl_ceil_div(row_bytes(problem), 2 * (int64_t)config->vector_bytes);
    const int64_t groups =
        rl_max(1, rl_ceil_div(problem->operand[0].heads, config->heads_per_thread) +
                      rl_ceil_div(problem->operand[1].heads, config->heads_per_thread));
    /* Overlap slows each block's start. */
    int32_t size = config->overlap && bytes >= TINY && bytes < LARGE ? 2 * BLOCK : BLOCK;
    const double enough = fullness(lanes, groups, 2 * (int64_t)BLOCK) - 0.15;
    while (size < RL_MAX_BLOCK_SIZE && (size < lanes || fullness(lanes, groups, size) < enough))
        size *= 2;
    return size;
}

void rl_tune_direct(rl_rope_config *config, const rl_rope_problem *problem, int32_t widest,
                    int32_t multiprocessors) {
    const int64_t bytes = bytes_each(problem, multiprocessors);
    const rl_angle_path path = rl_direct_path(problem, widest);
    const share wanted = share_of_thread(problem, path, bytes, config->overlap);
    const int32_t thread_bytes = wanted.vector_bytes * wanted.heads;
    const int32_t most_bytes =
        (rl_path_takes(path, widest) ? widest : widest / 2) * rl_size_of(problem->dtype);
    const int32_t least_bytes = config->vector_bytes
                                    ? config->vector_bytes
                                    : (int32_t)rl_min(wanted.vector_bytes, most_bytes);
    if (!config->heads_per_thread) {
        int32_t heads = rl_direct_heads_allowed(problem, least_bytes);
        while (heads > 1 &&
               (heads * least_bytes > thread_bytes || heads / 2 >= problem->operand[0].heads))
            heads /= 2;
        config->heads_per_thread = heads;
    }
    if (!config->vector_bytes)
        config->vector_bytes = (int32_t)rl_min(
            rl_max(least_bytes, thread_bytes / config->heads_per_thread), most_bytes);
    if (!config->block_size)
        config->block_size = block_size_for(config, problem, bytes);
}

void rl_tune_staged(rl_rope_config *config, const rl_rope_problem *problem,
                    int32_t multiprocessors) {
    const int64_t each = bytes_each(problem, multiprocessors);
    /* Small tiles end sooner, but with few heads or swapped memory they have too much to set up. */
    const bool is_light = all_heads(problem) >= 8 && !rl_has_swapped_side(problem) &&
                          !(problem->uses & RL_USES_HEAD_ANGLES);
    int32_t bytes = each >= LARGE && !is_light ? STAGE_BYTES * 3 / 2 : STAGE_BYTES;
    while (bytes > LEAST_STAGE_BYTES && each < (int64_t)bytes * 2)
        bytes /= 2;
    config->stage_bytes = config->stage_bytes ? config->stage_bytes : bytes;
    if (!config->block_size)
        config->block_size =
            each >= LARGE && is_light && problem->slice.pairs <= RL_WARP ? BLOCK / 2 : BLOCK;
}
