// The prologue's backward pass, in registers. It works the norm out again, which is cheaper than to
// read it. A thread has the same heads of every token, and so can keep the weights' sums.
#include "cuda/prologue/direct.cuh"
#include "cuda/prologue/worker.cuh"

namespace ropelab {
namespace {

enum { FOR_MOMENTS, FOR_MEAN, FOR_GRADIENTS };
static_assert(+FOR_GRADIENTS < RL_BACKWARD_SUMS);

// Where heads have weights of their own, each token of a tile has a row of partial sums.
template <typename T, int V, int H, bool PLAIN>
RL_DEVICE void write_own_partials(const Worker<T, V, H, PLAIN> &w, const rl_gradient &gradient,
                                  const Unit<V> (&sums)[H]) {
    const float *row =
        gradient.partials + (uint64_t)(blockIdx.y * blockDim.z + threadIdx.z) * gradient.count;
#pragma unroll
    for (int head = 0; head < H; head++)
#pragma unroll
        for (int run = 0; run < 2; run++) {
            float *to =
                vector_at<float, V>(row, w.nth_head(head) * w.part.normed + w.seat.vector[run]);
            if (w.has_head(head) && w.is_normed(run))
#pragma unroll
                for (int i = 0; i < V; i++)
                    to[i] = sums[head].at[run * V + i];
        }
}

// Where they share them, the block has one row for each part that it has heads of.
template <typename T, int V, int H, bool PLAIN>
RL_DEVICE void write_shared_partials(const Worker<T, V, H, PLAIN> &w, int which,
                                     const Unit<V> (&sums)[H]) {
    const uint32_t width = 2 * V * blockDim.x, first_bundle = blockIdx.x * blockDim.y;
    const uint32_t token_threads = blockDim.x * blockDim.y;
    float *rows = (float *)shared; // [bundle][token][channel]
    __syncthreads();
    Unit<V> own = sums[0];
#pragma unroll
    for (int head = 1; head < H; head++)
#pragma unroll
        for (int i = 0; i < 2 * V; i++)
            own.at[i] += w.has_head(head) ? sums[head].at[i] : 0;
    float4 *own_row =
        (float4 *)(rows + (uint32_t)((threadIdx.y * blockDim.z + threadIdx.z) * width));
#pragma unroll
    for (int i = 0; i < 2 * V; i += 4)
        if (w.seat.is_taken)
            own_row[w.seat.vector[i / V] * (V / 4) + i % V / 4] = {own.at[i], own.at[i + 1],
                                                                   own.at[i + 2], own.at[i + 3]};
    __syncthreads();
#pragma unroll 1
    for (int32_t index = 0; index < w.problem->parts; index++) {
        const rl_gradient &gradient = w.problem->part[index].gradient[which];
        const rl_part_tiles &part = w.tiles.part[index];
        const uint32_t first = max(part.first_bundle, first_bundle);
        const uint32_t end =
            min(part.first_bundle + part.last_head / H + 1, first_bundle + blockDim.y);
        if (gradient.by_head || first >= end)
            continue;
        const uint32_t row = (blockIdx.x - part.first_bundle / blockDim.y) * gridDim.y + blockIdx.y;
#pragma unroll 1
        for (uint32_t column = w.in_block; column < (uint32_t)gradient.count;
             column += token_threads * blockDim.z) {
            const float *from = rows + ((first - first_bundle) * blockDim.z * width + column);
            float sum = 0;
#pragma unroll 8
            for (uint32_t at = 0; at < (end - first) * blockDim.z; at++)
                sum += from[(uint32_t)(at * width)];
            gradient.partials[(uint64_t)row * gradient.count + column] = sum;
        }
    }
}

template <typename T, int V, int H, bool PLAIN>
RL_DEVICE void write_partials(const Worker<T, V, H, PLAIN> &w, int which,
                              const Unit<V> (&sums)[H]) {
    const rl_gradient &gradient = w.problem->part[w.index].gradient[which];
    if (gradient.by_head)
        write_own_partials(w, gradient, sums);
    write_shared_partials(w, which, sums);
}

template <typename T, int V, bool PLAIN, int H = RL_BACKWARD_PAIRS / V>
__global__ void __launch_bounds__(PLAIN ? RL_BACKWARD_THREADS : RL_MAX_BLOCK_SIZE, 1)
    backward_kernel(const __grid_constant__ rl_prologue_tiles tiles,
                    const __grid_constant__ rl_prologue_problem problem) {
    using Own = Worker<T, V, H, PLAIN>;
    Own w(tiles, &problem);
    const rl_part_tiles &part = w.part;
    overlap_with_neighbours(); // always, so that the summing kernel can start early
    Unit<V> gain[H], of_weight[H] = {}, of_bias[H] = {};
#pragma unroll
    for (int head = 0; head < H; head++)
        gain[head] = w.gain_of(head);
#pragma unroll 1
    for (uint32_t tile = blockIdx.y; tile < tiles.token_tiles; tile += gridDim.y) {
        typename Own::Raw raw_h[H], raw_x[H];
        w.enter_tile(tile);
        w.load(raw_h, part.dy);
        w.load(raw_x, part.x);
        const rl_row next = w.row_of(tile * blockDim.z + threadIdx.z + tiles.ahead);
        w.prefetch(part.dy, next), w.prefetch(part.x, next);
        w.share_angles();
        __syncthreads();

        Unit<V> h[H], x[H];
        Own::widen(h, raw_h);
        if (!w.is_after())
            w.template rotate<true>(h);
        Own::widen(x, raw_x);
        if (w.is_after())
            w.template rotate<false>(x);
        w.centre(x, FOR_MEAN);
        const Sums<H> squares = w.products(x, x);
        const Sums<H> products = w.sum_own([&](float sum, int head, int i) {
            return fmaf(h[head].at[i] * x[head].at[i], gain[head].at[i], sum);
        });
        Sums<2 * H> moments;
#pragma unroll
        for (int head = 0; head < H; head++)
            moments.at[head] = squares.at[head], moments.at[H + head] = products.at[head];
        moments = w.share_sums(moments, FOR_MOMENTS);
        __syncthreads(); // also frees the angles for the next tile
        moments = w.means_of(moments, FOR_MOMENTS);
        Sums<H> shift = {};
        if (!PLAIN && problem.is_layer)
            shift = w.find_means(w.products(h, gain), FOR_GRADIENTS);
#pragma unroll
        for (int head = 0; head < H; head++) {
            const float variance = moments.at[head] + tiles.eps;
            const float rho = PLAIN ? inverse_root(variance) : rsqrtf(variance);
            const float slope = moments.at[H + head] * rho * rho * rho;
#pragma unroll
            for (int i = 0; i < 2 * V; i++) {
                float &value = h[head].at[i];
                const float scaled = value * (w.is_normed(i / V) ? rho : 1);
                if (w.is_active) {
                    of_bias[head].at[i] += value;
                    of_weight[head].at[i] = fmaf(scaled, x[head].at[i], of_weight[head].at[i]);
                }
                value = scaled * gain[head].at[i];
                if (w.is_normed(i / V))
                    value = fmaf(x[head].at[i], -slope,
                                 PLAIN ? value : fmaf(shift.at[head], -rho, value));
            }
        }
        if (w.is_after()) {
            w.template rotate<true>(h);
            __syncthreads();
        }
        if (w.is_active)
            w.template store<T>(h, part.y, w.row);
    }
    write_partials(w, RL_OF_WEIGHT, of_weight);
    if (!PLAIN)
        write_partials(w, RL_OF_BIAS, of_bias);
    w.check_boundaries();
}

template <typename T, int WIDTH, int V = RL_BACKWARD_PAIRS>
__global__ void __launch_bounds__(RL_BACKWARD_THREADS, 1)
    direct_backward_kernel(const __grid_constant__ rl_prologue_tiles tiles,
                           const __grid_constant__ rl_prologue_problem problem) {
    using Lane = DirectLane<T, WIDTH, V>;
    const Lane lane = {tiles};
    const rl_part_tiles &part = lane.part;
    const uint32_t head = keep(lane.bundle - part.first_bundle);
    const auto run = [&](const rl_steps &steps, rl_row row) {
        return Lane::template first_run<T>(steps, row, head);
    };
    overlap_with_neighbours();
    Unit<V> gain = lane.gain_of(lane.load_weights());
#pragma unroll
    for (float &value : gain.at)
        value = rl_bits_float(keep(rl_float_bits(value)));
    Unit<V> of_weight[1] = {};
#pragma unroll 1
    for (uint32_t token = blockIdx.y; token <= tiles.last_token; token += gridDim.y) {
        const rl_row row = rl_row_of_token(tiles.seq, token);
        const RawIndex id = lane.load_id(row);
        const auto high_turns = lane.load_high_turns();
        const auto raw_h = Lane::load(run(part.dy, row)), raw_x = Lane::load(run(part.x, row));
        const rl_row next = rl_row_of_token(tiles.seq, min(token + tiles.ahead, tiles.last_token));
        Lane::prefetch(run(part.dy, next)), Lane::prefetch(run(part.x, next));
        lane.share_angles(position_of(tiles, row, id), high_turns);
        Unit<V> rotated[] = {raw_h.widen()};
        lane.template rotate<true>(rotated);
        __syncwarp(); // frees the angles for the next token
        const Unit<V> x = raw_x.widen();
        float *const h = rotated[0].at, squares = 0, products = 0;
#pragma unroll
        for (const float value : x.at)
            squares = fmaf(value, value, squares);
        const float rho = inverse_root(fmaf(Lane::sum_head(squares), 1.0f / WIDTH, tiles.eps));
#pragma unroll
        for (int i = 0; i < 2 * V; i++) {
            h[i] *= rho;
            of_weight[0].at[i] = fmaf(h[i], x.at[i], of_weight[0].at[i]);
            h[i] *= gain.at[i];
            products = fmaf(h[i], x.at[i], products);
        }
        const float slope = Lane::sum_head(products) * (1.0f / WIDTH) * rho * rho;
#pragma unroll
        for (int i = 0; i < 2 * V; i++)
            h[i] = fmaf(x.at[i], -slope, h[i]);
        if (lane.is_taken())
            Lane::store(run(part.y, row), rotated[0]);
    }
    write_shared_partials(Worker<T, V, 1, true>(tiles, &problem), RL_OF_WEIGHT, of_weight);
}

} // namespace

rl_status prologue_backward(const Launch &launch, const rl_prologue_plan &plan,
                            const rl_prologue_problem &problem) {
    if (plan.kernel == RL_PROLOGUE_DIRECT)
        return with_width(problem.part[0].width, [&](auto width) {
            constexpr int WIDTH = decltype(width)::value;
            const auto kernel = problem.rope.dtype == RL_F16 ? direct_backward_kernel<f16, WIDTH>
                                                             : direct_backward_kernel<bf16, WIDTH>;
            return launch.run_grid(dimensions(plan.grid), dimensions(plan.block), kernel,
                                   plan.tiles, problem);
        });
    return with_vector(problem.rope.dtype, plan.vector, [&](auto element, auto vector) {
        using T = decltype(element);
        constexpr int V = decltype(vector)::value;
        const auto kernel = plan.kernel == RL_PROLOGUE_PLAIN ? backward_kernel<T, V, true>
                                                             : backward_kernel<T, V, false>;
        return launch.run_grid(dimensions(plan.grid), dimensions(plan.block), kernel, plan.tiles,
                               problem);
    });
}

} // namespace ropelab
