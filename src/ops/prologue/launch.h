/* Planning the prologue's launch on a GPU, in plain C. */
#ifndef RL_PROLOGUE_LAUNCH_H
#define RL_PROLOGUE_LAUNCH_H

#include "ops/prologue/problem.h"
#include "ops/rope/launch.h"

/* How the blocks of the vector kernel share one tensor. A block's threads are [token][head][lane],
 * with idle ones where a norm's group must fill a power of two, or whole warps. */
typedef struct rl_part_tiles {
    uint32_t lanes; /* that have channels */
    rl_divider row_threads, token_threads;
    uint32_t group; /* the threads under one norm */
    uint32_t tile_heads, tile_tokens;
    rl_divider head_tiles, turning_lanes, pairs;
    uint32_t token_tiles;
    uint32_t strands; /* a block takes every so-many-th tile of tokens */
    uint32_t first_block;
} rl_part_tiles;

typedef struct rl_prologue_grid {
    rl_part_tiles part[RL_PROLOGUE_TENSORS];
    uint32_t turning_offset; /* in shared memory, of each token's flag; its matrices come first */
    bool overlap;
} rl_prologue_grid;

typedef struct rl_prologue_plan {
    rl_rope_config config;
    int32_t vector; /* elements; 1 is the general kernel, which takes any problem */
    rl_prologue_grid grid;
    uint32_t blocks, shared_bytes;
    int64_t workspace_floats;
} rl_prologue_plan;

RL_BEGIN_C

/* Also sets each gradient's `partial_rows`. */
rl_status rl_prologue_plan_make(rl_prologue_plan *plan, rl_prologue_problem *problem,
                                const rl_rope_config *wanted, int32_t multiprocessors);

/* Shares out a workspace among the gradients' `partials`. */
void rl_prologue_assign_workspace(rl_prologue_problem *problem, float *workspace);

RL_END_C

#endif
