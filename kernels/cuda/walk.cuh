// Finds a loop's elements with no division, which takes a GPU dozens of instructions in 64 bits.
#ifndef RL_KERNELS_CUDA_WALK_CUH
#define RL_KERNELS_CUDA_WALK_CUH

#include "core/divider.h"
#include "core/loop.h"

namespace ropelab {

struct Dividers {
    rl_divider of[RL_MAX_DIMS];
};

// They serve a loop of at most INT32_MAX steps; a longer one gets none.
inline Dividers dividers_of(const rl_loop &loop) {
    Dividers dividers = {};
    for (int32_t dim = 0; dim < loop.ndim && loop.count <= INT32_MAX; dim++)
        dividers.of[dim] = rl_divider_make(loop.shape[dim]);
    return dividers;
}

__device__ __forceinline__ rl_loop_offsets locate_in_32_bits(const rl_loop &loop,
                                                             const Dividers &dividers,
                                                             uint32_t step) {
    rl_loop_offsets at = {};
#pragma unroll
    for (int dim = 0; dim < RL_MAX_DIMS; dim++) {
        if (dim == loop.ndim)
            break;
        const uint32_t index = rl_take_digit(&step, dividers.of[dim]);
#pragma unroll
        for (int i = 0; i < RL_LOOP_OPERANDS; i++)
            at.of[i] += index * loop.operand[i].strides[dim];
    }
    return at;
}

__device__ __forceinline__ rl_loop_offsets locate(const rl_loop &loop, const Dividers &dividers,
                                                  int64_t step) {
    return loop.count <= INT32_MAX ? locate_in_32_bits(loop, dividers, (uint32_t)step)
                                   : rl_loop_locate(&loop, step);
}

} // namespace ropelab

#endif
