/* The inner loop of the fused CPU kernel: rotating rows whose coefficients are already known. */
#ifndef RL_KERNELS_CPU_ROWS_H
#define RL_KERNELS_CPU_ROWS_H

#include "cpu/rope/kernels.h"
#include "ops/rope/site.h"

/* Floats in a vector, and the width and alignment of a streaming store. */
enum { RL_LANES = 8, RL_STREAM_BYTES = 16 };

/* Steps are in elements, and for the coefficients in floats. */
typedef struct rl_row_loop {
    int64_t count, x_step, y_step, coefficient_step;
} rl_row_loop;

/* A token's coefficients are two arrays, each with a value for each channel of the slice:
 * y[k] = own[k] x[k] + other[k] x[partner of k]. `other` follows `own`. */
typedef struct rl_rows {
    const void *x; /* the first channel of the first row */
    void *y;
    rl_row_loop inner, outer;
    int64_t x_stride, y_stride; /* between channels */
    int64_t prefetch_bytes;     /* from a row of x to one that is needed soon */
    const float *coefficients;
    float *scratch; /* room for twice the slice */
} rl_rows;

typedef void rl_rotate_rows(const rl_rope_problem *problem, const rl_rows *rows);

typedef struct rl_row_kernels {
    const char *name;
    rl_rotate_rows *rotate[RL_ROPE_MAX_TENSORS];
    void (*arrange)(float *coefficients, int64_t count); /* into the loops' own order, if any */
} rl_row_kernels;

/* For a token that rotates, and the first head of the first tensor. A NaN among the coefficients
 * has no payload. False where xPos's amplitude is too far from 1 for a coefficient to hold it. */
bool rl_compute_coefficients(float *coefficients, float *scratch, const rl_rope_problem *problem,
                             const rl_site *site);

/* `sharers` rows use each token's coefficients. ROPELAB_PORTABLE=1 forces the portable loop. */
rl_status rl_choose_rows(rl_row_kernels *chosen, const rl_rope_problem *problem, int64_t sharers);

rl_rotate_rows rl_rotate_rows_portable;

/* The loop for channel strides of 1, or NULL on a processor that cannot run it. With `streams`,
 * stores bypass the cache: they must be aligned, and each run must be whole vectors. With `split`,
 * for bf16, each run must be pairs of vectors, and rl_avx2_split must arrange the coefficients. */
rl_rotate_rows *rl_avx2_rows(bool streams, bool split);
void rl_avx2_split(float *coefficients, int64_t count);
/* Makes this thread's streaming stores visible to the others. */
void rl_finish_streaming(void);

/* Copies the channels outside the slice. */
static inline void rl_pass_channels(const rl_rope_problem *problem, const rl_rows *rows, void *y,
                                    const void *x) {
    const rl_rope_slice slice = problem->slice;
    const int64_t end = slice.offset + 2 * (int64_t)slice.pairs;
    if (problem->inplace)
        return;
    if (slice.offset > 0)
        rl_cpu_move_row(y, rows->y_stride, x, rows->x_stride, problem->dtype, slice.offset);
    if (end < slice.head_dim)
        rl_cpu_move_row(rl_element_at(y, problem->dtype, end * rows->y_stride), rows->y_stride,
                        rl_element_at(x, problem->dtype, end * rows->x_stride), rows->x_stride,
                        problem->dtype, slice.head_dim - end);
}

#endif
