/* The rotation of one pair, from any source of angles, for kernels on any device. */
#ifndef RL_ROPE_ROTATION_H
#define RL_ROPE_ROTATION_H

#include "core/phase.h"
#include "ops/rope/token.h"

/* A full-width table may give a pair's two channels different values. */
typedef struct rl_pair_angles {
    rl_sincos u, v;
} rl_pair_angles;

/* y_u = uu x_u + uv x_v, and y_v = vu x_u + vv x_v. */
typedef struct rl_matrix {
    float uu, uv, vu, vv;
} rl_matrix;

/* What a position's top 32 bits add to the phase. */
RL_INLINE uint32_t rl_high_phase(int64_t position, uint64_t turns_high) {
    return (uint32_t)((uint64_t)(position >> 32) * turns_high >> 32);
}

RL_INLINE uint32_t rl_phase_at(const rl_rope_angles *angles, int32_t pair, uint64_t turns,
                               int64_t position) {
    uint32_t phase = rl_phase((uint32_t)position, turns);
    if (position >> 32)
        phase += rl_high_phase(position, angles->turns_high[pair]);
    return phase;
}

RL_INLINE rl_sincos rl_sincos_of_angle(float angle) {
    return rl_sincos_of_moderate_angle(rl_moderate_angle(angle));
}

RL_INLINE int64_t rl_table_offset(const rl_rope_table *table, const rl_token *token, int64_t row) {
    return token->batch * table->batch_stride + row * table->row_stride;
}

RL_INLINE rl_sincos rl_read_tables(const rl_rope_angles *angles, const rl_token *token, int64_t row,
                                   int32_t column) {
    const rl_rope_table *cos = &angles->cos, *sin = &angles->sin;
    const float first = rl_load_f32(cos->data, angles->table_dtype,
                                    rl_table_offset(cos, token, row) + column * cos->column_stride);
    if (angles->source == RL_FROM_ANGLE_TABLE)
        return rl_sincos_of_angle(first);
    const rl_sincos entry = {
        rl_load_f32(sin->data, angles->table_dtype,
                    rl_table_offset(sin, token, row) + column * sin->column_stride),
        first};
    return entry;
}

/* For a token that rotates. The amplitude is not applied. */
RL_INLINE rl_pair_angles rl_angles_of_pair(const rl_rope_problem *problem, const rl_token *token,
                                           int32_t pair) {
    const rl_rope_angles *angles = &problem->angles;
    const uint64_t turns = angles->turns ? angles->turns[pair] : 0;
    const int64_t position = rl_token_position(token, turns & RL_AXIS_MASK);
    rl_pair_angles result;
    if (angles->source == RL_FROM_TURNS)
        result.u = rl_sincos_of_phase(rl_phase_at(angles, pair, turns, position));
    else if (angles->source == RL_FROM_F32_PRODUCT)
        result.u = rl_sincos_of_angle((float)position * angles->frequencies[pair]);
    else
        result.u = rl_read_tables(angles, token, position,
                                  angles->full_width ? rl_slice_u(problem->slice, pair) : pair);
    result.v = angles->full_width
                   ? rl_read_tables(angles, token, position, rl_slice_v(problem->slice, pair))
                   : result.u;
    return result;
}

/* Backward is the transpose, which is more than a negated sine when u and v differ. */
RL_INLINE rl_matrix rl_rotation(rl_pair_angles angles, float amplitude, bool backward) {
    const float scale = backward ? -amplitude : amplitude;
    const rl_matrix matrix = {
        amplitude * angles.u.cos, -scale * (backward ? angles.v.sin : angles.u.sin),
        scale * (backward ? angles.u.sin : angles.v.sin), amplitude * angles.v.cos};
    return matrix;
}

#endif
