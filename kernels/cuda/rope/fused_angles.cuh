// The angles of one lane of the fused kernel, from each source.
//
// A lane holds two vectors of WIDTH channels, numbered 0 to 2 WIDTH - 1, which make WIDTH pairs.
#ifndef RL_KERNELS_CUDA_FUSED_ANGLES_CUH
#define RL_KERNELS_CUDA_FUSED_ANGLES_CUH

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

// `prefetch` reads what the plan holds, which is safe before the previous kernel has ended.
// `compute` is for a token that rotates. The two paths that read tables serve the direct kernel
// too.
template <rl_angle_path PATH, typename T, typename L>
struct Angles;

template <typename T, typename L>
struct Angles<RL_PATH_TURNS, T, L> {
    uint64_t turns[L::width];

    __device__ __forceinline__ void prefetch(const rl_rope_problem &problem, L lane) {
        lane.read_pairs(problem.angles.turns, turns);
    }

    __device__ __forceinline__ void compute(const rl_rope_problem &problem, L lane,
                                            const rl_token &token, rl_pair_angles *out) const {
        uint32_t phase[L::width];
        if ((token.t | token.h | token.w) >> 32) {
#pragma unroll
            for (int i = 0; i < L::width; i++)
                phase[i] = rl_phase_at(&problem.angles, lane.pair(i), turns[i],
                                       rl_token_position(&token, turns[i] & RL_AXIS_MASK));
        } else if (problem.angles.has_axes) {
#pragma unroll
            for (int i = 0; i < L::width; i++)
                phase[i] = rl_phase(rl_token_position(&token, turns[i] & RL_AXIS_MASK), turns[i]);
        } else {
#pragma unroll
            for (int i = 0; i < L::width; i++)
                phase[i] = rl_phase((uint32_t)token.t, turns[i]);
        }
#pragma unroll
        for (int i = 0; i < L::width; i++)
            out[i].u = out[i].v = rl_sincos_of_phase(phase[i], sizeof(T) == 2);
    }
};

template <typename T, typename L>
struct Angles<RL_PATH_F32_ANGLES, T, L> {
    __device__ __forceinline__ void prefetch(const rl_rope_problem &, L) {}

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

    template <typename Problem>
    __device__ __forceinline__ static void compute(const Problem &problem, L lane,
                                                   const rl_token &token, rl_pair_angles *out) {
        const rl_rope_angles &angles = problem.angles;
        float for_u[L::width], for_v[L::width];
        if (angles.source == RL_FROM_F32_PRODUCT) {
            lane.read_pairs(angles.frequencies, for_u);
#pragma unroll
            for (int i = 0; i < L::width; i++)
                for_u[i] = for_v[i] = (float)token.t * for_u[i];
        } else {
            const int64_t row = rl_table_offset(&angles.cos, token.batch, token.t);
            lane.read_row((const float *)angles.cos.data + row, true, for_u, for_v);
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
struct Angles<RL_PATH_COS_SIN, T, L> {
    __device__ __forceinline__ void prefetch(const rl_rope_problem &, L) {}

    template <typename E>
    __device__ __forceinline__ static void read(const rl_rope_angles &angles, L lane,
                                                const rl_token &token, rl_pair_angles *out) {
        const E *cos =
            (const E *)angles.cos.data + rl_table_offset(&angles.cos, token.batch, token.t);
        const E *sin =
            (const E *)angles.sin.data + rl_table_offset(&angles.sin, token.batch, token.t);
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

    template <typename Problem>
    __device__ __forceinline__ static void compute(const Problem &problem, L lane,
                                                   const rl_token &token, rl_pair_angles *out) {
        if (sizeof(T) == 4 || problem.angles.table_dtype == RL_F32)
            read<float>(problem.angles, lane, token, out);
        else
            read<T>(problem.angles, lane, token, out);
    }
};

} // namespace ropelab

#endif
