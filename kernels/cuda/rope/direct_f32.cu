#include "cuda/rope/direct.cuh"

namespace ropelab {

DirectKernel direct_kernel_f32(const rl_direct_plan &plan, bool interleaved) {
    return select_width<float>(plan, interleaved);
}

} // namespace ropelab
