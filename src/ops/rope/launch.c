#include "ops/rope/launch.h"

#include "core/tensor.h"
#include "ops/rope/tuning.h"

/* What the general kernel takes. The staged one takes anything. */
static const uint32_t accepted = RL_USES_OFFSET | RL_USES_IDS | RL_USES_OFFSETS |
                                 RL_USES_BOUNDARIES | RL_USES_RANKS | RL_USES_AXES |
                                 RL_USES_F32_ANGLES | RL_USES_TABLES | RL_USES_TOKEN_TABLES;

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
    const int32_t needed = (int32_t)rl_min(width, RL_WIDEST_VECTOR_BYTES / rl_size_of(dtype));
    return table->column_stride == 1 && common_factor(rows, needed) == needed;
}

static rl_angle_path choose_path(const rl_rope_angles *angles, int32_t width) {
    if (angles->source == RL_FROM_TURNS)
        return RL_PATH_TURNS;
    if (width == 1 || angles->has_axes)
        return RL_PATH_NONE;
    if (angles->source == RL_FROM_F32_PRODUCT)
        return RL_PATH_F32_ANGLES;
    if (!has_vectors(&angles->cos, angles->table_dtype, width))
        return RL_PATH_NONE;
    if (angles->source == RL_FROM_ANGLE_TABLE)
        return angles->table_dtype == RL_F32 ? RL_PATH_F32_ANGLES : RL_PATH_NONE;
    return has_vectors(&angles->sin, angles->table_dtype, width) ? RL_PATH_COS_SIN : RL_PATH_NONE;
}

rl_status rl_require_gpu_config(const rl_rope_config *wanted, int32_t element_bytes) {
    const int32_t bytes = wanted->vector_bytes, heads = wanted->heads_per_thread;
    RL_REQUIRE(!wanted->threads, "config.threads applies only on a CPU");
    RL_REQUIRE(!bytes || (bytes >= element_bytes && bytes <= RL_WIDEST_VECTOR_BYTES &&
                          (bytes & (bytes - 1)) == 0),
               "config.vector_bytes must be a power of two from %d to %d, got %d", element_bytes,
               RL_WIDEST_VECTOR_BYTES, bytes);
    RL_REQUIRE(heads >= 0 && heads <= RL_MAX_HEADS_PER_THREAD && (heads & (heads - 1)) == 0,
               "config.heads_per_thread must be a power of two up to %d, got %d",
               RL_MAX_HEADS_PER_THREAD, heads);
    RL_REQUIRE(wanted->block_size >= 0 && wanted->block_size <= RL_MAX_BLOCK_SIZE &&
                   wanted->block_size % RL_WARP == 0,
               "config.block_size must be a multiple of %d up to %d, got %d", RL_WARP,
               RL_MAX_BLOCK_SIZE, wanted->block_size);
    RL_REQUIRE(wanted->stage_bytes >= 0 && wanted->stage_bytes <= RL_MAX_STAGE_BYTES,
               "config.stage_bytes can be at most %d, got %d", RL_MAX_STAGE_BYTES,
               wanted->stage_bytes);
    return RL_OK;
}

static rl_status require_width(int32_t wanted_bytes, int32_t widest_bytes) {
    if (wanted_bytes > widest_bytes)
        return RL_FAIL(RL_ERROR_UNSUPPORTED,
                       "config.vector_bytes can be at most %d with this alignment, these strides "
                       "and this slice, got %d",
                       widest_bytes, wanted_bytes);
    return RL_OK;
}

/* Sets the width and the heads for each thread. */
static rl_status choose_shape(rl_fused_plan *plan, const rl_rope_problem *problem,
                              rl_tuning_aim aim) {
    const rl_rope_slice slice = problem->slice;
    const int32_t size = rl_size_of(problem->dtype), widest = RL_WIDEST_VECTOR_BYTES / size;
    const int32_t wanted_width = plan->config.vector_bytes / size;
    const int32_t heads = plan->config.heads_per_thread;
    const side x = examine_side(problem, false, widest), y = examine_side(problem, true, widest);
    int32_t width = common_factor(
        (uint64_t)(slice.offset | slice.pairs | rl_passing_channels(problem) | x.width | y.width),
        widest);

    const bool can_swap =
        (x.swapped || y.swapped) && width == widest && (!wanted_width || wanted_width == widest);
    if (can_swap && (!heads || heads == RL_SWAPPED_HEADS)) {
        plan->grid.x_swapped = x.swapped;
        plan->grid.y_swapped = y.swapped;
        plan->width = plan->widest = widest;
        plan->config.heads_per_thread = plan->heads_at_once = RL_SWAPPED_HEADS;
        return RL_OK;
    }
    width = x.swapped || y.swapped ? 1 : width;
    RL_TRY(require_width(wanted_width * size, width * size));
    plan->widest = width;

    const int32_t allowed = wanted_width ? wanted_width : width;
    const rl_share share =
        rl_tune_share(problem, choose_path(&problem->angles, allowed), allowed, aim);
    plan->width = wanted_width ? wanted_width : share.width;
    plan->config.heads_per_thread = heads ? heads : share.heads;
    plan->heads_at_once = plan->config.heads_per_thread > 1 ? 2 : 1;
    return RL_OK;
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

static rl_status make_plan(rl_fused_plan *plan, const rl_rope_problem *problem,
                           const rl_rope_config *wanted, rl_fused_limits limits, bool for_direct) {
    plan->config = *wanted; /* field by field, since clearing it all would show in a call's time */
    plan->grid = (rl_fused_grid){.overlap = wanted->overlap != 0};
    const rl_tuning_aim aim = {limits.multiprocessors, for_direct};
    RL_TRY(choose_shape(plan, problem, aim));
    const int32_t width = plan->width, heads = plan->config.heads_per_thread;
    plan->path = choose_path(&problem->angles, width);
    plan->config.vector_bytes = width * rl_size_of(problem->dtype);

    rl_fused_grid *grid = &plan->grid;
    grid->rotating_lanes = (uint32_t)(problem->slice.pairs / width);
    grid->passing_vectors = (uint32_t)(rl_passing_channels(problem) / width);
    grid->lanes = rl_divider_make(grid->rotating_lanes + (grid->passing_vectors + 1) / 2);
    grid->q_groups = (uint32_t)((problem->operand[0].heads + heads - 1) / heads);
    grid->k_groups = (uint32_t)((problem->operand[1].heads + heads - 1) / heads);
    plan->size[RL_BATCH] = problem->batch;
    plan->size[RL_SEQ] = problem->seq;
    plan->size[RL_HEAD] = grid->q_groups + grid->k_groups;
    order_axes(plan, problem);
    if (!plan->config.block_size)
        plan->config.block_size = rl_tune_block_size(plan, aim);

    int64_t threads = grid->lanes.divisor;
    for (int32_t digit = 0; digit < 3; digit++) {
        const int32_t axis = plan->order[digit];
        const bool fits = threads * plan->size[axis] <= limits.max_threads;
        plan->tile[axis] = rl_max(1, fits ? plan->size[axis] : limits.max_threads / threads);
        threads *= plan->tile[axis];
    }
    plan->kernel =
        rl_direct_plan_make(&plan->direct, problem, plan) ? RL_KERNEL_DIRECT : RL_KERNEL_GENERAL;
    return RL_OK;
}

/* Leaves the plan as it is where the staged kernel cannot run. */
static bool stage(rl_fused_plan *plan, const rl_rope_problem *problem, rl_rope_config config,
                  rl_fused_limits limits) {
    if (!rl_staged_plan_make(&plan->staged, problem, &config, limits.multiprocessors))
        return false;
    plan->kernel = RL_KERNEL_STAGED;
    plan->config = config;
    return true;
}

rl_status rl_fused_plan_make(rl_fused_plan *plan, const rl_rope_problem *problem,
                             const rl_rope_config *wanted, rl_fused_limits limits) {
    RL_TRY(rl_require_gpu_config(wanted, rl_size_of(problem->dtype)));
    rl_rope_config config = *wanted;
    if (config.stage_bytes || problem->uses & ~accepted) {
        RL_TRY(require_width(config.vector_bytes, rl_staged_widest(problem)));
    } else {
        RL_TRY(make_plan(plan, problem, wanted, limits, true));
        if (plan->kernel != RL_KERNEL_DIRECT)
            RL_TRY(make_plan(plan, problem, wanted, limits, false));
        if (plan->path != RL_PATH_NONE) {
            if (!config.vector_bytes && !config.heads_per_thread && rl_tune_stages(problem, plan))
                stage(plan, problem, config, limits);
            return RL_OK;
        }
        /* Swapped heads allow wider vectors than whole rows do. */
        config.vector_bytes = (int32_t)rl_min(config.vector_bytes, rl_staged_widest(problem));
    }
    if (stage(plan, problem, config, limits))
        return RL_OK;
    if (config.stage_bytes)
        return RL_FAIL(
            RL_ERROR_UNSUPPORTED,
            "config.stage_bytes needs rows of at most %d bytes, in fewer than 2^31 tiles",
            RL_MAX_STAGE_BYTES);
    plan->kernel = RL_KERNEL_NAIVE;
    plan->config = (rl_rope_config){0};
    return RL_OK;
}

const char *rl_fused_kernel_name(const rl_fused_plan *plan) {
    static const char *const names[] = {[RL_KERNEL_DIRECT] = "direct",
                                        [RL_KERNEL_GENERAL] = "general",
                                        [RL_KERNEL_STAGED] = "staged",
                                        [RL_KERNEL_NAIVE] = "naive"};
    return plan->kernel == RL_KERNEL_STAGED && plan->staged.bulk ? "bulk" : names[plan->kernel];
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
