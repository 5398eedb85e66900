/* A problem, in the compact terms that the vector kernels read. */
#include "ops/prologue/choice.h"

int64_t rl_prologue_token_bytes(const rl_prologue_problem *problem) {
    int64_t elements = 0;
    for (int32_t i = 0; i < problem->parts; i++)
        elements += (int64_t)problem->part[i].heads * problem->part[i].width;
    return elements * rl_size_of(problem->rope.dtype);
}

static rl_steps steps_of(const rl_view *view, int32_t vector) {
    const int64_t *strides = view->strides;
    return (rl_steps){view->data, (uint32_t)(strides[RL_BATCH] / vector),
                      (uint32_t)(strides[RL_SEQ] / vector), (uint32_t)(strides[RL_HEAD] / vector)};
}

static rl_index_steps index_steps_of(const rl_integers *indices, int64_t batch_stride,
                                     int64_t axis_stride) {
    const uint32_t words = indices->dtype == RL_I64 ? 2 : 1;
    return (rl_index_steps){indices->data, (uint32_t)batch_stride * words,
                            (uint32_t)indices->stride * words, (uint32_t)axis_stride * words,
                            words - 1};
}

static rl_part_tiles describe_part(const rl_part *part, int32_t vector) {
    const rl_steps weight = steps_of(&part->affine[RL_OF_WEIGHT], vector);
    const rl_sink *sink = rl_first_sink(part);
    return (rl_part_tiles){.last_head = (uint32_t)part->heads - 1,
                           .lanes = (uint32_t)(part->width / (2 * vector)),
                           .turning_lanes = (uint32_t)(part->pairs / vector),
                           .first = (uint32_t)(part->first / vector),
                           .normed = (uint32_t)(part->normed / vector),
                           .x = steps_of(&part->x, vector),
                           .weight = weight.data,
                           .weight_step = weight.head,
                           .weighted = weight.data ? (uint32_t)(part->normed / vector) : 0,
                           .scales = sink->scales,
                           .scale = sink->is_scaled ? sink->scale : 1,
                           .inverse_count = part->inverse_count,
                           .y = steps_of(&sink->view, vector),
                           .is_cached = part->has_cache,
                           .is_fp8 = sink->view.dtype == RL_F8E4M3,
                           .page_rows = part->page_rows,
                           .slot_count = part->slot_count};
}

void rl_prologue_describe_tiles(rl_prologue_plan *plan, const rl_prologue_problem *problem) {
    const rl_rope_problem *rope = &problem->rope;
    const rl_rope_places *places = &rope->positions;
    const bool has_grid = rope->uses & RL_USES_GRID;
    const uint32_t pairs = (uint32_t)problem->part[0].pairs; /* none if there is only V */
    plan->tiles = (rl_prologue_tiles){
        .later_bundles = {UINT32_MAX, UINT32_MAX},
        .last_token = problem->tokens - 1,
        .pairs = pairs,
        .seq = problem->seq,
        .overlap = plan->config.overlap != 0,
        .turns = rope->angles.turns,
        .offset = places->offset,
        .ids = index_steps_of(&places->ids, places->ids_batch_stride, places->ids_axis_stride),
        .slots = index_steps_of(&problem->slots, problem->slots_batch_stride, 0),
        .first_turning = has_grid ? rope->grid.prefix : 0,
        .turning_tokens = has_grid ? rope->grid.tokens : UINT32_MAX,
        .has_grid = has_grid,
        .interleaved = rope->slice.interleaved,
        .over_token = problem->over_token,
        .token_bytes =
            rl_angle_offset(pairs, (uint32_t)plan->vector, plan->kernel != RL_PROLOGUE_VECTOR),
        .eps = problem->eps,
        .weight_offset = problem->weight_offset,
        .amplitude = rope->angles.amplitude,
        .turns_high = rope->angles.turns_high,
        .report = problem->report};
    memcpy(plan->tiles.grid, rope->grid.axis, sizeof plan->tiles.grid);
    for (int32_t i = 0; i < problem->parts; i++) {
        plan->tiles.part[i] = describe_part(&problem->part[i], plan->vector);
        plan->tiles.part[i].dy = steps_of(&problem->part[i].dy, plan->vector);
        if (rope->backward && !problem->part[i].normed) /* x is not needed, and dy is at hand */
            plan->tiles.part[i].x = plan->tiles.part[i].dy;
        plan->has_head_weights |= plan->tiles.part[i].weight_step != 0;
    }
    const int64_t ahead = RL_AHEAD_BYTES / rl_max(1, rl_prologue_token_bytes(problem));
    plan->tiles.ahead = (uint32_t)ahead;
    plan->tiles.ahead_end = ahead ? (uint32_t)rl_max(0, problem->seq.divisor - ahead) : 0;
}
