#include "ops/rope/launch.h"

#include "ops/rope/tuning.h"

rl_status rl_require_gpu_config(const rl_rope_config *wanted, int32_t element_bytes) {
    const int32_t bytes = wanted->vector_bytes, heads = wanted->heads_per_thread;
    RL_REQUIRE(!wanted->threads, "config.threads applies only on a CPU");
    RL_REQUIRE(!bytes || (bytes >= element_bytes && bytes <= RL_WIDEST_VECTOR_BYTES &&
                          (bytes & (bytes - 1)) == 0),
               "config.vector_bytes must be a power of two from %d to %d, got %d", element_bytes,
               RL_WIDEST_VECTOR_BYTES, bytes);
    RL_REQUIRE(heads >= 0 && heads <= RL_MAX_HEADS_PER_THREAD && (heads & (heads - 1)) == 0,
               "config.heads_per_thread must be a power of two up to %d, got %d",
               RL_MAX_HEADS_PER_THREAD, heads);
    RL_REQUIRE(wanted->block_size >= 0 && wanted->block_size <= RL_MAX_BLOCK_SIZE &&
                   wanted->block_size % RL_WARP == 0,
               "config.block_size must be a multiple of %d up to %d, got %d", RL_WARP,
               RL_MAX_BLOCK_SIZE, wanted->block_size);
    RL_REQUIRE(wanted->stage_bytes >= 0 && wanted->stage_bytes <= RL_MAX_STAGE_BYTES,
               "config.stage_bytes can be at most %d, got %d", RL_MAX_STAGE_BYTES,
               wanted->stage_bytes);
    return RL_OK;
}

static rl_status require_width(int32_t wanted_bytes, int32_t widest_bytes) {
    if (wanted_bytes > widest_bytes)
        return RL_FAIL(RL_ERROR_UNSUPPORTED,
                       "config.vector_bytes can be at most %d with this alignment, these strides "
                       "and this slice, got %d",
                       widest_bytes, wanted_bytes);
    return RL_OK;
}

static bool try_direct(rl_fused_plan *plan, const rl_rope_problem *problem, rl_rope_config config,
                       int32_t widest, int32_t multiprocessors) {
    rl_tune_direct(&config, problem, widest, multiprocessors);
    plan->kernel = RL_KERNEL_DIRECT;
    plan->config = config;
    return rl_direct_plan_make(&plan->direct, problem, &config);
}

static bool try_staged(rl_fused_plan *plan, const rl_rope_problem *problem, rl_rope_config config,
                       int32_t multiprocessors) {
    plan->kernel = RL_KERNEL_STAGED;
    plan->config = config;
    return rl_staged_plan_make(&plan->staged, problem, &plan->config, multiprocessors);
}

rl_status rl_fused_plan_make(rl_fused_plan *plan, const rl_rope_problem *problem,
                             const rl_rope_config *wanted, int32_t multiprocessors) {
    const int32_t size = rl_size_of(problem->dtype), widest = rl_direct_widest(problem);
    RL_TRY(rl_require_gpu_config(wanted, size));
    /* There the staged kernel's vectors run along the heads. */
    const bool needs_staging = wanted->stage_bytes || (rl_has_swapped_side(problem) &&
                                                       wanted->vector_bytes > widest * size);
    const bool can_be_direct = !needs_staging && rl_direct_path(problem, widest) != RL_PATH_NONE;
    if (can_be_direct) {
        RL_TRY(require_width(wanted->vector_bytes, widest * size));
        const bool is_open = !wanted->vector_bytes && !wanted->heads_per_thread;
        if (is_open && rl_tune_stages(problem, widest, multiprocessors) &&
            try_staged(plan, problem, *wanted, multiprocessors))
            return RL_OK;
        if (try_direct(plan, problem, *wanted, widest, multiprocessors))
            return RL_OK;
    }
    if (try_staged(plan, problem, *wanted, multiprocessors))
        return require_width(wanted->vector_bytes, plan->config.vector_bytes);
    if (wanted->stage_bytes)
        return RL_FAIL(RL_ERROR_UNSUPPORTED,
                       "config.stage_bytes needs a row of each tensor to fit in %d bytes, and "
                       "fewer than 2^31 tiles",
                       RL_MAX_STAGE_BYTES);
    plan->kernel = RL_KERNEL_NAIVE;
    plan->config = (rl_rope_config){0};
    return RL_OK;
}

const char *rl_fused_kernel_name(const rl_fused_plan *plan) {
    if (plan->kernel != RL_KERNEL_STAGED)
        return plan->kernel == RL_KERNEL_DIRECT ? "direct" : "naive";
    return plan->staged.grid.loads_in_bulk || plan->staged.grid.stores_in_bulk ? "bulk" : "staged";
}
