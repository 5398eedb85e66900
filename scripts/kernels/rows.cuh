// What the kernels that reduce rows have in common. Their blocks are whole warps, along x.
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <float.h>
#include <stdint.h>

struct Sum {
    __device__ float operator()(float a, float b) const {
        return a + b;
    }
};

struct Max {
    __device__ float operator()(float a, float b) const {
        return fmaxf(a, b);
    }
};

// Every lane must call it, and every lane gets the result.
template <typename Combine>
__device__ float warp_reduce(float value, Combine combine) {
    for (int distance = 16; distance > 0; distance /= 2)
        value = combine(value, __shfl_xor_sync(0xffffffff, value, distance));
    return value;
}

// Every thread of the block must call it, and every thread gets the result.
template <typename Combine>
__device__ float block_reduce(float value, Combine combine) {
    __shared__ float of_warp[32];
    value = warp_reduce(value, combine);
    __syncthreads(); // a slower warp may still be reading the previous call's values
    if (threadIdx.x % 32 == 0)
        of_warp[threadIdx.x / 32] = value;
    __syncthreads();
    value = of_warp[0];
    for (int warp = 1; warp < blockDim.x / 32; warp++)
        value = combine(value, of_warp[warp]);
    return value;
}

// Sixteen bytes of a row. They move as a uint4, or the compiler may split the access.
template <typename T>
struct Pack {
    static constexpr int N = 16 / sizeof(T);
    T at[N];

    // How much of a row can move in packs. At other widths, most rows start off a 16-byte boundary.
    __device__ static int span(int width) {
        return width % N == 0 ? width : 0;
    }

    __device__ explicit Pack(const T *from) {
        const uint4 bits = *(const uint4 *)from;
        memcpy(at, &bits, 16);
    }

    __device__ void store(T *to) const {
        uint4 bits;
        memcpy(&bits, at, 16);
        *(uint4 *)to = bits;
    }
};
