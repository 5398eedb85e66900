/* Plans a tensor map. It calls no CUDA, so it can be tested without a GPU. */
#ifndef RL_JIT_TMA_H
#define RL_JIT_TMA_H

#include "core/error.h"

/* In the driver's order: the innermost dimension first. */
typedef struct rl_tma_plan {
    uint64_t sizes[RL_TMA_MAX_DIMS];
    uint64_t strides[RL_TMA_MAX_DIMS]; /* in bytes; the driver takes all but the first */
    uint32_t box[RL_TMA_MAX_DIMS];
} rl_tma_plan;

rl_status rl_tma_make_plan(rl_tma_plan *plan, const rl_tensor *tensor,
                           const rl_tma_options *options);

#endif
