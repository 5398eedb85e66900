/* One thread's work in the two simple kernels, which every device runs as it stands. */
#ifndef RL_ROPE_SIMPLE_H
#define RL_ROPE_SIMPLE_H

#include "ops/rope/rotation.h"

/* An empty problem gets one idle element, since its launch still checks cu_seqlens. */
RL_INLINE int64_t rl_naive_elements(const rl_rope_problem *problem) {
    const int64_t heads = (int64_t)problem->operand[0].heads + problem->operand[1].heads;
    return heads ? heads * problem->batch * problem->seq * problem->slice.head_dim : 1;
}

/* `naive`: each element finds its own place, position and angle, and reads its partner itself. */
RL_INLINE void rl_naive_element(const rl_rope_problem *problem, int64_t element) {
    const rl_rope_slice slice = problem->slice;
    const rl_dtype dtype = problem->dtype;
    const int64_t q_heads = problem->operand[0].heads, heads = q_heads + problem->operand[1].heads;
    if (heads == 0)
        return;
    const int64_t row = element / slice.head_dim, token_index = row / heads;
    const int32_t channel = (int32_t)(element % slice.head_dim);
    const uint32_t batch = (uint32_t)(token_index / problem->seq);
    const uint32_t seq = (uint32_t)(token_index % problem->seq);
    const bool is_k = row % heads >= q_heads;
    const uint32_t head = (uint32_t)(row % heads - (is_k ? q_heads : 0));

    const rl_rope_operand *operand = &problem->operand[is_k];
    const int64_t x_row = rl_row_offset(operand->x_strides, batch, seq, head);
    const int64_t y_row = rl_row_offset(operand->y_strides, batch, seq, head);
    const int64_t x_step = operand->x_strides[RL_CHANNEL], y_step = operand->y_strides[RL_CHANNEL];
    const rl_token token = rl_find_safe_token(problem, batch, seq, row % heads + channel == 0);
    const int32_t place = channel - slice.offset;
    if (place < 0 || place >= 2 * slice.pairs || !token.rotates) {
        if (!problem->inplace)
            rl_move(operand->y, y_row + channel * y_step, operand->x, x_row + channel * x_step,
                    dtype);
        return;
    }

    const int32_t pair = slice.interleaved ? place / 2 : place % slice.pairs;
    const int32_t u = slice.offset + rl_slice_u(slice, pair);
    const int32_t v = slice.offset + rl_slice_v(slice, pair);
    /* In place, two threads would overwrite each other's input, so u's thread writes both. */
    if (problem->inplace && channel == v)
        return;
    const rl_matrix m = rl_rotation(rl_angles_of_pair(problem, &token, pair),
                                    problem->angles.amplitude, problem->backward);
    const float x_u = rl_load_f32(operand->x, dtype, x_row + u * x_step);
    const float x_v = rl_load_f32(operand->x, dtype, x_row + v * x_step);
    if (channel == u)
        rl_store_f32(operand->y, dtype, y_row + u * y_step, m.uu * x_u + m.uv * x_v);
    if (channel == v || problem->inplace)
        rl_store_f32(operand->y, dtype, y_row + v * y_step, m.vu * x_u + m.vv * x_v);
}

RL_INLINE int64_t rl_table_pairs(const rl_rope_problem *problem, const rl_rope_tables *tables) {
    return (int64_t)tables->batch * problem->seq * problem->slice.pairs;
}

/* The first step of `unfused`: a pair's cosines and sines, rounded to the tensor's dtype. */
RL_INLINE void rl_tabulate_pair(const rl_rope_problem *problem, const rl_rope_tables *tables,
                                int64_t index) {
    const rl_rope_slice slice = problem->slice;
    const int64_t row = index / slice.pairs;
    const int32_t pair = (int32_t)(index % slice.pairs);
    const rl_token token = rl_find_safe_token(problem, (uint32_t)(row / problem->seq),
                                              (uint32_t)(row % problem->seq), pair == 0);
    rl_pair_angles angles = {{0, 1}, {0, 1}};
    if (token.rotates)
        angles = rl_angles_of_pair(problem, &token, pair);
    const float amplitude = token.rotates ? problem->angles.amplitude : 1;
    const int64_t u = 2 * row * slice.pairs + rl_slice_u(slice, pair);
    const int64_t v = 2 * row * slice.pairs + rl_slice_v(slice, pair);
    rl_store_f32(tables->cos, problem->dtype, u, amplitude * angles.u.cos);
    rl_store_f32(tables->cos, problem->dtype, v, amplitude * angles.v.cos);
    rl_store_f32(tables->sin, problem->dtype, u, amplitude * angles.u.sin);
    rl_store_f32(tables->sin, problem->dtype, v, amplitude * angles.v.sin);
}

#endif
