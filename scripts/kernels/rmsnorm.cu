// y = x / sqrt(mean(x^2) + eps) * w along the rows of x[rows, width], computed in f32.
// rmsnorm_study.lua checks and times it.
#include "rows.cuh"

// Rung 1: a thread for each row, which adds the squares from left to right.
//
// Neighbouring threads read a row apart, and a few thousand rows leave most of a GPU idle.
template <typename T>
__global__ void rmsnorm_thread(const T *x, const T *w, T *y, int rows, int width, float eps) {
    const int64_t row = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows)
        return;
    x += row * width, y += row * width;
    float sum = 0;
    for (int i = 0; i < width; i++)
        sum += float(x[i]) * float(x[i]);
    const float scale = rsqrtf(sum / width + eps);
    for (int i = 0; i < width; i++)
        y[i] = T(float(x[i]) * scale * float(w[i]));
}

// Rung 2: a block for each row, so that neighbouring threads read neighbouring elements.
//
// The second pass finds the row in the cache, so memory sees one read and one write.
template <typename T>
__global__ void rmsnorm_block(const T *x, const T *w, T *y, int, int width, float eps) {
    x += (int64_t)blockIdx.x * width, y += (int64_t)blockIdx.x * width;
    float sum = 0;
    for (int i = threadIdx.x; i < width; i += blockDim.x)
        sum += float(x[i]) * float(x[i]);
    const float scale = rsqrtf(block_reduce(sum, Sum()) / width + eps);
    for (int i = threadIdx.x; i < width; i += blockDim.x)
        y[i] = T(float(x[i]) * scale * float(w[i]));
}

// Rung 3: rung 2 with 16-byte accesses.
//
// Two bytes for each thread are too few in flight to keep memory busy. Widths that leave rows
// unaligned take the narrow loops.
template <typename T>
__global__ void rmsnorm_wide(const T *x, const T *w, T *y, int, int width, float eps) {
    constexpr int N = Pack<T>::N;
    const int packed = Pack<T>::span(width);
    x += (int64_t)blockIdx.x * width, y += (int64_t)blockIdx.x * width;
    float sum = 0;
    for (int i = threadIdx.x * N; i < packed; i += blockDim.x * N) {
        const Pack<T> pack(x + i);
#pragma unroll
        for (int j = 0; j < N; j++)
            sum += float(pack.at[j]) * float(pack.at[j]);
    }
    for (int i = packed + threadIdx.x; i < width; i += blockDim.x)
        sum += float(x[i]) * float(x[i]);

    const float scale = rsqrtf(block_reduce(sum, Sum()) / width + eps);

    for (int i = threadIdx.x * N; i < packed; i += blockDim.x * N) {
        Pack<T> pack(x + i), weights(w + i);
#pragma unroll
        for (int j = 0; j < N; j++)
            pack.at[j] = T(float(pack.at[j]) * scale * float(weights.at[j]));
        pack.store(y + i);
    }
    for (int i = packed + threadIdx.x; i < width; i += blockDim.x)
        y[i] = T(float(x[i]) * scale * float(w[i]));
}
