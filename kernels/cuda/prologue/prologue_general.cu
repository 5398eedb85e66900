// The prologue for any problem. A warp takes the heads under one norm, and reads them once for each
// sum and again for the result.
#include "cuda/prologue/kernels.cuh"
#include "cuda/prologue/unit.cuh"

namespace ropelab {
namespace {

// Where a unit's runs lie in their head; -1 for one that is missing.
struct Runs {
    int32_t channel[2];

    RL_DEVICE bool is_normed(const rl_part &part, int run) const {
        return (uint32_t)channel[run] < (uint32_t)part.normed;
    }
};

// Calls `body` with the index of each value that is under the norm.
template <typename Body>
RL_DEVICE void each_normed(const rl_part &part, Runs runs, Body body) {
#pragma unroll
    for (int run = 0; run < 2; run++)
        if (runs.is_normed(part, run))
            body(run);
}

// The weights with their offset, or the biases.
RL_DEVICE Unit<1> read_affine(const rl_prologue_problem &problem, const rl_part &part, int which,
                              uint32_t head, Runs runs) {
    const rl_view &view = part.affine[which];
    const float offset = which == RL_OF_BIAS ? 0 : view.data ? problem.weight_offset : 1;
    Unit<1> unit = {};
#pragma unroll
    for (int run = 0; run < 2; run++)
        if (view.data && runs.is_normed(part, run))
            read_run<1>(unit.at + run, view,
                        head * view.strides[RL_HEAD] +
                            runs.channel[run] * view.strides[RL_CHANNEL]);
#pragma unroll
    for (int i = 0; which == RL_OF_WEIGHT && i < 2; i++)
        unit.at[i] += offset;
    return unit;
}

RL_DEVICE void write_unit(const rl_sink &sink, rl_row row, uint32_t head, Runs runs,
                          const Unit<1> &unit) {
    if (!sink.view.data || row.outer == RL_NO_ROW)
        return;
#pragma unroll
    for (int run = 0; run < 2; run++) {
        if (runs.channel[run] < 0)
            continue;
        const float value = sink.is_scaled ? unit.at[run] / rl_scale_of(&sink, head) : unit.at[run];
        const int64_t at = rl_view_offset(&sink.view, row, head) +
                           runs.channel[run] * sink.view.strides[RL_CHANNEL];
        with_element(sink.view.dtype, [&](auto element) {
            store_run<1>((decltype(element) *)sink.view.data + at, &value);
        });
    }
}

RL_DEVICE float sum_normed(const rl_part &part, Runs runs, const Unit<1> &x) {
    float sum = 0;
    each_normed(part, runs, [&](int i) { sum += x.at[i]; });
    return sum;
}

// With c the centred input and a the weighted gradient: the sums of c c, of a and of a c.
enum { SQUARES, GRADIENTS, PRODUCTS, MOMENTS };

RL_DEVICE void add_squares(float *sums, const rl_part &part, Runs runs, const Unit<1> &c) {
    each_normed(part, runs, [&](int i) { sums[SQUARES] = fmaf(c.at[i], c.at[i], sums[SQUARES]); });
}

RL_DEVICE void add_products(float *sums, const rl_part &part, Runs runs, const Unit<1> &c,
                            const Unit<1> &h, const Unit<1> &gain) {
    each_normed(part, runs, [&](int i) {
        const float a = gain.at[i] * h.at[i];
        sums[GRADIENTS] += a;
        sums[PRODUCTS] = fmaf(a, c.at[i], sums[PRODUCTS]);
    });
}

RL_DEVICE float inverse_deviation(const rl_prologue_problem &problem, const rl_part &part,
                                  const float *sums) {
    return rsqrtf(fmaf(sums[SQUARES], part.inverse_count, problem.eps));
}

// From c to the norm's output.
RL_DEVICE void apply_norm(const rl_prologue_problem &problem, const rl_part &part, uint32_t head,
                          Runs runs, const float *sums, const Unit<1> &gain, Unit<1> &c) {
    const float rho = inverse_deviation(problem, part, sums);
    each_normed(part, runs, [&](int i) { c.at[i] = c.at[i] * rho * gain.at[i]; });
    if (part.affine[RL_OF_BIAS].data) {
        const Unit<1> bias = read_affine(problem, part, RL_OF_BIAS, head, runs);
        each_normed(part, runs, [&](int i) { c.at[i] += bias.at[i]; });
    }
}

// Turns h into the gradient of the norm's input. First `add` gets each index, with h n and h.
template <typename Add>
RL_DEVICE void undo_norm(const rl_prologue_problem &problem, const rl_part &part, Runs runs,
                         const float *sums, const Unit<1> &gain, const Unit<1> &c, Unit<1> &h,
                         Add add) {
    const float rho = inverse_deviation(problem, part, sums);
    const float shift = problem.is_layer ? sums[GRADIENTS] * part.inverse_count : 0;
    const float slope = sums[PRODUCTS] * part.inverse_count * rho;
    each_normed(part, runs, [&](int i) {
        const float n = c.at[i] * rho;
        add(i, h.at[i] * n, h.at[i]);
        h.at[i] = rho * fmaf(-n, slope, fmaf(gain.at[i], h.at[i], -shift));
    });
}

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
                                pair.runs.channel[run] * view.strides[RL_CHANNEL]);
        return unit;
    }

    RL_DEVICE Pair pair_at(uint32_t head, int32_t lane) const {
        const rl_channels channels = rl_channels_of_lane(&problem.rope, &part, lane);
        Pair pair = {
            head, {{channels.u, channels.v}}, lane < part.pairs && site.rotates, {}, {}, {}, {}};
        if (pair.turns)
            pair.matrix = rl_matrix_of_pair(&problem.rope, &site, part.is_key, head, lane);
        pair.x = load(part.x, pair);
        pair.gain = read_affine(problem, part, RL_OF_WEIGHT, head, pair.runs);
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
                for (uint32_t lane = threadIdx.x % RL_WARP; lane < rl_lane_count(&part);
                     lane += RL_WARP) {
                    Pair pair = pair_at(head, (int32_t)lane);
                    each_normed(part, pair.runs, [&](int i) { pair.x.at[i] -= mean; });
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
                mean = sum_warp(total) * part.inverse_count;
#pragma unroll
            for (int i = 0; i < MOMENTS; i++)
                sums[i] = pass == FOR_MOMENTS ? sum_warp(sums[i]) : sums[i];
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
    general_kernel(const __grid_constant__ rl_prologue_problem problem, bool overlap) {
    if (overlap)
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
            const rl_row row = rl_row_of_token(problem.seq, (uint32_t)(item / groups));
            Group<BACKWARD> group = {problem, part, row, {}, (uint32_t)(item % groups), heads};
            if (part.pairs)
                group.site = rl_find_site(&problem.rope, row.outer, row.inner,
                                          group.first_head == 0 && threadIdx.x % RL_WARP == 0);
            group.run();
        }
    }
    rl_check_boundaries(&problem.rope, thread_index(), thread_count());
}

} // namespace

rl_status prologue_general(const Launch &launch, const rl_prologue_plan &plan,
                           const rl_prologue_problem &problem) {
    return launch.run_grid(dim3(plan.grid[0]), dim3(plan.block[0]),
                           problem.rope.backward ? general_kernel<true> : general_kernel<false>,
                           problem, launch.overlap);
}

} // namespace ropelab
