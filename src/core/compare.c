/* Comparisons: checked here, run by a device's kernels. */
#include "core/tensor.h"

rl_status rl_tolerance_require(const rl_tolerance *tolerance) {
    RL_REQUIRE(tolerance, "the tolerance is missing");
    RL_REQUIRE(tolerance->atol >= 0 && tolerance->rtol >= 0 &&
                   isfinite(tolerance->atol + tolerance->rtol),
               "atol and rtol must be finite and not negative");
    RL_REQUIRE(tolerance->arithmetic >= RL_ARITHMETIC_EXACT &&
                   tolerance->arithmetic <= RL_ARITHMETIC_STEPS,
               "%d is not a kind of arithmetic", tolerance->arithmetic);
    return RL_OK;
}

rl_status rl_tensor_compare_within(const rl_tensor *got, const rl_tensor *want,
                                   const rl_tolerance *tolerance, double ulps,
                                   const rl_tensor *atol, rl_verdict *verdict) {
    RL_TRY(rl_tolerance_require(tolerance));
    RL_REQUIRE(ulps >= 0 && isfinite(ulps), "ulps must be finite and not negative");
    RL_REQUIRE(verdict, "the verdict is missing");
    RL_TRY(rl_tensor_use(got, "got"));
    RL_TRY(rl_tensor_use_on(want, "want", got->device));
    RL_REQUIRE(rl_tensor_has_shape(got, want->ndim, want->shape),
               "got and want must have one shape, but are %s and %s", rl_tensor_text(got).text,
               rl_tensor_text(want).text);
    RL_TEMPORARY(each);
    if (atol) {
        RL_TRY(rl_tensor_use_on(atol, "atol", got->device));
        RL_TRY(rl_tensor_expand(&each, atol, got->ndim, got->shape));
    }
    const rl_comparison job = {.loop = rl_loop_make(RL_ROW_MAJOR, got, want, atol ? &each : NULL),
                               .tolerance = *tolerance,
                               .ulps = ulps,
                               .has_atol = atol != NULL};
    *verdict = rl_verdict_empty();
    return job.loop.count ? rl_backend_of(got->device)->kernels->compare(&job, verdict) : RL_OK;
}

rl_status rl_tensor_compare(const rl_tensor *got, const rl_tensor *want,
                            const rl_tolerance *tolerance, rl_verdict *verdict) {
    return rl_tensor_compare_within(got, want, tolerance, 0, NULL, verdict);
}
