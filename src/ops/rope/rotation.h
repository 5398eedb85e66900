/* The rotation of one pair, from any source of angles, for kernels on any device. */
#ifndef RL_ROPE_ROTATION_H
#define RL_ROPE_ROTATION_H

#include "core/phase.h"
#include "ops/rope/site.h"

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

/* Adding the constant leaves the nearest integer in the low bits. */
RL_INLINE uint32_t rl_phase_of_fraction(double fraction, double phase_rate) {
    return (uint32_t)rl_double_bits(fraction * phase_rate + 0x1.8p52);
}

RL_INLINE float rl_coordinate_in_f32(const rl_site *site, uint32_t axis) {
    const int64_t whole = RL_ON_AXIS(site->whole, axis);
    const double fraction = RL_ON_AXIS(site->fraction, axis);
    return fraction == 0 ? (float)whole : (float)((double)whole + fraction);
}

RL_INLINE int64_t rl_table_offset(const rl_rope_table *table, uint32_t batch, int64_t row) {
    return batch * table->batch_stride + row * table->row_stride;
}

RL_INLINE float rl_table_entry(const rl_rope_table *table, rl_dtype dtype, uint32_t batch,
                               int64_t row, int32_t column) {
    return rl_load_f32(table->data, dtype,
                       rl_table_offset(table, batch, row) + column * table->column_stride);
}

RL_INLINE rl_sincos rl_read_tables(const rl_rope_angles *angles, uint32_t batch, int64_t row,
                                   int32_t column, bool coarse) {
    const float first = rl_table_entry(&angles->cos, angles->table_dtype, batch, row, column);
    if (angles->source == RL_FROM_ANGLE_TABLE)
        return rl_sincos_of_moderate_angle(rl_moderate_angle(first), coarse);
    const rl_sincos entry = {rl_table_entry(&angles->sin, angles->table_dtype, batch, row, column),
                             first};
    return entry;
}

/* `at` is the place of the first term in the arrays of frequencies. */
RL_INLINE uint32_t rl_sum_of_phases(const rl_rope_problem *problem, const rl_site *site,
                                    int32_t at) {
    uint32_t phase = 0;
    RL_ROLLED
    for (int32_t term = 0; term < problem->axes.terms; term++, at += problem->axes.term_step) {
        const uint64_t turns = problem->angles.turns[at];
        const uint32_t axis = (uint32_t)turns & RL_AXIS_MASK;
        phase += rl_phase_at(&problem->angles, at, turns, RL_ON_AXIS(site->whole, axis));
        if (problem->uses & RL_USES_FRACTIONS)
            phase += rl_phase_of_fraction(RL_ON_AXIS(site->fraction, axis),
                                          problem->axes.phase_rates[at]);
    }
    return phase;
}

RL_INLINE float rl_sum_of_f32_angles(const rl_rope_problem *problem, const rl_site *site,
                                     int32_t at) {
    float angle = 0;
    RL_ROLLED
    for (int32_t term = 0; term < problem->axes.terms; term++, at += problem->axes.term_step)
        angle += rl_coordinate_in_f32(site, (uint32_t)problem->angles.turns[at] & RL_AXIS_MASK) *
                 problem->angles.frequencies[at];
    return angle;
}

/* For a token that rotates. The amplitude is not applied. `coarse` is as in core/phase.h. */
RL_INLINE rl_pair_angles rl_angles_of_pair(const rl_rope_problem *problem, const rl_site *site,
                                           uint32_t head, int32_t pair, bool coarse) {
    const rl_rope_angles *angles = &problem->angles;
    const int32_t at = (int32_t)head * problem->axes.head_step + pair;
    rl_pair_angles result;
    if (angles->source == RL_FROM_TURNS) {
        result.u = result.v = rl_sincos_of_phase(rl_sum_of_phases(problem, site, at), coarse);
    } else if (angles->source == RL_FROM_F32_PRODUCT) {
        const float angle = rl_moderate_angle(rl_sum_of_f32_angles(problem, site, at));
        result.u = result.v = rl_sincos_of_moderate_angle(angle, coarse);
    } else {
        const uint32_t axis = angles->has_axes ? (uint32_t)angles->turns[pair] & RL_AXIS_MASK : 0;
        const int64_t row = RL_ON_AXIS(site->whole, axis);
        const rl_channels channels = rl_channels_of(problem, pair);
        result.u = result.v = rl_read_tables(angles, site->batch, row,
                                             angles->full_width ? channels.u : pair, coarse);
        if (angles->full_width)
            result.v = rl_read_tables(angles, site->batch, row, channels.v, coarse);
    }
    return result;
}

/* An amplitude is scale * 2^exponent. xPos's can leave f32's range where the result does not, so a
 * large power of two is kept apart, and applied last. */
typedef struct rl_gain {
    float scale;
    int32_t exponent;
} rl_gain;

RL_INLINE rl_gain rl_gain_of_pair(const rl_rope_problem *problem, const rl_site *site, bool is_key,
                                  int32_t pair) {
    rl_gain gain = {problem->angles.amplitude, 0};
    if (!(problem->uses & RL_USES_XPOS))
        return gain;
    const double distance = (double)site->whole[0] - problem->axes.center + site->fraction[0];
    const double power = (is_key ? -distance : distance) * problem->axes.decays[pair];
    const double bounded = fmax(-1024.0, fmin(1024.0, power));
    gain.exponent = fabs(bounded) > 16 ? (int32_t)bounded : 0;
    gain.scale *= exp2f((float)(bounded - gain.exponent));
    return gain;
}

RL_INLINE float rl_apply_exponent(float value, int32_t exponent) {
    return exponent ? ldexpf(value, exponent) : value;
}

/* Backward is the transpose, which is more than a negated sine when u and v differ. */
RL_INLINE rl_matrix rl_rotation(rl_pair_angles angles, float amplitude, bool backward) {
    const float scale = backward ? -amplitude : amplitude;
    const rl_matrix matrix = {
        amplitude * angles.u.cos, -scale * (backward ? angles.v.sin : angles.u.sin),
        scale * (backward ? angles.u.sin : angles.v.sin), amplitude * angles.v.cos};
    return matrix;
}

RL_INLINE void rl_rotate_pair(rl_matrix m, float *u, float *v) {
    const float y_u = fmaf(m.uu, *u, m.uv * *v);
    *v = fmaf(m.vv, *v, m.vu * *u);
    *u = y_u;
}

#endif
