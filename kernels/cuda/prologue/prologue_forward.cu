// The prologue's forward pass, in registers.
#include "cuda/prologue/worker.cuh"

namespace ropelab {
namespace {

enum { FOR_SQUARES, FOR_MEAN };
static_assert(+FOR_MEAN < RL_FORWARD_SUMS);

// This only sets how many registers it may have. Widening f16 takes more than bf16.
template <typename T, int H, int WEIGHTS>
constexpr int most_threads = H == 1                                  ? 1024
                             : std::is_same_v<T, f16> || WEIGHTS > 2 ? 768
                             : WEIGHTS || H > 2                      ? 896
                                                                     : 1024;

// A bundle has WEIGHTS sets of weights: one, one for each head, or none if nothing is normed.
template <typename T, int V, int H, int WEIGHTS>
__global__ void __launch_bounds__((most_threads<T, H, WEIGHTS>), 1)
    plain_forward_kernel(const __grid_constant__ rl_prologue_tiles tiles) {
    using Own = Worker<T, V, H, true>;
    constexpr bool NORMS = WEIGHTS > 0;
    constexpr int SETS = NORMS ? WEIGHTS : 1;
    Own w(tiles, nullptr);
    const rl_part_tiles &part = w.part;
    if (tiles.overlap)
        overlap_with_neighbours();
    w.enter_tile(blockIdx.z * gridDim.y + blockIdx.y);
    typename Own::Raw raw[H], weights[SETS];
    w.load(raw, part.x);
    w.look_ahead();
#pragma unroll
    for (int head = 0; head < WEIGHTS; head++)
        weights[head] = w.load_weights(head);
    const RawIndex slot = load_slot(tiles, w.part, w.row);
    const float scale = part.scales ? *part.scales : part.scale;
    w.share_angles();

    Unit<V> x[H];
    Own::widen(x, raw);
    if (NORMS) {
        Sums<H> squares = w.share_sums(w.products(x, x), FOR_SQUARES);
        __syncthreads();
        squares = w.means_of(squares, FOR_SQUARES);
        // A factor's product with an offset of 0 or 1 is exact.
#pragma unroll
        for (int head = 0; head < H; head++) {
            const float normed = inverse_root(squares.at[head] + tiles.eps);
            const Unit<V> weight = weights[head % SETS].widen();
#pragma unroll
            for (int i = 0; i < 2 * V; i++) {
                const float factor = w.is_normed(i / V) ? normed : 1;
                x[head].at[i] *= fmaf(weight.at[i], factor, w.offset_of(i / V) * factor);
            }
        }
    } else {
        __syncthreads();
    }
    w.template rotate<false>(x);

    rl_row row = w.row;
    if (!w.is_active ||
        (part.is_cached && !find_cache_row(&row, tiles, w.part, slot, w.leads_part())))
        return;
    if (!part.is_fp8)
        return w.template store<T>(x, part.y, row);
    const Divisor by_scale = Divisor::of(scale);
    w.template store<e4m3>(x, part.y, row, [&](float y) { return by_scale.divide(y); });
}

template <typename T, int V, int H>
RL_DEVICE void write_sink(const Worker<T, V, H, false> &w, const Unit<V> (&x)[H],
                          const rl_sink &sink, rl_row row) {
    const int64_t *strides = sink.view.strides;
    const auto step = [&](int dim) { return (uint32_t)((uint64_t)strides[dim] / V); };
    const rl_steps steps = {sink.view.data, step(RL_BATCH), step(RL_SEQ), step(RL_HEAD)};
    Unit<V> y[H];
#pragma unroll
    for (int head = 0; head < H; head++) {
        const float scale = sink.is_scaled ? rl_scale_of(&sink, w.nth_head(head)) : 1;
        y[head] = x[head];
#pragma unroll
        for (int i = 0; sink.is_scaled && i < 2 * V; i++)
            y[head].at[i] = Divisor::of(scale).divide(x[head].at[i]);
    }
    with_element(sink.view.dtype,
                 [&](auto element) { w.template store<decltype(element)>(y, steps, row); });
}

template <typename T, int V, int H = 2>
__global__ void __launch_bounds__(V == 8 ? 640 : 768, 1)
    forward_kernel(const __grid_constant__ rl_prologue_tiles tiles,
                   const __grid_constant__ rl_prologue_problem problem) {
    using Own = Worker<T, V, H, false>;
    Own w(tiles, &problem);
    const rl_part &part = problem.part[w.index];
    if (tiles.overlap)
        overlap_with_neighbours();
    w.enter_tile(blockIdx.z * gridDim.y + blockIdx.y);
    typename Own::Raw raw[H];
    w.load(raw, w.part.x);
    w.look_ahead();
    const RawIndex slot = load_slot(tiles, w.part, w.row);
    w.share_angles();
    __syncthreads();

    Unit<V> x[H];
    Own::widen(x, raw);
    if (w.is_after())
        w.template rotate<false>(x);
    if (tiles.team) {
        w.centre(x, FOR_MEAN);
        const Sums<H> squares = w.find_means(w.products(x, x), FOR_SQUARES);
        Unit<V> gain;
#pragma unroll
        for (int head = 0; head < H; head++) {
            const float rho = rsqrtf(squares.at[head] + tiles.eps);
            if (head == 0 || w.part.weight_step)
                gain = w.gain_of(head);
#pragma unroll
            for (int i = 0; i < 2 * V; i++)
                x[head].at[i] = x[head].at[i] * (w.is_normed(i / V) ? rho : 1) * gain.at[i];
        }
    }
    if (part.affine[RL_OF_BIAS].data) {
#pragma unroll
        for (int head = 0; head < H; head++) {
            const Unit<V> bias = w.read_affine(RL_OF_BIAS, head);
#pragma unroll
            for (int i = 0; i < 2 * V; i++)
                if (w.is_normed(i / V))
                    x[head].at[i] += bias.at[i];
        }
    }
    if (!w.is_after())
        w.template rotate<false>(x);

#pragma unroll 1
    for (int which = 0; which < RL_SINKS && w.is_active; which++) {
        rl_row row = w.row;
        if (which == RL_TO_CACHE
                ? part.has_cache && find_cache_row(&row, tiles, w.part, slot, w.leads_part())
                : part.sink[which].view.data != nullptr)
            write_sink(w, x, part.sink[which], row);
    }
    w.check_boundaries();
}

} // namespace

rl_status prologue_forward(const Launch &launch, const rl_prologue_plan &plan,
                           const rl_prologue_problem &problem) {
    const dim3 grid = dimensions(plan.grid), block = dimensions(plan.block);
    return with_vector(problem.rope.dtype, plan.vector, [&](auto element, auto vector) {
        using T = decltype(element);
        constexpr int V = decltype(vector)::value;
        if (plan.kernel == RL_PROLOGUE_VECTOR)
            return launch.run_grid(grid, block, forward_kernel<T, V>, plan.tiles, problem);
        constexpr int H = rl_plain_heads(V * sizeof(T));
        const auto kernel = plan.heads == 1         ? plain_forward_kernel<T, V, 1, 1>
                            : !plan.tiles.team      ? plain_forward_kernel<T, V, H, 0>
                            : plan.has_head_weights ? plain_forward_kernel<T, V, H, H>
                                                    : plain_forward_kernel<T, V, H, 1>;
        return launch.run_grid(grid, block, kernel, plan.tiles);
    });
}

} // namespace ropelab
