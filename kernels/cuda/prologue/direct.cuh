// What the direct kernels share. They take heads of 64, 128 or 256 that are normed and rotated
// whole, or not at all. A warp has heads of one token, and works out that token's angles for
// itself, so it never waits for another.
#ifndef RL_KERNELS_CUDA_PROLOGUE_DIRECT_CUH
#define RL_KERNELS_CUDA_PROLOGUE_DIRECT_CUH

#include "cuda/prologue/vector.cuh"

namespace ropelab {

template <typename T, int WIDTH, int V>
struct DirectLane {
    static constexpr uint32_t PAIRS = WIDTH / 2, LANES = PAIRS / V, OWN_PAIRS = PAIRS / RL_WARP;
    using Turns = Pack<uint64_t, OWN_PAIRS>;

    const rl_prologue_tiles &tiles;
    const uint32_t in_block = threadIdx.y * LANES + threadIdx.x;
    const uint32_t own_bundle = blockIdx.x * blockDim.y + threadIdx.y;
    // A thread past the last bundle repeats it, for the sake of its warp's angles.
    const uint32_t bundle = min(own_bundle, tiles.last_bundle);
    const rl_part_tiles &part = tiles.part[keep(rl_part_of_bundle(&tiles, bundle))];
    const uint32_t first_pair = in_block % RL_WARP * OWN_PAIRS;
    char *const angles = shared + (uint32_t)(in_block / RL_WARP * rl_angle_offset(PAIRS, V, true));
    const Turns turns = Turns::load(tiles.turns + first_pair);

    RL_DEVICE bool is_taken() const {
        return own_bundle <= tiles.last_bundle;
    }

    template <typename E>
    RL_DEVICE static E *first_run(const rl_steps &steps, rl_row row, uint32_t head) {
        return vector_at<E, V>(steps.data, rl_offset_of(&steps, row, head) + threadIdx.x);
    }

    RL_DEVICE static RawUnit<T, V> load(const T *from) {
        return {{Pack<T, V>::load(from), Pack<T, V>::load(from + PAIRS)}};
    }

    RL_DEVICE static void prefetch(const T *from) {
        prefetch_to_l2(from);
        if (PAIRS * sizeof(T) >= RL_CACHE_LINE_BYTES)
            prefetch_to_l2(from + PAIRS);
    }

    template <typename E>
    RL_DEVICE static void store(E *to, const Unit<V> &unit) {
        store_run<V>(to, unit.at), store_run<V>(to + PAIRS, unit.at + V);
    }

    RL_DEVICE RawUnit<T, V> load_weights() const {
        return part.weighted ? load(vector_at<T, V>(part.weight, threadIdx.x)) : RawUnit<T, V>{};
    }

    RL_DEVICE Unit<V> gain_of(const RawUnit<T, V> &weights) const {
        Unit<V> gain = weights.widen();
#pragma unroll
        for (float &value : gain.at)
            value += part.weighted ? tiles.weight_offset : 1;
        return gain;
    }

    RL_DEVICE RawIndex load_id(rl_row row) const {
        return tiles.ids.data ? RawIndex::load(tiles.ids, row) : RawIndex{};
    }

    RL_DEVICE Turns load_high_turns() const {
        return Turns::load(tiles.turns_high + first_pair);
    }

    RL_DEVICE void share_angles(int64_t position, const Turns &high) const {
        float2 *own = angle_entry<float2, V>(angles, first_pair);
#pragma unroll
        for (int i = 0; i < (int)OWN_PAIRS; i++)
            own[i] = plain_angle<T>(tiles, rl_phase((uint32_t)position, turns[i]) +
                                               rl_high_phase(position, high[i]));
        __syncwarp();
    }

    RL_DEVICE static float sum_head(float value) {
        return sum_warp<LANES>(value);
    }

    template <bool TRANSPOSED, int H>
    RL_DEVICE void rotate(Unit<V> (&values)[H]) const {
        rotate_lane<TRANSPOSED, float2>(values, angles, PAIRS, tiles.interleaved);
    }
};

// Calls `body` with a head's width as a constant.
template <typename Body>
rl_status with_width(int32_t width, Body body) {
    return width == 64    ? body(std::integral_constant<int, 64>{})
           : width == 128 ? body(std::integral_constant<int, 128>{})
                          : body(std::integral_constant<int, 256>{});
}

} // namespace ropelab

#endif
