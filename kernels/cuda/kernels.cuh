// The GPU's general kernels, and the one way that any kernel is launched.
#ifndef RL_KERNELS_CUDA_CUH
#define RL_KERNELS_CUDA_CUH

#include "core/cuda.h"

#include <cuda_runtime.h>
#include <type_traits>

namespace ropelab {

rl_status copy_bytes(rl_device device, void *to, const void *from, int64_t bytes);
rl_status fill(const rl_loop *loop, const rl_fill *fill);
rl_status map(const rl_map *job);
rl_status reduce(const rl_reduction *job);
rl_status matmul(const rl_product *job);
rl_status gather(const rl_gather *job);
rl_status compare(const rl_comparison *job, rl_verdict *verdict);
rl_status spin(rl_device device, double duration_us);

constexpr int32_t default_block = 256;

// Once prepared, it keeps its GPU's context current for as long as it lives.
struct Launch : rl_visit {
    void *stream = nullptr; // null for the library's
    int32_t block = default_block;
    uint32_t shared_bytes = 0;
    bool overlap = false;

    Launch() : rl_visit{} {}
    Launch(const Launch &) = delete;
    Launch &operator=(const Launch &) = delete;
    ~Launch() {
        rl_gpu_leave(this);
    }

    // At least `threads` threads, but no more blocks than a grid holds: see `for_each_index`.
    template <typename Kernel, typename... Arguments>
    rl_status run(int64_t threads, Kernel kernel, const Arguments &...arguments) const {
        const dim3 grid((unsigned)rl_min(rl_ceil_div(threads, block), INT32_MAX));
        return run_grid(grid, dim3((unsigned)block), kernel, arguments...);
    }

    // Arguments of the kernel's own types go by address: the C++ launch would copy them twice.
    template <typename... Parameters>
    rl_status run_grid(dim3 grid, dim3 threads, void (*kernel)(Parameters...),
                       const std::decay_t<Parameters> &...arguments) const {
        cudaLaunchAttribute early_start = {};
        early_start.id = cudaLaunchAttributeProgrammaticStreamSerialization;
        early_start.val.programmaticStreamSerializationAllowed = 1;
        cudaLaunchConfig_t config = {};
        config.gridDim = grid;
        config.blockDim = threads;
        config.dynamicSmemBytes = shared_bytes;
        config.stream = stream ? (cudaStream_t)stream : gpu->stream;
        config.attrs = &early_start;
        config.numAttrs = overlap;
        void *addresses[] = {(void *)&arguments...};
        return rl_cuda_status(cudaLaunchKernelExC(&config, (const void *)kernel, addresses));
    }

    // Enough threads to fill the GPU once.
    int64_t resident_threads() const {
        return (int64_t)gpu->info.processors * 2048;
    }
};

inline dim3 dimensions(const uint32_t *sizes) {
    return {sizes[0], sizes[1], sizes[2]};
}

inline rl_status prepare(Launch *launch, rl_device device) {
    return rl_gpu_enter(device, launch);
}

__device__ __forceinline__ int64_t thread_index() {
    return (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
}

__device__ __forceinline__ int64_t thread_count() {
    return (int64_t)gridDim.x * blockDim.x;
}

// Shares the indices below `count` among the grid's threads, however many there are.
template <typename Body>
__device__ __forceinline__ void for_each_index(int64_t count, Body body) {
#pragma unroll 1
    for (int64_t index = thread_index(); index < count; index += thread_count())
        body(index);
}

} // namespace ropelab

#endif
