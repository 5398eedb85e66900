/* The prologue on the CPU, for one token. A thread widens the heads under one norm to f32, works on
 * them while they are in its nearest cache, and writes them out. */
#ifndef RL_KERNELS_CPU_PROLOGUE_TOKEN_H
#define RL_KERNELS_CPU_PROLOGUE_TOKEN_H

#include "cpu/rope/kernels.h"
#include "ops/prologue/problem.h"

typedef struct rl_worker {
    const rl_prologue_problem *problem;
    float *x, *g;             /* the heads under one norm */
    float *own, *other, *row; /* y[c] = own[c] x[c] + other[c] x[partner of c], in the slice */
    const float *affine[RL_PROLOGUE_TENSORS][RL_AFFINE]; /* [heads, normed], with the offset */
    double *sums[RL_PROLOGUE_TENSORS][RL_AFFINE];        /* of the current chunk */
    rl_site site;
    int64_t angles_of; /* the head and tensor that `own` and `other` are for */
} rl_worker;

static inline int32_t rl_heads_of_group(const rl_prologue_problem *problem, const rl_part *part) {
    return part->normed && problem->over_token ? part->heads : 1;
}

void rl_cpu_prologue_token(rl_worker *worker, rl_row token);

#endif
