// The fused kernel for the commonest problems, with the least code: see rope/direct.h.
#include "cuda/rope/fused.cuh"

namespace ropelab {
namespace {

__device__ __forceinline__ char *token_in(const rl_direct_side &side) {
    return side.data + (uint64_t)blockIdx.y * side.inner + (uint64_t)blockIdx.z * side.outer;
}

__device__ __forceinline__ int64_t position_of(const rl_direct_problem &problem) {
    const rl_direct_side &ids = problem.ids;
    if (!ids.data)
        return rl_wrapping_add(problem.offset, blockIdx.y * ids.inner + blockIdx.z * ids.outer);
    const char *id = token_in(ids);
    return problem.ids_are_i64 ? *(const int64_t *)id : *(const int32_t *)id;
}

template <typename T, typename L>
__device__ __forceinline__ void matrices_from_turns(const rl_direct_problem &problem, L lane,
                                                    const uint64_t *turns, int64_t position,
                                                    rl_matrix *matrix) {
    uint32_t phase[L::width];
#pragma unroll
    for (int i = 0; i < L::width; i++)
        phase[i] = rl_phase((uint32_t)position, turns[i]);
    if (position >> 32) {
#pragma unroll
        for (int i = 0; i < L::width; i++)
            phase[i] += rl_high_phase(position, problem.turns_high[lane.pair(i)]);
    }
#pragma unroll
    for (int i = 0; i < L::width; i++) {
        const rl_sincos angle = rl_sincos_of_phase(phase[i], sizeof(T) == 2);
        const float c = problem.cos_scale * angle.cos, s = problem.sin_scale * angle.sin;
        matrix[i] = {c, -s, s, c};
    }
}

// False for a position outside the table, whose token passes through.
template <rl_angle_path PATH, typename T, typename L>
__device__ __forceinline__ bool matrices_from_tables(const rl_direct_problem &problem, L lane,
                                                     rl_matrix *matrix) {
    const int64_t position = position_of(problem);
    const uint32_t batch = problem.seq_is_inner ? blockIdx.z : blockIdx.y;
    const uint32_t seq = problem.seq_is_inner ? blockIdx.y : blockIdx.z;
    rl_token token = {position, position, position, batch, seq, true};
    if (PATH == RL_PATH_COS_SIN || problem.angles.source == RL_FROM_ANGLE_TABLE)
        rl_check_table_row(&problem.angles, &token, problem.report,
                           (blockIdx.x | threadIdx.x | threadIdx.y) == 0);
    if (!token.rotates)
        return false;
    rl_pair_angles angles[L::width];
    Angles<PATH, T, L>::compute(problem, lane, token, angles);
#pragma unroll
    for (int i = 0; i < L::width; i++)
        matrix[i] = rl_rotation(angles[i], problem.angles.amplitude, problem.backward);
    return true;
}

template <typename T, int WIDTH, int HEADS, bool INTERLEAVED, rl_angle_path PATH>
__global__ void __launch_bounds__(RL_MAX_BLOCK_SIZE, 2)
    direct_kernel(const __grid_constant__ rl_direct_problem problem) {
    using L = Lane<WIDTH, INTERLEAVED>;
    using Row = Pack<T, WIDTH>;
    constexpr bool from_turns = PATH == RL_PATH_TURNS;
    const uint32_t group = blockIdx.x * blockDim.y + threadIdx.y;
    if (group >= problem.groups)
        return;
    const L lane = {threadIdx.x, problem.pairs};
    [[maybe_unused]] uint64_t turns[WIDTH];
    if constexpr (from_turns)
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

    rl_matrix matrix[WIDTH];
    bool rotates = true;
    if constexpr (from_turns)
        matrices_from_turns<T>(problem, lane, turns, position_of(problem), matrix);
    else
        rotates = matrices_from_tables<PATH, T>(problem, lane, matrix);

    char *y = token_in(operand.y) + (uint64_t)head * operand.y.head;
#pragma unroll
    for (uint32_t h = 0; h < HEADS; h++, y += operand.y.head) {
        if (h == 0 || head + h < (uint32_t)operand.heads) {
            if (rotates)
                rotate<L, from_turns>(first[h], second[h], matrix);
            first[h].store((T *)y + lane.index * WIDTH);
            second[h].store((T *)y + (lane.index * WIDTH + lane.pairs));
        }
    }
}

template <typename T, int WIDTH, int HEADS, bool INTERLEAVED>
DirectKernel select_direct_path(rl_angle_path path) {
    if (path == RL_PATH_F32_ANGLES)
        return direct_kernel<T, WIDTH, HEADS, INTERLEAVED, RL_PATH_F32_ANGLES>;
    if (path == RL_PATH_COS_SIN)
        return direct_kernel<T, WIDTH, HEADS, INTERLEAVED, RL_PATH_COS_SIN>;
    return direct_kernel<T, WIDTH, HEADS, INTERLEAVED, RL_PATH_TURNS>;
}

template <typename T, int WIDTH, int HEADS>
DirectKernel select_direct_pairing(rl_angle_path path, bool interleaved) {
    return interleaved ? select_direct_path<T, WIDTH, HEADS, true>(path)
                       : select_direct_path<T, WIDTH, HEADS, false>(path);
}

template <typename T, int WIDTH = RL_DIRECT_MAX_WIDTH>
DirectKernel select_direct(const rl_fused_plan &plan, bool interleaved) {
    if constexpr (WIDTH > 2) {
        if (plan.width < WIDTH)
            return select_direct<T, WIDTH / 2>(plan, interleaved);
    }
    if constexpr (WIDTH * sizeof(T) < RL_WIDEST_VECTOR_BYTES) {
        if (plan.config.heads_per_thread == 4)
            return select_direct_pairing<T, WIDTH, 4>(plan.path, interleaved);
    }
    return plan.heads_at_once == 2 ? select_direct_pairing<T, WIDTH, 2>(plan.path, interleaved)
                                   : select_direct_pairing<T, WIDTH, 1>(plan.path, interleaved);
}

} // namespace

DirectKernel direct_kernel_for(const rl_fused_plan &plan, rl_dtype dtype, bool interleaved) {
    return dtype == RL_F32   ? select_direct<float>(plan, interleaved)
           : dtype == RL_F16 ? select_direct<f16>(plan, interleaved)
                             : select_direct<bf16>(plan, interleaved);
}

} // namespace ropelab
