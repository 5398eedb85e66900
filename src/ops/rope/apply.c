/* The table of implementations, and the entry points that run them. */
#include "ops/rope/call.h"

static rl_status run_fused(const rl_rope *rope, const rl_rope_call *call,
                           const rl_rope_problem *problem) {
    (void)rope;
    return rl_rope_kernels_of(problem->device)->fused(problem, &call->config);
}

static rl_status run_naive(const rl_rope *rope, const rl_rope_call *call,
                           const rl_rope_problem *problem) {
    (void)rope, (void)call;
    return rl_rope_kernels_of(problem->device)->naive(problem);
}

static const struct implementation {
    const char *name;
    rl_arithmetic arithmetic;
    bool supports_config, supports_stream;
    rl_status (*run)(const rl_rope *, const rl_rope_call *, const rl_rope_problem *);
} implementations[RL_IMPL_COUNT] = {
    [RL_IMPL_FUSED] = {"fused", RL_ARITHMETIC_EXACT, true, true, run_fused},
    [RL_IMPL_NAIVE] = {"naive", RL_ARITHMETIC_EXACT, false, true, run_naive},
    /* Its temporaries come from a pool that assumes the library's stream. */
    [RL_IMPL_UNFUSED] = {"unfused", RL_ARITHMETIC_DTYPE, false, false, rl_rope_unfused},
};

static bool is_impl(int32_t impl) {
    return impl >= 0 && impl < RL_IMPL_COUNT;
}

const char *rl_rope_impl_name(int32_t impl) {
    return is_impl(impl) ? implementations[impl].name : NULL;
}

rl_arithmetic rl_rope_impl_arithmetic(int32_t impl) {
    return is_impl(impl) ? implementations[impl].arithmetic : RL_ARITHMETIC_EXACT;
}

static rl_status require_support(const rl_rope_call *call) {
    RL_REQUIRE(is_impl(call->impl), "%d is not an implementation", call->impl);
    const struct implementation *impl = &implementations[call->impl];
    static const rl_rope_config no_config;
    if (!impl->supports_config && memcmp(&call->config, &no_config, sizeof no_config) != 0)
        return RL_FAIL(RL_ERROR_UNSUPPORTED, "impl %s takes no config", impl->name);
    if (!impl->supports_stream && call->stream)
        return RL_FAIL(RL_ERROR_UNSUPPORTED, "impl %s runs only on ropelab's stream", impl->name);
    return RL_OK;
}

rl_status rl_rope_validate(const rl_rope *rope, const rl_rope_call *call) {
    RL_TRY(rl_rope_require_inputs(rope, call, false));
    RL_TRY(rl_rope_require_outputs(rope, call));
    return require_support(call);
}

rl_status rl_rope_apply(const rl_rope *rope, const rl_rope_call *call) {
    RL_TRY(rl_rope_validate(rope, call));
    rl_rope_problem problem;
    RL_TRY(rl_rope_describe(&problem, rope, call));
    /* With nothing to rotate, only the boundaries are left to check, on their device. */
    if (problem.operand[0].heads == 0)
        return call->cu_seqlens ? run_naive(rope, call, &problem) : RL_OK;
    return implementations[call->impl].run(rope, call, &problem);
}

static rl_status choose(const rl_rope *rope, const rl_rope_call *call, rl_rope_config *config,
                        const char **kernel) {
    RL_TRY(rl_rope_require_inputs(rope, call, false));
    if (call->inplace || call->y[0])
        RL_TRY(rl_rope_require_outputs(rope, call));
    rl_rope_problem problem;
    RL_TRY(rl_rope_describe(&problem, rope, call));
    *config = call->config;
    return rl_rope_kernels_of(problem.device)->config(&problem, config, kernel);
}

rl_status rl_rope_choose_config(const rl_rope *rope, const rl_rope_call *call,
                                rl_rope_config *config) {
    const char *unused;
    return choose(rope, call, config, &unused);
}

rl_status rl_rope_choose_kernel(const rl_rope *rope, const rl_rope_call *call, const char **name) {
    rl_rope_config unused;
    return choose(rope, call, &unused, name);
}
