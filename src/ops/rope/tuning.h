/* The fused GPU kernels' default launch parameters, fitted to drawn problems on an H100 and an
 * H200. Any other choice within the same limits would be just as right. */
#ifndef RL_ROPE_TUNING_H
#define RL_ROPE_TUNING_H

#include "ops/rope/launch.h"

/* Whether the staged kernel should take a problem that the direct one could. `widest` is as from
 * rl_direct_widest. */
bool rl_tune_stages(const rl_rope_problem *problem, int32_t widest, int32_t multiprocessors);

/* These fill in what the config leaves open for their kernel. */
void rl_tune_direct(rl_rope_config *config, const rl_rope_problem *problem, int32_t widest,
                    int32_t multiprocessors);
void rl_tune_staged(rl_rope_config *config, const rl_rope_problem *problem,
                    int32_t multiprocessors);

/* Whether two accesses of the direct kernel meet in a 32-byte sector. */
bool rl_splits_sectors(const rl_rope_problem *problem);

#endif
