// The fused kernel for the commonest problems, with the least code: see rope/direct.h.
#include "cuda/fused.cuh"

namespace ropelab {
namespace {

__device__ __forceinline__ char *token_in(const rl_direct_side &side) {
    return side.data + (uint64_t)blockIdx.y * side.inner + (uint64_t)blockIdx.z * side.outer;
}

__device__ __forceinline__ int64_t position_of(const rl_direct_problem &problem) {
    const rl_direct_side &ids = problem.ids;
    if (!ids.data)
        return rl_wrapping_add(problem.offset, blockIdx.y * ids.inner + blockIdx.z * ids.outer);
    return problem.ids_are_i64 ? *(const int64_t *)token_in(ids) : *(const int32_t *)token_in(ids);
}

template <typename T, int WIDTH, int HEADS, bool INTERLEAVED>
__global__ void __launch_bounds__(RL_MAX_BLOCK_SIZE, 2)
    direct_kernel(const __grid_constant__ rl_direct_problem problem) {
    using L = Lane<WIDTH, INTERLEAVED>;
    using Row = Pack<T, WIDTH>;
    const uint32_t group = blockIdx.x * blockDim.y + threadIdx.y;
    if (group >= problem.groups)
        return;
    const L lane = {threadIdx.x, problem.pairs};
    uint64_t turns[WIDTH];
    lane.read_pairs(problem.turns, turns);
    if (problem.overlap)
        overlap_with_neighbours();

    const bool is_k = group >= problem.q_groups;
    const auto &operand = problem.operand[is_k];
    const uint32_t head = (group - (is_k ? problem.q_groups : 0)) * HEADS;
    const char *x = token_in(operand.x) + (uint64_t)head * operand.x.head;
    Row first[HEADS], second[HEADS];
#pragma unroll
    for (uint32_t h = 0; h < HEADS; h++, x += operand.x.head) {
        if (h == 0 || head + h < (uint32_t)operand.heads) {
            first[h] = Row::load((const T *)x + lane.index * WIDTH);
            second[h] = Row::load((const T *)x + (lane.index * WIDTH + lane.pairs));
        }
    }

    const int64_t position = position_of(problem);
    uint32_t phase[WIDTH];
#pragma unroll
    for (int i = 0; i < WIDTH; i++)
        phase[i] = rl_phase((uint32_t)position, turns[i]);
    if (position >> 32) {
#pragma unroll
        for (int i = 0; i < WIDTH; i++)
            phase[i] += rl_high_phase(position, problem.turns_high[lane.pair(i)]);
    }
    rl_matrix matrix[WIDTH];
#pragma unroll
    for (int i = 0; i < WIDTH; i++) {
        const rl_sincos angle = sincos_of_phase<T>(phase[i]);
        const float c = problem.cos_scale * angle.cos, s = problem.sin_scale * angle.sin;
        matrix[i] = {c, -s, s, c};
    }

    char *y = token_in(operand.y) + (uint64_t)head * operand.y.head;
#pragma unroll
    for (uint32_t h = 0; h < HEADS; h++, y += operand.y.head) {
        if (h == 0 || head + h < (uint32_t)operand.heads) {
            rotate<L, true>(first[h], second[h], matrix);
            first[h].store((T *)y + lane.index * WIDTH);
            second[h].store((T *)y + (lane.index * WIDTH + lane.pairs));
        }
    }
}

template <typename T, int WIDTH = 16 / sizeof(T)>
DirectKernel select_direct(const rl_fused_plan &plan, bool interleaved) {
    if constexpr (WIDTH > 2) {
        if (plan.width < WIDTH)
            return select_direct<T, WIDTH / 2>(plan, interleaved);
    }
    if (plan.heads_at_once == 2)
        return interleaved ? direct_kernel<T, WIDTH, 2, true> : direct_kernel<T, WIDTH, 2, false>;
    return interleaved ? direct_kernel<T, WIDTH, 1, true> : direct_kernel<T, WIDTH, 1, false>;
}

} // namespace

DirectKernel direct_kernel_for(const rl_fused_plan &plan, rl_dtype dtype, bool interleaved) {
    return dtype == RL_F32   ? select_direct<float>(plan, interleaved)
           : dtype == RL_F16 ? select_direct<f16>(plan, interleaved)
                             : select_direct<bf16>(plan, interleaved);
}

} // namespace ropelab
