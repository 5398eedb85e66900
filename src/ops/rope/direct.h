/* The commonest problems, described for a leaner kernel: one position for each token, any table in
 * whole vectors, nothing to pass through, and a token's heads near one another in memory.
 *
 * Its threads read their lane, heads and token straight off the launch grid. On a few tokens a
 * kernel's time is the length of one thread's code, and this makes that several times shorter. */
#ifndef RL_ROPE_DIRECT_H
#define RL_ROPE_DIRECT_H

#include "ops/rope/problem.h"

/* The pairs of one thread. With more, angles from memory crowd the registers. */
enum { RL_DIRECT_MAX_WIDTH = 4 };

/* Steps are in bytes, along the grid's y, the grid's z, and the heads. */
typedef struct rl_direct_side {
    char *data; /* the slice's first channel */
    uint32_t inner, outer, head;
} rl_direct_side;

typedef struct rl_direct_problem {
    const uint64_t *turns, *turns_high;
    rl_direct_side ids; /* no data: position = offset + y * inner + z * outer */
    int64_t offset;
    uint32_t q_groups, groups, pairs;
    float cos_scale, sin_scale;
    bool ids_are_i64, overlap;
    struct rl_direct_operand {
        rl_direct_side x, y;
        int32_t heads;
    } operand[RL_ROPE_MAX_TENSORS];

    /* The rest is for angles that do not come from `turns`. */
    bool seq_is_inner, backward;
    rl_rope_angles angles;
    rl_report *report;
} rl_direct_problem;

/* A block is (lanes, groups of heads), and the grid is (blocks of a token, tokens, tokens). */
typedef struct rl_direct_plan {
    rl_direct_problem problem;
    uint32_t grid[3], block[2];
} rl_direct_plan;

struct rl_fused_plan;

RL_BEGIN_C

/* False where the problem needs the general kernel. */
bool rl_direct_plan_make(rl_direct_plan *direct, const rl_rope_problem *problem,
                         const struct rl_fused_plan *plan);

RL_END_C

#endif
