// A few neighbouring elements, held as raw words and moved by the widest accesses that fit.
#ifndef RL_KERNELS_CUDA_PACK_CUH
#define RL_KERNELS_CUDA_PACK_CUH

#include "core/portable.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <type_traits>

namespace ropelab {

using f16 = __half;
using bf16 = __nv_bfloat16;

template <typename Two>
__device__ __forceinline__ uint32_t join(Two two) {
    uint32_t word;
    memcpy(&word, &two, sizeof word);
    return word;
}

// The address must be a multiple of the pack's size, or of 16 bytes if that is less. Index a pack
// only with constants, or it leaves the registers.
template <typename T, int N>
struct Pack {
    static constexpr int bytes = N * sizeof(T);
    static constexpr int words = (bytes + 3) / 4;
    uint32_t word[words];

    __device__ __forceinline__ static Pack load(const T *from) {
        Pack pack;
        if constexpr (bytes >= 16) {
#pragma unroll
            for (int i = 0; i < words; i += 4) {
                const uint4 part = *((const uint4 *)from + i / 4);
                pack.word[i] = part.x, pack.word[i + 1] = part.y;
                pack.word[i + 2] = part.z, pack.word[i + 3] = part.w;
            }
        } else if constexpr (bytes == 8) {
            const uint2 part = *(const uint2 *)from;
            pack.word[0] = part.x, pack.word[1] = part.y;
        } else if constexpr (bytes == 4) {
            pack.word[0] = *(const uint32_t *)from;
        } else {
            pack.word[0] = *(const uint16_t *)from;
        }
        return pack;
    }

    __device__ __forceinline__ void store(T *to) const {
        static_assert(bytes <= 16);
        if constexpr (bytes == 16)
            *(uint4 *)to = make_uint4(word[0], word[1], word[2], word[3]);
        else if constexpr (bytes == 8)
            *(uint2 *)to = make_uint2(word[0], word[1]);
        else if constexpr (bytes == 4)
            *(uint32_t *)to = word[0];
        else
            *(uint16_t *)to = (uint16_t)word[0];
    }

    // For a pack that was put together element by element, whose plain store nvcc would split.
    __device__ __forceinline__ void store_whole(T *to) const {
#ifdef __CUDA_ARCH__ // clang declares no __stwb for the host
        if constexpr (bytes == 16)
            __stwb((uint4 *)to, make_uint4(word[0], word[1], word[2], word[3]));
        else if constexpr (bytes == 8)
            __stwb((uint2 *)to, make_uint2(word[0], word[1]));
        else
#endif
            store(to);
    }

    __device__ __forceinline__ uint32_t bits(int i) const {
        if constexpr (sizeof(T) == 4)
            return word[i];
        else
            return i % 2 ? word[i / 2] >> 16 : word[i / 2] & 0xffff;
    }

    __device__ __forceinline__ auto operator[](int i) const {
        if constexpr (std::is_same_v<T, uint64_t>)
            return (uint64_t)word[2 * i + 1] << 32 | word[2 * i];
        else if constexpr (std::is_same_v<T, double>)
            return __hiloint2double((int)word[2 * i + 1], (int)word[2 * i]);
        else if constexpr (std::is_same_v<T, f16>)
            return __half2float(__ushort_as_half((uint16_t)bits(i)));
        else if constexpr (std::is_same_v<T, bf16>)
            return rl_bits_float(i % 2 ? word[i / 2] & 0xffff0000 : word[i / 2] << 16);
        else
            return rl_bits_float(word[i]);
    }

    // Rounds N values to nearest even; 16-bit ones two at a time, which is one instruction.
    __device__ __forceinline__ static Pack round(const float *values) {
        Pack pack;
#pragma unroll
        for (int i = 0; i < words; i++) {
            const int low = 2 * i, high = low + (N > 1);
            if constexpr (std::is_same_v<T, f16>)
                pack.word[i] = join((__half2_raw)__floats2half2_rn(values[low], values[high]));
            else if constexpr (std::is_same_v<T, bf16>)
                pack.word[i] =
                    join((__nv_bfloat162_raw)__floats2bfloat162_rn(values[low], values[high]));
            else
                pack.word[i] = rl_float_bits(values[i]);
        }
        return pack;
    }
};

} // namespace ropelab

#endif
