// Rung 2: a block for each token, its threads along the pairs (x) and the heads (y).
//
// Far fewer blocks, and a token's heads find its table row in cache. Each access is still one
// element wide, which hurts most in 16 bits.
#include "rope.cuh"

template <typename T>
__global__ void rope_2d(const T *x, T *y, const float *cos, const float *sin, Shape shape) {
    const int64_t row = table_row(shape, blockIdx.x);
    for (int h = threadIdx.y; h < shape.heads; h += blockDim.y) {
        const int64_t head = ((int64_t)blockIdx.x * shape.heads + h) * shape.head_dim;
        for (int i = threadIdx.x; 2 * i < shape.head_dim; i += blockDim.x)
            rotate_pair(x + head, y + head, cos + row, sin + row, shape, i);
    }
}
