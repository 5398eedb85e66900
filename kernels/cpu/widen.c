/* Converting runs of elements of any dtype to and from f64. Each dtype has loops of its own. */
#include "cpu/kernels.h"

RL_INLINE void load(double *restrict to, const void *from, rl_dtype dtype, int64_t stride,
                    int64_t count) {
    if (stride == 1)
        for (int64_t i = 0; i < count; i++)
            to[i] = rl_load_f64(from, dtype, i);
    else
        for (int64_t i = 0; i < count; i++)
            to[i] = rl_load_f64(from, dtype, i * stride);
}

RL_INLINE void store(void *restrict to, const double *from, rl_dtype dtype, int64_t stride,
                     int64_t count) {
    for (int64_t i = 0; i < count; i++)
        rl_store_f64(to, dtype, i * stride, from[i]);
}

RL_VECTORISED static void load_row(double *to, const void *from, rl_dtype dtype, int64_t stride,
                                   int64_t count) {
    if (stride == 0) { /* a number, or a broadcast column */
        const double value = rl_load_f64(from, dtype, 0);
        for (int64_t i = 0; i < count; i++)
            to[i] = value;
        return;
    }
#define LOAD(number, ...)                                                                          \
    case number: load(to, from, number, stride, count); break;
    switch (dtype) {
        RL_EACH_DTYPE(LOAD)
    default: break;
    }
}

RL_VECTORISED static void store_row(void *to, const double *from, rl_dtype dtype, int64_t stride,
                                    int64_t count) {
#define STORE(number, ...)                                                                         \
    case number: store(to, from, number, stride, count); break;
    switch (dtype) {
        RL_EACH_DTYPE(STORE)
    default: break;
    }
}

void rl_cpu_load_f64(double *to, const void *from, rl_dtype dtype, int64_t stride, int64_t count) {
    load_row(to, from, dtype, stride, count);
}

void rl_cpu_store_f64(void *to, const double *from, rl_dtype dtype, int64_t stride, int64_t count) {
    store_row(to, from, dtype, stride, count);
}
