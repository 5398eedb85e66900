/* Chooses the inner loop for a tensor. */
#include "cpu/rope/rows.h"

#include <stdlib.h>

/* Streaming stores skip the read of each output line, but only pay where they fill whole lines. */
static bool should_stream(const rl_rope_problem *problem, const rl_rope_operand *operand) {
    const rl_rope_slice slice = problem->slice;
    const int64_t size = rl_size_of(problem->dtype), row_bytes = slice.head_dim * size;
    const int64_t rows = (int64_t)problem->batch * problem->seq * operand->heads;
    if (problem->inplace || rows * row_bytes < RL_STREAMED_BYTES)
        return false;
    uint64_t edges = (uintptr_t)operand->y | (uint64_t)row_bytes;
    bool rows_abut = false;
    for (int32_t axis = 0; axis < RL_CHANNEL; axis++) {
        edges |= (uint64_t)(operand->y_strides[axis] * size);
        rows_abut |= operand->y_strides[axis] == slice.head_dim;
    }
    return edges % (rows_abut ? RL_STREAM_BYTES : RL_CACHE_LINE) == 0 &&
           slice.offset * size % RL_STREAM_BYTES == 0 &&
           slice.pairs * (slice.interleaved ? 2 : 1) % RL_LANES == 0;
}

rl_status rl_choose_rows(rl_rotate_rows **chosen, const rl_rope_problem *problem) {
    const char *setting = getenv("ROPELAB_PORTABLE");
    const bool portable = setting && strcmp(setting, "1") == 0;
    RL_REQUIRE(portable || !setting || !*setting || strcmp(setting, "0") == 0,
               "ROPELAB_PORTABLE must be 0 or 1, got \"%s\"", setting);
    for (int32_t i = 0; i < RL_ROPE_MAX_TENSORS; i++) {
        const rl_rope_operand *operand = &problem->operand[i];
        const bool adjacent =
            operand->x_strides[RL_CHANNEL] == 1 && operand->y_strides[RL_CHANNEL] == 1;
        rl_rotate_rows *fast =
            adjacent && !portable ? rl_avx2_rows(should_stream(problem, operand)) : NULL;
        chosen[i] = fast ? fast : rl_rotate_rows_portable;
    }
    return RL_OK;
}
