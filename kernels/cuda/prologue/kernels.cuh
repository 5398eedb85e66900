// The prologue's kernels for the GPU.
#ifndef RL_KERNELS_CUDA_PROLOGUE_CUH
#define RL_KERNELS_CUDA_PROLOGUE_CUH

#include "cuda/rope/kernels.cuh"
#include "ops/prologue/launch.h"

namespace ropelab {

using PrologueLauncher = rl_status(const Launch &launch, const rl_prologue_plan &plan,
                                   const rl_prologue_problem &problem);

PrologueLauncher prologue_direct, prologue_forward, prologue_backward, prologue_general;

} // namespace ropelab

#endif
