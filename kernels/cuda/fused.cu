// Plans the fused kernel's launches, and issues them.
#include "cuda/fused.cuh"

namespace ropelab {
namespace {

rl_status make_plan(rl_fused_plan *plan, const rl_gpu *gpu, rl_rope_problem *problem,
                    const rl_rope_config *config) {
    rl_fused_treat_batch_as_heads(problem);
    return rl_fused_plan_make(plan, problem, config, {gpu->info.processors, INT32_MAX});
}

// Code built for an older GPU does not wait for the kernel before it, even on a newer one.
rl_status require_overlap(FusedKernel kernel) {
    static thread_local FusedKernel checked;
    if (kernel == checked)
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
    const auto select = problem->dtype == RL_F32   ? fused_kernel_f32
                        : problem->dtype == RL_F16 ? fused_kernel_f16
                                                   : fused_kernel_bf16;
    const FusedKernel kernel = select(plan, problem->slice.interleaved);
    launch.block = plan.config.block_size;
    launch.overlap = plan.grid.overlap;
    if (launch.overlap)
        RL_TRY(require_overlap(kernel));
    rl_fused_grid grid;
    for (int64_t index = 0; rl_fused_plan_grid(&plan, index, &grid); index++)
        RL_TRY(launch.run(grid.threads, kernel, prepared, grid));
    return RL_OK;
}

} // namespace ropelab
