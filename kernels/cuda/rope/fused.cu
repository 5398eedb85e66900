// Plans the fused kernel's launches, and issues them.
#include "cuda/rope/kernels.cuh"

#include <atomic>

namespace ropelab {
namespace {

// Code built for an older GPU lacks Hopper's instructions, even on a newer one.
rl_status runs_hopper_code(rl_device device, bool *answer) {
    static std::atomic<int> ptx_versions[RL_MAX_GPUS];
    if (!ptx_versions[device]) {
        cudaFuncAttributes attributes;
        RL_TRY_CUDA(
            cudaFuncGetAttributes(&attributes, staged_kernel_for(RL_F32, RL_STAGED_PHASE, 1)));
        ptx_versions[device] = attributes.ptxVersion;
    }
    *answer = ptx_versions[device] >= 90;
    return RL_OK;
}

rl_status make_plan(rl_fused_plan *plan, const rl_gpu *gpu, rl_rope_problem *problem,
                    const rl_rope_config *config) {
    rl_treat_batch_as_heads(problem);
    RL_TRY(rl_fused_plan_make(plan, problem, config, gpu->info.processors));
    bool has_bulk_copies = true;
    if (plan->kernel == RL_KERNEL_STAGED)
        RL_TRY(runs_hopper_code(problem->device, &has_bulk_copies));
    if (!has_bulk_copies)
        plan->staged.grid.loads_in_bulk = plan->staged.grid.stores_in_bulk = false;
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
    const auto select = problem->dtype == RL_F32    ? direct_kernel_f32
                        : problem->dtype == RL_F16  ? direct_kernel_f16
                        : problem->dtype == RL_BF16 ? direct_kernel_bf16
                                                    : nullptr;
    if (!select)
        return RL_FAIL(RL_ERROR_UNSUPPORTED, "fused has no kernel for %s",
                       rl_dtype_name(problem->dtype));
    if (plan.kernel == RL_KERNEL_STAGED) {
        const rl_staged_plan &staged = plan.staged;
        launch.shared_bytes = staged.shared_bytes;
        return launch.run_grid(
            dim3((unsigned)staged.blocks), dim3((unsigned)launch.block),
            staged_kernel_for(problem->dtype, staged.angles, staged.tokens_at_once), staged.grid,
            prepared);
    }
    const rl_direct_plan &direct = plan.direct;
    launch.shared_bytes = direct.shared_bytes;
    return launch.run_grid(dimensions(direct.blocks), dimensions(direct.threads),
                           select(direct, problem->slice.interleaved), direct.grid, prepared);
}

} // namespace ropelab

const rl_rope_kernels rl_cuda_rope_kernels = {
    ropelab::rope_config, ropelab::rope_fused,     ropelab::rope_naive,
    ropelab::rope_tables, ropelab::rope_reference,
};
