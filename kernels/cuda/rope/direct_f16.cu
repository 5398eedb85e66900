#include "cuda/rope/direct.cuh"

namespace ropelab {

DirectKernel direct_kernel_f16(const rl_direct_plan &plan, bool interleaved) {
    return select_width<f16>(plan, interleaved);
}

} // namespace ropelab
