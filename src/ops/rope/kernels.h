/* RoPE's table of kernels, one for each device. Callers have validated the arguments. */
#ifndef RL_ROPE_KERNELS_H
#define RL_ROPE_KERNELS_H

#include "ops/rope/problem.h"

typedef struct rl_reference rl_reference;

typedef struct rl_rope_kernels {
    rl_status (*config)(const rl_rope_problem *problem, rl_rope_config *config,
                        const char **kernel);
    rl_status (*fused)(const rl_rope_problem *problem, const rl_rope_config *config);
    rl_status (*naive)(const rl_rope_problem *problem);
    rl_status (*tables)(const rl_rope_problem *problem, const rl_rope_tables *tables);
    rl_status (*reference)(const rl_reference *job, rl_verdict *verdict);
} rl_rope_kernels;

RL_BEGIN_C

extern const rl_rope_kernels rl_cpu_rope_kernels, rl_cuda_rope_kernels;

RL_END_C

static inline const rl_rope_kernels *rl_rope_kernels_of(rl_device device) {
    return RL_FOR_DEVICE(device, &rl_cpu_rope_kernels, &rl_cuda_rope_kernels);
}

#endif
