// The fused kernel: each element is read once and written once, so its limit is a copy.
//
// A thread issues all its loads first, and works out its angles while they are in flight. It owns
// both channels of each of its pairs, so it needs no shared memory and is safe in place. Its heads
// share one set of angles. rope/launch.h divides the work.
#ifndef RL_KERNELS_CUDA_FUSED_CUH
#define RL_KERNELS_CUDA_FUSED_CUH

#include "cuda/rope/fused_angles.cuh"
#include "cuda/rope/kernels.cuh"

namespace ropelab {

using FusedKernel = void (*)(rl_rope_problem, rl_fused_grid);
using DirectKernel = void (*)(rl_direct_problem);

DirectKernel direct_kernel_for(const rl_fused_plan &plan, rl_dtype dtype, bool interleaved);

// Each dtype has a file of its own, so that they compile side by side.
FusedKernel fused_kernel_f32(const rl_fused_plan &plan, bool interleaved);
FusedKernel fused_kernel_f16(const rl_fused_plan &plan, bool interleaved);
FusedKernel fused_kernel_bf16(const rl_fused_plan &plan, bool interleaved);

// One vector of channels for each of a thread's heads.
template <typename T, int WIDTH, int HEADS>
struct Tile {
    using Row = Pack<T, WIDTH>;
    using Column = Pack<T, HEADS>;
    Row row[HEADS];

    // Where a channel lies, from the start of its row.
    __device__ __forceinline__ static int64_t offset(const int64_t *strides, uint32_t channel,
                                                     bool swapped) {
        return WIDTH > 1 && !swapped ? channel : channel * strides[RL_CHANNEL];
    }

    __device__ __forceinline__ uint32_t &word(int i) {
        return row[i / Row::words].word[i % Row::words];
    }

    // `step` leads to the next head or, when swapped, to the next channel. A swapped tile holds
    // columns until `turn_to_rows`, because turning them means waiting for the loads.
    __device__ __forceinline__ void load(const T *from, int64_t step, int32_t heads, bool swapped) {
        if (swapped) {
#pragma unroll
            for (int c = 0; c < WIDTH; c++) {
                const Column column = Column::load(from + c * step);
#pragma unroll
                for (int i = 0; i < Column::words; i++)
                    word(c * Column::words + i) = column.word[i];
            }
            return;
        }
#pragma unroll
        for (int h = 0; h < HEADS; h++)
            if (h == 0 || h < heads)
                row[h] = Row::load(from + h * step);
    }

    __device__ __forceinline__ void turn_to_rows() {
        Tile columns = *this;
#pragma unroll
        for (int c = 0; c < WIDTH; c++) {
            Column column;
#pragma unroll
            for (int i = 0; i < Column::words; i++)
                column.word[i] = columns.word(c * Column::words + i);
#pragma unroll
            for (int h = 0; h < HEADS; h++)
                row[h].append_bits(c, column.bits(h));
        }
    }

    __device__ __forceinline__ void store(T *to, int64_t step, int32_t heads, bool swapped) const {
        if (swapped) {
#pragma unroll
            for (int c = 0; c < WIDTH; c++) {
                Column column;
#pragma unroll
                for (int h = 0; h < HEADS; h++)
                    column.append_bits(h, row[h].bits(c));
                column.store_whole(to + c * step);
            }
            return;
        }
#pragma unroll
        for (int h = 0; h < HEADS; h++)
            if (HEADS == RL_SWAPPED_HEADS)
                row[h].store_whole(to + h * step);
            else if (h == 0 || h < heads)
                row[h].store(to + h * step);
    }
};

// A true rotation's matrix has only two values, which saves registers.
template <typename L, bool TRUE_ROTATION, typename Row>
__device__ __forceinline__ void rotate(Row &first, Row &second, const rl_matrix *matrix) {
    constexpr int width = L::width;
    float y[2 * width];
#pragma unroll
    for (int i = 0; i < width; i++) {
        const float x_u = (L::u(i) < width ? first : second)[L::u(i) % width];
        const float x_v = (L::v(i) < width ? first : second)[L::v(i) % width];
        const rl_matrix &m = matrix[i];
        y[L::u(i)] = fmaf(m.uu, x_u, (TRUE_ROTATION ? -m.vu : m.uv) * x_v);
        y[L::v(i)] = fmaf(TRUE_ROTATION ? m.uu : m.vv, x_v, m.vu * x_u);
    }
    first = Row::round(y);
    second = Row::round(y + width);
}

// Left to itself (0), ptxas chooses well for wide 16-bit vectors, but elsewhere spills a few bytes
// to fit another block. Two blocks mean 64 registers.
constexpr int blocks_to_fit(size_t element_bytes, int width, int heads) {
    if (element_bytes == 2 && width >= 4)
        return 0;
    return heads <= 2 ? 2 : 1;
}

template <typename T, int WIDTH, int HEADS, bool INTERLEAVED, rl_angle_path PATH>
__global__ void __launch_bounds__(RL_MAX_BLOCK_SIZE, blocks_to_fit(sizeof(T), WIDTH, HEADS))
    fused_kernel(const __grid_constant__ rl_rope_problem problem,
                 const __grid_constant__ rl_fused_grid grid) {
    using L = Lane<WIDTH, INTERLEAVED>;
    uint32_t thread = blockIdx.x * blockDim.x + threadIdx.x;
    if (thread >= grid.threads)
        return;
    if (HEADS == RL_SWAPPED_HEADS)
        thread = rl_fused_heads_first(&grid, 2, thread);
    const rl_fused_work work = rl_fused_locate(&grid, problem.slice, WIDTH, HEADS, thread);
    const L lane = {work.rotates ? work.lane : 0, (uint32_t)problem.slice.pairs};
    Angles<PATH, T, L> source;
    source.prefetch(problem, lane);
    if (grid.overlap)
        overlap_with_neighbours();

    using Tile = ropelab::Tile<T, WIDTH, HEADS>;
    const rl_rope_operand &operand = problem.operand[work.operand];
    const int64_t *x_strides = operand.x_strides, *y_strides = operand.y_strides;
    const bool x_swapped = HEADS == RL_SWAPPED_HEADS && grid.x_swapped;
    const bool y_swapped = HEADS == RL_SWAPPED_HEADS && grid.y_swapped;
    const T *x = (const T *)operand.x + rl_row_offset(x_strides, work.batch, work.seq, work.head);
    int32_t heads_left = operand.heads - (int32_t)work.head;
    Tile first, second;
    const auto load = [&] {
        const int64_t step = x_strides[x_swapped ? RL_CHANNEL : RL_HEAD];
        first.load(x + Tile::offset(x_strides, work.first, x_swapped), step, heads_left, x_swapped);
        second.load(x + Tile::offset(x_strides, work.second, x_swapped), step, heads_left,
                    x_swapped);
    };
    load();

    rl_token token = rl_find_token(&problem, work.batch, work.seq);
    if (PATH != RL_PATH_TURNS && problem.angles.source >= RL_FROM_ANGLE_TABLE)
        rl_check_table_row(&problem.angles, &token, problem.report, work.leads_token);
    const bool rotates = work.rotates && token.rotates;
    rl_matrix matrix[WIDTH];
    if (rotates) {
        rl_pair_angles angles[WIDTH];
        source.compute(problem, lane, token, angles);
#pragma unroll
        for (int i = 0; i < WIDTH; i++)
            matrix[i] = rl_rotation(angles[i], problem.angles.amplitude, problem.backward);
    }

    if (x_swapped) {
        first.turn_to_rows();
        second.turn_to_rows();
    }

    T *y = (T *)operand.y + rl_row_offset(y_strides, work.batch, work.seq, work.head);
#pragma unroll 1
    for (;;) {
        if (rotates) {
#pragma unroll
            for (int h = 0; h < HEADS; h++)
                rotate<L, PATH == RL_PATH_TURNS>(first.row[h], second.row[h], matrix);
        }
        const int64_t step = y_strides[y_swapped ? RL_CHANNEL : RL_HEAD];
        first.store(y + Tile::offset(y_strides, work.first, y_swapped), step, heads_left,
                    y_swapped);
        second.store(y + Tile::offset(y_strides, work.second, y_swapped), step, heads_left,
                     y_swapped);
        heads_left -= (int32_t)work.head_step;
        if (HEADS != 2 || heads_left <= 0)
            break;
        x += work.head_step * x_strides[RL_HEAD];
        y += work.head_step * y_strides[RL_HEAD];
        load();
    }
    rl_check_boundaries(&problem, thread, grid.threads);
}

template <typename T, int WIDTH, int HEADS, bool INTERLEAVED>
FusedKernel select_path(rl_angle_path path) {
    if constexpr (WIDTH > 1) {
        if (path == RL_PATH_F32_ANGLES)
            return fused_kernel<T, WIDTH, HEADS, INTERLEAVED, RL_PATH_F32_ANGLES>;
        if (path == RL_PATH_COS_SIN)
            return fused_kernel<T, WIDTH, HEADS, INTERLEAVED, RL_PATH_COS_SIN>;
    }
    return fused_kernel<T, WIDTH, HEADS, INTERLEAVED, RL_PATH_TURNS>;
}

// A lone pair's pairing lies only in its addresses, so it needs one kernel for both.
template <typename T, int WIDTH, int HEADS>
FusedKernel select_pairing(const rl_fused_plan &plan, bool interleaved) {
    return interleaved ? select_path<T, WIDTH, HEADS, (WIDTH > 1)>(plan.path)
                       : select_path<T, WIDTH, HEADS, false>(plan.path);
}

template <typename T, int WIDTH = 16 / sizeof(T)>
FusedKernel select_kernel(const rl_fused_plan &plan, bool interleaved) {
    if constexpr (WIDTH > 1) {
        if (plan.width < WIDTH)
            return select_kernel<T, WIDTH / 2>(plan, interleaved);
    }
    if constexpr (WIDTH * sizeof(T) == 16) {
        if (plan.heads_at_once == RL_SWAPPED_HEADS)
            return select_pairing<T, WIDTH, RL_SWAPPED_HEADS>(plan, interleaved);
    }
    return plan.heads_at_once == 2 ? select_pairing<T, WIDTH, 2>(plan, interleaved)
                                   : select_pairing<T, WIDTH, 1>(plan, interleaved);
}

} // namespace ropelab

#endif
