// Rung 3: the geometry of rung 2, with 16-byte accesses.
//
// A thread owns a vector from each half of the slice, and keeps its cosines and sines in registers
// for all its heads. It needs half pairing, and sizes that are multiples of the vector.
#include "rope.cuh"

template <typename T, int N>
struct alignas(16) Vector {
    T at[N];
};

template <typename T>
__global__ void rope_vector(const T *x, T *y, const float *cos, const float *sin, Shape shape) {
    constexpr int N = 16 / sizeof(T);
    using Values = Vector<T, N>;
    using Angles = Vector<float, N>;
    const int64_t row = table_row(shape, blockIdx.x);
    for (int i = threadIdx.x * N; 2 * i < shape.head_dim; i += blockDim.x * N) {
        const bool rotates = i < shape.pairs;
        const int u = rotates ? i : 2 * i, v = rotates ? i + shape.pairs : u + N;
        const Angles c = *(const Angles *)(cos + row + (rotates ? i : 0));
        const Angles s = *(const Angles *)(sin + row + (rotates ? i : 0));
        for (int h = threadIdx.y; h < shape.heads; h += blockDim.y) {
            const int64_t head = ((int64_t)blockIdx.x * shape.heads + h) * shape.head_dim;
            // As uint4, or the compiler may split the access.
            uint4 first = *(const uint4 *)(x + head + u), second = *(const uint4 *)(x + head + v);
            if (rotates) {
                Values a, b;
                memcpy(&a, &first, 16);
                memcpy(&b, &second, 16);
#pragma unroll
                for (int k = 0; k < N; k++) {
                    const float p = a.at[k], q = b.at[k], sine = shape.direction * s.at[k];
                    a.at[k] = T(c.at[k] * p - sine * q);
                    b.at[k] = T(c.at[k] * q + sine * p);
                }
                memcpy(&first, &a, 16);
                memcpy(&second, &b, 16);
            }
            *(uint4 *)(y + head + u) = first;
            *(uint4 *)(y + head + v) = second;
        }
    }
}
