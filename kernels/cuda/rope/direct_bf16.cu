#include "cuda/rope/direct.cuh"

namespace ropelab {

DirectKernel direct_kernel_bf16(const rl_direct_plan &plan, bool interleaved) {
    return select_width<bf16>(plan, interleaved);
}

} // namespace ropelab
