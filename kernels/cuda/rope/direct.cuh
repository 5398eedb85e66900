// The fused kernel that works in registers: see rope/direct.h.
//
// A thread asks for its vectors first, and works out its angles while they are in flight. It owns
// both channels of each of its pairs, so it needs no barrier and is safe in place.
#ifndef RL_KERNELS_CUDA_DIRECT_CUH
#define RL_KERNELS_CUDA_DIRECT_CUH

#include "cuda/rope/direct_sites.cuh"
#include "cuda/rope/kernels.cuh"

#include <cuda_pipeline_primitives.h>

namespace ropelab {

inline __device__ __noinline__ float times_power_of_two(float value, int32_t exponent) {
    return ldexpf(value, exponent);
}

// Never a branch.
__device__ __forceinline__ uint32_t choose(bool condition, uint32_t yes, uint32_t no) {
    asm("{ .reg .pred p; setp.ne.u32 p, %2, 0; selp.b32 %0, %0, %1, p; }"
        : "+r"(yes)
        : "r"(no), "r"((uint32_t)condition));
    return yes;
}

template <typename L, typename Row>
__device__ __forceinline__ void rotate(Row &first, Row &second, const Turn<L::width> &turn,
                                       bool applies) {
    constexpr int width = L::width;
    float y[2 * width];
#pragma unroll
    for (int i = 0; i < width; i++) {
        y[L::u(i)] = (L::u(i) < width ? first : second)[L::u(i) % width];
        y[L::v(i)] = (L::v(i) < width ? first : second)[L::v(i) % width];
        rl_rotate_pair(turn.matrix[i], &y[L::u(i)], &y[L::v(i)]);
    }
    if (RL_RARELY(turn.is_far)) {
#pragma unroll
        for (int i = 0; i < width; i++) {
            y[L::u(i)] = times_power_of_two(y[L::u(i)], turn.exponent[i]);
            y[L::v(i)] = times_power_of_two(y[L::v(i)], turn.exponent[i]);
        }
    }
    const Row turned[] = {Row::round(y), Row::round(y + width)};
#pragma unroll
    for (int i = 0; i < Row::words; i++) {
        first.word[i] = choose(applies, turned[0].word[i], first.word[i]);
        second.word[i] = choose(applies, turned[1].word[i], second.word[i]);
    }
}

// Where a thread's vectors lie in one tensor.
template <typename T, int WIDTH>
struct Vectors {
    char *of_first, *of_second;
    uint32_t head_step;

    __device__ __forceinline__ Vectors(const rl_direct_side &side, const rl_direct_work &work)
        : head_step(side.head) {
        const uint32_t channel = WIDTH > 1 ? (uint32_t)sizeof(T) : side.channel;
        char *line = rl_direct_line(&side, blockIdx.z);
        // Or else these would be worked out again for each head, after the data has come.
        asm volatile("" : "+l"(line), "+r"(head_step));
        __builtin_assume(__isGlobal(line));
        of_first = line + (rl_direct_row(&side, &work) + work.first * channel);
        of_second = line + (rl_direct_row(&side, &work) + work.second * channel);
    }

    __device__ __forceinline__ T *first(uint32_t head) const {
        return (T *)(of_first + (uint64_t)head * head_step);
    }

    __device__ __forceinline__ T *second(uint32_t head) const {
        return (T *)(of_second + (uint64_t)head * head_step);
    }
};

extern __shared__ __align__(16) char parked[];

// A thread's vectors, on their way in: see rl_path_parks.
template <typename T, int WIDTH, int COUNT, bool PARKS>
struct Arrivals {
    using Row = Pack<T, WIDTH>;
    const uint32_t thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    T *const own = (T *)parked + (thread / RL_WARP * (COUNT - 1) * RL_WARP + thread) * WIDTH;
    Row held[COUNT];

    __device__ __forceinline__ void request(int nth, const T *from) {
        if constexpr (PARKS)
            __pipeline_memcpy_async(own + nth * RL_WARP * WIDTH, from, Row::bytes);
        else
            held[nth] = Row::load(from);
    }

    // Not before the rotation is known.
    __device__ __forceinline__ void wait(const Turn<WIDTH> &turn) const {
        if constexpr (PARKS) {
#pragma unroll
            for (const rl_matrix &m : turn.matrix)
                asm volatile("" ::"f"(m.uu), "f"(m.vu));
            __pipeline_commit();
            __pipeline_wait_prior(0);
        }
    }

    __device__ __forceinline__ Row operator[](int nth) const {
        return PARKS ? Row::load(own + nth * RL_WARP * WIDTH) : held[nth];
    }
};

// Some angles need more than the 64 registers that two blocks leave.
constexpr int blocks_to_fit(int width, rl_angle_path path) {
    return width > 4 || path == RL_PATH_MIXED ? 1 : 2;
}

template <typename T, int WIDTH, int HEADS, bool INTERLEAVED, rl_angle_path PATH>
__global__ void __launch_bounds__(RL_MAX_BLOCK_SIZE, blocks_to_fit(WIDTH, PATH))
    direct_kernel(const __grid_constant__ rl_direct_grid grid,
                  const __grid_constant__ rl_rope_problem problem) {
    using L = Lane<WIDTH, INTERLEAVED>;
    using Row = Pack<T, WIDTH>;
    constexpr bool parks = rl_path_parks(PATH, Row::bytes);
    const uint32_t inner = blockIdx.x * blockDim.y + threadIdx.y;
    const uint32_t outer = blockIdx.y * blockDim.z + threadIdx.z;
    if (inner >= grid.inner_count || outer >= grid.outer_count)
        return;
    const rl_direct_work work =
        rl_direct_locate(&grid, &problem, PATH, WIDTH, HEADS, threadIdx.x, inner, outer);
    const L lane = {work.rotates ? threadIdx.x : 0, grid.pairs};
    Angles<PATH, T, L> source;
    source.read_plan(grid, lane);
    const rl_direct_operand &operand = grid.operand[work.operand];
    const int32_t heads_left = grid.heads[work.operand] - (int32_t)work.head;
    const auto each_head = [&](auto body) {
#pragma unroll
        for (int32_t h = 0; h < HEADS; h++)
            if (h == 0 || h < heads_left)
                body(h);
    };
    const Vectors<T, WIDTH> x(operand.x, work);
    Arrivals<T, WIDTH, 2 * HEADS, parks> arrivals;
    // These tests always pass, but they have the addresses worked out before the wait.
    bool is_ready = x.of_first != nullptr;
    if (PATH == RL_PATH_OVERLAPPED_TURNS)
        is_ready &= (x.of_second != nullptr) & (heads_left > 0) &
                    (rl_direct_position_steps(&grid, blockIdx.z, work.token) != UINT32_MAX);
    if (PATH != RL_PATH_TURNS && (grid.overlap & is_ready))
        overlap_with_neighbours();
    source.start(grid, work);
    each_head([&](int32_t h) {
        arrivals.request(2 * h, x.first(h));
        arrivals.request(2 * h + 1, x.second(h));
    });
    if (parks && grid.looks_ahead && arrivals.thread == 0)
        look_ahead(grid.ahead, (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x);
    // Never so. It keeps the compiler from putting the angles before the requests.
    if (parks && heads_left <= 0)
        return;
    const Vectors<T, WIDTH> y(operand.y, work);

    Turn<WIDTH> turn;
    const bool rotates = source.find(grid, problem, work, lane, turn) && work.rotates;
    arrivals.wait(turn);
    Row first[HEADS], second[HEADS];
    const auto store = [&](int32_t h) { first[h].store(y.first(h)), second[h].store(y.second(h)); };
#pragma unroll
    for (int32_t h = 0; h < HEADS; h++) {
        first[h] = arrivals[2 * h], second[h] = arrivals[2 * h + 1];
        rotate<L>(first[h], second[h], turn, rotates);
        if (parks && (h == 0 || h < heads_left))
            store(h);
    }
    if (!parks) // a store between the heads would bring a branch
        each_head(store);
    // Packed sequences are one line, whose tokens share the job.
    if (PATH >= RL_PATH_SOUGHT_TURNS && grid.positions == RL_POSITION_SOUGHT && work.leads_token)
        rl_check_boundaries(&problem, work.token, problem.seq);
}

template <typename T, int WIDTH, int HEADS, bool INTERLEAVED, rl_angle_path PATH = RL_PATH_TURNS>
DirectKernel select_path([[maybe_unused]] rl_angle_path path) {
    if constexpr (PATH == RL_PATH_NONE) {
        return nullptr;
    } else {
        if constexpr (rl_path_takes(PATH, WIDTH)) {
            if (path == PATH)
                return direct_kernel<T, WIDTH, HEADS, INTERLEAVED, PATH>;
        }
        return select_path<T, WIDTH, HEADS, INTERLEAVED, (rl_angle_path)(PATH + 1)>(path);
    }
}

// A lone pair's pairing lies only in its addresses, so it needs one kernel for both.
template <typename T, int WIDTH, int HEADS = rl_direct_most_heads(WIDTH * sizeof(T))>
DirectKernel select_heads(const rl_direct_plan &plan, bool interleaved) {
    if constexpr (HEADS > 1) {
        if (plan.heads < HEADS)
            return select_heads<T, WIDTH, HEADS / 2>(plan, interleaved);
    }
    return interleaved ? select_path<T, WIDTH, HEADS, (WIDTH > 1)>(plan.path)
                       : select_path<T, WIDTH, HEADS, false>(plan.path);
}

template <typename T, int WIDTH = RL_WIDEST_VECTOR_BYTES / sizeof(T)>
DirectKernel select_width(const rl_direct_plan &plan, bool interleaved) {
    if constexpr (WIDTH > 1) {
        if (plan.width < WIDTH)
            return select_width<T, WIDTH / 2>(plan, interleaved);
    }
    return select_heads<T, WIDTH>(plan, interleaved);
}

} // namespace ropelab

#endif
