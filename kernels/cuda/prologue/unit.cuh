// What a thread of any prologue kernel does with its unit: two runs of V channels of one head.
#ifndef RL_KERNELS_CUDA_PROLOGUE_UNIT_CUH
#define RL_KERNELS_CUDA_PROLOGUE_UNIT_CUH

#include "cuda/pack.cuh"
#include "ops/prologue/problem.h"

#include <cuda_fp8.h>

#define RL_DEVICE __device__ __forceinline__

namespace ropelab {

template <int V>
struct Unit {
    float at[2 * V];
};

template <typename T, int V>
RL_DEVICE void unpack(float *to, const Pack<T, V> &pack) {
#pragma unroll
    for (int i = 0; i < V; i++)
        to[i] = pack[i];
}

template <int V>
RL_DEVICE void read_run(float *to, const rl_view &view, int64_t at) {
    if (view.dtype == RL_BF16)
        unpack(to, Pack<bf16, V>::load((const bf16 *)view.data + at));
    else if (view.dtype == RL_F16)
        unpack(to, Pack<f16, V>::load((const f16 *)view.data + at));
    else
        unpack(to, Pack<float, V>::load((const float *)view.data + at));
}

using e4m3 = __nv_fp8_e4m3;
using e5m2 = __nv_fp8_e5m2;

// Calls `body` with a value of an output's type.
template <typename Body>
RL_DEVICE void with_element(rl_dtype dtype, Body body) {
    if (dtype == RL_BF16)
        body(bf16{});
    else if (dtype == RL_F8E4M3)
        body(e4m3{});
    else if (dtype == RL_F16)
        body(f16{});
    else if (dtype == RL_F8E5M2)
        body(e5m2{});
    else
        body(float{});
}

// Before sm_89 the conversion is dozens of instructions, too many to repeat for every pair.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 890
#define RL_FP8_INLINE inline __device__ __noinline__
#else
#define RL_FP8_INLINE RL_DEVICE
#endif

template <typename E>
RL_FP8_INLINE uint32_t fp8_codes(float a, float b, float c, float d) {
    constexpr auto format = std::is_same_v<E, e4m3> ? __NV_E4M3 : __NV_E5M2;
    return __nv_cvt_float2_to_fp8x2(make_float2(a, b), __NV_SATFINITE, format) |
           (uint32_t)__nv_cvt_float2_to_fp8x2(make_float2(c, d), __NV_SATFINITE, format) << 16;
}

template <int V, typename E>
RL_DEVICE void store_run(E *to, const float *from) {
    if constexpr (sizeof(E) == 1 && V == 1) {
        *(uint8_t *)to = (uint8_t)fp8_codes<E>(*from, 0, 0, 0);
    } else if constexpr (sizeof(E) == 1) {
        Pack<uint8_t, V> codes;
#pragma unroll
        for (int i = 0; i < V; i += 4)
            codes.word[i / 4] = fp8_codes<E>(from[i], from[i + 1], from[i + 2], from[i + 3]);
        codes.store_whole((uint8_t *)to);
    } else {
        constexpr int N = V * sizeof(E) > 16 ? V / 2 : V;
#pragma unroll
        for (int i = 0; i < V; i += N)
            Pack<E, N>::round(from + i).store_whole(to + i);
    }
}

template <bool TRANSPOSED>
RL_DEVICE void turn_pair(float &u, float &v, rl_matrix m) {
    rl_rotate_pair(TRANSPOSED ? rl_matrix{m.uu, m.vu, m.uv, m.vv} : m, &u, &v);
}

// Over each LANES neighbours, all of which get the same bits.
template <int LANES = RL_WARP>
RL_DEVICE float sum_warp(float value) {
#pragma unroll
    for (int distance = 1; distance < LANES; distance *= 2)
        value += __shfl_xor_sync(0xffffffff, value, distance);
    return value;
}

} // namespace ropelab

#endif
