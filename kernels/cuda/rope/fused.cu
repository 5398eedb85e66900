// Plans the fused kernel's launches, and issues them.
#include "cuda/rope/fused.cuh"

#include <atomic>

namespace ropelab {
namespace {

// Code built for an older GPU lacks Hopper's instructions, even on a newer one.
rl_status runs_hopper_code(rl_device device, bool *answer) {
    static std::atomic<int> ptx_versions[RL_MAX_GPUS];
    if (!ptx_versions[device]) {
        cudaFuncAttributes attributes;
        RL_TRY_CUDA(cudaFuncGetAttributes(&attributes, staged_kernel_for(RL_F32, true)));
        ptx_versions[device] = attributes.ptxVersion;
    }
    *answer = ptx_versions[device] >= 90;
    return RL_OK;
}

rl_status make_plan(rl_fused_plan *plan, const rl_gpu *gpu, rl_rope_problem *problem,
                    const rl_rope_config *config) {
    rl_treat_batch_as_heads(problem);
    RL_TRY(rl_fused_plan_make(plan, problem, config, {gpu->info.processors, INT32_MAX}));
    if (plan->kernel == RL_KERNEL_STAGED && plan->staged.bulk)
        RL_TRY(runs_hopper_code(problem->device, &plan->staged.bulk));
    return RL_OK;
}

} // namespace

rl_status require_overlap(rl_device device) {
    bool possible;
    RL_TRY(runs_hopper_code(device, &possible));
    if (!possible)
        return RL_FAIL(RL_ERROR_UNSUPPORTED,
                       "config.overlap needs a GPU, and a build, for sm_90 or later");
    return RL_OK;
}

rl_status rope_config(const rl_rope_problem *problem, rl_rope_config *config, const char **kernel) {
    Launch launch;
    rl_rope_problem prepared;
    RL_TRY(prepare(&launch, problem, &prepared));
    rl_fused_plan plan;
    RL_TRY(make_plan(&plan, launch.gpu, &prepared, config));
    *config = plan.config;
    *kernel = rl_fused_kernel_name(&plan);
    return RL_OK;
}

rl_status rope_fused(const rl_rope_problem *problem, const rl_rope_config *config) {
    Launch launch;
    rl_rope_problem prepared;
    RL_TRY(prepare(&launch, problem, &prepared));
    rl_fused_plan plan;
    RL_TRY(make_plan(&plan, launch.gpu, &prepared, config));
    if (plan.kernel == RL_KERNEL_NAIVE)
        return rope_naive(problem);
    launch.block = plan.config.block_size;
    launch.overlap = plan.config.overlap != 0;
    if (launch.overlap)
        RL_TRY(require_overlap(problem->device));
    const auto select = problem->dtype == RL_F32    ? fused_kernel_f32
                        : problem->dtype == RL_F16  ? fused_kernel_f16
                        : problem->dtype == RL_BF16 ? fused_kernel_bf16
                                                    : nullptr;
    if (!select)
        return RL_FAIL(RL_ERROR_UNSUPPORTED, "fused has no kernel for %s",
                       rl_dtype_name(problem->dtype));
    if (plan.kernel == RL_KERNEL_STAGED) {
        launch.shared_bytes = plan.staged.shared_bytes;
        return launch.run_grid(dim3((unsigned)plan.staged.blocks), dim3((unsigned)launch.block),
                               staged_kernel_for(problem->dtype, plan.staged.bulk), prepared,
                               plan.staged.grid);
    }
    if (plan.kernel == RL_KERNEL_DIRECT) {
        const rl_direct_plan &direct = plan.direct;
        const DirectKernel kernel =
            direct_kernel_for(plan, problem->dtype, problem->slice.interleaved);
        return launch.run_grid(dim3(direct.grid[0], direct.grid[1], direct.grid[2]),
                               dim3(direct.block[0], direct.block[1]), kernel, direct.problem);
    }

    const FusedKernel kernel = select(plan, problem->slice.interleaved);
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
