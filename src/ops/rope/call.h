/* Checking a call against its plan, and describing it for the kernels. */
#ifndef RL_ROPE_CALL_H
#define RL_ROPE_CALL_H

#include "core/tensor.h"
#include "ops/rope/kernels.h"
#include "ops/rope/plan.h"

/* The tensor as [batch, seq, head, channel]. It borrows the storage: do not release it. */
rl_tensor rl_rope_canonical(int32_t layout, const rl_tensor *tensor);

/* Whether the first dimension of `positions` counts axes. With one axis it may be left out. */
static inline bool rl_ids_have_axes(const rl_rope *rope, const rl_tensor *ids) {
    return rope->positions_have_axes && ids->ndim > (rope->axis_count > 1 ? 1 : 2);
}

/* Whether a token's coordinates may be other than whole. */
static inline bool rl_has_fractions(const rl_rope *rope, const rl_rope_call *call) {
    const rl_rope_grid *grid = call->grid;
    for (int32_t axis = 0; grid && axis < rope->axis_count; axis++)
        if (grid->start[axis] != floor(grid->start[axis]) ||
            grid->step[axis] != floor(grid->step[axis]))
            return true;
    return call->positions && !rl_is_index(call->positions->dtype);
}

/* Checks where the call puts the tokens of `x`, which is canonical. */
rl_status rl_rope_require_places(const rl_rope *rope, const rl_rope_call *call, const rl_tensor *x);

/* Checks the inputs, the positions and the plan's tables. The reference also takes f64 inputs. */
rl_status rl_rope_require_inputs(const rl_rope *rope, const rl_rope_call *call, bool allow_f64);
rl_status rl_rope_require_outputs(const rl_rope *rope, const rl_rope_call *call);

/* For a call that passed the checks. A missing output is described as a dense one at address 0. */
rl_status rl_rope_describe(rl_rope_problem *problem, const rl_rope *rope, const rl_rope_call *call);

/* The chain of separate operations. */
rl_status rl_rope_unfused(const rl_rope *rope, const rl_rope_call *call,
                          const rl_rope_problem *problem);

#endif
