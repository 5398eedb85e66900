#include "cuda/rope/fused.cuh"

namespace ropelab {

FusedKernel fused_kernel_bf16(const rl_fused_plan &plan, bool interleaved) {
    return select_kernel<bf16>(plan, interleaved);
}

} // namespace ropelab
