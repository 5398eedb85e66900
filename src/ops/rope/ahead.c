#include "ops/rope/ahead.h"

static bool follows_lines(const rl_rope_problem *problem, const rl_rope_operand *operand,
                          const rl_lines *lines) {
    const int64_t *strides = operand->x_strides, channels = problem->slice.head_dim;
    const int64_t token = operand->heads * channels;
    const int64_t last =
        (operand->heads - 1) * strides[RL_HEAD] + (channels - 1) * strides[RL_CHANNEL];
    return last == token - 1 && strides[lines->along] == token &&
           (lines->count == 1 || strides[lines->across] == token * lines->tokens);
}

rl_ahead rl_ahead_of(const rl_rope_problem *problem, const rl_lines *lines, int64_t blocks) {
    const rl_rope_operand *operands = problem->operand;
    const int64_t head_bytes = (int64_t)problem->batch * problem->seq * problem->slice.head_dim *
                               rl_size_of(problem->dtype);
    const int64_t bytes = head_bytes * ((int64_t)operands[0].heads + operands[1].heads);
    const rl_ahead none = {0};
    if (bytes < 4 * (int64_t)RL_AHEAD_BYTES || blocks > INT32_MAX ||
        (problem->inplace && 2 * problem->slice.pairs < problem->slice.head_dim))
        return none;
    const int64_t lead = 1 + blocks * RL_AHEAD_BYTES / bytes;
    rl_ahead ahead = {.blocks = (uint32_t)(blocks - lead)};
    for (int32_t i = 0; i < RL_ROPE_MAX_TENSORS && operands[i].heads; i++) {
        if (!follows_lines(problem, &operands[i], lines))
            return none;
        const int64_t whole_lines =
            rl_max(0, head_bytes * operands[i].heads / RL_CACHE_LINE_BYTES - 1);
        const int64_t step = (whole_lines << RL_AHEAD_FRACTION_BITS) / blocks;
        ahead.step[i] = (uint32_t)step;
        ahead.start[i] = (const char *)operands[i].x +
                         -(uintptr_t)operands[i].x % RL_CACHE_LINE_BYTES +
                         (lead * step >> RL_AHEAD_FRACTION_BITS) * RL_CACHE_LINE_BYTES;
    }
    return ahead;
}
