/* Planning the prologue's launch on a GPU, in plain C. */
#ifndef RL_PROLOGUE_LAUNCH_H
#define RL_PROLOGUE_LAUNCH_H

#include "ops/prologue/tiles.h"
#include "ops/rope/launch.h"

/* A thread of backward has this many pairs, whose weights' sums it keeps in registers. */
enum { RL_BACKWARD_PAIRS = 8 };
/* As many as backward's registers allow on a multiprocessor. */
enum { RL_BACKWARD_THREADS = 640 };
/* The sums under a norm that can be in shared memory at once. */
enum { RL_FORWARD_SUMS = 2, RL_BACKWARD_SUMS = 3 };
/* The shared memory that a block's angles may take. */
enum { RL_ANGLE_BYTES = 7168 };

/* Each takes all that the one before it does. */
typedef enum rl_prologue_kernel {
    RL_PROLOGUE_DIRECT,
    RL_PROLOGUE_PLAIN,
    RL_PROLOGUE_VECTOR,
    RL_PROLOGUE_GENERAL
} rl_prologue_kernel;

typedef struct rl_prologue_plan {
    rl_prologue_kernel kernel;
    rl_rope_config config; /* but for the general kernel, `block_size` is a limit */
    int32_t vector;        /* elements */
    int32_t heads;         /* of a bundle */
    bool has_head_weights;
    rl_prologue_tiles tiles;
    /* The grid's x goes along a token's bundles. Its y and z go along the tokens in forward; in
     * backward z is 1, and a block takes every y-th tile of them. */
    uint32_t block[3], grid[3];
    uint32_t shared_bytes;
    int64_t workspace_floats;
} rl_prologue_plan;

/* Those of a bundle in the plain forward kernel, on more than a few tokens. */
RL_CONSTANT int32_t rl_plain_heads(int32_t vector_bytes) {
    return 2 * RL_WIDEST_VECTOR_BYTES / vector_bytes;
}

RL_BEGIN_C

/* Also sets each gradient's `partial_rows`. */
rl_status rl_prologue_plan_make(rl_prologue_plan *plan, rl_prologue_problem *problem,
                                const rl_rope_config *wanted, int32_t multiprocessors);

/* Of all the inputs. */
int64_t rl_prologue_token_bytes(const rl_prologue_problem *problem);

/* Given the kernel and the vector, fills in all of `tiles` that the block's shape leaves alone. */
void rl_prologue_describe_tiles(rl_prologue_plan *plan, const rl_prologue_problem *problem);

/* Shares out a workspace among the gradients' `partials`. */
void rl_prologue_assign_workspace(rl_prologue_problem *problem, float *workspace);

RL_END_C

#endif
