/* Checking a prologue's call, and describing it for the kernels. */
#ifndef RL_PROLOGUE_CALL_H
#define RL_PROLOGUE_CALL_H

#include "ops/prologue/problem.h"
#include "ops/rope/call.h"

static inline int64_t rl_heads_of(const rl_rope *rope, const rl_tensor *x) {
    return x->shape[rope->layout == RL_LAYOUT_BHSD || rope->layout == RL_LAYOUT_THD ? 1 : 2];
}

/* How many channels of each head are normed. */
static inline int64_t rl_normed_channels(const rl_norm *norm, int32_t index, const rl_tensor *x) {
    const uint32_t q_and_k = 1 << RL_PROLOGUE_Q | 1 << RL_PROLOGUE_K;
    if (!norm || !((norm->tensors ? norm->tensors : q_and_k) >> index & 1))
        return 0;
    return norm->dim ? norm->dim : x->shape[x->ndim - 1];
}

/* The cache as [page, row, head, channel]. It borrows the storage. */
rl_tensor rl_cache_canonical(int32_t layout, const rl_tensor *cache);

/* The call as RoPE would get it: Q and K, or whichever there is, in place. */
rl_rope_call rl_prologue_rotation(const rl_prologue_call *call);

rl_status rl_prologue_require(const rl_rope *rope, const rl_norm *norm,
                              const rl_prologue_call *call);
/* For a call whose tensors have each passed their own checks. */
rl_status rl_prologue_require_apart(const rl_rope *rope, const rl_prologue_call *call);

/* For a call that passed the checks. */
rl_status rl_prologue_describe(rl_prologue_problem *problem, const rl_rope *rope,
                               const rl_norm *norm, const rl_prologue_call *call);

/* What the manual calls a tensor's parts. */
typedef struct rl_part_names {
    const char *x, *weight, *bias, *y, *y_scale, *cache, *cache_scale, *dy, *dx, *dweight, *dbias;
} rl_part_names;

extern const rl_part_names rl_prologue_names[RL_PROLOGUE_TENSORS];

#endif
