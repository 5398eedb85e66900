// The forward pass of the commonest prologues: see direct.cuh. A thread's code has to be short, on
// a few tokens for its latency, and on many to keep up with the memory.
#include "cuda/prologue/direct.cuh"

namespace ropelab {
namespace {

template <typename T, int WIDTH, int H, int V = RL_WIDEST_VECTOR_BYTES / sizeof(T)>
__global__ void __launch_bounds__(RL_MAX_BLOCK_SIZE, 2)
    direct_prologue_kernel(const __grid_constant__ rl_prologue_tiles tiles) {
    using Lane = DirectLane<T, WIDTH, V>;
    const Lane lane = {tiles};
    const rl_part_tiles &part = lane.part;
    const uint32_t head = (lane.bundle - part.first_bundle) * H;
    const auto high_turns = lane.load_high_turns();
    rl_row row = {blockIdx.z, blockIdx.y};
    if (tiles.overlap)
        overlap_with_neighbours();

    const RawIndex id = lane.load_id(row);
    RawUnit<T, V> raw[H];
#pragma unroll
    for (uint32_t h = 0; h < H; h++) {
        const uint32_t nth = h ? min(head + h, part.last_head) : head;
        raw[h] = Lane::load(Lane::template first_run<T>(part.x, row, nth));
        if (H > 1 && row.inner < tiles.ahead_end)
            Lane::prefetch(
                Lane::template first_run<T>(part.x, {row.outer, row.inner + tiles.ahead}, nth));
    }
    const auto weights = lane.load_weights();
    const RawIndex slot = load_slot(tiles, part, row);
    const float scale = part.scales ? *part.scales : part.scale;
    lane.share_angles(position_of(tiles, row, id), high_turns);
    // Its branch keeps the compiler from putting off the loads of the slot and the scale.
    const bool stores =
        lane.is_taken() &&
        (!part.is_cached || find_cache_row(&row, tiles, part, slot, (head | threadIdx.x) == 0));

    const Unit<V> gain = lane.gain_of(weights);
    Unit<V> x[H];
    float rho[H];
#pragma unroll
    for (int h = 0; h < H; h++) {
        x[h] = raw[h].widen();
        float squares = 0;
#pragma unroll
        for (int i = 0; i < 2 * V; i++) {
            squares = fmaf(x[h].at[i], x[h].at[i], squares);
            x[h].at[i] *= gain.at[i];
        }
        squares = Lane::sum_head(squares);
        rho[h] = part.normed ? inverse_root(fmaf(squares, 1.0f / WIDTH, tiles.eps)) : 1;
    }
    if (part.turning_lanes)
        lane.template rotate<false>(x);
    if (!stores)
        return;

    const auto store = [&](auto element, auto finish) {
#pragma unroll
        for (uint32_t h = 0; h < H; h++) {
#pragma unroll
            for (float &value : x[h].at)
                value = finish(value, rho[h]);
            if (h == 0 || head + h <= part.last_head)
                Lane::store(Lane::template first_run<decltype(element)>(part.y, row, head + h),
                            x[h]);
        }
    };
    if (!part.is_fp8)
        return store(T{}, [](float value, float by) { return value * by; });
    const Divisor by_scale = Divisor::of(scale);
    store(e4m3{}, [&](float value, float by) { return by_scale.times(by).divide(value); });
}

} // namespace

rl_status prologue_direct(const Launch &launch, const rl_prologue_plan &plan,
                          const rl_prologue_problem &problem) {
    return with_vector(problem.rope.dtype, plan.vector, [&](auto element, auto) {
        return with_width(problem.part[0].width, [&](auto width) {
            using T = decltype(element);
            constexpr int WIDTH = decltype(width)::value;
            const auto kernel = plan.heads == 1 ? direct_prologue_kernel<T, WIDTH, 1>
                                                : direct_prologue_kernel<T, WIDTH, 2>;
            return launch.run_grid(dimensions(plan.grid), dimensions(plan.block), kernel,
                                   plan.tiles);
        });
    });
}

} // namespace ropelab
