/* The one description of a RoPE call that every kernel takes. Layouts are only strides here. */
#ifndef RL_ROPE_PROBLEM_H
#define RL_ROPE_PROBLEM_H

#include "core/backend.h"
#include "core/divider.h"
#include "ops/rope/findings.h"

enum { RL_BATCH, RL_SEQ, RL_HEAD, RL_CHANNEL, RL_ROPE_DIMS };

typedef struct rl_rope_slice {
    int32_t head_dim, offset, pairs;
    bool interleaved;
} rl_rope_slice;

/* The stride of a dimension of size 1 is 0. */
typedef struct rl_rope_operand {
    const void *x;
    void *y;
    int64_t x_strides[RL_ROPE_DIMS], y_strides[RL_ROPE_DIMS];
    int32_t heads;
    bool is_key;
} rl_rope_operand;

RL_INLINE int64_t rl_row_offset(const int64_t *strides, uint32_t batch, uint32_t seq,
                                uint32_t head) {
    return batch * strides[RL_BATCH] + seq * strides[RL_SEQ] + head * strides[RL_HEAD];
}

typedef struct rl_integers {
    const void *data; /* NULL when absent */
    int64_t stride;
    rl_dtype dtype;
} rl_integers;

typedef struct rl_rope_places {
    bool counted_from_offset; /* none of the arrays below, and no context parallelism */
    int64_t offset;
    rl_integers ids; /* floating with RL_USES_FRACTIONS */
    int64_t ids_batch_stride, ids_axis_stride;
    rl_integers offsets, boundaries;
    int32_t sequences, cp_rank;
    rl_divider cp_size;
} rl_rope_places;

typedef enum rl_angle_source {
    RL_FROM_TURNS,       /* exact phases */
    RL_FROM_F32_PRODUCT, /* position times frequency, rounded to f32 */
    RL_FROM_ANGLE_TABLE,
    RL_FROM_COS_SIN
} rl_angle_source;

typedef struct rl_rope_table {
    const void *data;
    int64_t batch_stride, row_stride, column_stride;
} rl_rope_table;

/* The low bits of a pair's `turns` hold its axis; they are below any angle's precision. */
enum { RL_AXIS_MASK = 3 };

typedef struct rl_rope_angles {
    rl_angle_source source;
    float amplitude;
    bool has_axes, full_width, per_token;
    const uint64_t *turns;      /* for each pair: of one position */
    const uint64_t *turns_high; /* of 2^32 positions; it follows `turns`, whose rows are even */
    const float *frequencies;
    rl_rope_table cos, sin; /* `cos` is also the table of angles */
    int64_t rows;
    rl_dtype table_dtype;
} rl_rope_angles;

/* Past this, a double cannot hold the phase of a fraction of a position. */
#define RL_MAX_FRACTION_FREQUENCY 0x1p20

/* What only the kernels that take any problem read. An angle is a sum of `terms` products of a
 * coordinate and a frequency; the arrays of frequencies have a row for each term and head. */
typedef struct rl_rope_axes {
    int32_t count, terms;
    int32_t term_step, head_step;       /* the latter is 0 where heads share their angles */
    int32_t run_ends[RL_ROPE_MAX_AXES]; /* in pairs, of the runs that pair by halves */
    const double *phase_rates;          /* the phase of one position, not reduced */
    const double *decays;               /* xPos: log2 of a query's gain over one position */
    double center;
} rl_rope_axes;

typedef struct rl_grid_axis {
    rl_divider stride, size; /* in tokens, of the dimension that it follows */
    double start, step;
} rl_grid_axis;

typedef struct rl_token_grid {
    uint32_t prefix, tokens;
    rl_grid_axis axis[RL_ROPE_MAX_AXES];
} rl_token_grid;

/* What a call uses beyond exact angles and positions from 0. A fast path lists those that it
 * accepts, so it declines a new one until it is taught. */
enum {
    RL_USES_OFFSET = 1 << 0,
    RL_USES_IDS = 1 << 1,
    RL_USES_OFFSETS = 1 << 2,
    RL_USES_BOUNDARIES = 1 << 3,
    RL_USES_RANKS = 1 << 4,
    RL_USES_AXES = 1 << 5,
    RL_USES_F32_ANGLES = 1 << 6,
    RL_USES_TABLES = 1 << 7,
    RL_USES_TOKEN_TABLES = 1 << 8,
    RL_USES_MIXED_AXES = 1 << 9, /* several for one pair */
    RL_USES_HEAD_ANGLES = 1 << 10,
    RL_USES_SECTION_HALVES = 1 << 11,
    RL_USES_XPOS = 1 << 12,
    RL_USES_GRID = 1 << 13,
    RL_USES_FRACTIONS = 1 << 14
};

typedef struct rl_rope_problem {
    rl_rope_slice slice;
    int32_t batch, seq;
    bool backward, inplace;
    rl_rope_angles angles;
    rl_rope_places positions;
    rl_rope_operand operand[RL_ROPE_MAX_TENSORS]; /* those with no heads come last */
    rl_dtype dtype;
    rl_device device;
    rl_report *report; /* set by the device's launcher */
    void *stream;
    uint32_t uses;
    rl_rope_axes axes;
    rl_token_grid grid;
} rl_rope_problem;

/* A pair's channels, counted from the start of the slice. */
typedef struct rl_channels {
    int32_t u, v;
} rl_channels;

RL_INLINE rl_channels rl_channels_of(const rl_rope_problem *problem, int32_t pair) {
    const int32_t *ends = problem->axes.run_ends;
    rl_channels channels = {2 * pair, 2 * pair + 1};
    if (problem->slice.interleaved)
        return channels;
    int32_t first = 0, end = ends[0];
    for (int32_t run = 1; pair >= end; run++)
        first = end, end = ends[run];
    channels.u = first + pair;
    channels.v = end + pair;
    return channels;
}

RL_INLINE int32_t rl_pair_of(const rl_rope_problem *problem, int32_t channel) {
    const int32_t *ends = problem->axes.run_ends;
    if (problem->slice.interleaved)
        return channel / 2;
    int32_t first = 0, end = ends[0];
    for (int32_t run = 1; channel >= 2 * end; run++)
        first = end, end = ends[run];
    return channel - (channel < first + end ? first : end);
}

/* Whether every sequence has the same angles. */
RL_INLINE bool rl_sequences_share_angles(const rl_rope_problem *problem) {
    const uint32_t of_plans = RL_USES_AXES | RL_USES_MIXED_AXES | RL_USES_HEAD_ANGLES |
                              RL_USES_SECTION_HALVES | RL_USES_XPOS | RL_USES_F32_ANGLES |
                              RL_USES_TABLES;
    const uint32_t of_calls = RL_USES_OFFSET | RL_USES_GRID | RL_USES_FRACTIONS |
                              (problem->positions.ids_batch_stride ? 0 : RL_USES_IDS);
    return (problem->uses & ~(of_plans | of_calls)) == 0;
}

/* Dense [batch, seq, heads, rotated channel] arrays of the problem's dtype. `batch` is 1 where
 * the sequences share their angles, and `heads` where the heads do. */
typedef struct rl_rope_tables {
    void *cos, *sin;
    int32_t batch, heads;
    bool is_key;
} rl_rope_tables;

RL_BEGIN_C

/* With one head and the same positions in every sequence, the sequences can share angles as heads
 * do. This rewrites such a problem to say so. */
void rl_treat_batch_as_heads(rl_rope_problem *problem);

RL_END_C

#endif
