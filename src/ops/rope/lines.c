#include "ops/rope/lines.h"

rl_lines rl_lines_of(const rl_rope_problem *problem, int64_t enough) {
    const int64_t *strides = problem->operand[0].y_strides;
    const int64_t sizes[] = {[RL_BATCH] = problem->batch, [RL_SEQ] = problem->seq};
    const bool follow_seq =
        problem->batch == 1 || (problem->seq > 1 && strides[RL_SEQ] <= strides[RL_BATCH]);
    const int32_t along = follow_seq ? RL_SEQ : RL_BATCH, across = follow_seq ? RL_BATCH : RL_SEQ;
    const int64_t all = sizes[along] * sizes[across];
    bool join = sizes[along] < enough && all <= INT32_MAX;
    for (int32_t i = 0; i < RL_ROPE_MAX_TENSORS && problem->operand[i].heads; i++) {
        const int64_t *x = problem->operand[i].x_strides, *y = problem->operand[i].y_strides;
        join &= x[across] == x[along] * sizes[along] && y[across] == y[along] * sizes[along];
    }
    return (rl_lines){along, across, (uint32_t)(join ? 1 : sizes[across]),
                      (uint32_t)(join ? all : sizes[along]),
                      rl_divider_make(join ? rl_max(1, sizes[along]) : INT64_C(1) << 31)};
}

bool rl_heads_are_inner(const rl_rope_problem *problem, const rl_lines *lines) {
    const rl_rope_operand *first = &problem->operand[0];
    return lines->tokens <= 1 || first->y_strides[RL_HEAD] < first->y_strides[lines->along];
}
