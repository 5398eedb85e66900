// Elementwise maps and reductions. Maps within one dtype are tuned as a framework's would be, so
// that the unfused chain is a fair opponent.
#include "core/divider.h"
#include "cuda/kernels.cuh"
#include "cuda/pack.cuh"

namespace ropelab {
namespace {

__global__ void map_any_kernel(const __grid_constant__ rl_loop loop, rl_op op) {
    for_each_index(loop.count,
                   [&](int64_t step) { rl_map_element(&loop, op, rl_loop_locate(&loop, step)); });
}

struct Dividers {
    rl_divider of[RL_MAX_DIMS];
};

template <typename T, int WIDTH>
__global__ void map_kernel(const __grid_constant__ rl_loop loop,
                           const __grid_constant__ Dividers dividers, rl_op op) {
    uint32_t step = blockIdx.x * blockDim.x + threadIdx.x;
    if (step >= loop.count)
        return;
    int64_t at[RL_LOOP_OPERANDS] = {};
#pragma unroll
    for (int dim = 0; dim < RL_MAX_DIMS; dim++) {
        if (dim == loop.ndim)
            break;
        const uint32_t index = rl_take_digit(&step, dividers.of[dim]);
#pragma unroll
        for (int i = 0; i < RL_LOOP_OPERANDS; i++)
            at[i] += index * loop.operand[i].strides[dim];
    }
    using Vector = Pack<T, WIDTH>;
    Vector a = Vector::load((const T *)loop.operand[1].data + at[1]);
    const Vector b = op >= RL_OP_ADD ? Vector::load((const T *)loop.operand[2].data + at[2]) : a;
    if (op != RL_OP_COPY) {
        float values[WIDTH];
#pragma unroll
        for (int i = 0; i < WIDTH; i++)
            values[i] = rl_apply_f32(op, a[i], b[i]);
        a = Vector::round(values);
    }
    a.store((T *)loop.operand[0].data + at[0]);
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
rl_status map_within_dtype(const Launch &launch, rl_loop loop, rl_op op) {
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
    Dividers dividers = {};
    for (int32_t dim = 0; dim < loop.ndim; dim++)
        dividers.of[dim] = rl_divider_make(loop.shape[dim]);
    return launch.run(loop.count, wide ? map_kernel<T, width> : map_kernel<T, 1>, loop, dividers,
                      op);
}

// Parts interleave, so that a warp reads neighbours when few elements are kept.
__global__ void reduce_kernel(const __grid_constant__ rl_reduction job) {
    for_each_index(job.kept.count * job.parts, [&](int64_t index) {
        job.out[index] = rl_fold(&job, index % job.kept.count, index / job.kept.count,
                                 job.folded.count, job.parts);
    });
}

} // namespace

rl_status map(const rl_loop *loop, rl_op op) {
    Launch launch;
    RL_TRY(prepare(&launch, loop->device));
    const rl_dtype dtype = loop->operand[0].dtype;
    if (rl_op_suits_f32(op) && rl_fits_f32(dtype) && loop->operand[1].dtype == dtype &&
        loop->operand[2].dtype == dtype) {
        const auto tuned = dtype == RL_F32   ? map_within_dtype<float>
                           : dtype == RL_F16 ? map_within_dtype<f16>
                                             : map_within_dtype<bf16>;
        const rl_status status = tuned(launch, *loop, op);
        if (status != RL_ERROR_UNSUPPORTED) // it declines what 32-bit indices cannot count
            return status;
    }
    return launch.run(loop->count, map_any_kernel, *loop, op);
}

rl_status reduce(const rl_reduction *job) {
    Launch launch;
    RL_TRY(prepare(&launch, job->kept.device));
    return launch.run(job->kept.count * job->parts, reduce_kernel, *job);
}

} // namespace ropelab
