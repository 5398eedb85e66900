// One thread of the prologue's plain and vector kernels. It issues all its loads first, a token's
// threads work out its angles for Q and K alike, and shuffles make the norm's sums.
//
// Each step goes over all H heads of a bundle, so that they share its branch and its angles. A
// PLAIN kernel leaves out the rarer options; ops/prologue/choice.h says which.
#ifndef RL_KERNELS_CUDA_PROLOGUE_WORKER_CUH
#define RL_KERNELS_CUDA_PROLOGUE_WORKER_CUH

#include "cuda/prologue/vector.cuh"

namespace ropelab {

template <int N>
struct alignas(N * sizeof(float)) Sums {
    float at[N];
};

template <typename T, int V, int H, bool PLAIN>
struct Worker {
    using Entry = std::conditional_t<PLAIN, float2, float4>;
    using Values = Unit<V>[H];
    using Raw = RawUnit<T, V>;

    const rl_prologue_tiles &tiles;
    const rl_prologue_problem *problem; // a PLAIN forward has none
    const uint32_t bundle, index;
    const rl_part_tiles &part;
    rl_seat seat;
    const uint32_t in_token = threadIdx.y * blockDim.x + threadIdx.x;
    const uint32_t in_block = threadIdx.z * blockDim.y * blockDim.x + in_token;
    char *const angles = shared + (uint32_t)(threadIdx.z * tiles.token_bytes);
    // Of the current token. A thread past the last one repeats it.
    rl_row row;
    bool is_active;
    RawIndex id;
    uint64_t turns;

    RL_DEVICE Worker(const rl_prologue_tiles &tiles, const rl_prologue_problem *problem)
        : tiles(tiles), problem(problem), bundle(blockIdx.x * blockDim.y + threadIdx.y),
          index(keep(rl_part_of_bundle(&tiles, bundle))), part(tiles.part[index]),
          seat(rl_find_seat(&part, threadIdx.x, bundle, H)) {
        if (!PLAIN && problem->rope.uses & RL_USES_SECTION_HALVES && !tiles.interleaved &&
            seat.turns) {
            const rl_channels channels = rl_channels_of(&problem->rope, (int32_t)threadIdx.x * V);
            seat.vector[0] = part.first + channels.u / V;
            seat.vector[1] = part.first + channels.v / V;
        }
    }

    RL_DEVICE bool is_after() const {
        return !PLAIN && problem->is_after;
    }

    RL_DEVICE bool leads_part() const {
        return (seat.head | threadIdx.x) == 0;
    }

    RL_DEVICE bool is_normed(int run) const {
        return seat.is_taken & (seat.vector[run] < part.normed);
    }

    RL_DEVICE bool has_head(int head) const {
        return (uint32_t)head <= seat.more_heads;
    }

    // The last head stands in for those that a bundle lacks.
    RL_DEVICE uint32_t nth_head(int head) const {
        return seat.head + min((uint32_t)head, seat.more_heads);
    }

    RL_DEVICE rl_row row_of(uint32_t token) const {
        return rl_row_of_token(tiles.seq, min(token, tiles.last_token));
    }

    // Also starts the loads that the angles need, as those come first.
    RL_DEVICE void enter_tile(uint32_t tile) {
        const uint32_t token = tile * blockDim.z + threadIdx.z;
        row = row_of(token);
        is_active = seat.is_taken & (token <= tiles.last_token);
        id = {}, turns = 0;
        if (PLAIN && in_token < tiles.pairs) {
            turns = __ldg(tiles.turns + in_token);
            if (tiles.ids.data)
                id = RawIndex::load(tiles.ids, row);
        }
    }

    // Calls `body` with each head and run, and the address of its E's.
    template <typename E, typename Body>
    RL_DEVICE void each_run(const rl_steps &steps, rl_row at, Body body) const {
#pragma unroll
        for (int head = 0; head < H; head++)
#pragma unroll
            for (int run = 0; run < 2; run++)
                body(head, run,
                     vector_at<E, V>(steps.data,
                                     rl_offset_of(&steps, at, nth_head(head)) + seat.vector[run]));
    }

    RL_DEVICE void load(Raw (&raw)[H], const rl_steps &steps) const {
        each_run<T>(steps, row, [&](int head, int run, const T *from) {
            raw[head].run[run] = Pack<T, V>::load(from);
        });
    }

    RL_DEVICE void prefetch(const rl_steps &steps, rl_row at) const {
        each_run<T>(steps, at, [](int, int, const T *from) {
            if ((uintptr_t)from % RL_CACHE_LINE_BYTES < V * sizeof(T))
                prefetch_to_l2(from);
        });
    }

    RL_DEVICE void look_ahead() const {
        if (row.inner < tiles.ahead_end)
            prefetch(part.x, {row.outer, row.inner + tiles.ahead});
    }

    RL_DEVICE static void widen(Values &values, const Raw (&raw)[H]) {
#pragma unroll
        for (int head = 0; head < H; head++)
            values[head] = raw[head].widen();
    }

    // Stores what `change` makes of each value.
    template <typename E, typename Change>
    RL_DEVICE void store(const Values &values, const rl_steps &steps, rl_row at,
                         Change change) const {
        each_run<E>(steps, at, [&](int head, int run, E *to) {
            float changed[V];
#pragma unroll
            for (int i = 0; i < V; i++)
                changed[i] = change(values[head].at[run * V + i]);
            if (has_head(head))
                store_run<V>(to, changed);
        });
    }

    template <typename E>
    RL_DEVICE void store(const Values &values, const rl_steps &steps, rl_row at) const {
        store<E>(values, steps, at, [](float value) { return value; });
    }

    // For a PLAIN kernel. Zeros stand for no weight.
    RL_DEVICE Raw load_weights(int head) const {
        Raw raw = {};
#pragma unroll
        for (int run = 0; run < 2; run++)
            if (seat.vector[run] < part.weighted)
                raw.run[run] = Pack<T, V>::load(vector_at<T, V>(
                    part.weight, nth_head(head) * part.weight_step + seat.vector[run]));
        return raw;
    }

    // What makes a gain of a weight, or of the zero in its place.
    RL_DEVICE float offset_of(int run) const {
        return seat.vector[run] < part.weighted ? tiles.weight_offset : 1;
    }

    // In any dtype. Zeros stand for none.
    RL_DEVICE Unit<V> read_affine(int which, int head) const {
        const rl_view &view = problem->part[index].affine[which];
        Unit<V> unit = {};
#pragma unroll
        for (int run = 0; run < 2; run++)
            if (view.data && is_normed(run))
                read_run<V>(unit.at + run * V, view,
                            nth_head(head) * view.strides[RL_HEAD] + seat.vector[run] * V);
        return unit;
    }

    RL_DEVICE Unit<V> gain_of(int head) const {
        Unit<V> gain = PLAIN ? load_weights(head).widen() : read_affine(RL_OF_WEIGHT, head);
#pragma unroll
        for (int i = 0; i < 2 * V; i++)
            gain.at[i] += offset_of(i / V);
        return gain;
    }

    // For each head, the sum of what `add` adds for the thread's values under the norm.
    template <typename Add>
    RL_DEVICE Sums<H> sum_own(Add add) const {
        Sums<H> sums;
#pragma unroll
        for (int head = 0; head < H; head++) {
            float of_run[2] = {};
#pragma unroll
            for (int i = 0; i < 2 * V; i++)
                of_run[i / V] = add(of_run[i / V], head, i);
            const float sum = (is_normed(0) ? of_run[0] : 0) + (is_normed(1) ? of_run[1] : 0);
            sums.at[head] = has_head(head) ? sum : 0;
        }
        return sums;
    }

    RL_DEVICE Sums<H> products(const Values &a, const Values &b) const {
        return sum_own(
            [&](float sum, int head, int i) { return fmaf(a[head].at[i], b[head].at[i], sum); });
    }

    template <int N>
    RL_DEVICE static void exchange(Sums<N> &sums, uint32_t lanes) {
#pragma unroll
        for (uint32_t distance = 1; distance < RL_WARP; distance *= 2) {
            if (distance >= lanes)
                break;
#pragma unroll
            for (float &sum : sums.at)
                sum += __shfl_xor_sync(0xffffffff, sum, (int)distance);
        }
    }

    // Each `use` has memory of its own.
    template <int N>
    RL_DEVICE Sums<N> *sums_of_team(int use, uint32_t thread) const {
        return (Sums<N> *)(shared + tiles.sums_offset + (uint32_t)(use * tiles.sums_bytes)) +
               (thread >> tiles.team_shift);
    }

    // Sums over the team, in sets of H. All of a block's threads must call it, and if teams meet,
    // pass a barrier before `means_of`.
    template <int N>
    RL_DEVICE Sums<N> share_sums(Sums<N> sums, int use) const {
        exchange(sums, tiles.team);
        if (tiles.teams_meet && (in_block & (tiles.team - 1)) == 0)
            *sums_of_team<N>(use, in_block) = sums;
        return sums;
    }

    template <int N>
    RL_DEVICE Sums<N> means_of(Sums<N> sums, int use) const {
        if (tiles.teams_meet) {
            const uint32_t before = tiles.over_token ? bundle - part.first_bundle : 0;
            const Sums<N> *teams =
                sums_of_team<N>(use, in_block - threadIdx.x - before * blockDim.x);
            const uint32_t count = before * H <= part.last_head ? part.teams : 0;
            sums = {};
            if (tiles.team == RL_WARP) {
                constexpr uint32_t most = RL_MAX_BLOCK_SIZE / RL_WARP;
                if (in_block % most < count)
                    sums = teams[in_block % most];
                exchange(sums, most);
            } else {
#pragma unroll 1
                for (const Sums<N> *end = teams + count; teams != end;) {
                    const Sums<N> team = *teams++;
#pragma unroll
                    for (int i = 0; i < N; i++)
                        sums.at[i] += team.at[i];
                }
            }
#pragma unroll
            for (int set = 0; H > 1 && set < N; set += H) {
                float of_token = sums.at[set];
#pragma unroll
                for (int head = 1; head < H; head++)
                    of_token += sums.at[set + head];
#pragma unroll
                for (int head = 0; head < H; head++)
                    sums.at[set + head] = tiles.over_token ? of_token : sums.at[set + head];
            }
        }
#pragma unroll
        for (float &sum : sums.at)
            sum *= part.inverse_count;
        return sums;
    }

    RL_DEVICE Sums<H> find_means(Sums<H> sums, int use) const {
        sums = share_sums(sums, use);
        if (tiles.teams_meet)
            __syncthreads();
        return means_of(sums, use);
    }

    // Takes the mean off, for a layer norm.
    RL_DEVICE void centre(Values &values, int use) const {
        if (PLAIN || !problem->is_layer)
            return;
        const Sums<H> means = find_means(
            sum_own([&](float sum, int head, int i) { return sum + values[head].at[i]; }), use);
#pragma unroll
        for (int head = 0; head < H; head++)
#pragma unroll
            for (int i = 0; i < 2 * V; i++)
                values[head].at[i] -= is_normed(i / V) ? means.at[head] : 0;
    }

    RL_DEVICE Entry *entry_of(uint32_t pair) const {
        return angle_entry<Entry, V>(angles, pair);
    }

    // Where the kernel is not PLAIN, the first gap among a token's angles says whether it rotates.
    RL_DEVICE bool &rotates() const {
        return *(bool *)(entry_of(0) + V);
    }

    // A barrier must follow.
    RL_DEVICE void share_angles() {
        uint32_t pair = in_token;
        if (pair >= tiles.pairs)
            return;
        if constexpr (PLAIN) {
            const int64_t position = position_of(tiles, row, id);
#pragma unroll 1
            for (;;) {
                const uint32_t is_rare =
                    tiles.has_grid | (uint32_t)(position >> 32) | ((uint32_t)turns & RL_AXIS_MASK);
                const uint32_t phase = RL_RARELY(is_rare)
                                           ? phase_on_any_axis(tiles, row, position, pair, turns)
                                           : rl_phase((uint32_t)position, turns);
                *entry_of(pair) = plain_angle<T>(tiles, phase);
                pair += blockDim.x * blockDim.y;
                if (pair >= tiles.pairs)
                    break;
                turns = __ldg(tiles.turns + pair);
            }
        } else {
            const rl_site site = rl_find_site(&problem->rope, row.outer, row.inner,
                                              (pair | blockIdx.x) == 0 && is_active);
            if (pair == 0)
                rotates() = site.rotates;
#pragma unroll 1
            for (; site.rotates && pair < tiles.pairs; pair += blockDim.x * blockDim.y) {
                const rl_matrix m =
                    rl_rotation(rl_angles_of_pair(&problem->rope, &site, 0, (int32_t)pair, false),
                                tiles.amplitude, false);
                *entry_of(pair) = {m.uu, m.uv, m.vu, m.vv};
            }
        }
    }

    template <bool TRANSPOSED>
    RL_DEVICE void rotate(Values &values) const {
        if (seat.turns &&
            (PLAIN ? row.inner - tiles.first_turning < tiles.turning_tokens : rotates()))
            rotate_lane<TRANSPOSED, Entry>(values, angles, tiles.pairs, tiles.interleaved);
    }

    RL_DEVICE void check_boundaries() const {
        if (!PLAIN && (blockIdx.x | blockIdx.y | blockIdx.z) == 0)
            rl_check_boundaries(&problem->rope, in_block,
                                (int64_t)blockDim.x * blockDim.y * blockDim.z);
    }
};

} // namespace ropelab

#endif
