/* Chooses the inner loop for each tensor. */
#include "cpu/rope/rows.h"

#include <stdlib.h>

/* Sorting the coefficients pays where this many rows share them. */
enum { SPLIT_ROWS = 4 };

/* Whether every stretch of channels that a loop walks is a multiple of `channels` long. */
static bool has_runs_of(const rl_rope_problem *problem, int32_t channels) {
    const int32_t *ends = problem->axes.run_ends;
    const int32_t lengths =
        problem->slice.interleaved ? 2 * ends[0] : ends[0] | ends[1] | ends[2] | ends[3];
    return lengths % channels == 0;
}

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
           slice.offset * size % RL_STREAM_BYTES == 0 && has_runs_of(problem, RL_LANES);
}

static bool has_adjacent_channels(const rl_rope_operand *operand) {
    return !operand->heads ||
           (operand->x_strides[RL_CHANNEL] == 1 && operand->y_strides[RL_CHANNEL] == 1);
}

rl_status rl_choose_rows(rl_row_kernels *chosen, const rl_rope_problem *problem, int64_t sharers) {
    const char *setting = getenv("ROPELAB_PORTABLE");
    const bool portable = setting && strcmp(setting, "1") == 0;
    RL_REQUIRE(portable || !setting || !*setting || strcmp(setting, "0") == 0,
               "ROPELAB_PORTABLE must be 0 or 1, got \"%s\"", setting);
    const bool has_avx2 = !portable && rl_avx2_rows(false, false);
    const bool split = has_avx2 && problem->dtype == RL_BF16 && sharers >= SPLIT_ROWS &&
                       has_runs_of(problem, 2 * RL_LANES) &&
                       has_adjacent_channels(&problem->operand[0]) &&
                       has_adjacent_channels(&problem->operand[1]);
    for (int32_t i = 0; i < RL_ROPE_MAX_TENSORS; i++) {
        const rl_rope_operand *operand = &problem->operand[i];
        chosen->rotate[i] = has_avx2 && has_adjacent_channels(operand)
                                ? rl_avx2_rows(should_stream(problem, operand), split)
                                : rl_rotate_rows_portable;
    }
    chosen->name = chosen->rotate[0] == rl_rotate_rows_portable ? "portable" : "avx2";
    chosen->arrange = split ? rl_avx2_split : NULL;
    return RL_OK;
}
