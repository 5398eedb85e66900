// Plans the fused kernel's launches, and issues them.
#include "cuda/rope/fused.cuh"

namespace ropelab {
namespace {

rl_status make_plan(rl_fused_plan *plan, const rl_gpu *gpu, rl_rope_problem *problem,
                    const rl_rope_config *config) {
    rl_treat_batch_as_heads(problem);
    return rl_fused_plan_make(plan, problem, config, {gpu->info.processors, INT32_MAX});
}

// Code built for an older GPU does not wait for the kernel before it, even on a newer one.
template <typename Kernel>
rl_status require_overlap(const Launch &launch, Kernel kernel) {
    static thread_local Kernel checked;
    if (!launch.overlap || kernel == checked)
        return RL_OK;
    cudaFuncAttributes attributes;
    RL_TRY_CUDA(cudaFuncGetAttributes(&attributes, kernel));
    if (attributes.ptxVersion < 90)
        return RL_FAIL(RL_ERROR_UNSUPPORTED,
                       "config.overlap needs a GPU, and a build, for sm_90 or later");
    checked = kernel;
    return RL_OK;
}

} // namespace

rl_status rope_config(const rl_rope_problem *problem, rl_rope_config *config) {
    Launch launch;
    rl_rope_problem prepared;
    RL_TRY(prepare(&launch, problem, &prepared));
    rl_fused_plan plan;
    RL_TRY(make_plan(&plan, launch.gpu, &prepared, config));
    *config = plan.config;
    return RL_OK;
}

rl_status rope_fused(const rl_rope_problem *problem, const rl_rope_config *config) {
    Launch launch;
    rl_rope_problem prepared;
    RL_TRY(prepare(&launch, problem, &prepared));
    rl_fused_plan plan;
    RL_TRY(make_plan(&plan, launch.gpu, &prepared, config));
    launch.block = plan.config.block_size;
    launch.overlap = plan.grid.overlap;
    const auto select = problem->dtype == RL_F32    ? fused_kernel_f32
                        : problem->dtype == RL_F16  ? fused_kernel_f16
                        : problem->dtype == RL_BF16 ? fused_kernel_bf16
                                                    : nullptr;
    if (!select)
        return RL_FAIL(RL_ERROR_UNSUPPORTED, "fused has no kernel for %s",
                       rl_dtype_name(problem->dtype));
    if (plan.is_direct) {
        const rl_direct_plan &direct = plan.direct;
        const DirectKernel kernel =
            direct_kernel_for(plan, problem->dtype, problem->slice.interleaved);
        RL_TRY(require_overlap(launch, kernel));
        return launch.run_grid(dim3(direct.grid[0], direct.grid[1], direct.grid[2]),
                               dim3(direct.block[0], direct.block[1]), kernel, direct.problem);
    }

    const FusedKernel kernel = select(plan, problem->slice.interleaved);
    RL_TRY(require_overlap(launch, kernel));
    rl_fused_grid grid;
    for (int64_t index = 0; rl_fused_plan_grid(&plan, index, &grid); index++)
        RL_TRY(launch.run(grid.threads, kernel, prepared, grid));
    return RL_OK;
}

} // namespace ropelab

const rl_rope_kernels rl_cuda_rope_kernels = {
    ropelab::rope_config, ropelab::rope_fused,     ropelab::rope_naive,
    ropelab::rope_tables, ropelab::rope_reference,
};
