// The angles of one lane of the direct kernel, for a token at any place: see rope/site.h.
#ifndef RL_KERNELS_CUDA_DIRECT_SITES_CUH
#define RL_KERNELS_CUDA_DIRECT_SITES_CUH

#include "cuda/rope/direct_angles.cuh"
#include "cuda/rope/kernels.cuh"
#include "ops/rope/gather.h"

namespace ropelab {

__device__ __forceinline__ rl_site find_site(const rl_direct_grid &grid,
                                             const rl_rope_problem &problem,
                                             const rl_direct_work &work) {
    const rl_batch_seq place = rl_unfold(&grid.lines, blockIdx.z, work.token);
    return rl_find_site(&problem, place.batch, place.seq, work.leads_token);
}

// Adds one term, whose frequencies are in the row at `row`. Past the first, its axis is known.
template <typename L>
__device__ __forceinline__ void
add_phases(uint32_t (&phase)[L::width], const rl_rope_problem &problem, const rl_site &site, L lane,
           const uint64_t (&turns)[L::width], int32_t row, uint32_t term) {
    const auto axis = [&](int i) { return term ? term : (uint32_t)turns[i]; };
#pragma unroll
    for (int i = 0; i < L::width; i++)
        phase[i] += rl_phase((uint32_t)RL_ON_AXIS(site.whole, axis(i)), turns[i]);
    if (problem.uses & RL_USES_FRACTIONS) {
        double rates[L::width];
        lane.read_pairs(problem.axes.phase_rates + row, rates);
#pragma unroll
        for (int i = 0; i < L::width; i++)
            phase[i] += rl_phase_of_fraction(RL_ON_AXIS(site.fraction, axis(i)), rates[i]);
    }
    if (RL_RARELY((site.whole[0] | site.whole[1] | site.whole[2] | site.whole[3]) >> 32)) {
#pragma unroll
        for (int i = 0; i < L::width; i++)
            phase[i] += rl_high_phase(RL_ON_AXIS(site.whole, axis(i)),
                                      problem.angles.turns_high[row + lane.pair(i)]);
    }
}

template <typename T, typename L>
struct Angles<RL_PATH_AXES, T, L> {
    uint64_t turns[L::width];

    __device__ __forceinline__ void read_plan(const rl_direct_grid &grid, L lane) {
        lane.read_pairs(grid.turns, turns);
    }

    __device__ __forceinline__ void start(const rl_direct_grid &, const rl_direct_work &) {}

    __device__ __forceinline__ bool find(const rl_direct_grid &grid, const rl_rope_problem &problem,
                                         const rl_direct_work &work, L lane,
                                         Turn<L::width> &turn) const {
        const rl_site site = find_site(grid, problem, work);
        uint32_t phase[L::width] = {};
        add_phases(phase, problem, site, lane, turns, 0, 0);
        turn_by<sizeof(T) == 2>(grid, phase, turn);
        return site.rotates;
    }
};

template <typename T, typename L>
struct Angles<RL_PATH_MIXED, T, L> {
    __device__ __forceinline__ void read_plan(const rl_direct_grid &, L) {}

    __device__ __forceinline__ void start(const rl_direct_grid &, const rl_direct_work &) {}

    __device__ __forceinline__ static bool find(const rl_direct_grid &grid,
                                                const rl_rope_problem &problem,
                                                const rl_direct_work &work, L lane,
                                                Turn<L::width> &turn) {
        const rl_rope_axes &axes = problem.axes;
        const int32_t row = (int32_t)work.head * axes.head_step;
        uint64_t turns[RL_ROPE_MAX_AXES][L::width];
#pragma unroll
        for (int32_t term = 0; term < RL_ROPE_MAX_AXES; term++)
            if (term == 0 || term < axes.terms)
                lane.read_pairs(grid.turns + (row + term * axes.term_step), turns[term]);
        const rl_site site = find_site(grid, problem, work);
        uint32_t phase[L::width] = {};
#pragma unroll
        for (int32_t term = 0; term < RL_ROPE_MAX_AXES; term++)
            if (term == 0 || term < axes.terms)
                add_phases(phase, problem, site, lane, turns[term], row + term * axes.term_step,
                           term);
        if (!(problem.uses & RL_USES_XPOS)) {
            turn_by<sizeof(T) == 2>(grid, phase, turn);
            return site.rotates;
        }
#pragma unroll
        for (int i = 0; i < L::width; i++) {
            const rl_gain gain = rl_gain_of_pair(
                &problem, &site, problem.operand[work.operand].is_key, lane.pair(i));
            // xPos's own rounding leaves no room for a coarse sine.
            const rl_sincos angle = rl_sincos_of_phase(phase[i], false);
            turn.matrix[i] = rl_rotation({angle, angle}, gain.scale, problem.backward);
            turn.exponent[i] = gain.exponent;
            turn.is_far |= gain.exponent != 0;
        }
        return site.rotates;
    }
};

template <typename T, typename L>
struct Angles<RL_PATH_GATHERED, T, L> {
    uint64_t axes[L::width] = {};

    __device__ __forceinline__ void start(const rl_direct_grid &, const rl_direct_work &) {}

    __device__ __forceinline__ void read_plan(const rl_direct_grid &grid, L lane) {
        if (grid.turns)
            lane.read_pairs(grid.turns, axes);
    }

    __device__ __forceinline__ bool find(const rl_direct_grid &grid, const rl_rope_problem &problem,
                                         const rl_direct_work &work, L lane,
                                         Turn<L::width> &turn) const {
        const rl_rope_angles &angles = problem.angles;
        const rl_site site = find_site(grid, problem, work);
        if (!site.rotates || !work.rotates)
            return false;
        // A full table's columns are the channels of the slice.
        const auto channel = [&](int nth) {
            return (int32_t)((nth < L::width ? work.first : work.second) - grid.rotating) +
                   nth % L::width;
        };
        rl_entries entries[L::width];
        rl_pair_angles read[L::width];
#pragma unroll
        for (int i = 0; i < L::width; i++)
            entries[i] =
                rl_entries_of(&angles, site.batch, (uint32_t)RL_ON_AXIS(site.whole, axes[i]),
                              lane.pair(i), {channel(L::u(i)), channel(L::v(i))});
        if (angles.source == RL_FROM_COS_SIN)
            rl_gather_cos_sin(read, &angles, dtype_of<T>, entries, L::width);
        else
            rl_gather_angles(read, &angles, dtype_of<T>, entries, L::width);
#pragma unroll
        for (int i = 0; i < L::width; i++)
            turn.matrix[i] = rl_rotation(read[i], angles.amplitude, problem.backward);
        return true;
    }
};

} // namespace ropelab

#endif
