#include "cuda/rope/fused.cuh"

namespace ropelab {

FusedKernel fused_kernel_f32(const rl_fused_plan &plan, bool interleaved) {
    return select_kernel<float>(plan, interleaved);
}

} // namespace ropelab
