// Plans the prologue's launches, and issues them.
#include "core/tensor.h"
#include "cuda/prologue/kernels.cuh"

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
    Launch launch;
    rl_prologue_plan plan;
    rl_prologue_problem prepared;
    RL_TRY(make_plan(&launch, &plan, &prepared, problem, &choice->config));
    *choice = {plan.config, plan.vector > 1 ? "vector" : "general", plan.workspace_floats};
    return RL_OK;
}

rl_status sum_gradients(Launch *launch, const rl_prologue_problem &problem,
                        const rl_prologue_grid &grid) {
    int64_t columns = 0;
    for (int32_t index = 0; index < problem.parts; index++)
        for (const rl_gradient &gradient : problem.part[index].gradient)
            columns = rl_max(columns, gradient.count);
    launch->shared_bytes = 0;
    launch->overlap = false;
    return launch->run_grid(
        dim3((unsigned)rl_ceil_div(columns, RL_WARP), problem.parts * RL_AFFINE),
        dim3(RL_WARP, summing_rows), prologue_summing_kernel(), problem, grid);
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
    launch.overlap = plan.grid.overlap;
    const PrologueKernel kernel = plan.vector > 1 ? prologue_vector_kernel(prepared, plan.vector)
                                                  : prologue_general_kernel(problem->rope.backward);
    RL_TRY(launch.run_grid(dim3(plan.blocks), dim3((unsigned)plan.config.block_size), kernel,
                           prepared, plan.grid));
    return plan.workspace_floats > 0 ? sum_gradients(&launch, prepared, plan.grid) : RL_OK;
}

} // namespace
} // namespace ropelab

const rl_prologue_kernels rl_cuda_prologue_kernels = {ropelab::choose, ropelab::run};
