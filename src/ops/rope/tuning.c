#include "ops/rope/tuning.h"

/* The bytes that each multiprocessor has to read. Below the first two, more and lighter threads end
 * sooner. From the third the staged kernel's fixed cost, about 1 us, can pay. From the last only
 * bandwidth counts. */
enum { TINY = 7000, SMALL = 14000, WORTH_STAGING = 30000, LARGE = 100000 };

enum { USUAL_VECTOR_BYTES = 8, BLOCK = 128, LARGEST_STAGE_BYTES = 8192, LEAST_STAGE_BYTES = 1024 };
/* With so many heads, a token's row of a table is nearly always in the L1 cache. */
enum { MANY_HEADS = 32 };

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

static bool is_scattered(const rl_rope_problem *problem) {
    return problem->inplace && 2 * problem->slice.pairs < problem->slice.head_dim;
}

bool rl_tune_stages(const rl_rope_problem *problem, int32_t widest, int32_t multiprocessors) {
    const int32_t size = rl_size_of(problem->dtype);
    const int64_t bytes = bytes_each(problem, multiprocessors);
    const rl_angle_path path = rl_direct_path(problem, widest);
    if (widest * size < 4 || rl_has_swapped_side(problem) || problem->uses & RL_USES_HEAD_ANGLES)
        return bytes >= WORTH_STAGING;
    /* There a token's place is found once, and not by each of its threads. */
    return bytes >= LARGE && size < 4 &&
           (path == RL_PATH_GATHERED || (path >= RL_PATH_AXES && all_heads(problem) == 1));
}

/* With one or two heads, the threads' instructions are the limit already. */
bool rl_tune_looks_ahead(const rl_rope_problem *problem, int32_t multiprocessors) {
    return bytes_each(problem, multiprocessors) >= LARGE && all_heads(problem) > 2 &&
           !is_scattered(problem);
}

/* The bytes of one vector of each of a thread's heads. The dearer the angles, the more share them.
 */
static int32_t share_of_thread(const rl_rope_problem *problem, rl_angle_path path, int64_t bytes) {
    const bool is_cheap =
        path <= RL_PATH_SOUGHT_TURNS ||
        (path < RL_PATH_AXES && (problem->dtype == RL_F32 || all_heads(problem) >= MANY_HEADS));
    if (bytes < TINY)
        return 8;
    return bytes < SMALL || (bytes >= LARGE && is_cheap) ? 16 : 32;
}

/* The share of a block's warps that has work, if it takes whole tokens or equal parts of one. */
static double fullness(int64_t token_threads, int64_t block) {
    const int64_t threads = token_threads <= block
                                ? block / token_threads * token_threads
                                : rl_ceil_div(token_threads, rl_ceil_div(token_threads, block));
    return (double)threads / (double)(rl_ceil_div(threads, RL_WARP) * RL_WARP);
}

static int32_t block_size_for(const rl_rope_config *config, const rl_rope_problem *problem) {
    const int64_t lanes = rl_ceil_div(row_bytes(problem), 2 * (int64_t)config->vector_bytes);
    const int64_t groups = rl_ceil_div(problem->operand[0].heads, config->heads_per_thread) +
                           rl_ceil_div(problem->operand[1].heads, config->heads_per_thread);
    const int64_t threads = rl_max(1, lanes * groups);
    int32_t size = BLOCK;
    if (fullness(threads, 2 * (int64_t)BLOCK) > fullness(threads, BLOCK) + 0.15)
        size *= 2;
    while (size < lanes && size < RL_MAX_BLOCK_SIZE)
        size *= 2;
    return size;
}

void rl_tune_direct(rl_rope_config *config, const rl_rope_problem *problem, int32_t widest,
                    int32_t multiprocessors) {
    const int32_t size = rl_size_of(problem->dtype);
    const int64_t bytes = bytes_each(problem, multiprocessors);
    const rl_angle_path path = rl_direct_path(problem, widest);
    const int32_t share = share_of_thread(problem, path, bytes);
    const int32_t most_bytes = (rl_path_takes(path, widest) ? widest : widest / 2) * size;
    const int32_t least_bytes =
        (int32_t)rl_min(bytes < TINY ? 2 * size : USUAL_VECTOR_BYTES, most_bytes);
    if (!config->heads_per_thread) {
        const int32_t vector_bytes = config->vector_bytes ? config->vector_bytes : least_bytes;
        const bool takes_one = problem->uses & RL_USES_HEAD_ANGLES ||
                               (bytes >= LARGE && path == RL_PATH_TURNS && is_scattered(problem));
        int32_t heads = takes_one ? 1 : rl_direct_most_heads(vector_bytes);
        while (heads > 1 &&
               (heads * vector_bytes > share || heads / 2 >= problem->operand[0].heads))
            heads /= 2;
        config->heads_per_thread = heads;
    }
    if (!config->vector_bytes)
        config->vector_bytes =
            (int32_t)rl_min(rl_max(least_bytes, share / config->heads_per_thread), most_bytes);
    if (!config->block_size)
        config->block_size = block_size_for(config, problem);
}

void rl_tune_staged(rl_rope_config *config, const rl_rope_problem *problem,
                    int32_t multiprocessors) {
    int32_t bytes = LARGEST_STAGE_BYTES;
    while (bytes > LEAST_STAGE_BYTES && bytes_each(problem, multiprocessors) < (int64_t)bytes * 2)
        bytes /= 2;
    config->stage_bytes = config->stage_bytes ? config->stage_bytes : bytes;
    config->block_size = config->block_size ? config->block_size : BLOCK;
}
