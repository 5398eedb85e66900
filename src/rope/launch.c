#include "rope/launch.h"

#include "core/tensor.h"

enum { WIDEST_VECTOR_BYTES = 16, WARP = 32, MAX_HEADS_PER_THREAD = 32 };

/* Below these many threads for each multiprocessor, latency counts for more than bandwidth, and
 * it pays to give each thread less: first fewer heads, then narrower vectors. */
enum { THREADS_FOR_SEVERAL_HEADS = 512, THREADS_FOR_WIDE_VECTORS = 256 };

/* The largest power of two, up to `limit`, that divides every number or-ed into `bits`. */
static int32_t common_factor(uint64_t bits, int32_t limit) {
    bits |= (uint64_t)limit;
    return (int32_t)(bits & (0 - bits));
}

static uint64_t element_address(const void *data, rl_dtype dtype) {
    return (uintptr_t)data >> __builtin_ctz((unsigned)rl_size_of(dtype));
}

/* What one side, the inputs or the outputs, allows. */
typedef struct side {
    int32_t width;
    bool swapped;
} side;

static side examine_side(const rl_rope_problem *problem, bool outputs, int32_t widest) {
    uint64_t along_channels = 0, along_heads = 0;
    for (int32_t i = 0; i < RL_ROPE_MAX_TENSORS && problem->operand[i].heads; i++) {
        const rl_rope_operand *operand = &problem->operand[i];
        const int64_t *strides = outputs ? operand->y_strides : operand->x_strides;
        const uint64_t rows = element_address(outputs ? operand->y : operand->x, problem->dtype) |
                              (uint64_t)(strides[RL_BATCH] | strides[RL_SEQ]);
        along_channels |= rows | (uint64_t)strides[RL_HEAD] | (strides[RL_CHANNEL] != 1);
        along_heads |=
            rows | (uint64_t)(strides[RL_CHANNEL] | operand->heads) | (strides[RL_HEAD] != 1);
    }
    if (along_heads % RL_SWAPPED_HEADS == 0)
        return (side){widest, true};
    return (side){common_factor(along_channels, widest), false};
}

static bool has_vectors(const rl_rope_table *table, rl_dtype dtype, int32_t width) {
    const uint64_t rows =
        element_address(table->data, dtype) | (uint64_t)(table->batch_stride | table->row_stride);
    const int32_t needed = (int32_t)rl_min(width, WIDEST_VECTOR_BYTES / rl_size_of(dtype));
    return table->column_stride == 1 && common_factor(rows, needed) == needed;
}

static rl_angle_path choose_path(const rl_rope_angles *angles, int32_t width) {
    if (angles->source == RL_FROM_TURNS)
        return RL_PATH_TURNS;
    if (width == 1 || angles->has_axes)
        return RL_PATH_GATHER;
    if (angles->source == RL_FROM_F32_PRODUCT)
        return RL_PATH_F32_ANGLES;
    if (!has_vectors(&angles->cos, angles->table_dtype, width))
        return RL_PATH_GATHER;
    if (angles->source == RL_FROM_ANGLE_TABLE)
        return angles->table_dtype == RL_F32 ? RL_PATH_F32_ANGLES : RL_PATH_GATHER;
    return has_vectors(&angles->sin, angles->table_dtype, width) ? RL_PATH_COS_SIN : RL_PATH_GATHER;
}

static int32_t passing_channels(const rl_rope_problem *problem) {
    return problem->inplace ? 0 : problem->slice.head_dim - 2 * problem->slice.pairs;
}

static rl_status require_config(const rl_rope_config *wanted, int32_t element_bytes) {
    const int32_t bytes = wanted->vector_bytes, heads = wanted->heads_per_thread;
    RL_REQUIRE(!wanted->threads, "config.threads applies only on a CPU");
    RL_REQUIRE(!bytes || (bytes >= element_bytes && bytes <= WIDEST_VECTOR_BYTES &&
                          (bytes & (bytes - 1)) == 0),
               "config.vector_bytes must be a power of two from %d to %d, got %d", element_bytes,
               WIDEST_VECTOR_BYTES, bytes);
    RL_REQUIRE(heads >= 0 && heads <= MAX_HEADS_PER_THREAD && (heads & (heads - 1)) == 0,
               "config.heads_per_thread must be a power of two up to %d, got %d",
               MAX_HEADS_PER_THREAD, heads);
    RL_REQUIRE(wanted->block_size >= 0 && wanted->block_size <= RL_MAX_BLOCK_SIZE &&
                   wanted->block_size % WARP == 0,
               "config.block_size must be a multiple of %d up to %d, got %d", WARP,
               RL_MAX_BLOCK_SIZE, wanted->block_size);
    return RL_OK;
}

/* What one thread takes. */
typedef struct share {
    int32_t width, heads;
} share;

/* The fastest share of a large problem, as measured on Hopper. The dearer a token's angles are, the
 * more heads should share them; and 8 pairs are too many where angles read from memory crowd the
 * registers, or a short slice would get only two lanes. */
static share share_of_large_problem(const rl_rope_problem *problem, int32_t widest) {
    const rl_angle_path path = choose_path(&problem->angles, widest);
    const bool wide = path == RL_PATH_TURNS && (problem->slice.pairs > 16 || problem->inplace);
    const int32_t width = wide ? widest : (int32_t)rl_min(widest, 4);
    if (path == RL_PATH_GATHER)
        return (share){width, 16};
    const int32_t heads = problem->angles.has_axes ? 4 : 2;
    return (share){width, heads * WIDEST_VECTOR_BYTES / (width * rl_size_of(problem->dtype))};
}

/* A short slice in place is scattered in memory, where many light threads do best. Only the direct
 * kernel is light enough for that, so the problem must look like one that it takes. */
static bool wants_light_threads(const rl_rope_problem *problem, int64_t heads) {
    const rl_rope_slice slice = problem->slice;
    const int64_t *strides = problem->operand[0].y_strides;
    return problem->inplace && 2 * slice.pairs < slice.head_dim &&
           (slice.pairs == 16 || slice.pairs == 32) && heads >= 32 &&
           problem->angles.source == RL_FROM_TURNS && !problem->angles.has_axes &&
           (problem->positions.counted_from_offset || problem->positions.ids.data) &&
           strides[RL_HEAD] < strides[RL_SEQ] && rl_max(problem->batch, problem->seq) <= 65535;
}

static share choose_share(const rl_rope_problem *problem, share wanted, int32_t widest,
                          int32_t multiprocessors) {
    const int64_t heads = (int64_t)problem->operand[0].heads + problem->operand[1].heads;
    const int64_t pairs = heads * problem->batch * problem->seq *
                          (problem->slice.pairs + passing_channels(problem) / 2);
    const int64_t pairs_each = pairs / multiprocessors;
    share chosen = share_of_large_problem(problem, wanted.width ? wanted.width : widest);
    while (chosen.heads > 1 &&
           (chosen.heads >= 2 * (int64_t)problem->operand[0].heads ||
            pairs_each < (int64_t)chosen.width * chosen.heads * THREADS_FOR_SEVERAL_HEADS))
        chosen.heads /= 2;
    if (chosen.heads == 1)
        chosen.width = widest;
    if (wants_light_threads(problem, heads))
        chosen = (share){(int32_t)rl_min(widest, problem->slice.pairs / 8), 1};
    while (chosen.width > 2 && pairs_each < (int64_t)chosen.width * THREADS_FOR_WIDE_VECTORS)
        chosen.width /= 2;
    return (share){wanted.width ? wanted.width : chosen.width,
                   wanted.heads ? wanted.heads : chosen.heads};
}

/* Sets the width and the heads for each thread. */
static rl_status choose_shape(rl_fused_plan *plan, const rl_rope_problem *problem,
                              int32_t multiprocessors) {
    const rl_rope_slice slice = problem->slice;
    const int32_t size = rl_size_of(problem->dtype), widest = WIDEST_VECTOR_BYTES / size;
    const int32_t wanted_width = plan->config.vector_bytes / size;
    int32_t heads = plan->config.heads_per_thread;
    const side x = examine_side(problem, false, widest), y = examine_side(problem, true, widest);
    int32_t width = common_factor(
        (uint64_t)(slice.offset | slice.pairs | passing_channels(problem) | x.width | y.width),
        widest);

    const bool can_swap =
        (x.swapped || y.swapped) && width == widest && (!wanted_width || wanted_width == widest);
    if (can_swap && (!heads || heads == RL_SWAPPED_HEADS)) {
        plan->grid.x_swapped = x.swapped;
        plan->grid.y_swapped = y.swapped;
        plan->width = widest;
        plan->config.heads_per_thread = plan->heads_at_once = RL_SWAPPED_HEADS;
        return RL_OK;
    }
    width = x.swapped || y.swapped ? 1 : width;
    if (wanted_width > width)
        return RL_FAIL(RL_ERROR_UNSUPPORTED,
                       "config.vector_bytes can be at most %d with this alignment, these strides "
                       "and this slice, got %d",
                       width * size, wanted_width * size);

    const share share =
        choose_share(problem, (struct share){wanted_width, heads}, width, multiprocessors);
    plan->width = share.width;
    plan->config.heads_per_thread = heads = share.heads;
    plan->heads_at_once = heads > 1 ? 2 : 1;
    return RL_OK;
}

static int32_t choose_block_size(const rl_fused_plan *plan) {
    /* With five or seven lanes to a row, a block of whole rows keeps its sectors to itself. */
    const int32_t lanes = (int32_t)plan->grid.lanes.divisor;
    const int32_t odd_factor = lanes / common_factor((uint64_t)lanes, WARP);
    if ((odd_factor == 5 || odd_factor == 7) && plan->grid.passing_vectors == 0)
        return odd_factor * WARP;
    /* Small blocks hand their place on soonest, but a GPU starts only so many in a microsecond. */
    const int32_t bytes = plan->config.vector_bytes * plan->heads_at_once;
    return bytes >= 32 ? 64 : bytes <= 8 && lanes * plan->size[RL_HEAD] >= 256 ? 256 : 128;
}

/* Neighbouring threads should touch neighbouring memory, so axes follow the output's strides. */
static void order_axes(rl_fused_plan *plan, const rl_rope_problem *problem) {
    int32_t *order = plan->order;
    order[0] = RL_HEAD, order[1] = RL_SEQ, order[2] = RL_BATCH;
    rl_sort_dims(order, 3, problem->operand[0].y_strides);
    if (plan->grid.x_swapped) { /* heads share the input's sectors, wherever the output has them */
        int64_t ranks[3];
        for (int32_t digit = 0; digit < 3; digit++)
            ranks[order[digit]] = order[digit] == RL_HEAD ? -1 : digit;
        rl_sort_dims(order, 3, ranks);
    }
    for (int32_t digit = 0; digit < 3; digit++)
        plan->grid.digit_of[order[digit]] = (uint8_t)digit;
}

void rl_fused_treat_batch_as_heads(rl_rope_problem *problem) {
    if (problem->operand[0].heads != 1 || problem->operand[1].heads > 1 ||
        !problem->positions.counted_from_offset || problem->angles.per_token)
        return;
    for (int32_t i = 0; i < RL_ROPE_MAX_TENSORS && problem->operand[i].heads; i++) {
        rl_rope_operand *operand = &problem->operand[i];
        operand->heads = problem->batch;
        operand->x_strides[RL_HEAD] = operand->x_strides[RL_BATCH];
        operand->y_strides[RL_HEAD] = operand->y_strides[RL_BATCH];
        operand->x_strides[RL_BATCH] = operand->y_strides[RL_BATCH] = 0;
    }
    problem->batch = 1;
}

rl_status rl_fused_plan_make(rl_fused_plan *plan, const rl_rope_problem *problem,
                             const rl_rope_config *wanted, rl_fused_limits limits) {
    RL_TRY(require_config(wanted, rl_size_of(problem->dtype)));
    *plan = (rl_fused_plan){.config = *wanted, .grid.overlap = wanted->overlap != 0};
    RL_TRY(choose_shape(plan, problem, limits.multiprocessors));
    const int32_t width = plan->width, heads = plan->config.heads_per_thread;
    plan->path = choose_path(&problem->angles, width);
    plan->config.vector_bytes = width * rl_size_of(problem->dtype);

    rl_fused_grid *grid = &plan->grid;
    grid->rotating_lanes = (uint32_t)(problem->slice.pairs / width);
    grid->passing_vectors = (uint32_t)(passing_channels(problem) / width);
    grid->lanes = rl_divider_make(grid->rotating_lanes + (grid->passing_vectors + 1) / 2);
    grid->q_groups = (uint32_t)((problem->operand[0].heads + heads - 1) / heads);
    grid->k_groups = (uint32_t)((problem->operand[1].heads + heads - 1) / heads);
    plan->size[RL_BATCH] = problem->batch;
    plan->size[RL_SEQ] = problem->seq;
    plan->size[RL_HEAD] = grid->q_groups + grid->k_groups;
    order_axes(plan, problem);
    if (!plan->config.block_size)
        plan->config.block_size = choose_block_size(plan);

    int64_t threads = grid->lanes.divisor;
    for (int32_t digit = 0; digit < 3; digit++) {
        const int32_t axis = plan->order[digit];
        const bool fits = threads * plan->size[axis] <= limits.max_threads;
        plan->tile[axis] = rl_max(1, fits ? plan->size[axis] : limits.max_threads / threads);
        threads *= plan->tile[axis];
    }
    return RL_OK;
}

bool rl_fused_plan_grid(const rl_fused_plan *plan, int64_t index, rl_fused_grid *grid) {
    int64_t extent[3], threads = plan->grid.lanes.divisor;
    *grid = plan->grid;
    for (int32_t axis = 0; axis < 3; axis++) {
        if (plan->size[axis] > plan->tile[axis]) {
            const int64_t tiles = rl_ceil_div(plan->size[axis], plan->tile[axis]);
            grid->origin[axis] = (uint32_t)(index % tiles * plan->tile[axis]);
            index /= tiles;
        }
        extent[axis] = rl_min(plan->tile[axis], plan->size[axis] - grid->origin[axis]);
        threads *= extent[axis];
    }
    if (index > 0 || threads == 0)
        return false;
    grid->threads = (uint32_t)threads;
    grid->inner = rl_divider_make(extent[plan->order[0]]);
    grid->middle = rl_divider_make(extent[plan->order[1]]);
    return true;
}
