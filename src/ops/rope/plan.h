/* A plan: the options of a RoPE, checked, with every scaling reduced to a frequency for each pair,
 * a position axis for each pair, and one amplitude. */
#ifndef RL_ROPE_PLAN_H
#define RL_ROPE_PLAN_H

#include "ops/rope/problem.h"

struct rl_rope {
    rl_rope_slice slice;
    int32_t layout;
    rl_angle_source source;
    double amplitude;
    double *inv_freq; /* NULL where the plan reads tables */
    int32_t *axes;    /* NULL without M-RoPE */

    /* Tables are views of [batch or 1, row, column]. `cos` holds the angles of `freqs`. */
    rl_tensor cos, sin;
    const char *table_name;
    bool per_token;

    rl_storage *_Atomic constants[1 + RL_MAX_GPUS]; /* made at a device's first use */
};

/* Fills in the arrays of `angles` that come from the frequencies. */
rl_status rl_rope_constants(const rl_rope *rope, rl_device device, rl_rope_angles *angles);

/* Sets the plan's source and tables, where the options have any. */
rl_status rl_rope_adopt_tables(rl_rope *rope, const rl_rope_options *options);

/* Sets the plan's frequencies and its default amplitude. */
rl_status rl_rope_choose_frequencies(rl_rope *rope, const rl_rope_options *options);

#endif
