/* Which fused GPU kernel takes a problem. Planning is a pure function of the problem and the
 * device's size, so it runs without a GPU. */
#ifndef RL_ROPE_LAUNCH_H
#define RL_ROPE_LAUNCH_H

#include "ops/rope/direct.h"
#include "ops/rope/staged.h"

enum { RL_WARP = 32, RL_WIDEST_VECTOR_BYTES = 16, RL_MAX_BLOCK_SIZE = 512 };
enum { RL_MAX_GRID_YZ = 65535, RL_MAX_BLOCK_Z = 64 }; /* CUDA's limits */
enum { RL_MAX_HEADS_PER_THREAD = 32 };

typedef enum rl_fused_kernel {
    RL_KERNEL_DIRECT,
    RL_KERNEL_STAGED,
    RL_KERNEL_NAIVE /* for what only the staged one would take, if its rows were shorter */
} rl_fused_kernel;

typedef struct rl_fused_plan {
    rl_fused_kernel kernel;
    rl_rope_config config;
    rl_direct_plan direct;
    rl_staged_plan staged;
} rl_fused_plan;

RL_BEGIN_C

/* Refuses values that no problem could take. */
rl_status rl_require_gpu_config(const rl_rope_config *wanted, int32_t element_bytes);

rl_status rl_fused_plan_make(rl_fused_plan *plan, const rl_rope_problem *problem,
                             const rl_rope_config *wanted, int32_t multiprocessors);
const char *rl_fused_kernel_name(const rl_fused_plan *plan);

RL_END_C

#endif
