// Elementwise maps. Maps within one dtype are tuned as a framework's would be, so
// that the unfused chain is a fair opponent.
#include "cuda/kernels.cuh"
#include "cuda/pack.cuh"
#include "cuda/walk.cuh"

namespace ropelab {
namespace {

__global__ void map_exactly_kernel(const __grid_constant__ rl_map job,
                                   const __grid_constant__ Dividers dividers) {
    for_each_index(job.loop.count,
                   [&](int64_t step) { rl_map_exactly(&job, locate(job.loop, dividers, step)); });
}

// It also takes the f32 maps that map_kernel does not, and rounds them once.
__global__ void map_f64_kernel(const __grid_constant__ rl_map job,
                               const __grid_constant__ Dividers dividers) {
    const rl_loop_operand &out = job.loop.operand[0];
    for_each_index(job.loop.count, [&](int64_t step) {
        const rl_loop_offsets at = locate(job.loop, dividers, step);
        const double a = rl_operand_f64(&job.loop, 1, at);
        const double b = job.arity > 1 ? rl_operand_f64(&job.loop, 2, at) : 0;
        const double c = job.arity > 2 ? rl_operand_f64(&job.loop, 3, at) : 0;
        rl_store_f64(out.data, out.dtype, at.of[0], rl_apply_f64(job.op, a, b, c));
    });
}

// A constant operation, so that a thread branches once and not for each element.
template <rl_op OP, typename T, int WIDTH>
__device__ __forceinline__ Pack<T, WIDTH> apply(Pack<T, WIDTH> a, Pack<T, WIDTH> b) {
    float values[WIDTH];
#pragma unroll
    for (int i = 0; i < WIDTH; i++)
        values[i] = rl_apply_f32(OP, a[i], b[i]);
    return Pack<T, WIDTH>::round(values);
}

template <typename T, int WIDTH>
__global__ void map_kernel(const __grid_constant__ rl_map job,
                           const __grid_constant__ Dividers dividers) {
    const rl_loop &loop = job.loop;
    const uint32_t step = blockIdx.x * blockDim.x + threadIdx.x;
    if (step >= loop.count)
        return;
    const rl_loop_offsets at = locate_in_32_bits(loop, dividers, step);
    using Vector = Pack<T, WIDTH>;
    Vector a = Vector::load((const T *)loop.operand[1].data + at.of[1]);
    const Vector b = job.arity == 2 ? Vector::load((const T *)loop.operand[2].data + at.of[2]) : a;
#define APPLY(number, arity, result, suits_f32)                                                    \
    if ((suits_f32) && (number) != RL_OP_COPY && job.op == (number))                               \
        a = apply<number>(a, b);
    RL_EACH_OP(APPLY)
    a.store((T *)loop.operand[0].data + at.of[0]);
}

template <typename T>
bool is_in_vectors(const rl_loop &loop, int64_t width) {
    bool fits = loop.shape[0] % width == 0;
    for (const rl_loop_operand &operand : loop.operand) {
        fits =
            fits && operand.strides[0] == 1 && (uintptr_t)operand.data % (width * sizeof(T)) == 0;
        for (int32_t dim = 1; dim < loop.ndim; dim++)
            fits = fits && operand.strides[dim] % width == 0;
    }
    return fits;
}

template <typename T>
rl_status map_within_dtype(const Launch &launch, rl_map job) {
    rl_loop &loop = job.loop;
    constexpr int width = 16 / sizeof(T);
    const bool wide = is_in_vectors<T>(loop, width);
    if (wide) {
        loop.shape[0] /= width;
        loop.count /= width;
        for (rl_loop_operand &operand : loop.operand)
            operand.strides[0] = width;
    }
    if (loop.count > INT32_MAX)
        return RL_ERROR_UNSUPPORTED;
    return launch.run(loop.count, wide ? map_kernel<T, width> : map_kernel<T, 1>, job,
                      dividers_of(loop));
}

} // namespace

rl_status map(const rl_map *job) {
    const rl_loop &loop = job->loop;
    Launch launch;
    RL_TRY(prepare(&launch, loop.device));
    const rl_dtype dtype = loop.operand[0].dtype;
    if ((job->kind == RL_MAP_F32 || job->kind == RL_MAP_MOVE) && rl_fits_f32(dtype) &&
        loop.operand[1].dtype == dtype && loop.operand[2].dtype == dtype) {
        const auto tuned = dtype == RL_F32   ? map_within_dtype<float>
                           : dtype == RL_F16 ? map_within_dtype<f16>
                                             : map_within_dtype<bf16>;
        const rl_status status = tuned(launch, *job);
        if (status != RL_ERROR_UNSUPPORTED) // it declines what 32-bit indices cannot count
            return status;
    }
    const bool floating = job->kind == RL_MAP_F32 || job->kind == RL_MAP_F64;
    return launch.run(loop.count, floating ? map_f64_kernel : map_exactly_kernel, *job,
                      dividers_of(loop));
}

} // namespace ropelab
