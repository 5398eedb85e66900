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

/* For positions that fit in 32 bits. */
RL_VECTORISED static void row_from_turns(sincos_row row, const uint64_t *turns, int64_t pairs,
                                         const rl_token *token) {
    const uint32_t t = (uint32_t)token->t, h = (uint32_t)token->h, w = (uint32_t)token->w;
    for (int64_t pair = 0; pair < pairs; pair++) {
        const uint32_t axis = (uint32_t)turns[pair] & RL_AXIS_MASK;
        const uint32_t position = (t & -(uint32_t)(axis == 0)) | (h & -(uint32_t)(axis == 1)) |
                                  (w & -(uint32_t)(axis > 1));
        row.cos[pair] = rl_bits_float(rl_phase(position, turns[pair]));
    }
    for (int64_t pair = 0; pair < pairs; pair++)
        set_angle(row, pair, rl_sincos_of_phase(rl_float_bits(row.cos[pair])));
}

/* The angles arrive in `row.cos`. */
RL_VECTORISED static void row_from_angles(sincos_row row, int64_t columns) {
    int32_t any_large = 0;
    for (int64_t column = 0; column < columns; column++)
        any_large |= !(fabsf(row.cos[column]) <= RL_MODERATE_ANGLE);
    for (int64_t column = 0; any_large && column < columns; column++)
        row.cos[column] = rl_moderate_angle(row.cos[column]);
    for (int64_t column = 0; column < columns; column++)
        set_angle(row, column, rl_sincos_of_moderate_angle(row.cos[column]));
}

static void load_table_row(float *to, const rl_rope_table *table, rl_dtype dtype,
                           const rl_token *token, int64_t columns) {
    const void *from = rl_element_at(table->data, dtype, rl_table_offset(table, token, token->t));
    rl_cpu_load_row(to, from, dtype, table->column_stride, columns);
}

/* Serves every case, without vectors. */
static void row_pair_by_pair(sincos_row row, const rl_rope_problem *problem,
                             const rl_token *token) {
    const bool full_width = problem->angles.full_width;
    for (int32_t pair = 0; pair < problem->slice.pairs; pair++) {
        const rl_pair_angles angles = rl_angles_of_pair(problem, token, pair);
        set_angle(row, full_width ? rl_slice_u(problem->slice, pair) : pair, angles.u);
        if (full_width)
            set_angle(row, rl_slice_v(problem->slice, pair), angles.v);
    }
}

static void find_row(sincos_row row, const rl_rope_problem *problem, const rl_token *token) {
    const rl_rope_angles *angles = &problem->angles;
    const int64_t columns = (int64_t)problem->slice.pairs * (angles->full_width ? 2 : 1);
    const bool one_position = token->t == token->h && token->t == token->w;
    if (angles->source == RL_FROM_TURNS && !((token->t | token->h | token->w) >> 32)) {
        row_from_turns(row, angles->turns, columns, token);
    } else if (angles->source == RL_FROM_TURNS || !one_position) {
        row_pair_by_pair(row, problem, token);
    } else if (angles->source == RL_FROM_F32_PRODUCT) {
        const float position = (float)token->t;
        for (int64_t pair = 0; pair < columns; pair++)
            row.cos[pair] = position * angles->frequencies[pair];
        row_from_angles(row, columns);
    } else {
        load_table_row(row.cos, &angles->cos, angles->table_dtype, token, columns);
        if (angles->source == RL_FROM_ANGLE_TABLE)
            row_from_angles(row, columns);
        else
            load_table_row(row.sin, &angles->sin, angles->table_dtype, token, columns);
    }
}

RL_INLINE float without_payload(float value) {
    return value == value ? value : NAN;
}

/* Called with constants, so that each case gets a loop without branches. */
RL_INLINE void spread_as(float *restrict own, sincos_row row, const rl_rope_problem *problem,
                         bool interleaved, bool full_width, bool backward) {
    const int64_t pairs = problem->slice.pairs;
    const float amplitude = problem->angles.amplitude;
    float *other = own + 2 * pairs;
    for (int64_t pair = 0; pair < pairs; pair++) {
        const int64_t u = interleaved ? 2 * pair : pair, v = interleaved ? u + 1 : u + pairs;
        const int64_t of_u = full_width ? u : pair, of_v = full_width ? v : pair;
        const rl_pair_angles angles = {{row.sin[of_u], row.cos[of_u]},
                                       {row.sin[of_v], row.cos[of_v]}};
        const rl_matrix matrix = rl_rotation(angles, amplitude, backward);
        own[u] = without_payload(matrix.uu);
        own[v] = without_payload(matrix.vv);
        other[u] = without_payload(matrix.uv);
        other[v] = without_payload(matrix.vu);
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

void rl_compute_coefficients(float *coefficients, float *scratch, const rl_rope_problem *problem,
                             const rl_token *token) {
    const sincos_row row = {scratch, scratch + 2 * (int64_t)problem->slice.pairs};
    find_row(row, problem, token);
    spread(coefficients, row, problem);
}
