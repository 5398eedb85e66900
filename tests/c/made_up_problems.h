/* RoPE problems at made-up addresses that are never read, and their launch plans. */
#ifndef RL_TESTS_MADE_UP_PROBLEMS_H
#define RL_TESTS_MADE_UP_PROBLEMS_H

#include "ops/rope/launch.h"

#include <assert.h>

enum { MULTIPROCESSORS = 132 };
static const rl_rope_config automatic;

/* The axes as they lie in memory, outermost first. */
typedef int32_t memory_order[RL_ROPE_DIMS];
static const memory_order bshd = {RL_BATCH, RL_SEQ, RL_HEAD, RL_CHANNEL},
                          sbhd = {RL_SEQ, RL_BATCH, RL_HEAD, RL_CHANNEL},
                          bhsd = {RL_BATCH, RL_HEAD, RL_SEQ, RL_CHANNEL},
                          swapped = {RL_BATCH, RL_SEQ, RL_CHANNEL, RL_HEAD};

typedef struct shape {
    int32_t batch, seq, heads[RL_ROPE_MAX_TENSORS];
    rl_rope_slice slice;
} shape;

static inline void *address(int32_t bytes_past_alignment) {
    static _Alignas(64) char memory[64];
    return memory + bytes_past_alignment;
}

static inline void set_strides(int64_t *strides, const int64_t *sizes, const memory_order order) {
    int64_t reach = 1;
    for (int32_t i = RL_ROPE_DIMS - 1; i >= 0; i--) {
        strides[order[i]] = sizes[order[i]] > 1 ? reach : 0;
        reach *= sizes[order[i]];
    }
}

static inline rl_rope_problem make_problem(shape shape, rl_dtype dtype, const memory_order x,
                                           const memory_order y) {
    rl_rope_problem problem = {
        .slice = shape.slice, .batch = shape.batch, .seq = shape.seq, .dtype = dtype};
    for (int32_t i = 0; i < RL_ROPE_MAX_TENSORS && shape.heads[i]; i++) {
        const int64_t sizes[] = {shape.batch, shape.seq, shape.heads[i], shape.slice.head_dim};
        rl_rope_operand *operand = &problem.operand[i];
        *operand = (rl_rope_operand){.x = address(0), .y = address(0), .heads = shape.heads[i]};
        set_strides(operand->x_strides, sizes, x);
        set_strides(operand->y_strides, sizes, y);
    }
    return problem;
}

/* Large enough that no tuning for small batches applies. */
static inline rl_rope_problem large_problem(rl_dtype dtype, const memory_order x,
                                            const memory_order y) {
    return make_problem((shape){64, 4096, {32, 8}, {128, 0, 64, false}}, dtype, x, y);
}

static inline rl_fused_plan plan_of(const rl_rope_problem *problem) {
    rl_fused_plan plan;
    const rl_status status = rl_fused_plan_make(&plan, problem, &automatic, MULTIPROCESSORS);
    assert(status == RL_OK);
    assert(plan.config.block_size > 0 && plan.config.block_size <= RL_MAX_BLOCK_SIZE);
    return plan;
}

#endif
