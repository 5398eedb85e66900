/* How the fused GPU kernels number tokens. They form lines along whichever of batch and seq is
 * nearer in memory. Where the strides allow, the lines can be joined into one. */
#ifndef RL_ROPE_LINES_H
#define RL_ROPE_LINES_H

#include "ops/rope/problem.h"

typedef struct rl_lines {
    int32_t along, across; /* RL_BATCH and RL_SEQ */
    uint32_t count, tokens;
    rl_divider fold; /* cuts a joined line back into its parts */
} rl_lines;

typedef struct rl_batch_seq {
    uint32_t batch, seq;
} rl_batch_seq;

RL_INLINE rl_batch_seq rl_unfold(const rl_lines *lines, uint32_t line, uint32_t token) {
    const uint32_t along = rl_take_digit(&token, lines->fold), across = line + token;
    const rl_batch_seq place = {lines->along == RL_SEQ ? across : along,
                                lines->along == RL_SEQ ? along : across};
    return place;
}

RL_BEGIN_C

/* It joins only lines shorter than `enough`. */
rl_lines rl_lines_of(const rl_rope_problem *problem, int64_t enough);

/* Whether the output's heads are nearer in memory than its tokens. */
bool rl_heads_are_inner(const rl_rope_problem *problem, const rl_lines *lines);

RL_END_C

#endif
