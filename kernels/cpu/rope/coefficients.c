/* A token's coefficients, in loops that vectorise: first the sines and cosines of its row, then
 * their places in the channels. */
#include "cpu/rope/rows.h"
#include "ops/rope/rotation.h"

typedef struct sincos_row {
    float *restrict sin,
        *restrict cos; /* a value for each pair, or for each channel of a full-width table */
} sincos_row;

RL_INLINE void set_angle(sincos_row row, int64_t column, rl_sincos angle) {
    row.sin[column] = angle.sin;
    row.cos[column] = angle.cos;
}

/* A pair's phase waits in `row.cos`, as bits. */
RL_INLINE void add_phase(sincos_row row, int64_t pair, uint32_t phase) {
    row.cos[pair] = rl_bits_float(rl_float_bits(row.cos[pair]) + phase);
}

/* Selects with masks, which vectorise where an index would not. */
RL_INLINE uint32_t on_axis(const uint32_t *values, uint64_t turns) {
    const uint32_t axis = (uint32_t)turns & RL_AXIS_MASK;
    return (values[0] & -(uint32_t)(axis == 0)) | (values[1] & -(uint32_t)(axis == 1)) |
           (values[2] & -(uint32_t)(axis == 2)) | (values[3] & -(uint32_t)(axis == 3));
}

/* Adds one term of every pair's angle, whose frequencies start at `first`. */
RL_INLINE void add_term(sincos_row row, const rl_rope_problem *problem, const rl_site *site,
                        int64_t first) {
    const int64_t pairs = problem->slice.pairs, *whole = site->whole;
    const uint64_t *turns = problem->angles.turns + first;
    const uint32_t low[] = {(uint32_t)whole[0], (uint32_t)whole[1], (uint32_t)whole[2],
                            (uint32_t)whole[3]};
    const bool has_high = (whole[0] | whole[1] | whole[2] | whole[3]) >> 32;
    const bool has_fractions = problem->uses & RL_USES_FRACTIONS;
    for (int64_t pair = 0; pair < pairs; pair++)
        add_phase(row, pair, rl_phase(on_axis(low, turns[pair]), turns[pair]));
    for (int64_t pair = 0; has_high && pair < pairs; pair++)
        add_phase(row, pair,
                  rl_high_phase(whole[turns[pair] & RL_AXIS_MASK],
                                problem->angles.turns_high[first + pair]));
    for (int64_t pair = 0; has_fractions && pair < pairs; pair++)
        add_phase(row, pair,
                  rl_phase_of_fraction(site->fraction[turns[pair] & RL_AXIS_MASK],
                                       problem->axes.phase_rates[first + pair]));
}

RL_VECTORISED static void row_from_turns(sincos_row row, const rl_rope_problem *problem,
                                         const rl_site *site) {
    const int64_t pairs = problem->slice.pairs, position = site->whole[0];
    if (problem->axes.count == 1 && !(position >> 32) && site->fraction[0] == 0) {
        const uint64_t *turns = problem->angles.turns;
        for (int64_t pair = 0; pair < pairs; pair++)
            row.cos[pair] = rl_bits_float(rl_phase((uint32_t)position, turns[pair]));
    } else {
        memset(row.cos, 0, (size_t)pairs * sizeof *row.cos);
        for (int64_t term = 0; term < problem->axes.terms; term++)
            add_term(row, problem, site, term * problem->axes.term_step);
    }
    for (int64_t pair = 0; pair < pairs; pair++)
        set_angle(row, pair, rl_sincos_of_phase(rl_float_bits(row.cos[pair]), false));
}

/* The angles arrive in `row.cos`. */
RL_VECTORISED static void row_from_angles(sincos_row row, int64_t columns) {
    int32_t any_large = 0;
    for (int64_t column = 0; column < columns; column++)
        any_large |= !(fabsf(row.cos[column]) <= RL_MODERATE_ANGLE);
    for (int64_t column = 0; any_large && column < columns; column++)
        row.cos[column] = rl_moderate_angle(row.cos[column]);
    for (int64_t column = 0; column < columns; column++)
        set_angle(row, column, rl_sincos_of_moderate_angle(row.cos[column], false));
}

static void load_table_row(float *to, const rl_rope_table *table, rl_dtype dtype,
                           const rl_site *site, int64_t columns) {
    const int64_t row = rl_table_offset(table, site->batch, site->whole[0]);
    rl_cpu_load_row(to, rl_element_at(table->data, dtype, row), dtype, table->column_stride,
                    columns);
}

/* Serves every case, without vectors. */
static void row_pair_by_pair(sincos_row row, const rl_rope_problem *problem, const rl_site *site) {
    const bool full_width = problem->angles.full_width;
    for (int32_t pair = 0; pair < problem->slice.pairs; pair++) {
        const rl_pair_angles angles = rl_angles_of_pair(problem, site, 0, pair, false);
        const rl_channels channels = rl_channels_of(problem, pair);
        set_angle(row, full_width ? channels.u : pair, angles.u);
        if (full_width)
            set_angle(row, channels.v, angles.v);
    }
}

static bool has_one_position(const rl_rope_problem *problem, const rl_site *site) {
    bool same = problem->axes.terms == 1;
    for (int32_t axis = 1; axis < problem->axes.count; axis++)
        same &= site->whole[axis] == site->whole[0] && site->fraction[axis] == site->fraction[0];
    return same;
}

static void find_row(sincos_row row, const rl_rope_problem *problem, const rl_site *site) {
    const rl_rope_angles *angles = &problem->angles;
    const int64_t columns = (int64_t)problem->slice.pairs * (angles->full_width ? 2 : 1);
    if (angles->source == RL_FROM_TURNS) {
        row_from_turns(row, problem, site);
    } else if (!has_one_position(problem, site)) {
        row_pair_by_pair(row, problem, site);
    } else if (angles->source == RL_FROM_F32_PRODUCT) {
        const float position = rl_coordinate_in_f32(site, 0);
        for (int64_t pair = 0; pair < columns; pair++)
            row.cos[pair] = position * angles->frequencies[pair];
        row_from_angles(row, columns);
    } else {
        load_table_row(row.cos, &angles->cos, angles->table_dtype, site, columns);
        if (angles->source == RL_FROM_ANGLE_TABLE)
            row_from_angles(row, columns);
        else
            load_table_row(row.sin, &angles->sin, angles->table_dtype, site, columns);
    }
}

RL_INLINE float without_payload(float value) {
    return value == value ? value : NAN;
}

/* Called with constants, so that each case gets a loop without branches. */
RL_INLINE void spread_as(float *restrict own, sincos_row row, const rl_rope_problem *problem,
                         bool interleaved, bool full_width, bool backward) {
    const int64_t pairs = problem->slice.pairs;
    const float amplitude = problem->uses & RL_USES_XPOS ? 1 : problem->angles.amplitude;
    float *other = own + 2 * pairs;
    for (int64_t run = 0, first = 0; first < pairs; first = problem->axes.run_ends[run++]) {
        const int64_t end = problem->axes.run_ends[run];
        for (int64_t pair = first; pair < end; pair++) {
            const int64_t u = interleaved ? 2 * pair : first + pair;
            const int64_t v = interleaved ? u + 1 : end + pair;
            const int64_t of_u = full_width ? u : pair, of_v = full_width ? v : pair;
            const rl_matrix matrix = rl_rotation(
                (rl_pair_angles){{row.sin[of_u], row.cos[of_u]}, {row.sin[of_v], row.cos[of_v]}},
                amplitude, backward);
            own[u] = without_payload(matrix.uu);
            own[v] = without_payload(matrix.vv);
            other[u] = without_payload(matrix.uv);
            other[v] = without_payload(matrix.vu);
        }
    }
}

RL_INLINE void spread_towards(float *restrict own, sincos_row row, const rl_rope_problem *problem,
                              bool interleaved, bool full_width) {
    if (problem->backward)
        spread_as(own, row, problem, interleaved, full_width, true);
    else
        spread_as(own, row, problem, interleaved, full_width, false);
}

RL_VECTORISED static void spread(float *restrict own, sincos_row row,
                                 const rl_rope_problem *problem) {
    const bool interleaved = problem->slice.interleaved, full_width = problem->angles.full_width;
    if (interleaved && full_width)
        spread_towards(own, row, problem, true, true);
    else if (interleaved)
        spread_towards(own, row, problem, true, false);
    else if (full_width)
        spread_towards(own, row, problem, false, true);
    else
        spread_towards(own, row, problem, false, false);
}

static bool apply_xpos(float *own, const rl_rope_problem *problem, const rl_site *site) {
    float *other = own + 2 * (int64_t)problem->slice.pairs;
    for (int32_t pair = 0; pair < problem->slice.pairs; pair++) {
        const rl_gain gain = rl_gain_of_pair(problem, site, problem->operand[0].is_key, pair);
        const rl_channels channels = rl_channels_of(problem, pair);
        if (gain.exponent)
            return false;
        own[channels.u] *= gain.scale, own[channels.v] *= gain.scale;
        other[channels.u] *= gain.scale, other[channels.v] *= gain.scale;
    }
    return true;
}

bool rl_compute_coefficients(float *coefficients, float *scratch, const rl_rope_problem *problem,
                             const rl_site *site) {
    const sincos_row row = {scratch, scratch + 2 * (int64_t)problem->slice.pairs};
    find_row(row, problem, site);
    spread(coefficients, row, problem);
    return !(problem->uses & RL_USES_XPOS) || apply_xpos(coefficients, problem, site);
}
