/* A plan: the options of a RoPE, checked, with every scaling reduced to frequencies and one
 * amplitude. */
#ifndef RL_ROPE_PLAN_H
#define RL_ROPE_PLAN_H

#include "ops/rope/problem.h"

struct rl_rope {
    rl_rope_slice slice;
    int32_t layout;
    rl_angle_source source;
    double amplitude;
    uint32_t uses; /* its share of a problem's RL_USES_ bits */

    int32_t axis_count;
    int32_t sections[RL_ROPE_MAX_AXES]; /* all 0 without sections */
    bool positions_have_axes;           /* it has sections or a matrix */
    bool section_halves;
    int32_t *axes; /* the one that each pair follows; NULL where there is no choice, or several */

    /* [pairs], or a matrix [axes, matrix_heads, pairs]; NULL where the plan reads tables. */
    double *inv_freq;
    int32_t matrix_heads; /* 0 without a matrix */
    double top_frequency;
    double xpos_scale_base, xpos_center;

    /* Tables are views of [batch or 1, row, column]. `cos` holds the angles of `freqs`. */
    rl_tensor cos, sin;
    const char *table_name;
    bool per_token;

    rl_storage *_Atomic constants[1 + RL_MAX_GPUS]; /* made at a device's first use */
};

/* Fills in the problem's arrays that come from the frequencies. */
rl_status rl_rope_constants(const rl_rope *rope, rl_rope_problem *problem);

/* Sets the plan's count of axes, and which one each pair follows. */
rl_status rl_rope_choose_sections(rl_rope *rope, const rl_rope_options *options);

/* Sets the plan's source and tables, where the options have any. */
rl_status rl_rope_adopt_tables(rl_rope *rope, const rl_rope_options *options);

/* Sets the plan's frequencies, the axes of a matrix, and the default amplitude. */
rl_status rl_rope_choose_frequencies(rl_rope *rope, const rl_rope_options *options);

#endif
