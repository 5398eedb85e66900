#include "ops/prologue/launch.h"

#include "ops/rope/tuning.h"

/* What the vector kernel takes of RoPE. */
static const uint32_t accepted =
    RL_USES_OFFSET | RL_USES_IDS | RL_USES_OFFSETS | RL_USES_BOUNDARIES | RL_USES_RANKS |
    RL_USES_AXES | RL_USES_F32_ANGLES | RL_USES_TABLES | RL_USES_TOKEN_TABLES |
    RL_USES_MIXED_AXES | RL_USES_SECTION_HALVES | RL_USES_XPOS | RL_USES_GRID | RL_USES_FRACTIONS;

enum { NARROWEST_VECTOR = 4, MATRIX_BYTES = 32768 };
/* With fewer threads than this for each multiprocessor, latency counts for more than bandwidth. */
enum { THREADS_FOR_WIDE_VECTORS = 256, SMALL_BLOCK = 128, LARGE_BLOCK = 256 };
/* As many as backward's registers allow. */
enum { BACKWARD_THREADS = 512 };
enum { GENERAL_BLOCKS = 8, GENERAL_WORKSPACE_FLOATS = 1 << 22 };

/* Or-s together all that a vector's length must divide. */
static uint64_t edges_of(const rl_view *view) {
    if (!view->data)
        return 0;
    const int64_t *strides = view->strides;
    return (uintptr_t)view->data / (uint64_t)rl_size_of(view->dtype) |
           (uint64_t)(strides[RL_BATCH] | strides[RL_SEQ] | strides[RL_HEAD]) |
           (strides[RL_CHANNEL] != 1);
}

static int32_t widest_vector(const rl_prologue_problem *problem) {
    uint64_t edges = (uint64_t)(RL_WIDEST_VECTOR_BYTES / rl_size_of(problem->rope.dtype));
    for (int32_t i = 0; i < problem->parts; i++) {
        const rl_part *part = &problem->part[i];
        edges |= (uint64_t)(part->width | part->normed | part->first | part->pairs) |
                 edges_of(&part->x) | edges_of(&part->dy) | edges_of(&part->affine[RL_OF_WEIGHT]) |
                 edges_of(&part->affine[RL_OF_BIAS]) | edges_of(&part->sink[RL_TO_TENSOR].view) |
                 edges_of(&part->sink[RL_TO_CACHE].view);
    }
    for (int32_t run = 0; run < RL_ROPE_MAX_AXES; run++)
        edges |= (uint64_t)problem->rope.axes.run_ends[run];
    const int32_t widest = (int32_t)(edges & (0 - edges));
    return widest < NARROWEST_VECTOR || problem->rope.uses & ~accepted ? 1 : widest;
}

/* Shuffles sum a power of two within a warp, and shared memory whole warps. */
static int64_t fill_group(int64_t threads) {
    int64_t power = 1;
    while (power < threads && power < RL_WARP)
        power *= 2;
    return rl_ceil_div(threads, power) * power;
}

/* The threads that must share a block. */
static int64_t least_threads(const rl_prologue_problem *problem, const rl_part *part,
                             int32_t vector) {
    const int64_t lanes = rl_lane_count(part, vector);
    return part->normed ? fill_group(lanes * (problem->over_token ? part->heads : 1)) : lanes;
}

static int64_t least_block(const rl_prologue_problem *problem, int32_t vector) {
    int64_t least = RL_WARP;
    for (int32_t i = 0; i < problem->parts; i++) {
        const rl_part *part = &problem->part[i];
        const bool has_room = part->pairs * sizeof(rl_matrix) <= MATRIX_BYTES;
        least = rl_max(least, has_room ? least_threads(problem, part, vector) : INT32_MAX);
    }
    return rl_ceil_div(least, RL_WARP) * RL_WARP;
}

/* Several tokens fill a block where the heads of one would leave threads idle. */
static int64_t heads_of_tile(int64_t heads, int64_t rows) {
    int64_t common = heads;
    for (int64_t rest = rows; rest;) {
        const int64_t next = common % rest;
        common = rest, rest = next;
    }
    return common >= 4 ? common : rl_ceil_div(heads, rl_ceil_div(heads, rows));
}

static rl_part_tiles cut_part(const rl_prologue_problem *problem, const rl_part *part,
                              int32_t vector, int64_t block) {
    const int64_t lanes = rl_lane_count(part, vector), least = least_threads(problem, part, vector);
    const bool is_whole = part->normed && problem->over_token;
    const int64_t rows = rl_max(1, block / least);
    const int64_t heads = is_whole ? part->heads : heads_of_tile(part->heads, rows);
    const int64_t token_threads = is_whole ? least : heads * least;
    const int64_t with_room = MATRIX_BYTES / rl_max(1, part->pairs * (int64_t)sizeof(rl_matrix));
    const int64_t tokens = rl_min(rl_min(block / token_threads, with_room), problem->tokens);
    const uint32_t token_tiles = (uint32_t)rl_ceil_div(problem->tokens, tokens);
    return (rl_part_tiles){.lanes = (uint32_t)lanes,
                           .row_threads = rl_divider_make(is_whole ? lanes : least),
                           .token_threads = rl_divider_make(token_threads),
                           .group = part->normed ? (uint32_t)least : 0,
                           .tile_heads = (uint32_t)heads,
                           .tile_tokens = (uint32_t)tokens,
                           .head_tiles = rl_divider_make(rl_ceil_div(part->heads, heads)),
                           .turning_lanes = rl_divider_make(rl_max(1, part->pairs / vector)),
                           .pairs = rl_divider_make(rl_max(1, part->pairs)),
                           .token_tiles = token_tiles,
                           .strands = token_tiles};
}

static bool has_gradients(const rl_prologue_problem *problem) {
    bool any = false;
    for (int32_t i = 0; i < problem->parts; i++)
        any |= problem->part[i].gradient[RL_OF_WEIGHT].data ||
               problem->part[i].gradient[RL_OF_BIAS].data;
    return any;
}

/* Blocks that keep sums in registers all start at once, and each takes as many tiles. */
static void make_persistent(rl_prologue_plan *plan, const rl_prologue_problem *problem,
                            int32_t multiprocessors) {
    int64_t tiles = 0,
            room = (int64_t)multiprocessors * (BACKWARD_THREADS / plan->config.block_size);
    for (int32_t i = 0; i < problem->parts; i++) {
        const rl_part_tiles *part = &plan->grid.part[i];
        tiles += (int64_t)part->head_tiles.divisor * part->token_tiles;
        room -= part->head_tiles.divisor - (i == 0); /* for the rounding up below */
    }
    const int64_t rounds = rl_ceil_div(tiles, rl_max(1, room));
    for (int32_t i = 0; i < problem->parts; i++)
        plan->grid.part[i].strands = (uint32_t)rl_ceil_div(plan->grid.part[i].token_tiles, rounds);
}

/* False where there would be too many blocks. */
static bool plan_vectors(rl_prologue_plan *plan, rl_prologue_problem *problem,
                         int32_t multiprocessors) {
    const int64_t block = plan->config.block_size;
    const bool sums = has_gradients(problem);
    for (int32_t i = 0; i < problem->parts; i++)
        plan->grid.part[i] = cut_part(problem, &problem->part[i], plan->vector, block);
    if (sums)
        make_persistent(plan, problem, multiprocessors);
    /* At its end, a block sums its threads' gradients where the matrices were. */
    int64_t blocks = 0, bytes = sums ? block * 2 * plan->vector * (int64_t)sizeof(float) : 0;
    for (int32_t i = 0; i < problem->parts; i++) {
        rl_part_tiles *tiles = &plan->grid.part[i];
        const int64_t own = (int64_t)tiles->head_tiles.divisor * tiles->strands;
        tiles->first_block = (uint32_t)blocks;
        blocks += own;
        bytes = rl_max(bytes, (int64_t)tiles->tile_tokens * problem->part[i].pairs *
                                  (int64_t)sizeof(rl_matrix));
        for (int32_t which = 0; which < RL_AFFINE; which++) {
            rl_gradient *gradient = &problem->part[i].gradient[which];
            gradient->partial_rows = (int32_t)(gradient->by_head ? tiles->strands : own);
        }
    }
    plan->grid.turning_offset = (uint32_t)bytes;
    plan->shared_bytes = (uint32_t)(bytes + block);
    plan->blocks = (uint32_t)blocks;
    return blocks <= INT32_MAX;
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
    plan->blocks = (uint32_t)rl_min(rl_ceil_div(rl_max(1, workers), warps),
                                    (int64_t)multiprocessors * GENERAL_BLOCKS);
    plan->shared_bytes = 0;
    for (int32_t i = 0; i < problem->parts; i++)
        for (int32_t which = 0; which < RL_AFFINE; which++)
            problem->part[i].gradient[which].partial_rows = (int32_t)(plan->blocks * warps);
}

static rl_status choose_vector(rl_prologue_plan *plan, const rl_prologue_problem *problem,
                               bool is_small) {
    const int32_t size = rl_size_of(problem->rope.dtype), bytes = plan->config.vector_bytes;
    const int32_t most = plan->config.block_size ? plan->config.block_size : RL_MAX_BLOCK_SIZE;
    int32_t widest = widest_vector(problem);
    if (widest > 1 && least_block(problem, widest) > most)
        widest = 1;
    const bool can_narrow = widest > 1 && least_block(problem, NARROWEST_VECTOR) <= most;
    plan->vector = bytes ? bytes / size : is_small && can_narrow ? NARROWEST_VECTOR : widest;
    if (!bytes || bytes == size || bytes == widest * size ||
        (bytes == NARROWEST_VECTOR * size && can_narrow))
        return RL_OK;
    return RL_FAIL(RL_ERROR_UNSUPPORTED,
                   "config.vector_bytes must be one element, or from %d up to the %d that these "
                   "tensors and this block_size allow, got %d",
                   NARROWEST_VECTOR * size, widest * size, bytes);
}

rl_status rl_prologue_plan_make(rl_prologue_plan *plan, rl_prologue_problem *problem,
                                const rl_rope_config *wanted, int32_t multiprocessors) {
    const int32_t size = rl_size_of(problem->rope.dtype);
    RL_TRY(rl_require_gpu_config(wanted, size));
    *plan = (rl_prologue_plan){.config = *wanted, .grid = {.overlap = wanted->overlap != 0}};
    int64_t bytes = 0;
    for (int32_t i = 0; i < problem->parts; i++)
        bytes += (int64_t)problem->tokens * problem->part[i].heads * problem->part[i].width * size;
    const bool is_small =
        bytes / multiprocessors < (int64_t)THREADS_FOR_WIDE_VECTORS * 2 * RL_WIDEST_VECTOR_BYTES;
    RL_TRY(choose_vector(plan, problem, is_small));
    if (!wanted->block_size)
        plan->config.block_size =
            (int32_t)rl_max(is_small ? SMALL_BLOCK : LARGE_BLOCK,
                            plan->vector > 1 ? least_block(problem, plan->vector) : 0);
    if (plan->vector == 1 || !plan_vectors(plan, problem, multiprocessors)) {
        plan->vector = 1;
        plan_general(plan, problem, multiprocessors);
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
