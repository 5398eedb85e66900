#include "ops/rope/direct.h"

#include "ops/rope/launch.h"

enum { MAX_GRID_YZ = 65535 };

static const uint32_t accepted =
    RL_USES_OFFSET | RL_USES_IDS | RL_USES_F32_ANGLES | RL_USES_TABLES | RL_USES_TOKEN_TABLES;

/* `strides` are in elements: of the inner tokens, the outer tokens, and the heads. */
static bool describe_side(rl_direct_side *side, const void *data, rl_dtype dtype,
                          const int64_t strides[3]) {
    const int64_t size = rl_size_of(dtype);
    *side = (rl_direct_side){(char *)data, (uint32_t)(strides[0] * size),
                             (uint32_t)(strides[1] * size), (uint32_t)(strides[2] * size)};
    return (strides[0] | strides[1] | strides[2]) * size <= UINT32_MAX;
}

static bool describe_tensor(rl_direct_side *side, const void *data, const int64_t *strides,
                            const rl_rope_problem *problem, const int32_t *axes) {
    const char *slice =
        (const char *)data + (int64_t)problem->slice.offset * rl_size_of(problem->dtype);
    return describe_side(side, slice, problem->dtype,
                         (int64_t[]){strides[axes[0]], strides[axes[1]], strides[RL_HEAD]});
}

static bool describe_positions(rl_direct_problem *direct, const rl_rope_places *places,
                               const int32_t *axes) {
    direct->offset = places->offset;
    direct->ids = (rl_direct_side){NULL, axes[0] == RL_SEQ, axes[1] == RL_SEQ, 0};
    if (!places->ids.data)
        return true;
    const int64_t strides[] = {
        [RL_BATCH] = places->ids_batch_stride, [RL_SEQ] = places->ids.stride};
    direct->ids_are_i64 = places->ids.dtype == RL_I64;
    return describe_side(&direct->ids, places->ids.data, places->ids.dtype,
                         (int64_t[]){strides[axes[0]], strides[axes[1]], 0});
}

static bool has_kernel(const rl_fused_plan *plan) {
    const int32_t heads = plan->config.heads_per_thread;
    return plan->path != RL_PATH_NONE && plan->width > 1 && plan->width <= RL_DIRECT_MAX_WIDTH &&
           (heads <= 2 || (heads == 4 && plan->config.vector_bytes < RL_WIDEST_VECTOR_BYTES));
}

static bool suits_kernel(const rl_rope_problem *problem, const rl_fused_plan *plan) {
    const int64_t lanes = plan->grid.lanes.divisor, threads = lanes * plan->size[RL_HEAD];
    const bool fills_warps = threads % RL_WARP == 0 || threads > 4 * (int64_t)RL_WARP;
    return (problem->uses & ~accepted) == 0 && has_kernel(plan) &&
           plan->grid.passing_vectors == 0 && plan->config.block_size % lanes == 0 &&
           threads >= plan->config.block_size && fills_warps;
}

bool rl_direct_plan_make(rl_direct_plan *direct, const rl_rope_problem *problem,
                         const rl_fused_plan *plan) {
    if (!suits_kernel(problem, plan))
        return false;
    int32_t axes[2] = {0}, found = 0; /* of the tokens, the inner first */
    for (int32_t digit = 0; digit < 3; digit++) {
        const int32_t axis = plan->order[digit];
        if (axis == RL_HEAD)
            continue;
        const bool inside_heads = digit < plan->grid.digit_of[RL_HEAD] && plan->size[axis] > 1;
        if (inside_heads || plan->size[axis] > MAX_GRID_YZ)
            return false;
        axes[found++ % 2] = axis;
    }

    const uint32_t lanes = plan->grid.lanes.divisor, groups = (uint32_t)plan->size[RL_HEAD];
    const uint32_t rows = (uint32_t)plan->config.block_size / lanes;
    const float amplitude = problem->angles.amplitude;
    *direct = (rl_direct_plan){
        .problem = {.turns = problem->angles.turns,
                    .turns_high = problem->angles.turns_high,
                    .q_groups = plan->grid.q_groups,
                    .groups = groups,
                    .pairs = (uint32_t)problem->slice.pairs,
                    .cos_scale = amplitude,
                    .sin_scale = problem->backward ? -amplitude : amplitude,
                    .overlap = plan->grid.overlap,
                    .seq_is_inner = axes[0] == RL_SEQ,
                    .backward = problem->backward,
                    .angles = problem->angles,
                    .report = problem->report},
        .grid = {(groups + rows - 1) / rows, (uint32_t)plan->size[axes[0]],
                 (uint32_t)plan->size[axes[1]]},
        .block = {lanes, rows},
    };
    for (int32_t i = 0; i < RL_ROPE_MAX_TENSORS && problem->operand[i].heads; i++) {
        const rl_rope_operand *from = &problem->operand[i];
        struct rl_direct_operand *to = &direct->problem.operand[i];
        to->heads = from->heads;
        if (!describe_tensor(&to->x, from->x, from->x_strides, problem, axes) ||
            !describe_tensor(&to->y, from->y, from->y_strides, problem, axes))
            return false;
    }
    return describe_positions(&direct->problem, &problem->positions, axes);
}
