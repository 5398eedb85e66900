// The angles of one lane of the direct kernel, at a whole position on one axis.
//
// A lane holds two vectors of WIDTH channels, numbered 0 to 2 WIDTH - 1, which make WIDTH pairs.
#ifndef RL_KERNELS_CUDA_DIRECT_ANGLES_CUH
#define RL_KERNELS_CUDA_DIRECT_ANGLES_CUH

#include "cuda/pack.cuh"
#include "ops/rope/launch.h"
#include "ops/rope/rotation.h"

namespace ropelab {

template <int WIDTH, bool INTERLEAVED>
struct Lane {
    static constexpr int width = WIDTH;
    // Interleaved, each vector holds whole pairs, so the lane's pairs come in two runs.
    static constexpr int run = INTERLEAVED && WIDTH > 1 ? WIDTH / 2 : WIDTH;
    uint32_t index, pairs;

    __device__ __forceinline__ static constexpr int u(int i) {
        return INTERLEAVED ? 2 * i : i;
    }

    __device__ __forceinline__ static constexpr int v(int i) {
        return INTERLEAVED ? 2 * i + 1 : i + WIDTH;
    }

    __device__ __forceinline__ int32_t pair(int i) const {
        return (int32_t)(index * run + i % run + (i < run ? 0 : pairs / 2));
    }

    template <typename E, typename Value>
    __device__ __forceinline__ void read_pairs(const E *array, Value (&out)[WIDTH]) const {
#pragma unroll
        for (int first = 0; first < WIDTH; first += run) {
            const auto pack = Pack<E, run>::load(array + pair(first));
#pragma unroll
            for (int i = 0; i < run; i++)
                out[first + i] = pack[i];
        }
    }

    // A table's row, as the values for each pair's two channels.
    template <typename E>
    __device__ __forceinline__ void read_row(const E *row, bool full_width, float (&for_u)[WIDTH],
                                             float (&for_v)[WIDTH]) const {
        if (full_width) {
            const Pack<E, WIDTH> packs[] = {Pack<E, WIDTH>::load(row + index * WIDTH),
                                            Pack<E, WIDTH>::load(row + (index * WIDTH + pairs))};
#pragma unroll
            for (int i = 0; i < WIDTH; i++) {
                for_u[i] = packs[u(i) / WIDTH][u(i) % WIDTH];
                for_v[i] = packs[v(i) / WIDTH][v(i) % WIDTH];
            }
        } else {
            read_pairs(row, for_u);
#pragma unroll
            for (int i = 0; i < WIDTH; i++)
                for_v[i] = for_u[i];
        }
    }
};

// Out of line, because it is rare and would otherwise be repeated for every channel.
inline __device__ __noinline__ float moderate_angle(float angle) {
    return rl_moderate_angle(angle);
}

// Finds the thread's token on one axis.
struct OnOneAxis {
    uint32_t low, high; // of the position

    // In words, since widening an id would wait for it before the next loads had started.
    __device__ __forceinline__ void load(const rl_direct_grid &grid, const rl_direct_work &work) {
        const uint64_t at = grid.origin + rl_direct_position_steps(&grid, blockIdx.z, work.token);
        low = (uint32_t)at, high = (uint32_t)(at >> 32);
        if (grid.positions & RL_POSITION_I32)
            asm volatile("ld.global.ca.u32 %0, [%1];" : "=r"(low) : "l"(at));
        if (grid.positions == RL_POSITION_I64)
            asm volatile("ld.global.ca.u32 %0, [%1 + 4];" : "=r"(high) : "l"(at));
    }

    __device__ __forceinline__ rl_token find_token(const rl_direct_grid &grid,
                                                   const rl_rope_problem &problem,
                                                   const rl_direct_work &work, bool seeks) const {
        const rl_batch_seq place = rl_unfold(&grid.lines, blockIdx.z, work.token);
        if (seeks)
            return rl_find_token(&problem, place.batch, place.seq);
        const uint32_t top = grid.positions == RL_POSITION_I32 ? (int32_t)low >> 31 : high;
        return {(int64_t)((uint64_t)top << 32 | low), place.batch, place.seq, true};
    }
};

template <int WIDTH>
struct Turn {
    rl_matrix matrix[WIDTH] = {};
    bool is_far = false; // only then do the exponents count: see rl_gain
    int32_t exponent[WIDTH];
};

template <bool COARSE, int WIDTH>
__device__ __forceinline__ void turn_by(const rl_direct_grid &grid, const uint32_t (&phase)[WIDTH],
                                        Turn<WIDTH> &turn) {
#pragma unroll
    for (int i = 0; i < WIDTH; i++) {
        const rl_sincos angle = rl_sincos_of_phase(phase[i], COARSE);
        const float c = grid.cos_scale * angle.cos, s = grid.sin_scale * angle.sin;
        turn.matrix[i] = rl_matrix{c, -s, s, c};
    }
}

// `read_plan` is safe before the previous kernel has ended. `start` comes before the loads of the
// rows, and `find` after them; it gives false for a token that passes through.
template <rl_angle_path PATH, typename T, typename L>
struct Angles;

// Out of line, so that it stays behind a branch.
inline __device__ __noinline__ uint32_t high_phase(int64_t position, const uint64_t *turns_high) {
    return rl_high_phase(position, *turns_high);
}

template <bool SEEKS, typename T, typename L>
struct FromTurns {
    // Few positions need their high word, but on a few tokens a branch costs more than its terms.
    static constexpr bool is_branchless = !SEEKS && L::width <= 4;
    uint64_t turns[L::width], turns_high[L::width];
    OnOneAxis place = {};

    __device__ __forceinline__ void read_plan(const rl_direct_grid &grid, L lane) {
        lane.read_pairs(grid.turns, turns);
        if (is_branchless)
            lane.read_pairs(grid.turns + (grid.pairs + (L::width == 1 ? grid.pairs % 2 : 0)),
                            turns_high);
    }

    __device__ __forceinline__ void start(const rl_direct_grid &grid, const rl_direct_work &work) {
        if (!SEEKS)
            place.load(grid, work);
    }

    __device__ __forceinline__ bool find(const rl_direct_grid &grid, const rl_rope_problem &problem,
                                         const rl_direct_work &work, L lane,
                                         Turn<L::width> &turn) const {
        const rl_token token = place.find_token(grid, problem, work, SEEKS);
        uint32_t phase[L::width];
#pragma unroll
        for (int i = 0; i < L::width; i++)
            phase[i] = rl_phase((uint32_t)token.position, turns[i]) +
                       (is_branchless ? rl_high_phase(token.position, turns_high[i]) : 0);
        if (!is_branchless && RL_RARELY(token.position >> 32)) {
#pragma unroll
            for (int i = 0; i < L::width; i++)
                phase[i] += high_phase(token.position, problem.angles.turns_high + lane.pair(i));
        }
        turn_by<sizeof(T) == 2>(grid, phase, turn);
        return token.rotates;
    }
};

template <typename T, typename L>
struct Angles<RL_PATH_TURNS, T, L> : FromTurns<false, T, L> {};

template <typename T, typename L>
struct Angles<RL_PATH_OVERLAPPED_TURNS, T, L> : FromTurns<false, T, L> {};

template <typename T, typename L>
struct Angles<RL_PATH_SOUGHT_TURNS, T, L> : FromTurns<true, T, L> {};

// Angles from memory. `Source::read` is for a token that rotates, and tables of one type.
template <typename Source, typename L>
struct FromMemory {
    OnOneAxis place;

    __device__ __forceinline__ void read_plan(const rl_direct_grid &, L) {}

    __device__ __forceinline__ void start(const rl_direct_grid &grid, const rl_direct_work &work) {
        place.load(grid, work);
    }

    __device__ __forceinline__ bool find(const rl_direct_grid &grid, const rl_rope_problem &problem,
                                         const rl_direct_work &work, L lane,
                                         Turn<L::width> &turn) const {
        const rl_rope_angles &angles = problem.angles;
        rl_token token =
            place.find_token(grid, problem, work, grid.positions == RL_POSITION_SOUGHT);
        if (angles.source >= RL_FROM_ANGLE_TABLE)
            rl_check_table_row(&angles, &token, problem.report, work.leads_token);
        if (!token.rotates || !work.rotates)
            return false;
        rl_pair_angles read[L::width];
        Source::read(angles, lane, token, read);
#pragma unroll
        for (int i = 0; i < L::width; i++)
            turn.matrix[i] = rl_rotation(read[i], angles.amplitude, problem.backward);
        return true;
    }
};

template <typename T, typename L>
struct F32Angles {
    __device__ __forceinline__ static void evaluate(float (&angle)[L::width], rl_sincos *out) {
        float largest = 0;
#pragma unroll
        for (int i = 0; i < L::width; i++)
            largest = fmaxf(largest, fabsf(angle[i]));
        if (largest > RL_MODERATE_ANGLE) {
#pragma unroll
            for (int i = 0; i < L::width; i++)
                angle[i] = moderate_angle(angle[i]);
        }
#pragma unroll
        for (int i = 0; i < L::width; i++)
            out[i] = rl_sincos_of_moderate_angle(angle[i], sizeof(T) == 2);
    }

    __device__ __forceinline__ static void read(const rl_rope_angles &angles, L lane,
                                                const rl_token &token, rl_pair_angles *out) {
        float for_u[L::width], for_v[L::width];
        const int64_t row = rl_table_offset(&angles.cos, token.batch, token.position);
        if (angles.source == RL_FROM_F32_PRODUCT) {
            lane.read_pairs(angles.frequencies, for_u);
#pragma unroll
            for (int i = 0; i < L::width; i++)
                for_u[i] = for_v[i] = (float)token.position * for_u[i];
        } else if (sizeof(T) == 4 || angles.table_dtype == RL_F32) {
            lane.read_row((const float *)angles.cos.data + row, true, for_u, for_v);
        } else {
            lane.read_row((const T *)angles.cos.data + row, true, for_u, for_v);
        }
        bool halves_differ = false;
#pragma unroll
        for (int i = 0; i < L::width; i++)
            halves_differ |= for_u[i] != for_v[i];
        rl_sincos values[L::width];
        evaluate(for_u, values);
#pragma unroll
        for (int i = 0; i < L::width; i++)
            out[i].u = out[i].v = values[i];
        if (halves_differ) {
            evaluate(for_v, values);
#pragma unroll
            for (int i = 0; i < L::width; i++)
                out[i].v = values[i];
        }
    }
};

template <typename T, typename L>
struct CosSin {
    template <typename E>
    __device__ __forceinline__ static void read_as(const rl_rope_angles &angles, L lane,
                                                   const rl_token &token, rl_pair_angles *out) {
        const E *cos =
            (const E *)angles.cos.data + rl_table_offset(&angles.cos, token.batch, token.position);
        const E *sin =
            (const E *)angles.sin.data + rl_table_offset(&angles.sin, token.batch, token.position);
        float cos_u[L::width], cos_v[L::width], sin_u[L::width], sin_v[L::width];
        if (angles.full_width) { // one branch for both tables, so that their loads overlap
            lane.read_row(cos, true, cos_u, cos_v);
            lane.read_row(sin, true, sin_u, sin_v);
        } else {
            lane.read_row(cos, false, cos_u, cos_v);
            lane.read_row(sin, false, sin_u, sin_v);
        }
#pragma unroll
        for (int i = 0; i < L::width; i++)
            out[i] = {{sin_u[i], cos_u[i]}, {sin_v[i], cos_v[i]}};
    }

    __device__ __forceinline__ static void read(const rl_rope_angles &angles, L lane,
                                                const rl_token &token, rl_pair_angles *out) {
        if (sizeof(T) == 4 || angles.table_dtype == RL_F32)
            read_as<float>(angles, lane, token, out);
        else
            read_as<T>(angles, lane, token, out);
    }
};

template <typename T, typename L>
struct Angles<RL_PATH_F32_ANGLES, T, L> : FromMemory<F32Angles<T, L>, L> {};

template <typename T, typename L>
struct Angles<RL_PATH_COS_SIN, T, L> : FromMemory<CosSin<T, L>, L> {};

} // namespace ropelab

#endif
