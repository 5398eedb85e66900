#include "ops/rope/tuning.h"

/* Below these many threads for each multiprocessor, latency counts for more than bandwidth, and
 * it pays to give each thread less: first fewer heads, then narrower vectors. */
enum {
    THREADS_FOR_SEVERAL_HEADS = 512,
    DIRECT_THREADS_FOR_SEVERAL_HEADS = 1024,
    THREADS_FOR_WIDE_VECTORS = 256
};

/* Small blocks hand their place on soonest, but a GPU starts only so many in a microsecond. */
enum { DIRECT_BLOCK_BYTES = 2048, BLOCKS_STARTED_AT_ONCE = 8 };

enum { LEAST_STAGED_HEADS = 3, LEAST_STAGED_BYTES = 1 << 20 };
enum { LARGE_STAGE_BYTES = 8192, SMALL_STAGE_BYTES = 1024 };

/* It lies scattered in memory, where many light threads do best. */
static bool is_short_slice_in_place(const rl_rope_problem *problem) {
    const rl_rope_slice slice = problem->slice;
    return problem->inplace && 2 * slice.pairs < slice.head_dim &&
           (slice.pairs == 16 || slice.pairs == 32);
}

/* The dearer a token's angles are, the more heads should share them; and 8 pairs are too many where
 * angles read from memory crowd the registers, or a short slice would get only two lanes. */
static rl_share share_of_large_problem(const rl_rope_problem *problem, rl_angle_path path,
                                       int32_t widest, bool direct) {
    if (direct && path == RL_PATH_TURNS && is_short_slice_in_place(problem))
        return (rl_share){(int32_t)rl_min(widest, problem->slice.pairs / 8), 1};
    const bool wide = path == RL_PATH_TURNS && (problem->slice.pairs > 16 || problem->inplace);
    const int32_t width = wide ? widest : (int32_t)rl_min(widest, 4);
    const int32_t heads = problem->angles.has_axes ? 4 : 2;
    return (rl_share){width, heads * RL_WIDEST_VECTOR_BYTES / (width * rl_size_of(problem->dtype))};
}

rl_share rl_tune_share(const rl_rope_problem *problem, rl_angle_path path, int32_t widest,
                       rl_tuning_aim aim) {
    const int64_t heads = (int64_t)problem->operand[0].heads + problem->operand[1].heads;
    const int64_t pairs = heads * problem->batch * problem->seq *
                          (problem->slice.pairs + rl_passing_channels(problem) / 2);
    const int64_t pairs_each = pairs / aim.multiprocessors;
    const int64_t threads =
        aim.direct ? DIRECT_THREADS_FOR_SEVERAL_HEADS : THREADS_FOR_SEVERAL_HEADS;
    if (aim.direct)
        widest = (int32_t)rl_min(widest, RL_DIRECT_MAX_WIDTH);

    rl_share share = share_of_large_problem(problem, path, widest, aim.direct);
    while (share.heads > 1 && (share.heads >= 2 * (int64_t)problem->operand[0].heads ||
                               pairs_each < threads * share.width * share.heads)) {
        share.heads /= 2;
        share.width = share.heads == 1 ? widest : share.width;
    }
    while (share.width > 2 && pairs_each < (int64_t)share.width * THREADS_FOR_WIDE_VECTORS)
        share.width /= 2;
    return share;
}

/* A block holds whole rows of one token, so a few tokens of few heads need smaller ones. */
static int32_t direct_block_size(const rl_fused_plan *plan, int32_t multiprocessors) {
    const int64_t lanes = plan->grid.lanes.divisor;
    const int32_t thread_bytes = 2 * plan->config.vector_bytes * plan->config.heads_per_thread;
    const bool few_tokens = plan->size[RL_BATCH] * plan->size[RL_SEQ] <=
                            (int64_t)multiprocessors * BLOCKS_STARTED_AT_ONCE;
    const int32_t least = plan->grid.overlap ? 2 * RL_WARP : RL_WARP; /* overlap slows each start */
    int32_t size = (int32_t)rl_max(least, DIRECT_BLOCK_BYTES / thread_bytes);
    while (size < lanes && size < RL_MAX_BLOCK_SIZE)
        size *= 2;
    while (few_tokens && size > RL_WARP && size > lanes * plan->size[RL_HEAD])
        size /= 2;
    return size;
}

int32_t rl_tune_block_size(const rl_fused_plan *plan, rl_tuning_aim aim) {
    if (aim.direct)
        return direct_block_size(plan, aim.multiprocessors);
    /* With five or seven lanes to a row, a block of whole rows keeps its sectors to itself. */
    const int32_t lanes = (int32_t)plan->grid.lanes.divisor;
    const int32_t odd_factor = lanes >> __builtin_ctz((unsigned)(lanes | RL_WARP));
    if ((odd_factor == 5 || odd_factor == 7) && plan->grid.passing_vectors == 0)
        return odd_factor * RL_WARP;
    const int32_t bytes = plan->config.vector_bytes * plan->heads_at_once;
    return bytes >= 32 ? 64 : bytes <= 8 && lanes * plan->size[RL_HEAD] >= 256 ? 256 : 128;
}

/* The staged kernel pays where only the slice keeps the vectors narrow, and several heads share the
 * cost of each angle. */
bool rl_tune_stages(const rl_rope_problem *problem, const rl_fused_plan *plan) {
    const int64_t size = rl_size_of(problem->dtype), heads = problem->operand[0].heads;
    if (plan->widest * size == RL_WIDEST_VECTOR_BYTES || heads < LEAST_STAGED_HEADS)
        return false;
    const int64_t bytes = heads * problem->batch * problem->seq * problem->slice.head_dim * size;
    return bytes >= LEAST_STAGED_BYTES && rl_staged_widest(problem) == RL_WIDEST_VECTOR_BYTES;
}

int32_t rl_tune_stage_bytes(const rl_rope_problem *problem, int64_t row_bytes,
                            int32_t multiprocessors) {
    const int64_t heads = (int64_t)problem->operand[0].heads + problem->operand[1].heads;
    const int64_t bytes_each = heads * problem->batch * problem->seq * row_bytes / multiprocessors;
    int32_t bytes = LARGE_STAGE_BYTES;
    while (bytes > SMALL_STAGE_BYTES && bytes_each < (int64_t)bytes * BLOCKS_STARTED_AT_ONCE / 2)
        bytes /= 2;
    return bytes;
}

int32_t rl_tune_staged_block_size(int32_t stage_bytes) {
    return stage_bytes > LARGE_STAGE_BYTES ? 256 : 128;
}

/* As many heads share an angle as leaves no thread idle. */
int32_t rl_tune_staged_heads(const rl_rope_problem *problem, const rl_staged_operand *tile,
                             int32_t block_size) {
    const int64_t groups =
        rl_max(1, block_size / ((int64_t)tile->tile_tokens * problem->slice.pairs));
    int32_t heads = 1;
    while (heads < RL_MAX_HEADS_PER_THREAD && heads * groups < tile->tile_heads)
        heads *= 2;
    return heads;
}
