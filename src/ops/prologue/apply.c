/* The prologue's entry points. */
#include "ops/prologue/call.h"

static const rl_prologue_kernels *kernels_of(const rl_prologue_problem *problem) {
    return RL_FOR_DEVICE(problem->rope.device, &rl_cpu_prologue_kernels, &rl_cuda_prologue_kernels);
}

rl_status rl_prologue_explain_finding(int32_t finding, long long value, long long limit) {
    (void)finding;
    return RL_FAIL(RL_ERROR_ARGUMENT, "slot %lld is past the end of the cache, which has %lld",
                   value, limit);
}

/* No kernel sees a tensor with no elements, but its weights' gradients are sums all the same. */
static rl_status zero_empty_sums(const rl_prologue_call *call) {
    for (int32_t index = 0; index < RL_PROLOGUE_TENSORS; index++) {
        const rl_prologue_tensor *part = &call->tensor[index];
        const rl_tensor *sums[] = {part->dweight, part->dbias};
        for (int32_t i = 0; i < RL_AFFINE; i++) {
            if (!sums[i] || rl_tensor_numel(part->x) > 0)
                continue;
            if (call->rotation->stream)
                return RL_FAIL(RL_ERROR_UNSUPPORTED,
                               "the weights' gradients of an empty %s need ropelab's own stream",
                               rl_prologue_names[index].x);
            RL_TRY(rl_tensor_fill(sums[i], &(rl_fill){.kind = RL_FILL_CONSTANT}));
        }
    }
    return RL_OK;
}

rl_status rl_prologue_apply(const rl_rope *rope, const rl_norm *norm,
                            const rl_prologue_call *call) {
    RL_TRY(rl_prologue_require(rope, norm, call));
    rl_prologue_problem problem;
    RL_TRY(rl_prologue_describe(&problem, rope, norm, call));
    RL_TRY(zero_empty_sums(call));
    if (problem.parts == 0)
        return RL_OK;
    return kernels_of(&problem)->run(&problem, &call->rotation->config, call->workspace);
}

rl_status rl_prologue_choose(const rl_rope *rope, const rl_norm *norm, const rl_prologue_call *call,
                             rl_prologue_choice *choice) {
    RL_TRY(rl_prologue_require(rope, norm, call));
    RL_REQUIRE(choice, "the choice is missing");
    rl_prologue_problem problem;
    RL_TRY(rl_prologue_describe(&problem, rope, norm, call));
    *choice = (rl_prologue_choice){.config = call->rotation->config};
    return kernels_of(&problem)->choose(&problem, choice);
}
