// The prologue's kernels for the GPU.
#ifndef RL_KERNELS_CUDA_PROLOGUE_CUH
#define RL_KERNELS_CUDA_PROLOGUE_CUH

#include "cuda/rope/kernels.cuh"
#include "ops/prologue/launch.h"

namespace ropelab {

using PrologueKernel = void (*)(rl_prologue_problem, rl_prologue_grid);

PrologueKernel prologue_vector_kernel(const rl_prologue_problem &problem, int32_t vector);
PrologueKernel prologue_general_kernel(bool backward);

// Sums each gradient's partial rows, in a fixed order. Its blocks are a warp of columns wide and
// `summing_rows` high, and its grid has a row for each gradient.
constexpr int32_t summing_rows = 16;
PrologueKernel prologue_summing_kernel();

} // namespace ropelab

#endif
