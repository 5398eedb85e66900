#include "ops/prologue/choice.h"

#include <assert.h>

enum { NARROWEST_VECTOR = 4 };
/* With fewer bytes than these for each multiprocessor, latency counts for more than bandwidth. */
enum { SMALL_BYTES = 8192, DIRECT_BYTES = 32768 };
enum { BLOCK = 128, WIDE_BLOCK = 256 };
enum { GENERAL_BLOCKS = 8, GENERAL_WORKSPACE_FLOATS = 1 << 22 };

static int64_t bundles_of(const rl_prologue_plan *plan, const rl_part *part) {
    return rl_ceil_div(part->heads, plan->heads);
}

/* The bundles under one norm, which must share a block. */
static int64_t bundles_of_norm(const rl_prologue_plan *plan, const rl_prologue_problem *problem,
                               const rl_part *part) {
    return part->normed && problem->over_token ? bundles_of(plan, part) : 1;
}

/* Sets the smallest block that will do, and gives its threads. */
static int64_t shape_least_block(rl_prologue_plan *plan, const rl_prologue_problem *problem) {
    int64_t lanes = 1, bundles = 1;
    for (int32_t i = 0; i < problem->parts; i++) {
        lanes = rl_max(lanes, problem->part[i].width / (2 * plan->vector));
        bundles = rl_max(bundles, bundles_of_norm(plan, problem, &problem->part[i]));
    }
    plan->block[0] = (uint32_t)lanes, plan->block[1] = (uint32_t)bundles;
    return lanes * bundles;
}

/* Numbers the bundles for blocks that take `height` of them, and gives their count with the gaps.
 */
static int64_t number_bundles(rl_prologue_plan *plan, const rl_prologue_problem *problem,
                              int64_t height) {
    int64_t next = 0;
    for (int32_t i = 0; i < problem->parts; i++) {
        const int64_t together = bundles_of_norm(plan, problem, &problem->part[i]);
        if (next % height + together > height)
            next = rl_ceil_div(next, height) * height;
        plan->tiles.part[i].first_bundle = (uint32_t)next;
        if (i > 0)
            plan->tiles.later_bundles[i - 1] = (uint32_t)next;
        next += bundles_of(plan, &problem->part[i]);
    }
    return next;
}

/* Of the blocks within the limit, takes that with the least work for a token. Idle threads count,
 * and so do the angles, which each block of a token works out again, and the block itself. */
static void shape_block(rl_prologue_plan *plan, const rl_prologue_problem *problem) {
    const int64_t lanes = plan->block[0], most = plan->config.block_size;
    const int64_t depths = rl_min(rl_min(RL_MAX_BLOCK_Z, problem->tokens),
                                  RL_ANGLE_BYTES / rl_max(1, plan->tiles.token_bytes));
    double least = INFINITY;
    plan->block[2] = 1;
    for (int64_t height = plan->block[1], blocks = 0; height * lanes <= most && blocks != 1;
         height++) {
        blocks = rl_ceil_div(number_bundles(plan, problem, height), height);
        for (int64_t depth = 1; depth <= depths && depth * height * lanes <= most; depth++) {
            const int64_t threads = rl_ceil_div(depth * height * lanes, RL_WARP) * RL_WARP;
            const double work =
                (double)blocks * ((double)(threads + 4) / (double)depth + plan->tiles.pairs / 8.0);
            if (work < least) {
                least = work;
                plan->block[1] = (uint32_t)height, plan->block[2] = (uint32_t)depth;
                plan->grid[0] = (uint32_t)blocks;
            }
        }
    }
    number_bundles(plan, problem, plan->block[1]);
}

/* The largest teams such that each lies under one norm. */
static void form_teams(rl_prologue_plan *plan, const rl_prologue_problem *problem) {
    rl_prologue_tiles *tiles = &plan->tiles;
    const uint32_t lanes = plan->block[0];
    uint32_t edges = 0;
    for (int32_t i = 0; i < problem->parts; i++)
        if (problem->part[i].normed)
            edges |= (uint32_t)bundles_of_norm(plan, problem, &problem->part[i]) |
                     tiles->part[i].first_bundle | plan->block[1];
    if (!edges)
        return;
    tiles->team_shift = (uint32_t)__builtin_ctz(edges * lanes | RL_WARP);
    tiles->team = 1U << tiles->team_shift;
    tiles->teams_meet = problem->over_token || tiles->team < lanes;
    for (int32_t i = 0; i < problem->parts; i++)
        if (problem->part[i].normed)
            tiles->part[i].teams =
                (uint32_t)bundles_of_norm(plan, problem, &problem->part[i]) * lanes / tiles->team;
}

/* A block of backward takes many tiles of tokens, so that there are few partial sums to add. */
static void plan_gradients(rl_prologue_plan *plan, rl_prologue_problem *problem, int64_t tiles,
                           int32_t multiprocessors) {
    const int64_t height = plan->block[1], threads = plan->block[0] * height * plan->block[2];
    const int64_t warps = rl_ceil_div(threads, RL_WARP);
    const int64_t resident = multiprocessors * rl_max(1, RL_BACKWARD_THREADS / RL_WARP / warps);
    const int64_t most = rl_min(rl_max(1, resident / plan->grid[0]), RL_MAX_GRID_YZ);
    plan->tiles.token_tiles = (uint32_t)tiles;
    plan->grid[1] = (uint32_t)rl_ceil_div(tiles, rl_ceil_div(tiles, most));
    plan->grid[2] = 1;
    /* It fetches for its own next turn; in the quicker direct kernel, for a quarter of one on. */
    plan->tiles.ahead =
        plan->grid[1] * plan->block[2] / (plan->kernel == RL_PROLOGUE_DIRECT ? 4 : 1);
    /* At its end, a block sums its threads' gradients where the angles were. */
    plan->shared_bytes =
        (uint32_t)rl_max(plan->shared_bytes, threads * 2 * plan->vector * (int64_t)sizeof(float));
    for (int32_t i = 0; i < problem->parts; i++) {
        const int64_t first = plan->tiles.part[i].first_bundle;
        const int64_t blocks =
            rl_ceil_div(first + bundles_of(plan, &problem->part[i]), height) - first / height;
        for (int32_t which = 0; which < RL_AFFINE; which++) {
            rl_gradient *gradient = &problem->part[i].gradient[which];
            gradient->partial_rows =
                (int32_t)(plan->grid[1] * (gradient->by_head ? plan->block[2] : blocks));
        }
    }
}

/* False, leaving the plan as it was, where the direct kernels do not take the problem, or a third
 * of their threads would idle. */
static bool try_direct(rl_prologue_plan *plan, rl_prologue_problem *problem, bool is_small,
                       int32_t multiprocessors) {
    const int32_t size = rl_size_of(problem->rope.dtype), vector = RL_WIDEST_VECTOR_BYTES / size;
    const bool backward = problem->rope.backward;
    if (plan->kernel != RL_PROLOGUE_PLAIN || !rl_prologue_is_direct(problem) ||
        (plan->config.vector_bytes && plan->config.vector_bytes != RL_WIDEST_VECTOR_BYTES) ||
        (backward && vector != RL_BACKWARD_PAIRS) || !rl_prologue_has_vectors(problem, vector))
        return false;
    rl_prologue_plan direct = {.kernel = RL_PROLOGUE_DIRECT,
                               .config = plan->config,
                               .vector = vector,
                               .heads = backward || is_small ? 1 : 2};
    rl_prologue_describe_tiles(&direct, problem);
    const int64_t lanes = direct.tiles.part[0].lanes, bundles = number_bundles(&direct, problem, 1);
    const int64_t warps = rl_ceil_div(bundles * lanes, RL_WARP);
    const int64_t warp_bytes = (int64_t)RL_WARP * direct.heads * 2 * RL_WIDEST_VECTOR_BYTES;
    if (!is_small && 3 * rl_prologue_token_bytes(problem) < 2 * warps * warp_bytes)
        return false;
    if (!direct.config.block_size)
        direct.config.block_size = backward ? RL_BACKWARD_THREADS / 2 : BLOCK;
    const int64_t blocks = rl_ceil_div(warps, direct.config.block_size / RL_WARP);
    assert(blocks > 0); /* a problem holds no empty part */
    const int64_t block_warps = rl_ceil_div(warps, blocks);
    if (lanes < 8 && direct.tiles.part[0].is_fp8) /* there fetching ahead loses 2% */
        direct.tiles.ahead_end = 0;
    direct.tiles.last_bundle = (uint32_t)bundles - 1;
    direct.shared_bytes = (uint32_t)block_warps * direct.tiles.token_bytes;
    direct.block[0] = (uint32_t)lanes, direct.block[2] = 1;
    direct.block[1] = (uint32_t)(block_warps * RL_WARP / lanes);
    direct.grid[0] = (uint32_t)blocks, direct.grid[1] = problem->seq.divisor;
    direct.grid[2] = problem->tokens / direct.grid[1];
    if (backward)
        plan_gradients(&direct, problem, problem->tokens, multiprocessors);
    *plan = direct;
    return true;
}

static void plan_vectors(rl_prologue_plan *plan, rl_prologue_problem *problem,
                         int32_t multiprocessors) {
    rl_prologue_tiles *tiles = &plan->tiles;
    rl_prologue_describe_tiles(plan, problem);
    shape_block(plan, problem);
    form_teams(plan, problem);
    const uint32_t threads = plan->block[0] * plan->block[1] * plan->block[2];
    tiles->sums_offset = plan->block[2] * tiles->token_bytes;
    const bool backward = problem->rope.backward;
    if (tiles->teams_meet)
        tiles->sums_bytes = (uint32_t)rl_ceil_div(
                                (int64_t)threads / tiles->team * plan->heads * (1 + backward), 4) *
                            16;
    const uint32_t uses = plan->kernel != RL_PROLOGUE_VECTOR ? 1
                          : backward                         ? RL_BACKWARD_SUMS
                                                             : RL_FORWARD_SUMS;
    plan->shared_bytes = tiles->sums_offset + uses * tiles->sums_bytes;
    const int64_t token_tiles = rl_ceil_div(problem->tokens, plan->block[2]);
    plan->grid[2] = (uint32_t)rl_ceil_div(token_tiles, RL_MAX_GRID_YZ);
    plan->grid[1] = (uint32_t)rl_ceil_div(token_tiles, plan->grid[2]);
    if (problem->rope.backward)
        plan_gradients(plan, problem, token_tiles, multiprocessors);
}

/* Each warp takes a norm's group at a time, and has a row of every gradient to itself. */
static void plan_general(rl_prologue_plan *plan, rl_prologue_problem *problem,
                         int32_t multiprocessors) {
    const int64_t warps = plan->config.block_size / RL_WARP;
    int64_t rows = 1, columns = 0;
    for (int32_t i = 0; i < problem->parts; i++) {
        const rl_part *part = &problem->part[i];
        rows = rl_max(rows, (int64_t)problem->tokens * part->heads);
        columns += (int64_t)part->gradient[RL_OF_WEIGHT].count + part->gradient[RL_OF_BIAS].count;
    }
    const int64_t workers = columns ? rl_min(rows, GENERAL_WORKSPACE_FLOATS / columns) : rows;
    plan->grid[0] = (uint32_t)rl_min(rl_ceil_div(rl_max(1, workers), warps),
                                     (int64_t)multiprocessors * GENERAL_BLOCKS);
    plan->block[0] = (uint32_t)plan->config.block_size;
    for (int32_t i = 0; i < problem->parts; i++)
        for (int32_t which = 0; which < RL_AFFINE; which++)
            problem->part[i].gradient[which].partial_rows = (int32_t)(plan->grid[0] * warps);
}

/* Settles a thread's share, and says whether the vector kernels can then take the problem. */
static bool try_vector(rl_prologue_plan *plan, const rl_prologue_problem *problem, int32_t vector,
                       bool is_small) {
    plan->vector = vector;
    const int32_t of_plain =
        is_small ? 1 : rl_plain_heads(vector * rl_size_of(problem->rope.dtype));
    const int32_t of_forward = plan->kernel == RL_PROLOGUE_VECTOR ? 2 : of_plain;
    plan->heads =
        (int32_t)rl_max(1, problem->rope.backward ? RL_BACKWARD_PAIRS / vector : of_forward);
    return rl_prologue_has_vectors(problem, vector) &&
           shape_least_block(plan, problem) <=
               (plan->config.block_size ? plan->config.block_size : RL_MAX_BLOCK_SIZE);
}

static rl_status choose_vector(rl_prologue_plan *plan, const rl_prologue_problem *problem,
                               bool is_small) {
    const int32_t size = rl_size_of(problem->rope.dtype), bytes = plan->config.vector_bytes;
    const int32_t widest = bytes ? bytes / size : RL_WIDEST_VECTOR_BYTES / size;
    if (widest >= NARROWEST_VECTOR &&
        ((is_small && !bytes && try_vector(plan, problem, NARROWEST_VECTOR, true)) ||
         try_vector(plan, problem, widest, false) ||
         (!bytes && try_vector(plan, problem, NARROWEST_VECTOR, false))))
        return RL_OK;
    plan->kernel = RL_PROLOGUE_GENERAL, plan->vector = 1;
    if (bytes <= size)
        return RL_OK;
    return RL_FAIL(RL_ERROR_UNSUPPORTED,
                   "config.vector_bytes must be one element, or a width from %d up that these "
                   "tensors and this block_size allow, got %d",
                   NARROWEST_VECTOR * size, bytes);
}

static int32_t default_block_size(const rl_prologue_plan *plan) {
    if (plan->kernel == RL_PROLOGUE_GENERAL)
        return WIDE_BLOCK;
    const int64_t least = rl_ceil_div((int64_t)plan->block[0] * plan->block[1], RL_WARP) * RL_WARP;
    return (int32_t)rl_max(least,
                           plan->block[1] > 1 || plan->block[0] > RL_WARP ? WIDE_BLOCK : BLOCK);
}

rl_status rl_prologue_plan_make(rl_prologue_plan *plan, rl_prologue_problem *problem,
                                const rl_rope_config *wanted, int32_t multiprocessors) {
    const int32_t size = rl_size_of(problem->rope.dtype);
    RL_TRY(rl_require_gpu_config(wanted, size));
    const bool is_plain = rl_prologue_is_plain(problem);
    *plan = (rl_prologue_plan){.kernel = is_plain ? RL_PROLOGUE_PLAIN : RL_PROLOGUE_VECTOR,
                               .config = *wanted};
    const int64_t bytes_each = problem->tokens * rl_prologue_token_bytes(problem) / multiprocessors;
    if (!try_direct(plan, problem, bytes_each < DIRECT_BYTES, multiprocessors)) {
        RL_TRY(choose_vector(plan, problem, bytes_each < SMALL_BYTES));
        if (!problem->parts) /* it is planned only to be reported */
            plan->kernel = RL_PROLOGUE_GENERAL;
        if (!wanted->block_size)
            plan->config.block_size = default_block_size(plan);
        if (plan->kernel == RL_PROLOGUE_GENERAL)
            plan_general(plan, problem, multiprocessors);
        else
            plan_vectors(plan, problem, multiprocessors);
    }
    plan->config.vector_bytes = plan->vector * size;
    for (int32_t i = 0; i < problem->parts; i++)
        for (int32_t which = 0; which < RL_AFFINE; which++) {
            const rl_gradient *gradient = &problem->part[i].gradient[which];
            plan->workspace_floats += (int64_t)gradient->partial_rows * gradient->count;
        }
    return RL_OK;
}

void rl_prologue_assign_workspace(rl_prologue_problem *problem, float *workspace) {
    for (int32_t i = 0; i < problem->parts; i++)
        for (int32_t which = 0; which < RL_AFFINE; which++) {
            rl_gradient *gradient = &problem->part[i].gradient[which];
            gradient->partials = workspace;
            workspace += (int64_t)gradient->partial_rows * gradient->count;
        }
}
