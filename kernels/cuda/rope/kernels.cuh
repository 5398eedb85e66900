// RoPE's kernels for the GPU.
#ifndef RL_KERNELS_CUDA_ROPE_CUH
#define RL_KERNELS_CUDA_ROPE_CUH

#include "cuda/kernels.cuh"
#include "cuda/pack.cuh"
#include "ops/rope/kernels.h"
#include "ops/rope/launch.h"

namespace ropelab {

rl_status rope_config(const rl_rope_problem *problem, rl_rope_config *config, const char **kernel);
rl_status rope_fused(const rl_rope_problem *problem, const rl_rope_config *config);
rl_status rope_naive(const rl_rope_problem *problem);
rl_status rope_tables(const rl_rope_problem *problem, const rl_rope_tables *tables);
rl_status rope_reference(const rl_reference *job, rl_verdict *verdict);

template <typename T>
constexpr rl_dtype dtype_of = std::is_same_v<T, f16>    ? RL_F16
                              : std::is_same_v<T, bf16> ? RL_BF16
                                                        : RL_F32;

// Each dtype has a file of its own, so that they compile side by side.
using DirectKernel = void (*)(rl_direct_grid, rl_rope_problem);
DirectKernel direct_kernel_f32(const rl_direct_plan &plan, bool interleaved);
DirectKernel direct_kernel_f16(const rl_direct_plan &plan, bool interleaved);
DirectKernel direct_kernel_bf16(const rl_direct_plan &plan, bool interleaved);

using StagedKernel = void (*)(rl_staged_grid, rl_rope_problem);
StagedKernel staged_kernel_for(rl_dtype dtype, rl_staged_angles angles, int32_t tokens_at_once);

rl_status require_overlap(rl_device device);

// Programmatic dependent launch: lets the next kernel start, then waits for the one before to end.
__device__ __forceinline__ void overlap_with_neighbours() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// For one thread of each block: see rope/ahead.h.
__device__ __forceinline__ void look_ahead([[maybe_unused]] const rl_ahead &ahead,
                                           [[maybe_unused]] uint32_t block) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
#pragma unroll
    for (int tensor = 0; tensor < RL_ROPE_MAX_TENSORS && block < ahead.blocks; tensor++) {
        const rl_stretch stretch = rl_stretch_ahead(&ahead, tensor, block);
        if (stretch.bytes)
            asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(stretch.start),
                         "r"(stretch.bytes));
    }
#endif
}

// Also gives the problem as the kernels take it: with somewhere to report.
inline rl_status prepare(Launch *launch, const rl_rope_problem *problem,
                         rl_rope_problem *prepared) {
    RL_TRY(prepare(launch, problem->device));
    launch->stream = problem->stream;
    *prepared = *problem;
    return rl_gpu_claim_report(launch->gpu, rl_rope_explain_finding, &prepared->report);
}

} // namespace ropelab

#endif
