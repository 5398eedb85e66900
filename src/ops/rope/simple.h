/* One thread's work in the two simple kernels, which every device runs as it stands. */
#ifndef RL_ROPE_SIMPLE_H
#define RL_ROPE_SIMPLE_H

#include "ops/rope/rotation.h"

/* An empty problem gets one idle element, since its launch still checks cu_seqlens. */
RL_INLINE int64_t rl_naive_elements(const rl_rope_problem *problem) {
    const int64_t heads = (int64_t)problem->operand[0].heads + problem->operand[1].heads;
    return heads ? heads * problem->batch * problem->seq * problem->slice.head_dim : 1;
}

/* One element, which finds its own angle, and reads its partner itself. */
RL_INLINE void rl_rotate_element(const rl_rope_problem *problem, const rl_rope_operand *operand,
                                 const rl_site *site, uint32_t head, int32_t channel) {
    const rl_rope_slice slice = problem->slice;
    const rl_dtype dtype = problem->dtype;
    const int64_t x_row = rl_row_offset(operand->x_strides, site->batch, site->seq, head);
    const int64_t y_row = rl_row_offset(operand->y_strides, site->batch, site->seq, head);
    const int64_t x_step = operand->x_strides[RL_CHANNEL], y_step = operand->y_strides[RL_CHANNEL];
    const int32_t place = channel - slice.offset;
    if (place < 0 || place >= 2 * slice.pairs || !site->rotates) {
        if (!problem->inplace)
            rl_move(operand->y, y_row + channel * y_step, operand->x, x_row + channel * x_step,
                    dtype);
        return;
    }

    const int32_t pair = rl_pair_of(problem, place);
    const rl_channels channels = rl_channels_of(problem, pair);
    const int32_t u = slice.offset + channels.u, v = slice.offset + channels.v;
    /* In place, two threads would overwrite each other's input, so u's thread writes both. */
    if (problem->inplace && channel == v)
        return;
    const rl_gain gain = rl_gain_of_pair(problem, site, operand->is_key, pair);
    const rl_matrix m = rl_rotation(rl_angles_of_pair(problem, site, head, pair, false), gain.scale,
                                    problem->backward);
    const float x_u = rl_load_f32(operand->x, dtype, x_row + u * x_step);
    const float x_v = rl_load_f32(operand->x, dtype, x_row + v * x_step);
    if (channel == u)
        rl_store_f32(operand->y, dtype, y_row + u * y_step,
                     rl_apply_exponent(m.uu * x_u + m.uv * x_v, gain.exponent));
    if (channel == v || problem->inplace)
        rl_store_f32(operand->y, dtype, y_row + v * y_step,
                     rl_apply_exponent(m.vu * x_u + m.vv * x_v, gain.exponent));
}

/* `naive`: each element also finds its own place and position. */
RL_INLINE void rl_naive_element(const rl_rope_problem *problem, int64_t element) {
    const int64_t q_heads = problem->operand[0].heads, heads = q_heads + problem->operand[1].heads;
    if (heads == 0)
        return;
    const int64_t row = element / problem->slice.head_dim, token = row / heads;
    const int32_t channel = (int32_t)(element % problem->slice.head_dim);
    const bool is_second = row % heads >= q_heads;
    const rl_site site = rl_find_site(problem, (uint32_t)(token / problem->seq),
                                      (uint32_t)(token % problem->seq), row % heads + channel == 0);
    rl_rotate_element(problem, &problem->operand[is_second], &site,
                      (uint32_t)(row % heads - (is_second ? q_heads : 0)), channel);
}

RL_INLINE int64_t rl_table_pairs(const rl_rope_problem *problem, const rl_rope_tables *tables) {
    return (int64_t)tables->batch * problem->seq * tables->heads * problem->slice.pairs;
}

/* The first step of `unfused`: a pair's cosines and sines, rounded to the tensor's dtype. */
RL_INLINE void rl_tabulate_pair(const rl_rope_problem *problem, const rl_rope_tables *tables,
                                int64_t index) {
    const int64_t pairs = problem->slice.pairs, row = index / pairs, token = row / tables->heads;
    const int32_t pair = (int32_t)(index % pairs);
    const rl_site site = rl_find_site(problem, (uint32_t)(token / problem->seq),
                                      (uint32_t)(token % problem->seq), pair == 0);
    rl_pair_angles angles = {{0, 1}, {0, 1}};
    float amplitude = 1;
    if (site.rotates) {
        const rl_gain gain = rl_gain_of_pair(problem, &site, tables->is_key, pair);
        angles = rl_angles_of_pair(problem, &site, (uint32_t)(row % tables->heads), pair, false);
        amplitude = rl_apply_exponent(gain.scale, gain.exponent);
    }
    const rl_channels channels = rl_channels_of(problem, pair);
    const int64_t u = 2 * row * pairs + channels.u, v = 2 * row * pairs + channels.v;
    rl_store_f32(tables->cos, problem->dtype, u, amplitude * angles.u.cos);
    rl_store_f32(tables->cos, problem->dtype, v, amplitude * angles.v.cos);
    rl_store_f32(tables->sin, problem->dtype, u, amplitude * angles.u.sin);
    rl_store_f32(tables->sin, problem->dtype, v, amplitude * angles.v.sin);
}

#endif
