/* Rows of any strides, on any processor: widen the slice to f32, rotate it, and round it back. */
#include "cpu/rope/rows.h"

RL_VECTORISED static void rotate(float *restrict y, const float *restrict x,
                                 const float *restrict own, const rl_rope_problem *problem) {
    const int64_t pairs = problem->slice.pairs;
    const float *other = own + 2 * pairs;
    if (problem->slice.interleaved) {
        for (int64_t u = 0; u < 2 * pairs; u += 2) {
            y[u] = own[u] * x[u] + other[u] * x[u + 1];
            y[u + 1] = own[u + 1] * x[u + 1] + other[u + 1] * x[u];
        }
        return;
    }
    for (int64_t run = 0, first = 0; first < pairs; first = problem->axes.run_ends[run++]) {
        const int64_t end = problem->axes.run_ends[run], half = end - first;
        for (int64_t u = 2 * first; u < first + end; u++)
            y[u] = own[u] * x[u] + other[u] * x[u + half];
        for (int64_t v = first + end; v < 2 * end; v++)
            y[v] = own[v] * x[v] + other[v] * x[v - half];
    }
}

void rl_rotate_rows_portable(const rl_rope_problem *problem, const rl_rows *rows) {
    const rl_dtype dtype = problem->dtype;
    const int64_t first = problem->slice.offset, width = 2 * (int64_t)problem->slice.pairs;
    const rl_row_loop inner = rows->inner, outer = rows->outer;
    float *before = rows->scratch, *after = rows->scratch + width;
    for (int64_t i = 0; i < outer.count; i++) {
        for (int64_t j = 0; j < inner.count; j++) {
            const void *x = rl_element_at(rows->x, dtype, i * outer.x_step + j * inner.x_step);
            void *y = rl_element_at(rows->y, dtype, i * outer.y_step + j * inner.y_step);
            rl_cpu_load_row(before, rl_element_at(x, dtype, first * rows->x_stride), dtype,
                            rows->x_stride, width);
            rotate(after, before,
                   rows->coefficients + i * outer.coefficient_step + j * inner.coefficient_step,
                   problem);
            rl_cpu_store_row(rl_element_at(y, dtype, first * rows->y_stride), after, dtype,
                             rows->y_stride, width);
            rl_pass_channels(problem, rows, y, x);
        }
    }
}
