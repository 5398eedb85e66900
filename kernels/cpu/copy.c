/* Moving and converting runs of elements. */
#include "cpu/kernels.h"

#ifdef __x86_64__
#include <emmintrin.h>

/* memcpy may not stream until a size near the whole socket's cache, and so fall well short of the
 * memory's limit, which timings take this copy to be. */
static void copy_large(char *to, const char *from, size_t bytes) {
    size_t at = (size_t)rl_min((int64_t)(-(uintptr_t)to % RL_CACHE_LINE), (int64_t)bytes);
    memcpy(to, from, at);
    for (; at + RL_CACHE_LINE <= bytes; at += RL_CACHE_LINE) {
        __builtin_prefetch(from + at + RL_PREFETCH_BYTES);
        for (size_t i = 0; i < RL_CACHE_LINE / sizeof(__m128i); i++)
            _mm_stream_si128((__m128i *)(to + at) + i,
                             _mm_loadu_si128((const __m128i *)(from + at) + i));
    }
    _mm_sfence();
    memcpy(to + at, from + at, bytes - at);
}
#else
static void copy_large(char *to, const char *from, size_t bytes) {
    memcpy(to, from, bytes);
}
#endif

/* One stretch for each thread. */
rl_status rl_cpu_copy_bytes(rl_device device, void *to, const void *from, int64_t bytes) {
    (void)device;
    const int64_t parts = rl_cpu_threads_if(bytes >= 4 * (int64_t)RL_PARALLEL_ELEMENTS);
    const int64_t share = rl_ceil_div(bytes, parts * 64) * 64;
#pragma omp parallel for num_threads((int)parts)
    for (int64_t first = 0; first < bytes; first += share) {
        const size_t length = (size_t)rl_min(share, bytes - first);
        if (bytes >= RL_STREAMED_BYTES)
            copy_large((char *)to + first, (const char *)from + first, length);
        else
            memcpy((char *)to + first, (const char *)from + first, length);
    }
    return RL_OK;
}

/* Called with constants, so that each dtype and the dense case get a loop of their own. */
RL_INLINE void load(float *to, const void *from, rl_dtype dtype, int64_t stride, int64_t count) {
    if (stride == 1)
        for (int64_t i = 0; i < count; i++)
            to[i] = rl_load_f32(from, dtype, i);
    else
        for (int64_t i = 0; i < count; i++)
            to[i] = rl_load_f32(from, dtype, i * stride);
}

RL_INLINE void store(void *to, const float *from, rl_dtype dtype, int64_t stride, int64_t count) {
    if (stride == 1)
        for (int64_t i = 0; i < count; i++)
            rl_store_f32(to, dtype, i, from[i]);
    else
        for (int64_t i = 0; i < count; i++)
            rl_store_f32(to, dtype, i * stride, from[i]);
}

RL_VECTORISED static void load_row(float *to, const void *from, rl_dtype dtype, int64_t stride,
                                   int64_t count) {
    switch (dtype) {
    case RL_F32: load(to, from, RL_F32, stride, count); break;
    case RL_F16: load(to, from, RL_F16, stride, count); break;
    case RL_BF16: load(to, from, RL_BF16, stride, count); break;
    default: load(to, from, dtype, stride, count);
    }
}

RL_VECTORISED static void store_row(void *to, const float *from, rl_dtype dtype, int64_t stride,
                                    int64_t count) {
    switch (dtype) {
    case RL_F32: store(to, from, RL_F32, stride, count); break;
    case RL_F16: store(to, from, RL_F16, stride, count); break;
    case RL_BF16: store(to, from, RL_BF16, stride, count); break;
    default: store(to, from, dtype, stride, count);
    }
}

void rl_cpu_load_row(float *to, const void *from, rl_dtype dtype, int64_t stride, int64_t count) {
    load_row(to, from, dtype, stride, count);
}

void rl_cpu_store_row(void *to, const float *from, rl_dtype dtype, int64_t stride, int64_t count) {
    store_row(to, from, dtype, stride, count);
}

void rl_cpu_move_row(void *to, int64_t to_stride, const void *from, int64_t from_stride,
                     rl_dtype dtype, int64_t count) {
    if (to_stride == 1 && from_stride == 1)
        memcpy(to, from, (size_t)(count * rl_size_of(dtype)));
    else
        for (int64_t i = 0; i < count; i++)
            rl_move(to, i * to_stride, from, i * from_stride, dtype);
}
