// Rung 1: a block for each token and head, its threads along the pairs.
//
// Simple, but a block moves only a few hundred bytes, so the GPU spends its time starting blocks.
#include "rope.cuh"

template <typename T>
__global__ void rope_1d(const T *x, T *y, const float *cos, const float *sin, Shape shape) {
    const int64_t head = (int64_t)blockIdx.x * shape.head_dim;
    const int64_t row = table_row(shape, blockIdx.x / shape.heads);
    for (int i = threadIdx.x; 2 * i < shape.head_dim; i += blockDim.x)
        rotate_pair(x + head, y + head, cos + row, sin + row, shape, i);
}
