#include "core/fill.h"
#include "cuda/kernels.cuh"

namespace ropelab {
namespace {

__global__ void fill_kernel(const __grid_constant__ rl_loop loop,
                            const __grid_constant__ rl_fill fill) {
    for_each_index(loop.count, [&](int64_t index) {
        rl_fill_element(&loop.operand[0], rl_loop_locate(&loop, index).of[0], &fill, index);
    });
}

} // namespace

rl_status fill(const rl_loop *loop, const rl_fill *fill) {
    Launch launch;
    RL_TRY(prepare(&launch, loop->device));
    return launch.run(rl_min(loop->count, 4 * launch.resident_threads()), fill_kernel, *loop,
                      *fill);
}

} // namespace ropelab
