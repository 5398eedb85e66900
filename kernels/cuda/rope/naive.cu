// The simplest RoPE: one thread for each element.
#include "cuda/rope/kernels.cuh"
#include "ops/rope/simple.h"

namespace ropelab {
namespace {

__global__ void naive_kernel(const __grid_constant__ rl_rope_problem problem) {
    rl_check_boundaries(&problem, thread_index(), thread_count());
    for_each_index(rl_naive_elements(&problem),
                   [&](int64_t element) { rl_naive_element(&problem, element); });
}

} // namespace

rl_status rope_naive(const rl_rope_problem *problem) {
    Launch launch;
    rl_rope_problem prepared;
    RL_TRY(prepare(&launch, problem, &prepared));
    return launch.run(rl_naive_elements(problem), naive_kernel, prepared);
}

} // namespace ropelab
