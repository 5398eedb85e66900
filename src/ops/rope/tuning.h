/* The fused GPU kernels' default launch parameters, meant for Hopper. Any other choice within
 * the same limits would be just as right. */
#ifndef RL_ROPE_TUNING_H
#define RL_ROPE_TUNING_H

#include "ops/rope/launch.h"

typedef struct rl_tuning_aim {
    int32_t multiprocessors;
    bool direct; /* for the leaner kernel, should it turn out to apply */
} rl_tuning_aim;

/* What one thread takes. */
typedef struct rl_share {
    int32_t width, heads;
} rl_share;

rl_share rl_tune_share(const rl_rope_problem *problem, rl_angle_path path, int32_t widest,
                       rl_tuning_aim aim);
int32_t rl_tune_block_size(const rl_fused_plan *plan, rl_tuning_aim aim);

/* Whether the staged kernel should take a problem that this plan could run. */
bool rl_tune_stages(const rl_rope_problem *problem, const rl_fused_plan *plan);
int32_t rl_tune_stage_bytes(const rl_rope_problem *problem, int64_t row_bytes,
                            int32_t multiprocessors);
int32_t rl_tune_staged_block_size(int32_t stage_bytes);
int32_t rl_tune_staged_heads(const rl_rope_problem *problem, const rl_staged_operand *tile,
                             int32_t block_size);

#endif
