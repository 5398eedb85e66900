// The forward pass of the commonest prologues on a few tokens, where the length of one thread's
// code sets the time.
//
// A block has heads of one token. Threads with no heads of their own work out the token's angles,
// and three more find where each tensor's heads go, so that the three jobs run side by side.
#include "cuda/prologue/vector.cuh"

namespace ropelab {
namespace {

enum Output : uint32_t { NONE, AS_INPUT, FP8 };

struct alignas(16) Outlet {
    uint32_t offset, head_step;
    float scale, inverse;
    Output output;
};

RL_DEVICE Outlet find_outlet(const rl_prologue_tiles &tiles, const rl_part_tiles &part,
                             rl_row row) {
    const RawIndex slot = load_slot(tiles, part, row);
    const float scale = part.scales ? *part.scales : part.scale;
    const bool stores = !part.is_cached || find_cache_row(&row, tiles, part, slot, blockIdx.x == 0);
    return {rl_offset_of(&part.y, row, 0 - part.first_bundle), part.y.head, scale,
            reciprocal(scale), stores ? part.is_fp8 ? FP8 : AS_INPUT : NONE};
}

template <typename T>
RL_DEVICE float2 find_angle(const rl_prologue_tiles &tiles, rl_row row, uint32_t pair) {
    const uint64_t turns = tiles.turns[pair], high = tiles.turns_high[pair];
    const RawIndex id = tiles.ids.data ? RawIndex::load(tiles.ids, row) : RawIndex{};
    const int64_t position = position_of(tiles, row, id);
    return plain_angle<T>(tiles,
                          rl_phase((uint32_t)position, turns) + rl_high_phase(position, high));
}

// Gives a lane's values times their gains, and the inverse of the head's root mean square.
template <typename T, int WIDTH, int V>
RL_DEVICE float load_and_weigh(Unit<V> &x, const rl_prologue_tiles &tiles,
                               const rl_part_tiles &part, rl_row row, uint32_t head) {
    const auto load = [](const T *from) {
        return RawUnit<T, V>{{Pack<T, V>::load(from), Pack<T, V>::load(from + WIDTH / 2)}};
    };
    const auto raw =
        load(vector_at<T, V>(part.x.data, rl_offset_of(&part.x, row, head) + threadIdx.x));
    RawUnit<T, V> weights = {};
    if (part.weighted)
        weights = load(vector_at<T, V>(part.weight, threadIdx.x));
    x = raw.widen();
    float squares = 0;
#pragma unroll
    for (const float value : x.at)
        squares = fmaf(value, value, squares);
#pragma unroll
    for (int distance = 1; distance < WIDTH / 2 / V; distance *= 2)
        squares += __shfl_xor_sync(0xffffffff, squares, distance);
#pragma unroll
    for (int i = 0; i < 2 * V; i++)
        x.at[i] *= weights.run[i / V][i % V] + (part.weighted ? tiles.weight_offset : 1);
    return part.normed ? inverse_root(fmaf(squares, 1.0f / WIDTH, tiles.eps)) : 1;
}

template <typename T, int WIDTH, int V>
__global__ void __launch_bounds__(RL_MAX_BLOCK_SIZE, V == 4 ? 4 : 2)
    direct_prologue_kernel(const __grid_constant__ rl_prologue_tiles tiles) {
    constexpr uint32_t PAIRS = WIDTH / 2, LANES = PAIRS / V;
    __shared__ struct {
        float4 matrices[PAIRS + LANES]; // with gaps that keep lanes out of each other's banks
        Outlet outlets[RL_PROLOGUE_TENSORS];
    } token;
    const uint32_t lane = threadIdx.x, own = blockIdx.x * tiles.height + threadIdx.y;
    const uint32_t job_row = threadIdx.y - tiles.height;
    const rl_row row = {blockIdx.z, blockIdx.y};
    if (tiles.overlap)
        overlap_with_neighbours();

    Unit<V> x[1] = {};
    float rho = 0;
    uint32_t index = 0;
    if (threadIdx.y < tiles.height) {
        const uint32_t bundle = min(own, tiles.last_bundle);
        index = keep(rl_part_of_bundle(&tiles, bundle));
        const rl_part_tiles &part = tiles.part[index];
        rho = load_and_weigh<T, WIDTH>(x[0], tiles, part, row, bundle - part.first_bundle);
    } else if (job_row < V) {
        const uint32_t pair = job_row * LANES + lane;
        const float2 angle = find_angle<T>(tiles, row, pair);
        token.matrices[pair + pair / V] = {angle.x, -angle.y, angle.y, angle.x};
    } else if (job_row == V && lane < RL_PROLOGUE_TENSORS) {
        token.outlets[lane] = find_outlet(tiles, tiles.part[lane], row);
    }
    __syncthreads();
    if (threadIdx.y >= tiles.height || own > tiles.last_bundle)
        return;

    const rl_part_tiles &part = tiles.part[index];
    const Outlet outlet = token.outlets[index];
    if (part.turning_lanes && !tiles.interleaved) {
#pragma unroll
        for (int nth = 0; nth < V; nth++)
            turn_nth<false, false>(x, nth, token.matrices[lane * (V + 1) + nth]);
    } else if (part.turning_lanes) { // each vector holds whole pairs
        const float4 *first = token.matrices + lane * (V / 2) + lane / 2;
#pragma unroll
        for (int nth = 0; nth < V; nth++)
            turn_nth<false, true>(x, nth,
                                  first[nth / (V / 2) * (PAIRS + LANES) / 2 + nth % (V / 2)]);
    }
    if (part.turning_lanes | part.normed) {
#pragma unroll
        for (float &value : x[0].at)
            value *= rho * outlet.inverse;
    } else {
#pragma unroll
        for (float &value : x[0].at)
            value = divide(value, outlet.scale, outlet.inverse);
    }
    const auto store = [&](auto element) {
        using E = decltype(element);
        E *to = vector_at<E, V>(part.y.data, outlet.offset + own * outlet.head_step + lane);
        store_run<V>(to, x[0].at);
        store_run<V>(to + PAIRS, x[0].at + V);
    };
    if (outlet.output == AS_INPUT)
        store(T{});
    else if (outlet.output == FP8)
        store(e4m3{});
}

} // namespace

rl_status prologue_direct(const Launch &launch, const rl_prologue_plan &plan,
                          const rl_prologue_problem &problem) {
    return with_vector(problem.rope.dtype, plan.vector, [&](auto element, auto vector) {
        using T = decltype(element);
        constexpr int V = decltype(vector)::value;
        const int32_t width = problem.part[0].width;
        const auto kernel = width == 64    ? direct_prologue_kernel<T, 64, V>
                            : width == 128 ? direct_prologue_kernel<T, 128, V>
                                           : direct_prologue_kernel<T, 256, V>;
        return launch.run_grid(dimensions(plan.grid), dimensions(plan.block), kernel, plan.tiles);
    });
}

} // namespace ropelab
