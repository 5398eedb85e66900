// The prologue for any problem. A warp takes the heads under one norm, and reads them once for each
// sum and again for the result. Also here: the last step of either kernel's backward.
#include "cuda/prologue/kernels.cuh"
#include "cuda/prologue/unit.cuh"

namespace ropelab {
namespace {

// A pair, or two channels that pass through, on the norm's side of the rotation.
struct Pair {
    uint32_t head;
    Runs runs;
    bool turns;
    rl_matrix matrix;
    Unit<1> x, h, gain;
};

enum Pass { FOR_MEAN, FOR_MOMENTS, FOR_RESULT };

template <bool BACKWARD>
struct Group {
    const rl_prologue_problem &problem;
    const rl_part &part;
    rl_row row;
    rl_site site;
    uint32_t first_head, heads;

    RL_DEVICE Unit<1> load(const rl_view &view, const Pair &pair) const {
        Unit<1> unit = {};
#pragma unroll
        for (int run = 0; run < 2; run++)
            if (pair.runs.channel[run] >= 0)
                read_run<1>(unit.at + run, view,
                            rl_view_offset(&view, row, pair.head) +
                                channel_offset<1>(view, pair.runs.channel[run]));
        return unit;
    }

    RL_DEVICE Pair pair_at(uint32_t head, int32_t lane) const {
        const rl_channels channels = rl_channels_of_lane(&problem.rope, &part, 1, lane);
        Pair pair = {
            head, {{channels.u, channels.v}}, lane < part.pairs && site.rotates, {}, {}, {}, {}};
        if (pair.turns)
            pair.matrix = rl_matrix_of_pair(&problem.rope, &site, part.is_key, head, lane);
        pair.x = load(part.x, pair);
        pair.gain = read_affine<1>(problem, part, RL_OF_WEIGHT, head, pair.runs);
        if (pair.turns && problem.is_after)
            turn_pair<false>(pair.x.at[0], pair.x.at[1], pair.matrix);
        if (BACKWARD)
            pair.h = load(part.dy, pair);
        if (BACKWARD && pair.turns && !problem.is_after)
            turn_pair<true>(pair.h.at[0], pair.h.at[1], pair.matrix);
        return pair;
    }

    RL_DEVICE void finish_forward(Pair &pair, const float *sums) const {
        apply_norm(problem, part, pair.head, pair.runs, sums, pair.gain, pair.x);
        if (pair.turns && !problem.is_after)
            turn_pair<false>(pair.x.at[0], pair.x.at[1], pair.matrix);
        const int64_t slot = part.has_cache ? rl_slot_of(&problem, row) : -1;
        const rl_row in_cache =
            rl_row_of_slot(&problem, &part, slot, pair.head == 0 && threadIdx.x % RL_WARP == 0);
#pragma unroll 1
        for (int sink = 0; sink < RL_SINKS; sink++)
            write_unit(part.sink[sink], sink == RL_TO_CACHE ? in_cache : row, pair.head, pair.runs,
                       pair.x);
    }

    // A channel always falls to the same lane, so no other adds to its sum.
    RL_DEVICE void add_partial(int which, const Pair &pair, int run, float value) const {
        const rl_gradient &gradient = part.gradient[which];
        const int64_t column =
            (gradient.by_head ? pair.head * part.normed : 0) + pair.runs.channel[run];
        if (gradient.data)
            gradient.partials[thread_index() / RL_WARP * gradient.count + column] += value;
    }

    RL_DEVICE void finish_backward(Pair &pair, const float *sums) const {
        undo_norm(problem, part, pair.runs, sums, pair.gain, pair.x, pair.h,
                  [&](int run, float weighted, float plain) {
                      add_partial(RL_OF_WEIGHT, pair, run, weighted);
                      add_partial(RL_OF_BIAS, pair, run, plain);
                  });
        if (pair.turns && problem.is_after)
            turn_pair<true>(pair.h.at[0], pair.h.at[1], pair.matrix);
        write_unit(part.sink[RL_TO_TENSOR], row, pair.head, pair.runs, pair.h);
    }

    RL_DEVICE void run() const {
        float mean = 0, sums[MOMENTS] = {};
#pragma unroll 1
        for (int pass = !part.normed       ? FOR_RESULT
                        : problem.is_layer ? FOR_MEAN
                                           : FOR_MOMENTS;
             pass <= FOR_RESULT; pass++) {
            float total = 0;
#pragma unroll 1
            for (uint32_t head = first_head; head < first_head + heads; head++) {
#pragma unroll 1
                for (uint32_t lane = threadIdx.x % RL_WARP; lane < rl_lane_count(&part, 1);
                     lane += RL_WARP) {
                    Pair pair = pair_at(head, (int32_t)lane);
                    each_normed<1>(part, pair.runs, [&](int i) { pair.x.at[i] -= mean; });
                    if (pass == FOR_MEAN) {
                        total += sum_normed(part, pair.runs, pair.x);
                    } else if (pass == FOR_MOMENTS) {
                        add_squares(sums, part, pair.runs, pair.x);
                        add_products(sums, part, pair.runs, pair.x, pair.h, pair.gain);
                    } else if (BACKWARD) {
                        finish_backward(pair, sums);
                    } else {
                        finish_forward(pair, sums);
                    }
                }
            }
            if (pass == FOR_MEAN)
                mean = sum_lanes(total, RL_WARP) * part.inverse_count;
#pragma unroll
            for (int i = 0; i < MOMENTS; i++)
                sums[i] = pass == FOR_MOMENTS ? sum_lanes(sums[i], RL_WARP) : sums[i];
        }
    }
};

RL_DEVICE void clear_partials(const rl_gradient &gradient) {
    float *row = gradient.partials + thread_index() / RL_WARP * gradient.count;
    for (int32_t column = (int32_t)threadIdx.x % RL_WARP; column < gradient.count;
         column += RL_WARP)
        row[column] = 0;
    __syncwarp();
}

template <bool BACKWARD>
__global__ void __launch_bounds__(RL_MAX_BLOCK_SIZE, 1)
    general_kernel(const __grid_constant__ rl_prologue_problem problem,
                   const __grid_constant__ rl_prologue_grid grid) {
    if (grid.overlap)
        overlap_with_neighbours();
#pragma unroll 1
    for (int32_t index = 0; index < problem.parts; index++) {
        const rl_part &part = problem.part[index];
        const uint32_t heads = part.normed && problem.over_token ? part.heads : 1;
        const int64_t groups = part.heads / heads;
        for (int which = 0; BACKWARD && which < RL_AFFINE; which++)
            clear_partials(part.gradient[which]);
#pragma unroll 1
        for (int64_t item = thread_index() / RL_WARP; item < groups * problem.tokens;
             item += thread_count() / RL_WARP) {
            const rl_row row = rl_row_of_token(&problem, (uint32_t)(item / groups));
            Group<BACKWARD> group = {problem, part, row, {}, (uint32_t)(item % groups), heads};
            if (part.pairs)
                group.site = rl_find_site(&problem.rope, row.outer, row.inner,
                                          group.first_head == 0 && threadIdx.x % RL_WARP == 0);
            group.run();
        }
    }
    rl_check_boundaries(&problem.rope, thread_index(), thread_count());
}

__global__ void summing_kernel(const __grid_constant__ rl_prologue_problem problem,
                               rl_prologue_grid) {
    __shared__ float of_rows[summing_rows][RL_WARP];
    const rl_gradient &gradient =
        problem.part[blockIdx.y / RL_AFFINE].gradient[blockIdx.y % RL_AFFINE];
    const int64_t column = (int64_t)blockIdx.x * RL_WARP + threadIdx.x;
    float sum = 0;
#pragma unroll 4
    for (int64_t row = threadIdx.y; column < gradient.count && row < gradient.partial_rows;
         row += summing_rows)
        sum += gradient.partials[row * gradient.count + column];
    of_rows[threadIdx.y][threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.y > 0 || column >= gradient.count)
        return;
    for (int32_t row = 1; row < summing_rows; row++)
        sum += of_rows[row][threadIdx.x];
    rl_store_f32(gradient.data, gradient.dtype, column, sum);
}

} // namespace

PrologueKernel prologue_general_kernel(bool backward) {
    return backward ? general_kernel<true> : general_kernel<false>;
}

PrologueKernel prologue_summing_kernel() {
    return summing_kernel;
}

} // namespace ropelab
