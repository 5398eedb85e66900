/* Loads and launches users' kernels. */
#include "core/cuda.h"
#include "core/driver.h"
#include "core/tensor.h"
#include "jit/arguments.h"

#include <stdlib.h>

enum { WARP = 32, PORTABLE_CLUSTER = 8 };

struct rl_kernel {
    rl_device device;
    CUmodule module;
    CUfunction function;
    int max_threads;      /* in a block, given its registers and launch bounds */
    int max_shared_bytes; /* dynamic, as are the next */
    _Atomic int allowed_shared_bytes;
};

static rl_status find_function(rl_kernel *kernel, CUmodule module, const char *symbol) {
    /* Where the driver loads lazily, this is the call that loads the code. */
    RL_TRY_DRIVER(ModuleGetFunction(&kernel->function, module, symbol));
    int fixed, allowed, most;
    CUfunction function = kernel->function;
    RL_TRY_DRIVER(
        FuncGetAttribute(&kernel->max_threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function));
    RL_TRY_DRIVER(FuncGetAttribute(&fixed, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function));
    RL_TRY_DRIVER(
        FuncGetAttribute(&allowed, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, function));
    RL_TRY_CUDA(
        cudaDeviceGetAttribute(&most, cudaDevAttrMaxSharedMemoryPerBlockOptin, kernel->device));
    kernel->max_shared_bytes = most - fixed;
    kernel->allowed_shared_bytes = allowed;
    return RL_OK;
}

static rl_status load(rl_kernel *kernel, const void *cubin, const char *symbol) {
    CUmodule module;
    RL_TRY_DRIVER(ModuleLoadData(&module, cubin));
    kernel->module = module;
    const rl_status status = find_function(kernel, module, symbol);
    if (status != RL_OK)
        rl_driver.ModuleUnload(module);
    return status;
}

rl_status rl_kernel_load(rl_kernel **out, rl_device device, const void *cubin, const char *symbol) {
    RL_REQUIRE(out && cubin && symbol, "the cubin, the symbol or the result is missing");
    RL_REQUIRE(device != RL_CPU, "a kernel needs a GPU");
    RL_TRY(rl_device_require(device));
    RL_ENTER_GPU(gpu, device);
    rl_kernel *kernel = calloc(1, sizeof *kernel);
    if (!kernel)
        return RL_FAIL(RL_ERROR_MEMORY, "out of memory on cpu");
    kernel->device = device;
    rl_gpu_open_gate(gpu); /* loading may wait for the GPU */
    const rl_status status = load(kernel, cubin, symbol);
    if (status == RL_OK)
        *out = kernel;
    else
        free(kernel);
    return status;
}

/* Past 48 KB, a kernel has to opt in. */
static rl_status allow_shared(rl_kernel *kernel, uint32_t bytes) {
    if (bytes <= (uint32_t)kernel->allowed_shared_bytes)
        return RL_OK;
    RL_REQUIRE(bytes <= (uint32_t)kernel->max_shared_bytes,
               "shared_bytes must be at most %d for this kernel, got %u", kernel->max_shared_bytes,
               bytes);
    RL_TRY_DRIVER(FuncSetAttribute(kernel->function,
                                   CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, (int)bytes));
    kernel->allowed_shared_bytes = (int)bytes;
    return RL_OK;
}

static rl_status require_threads(const rl_kernel *kernel, double threads) {
    RL_REQUIRE(threads >= 1 && threads <= kernel->max_threads,
               "block must have from 1 to %d threads for this kernel, got %.0f",
               kernel->max_threads, threads);
    return RL_OK;
}

enum { MAX_ATTRIBUTES = 3 };

/* The config must have room for MAX_ATTRIBUTES, all zero. */
static rl_status add_attributes(CUlaunchConfig *config, const rl_kernel *kernel, int32_t arch,
                                const rl_launch_options *options) {
    const uint32_t *cluster = options->cluster;
    const bool has_cluster = cluster[0] || cluster[1] || cluster[2];
    if ((has_cluster || options->overlap) && arch < 90)
        return RL_FAIL(RL_ERROR_UNSUPPORTED, "%s needs sm_90 or later, got sm_%d",
                       has_cluster ? "cluster" : "overlap", arch);
    if (has_cluster) {
        if ((double)cluster[0] * cluster[1] * cluster[2] > PORTABLE_CLUSTER)
            RL_TRY_DRIVER(FuncSetAttribute(kernel->function,
                                           CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1));
        CUlaunchAttribute *attribute = &config->attrs[config->numAttrs++];
        attribute->id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
        attribute->value.clusterDim.x = cluster[0];
        attribute->value.clusterDim.y = cluster[1];
        attribute->value.clusterDim.z = cluster[2];
    }
    if (options->cooperative) {
        CUlaunchAttribute *attribute = &config->attrs[config->numAttrs++];
        attribute->id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
        attribute->value.cooperative = 1;
    }
    if (options->overlap) {
        CUlaunchAttribute *attribute = &config->attrs[config->numAttrs++];
        attribute->id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
        attribute->value.programmaticStreamSerializationAllowed = 1;
    }
    return RL_OK;
}

rl_status rl_kernel_launch(rl_kernel *kernel, const rl_kernel_call *call) {
    return rl_kernel_launch_with(kernel, call, &(rl_launch_options){0});
}

rl_status rl_kernel_launch_with(rl_kernel *kernel, const rl_kernel_call *call,
                                const rl_launch_options *options) {
    RL_REQUIRE(kernel && call && options, "the kernel, the call or its options are missing");
    RL_REQUIRE_UNUSED(options->reserved);
    const uint32_t *grid = call->grid, *block = call->block;
    rl_packed_arguments packed;
    RL_TRY(rl_arguments_pack(&packed, call, kernel->device));
    RL_TRY(require_threads(kernel, (double)block[0] * block[1] * block[2]));
    RL_ENTER_GPU(gpu, kernel->device);
    RL_TRY(allow_shared(kernel, call->shared_bytes));
    if (grid[0] == 0 || grid[1] == 0 || grid[2] == 0)
        return RL_OK;
    CUlaunchAttribute attributes[MAX_ATTRIBUTES] = {0};
    CUlaunchConfig config = {.gridDimX = grid[0],
                             .gridDimY = grid[1],
                             .gridDimZ = grid[2],
                             .blockDimX = block[0],
                             .blockDimY = block[1],
                             .blockDimZ = block[2],
                             .sharedMemBytes = call->shared_bytes,
                             .hStream = gpu->stream,
                             .attrs = attributes};
    RL_TRY(add_attributes(&config, kernel, gpu->info.arch, options));
    const CUresult result =
        config.numAttrs > 0
            ? rl_driver.LaunchKernelEx(&config, kernel->function, packed.pointers, NULL)
            : rl_driver.LaunchKernel(kernel->function, grid[0], grid[1], grid[2], block[0],
                                     block[1], block[2], call->shared_bytes, gpu->stream,
                                     packed.pointers, NULL);
    RL_REQUIRE(result != CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE,
               "a cooperative grid must fit on the GPU at once: at most blocks_per_sm of "
               "kernel:info, on each of %d multiprocessors",
               gpu->info.processors);
    RL_REQUIRE(result != CUDA_ERROR_INVALID_VALUE && result != CUDA_ERROR_INVALID_CLUSTER_SIZE,
               "the driver refuses grid {%u, %u, %u} with block {%u, %u, %u}; the kernel may "
               "require a certain block or cluster size",
               grid[0], grid[1], grid[2], block[0], block[1], block[2]);
    return rl_driver_status(result);
}

rl_status rl_kernel_set(rl_kernel *kernel, const char *symbol, const rl_tensor *value) {
    RL_REQUIRE(kernel && symbol, "the kernel or the symbol is missing");
    RL_TRY(rl_tensor_use_on(value, "the value", kernel->device));
    RL_REQUIRE(rl_tensor_is_contiguous(value), "the value must be contiguous");
    RL_ENTER_GPU(gpu, kernel->device);
    CUdeviceptr address;
    size_t bytes;
    const CUresult found = rl_driver.ModuleGetGlobal(&address, &bytes, kernel->module, symbol);
    RL_REQUIRE(found != CUDA_ERROR_NOT_FOUND, "there is no variable %s", symbol);
    RL_TRY(rl_driver_status(found));
    RL_REQUIRE((int64_t)bytes == rl_tensor_numel(value) * rl_dtype_size(value->dtype),
               "the value must have the variable's %zu bytes", bytes);
    return rl_driver_status(
        rl_driver.MemcpyDtoDAsync(address, (CUdeviceptr)value->data, bytes, gpu->stream));
}

rl_status rl_kernel_occupancy(rl_kernel *kernel, int32_t block_size, uint32_t shared_bytes,
                              rl_occupancy *occupancy) {
    RL_REQUIRE(kernel && occupancy, "the kernel or the result is missing");
    if (block_size != 0)
        RL_TRY(require_threads(kernel, block_size));
    RL_ENTER_GPU(gpu, kernel->device);
    RL_TRY(allow_shared(kernel, shared_bytes));
    int capacity;
    RL_TRY_CUDA(
        cudaDeviceGetAttribute(&capacity, cudaDevAttrMaxThreadsPerMultiProcessor, kernel->device));
    const int first = block_size ? block_size : (int)rl_min(WARP, kernel->max_threads);
    const int last = block_size ? block_size : kernel->max_threads;
    *occupancy = (rl_occupancy){.block_size = first};
    for (int size = first; size <= last; size += WARP) {
        int blocks;
        RL_TRY_DRIVER(OccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel->function, size,
                                                                shared_bytes));
        const int warps = blocks * ((size + WARP - 1) / WARP);
        const double share = (double)warps * WARP / capacity;
        if (share > occupancy->share)
            *occupancy = (rl_occupancy){.block_size = size, .blocks = blocks, .share = share};
    }
    return RL_OK;
}
