// Softmax along the rows of x[rows, width], computed in f32. softmax_study.lua checks and times it.
#include "rows.cuh"

// Rung 1: a thread for each row, as one would write it for a CPU.
//
// Subtracting the maximum keeps exp from overflowing. Neighbouring threads read a row apart, so a
// warp uses little of each line of memory that it fetches.
template <typename T>
__global__ void softmax_thread(const T *x, T *y, int rows, int width) {
    const int64_t row = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows)
        return;
    x += row * width, y += row * width;
    float top = -FLT_MAX, sum = 0;
    for (int i = 0; i < width; i++)
        top = fmaxf(top, float(x[i]));
    for (int i = 0; i < width; i++)
        sum += expf(float(x[i]) - top);
    for (int i = 0; i < width; i++)
        y[i] = T(expf(float(x[i]) - top) / sum);
}

// Rung 2: a warp for each row, so that its lanes read neighbouring elements.
//
// Shuffles combine the lanes' results. A warp leaves whole or not at all, as they require.
template <typename T>
__global__ void softmax_warp(const T *x, T *y, int rows, int width) {
    const int64_t row = ((int64_t)blockIdx.x * blockDim.x + threadIdx.x) / 32;
    const int lane = threadIdx.x % 32;
    if (row >= rows)
        return;
    x += row * width, y += row * width;
    float top = -FLT_MAX, sum = 0;
    for (int i = lane; i < width; i += 32)
        top = fmaxf(top, float(x[i]));
    top = warp_reduce(top, Max());
    for (int i = lane; i < width; i += 32)
        sum += expf(float(x[i]) - top);
    sum = warp_reduce(sum, Sum());
    for (int i = lane; i < width; i += 32)
        y[i] = T(expf(float(x[i]) - top) / sum);
}

// Rung 3: a block for each row.
//
// Fewer rows are in progress at once, so a long one is likelier to be in the cache when it is read
// again. The price is the barriers, which short rows do not repay.
template <typename T>
__global__ void softmax_block(const T *x, T *y, int, int width) {
    x += (int64_t)blockIdx.x * width, y += (int64_t)blockIdx.x * width;
    float top = -FLT_MAX, sum = 0;
    for (int i = threadIdx.x; i < width; i += blockDim.x)
        top = fmaxf(top, float(x[i]));
    top = block_reduce(top, Max());
    for (int i = threadIdx.x; i < width; i += blockDim.x)
        sum += expf(float(x[i]) - top);
    sum = block_reduce(sum, Sum());
    for (int i = threadIdx.x; i < width; i += blockDim.x)
        y[i] = T(expf(float(x[i]) - top) / sum);
}

// The sum of exp(x - top) over the values so far, where top is the largest of them.
struct Running {
    float top = -FLT_MAX, sum = 0; // not -inf, which less itself is NaN

    __device__ void raise(float value) {
        if (value > top) {
            sum *= expf(top - value);
            top = value;
        }
    }

    __device__ void add(float value) {
        raise(value);
        sum += expf(value - top);
    }
};

// Rung 4: two passes in place of three, with 16-byte accesses.
//
// The maximum and the sum are found together: when the maximum rises, the sum is rescaled to it.
// Wide accesses keep more bytes in flight for each thread, which 16-bit rows need most.
template <typename T>
__global__ void softmax_online(const T *x, T *y, int, int width) {
    constexpr int N = Pack<T>::N;
    const int packed = Pack<T>::span(width);
    x += (int64_t)blockIdx.x * width, y += (int64_t)blockIdx.x * width;
    Running mine;
    for (int i = threadIdx.x * N; i < packed; i += blockDim.x * N) {
        const Pack<T> pack(x + i);
#pragma unroll
        for (int j = 0; j < N; j++)
            mine.add(float(pack.at[j]));
    }
    for (int i = packed + threadIdx.x; i < width; i += blockDim.x)
        mine.add(float(x[i]));

    const float top = block_reduce(mine.top, Max());
    mine.raise(top);
    const float scale = 1 / block_reduce(mine.sum, Sum());

    for (int i = threadIdx.x * N; i < packed; i += blockDim.x * N) {
        Pack<T> pack(x + i);
#pragma unroll
        for (int j = 0; j < N; j++)
            pack.at[j] = T(expf(float(pack.at[j]) - top) * scale);
        pack.store(y + i);
    }
    for (int i = packed + threadIdx.x; i < width; i += blockDim.x)
        y[i] = T(expf(float(x[i]) - top) * scale);
}
