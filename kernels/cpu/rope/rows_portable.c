/* Rows of any strides, on any processor: widen the slice to f32, rotate it, and round it back. */
#include "cpu/rope/rows.h"

RL_VECTORISED static void rotate(float *restrict y, const float *restrict x,
                                 const float *restrict own, rl_rope_slice slice) {
    const int64_t pairs = slice.pairs;
    const float *other = own + 2 * pairs;
    if (slice.interleaved) {
        for (int64_t u = 0; u < 2 * pairs; u += 2) {
            y[u] = own[u] * x[u] + other[u] * x[u + 1];
            y[u + 1] = own[u + 1] * x[u + 1] + other[u + 1] * x[u];
        }
        return;
    }
    for (int64_t u = 0; u < pairs; u++)
        y[u] = own[u] * x[u] + other[u] * x[u + pairs];
    for (int64_t v = pairs; v < 2 * pairs; v++)
        y[v] = own[v] * x[v] + other[v] * x[v - pairs];
}

void rl_rotate_rows_portable(const rl_rope_problem *problem, const rl_rows *rows) {
    const rl_dtype dtype = problem->dtype;
    const int64_t first = problem->slice.offset, width = 2 * (int64_t)problem->slice.pairs;
    float *before = rows->scratch, *after = rows->scratch + width;
    for (int64_t row = 0; row < rows->count; row++) {
        const void *x = rl_element_at(rows->x, dtype, row * rows->x_step);
        void *y = rl_element_at(rows->y, dtype, row * rows->y_step);
        rl_cpu_load_row(before, rl_element_at(x, dtype, first * rows->x_stride), dtype,
                        rows->x_stride, width);
        rotate(after, before, rows->coefficients + row * rows->coefficient_step, problem->slice);
        rl_cpu_store_row(rl_element_at(y, dtype, first * rows->y_stride), after, dtype,
                         rows->y_stride, width);
        rl_pass_channels(problem, rows, y, x);
    }
}
