// The gradients of RMSNorm, computed in f32. With r = 1 / sqrt(mean(x^2) + eps) and g = dy w:
//
//     dx = r (g - x r^2 mean(g x))    along each row
//     dw = sum(dy x r)                down each column
//
// The sums run in two directions, so each rung is two kernels, with f32 scratch between them.
// rmsnorm_backward_study.lua checks and times them.
#include "rows.cuh"

// The block writes one row of dx. Every thread gets the row's r.
template <typename T>
__device__ float row_gradient(const T *x, const T *w, const T *dy, T *dx, int width, float eps) {
    float squares = 0, dot = 0;
    for (int i = threadIdx.x; i < width; i += blockDim.x) {
        squares += float(x[i]) * float(x[i]);
        dot += float(dy[i]) * float(w[i]) * float(x[i]);
    }
    const float r = rsqrtf(block_reduce(squares, Sum()) / width + eps);
    const float along_x = r * r * (block_reduce(dot, Sum()) / width);
    for (int i = threadIdx.x; i < width; i += blockDim.x)
        dx[i] = T(r * (float(dy[i]) * float(w[i]) - float(x[i]) * along_x));
    return r;
}

// Rung 1: a block for each row of dx, which saves r; then a thread for each column of dw.
//
// The second kernel reads x and dy all over again, with only `width` threads.
template <typename T>
__global__ void split_rows(const T *x, const T *w, const T *dy, T *dx, float *r, int, int width,
                           float eps) {
    const int64_t start = (int64_t)blockIdx.x * width;
    const float mine = row_gradient(x + start, w, dy + start, dx + start, width, eps);
    if (threadIdx.x == 0)
        r[blockIdx.x] = mine;
}

template <typename T>
__global__ void split_columns(const T *x, const T *dy, const float *r, T *dw, int rows, int width) {
    const int column = blockIdx.x * blockDim.x + threadIdx.x;
    if (column >= width)
        return;
    float sum = 0;
    for (int64_t row = 0; row < rows; row++)
        sum += float(dy[row * width + column]) * float(x[row * width + column]) * r[row];
    dw[column] = T(sum);
}

// Rung 2: a block takes many rows, and adds each to its own share of dw while it is in the cache.
//
// The second kernel then adds one row for each block. Atomics would spare it, but the order of the
// sum, and so its last bits, would change from run to run.
template <typename T>
__global__ void fused_rows(const T *x, const T *w, const T *dy, T *dx, float *shares, int rows,
                           int width, float eps) {
    float *share = shares + (int64_t)blockIdx.x * width; // a column stays with one thread
    for (int i = threadIdx.x; i < width; i += blockDim.x)
        share[i] = 0;
    for (int64_t row = blockIdx.x; row < rows; row += gridDim.x) {
        const int64_t start = row * width;
        const float r = row_gradient(x + start, w, dy + start, dx + start, width, eps);
        for (int i = threadIdx.x; i < width; i += blockDim.x)
            share[i] += float(dy[start + i]) * float(x[start + i]) * r;
    }
}

template <typename T>
__global__ void fused_columns(const float *shares, T *dw, int blocks, int width) {
    const int column = blockIdx.x * blockDim.x + threadIdx.x;
    if (column >= width)
        return;
    float sum = 0;
    for (int64_t block = 0; block < blocks; block++)
        sum += shares[block * width + column];
    dw[column] = T(sum);
}
