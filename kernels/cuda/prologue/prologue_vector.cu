// The prologue in registers. A thread loads its unit, the block works out its tokens' angles while
// the loads are in flight, and shuffles make the norm's sums.
#include "cuda/prologue/kernels.cuh"
#include "cuda/prologue/unit.cuh"

namespace ropelab {
namespace {

extern __shared__ __align__(16) char shared[];

// One thread's place in its block's tiles.
template <typename T, int V>
struct Seat {
    const rl_prologue_problem &problem;
    const rl_part &part;
    const rl_part_tiles &tiles;
    bool *turning;
    uint32_t strand, first_head;
    uint32_t token, head, lane; // the token counts within a tile
    Runs runs;                  // both missing for a thread that has no place

    struct Raw {
        Pack<T, V> run[2];
    };

    RL_DEVICE static int32_t part_of_block(const rl_prologue_problem &problem,
                                           const rl_prologue_grid &grid) {
        return (problem.parts > 1 && blockIdx.x >= grid.part[1].first_block) +
               (problem.parts > 2 && blockIdx.x >= grid.part[2].first_block);
    }

    RL_DEVICE Seat(const rl_prologue_problem &problem, const rl_prologue_grid &grid)
        : problem(problem), part(problem.part[part_of_block(problem, grid)]),
          tiles(grid.part[part_of_block(problem, grid)]),
          turning((bool *)shared + grid.turning_offset), strand(blockIdx.x - tiles.first_block),
          first_head(rl_take_digit(&strand, tiles.head_tiles) * tiles.tile_heads),
          token(threadIdx.x), head(rl_take_digit(&token, tiles.token_threads)),
          lane(rl_take_digit(&head, tiles.row_threads)), runs{{-1, -1}} {
        const bool has_place = token < tiles.tile_tokens && head < tiles.tile_heads &&
                               first_head + head < (uint32_t)part.heads && lane < tiles.lanes;
        head += first_head;
        if (has_place) {
            const rl_channels channels =
                rl_channels_of_lane(&problem.rope, &part, V, (int32_t)lane);
            runs = {{channels.u, channels.v}};
        }
    }

    // Its runs in one tile, and their token.
    RL_DEVICE Runs runs_in(uint32_t tile, rl_row *row) const {
        const uint32_t own = tile * tiles.tile_tokens + token;
        *row = rl_row_of_token(&problem, own);
        return own < problem.tokens ? runs : Runs{{-1, -1}};
    }

    RL_DEVICE Raw load(const rl_view &view, rl_row row, Runs present) const {
        const T *first = (const T *)view.data + rl_view_offset(&view, row, head);
        Raw raw = {};
#pragma unroll
        for (int run = 0; run < 2; run++)
            if (present.channel[run] >= 0)
                raw.run[run] = Pack<T, V>::load(first + present.channel[run]);
        return raw;
    }

    RL_DEVICE static Unit<V> widen(const Raw &raw) {
        Unit<V> unit;
        unpack(unit.at, raw.run[0]);
        unpack(unit.at + V, raw.run[1]);
        return unit;
    }

    // A token's matrices lie as [pair of a unit][lane], so that no two lanes read one bank.
    RL_DEVICE void share_angles(uint32_t tile) const {
        const uint32_t first = tile * tiles.tile_tokens;
        const uint32_t tasks = min(tiles.tile_tokens, problem.tokens - first) * part.pairs;
#pragma unroll 1
        for (uint32_t task = threadIdx.x; task < tasks; task += blockDim.x) {
            uint32_t whose = task, nth = rl_take_digit(&whose, tiles.pairs);
            const bool speaks = nth == 0;
            const uint32_t owner = rl_take_digit(&nth, tiles.turning_lanes);
            const uint32_t pair =
                !problem.rope.slice.interleaved
                    ? owner * V + nth
                    : owner * V / 2 + nth + (nth < V / 2 ? 0 : (part.pairs - V) / 2);
            const rl_row row = rl_row_of_token(&problem, first + whose);
            const rl_site site =
                rl_find_site(&problem.rope, row.outer, row.inner, speaks && !first_head);
            if (speaks)
                turning[whose] = site.rotates;
            if (site.rotates) {
                const rl_matrix m =
                    rl_matrix_of_pair(&problem.rope, &site, part.is_key, 0, (int32_t)pair);
                ((float4 *)shared)[task] = make_float4(m.uu, m.uv, m.vu, m.vv);
            }
        }
    }

    template <bool TRANSPOSED>
    RL_DEVICE void rotate(Unit<V> &unit, Runs present) const {
        if (present.channel[0] < 0 || lane * V >= (uint32_t)part.pairs || !turning[token])
            return;
        const float4 *matrices = (const float4 *)shared + (token * part.pairs + lane);
        const auto matrix = [&](int nth) {
            const uint32_t at = nth * tiles.turning_lanes.divisor;
            const float4 m = matrices[at];
            return rl_matrix{m.x, m.y, m.z, m.w};
        };
        if (problem.rope.slice.interleaved) {
#pragma unroll
            for (int nth = 0; nth < V; nth++)
                turn_pair<TRANSPOSED>(unit.at[2 * nth], unit.at[2 * nth + 1], matrix(nth));
        } else {
#pragma unroll
            for (int nth = 0; nth < V; nth++)
                turn_pair<TRANSPOSED>(unit.at[nth], unit.at[V + nth], matrix(nth));
        }
    }

    // Every thread of the block must call it. Each USE has memory of its own, and a barrier must
    // come before the next call with the same one.
    template <int N, int USE>
    RL_DEVICE void sum_group(float *values) const {
        __shared__ float of_warps[N][RL_MAX_BLOCK_SIZE / RL_WARP];
#pragma unroll
        for (int i = 0; i < N; i++)
            values[i] = sum_lanes(values[i], tiles.group);
        if (tiles.group <= RL_WARP)
            return;
        const uint32_t warp = threadIdx.x / RL_WARP, warps = tiles.group / RL_WARP;
#pragma unroll
        for (int i = 0; i < N; i++)
            if (threadIdx.x % RL_WARP == 0)
                of_warps[i][warp] = values[i];
        __syncthreads();
        const uint32_t other = warp / warps * warps + threadIdx.x % RL_WARP;
        const bool counts = threadIdx.x % RL_WARP < warps && other < blockDim.x / RL_WARP;
#pragma unroll
        for (int i = 0; i < N; i++)
            values[i] = sum_lanes(counts ? of_warps[i][other] : 0, RL_WARP);
    }

    RL_DEVICE void centre(Unit<V> &x, Runs present) const {
        if (!problem.is_layer)
            return;
        float sum = sum_normed(part, present, x);
        sum_group<1, 0>(&sum);
        each_normed<V>(part, present, [&](int i) { x.at[i] -= sum * part.inverse_count; });
    }

    // Adds up the block's threads' sums, and writes them as its row of partial sums.
    RL_DEVICE void write_partials(const rl_gradient &gradient, const Unit<V> &sums) const {
        float *rows = (float *)shared;
        const uint32_t normed = part.normed, heads = min(tiles.tile_heads, part.heads - first_head);
        __syncthreads();
        each_normed<V>(part, runs, [&](int i) {
            rows[(token * heads + head - first_head) * normed + runs.channel[i / V] + i % V] =
                sums.at[i];
        });
        __syncthreads();
        const uint32_t columns = gradient.by_head ? heads * normed : normed;
        const uint32_t row = gradient.by_head ? strand : blockIdx.x - tiles.first_block;
        float *to = gradient.partials + (int64_t)row * gradient.count +
                    (gradient.by_head ? first_head * normed : 0);
#pragma unroll 1
        for (uint32_t column = threadIdx.x; column < columns; column += blockDim.x) {
            float sum = 0;
#pragma unroll 4
            for (uint32_t at = column; at < tiles.tile_tokens * heads * normed; at += columns)
                sum += rows[at];
            to[column] = sum;
        }
    }
};

template <typename T, int V>
__global__ void __launch_bounds__(RL_MAX_BLOCK_SIZE, 2)
    forward_kernel(const __grid_constant__ rl_prologue_problem problem,
                   const __grid_constant__ rl_prologue_grid grid) {
    const Seat<T, V> seat(problem, grid);
    const rl_part &part = seat.part;
    rl_row row;
    const Runs runs = seat.runs_in(seat.strand, &row);
    if (grid.overlap)
        overlap_with_neighbours();
    const auto raw = seat.load(part.x, row, runs);
    seat.share_angles(seat.strand);
    const int64_t slot = part.has_cache && runs.channel[0] >= 0 ? rl_slot_of(&problem, row) : -1;
    __syncthreads();
    Unit<V> x = seat.widen(raw);
    if (problem.is_after)
        seat.template rotate<false>(x, runs);
    if (part.normed) {
        float squares = 0;
        seat.centre(x, runs);
        add_squares(&squares, part, runs, x);
        const Unit<V> gain = read_affine<V>(problem, part, RL_OF_WEIGHT, seat.head, runs);
        seat.template sum_group<1, 1>(&squares);
        apply_norm(problem, part, seat.head, runs, &squares, gain, x);
    }
    if (!problem.is_after)
        seat.template rotate<false>(x, runs);
    const rl_row in_cache = rl_row_of_slot(&problem, &part, slot, (seat.head | seat.lane) == 0);
#pragma unroll 1
    for (int sink = 0; sink < RL_SINKS && runs.channel[0] >= 0; sink++)
        write_unit(part.sink[sink], sink == RL_TO_CACHE ? in_cache : row, seat.head, runs, x);
    rl_check_boundaries(&problem.rope, thread_index(), thread_count());
}

// It works the norm out again, which is cheaper than to read it.
template <typename T, int V>
__global__ void __launch_bounds__(RL_MAX_BLOCK_SIZE, 1)
    backward_kernel(const __grid_constant__ rl_prologue_problem problem,
                    const __grid_constant__ rl_prologue_grid grid) {
    const Seat<T, V> seat(problem, grid);
    const rl_part &part = seat.part;
    if (grid.overlap)
        overlap_with_neighbours();
    Unit<V> of_weight = {}, of_bias = {};
#pragma unroll 1
    for (uint32_t tile = seat.strand; tile < seat.tiles.token_tiles; tile += seat.tiles.strands) {
        rl_row row;
        const Runs runs = seat.runs_in(tile, &row);
        const auto raw_h = seat.load(part.dy, row, runs);
        const auto raw_x = seat.load(part.x, row, part.normed ? runs : Runs{{-1, -1}});
        __syncthreads(); // the last tile is done with shared memory
        seat.share_angles(tile);
        __syncthreads();
        Unit<V> h = seat.widen(raw_h);
        if (!problem.is_after)
            seat.template rotate<true>(h, runs);
        if (part.normed) {
            Unit<V> x = seat.widen(raw_x);
            if (problem.is_after)
                seat.template rotate<false>(x, runs);
            const Unit<V> gain = read_affine<V>(problem, part, RL_OF_WEIGHT, seat.head, runs);
            float sums[MOMENTS] = {};
            seat.centre(x, runs);
            add_squares(sums, part, runs, x);
            add_products(sums, part, runs, x, h, gain);
            seat.template sum_group<MOMENTS, 1>(sums);
            undo_norm(problem, part, runs, sums, gain, x, h,
                      [&](int i, float weighted, float plain) {
                          of_weight.at[i] += weighted;
                          of_bias.at[i] += plain;
                      });
        }
        if (problem.is_after)
            seat.template rotate<true>(h, runs);
        const rl_view &dx = part.sink[RL_TO_TENSOR].view;
        T *first = (T *)dx.data + rl_view_offset(&dx, row, seat.head);
#pragma unroll
        for (int run = 0; run < 2; run++)
            if (runs.channel[run] >= 0)
                Pack<T, V>::round(h.at + run * V).store_whole(first + runs.channel[run]);
    }
    if (part.gradient[RL_OF_WEIGHT].data)
        seat.write_partials(part.gradient[RL_OF_WEIGHT], of_weight);
    if (part.gradient[RL_OF_BIAS].data)
        seat.write_partials(part.gradient[RL_OF_BIAS], of_bias);
    rl_check_boundaries(&problem.rope, thread_index(), thread_count());
}

template <typename T, int V>
PrologueKernel select_direction(bool backward) {
    return backward ? backward_kernel<T, V> : forward_kernel<T, V>;
}

template <typename T>
PrologueKernel select_vector(bool backward, int32_t vector) {
    return vector == 8 ? select_direction<T, 8>(backward) : select_direction<T, 4>(backward);
}

} // namespace

PrologueKernel prologue_vector_kernel(const rl_prologue_problem &problem, int32_t vector) {
    const bool backward = problem.rope.backward;
    return problem.rope.dtype == RL_F32   ? select_direction<float, 4>(backward)
           : problem.rope.dtype == RL_F16 ? select_vector<f16>(backward, vector)
                                          : select_vector<bf16>(backward, vector);
}

} // namespace ropelab
