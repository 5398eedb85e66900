/* A walk over same-shaped strided operands, with mergeable dimensions merged. */
#ifndef RL_CORE_LOOP_H
#define RL_CORE_LOOP_H

#include "core/dtype.h"

enum { RL_LOOP_OPERANDS = 4 };

typedef struct rl_loop_operand {
    void *data;
    int64_t strides[RL_MAX_DIMS];
    rl_dtype dtype;
} rl_loop_operand;

/* Dimension 0 is the innermost, and there is always at least one. */
typedef struct rl_loop {
    int64_t count;
    int64_t shape[RL_MAX_DIMS];
    rl_loop_operand operand[RL_LOOP_OPERANDS];
    int32_t ndim;
    rl_device device;
} rl_loop;

typedef enum rl_loop_order {
    RL_ROW_MAJOR,   /* step n is element n */
    RL_MEMORY_ORDER /* follows the first operand's memory */
} rl_loop_order;

RL_BEGIN_C

/* The operands past `count` repeat the last tensor. */
rl_loop rl_loop_over(rl_loop_order order, int32_t count, const rl_tensor *const *tensors);
/* The same for a, b and c, of which the last one or two may be NULL. */
rl_loop rl_loop_make(rl_loop_order order, const rl_tensor *a, const rl_tensor *b,
                     const rl_tensor *c);

RL_END_C

typedef struct rl_loop_offsets {
    int64_t of[RL_LOOP_OPERANDS];
} rl_loop_offsets;

RL_INLINE rl_loop_offsets rl_loop_locate(const rl_loop *loop, int64_t step) {
    rl_loop_offsets offsets = {{0, 0, 0, 0}};
    for (int32_t dim = 0; dim < loop->ndim; dim++) {
        int64_t index = step;
        if (dim + 1 < loop->ndim) {
            step /= loop->shape[dim];
            index -= step * loop->shape[dim];
        }
        for (int32_t i = 0; i < RL_LOOP_OPERANDS; i++)
            offsets.of[i] += index * loop->operand[i].strides[dim];
    }
    return offsets;
}

#endif
