// Plans the prologue's launches, and issues them. Also here: the last step of any backward.
#include "core/tensor.h"
#include "cuda/prologue/kernels.cuh"
#include "cuda/prologue/unit.cuh"

namespace ropelab {
namespace {

rl_status make_plan(Launch *launch, rl_prologue_plan *plan, rl_prologue_problem *prepared,
                    const rl_prologue_problem *problem, const rl_rope_config *config) {
    *prepared = *problem;
    RL_TRY(prepare(launch, &problem->rope, &prepared->rope));
    RL_TRY(rl_gpu_claim_report(launch->gpu, rl_prologue_explain_finding, &prepared->report));
    RL_TRY(rl_prologue_plan_make(plan, prepared, config, launch->gpu->info.processors));
    return config->overlap ? require_overlap(problem->rope.device) : RL_OK;
}

rl_status choose(const rl_prologue_problem *problem, rl_prologue_choice *choice) {
    static const char *const names[] = {"direct", "plain", "vector", "general"};
    Launch launch;
    rl_prologue_plan plan;
    rl_prologue_problem prepared;
    RL_TRY(make_plan(&launch, &plan, &prepared, problem, &choice->config));
    *choice = {plan.config, names[plan.kernel], plan.workspace_floats};
    return RL_OK;
}

struct Gradients {
    rl_gradient each[RL_PROLOGUE_TENSORS * RL_AFFINE];
};

constexpr uint32_t summing_block = RL_WARP * RL_WARP;

// Sums each gradient's partial rows, in a fixed order. A block is a power of two of columns wide,
// up to a warp, and the grid has a row for each gradient.
__global__ void __launch_bounds__(summing_block)
    summing_kernel(const __grid_constant__ Gradients gradients) {
    __shared__ float of_warps[RL_WARP][RL_WARP + 1];
    const rl_gradient &gradient = gradients.each[blockIdx.y];
    const uint32_t first = blockIdx.x * blockDim.x, count = gradient.count;
    const uint32_t thread = threadIdx.y * blockDim.x + threadIdx.x;
    const uint32_t warp = thread / RL_WARP, lane = thread % RL_WARP;
    const uint32_t rows = first + threadIdx.x < count ? gradient.partial_rows : 0;
    const float *column = gradient.partials + first + threadIdx.x;
    overlap_with_neighbours();
    float sum = 0;
#pragma unroll 1
    for (uint32_t row = threadIdx.y; row < rows;) {
        float terms[8];
#pragma unroll
        for (float &term : terms) {
            term = row < rows ? column[(uint64_t)row * count] : 0;
            row += blockDim.y;
        }
#pragma unroll
        for (const float term : terms)
            sum += term;
    }
    for (uint32_t distance = blockDim.x; distance < RL_WARP; distance *= 2)
        sum += __shfl_xor_sync(0xffffffff, sum, (int)distance);
    of_warps[lane][warp] = sum;
    __syncthreads();
    if (warp >= blockDim.x || first + warp >= count)
        return;
    sum = sum_warp(of_warps[warp][lane]);
    if (lane == 0)
        rl_store_f32(gradient.data, gradient.dtype, first + warp, sum);
}

rl_status sum_gradients(Launch *launch, const rl_prologue_problem &problem) {
    Gradients gradients = {};
    uint32_t count = 0;
    int64_t columns = 0;
    for (int32_t index = 0; index < problem.parts; index++)
        for (const rl_gradient &gradient : problem.part[index].gradient)
            if (gradient.data) {
                gradients.each[count++] = gradient;
                columns = rl_max(columns, gradient.count);
            }
    const uint32_t width = columns > 512 ? RL_WARP : 8; // few columns need many rows at once
    launch->shared_bytes = 0;
    launch->overlap = require_overlap(problem.rope.device) == RL_OK;
    return launch->run_grid(dim3((unsigned)rl_ceil_div(columns, width), count),
                            dim3(width, summing_block / width), summing_kernel, gradients);
}

rl_status run(const rl_prologue_problem *problem, const rl_rope_config *config,
              const rl_tensor *workspace) {
    Launch launch;
    rl_prologue_plan plan;
    rl_prologue_problem prepared;
    RL_TRY(make_plan(&launch, &plan, &prepared, problem, config));
    __attribute__((cleanup(rl_tensor_release))) rl_tensor pooled = {};
    if (plan.workspace_floats > 0) {
        // The pool hands memory on in the order of the library's stream.
        if (!workspace && !problem->rope.stream) {
            RL_TRY(
                rl_tensor_empty(&pooled, 1, &plan.workspace_floats, RL_F32, problem->rope.device));
            RL_TRY(rl_tensor_use(&pooled, "workspace"));
            workspace = &pooled;
        }
        RL_REQUIRE(workspace && rl_tensor_numel(workspace) >= plan.workspace_floats,
                   "this backward needs a workspace of %lld floats",
                   (long long)plan.workspace_floats);
        rl_prologue_assign_workspace(&prepared, (float *)workspace->data);
    }
    launch.shared_bytes = plan.shared_bytes;
    launch.overlap = config->overlap;
    PrologueLauncher *const launcher = plan.kernel == RL_PROLOGUE_GENERAL  ? prologue_general
                                       : problem->rope.backward            ? prologue_backward
                                       : plan.kernel == RL_PROLOGUE_DIRECT ? prologue_direct
                                                                           : prologue_forward;
    RL_TRY(launcher(launch, plan, prepared));
    return plan.workspace_floats > 0 ? sum_gradients(&launch, prepared) : RL_OK;
}

} // namespace
} // namespace ropelab

const rl_prologue_kernels rl_cuda_prologue_kernels = {ropelab::choose, ropelab::run};
